// Blocks.c: turn an affine access through a pointer into a block of a view.
//
//   load %p[(m + rows) % M * s + k + columns] mask(k + columns < K)
//   ->  %v = tile.make_view %p[..] sizes [M, K] strides [s, 1]
//       load %v[m, k]
//
// The view's edges are the mask's bounds, and an axis with no bound ends where
// the tile does. So the block holds no element that the source would not touch.

#include "Affine.h"
#include "Naturals.h"
#include "Raise.h"
#include "Variants.h"

#include "tilec/Analysis/Demand.h"
#include "tilec/Analysis/Facts.h"
#include "tilec/Analysis/Memory.h"
#include "tilec/Analysis/Ranges.h"
#include "tilec/Dialect/HostValues.h"

typedef struct {
  Arena *arena;
  MlirOperation kernel;
  Affinity affinity;
  Naturals naturals;
  Facts facts;
  Map demands;
  Map isLarge; // The accesses that are worth a guard which may well fail.
} Raiser;

typedef VEC(Formula) Conditions;

static Formula onHost(Raiser *r, MlirValue value) {
  return hostFormula(&r->naturals.names, r->kernel, value);
}

// Adds the tile to `seen` and to `list`, with the tiles that it is computed
// from.
static void addSources(Map *seen, MlirValue tile, Values *list) {
  MlirOperation op = definingOp(tile);
  if (!isTile(typeOf(tile)) || mapGet(seen, tile.ptr))
    return;
  mapValue(seen, tile, tile);
  VEC_PUSH(seen->arena, *list, tile);
  for (intptr_t i = 0; op.ptr && i < mlirOperationGetNumOperands(op); i++)
    addSources(seen, operandOf(op, i), list);
}

// Whether no element of a 32-bit tile has wrapped while its first has not.
static bool wrapsAsOne(Raiser *r, MlirValue tile) {
  Fact fact = factOf(&r->facts, tile);
  Shape shape = valueShape(tile);
  bool isAligned = true;
  for (int axis = 0; axis < shape.rank; axis++)
    isAligned &= alignedRun(fact, axis) >= shape.dim[axis] ||
                 fact.run[axis].constant >= shape.dim[axis];
  return isAligned || (fact.low > INT32_MIN / 2 && fact.high < INT32_MAX / 2) ||
         fact.low >= 0;
}

// When the tile does not wrap where the mask, which may be null, is true. Null
// if the host cannot bound the tile.
static Formula noWrap(Raiser *r, MlirValue tile, MlirValue mask) {
  enum { MaxNodes = 900 }; // A long guard costs less than the general variant.
  Ranges ranges = rangesUnder(r->arena, r->kernel, mask);
  ranges.maxNodes = MaxNodes;
  return rangeOf(&ranges, tile).low && fitsLaunch(ranges.condition)
             ? ranges.condition
             : NULL;
}

static bool guardIfKnown(Raiser *r, Formula condition) {
  if (condition && !formulaIs(condition, 1))
    addGuard(r->kernel, condition);
  return condition;
}

// Whether a 32-bit part of the tile may wrap between one element and the next.
// The tiles in `settled` count as if they did not.
static bool mayWrap(Raiser *r, Map *settled, MlirValue tile) {
  MlirOperation op = definingOp(tile);
  if (!isTile(typeOf(tile)) || opKind(op) == OpSplat ||
      mapGet(settled, tile.ptr))
    return false;
  mapValue(settled, tile, tile);
  if (elementBits(typeOf(tile)) == 32 && !isShapeOp(opKind(op)))
    return !wrapsAsOne(r, tile);
  for (intptr_t i = 0; op.ptr && i < mlirOperationGetNumOperands(op); i++)
    if (mayWrap(r, settled, operandOf(op, i)))
      return true;
  return false;
}

// noWrap() for each such part, whatever 64-bit values are added to them.
static Formula noPartWraps(Raiser *r, Map *seen, MlirValue tile) {
  MlirOperation op = definingOp(tile);
  Formula all = launchNumber(r->kernel, 1);
  if (mapGet(seen, tile.ptr) || !mayWrap(r, &(Map){r->arena}, tile))
    return all;
  mapValue(seen, tile, tile);
  if (elementBits(typeOf(tile)) == 32)
    return noWrap(r, tile, NO_VALUE);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    all = both(all, noPartWraps(r, seen, operandOf(op, i)));
  return all;
}

