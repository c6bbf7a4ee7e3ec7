// Assembly.c: inline PTX.
#include "Builtins.h"

#include "tilec/Dialect/InlinePtx.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *withLiteral(Lowering *l, const char *text, long number,
                               int64_t value) {
  Text out = {0};
  for (const char *sign; (sign = strchr(text, '$'));) {
    bool isBraced = sign[1] == '{';
    char *end = NULL;
    if (isdigit((unsigned char)sign[1 + isBraced]) &&
        strtol(sign + 1 + isBraced, &end, 10) == number &&
        (!isBraced || *end == '}')) {
      textFormat(&out, "%.*s%" PRId64, (int)(sign - text), text, value);
      text = end + isBraced;
    } else {
      textAppend(&out, text, sign - text + 1 + (sign[1] == '$'));
      text = sign + 1 + (sign[1] == '$');
    }
  }
  textAppend(&out, text, strlen(text));
  return textToArena(&out, l->arena);
}

// Writes into the text each argument whose constraint is 'n' or 'i'. It keeps a
// register, which nothing reads, so that the other operands keep their numbers.
static void setPtx(Lowering *l, MlirOperation op, const char *text,
                   const char *given, Items arguments) {
  char *constraints = arenaFormat(l->arena, "%s", given), *at = constraints;
  intptr_t results = mlirOperationGetNumResults(op);
  int64_t pack = getIntAttr(op, "pack", 1);
  long number = 0;
  for (intptr_t i = -results; i < arguments.count; i++) {
    MlirValue tile =
        i < 0 ? mlirOperationGetResult(op, results + i) : operandOf(op, i);
    for (int64_t done = 0; done < pack && *at;
         done += elementsPerRegister(op, typeOf(tile)), number++) {
      at += strspn(at, ", \t\n");
      if (i >= 0 && (*at == 'n' || *at == 'i')) {
        text = withLiteral(
            l, text, number,
            expectConstantInt(l, arguments.at[i], "an immediate operand"));
        *at = 'l';
      }
      at += strcspn(at, ",");
    }
  }
  setStringAttr(op, "text", text);
  setStringAttr(op, "constraints", constraints);
}

static const Value *lowerAsm(Lowering *l, Arguments a) {
  const char *text = expectString(l, a.at[0], "asm");
  const char *constraints = expectString(l, a.at[1], "constraints");
  Items inputs = {0}, dtypes = itemsOrOne(l, a.at[3]), results = {0};
  if (dtypes.count < 1)
    fail(l, "inline PTX needs a result, so dtype cannot be empty");
  Items arguments = itemsOrOne(l, a.at[2]);
  FOR_EACH (input, arguments)
    VEC_PUSH(l->arena, inputs,
             (*input)->kind == ValuePointer ? pointerAsInteger(l, *input)
                                            : *input);
  inputs = broadcastTogether(l, inputs, "an argument");
  Axes axes = inputs.count ? inputs.at[0]->axes : (Axes){0};
  Values operands = {0};
  FOR_EACH (input, inputs)
    VEC_PUSH(l->arena, operands, (*input)->ir);
  MlirType *types = ARENA_ARRAY(l->arena, MlirType, dtypes.count);
  for (intptr_t i = 0; i < dtypes.count; i++)
    types[i] = tileIrType(l, expectType(l, dtypes.at[i], "dtype"), axes);
  OpKind kind = expectConstantBool(l, truth(l, a.at[4]), "is_pure")
                    ? OpAsm
                    : OpVolatileAsm;
  int64_t pack = expectConstantInt(l, a.at[5], "pack");
  MlirOperation op =
      buildOp(builder(l), opKindName(kind), operands, types, dtypes.count, 0);
  setIntAttr(op, "pack", pack);
  setPtx(l, op, text, constraints, arguments);
  // The dialect has the rules for the constraints, and reports at this line.
  if (!l->trialDepth && !verifyTileOp(op))
    longjmp(l->failure, 1);
  if (!l->trialDepth && strchr(text, '[')) {
    l->kernel.anywhere.isRead = true;
    l->kernel.anywhere.isWritten |= kind == OpVolatileAsm;
  }
  for (intptr_t i = 0; i < dtypes.count; i++)
    VEC_PUSH(l->arena, results,
             tileValue(l, mlirOperationGetResult(op, i), dtypes.at[i]->element,
                       axes));
  return a.at[3]->kind == ValueTuple ? tupleOf(l, results) : results.at[0];
}

const Builtin assemblyBuiltins[] = {
    {"inline_asm_elementwise", "asm, constraints, args, dtype, is_pure, pack",
     lowerAsm},
    {NULL},
};
