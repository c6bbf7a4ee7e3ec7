#include "Vectors.h"

#include "CpuImage.h"
#include "mlir-c/Dialect/LLVM.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

enum { MostLanes = 256, LaneVectors = 5, LaneVectorBytes = 512 };

static MlirValue laneSpace(Builder *b);

int lanesOf(MlirType type) {
  return mlirTypeIsAVector(type) ? mlirShapedTypeGetDimSize(type, 0) : 1;
}

MlirType withLanes(MlirType type, int lanes) {
  return lanes == 1
             ? elementType(type)
             : mlirVectorTypeGet(1, &(int64_t){lanes}, elementType(type));
}

MlirValue buildSpread(Builder *b, MlirValue value, int lanes) {
  return lanesOf(typeOf(value)) == lanes
             ? value
             : buildNamed(b, "vector.broadcast",
                          withLanes(typeOf(value), lanes), VALUES(value));
}

MlirValue buildLaneNumbers(Builder *b, MlirType type) {
  int lanes = lanesOf(type);
  if (lanes == 1)
    return buildZero(b, type);
  MlirAttribute numbers[MostLanes];
  for (int i = 0; i < lanes; i++)
    numbers[i] = mlirIntegerAttrGet(elementType(type), i);
  MlirValue result = buildValue(b, OpConstant, type, NO_VALUES);
  setAttr(definingOp(result), "value",
          mlirDenseElementsAttrGet(type, lanes, numbers));
  return result;
}

MlirValue buildPicks(Builder *b, MlirValue x, MlirValue y, const int64_t *picks,
                     int count) {
  MlirValue result = buildNamed(b, "vector.shuffle",
                                withLanes(typeOf(x), count), VALUES(x, y));
  setIntsAttr(definingOp(result), "mask", picks, count);
  return result;
}

MlirValue buildLaneRange(Builder *b, MlirValue vector, int first, int count) {
  if (lanesOf(typeOf(vector)) == count)
    return vector;
  int64_t picks[MostLanes];
  for (int i = 0; i < count; i++)
    picks[i] = first + i;
  if (count > 1)
    return buildPicks(b, vector, vector, picks, count);
  MlirValue lane = buildNamed(b, "vector.extract", elementType(typeOf(vector)),
                              VALUES(vector));
  setIntsAttr(definingOp(lane), "static_position", picks, 1);
  return lane;
}

MlirValue buildAllTrue(Builder *b, MlirValue mask) {
  MlirValue bits =
      buildBitcast(b, mask, intType(b->context, lanesOf(typeOf(mask))));
  return buildCompare(b, CmpEq, bits, buildInt(b, typeOf(bits), -1));
}

static MlirValue laneAddress(Builder *b, MlirValue vector, MlirValue lane,
                             MlirType type) {
  return buildOffset(b, vector,
                     buildBinaryInt(b, OpMulI, lane, elementBytes(type)));
}

// The lanes pass through the stack, as no CPU picks one by a run-time number.
MlirValue buildEachLane(Builder *b, MlirType result, Values arguments,
                        LaneFunction *function, const void *data) {
  if (lanesOf(result) == 1)
    return function(b, arguments, data);
  assert(arguments.count < LaneVectors &&
         lanesOf(result) * sizeof(double) <= LaneVectorBytes);
  MlirValue vectors[LaneVectors], scalars[LaneVectors], space = laneSpace(b);
  for (intptr_t i = 0; i < arguments.count; i++) {
    vectors[i] = buildOffsetBy(b, space, (i + 1) * LaneVectorBytes);
    buildWrite(b, arguments.at[i], vectors[i]);
  }
  Loop loop =
      beginLoop(b, buildI64(b, 0), buildI64(b, lanesOf(result)), 1, NO_VALUES);
  for (intptr_t i = 0; i < arguments.count; i++) {
    MlirType type = elementType(typeOf(arguments.at[i]));
    scalars[i] = buildRead(
        &loop.b, type, laneAddress(&loop.b, vectors[i], loop.counter, type));
  }
  MlirValue lane = function(&loop.b, (Values){scalars, arguments.count}, data);
  buildWrite(&loop.b, lane, laneAddress(&loop.b, space, loop.counter, result));
  endLoop(&loop, NO_VALUES);
  return buildRead(b, result, space);
}

