#include "tilec/Frontend/Configuration.h"

static Formula isWithinSizes(MlirContext context, SizeRanges ranges) {
  Formula all = numberFormula(context, 1);
  FOR_EACH (range, ranges) {
    Formula size = nameFormula(context, range->dimension);
    all = both(all, range->least == range->most
                        ? equals(size, range->least)
                        : both(atLeast(size, range->least),
                               atMost(size, range->most)));
  }
  return all;
}

Formula isTunedCall(MlirContext context, const Configuration *tuned) {
  Formula any = numberFormula(context, !tuned->sizes.count);
  FOR_EACH (ranges, tuned->sizes)
    any = either(any, isWithinSizes(context, *ranges));
  return any;
}
