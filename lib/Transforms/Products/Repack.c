// Repack.c: a variant for operands whose rows are not aligned.
//
// TMA and cp.async need rows that start on 16 bytes, and a product reads each
// operand many times. So this variant first launches a copy of each such view
// into scratch memory, with padded rows, and then runs the fast kernel on the
// copies. A view that turns out to be aligned is used where it is.

#include "Cost.h"
#include "Variants.h"

#include "tilec/Analysis/Memory.h"

#include <inttypes.h>

enum { RowAlignment = 128, CopyRows = 8, CopyRowBytes = 1024, CopyWarps = 4 };
// Below this, the extra launches take longer than the general variant.
enum { LeastElements = 1 << 15 };

static bool feedsProduct(Map *visited, MlirValue tile) {
  if (mapGet(visited, tile.ptr))
    return false;
  mapValue(visited, tile, tile);
  FOR_EACH_USE (use, tile) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (opKind(user) == OpDot
            ? mlirOpOperandGetOperandNumber(use) < 2
            : (isElementwise(user) || opKind(user) == OpTranspose) &&
                  feedsProduct(visited, resultOf(user)))
      return true;
  }
  return false;
}

// The copy's rows end in zeros, which a load with `other` could tell from an
// edge.
static Ops streamedLoads(Arena *arena, const Facts *facts, MlirValue view) {
  Ops loads = {0};
  if (valueShape(view).rank < 2)
    return loads;
  FOR_EACH_USE (use, view) {
    MlirOperation load = mlirOpOperandGetOwner(use);
    if (opKind(load) != OpLoad || !enclosingOp(load, OpFor).ptr)
      continue;
    Access access = accessOf(load);
    if ((!access.other.ptr || isZero(access.other)) &&
        vectorIfAligned(facts, &access).length * elementBytes(access.type) ==
            WidestAccess &&
        feedsProduct(&(Map){arena}, resultOf(load)))
      VEC_PUSH(arena, loads, load);
  }
  return loads;
}

static MlirValue addParameter(Pass *pass, MlirOperation function,
                              MlirType type) {
  MlirBlock body = blockOf(function, 0);
  MlirValue added =
      mlirBlockAddArgument(body, type, mlirOperationGetLocation(function));
  Values all = argumentsOf(pass->arena, body);
  MlirType *types = ARENA_ARRAY(pass->arena, MlirType, all.count);
  for (intptr_t i = 0; i < all.count; i++)
    types[i] = typeOf(all.at[i]);
  setAttr(function, "function_type",
          mlirTypeAttrGet(
              mlirFunctionTypeGet(pass->context, all.count, types, 0, NULL)));
  return added;
}

// Launch expressions for one view's copy.
typedef struct {
  MlirValue view;
  const char *name; // Its `$` names start with this.
  MlirAttribute sizes[MaxRank], strides[MaxRank];
} Copy;

static Copy describeCopy(Pass *pass, MlirOperation kernel, MlirValue view) {
  Arena *arena = pass->arena;
  Copy copy = {view, arenaFormat(arena, "$view%d",
                                 (int)mlirBlockArgumentGetArgNumber(view))};
  const char *name = copy.name;
  int last = valueShape(view).rank - 1, size = elementBytes(typeOf(view));
  int vector = WidestAccess / size, row = RowAlignment / size;
  addLaunchLine(kernel, "let %s_fits = %s", name,
                isAlignedExpression(arena, view, vector));
  const char *length = sizeExpression(arena, view, last);
  copy.sizes[last] =
      stringAttr(pass->context, arenaFormat(arena, "cdiv(%s, %d) * %d", length,
                                            vector, vector));
  const char *span = arenaFormat(arena, "cdiv(%s, %d) * %d", length, row, row);
  for (int axis = last - 1; axis >= 0; axis--) {
    const char *stride = arenaFormat(arena, "%s_stride%d", name, axis);
    addLaunchLine(kernel, "let %s = %s if %s_fits else %s", stride,
                  strideExpression(arena, view, axis), name, span);
    copy.strides[axis] = stringAttr(pass->context, stride);
    copy.sizes[axis] =
        stringAttr(pass->context, sizeExpression(arena, view, axis));
    span = arenaFormat(arena, "%s * %s", stride, attrString(copy.sizes[axis]));
  }
  addLaunchLine(kernel, "let %s_bytes = 0 if %s_fits else %s * %d", name, name,
                span, size);
  addLaunchLine(kernel, "scratch %s bytes %s_bytes", name, name);
  return copy;
}

static MlirValue addCopyParameter(Pass *pass, MlirOperation function,
                                  const Copy *copy) {
  Shape shape = valueShape(copy->view);
  for (int axis = 0; axis < shape.rank; axis++)
    shape.dim[axis] = DYNAMIC_SIZE;
  MlirValue parameter = addParameter(
      pass, function,
      viewType(shape.rank, shape.dim, elementType(typeOf(copy->view))));
  MlirContext context = pass->context;
  setArgumentAttr(
      parameter, AttrAddress,
      stringAttr(context,
                 arenaFormat(pass->arena, "(%s if %s_fits else %s)",
                             addressExpression(pass->arena, copy->view),
                             copy->name, copy->name)));
  setArgumentAttr(parameter, AttrShape,
                  mlirArrayAttrGet(context, shape.rank, copy->sizes));
  setArgumentAttr(parameter, AttrStrides,
                  mlirArrayAttrGet(context, shape.rank - 1, copy->strides));
  setArgumentAttr(parameter, AttrAligned, intAttr(context, WidestAccess));
  setArgumentAttr(parameter, AttrDistinct, mlirUnitAttrGet(context));
  return parameter;
}

