// HostValues.c: turn scalar integer ops back into launch expressions.
//
//   %0 = tile.dim %x, 1                  let $n0 = N - 2
//   %1 = arith.subi %0, %c2         ->   let $n1 = max($n0, 0)
//   %2 = arith.maxsi %1, %c0
//
// The host has only 64 bits, so a narrower integer is kept sign-extended, and a
// bool as 0 or 1.

#include "tilec/Dialect/HostValues.h"

#include "tilec/Dialect/Access.h"

#include <inttypes.h>
#include <string.h>

static const char *number(Arena *arena, int64_t value) {
  return value == INT64_MIN
             ? arenaFormat(arena, "(%" PRId64 " - 1)", value + 1)
             : arenaFormat(arena, value < 0 ? "(%" PRId64 ")" : "%" PRId64,
                           value);
}

static const char *zeroExtended(Arena *arena, const char *text, int bits) {
  return bits == 64 ? text
                    : arenaFormat(arena, "((%s) & %" PRId64 ")", text,
                                  ((int64_t)1 << bits) - 1);
}

// The host's operators are signed. Where all 64 bits count, a shift by a
// negative number rules the variant out.
static const char *unsignedOperand(Arena *arena, const char *text, int bits) {
  return bits == 64 ? arenaFormat(arena, "(%s >> min(%s, 0))", text, text)
                    : zeroExtended(arena, text, bits);
}

static const char *wrapped(Arena *arena, const char *text, int bits) {
  text = zeroExtended(arena, text, bits);
  if (bits == 1 || bits == 64)
    return text;
  int64_t sign = (int64_t)1 << (bits - 1);
  return arenaFormat(arena, "(%s ^ %" PRId64 ") - %" PRId64, text, sign, sign);
}

static const char *comparison(Arena *arena, MlirOperation op, const char *x,
                              const char *y) {
  static const char *const signs[] = {"==", "!=", "<",  "<=", ">",
                                      ">=", "<",  "<=", ">",  ">="};
  IntPredicate predicate = getIntAttr(op, "predicate", 0);
  if (predicate < CmpUlt)
    return arenaFormat(arena, "%s %s %s", x, signs[predicate], y);
  const char *top = number(arena, INT64_MIN);
  return arenaFormat(arena, "(%s ^ %s) %s (%s ^ %s)", x, top, signs[predicate],
                     y, top);
}

static const char *expressionOfOp(Arena *arena, MlirOperation op,
                                  const char *const in[3]) {
  static const struct {
    const char *before, *between;
    bool isUnsigned;
  } binary[OpKindCount] = {
      [OpAddI] = {"", " + "},          [OpSubI] = {"", " - "},
      [OpMulI] = {"", " * "},          [OpAndI] = {"", " & "},
      [OpOrI] = {"", " | "},           [OpXorI] = {"", " ^ "},
      [OpShlI] = {"", " << "},         [OpDivSI] = {"", " // "},
      [OpDivUI] = {"", " // ", true},  [OpRemSI] = {"", " % "},
      [OpRemUI] = {"", " % ", true},   [OpShrSI] = {"", " >> "},
      [OpShrUI] = {"", " >> ", true},  [OpMaxSI] = {"max", ", "},
      [OpMaxUI] = {"max", ", ", true}, [OpMinSI] = {"min", ", "},
      [OpMinUI] = {"min", ", ", true}};
  OpKind kind = opKind(op);
  int bits = elementBits(typeOf(operandOf(op, 0)));
  switch (kind) {
  case OpExtSI:
    return bits == 1 ? arenaFormat(arena, "-%s", in[0]) : in[0];
  case OpExtUI:
    return zeroExtended(arena, in[0], bits);
  case OpTruncI:
    return in[0];
  case OpAbsI:
    return arenaFormat(arena, "max(%s, -%s)", in[0], in[0]);
  case OpCmpI:
    return comparison(arena, op, in[0], in[1]);
  case OpSelect:
    return arenaFormat(arena, "%s if %s else %s", in[1], in[0], in[2]);
  default:
    if (!binary[kind].between)
      return NULL;
    const char *x = in[0], *y = in[1];
    if (binary[kind].isUnsigned) {
      x = unsignedOperand(arena, x, bits);
      y = unsignedOperand(arena, y, bits);
    }
    return arenaFormat(arena, "%s(%s%s%s)", binary[kind].before, x,
                       binary[kind].between, y);
  }
}