// A mask is not its bounds if an index wraps within the tile, and so turns
// negative.
static Region regionOfMask(Raiser *r, const Access *access) {
  Region region = regionOf(&r->affinity, access->mask);
  FOR_EACH (bound, region.bounds) {
    MlirValue index = bound->compared;
    if (mayWrap(r, &(Map){r->arena}, index) &&
        !guardIfKnown(r, noWrap(r, index, NO_VALUE)) &&
        !requireNatural(&r->naturals, index))
      return (Region){0};
  }
  return region;
}

// A write needs nothing of its tile where its mask is false, affine or not. A
// volatile read is an atomic too, but gives its tile just there.
static Map demandsOfWrites(Raiser *r, Ops accesses) {
  Map writes = {r->arena};
  FOR_EACH (op, accesses) {
    Access access = accessOf(*op);
    if (!access.value.ptr || isUpdate(&access, "load") || !access.mask.ptr ||
        !isTile(access.type))
      continue;
    Region region = regionOfMask(r, &access);
    Demand *demand = ARENA_NEW(r->arena, Demand);
    demand->box = shapeOf(access.type);
    FOR_EACH (bound, region.bounds)
      if (!region.provisos.count)
        demand->edge[bound->axis] =
            (Edge){.index = bound->start, .limit = bound->limit};
    mapSet(&writes, op->ptr, demand);
  }
  return writes;
}

// The ways to honour a proviso.
typedef enum {
  CannotHonour,
  // Where it fails, the tile reaches no result. So it is one more bound.
  ByDemand,
  // The modulus is whole tiles, so no tile wraps in its middle.
  ByModulus
} Remedy;

static Remedy remedyFor(Raiser *r, MlirOperation op, const Bound *proviso) {
  MlirValue dividend = proviso->dividend;
  if (dividend.ptr && !canBeNatural(&r->naturals, dividend))
    return CannotHonour;
  if (opKind(op) == OpLoad) {
    Edge edge = demandOf(&r->demands, resultOf(op)).edge[proviso->axis];
    if (edge.limit.ptr && sameValue(edge.index, proviso->start) &&
        (sameValue(edge.limit, proviso->limit) ||
         (!dividend.ptr && isHostValue(edge.limit) &&
          isHostValue(proviso->limit))))
      return ByDemand;
  }
  int64_t length = shapeOf(accessOf(op).type).dim[proviso->axis], modulus;
  if (!dividend.ptr || !isHostValue(proviso->limit) ||
      (constantInt(proviso->limit, &modulus) && modulus % length))
    return CannotHonour;
  Shape shape = valueShape(dividend);
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dim[axis] == length &&
        alignedRun(factOf(&r->facts, dividend), axis) % length == 0)
      return ByModulus;
  return CannotHonour;
}

static void honour(Raiser *r, MlirOperation op, const Bound *proviso,
                   Bounds *bounds) {
  if (proviso->dividend.ptr)
    requireNatural(&r->naturals, proviso->dividend);
  if (remedyFor(r, op, proviso) == ByModulus) {
    Formula modulus = onHost(r, proviso->limit);
    int64_t length = shapeOf(accessOf(op).type).dim[proviso->axis];
    addGuard(r->kernel, both(above(modulus, 0), divisible(modulus, length)));
    return;
  }
  MlirValue edge =
      demandOf(&r->demands, resultOf(op)).edge[proviso->axis].limit;
  if (!sameValue(edge, proviso->limit))
    addGuard(r->kernel, atMost(onHost(r, edge), onHost(r, proviso->limit)));
  VEC_PUSH(r->arena, *bounds, *proviso);
}

typedef struct {
  MlirValue index, size;
} ViewAxis;

// Where it can, the view starts where the bound counts from, so that its size
// is the host's. Otherwise it starts at the block.
static ViewAxis viewAxisOf(Raiser *r, Builder *b, Bounds bounds, int axis,
                           int64_t length) {
  Bounds own = {0};
  FOR_EACH (bound, bounds)
    if (bound->axis == axis &&
        !(own.count && sameValue(own.at[0].start, bound->start) &&
          sameValue(own.at[0].limit, bound->limit)))
      VEC_PUSH(r->arena, own, *bound);
  if (own.count == 1 && isHostValue(own.at[0].limit) &&
      requireNatural(&r->naturals, own.at[0].start))
    return (ViewAxis){buildWide(b, own.at[0].start),
                      buildWide(b, own.at[0].limit)};

  ViewAxis along = {buildI64(b, 0), buildI64(b, length)};
  FOR_EACH (bound, own) {
    // Clamping the limit first keeps the difference from wrapping.
    MlirValue start = buildWide(b, bound->start);
    MlirValue end = buildBinary(b, OpMaxSI, buildWide(b, bound->limit), start);
    along.size =
        buildBinary(b, OpMinUI, along.size, buildBinary(b, OpSubI, end, start));
  }
  return along;
}

