// Report.c: the text of a fault: where in the source, what, and who did it.
#include "Machine.h"

#include <assert.h>
#include <string.h>

enum { MaxQuoted = 100 };

static Text *reportOf(const Warp *warp) {
  return warp->cluster->machine->launch->report;
}

static const Origin *originAt(const Warp *warp, int32_t pc) {
  return warp->cluster->machine->kernel->code.at[pc].origin;
}

void simAppendSource(Text *text, const Origin *origin) {
  if (origin->file)
    textFormat(text, "%s:%d:%d: ", origin->file, origin->line, origin->column);
}

void simAppendInstruction(Text *text, const Origin *origin) {
  textFormat(text, "\n    PTX line %d: ", origin->ptxLine);
  const char *at = origin->text;
  size_t length = *at == '}' ? 1 : strcspn(at, ";");
  int quoted = 0;
  for (size_t i = 0; i < length && quoted <= MaxQuoted; i++) {
    bool isBlank = (uint8_t)at[i] <= ' ';
    if (isBlank && (uint8_t)at[i + 1] <= ' ')
      continue;
    if (quoted++ == MaxQuoted)
      textFormat(text, "...");
    else
      textAppend(text, isBlank ? " " : at + i, 1);
  }
}

static void appendBlock(Text *text, const Block *block) {
  textFormat(text, "block (%u, %u, %u)", block->id[0], block->id[1],
             block->id[2]);
}

Text *simBeginFault(const Warp *warp, int32_t pc) {
  simAppendSource(reportOf(warp), originAt(warp, pc));
  return reportOf(warp);
}

void simDescribe(const Warp *warp, int lane, int32_t pc, const char *role) {
  Text *text = reportOf(warp);
  textFormat(text, "\n  ");
  simAppendSource(text, originAt(warp, pc));
  textFormat(text, "%s in ", role);
  appendBlock(text, warp->block);
  textFormat(text, ", warp %d", warp->index);
  if (lane >= 0)
    textFormat(text, ", lane %d", lane);
  simAppendInstruction(text, originAt(warp, pc));
}

void simEndFault(const Warp *warp) {
  Machine *machine = warp->cluster->machine;
  textFormat(reportOf(warp), "\n  kernel %s, seed %llu", machine->kernel->name,
             (unsigned long long)machine->launch->seed);
  longjmp(machine->onFault, 1);
}

void simFault(const Warp *warp, int lane, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  textFormatList(simBeginFault(warp, warp->pc), format, arguments);
  va_end(arguments);
  simDescribe(warp, lane, warp->pc, "seen");
  simEndFault(warp);
}

// Lanes that wait at one instruction for one thing.
typedef struct {
  const Warp *warp;
  Wait wait;
  LaneMask lanes;
  int32_t pc;
  const void *waitsFor;
} Waiters;

static void appendCause(Text *text, const Waiters *waiters) {
  const Block *block = waiters->warp->block;
  if (waiters->wait == WaitBarrier) {
    const NamedBarrier *barrier = waiters->waitsFor;
    int expected = barrier->expected ? barrier->expected : block->liveWarps;
    textFormat(text, "barrier %d, where %d of %d warps have arrived",
               (int)(barrier - block->barriers), barrier->arrived, expected);
  } else if (waiters->wait == WaitMbarrier) {
    const Mbarrier *mbarrier = waiters->waitsFor;
    textFormat(text,
               "the mbarrier at byte %u, whose phase %u lacks %d of %d "
               "arrivals and %d bytes",
               mbarrier->address - SharedBase, mbarrier->phase,
               mbarrier->pending, mbarrier->count, mbarrier->bytes);
  } else if (waiters->wait == WaitRegisters) {
    textFormat(text, "registers, of which the block has %d a lane to spare",
               block->spareRegisters);
  } else {
    textFormat(text, waiters->wait == WaitLanes ? "other lanes of the warp"
                     : waiters->wait == WaitCluster
                         ? "the cluster barrier"
                         : "the rest of the warpgroup to commit its wgmma");
  }
}

static bool areAlike(const Waiters *a, const Waiters *b) {
  return a->warp->block == b->warp->block && a->wait == b->wait &&
         a->lanes == b->lanes && a->pc == b->pc && a->waitsFor == b->waitsFor;
}

typedef VEC(Waiters) WaitersList;

static void collectWaiters(const Warp *warp, WaitersList *list) {
  for (Wait wait = 0; wait < WaitCount; wait++) {
    for (LaneMask rest = warp->waiting[wait]; rest;) {
      int first = firstLane(rest);
      Waiters waiters = {warp, wait, 0, warp->pcs[first],
                         warp->waitsFor[first]};
      FOR_EACH_LANE (lane, rest)
        if (warp->pcs[lane] == waiters.pc &&
            warp->waitsFor[lane] == waiters.waitsFor)
          waiters.lanes |= laneBit(lane);
      rest &= ~waiters.lanes;
      VEC_PUSH(&warp->cluster->arena, *list, waiters);
    }
  }
}

// Describes list[first] and all like it, and empties their lanes.
static void describeWaiters(Text *text, WaitersList list, intptr_t first) {
  Waiters model = list.at[first];
  const Origin *origin = originAt(model.warp, model.pc);
  textFormat(text, "\n  ");
  simAppendSource(text, origin);
  appendBlock(text, model.warp->block);
  textFormat(text, ", warp");
  FOR_EACH (waiters, list) {
    if (areAlike(waiters, &model)) {
      textFormat(text, " %d", waiters->warp->index);
      waiters->lanes = 0;
    }
  }
  if (model.lanes != ALL_LANES)
    textFormat(text, ", lanes 0x%08x", model.lanes);
  textFormat(text, ": waiting for ");
  appendCause(text, &model);
  simAppendInstruction(text, origin);
}

void simDeadlock(Cluster *cluster) {
  WaitersList list = {0};
  for (int i = 0; i < cluster->warpCount; i++)
    collectWaiters(&cluster->warps[i], &list);
  assert(list.at && "live lanes that cannot run are waiting");
  Text *text = simBeginFault(list.at->warp, list.at->pc);
  textFormat(text, "deadlock: every thread that is left is waiting");
  for (intptr_t i = 0; i < list.count; i++)
    if (list.at[i].lanes)
      describeWaiters(text, list, i);
  simEndFault(cluster->warps);
}
