// Warp.c: runs one warp. Each lane has its own program counter; the lanes at
// the lowest run together, which brings them back together after a branch.
#include "Machine.h"

#include <string.h>

// After this many turns apart, lanes further on get to run too, in case the
// ones behind are spinning on them.
enum { PatienceTurns = 16 };

static void leaveGroup(Warp *warp, LaneMask lanes, int32_t pc) {
  FOR_EACH_LANE (lane, lanes)
    warp->pcs[lane] = pc;
  warp->group &= ~lanes;
  warp->groupChanged = true;
}

void simPark(Warp *warp, LaneMask lanes, Wait wait, const void *waitsFor) {
  leaveGroup(warp, lanes, warp->pc);
  warp->ready &= ~lanes;
  warp->waiting[wait] |= lanes;
  FOR_EACH_LANE (lane, lanes)
    warp->waitsFor[lane] = waitsFor;
}

LaneMask simWake(Warp *warp, Wait wait, const void *waitsFor) {
  LaneMask woken = 0;
  FOR_EACH_LANE (lane, warp->waiting[wait])
    if (warp->waitsFor[lane] == waitsFor)
      woken |= laneBit(lane);
  warp->waiting[wait] &= ~woken;
  warp->ready |= woken;
  warp->groupChanged |= woken != 0;
  return woken;
}

static const Instruction *instructionOf(const Warp *warp, int lane) {
  return &warp->cluster->machine->kernel->code.at[warp->pcs[lane]];
}

static LaneMask membersOf(const Warp *warp, const Instruction *in, int lane) {
  if (!(in->opcode->traits & NeedsMembers))
    return ALL_LANES;
  LaneMask members = sourceLanes(warp, in, in->operandCount - 1)[lane];
  if (!(members & laneBit(lane)))
    simFault(warp, lane, "the lane is not in its own member mask, 0x%08x",
             members);
  return members;
}

// Makes all the lanes that the instruction needs active, or else parks those
// that are here and returns false.
static bool gatherLanes(Warp *warp, const Instruction *in) {
  unsigned traits = in->opcode->traits;
  if (warp->active == ALL_LANES && !(traits & NeedsMembers))
    return true;
  LaneMask parked = 0, elsewhere = 0, needed = 0;
  FOR_EACH_LANE (lane, warp->active)
    needed |= membersOf(warp, in, lane);
  FOR_EACH_LANE (lane, warp->waiting[WaitLanes] & needed) {
    const Instruction *other = instructionOf(warp, lane);
    if (other == in)
      parked |= laneBit(lane);
    else if (traits & MeetsAnywhere && other->opcode == in->opcode)
      elsewhere |= laneBit(lane);
  }
  LaneMask arrived = parked | elsewhere;
  if (needed & warp->live & ~(warp->active | arrived)) {
    simPark(warp, warp->active, WaitLanes, NULL);
    return false;
  }
  if (traits & NeedsWholeWarp && warp->live != ALL_LANES)
    simFault(warp, -1, "this needs all 32 lanes, but only 0x%08x are running",
             warp->live);
  warp->waiting[WaitLanes] &= ~arrived;
  warp->ready |= arrived;
  warp->active |= arrived;
  warp->group |= parked;
  FOR_EACH_LANE (lane, elsewhere)
    warp->pcs[lane]++;
  warp->groupChanged |= elsewhere != 0;
  return true;
}

static LaneMask guardedLanes(const Warp *warp, const Instruction *in) {
  const uint64_t *guard = lanesOf(warp, in->guard);
  LaneMask lanes = 0;
  for (int lane = 0; lane < WarpSize; lane++)
    lanes |= (LaneMask)(guard[lane] & 1) << lane;
  return in->guardNegated ? ~lanes : lanes;
}

static void execute(Warp *warp, const Instruction *in) {
  warp->active = warp->group;
  if (in->guard != RegSink && !(warp->active &= guardedLanes(warp, in)))
    return;
  bool gathers =
      in->flags & FlagAligned ||
      in->opcode->traits & (NeedsWholeWarp | NeedsLiveLanes | NeedsMembers);
  if (gathers && !gatherLanes(warp, in))
    return;
  if (warp->issuedGroup > warp->finishedGroup)
    simCheckFlights(warp, in);
  warp->cluster->machine->launch->runs[warp->pc]++;
  in->run(warp, in);
}

// Forms the group at the lowest counter from `floor` up. Returns the next
// counter at which lanes are ready.
static int32_t formGroup(Warp *warp, int32_t floor) {
  int32_t lowest = INT32_MAX, second = INT32_MAX;
  FOR_EACH_LANE (lane, warp->ready) {
    int32_t pc = warp->pcs[lane];
    if (pc == lowest) {
      warp->group |= laneBit(lane);
    } else if (pc < lowest && pc >= floor) {
      second = lowest;
      lowest = pc;
      warp->group = laneBit(lane);
    } else if (pc < second && pc >= floor) {
      second = pc;
    }
  }
  warp->next = lowest;
  warp->groupChanged = false;
  return second;
}

static int32_t firstFloor(Warp *warp) {
  if (warp->divergedTurns < PatienceTurns)
    return 0;
  warp->divergedTurns = 0;
  formGroup(warp, 0);
  LaneMask ahead = warp->ready & ~warp->group;
  if (!ahead)
    return 0;
  int lane = (int)simRandom(warp->cluster->machine, WarpSize);
  while (!(ahead & laneBit(lane)))
    lane = (lane + 1) % WarpSize;
  return warp->pcs[lane];
}

