// Search.c: exhaustive search, and steady-state evolution.
#include "tilec/Tuning/Search.h"

#include "tilec/Support/Bits.h"

#include <string.h>

enum {
  SmallSpace = 64,
  FirstGeneration = 48,
  Population = 8,
  BreedingAttempts = 32,
};

typedef struct {
  Point point;
  double cost;
} Individual;

struct Search {
  Arena *arena;
  SearchOptions options;
  uint64_t random;
  VEC(Point) given, suggested;
  intptr_t suggestionsUsed, sweptCount;
  Individual fittest[Population]; // Best first.
  int fittestCount;
};

static int randomBelow(Search *s, int limit) {
  s->random = s->random * 6364136223846793005 + 1442695040888963407;
  return (int)((s->random >> 32) * (uint64_t)limit >> 32);
}

static double sizeOfAxes(const Search *s, int axes) {
  double size = 1;
  for (int axis = 0; axis < axes; axis++)
    size *= s->options.choiceCounts[axis];
  return size;
}

Search *newSearch(Arena *arena, const SearchOptions *options) {
  Search *s = ARENA_NEW(arena, Search);
  *s = (Search){arena, *options, options->seed};
  return s;
}

double spaceSize(const Search *s) {
  return sizeOfAxes(s, s->options.axisCount);
}

bool isExhaustive(const Search *s) {
  double size = spaceSize(s), limit = (double)s->options.trialLimit;
  return limit ? size <= limit : size <= SmallSpace;
}

void suggestPoint(Search *s, Point point) {
  VEC_PUSH(s->arena, s->suggested, point);
}

static size_t pointBytes(const Search *s) {
  return s->options.axisCount * sizeof(int);
}

static bool isNew(const Search *s, Point point) {
  FOR_EACH (old, s->given)
    if (memcmp(*old, point, pointBytes(s)) == 0)
      return false;
  return true;
}

// Counts through the space like an odometer whose first axis turns fastest.
static void advance(const Search *s, int *point) {
  for (int axis = 0; axis < s->options.axisCount; axis++) {
    if (++point[axis] < s->options.choiceCounts[axis])
      return;
    point[axis] = 0;
  }
}

static void randomize(Search *s, int *point, int axes) {
  for (int axis = 0; axis < axes; axis++)
    point[axis] = randomBelow(s, s->options.choiceCounts[axis]);
}

// The first generation varies the leading axes alone.
static bool sweep(Search *s, int *point) {
  int axes = s->options.leadingAxes;
  double size = sizeOfAxes(s, axes);
  uint64_t limit = s->options.trialLimit;
  int64_t room = limit && limit / 2 < FirstGeneration ? (int64_t)limit / 2
                                                      : FirstGeneration;
  while (s->sweptCount < room && (double)s->sweptCount < size) {
    intptr_t index = s->sweptCount++;
    memset(point, 0, pointBytes(s));
    if (index && size > (double)room)
      randomize(s, point, axes);
    else
      while (index--)
        advance(s, point);
    if (isNew(s, point))
      return true;
  }
  return false;
}

// A tournament of two.
static Point selectParent(Search *s) {
  int first = randomBelow(s, s->fittestCount);
  int second = randomBelow(s, s->fittestCount);
  return s->fittest[minInt(first, second)].point;
}

static void crossOver(Search *s, int *point, Point other) {
  for (int axis = 0; axis < s->options.axisCount; axis++)
    if (randomBelow(s, 2))
      point[axis] = other[axis];
}

static void mutate(Search *s, int *point) {
  int axis = randomBelow(s, s->options.axisCount);
  int count = s->options.choiceCounts[axis];
  point[axis] = (point[axis] + 1 + randomBelow(s, count - 1)) % count;
}

// Each attempt that lands on a known point makes the next stray further.
static bool breed(Search *s, int *point) {
  for (int attempt = 0; attempt < BreedingAttempts; attempt++) {
    memset(point, 0, pointBytes(s));
    if (s->fittestCount)
      memcpy(point, selectParent(s), pointBytes(s));
    if (s->fittestCount && randomBelow(s, 2))
      crossOver(s, point, selectParent(s));
    for (int i = 0; i <= attempt / 8 && !isNew(s, point); i++)
      mutate(s, point);
    if (isNew(s, point))
      return true;
  }
  return false;
}

static void choose(Search *s, int *point) {
  while (s->suggestionsUsed < s->suggested.count) {
    memcpy(point, s->suggested.at[s->suggestionsUsed++], pointBytes(s));
    if (isNew(s, point))
      return;
  }
  if (!isExhaustive(s)) {
    if (sweep(s, point) || breed(s, point))
      return;
    randomize(s, point, s->options.axisCount);
  } else {
    memset(point, 0, pointBytes(s));
  }
  while (!isNew(s, point))
    advance(s, point);
}

Point nextPoint(Search *s) {
  uint64_t limit = s->options.trialLimit;
  if ((double)s->given.count >= spaceSize(s) ||
      (limit && (uint64_t)s->given.count >= limit))
    return NULL;
  int *point = ARENA_ARRAY(s->arena, int, s->options.axisCount + 1);
  choose(s, point);
  VEC_PUSH(s->arena, s->given, point);
  return point;
}

void reportCost(Search *s, Point point, double cost) {
  int place = s->fittestCount;
  if (s->fittestCount < Population)
    s->fittestCount++;
  for (; place > 0 && cost < s->fittest[place - 1].cost; place--)
    if (place < Population)
      s->fittest[place] = s->fittest[place - 1];
  if (place < Population)
    s->fittest[place] = (Individual){point, cost};
}
