#include "Instructions.h"

#include "mlir-c/Dialect/LLVM.h"
#include "tilec/Support/Bits.h"

#include <stdio.h>
#include <string.h>

enum { SharedSpace = 3 };

const char *asmRange(Arena *arena, intptr_t first, intptr_t count) {
  Text text = {0};
  for (intptr_t i = 0; i < count; i++)
    textFormat(&text, "%s$%d", i ? ", " : "{", (int)(first + i));
  textFormat(&text, "}");
  return textToArena(&text, arena);
}

const char *asmOutputs(Asm *statement, MlirType type, intptr_t count) {
  for (intptr_t i = 0; i < count; i++)
    VEC_PUSH(statement->arena, statement->results, type);
  return asmRange(statement->arena, statement->results.count - count, count);
}

const char *asmUpdates(Asm *statement, Values values) {
  FOR_EACH (value, values)
    VEC_PUSH(statement->arena, statement->results, typeOf(*value));
  appendValues(statement->arena, &statement->tied, values);
  return asmRange(statement->arena, statement->results.count - values.count,
                  values.count);
}

static intptr_t nextOperand(const Asm *statement) {
  return statement->results.count + statement->operands.count;
}

const char *asmInput(Asm *statement, MlirValue value) {
  VEC_PUSH(statement->arena, statement->operands, value);
  return arenaFormat(statement->arena, "$%d", (int)nextOperand(statement) - 1);
}

const char *asmInputs(Asm *statement, Values values) {
  appendValues(statement->arena, &statement->operands, values);
  return asmRange(statement->arena, nextOperand(statement) - values.count,
                  values.count);
}

const char *asmGuard(Asm *statement, MlirValue condition) {
  return condition.ptr ? arenaFormat(statement->arena, "@%s ",
                                     asmInput(statement, condition))
                       : "";
}

static char constraintOf(MlirType type) {
  switch (elementBits(type)) {
  case 1:
    return 'b';
  case 16:
    return 'h';
  case 32:
    return isFloat(type) ? 'f' : 'r';
  default:
    return isFloat(type) ? 'd' : 'l';
  }
}

static const char *constraintsOf(const Asm *statement) {
  Text text = {0};
  FOR_EACH (type, statement->results)
    textFormat(&text, ",=%c", constraintOf(*type));
  FOR_EACH (operand, statement->operands)
    textFormat(&text, ",%c", constraintOf(typeOf(*operand)));
  for (intptr_t i = 0; i < statement->tied.count; i++)
    textFormat(&text, ",%d", (int)i);
  // Side effects alone do not stop the back end from sinking a load past it.
  if (!statement->isPure)
    textFormat(&text, ",~{memory}");
  bool isEmpty = !text.length;
  return textToArena(&text, statement->arena) + !isEmpty;
}

Values buildAsm(Builder *b, Asm *statement, const char *format, ...) {
  Text text = {0};
  va_list arguments;
  va_start(arguments, format);
  textFormatList(&text, format, arguments);
  va_end(arguments);

  Arena *arena = statement->arena;
  intptr_t count = statement->results.count;
  MlirType type =
      count == 1 ? statement->results.at[0]
                 : mlirLLVMStructTypeLiteralGet(b->context, count,
                                                statement->results.at, false);
  Values operands = {0};
  appendValues(arena, &operands, statement->operands);
  appendValues(arena, &operands, statement->tied);
  MlirOperation op =
      buildOp(b, "llvm.inline_asm", operands, &type, count > 0, 0);
  setStringAttr(op, "asm_string", textToArena(&text, arena));
  setStringAttr(op, "constraints", constraintsOf(statement));
  if (!statement->isPure)
    setUnitAttr(op, "has_side_effects");
  if (count <= 1)
    return resultsOf(arena, op);

  Values outputs = allocValues(arena, count);
  for (int64_t i = 0; i < count; i++) {
    outputs.at[i] = buildNamed(b, "llvm.extractvalue", statement->results.at[i],
                               VALUES(resultOf(op)));
    setIntsAttr(definingOp(outputs.at[i]), "position", &i, 1);
  }
  return outputs;
}

void buildPtx(Builder *b, const char *text, Values inputs) {
  Arena arena = {0};
  buildAsm(b, &(Asm){&arena, .operands = inputs}, "%s", text);
  arenaFree(&arena);
}

MlirValue buildPurePtx(Builder *b, MlirType result, Values inputs,
                       const char *format, ...) {
  Text text = {0};
  va_list arguments;
  va_start(arguments, format);
  textFormatList(&text, format, arguments);
  va_end(arguments);
  Arena arena = {0};
  Asm statement = {&arena, .operands = inputs, .isPure = true};
  asmOutputs(&statement, result, 1);
  MlirValue value = buildAsm(b, &statement, "%s", textString(&text)).at[0];
  textFree(&text);
  arenaFree(&arena);
  return value;
}

