// Clock.c: vector clocks. Lanes that know the same things share one clock, so
// a converged warp pays for one.
#include "Machine.h"

#include <string.h>

enum { MaxTickets = 1 << 25 };

static size_t timeBytes(const Cluster *cluster) {
  return cluster->clockWidth * sizeof(uint32_t);
}

static Clock *takeClock(Cluster *cluster) {
  Clock *clock = cluster->freeClocks;
  if (clock)
    cluster->freeClocks = clock->nextFree;
  else
    clock = arenaAlloc(&cluster->arena, sizeof(Clock) + timeBytes(cluster));
  clock->references = 1;
  return clock;
}

Clock *simNewClock(Cluster *cluster) {
  Clock *clock = takeClock(cluster);
  memset(clock->times, 0, timeBytes(cluster));
  return clock;
}

Clock *simCopyClock(Cluster *cluster, const Clock *clock) {
  Clock *copy = takeClock(cluster);
  memcpy(copy->times, clock->times, timeBytes(cluster));
  return copy;
}

void simDropClock(Cluster *cluster, Clock *clock) {
  if (!clock || --clock->references)
    return;
  clock->nextFree = cluster->freeClocks;
  cluster->freeClocks = clock;
}

static void joinTimes(uint32_t *restrict into, const uint32_t *restrict from,
                      int count) {
  for (int i = 0; i < count; i++)
    into[i] = into[i] > from[i] ? into[i] : from[i];
}

void simJoinClock(const Cluster *cluster, Clock *into, const Clock *from) {
  joinTimes(into->times, from->times, cluster->clockWidth);
}

void simSetClock(Warp *warp, LaneMask lanes, Clock *clock) {
  clock->references += __builtin_popcount(lanes);
  FOR_EACH_LANE (lane, lanes) {
    simDropClock(warp->cluster, warp->clocks[lane]);
    warp->clocks[lane] = clock;
  }
}

// Removes from `rest` the lanes that share a clock with its first.
static LaneMask takeSharers(const Warp *warp, LaneMask *rest) {
  const Clock *clock = warp->clocks[firstLane(*rest)];
  LaneMask sharers = 0;
  FOR_EACH_LANE (lane, *rest)
    sharers |= (LaneMask)(warp->clocks[lane] == clock) << lane;
  *rest &= ~sharers;
  return sharers;
}

// Gives lanes that share a clock one that no others see.
static Clock *ownClock(Warp *warp, LaneMask sharers) {
  Clock *clock = warp->clocks[firstLane(sharers)];
  if (clock->references == __builtin_popcount(sharers))
    return clock;
  clock = simCopyClock(warp->cluster, clock);
  simSetClock(warp, sharers, clock);
  simDropClock(warp->cluster, clock);
  return clock;
}

static void joinLanes(const Warp *warp, LaneMask lanes, Clock *into) {
  while (lanes)
    simJoinClock(warp->cluster, into,
                 warp->clocks[firstLane(takeSharers(warp, &lanes))]);
}

void simRelease(Warp *warp, LaneMask lanes, Clock *into) {
  joinLanes(warp, lanes, into);
  FOR_EACH_LANE (lane, lanes)
    into->times[threadOf(warp, lane)] = warp->time;
  warp->time++;
}

void simAcquire(Warp *warp, LaneMask lanes, const Clock *from) {
  while (lanes)
    simJoinClock(warp->cluster, ownClock(warp, takeSharers(warp, &lanes)),
                 from);
}

void simAcquireAgent(Warp *warp, uint32_t agent, uint32_t time) {
  for (LaneMask rest = warp->active; rest;)
    joinTimes(&ownClock(warp, takeSharers(warp, &rest))->times[agent], &time,
              1);
}

void simPublish(Warp *warp, LaneMask lanes, bool isRelaxed, Clock *into) {
  if (!isRelaxed)
    simRelease(warp, lanes, into);
  else if (warp->fenced)
    simJoinClock(warp->cluster, into, warp->fenced);
}

void simObserve(Warp *warp, LaneMask lanes, bool isRelaxed, const Clock *from) {
  if (!isRelaxed)
    simAcquire(warp, lanes, from);
  else if (warp->seen)
    simJoinClock(warp->cluster, warp->seen, from);
  else
    warp->seen = simCopyClock(warp->cluster, from);
}

void simFence(Warp *warp) {
  if (warp->seen)
    simAcquire(warp, warp->active, warp->seen);
  if (!warp->fenced)
    warp->fenced = simNewClock(warp->cluster);
  simRelease(warp, warp->active, warp->fenced);
}

// The fence covers the lanes' own writes and all those that they know of.
void simFenceProxy(Warp *warp) {
  int threads = warp->cluster->threadCount;
  for (LaneMask rest = warp->active; rest;) {
    LaneMask sharers = takeSharers(warp, &rest);
    uint32_t *times = ownClock(warp, sharers)->times;
    joinTimes(times + threads, times, threads);
    FOR_EACH_LANE (lane, sharers)
      times[threads + threadOf(warp, lane)] = warp->time;
  }
  warp->time++;
}

Clock *simWarpClock(Warp *warp) {
  LaneMask rest = warp->active;
  Clock *clock = warp->clocks[firstLane(takeSharers(warp, &rest))];
  if (!rest) {
    clock->references++;
    return clock;
  }
  clock = simCopyClock(warp->cluster, clock);
  joinLanes(warp, rest, clock);
  return clock;
}

uint32_t simNewTicket(Warp *warp) {
  Cluster *cluster = warp->cluster;
  if (cluster->tickets.count == MaxTickets)
    simFault(warp, -1, "endless loop: more than %d groups of copies",
             MaxTickets);
  if (!cluster->tickets.count) // 0 means none.
    VEC_PUSH(&cluster->arena, cluster->tickets, (Ticket){0});
  VEC_PUSH(&cluster->arena, cluster->tickets, (Ticket){0});
  return cluster->tickets.count - 1;
}
