// VerifyBuiltins.c: the rules of atomics, scans, inline PTX and the other ops
// that each stand for one family of built-ins.

#include "Rules.h"

#include "tilec/Dialect/InlinePtx.h"
#include "tilec/Dialect/Sorting.h"
#include "tilec/IR/Diagnostics.h"
#include "tilec/Numeric/Libdevice.h"
#include "tilec/Support/Bits.h"
#include "tilec/Support/Print.h"

#include <string.h>

// The attribute, if the op has it, must be among `words`.
static bool verifyWord(MlirOperation op, const char *name, const char *words) {
  const char *word = getStringAttr(op, name);
  for (const char *at = words; word && *at; at += strspn(at, ", ")) {
    size_t length = strcspn(at, ",");
    if (strlen(word) == length && !strncmp(at, word, length))
      return true;
    at += length;
  }
  return !hasAttr(op, name) ||
         opError(op, "this %s's %s must be one of %s, but got '%s'",
                 shortName(op), name, words, word ? word : "");
}

bool verifyCacheHints(MlirOperation op) {
  return verifyWord(op, "cache",
                    opKind(op) == OpLoad ? "ca, cg, cv" : "wb, cg, cs, wt") &&
         verifyWord(op, "eviction", "evict_first, evict_last");
}

bool verifyAtomic(MlirOperation op, const Access *access) {
  if (!verifyWord(op, "update",
                  isFloat(access->type)
                      ? "addf, maxf, minf, exchange, cas, load"
                      : "addi, maxsi, minsi, maxui, minui, andi, ori, xori, "
                        "exchange, cas, load") ||
      !verifyWord(op, "order", "relaxed, acquire, release, acq_rel") ||
      !verifyWord(op, "scope", "cta, gpu, sys"))
    return false;
  if ((elementBits(access->type) == 1 || isFloat8(access->type)) &&
      !isUpdate(access, "load"))
    return opError(op, "atomics cannot update i1 or 8-bit floats");
  MlirValue expected = access->expected;
  return (isUpdate(access, "cas")
              ? expected.ptr && mlirTypeEqual(typeOf(expected), access->type)
              : !expected.ptr) ||
         opError(op, "cas, and no other update, needs `expected`, of the "
                     "value's type");
}

static bool verifyOperandsAlike(MlirOperation op, MlirType model) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirType type = typeOf(operandOf(op, i));
    if (!verifyShape(op, "operands", type, shapeOf(model)))
      return false;
    if (!mlirTypeEqual(withElement(type, elementType(model)), model))
      return opError(op, "%s needs operands of one layout", shortName(op));
  }
  return true;
}

static bool verifyRegion(MlirOperation op, intptr_t count) {
  MlirBlock region = blockOf(op, 0);
  MlirOperation end = mlirBlockGetTerminator(region);
  bool fits = mlirBlockGetNumArguments(region) == 2 * count &&
              opKind(end) == OpCombined &&
              mlirOperationGetNumOperands(end) == count;
  for (intptr_t i = 0; fits && i < 2 * count; i++) {
    MlirType element = elementType(typeOf(operandOf(op, i % count)));
    fits = mlirTypeEqual(typeOf(mlirBlockGetArgument(region, i)), element) &&
           mlirTypeEqual(typeOf(operandOf(end, i % count)), element) &&
           mlirTypeEqual(
               elementType(typeOf(mlirOperationGetResult(op, i % count))),
               element);
  }
  if (!fits)
    return opError(op,
                   "%s needs a region that takes two elements of each source "
                   "and gives one, and results of the same types",
                   shortName(op));
  FOR_EACH_OP (inner, region)
    if (!sameOp(inner, end) &&
        (!(isElementwise(inner) || opKind(inner) == OpConstant) ||
         !isEffectFree(inner) || mlirOperationGetNumResults(inner) != 1 ||
         isTile(typeOf(resultOf(inner)))))
      return opError(inner, "the region of %s only computes with scalars",
                     shortName(op));
  return true;
}

