// Watch.c: shows each program's accesses to the race checker, and puts a race
// in the source's terms.
#include "Program.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Launch.h"
#include "tilec/IR/Diagnostics.h"

#include <pthread.h>
#include <string.h>

// What the checker needs to know of a load, a store or an atomic.
typedef struct {
  MlirOperation op;
  RaceAccessKind kind;
  uint32_t scatter;
  bool acquires, releases;
} Site;

struct Watch {
  Arena *arena;
  MlirOperation kernel;
  const InterpreterArgument *arguments;
  const int64_t *grid;
  Map sites;

  pthread_mutex_t lock; // For the rest, and the memory that sites touch.
  RaceChecker *checker;
  const Site *laterSite; // Null until there is a race.
  uint64_t laterProgram;
  Race race;
};

//===--- Choosing what to watch -------------------------------------------===//

static uintptr_t endOf(const InterpreterArgument *a) {
  int64_t span = 1;
  for (int axis = 0; axis < a->rank; axis++) {
    if (!a->sizes[axis])
      return (uintptr_t)a->data;
    span += (a->sizes[axis] - 1) * a->strides[axis];
  }
  return (uintptr_t)a->data + span * a->elementBytes;
}

// The parameter that the op accesses; -1 if that is only known as it runs.
static intptr_t parameterOf(const Watch *w, MlirOperation op) {
  MlirValue root = rootMemory(operandOf(op, 0));
  return mlirValueIsABlockArgument(root) &&
                 mlirBlockEqual(mlirBlockArgumentGetOwner(root),
                                blockOf(w->kernel, 0))
             ? mlirBlockArgumentGetArgNumber(root)
             : -1;
}

// Most reads are of memory that nothing writes, and cannot race.
static bool mayBeWritten(const Watch *w, intptr_t parameter, Ops writes) {
  FOR_EACH (write, writes) {
    intptr_t written = parameterOf(w, *write);
    if (parameter < 0 || written < 0)
      return true;
    const InterpreterArgument *a = &w->arguments[parameter],
                              *b = &w->arguments[written];
    if ((uintptr_t)a->data < endOf(b) && (uintptr_t)b->data < endOf(a))
      return true;
  }
  return false;
}

// Whether the atomic's scope is too narrow for other programs, to which it is a
// plain access.
static bool isPrivateAtomic(MlirOperation op) {
  return opKind(op) == OpAtomic && stringAttrIs(op, "scope", "cta");
}

static RaceAccessKind kindOf(MlirOperation op) {
  if (opKind(op) == OpLoad)
    return RaceRead;
  if (opKind(op) == OpStore || isPrivateAtomic(op))
    return RaceWrite;
  if (stringAttrIs(op, "update", "load"))
    return RaceAtomicRead;
  return hasUses(resultOf(op)) ? RaceAtomicFetch : RaceAtomicUpdate;
}

static void findSites(Watch *w, Ops accesses, Ops writes) {
  Map scatters = numberScatters(w->arena, w->kernel);
  bool anyAcquires = false;
  FOR_EACH (op, accesses)
    anyAcquires |= acquires(*op);
  FOR_EACH (op, accesses) {
    if (!mayBeWritten(w, parameterOf(w, *op), writes))
      continue;
    bool isPrivate = isPrivateAtomic(*op);
    Site *site = ARENA_NEW(w->arena, Site);
    *site = (Site){*op, kindOf(*op), (uintptr_t)mapGet(&scatters, op->ptr),
                   acquires(*op) && !isPrivate,
                   releases(*op) && !isPrivate && anyAcquires};
    mapSet(&w->sites, op->ptr, site);
  }
}

Watch *watchStart(Arena *arena, MlirOperation kernel,
                  const InterpreterArgument *arguments, const int64_t grid[3]) {
  Watch *w = ARENA_NEW(arena, Watch);
  *w = (Watch){arena, kernel, arguments, grid, {arena}};
  findSites(w, nestedAccesses(arena, kernel), nestedWrites(arena, kernel));
  if (!canGuessInlinePtx(arena, kernel, &w->sites))
    return NULL;
  pthread_mutex_init(&w->lock, NULL);
  w->checker = racesCreate((uint64_t)grid[0] * grid[1] * grid[2]);
  return w;
}

