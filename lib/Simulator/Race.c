// Race.c: finds accesses to shared and global memory, by the threads of one
// cluster, that nothing orders.
//
// Each 4-byte word has a list of the accesses that a later one could still race
// with. Two accesses race unless the later one's clock covers the earlier, so
// what is found does not depend on the two having run close together.
#include "Machine.h"

#include "tilec/Support/Bits.h"

#include <stdlib.h>
#include <string.h>

enum { WordBytes = 4, PageBytes = 256, FewestRecords = 1024 };
// No pipeline is this deep, and each access walks the whole list.
enum { MaxUnawaited = 256 };

typedef struct Record {
  uint32_t next, time;
  LaneMask lanes; // All made the same access at the same time.
  int32_t pc;
  uint16_t warp;
  uint8_t flags, bytes; // A bit for each byte of the word.
} Record;

// One word of an access.
typedef struct {
  const Access *access;
  Cluster *cluster;
  Place place;
  uint32_t *list;
  unsigned bytes, changedBytes;
} Word;

static uint32_t *globalHistory(Cluster *cluster, uint64_t address) {
  uint64_t page = address / PageBytes;
  if (page != cluster->lastPage) {
    const void *key = (const void *)(uintptr_t)page;
    uint32_t *history = mapGet(&cluster->pages, key);
    if (!history) {
      history = ARENA_ARRAY(&cluster->arena, uint32_t, PageBytes / WordBytes);
      mapSet(&cluster->pages, key, history);
    }
    cluster->lastPage = page;
    cluster->lastHistory = history;
  }
  return cluster->lastHistory + address % PageBytes / WordBytes;
}

// A wgmma is the act of a whole warp, so it follows all that its lanes did.
static bool knowsThread(const Access *access, uint32_t thread, uint32_t time) {
  if (access->clock->times[thread] >= time)
    return true;
  return access->flags & AccessByWgmma
             ? (int)thread / WarpSize == access->warp->indexInCluster
             : (int)thread == threadOf(access->warp, access->lane);
}

// The lanes of the record whose access is known to be over.
static LaneMask orderedLanes(const Word *word, const Record *record) {
  const Access *access = word->access;
  if (record->flags & AccessByTicket) {
    const Ticket *ticket = &word->cluster->tickets.at[record->time];
    return ticket->time && knowsThread(access, ticket->agent, ticket->time)
               ? record->lanes
               : 0;
  }
  if (record->flags & AccessByWgmma) {
    uint32_t agent = wgmmaAgentOf(&word->cluster->warps[record->warp]);
    return access->clock->times[agent] >= record->time ? record->lanes : 0;
  }
  LaneMask ordered = 0;
  FOR_EACH_LANE (lane, record->lanes) {
    if (!knowsThread(access, record->warp * WarpSize + lane, record->time))
      continue;
    if (record->flags & AccessByWarp)
      return record->lanes;
    ordered |= laneBit(lane);
  }
  return ordered;
}

// Whether an access by one of these lanes has passed a proxy fence, if it must.
static bool isFenced(const Word *word, const Record *record, LaneMask lanes) {
  if (!(word->access->flags & AccessAsyncProxy) ||
      record->flags & AccessAsyncProxy)
    return true;
  int threads = word->cluster->threadCount;
  const uint32_t *fenced = word->access->clock->times + threads;
  if (record->flags & AccessByTicket) {
    const Ticket *ticket = &word->cluster->tickets.at[record->time];
    return (int)ticket->agent >= threads ||
           fenced[ticket->agent] >= ticket->time;
  }
  FOR_EACH_LANE (lane, lanes)
    if (fenced[record->warp * WarpSize + lane] >= record->time)
      return true;
  return false;
}

static const char *verbOf(unsigned flags) {
  return flags & AccessWrite ? "write" : "read";
}

static int laneToName(unsigned flags, int lane) {
  return flags & (AccessByWarp | AccessByWgmma) ? -1 : lane;
}

static _Noreturn void report(const Word *word, const Record *record,
                             LaneMask lanes, const char *fault,
                             const char *cause) {
  const Access *access = word->access;
  const Warp *warp = access->warp;
  Text *text = simBeginFault(warp, warp->pc);
  uint64_t address = word->place.address;
  if (word->place.space == SpaceShared)
    address -= SharedBase;
  else
    address -=
        heapNearest(word->cluster->machine->launch->heap, address)->address;
  *warp->cluster->machine->launch->foundGlobalRace =
      word->place.space == SpaceGlobal;
  textFormat(text, "%s at byte %llu of %s: this %s follows a %s %s", fault,
             (unsigned long long)address,
             word->place.space == SpaceShared ? "shared memory"
                                              : "a global allocation",
             verbOf(access->flags), verbOf(record->flags), cause);
  simDescribe(warp, laneToName(access->flags, access->lane), warp->pc,
              verbOf(access->flags));
  simDescribe(&word->cluster->warps[record->warp],
              laneToName(record->flags, firstLane(lanes)), record->pc,
              record->flags & AccessWrite ? "earlier write" : "earlier read");
  simEndFault(warp);
}

