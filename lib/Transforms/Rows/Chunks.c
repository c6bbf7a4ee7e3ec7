#include "Chunks.h"
#include "Parts.h"
#include "Spread.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Remarks.h"
#include "tilec/Support/Bits.h"

// A poll takes about a microsecond, and a block that is running needs under 20.
enum { MostPolls = 64 };

static const char form[] = "chunks";

bool needsExchange(const Lengths *lengths, MlirOperation op) {
  return reducesLongAxis(lengths, op) || combinesLongAxis(lengths, op);
}

static Ops exchangesOf(const Lengths *lengths) {
  Ops ops = {0};
  FOR_EACH (op, lengths->ops)
    if (needsExchange(lengths, *op) && !sameOp(*op, lengths->online.max))
      VEC_PUSH(lengths->arena, ops, *op);
  return ops;
}

// Whether the results go only into short stores, by ops that any value suits.
static bool isOnlyStored(const Lengths *lengths, Map *seen, MlirOperation op) {
  Values results = resultsOf(lengths->arena, op);
  FOR_EACH (result, results) {
    if (longTile(lengths, *result))
      return false;
    FOR_EACH_USE (use, *result) {
      MlirOperation user = mlirOpOperandGetOwner(use);
      OpKind kind = opKind(user);
      if (mapGet(seen, user.ptr))
        continue;
      mapSet(seen, user.ptr, seen);
      bool isHarmless = isElementwise(user) || isWrite(kind) ||
                        kind == OpGather ||
                        hasTrait(kind, TraitCopiesElements | TraitReduces);
      if (!isHarmless || accessedTile(lengths, user) ||
          !isOnlyStored(lengths, seen, user))
        return false;
    }
  }
  return true;
}

bool isNeededByAll(const Lengths *lengths, MlirOperation op) {
  if (sameOp(op, lengths->online.sum) &&
      !isOnlyStored(lengths, &(Map){lengths->arena},
                    definingOp(lengths->online.total)))
    return true;
  return opKind(op) != OpScan &&
         !isOnlyStored(lengths, &(Map){lengths->arena}, op);
}

bool waitsForLaterChunks(const Lengths *lengths) {
  Ops exchanges = exchangesOf(lengths);
  FOR_EACH (op, exchanges)
    if (isNeededByAll(lengths, *op))
      return true;
  return false;
}

static bool hasScan(Ops exchanges, bool isReversed) {
  FOR_EACH (op, exchanges)
    if (opKind(*op) == OpScan && hasAttr(*op, "reverse") == isReversed)
      return true;
  return false;
}

// A block runs what follows the last exchange only once for its own chunk.
static bool canActOnce(const Lengths *lengths, MlirOperation op,
                       Ops exchanges) {
  return opKind(op) == OpAtomic && !hasUses(resultOf(op)) && !releases(op) &&
         !acquires(op) && !stringAttrIs(op, "scope", "cta") &&
         (!exchanges.count ||
          positionOf(lengths, op) >
              positionOf(lengths, exchanges.at[exchanges.count - 1]));
}

static const char *obstacleAt(const Lengths *lengths, MlirOperation op,
                              Ops exchanges) {
  if (opKind(op) == OpDot)
    return "it has a product";
  if (actsOnce(opKind(op)) && !canActOnce(lengths, op, exchanges))
    return "it has an effect that must happen once, and in order";
  if (!needsExchange(lengths, op))
    return NULL;
  if (opKind(parentOf(op)) != OpFunc)
    return "it reduces or scans in a loop or a branch";
  return partialWords(lengths, op) > MostPartialWords
             ? "a reduction or a scan has too many results to exchange"
             : NULL;
}

bool canChunk(const Lengths *lengths) {
  MlirOperation kernel = lengths->kernel;
  if (switchValue(kernel, "chunk", 0) == 1 || mostSpread(kernel) < 2)
    return refuse(kernel, form, "the switch 'chunk' or 'spread' is 1");
  if (lengths->all.count != 1 || !lengths->isFlat)
    return refuse(kernel, form, "it has more than one long axis");
  Ops exchanges = exchangesOf(lengths);
  if (hasScan(exchanges, false) && hasScan(exchanges, true))
    return refuse(kernel, form, "it scans in both directions");
  FOR_EACH (op, lengths->ops) {
    const char *obstacle = obstacleAt(lengths, *op, exchanges);
    if (obstacle)
      return refuse(kernel, form, "%s", obstacle);
  }
  return canSeparateBlocks(lengths, exchanges.count) ||
         refuse(kernel, form, "one block may write what another accesses");
}

// Blocks start in order. Those that wait for each other must be neighbours.
// Otherwise programs go side by side, as columns lie in memory.
static void numberBlocks(Chunks *c, Builder *b) {
  MlirOperation kernel = c->lengths->kernel;
  Formula programs = gridPrograms(kernel), blocks = times(programs, c->count);
  addGuard(kernel, below(blocks, SMALL_LIMIT));
  setBlocks(kernel, blocks);
  bool isByProgram = waitsForLaterChunks(c->lengths);
  MlirValue block = buildBlockId(b);
  MlirValue inner =
      buildLaunchValue(b, typeOf(block), isByProgram ? c->count : programs);
  MlirValue slow = buildBinary(b, OpDivUI, block, inner);
  MlirValue fast = buildBinary(b, OpRemUI, block, inner);
  c->program = isByProgram ? slow : fast;
  c->own = isByProgram ? fast : slow;
  c->last = buildLaunchValue(b, typeOf(block), minus(c->count, 1));
}

