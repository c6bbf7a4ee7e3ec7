// Lengths.c: find the long axes, and follow each from op to op.

#include "Lengths.h"
#include "Packing.h"
#include "Tiles.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Analysis/Spans.h"
#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/HostValues.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Dialect/Sorting.h"
#include "tilec/Support/Bits.h"

// A fixed axis is long in a tile above BlockElements, or if its rows cannot all
// be aligned. One below LeastLong is never worth cutting.
enum { BlockElements = 16384, LeastLong = 1024 };

intptr_t positionOf(const Lengths *lengths, MlirOperation op) {
  return spanOf(&lengths->spans, op).start;
}

static int sameNonUnitAxis(Shape from, Shape to, int axis) {
  int before = 0;
  for (int i = 0; i < axis; i++)
    before += to.dim[i] != 1;
  for (int i = 0; i < from.rank; i++)
    if (from.dim[i] != 1 && !before--)
      return i;
  return -1;
}

int operandAxis(const Lengths *lengths, MlirOperation op, int operand,
                int axis) {
  Shape from = longTile(lengths, operandOf(op, operand))->shape;
  int64_t order[MaxRank];
  if (hasTrait(opKind(op), TraitReduces))
    return axis + (axis >= getIntAttr(op, "axis", 0));
  switch (opKind(op)) {
  case OpReshape:
    return sameNonUnitAxis(from, valueShape(resultOf(op)), axis);
  case OpTranspose:
    getIntsAttr(op, "order", order, MaxRank);
    return order[axis];
  case OpBroadcast:
    return from.dim[axis] == 1 ? -1 : axis;
  case OpGather:
    return !operand && axis == getIntAttr(op, "axis", 0) ? -1 : axis;
  default:
    return axis;
  }
}

static Length *lengthFor(Lengths *lengths, Formula formula) {
  FOR_EACH (length, lengths->all)
    if ((*length)->formula == formula)
      return *length;
  Length *length = ARENA_NEW(lengths->arena, Length);
  *length = (Length){formula, .vector = 1};
  VEC_PUSH(lengths->arena, lengths->all, length);
  return length;
}

static bool hasAxisOf(Shape shape, int64_t size) {
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dim[axis] == size)
      return true;
  return false;
}

// Whether the op needs the whole of an axis of this size at once.
static bool needsWhole(MlirOperation op, int64_t size) {
  OpKind kind = opKind(op);
  // A top-k can work on windows, which costs too much code for a short axis.
  if (kind == OpTopK)
    return hasAxisOf(valueShape(resultOf(op)), size) ||
           (size <= 2 * LongestTopK &&
            hasAxisOf(valueShape(operandOf(op, 0)), size));
  if (kind != OpGather && kind != OpReshape && kind != OpSwap &&
      kind != OpHistogram)
    return kind == OpDot;
  Shape from = valueShape(operandOf(op, 0)), to = valueShape(resultOf(op));
  if (kind == OpHistogram)
    return from.dim[0] == size || to.dim[0] == size;
  if (kind != OpReshape)
    return from.dim[getIntAttr(op, "axis", 0)] == size;
  return (hasAxisOf(from, size) || hasAxisOf(to, size)) &&
         !sameShape(withoutUnitAxes(from), withoutUnitAxes(to));
}

// The size of the fixed axes that are long, or 0.
static int64_t longFixedSize(const Lengths *lengths) {
  int64_t elements = 0, size = 0;
  Values tiles = tilesOf(lengths->arena, lengths->kernel);
  FOR_EACH (tile, tiles) {
    Shape shape = valueShape(*tile);
    int64_t count = 1, longest = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
      count *= maxInt(shape.dim[axis], 1);
      longest = maxInt(longest, shape.dim[axis]);
    }
    if (count > elements) {
      elements = count;
      size = longest;
    }
  }
  // An author who names the warps means to hold the tile, if they can.
  int64_t warps = chosenWarps(lengths->kernel);
  if (size < LeastLong ||
      (warps ? elements <= warps * WarpSize * MaxElementsPerThread
             : elements <= BlockElements && size % 8 == 0))
    return 0;
  FOR_EACH (op, lengths->ops)
    if (needsWhole(*op, size))
      return 0;
  return size;
}