static bool hasHostStrides(const Affine *offsets, int rank) {
  for (int axis = 0; axis < rank; axis++)
    if (!offsets->stride[axis].ptr || !isHostValue(offsets->stride[axis]))
      return false;
  return true;
}

static Bounds provisosOf(Raiser *r, const Access *access) {
  Bounds all = {0}, some = affineOf(&r->affinity, access->index[0]).provisos;
  FOR_EACH (proviso, some)
    VEC_PUSH(r->arena, all, *proviso);
  Region region = regionOfMask(r, access);
  FOR_EACH (proviso, region.provisos)
    if (region.isExact)
      VEC_PUSH(r->arena, all, *proviso);
  return all;
}

// A load or a store of a vector or a matrix, through a tile of pointers.
static bool isCandidate(MlirOperation op) {
  Access access = accessOf(op);
  int rank = valueShape(access.index[0]).rank;
  return (opKind(op) == OpLoad || opKind(op) == OpStore) &&
         isPointer(typeOf(access.memory)) && access.step[0] < 0 &&
         (rank == 1 || rank == 2);
}

// A loop with a gathered operand gets no TMA, and so no guard is worth making.
static bool isBesideGather(Raiser *r, MlirOperation op) {
  FOR_EACH_OP (other, mlirOperationGetBlock(op))
    if (opKind(op) == OpLoad && opKind(other) == OpLoad &&
        mapGet(&r->isLarge, other.ptr) && isCandidate(other) &&
        !affineOf(&r->affinity, operandOf(other, 1)).origin.ptr)
      return true;
  return false;
}

// A view counts on where 32-bit offsets would wrap. That moves an element by a
// multiple of 2^32, so in a smaller allocation it or its neighbour lay outside.
// A shift or a division makes the jump shorter. Returns the conditions under
// which the view is right; one is null if the host cannot tell.
static Conditions exactOffsets(Raiser *r, const Access *access) {
  Conditions all = {0};
  MlirValue offsets = access->index[0];
  Values sources = {0};
  addSources(&(Map){r->arena}, offsets, &sources);
  FOR_EACH (tile, sources) {
    OpKind kind = definingKind(*tile);
    if ((kind == OpShrSI || kind == OpDivUI) &&
        mayWrap(r, &(Map){r->arena}, operandOf(definingOp(*tile), 0)))
      VEC_PUSH(r->arena, all, noWrap(r, *tile, NO_VALUE));
  }
  if (!mayWrap(r, &(Map){r->arena}, offsets))
    return all;
  // With another mask, the view may start at an element that is not touched.
  bool isMaskExact = regionOfMask(r, access).isExact;
  Formula fits = noWrap(r, offsets, isMaskExact ? access->mask : NO_VALUE);
  if (!fits)
    fits = noPartWraps(r, &(Map){r->arena}, offsets);
  if (isMaskExact && isMemoryParameter(access->memory) &&
      !(fits && formulaIs(fits, 1))) {
    Formula isSmall =
        atMost(arrayFormula(access->memory, FormulaExtent), INT32_MAX);
    fits = fits ? either(isSmall, fits) : isSmall;
  }
  VEC_PUSH(r->arena, all, fits);
  return all;
}

static bool canRaise(Raiser *r, MlirOperation op) {
  static const char form[] = "view";
  Access access = accessOf(op);
  Affine offsets = affineOf(&r->affinity, access.index[0]);
  if (!offsets.origin.ptr || elementBits(typeOf(offsets.origin)) != 64)
    return refuse(op, form, "its offsets are not affine");
  if (!hasHostStrides(&offsets, shapeOf(access.type).rank))
    return refuse(op, form,
                  "a stride is 0, or does not follow from the parameters");
  Bounds provisos = provisosOf(r, &access);
  FOR_EACH (proviso, provisos) {
    Remedy remedy = remedyFor(r, op, proviso);
    if (remedy == CannotHonour ||
        (remedy == ByModulus &&
         (!mapGet(&r->isLarge, op.ptr) || isBesideGather(r, op))))
      return refuse(op, form,
                    "its offsets wrap or are clamped, and those elements may "
                    "reach a result");
  }
  Conditions conditions = exactOffsets(r, &access);
  FOR_EACH (condition, conditions)
    if (!*condition)
      return refuse(op, form,
                    "a launch cannot tell whether its 32-bit offsets overflow; "
                    "compute them in 64 bits");
  return true;
}

