// Payoff.c: for which sizes a merged call should beat the two that it replaces.
//
// Merging saves the guest's launch and its passes over memory. It costs what
// the guest's work adds to each wave of the anchor's programs. That is little
// where each element is still computed once, unless the anchor has few
// programs. It is much where every program computes its operands again.
//
// All of a module's images must have the same kernels and calls, so every
// target goes by the constants of the default one.
#include "Merge.h"

#include "tilec/Transforms/Invariance.h"

static const Costs *usualCosts(void) { return defaultTarget()->costs; }

static Formula tileElements(CallSite *site, MlirOperation access) {
  MlirValue tile = movedValue(access);
  Formula count = launchNumber(access, 1);
  for (int axis = 0; axis < valueShape(tile).rank; axis++)
    count = times(count, traceLength(&site->tracer, tile, axis));
  return count;
}

static Formula bytesOf(CallSite *site, MlirOperation access) {
  return times(times(repeatsFormula(site, access), tileElements(site, access)),
               elementBytes(typeOf(movedValue(access))));
}

// The bytes that one program moves.
static Formula programBytes(CallSite *site) {
  Formula bytes = launchNumber(site->kernel, 0);
  FOR_EACH (touch, site->touches) {
    Formula own = isAccess(opKind(touch->op)) ? bytesOf(site, touch->op) : NULL;
    bytes = own ? plus(bytes, own) : bytes;
  }
  return bytes;
}

static Formula guestClocks(const CallSite *guest) {
  Formula bytes = launchNumber(guest->kernel, 0);
  FOR_EACH (argument, guest->arguments) {
    const Window *window = &argument->window;
    if (window->rank)
      bytes = plus(bytes, times(windowElements(window),
                                elementBytes(typeOf(window->root))));
  }
  return plus(usualCosts()->launchOverhead,
              over(bytes, usualCosts()->memoryBytesPerClock));
}

// Where each element is still computed once, merging can be slower only if the
// anchor has few, long programs.
static Formula paysWithoutRepeats(CallSite *anchor, const CallSite *guest,
                                  CallSite *merged) {
  Formula added = normalForm(minus(programBytes(merged), programBytes(anchor)));
  int64_t bytes;
  if (!added ||
      (formulaNumber(added, &bytes) ? bytes <= usualCosts()->launchOverhead *
                                                   usualCosts()->l2BytesPerClock
                                    : onlySubtracts(added)))
    return launchNumber(merged->kernel, 1);
  return atMost(over(added, usualCosts()->l2BytesPerClock), guestClocks(guest));
}

static Formula paysWithRepeats(const CallSite *guest, CallSite *merged,
                               Ops added, int64_t work) {
  // Of a launch's overhead, where a small kernel overlaps its neighbours.
  enum { HiddenPercent = 40 };
  Formula clocks = launchNumber(merged->kernel, 0);
  FOR_EACH (load, added) {
    Formula math = over(times(tileElements(merged, *load), work),
                        usualCosts()->epilogueOpsPerClock);
    clocks = plus(clocks, times(repeatsFormula(merged, *load),
                                plus(usualCosts()->loadLatency, math)));
  }
  Formula waves = cdiv(programCount(merged), usualCosts()->multiprocessors);
  return atMost(times(waves, clocks),
                minus(guestClocks(guest),
                      usualCosts()->launchOverhead * HiddenPercent / 100));
}

// Gives each of the graph's scalars and sizes a made-up value.
static Map sampleSizes(Arena *arena, const Graph *graph, uint64_t *state,
                       bool isLeast) {
  static const int64_t sizes[] = {1, 16, 128, 1024, 4096, 32768};
  MlirContext context = mlirOperationGetContext(graph->op);
  Map values = {arena};
  FOR_EACH (formal, graph->formals) {
    for (int axis = -1; axis < formal->rank; axis++) {
      *state = *state * 6364136223846793005u + 1442695040888963407u;
      intptr_t pick = isLeast ? 0 : (*state >> 33) % COUNT_OF(sizes);
      Formula name =
          axis < 0 ? nameFormula(context, formal->name) : formal->size[axis];
      if (name->kind == FormulaName && !mapGet(&values, name))
        mapSet(&values, name, numberFormula(context, sizes[pick]));
    }
  }
  return values;
}

// Tries the condition on made-up sizes, so that no kernel is compiled in vain.
static Formula unlessHopeless(const Graph *graph, Formula condition) {
  enum { Samples = 128 };
  Arena arena = {0};
  uint64_t state = 0;
  bool mayHold = false;
  condition = normalForm(condition);
  for (int sample = 0; condition && !mayHold && sample < Samples; sample++) {
    Map values = sampleSizes(&arena, graph, &state, !sample);
    mayHold = !formulaIs(substitute(condition, &values), 0);
  }
  arenaFree(&arena);
  return mayHold ? condition : launchNumber(graph->op, 0);
}

// A merged kernel may add in another order than its parts. For batch invariance
// no size may then decide between them: the merge is made always or never.
static Formula settle(const CallSite *merged, Formula pays, bool isLikely) {
  Arena arena = {0};
  bool mustSettle =
      isBatchInvariant(merged->kernel) && hasOrderedSum(&arena, merged->kernel);
  arenaFree(&arena);
  pays = unlessHopeless(merged->graph, pays);
  return mustSettle && pays->kind != FormulaNumber
             ? launchNumber(merged->kernel, isLikely)
             : pays;
}

// Joining calls pays only up to one wave. Past that, the branch between them
// costs more than the launches did, since it rules out persistent blocks. It
// rules out split-K too, so one program's steps must take no longer than the
// separate calls would on the whole card.
Formula siblingsPayoff(const CallSite *merged, CallSites siblings) {
  const Costs *costs = usualCosts();
  Formula pays = atMost(programCount(merged), costs->multiprocessors);
  Formula apart = launchNumber(merged->kernel, 0);
  FOR_EACH (site, siblings)
    apart = plus(plus(apart, guestClocks(*site)), costs->matmul.sumOverhead);
  Arena arena = {0};
  FOR_EACH (site, siblings) {
    Ops dots = nestedOpsOfKind(&arena, (*site)->kernel, OpDot);
    Formula steps = repeatsFormula(*site, dots.at[0]);
    if (steps)
      pays = both(pays, atMost(times(steps, costs->matmul.leastStep), apart));
  }
  arenaFree(&arena);
  return settle(merged, pays, false);
}

Formula payoffCondition(const MergeRequest *request, CallSite *merged,
                        Ops added, int64_t work) {
  CallSite *producer = request->producer, *consumer = request->consumer;
  if (request->kind == AtEachLoad)
    return settle(merged, paysWithRepeats(producer, merged, added, work),
                  false);
  return settle(merged,
                request->kind == AtLoads
                    ? paysWithoutRepeats(consumer, producer, merged)
                    : paysWithoutRepeats(producer, consumer, merged),
                true);
}