static void declare(Builder *b, const char *name, MlirType result,
                    Values arguments) {
  MlirBlock module =
      blockOf(enclosingOp(mlirBlockGetParentOperation(b->block), OpModule), 0);
  FOR_EACH_OP (op, module)
    if (stringAttrIs(op, "sym_name", name))
      return;
  enum { MaxArguments = 5 };
  MlirType types[MaxArguments];
  for (intptr_t i = 0; i < arguments.count; i++)
    types[i] = typeOf(arguments.at[i]);
  Builder start = builderAtStart(module, mlirLocationUnknownGet(b->context));
  MlirOperation function = buildOp(&start, "llvm.func", NO_VALUES, NULL, 0, 1);
  setStringAttr(function, "sym_name", name);
  setAttr(function, "function_type",
          mlirTypeAttrGet(
              mlirLLVMFunctionTypeGet(result, arguments.count, types, false)));
}

MlirValue buildCall(Builder *b, const char *name, MlirType result,
                    Values arguments) {
  declare(b, name, result, arguments);
  bool gives = !mlirTypeEqual(result, mlirLLVMVoidTypeGet(b->context));
  MlirOperation call = buildOp(b, "llvm.call", arguments, &result, gives, 0);
  setAttr(call, "callee",
          mlirFlatSymbolRefAttrGet(b->context, stringRef(name)));
  setSegments(call, (int32_t[]){arguments.count, 0}, 2);
  setAttr(call, "op_bundle_sizes", mlirDenseI32ArrayGet(b->context, 0, NULL));
  return gives ? resultOf(call) : NO_VALUE;
}

MlirValue buildBitcast(Builder *b, MlirValue value, MlirType type) {
  return mlirTypeEqual(typeOf(value), type)
             ? value
             : buildNamed(b, "llvm.bitcast", type, VALUES(value));
}

MlirValue fitBits(Builder *b, MlirValue value, MlirType type) {
  value =
      buildBitcast(b, value, intType(b->context, elementBits(typeOf(value))));
  return buildBitcast(b, buildResize(b, value, elementBits(type), false), type);
}

MlirValue buildUndefined(Builder *b, MlirType type) {
  return buildNamed(b, "llvm.mlir.undef", type, NO_VALUES);
}

MlirValue buildFma(Builder *b, MlirValue x, MlirValue y, MlirValue z) {
  return buildNamed(b, "llvm.intr.fma", typeOf(x), VALUES(x, y, z));
}

MlirValue buildAbs(Builder *b, MlirValue x) {
  return buildNamed(b, "llvm.intr.fabs", typeOf(x), VALUES(x));
}

static MlirType vectorType(int64_t count, MlirType element) {
  return count == 1 ? element : mlirVectorTypeGet(1, &count, element);
}

// The values side by side, lowest first, as one value of `type`.
static MlirValue concatenate(Builder *b, Values parts, MlirType type) {
  if (parts.count == 1)
    return buildBitcast(b, parts.at[0], type);
  MlirType vector = vectorType(parts.count, typeOf(parts.at[0]));
  MlirValue whole = buildUndefined(b, vector);
  for (intptr_t i = 0; i < parts.count; i++)
    whole = buildNamed(b, "llvm.insertelement", vector,
                       VALUES(whole, parts.at[i], buildI32(b, i)));
  return buildBitcast(b, whole, type);
}

static void split(Builder *b, Arena *arena, MlirValue whole, intptr_t count,
                  MlirType part, Values *parts) {
  whole = buildBitcast(b, whole, vectorType(count, part));
  for (intptr_t i = 0; i < count; i++)
    VEC_PUSH(arena, *parts,
             count == 1 ? whole
                        : buildNamed(b, "llvm.extractelement", part,
                                     VALUES(whole, buildI32(b, i))));
}

// Regroups the bytes of `from` into values of `type`.
static Values regroup(Builder *b, Arena *arena, Values from, MlirType type) {
  int fromBytes = elementBytes(typeOf(from.at[0])),
      toBytes = elementBytes(type);
  Values to = {0};
  for (intptr_t i = 0; i < from.count; i += maxInt(1, toBytes / fromBytes))
    if (fromBytes > toBytes)
      split(b, arena, from.at[i], fromBytes / toBytes, type, &to);
    else
      VEC_PUSH(arena, to,
               concatenate(b, sliceValues(from, i, toBytes / fromBytes), type));
  return to;
}

Values packWords(Builder *b, Arena *arena, Values elements) {
  MlirType element = typeOf(elements.at[0]);
  if (elementBits(element) == 1) {
    Values bytes = allocValues(arena, elements.count);
    for (intptr_t i = 0; i < elements.count; i++)
      bytes.at[i] = buildResize(b, elements.at[i], 8, false);
    elements = bytes;
  }
  int wordBytes = minInt(4, elements.count * elementBytes(element));
  return regroup(b, arena, elements, intType(b->context, 8 * wordBytes));
}

Values unpackWords(Builder *b, Arena *arena, Values words, MlirType element) {
  if (elementBits(element) != 1)
    return regroup(b, arena, words, element);
  Values bytes = regroup(b, arena, words, intType(b->context, 8));
  FOR_EACH (byte, bytes)
    *byte = buildCompare(b, CmpNe, *byte, buildZero(b, typeOf(*byte)));
  return bytes;
}

