// Fixtures.h: what the tests on the stand-in driver share.
#ifndef TILEC_TEST_FIXTURES_H
#define TILEC_TEST_FIXTURES_H

#include "Check.h"
#include "StandIn.h"
#include "tilec/Emit/Emit.h"

#include <tilec_inspect.h>

// A count and an array of arguments.
#define ARGS(...)                                                              \
  sizeof((const void *[]){__VA_ARGS__}) / sizeof(void *), (const void *[]) {   \
    __VA_ARGS__                                                                \
  }
#define REF(view) (&(TilecView[]){view}[0])

// Nothing reads a launch's memory, so any aligned address will do.
#define MEMORY ((char *)0x7f0000100000)

// A view of any size that starts here overlaps none at MEMORY.
#define ELSEWHERE (MEMORY + ((int64_t)1 << 56))

// An image of `kernels` whose code is the text "TARGET cubin" or "TARGET ptx".
ModuleImage fakeImage(Arena *arena, const char *target, bool isPtx,
                      const char *kernels);
TilecModule *loadImages(const ModuleImage *images, intptr_t count);

// The first kernel of a one-image module, which lasts until the next call.
const TilecKernel *kernelFrom(const char *kernels);

// Uses every kind of line: its first variant has tensor maps, scratch memory
// and two launches, and its second takes any call.
extern const char gemmDescription[];
TilecStatus launchGemm(const TilecKernel *kernel, TilecStream stream, int64_t m,
                       int64_t n, int64_t k);

// The runtime's calls to malloc, calloc and realloc. Number `failAllocationAt`
// returns null.
extern _Atomic int allocationCount;
extern int failAllocationAt;

void testArguments(void);
void testCards(void);
void testContexts(void);
void testDependencies(void);
void testDescriptions(void);
void testExpressions(void);
void testFailures(void);
void testOverlaps(void);
void testRecordings(void);
void testLaunches(void);
void testRepeats(void);
void testReplays(void);
void testModules(void);
void testValues(void);

#endif
