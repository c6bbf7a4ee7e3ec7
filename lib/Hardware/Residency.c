#include "tilec/Hardware/Residency.h"

#include "tilec/Support/Arena.h"
#include "tilec/Support/Bits.h"

Residency residencyOf(const Target *target, int threads, int registers,
                      int64_t sharedBytes) {
  enum { WarpSize = 32, Quarters = 4, RegisterUnit = 256, SharedUnit = 128 };
  const Limits *most = &target->limits;
  int64_t warps = ceilDiv(maxInt(threads, 1), WarpSize);
  int64_t warpRegisters =
      roundUp(maxInt(registers, 1) * WarpSize, RegisterUnit);
  const struct {
    const char *name;
    int64_t blocks;
  } limits[] = {{"warps", most->warps / warps},
                {"blocks", most->blocks},
                {"shared memory",
                 (most->sharedBytes + most->reservedBytes) /
                     roundUp(sharedBytes + most->reservedBytes, SharedUnit)},
                {"registers", most->registers / Quarters / warpRegisters *
                                  Quarters / warps}};
  intptr_t least = 0;
  for (intptr_t i = 1; i < COUNT_OF(limits); i++)
    least = limits[i].blocks < limits[least].blocks ? i : least;
  return (Residency){limits[least].blocks, limits[least].name};
}
