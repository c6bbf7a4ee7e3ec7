// Accesses.c: loads, stores and atomics.

#include "Emitter.h"

#include "mlir-c/Dialect/LLVM.h"

#include <string.h>

// Brings two values to the same number of lanes.
static MlirValue buildMixed(Builder *b, OpKind kind, MlirValue x, MlirValue y) {
  if (!x.ptr || !y.ptr)
    return x.ptr ? x : y;
  int lanes = (int)maxInt(lanesOf(typeOf(x)), lanesOf(typeOf(y)));
  return buildBinary(b, kind, buildSpread(b, x, lanes),
                     buildSpread(b, y, lanes));
}

Location locateInView(Scope *scope, const Access *access, const Place *place) {
  Builder *b = &scope->b;
  Values view = fieldsOf(scope->e, access->memory);
  bool hasEdges = isView(typeOf(access->memory));
  MlirValue offset = NO_VALUE,
            isInside = hasEdges ? view.at[ViewExists] : NO_VALUE;
  for (int axis = 0; axis < access->rank; axis++) {
    MlirValue index =
        buildResize(b, evaluate(scope, access->index[axis], place), 64, true);
    if (access->step[axis] >= 0)
      index = buildMixed(b, OpAddI, index,
                         emitCoordinates(scope, place, access->step[axis]));
    MlirValue stride = hasEdges ? *axisField(view, axis, AxisStride)
                                : buildI64(b, elementBytes(access->type));
    offset =
        buildMixed(b, OpAddI, offset, buildMixed(b, OpMulI, index, stride));
    int lanes = lanesOf(typeOf(index));
    for (int field = AxisLow; hasEdges && field <= AxisHigh; field++)
      isInside = buildMixed(
          b, OpAndI, isInside,
          buildCompare(b, field == AxisLow ? CmpSge : CmpSlt, index,
                       buildSpread(b, *axisField(view, axis, field), lanes)));
  }
  return (Location){buildOffset(b, view.at[ViewOrigin], offset), isInside};
}

Location locateLanes(Scope *scope, const Access *access, const Place *place) {
  Builder *b = &scope->b;
  Location at = locateInView(scope, access, place);
  if (access->mask.ptr)
    at.isInside = buildMixed(b, OpAndI, at.isInside,
                             evaluate(scope, access->mask, place));
  at.isInside = buildMixed(b, OpAndI, at.isInside, scope->active);
  if (at.isInside.ptr)
    at.isInside = buildSpread(b, at.isInside, scope->lanes);
  at.address = buildSpread(b, at.address, scope->lanes);
  return at;
}

// The address of the first lane of a contiguous access.
static MlirValue emitFirstAddress(Scope *scope, const Access *access,
                                  const Place *place) {
  Builder *b = &scope->b;
  MlirValue at = place->at[place->lane];
  if (!scope->isWhole) {
    Scope scalar = scalarScope(scope->e, *b);
    Place first = laneAt(place, at);
    return locateInView(&scalar, access, &first).address;
  }
  Place start = rowPlace(scope, place);
  return buildOffset(b, locateInView(scope->row, access, &start).address,
                     buildBinaryInt(b, OpMulI,
                                    buildBinary(b, OpSubI, at, scope->rowStart),
                                    elementBytes(access->type)));
}

//===--- Moving lanes -----------------------------------------------------===//

// One load or store of a scope's lanes.
typedef struct {
  bool isLoad;
  MlirValue value; // What is stored, or what a load gives for a masked lane.
  MlirValue mask;  // Null for all true.
} Move;

