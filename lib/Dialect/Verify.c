// Verify.c: the rules of tile ops that TableGen's constraints do not state.

#include "tilec/Dialect/Verify.h"
#include "Rules.h"
#include "tilec/Dialect/Chain.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/IR/Diagnostics.h"
#include "tilec/Support/Bits.h"

#include <inttypes.h>
#include <string.h>

// Far more than a GPU has room for. They keep sizes from overflowing, and the
// code for a tile from growing without bound.
enum { MaxSlots = 1 << 16, MaxRegisters = 1 << 12, MaxVectorBytes = 16 };

const char *shortName(MlirOperation op) { return strchr(opName(op), '.') + 1; }

static bool isElementType(MlirType type) {
  int bits = elementBits(type);
  if (mlirTypeIsAInteger(type))
    return mlirIntegerTypeIsSignless(type) &&
           (bits == 1 || (isPowerOfTwo(bits) && bits >= 8 && bits <= 64));
  return mlirTypeIsAF16(type) || mlirTypeIsABF16(type) ||
         mlirTypeIsAF32(type) || mlirTypeIsAF64(type) ||
         mlirTypeIsAFloat8E4M3FN(type) || mlirTypeIsAFloat8E5M2(type);
}

static bool verifySharedType(MlirOperation op, MlirType type) {
  Shape shape = shapeOf(type);
  int64_t along = sharedAlong(type), swizzle = sharedSwizzle(type);
  if (shape.rank != 2 || !canHaveLayout(shape) || (along != 0 && along != 1))
    return opError(op, "a shared buffer is a matrix whose sizes are powers of "
                       "two, along axis 0 or 1");
  int64_t rowBytes = shape.dim[along] * elementBytes(type);
  if (!isPowerOfTwo(swizzle) || swizzle < 16 || swizzle > 128 ||
      swizzle > maxInt(rowBytes, 16))
    return opError(op,
                   "a swizzle is 16, 32, 64 or 128 bytes and fits a row, but "
                   "got %" PRId64 " for rows of %" PRId64 " bytes",
                   swizzle, rowBytes);
  int64_t rows = keptRows(type);
  if (rows < 0 || rows >= shape.dim[1 - along] || rows % keptRowsUnit(type))
    return opError(
        op, "a buffer keeps a multiple of %" PRId64 " rows, fewer than it has",
        keptRowsUnit(type));
  return (keptPanels(type) >= 0 &&
          keptPanels(type) < ceilDiv(rowBytes, swizzle)) ||
         opError(op, "a buffer keeps fewer panels than it has");
}

static bool verifyLayout(MlirOperation op, MlirType type) {
  Layout layout;
  const char *fault =
      readLayout(mlirRankedTensorTypeGetEncoding(type), shapeOf(type), &layout);
  if (fault)
    return opError(op, "%s", fault);
  return registerCount(&layout) <= MaxRegisters ||
         opError(op, "a layout gives a thread at most %d elements, but got %d",
                 MaxRegisters, registerCount(&layout));
}

bool verifyType(MlirOperation op, MlirType type) {
  if (isRing(type))
    return true;
  if (!isElementType(elementType(type)))
    return opError(op, "%s has an element type that tiles cannot hold",
                   shortName(op));
  const int64_t *sizes;
  intptr_t rank = typeSizes(type, &sizes);
  int most = isView(type) ? MaxViewRank : MaxRank;
  if ((isTile(type) || isView(type)) && (rank < 1 || rank > most))
    return opError(op, "%s have 1 to %d axes, but got %d",
                   isView(type) ? "views" : "tiles", most, (int)rank);
  if (isTile(type) && !dynamicAxisCount(shapeOf(type)) &&
      !elementCount(shapeOf(type)))
    return opError(op, "a tile cannot be empty, but got %s",
                   shapeText(shapeOf(type)).text);
  if (isShared(type))
    return verifySharedType(op, type);
  return !hasLayout(type) || verifyLayout(op, type);
}

static bool verifyTypes(MlirOperation op) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (!verifyType(op, typeOf(operandOf(op, i))))
      return false;
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    if (!verifyType(op, typeOf(mlirOperationGetResult(op, i))))
      return false;
  return true;
}

bool verifyAxis(MlirOperation op, int count) {
  int64_t axis = getIntAttr(op, "axis", 0);
  return (axis >= 0 && axis < count) ||
         opError(op, "%s needs an axis from 0 to %d, but got %" PRId64,
                 shortName(op), count - 1, axis);
}

