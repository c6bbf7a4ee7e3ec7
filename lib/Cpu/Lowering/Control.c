// Control.c: loops and branches, prints and assertions.
//
// A tile that a loop carries has one buffer for all its trips. Scalars, and the
// fields of pointers, are carried as they were.

#include "Emitter.h"

#include "CpuImage.h"
#include "mlir-c/Dialect/LLVM.h"

#include <string.h>

// The fields of those that are not tiles, in order.
static Values flatten(Emitter *e, Values values) {
  Values flat = {0};
  FOR_EACH (value, values)
    if (!isTile(typeOf(*value)))
      appendValues(e->arena, &flat, fieldsOf(e, *value));
  return flat;
}

// The reverse. Each value has as many fields as its model.
static void unflatten(Emitter *e, Values values, Values models, Values flat) {
  assert(models.count == values.count && (values.at || !values.count));
  for (intptr_t i = 0, next = 0; i < values.count; i++) {
    if (isTile(typeOf(values.at[i])))
      continue;
    intptr_t count = fieldsOf(e, models.at[i]).count;
    setFields(e, values.at[i], sliceValues(flat, next, count));
    next += count;
  }
}

static Values dropFirst(Values values, intptr_t count) {
  return sliceValues(values, count, values.count - count);
}

static Values passedBy(Emitter *e, MlirBlock block) {
  MlirOperation end = mlirBlockGetTerminator(block);
  return dropFirst(operandsOf(e->arena, end), opKind(end) == OpCondition);
}

// Lowers a region's ops into `block`, and leaves the emitter at its end.
static void enterRegion(Emitter *e, MlirBlock region, MlirBlock block) {
  e->b = builderAtEnd(block, e->b.location);
  emitOps(e, region);
  e->op = mlirBlockGetTerminator(region);
}

// Gives each tile a buffer with the lengths of its model.
static void addBuffers(Emitter *e, Values values, Values models,
                       Values outlasting) {
  for (intptr_t i = 0; i < values.count; i++)
    if (isTile(typeOf(values.at[i])))
      addTile(e, values.at[i], tileOf(e, models.at[i])->length)->buffer =
          newBuffer(e, models.at[i],
                    outlasting.count ? lifetimeOf(e, outlasting.at[i])
                                     : endOfOp(e));
}

static void shareTiles(Emitter *e, Values values, Values owners) {
  for (intptr_t i = 0; i < values.count; i++)
    if (isTile(typeOf(values.at[i])))
      mapSet(&e->tiles, values.at[i].ptr, tileOf(e, owners.at[i]));
}

static void passTile(Emitter *e, MlirValue from, MlirValue to) {
  if (isTile(typeOf(from)) &&
      !sameValue(tileOf(e, from)->buffer.base, tileOf(e, to)->buffer.base))
    emitFill(e, &tileOf(e, to)->buffer, from, liveBox(e, to));
}

static void passTiles(Emitter *e, Values from, Values to) {
  for (intptr_t i = 0; i < from.count; i++)
    passTile(e, from.at[i], to.at[i]);
}

//===--- scf.for ----------------------------------------------------------===//

const Buffer *carriedBuffer(Emitter *e, MlirValue tile) {
  MlirOperation op = definingOp(tile);
  MlirBlock body = mlirOperationGetBlock(op);
  if (opKind(parentOf(op)) != OpFor || mlirOperationGetNumResults(op) != 1)
    return NULL;
  Values yielded = passedBy(e, body);
  for (intptr_t i = 0; i < yielded.count; i++) {
    if (!sameValue(yielded.at[i], tile))
      continue;
    MlirValue carried = mlirBlockGetArgument(body, i + 1);
    Readers readers = readersOfTile(&e->timeline, carried);
    if (sameOp(readers.last, op)
            ? !readers.isMoved
            : startOf(&e->timeline, readers.last) < startOf(&e->timeline, op))
      return &tileOf(e, carried)->buffer;
  }
  return NULL;
}

// Marks the tiles that evaluating this one reads.
static void markRead(Emitter *e, Map *isRead, MlirValue tile) {
  if (mapGet(isRead, tile.ptr))
    return;
  mapValue(isRead, tile, tile);
  MlirOperation op = inlinedOp(e, tile);
  for (intptr_t i = 0; op.ptr && i < mlirOperationGetNumOperands(op); i++)
    markRead(e, isRead, operandOf(op, i));
}

// Whether the old tile is still needed while its successor is written over it.
static bool isInTheWay(Emitter *e, Values yielded, intptr_t i,
                       MlirValue carried) {
  Readers readers = readersOfTile(&e->timeline, carried);
  if (!sameOp(readers.last, e->op) || sameValue(yielded.at[i], carried))
    return false;
  Map isRead = {e->arena};
  for (intptr_t other = 0; other < yielded.count; other++)
    if (other != i)
      markRead(e, &isRead, yielded.at[other]);
  return readers.isMoved || mapGet(&isRead, carried.ptr);
}

