// Replay.c: see Replay.h.
#include "Replay.h"
#include "Recent.h"
#include "Recording.h"
#include "Sequence.h"

// Fewer calls are queued as fast one by one. Making a CUDA graph costs as much
// as several calls of the graph, so it waits until it has seen that many.
enum { LEAST_CALLS = 4, PATIENCE = 3 };
// A CUDA graph takes memory for each call, and a loop may make any number.
enum { MOST_CALLS = 8192 };

//===--- Forgetting -------------------------------------------------------===//

// Asking about a destroyed context may crash. So what belongs to one that is
// neither current nor the primary is left to end with it.
static bool isAlive(const Replay *replay) {
  const Scope *scope = &replay->scope;
  TilecCuContext current = NULL;
  unsigned long long id;
  if (scope->backend->kind == TILEC_DEVICE_CPU)
    return true;
  scope->driver->ctxGetCurrent(&current);
  return (scope->context == current ||
          scope->context == scope->backend->primary) &&
         !scope->driver->ctxGetId(scope->context, &id) &&
         id == replay->contextId;
}

// CUDA lets a launch that is in flight finish.
static TilecStatus destroyExec(const Scope *scope, void *exec) {
  scope->driver->graphExecDestroy(exec);
  return TILEC_OK;
}

// A call that the user is capturing may displace it.
static void dropExec(Replay *replay) {
  if (replay->exec && isAlive(replay))
    outsideCapture(&replay->scope, destroyExec, replay->exec);
  replay->exec = NULL;
}

void forgetReplays(const TilecModule *module) {
  // Only a module that has been loaded has made calls.
  for (size_t i = 0;
       module->instances && i < module->images->description.kernelCount; i++) {
    const Kernel *graph = module->images->description.kernels[i];
    Memo *memo;
    for (size_t j = 0; graph->sequence && (memo = memoAt(graph, j)); j++)
      if (memo->space)
        dropExec(memo->space);
  }
}

//===--- Replaying --------------------------------------------------------===//

typedef struct {
  const Kernel *graph;
  TilecStream stream;
  Arguments args;
  Scope scope;
  Replay *replay;
  Recorder *recorder; // With the calls, while there is no `exec` yet.
  bool isQueued;
} Attempt;

static TilecStatus launchIn(void *data, TilecCuAddress scratch) {
  Attempt *a = data;
  Replay *replay = a->replay;
  if (a->recorder) {
    TRY(instantiateChain(a->recorder, scratch, &replay->exec));
    replay->scratch = scratch;
  }
  if (scratch != replay->scratch)
    return TILEC_OK;
  a->isQueued = true;
  replay->misses = 0;
  return CU(a->scope.driver, "launch", graphLaunch, replay->exec, a->stream);
}

static TilecStatus launchWithNoScratch(const Scope *scope, void *attempt) {
  (void)scope;
  return launchIn(attempt, 0);
}

static TilecStatus borrowAndLaunch(Attempt *a, const Instance *instance) {
  uint64_t bytes = a->replay->scratchBytes;
  return bytes ? withScratch(&a->scope, (ScratchLoan){instance->pool, a->stream,
                                                      bytes, launchIn, a})
               : outsideCapture(&a->scope, launchWithNoScratch, a);
}

static TilecStatus recordAndLaunch(Attempt *a, const Instance *instance) {
  Recorder recorder;
  openRecorder(&recorder, a->stream, &a->scope);
  recorder.isChain = true;
  TilecStatus status =
      launchSequence(a->graph, a->stream, a->args, &(Queued){0});
  closeRecorder(a->stream);
  a->recorder = &recorder;
  a->replay->scratchBytes = ringBytes(&recorder);
  if (status == TILEC_OK)
    status = borrowAndLaunch(a, instance);
  a->recorder = NULL;
  regionFree(&recorder.region);
  return status;
}

// The user's capture gets the calls themselves, as it cannot take a CUDA graph.
static bool mayBeCaptured(const Attempt *a) {
  TilecCuEnum status = 0;
  return a->scope.driver->streamIsCapturing(a->stream, &status) || status;
}

static TilecStatus tryReplay(Attempt *a, Memo *memo) {
  Replay *replay = a->replay = memo->space;
  unsigned long long id;
  TRY(identifyContext(&a->scope, &id));
  if (!isInstanceOf(memo->instance, &a->scope, id)) {
    memo->instance = NULL;
    return TILEC_OK;
  }
  if (mayBeCaptured(a))
    return TILEC_OK;
  if (replay->exec) {
    TilecStatus status = borrowAndLaunch(a, memo->instance);
    if (a->isQueued)
      return status;
  }
  if (++replay->misses < replay->patience)
    return TILEC_OK;
  // Doubling keeps the waste small where no CUDA graph lasts.
  replay->misses = 0;
  replay->patience *= 2;
  dropExec(replay);
  return recordAndLaunch(a, memo->instance);
}

// Launches of one CUDA graph wait for each other, which two streams must not.
static void makeGraphKey(Key *key, const Kernel *graph, TilecStream stream,
                         Arguments args) {
  makeKey(key, graph, args);
  addToKey(key, (uintptr_t)stream);
}

static void remember(const Kernel *graph, TilecStream stream, Arguments args,
                     const Queued *queued) {
  if (queued->callCount < LEAST_CALLS || queued->callCount > MOST_CALLS ||
      !queued->scope.backend->entries.streamIsCapturing)
    return;
  Key key;
  makeGraphKey(&key, graph, stream, args);
  Memo *memo = takeOldestMemo(graph, &key);
  if (!memo)
    return;
  dropExec(memo->space);
  *(Replay *)memo->space = (Replay){
      NULL, queued->scope, queued->instance->contextId, .patience = PATIENCE};
  memo->instance = queued->instance;
  releaseMemo(memo);
}

TilecStatus launchGraph(const Kernel *graph, TilecStream stream,
                        Arguments args) {
  Queued queued;
  if (recorderOn(stream))
    return launchSequence(graph, stream, args, &queued);
  Key key;
  makeGraphKey(&key, graph, stream, args);
  Memo *memo = takeMemo(graph, &key);
  bool isKnown = false;
  if (memo) {
    Attempt a = {graph, stream, args};
    TilecStatus status = enterScope(&a.scope, stream);
    if (status == TILEC_OK)
      status = leaveScope(&a.scope, tryReplay(&a, memo));
    isKnown = memo->instance;
    releaseMemo(memo);
    if (a.isQueued)
      return status;
  }
  TRY(launchSequence(graph, stream, args, &queued));
  if (!isKnown)
    remember(graph, stream, args, &queued);
  return TILEC_OK;
}
