// GridRace.c: finds races in global memory between the clusters of a grid.
//
// To the race checker a whole cluster is one actor. So a release by any thread
// covers what all of them have done, which can hide a race but never invents
// one. Race.c judges the threads of a cluster against each other.
#include "Machine.h"

enum { WordBytes = 4 };

static const Instruction *currentInstruction(const Warp *warp) {
  return &warp->cluster->machine->kernel->code.at[warp->pc];
}

// The warp's actor, if the instruction's scope reaches other clusters.
static RaceActor *actorInScope(const Warp *warp) {
  return currentInstruction(warp)->flags & FlagClusterScope
             ? NULL
             : warp->cluster->actor;
}

static void describeEarlier(Text *text, const Machine *machine,
                            const Race *race) {
  const Launch *launch = machine->launch;
  const Origin *origin = race->site;
  uint32_t id[3];
  simFirstBlock(launch, race->actor, id);
  textFormat(text, "\n  ");
  simAppendSource(text, origin);
  textFormat(text, "earlier %s in %sblock (%u, %u, %u)",
             race->writes ? "write" : "read",
             machine->blocksPerCluster > 1 ? "the cluster of " : "", id[0],
             id[1], id[2]);
  simAppendInstruction(text, origin);
}

static _Noreturn void report(const Access *access, const Race *race) {
  const Warp *warp = access->warp;
  const Machine *machine = warp->cluster->machine;
  const char *verb = access->flags & AccessWrite ? "write" : "read";
  uint64_t start = heapNearest(machine->launch->heap, race->address)->address;
  Text *text = simBeginFault(warp, warp->pc);
  textFormat(text,
             "race at byte %llu of a global allocation: this %s follows a %s "
             "by another block, with no release and acquire between them",
             (unsigned long long)(race->address - start), verb,
             race->writes ? "write" : "read");
  simDescribe(warp, access->lane, warp->pc, verb);
  describeEarlier(text, machine, race);
  *machine->launch->foundGlobalRace = true;
  simEndFault(warp);
}

static RaceAccessKind kindOf(const Access *access) {
  bool isAtomic = access->flags & AccessStrong && actorInScope(access->warp);
  if (!(access->flags & AccessWrite))
    return isAtomic ? RaceAtomicRead : RaceRead;
  if (!isAtomic)
    return RaceWrite;
  return currentInstruction(access->warp)->resultCount ? RaceAtomicFetch
                                                       : RaceAtomicUpdate;
}

void simCheckGrid(const Access *access, Place place, const uint8_t *data,
                  uint64_t bytes) {
  RaceActor *actor = access->warp->cluster->actor;
  if (!actor)
    return;
  const Origin *origin = currentInstruction(access->warp)->origin;
  // PTX does not tell a scatter from another store, so any may be one.
  bool isStore = !(access->flags & AccessStrong);
  RaceAccess checked = {actor,
                        kindOf(access),
                        origin,
                        isStore ? origin->placeNumber : 0,
                        WordBytes,
                        place.address,
                        bytes,
                        place.host,
                        isStore ? data : NULL};
  Race race;
  if (!racesCheck(&checked, &race))
    report(access, &race);
}

void simOrderGrid(const Warp *warp, const Place *places, int bytes, bool reads,
                  bool writes) {
  RaceActor *actor = actorInScope(warp);
  if (!actor)
    return;
  uint32_t flags = currentInstruction(warp)->flags;
  FOR_EACH_LANE (lane, reads ? warp->active : 0)
    if (places[lane].space == SpaceGlobal)
      racesObserve(actor, places[lane].address, bytes);
  if (reads && flags & FlagAcquire)
    racesAcquire(actor);
  if (writes && flags & FlagRelease)
    racesRelease(actor);
  FOR_EACH_LANE (lane, writes ? warp->active : 0)
    if (places[lane].space == SpaceGlobal)
      racesPublish(actor, places[lane].address, bytes);
}

void simFenceGrid(const Warp *warp) {
  RaceActor *actor = actorInScope(warp);
  if (!actor)
    return;
  racesAcquire(actor);
  racesRelease(actor);
}