Loop beginLoop(Builder *b, MlirValue start, MlirValue end, int64_t step,
               Values initial) {
  MlirOperation op = buildFor(b, start, end, buildI64(b, step), initial);
  return (Loop){op, builderIn(op, 0), mlirBlockGetArgument(blockOf(op, 0), 0)};
}

//===--- Memory -----------------------------------------------------------===//

MlirType addressType(MlirContext context) {
  return mlirLLVMPointerTypeGet(context, 0);
}

MlirValue buildOffset(Builder *b, MlirValue address, MlirValue bytes) {
  if (isZero(bytes))
    return address;
  MlirValue moved =
      buildNamed(b, "llvm.getelementptr",
                 withLanes(addressType(b->context), lanesOf(typeOf(bytes))),
                 VALUES(address, bytes));
  setAttr(definingOp(moved), "rawConstantIndices",
          mlirDenseI32ArrayGet(b->context, 1, &(int32_t){INT32_MIN}));
  setAttr(definingOp(moved), "elem_type",
          mlirTypeAttrGet(intType(b->context, 8)));
  return moved;
}

static void alignToElement(MlirOperation op, MlirType type) {
  if (elementBits(type))
    setIntAttr(op, "alignment", elementBytes(type));
}

MlirValue buildRead(Builder *b, MlirType type, MlirValue address) {
  MlirValue value = buildNamed(b, "llvm.load", type, VALUES(address));
  alignToElement(definingOp(value), type);
  return value;
}

MlirOperation buildWrite(Builder *b, MlirValue value, MlirValue address) {
  MlirOperation store =
      buildOp(b, "llvm.store", VALUES(value, address), NULL, 0, 0);
  alignToElement(store, typeOf(value));
  return store;
}

void buildCachePrefetch(Builder *b, MlirValue address) {
  enum { ForReading = 0, IntoL2 = 2, OfData = 1 };
  MlirOperation op =
      buildOp(b, "llvm.intr.prefetch", VALUES(address), NULL, 0, 0);
  MlirType word = intType(b->context, 32);
  setAttr(op, "rw", mlirIntegerAttrGet(word, ForReading));
  setAttr(op, "hint", mlirIntegerAttrGet(word, IntoL2));
  setAttr(op, "cache", mlirIntegerAttrGet(word, OfData));
}

//===--- Functions --------------------------------------------------------===//

MlirOperation buildFunction(Builder *b, const char *name, MlirType result,
                            const MlirType *arguments, intptr_t count) {
  MlirOperation function = buildOp(b, "llvm.func", NO_VALUES, NULL, 0, 1);
  setStringAttr(function, "sym_name", name);
  setAttr(function, "function_type",
          mlirTypeAttrGet(
              mlirLLVMFunctionTypeGet(result, count, arguments, false)));
  setUnitAttr(function, "no_unwind");
  MlirBlock body = addBlock(function, 0, NO_VALUES);
  for (intptr_t i = 0; i < count; i++)
    mlirBlockAddArgument(body, arguments[i], b->location);
  return function;
}

MlirOperation buildLocalFunction(Builder *b, const char *name, MlirType result,
                                 const MlirType *arguments, intptr_t count) {
  MlirOperation function = buildFunction(b, name, result, arguments, count);
  setUnitAttr(function, "no_inline");
  setParsedAttr(function, "linkage", "#llvm.linkage<internal>");
  return function;
}

bool isFailureMark(MlirOperation op) {
  return getAttr(op, "callee").ptr ==
         mlirFlatSymbolRefAttrGet(mlirOperationGetContext(op),
                                  stringRef(FAILURE_MARK))
             .ptr;
}

static MlirOperation functionOf(Builder *b) {
  MlirOperation op = mlirBlockGetParentOperation(b->block);
  while (opKind(parentOf(op)) != OpModule)
    op = parentOf(op);
  return op;
}

