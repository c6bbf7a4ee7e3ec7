// Traces.c: runs random traces through the race checker, and through a plain
// model of its rules that keeps every access to every byte and whole clocks.
#include "tilec/Races/Races.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  Traces = 4000,
  Steps = 300,
  Actors = 80, // Enough for a clock of three levels.
  Running = 4,
  Bytes = 32,
  FirstAddress = 4096 - Bytes / 2, // So that they lie on two pages.
  Sites = 3,
};

typedef struct {
  uint32_t times[Actors];
} Times;

typedef struct {
  RaceActor *checked;
  int id;
  uint32_t time;
  Times known, released, observed;
} Actor;

typedef struct {
  RaceAccessKind kind;
  int actor;
  uint32_t time, scatter;
  bool isCurrent; // A write of the value that the byte still holds.
  bool isSettled; // A read of a value that a plain write had left.
  bool isFetched; // An update that a later one has read.
} Past;

typedef struct {
  Past past[Steps];
  int count;
  Times published;
} Byte;

typedef struct {
  RaceChecker *checker;
  Actor running[Running];
  int started;
  Byte bytes[Bytes];
  uint8_t memory[Bytes];
} Trace;

static uint32_t pick(uint32_t limit) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 32) % limit;
}

static void join(Times *into, const Times *from) {
  for (int i = 0; i < Actors; i++)
    if (from->times[i] > into->times[i])
      into->times[i] = from->times[i];
}

static bool follows(const Actor *actor, const Past *past) {
  return past->actor == actor->id ||
         actor->known.times[past->actor] >= past->time;
}

static bool isUpdate(RaceAccessKind kind) { return kind >= RaceAtomicUpdate; }

// Whether the access may be unordered with the earlier one.
static bool isExcused(const RaceAccess *access, const Past *past, bool changes,
                      bool followsCurrent) {
  RaceAccessKind kind = access->kind;
  if (past->isFetched)
    return true;
  if (kind == RaceWrite && past->kind == RaceWrite)
    return (past->isCurrent && !changes) ||
           (past->scatter && past->scatter == access->scatter);
  if (kind == RaceWrite)
    return past->isSettled && !changes;
  if (past->kind == RaceWrite)
    return !isUpdate(kind) && past->isCurrent && followsCurrent;
  return !(kind == RaceRead && isUpdate(past->kind)) &&
         !(past->kind == RaceRead && isUpdate(kind));
}

static bool changes(const RaceAccess *access, uint64_t i) {
  return access->before[i] != access->after[i];
}

static bool followsCurrent(const Actor *actor, const Byte *byte) {
  for (const Past *past = byte->past; past < byte->past + byte->count; past++)
    if (past->isCurrent && follows(actor, past))
      return true;
  return false;
}

static bool modelFindsRace(const Trace *t, const Actor *actor,
                           const RaceAccess *access) {
  for (uint64_t i = 0; i < access->bytes; i++) {
    const Byte *byte = &t->bytes[access->address - FirstAddress + i];
    bool isSafe = followsCurrent(actor, byte);
    for (const Past *past = byte->past; past < byte->past + byte->count; past++)
      if (!follows(actor, past) &&
          !isExcused(access, past, changes(access, i), isSafe))
        return true;
  }
  return false;
}

static void remember(Byte *byte, const Actor *actor, const RaceAccess *access,
                     bool overwrites) {
  RaceAccessKind kind = access->kind;
  bool isSettled = kind == RaceRead && followsCurrent(actor, byte);
  for (Past *past = byte->past; past < byte->past + byte->count; past++) {
    past->isCurrent &= !overwrites;
    past->isFetched |= kind == RaceAtomicFetch && isUpdate(past->kind);
  }
  byte->past[byte->count++] = (Past){
      kind,     actor->id, actor->time, access->scatter, kind == RaceWrite,
      isSettled};
  if (kind == RaceWrite)
    byte->published = (Times){0};
}

// Returns whether the access raced. Most that would are left out, to go deeper.
static bool stepAccess(Trace *t, Actor *actor, int at, int bytes) {
  static const char sites[Sites];
  uint8_t after[Bytes];
  memset(after, (int)pick(2), bytes);
  int site = (int)pick(Sites);
  RaceAccess access = {actor->checked,
                       pick(2) ? pick(2) : pick(RaceAtomicFetch + 1),
                       sites + site,
                       site,
                       1,
                       FirstAddress + at,
                       bytes,
                       t->memory + at,
                       after};
  bool races = modelFindsRace(t, actor, &access);
  if (races && pick(40))
    return false;
  Race race;
  if (racesCheck(&access, &race) == races ||
      (races && race.actor == (uint64_t)actor->id)) {
    fprintf(stderr, "the checker %s a race, at an access of kind %d\n",
            races ? "missed or misnamed" : "invented", access.kind);
    exit(1);
  }
  for (int i = 0; i < bytes; i++)
    remember(&t->bytes[at + i], actor, &access,
             isUpdate(access.kind) ||
                 (access.kind == RaceWrite && changes(&access, i)));
  if (access.kind == RaceWrite)
    memcpy(t->memory + at, after, bytes);
  return races;
}

static void stepRelease(Trace *t, Actor *actor, int at, int bytes) {
  if (pick(4)) {
    racesRelease(actor->checked);
    actor->released = actor->known;
    actor->released.times[actor->id] = actor->time++;
  }
  racesPublish(actor->checked, FirstAddress + at, bytes);
  for (int i = 0; i < bytes; i++)
    join(&t->bytes[at + i].published, &actor->released);
}

static void stepAcquire(Trace *t, Actor *actor, int at, int bytes) {
  racesObserve(actor->checked, FirstAddress + at, bytes);
  for (int i = 0; i < bytes; i++)
    join(&actor->observed, &t->bytes[at + i].published);
  if (pick(4)) {
    racesAcquire(actor->checked);
    join(&actor->known, &actor->observed);
  }
}

static void startActor(Trace *t, Actor *actor) {
  if (actor->checked)
    racesFinishActor(actor->checked);
  *actor = (Actor){racesStartActor(t->checker, t->started), t->started, 1};
  t->started++;
}

static bool runTrace(Trace *t) {
  for (int i = 0; i < Running; i++)
    startActor(t, &t->running[i]);
  uint32_t orderliness = pick(12), turnover = 1 + pick(6);
  int narrowest = (int)pick(5);
  for (int step = 0; step < Steps; step++) {
    Actor *actor = &t->running[pick(Running)];
    int bytes = 1 << (narrowest + pick(5 - narrowest));
    int at = (int)pick(Bytes / bytes) * bytes;
    uint32_t choice = pick(8 + orderliness + turnover);
    if (choice < 8 && stepAccess(t, actor, at, bytes))
      return true;
    if (choice >= 8 + turnover)
      (pick(2) ? stepRelease : stepAcquire)(t, actor, at, bytes);
    else if (choice >= 8 && t->started < Actors)
      startActor(t, actor);
  }
  return false;
}

int main(void) {
  static Trace trace;
  int racing = 0;
  for (int i = 0; i < Traces; i++) {
    memset(&trace, 0, sizeof(trace));
    trace.checker = racesCreate(Actors);
    racing += runTrace(&trace);
    racesDestroy(trace.checker);
  }
  printf("%d of %d traces raced\n", racing, Traces);
  return racing > Traces / 10 && racing < Traces ? 0 : 1;
}
