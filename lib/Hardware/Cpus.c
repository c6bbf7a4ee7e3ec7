#include "tilec/Hardware/Cpus.h"

#include "tilec/Support/Arena.h"

#include <string.h>

#define X86_64                                                                 \
  .triple = "x86_64-unknown-linux-gnu", .towardZero = 0xc00,                   \
  .downward = 0x400, .upward = 0x800

static const Cpu cpus[] = {
    {"x86-64-v4", X86_64, .processor = "x86-64-v4",
     .features = "-prefer-256-bit", .vectorBytes = 64, .vectorRegisters = 32,
     .l1Bytes = 32 << 10, .l2Bytes = 1 << 20, .l3Bytes = 4 << 20},
    {"x86-64-v3", X86_64, .processor = "x86-64-v3", .features = "",
     .vectorBytes = 32, .vectorRegisters = 16, .l1Bytes = 32 << 10,
     .l2Bytes = 512 << 10, .l3Bytes = 4 << 20},
    {"aarch64", .triple = "aarch64-unknown-linux-gnu", .processor = "generic",
     .features = "+neon", .vectorBytes = 16, .vectorRegisters = 32,
     .l1Bytes = 64 << 10, .l2Bytes = 512 << 10, .l3Bytes = 4 << 20,
     .towardZero = 0xc00000, .downward = 0x800000, .upward = 0x400000},
};

const Cpu *cpuAt(intptr_t i) { return i < COUNT_OF(cpus) ? &cpus[i] : NULL; }

const Cpu *findCpu(const char *name) {
  for (intptr_t i = 0; name && i < COUNT_OF(cpus); i++)
    if (!strcmp(cpus[i].name, name))
      return &cpus[i];
  return NULL;
}