static MlirValue buildMasked(Builder *b, const Move *move, MlirValue address) {
  bool isScattered = lanesOf(typeOf(address)) > 1;
  MlirType type = typeOf(move->value);
  MlirValue mask = move->mask.ptr
                       ? move->mask
                       : buildSpread(b, buildBool(b, true), lanesOf(type));
  MlirOperation op =
      move->isLoad ? buildOp(b,
                             isScattered ? "llvm.intr.masked.gather"
                                         : "llvm.intr.masked.load",
                             VALUES(address, mask, move->value), &type, 1, 0)
                   : buildOp(b,
                             isScattered ? "llvm.intr.masked.scatter"
                                         : "llvm.intr.masked.store",
                             VALUES(move->value, address, mask), NULL, 0, 0);
  setAttr(op, "alignment",
          mlirIntegerAttrGet(intType(b->context, 32), elementBytes(type)));
  return move->isLoad ? resultOf(op) : NO_VALUE;
}

MlirValue emitGather(Builder *b, MlirValue addresses, MlirValue other) {
  return buildMasked(b, &(Move){true, other}, addresses);
}

static MlirValue buildPlain(Builder *b, const Move *move, MlirValue address) {
  if (move->isLoad)
    return buildRead(b, typeOf(move->value), address);
  buildWrite(b, move->value, address);
  return NO_VALUE;
}

// An `if` whose sides both make a move, and give a load's lanes.
static MlirOperation buildChoice(Builder *b, const Move *move,
                                 MlirValue condition) {
  MlirType type = typeOf(move->value);
  return buildIf(b, condition, &type, move->isLoad, true);
}

static MlirValue endSide(Builder *b, MlirValue lanes) {
  buildEffect(b, OpYield, (Values){&lanes, lanes.ptr != NULL});
  return lanes.ptr ? resultOf(mlirBlockGetParentOperation(b->block)) : NO_VALUE;
}

// Masked moves are slow on many CPUs, and most masks are all true or all false.
static MlirValue buildContiguous(Builder *b, const Move *move,
                                 MlirValue address) {
  if (!move->mask.ptr)
    return buildPlain(b, move, address);
  MlirOperation choice = buildChoice(b, move, buildAllTrue(b, move->mask));
  Builder all = builderIn(choice, 0), some = builderIn(choice, 1);
  endSide(&all, buildPlain(&all, move, address));
  MlirValue unmoved = move->isLoad ? move->value : NO_VALUE;
  if (lanesOf(typeOf(move->value)) == 1)
    return endSide(&some, unmoved);
  choice = buildChoice(
      &some, move,
      buildAllTrue(&some, buildBinaryInt(&some, OpXorI, move->mask, 1)));
  Builder none = builderIn(choice, 0), mixed = builderIn(choice, 1);
  endSide(&none, unmoved);
  return endSide(&some, endSide(&mixed, buildMasked(&mixed, move, address)));
}

static MlirValue emitMove(Scope *scope, const Access *access,
                          const Place *place, Move move) {
  Builder *b = &scope->b;
  bool mayBe = mayBeContiguous(scope, access, place);
  if (mayBe && scope->isWhole) {
    move.mask = emitIrregularMask(scope, access->mask, place);
    return buildContiguous(b, &move, emitFirstAddress(scope, access, place));
  }
  Location at = locateLanes(scope, access, place);
  move.mask = at.isInside;
  if (!mayBe)
    return (scope->lanes == 1 ? buildContiguous : buildMasked)(b, &move,
                                                               at.address);
  MlirValue first = emitFirstAddress(scope, access, place);
  Scope scalar = scalarScope(scope->e, *b);
  MlirValue isContiguous =
      emitIsContiguous(&scalar, access, place, buildI64(b, scope->lanes));
  if (!isContiguous.ptr)
    return buildContiguous(b, &move, first);
  MlirOperation choice = buildChoice(b, &move, isContiguous);
  Builder together = builderIn(choice, 0), apart = builderIn(choice, 1);
  endSide(&together, buildContiguous(&together, &move, first));
  return endSide(&apart, buildMasked(&apart, &move, at.address));
}

