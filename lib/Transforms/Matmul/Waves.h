// Waves.h: how the host deals a call's programs out, and what the call costs.
#ifndef TILEC_TRANSFORMS_WAVES_H
#define TILEC_TRANSFORMS_WAVES_H

#include "Cost.h"

// A unit of work is a program, or the programs of a multicast cluster.
typedef struct {
  MlirOperation kernel;
  Work work;
  int axes[3];     // Of the grid: along the cluster's two sides, and the other.
  Formula side[2]; // Of a multicast cluster; else 1.
  Formula units;
  Formula blocks;         // Of a unit.
  Formula room;           // The units that run at once.
  Formula requests, loop; // The clocks of a block's TMA, and of its loops.
  // With a split tail: the bytes of a part, the units of the last wave, and how
  // many parts each is cut into.
  int64_t partBytes;
  Formula tail, parts;
} Waves;

// What a multicast cluster may be like.
typedef struct {
  int longest[2];
  bool mustDivide; // The grid must be whole clusters.
} SideLimits;

// Sets the sides that should be fastest for each call.
void chooseSides(Waves *waves, SideLimits limits);
// Sets what follows from the sides.
void countUnits(Waves *waves);
// Sets the tail and its parts, which may be 1.
void chooseParts(Waves *waves, MlirOperation loop);
// How many blocks of a split-K cluster should share the loop, from 2 to `most`.
Formula chooseWays(MlirOperation loop, int most);

// Sets tile.cost.
void setCost(const Waves *waves);

#endif
