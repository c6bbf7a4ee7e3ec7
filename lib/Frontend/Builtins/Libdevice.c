// Libdevice.c: libdevice's functions, under Triton's names for them, and the
// other arithmetic that has no operator.
#include "Builtins.h"

#include "tilec/Numeric/Libdevice.h"

#include <string.h>

static const char prefix[] = "libdevice.";

static Element elementOfLetter(char letter) {
  static const Element elements[] = {['f'] = ElementF32, ['d'] = ElementF64,
                                     ['i'] = ElementI32, ['l'] = ElementI64,
                                     ['u'] = ElementU32, ['w'] = ElementU64};
  return elements[(int)letter];
}

// What it costs to pass the value as this type; negative if it would lose bits.
static int conversionCost(Lowering *l, const Value *value, Element wanted) {
  Element given = ownElement(l, value);
  int width = elementWidth(wanted);
  if (isFloatElement(wanted))
    return given == ElementF64 && width < 64 && value->kind != ValueLiteral
               ? -1
               : width > elementWidth(given) && width == 64;
  if (isFloatElement(given))
    return -1;
  if (value->kind == ValueLiteral &&
      intervalHolds(elementInterval(wanted), value->interval))
    return 0;
  // The language's indices are i64, so a function may take their low bits.
  return (elementWidth(given) > width
              ? 8
              : 2 * (elementWidth(given) < width && width == 64)) +
         (isSignedElement(given) != isSignedElement(wanted));
}

static const LibdeviceFunction *chooseFunction(Lowering *l, const char *name,
                                               const Value *const *arguments) {
  const LibdeviceFunction *best = NULL;
  int least = INT32_MAX;
  for (const LibdeviceFunction *f = libdeviceFunctions; f->name; f++) {
    if (strcmp(f->name, name) != 0)
      continue;
    int total = 0;
    for (int i = 0; f->types[i + 1] && total < least; i++) {
      int cost =
          conversionCost(l, expectNumeric(l, arguments[i], "the argument"),
                         elementOfLetter(f->types[i + 1]));
      total = cost < 0 ? INT32_MAX : total + cost;
    }
    if (total < least) {
      least = total;
      best = f;
    }
  }
  if (!best)
    fail(l,
         "libdevice has no %s for arguments of these types; convert with "
         ".to(...)",
         name);
  return best;
}

static const Value *callLibdevice(Lowering *l, const char *name,
                                  const Value *const *arguments) {
  const LibdeviceFunction *function = chooseFunction(l, name, arguments);
  Items operands = {0};
  for (int i = 0; function->types[i + 1]; i++)
    VEC_PUSH(l->arena, operands,
             convert(l, arguments[i], elementOfLetter(function->types[i + 1])));
  Value *result = elementwise(l, opKindName(OpLibdevice),
                              elementOfLetter(function->types[0]), operands);
  setStringAttr(definingOp(result->ir), "symbol", function->symbol);
  return result;
}

static const Value *asConverted(Lowering *l, const Value *result) {
  return !l->language->types.libdeviceGivesSigned ? result
         : result->element == ElementU32 ? convert(l, result, ElementI32)
         : result->element == ElementU64 ? convert(l, result, ElementI64)
                                         : result;
}

static const Value *lowerLibdevice(Lowering *l, Arguments a) {
  const char *name = a.builtin->name + strlen(prefix);
  const Value *result = callLibdevice(l, name, a.at);
  // Triton gives these as bools.
  bool isTest = !strcmp(name, "finitef") || !strcmp(name, "isfinited");
  return isTest                             ? truth(l, result)
         : isFloatElement(a.at[0]->element) ? asConverted(l, result)
                                            : result;
}

// `opName` holds the letters of the result's type and the argument's.
static const Value *lowerBits(Lowering *l, Arguments a) {
  const Value *x = convert(l, expectNumeric(l, a.at[0], "the argument"),
                           elementOfLetter(a.builtin->opName[1]));
  return asConverted(l, bitcast(l, x, elementOfLetter(a.builtin->opName[0])));
}

// `opName` is "high" or "low".
static const Value *lowerHalf(Lowering *l, Arguments a) {
  const Value *x =
      convert(l, expectNumeric(l, a.at[0], "the argument"), ElementF64);
  return convert(l,
                 binaryInt(l, OperatorShiftRight, bitcast(l, x, ElementI64),
                           *a.builtin->opName == 'h' ? 32 : 0),
                 ElementI32);
}

static const Value *lowerHalves(Lowering *l, Arguments a) {
  const Value *halves[2];
  for (int i = 0; i < 2; i++)
    halves[i] = convert(
        l, convert(l, expectInteger(l, a.at[i], "the argument"), ElementU32),
        ElementU64);
  return bitcast(l,
                 binary(l, OperatorBitOr,
                        binaryInt(l, OperatorShiftLeft, halves[0], 32),
                        halves[1]),
                 ElementF64);
}

