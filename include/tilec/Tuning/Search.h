// Search.h: picks the points of a space to try, from the costs of those tried.
//
// A small space is walked whole. A large one is searched by evolution, with no
// generations: a caller may ask for many points before it reports on any, which
// keeps its compilers busy. No point is given twice.
#ifndef TILEC_TUNING_SEARCH_H
#define TILEC_TUNING_SEARCH_H

#include "tilec/Support/Arena.h"

#include <stdbool.h>

// One choice for each axis. Choice 0 is the axis's default.
typedef const int *Point;

typedef struct {
  const int *choiceCounts;
  int axisCount;
  int leadingAxes; // These matter most, so evolution starts by covering them.
  uint64_t trialLimit; // 0 for none.
  uint64_t seed;
} SearchOptions;

typedef struct Search Search;

Search *newSearch(Arena *arena, const SearchOptions *options);

double spaceSize(const Search *search);
bool isExhaustive(const Search *search);

// A point that did well elsewhere, to be given before the search's own.
void suggestPoint(Search *search, Point point);

// Null once the space, or the limit on trials, is used up.
Point nextPoint(Search *search);

// Lets a point breed. One that failed needs no report.
void reportCost(Search *search, Point point, double cost);

#endif