static void record(Lengths *lengths, MlirValue value, LongTile tile) {
  tile.longAxes = 0;
  for (int axis = 0; axis < tile.shape.rank; axis++)
    tile.longAxes += tile.length[axis] != NULL;
  if (!tile.longAxes)
    return;
  lengths->isFlat &= tile.longAxes == 1;
  LongTile *kept = ARENA_NEW(lengths->arena, LongTile);
  *kept = tile;
  mapSet(&lengths->tiles, value.ptr, kept);
}

static void flowInto(Lengths *lengths, Values targets, MlirOperation op) {
  intptr_t first = mlirOperationGetNumOperands(op) - targets.count;
  for (intptr_t i = 0; i < targets.count; i++) {
    const LongTile *tile = longTile(lengths, operandOf(op, first + i));
    if (tile && !longTile(lengths, targets.at[i]))
      mapSet(&lengths->tiles, targets.at[i].ptr, tile);
  }
}

static void followControl(Lengths *lengths, MlirOperation op) {
  OpKind kind = opKind(op);
  if (hasTrait(kind, TraitLoops)) {
    Values carried = argumentsOf(lengths->arena, blockOf(op, 0));
    int counters = kind == OpFor;
    flowInto(lengths, sliceValues(carried, counters, carried.count - counters),
             op);
  } else if (hasTrait(kind, TraitYields)) {
    flowInto(lengths, flowTargets(lengths->arena, op), op);
  }
  if (kind == OpCondition)
    flowInto(lengths, argumentsOf(lengths->arena, blockOf(parentOf(op), 1)),
             op);
}

static Length *inheritedLength(const Lengths *lengths, MlirOperation op,
                               int axis) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    const LongTile *source = longTile(lengths, operandOf(op, i));
    if (source && operandAxis(lengths, op, i, axis) >= 0)
      return source->length[operandAxis(lengths, op, i, axis)];
  }
  return NULL;
}

static bool followResult(Lengths *lengths, Map *names, MlirValue result,
                         int64_t fixed) {
  MlirOperation op = definingOp(result);
  MlirType type = typeOf(result);
  LongTile tile = {shapeOf(type), elementType(type)};
  OpKind kind = opKind(op);
  bool hasSizes = hasTrait(kind, TraitTakesSizes);
  intptr_t next =
      mlirOperationGetNumOperands(op) - dynamicAxisCount(tile.shape);
  for (int axis = 0; axis < tile.shape.rank; axis++) {
    Length **length = &tile.length[axis];
    if (tile.shape.dim[axis] == fixed) {
      *length = lengthFor(lengths, launchNumber(op, fixed));
      (*length)->fixed = fixed;
    } else if (tile.shape.dim[axis] == DYNAMIC_SIZE) {
      Formula formula =
          hasSizes ? hostFormula(names, lengths->kernel, operandOf(op, next++))
                   : NULL;
      *length = formula ? lengthFor(lengths, formula)
                        : inheritedLength(lengths, op, axis);
      if (!*length)
        return opError(op, "the length of this tile must follow from the "
                           "kernel's parameters");
    }
  }
  record(lengths, result, tile);
  return true;
}

const LongTile *accessedTile(const Lengths *lengths, MlirOperation op) {
  OpKind kind = opKind(op);
  return kind == OpLoad  ? longTile(lengths, resultOf(op))
         : isWrite(kind) ? longTile(lengths, accessOf(op).value)
                         : NULL;
}

bool isWholeAxis(const Lengths *lengths, MlirOperation op, int i) {
  const LongTile *tile = accessedTile(lengths, op);
  Access access = accessOf(op);
  return tile && access.step[i] >= 0 && tile->length[access.step[i]] &&
         isZero(access.index[i]);
}

bool movesRow(const Lengths *lengths, MlirOperation op) {
  const LongTile *tile = accessedTile(lengths, op);
  if (!tile || tile->shape.rank != 1)
    return false;
  Access access = accessOf(op);
  int last = access.rank - 1;
  for (int i = 0; i < last; i++)
    if (access.step[i] >= 0 || isTile(typeOf(access.index[i])))
      return false;
  return isViewParameter(access.memory) && isWholeAxis(lengths, op, last) &&
         sizeFormula(access.memory, last) == tile->length[0]->formula;
}

