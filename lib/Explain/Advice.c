// Advice.c: see Advice.h.
//
// A loss is counted in a warp's issue slots, roughly, since it only has to put
// the advice in order.
#include "Advice.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
  MostAdvice = 3,
  LeastSlots = 24, // A smaller loss is not worth a change.
  TripsOfLoop = 16,
  AccessSlots = 8,
  BarrierSlots = 16,
  LatencySlots = 400, // Of global memory.
};

static const struct {
  const char *problem;
  const char *remark; // Null, or the start of the remark that gives the cause.
  const char *remedy;
} kinds[] = {
    [LossUnaligned] = {"moves too few bytes at a time", "vector",
                       "make each address, stride and last size a multiple of "
                       "16 bytes, by padding the rows if need be"},
    [LossScattered] =
        {"moves too few bytes at a time", "vector",
         "take a slice of the last axis that starts at a multiple "
         "of 16 bytes, and mask whole rows or rely on the view's "
         "edge"},
    [LossWaits] =
        {"is waited for in each iteration", "no pipeline",
         "read aligned blocks whose place follows from the loop's "
         "counter, of memory that the kernel does not write, in tiles "
         "that fit shared memory twice"},
    [LossScalarDot] = {"runs without tensor cores", "no tensor cores",
                       "give it f16 or bf16 operands, or allow tf32, with each "
                       "size at least 16"},
    [LossExchange] =
        {"passes through shared memory", NULL,
         "transpose or reshape less, or do it once, outside loops"},
    [LossAtomic] = {"updates memory element by element", NULL,
                    "add up within the program first, and update once"},
};

static double timesRun(MlirOperation op) {
  double times = 1;
  for (; opKind(op) != OpFunc; op = parentOf(op))
    if (opKind(op) == OpWhile ||
        (opKind(op) == OpFor && !hasAttr(op, AttrPrograms)))
      times *= TripsOfLoop;
  return times;
}

static double perThread(MlirOperation op, MlirType tile) {
  return (double)elementCount(shapeOf(tile)) /
         (WarpSize * warpsOf(kernelOf(op)));
}

static Loss lossOfAccess(MlirOperation op) {
  Access access = accessOf(op);
  if (!isTile(access.type) || hasAttr(op, AttrTma) ||
      stringAttrIs(op, "engine", "tma"))
    return (Loss){0};
  double elements = perThread(op, access.type);
  double moves = elements / vectorInUse(op).length;
  if (opKind(op) == OpAtomic)
    return (Loss){LossAtomic, timesRun(op) > 1 ? moves * AccessSlots : 0};
  double fewest = ceil(elements * elementBytes(access.type) / WidestAccess);
  bool isAligned =
      attrInt(getArgumentAttr(rootMemory(access.memory), AttrAligned), 1) >=
      WidestAccess;
  Loss narrow = {isAligned || vectorOf(op).axis < 0 || !isBlockAccess(&access)
                     ? LossScattered
                     : LossUnaligned,
                 (moves - fewest) * AccessSlots};
  bool waits = opKind(op) == OpCopy && !access.ring.ptr && timesRun(op) > 1;
  return waits && narrow.slots < LeastSlots ? (Loss){LossWaits, LatencySlots}
                                            : narrow;
}

Loss lossOf(MlirOperation op) {
  OpKind kind = opKind(op);
  Loss loss = {0};
  if (kind == OpLoad || kind == OpStore || kind == OpAtomic || kind == OpCopy) {
    loss = lossOfAccess(op);
  } else if (kind == OpMma && planOf(op).unit == UnitFma) {
    Matmul matmul = liveMatmul(op);
    loss = (Loss){LossScalarDot, (double)(matmul.m * matmul.n * matmul.k) /
                                     (WarpSize * warpsOf(kernelOf(op)))};
  } else if (kind == OpConvertLayout && scratchOf(op).bytes &&
             timesRun(op) > 1) {
    loss = (Loss){LossExchange,
                  BarrierSlots + perThread(op, typeOf(resultOf(op)))};
  }
  loss.slots *= timesRun(op);
  return loss;
}

typedef struct {
  double slots;
  const char *problem, *remedy;
} Advice;
typedef VEC(Advice) Advices;

// Problems that have the same remedy are merged into one piece of advice.
static void addAdvice(Arena *arena, Advices *all, Advice advice) {
  FOR_EACH (known, *all)
    if (known->remedy == advice.remedy) {
      known->slots += advice.slots;
      known->problem =
          arenaFormat(arena, "%s\n       %s", known->problem, advice.problem);
      return;
    }
  VEC_PUSH(arena, *all, advice);
}

static const char *problemOf(Arena *arena, const Finding *finding) {
  const char *start = kinds[finding->loss.kind].remark, *cause = "";
  FOR_EACH (remark, finding->remarks) {
    const char *colon = strchr(*remark, ':');
    const char *found = start ? strstr(*remark, start) : NULL;
    if (found && colon && found < colon)
      cause = colon;
  }
  return arenaFormat(
      arena, "line %d: %s %s%s",
      finding->callerLine ? finding->callerLine : finding->place.line,
      finding->subject, kinds[finding->loss.kind].problem, cause);
}

static void adviseOnEntry(Arena *arena, const EntryReport *entry,
                          Advices *all) {
  FOR_EACH (finding, entry->findings)
    if (finding->loss.slots >= LeastSlots)
      addAdvice(arena, all,
                (Advice){finding->loss.slots, problemOf(arena, finding),
                         kinds[finding->loss.kind].remedy});
  // Each spilled word is stored once and loaded once, most likely in a loop.
  double spills = entry->spilledBytes / 4.0 * 2 * AccessSlots;
  if (spills >= LeastSlots * AccessSlots)
    addAdvice(arena, all,
              (Advice){spills * TripsOfLoop,
                       arenaFormat(arena, "each thread spills %d bytes",
                                   entry->spilledBytes),
                       "use smaller tiles or more warps, or keep fewer tiles "
                       "alive at once"});
  FOR_EACH (remark, entry->remarks)
    if (!strncmp(*remark, "ptxas:", strlen("ptxas:")))
      addAdvice(arena, all,
                (Advice){LatencySlots * TripsOfLoop,
                         "ptxas makes each wgmma wait for the last",
                         "take out any print or assert, or use a smaller "
                         "accumulator"});
}

static int greatestFirst(const void *a, const void *b) {
  double x = ((const Advice *)a)->slots, y = ((const Advice *)b)->slots;
  return (x < y) - (x > y);
}

void writeAdvice(Arena *arena, const KernelReport *kernel, Text *text) {
  const VariantReport *shown = NULL;
  FOR_EACH (variant, kernel->variants)
    shown = !shown && variant->isShown ? variant : shown;
  if (!shown)
    return;
  Advices all = {0};
  FOR_EACH (entry, shown->entries)
    adviseOnEntry(arena, *entry, &all);
  if (!all.count) {
    textFormat(text, "\n  nothing stands out as slow in variant %s\n",
               shown->name);
    return;
  }
  qsort(all.at, all.count, sizeof(Advice), greatestFirst);
  textFormat(text, "\n  what costs most in variant %s:\n", shown->name);
  for (int i = 0; i < all.count && i < MostAdvice; i++)
    textFormat(text, "    %d. %s\n       remedy: %s\n", i + 1,
               all.at[i].problem, all.at[i].remedy);
}
