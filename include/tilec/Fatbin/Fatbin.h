// Fatbin.h: NVIDIA's fat binaries, each of one compressed cubin or PTX.
//
// The CUDA driver decompresses them as it loads them, so the runtime needs no
// library for it. They use LZ4, since zstd would need a driver of CUDA 12.4.
#ifndef TILEC_FATBIN_FATBIN_H
#define TILEC_FATBIN_FATBIN_H

#include "tilec/Support/Text.h"

#include <stdbool.h>

// What the driver is told of the code before it decompresses it.
typedef struct {
  int capability;  // 90 for sm_90 and sm_90a.
  bool isSpecific; // As sm_90a is.
  int ptxVersion;  // 81 for 8.1; or 0 for a cubin.
} FatbinTarget;

// To an empty text.
void appendFatbin(Text *fatbin, const Text *code, FatbinTarget target);

bool isFatbin(const void *code);
// Appends the code of one that appendFatbin made. False if it is damaged.
bool readFatbin(const void *fatbin, Text *code);

// Clears the copy of its PTX that ptxas puts in a cubin with a line table, and
// which is over half of its size. Source lines are left.
void clearPtxInCubin(Text *cubin);

#endif
