// Parameters.c: a function's parameters, and the arguments with which
// the runtime fills them. Each is made when first asked for.

#include "Lowering.h"

#include "mlir-c/Dialect/LLVM.h"
#include "tilec/Dialect/Plan.h"

#include <inttypes.h>

MlirValue parameter(Lowering *l, MlirType type, const LaunchArgument *source) {
  FOR_EACH (known, l->parameters)
    if (sameLaunchArgument(&known->source, source))
      return known->value;
  MlirValue value =
      mlirBlockAddArgument(blockOf(l->function, 0), type, l->entry.location);
  VEC_PUSH(l->arena, l->parameters, (Parameter){*source, value});
  return value;
}

MlirValue hostValue(Lowering *l, MlirType type, Formula value) {
  bool isWord = elementBits(type) == 32;
  return parameter(
      l, type, &(LaunchArgument){isWord ? ArgumentI32 : ArgumentI64, value});
}

MlirValue hostCount(Lowering *l, Formula count) {
  int64_t number;
  return count->leaves == 1u << FormulaNumber &&
                 formulaNumber(normalForm(count), &number)
             ? buildI32(&l->b, number)
             : hostValue(l, l->i32, count);
}

static MlirValue extent(Lowering *l, Formula value) {
  if (!hasAttr(l->kernel, AttrSmall))
    return hostValue(l, l->i64, value);
  return buildResize(&l->entry, hostValue(l, l->i32, value), 64, true);
}

static void lowerView(Lowering *l, MlirValue view) {
  Shape shape = valueShape(view);
  Values fields = allocValues(l->arena, 1 + shape.rank * FieldsPerAxis);
  fields.at[0] = hostValue(l, l->i64, addressFormula(view));
  for (int axis = 0; axis < shape.rank; axis++) {
    *viewField(fields, axis, FieldSize) = *viewField(fields, axis, FieldCount) =
        shape.dim[axis] == DYNAMIC_SIZE ? extent(l, sizeFormula(view, axis))
                                        : buildI64(&l->entry, shape.dim[axis]);
    *viewField(fields, axis, FieldFirst) = buildI64(&l->entry, 0);
    *viewField(fields, axis, FieldStride) =
        axis == shape.rank - 1 ? buildI64(&l->entry, 1)
                               : extent(l, strideFormula(view, axis));
  }
  setLowered(l, view, fields);
}

static MlirValue lowerScalar(Lowering *l, MlirValue scalar) {
  MlirType type = registerType(typeOf(scalar));
  MlirValue bits =
      parameter(l, intType(l->b.context, 8 * elementBytes(type)),
                &(LaunchArgument){ArgumentScalar, scalarFormula(scalar)});
  return unpackWords(&l->entry, l->arena, VALUES(bits), type).at[0];
}

void lowerParameters(Lowering *l) {
  Values arguments = argumentsOf(l->arena, blockOf(l->kernel, 0));
  FOR_EACH (argument, arguments)
    if (isView(typeOf(*argument)))
      lowerView(l, *argument);
    else
      setLoweredScalar(l, *argument,
                       isPointer(typeOf(*argument))
                           ? hostValue(l, l->i64, addressFormula(*argument))
                           : lowerScalar(l, *argument));
}

static void setSignature(Lowering *l, Launch *launch) {
  MlirContext context = l->b.context;
  MlirAttribute byValue = mlirAttributeParseGet(
      context, stringRef("{llvm.byval = !llvm.array<128 x i8>, llvm.align = 64 "
                         ": i64, nvvm.grid_constant}"));
  MlirType *types = ARENA_ARRAY(l->arena, MlirType, l->parameters.count);
  MlirAttribute *attributes =
      ARENA_ARRAY(l->arena, MlirAttribute, l->parameters.count);
  intptr_t count = 0;
  FOR_EACH (parameter, l->parameters) {
    if (!hasUses(parameter->value)) {
      mlirBlockEraseArgument(blockOf(l->function, 0), count);
      continue;
    }
    VEC_PUSH(l->arena, launch->arguments, parameter->source);
    types[count] = typeOf(parameter->value);
    attributes[count++] = parameter->source.kind == ArgumentTensorMap
                              ? byValue
                              : mlirDictionaryAttrGet(context, 0, NULL);
  }
  setAttr(l->function, "arg_attrs",
          mlirArrayAttrGet(context, count, attributes));
  setAttr(l->function, "function_type",
          mlirTypeAttrGet(mlirLLVMFunctionTypeGet(mlirLLVMVoidTypeGet(context),
                                                  count, types, false)));
}

