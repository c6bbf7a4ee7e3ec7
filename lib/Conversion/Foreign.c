// Foreign.c: code from elsewhere: libdevice, the author's own PTX, and the
// driver's printf and assert.

#include "Lowering.h"

#include "mlir-c/Dialect/LLVM.h"
#include "tilec/Dialect/InlinePtx.h"

#include <string.h>

void lowerLibdevice(Lowering *l, MlirOperation op) {
  const char *name =
      arenaFormat(l->arena, "__nv_%s", getStringAttr(op, "symbol"));
  Values results = allocValues(l->arena, lowered(l, operandOf(op, 0)).count);
  for (intptr_t reg = 0; reg < results.count; reg++) {
    Values arguments = operandsOf(l->arena, op);
    FOR_EACH (argument, arguments)
      *argument = lowered(l, *argument).at[reg];
    MlirType type = registerType(typeOf(resultOf(op)));
    // A conversion that follows can take this rounding over.
    results.at[reg] =
        stringAttrIs(op, "symbol", "rintf") ||
                stringAttrIs(op, "symbol", "nearbyintf")
            ? buildNamed(&l->b, "llvm.intr.roundeven", type, arguments)
            : buildCall(&l->b, name, type, arguments);
  }
  setLowered(l, resultOf(op), results);
}

static MlirValue packRegister(Lowering *l, Values tile, intptr_t first,
                              int count, MlirType type) {
  Values elements = zeros(l, typeOf(tile.at[0]), count);
  for (int i = 0; i < count && first + i < tile.count; i++)
    elements.at[i] = tile.at[first + i];
  if (count > 1)
    elements = packWords(&l->b, l->arena, elements);
  return fitBits(&l->b, elements.at[0], type);
}

static Values unpackRegister(Lowering *l, MlirValue word, int count,
                             MlirType element) {
  Values words = allocValues(l->arena, 1);
  words.at[0] =
      fitBits(&l->b, word,
              count > 1 ? intType(l->b.context, count * elementBits(element))
                        : element);
  return count > 1 ? unpackWords(&l->b, l->arena, words, element) : words;
}

// Runs the text on the elements from register `first`, and appends its results.
static void buildPack(Lowering *l, MlirOperation op, const MlirType *types,
                      intptr_t first, Values *results) {
  int pack = getIntAttr(op, "pack", 1);
  Values outputs = resultsOf(l->arena, op), inputs = operandsOf(l->arena, op);
  Asm ptx = {l->arena, .isPure = opKind(op) == OpAsm};
  FOR_EACH (output, outputs)
    for (int i = 0; i < pack; i += elementsPerRegister(op, typeOf(*output)))
      asmOutputs(&ptx, *types++, 1);
  FOR_EACH (input, inputs) {
    int shared = elementsPerRegister(op, typeOf(*input));
    for (int i = 0; i < pack; i += shared)
      asmInput(&ptx, packRegister(l, lowered(l, *input), first + i, shared,
                                  *types++));
  }
  // The braces keep the registers and labels that the text declares its own.
  const MlirValue *word =
      buildAsm(&l->b, &ptx, "{\n%s\n}", getStringAttr(op, "text")).at;
  for (intptr_t k = 0; k < outputs.count; k++) {
    MlirType type = typeOf(outputs.at[k]);
    int shared = elementsPerRegister(op, type);
    for (int i = 0; i < pack; i += shared)
      appendValues(l->arena, &results[k],
                   unpackRegister(l, *word++, shared, registerType(type)));
  }
}

void lowerInlinePtx(Lowering *l, MlirOperation op) {
  MlirType types[MaxPtxRegisters];
  readPtxRegisters(op, types);
  Layout layout = heldLayout(l, typeOf(resultOf(op)));
  int count = registerCount(&layout);
  intptr_t outputs = mlirOperationGetNumResults(op);
  Values *results = ARENA_ARRAY(l->arena, Values, outputs);
  while (results[0].count < count)
    buildPack(l, op, types, results[0].count, results);
  for (intptr_t i = 0; i < outputs; i++)
    setLowered(l, mlirOperationGetResult(op, i),
               sliceValues(results[i], 0, count));
}

