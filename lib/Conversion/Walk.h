// Walk.h: how a thread steps through its part of an access to global memory.
#ifndef TILEC_CONVERSION_WALK_H
#define TILEC_CONVERSION_WALK_H

#include "Lowering.h"

// The registers of a vector differ in the bits of `vectorMask`.
typedef struct {
  Access access;
  Layout layout;
  MlirValue thread;
  uint32_t vectorMask;
  int length, bytes;
  const Location *locations; // By register, if they are worked out already.
  // If set, a copy leaves out each vector whose location is not valid, and
  // fills them all with zeros where this is false.
  MlirValue readsSource;
} Walk;

Walk startWalk(Lowering *l, MlirOperation op);
// Shortens its vectors to at most `length` elements.
void narrowWalk(Walk *walk, int length);
// The vector that starts at register `reg`.
Values vectorAt(Lowering *l, const Walk *walk, Values registers, int reg);
// Reads one vector, which is `fallback` where the place is not valid.
Values loadWords(Lowering *l, const Walk *walk, Location at, Values fallback);
void storeWords(Lowering *l, const Walk *walk, Location at, Values words);

void setVectorAt(Lowering *l, const Walk *walk, Values registers, int reg,
                 Values words);
// cp.async, to `offset` bytes past an address in shared memory.
void buildAsyncCopy(Lowering *l, MlirValue target, int64_t offset, Location at,
                    int bytes);

// Views.c. What some axes of an access add to a register's address, in bytes.
typedef struct {
  MlirValue shared; // By all of the thread's registers.
  MlirValue apart;  // The same for all threads.
  int64_t offset;
  MlirValue isValid; // Whether it is inside along those; null for always.
} Displacement;
Displacement displace(Lowering *l, const Access *access, const Layout *layout,
                      MlirValue thread, int reg, unsigned axes);

// BlockCopies.c. Gives the walk its locations, if it copies a block that a loop
// moves along.
void locateBlock(Lowering *l, Walk *walk, MlirOperation copy);

// Gathers.c. The place of each vector that a producer's copy gathers; null
// unless most of that work can be done before a loop.
const Location *locateGather(Lowering *l, const Walk *walk, MlirOperation copy);

// Whether its vectors start within a word; see tile.subview.
bool isShifted(const Walk *walk);
// Takes such a vector out of the words that it lies in.
Values shiftWords(Lowering *l, const Walk *walk, Values words);

#endif