// The next trip's tiles replace this one's all at once. So those that cannot be
// written in place go to spare buffers first, and are copied last.
static void passRound(Emitter *e, Values yielded, Values carried) {
  assert(yielded.count == carried.count);
  Buffer *spares = ARENA_ARRAY(e->arena, Buffer, yielded.count);
  for (intptr_t i = 0; i < yielded.count; i++) {
    if (!isTile(typeOf(carried.at[i])) ||
        !isInTheWay(e, yielded, i, carried.at[i]))
      continue;
    spares[i] = newBuffer(e, carried.at[i], endOfOp(e));
    emitFill(e, &spares[i], yielded.at[i], liveBox(e, carried.at[i]));
  }
  for (intptr_t i = 0; i < yielded.count; i++)
    if (!spares[i].base.ptr)
      passTile(e, yielded.at[i], carried.at[i]);
  for (intptr_t i = 0; i < yielded.count; i++)
    if (spares[i].base.ptr)
      emitCopy(e, &tileOf(e, carried.at[i])->buffer, &spares[i], carried.at[i],
               liveBox(e, carried.at[i]));
}

void emitFor(Emitter *e, MlirOperation op) {
  MlirBlock body = blockOf(op, 0);
  Values operands = operandsOf(e->arena, op), initial = dropFirst(operands, 3);
  Values arguments = argumentsOf(e->arena, body);
  Values carried = dropFirst(arguments, 1), results = resultsOf(e->arena, op);
  addBuffers(e, carried, initial, results);
  passTiles(e, initial, carried);
  MlirOperation loop =
      buildFor(&e->b, scalarOf(e, operands.at[0]), scalarOf(e, operands.at[1]),
               scalarOf(e, operands.at[2]), flatten(e, initial));
  copyAttr(op, loop, "unsignedCmp");
  unflatten(e, arguments, dropFirst(operands, 2),
            argumentsOf(e->arena, blockOf(loop, 0)));
  Builder outer = e->b;
  enterRegion(e, body, blockOf(loop, 0));
  passRound(e, passedBy(e, body), carried);
  buildEffect(&e->b, OpYield, flatten(e, passedBy(e, body)));
  e->b = outer;
  unflatten(e, results, initial, resultsOf(e->arena, loop));
  shareTiles(e, results, carried);
}

//===--- scf.if and scf.while ---------------------------------------------===//

// A tile that leaves a region has room claimed outside it. Its run-time lengths
// are known only inside, so they leave with it, and so does its address.
static Claim *claimResults(Emitter *e, Values results) {
  Claim *claims = ARENA_ARRAY(e->arena, Claim, results.count);
  for (intptr_t i = 0; i < results.count; i++)
    if (isTile(typeOf(results.at[i])))
      claims[i] =
          claimFor(e, typeOf(results.at[i]), lifetimeOf(e, results.at[i]));
  return claims;
}

static Values emitLeaving(Emitter *e, Values passed, const Claim *claims) {
  Values flat = flatten(e, passed);
  for (intptr_t i = 0; i < passed.count; i++) {
    MlirValue tile = passed.at[i];
    if (!isTile(typeOf(tile)))
      continue;
    MlirValue *lengths = tileOf(e, tile)->length;
    Buffer buffer = placeInClaim(e, claims[i], typeOf(tile), lengths);
    emitFill(e, &buffer, tile, wholeBox(e, tile));
    VEC_PUSH(e->arena, flat, buffer.base);
    appendValues(e->arena, &flat, (Values){lengths, buffer.rank});
  }
  return flat;
}

static void receive(Emitter *e, Values values, Values passed, Values flat) {
  unflatten(e, values, passed, flat);
  const MlirValue *next = flat.at + flatten(e, passed).count;
  FOR_EACH (value, values) {
    if (!isTile(typeOf(*value)))
      continue;
    Tile *tile = addTile(e, *value, next + 1);
    tile->buffer = layOutBuffer(e, typeOf(*value), tile->length, false);
    tile->buffer.base = *next;
    next += 1 + tile->buffer.rank;
  }
}

// What leaves a region is known only once that is lowered, so it is lowered
// into a first op, and then moved to one with the right results.
static MlirOperation withResults(Emitter *e, MlirOperation draft, Values like) {
  MlirType *types = ARENA_ARRAY(e->arena, MlirType, like.count);
  for (intptr_t i = 0; i < like.count; i++)
    types[i] = typeOf(like.at[i]);
  Builder b = builderBefore(draft);
  MlirOperation op = buildOp(&b, opName(draft), operandsOf(e->arena, draft),
                             types, like.count, 2);
  for (int i = 0; i < 2; i++)
    mlirRegionTakeBody(mlirOperationGetRegion(op, i),
                       mlirOperationGetRegion(draft, i));
  mlirOperationDestroy(draft);
  return op;
}

