#include "Sums.h"
#include "Rows/Lengths.h"

#include "tilec/Dialect/Combiner.h"
#include "tilec/Support/Hash.h"

#include <string.h>

bool rounds(MlirOperation op) {
  static const bool isExact[OpKindCount] = {
      [OpNegF] = true,    [OpAbsF] = true,   [OpMaxNumF] = true,
      [OpMinNumF] = true, [OpSelect] = true, [OpBitcast] = true};
  return isElementwise(op) && isFloat(typeOf(resultOf(op))) &&
         opKind(op) != OpCast && !isExact[opKind(op)];
}

bool isOrderedSum(MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind == OpReduce)
    return combinerOf(op) == OpAddF || combinerOf(op) == OpMulF;
  if (hasCombinerRegion(kind))
    FOR_EACH_OP (step, blockOf(op, 0))
      if (rounds(step))
        return true;
  return kind == OpDot && isFloat(typeOf(resultOf(op)));
}

bool hasOrderedSum(Arena *arena, MlirOperation root) {
  Ops ops = nestedOps(arena, root);
  FOR_EACH (op, ops)
    if (isOrderedSum(*op) ||
        (hasTrait(opKind(*op), TraitLoops) && takesFloats(*op)))
      return true;
  return false;
}

bool takesFloats(MlirOperation op) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirType type = typeOf(operandOf(op, i));
    if (isTile(type) ? isFloat(type) : mlirTypeIsAFloat(type))
      return true;
  }
  return false;
}

bool sumsLongAxis(Pass *pass, MlirOperation kernel) {
  Lengths lengths;
  if (cpuOf(kernel) || !findLengths(pass, kernel, &lengths))
    return false;
  FOR_EACH (op, lengths.ops)
    if (isOrderedSum(*op) &&
        (reducesLongAxis(&lengths, *op) || combinesLongAxis(&lengths, *op)))
      return true;
  return false;
}

Digest mix(Digest digest, int64_t number) {
  digest = (digest * 0x9e3779b97f4a7c15 + number + 1) * 0xbf58476d1ce4e5b9;
  return digest ^ digest >> 31;
}

Digest mixText(Digest digest, const char *text) {
  return mix(digest, text ? (int64_t)hashBytes(text, strlen(text)) : 0);
}

Digest digestAt(const char *name, MlirOperation op) {
  SourcePlace place = placeOf(mlirOperationGetLocation(op));
  return mix(mixText(mixText(place.line, place.file), name), place.column);
}

void noteOrder(MlirOperation kernel, Digest digest) {
  setIntAttr(kernel, AttrSumOrder,
             (int64_t)(getIntAttr(kernel, AttrSumOrder, 0) + digest));
}