bool verifyCombining(MlirOperation op) {
  intptr_t count = mlirOperationGetNumOperands(op);
  if (!count || mlirOperationGetNumResults(op) != count)
    return opError(op, "%s needs sources, and a result for each",
                   shortName(op));
  MlirType source = typeOf(operandOf(op, 0));
  Shape shape = shapeOf(source);
  if (!verifyAxis(op, shape.rank) || !verifyOperandsAlike(op, source))
    return false;
  if (opKind(op) == OpFold)
    shape = dropAxis(shape, getIntAttr(op, "axis", 0));
  for (intptr_t i = 0; i < count; i++) {
    MlirType result = typeOf(mlirOperationGetResult(op, i));
    if (!verifyShape(op, "results", result, shape) ||
        (isTile(result) && !verifyLayouts(op, source, result)))
      return false;
  }
  return verifyRegion(op, count);
}

bool verifySwap(MlirOperation op) {
  Shape shape = valueShape(resultOf(op));
  if (!verifyAxis(op, shape.rank))
    return false;
  int64_t length = shape.dim[getIntAttr(op, "axis", 0)];
  int64_t bits = getIntAttr(op, "bits", 0);
  return (length != DYNAMIC_SIZE && bits > 0 &&
          bits < ceilPowerOfTwo(length)) ||
         opError(op, "swap needs an axis of fixed length, and some of the bits "
                     "of its places");
}

bool verifyTopK(MlirOperation op) {
  MlirType source = typeOf(operandOf(op, 0)), result = typeOf(resultOf(op));
  Shape shape = shapeOf(result), whole = shapeOf(source);
  if (!verifyAxis(op, shape.rank))
    return false;
  int axis = getIntAttr(op, "axis", 0);
  int64_t k = shape.dim[axis];
  shape.dim[axis] = whole.dim[axis];
  if (!isInteger(source) || elementBits(source) < 32 ||
      !mlirTypeEqual(elementType(source), elementType(result)))
    return opError(op, "topk needs i32 or i64, and gives the same");
  return (sameShape(shape, whole) && shape.rank < MaxRank &&
          !dynamicAxisCount(shapeOf(result)) && isPowerOfTwo(k) &&
          k <= LongestTopK &&
          (whole.dim[axis] == DYNAMIC_SIZE || k <= whole.dim[axis])) ||
         opError(op,
                 "topk needs a result of fixed size, which cuts the source's "
                 "axis to a power of two, up to %d",
                 LongestTopK);
}

static bool isLineOfWords(MlirValue tile) {
  Shape shape = valueShape(tile);
  return shape.rank == 1 && !dynamicAxisCount(shape) &&
         isInteger(typeOf(tile)) && elementBits(typeOf(tile)) == 32;
}

bool verifyLibdevice(MlirOperation op) {
  const char *symbol = getStringAttr(op, "symbol");
  const LibdeviceFunction *function = findLibdevice(symbol);
  if (!function)
    return opError(op, "libdevice has no function '%s' here", symbol);
  intptr_t count = mlirOperationGetNumOperands(op);
  bool fits = (intptr_t)strlen(function->types) == count + 1;
  for (intptr_t i = 0; fits && i <= count; i++) {
    HostType wanted = libdeviceType(function->types[i]);
    MlirType type = typeOf(i ? operandOf(op, i - 1) : resultOf(op));
    fits = isFloat(type) == (wanted.kind == HostFloat) &&
           elementBits(type) == 8 * wanted.bytes;
  }
  return fits ? verifyOperandsAlike(op, typeOf(resultOf(op)))
              : opError(op, "these are not the types of '%s'", symbol);
}

bool verifyPtx(MlirOperation op) {
  int64_t pack = getIntAttr(op, "pack", 1);
  if (!mlirOperationGetNumResults(op))
    return opError(op, "inline PTX needs a result");
  if (!isPowerOfTwo(pack) || pack > MaxPack)
    return opError(op, "pack must be a power of two up to %d", MaxPack);
  MlirType model = typeOf(resultOf(op)), types[MaxPtxRegisters];
  for (intptr_t i = 1; i < mlirOperationGetNumResults(op); i++)
    if (!verifyAlike(op, "results", typeOf(mlirOperationGetResult(op, i)),
                     model))
      return false;
  return verifyOperandsAlike(op, model) && readPtxRegisters(op, types);
}

bool verifyHistogram(MlirOperation op) {
  return (isLineOfWords(operandOf(op, 0)) && isLineOfWords(resultOf(op))) ||
         opError(op, "histogram needs 1-D tiles of i32, of fixed lengths");
}

bool verifyPrint(MlirOperation op) {
  return countPrinted(getStringAttr(op, "format")) ==
             mlirOperationGetNumOperands(op) ||
         opError(op, "print needs a valid format, and a value for each of "
                     "its directives");
}