MlirValue emitLoad(Scope *scope, const Access *access, const Place *place) {
  Builder *b = &scope->b;
  MlirType held = heldType(access->type);
  MlirValue other = access->other.ptr
                        ? evaluateLanes(scope, access->other, place)
                        : buildZero(b, withLanes(held, scope->lanes));
  return fromStored(
      b, emitMove(scope, access, place, (Move){true, toStored(b, other)}),
      held);
}

void emitPrefetch(Scope *scope, const Access *access, const Place *place) {
  if (shapeOf(access->type).rank != place->rank ||
      !mayBeContiguous(scope, access, place))
    return;
  MlirValue first = emitFirstAddress(scope, access, place);
  for (int bytes = 0; bytes < scope->lanes * elementBytes(access->type);
       bytes += CacheLineBytes)
    buildCachePrefetch(&scope->b, buildOffsetBy(&scope->b, first, bytes));
}

static MlirValue visitStore(const Nest *nest, Scope *scope,
                            const Place *place) {
  MlirValue value = evaluateLanes(scope, nest->store->value, place);
  return emitMove(scope, nest->store, place,
                  (Move){false, toStored(&scope->b, value)});
}

void emitStore(Emitter *e, MlirOperation op) {
  Access access = accessOf(op);
  Box box = wholeBox(e, access.value);
  for (int axis = 0; axis < box.rank; axis++)
    box.end[axis] = emitExtent(e, edgeOfAccess(&access, axis), box.end[axis]);
  Nest nest = nestOver(e, access.value, box, contiguousAxis(e, &access));
  nest.sources = VALUES(access.value);
  nest.store = &access;
  nest.visit = visitStore;
  emitNest(e, &nest);
}

//===--- Atomics ----------------------------------------------------------===//

// LLVM's numbers for orders, and for the updates that it has.
enum { Monotonic = 2, SequentiallyConsistent = 7 };
static const char *const llvmUpdates[] = {"exchange", "addi",  "",     "andi",
                                          "",         "ori",   "xori", "maxsi",
                                          "minsi",    "maxui", "minui"};

static int orderOf(const Access *access) {
  return access->order && !strcmp(access->order, "relaxed")
             ? Monotonic
             : SequentiallyConsistent;
}

static MlirValue buildAtomicRead(Builder *b, const Access *access,
                                 MlirType type, MlirValue address) {
  MlirValue value = buildRead(b, type, address);
  setIntAttr(definingOp(value), "ordering", orderOf(access));
  return value;
}

// Gives what the element held before.
static MlirValue buildSwap(Builder *b, const Access *access, MlirValue address,
                           MlirValue expected, MlirValue value) {
  MlirType type = typeOf(value), fields[] = {type, intType(b->context, 1)};
  MlirValue pair =
      buildNamed(b, "llvm.cmpxchg",
                 mlirLLVMStructTypeLiteralGet(b->context, 2, fields, false),
                 VALUES(address, expected, value));
  setIntAttr(definingOp(pair), "success_ordering", orderOf(access));
  setIntAttr(definingOp(pair), "failure_ordering", orderOf(access));
  MlirValue old = buildNamed(b, "llvm.extractvalue", type, VALUES(pair));
  setIntsAttr(definingOp(old), "position", &(int64_t){0}, 1);
  return old;
}

// A float's place in IEEE 754's total order.
static MlirValue buildRank(Builder *b, MlirValue bits) {
  MlirValue sign =
      buildBinaryInt(b, OpShrSI, bits, elementBits(typeOf(bits)) - 1);
  return buildBinary(b, OpXorI, bits, buildBinaryInt(b, OpShrUI, sign, 1));
}