const Value *unsignedHighProduct(Lowering *l, const Value *x, const Value *y) {
  Element element = commonElement(l, x, y);
  if (elementWidth(element) != 32 && elementWidth(element) != 64)
    fail(l, "umulhi needs integers of 32 or 64 bits, but got %s and %s",
         describe(l, x), describe(l, y));
  if (elementWidth(element) == 64)
    return convert(
        l,
        callLibdevice(
            l, "mulhi",
            ITEMS(convert(l, x, ElementU64), convert(l, y, ElementU64)).at),
        element);
  x = convert(l, convert(l, x, ElementU32), ElementU64);
  y = convert(l, convert(l, y, ElementU32), ElementU64);
  return convert(
      l,
      binaryInt(l, OperatorShiftRight, binary(l, OperatorMultiply, x, y), 32),
      element);
}

static const Value *lowerHighProduct(Lowering *l, Arguments a) {
  expectInteger(l, a.at[0], "an argument of umulhi");
  return unsignedHighProduct(
      l, a.at[0], expectInteger(l, a.at[1], "an argument of umulhi"));
}

static const Value *lowerExactDivision(Lowering *l, Arguments a) {
  return callLibdevice(l, "div_rn", a.at);
}

static const Value *lowerExactRoot(Lowering *l, Arguments a) {
  return callLibdevice(l, "sqrt_rn", a.at);
}

static const Value *lowerDivision(Lowering *l, Arguments a) {
  return expectConstantBool(l, a.at[2], "ieee_rounding")
             ? lowerExactDivision(l, a)
             : binary(l, OperatorDivide, a.at[0], a.at[1]);
}

// Renumbers a matrix's positions to run down groups of rows, a column at a
// time.
static const Value *lowerSwizzle(Lowering *l, Arguments a) {
  for (int i = 0; i < 5; i++)
    expectInteger(l, a.at[i], "an argument of swizzle2d");
  const Value *rows = a.at[2], *columns = a.at[3], *height = a.at[4];
  const Value *place = binary(
      l, OperatorAdd, binary(l, OperatorMultiply, a.at[0], columns), a.at[1]);
  const Value *area = binary(l, OperatorMultiply, height, columns);
  const Value *top = binary(l, OperatorMultiply,
                            binary(l, OperatorQuotient, place, area), height);
  height = binary(l, OperatorMinimum, binary(l, OperatorSubtract, rows, top),
                  height);
  place = binary(l, OperatorRemainder, place, area);
  const Value *row =
      binary(l, OperatorAdd, top, binary(l, OperatorRemainder, place, height));
  return tupleOf(l, ITEMS(row, binary(l, OperatorQuotient, place, height)));
}

const Builtin *libdeviceNamed(Lowering *l, const char *name) {
  const Builtin *builtin =
      findIn(libdeviceBuiltins, arenaFormat(l->arena, "%s%s", prefix, name));
  if (builtin || (builtin = findIn(mathBuiltins, name)))
    return builtin;
  Suggestion suggestion = {name};
  for (const LibdeviceFunction *f = libdeviceFunctions; f->name; f++)
    suggest(&suggestion, f->name);
  fail(l, "libdevice has no function '%s'%s", name,
       suggestionText(l, &suggestion));
}

const Builtin libdeviceBuiltins[] = {
#define NAMED(name, parameters)                                                \
  {"libdevice." #name, parameters, lowerLibdevice},
#define FUNCTION(name, symbol, types, rounding, value)
#include "tilec/Numeric/Libdevice.def"
    {"libdevice.int_as_float", "x", lowerBits, 0, "fi"},
    {"libdevice.uint_as_float", "x", lowerBits, 0, "fu"},
    {"libdevice.float_as_int", "x", lowerBits, 0, "if"},
    {"libdevice.float_as_uint", "x", lowerBits, 0, "uf"},
    {"libdevice.longlong_as_double", "x", lowerBits, 0, "dl"},
    {"libdevice.double_as_longlong", "x", lowerBits, 0, "ld"},
    {"libdevice.double2hiint", "x", lowerHalf, 0, "high"},
    {"libdevice.double2loint", "x", lowerHalf, 0, "low"},
    {"libdevice.hiloint2double", "high, low", lowerHalves},
    {"umulhi", "x, y", lowerHighProduct},
    {"div_rn", "x, y", lowerExactDivision},
    {"sqrt_rn", "x", lowerExactRoot, IsMethod},
    {"fdiv", "x, y, ieee_rounding=False", lowerDivision},
    {"swizzle2d", "i, j, size_i, size_j, size_g", lowerSwizzle},
    {NULL},
};