//===--- Running ----------------------------------------------------------===//

static uint64_t programNumber(const Machine *m) {
  const int64_t *id = m->programId;
  return id[0] + m->grid[0] * (id[1] + m->grid[1] * id[2]);
}

void watchStartProgram(Machine *m) {
  pthread_mutex_lock(&m->watch->lock);
  m->actor = racesStartActor(m->watch->checker, programNumber(m));
  pthread_mutex_unlock(&m->watch->lock);
}

void watchFinishProgram(Machine *m) {
  pthread_mutex_lock(&m->watch->lock);
  racesFinishActor(m->actor);
  pthread_mutex_unlock(&m->watch->lock);
}

enum { LongestRun = 256 };

// Elements of the access, from `first` on, that are neighbours in memory.
typedef struct {
  int64_t first, count;
  uint64_t address, bytes;
} Run;

static bool nextRun(const Machine *m, int elementBytes, Run *run) {
  const Cell *addresses = m->scratch.cells;
  int64_t first = run->first + run->count, count = 1;
  while (first < m->scratch.count && !addresses[first])
    first++;
  if (first == m->scratch.count)
    return false;
  while (first + count < m->scratch.count && count < LongestRun &&
         addresses[first + count] == addresses[first] + count * elementBytes)
    count++;
  *run = (Run){first, count, addresses[first], count * elementBytes};
  return true;
}

static bool checkRuns(Machine *m, const Site *site, int bytes,
                      const Cell *stored) {
  uint8_t after[(LongestRun + 1) * sizeof(Cell)];
  for (Run run = {0}; nextRun(m, bytes, &run);) {
    for (int64_t i = 0; stored && i < run.count; i++)
      memcpy(after + i * bytes, &stored[run.first + i], sizeof(Cell));
    RaceAccess access = {m->actor,
                         site->kind,
                         site,
                         site->scatter,
                         bytes,
                         run.address,
                         run.bytes,
                         (const uint8_t *)run.address,
                         stored ? after : NULL};
    if (!racesCheck(&access, &m->watch->race))
      return false;
  }
  return true;
}

// An atomic's own access comes after its acquire and before its release.
static bool checkAccess(Machine *m, const Site *site, int bytes,
                        const Cell *stored) {
  if (site->acquires) {
    for (Run run = {0}; nextRun(m, bytes, &run);)
      racesObserve(m->actor, run.address, run.bytes);
    racesAcquire(m->actor);
  }
  if (!checkRuns(m, site, bytes, stored))
    return false;
  if (site->releases) {
    racesRelease(m->actor);
    for (Run run = {0}; nextRun(m, bytes, &run);)
      racesPublish(m->actor, run.address, run.bytes);
  }
  return true;
}

bool watchAccess(Machine *m, const Instruction *in, MoveData *move) {
  Watch *w = m->watch;
  const Site *site = mapGet(&w->sites, in->op.ptr);
  if (!site) {
    move(m, in);
    return true;
  }
  const SlotRef *value = in->results.count
                             ? in->results.at
                             : &in->operands.at[in->operands.count - 1];
  const Cell *stored = in->results.count ? NULL : m->slots[value->slot].cells;
  pthread_mutex_lock(&w->lock);
  if (!w->laterSite && !checkAccess(m, site, cellBytes(value->type), stored)) {
    w->laterSite = site;
    w->laterProgram = programNumber(m);
  }
  bool ok = !w->laterSite;
  if (ok)
    move(m, in);
  pthread_mutex_unlock(&w->lock);
  return ok;
}

//===--- Reporting --------------------------------------------------------===//

