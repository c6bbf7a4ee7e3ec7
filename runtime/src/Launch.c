// Launch.c: queue a call's launches on a stream.
//
// This is the hot path: for a GPU, a kernel's launch waits for no lock and
// allocates nothing.
#include "Reach.h"
#include "Recent.h"
#include "Recording.h"
#include "Replay.h"

static TilecStatus queue(Dispatch *d, Prepared *prepared) {
  if (!prepared->function)
    return TILEC_OK;
  d->hasQueued = true;
  prepared->config.hStream = d->stream;
  return CU(d->scope.driver, "launch", launchKernelEx, &prepared->config,
            prepared->function, prepared->params, NULL);
}

static TilecStatus queueLaunches(Dispatch *d) {
  ArgumentSpace space;
  Prepared prepared;
  for (const Launch *l = d->variant->launches; l; l = l->next) {
    TRY(prepareLaunch(d, l, &space, &prepared));
    TRY(queue(d, &prepared));
  }
  return TILEC_OK;
}

typedef struct {
  Dispatch *dispatch;
  bool isAllocated;
  int64_t sizes[MAX_SCRATCHES];
} ScratchPlan;

static TilecStatus queueInScratch(void *data, TilecCuAddress base) {
  ScratchPlan *plan = data;
  plan->isAllocated = true;
  Dispatch *d = plan->dispatch;
  const int64_t *size = plan->sizes;
  for (const Scratch *s = d->variant->scratches; s; s = s->next, size++) {
    TilecCuAddress address = base + d->call.slots[s->slot];
    d->call.slots[s->slot] = (int64_t)address;
    if (s->zeroed && *size)
      TRY(CU(d->scope.driver, "clear scratch memory", memsetD8Async, address, 0,
             *size, d->stream));
  }
  return queueLaunches(d);
}

static TilecStatus queueVariant(Dispatch *d) {
  ScratchPlan plan = {d};
  int64_t total;
  TRY(planVariant(d, plan.sizes, &total));
  if (!total)
    return queueLaunches(d);
  TilecStatus status =
      withScratch(&d->scope, (ScratchLoan){d->instance->pool, d->stream, total,
                                           queueInScratch, &plan});
  if (status != TILEC_ERROR_MEMORY || plan.isAllocated)
    return status;
  TRY(pickWithoutScratch(d));
  return d->variant ? queueVariant(d) : status;
}

static bool isZero(const Dispatch *d, const Formula *formula) {
  int64_t value;
  return evaluate(formula->expression, d->call.slots, &value) && !value;
}

// Whether this call needs no scratch memory, and no launch but the first.
static bool isOneLaunch(Dispatch *d) {
  for (const Scratch *s = d->variant->scratches; s; s = s->next) {
    d->call.slots[s->slot] = 0;
    if (!isZero(d, &s->bytes))
      return false;
  }
  for (const Launch *l = d->variant->launches->next; l; l = l->next)
    if (!isZero(d, &l->blocks[0]))
      return false;
  return true;
}

static TilecStatus queueAndRemember(Dispatch *d, const Key *key) {
  const Variant *variant = d->variant;
  Memo *memo = isOneLaunch(d) ? takeOldestMemo(d->call.kernel, key) : NULL;
  if (!memo)
    return queueVariant(d);
  TilecStatus status =
      prepareLaunch(d, variant->launches, memo->space, &memo->prepared);
  if (status == TILEC_OK) {
    memo->instance = d->instance;
    status = queue(d, &memo->prepared);
  }
  releaseMemo(memo);
  return status;
}

//===--- Entry points -----------------------------------------------------===//

static TilecStatus findVariant(Dispatch *d) {
  TRY(instanceIn(&d->scope, d->call.kernel->module, &d->instance));
  return pickVariant(d);
}

static TilecStatus launchAnew(Dispatch *d, const Key *key, Recorder *recorder) {
  TRY(findVariant(d));
  if (!d->isEmpty)
    TRY(checkArgumentsReach(&d->scope, &d->call));
  if (recorder) {
    d->hasQueued = !d->isEmpty;
    return recordLaunch(recorder, d);
  }
  return d->isEmpty ? TILEC_OK : queueAndRemember(d, key);
}