bool verifyShape(MlirOperation op, const char *what, MlirType type,
                 Shape wanted) {
  return sameShape(shapeOf(type), wanted) ||
         opError(op, "%s needs %s of shape %s, but got %s", shortName(op), what,
                 shapeText(wanted).text, shapeText(shapeOf(type)).text);
}

static bool verifySameElement(MlirOperation op, MlirType a, MlirType b) {
  return mlirTypeEqual(elementType(a), elementType(b)) ||
         opError(op, "%s needs equal element types", shortName(op));
}

static bool verifySizes(MlirOperation op, intptr_t given) {
  int wanted = dynamicAxisCount(valueShape(resultOf(op)));
  return given == wanted ||
         opError(op, "%s needs a size for each of %d run-time axes, but got %d",
                 shortName(op), wanted, (int)given);
}

bool verifyLayouts(MlirOperation op, MlirType source, MlirType result) {
  if (!hasLayout(source) && !hasLayout(result))
    return true;
  if (hasLayout(source) && hasLayout(result)) {
    Layout from = layoutOf(source), to = layoutOf(result);
    Layout wanted = followLayout(op, &from, to.shape);
    if (sameLayout(&wanted, &to))
      return true;
  }
  return opError(op, "%s cannot move data between threads; convert the layout",
                 shortName(op));
}

bool verifyAlike(MlirOperation op, const char *what, MlirType type,
                 MlirType model) {
  return verifyShape(op, what, type, shapeOf(model)) &&
         verifyLayouts(op, type, model);
}

// The types of an op that takes one value and gives another.
static MlirType sourceType(MlirOperation op) {
  return typeOf(operandOf(op, 0));
}
static MlirType resultType(MlirOperation op) { return typeOf(resultOf(op)); }

static bool verifyKeepsElement(MlirOperation op) {
  return verifySameElement(op, sourceType(op), resultType(op));
}

static bool verifySplat(MlirOperation op) {
  return verifyKeepsElement(op) &&
         verifySizes(op, mlirOperationGetNumOperands(op) - 1);
}

static bool verifySameTile(MlirOperation op) {
  return verifyKeepsElement(op) &&
         verifyShape(op, "a result", resultType(op), shapeOf(sourceType(op)));
}

static bool verifySubview(MlirOperation op) {
  MlirType source = typeOf(operandOf(op, 0)), result = typeOf(resultOf(op));
  int rank = shapeOf(source).rank, kept = shapeOf(result).rank;
  MlirAttribute groups = getAttr(op, "operandSegmentSizes");
  int64_t axes[MaxRank];
  if (mlirDenseI32ArrayGetElement(groups, 1) != rank ||
      mlirDenseI32ArrayGetElement(groups, 2) != kept ||
      getIntsAttr(op, "axes", axes, MaxRank) != kept)
    return opError(op, "subview needs %d offsets, and %d axes and sizes", rank,
                   kept);
  for (int i = 0; i < kept; i++)
    if (axes[i] <= (i ? axes[i - 1] : -1) || axes[i] >= rank)
      return opError(op, "subview needs ascending axes below %d", rank);
  return verifySameElement(op, source, result);
}

static bool verifyMakeView(MlirOperation op) {
  MlirType result = typeOf(resultOf(op));
  int rank = shapeOf(result).rank;
  if (mlirOperationGetNumOperands(op) != 2 + 2 * rank ||
      dynamicAxisCount(shapeOf(result)) != rank)
    return opError(op, "make_view needs a size and a stride for each axis, and "
                       "gives a view of run-time sizes");
  return verifySameElement(op, typeOf(operandOf(op, 0)), result);
}

static bool verifyArange(MlirOperation op) {
  MlirType type = typeOf(resultOf(op));
  if (shapeOf(type).rank != 1 || !isInteger(type))
    return opError(op, "arange gives a 1-D tile of integers");
  return verifySizes(op, mlirOperationGetNumOperands(op));
}

static bool verifyBroadcast(MlirOperation op) {
  if (!verifySplat(op))
    return false;
  MlirType source = sourceType(op), result = resultType(op);
  Shape from = shapeOf(source), to = shapeOf(result);
  bool fits = from.rank == to.rank;
  for (int i = 0; fits && i < from.rank; i++)
    fits = from.dim[i] == 1 || from.dim[i] == to.dim[i];
  if (!fits)
    return opError(op, "cannot broadcast %s to %s", shapeText(from).text,
                   shapeText(to).text);
  return verifyLayouts(op, result, source);
}