void simRunWarp(Warp *warp, int instructions) {
  const Machine *machine = warp->cluster->machine;
  const Instruction *code = machine->kernel->code.at;
  for (int lane = 0; lane < WarpSize; lane++)
    warp->registers[RegClock][lane] = warp->block->instructions;
  int left = instructions;
  bool diverged = false;
  for (int32_t floor = firstFloor(warp); left && warp->ready; floor = 0) {
    int32_t meeting = formGroup(warp, floor);
    diverged = warp->group != warp->ready;
    do {
      warp->pc = warp->next++;
      execute(warp, &code[warp->pc]);
    } while (--left && !warp->groupChanged && warp->next < meeting);
    leaveGroup(warp, warp->group, warp->next);
  }
  warp->divergedTurns = diverged ? warp->divergedTurns + 1 : 0;
  warp->block->instructions += instructions - left;
  *machine->launch->instructionCount += instructions - left;
  if (mustStop(machine->launch->stop))
    simFault(warp, -1, "the run was stopped here");
  uint64_t budget = machine->launch->instructionBudget;
  if (warp->block->instructions > budget)
    simFault(warp, -1, "endless loop: the block has run over %llu instructions",
             (unsigned long long)budget);
}

static void jump(Warp *warp, LaneMask lanes, int32_t pc) {
  if (lanes == warp->group)
    warp->next = pc;
  else
    leaveGroup(warp, lanes, pc);
}

static void runBranch(Warp *warp, const Instruction *in) {
  jump(warp, warp->active, *in->operands[0].labels[0]);
}

static void runIndexedBranch(Warp *warp, const Instruction *in) {
  const Operand *targets = &in->operands[1];
  FOR_EACH_LANE (lane, warp->active) {
    uint32_t index = sourceLanes(warp, in, 0)[lane];
    if (index >= targets->count)
      simFault(warp, lane, "branch to target %u of %d", index, targets->count);
    leaveGroup(warp, laneBit(lane), *targets->labels[index]);
  }
}

// A function's return address is negative, as poison is, while it is not
// running.
static void runCall(Warp *warp, const Instruction *in) {
  uint64_t *returnAddress = warp->registers[in->operands[0].reg];
  FOR_EACH_LANE (lane, warp->active) {
    if ((int64_t)returnAddress[lane] >= 0)
      simFault(warp, lane, "recursion is not simulated");
    returnAddress[lane] = warp->pc + 1;
  }
  jump(warp, warp->active, *in->operands[1].labels[0]);
}

static void runReturn(Warp *warp, const Instruction *in) {
  uint64_t *returnAddress = warp->registers[in->operands[0].reg];
  FOR_EACH_LANE (lane, warp->active) {
    leaveGroup(warp, laneBit(lane), (int32_t)returnAddress[lane]);
    returnAddress[lane] = UINT64_MAX;
  }
}

static void runCopyParam(Warp *warp, const Instruction *in) {
  size_t localBytes = warp->cluster->machine->kernel->localBytes;
  FOR_EACH_LANE (lane, warp->active) {
    uint8_t *local = warp->local + lane * localBytes;
    memmove(local + in->operands[0].offset, local + in->operands[1].offset,
            in->operands[2].offset);
  }
}

static void runExit(Warp *warp, const Instruction *in) {
  (void)in;
  LaneMask overtaking = warp->active & warp->early & warp->admittedNext;
  if (overtaking)
    simFault(warp, firstLane(overtaking),
             "early exit: it has let the next kernel start, but has not waited "
             "for the previous one, so those two could overlap");
  leaveGroup(warp, warp->active, warp->pc);
  warp->ready &= ~warp->active;
  simWake(warp, WaitLanes, NULL);
  simRetireLanes(warp, warp->active);
}

static void runTrap(Warp *warp, const Instruction *in) {
  (void)in;
  simFault(warp, firstLane(warp->active), "the kernel trapped");
}

static void runGridWait(Warp *warp, const Instruction *in) {
  (void)in;
  warp->early &= ~warp->active;
}

static void runLaunchDependents(Warp *warp, const Instruction *in) {
  (void)in;
  warp->admittedNext |= warp->active;
  if (warp->active & warp->early)
    *warp->cluster->machine->launch->admitsEarly = true;
}

static void runNothing(Warp *warp, const Instruction *in) {
  (void)warp;
  (void)in;
}

const Opcode ptxCopyParamOpcode = {"call", runCopyParam, ""};
const Opcode ptxCallOpcode = {"call", runCall, ""};
const Opcode ptxReturnOpcode = {"ret", runReturn, ""};
const Opcode ptxExitOpcode = {"ret", runExit, ""};

const Opcode ptxControlOpcodes[] = {
    {"bra", runBranch, "l", .words = "uni"},
    {"brx.idx", runIndexedBranch, "sl", .words = "uni"},
    {"exit", runExit, ""},
    {"trap", runTrap, ""},
    {"brkpt", runTrap, ""},
    {"nanosleep.u32", runNothing, "s"},
    {"griddepcontrol.wait", runGridWait, "", .traits = NeedsSm90},
    {"griddepcontrol.launch_dependents", runLaunchDependents, "",
     .traits = NeedsSm90},
    {"prefetch", runNothing, "a",
     .words = "global local L1 L2 L2::evict_last L2::evict_normal"},
    {"cp.async.bulk.prefetch.L2.global", runNothing, "as?s",
     .words = "L2::cache_hint", NeedsSm90},
    {"createpolicy.fractional", runNothing, "d?s",
     .words = "b64 L2::evict_last L2::evict_normal L2::evict_first "
              "L2::evict_unchanged"},
    {0},
};