static MlirValue buildOnStack(Builder *b, MlirType type) {
  Builder start = builderAtStart(blockOf(functionOf(b), 0), b->location);
  MlirValue one = buildI64(&start, 1);
  MlirValue slot =
      buildNamed(&start, "llvm.alloca", addressType(b->context), VALUES(one));
  setAttr(definingOp(slot), "elem_type", mlirTypeAttrGet(type));
  return slot;
}

MlirValue buildStackSlot(Builder *b) {
  return buildOnStack(b, intType(b->context, 64));
}

// A function has one, so that its frame stays small.
static MlirValue laneSpace(Builder *b) {
  MlirType type =
      mlirLLVMArrayTypeGet(intType(b->context, 64),
                           LaneVectors * (LaneVectorBytes / sizeof(int64_t)));
  FOR_EACH_OP (op, blockOf(functionOf(b), 0))
    if (getAttr(op, "elem_type").ptr == mlirTypeAttrGet(type).ptr)
      return resultOf(op);
  return buildOnStack(b, type);
}

MlirValue buildConstantText(Builder *b, const char *text) {
  MlirBlock module = mlirOperationGetBlock(functionOf(b));
  int count = 0;
  FOR_EACH_OP (op, module)
    count++;
  char name[32];
  snprintf(name, sizeof name, "text.%d", count);
  Builder start = builderAtStart(module, b->location);
  MlirOperation global =
      buildOp(&start, "llvm.mlir.global", NO_VALUES, NULL, 0, 1);
  size_t bytes = strlen(text) + 1;
  setStringAttr(global, "sym_name", name);
  setAttr(global, "global_type",
          mlirTypeAttrGet(mlirLLVMArrayTypeGet(intType(b->context, 8), bytes)));
  setAttr(global, "value",
          mlirStringAttrGet(b->context, (MlirStringRef){text, bytes}));
  setUnitAttr(global, "constant");
  setParsedAttr(global, "linkage", "#llvm.linkage<private>");
  MlirValue address =
      buildNamed(b, "llvm.mlir.addressof", addressType(b->context), NO_VALUES);
  setAttr(definingOp(address), "global_name",
          mlirFlatSymbolRefAttrGet(b->context, stringRef(name)));
  return address;
}

MlirValue cpuCallOf(Builder *b) {
  return mlirBlockGetArgument(blockOf(functionOf(b), 0), 0);
}

MlirValue buildCallField(Builder *b, MlirType type, size_t offset) {
  return buildRead(b, type, buildOffsetBy(b, cpuCallOf(b), (int64_t)offset));
}

MlirValue buildIndirectCall(Builder *b, MlirValue function, MlirType result,
                            Values arguments) {
  Arena arena = {0};
  Values operands = {0};
  VEC_PUSH(&arena, operands, function);
  appendValues(&arena, &operands, arguments);
  MlirOperation call =
      buildOp(b, "llvm.call", operands, &result, result.ptr != NULL, 0);
  setSegments(call, (int32_t[]){operands.count, 0}, 2);
  setAttr(call, "op_bundle_sizes", mlirDenseI32ArrayGet(b->context, 0, NULL));
  arenaFree(&arena);
  return result.ptr ? resultOf(call) : NO_VALUE;
}

MlirValue buildImportedCall(Builder *b, const char *name, MlirType result,
                            Values arguments) {
  MlirOperation module = parentOf(functionOf(b));
  intptr_t number = 0;
  for (const char *known;
       (known = stringAt(getAttr(module, AttrImports), number)) &&
       strcmp(known, name) != 0;)
    number++;
  if (number == arrayLength(getAttr(module, AttrImports)))
    appendStringAttr(module, AttrImports, name);
  MlirType address = addressType(b->context);
  MlirValue table = buildCallField(b, address, offsetof(CpuCall, imports));
  MlirValue entry = buildOffsetBy(b, table, number * (int64_t)sizeof(void *));
  return buildIndirectCall(b, buildRead(b, address, entry), result, arguments);
}
