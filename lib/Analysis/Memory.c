#include "tilec/Analysis/Memory.h"

#include "tilec/Dialect/HostValues.h"
#include "tilec/Dialect/InlinePtx.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

static bool hasUnitStride(MlirValue memory) {
  MlirOperation op = definingOp(memory);
  int64_t stride;
  if (opKind(op) == OpMakeView)
    return constantInt(madeViewOf(op).stride[valueShape(memory).rank - 1],
                       &stride) &&
           stride == 1;
  if (opKind(op) != OpSubview)
    return true;
  int64_t axes[MaxRank];
  intptr_t kept = getIntsAttr(op, "axes", axes, MaxRank);
  return axes[kept - 1] == valueShape(operandOf(op, 0)).rank - 1 &&
         hasUnitStride(operandOf(op, 0));
}

// How many elements divide the offset, the other strides and the last size.
static int64_t alignmentOfMade(const Facts *facts, MlirValue memory) {
  MadeView view = madeViewOf(definingOp(memory));
  int last = view.rank - 1;
  int64_t length = minInt(factOf(facts, view.offset).divisor,
                          factOf(facts, view.size[last]).divisor);
  for (int axis = 0; axis < last; axis++)
    length = minInt(length, factOf(facts, view.stride[axis]).divisor);
  return length;
}

// How many elements divide the address, every stride and the last size.
static int64_t alignment(const Facts *facts, MlirValue memory) {
  MlirOperation op = definingOp(memory);
  if (op.ptr && hasAttr(op, AttrAlignment))
    return maxInt(1, getIntAttr(op, AttrAlignment, 1) /
                         elementBytes(typeOf(memory)));
  if (opKind(op) == OpMakeView)
    return minInt(alignment(facts, operandOf(op, 0)),
                  alignmentOfMade(facts, memory));
  if (opKind(op) == OpPointer)
    return maxInt(1, factOf(facts, operandOf(op, 0)).divisor /
                         elementBytes(typeOf(memory)));
  if (opKind(op) != OpSubview)
    return maxInt(1, attrInt(getArgumentAttr(memory, AttrAligned), 1) /
                         elementBytes(typeOf(memory)));
  MlirValue offset = operandOf(op, valueShape(operandOf(op, 0)).rank);
  MlirValue size = operandOf(op, mlirOperationGetNumOperands(op) - 1);
  return minInt(
      alignment(facts, operandOf(op, 0)),
      minInt(factOf(facts, offset).divisor, factOf(facts, size).divisor));
}

// A vector, and what keeps it from being wider: null if it is as wide as any.
typedef struct {
  Vector vector;
  const char *obstacle;
} Width;

static void narrow(Width *width, int64_t length, const char *obstacle) {
  if (length < width->vector.length)
    *width = (Width){{width->vector.axis, length}, obstacle};
}

static Width widthAlong(const Facts *facts, const Access *access, int axis) {
  int last = access->rank - 1;
  Fact index = factOf(facts, access->index[last]);
  Width width = {{axis, WidestAccess / elementBytes(access->type)}};
  narrow(&width, shapeOf(access->type).dim[axis],
         "the tile is no longer along its contiguous axis");
  if (access->update)
    narrow(&width,
           atomicVectorLength(access,
                              targetOf(mlirBlockGetParentOperation(
                                  builderAfterValue(access->value).block))),
           "the target has no wider atomic of this kind");
  bool isSlice = access->step[last] == axis;
  narrow(&width, isSlice ? index.run[axis].constant : index.run[axis].counting,
         "its indices are not known to count up for longer");
  narrow(&width, isSlice ? index.divisor : alignedRun(index, axis),
         "its first index is not known to be a multiple of more elements");
  for (int i = 0; i < last; i++)
    narrow(&width,
           access->step[i] == axis
               ? 1
               : factOf(facts, access->index[i]).run[axis].constant,
           "neighbouring elements may lie in different rows");
  if (access->mask.ptr)
    narrow(&width, factOf(facts, access->mask).run[axis].constant,
           "its mask may change within one");
  if (definingKind(access->memory) == OpMakeView)
    narrow(&width, alignmentOfMade(facts, access->memory),
           "its offset, strides and edge are not known to be multiples of more "
           "elements");
  return width;
}

static Width widthIfAligned(const Facts *facts, const Access *access) {
  int last = access->rank - 1, axis = access->step[last];
  if (axis < 0) {
    Fact index = factOf(facts, access->index[last]);
    int64_t longest = 1;
    for (int i = 0; i < shapeOf(access->type).rank; i++)
      if (index.run[i].counting > longest) {
        longest = index.run[i].counting;
        axis = i;
      }
  }
  if (axis < 0)
    return (Width){
        {-1, 1}, "its addresses are not known to be neighbours along any axis"};
  if (!hasUnitStride(access->memory))
    return (Width){{-1, 1}, "the view's last stride is not known to be 1"};
  return widthAlong(facts, access, axis);
}

