// Residency.h: how many blocks share a multiprocessor.
#ifndef TILEC_HARDWARE_RESIDENCY_H
#define TILEC_HARDWARE_RESIDENCY_H

#include "tilec/Hardware/Targets.h"

typedef struct {
  int blocks;
  const char *limit; // What allows no more.
} Residency;

// `registers` are a thread's, and `sharedBytes` a block's.
Residency residencyOf(const Target *target, int threads, int registers,
                      int64_t sharedBytes);

#endif
