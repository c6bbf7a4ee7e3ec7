// Backend.h: the table of driver functions that a call goes to.
#ifndef TILEC_RUNTIME_BACKEND_H
#define TILEC_RUNTIME_BACKEND_H

#include "Common.h"
#include "tilec_driver.h"

enum { MAX_DEVICES = 64, REACHED_COUNT = 512 };

// A table, with what was learnt from it and is kept for good.
typedef struct {
  const TilecDriver *driver;
  TilecDevice kind;
  // A copy, for the optional entries: an installed table may end before them.
  TilecDriver entries;
  TilecCuContext _Atomic primary;
  TilecCuPool pools[MAX_DEVICES];
  _Atomic uint64_t reached[REACHED_COUNT]; // See Reach.c.
} Backend;

// What tilecCpuStream gives is the address of this.
extern char cpuStream PRIVATE(cpuStream);

// Opens the backend if this is its first use.
TilecStatus backendFor(TilecStream stream, Backend **backend)
    PRIVATE(backendFor);

// The CPU is a device only of the programs that link Cpu/. A weak reference
// does not make them do so, and is null in the others.
extern const TilecDriver cpuDriver PRIVATE(cpuDriver) __attribute__((weak));

// 0 if this CPU cannot run the target's code; higher for a faster target.
int cpuRank(const char *target) PRIVATE(cpuRank) __attribute__((weak));

#endif
