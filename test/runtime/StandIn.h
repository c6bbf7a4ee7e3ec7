// StandIn.h: a driver that runs nothing, records launches and fails on request.
//
// It ends the test if it is misused: no current context, a function of another
// context, more shared memory than was reserved, or loading during capture.
#ifndef TILEC_TEST_STANDIN_H
#define TILEC_TEST_STANDIN_H

#include <tilec_driver.h>

#ifdef __cplusplus
extern "C" {
#endif

// What the stand-in writes into a tensor map.
typedef struct {
  uint64_t address, sizes[5], strides[4];
  uint16_t box[5];
  uint8_t rank, dataType, swizzle, promotion;
} RecordedMap;

// An entry's name ends with its parameters, a character each: their bytes, or
// `m` for a tensor map. "gemm:mm84" has four.
typedef struct {
  char entry[64], code[64];
  TilecCuLaunchConfig config;
  unsigned cluster;
  unsigned long long contextId;
  uint64_t args[16];
  RecordedMap maps[4];
} RecordedLaunch;

enum { MAX_RECORDED_NODES = 32 };

typedef struct {
  char kind;                  // l(aunch), z (a fill) or e(mpty).
  uint32_t waits, earlyWaits; // A bit for each node.
  int priority;
  RecordedLaunch launch;
  TilecCuMemsetNode fill;
} RecordedNode;

typedef struct {
  // Tests set these.
  int major, minor, multiprocessors, sharedBytes, clusterBlocks;
  int driverVersion;
  const char
      *refused; // It is too old for code whose text matches this pattern.
  bool lacksPools;
  size_t freeBytes;           // For a pool.
  TilecCuAddress lentAddress; // Unless it is 0, a pool always gives this.
  bool isCapturing;
  bool usesHostMemory;          // As a GPU with HMM does.
  TilecCuAddress unknownMemory; // The one address that it has not allocated.
  int failAt;                   // Call number `failAt` fails, counting from 1.

  int calls, loads, pools, trims, retains, launchCount, encodings,
      pointerQueries;
  int liveHandles; // Libraries, allocations, streams, events and graphs.
  const char *failedCall;
  RecordedLaunch launches[4]; // The first few.
  char streamOrder[64];       // a(llocate), z(ero), l(aunch), f(ree), g(raph).
  uint64_t scratch, scratchBytes, zeroed, zeroedBytes, poolThreshold;
  uint64_t allocatedBytes;

  // Of the latest graph.
  int nodeCount;
  RecordedNode nodes[MAX_RECORDED_NODES]; // The first few.
  unsigned long long graphFlags;
} StandIn;

extern StandIn standIn;

// Installs the table as an H100 with no current context and an empty record.
void installStandIn(void);
// Makes it another card: A100, RTX 3090, Orin, RTX 4090, H100, H100 slice,
// B200, B300, Thor, RTX 5090, DGX Spark or T4. Modules must then be loaded
// again.
void becomeCard(const char *name);
void forgetLaunches(void);

// A new context takes the address of a destroyed one, as the driver's may.
TilecCuContext createContext(void);
TilecCuContext createContextOnSecondGpu(void); // An sm_80 with 108 SMs.
void destroyContext(TilecCuContext context);
void setCurrentContext(TilecCuContext context);
TilecCuContext currentContext(void);
unsigned long long idOfContext(TilecCuContext context);

#ifdef __cplusplus
}
#endif

#endif
