// Races.c: actors, and the shadow memory that gives each cell its history.
//
// A page's cells are as wide as its accesses so far allow. An access mostly
// finds the same history in cell after cell, so a cache of transitions spares
// nearly all of them the rules.
#include "Checker.h"

#include "tilec/Support/Bits.h"

#include <stdlib.h>
#include <string.h>

enum { PageBytes = 1024, WidestCell = 16 };

typedef struct ShadowPage {
  uint64_t number;
  int cellShift;
  uint32_t *cells; // Indices of histories.
} ShadowPage;

RaceChecker *racesCreate(uint64_t actorCount) {
  RaceChecker *checker = calloc(1, sizeof(*checker));
  if (!checker)
    abort(); // As an arena does.
  checker->clockLevels = clockLevelsFor(actorCount);
  checker->pages.arena = &checker->arena;
  VEC_PUSH(&checker->arena, checker->histories,
           ARENA_NEW(&checker->arena, History));
  return checker;
}

void racesDestroy(RaceChecker *checker) {
  if (checker)
    arenaFree(&checker->arena);
  free(checker);
}

//===--- Actors -----------------------------------------------------------===//

RaceActor *racesStartActor(RaceChecker *checker, uint64_t id) {
  RaceActor *actor = checker->freeActors.count
                         ? checker->freeActors.at[--checker->freeActors.count]
                         : ARENA_NEW(&checker->arena, RaceActor);
  *actor = (RaceActor){checker, checker->actors.count, .time = 1};
  VEC_PUSH(&checker->arena, checker->actors, (ActorRecord){id});
  return actor;
}

void racesFinishActor(RaceActor *actor) {
  RaceChecker *checker = actor->checker;
  checker->actors.at[actor->index].finalTime = actor->time;
  clockDrop(checker, actor->known);
  clockDrop(checker, actor->released);
  clockDrop(checker, actor->observed);
  VEC_PUSH(&checker->arena, checker->freeActors, actor);
}

void racesRelease(RaceActor *actor) {
  RaceChecker *checker = actor->checker;
  clockDrop(checker, actor->released);
  actor->released = clockOfOne(checker, actor->index, actor->time);
  clockJoin(checker, &actor->released, actor->known);
  actor->time += actor->time < UINT32_MAX;
}

void racesAcquire(RaceActor *actor) {
  clockJoin(actor->checker, &actor->known, actor->observed);
}

//===--- Shadow memory ----------------------------------------------------===//

static const void *pageKey(uint64_t number) {
  return (const void *)(uintptr_t)(number + 1);
}

static ShadowPage *findPage(RaceChecker *checker, uint64_t address) {
  ShadowPage *page = checker->lastUsedPage;
  if (!page || page->number != address / PageBytes)
    page = mapGet(&checker->pages, pageKey(address / PageBytes));
  return checker->lastUsedPage = page;
}

static uint32_t *cellAt(const ShadowPage *page, uint64_t address) {
  return &page->cells[address % PageBytes >> page->cellShift];
}

static uint32_t historyAt(RaceChecker *checker, uint64_t address) {
  const ShadowPage *page = findPage(checker, address);
  return page ? *cellAt(page, address) : 0;
}

// The address's page, with cells of at most 2^shift bytes.
static ShadowPage *usePage(RaceChecker *checker, uint64_t address, int shift) {
  ShadowPage *page = findPage(checker, address);
  if (page && page->cellShift <= shift)
    return page;
  uint32_t *cells = ARENA_ARRAY(&checker->arena, uint32_t, PageBytes >> shift);
  if (!page) {
    page = ARENA_NEW(&checker->arena, ShadowPage);
    mapSet(&checker->pages, pageKey(address / PageBytes), page);
  }
  for (int i = 0; page->cells && i < PageBytes >> shift; i++) {
    cells[i] = *cellAt(page, i << shift);
    if ((i << shift) % (1 << page->cellShift))
      historyRetain(checker, cells[i]);
  }
  *page = (ShadowPage){address / PageBytes, shift, cells};
  return page;
}

static bool sameStep(const Step *a, const Step *b) {
  return a->from == b->from && a->actor == b->actor && a->time == b->time &&
         a->kind == b->kind && a->changesValue == b->changesValue &&
         a->site == b->site;
}

// Finds where the step leads, in the cache or by the rules. Null for a race.
static const Transition *transitionFor(const RaceAccess *access, Step step,
                                       Race *race) {
  RaceChecker *checker = access->actor->checker;
  uint64_t hash =
      ((uintptr_t)step.site + step.actor * 0x10001ull +
       ((uint64_t)step.from << 1 | step.changesValue) * 0x9e3779b9) *
      0x9e3779b97f4a7c15;
  Transition *cached = &checker->transitions[(hash >> 32) % CachedTransitions];
  if (sameStep(&cached->step, &step))
    return cached;
  uint32_t to;
  if (step.kind == StepPublish)
    to = historyAfterPublish(access->actor, step.from);
  else if (!historyAfterAccess(access, step.changesValue, step.from, &to, race))
    return NULL;
  historyRetain(checker, step.from);
  historyDrop(checker, cached->step.from);
  historyDrop(checker, cached->to);
  *cached = (Transition){step, to};
  return cached;
}

static bool changesValue(const RaceAccess *access, uint64_t offset, int bytes) {
  if (!access->after)
    return true;
  for (uint64_t i = offset; i < offset + bytes; i++)
    if (access->before[i] != access->after[i])
      return true;
  return false;
}

// Takes each cell of the access through the step of this kind.
static bool stepCells(const RaceAccess *access, int kind, Race *race) {
  const RaceActor *actor = access->actor;
  RaceChecker *checker = actor->checker;
  // Each element that is written may repeat a value or not.
  int widest = kind == RaceWrite ? access->elementBytes : WidestCell;
  int shift = __builtin_ctzll(access->address | access->bytes | widest);
  Step step = {0, actor->index, actor->time, kind, false, access->site};
  const Transition *last = NULL;
  const ShadowPage *page = NULL;
  for (uint64_t done = 0; done < access->bytes; done += 1 << page->cellShift) {
    uint64_t address = access->address + done;
    if (!page || address % PageBytes == 0)
      page = usePage(checker, address, shift);
    uint32_t *cell = cellAt(page, address);
    step.from = *cell;
    step.changesValue =
        kind == RaceWrite && changesValue(access, done, 1 << page->cellShift);
    if (!last || last->step.from != step.from ||
        last->step.changesValue != step.changesValue)
      last = transitionFor(access, step, race);
    if (!last) {
      race->address = address;
      return false;
    }
    *cell = historyRetain(checker, last->to);
    historyDrop(checker, step.from);
  }
  return true;
}

bool racesCheck(const RaceAccess *access, Race *race) {
  return stepCells(access, (int)access->kind, race);
}

void racesPublish(RaceActor *actor, uint64_t flag, uint64_t bytes) {
  if (actor->released)
    stepCells(&(RaceAccess){actor, .address = flag, .bytes = bytes},
              StepPublish, &(Race){0});
}

void racesObserve(RaceActor *actor, uint64_t flag, uint64_t bytes) {
  RaceChecker *checker = actor->checker;
  uint32_t last = 0;
  for (uint64_t address = flag; address < flag + bytes; address++) {
    uint32_t index = historyAt(checker, address);
    if (index != last)
      clockJoin(checker, &actor->observed,
                checker->histories.at[index]->published);
    last = index;
  }
}

bool racesIsWritten(RaceChecker *checker, uint64_t address) {
  const History *history = checker->histories.at[historyAt(checker, address)];
  return history->lists[Writes] || history->lists[AtomicUpdates];
}
