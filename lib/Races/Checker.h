// Checker.h: the race checker's state.
//
// Each cell of memory points to a history: the accesses that a later one could
// still race with. Histories, their lists and vector clocks never change, and
// share their parts, so the cells that a tile covers need one history between
// them. All are counted references, which whoever is given one drops.
#ifndef TILEC_RACES_CHECKER_H
#define TILEC_RACES_CHECKER_H

#include "tilec/Races/Races.h"
#include "tilec/Support/Map.h"

// For each actor, the latest of its times that is known to be past. It is a
// radix tree, since a grid may have millions of actors. Null knows nothing.
typedef struct VectorClock VectorClock;

typedef struct Event {
  struct Event *next; // An earlier one.
  const void *site;
  uint32_t actor, time, scatter, references;
} Event;

typedef enum {
  // Plain writes of the value that memory holds: the latest, which a change
  // must follow, and the earliest, one of which a read must.
  Writes,
  FirstWrites,
  Overwritten, // Plain writes of earlier values.
  Reads,
  SettledReads, // Each followed a write, so only a change disturbs it.
  AtomicReads,
  AtomicUpdates,
  EventListCount
} EventList;

typedef struct {
  Event *lists[EventListCount];
  VectorClock *published; // Through this cell, as a flag.
  uint64_t references;
  uint32_t index;   // In the checker's table, where 0 is the empty history.
  bool isContested; // A scatter has overwritten what it did not follow.
} History;

// All that decides what an access makes of a history.
typedef struct {
  uint32_t from, actor, time;
  uint16_t kind, changesValue;
  const void *site;
} Step;

// The step that publishes, beside those of RaceAccessKind.
enum { StepPublish = RaceAtomicFetch + 1 };

typedef struct {
  Step step;
  uint32_t to;
} Transition;

typedef struct {
  uint64_t id;
  // Once it has finished, the time that it never released; else 0.
  uint32_t finalTime;
} ActorRecord;

enum { CachedTransitions = 1024 };

struct RaceChecker {
  Arena arena;
  int clockLevels;
  VectorClock *freeClocks;
  Event *freeEvents;
  VEC(History *) histories;
  VEC(uint32_t) freeHistories;
  VEC(ActorRecord) actors;
  VEC(RaceActor *) freeActors;

  Map pages;
  struct ShadowPage *lastUsedPage;
  Transition transitions[CachedTransitions];
};

struct RaceActor {
  RaceChecker *checker;
  uint32_t index, time; // Its time starts at 1, and goes up at each release.
  VectorClock *known, *released, *observed;
};

// VectorClock.c
uint32_t clockTime(const RaceChecker *checker, const VectorClock *clock,
                   uint32_t actor);
VectorClock *clockOfOne(RaceChecker *checker, uint32_t actor, uint32_t time);
// Replaces *into by a clock that also knows what `from` does.
void clockJoin(RaceChecker *checker, VectorClock **into, VectorClock *from);
VectorClock *clockRetain(VectorClock *clock);
void clockDrop(RaceChecker *checker, VectorClock *clock);
int clockLevelsFor(uint64_t actorCount);

// History.c. These take and give indices of the checker's table.
// Returns false, with all of the race but its address, if there is one.
bool historyAfterAccess(const RaceAccess *access, bool changesValue,
                        uint32_t from, uint32_t *to, Race *race);
uint32_t historyAfterPublish(RaceActor *actor, uint32_t from);
void historyDrop(RaceChecker *checker, uint32_t index);

static inline uint32_t historyRetain(RaceChecker *checker, uint32_t index) {
  checker->histories.at[index]->references++;
  return index;
}

#endif