// "y[3, 4]", or null if the address is no element of the parameter.
static const char *describeElement(const Watch *w, intptr_t parameter,
                                   uintptr_t address) {
  const InterpreterArgument *a = &w->arguments[parameter];
  if (!a->rank || address < (uintptr_t)a->data || address >= endOf(a))
    return NULL;
  int64_t rest = (int64_t)(address - (uintptr_t)a->data) / a->elementBytes;
  int64_t coordinates[MaxRank] = {0};
  for (int64_t limit = INT64_MAX; rest;) {
    int widest = -1;
    for (int axis = 0; axis < a->rank; axis++)
      if (a->sizes[axis] > 1 && a->strides[axis] > 0 &&
          a->strides[axis] < limit &&
          (widest < 0 || a->strides[axis] > a->strides[widest]))
        widest = axis;
    if (widest < 0)
      return NULL;
    limit = a->strides[widest];
    coordinates[widest] = rest / limit;
    rest %= limit;
  }
  Text name = {0};
  MlirValue argument = mlirBlockGetArgument(blockOf(w->kernel, 0), parameter);
  textFormat(&name, "%s", parameterName(argument));
  for (int axis = 0; axis < a->rank; axis++)
    textFormat(&name, "%s%lld", axis ? ", " : "[",
               (long long)coordinates[axis]);
  textFormat(&name, "]");
  return textToArena(&name, w->arena);
}

static const char *racingElement(const Watch *w, const Site *site) {
  intptr_t own = parameterOf(w, site->op);
  const char *name = own < 0 ? NULL : describeElement(w, own, w->race.address);
  intptr_t count = mlirBlockGetNumArguments(blockOf(w->kernel, 0));
  for (intptr_t i = 0; !name && i < count; i++)
    name = describeElement(w, i, w->race.address);
  return name ? name : "memory";
}

static const char *verbOf(const Site *site) {
  static const char *const verbs[] = {[RaceRead] = "read",
                                      [RaceWrite] = "write",
                                      [RaceAtomicRead] = "volatile read",
                                      [RaceAtomicUpdate] = "atomic update",
                                      [RaceAtomicFetch] = "atomic update"};
  return isPrivateAtomic(site->op) ? "update with the scope \"cta\""
                                   : verbs[site->kind];
}

// "k.tile:5:5: write of y[0] in program (1, 0, 0)"
static const char *describe(const Watch *w, const Site *site, const char *when,
                            uint64_t program) {
  SourcePlace place = placeOf(mlirOperationGetLocation(site->op));
  const char *where = place.file
                          ? arenaFormat(w->arena, "%s:%d:%d: ", place.file,
                                        place.line, place.column)
                          : "";
  return arenaFormat(w->arena, "%s%s%s of %s in program (%llu, %llu, %llu)",
                     where, when, verbOf(site), racingElement(w, site),
                     (unsigned long long)(program % w->grid[0]),
                     (unsigned long long)(program / w->grid[0] % w->grid[1]),
                     (unsigned long long)(program / w->grid[0] / w->grid[1]));
}

static void reportRace(const Watch *w) {
  errorAt(mlirOperationGetLocation(w->laterSite->op),
          "race between programs on %s: nothing orders these accesses; use "
          "atomics, or give each program its own elements\n  %s\n  %s",
          racingElement(w, w->laterSite),
          describe(w, w->laterSite, "", w->laterProgram),
          describe(w, w->race.site, "earlier ", w->race.actor));
}

static void markWritten(const Watch *w, const Footprint *footprint) {
  for (int64_t i = 0; i < footprint->count; i++)
    footprint->isWritten[i] |= racesIsWritten(
        w->checker, (uintptr_t)footprint->data + i * footprint->elementBytes);
}

bool watchStop(Watch *w, RaceSearch *search) {
  if (w->laterSite)
    reportRace(w);
  search->foundRace |= w->laterSite != NULL;
  FOR_EACH (footprint, search->footprints)
    markWritten(w, footprint);
  racesDestroy(w->checker);
  pthread_mutex_destroy(&w->lock);
  return !w->laterSite;
}