static bool verifyReshape(MlirOperation op) {
  if (!verifyKeepsElement(op))
    return false;
  MlirType source = sourceType(op), result = resultType(op);
  Shape from = shapeOf(source), to = shapeOf(result);
  bool fits = dynamicAxisCount(from) || dynamicAxisCount(to)
                  ? sameShape(withoutUnitAxes(from), withoutUnitAxes(to))
                  : elementCount(from) == elementCount(to);
  if (!fits)
    return opError(op, "cannot reshape %s to %s", shapeText(from).text,
                   shapeText(to).text);
  return verifyLayouts(op, source, result);
}

static bool verifyTranspose(MlirOperation op) {
  if (!verifyKeepsElement(op))
    return false;
  MlirType source = sourceType(op), result = resultType(op);
  Shape from = shapeOf(source), to = from;
  int64_t order[MaxRank];
  bool fits = getIntsAttr(op, "order", order, MaxRank) == from.rank;
  unsigned seen = 0;
  for (int i = 0; fits && i < from.rank; i++) {
    fits = order[i] >= 0 && order[i] < from.rank && !(seen >> order[i] & 1);
    if (fits) {
      seen |= 1u << order[i];
      to.dim[i] = from.dim[order[i]];
    }
  }
  if (!fits)
    return opError(op, "transpose needs each of %d axes once", from.rank);
  return verifyShape(op, "a result", result, to) &&
         verifyLayouts(op, source, result);
}

static bool verifyCast(MlirOperation op) {
  MlirType source = sourceType(op), result = resultType(op);
  if ((!isFloat(source) && !isFloat(result)) || elementBits(result) == 1)
    return opError(op, "cast needs a float on one side, and cannot give i1");
  return verifyAlike(op, "a result", result, source);
}

static bool verifyGather(MlirOperation op) {
  if (!verifyKeepsElement(op))
    return false;
  MlirType source = sourceType(op), result = resultType(op);
  MlirType indices = typeOf(operandOf(op, 1));
  Shape shape = shapeOf(source);
  if (!verifyAxis(op, shape.rank))
    return false;
  int axis = getIntAttr(op, "axis", 0);
  if (shape.dim[axis] == DYNAMIC_SIZE || !isInteger(indices) ||
      elementBits(indices) < 32)
    return opError(
        op, "gather needs an axis of fixed length, and indices of i32 or i64");
  shape.dim[axis] = shapeOf(result).dim[axis];
  return verifyShape(op, "a result", result, shape) &&
         verifyAlike(op, "indices", indices, result);
}

static bool verifyCombiner(MlirOperation op, MlirType type) {
  OpKind combiner = combinerOf(op);
  return (combiner && combinesFloats(combiner) == isFloat(type) &&
          !isFloat8(type)) ||
         opError(op, "%s cannot combine these elements with '%s'",
                 shortName(op), getStringAttr(op, "combiner"));
}

static bool verifyClusterReduce(MlirOperation op) {
  if (opKind(parentOf(op)) != OpFunc || !hasAttr(parentOf(op), AttrSpread))
    return opError(op, "cluster_reduce must be at the top level of a kernel "
                       "that has tile.spread");
  return verifyCombiner(op, typeOf(resultOf(op)));
}

static bool verifyReduce(MlirOperation op) {
  if (!verifyKeepsElement(op))
    return false;
  MlirType source = sourceType(op), result = resultType(op);
  Shape shape = shapeOf(source);
  return verifyCombiner(op, source) && verifyAxis(op, shape.rank) &&
         verifyShape(op, "a result", result,
                     dropAxis(shape, getIntAttr(op, "axis", 0))) &&
         (!isTile(result) || verifyLayouts(op, source, result));
}