static MlirValue sharedPointer(Builder *b, MlirValue address, int64_t offset) {
  MlirType type = mlirLLVMPointerTypeGet(b->context, SharedSpace);
  MlirValue pointer = buildNamed(b, "llvm.inttoptr", type, VALUES(address));
  if (!offset)
    return pointer;
  MlirOperation step =
      buildOp(b, "llvm.getelementptr", VALUES(pointer), &type, 1, 0);
  setAttr(step, "elem_type", mlirTypeAttrGet(intType(b->context, 8)));
  setAttr(step, "rawConstantIndices",
          mlirDenseI32ArrayGet(b->context, 1, (int32_t[]){offset}));
  return resultOf(step);
}

Values buildSharedLoad(Builder *b, Arena *arena, MlirValue address,
                       int64_t offset, int bytes) {
  MlirType word = intType(b->context, 8 * minInt(bytes, 4));
  int count = maxInt(1, bytes / 4);
  MlirValue loaded = buildNamed(b, "llvm.load", vectorType(count, word),
                                VALUES(sharedPointer(b, address, offset)));
  setIntAttr(definingOp(loaded), "alignment", bytes);
  Values words = {0};
  split(b, arena, loaded, count, word, &words);
  return words;
}

void buildSharedStore(Builder *b, MlirValue address, int64_t offset,
                      Values words) {
  MlirType word = typeOf(words.at[0]);
  MlirValue whole = concatenate(b, words, vectorType(words.count, word));
  MlirOperation store =
      buildOp(b, "llvm.store", VALUES(whole, sharedPointer(b, address, offset)),
              NULL, 0, 0);
  setIntAttr(store, "alignment", words.count * elementBytes(word));
}

MlirValue buildVariable(Builder *b, MlirValue initial) {
  MlirValue variable =
      buildNamed(b, "llvm.alloca", mlirLLVMPointerTypeGet(b->context, 0),
                 VALUES(buildI32(b, 1)));
  setAttr(definingOp(variable), "elem_type", mlirTypeAttrGet(typeOf(initial)));
  writeVariable(b, variable, initial);
  return variable;
}

MlirValue readVariable(Builder *b, MlirValue variable, MlirType type) {
  return buildNamed(b, "llvm.load", type, VALUES(variable));
}

void writeVariable(Builder *b, MlirValue variable, MlirValue value) {
  buildOp(b, "llvm.store", VALUES(value, variable), NULL, 0, 0);
}

MlirValue buildLinearMap(Builder *b, MlirValue bits, const uint32_t *entries,
                         int count) {
  // Bits that move the same distance go together, in one mask and one shift.
  MlirValue result = buildI32(b, 0);
  for (int distance = -31; distance <= 31; distance++) {
    uint32_t mask = 0;
    for (int i = maxInt(0, -distance); i < count && i < 32 && i + distance < 32;
         i++)
      mask |= (entries[i] >> (i + distance) & 1) << i;
    if (mask)
      result = buildBinary(b, OpXorI, result,
                           buildBinaryInt(b, distance < 0 ? OpShrUI : OpShlI,
                                          buildBinaryInt(b, OpAndI, bits, mask),
                                          maxInt(distance, -distance)));
  }
  return result;
}

void keepRolled(MlirOperation loop) {
  setParsedAttr(loop, "loop_annotation",
                "#llvm.loop_annotation<unroll = <disable = true>>");
}

MlirValue buildSpecialRegister(Builder *b, const char *name) {
  char op[64];
  snprintf(op, sizeof(op), "nvvm.read.ptx.sreg.%s", name);
  return buildNamed(b, op, intType(b->context, 32), NO_VALUES);
}

MlirValue buildShuffle(Builder *b, const char *mode, MlirValue word,
                       MlirValue lane) {
  MlirValue result =
      buildNamed(b, "nvvm.shfl.sync", typeOf(word),
                 VALUES(buildI32(b, -1), word, lane,
                        buildI32(b, strcmp(mode, "up") ? 31 : 0)));
  char kind[32];
  snprintf(kind, sizeof(kind), "#nvvm<shfl_kind %s>", mode);
  setParsedAttr(definingOp(result), "kind", kind);
  return result;
}

MlirValue buildElect(Builder *b) {
  Arena arena = {0};
  Asm elect = {&arena};
  asmOutputs(&elect, intType(b->context, 1), 1);
  MlirValue isElected =
      buildAsm(b, &elect, "elect.sync _|$0, 0xffffffff;").at[0];
  arenaFree(&arena);
  return isElected;
}

void buildWarpSync(Builder *b) {
  buildOp(b, "nvvm.bar.warp.sync", VALUES(buildI32(b, -1)), NULL, 0, 0);
}

void buildProxyFence(Builder *b) {
  buildPtx(b, "fence.proxy.async.shared::cta;", NO_VALUES);
}
