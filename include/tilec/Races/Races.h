// Races.h: finds accesses to memory, by different actors of one launch, that no
// chain of releases and acquires orders.
//
// An actor is a program to the interpreter, and a cluster of blocks to the
// simulator. Two accesses to a byte race if one writes, unless both are atomic,
// or both write one value, or both belong to one scatter. What is found does
// not depend on the actors having run close together.
//
// A checker serves one thread at a time.
#ifndef TILEC_RACES_RACES_H
#define TILEC_RACES_RACES_H

#include <stdbool.h>
#include <stdint.h>

typedef struct RaceChecker RaceChecker;
typedef struct RaceActor RaceActor;

// At most `actorCount` actors may start.
RaceChecker *racesCreate(uint64_t actorCount);
void racesDestroy(RaceChecker *checker);

// `id` is only for reports.
RaceActor *racesStartActor(RaceChecker *checker, uint64_t id);
void racesFinishActor(RaceActor *actor);

typedef enum {
  RaceRead,
  RaceWrite,
  RaceAtomicRead,
  RaceAtomicUpdate,
  // An update whose result is used, so that it follows all the earlier ones.
  RaceAtomicFetch,
} RaceAccessKind;

typedef struct {
  RaceActor *actor;
  RaceAccessKind kind;
  const void *site; // Only for reports.
  uint32_t scatter; // Writes that share one, other than 0, may differ.
  int elementBytes; // A power of two.
  uint64_t address, bytes;
  // What a plain write finds and leaves. With nulls, it equals no other write.
  const uint8_t *before, *after;
} RaceAccess;

// The earlier of two accesses that race.
typedef struct {
  uint64_t address, actor;
  const void *site;
  bool writes;
} Race;

// Remembers the access, or else describes a race and returns false.
bool racesCheck(const RaceAccess *access, Race *race);

// A release has two steps, as a fence and a relaxed write do: the actor sets
// aside all that it has done and acquired, and publishes that through a flag.
void racesRelease(RaceActor *actor);
void racesPublish(RaceActor *actor, uint64_t flag, uint64_t bytes);
// So has an acquire: the actor observes flags, and then takes what they held.
void racesObserve(RaceActor *actor, uint64_t flag, uint64_t bytes);
void racesAcquire(RaceActor *actor);

// Whether any actor has written the byte.
bool racesIsWritten(RaceChecker *checker, uint64_t address);

#endif