static bool isProgramId(MlirValue index, bool isFirst) {
  return definingKind(index) == OpProgramId &&
         (getIntAttr(definingOp(index), "axis", 0) == 0) == isFirst;
}

bool movesOwnRow(const Lengths *lengths, MlirOperation op) {
  if (!movesRow(lengths, op) || accessOf(op).rank < 2)
    return false;
  Access access = accessOf(op);
  int down = access.rank - 2;
  int64_t constant;
  for (int i = 0; i < down; i++)
    if (!isProgramId(access.index[i], false) &&
        !constantInt(access.index[i], &constant))
      return false;
  return isProgramId(access.index[down], true) &&
         endsWithGrid(access.memory, down);
}

bool reducesLongAxis(const Lengths *lengths, MlirOperation op) {
  const LongTile *tile =
      opKind(op) == OpReduce ? longTile(lengths, operandOf(op, 0)) : NULL;
  return tile && tile->length[getIntAttr(op, "axis", 0)];
}

bool combinesLongAxis(const Lengths *lengths, MlirOperation op) {
  const LongTile *tile = hasCombinerRegion(opKind(op)) || opKind(op) == OpTopK
                             ? longTile(lengths, operandOf(op, 0))
                             : NULL;
  return tile && tile->length[getIntAttr(op, "axis", 0)];
}

int64_t longestTopK(const Lengths *lengths) {
  int64_t k = 0;
  FOR_EACH (op, lengths->ops)
    if (opKind(*op) == OpTopK && combinesLongAxis(lengths, *op))
      k = maxInt(k, valueShape(resultOf(*op)).dim[getIntAttr(*op, "axis", 0)]);
  return k;
}

static void noteVector(const Lengths *lengths, MlirOperation op) {
  const LongTile *tile = accessedTile(lengths, op);
  if (!tile)
    return;
  Access access = accessOf(op);
  int last = access.rank - 1, axis = access.step[last];
  if (axis < 0 && isTile(typeOf(access.index[last])))
    axis = tile->shape.rank - 1;
  Length *length = axis < 0 ? NULL : tile->length[axis];
  // As in --tile-version, an odd number of indices or scales must not cost the
  // matmuls their aligned variant.
  if (length && !(lengths->areAside && tile->shape.rank == 1 &&
                  elementBytes(access.type) >= 4))
    length->vector =
        maxInt(length->vector, WidestAccess / elementBytes(access.type));
}

static bool areAside(const Lengths *lengths) {
  bool hasLoop = false;
  FOR_EACH (op, lengths->ops) {
    if (opKind(*op) != OpDot)
      continue;
    if (longTile(lengths, operandOf(*op, 0)) ||
        longTile(lengths, operandOf(*op, 1)))
      return false;
    hasLoop |= enclosingOp(*op, OpFor).ptr != NULL;
  }
  return hasLoop;
}

bool findLengths(Pass *pass, MlirOperation kernel, Lengths *lengths) {
  Arena *arena = pass->arena;
  *lengths = (Lengths){arena,
                       kernel,
                       nestedOps(arena, kernel),
                       .tiles = {arena},
                       .spans = findSpans(arena, kernel),
                       .isFlat = true};
  // A size class may have chosen warps, which must not change what is long.
  int64_t fixed = hasAttr(kernel, AttrLongAxis)
                      ? getIntAttr(kernel, AttrLongAxis, 0)
                      : longFixedSize(lengths);
  lengths->longFixedSize = fixed;
  Map names = {arena};
  FOR_EACH (op, lengths->ops) {
    followControl(lengths, *op);
    Values results = resultsOf(arena, *op);
    FOR_EACH (result, results)
      if (!isControlFlow(opKind(*op)) && isTile(typeOf(*result)) &&
          !followResult(lengths, &names, *result, fixed))
        return false;
  }
  lengths->areAside = areAside(lengths);
  FOR_EACH (op, lengths->ops)
    noteVector(lengths, *op);
  return true;
}