static TilecStatus launchAgain(Dispatch *d, Memo *memo, bool *isOtherContext) {
  unsigned long long id;
  TRY(identifyContext(&d->scope, &id));
  *isOtherContext = !isInstanceOf(memo->instance, &d->scope, id);
  return *isOtherContext ? TILEC_OK : queue(d, &memo->prepared);
}

static TilecStatus dispatch(Dispatch *d, const Kernel *kernel, Arguments args) {
  Key key;
  makeKey(&key, kernel, args);
  if (args.steady)
    addToKey(&key, args.steady);
  Recorder *recorder = recorderOn(d->stream);
  Memo *memo = recorder ? NULL : takeMemo(kernel, &key);
  if (memo) {
    bool isOtherContext = false;
    TilecStatus status = enterScope(&d->scope, d->stream);
    if (status == TILEC_OK)
      status = leaveScope(&d->scope, launchAgain(d, memo, &isOtherContext));
    if (isOtherContext)
      memo->instance = NULL;
    releaseMemo(memo);
    if (!isOtherContext)
      return status;
  }
  TRY(bindArguments(&d->call, kernel, args));
  TRY(enterScope(&d->scope, d->stream));
  return leaveScope(&d->scope, launchAnew(d, &key, recorder));
}

TilecStatus launchCall(const Kernel *kernel, TilecStream stream, Arguments args,
                       bool *hasQueued) {
  Dispatch d;
  d.stream = stream;
  d.hasQueued = false;
  TilecStatus status = about(kernel->info.name, dispatch(&d, kernel, args));
  *hasQueued |= d.hasQueued;
  return status;
}

static TilecStatus launchKernelOrGraph(const TilecKernel *kernel,
                                       TilecStream stream, Arguments args) {
  return kernel->isGraph
             ? about(kernel->name,
                     launchGraph((const Kernel *)kernel, stream, args))
             : launchCall((const Kernel *)kernel, stream, args, &(bool){false});
}

TilecStatus tilecLaunch(const TilecKernel *kernel, TilecStream stream,
                        size_t count, const void *const *args) {
  REQUIRE(kernel);
  return launchKernelOrGraph(kernel, stream, (Arguments){count, args});
}

TilecStatus tilecLaunchBounded(const TilecKernel *kernel, TilecStream stream,
                               size_t count, const void *const *args) {
  REQUIRE(kernel);
  return launchKernelOrGraph(kernel, stream, (Arguments){count, args, true});
}

static TilecStatus pickOnly(const Kernel *kernel, TilecStream stream,
                            Arguments args, const char **target,
                            const char **variant) {
  Dispatch d;
  TRY(bindArguments(&d.call, kernel, args));
  TRY(enterScope(&d.scope, stream));
  TRY(leaveScope(&d.scope,
                 kernel->sequence
                     ? instanceIn(&d.scope, kernel->module, &d.instance)
                     : findVariant(&d)));
  if (target)
    *target = d.instance->image->description.target.name;
  if (variant)
    *variant = kernel->sequence ? "graph" : d.variant->name;
  return TILEC_OK;
}

TilecStatus tilecPickVariant(const TilecKernel *kernel, TilecStream stream,
                             size_t count, const void *const *args,
                             const char **target, const char **variant) {
  REQUIRE(kernel);
  return about(kernel->name,
               pickOnly((const Kernel *)kernel, stream,
                        (Arguments){count, args}, target, variant));
}

TilecStatus tilecPickVariantBounded(const TilecKernel *kernel,
                                    TilecStream stream, size_t count,
                                    const void *const *args,
                                    const char **target, const char **variant) {
  REQUIRE(kernel);
  return about(kernel->name,
               pickOnly((const Kernel *)kernel, stream,
                        (Arguments){count, args, true}, target, variant));
}