// It is no use waiting for chunks that the GPU cannot have room for.
static MlirValue buildPatience(const Chunks *c, Builder *b) {
  enum { MostBlocksPerSm = 8, FewPolls = 2 };
  if (!waitsForLaterChunks(c->lengths))
    return buildI32(b, MostPolls);
  Formula room = times(multiprocessors(c->lengths->kernel), MostBlocksPerSm);
  return buildLaunchValue(b, typeOf(c->own),
                          ifElse(above(c->count, room), FewPolls, MostPolls));
}

MlirValue startChunks(Chunks *c, Builder *b, const Lengths *lengths,
                      int64_t size) {
  MlirOperation kernel = lengths->kernel;
  Ops exchanges = exchangesOf(lengths);
  separateBlocks(lengths, exchanges.count);
  *c = (Chunks){
      lengths,
      addLet(kernel, "$chunks", cdiv(lengths->all.at[0]->formula, size)),
      .words = launchNumber(kernel, 0)};
  numberBlocks(c, b);
  c->chunk = c->own;
  if (exchanges.count) {
    // finishChunks moves the rest of the kernel into it.
    MlirOperation retry =
        buildWhile(b, VALUES(c->own, buildPatience(c, b)), NO_VALUES);
    c->chunk = mlirBlockGetArgument(blockOf(retry, 0), 0);
    c->patience = mlirBlockGetArgument(blockOf(retry, 0), 1);
  }
  remark(kernel, "a block for each %d places of a program's long axis%s",
         (int)size,
         exchanges.count ? "; partial results meet in global memory" : "");
  MlirValue window = hasScan(exchanges, true)
                         ? buildBinary(b, OpSubI, c->last, c->chunk)
                         : c->chunk;
  // The mask changes nothing, but shows the range to the analyses.
  window = buildBinaryInt(b, OpAndI, window,
                          SMALL_LIMIT / ((int64_t)1 << floorLog2(size)) - 1);
  return buildResize(b, window, 64, true);
}

void writeFromOwner(const Chunks *c, MlirOperation op) {
  Builder b = builderBefore(op);
  MlirValue owns = sameValue(c->chunk, c->own)
                       ? NO_VALUE
                       : buildCompare(&b, CmpEq, c->chunk, c->own);
  if (!accessedTile(c->lengths, op))
    owns = buildBoth(&b, owns, buildCompare(&b, CmpEq, c->own, c->last));
  if (owns.ptr)
    mlirOperationMoveBefore(op, buildWhen(&b, owns).before);
}

static void moveFollowing(MlirOperation op, MlirBlock block) {
  while (nextOp(op).ptr && opKind(nextOp(op)) != OpReturn)
    moveToEnd(nextOp(op), block);
}

// Nests what follows each exchange in a test that it lacked nothing. Returns
// the chunk to work on next, or -1.
static MlirValue stopAtMissing(const Chunks *c, Builder *end, intptr_t first) {
  if (first == c->missing.count)
    return buildSelect(end, buildCompare(end, CmpEq, c->chunk, c->own),
                       buildI32(end, -1), c->own);
  MlirValue missing = c->missing.at[first];
  MlirType type = typeOf(missing);
  Builder b = builderAfterValue(missing);
  MlirOperation test = buildIf(
      &b, buildCompare(&b, CmpSlt, missing, buildI32(&b, 0)), &type, 1, true);
  moveFollowing(test, blockOf(test, 0));
  b = builderAtEnd(blockOf(test, 0), end->location);
  buildEffect(&b, OpYield, VALUES(stopAtMissing(c, &b, first + 1)));
  b = builderAtEnd(blockOf(test, 1), end->location);
  buildEffect(&b, OpYield, VALUES(missing));
  return resultOf(test);
}

void finishChunks(Chunks *c) {
  MlirOperation kernel = c->lengths->kernel;
  Builder b = builderAfterValue(c->last);
  replaceProgramIds(&b, c->lengths->arena, c->program);
  if (!c->missing.count)
    return;
  MlirBlock body = mlirBlockArgumentGetOwner(c->chunk);
  MlirOperation retry = mlirBlockGetParentOperation(body);
  moveFollowing(retry, body);
  b = builderAtEnd(body, b.location);
  MlirValue next = stopAtMissing(c, &b, 0), zero = buildI32(&b, 0);
  // Having waited in vain once, it does not wait again.
  buildEffect(&b, OpCondition,
              VALUES(buildCompare(&b, CmpSge, next, zero), next, zero));
  b = builderAtEnd(blockOf(retry, 1), b.location);
  buildEffect(&b, OpYield, argumentsOf(c->lengths->arena, b.block));
  addZeroedScratch(kernel, PARTIALS_NAME, times(c->words, sizeof(int64_t)));
}
