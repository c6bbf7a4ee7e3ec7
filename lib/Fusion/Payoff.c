// Payoff.c: for which sizes a merged call should beat the two that it replaces.
//
// Merging saves the guest's launch and its passes over memory. It costs what
// the guest's work adds to each wave of the host's programs. That is little
// where each element is still computed once, unless the host has few programs.
// It is much where every program computes its operands again.
//
// The constants, in clocks and bytes, were fitted on Hopper.
#include "Merge.h"

enum {
  Multiprocessors = 132,
  LaunchClocks = 2500,
  MemoryBytesPerClock = 2000,
  PortBytesPerClock = 64,
  OpsPerClock = 64, // Of the few warps that a product's block has.
  LoadLatency = 500,
};

static const char *tileElements(Stage *stage, MlirOperation access) {
  MlirValue tile = movedValue(access);
  const char *count = "1";
  for (int axis = 0; axis < valueShape(tile).rank; axis++)
    count = formula(stage->arena, "%s * %s", count,
                    lengthFormula(stage, tile, axis));
  return count;
}

static const char *bytesOf(Stage *stage, MlirOperation access) {
  return formula(
      stage->arena, "%s * %s * %s", repeatsFormula(stage, access),
      tileElements(stage, access),
      numberFormula(stage->arena, elementBytes(typeOf(movedValue(access)))));
}

// That one program moves.
static const char *programBytes(Stage *stage) {
  const char *bytes = "0";
  FOR_EACH (touch, stage->touches) {
    const char *own = touch->isBlock ? bytesOf(stage, touch->op) : NULL;
    bytes = own ? formula(stage->arena, "%s + %s", bytes, own) : bytes;
  }
  return bytes;
}

static const char *guestClocks(const Stage *guest) {
  Arena *arena = guest->arena;
  const char *bytes = "0";
  for (intptr_t i = 0; i < guest->formals.count; i++)
    if (guest->formals.at[i].rank)
      bytes =
          formula(arena, "%s + %s * %s", bytes,
                  windowElements(arena, &guest->arguments.at[i].window),
                  numberFormula(arena, elementBytes(typeOf(mlirBlockGetArgument(
                                           blockOf(guest->kernel, 0), i)))));
  return formula(arena, "%s + %s // %s", numberFormula(arena, LaunchClocks),
                 bytes, numberFormula(arena, MemoryBytesPerClock));
}

// Only a host of few, long programs can be slower for it.
static const char *payoffOnce(Stage *host, const Stage *guest, Stage *merged) {
  Arena *arena = merged->arena;
  const char *added =
      formula(arena, "%s - %s", programBytes(merged), programBytes(host));
  int64_t bytes;
  if (!added ||
      (formulaNumber(added, &bytes) ? bytes <= LaunchClocks * PortBytesPerClock
                                    : *added == '-' && !strchr(added, '+')))
    return "1";
  return formula(arena, "%s // %s <= %s", added,
                 numberFormula(arena, PortBytesPerClock), guestClocks(guest));
}

static const char *payoffRepeated(const Stage *guest, Stage *merged, Ops added,
                                  int64_t work) {
  Arena *arena = merged->arena;
  const char *clocks = "0";
  FOR_EACH (load, added)
    clocks =
        formula(arena, "%s + %s * (%s + %s * %s // %s)", clocks,
                repeatsFormula(merged, *load),
                numberFormula(arena, LoadLatency), tileElements(merged, *load),
                numberFormula(arena, work), numberFormula(arena, OpsPerClock));
  return formula(arena, "cdiv(%s, %s) * %s <= %s", programCount(merged),
                 numberFormula(arena, Multiprocessors), clocks,
                 guestClocks(guest));
}

// Tries the condition on made-up sizes, so that no kernel is compiled in vain.
static const char *unlessHopeless(Arena *arena, const Graph *graph,
                                  const char *condition) {
  static const char *const sizes[] = {"1",    "16",   "128",
                                      "1024", "4096", "32768"};
  enum { Samples = 128 };
  uint64_t state = 0;
  for (int sample = 0; condition && sample < Samples; sample++) {
    NamedFormulas names = {0};
    FOR_EACH (formal, graph->formals) {
      for (int axis = -1; axis < formal->rank; axis++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        intptr_t pick = sample ? (state >> 33) % COUNT_OF(sizes) : 0;
        VEC_PUSH(arena, names,
                 {axis < 0 ? formal->name : formal->size[axis], sizes[pick]});
      }
    }
    if (!sameFormula(substitute(arena, condition, names), "0"))
      return condition;
  }
  return "0";
}

// Past one wave, a branch costs more than the launches did: blocks can no
// longer stay for several programs.
const char *siblingsPayoff(const Graph *graph, const Stage *merged) {
  Arena *arena = merged->arena;
  return unlessHopeless(arena, graph,
                        formula(arena, "%s <= %s", programCount(merged),
                                numberFormula(arena, Multiprocessors)));
}

const char *payoffCondition(const MergeRequest *request, Stage *merged,
                            Ops added, int64_t work) {
  Stage *producer = request->producer, *consumer = request->consumer;
  return unlessHopeless(merged->arena, request->graph,
                        request->kind == AtEachLoad
                            ? payoffRepeated(producer, merged, added, work)
                        : request->kind == AtLoads
                            ? payoffOnce(consumer, producer, merged)
                            : payoffOnce(producer, consumer, merged));
}