static void requireShortSteps(Raiser *r, MlirValue stride, int64_t length) {
  int64_t constant, most = INT32_MAX / length;
  if (constantInt(stride, &constant) && constant >= -most && constant <= most)
    return;
  Formula exact = onHost(r, stride);
  addGuard(r->kernel, both(atLeast(exact, -most), atMost(exact, most)));
}

// Leaves the op unused, since the analyses still name it.
static void raiseAccess(Raiser *r, MlirOperation op) {
  Access access = accessOf(op);
  Affine offsets = affineOf(&r->affinity, access.index[0]);
  Region region = regionOfMask(r, &access);
  Bounds bounds = {0}, provisos = provisosOf(r, &access);
  FOR_EACH (proviso, provisos)
    honour(r, op, proviso, &bounds);
  Conditions conditions = exactOffsets(r, &access);
  FOR_EACH (condition, conditions)
    guardIfKnown(r, *condition);
  if (region.isExact) {
    access.mask = NO_VALUE;
    FOR_EACH (bound, region.bounds)
      VEC_PUSH(r->arena, bounds, *bound);
  }

  Builder b = builderBefore(op);
  MlirValue offset = offsets.origin, sizes[2] = {0};
  access.rank = shapeOf(access.type).rank;
  for (int axis = 0; axis < access.rank; axis++) {
    int64_t length = shapeOf(access.type).dim[axis];
    if (offsets.isNarrow)
      requireShortSteps(r, offsets.stride[axis], length);
    ViewAxis along = viewAxisOf(r, &b, bounds, axis, length);
    offset =
        buildBinary(&b, OpSubI, offset,
                    buildBinary(&b, OpMulI, along.index, offsets.stride[axis]));
    // The maximum changes nothing, but tells later passes the sign.
    access.index[axis] = buildBinaryInt(&b, OpMaxSI, along.index, 0);
    access.step[axis] = axis;
    sizes[axis] = along.size;
  }
  if (region.isExact && region.condition.ptr)
    sizes[0] = buildSelect(&b, region.condition, sizes[0], buildI64(&b, 0));

  access.memory =
      buildMakeView(&b, access.memory, offset, (Values){sizes, access.rank},
                    (Values){offsets.stride, access.rank});
  if (opKind(op) == OpStore)
    buildStore(&b, &access);
  else
    mlirValueReplaceAllUsesOfWith(resultOf(op), buildLoad(&b, &access));
}

// TMA needs to know that a store, or a block of a view whose size the host
// lacks, does not start before the view.
static bool markNaturalIndices(Raiser *r, MlirOperation op) {
  Access access = accessOf(op);
  bool isWanted = definingKind(access.memory) == OpMakeView ||
                  (isViewParameter(access.memory) && opKind(op) == OpStore);
  if (!isWanted || !isBlockAccess(&access) || shapeOf(access.type).rank != 2)
    return false;
  Builder b = builderBefore(op);
  for (int axis = 0; axis < access.rank; axis++)
    if (requireNatural(&r->naturals, access.index[axis]))
      mlirOperationSetOperand(
          op, 1 + axis, buildBinaryInt(&b, OpMaxSI, access.index[axis], 0));
  return true;
}

int raiseBlocks(Arena *arena, MlirOperation kernel) {
  Raiser r = {arena,
              kernel,
              {arena, {arena}},
              naturalsOf(arena, kernel),
              analyzeFacts(arena, kernel),
              .isLarge = {arena}};
  Ops accesses = nestedAccesses(arena, kernel), raised = {0};
  Ops large = largeAccesses(arena, kernel);
  FOR_EACH (op, large)
    mapSet(&r.isLarge, op->ptr, op->ptr);
  Map writes = demandsOfWrites(&r, accesses);
  r.demands = analyzeDemandFrom(arena, kernel, &writes);

  int count = 0;
  FOR_EACH (op, accesses)
    if (isCandidate(*op) && canRaise(&r, *op))
      VEC_PUSH(arena, raised, *op);
    else
      count += markNaturalIndices(&r, *op);
  FOR_EACH (op, raised)
    raiseAccess(&r, *op);
  FOR_EACH (op, raised)
    mlirOperationDestroy(*op);
  eraseDeadOps(arena, kernel);
  return count + (int)raised.count;
}