bool checkLaunchArguments(Lowering *l) {
  enum { MaxBytes = 4096, MaxCount = 512, MapBytes = 128, MapAlignment = 64 };
  int64_t bytes = 0, count = 0;
  FOR_EACH (parameter, l->parameters) {
    if (!hasUses(parameter->value))
      continue;
    bool isMap = parameter->source.kind == ArgumentTensorMap;
    int size = isMap ? MapBytes : elementBytes(typeOf(parameter->value));
    bytes = roundUp(bytes, isMap ? MapAlignment : size) + size;
    count++;
  }
  return (bytes <= MaxBytes && count <= MaxCount) ||
         opError(
             l->kernel,
             "the kernel's addresses, sizes, strides and scalars make "
             "%" PRId64 " arguments of %" PRId64 " bytes, and a launch "
             "takes %d of %d; use fewer views, or let them share dimensions",
             count, bytes, MaxCount, MaxBytes);
}

static bool hasAlignedParameter(Lowering *l) {
  Values arguments = argumentsOf(l->arena, blockOf(l->kernel, 0));
  FOR_EACH (argument, arguments)
    if (hasArgumentAttr(*argument, AttrAligned))
      return true;
  return false;
}

// With no producer warp, only a second block on the multiprocessor hides the
// threads' work on addresses. Each block then has half the registers, which is
// enough if the accumulators are small.
static int leastBlocks(Lowering *l, int threads) {
  enum { Threads = 256, SmallAccumulator = 64 };
  int64_t words = 0;
  Ops mmas = nestedOpsOfKind(l->arena, l->kernel, OpMma);
  FOR_EACH (mma, mmas)
    words += wordsHeld(typeOf(resultOf(*mma))) * (1 + addsInSteps(*mma));
  bool hasRoom = getIntAttr(l->kernel, AttrShared, 0) <=
                 sharedBytesPerBlock(l->pass->target, 2);
  return l->usesWgmma && threads == Threads && words <= SmallAccumulator &&
                 hasRoom && hasAttr(l->kernel, AttrSmall)
             ? 2
             : plannedOccupancy(l->kernel);
}

Launch finishFunction(Lowering *l, int threads) {
  Launch launch = {l->kernel, threads, l->isDependentLaunch};
  setSignature(l, &launch);

  setUnitAttr(l->function, "nvvm.kernel");
  if (switchValue(l->kernel, "registers", 0))
    setAttr(l->function, "nvvm.maxnreg",
            mlirIntegerAttrGet(l->i32, switchValue(l->kernel, "registers", 0)));
  setAttr(l->function, "nvvm.reqntid",
          mlirDenseI32ArrayGet(l->b.context, 3, (int32_t[]){threads, 1, 1}));
  // Without a least number of blocks, ptxas saves registers to raise the
  // occupancy. It then ignores setmaxnreg, and spills the many addresses and
  // predicates of an unaligned variant, and on some targets a word or two of
  // the smallest blocks. MMAs on a warp or two do need other blocks beside
  // them.
  bool wantsOccupancy = hasAttr(l->kernel, AttrSmallBlocks) && !l->usesWgmma &&
                        threads < GroupWarps * WarpSize;
  if ((nestedOpsOfKind(l->arena, l->kernel, OpMma).count && !wantsOccupancy) ||
      !hasAlignedParameter(l) ||
      arrayHolds(getAttr(parentOf(l->kernel), AttrSpilled),
                 getAttr(l->kernel, "sym_name")) ||
      (l->pass->target->spillsSmallBlocks && l->warps <= 2))
    setAttr(l->function, "nvvm.minctasm",
            mlirIntegerAttrGet(l->i32, leastBlocks(l, threads)));
  return launch;
}
