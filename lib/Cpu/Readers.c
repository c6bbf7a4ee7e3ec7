#include "Readers.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Support/Bits.h"

static void number(Timeline *timeline, MlirOperation op, intptr_t *clock) {
  mapSet(&timeline->starts, op.ptr, (void *)++*clock);
  for (intptr_t i = 0; i < mlirOperationGetNumRegions(op); i++)
    FOR_EACH_OP (nested, blockOf(op, i))
      number(timeline, nested, clock);
  mapSet(&timeline->ends, op.ptr, (void *)++*clock);
}

Timeline timelineOf(Arena *arena, MlirOperation kernel) {
  Timeline timeline = {arena, {arena}, {arena}, {arena}};
  number(&timeline, kernel, &(intptr_t){0});
  return timeline;
}

int64_t startOf(const Timeline *timeline, MlirOperation op) {
  return op.ptr ? (intptr_t)mapGet(&timeline->starts, op.ptr) : 0;
}

int64_t endOf(const Timeline *timeline, MlirOperation op) {
  return op.ptr ? (intptr_t)mapGet(&timeline->ends, op.ptr) : 0;
}

// These pick elements by places that only their lanes know.
static bool picksFrom(MlirOpOperand use) {
  OpKind kind = opKind(mlirOpOperandGetOwner(use));
  return (kind == OpGather || kind == OpSwap) &&
         !mlirOpOperandGetOperandNumber(use);
}

bool canInline(MlirOperation op) {
  if (mlirOperationGetNumResults(op) != 1 || !isTile(typeOf(resultOf(op))))
    return false;
  FOR_EACH_USE (use, resultOf(op))
    if (picksFrom(use))
      return false;
  OpKind kind = opKind(op);
  if (kind == OpReshape)
    return keepsAxes(op);
  return worksOnElements(op) || kind == OpConstant || kind == OpGather ||
         kind == OpSwap || hasTrait(kind, TraitShapes | TraitTakesSizes);
}

static bool hasRowsOfParts(Shape shape) {
  enum { LeastPart = 8 };
  return shape.dim[shape.rank - 1] >= LeastPart &&
         isPowerOfTwo(shape.dim[shape.rank - 1]);
}

bool canInlineInParts(MlirOperation op) {
  if (!isRegrouping(op))
    return false;
  Shape shape = valueShape(resultOf(op));
  MlirOperation user = onlyUser(resultOf(op));
  while (user.ptr && worksOnElements(user))
    user = onlyUser(resultOf(user));
  return opKind(user) == OpReduce &&
         getIntAttr(user, "axis", 0) == shape.rank - 1 &&
         hasRowsOfParts(shape) && hasRowsOfParts(valueShape(operandOf(op, 0)));
}

bool isFusedWithSource(MlirOperation reduce) {
  MlirOperation source =
      opKind(reduce) == OpReduce ? definingOp(operandOf(reduce, 0)) : NO_OP;
  return source.ptr && sameOp(nextOp(source), reduce) && canInline(source) &&
         !hasAttr(source, AttrInlined);
}

bool isDearOp(MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind == OpLoad) {
    Access access = accessOf(op);
    for (int axis = 0; axis < access.rank; axis++)
      if (isTile(typeOf(access.index[axis])))
        return true;
  }
  return isIntDivision(kind) || kind == OpDivF || kind == OpRemF ||
         kind == OpGather || kind == OpSwap || kind == OpLibdevice ||
         (kind >= OpSqrt && kind <= OpPowF);
}

int lastVaryingAxis(Shape shape) {
  for (int axis = shape.rank - 1; axis >= 0; axis--)
    if (shape.dim[axis] != 1)
      return axis;
  return shape.rank - 1;
}

int innerAxis(Shape shape) {
  for (int axis = shape.rank - 1; axis >= 0; axis--)
    if (shape.dim[axis] == DYNAMIC_SIZE || shape.dim[axis] >= ShortAxisLimit)
      return axis;
  return lastVaryingAxis(shape);
}