static MlirValue buildUpdatedFloat(Builder *b, const Access *access,
                                   MlirValue old, MlirValue bits) {
  MlirType type = elementType(access->type), held = heldType(type);
  if (!isUpdate(access, "addf"))
    return buildSelect(b,
                       buildCompare(b,
                                    isUpdate(access, "maxf") ? CmpSgt : CmpSlt,
                                    buildRank(b, bits), buildRank(b, old)),
                       bits, old);
  MlirValue sum =
      buildBinary(b, OpAddF, widenFloat(b, buildBitcast(b, old, held), type),
                  widenFloat(b, buildBitcast(b, bits, held), type));
  return buildBitcast(b, narrowFloat(b, sum, type), typeOf(bits));
}

// Works on the elements' bits.
static MlirValue buildUpdate(Builder *b, const Access *access,
                             MlirValue address, MlirValue bits,
                             MlirValue expected) {
  MlirType type = typeOf(bits);
  if (isUpdate(access, "cas"))
    return buildSwap(b, access, address, expected, bits);
  for (int i = 0; i < COUNT_OF(llvmUpdates); i++) {
    if (!isUpdate(access, llvmUpdates[i]))
      continue;
    MlirValue old =
        buildNamed(b, "llvm.atomicrmw", type, VALUES(address, bits));
    setIntAttr(definingOp(old), "bin_op", i);
    setIntAttr(definingOp(old), "ordering", orderOf(access));
    return old;
  }
  MlirValue first = buildAtomicRead(b, access, type, address);
  if (isUpdate(access, "load"))
    return first;
  MlirOperation retry = buildWhile(b, VALUES(first), NO_VALUES);
  Builder attempt = builderIn(retry, 0), again = builderIn(retry, 1);
  MlirValue old = mlirBlockGetArgument(attempt.block, 0);
  MlirValue found = buildSwap(&attempt, access, address, old,
                              buildUpdatedFloat(&attempt, access, old, bits));
  buildEffect(&attempt, OpCondition,
              VALUES(buildCompare(&attempt, CmpNe, found, old), found));
  buildEffect(&again, OpYield, VALUES(mlirBlockGetArgument(again.block, 0)));
  return resultOf(retry);
}

static MlirValue evaluateBits(Scope *scope, MlirValue value,
                              const Place *place) {
  Builder *b = &scope->b;
  return value.ptr ? buildBitcast(
                         b, toStored(b, evaluate(scope, value, place)),
                         intType(b->context, 8 * elementBytes(typeOf(value))))
                   : NO_VALUE;
}

static MlirValue visitAtomic(const Nest *nest, Scope *scope,
                             const Place *place) {
  Emitter *e = scope->e;
  Builder *b = &scope->b;
  const Access *access = nest->store;
  MlirValue bits = evaluateBits(scope, access->value, place);
  MlirValue expected = evaluateBits(scope, access->expected, place);
  Location at = locateLanes(scope, access, place);
  MlirOperation choice =
      buildChoice(b, &(Move){true, bits},
                  at.isInside.ptr ? at.isInside : buildBool(b, true));
  Builder inside = builderIn(choice, 0), outside = builderIn(choice, 1);
  endSide(&inside, buildUpdate(&inside, access, at.address, bits, expected));
  MlirValue old = endSide(&outside, isUpdate(access, "load")
                                        ? bits
                                        : buildZero(&outside, typeOf(bits)));
  MlirType held = heldType(access->type);
  old = fromStored(b, buildBitcast(b, old, storedType(held)), held);
  MlirValue result = resultOf(e->op);
  if (!place->rank)
    setFields(e, result, VALUES(old));
  else if (hasUses(result))
    writeBuffer(scope, &tileOf(e, result)->buffer, place, old);
  return NO_VALUE;
}

void emitAtomic(Emitter *e, MlirOperation op) {
  Access access = accessOf(op);
  MlirValue result = resultOf(op);
  if (isTile(typeOf(result)) && hasUses(result))
    tileOf(e, result)->buffer = newBuffer(e, result, lifetimeOf(e, result));
  Box box = wholeBox(e, result);
  emitNest(
      e, &(Nest){box, box.rank - 1, 1, .store = &access, .visit = visitAtomic});
}
