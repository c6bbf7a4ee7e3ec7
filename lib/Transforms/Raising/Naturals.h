// Naturals.h: guards under which an integer is never negative.
//
// A value made from parameters, program ids, aranges and counters has a ceiling
// that the host can compute. For `id // n * 8 + id % n`, the guards are that n
// is not negative and that `$grid0 // n * 8 + n` fits the type. So the proof
// holds for every call that would not wrap, however large.
#ifndef TILEC_TRANSFORMS_NATURALS_H
#define TILEC_TRANSFORMS_NATURALS_H

#include "tilec/Dialect/Launch.h"

// Make one with `naturalsOf`, and erase no op while it is in use.
typedef struct {
  MlirOperation kernel;
  Map names;    // For hostFormula.
  Map provable; // From a value to itself if it is, or else to the kernel.
  Map ceilings; // From a value to a formula.
} Naturals;

static inline Naturals naturalsOf(Arena *arena, MlirOperation kernel) {
  return (Naturals){kernel, {arena}, {arena}, {arena}};
}

// Whether guards could show it of the scalar, or of each element of the tile.
bool canBeNatural(Naturals *naturals, MlirValue value);
// Adds those guards, if they could.
bool requireNatural(Naturals *naturals, MlirValue value);

#endif
