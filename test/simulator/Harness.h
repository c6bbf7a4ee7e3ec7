// Harness.h: runs a few lines of PTX as the body of a kernel.
//
// A body finds these set: %in and %out, the two buffers; %map, the tensor map;
// %s, dynamic shared memory; %t, %lane, %warp and %b, its indices; %first, true
// in thread 0; and %myIn, %myOut and %myS, the thread's own word of each
// memory. It may use %p0-7, %h0-7, %r0-31, %d0-15 and %acc0-127.
#ifndef TILEC_TEST_SIMULATOR_HARNESS_H
#define TILEC_TEST_SIMULATOR_HARNESS_H

#include "tilec/Simulator/Simulator.h"
#include "tilec/Support/Text.h"

#include <stdbool.h>
#include <string.h>

// The first failure ends the test.
#define CHECK(...) check(__VA_ARGS__, __FILE__, __LINE__, #__VA_ARGS__)
void check(bool holds, const char *file, int line, const char *text);

// A tensor map over one of the buffers. A rank of 0 is none.
typedef struct {
  int rank, dataType, swizzle;
  uint64_t sizes[5], strides[4];
  uint32_t box[5];
  bool isOutput;
} Tensor;

// Zeros mean one warp in one block, and buffers and shared memory of 4096
// bytes.
typedef struct {
  const char *body, *globals, *tuning;
  int threads, blocks, cluster, sharedBytes;
  bool isDependent; // It may start before the previous kernel ends.
  SimulatorOptions options;
  const void *input; // Else each word holds its index plus one.
  void *output;      // Bytes that the kernel leaves alone come back as 0xff.
  size_t inputBytes, outputBytes;
  Tensor tensor;
} Kernel;

// Returns whether it loaded and ran.
bool run(Kernel kernel);
bool reportHas(const char *part);
uint64_t excessWavefronts(void);

uint32_t nextRandom(void);
// The result lasts until the end of the test.
const char *format(const char *pattern, ...) PRINTF_LIKE(1);

// Spins until the phase of the given parity is over.
#define WAIT(mbarrier, parity)                                                 \
  "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, "       \
  "[" mbarrier "], " parity "; @!done bra again; }"

#define CLUSTER_SYNC "barrier.cluster.arrive; barrier.cluster.wait;"

void testChecks(void);
void testControl(void);
void testCopies(void);
void testDriver(void);
void testMmas(void);
void testScalars(void);

#endif
