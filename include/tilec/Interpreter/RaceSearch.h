// RaceSearch.h: asks the interpreter to look for races between programs.
#ifndef TILEC_INTERPRETER_RACESEARCH_H
#define TILEC_INTERPRETER_RACESEARCH_H

#include "tilec/Support/Arena.h"

#include <stdbool.h>

// Consecutive elements, and for each whether any program has written it.
typedef struct {
  const void *data;
  int64_t count;
  int elementBytes;
  bool *isWritten;
} Footprint;

// One search may cover several launches.
typedef struct {
  // Programs then run one at a time, unless they may wait for each other, so
  // that every run names the same race.
  bool isSerial;
  // Then made-up values may stand in for those of inline PTX.
  bool needsNoResults;
  VEC(Footprint) footprints; // The search marks these on its way.
  bool foundRace;
} RaceSearch;

#endif