static Width widthOf(const Facts *facts, const Access *access) {
  Width width = widthIfAligned(facts, access);
  narrow(&width, alignment(facts, access->memory),
         "in this variant, its memory's address, strides and edge are not "
         "known to be aligned");
  return width;
}

Vector vectorIfAligned(const Facts *facts, const Access *access) {
  return widthIfAligned(facts, access).vector;
}

Vector widestVector(const Facts *facts, const Access *access) {
  return widthOf(facts, access).vector;
}

const char *vectorObstacle(const Facts *facts, const Access *access) {
  return widthOf(facts, access).obstacle;
}

Vector vectorInUse(MlirOperation op) {
  Vector vector = vectorOf(op);
  if (vector.axis < 0)
    return (Vector){-1, 1};
  Access access = accessOf(op);
  Layout layout = layoutOf(access.type);
  vector.length = minInt(vector.length, runLength(&layout, vector.axis));
  // A shifted view is read in whole aligned pieces, or else element by element.
  if (isShiftedView(access.memory) &&
      vector.length * elementBytes(access.type) < WidestAccess)
    vector.length = 1;
  return vector;
}

bool isMemoryParameter(MlirValue memory) {
  return isViewParameter(memory) ||
         (isPointer(typeOf(memory)) && mlirValueIsABlockArgument(memory) &&
          opKind(mlirBlockGetParentOperation(
              mlirBlockArgumentGetOwner(memory))) == OpFunc);
}

bool hasLooseOrder(Arena *arena, MlirOperation kernel) {
  if (!hasAttr(kernel, AttrLooseOrder))
    return false;
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    if (opKind(*op) == OpBarrier ||
        (opKind(*op) == OpAtomic && hasUses(resultOf(*op))))
      return false;
  return true;
}

bool mayAlias(MlirValue a, MlirValue b) {
  a = rootMemory(a);
  b = rootMemory(b);
  // A pointer that the launch supplies is to scratch memory, which no argument
  // overlaps.
  if ((definingKind(a) == OpLaunchValue && isMemoryParameter(b)) ||
      (definingKind(b) == OpLaunchValue && isMemoryParameter(a)))
    return false;
  if (sameValue(a, b) || !isMemoryParameter(a) || !isMemoryParameter(b))
    return true;
  if (hasArgumentAttr(a, AttrDistinct) || hasArgumentAttr(b, AttrDistinct) ||
      (hasArgumentAttr(a, AttrSeparate) && hasArgumentAttr(b, AttrSeparate)))
    return false;
  // A launch lets views overlap only if they are identical, which needs the
  // same rank and element size.
  return isPointer(typeOf(a)) || isPointer(typeOf(b)) ||
         (valueShape(a).rank == valueShape(b).rank &&
          elementBytes(typeOf(a)) == elementBytes(typeOf(b)));
}

bool mayPrecede(Arena *arena, MlirOperation op, MlirValue memory) {
  MlirOperation start = op;
  for (; opKind(op) != OpFunc; op = parentOf(op))
    if (opKind(op) == OpWhile ||
        (opKind(op) == OpFor && !hasAttr(op, AttrPrograms)))
      start = op;
  bool isAfter = false;
  Ops ops = nestedOps(arena, op);
  FOR_EACH (later, ops) {
    isAfter |= sameOp(*later, start);
    if (isAfter && isAccess(opKind(*later)) &&
        sameValue(rootMemory(operandOf(*later, 0)), rootMemory(memory)))
      return true;
  }
  return false;
}

bool bringsInWrites(MlirOperation op) {
  return acquires(op) || touchesMemory(op) ||
         (opKind(op) == OpAtomic && stringAttrIs(op, "update", "load"));
}

// Inline PTX may write anything itself, and system scope includes the host's
// writes.
static bool exposes(Arena *arena, MlirOperation op, MlirValue memory) {
  return bringsInWrites(op) &&
         (touchesMemory(op) || stringAttrIs(op, "scope", "sys") ||
          mayPrecede(arena, op, memory));
}

bool isExposedWithin(Arena *arena, MlirValue memory, MlirOperation scope) {
  Ops ops = nestedOps(arena, scope);
  FOR_EACH (op, ops)
    if (exposes(arena, *op, memory))
      return true;
  return false;
}