static bool verifyMatmul(MlirOperation op) {
  MlirType left = operandType(op, 0), right = operandType(op, 1);
  MlirType acc = typeOf(resultOf(op));
  Shape a = shapeOf(left), b = shapeOf(right);
  if (a.rank != 2 || b.rank != 2 || dynamicAxisCount(a) || dynamicAxisCount(b))
    return opError(op, "%s needs 2-D tiles of fixed size, but got %s and %s",
                   shortName(op), shapeText(a).text, shapeText(b).text);
  if (a.dim[1] != b.dim[0])
    return opError(op, "%s needs equal inner sizes, but got %s and %s",
                   shortName(op), shapeText(a).text, shapeText(b).text);
  int bits = maxInt(elementBits(left), 32);
  if (isFloat(acc) != isFloat(left) || elementBits(acc) != bits)
    return opError(op, "%s needs an accumulator of type %c%d", shortName(op),
                   isFloat(left) ? 'f' : 'i', bits);
  if (hasAttr(op, "precision") && !stringAttrIs(op, "precision", "tf32") &&
      !stringAttrIs(op, "precision", "fast"))
    return opError(op, "precision must be \"tf32\" or \"fast\"");
  if (!verifySameElement(op, left, right) ||
      !verifyShape(op, "an accumulator", acc, (Shape){2, {a.dim[0], b.dim[1]}}))
    return false;
  const char *fault = hasAttr(op, "plan") ? checkPlan(op) : NULL;
  return !fault || opError(op, "%s", fault);
}

static bool verifyEngine(MlirOperation op, bool allowThreads) {
  return stringAttrIs(op, "engine", "tma") ||
         stringAttrIs(op, "engine", "async") ||
         (allowThreads && stringAttrIs(op, "engine", "threads")) ||
         opError(op, "%s has no engine '%s'", shortName(op),
                 getStringAttr(op, "engine"));
}

static bool verifyVector(MlirOperation op, MlirType tile) {
  if (!hasAttr(op, AttrVector))
    return true;
  Shape shape = shapeOf(tile);
  Vector vector = vectorOf(op);
  int64_t fields[2];
  if (getIntsAttr(op, AttrVector, fields, 2) != 2 || fields[0] < -1 ||
      fields[0] >= shape.rank)
    return opError(op,
                   "tile.vector is an axis of the tile, or -1, and a length");
  int64_t most = vector.axis < 0 ? 1
                                 : minInt(shape.dim[vector.axis],
                                          MaxVectorBytes / elementBytes(tile));
  return (isPowerOfTwo(fields[1]) && fields[1] <= most) ||
         opError(op,
                 "this vector's length is a power of two up to %" PRId64
                 ", but got %" PRId64,
                 most, fields[1]);
}

// A tensor map describes a parameter, and a box has one step along each axis.
// The ops that make a view may not be verified yet; Preconditions.c has those.
static bool verifyPatch(MlirOperation op, const Access *access) {
  enum { LongestBox = 256 };
  int64_t lengths[MaxRank], rows = 1;
  bool fits = getIntsAttr(op, "patch", lengths, MaxRank) == access->rank &&
              lengths[access->rank - 1] == 1;
  for (int axis = 0; fits && axis < access->rank; axis++)
    fits = lengths[axis] > 0 && lengths[axis] <= LongestBox &&
           (rows *= lengths[axis]) <= LongestBox;
  return (fits && rows == liveShape(op).dim[0] && access->ring.ptr &&
          isViewParameter(access->memory) && !hasAttr(op, AttrMulticast) &&
          !hasAttr(op, AttrRagged)) ||
         opError(op, "a patch has all of a copy's live rows, at most 256, of a "
                     "view parameter; it needs a ring, and no multicast");
}

// A tensor map lacks a subview's near edges, which only a copy can make up for.
static bool keepsNearEdges(MlirOperation subview) {
  for (int axis = 0; axis < valueShape(operandOf(subview, 0)).rank; axis++)
    if (!isZero(operandOf(subview, 1 + axis)))
      return false;
  return true;
}

static bool verifyTma(MlirOperation op, const Access *access) {
  if (!(isViewParameter(access->memory) ||
        definingKind(access->memory) == OpMakeView ||
        (definingKind(access->memory) == OpSubview &&
         (access->buffer.ptr || keepsNearEdges(definingOp(access->memory))))) ||
      !isBlockAccess(access))
    return opError(
        op, "a TMA %s needs a view parameter, scalar indices and no mask",
        shortName(op));
  int steps[MaxRank] = {0};
  for (int axis = 0; axis < access->rank; axis++)
    if (access->step[axis] >= 0)
      steps[access->step[axis]]++;
  if (hasAttr(op, "patch")) {
    if (!verifyPatch(op, access))
      return false;
    steps[0]++;
  }
  int64_t last = access->step[access->rank - 1];
  if (shapeOf(access->type).rank != 2 || steps[0] != 1 || steps[1] != 1 ||
      last < 0 ||
      (access->buffer.ptr && last != sharedAlong(typeOf(access->buffer))))
    return opError(
        op, "a TMA %s needs a matrix whose rows lie along the view's last axis",
        shortName(op));
  if (access->buffer.ptr &&
      sharedSwizzle(typeOf(access->buffer)) >
          shapeOf(access->type).dim[last] * elementBytes(access->type))
    return opError(op, "a TMA copy needs rows of at least 16 bytes");
  return hasLayout(access->type) ||
         opError(op, "a TMA store needs a tile with a layout");
}