MlirOperation convertedLoad(MlirValue tile) {
  MlirOperation op = definingOp(tile);
  OpKind kind = opKind(op);
  if (kind == OpCast || kind == OpExtF || kind == OpTruncF ||
      hasTrait(kind, TraitResizes))
    return convertedLoad(operandOf(op, 0));
  if (kind != OpLoad)
    return NO_OP;
  Access access = accessOf(op);
  return isBlockAccess(&access) && (!access.other.ptr || isZero(access.other))
             ? op
             : NO_OP;
}

static bool isAddressUse(MlirOperation user, MlirValue tile) {
  if (!isAccess(opKind(user)))
    return false;
  Access access = accessOf(user);
  for (int axis = 0; axis < access.rank; axis++)
    if (sameValue(access.index[axis], tile))
      return true;
  return sameValue(access.mask, tile);
}

static bool readsInPlace(MlirOpOperand use) {
  MlirOperation user = mlirOpOperandGetOwner(use);
  OpKind kind = opKind(user);
  return worksOnElements(user) || kind == OpLoad || kind == OpStore ||
         kind == OpYield ||
         (kind == OpDot && mlirOpOperandGetOperandNumber(use) == 2);
}

static Readers readersThrough(Timeline *timeline, MlirOpOperand use) {
  MlirOperation user = mlirOpOperandGetOwner(use);
  MlirValue tile = mlirOpOperandGetValue(use);
  Readers readers = {user};
  if (mlirOperationGetNumResults(user) == 1 && isInlined(resultOf(user)))
    readers = readersOfTile(timeline, resultOf(user));
  // What a load gives is no longer an index, whatever it is used for.
  readers.isAddress =
      isAddressUse(user, tile) || (readers.isAddress && opKind(user) != OpLoad);
  readers.isRepeated |= opKind(user) == OpBroadcast;
  readers.isInParts |= isRegrouping(user) && isInlined(resultOf(user));
  if (!readsInPlace(use)) {
    readers.isMoved = true;
    readers.via = user;
  }
  MlirBlock own = definingOp(tile).ptr ? mlirOperationGetBlock(definingOp(tile))
                                       : mlirBlockArgumentGetOwner(tile);
  while (readers.last.ptr &&
         !mlirBlockEqual(mlirOperationGetBlock(readers.last), own)) {
    readers.via = readers.via.ptr ? readers.via : readers.last;
    readers.last = parentOf(readers.last);
    readers.isMoved = true;
    readers.isRepeated |= hasTrait(opKind(readers.last), TraitLoops);
  }
  return readers;
}

Readers readersOfTile(Timeline *timeline, MlirValue tile) {
  Readers *all = mapGet(&timeline->readers, tile.ptr);
  if (all)
    return *all;
  all = ARENA_NEW(timeline->arena, Readers);
  FOR_EACH_USE (use, tile) {
    Readers more = readersThrough(timeline, use);
    if (!more.last.ptr)
      continue;
    all->isShared |=
        more.isShared || (all->last.ptr && !(sameOp(all->last, more.last) &&
                                             sameOp(all->via, more.via)));
    all->isRepeated |= more.isRepeated;
    all->isInParts |= more.isInParts;
    all->isAddress |= more.isAddress;
    if (sameOp(all->last, more.last)) {
      all->isMoved |= more.isMoved;
    } else if (startOf(timeline, more.last) > startOf(timeline, all->last)) {
      all->last = more.last;
      all->via = more.via;
      all->isMoved = more.isMoved;
    }
  }
  mapSet(&timeline->readers, tile.ptr, all);
  return *all;
}

Values writtenRound(Arena *arena, MlirOperation load) {
  MlirOperation outermost = load;
  for (MlirOperation op = load; op.ptr; op = parentOf(op))
    if (hasTrait(opKind(op), TraitLoops))
      outermost = op;
  Values written = {0};
  Ops writes = nestedWrites(arena, outermost);
  FOR_EACH (write, writes)
    if (mayAlias(operandOf(load, 0), operandOf(*write, 0)))
      VEC_PUSH(arena, written, rootMemory(operandOf(*write, 0)));
  return written;
}
