// VectorClock.c: vector clocks as radix trees that share their subtrees. A join
// skips what is shared, so passing a lock on costs only the tree's depth.
#include "Checker.h"

#include <string.h>

enum { BranchBits = 3, Branches = 1 << BranchBits };

struct VectorClock {
  union {
    VectorClock *children[Branches];
    uint64_t times[Branches]; // At level 0.
  };
  uint64_t references;
};

int clockLevelsFor(uint64_t actorCount) {
  int levels = 1;
  for (uint32_t last = actorCount > UINT32_MAX ? UINT32_MAX : actorCount - 1;
       last >>= BranchBits;)
    levels++;
  return levels;
}

static int branchOf(uint32_t actor, int level) {
  return (int)(actor >> level * BranchBits) % Branches;
}

static VectorClock *keep(RaceChecker *checker, VectorClock contents) {
  VectorClock *node = checker->freeClocks;
  if (node)
    checker->freeClocks = node->children[0];
  else
    node = ARENA_NEW(&checker->arena, VectorClock);
  *node = contents;
  node->references = 1;
  return node;
}

VectorClock *clockRetain(VectorClock *clock) {
  if (clock)
    clock->references++;
  return clock;
}

static void dropNode(RaceChecker *checker, VectorClock *node, int level) {
  if (!node || --node->references)
    return;
  for (int i = 0; level && i < Branches; i++)
    dropNode(checker, node->children[i], level - 1);
  node->children[0] = checker->freeClocks;
  checker->freeClocks = node;
}

void clockDrop(RaceChecker *checker, VectorClock *clock) {
  dropNode(checker, clock, checker->clockLevels - 1);
}

uint32_t clockTime(const RaceChecker *checker, const VectorClock *clock,
                   uint32_t actor) {
  for (int level = checker->clockLevels - 1; clock && level; level--)
    clock = clock->children[branchOf(actor, level)];
  return clock ? clock->times[branchOf(actor, 0)] : 0;
}

VectorClock *clockOfOne(RaceChecker *checker, uint32_t actor, uint32_t time) {
  VectorClock *node = keep(checker, (VectorClock){0});
  node->times[branchOf(actor, 0)] = time;
  for (int level = 1; level < checker->clockLevels; level++) {
    VectorClock *child = node;
    node = keep(checker, (VectorClock){0});
    node->children[branchOf(actor, level)] = child;
  }
  return node;
}

static bool sameBranches(const VectorClock *a, const VectorClock *b) {
  return !memcmp(a->times, b->times, sizeof(a->times));
}

// Gives one of the two where that is the answer, to keep it shared.
static VectorClock *joined(RaceChecker *checker, VectorClock *a, VectorClock *b,
                           int level) {
  if (!a || !b || a == b)
    return clockRetain(a ? a : b);
  VectorClock *both = keep(checker, (VectorClock){0});
  for (int i = 0; i < Branches; i++)
    if (level)
      both->children[i] =
          joined(checker, a->children[i], b->children[i], level - 1);
    else
      both->times[i] = a->times[i] > b->times[i] ? a->times[i] : b->times[i];
  VectorClock *same = sameBranches(both, b)   ? b
                      : sameBranches(both, a) ? a
                                              : NULL;
  if (!same)
    return both;
  dropNode(checker, both, level);
  return clockRetain(same);
}

void clockJoin(RaceChecker *checker, VectorClock **into, VectorClock *from) {
  VectorClock *both = joined(checker, *into, from, checker->clockLevels - 1);
  clockDrop(checker, *into);
  *into = both;
}