static bool verifyLive(MlirOperation op, MlirType type) {
  if (!hasAttr(op, AttrLive))
    return true;
  Shape live = liveShape(op), whole = shapeOf(type);
  for (int axis = 0; axis < live.rank; axis++)
    if (live.dim[axis] < 1 || live.dim[axis] > whole.dim[axis])
      return opError(op, "`live` must lie within the tile");
  return !isWrite(opKind(op)) || hasAttr(op, AttrTma) ||
         opError(op, "only a TMA store has `live`; use a mask");
}

static bool verifyAccess(MlirOperation op) {
  Access access = accessOf(op);
  MlirType memory = typeOf(access.memory);
  int rank = isView(memory) ? shapeOf(memory).rank : 1;
  if (access.rank != rank || getIntsAttr(op, "steps", NULL, 0) != rank)
    return opError(op, "%s needs %d indices and %d steps", shortName(op), rank,
                   rank);
  if (!verifyType(op, access.type))
    return false;
  for (int axis = 0; axis < rank; axis++) {
    MlirType index = typeOf(access.index[axis]);
    if (!isInteger(index) || elementBits(index) == 1)
      return opError(op, "%s needs integer indices", shortName(op));
    if (isTile(index) && !verifyAlike(op, "indices", index, access.type))
      return false;
    if (access.step[axis] < -1 ||
        access.step[axis] >= shapeOf(access.type).rank)
      return opError(op, "each step is -1 or an axis of the tile");
  }
  if (access.mask.ptr && elementBits(typeOf(access.mask)) != 1)
    return opError(op, "%s needs a mask of i1", shortName(op));
  if (access.mask.ptr &&
      !verifyAlike(op, "a mask", typeOf(access.mask), access.type))
    return false;
  if (access.other.ptr && !mlirTypeEqual(typeOf(access.other), access.type))
    return opError(op, "load needs `other` to have the result's type");
  if (!verifySameElement(op, memory, access.type) ||
      !verifyLive(op, access.type) || !verifyVector(op, access.type))
    return false;
  if (opKind(op) == OpAtomic)
    return verifyAtomic(op, &access) &&
           (!hasAttr(op, AttrTma) ||
            ((isBulkReduction(op) ||
              opError(op, "a TMA atomic is a relaxed addf of 16 or 32 bits, "
                          "whose result is unused")) &&
             verifyTma(op, &access)));
  if (opKind(op) == OpPrefetch)
    return hasLayout(access.type) || cpuOf(op) ||
           opError(op, "prefetch needs a tile with a layout");
  if (!verifyCacheHints(op))
    return false;
  if (hasAttr(op, "early") && !isInput(access.memory, InputSteady))
    return opError(
        op, "an early load needs a parameter that tile.chained says is steady");
  if (opKind(op) == OpLoad)
    return verifySizes(op, access.sizeCount);
  if (opKind(op) == OpStore)
    return !hasAttr(op, AttrTma) || verifyTma(op, &access);
  if (hasAttr(op, "patch") && !stringAttrIs(op, "engine", "tma"))
    return opError(op, "only TMA copies a patch");
  return verifyEngine(op, true) &&
         (!stringAttrIs(op, "engine", "tma") || verifyTma(op, &access));
}

static bool verifyRange(MlirOperation op, const char *name, int64_t least,
                        int64_t most) {
  int64_t value = getIntAttr(op, name, least);
  return (value >= least && value <= most) ||
         opError(op,
                 "%s needs `%s` from %" PRId64 " to %" PRId64
                 ", but got %" PRId64,
                 shortName(op), name, least, most, value);
}