// The generic address of a copy of the text in global memory.
static MlirValue buildText(Lowering *l, const char *text) {
  enum { GlobalSpace = 1 };
  MlirContext context = l->b.context;
  MlirBlock module = blockOf(l->pass->module, 0);
  MlirAttribute bytes =
      mlirStringAttrGet(context, (MlirStringRef){text, strlen(text) + 1});
  int count = 0;
  const char *name = NULL;
  FOR_EACH_OP (op, module) {
    count += hasAttr(op, "global_type");
    if (getAttr(op, "value").ptr == bytes.ptr)
      name = getStringAttr(op, "sym_name");
  }
  if (!name) {
    name = arenaFormat(l->arena, "tilec_text$%d", count);
    Builder start = builderAtStart(module, mlirLocationUnknownGet(context));
    MlirOperation global =
        buildOp(&start, "llvm.mlir.global", NO_VALUES, NULL, 0, 1);
    setStringAttr(global, "sym_name", name);
    setAttr(global, "global_type",
            mlirTypeAttrGet(
                mlirLLVMArrayTypeGet(intType(context, 8), strlen(text) + 1)));
    setAttr(global, "value", bytes);
    setParsedAttr(global, "linkage", "#llvm.linkage<internal>");
    setAttr(global, "addr_space", mlirIntegerAttrGet(l->i32, GlobalSpace));
  }
  MlirValue address =
      buildNamed(&l->b, "llvm.mlir.addressof",
                 mlirLLVMPointerTypeGet(context, GlobalSpace), NO_VALUES);
  setAttr(definingOp(address), "global_name",
          mlirFlatSymbolRefAttrGet(context, stringRef(name)));
  return buildNamed(&l->b, "llvm.addrspacecast",
                    mlirLLVMPointerTypeGet(context, 0), VALUES(address));
}

void lowerPrint(Lowering *l, MlirOperation op) {
  Builder outer = beginWhen(l, isFirstThread(l));
  Builder *b = &l->b;
  intptr_t count = mlirOperationGetNumOperands(op);
  MlirType type = mlirLLVMArrayTypeGet(l->i64, maxInt(count, 1));
  MlirValue buffer = buildVariable(&l->entry, buildUndefined(&l->entry, type));
  MlirValue words = buildUndefined(b, type);
  for (int64_t i = 0; i < count; i++) {
    MlirValue word =
        buildBitcast(b, loweredScalar(l, operandOf(op, i)), l->i64);
    words = buildNamed(b, "llvm.insertvalue", type, VALUES(words, word));
    setIntsAttr(definingOp(words), "position", &i, 1);
  }
  writeVariable(b, buffer, words);
  buildCall(b, "vprintf", l->i32,
            VALUES(buildText(l, getStringAttr(op, "format")), buffer));
  endWhen(l, outer);
}

// Every thread has the condition, so none runs on past a failure.
void lowerAssert(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  SourcePlace place = placeOf(mlirOperationGetLocation(op));
  Builder outer = beginWhen(
      l, buildBinaryInt(b, OpXorI, loweredScalar(l, operandOf(op, 0)), 1));
  Builder failing = beginWhen(l, isFirstThread(l));
  buildCall(b, "__assertfail", mlirLLVMVoidTypeGet(b->context),
            VALUES(buildText(l, getStringAttr(op, "message")),
                   buildText(l, place.file ? place.file : ""),
                   buildI32(b, place.line),
                   buildText(l, getStringAttr(l->kernel, "sym_name")),
                   buildI64(b, 1)));
  endWhen(l, failing);
  buildBarrier(l);
  endWhen(l, outer);
}
