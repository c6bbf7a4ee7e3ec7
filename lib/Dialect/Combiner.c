#include "tilec/Dialect/Combiner.h"

#include <math.h>
#include <string.h>

OpKind combinerOf(MlirOperation reduce) {
  static const OpKind kinds[] = {OpAddF, OpMulF,  OpMaxNumF, OpMinNumF, OpAddI,
                                 OpMulI, OpMaxSI, OpMinSI,   OpMaxUI,   OpMinUI,
                                 OpAndI, OpOrI,   OpXorI};
  for (intptr_t i = 0; i < COUNT_OF(kinds); i++)
    if (stringAttrIs(reduce, "combiner", strchr(opKindName(kinds[i]), '.') + 1))
      return kinds[i];
  return OpOther;
}

bool combinesFloats(OpKind combiner) {
  return combiner == OpAddF || combiner == OpMulF || combiner == OpMaxNumF ||
         combiner == OpMinNumF;
}

MlirValue buildIdentity(Builder *b, OpKind combiner, MlirType type) {
  int64_t largest = (int64_t)(((uint64_t)1 << (elementBits(type) - 1)) - 1);
  switch (combiner) {
  case OpAddF:
    return buildFloat(b, type, -0.0);
  case OpMulF:
    return buildFloat(b, type, 1);
  case OpMaxNumF:
  case OpMinNumF:
    // An infinity would hide a row that holds only NaN.
    return buildFloat(b, type, NAN);
  case OpMulI:
    return buildInt(b, type, 1);
  case OpMaxSI:
    return buildInt(b, type, ~largest);
  case OpMinSI:
    return buildInt(b, type, largest);
  case OpMinUI:
  case OpAndI:
    return buildInt(b, type, -1);
  default:
    return buildInt(b, type, 0);
  }
}