// Steps that only one kind of ring has.
static bool verifyAlloc(MlirOperation op) {
  return verifyRange(op, "slots", 1, MaxSlots);
}

static bool verifyMmaWait(MlirOperation op) {
  return verifyRange(op, "pending", 0, INT32_MAX);
}

static bool verifyRing(MlirOperation op) {
  return verifyEngine(op, false) &&
         verifyRange(op, "slots", stringAttrIs(op, "engine", "tma") ? 1 : 2,
                     MaxSlots);
}

static bool verifyTmaRingStep(MlirOperation op) {
  MlirOperation ring = definingOp(operandOf(op, 0));
  return (opKind(ring) == OpRing && stringAttrIs(ring, "engine", "tma")) ||
         opError(op, "%s needs a tile.ring \"tma\"", shortName(op));
}

static bool verifySpecialize(MlirOperation op) {
  if (mlirBlockGetNumArguments(blockOf(op, 0)) ||
      mlirBlockGetNumArguments(blockOf(op, 1)))
    return opError(op, "the regions of specialize take no arguments");
  int64_t warps = getIntAttr(op, "warps", 1);
  if (warps != 1 && warps != GroupWarps)
    return opError(op, "a producer has 1 or %d warps", GroupWarps);
  if (hasAttr(op, "copier") && getIntAttr(op, "warps", 0) != 1)
    return opError(op, "only a producer of 1 warp has a copier");
  return (opKind(parentOf(op)) == OpFunc && opKind(nextOp(op)) == OpReturn) ||
         opError(op, "specialize must be the last op of its kernel");
}

static bool suitsPrologue(MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind == OpLoad)
    return mlirTypeIsAInteger(typeOf(resultOf(op))) &&
           elementBits(typeOf(resultOf(op))) >= 32;
  return kind == OpPrefetchView || isControlFlow(kind) || isEffectFree(op);
}

static bool verifyPrologue(MlirOperation op) {
  if (opKind(parentOf(op)) != OpFunc)
    return opError(op, "a prologue must be directly in its kernel");
  Arena arena = {0};
  Ops ops = nestedOps(&arena, op);
  bool ok = true;
  FOR_EACH (inner, ops)
    ok = ok && (suitsPrologue(*inner) ||
                opError(*inner, "a prologue may only prefetch, and load "
                                "integers of 32 or 64 bits"));
  arenaFree(&arena);
  return ok;
}

static bool verifyPartialSum(MlirOperation op, MlirValue sum) {
  return !isTile(typeOf(sum)) || elementBits(typeOf(sum)) >= 32 ||
         opError(op, "%s needs elements of 32 or 64 bits", shortName(op));
}

static bool verifySplitKStore(MlirOperation op) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (!verifyPartialSum(op, operandOf(op, i)))
      return false;
  return true;
}

static bool verifySplitKSum(MlirOperation op) {
  OpKind parent = opKind(parentOf(op));
  if (parent != OpFunc && parent != OpSpecialize)
    return opError(op, "%s cannot be in a loop or a branch", shortName(op));
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    if (!verifyPartialSum(op, mlirOperationGetResult(op, i)))
      return false;
  return true;
}

static bool verifyGridAxis(MlirOperation op) { return verifyAxis(op, 3); }

static bool verifyDim(MlirOperation op) {
  return verifyAxis(op, valueShape(operandOf(op, 0)).rank);
}

static bool verifyBufferFor(MlirOperation op, MlirType buffer, MlirType held) {
  return verifySameElement(op, held, buffer) &&
         verifyShape(op, "a buffer", buffer,
                     isTile(held) ? shapeOf(held) : (Shape){2, {1, 1}});
}

static bool verifyWriteShared(MlirOperation op) {
  return verifyBufferFor(op, typeOf(operandOf(op, 1)), sourceType(op));
}

static bool verifyReadShared(MlirOperation op) {
  return isTile(resultType(op))
             ? verifySameTile(op)
             : verifyBufferFor(op, sourceType(op), resultType(op));
}

static bool verifyNothing(MlirOperation op) {
  (void)op;
  return true;
}

static bool (*const verifiers[])(MlirOperation op) = {
#define OP(kind, name, traits, verify, ...) [kind] = (verify),
#include "tilec/IR/Ops.def"
};

bool verifyTileOp(MlirOperation op) {
  return verifyTypes(op) && verifyOwnAttributes(op) &&
         verifiers[opKind(op)](op);
}
