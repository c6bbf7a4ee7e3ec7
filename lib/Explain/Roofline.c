#include "tilec/Explain/Roofline.h"

#include <math.h>

const Card *usualCard(int capability) {
  static const Card hopper = {"H100 SXM", 90, 132, 1.83e9, 3.35e12, 50 << 20};
  static const Card ampere = {"A100 SXM", 80, 108, 1.41e9, 2.039e12, 40 << 20};
  return capability >= 90 ? &hopper : &ampere;
}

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
  // An A100 multiprocessor's operations in a clock. Hopper's are twice these.
  static const double rates[WorkKindCount] = {
      [WorkPlain] = 128,      [WorkPlain64] = 64,     [WorkProduct8] = 4096,
      [WorkProduct16] = 2048, [WorkProduct32] = 1024, [WorkProduct64] = 128};
  const Card *card = &roofline->card;
  if (card->capability != 80 && card->capability != 90)
    return 0;
  // Tensor cores and the other units work side by side.
  double clocks[2] = {0};
  for (int kind = 0; kind < WorkKindCount; kind++)
    clocks[kind >= WorkProduct8] +=
        roofline->tally.operations[kind] / rates[kind];
  return fmax(clocks[0], clocks[1]) / (card->capability == 90 ? 2 : 1) /
         (card->multiprocessors * card->hertz);
}
