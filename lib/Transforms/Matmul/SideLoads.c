// SideLoads.c: let scales, biases and masks travel with a loop's operands.
//
//   for k:                          for k:
//     copy a[k], b[k]                 copy a[k], b[k]
//     %s = tile.load scales[k]  ->    copy scales[k] to %buffer
//     acc += mma(a, b) * %s           acc += mma(a, b) * read_shared %buffer
//
// A load in a loop of MMAs would leave the tensor cores idle for a trip to L2
// in every iteration. As one more copy of the loop's pipeline, it starts as
// early as the operands do, and takes no registers until it is used. A vector
// becomes a matrix of one row, and a scalar one of one element.

#include "SideLoads.h"
#include "Budget.h"
#include "Candidates.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

typedef struct {
  Arena *arena;
  MlirOperation kernel;
  EngineChooser *choose;
  void *context;
} Stager;

static bool canStage(MlirOperation load) {
  Access access = accessOf(load);
  if (shapeOf(access.type).rank > 2 || access.cache ||
      (access.mask.ptr && !isTile(access.type)) || isShiftedView(access.memory))
    return false;
  if (access.other.ptr && !isZero(access.other))
    return refuse(load, "pipeline",
                  "a copy pads with zeros, and this load has another `other`");
  int length = (isBlockAccess(&access) ? vectorOf : vectorInUse)(load).length;
  return length * elementBytes(access.type) >= NarrowestAsyncCopy ||
         refuse(load, "pipeline", "cp.async moves at least 4 bytes");
}

static Shape asMatrix(Shape shape) {
  return shape.rank == 2 ? shape : (Shape){2, {1, elementCount(shape)}};
}

static MlirType reshapedType(MlirType tile, Shape shape) {
  Layout layout = layoutOf(tile);
  layout = reshapeLayout(&layout, shape);
  return withLayout(tile, &layout);
}

static MlirValue buildInShape(Builder *b, MlirValue value, Shape shape) {
  return !value.ptr || !isTile(typeOf(value)) ||
                 sameShape(valueShape(value), shape)
             ? value
             : buildValue(b, OpReshape, reshapedType(typeOf(value), shape),
                          VALUES(value));
}

static MlirOperation buildSideCopy(const Stager *s, MlirOperation load) {
  Builder b = builderBefore(load);
  Access access = accessOf(load);
  int rank = shapeOf(access.type).rank;
  Shape shape = asMatrix(shapeOf(access.type));
  Vector vector = vectorOf(load);
  vector.axis += rank == 1 && vector.axis >= 0;
  int along = vector.axis != 0;
  int64_t width = shape.dim[1 - along] == 1
                      ? NarrowestSwizzle
                      : shape.dim[along] * elementBytes(access.type);
  MlirType buffer =
      sharedType(shape.dim, elementType(access.type), along,
                 maxInt(NarrowestSwizzle, minInt(width, WidestSwizzle)));

  Layout layout = coalescedLayout(shape, along, vector.length, warpsOf(load));
  access.type = isBlockAccess(&access) ? withLayout(access.type, &layout)
                                       : reshapedType(access.type, shape);
  for (int axis = 0; axis < access.rank; axis++) {
    access.index[axis] = buildInShape(&b, access.index[axis], shape);
    access.step[axis] += rank == 1 && access.step[axis] >= 0;
  }
  access.mask = buildInShape(&b, access.mask, shape);
  access.buffer = buildValue(&b, OpAlloc, buffer, NO_VALUES);
  bool isLarge = shape.dim[0] > 1 && shape.dim[1] > 1;
  MlirOperation copy = buildCopy(
      &b, &access, isLarge ? s->choose(s->context, load, buffer) : "async");
  setVector(copy, vector);
  return copy;
}

static Pipelines plan(const Stager *s) {
  return fitting(s->arena, findCandidates(s->arena, s->kernel), LONE_BLOCK);
}