static _Noreturn void reportRace(const Word *word, const Record *record) {
  bool isPending = record->flags & AccessByTicket &&
                   !word->cluster->tickets.at[record->time].time;
  report(word, record, record->lanes & ~orderedLanes(word, record), "race",
         isPending ? "by a copy that no wait has covered"
         : record->flags & (AccessByTicket | AccessByWgmma)
             ? "that is asynchronous, and not known here to be over"
             : "by another thread, with no barrier between them");
}

static bool conflicts(const Word *word, const Record *record) {
  unsigned flags = word->access->flags;
  return record->bytes & word->bytes && (flags | record->flags) & AccessWrite &&
         !(flags & record->flags & AccessStrong);
}

// The plain writes on a byte's list all wrote the same value, unless they are
// marked as overwritten, so a read is safe once it follows any of them.
static void checkRead(const Word *word) {
  const Record *records = word->cluster->records;
  const Record *suspects[WordBytes] = {0};
  unsigned safeBytes = 0, suspectBytes = 0;
  for (uint32_t i = *word->list; i; i = records[i].next) {
    const Record *record = &records[i];
    if (!conflicts(word, record))
      continue;
    LaneMask ordered = orderedLanes(word, record);
    bool isCurrent = !(record->flags & (AccessStrong | AccessOverwritten));
    if (!isCurrent && ordered != record->lanes)
      reportRace(word, record);
    if (word->access->flags & AccessNonCoherent)
      report(word, record, record->lanes, "stale read",
             "by the same kernel, which ld.global.nc need not see");
    if (ordered && isFenced(word, record, ordered)) {
      safeBytes |= isCurrent ? record->bytes : 0;
      continue;
    }
    suspectBytes |= record->bytes & word->bytes;
    FOR_EACH_LANE (byte, record->bytes)
      suspects[byte] = record;
  }
  if (!(suspectBytes & ~safeBytes))
    return;
  const Record *record = suspects[firstLane(suspectBytes & ~safeBytes)];
  LaneMask ordered = orderedLanes(word, record);
  if (!ordered)
    reportRace(word, record);
  report(word, record, ordered, "missing proxy fence",
         "with no fence.proxy.async between them");
}

// Of the lanes of a scatter that hit one element, any may win.
static bool isSameStore(const Word *word, const Record *record) {
  if (word->place.space != SpaceGlobal)
    return false;
  const Instruction *code = word->cluster->machine->kernel->code.at;
  return code[record->pc].origin->placeNumber ==
         code[word->access->warp->pc].origin->placeNumber;
}

// A thread's load may still be under way after it has arrived at an mbarrier,
// and a copy does not queue behind it as a store would.
static void checkReadsAreFenced(const Word *word, const Record *record) {
  if (word->place.space != SpaceShared || record->flags & AccessWrite ||
      (record->flags & AccessByWarp && isFenced(word, record, record->lanes)))
    return;
  FOR_EACH_LANE (lane, record->lanes)
    if (!isFenced(word, record, laneBit(lane)))
      report(word, record, laneBit(lane), "missing proxy fence",
             "with no fence.proxy.async between them");
}

// A write that repeats an unordered one is harmless, and so cannot disturb the
// reads that followed that one either.
static void checkWrite(const Word *word) {
  Record *records = word->cluster->records;
  const Record *readers[WordBytes] = {0};
  unsigned repeatedBytes = 0, readBytes = 0;
  for (uint32_t i = *word->list; i; i = records[i].next) {
    Record *record = &records[i];
    if (!conflicts(word, record))
      continue;
    if (orderedLanes(word, record) == record->lanes) {
      if (word->access->flags & AccessAsyncProxy)
        checkReadsAreFenced(word, record);
      continue;
    }
    if (!(record->flags & AccessWrite)) {
      readBytes |= record->bytes & word->bytes;
      FOR_EACH_LANE (byte, record->bytes)
        readers[byte] = record;
    } else if ((record->flags | word->access->flags) & AccessStrong ||
               (record->bytes & word->changedBytes &&
                !isSameStore(word, record))) {
      reportRace(word, record);
    } else {
      repeatedBytes |= record->bytes & ~word->changedBytes;
      if (record->bytes & word->changedBytes)
        record->flags |= AccessOverwritten;
    }
  }
  if (readBytes & ~repeatedBytes)
    reportRace(word, readers[firstLane(readBytes & ~repeatedBytes)]);
}

