// Search.c: the search on made-up costs, whose best point is known.
#include "tilec/Tuning/Search.h"

#include <stdio.h>
#include <stdlib.h>

enum { Axes = 8, Choices = 6, Window = 16 };

static void require(bool holds, const char *claim) {
  if (!holds) {
    fprintf(stderr, "failed: %s\n", claim);
    exit(1);
  }
}

static void testEveryPointComesOnce(Arena *arena, int last, bool isSmall) {
  const int counts[] = {3, 1, 4, last};
  Search *search = newSearch(arena, &(SearchOptions){counts, 4, 2});
  require(isExhaustive(search) == isSmall, "only small spaces are exhaustive");
  suggestPoint(search, (const int[]){2, 0, 1, 1});
  suggestPoint(search, (const int[]){2, 0, 1, 1});
  bool *seen = ARENA_ARRAY(arena, bool, 12 * last);
  int given = 0;
  for (Point p; (p = nextPoint(search)); given++) {
    int index = p[0] + 3 * p[2] + 12 * p[3];
    require(given || index == 17, "a suggestion comes first");
    require(p[0] < 3 && !p[1] && p[2] < 4 && p[3] < last, "it is in the space");
    require(!seen[index], "no point comes twice");
    seen[index] = true;
    reportCost(search, p, index);
  }
  require(given == 12 * last, "every point comes");
}

static int distanceToBest(Point point) {
  int distance = 0;
  for (int axis = 0; axis < Axes; axis++)
    distance += abs(point[axis] - (axis * 5 + 2) % Choices);
  return distance;
}

// Costs arrive a window late, as they do from the tuner.
static int evolve(Arena *arena, uint64_t seed) {
  enum { Trials = 600 };
  int counts[Axes];
  for (int axis = 0; axis < Axes; axis++)
    counts[axis] = Choices;
  Search *search =
      newSearch(arena, &(SearchOptions){counts, Axes, 2, Trials, seed});
  Point given[Trials + 1];
  int count = 0, best = Axes * Choices;
  for (; count <= Trials && (given[count] = nextPoint(search)); count++) {
    if (count < Window)
      continue;
    int distance = distanceToBest(given[count - Window]);
    reportCost(search, given[count - Window], distance);
    best = distance < best ? distance : best;
  }
  require(count == Trials, "the limit on trials holds");
  return best;
}

int main(void) {
  Arena arena = {0};
  testEveryPointComesOnce(&arena, 5, true);
  testEveryPointComesOnce(&arena, 20, false);
  // At random, 600 of the 1.7 million points hit the best once in 2,800 runs.
  int hits = 0;
  for (uint64_t seed = 0; seed < 20; seed++)
    hits += evolve(&arena, seed) == 0;
  printf("%d of 20 runs found the best point\n", hits);
  require(hits >= 18, "evolution finds the best point");
  arenaFree(&arena);
  return 0;
}
