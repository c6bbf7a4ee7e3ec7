// Verdicts.c: which variant takes a call, and which guard rules out each other.
//
// The runtime only says whether a whole variant passes. So each one is
// described to it several times, cut short after each of its guards in turn.
#include "tilec/Explain/Explain.h"

#include "tilec/Dialect/Description.h"
#include "tilec_inspect.h"

#include <inttypes.h>
#include <string.h>

static const char guard[] = "guard ";

static bool startsWith(const char *line, const char *start) {
  return !strncmp(line, start, strlen(start));
}

static void describeStart(const VariantReport *variant, intptr_t lineCount,
                          Text *text) {
  bool hasGrid = false;
  textFormat(text, "variant at%zu\n", text->length);
  for (intptr_t i = 0; i < lineCount; i++) {
    textFormat(text, "%s\n", variant->lines.at[i]);
    hasGrid |= startsWith(variant->lines.at[i], "grid ");
  }
  textFormat(text, "%slaunch unused\nblocks 1\nthreads 1\n",
             hasGrid ? "" : "grid 1\n");
}

static TilecStatus judgeVariant(Arena *arena, const KernelReport *kernel,
                                VariantReport *variant, size_t count,
                                const void *const *args, int multiprocessors,
                                int64_t *cost) {
  Text text = {0};
  Phrases guards = {0};
  textFormat(&text, DESCRIPTION_HEADER);
  FOR_EACH (line, kernel->interface)
    textFormat(&text, "%s\n", *line);
  FOR_EACH (line, variant->lines)
    if (startsWith(*line, guard) || startsWith(*line, "race ")) {
      VEC_PUSH(arena, guards,
               startsWith(*line, guard) ? *line + strlen(guard)
                                        : "views that are not identical");
      describeStart(variant, line - variant->lines.at + 1, &text);
    }
  describeStart(variant, variant->lines.count, &text);

  TilecModule *module = NULL;
  int64_t *costs = ARENA_ARRAY(arena, int64_t, guards.count + 1);
  TilecStatus status = tilecModuleDescribe(textToArena(&text, arena), &module);
  if (status == TILEC_OK)
    status = tilecEstimateCosts(tilecModuleKernel(module, 0), count, args,
                                multiprocessors, guards.count + 1, costs);
  tilecModuleUnload(module);
  *cost = costs[guards.count];
  // If an earlier call of the graph runs this variant, that verdict stands.
  if (variant->isShown)
    return status;
  variant->verdict = *cost == INT64_MAX ? "overflows"
                     : *cost > 0 ? arenaFormat(arena, "costs %" PRId64, *cost)
                                 : "could run";
  for (intptr_t i = guards.count - 1; i >= 0; i--)
    if (costs[i] == INT64_MAX)
      variant->verdict = arenaFormat(arena, "needs %s", guards.at[i]);
  return status;
}

static bool hasCost(const VariantReport *variant) {
  FOR_EACH (line, variant->lines)
    if (startsWith(*line, "cost "))
      return true;
  return false;
}

typedef struct {
  Explanation *explanation;
  int multiprocessors;
  KernelReport *graph; // That makes the calls, or null.
} Judge;

static KernelReport *reportOn(const Judge *j, const TilecKernel *kernel) {
  KernelReport *report = j->explanation->kernels.at;
  while (strcmp(report->name, kernel->name) != 0)
    report++;
  report->isShown = true;
  return report;
}

static TilecStatus judgeLaunch(void *data, const TilecKernel *kernel,
                               const void *const *args) {
  const Judge *j = data;
  Arena *arena = j->explanation->arena;
  KernelReport *report = reportOn(j, kernel);
  VariantReport *picked = NULL;
  int64_t least = 0;
  FOR_EACH (variant, report->variants) {
    int64_t cost;
    TilecStatus status =
        judgeVariant(arena, report, variant, kernel->paramCount, args,
                     j->multiprocessors, &cost);
    if (status != TILEC_OK)
      return status;
    // As at a launch: the first that passes its guards, or a cheaper one if
    // both have costs.
    if (cost != INT64_MAX &&
        (!picked || (hasCost(picked) && hasCost(variant) && cost < least))) {
      picked = variant;
      least = cost;
    }
  }
  if (picked && !picked->isShown) {
    picked->isShown = true;
    picked->verdict = least > 0
                          ? arenaFormat(arena, "%s, and runs", picked->verdict)
                          : "runs";
  }
  if (j->graph)
    VEC_PUSH(arena, j->graph->launches,
             arenaFormat(arena, "%s, variant %s", report->name,
                         picked ? picked->name : "none"));
  return TILEC_OK;
}

TilecStatus judgeCall(Explanation *explanation, const TilecKernel *kernel,
                      const void *const *args, int multiprocessors) {
  FOR_EACH (report, explanation->kernels) {
    report->isShown = false;
    FOR_EACH (variant, report->variants)
      variant->isShown = false;
  }
  Judge j = {explanation, multiprocessors};
  if (!kernel->isGraph)
    return judgeLaunch(&j, kernel, args);
  j.graph = reportOn(&j, kernel);
  return tilecVisitCalls(kernel, kernel->paramCount, args, NULL,
                         &(TilecCallVisitor){judgeLaunch, .data = &j});
}
