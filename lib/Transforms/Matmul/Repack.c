// Repack.c: a variant for operands whose rows are not aligned.
//
// TMA and cp.async need rows that start on 16 bytes, and a matmul reads each
// operand many times. So this variant first launches a copy of each such view
// into scratch memory, with padded rows, and then runs the fast kernel on the
// copies. A view that turns out to be aligned is used where it is.

#include "Cost.h"
#include "Overlaps.h"
#include "Variants.h"

#include "tilec/Analysis/Memory.h"

enum { RowAlignment = 128, CopyRows = 8, CopyRowBytes = 1024, CopyWarps = 4 };
// Below this, the extra launches take longer than the general variant.
enum { LeastElements = 1 << 15 };

static bool feedsMatmul(Map *visited, MlirValue tile) {
  if (mapGet(visited, tile.ptr))
    return false;
  mapValue(visited, tile, tile);
  FOR_EACH_USE (use, tile) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (opKind(user) == OpDot
            ? mlirOpOperandGetOperandNumber(use) < 2
            : (isElementwise(user) || opKind(user) == OpTranspose) &&
                  feedsMatmul(visited, resultOf(user)))
      return true;
  }
  return false;
}

// The copy's rows end in zeros, which a load with `other` could tell from an
// edge.
static Ops operandLoads(Arena *arena, const Facts *facts, MlirValue view) {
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
        feedsMatmul(&(Map){arena}, resultOf(load)))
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

// Where a view's copy lies, if the view needs one.
typedef struct {
  MlirValue view;
  Formula fits; // Whether the view is aligned as it is.
  Formula address, sizes[MaxRank], strides[MaxRank];
} Copy;

static Copy describeCopy(Arena *arena, MlirOperation kernel, MlirValue view) {
  const char *name =
      arenaFormat(arena, "$view%td", mlirBlockArgumentGetArgNumber(view));
  int last = valueShape(view).rank - 1, size = elementBytes(typeOf(view));
  int vector = WidestAccess / size, row = RowAlignment / size;
  Copy copy = {view, addLet(kernel, arenaFormat(arena, "%s_fits", name),
                            isAlignedFormula(view, vector))};
  Formula length = sizeFormula(view, last);
  copy.sizes[last] = times(cdiv(length, vector), vector);
  Formula span = times(cdiv(length, row), row);
  for (int axis = last - 1; axis >= 0; axis--) {
    copy.strides[axis] =
        addLet(kernel, arenaFormat(arena, "%s_stride%d", name, axis),
               ifElse(copy.fits, strideFormula(view, axis), span));
    copy.sizes[axis] = sizeFormula(view, axis);
    span = times(copy.strides[axis], copy.sizes[axis]);
  }
  Formula bytes = addLet(kernel, arenaFormat(arena, "%s_bytes", name),
                         ifElse(copy.fits, 0, times(span, size)));
  Formula scratch = addScratch(kernel, name, bytes);
  copy.address = ifElse(copy.fits, addressFormula(view), scratch);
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
  setArgumentAttr(parameter, AttrAddress, formulaAttr(copy->address));
  setArgumentAttr(parameter, AttrShape,
                  formulasAttr(context, copy->sizes, shape.rank));
  setArgumentAttr(parameter, AttrStrides,
                  formulasAttr(context, copy->strides, shape.rank - 1));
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
  copyAttr(kernel, function, AttrLaunch);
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
  MlirOperation function = addLaunch(pass, kernel);
  MlirValue view = copy->view,
            source = addParameter(pass, function, typeOf(view));
  setArgumentAttr(source, AttrName,
                  stringAttr(pass->context, parameterName(view)));
  MlirValue target = addCopyParameter(pass, function, copy);

  Shape tile = {2, {CopyRows, CopyRowBytes / elementBytes(typeOf(view))}};
  Access access = {source, valueShape(view).rank,
                   .type = tileType(tile, elementType(typeOf(view)))};
  Builder b = builderAtEnd(blockOf(function, 0), location);
  MlirValue rest = buildBlockId(&b);
  Formula blocks = equals(copy->fits, 0);
  for (int axis = access.rank - 1, step = 1; axis >= 0;
       axis--, step -= step >= 0) {
    int64_t length = step < 0 ? 1 : tile.dim[step];
    Formula count = cdiv(sizeFormula(view, axis), length);
    blocks = times(blocks, count);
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
static Formula repack(Pass *pass, MlirOperation kernel, MlirValue view,
                      Ops loads) {
  // The copy is made by an earlier launch, and so before any acquire.
  if (!loads.count || isExposedWithin(pass->arena, view, kernel) ||
      !requireDistinctView(pass, kernel, view))
    return NULL;
  // Copying a view of which the kernel reads only a corner would not pay.
  Formula elements = elementsOf(view);
  Formula loaded = times(times(gridPrograms(kernel), repeatsOf(loads.at[0])),
                         elementCount(valueShape(resultOf(loads.at[0]))));
  addGuard(kernel, atLeast(loaded, over(elements, 2)));
  Copy copy = describeCopy(pass->arena, kernel, view);
  addCopyLaunch(pass, kernel, &copy, mlirOperationGetLocation(loads.at[0]));
  MlirValue parameter = addCopyParameter(pass, kernel, &copy);
  FOR_EACH (load, loads)
    mlirOperationSetOperand(*load, 0, parameter);
  return elements;
}

static void addRepackedVariant(Pass *pass, MlirOperation original) {
  enum { MaxViews = 4 };
  Arena *arena = pass->arena;
  if (!nestedOpsOfKind(arena, original, OpDot).count)
    return;
  MlirOperation kernel = addVariant(pass, original, "repacked");
  setUnitAttr(kernel, AttrFallback);
  Facts facts = analyzeFacts(arena, kernel);
  Values parameters = argumentsOf(arena, blockOf(kernel, 0));
  Formula total = launchNumber(kernel, 0);
  int count = 0;
  FOR_EACH (view, parameters) {
    Formula elements =
        count < MaxViews
            ? repack(pass, kernel, *view, operandLoads(arena, &facts, *view))
            : NULL;
    if (elements) {
      total = plus(total, elements);
      count++;
    }
  }
  if (!count) {
    mlirOperationDestroy(kernel);
    return;
  }
  addGuard(kernel, atLeast(total, LeastElements));
  requireSmall(pass, kernel);
}

bool repackOperands(Pass *pass, MlirOperation kernel) {
  if (!hasAttr(kernel, AttrVariant) && switchIsOn(kernel, "aligned") &&
      switchIsOn(kernel, "general") && switchIsOn(kernel, "repack"))
    addRepackedVariant(pass, kernel);
  return true;
}