// Whether the new plan has one more copy, and has lost nothing that matters.
static bool isImprovement(Pipelines old, Pipelines planned) {
  enum { EnoughStages = 3 };
  if (planned.count != old.count)
    return false;
  intptr_t added = 0;
  for (intptr_t i = 0; i < old.count; i++) {
    if (planned.at[i].isTma < old.at[i].isTma ||
        planned.at[i].stages < minInt(old.at[i].stages, EnoughStages))
      return false;
    added += planned.at[i].copies.count - old.at[i].copies.count;
  }
  return added == 1;
}

// It reads straight into the layout that the load would be converted to.
static void readInstead(MlirOperation load, MlirValue buffer) {
  MlirOperation user = onlyUser(resultOf(load));
  bool isConverted =
      opKind(user) == OpConvertLayout && sameOp(parentOf(user), parentOf(load));
  MlirOperation last = isConverted ? user : load;
  MlirType type = typeOf(resultOf(last));
  Builder b = builderBefore(last);
  MlirValue read =
      buildValue(&b, OpReadShared,
                 isTile(type) ? reshapedType(type, valueShape(buffer)) : type,
                 VALUES(buffer));
  replaceOp(last, buildInShape(&b, read, shapeOf(type)));
  if (isConverted)
    mlirOperationDestroy(load);
}

static void tryToStage(const Stager *s, MlirOperation load) {
  Pipelines old = plan(s);
  MlirOperation copy = buildSideCopy(s, load);
  MlirValue buffer = accessOf(copy).buffer;
  if (isImprovement(old, plan(s))) {
    readInstead(load, buffer);
    return;
  }
  mlirOperationDestroy(copy);
  mlirOperationDestroy(definingOp(buffer));
  refuse(load, "pipeline",
         "as a copy, it could not join its loop's others, or would slow them");
}

// Whether a copy's address, or whether it runs, depends on the value. That must
// be known ahead of the pipeline, so it cannot come through it.
static bool steersCopy(Map *visited, MlirValue value) {
  Arena *arena = visited->arena;
  if (mapGet(visited, value.ptr))
    return false;
  mapValue(visited, value, value);
  FOR_EACH_USE (use, value) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    OpKind kind = opKind(user);
    MlirOperation steered = kind == OpCondition ? parentOf(user) : user;
    if (kind == OpCopy || nestedOpsOfKind(arena, steered, OpCopy).count)
      return true;
    Values next = kind == OpMma ? NO_VALUES : resultsOf(arena, user);
    if (kind == OpYield) {
      intptr_t i = mlirOpOperandGetOperandNumber(use);
      MlirOperation owner = parentOf(user);
      VEC_PUSH(arena, next, flowTargets(arena, user).at[i]);
      if (opKind(owner) == OpFor)
        VEC_PUSH(arena, next, mlirBlockGetArgument(blockOf(owner, 0), i + 1));
    }
    FOR_EACH (result, next)
      if (steersCopy(visited, *result))
        return true;
  }
  return false;
}

void stageSideLoads(Arena *arena, MlirOperation kernel, EngineChooser *choose,
                    void *context) {
  enum { MostTried = 16 }; // Each try plans the whole kernel.
  Stager s = {arena, kernel, choose, context};
  Pipelines pipelines = plan(&s);
  int tried = 0;
  // Backwards, so that a load comes before those that give its address.
  for (intptr_t i = pipelines.count - 1; i >= 0; i--) {
    MlirOperation loop = pipelines.at[i].loop;
    Ops loads = nestedOpsOfKind(arena, loop, OpLoad);
    for (intptr_t j = loads.count - 1; j >= 0 && tried < MostTried; j--) {
      MlirOperation load = loads.at[j];
      if (sameOp(parentOf(load), loop) && movesWithLoop(load, loop) &&
          canStage(load) && !steersCopy(&(Map){arena}, resultOf(load))) {
        tryToStage(&s, load);
        tried++;
      }
    }
  }
}