void emitIf(Emitter *e, MlirOperation op) {
  Values results = resultsOf(e->arena, op), flat = {0};
  const Claim *claims = claimResults(e, results);
  bool hasElse = blockOf(op, 1).ptr;
  MlirOperation draft =
      buildIf(&e->b, scalarOf(e, operandOf(op, 0)), NULL, 0, hasElse);
  Builder outer = e->b;
  for (int side = 0; side <= hasElse; side++) {
    enterRegion(e, blockOf(op, side), blockOf(draft, side));
    flat = emitLeaving(e, passedBy(e, blockOf(op, side)), claims);
    buildEffect(&e->b, OpYield, flat);
  }
  e->b = outer;
  receive(e, results, passedBy(e, blockOf(op, 0)),
          resultsOf(e->arena, withResults(e, draft, flat)));
}

// The loop may never end, so the caller can stop it.
static void emitStopCheck(Builder *b) {
  MlirValue flag = buildRead(
      b, intType(b->context, 32),
      buildCallField(b, addressType(b->context), offsetof(CpuCall, stop)));
  setUnitAttr(definingOp(flag), "volatile_");
  Builder stopping =
      buildWhen(b, buildCompare(b, CmpNe, flag, buildInt(b, typeOf(flag), 0)));
  emitFailure(&stopping);
}

void emitWhile(Emitter *e, MlirOperation op) {
  MlirBlock before = blockOf(op, 0), after = blockOf(op, 1);
  Values initial = operandsOf(e->arena, op), results = resultsOf(e->arena, op);
  Values carried = argumentsOf(e->arena, before), passed = passedBy(e, before);
  const Claim *claims = claimResults(e, results);
  addBuffers(e, carried, initial, NO_VALUES);
  passTiles(e, initial, carried);
  Values first = flatten(e, initial);
  MlirOperation draft = buildOp(&e->b, opName(op), first, NULL, 0, 2);
  MlirBlock test = addBlock(draft, 0, first);
  unflatten(e, carried, initial, argumentsOf(e->arena, test));
  Builder outer = e->b;
  enterRegion(e, before, test);
  Values flat = emitLeaving(e, passed, claims), operands = {0};
  VEC_PUSH(e->arena, operands, scalarOf(e, operandOf(e->op, 0)));
  appendValues(e->arena, &operands, flat);
  buildEffect(&e->b, OpCondition, operands);

  MlirBlock body = addBlock(draft, 1, flat);
  e->b = builderAtEnd(body, outer.location);
  emitStopCheck(&e->b);
  receive(e, argumentsOf(e->arena, after), passed, argumentsOf(e->arena, body));
  enterRegion(e, after, body);
  passTiles(e, passedBy(e, after), carried);
  buildEffect(&e->b, OpYield, flatten(e, passedBy(e, after)));
  e->b = outer;
  receive(e, results, passed, resultsOf(e->arena, withResults(e, draft, flat)));
}

//===--- Reports ----------------------------------------------------------===//

void emitFailure(Builder *b) {
  buildCall(b, FAILURE_MARK, mlirLLVMVoidTypeGet(b->context), NO_VALUES);
}

// Calls the function at this offset of the CpuCall.
static void emitReport(Emitter *e, size_t field, const char *format,
                       Values values) {
  Builder *b = &e->b;
  int64_t word = sizeof(uint64_t);
  MlirValue words = claimBytes(e, (values.count + 1) * word, endOfOp(e));

  for (intptr_t i = 0; i < values.count; i++)
    buildWrite(b, values.at[i], buildOffsetBy(b, words, i * word));
  buildIndirectCall(b, buildCallField(b, addressType(b->context), field),
                    (MlirType){0},
                    VALUES(cpuCallOf(b), buildConstantText(b, format), words));
}

void emitPrint(Emitter *e, MlirOperation op) {
  emitReport(e, offsetof(CpuCall, print), getStringAttr(op, "format"),
             flatten(e, operandsOf(e->arena, op)));
}

void emitAssert(Emitter *e, MlirOperation op) {
  SourcePlace place = placeOf(mlirOperationGetLocation(op));
  const char *message =
      arenaFormat(e->arena, "%sassertion failed: %s",
                  place.file ? arenaFormat(e->arena, "%s:%d:%d: ", place.file,
                                           place.line, place.column)
                             : "",
                  getStringAttr(op, "message"));
  Text format = {0};
  for (; *message; message++)
    textFormat(&format, *message == '%' ? "%%%c" : "%c", *message);
  textFormat(&format, ", in program (%%lld, %%lld, %%lld)");
  Builder outer = e->b;
  e->b = buildWhen(
      &outer, buildBinaryInt(&outer, OpXorI, scalarOf(e, operandOf(op, 0)), 1));
  emitReport(e, offsetof(CpuCall, fail), textToArena(&format, e->arena),
             (Values){e->programId, COUNT_OF(e->programId)});
  emitFailure(&e->b);
  e->b = outer;
}
