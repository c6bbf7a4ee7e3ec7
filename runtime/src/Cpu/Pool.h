// Pool.h: the threads that run kernels, and how they wait for one another.
#ifndef TILEC_RUNTIME_CPU_POOL_H
#define TILEC_RUNTIME_CPU_POOL_H

#include "../Common.h"

#include <stdatomic.h>

enum { MAX_THREADS = 1024, CACHE_LINE = 128 }; // Lines are fetched in pairs.

// The threads that a launch may use, the caller's included.
int threadCount(void) PRIVATE(threadCount);

// Calls `work` on this thread, or a caller's pool, and on up to `count` threads
// in all. Returns when all calls have. Threads may come late or never, so each
// call must go on until no work is left to start.
void runTogether(int count, void (*work)(void *data), void *data)
    PRIVATE(runTogether);

// A word whose changes threads wait for. A zeroed one is ready.
typedef struct {
  atomic_uint value, sleepers;
} Signal;

// Returns the new value.
unsigned awaitChange(Signal *signal, unsigned old) PRIVATE(awaitChange);

// Call it after changing the value.
void wakeWaiters(Signal *signal) PRIVATE(wakeWaiters);

static inline void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

#endif