static bool isStoredWithin(Arena *arena, MlirValue memory,
                           MlirOperation scope) {
  // An acquire brings in the stores of other programs, wherever those are.
  Ops atomics = nestedOpsOfKind(arena, scope, OpAtomic);
  FOR_EACH (atomic, atomics)
    if (bringsInWrites(*atomic))
      scope = kernelOf(scope);
  Ops stores = nestedWrites(arena, scope);
  FOR_EACH (store, stores)
    if (mayAlias(memory, operandOf(*store, 0)))
      return true;
  return false;
}

bool isWrittenWithin(Arena *arena, MlirValue memory, MlirOperation scope) {
  return isExposedWithin(arena, memory, scope) ||
         isStoredWithin(arena, memory, scope);
}

static const char exposed[] =
    "an acquire may bring in another kernel's writes to it";

static const char *ownObstacle(Arena *arena, MlirValue memory,
                               MlirOperation scope) {
  MlirValue root = rootMemory(memory);
  if (!hasArgumentAttr(root, AttrReadFirst) &&
      isStoredWithin(arena, memory, scope))
    return opKind(scope) == OpFunc
               ? "the kernel may write what it reads"
               : "a store in the loop may write what it reads";
  // If the read ran ahead of an assert that guards it, the user would get a
  // fault in place of the assert's message.
  return isPointer(typeOf(root)) &&
                 nestedOpsOfKind(arena, scope, OpAssert).count
             ? "a device_assert may be what keeps it inside its buffer"
             : NULL;
}

const char *earlyReadObstacle(Arena *arena, MlirValue memory,
                              MlirOperation scope) {
  return !hasArgumentAttr(rootMemory(memory), AttrReadFirst) &&
                 isExposedWithin(arena, memory, scope)
             ? exposed
             : ownObstacle(arena, memory, scope);
}

// An atomic with the default order is mostly a counter that hands out work, so
// it does not rule TMA out. It costs a proxy fence instead.
const char *tmaReadObstacle(Arena *arena, MlirValue memory,
                            MlirOperation kernel) {
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    if (!hasArgumentAttr(rootMemory(memory), AttrReadFirst) &&
        exposes(arena, *op, memory) &&
        (opKind(*op) != OpAtomic || hasAttr(*op, "order") ||
         stringAttrIs(*op, "scope", "sys")))
      return exposed;
  return ownObstacle(arena, memory, kernel);
}

// Where only the kernel knows a size, the map has just the far edge. A block
// of a subview that crosses its parent's near edge is copied slowly. That suits
// an offset that is read from memory, but not one that is meant to be negative.
static bool mayCrossNearEdge(const Facts *facts, const Access *access) {
  MlirOperation view = definingOp(access->memory);
  bool isSubview = opKind(view) == OpSubview;
  for (int i = 0; view.ptr && i < access->rank; i++)
    if ((isSubview || !isHostValue(madeViewOf(view).size[i])) &&
        factOf(facts, access->index[i]).low < 0)
      return true;
  for (int i = 0; isSubview && i < valueShape(operandOf(view, 0)).rank; i++) {
    int64_t least = factOf(facts, operandOf(view, 1 + i)).low;
    if (least < 0 && least > INT32_MIN)
      return true;
  }
  return false;
}

const char *tensorMapObstacle(const Facts *facts, const Access *access,
                              int along) {
  if (!isViewParameter(access->memory) && !isMappable(access->memory))
    return isView(typeOf(access->memory))
               ? "the host cannot describe its view"
               : "it goes through a tile of pointers";
  if (!isBlockAccess(access))
    return access->mask.ptr ? "it has a mask" : "it has a tile of indices";
  if (shapeOf(access->type).rank != 2)
    return "the tile is not a matrix";
  MlirOperation kernel = mlirBlockGetParentOperation(
      mlirBlockArgumentGetOwner(rootMemory(access->memory)));
  if (!hasFeature(targetOf(kernel), FeatureTma))
    return "the target has none";
  if (!switchIsOn(kernel, "tma"))
    return "the switch 'tma' is off";
  if (!hasAttr(kernel, AttrSmall))
    return "this variant takes views of any size and alignment";
  if (definingKind(access->memory) == OpSubview && access->value.ptr)
    return "it writes to a run-time view";
  if (mayCrossNearEdge(facts, access))
    return "it may start before a view whose size the host does not know";
  int across = 0;
  for (int i = 0; i < access->rank; i++)
    across += access->step[i] == 1 - along;
  Width width = widthOf(facts, access);
  if (width.obstacle)
    return width.obstacle;
  return across == 1 && width.vector.axis == along
             ? NULL
             : "the tile would have to be transposed on the way";
}
