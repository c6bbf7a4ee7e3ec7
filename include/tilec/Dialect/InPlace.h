// InPlace.h: when passing one view for two parameters makes programs race.
#ifndef TILEC_DIALECT_INPLACE_H
#define TILEC_DIALECT_INPLACE_H

#include "tilec/Dialect/Launch.h"

// An entry of tile.races, which holds it as the formula
// `condition if written.address == read.address else 0`.
typedef struct {
  const char *written, *read; // Two views.
  // Holds if the program $w0, $w1, $w2 surely writes an element that the
  // program $r0, $r1, $r2 reads.
  Formula condition;
} InPlaceRace;

// Past the last entry, and for a malformed one, the condition is null.
InPlaceRace raceAt(MlirOperation kernel, intptr_t i);
// `role` is 'w' or 'r'.
Formula racerId(MlirOperation op, char role, int axis);

// Sets tile.races, for launches to check.
void findRacesInPlace(Arena *arena, MlirOperation kernel);

#endif
