// Native.h: kernels for the CPU that are C functions of the test.
//
// So the runtime is tested apart from the compiler, on any architecture, and a
// sanitizer sees what the kernels touch.
#ifndef TILEC_TEST_CPU_NATIVE_H
#define TILEC_TEST_CPU_NATIVE_H

#include "../Check.h"
#include "CpuImage.h"

// The arguments that `runBlocks` gives an entry.
enum { ARG_ENTRY, ARG_DATA, ARG_OUT, ARG_IN, ARG_THREADS, ARG_SCRATCH };

static inline void *pointerArg(const CpuCall *call, int index) {
  return (void *)(uintptr_t)call->args[index];
}

typedef struct {
  CpuEntry *entry;
  int64_t blocks;
  void *data;
  TilecView out, in; // Of i64; empty if they have no rank.
  int64_t work;      // 0 for so much that each block pays for a thread.
  int64_t workspace, scratch;
  TilecStream stream;
} Blocks;

TilecStatus runBlocks(Blocks blocks);

// Its entry jumps to the function that is its first argument.
typedef struct {
  CpuImageHeader header;
  CpuSymbol entry, import;
  char entryName[8], importName[16];
  uint8_t code[16];
} NativeImage;

NativeImage nativeImage(void);

// A module with that image for the target. The caller unloads it.
TilecStatus loadNative(NativeImage image, const char *target,
                       TilecModule **module);

// Adds 1 to out[block].
CpuEntry increment;

// Fails unless `expected` calls of it run at once. Its `data` is a Meeting.
CpuEntry meet;
typedef struct {
  int expected;
  _Atomic int arrived;
} Meeting;

void testDevices(void);
void testForks(void);
void testLaunches(void);
void testRecordings(void);
void testThreads(void);

#endif