void bindLengths(Lengths *lengths) {
  MlirOperation kernel = lengths->kernel;
  Builder b =
      builderAtStart(blockOf(kernel, 0), mlirOperationGetLocation(kernel));
  bool isSmall = hasAttr(kernel, AttrSmall);
  FOR_EACH (length, lengths->all) {
    Formula formula = (*length)->formula;
    if (guardedRange(kernel, formula).low <= 0 || !isSmall)
      formula = larger(formula, 0);
    MlirValue value =
        (*length)->fixed
            ? buildI64(&b, (*length)->fixed)
            : buildLaunchValue(&b, intType(b.context, isSmall ? 32 : 64),
                               formula);
    // The mask changes nothing, but shows the range to --tile-narrow.
    if (isSmall && !(*length)->fixed)
      value = buildBinaryInt(&b, OpAndI, value, SMALL_LIMIT - 1);
    (*length)->value = buildResize(&b, value, 64, true);
  }
}

int64_t partElements(const Lengths *lengths, MlirValue value, int64_t size) {
  const LongTile *tile = longTile(lengths, value);
  Shape shape = valueShape(value);
  int64_t count = 1;
  for (int axis = 0; axis < shape.rank; axis++)
    count = minInt(count * (tile && tile->length[axis]
                                ? size
                                : ceilPowerOfTwo(shape.dim[axis])),
                   INT32_MAX);
  return count;
}

int64_t largestPart(const Lengths *lengths, int64_t size) {
  int64_t largest = 1;
  FOR_EACH (op, lengths->ops)
    if (mlirOperationGetNumResults(*op) && longTile(lengths, resultOf(*op)))
      largest = maxInt(largest, partElements(lengths, resultOf(*op), size));
  return largest;
}

// A tile that repeats a few values, or counts, takes next to no registers.
static bool isCheap(const Map *cheap, MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind == OpSplat || kind == OpArange || kind == OpBroadcast)
    return true;
  if (!op.ptr || !(isElementwise(op) || kind == OpReshape))
    return false;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (isTile(typeOf(operandOf(op, i))) &&
        !mapGet(cheap, operandOf(op, i).ptr))
      return false;
  return true;
}

// For each position, the registers that are in use just after its op: by all
// tiles, or else by the long ones.
static int64_t *countRegisters(const Lengths *lengths, int64_t size,
                               bool onlyLong) {
  Map cheap = {lengths->arena};
  int64_t *changes =
      ARENA_ARRAY(lengths->arena, int64_t, lengths->ops.count + 2);
  Values tiles = tilesOf(lengths->arena, lengths->kernel);
  FOR_EACH (tile, tiles) {
    MlirOperation op = definingOp(*tile);
    if (isCheap(&cheap, op)) {
      mapValue(&cheap, *tile, *tile);
      continue;
    }
    if (onlyLong && !longTile(lengths, *tile))
      continue;
    if (!op.ptr)
      op = mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(*tile));
    Span span = spanOf(&lengths->spans, op);
    intptr_t start = definingOp(*tile).ptr ? span.end : span.start;
    intptr_t end = start;
    FOR_EACH_USE (use, *tile)
      end = maxInt(
          end, endOfUse(&lengths->spans, *tile, mlirOpOperandGetOwner(use)));
    int64_t words = ceilDiv(partElements(lengths, *tile, size) *
                                maxInt(elementBytes(typeOf(*tile)), 2),
                            4);
    changes[start] += words;
    changes[end] -= words;
  }
  for (intptr_t i = 1; i <= lengths->ops.count; i++)
    changes[i] += changes[i - 1];
  return changes;
}

int64_t liveRegisters(const Lengths *lengths, int64_t size) {
  int64_t *counts = countRegisters(lengths, size, false), most = 0;
  // Where no long tile is alive, a shorter window would save nothing.
  int64_t *ofLong = countRegisters(lengths, size, true);
  for (intptr_t i = 0; i <= lengths->ops.count; i++)
    if (ofLong[i])
      most = maxInt(most, counts[i]);
  return most;
}
