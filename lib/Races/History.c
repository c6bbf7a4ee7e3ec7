// History.c: the rules. Which earlier accesses to a cell a new one must follow,
// and which of them are still worth remembering.
#include "Checker.h"

#include <limits.h>
#include <string.h>

// How far down a list to look for events that have become redundant. Few actors
// run at once, so those lie near its head.
enum { PruningDepth = 8 };

//===--- Lists of events --------------------------------------------------===//

static Event *retainEvents(Event *list) {
  if (list)
    list->references++;
  return list;
}

static void dropEvents(RaceChecker *checker, Event *list) {
  while (list && !--list->references) {
    Event *next = list->next;
    list->next = checker->freeEvents;
    checker->freeEvents = list;
    list = next;
  }
}

// Takes over the reference to `rest`.
static Event *prepend(RaceChecker *checker, Event event, Event *rest) {
  Event *head = checker->freeEvents;
  if (head)
    checker->freeEvents = head->next;
  else
    head = ARENA_NEW(&checker->arena, Event);
  *head = event;
  head->next = rest;
  head->references = 1;
  return head;
}

static void replaceEvents(RaceChecker *checker, Event **list, Event *events) {
  dropEvents(checker, *list);
  *list = events;
}

static bool follows(const RaceActor *actor, const Event *event) {
  return event->actor == actor->index ||
         clockTime(actor->checker, actor->known, event->actor) >= event->time;
}

// Whether the event came after a finished actor's last release, so that no
// later access can be ordered after it.
static bool isUnreleased(const RaceChecker *checker, const Event *event) {
  return checker->actors.at[event->actor].finalTime == event->time;
}

// Whether the rule for scatters excuses `a` only where it excuses `b`.
static bool isAsStrict(const Event *a, const Event *b) {
  return !a->scatter || a->scatter == b->scatter;
}

// Whether all that would race with `event` races with one of the list anyway.
static bool isCovered(const RaceChecker *checker, const Event *list,
                      const Event *event) {
  for (int i = 0; list && i < PruningDepth; i++, list = list->next)
    if (isAsStrict(list, event) &&
        (isUnreleased(checker, list) ||
         (list->actor == event->actor && list->time == event->time)))
      return true;
  return false;
}

// Whether a list needs `event` no more, now that `newer` joins it.
static bool isRedundant(const RaceActor *actor, EventList kind,
                        const Event *newer, const Event *event) {
  if (kind == FirstWrites)
    return isUnreleased(actor->checker, event);
  return isAsStrict(newer, event) &&
         (kind == Overwritten || follows(actor, event));
}

static Event *pruned(const RaceActor *actor, EventList kind, const Event *newer,
                     Event *list, int depth) {
  if (!list || !depth)
    return retainEvents(list);
  Event *rest = pruned(actor, kind, newer, list->next, depth - 1);
  if (isRedundant(actor, kind, newer, list))
    return rest;
  if (rest != list->next)
    return prepend(actor->checker, *list, rest);
  dropEvents(actor->checker, rest);
  return retainEvents(list);
}

static bool followsOne(const RaceActor *actor, const Event *list, int depth) {
  for (; list && depth; list = list->next, depth--)
    if (follows(actor, list))
      return true;
  return false;
}

static void addEvent(const RaceActor *actor, History *history, EventList kind,
                     Event event) {
  RaceChecker *checker = actor->checker;
  Event **list = &history->lists[kind];
  if (kind == FirstWrites ? !followsOne(actor, *list, PruningDepth)
                          : !isCovered(checker, *list, &event))
    replaceEvents(checker, list,
                  prepend(checker, event,
                          pruned(actor, kind, &event, *list, PruningDepth)));
}

//===--- Histories --------------------------------------------------------===//

static History *copyHistory(RaceChecker *checker, uint32_t from) {
  if (!checker->freeHistories.count) {
    VEC_PUSH(&checker->arena, checker->freeHistories, checker->histories.count);
    VEC_PUSH(&checker->arena, checker->histories,
             ARENA_NEW(&checker->arena, History));
  }
  uint32_t index = checker->freeHistories.at[--checker->freeHistories.count];
  History *copy = checker->histories.at[index];
  *copy = *checker->histories.at[from];
  copy->index = index;
  copy->references = 1;
  for (EventList kind = 0; kind < EventListCount; kind++)
    retainEvents(copy->lists[kind]);
  clockRetain(copy->published);
  return copy;
}

void historyDrop(RaceChecker *checker, uint32_t index) {
  History *history = checker->histories.at[index];
  if (!index || --history->references)
    return;
  for (EventList kind = 0; kind < EventListCount; kind++)
    dropEvents(checker, history->lists[kind]);
  clockDrop(checker, history->published);
  VEC_PUSH(&checker->arena, checker->freeHistories, index);
}

// Gives the original in place of a copy that has not changed.
static uint32_t finishCopy(RaceChecker *checker, History *copy, uint32_t from) {
  const History *original = checker->histories.at[from];
  if (memcmp((const void *)copy->lists, (const void *)original->lists,
             sizeof(copy->lists)) != 0 ||
      copy->published != original->published)
    return copy->index;
  historyDrop(checker, copy->index);
  return historyRetain(checker, from);
}

