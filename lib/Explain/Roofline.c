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
  const double *operations = roofline->tally.operations;
  // A CPU computes in f32, or in f64 at half the speed.
  if (roofline->cpuPeak > 0)
    return (totalOperations(roofline) + operations[WorkPlain64] +
            operations[WorkMatmul64]) /
           roofline->cpuPeak;
  const Target *target = targetForGpu(card->capability);
  if (target->capability != card->capability)
    return 0;
  const Peaks *peaks = &target->peaks;
  const double rates[WorkKindCount] = {
      [WorkPlain] = peaks->f32,           [WorkPlain64] = peaks->f64,
      [WorkMatmul8] = peaks->matmul8,     [WorkMatmul16] = peaks->matmul16,
      [WorkMatmul32] = peaks->matmulTf32, [WorkMatmul64] = peaks->matmulF64};
  // Tensor cores and the other units work side by side.
  double clocks[2] = {0};
  for (int kind = 0; kind < WorkKindCount; kind++)
    clocks[kind >= WorkMatmul8] += operations[kind] / rates[kind];
  return fmax(clocks[0], clocks[1]) / (card->multiprocessors * card->hertz);
}