static bool isParameter(MlirValue value) {
  return mlirValueIsABlockArgument(value) &&
         opKind(mlirBlockGetParentOperation(
             mlirBlockArgumentGetOwner(value))) == OpFunc;
}

static bool followsFromParameters(Map *proven, MlirValue value) {
  MlirOperation op = definingOp(value);
  OpKind kind = opKind(op);
  if (!mlirTypeIsAInteger(typeOf(value)))
    return false;
  if (isParameter(value) || kind == OpConstant || kind == OpNumPrograms ||
      kind == OpLaunchValue || mapGet(proven, value.ptr))
    return true;
  if (kind == OpDim)
    return isViewParameter(operandOf(op, 0));
  if (!op.ptr || !isElementwise(op) || !mlirOperationGetNumOperands(op) ||
      !expressionOfOp(proven->arena, op, (const char *[]){"", "", ""}))
    return false;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (!followsFromParameters(proven, operandOf(op, i)))
      return false;
  mapValue(proven, value, value);
  return true;
}

bool isHostValue(MlirValue value) {
  Arena arena = {0};
  bool follows = followsFromParameters(&(Map){&arena}, value);
  arenaFree(&arena);
  return follows;
}

const char *nameExpression(Arena *arena, MlirOperation kernel,
                           const char *text) {
  static const char prefix[] = "let $n";
  MlirAttribute lines = getAttr(kernel, AttrLaunch);
  int count = 0;
  const char *line;
  for (intptr_t i = 0; (line = stringAt(lines, i)); i++) {
    if (strncmp(line, prefix, strlen(prefix)) != 0)
      continue;
    const char *name = strchr(line, '$'), *end = strstr(line, " = ");
    if (end && !strcmp(end + strlen(" = "), text))
      return arenaString(arena, name, end - name);
    count++;
  }
  addLaunchLine(kernel, "%s%d = %s", prefix, count, text);
  return arenaFormat(arena, "$n%d", count);
}

// The host holds an unsigned parameter zero-extended.
static bool isDeclaredSigned(Arena *arena, MlirOperation kernel,
                             const char *name) {
  const char *start = arenaFormat(arena, "scalar %s i", name), *line;
  for (intptr_t i = 0; (line = stringAt(getAttr(kernel, AttrKernel), i)); i++)
    if (!strncmp(line, start, strlen(start)))
      return true;
  return false;
}

static const char *expressionOf(Map *names, MlirOperation kernel,
                                MlirValue value) {
  Arena *arena = names->arena;
  MlirOperation op = definingOp(value);
  int64_t constant;
  if (constantInt(value, &constant))
    return number(arena, constant);
  if (opKind(op) == OpDim)
    return sizeExpression(arena, operandOf(op, 0), getIntAttr(op, "axis", 0));
  if (opKind(op) == OpNumPrograms)
    return arenaFormat(arena, "$grid%d", (int)getIntAttr(op, "axis", 0));
  if (opKind(op) == OpExtSI && elementBits(typeOf(operandOf(op, 0))) > 1)
    return expressionOf(names, kernel, operandOf(op, 0));
  const char *text = mapGet(names, value.ptr);
  if (text)
    return text;

  if (!op.ptr) {
    text = parameterName(arena, value);
    if (isDeclaredSigned(arena, kernel, text))
      return text;
  } else if (opKind(op) == OpLaunchValue) {
    text = getStringAttr(op, "expression");
  } else {
    const char *in[3] = {0};
    for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
      in[i] = expressionOf(names, kernel, operandOf(op, i));
    text = expressionOfOp(arena, op, in);
  }
  text = nameExpression(arena, kernel,
                        wrapped(arena, text, elementBits(typeOf(value))));
  mapSet(names, value.ptr, text);
  return text;
}

const char *hostExpression(Map *names, MlirOperation kernel, MlirValue value) {
  return isHostValue(value) ? expressionOf(names, kernel, value) : NULL;
}

bool isMappable(MlirValue view) {
  if (definingKind(view) != OpMakeView)
    return false;
  MadeView made = madeViewOf(definingOp(view));
  int64_t last;
  return made.rank == 2 && isParameter(made.pointer) &&
         isHostValue(made.stride[0]) && constantInt(made.stride[1], &last) &&
         last == 1;
}