// The lanes of a record that the new access stands in for: whatever races with
// them races with it too.
static LaneMask replacedLanes(const Word *word, const Record *record) {
  const Access *access = word->access;
  if ((access->flags & (AccessWrite | AccessStrong)) == AccessWrite)
    return orderedLanes(word, record);
  if (record->flags != access->flags)
    return 0;
  if (record->flags & AccessByTicket)
    return record->time == access->time ? record->lanes
                                        : orderedLanes(word, record);
  if (record->flags & AccessByWgmma) {
    const Warp *other = &word->cluster->warps[record->warp];
    return wgmmaAgentOf(other) == wgmmaAgentOf(access->warp) &&
                   record->time <= access->time
               ? record->lanes
               : 0;
  }
  if (record->warp != access->warp->indexInCluster)
    return 0;
  return record->flags & AccessByWarp ? ALL_LANES : laneBit(access->lane);
}

static uint32_t newRecord(const Word *word) {
  Cluster *cluster = word->cluster;
  uint32_t index = cluster->freeRecord;
  if (index) {
    cluster->freeRecord = cluster->records[index].next;
    return index;
  }
  index = ++cluster->recordCount; // 0 ends a list.
  if (index < cluster->recordCapacity)
    return index;
  size_t capacity = maxInt(2 * (int64_t)index, FewestRecords);
  Record *records = capacity <= UINT32_MAX
                        ? realloc(cluster->records, capacity * sizeof(Record))
                        : NULL;
  if (!records)
    simFault(word->access->warp, word->access->lane,
             "the host has no memory left to remember this cluster's accesses");
  cluster->records = records;
  cluster->recordCapacity = capacity;
  return index;
}

static void addRecord(const Word *word, Record record) {
  uint32_t index = newRecord(word);
  record.next = *word->list;
  word->cluster->records[index] = record;
  *word->list = index;
}

static void remember(const Word *word) {
  const Access *access = word->access;
  Cluster *cluster = word->cluster;
  Record new = {0,
                access->time,
                access->flags & AccessByWarp ? ALL_LANES
                                             : laneBit(access->lane),
                access->warp->pc,
                access->warp->indexInCluster,
                access->flags,
                word->bytes};
  bool merged = false;
  int unawaited = 0;
  for (uint32_t *link = word->list; *link;) {
    uint32_t index = *link;
    Record *old = &cluster->records[index];
    if (old->time == new.time && old->pc == new.pc && old->warp == new.warp &&
        old->flags == new.flags && old->bytes == new.bytes) {
      old->lanes |= new.lanes;
      merged = true;
    } else if (!(old->bytes & ~new.bytes)) {
      old->lanes &= ~replacedLanes(word, old);
    } else if (old->bytes & new.bytes &&
               !(old->lanes & ~replacedLanes(word, old))) {
      old->bytes &= ~new.bytes;
    }
    if (old->lanes) {
      unawaited += old->flags & AccessByTicket && old->pc == new.pc &&
                   old->warp == new.warp && old->lanes & new.lanes;
      link = &old->next;
      continue;
    }
    *link = old->next;
    old->next = cluster->freeRecord;
    cluster->freeRecord = index;
  }
  if (unawaited > MaxUnawaited)
    simFault(access->warp, access->lane,
             "endless loop: over %d copies of one word with no wait",
             MaxUnawaited);
  if (!merged)
    addRecord(word, new);
}

static void watch(const Access *access, Place place, const uint8_t *data,
                  uint64_t bytes) {
  if (place.space != SpaceShared && place.space != SpaceGlobal)
    return;
  if (place.space == SpaceGlobal)
    simCheckGrid(access, place, data, bytes);
  Cluster *cluster = access->warp->cluster;
  while (bytes) {
    unsigned first = place.address % WordBytes;
    unsigned count = minInt(WordBytes - first, (int64_t)bytes);
    Word word = {access, cluster, place, .bytes = ((1u << count) - 1) << first};
    word.list = place.space == SpaceShared
                    ? &place.block->history[place.address / WordBytes]
                    : globalHistory(cluster, place.address);
    if (data) {
      for (unsigned i = 0; i < count; i++)
        word.changedBytes |= (unsigned)(data[i] != place.host[i])
                             << (first + i);
      data += count;
    }
    (data ? checkWrite : checkRead)(&word);
    remember(&word);
    place = placeAfter(place, count);
    bytes -= count;
  }
}

void simRead(const Access *access, Place place, uint64_t bytes) {
  watch(access, place, NULL, bytes);
}

void simWrite(const Access *access, Place place, const void *data,
              uint64_t bytes) {
  watch(access, place, data, bytes);
  memmove(place.host, data, bytes);
  if (place.space == SpaceGlobal)
    heapNoteWrite(access->warp->cluster->machine->launch->heap, place.address,
                  bytes);
  noteProgress(access->warp->cluster);
}