uint32_t historyAfterPublish(RaceActor *actor, uint32_t from) {
  History *history = copyHistory(actor->checker, from);
  clockJoin(actor->checker, &history->published, actor->released);
  return finishCopy(actor->checker, history, from);
}

//===--- The rules --------------------------------------------------------===//

// One access to one cell.
typedef struct {
  const RaceActor *actor;
  Event event;
  History *history; // The copy that it changes.
  Race *race;
  bool joinsScatter; // It has met an unordered write of its own scatter.
} Check;

static bool blame(const Check *c, EventList kind, const Event *event) {
  *c->race = (Race){.actor = c->actor->checker->actors.at[event->actor].id,
                    .site = event->site,
                    .writes = kind == Writes || kind == Overwritten ||
                              kind == AtomicUpdates};
  return false;
}

static bool followsAll(Check *c, EventList kind) {
  for (const Event *e = c->history->lists[kind]; e; e = e->next) {
    if (follows(c->actor, e))
      continue;
    if (!e->scatter || e->scatter != c->event.scatter)
      return blame(c, kind, e);
    c->joinsScatter = true;
  }
  return true;
}

// The writes all left one value, so a read is safe once it follows any.
static bool followsAnyWrite(const Check *c) {
  const Event *writes = c->history->lists[Writes];
  return !writes ||
         followsOne(c->actor, c->history->lists[FirstWrites], INT_MAX) ||
         blame(c, Writes, writes);
}

// The current writes followed the earlier ones, so they stand in for those,
// unless a scatter let them pass.
static void overwrite(const Check *c) {
  RaceChecker *checker = c->actor->checker;
  Event **writes = &c->history->lists[Writes];
  Event **earlier = &c->history->lists[Overwritten];
  if (*writes && !c->history->isContested)
    replaceEvents(
        checker, earlier,
        pruned(c->actor, Overwritten, *writes, *earlier, PruningDepth));
  for (const Event *e = *writes; e; e = e->next)
    if (!isCovered(checker, *earlier, e))
      *earlier = prepend(checker, *e, *earlier);
  replaceEvents(checker, writes, NULL);
  replaceEvents(checker, &c->history->lists[FirstWrites], NULL);
  c->history->isContested = false;
}

static bool checkRead(Check *c) {
  if (!followsAnyWrite(c) || !followsAll(c, Overwritten) ||
      !followsAll(c, AtomicUpdates))
    return false;
  addEvent(c->actor, c->history,
           c->history->lists[Writes] ? SettledReads : Reads, c->event);
  return true;
}

static bool checkWrite(Check *c, bool changesValue) {
  if (changesValue && !(followsAll(c, Writes) && followsAll(c, SettledReads)))
    return false;
  if (!followsAll(c, Overwritten) || !followsAll(c, Reads) ||
      !followsAll(c, AtomicReads) || !followsAll(c, AtomicUpdates))
    return false;
  if (changesValue)
    overwrite(c);
  c->history->isContested |= c->joinsScatter;
  addEvent(c->actor, c->history, Writes, c->event);
  addEvent(c->actor, c->history, FirstWrites, c->event);
  // Only atomics carry a release on to later readers.
  clockDrop(c->actor->checker, c->history->published);
  c->history->published = NULL;
  return true;
}

static bool checkAtomicRead(Check *c) {
  if (!followsAnyWrite(c) || !followsAll(c, Overwritten))
    return false;
  addEvent(c->actor, c->history, AtomicReads, c->event);
  return true;
}

static bool checkAtomicUpdate(Check *c, bool fetches) {
  if (!followsAll(c, Writes) || !followsAll(c, Overwritten) ||
      !followsAll(c, Reads) || !followsAll(c, SettledReads))
    return false;
  overwrite(c);
  if (fetches)
    replaceEvents(c->actor->checker, &c->history->lists[AtomicUpdates], NULL);
  addEvent(c->actor, c->history, AtomicUpdates, c->event);
  return true;
}

bool historyAfterAccess(const RaceAccess *access, bool changesValue,
                        uint32_t from, uint32_t *to, Race *race) {
  const RaceActor *actor = access->actor;
  RaceAccessKind kind = access->kind;
  Check c = {actor,
             {.site = access->site,
              .actor = actor->index,
              .time = actor->time,
              .scatter = kind == RaceWrite ? access->scatter : 0},
             copyHistory(actor->checker, from),
             race};
  bool isOrdered = kind == RaceRead    ? checkRead(&c)
                   : kind == RaceWrite ? checkWrite(&c, changesValue)
                   : kind == RaceAtomicRead
                       ? checkAtomicRead(&c)
                       : checkAtomicUpdate(&c, kind == RaceAtomicFetch);
  if (isOrdered)
    *to = finishCopy(actor->checker, c.history, from);
  else
    historyDrop(actor->checker, c.history->index);
  return isOrdered;
}
