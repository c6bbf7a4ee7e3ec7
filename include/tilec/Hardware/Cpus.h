// Cpus.h: what tilec knows of each kind of CPU. Cpus.c has the table.
#ifndef TILEC_HARDWARE_CPUS_H
#define TILEC_HARDWARE_CPUS_H

#include <stdint.h>

typedef struct {
  const char *name;
  const char *triple, *processor, *features; // In LLVM's words.
  int vectorBytes, vectorRegisters;
  // What one core can count on, among the processors that run this code.
  int64_t l1Bytes, l2Bytes, l3Bytes;
  // FE_TOWARDZERO, FE_DOWNWARD and FE_UPWARD, in its C library.
  int towardZero, downward, upward;
} Cpu;

enum { CacheLineBytes = 64 };

// In the order of a module's images, where the better of two comes first.
const Cpu *cpuAt(intptr_t i); // Null past the last.
// Null for an unknown name, and for a null one.
const Cpu *findCpu(const char *name);

#endif