// An empty function of the same variant, launched before `kernel`.
static MlirOperation addLaunch(Pass *pass, MlirOperation kernel) {

  Builder b = builderBefore(kernel);
  MlirOperation function =
      buildOp(&b, opKindName(OpFunc), NO_VALUES, NULL, 0, 1);
  addBlock(function, 0, NO_VALUES);
  copyAttr(kernel, function, "sym_name");
  copyAttr(kernel, function, AttrKernel);
  copyAttr(kernel, function, AttrApplies);
  copyAttr(kernel, function, AttrGrid);
  copyAttr(kernel, function, AttrSwitches);
  addSuffix(pass, function, "copy");
  setAttr(function, AttrVariant, getAttr(kernel, AttrVariant));
  setIntAttr(function, AttrWarps, CopyWarps);
  setUnitAttr(function, AttrSmall);
  setUnitAttr(function, AttrFallback);
  return function;
}

static void addCopyLaunch(Pass *pass, MlirOperation kernel, const Copy *copy,
                          MlirLocation location) {
  Arena *arena = pass->arena;
  MlirOperation function = addLaunch(pass, kernel);
  MlirValue view = copy->view,
            source = addParameter(pass, function, typeOf(view));
  setArgumentAttr(source, AttrName,
                  stringAttr(pass->context, parameterName(arena, view)));
  MlirValue target = addCopyParameter(pass, function, copy);

  Shape tile = {2, {CopyRows, CopyRowBytes / elementBytes(typeOf(view))}};
  Access access = {source, valueShape(view).rank,
                   .type = tileType(tile, elementType(typeOf(view)))};
  Builder b = builderAtEnd(blockOf(function, 0), location);
  MlirValue rest = buildBlockId(&b);
  const char *blocks = arenaFormat(arena, "(not %s_fits)", copy->name);
  for (int axis = access.rank - 1, step = 1; axis >= 0;
       axis--, step -= step >= 0) {
    int64_t length = step < 0 ? 1 : tile.dim[step];
    const char *count = arenaFormat(arena, "cdiv(%s, %" PRId64 ")",
                                    sizeExpression(arena, view, axis), length);
    blocks = arenaFormat(arena, "%s * %s", blocks, count);
    MlirValue divisor = buildLaunchValue(&b, typeOf(rest), count);
    access.index[axis] = buildBinaryInt(
        &b, OpMulI, axis ? buildBinary(&b, OpRemUI, rest, divisor) : rest,
        length);
    access.step[axis] = step;
    rest = buildBinary(&b, OpDivUI, rest, divisor);
  }
  setBlocks(function, blocks);
  access.value = buildLoad(&b, &access);
  access.memory = target;
  buildStore(&b, &access);
  buildEffect(&b, OpReturn, NO_VALUES);
}

// Returns how many elements the view has, or null if it stays where it is.
static const char *repack(Pass *pass, MlirOperation kernel, MlirValue view,
                          Ops loads) {
  if (!loads.count || !requireDistinct(pass, kernel, view))
    return NULL;
  // Copying a view of which the kernel reads only a corner would not pay.
  const char *elements = elementsOf(pass->arena, view);
  addLaunchLine(kernel,
                "guard $grid0 * $grid1 * $grid2 * %s * %" PRId64 " >= %s // 2",
                repeatsOf(pass->arena, loads.at[0]),
                elementCount(valueShape(resultOf(loads.at[0]))), elements);
  Copy copy = describeCopy(pass, kernel, view);
  addCopyLaunch(pass, kernel, &copy, mlirOperationGetLocation(loads.at[0]));
  MlirValue parameter = addCopyParameter(pass, kernel, &copy);
  FOR_EACH (load, loads)
    mlirOperationSetOperand(*load, 0, parameter);
  return elements;
}

void addRepackedVariant(Pass *pass, MlirOperation original) {
  enum { MaxViews = 4 };
  Arena *arena = pass->arena;
  if (!nestedOpsOfKind(arena, original, OpDot).count)
    return;
  MlirOperation kernel = addVariant(pass, original, "repacked");
  setUnitAttr(kernel, AttrFallback);
  Facts facts = analyzeFacts(arena, kernel);
  Values parameters = argumentsOf(arena, blockOf(kernel, 0));
  const char *total = "0";
  int count = 0;
  FOR_EACH (view, parameters) {
    const char *elements =
        count < MaxViews
            ? repack(pass, kernel, *view, streamedLoads(arena, &facts, *view))
            : NULL;
    if (elements) {
      total = arenaFormat(arena, "%s + %s", total, elements);
      count++;
    }
  }
  if (!count) {
    mlirOperationDestroy(kernel);
    return;
  }
  addLaunchLine(kernel, "guard %s >= %d", total + sizeof("0 +"), LeastElements);
  requireSmall(pass, kernel);
}
