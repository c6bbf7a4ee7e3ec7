// Chain.c: see Chain.h.
#include "Chain.h"

enum { STEADY_PARAMS = 62 };

static bool isWritten(const Chain *chain, const Param *param) {
  for (int i = 0; i < chain->writtenCount; i++)
    if (chain->written[i] == param)
      return true;
  return false;
}

int64_t extendChain(Chain *chain, const Call *graph, const Order *call) {
  const Kernel *callee = call->callee;
  size_t count = callee->info.paramCount;
  chain->isBroken |= callee->anywhere & TILEC_ACCESS_WRITE;
  for (size_t i = 0; i < count; i++) {
    const Param *given = call->args[i].param;
    if (given && callee->params[i]->info.access & TILEC_ACCESS_WRITE &&
        !isWritten(chain, given))
      chain->written[chain->writtenCount++] = given;
  }
  if (!chain->hasBegun || chain->isBroken)
    return 0;
  int64_t steady = 1;
  for (size_t i = 0; i < count && i < STEADY_PARAMS; i++) {
    const Param *given = call->args[i].param;
    if (given && given->info.kind == TILEC_PARAM_VIEW &&
        graph->slots[overlapSlot(given)] == OVERLAP_NONE &&
        !isWritten(chain, given))
      steady |= (int64_t)2 << i;
  }
  return steady;
}
