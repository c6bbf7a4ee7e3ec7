#include "tilec/Explain/Roofline.h"

#include <math.h>

double totalOperations(const Roofline *roofline) {
  double total = 0;
  for (int kind = 0; kind < WorkKindCount; kind++)
    total += roofline->tally.operations[kind];
  return total;
}

double memorySeconds(const Roofline *roofline) {
  return roofline->tally.bytes / roofline->card.bytesPerSecond;
}

double arithmeticSeconds(const Roofline *roofline) {
  const Card *card = &roofline->card;
  const Target *target = targetForGpu(card->capability);
  if (target->capability != card->capability)
    return 0;
  const Peaks *peaks = &target->peaks;
  const double rates[WorkKindCount] = {[WorkPlain] = peaks->f32,
                                       [WorkPlain64] = peaks->f64,
                                       [WorkProduct8] = peaks->product8,
                                       [WorkProduct16] = peaks->product16,
                                       [WorkProduct32] = peaks->productTf32,
                                       [WorkProduct64] = peaks->productF64};
  // Tensor cores and the other units work side by side.
  double clocks[2] = {0};
  for (int kind = 0; kind < WorkKindCount; kind++)
    clocks[kind >= WorkProduct8] +=
        roofline->tally.operations[kind] / rates[kind];
  return fmax(clocks[0], clocks[1]) / (card->multiprocessors * card->hertz);
}
