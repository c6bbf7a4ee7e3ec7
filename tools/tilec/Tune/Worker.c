#include "Worker.h"

#include "../Clock.h"
#include "../Reference.h"
#include "../Report.h"
#include "../Results.h"
#include "Capture.h"
#include "tilec/Hardware/Targets.h"
#include "tilec/IR/Ops.h"
#include "tilec/Simulator/Simulator.h"
#include "tilec/Support/Bits.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
  SampledPrograms = 16,
  RotationBytes = 250000000, // Five times an H100's L2.
  MaxSets = 256,
  MaxCalls = 256,
};

static const double graphSeconds = 1e-3, longestGraphSeconds = 20e-3;
static const double cpuSeconds = 30e-3; // For one measurement.
// The card is limited by power, and a hot one favours other candidates.
static const double searchRest = 4e-3, finalRest = 20e-3;

// A buffer's copies on the device, one for each set. Checks use the first.
typedef struct {
  char *memory;
  size_t stride;
  Allowance allowance;
} Copies;

typedef struct {
  const WorkerSetup *setup;
  bool isSimulated, isCpu;
  Capture capture;
  TilecStream stream;
  Reference reference;

  Arena arena; // For the current shape.
  Call call;
  Copies *copies;
  int setCount;

  const TilecKernel *kernel; // The current candidate's.
  Reply reply;
} Worker;

static bool refuse(Worker *w, Verdict verdict, const char *cause) {
  w->reply.verdict = verdict;
  snprintf(w->reply.text, sizeof(w->reply.text), "%s", cause);
  return false;
}

static bool passes(Worker *w, TilecStatus status) {
  return status == TILEC_OK ||
         refuse(w,
                status == TILEC_ERROR_DRIVER || status == TILEC_ERROR_FAULT
                    ? Faulted
                    : Unfit,
                tilecErrorMessage());
}

static bool graphPasses(Worker *w, int result) {
  return !result ||
         refuse(w, Faulted,
                arenaFormat(&w->arena, "its graph failed with CUDA error %d",
                            result));
}

//===--- Buffers ----------------------------------------------------------===//

static Copies *copiesOf(const Worker *w, const Buffer *buffer) {
  return &w->copies[buffer - w->call.buffers.at];
}

static char *onDevice(const Worker *w, const Buffer *buffer, int set) {
  const Copies *copies = copiesOf(w, buffer);
  return copies->memory ? copies->memory + set * copies->stride : NULL;
}

static bool isWritten(const Buffer *buffer) {
  return buffer->access & TILEC_ACCESS_WRITE;
}

// In every float type this is a NaN.
static uint8_t poisonOf(const Buffer *buffer) {
  return buffer->type.kind == HostFloat ? 0xff : 0x55;
}

static TilecStatus reset(const Worker *w, const Buffer *buffer, int set) {
  char *device = onDevice(w, buffer, set);
  return buffer->access == TILEC_ACCESS_WRITE
             ? tilecFill(w->stream, device, poisonOf(buffer), buffer->bytes)
             : tilecCopyToDevice(w->stream, device, buffer->memory[Initial],
                                 buffer->bytes);
}

static bool placeOnDevice(Worker *w) {
  int64_t bytes = 1;
  FOR_EACH (buffer, w->call.buffers)
    bytes += (int64_t)buffer->bytes;
  w->setCount = w->isSimulated || w->isCpu
                    ? 1
                    : (int)minInt(ceilDiv(RotationBytes, bytes), MaxSets);
  FOR_EACH (buffer, w->call.buffers) {
    Copies *copies = copiesOf(w, buffer);
    copies->stride = roundUp((int64_t)buffer->bytes, 512);
    void *memory;
    if (!reportStatus(tilecAlloc(
            (w->setCount - 1) * copies->stride + buffer->bytes, &memory)))
      return false;
    copies->memory = memory;
    for (int set = 0; set < w->setCount; set++)
      if (!reportStatus(reset(w, buffer, set)))
        return false;
  }
  return reportStatus(tilecSynchronize(w->stream));
}

// A sample of such programs would give partial sums, or wait for ever for one
// that it leaves out.
static bool programsCooperate(Worker *w) {
  return nestedOpsOfKind(&w->arena, w->reference.function, OpAtomic).count;
}

static bool prepare(Worker *w, intptr_t shape) {
  FOR_EACH (buffer, w->call.buffers)
    tilecFree(copiesOf(w, buffer)->memory);
  freeCall(&w->call);
  arenaFree(&w->arena);

  CommandLine line = *w->setup->line;
  line.values = w->setup->shapes.at[shape];
  if (!makeCall(&w->arena, w->reference.kernel, &line, &w->call))
    return false;
  w->copies = ARENA_ARRAY(&w->arena, Copies, w->call.buffers.count);
  FOR_EACH (buffer, w->call.buffers) {
    if (buffer->access == TILEC_ACCESS_WRITE)
      memset(buffer->memory[Initial], poisonOf(buffer), buffer->bytes);
    if (!copyInitial(buffer, Result))
      return false;
  }
  // No sample of a graph's programs makes sense, and all would take too long.
  if (w->reference.kernel->isGraph)
    return bindSnapshot(&w->call, Expected) && placeOnDevice(w);
  w->reference.programLimit = programsCooperate(w) ? 0 : SampledPrograms;
  return interpretCall(&w->reference, &w->call, Expected) && placeOnDevice(w);
}

//===--- Measuring --------------------------------------------------------===//

static void bindSet(Worker *w, int set) {
  FOR_EACH (buffer, w->call.buffers)
    bindBuffer(&w->call, buffer, onDevice(w, buffer, set));
}

static TilecStatus launchOn(Worker *w, int set) {
  bindSet(w, set);
  return tilecLaunchBounded(w->kernel, w->stream, w->call.arguments.count,
                            launchArguments(&w->call));
}

// Times a graph, or else one launch, which on a GPU is only an estimate.
static bool timeWork(Worker *w, TilecCuGraphExec graph, double *seconds) {
  TilecTimer *timer;
  if (!passes(w, tilecTimerStart(w->stream, &timer)))
    return false;
  bool ok =
      graph ? graphPasses(w, w->capture.driver->graphLaunch(graph, w->stream))
            : passes(w, launchOn(w, 0));
  TilecStatus stopped = tilecTimerStop(timer, seconds);
  return ok && passes(w, stopped);
}

static bool runOnce(Worker *w) {
  if (!w->isSimulated)
    return timeWork(w, NULL, &w->reply.cost);
  uint64_t before = simulatorInstructionCount();
  bool ok = passes(w, launchOn(w, 0)) && passes(w, tilecSynchronize(w->stream));
  w->reply.cost = (double)(simulatorInstructionCount() - before);
  return ok;
}

// Whole rotations, unless the candidate is too slow to be worth them.
static int callsPerGraph(const Worker *w, double estimate) {
  int calls = (int)fmin(ceil(graphSeconds / estimate), MaxCalls);
  int whole = (int)roundUp(calls, w->setCount);
  return whole * estimate <= longestGraphSeconds ? whole : calls;
}

static bool captureGraph(Worker *w, int calls, TilecCuGraphExec *exec) {
  if (!graphPasses(
          w, w->capture.begin(w->stream, TILEC_CU_STREAM_CAPTURE_MODE_RELAXED)))
    return false;
  bool ok = true;
  for (int i = 0; ok && i < calls; i++)
    ok = passes(w, launchOn(w, i % w->setCount));
  TilecCuGraph graph = NULL;
  int ended = w->capture.end(w->stream, &graph);
  ok = ok && graphPasses(w, ended) &&
       graphPasses(w, w->capture.driver->graphInstantiate(exec, graph, 0));
  if (graph)
    w->capture.driver->graphDestroy(graph);
  return ok;
}

// Whatever else the machine does can only add time, so the least counts.
static bool measureOnCpu(Worker *w) {
  enum { MaxSamples = 1000 };
  double end = now() + cpuSeconds;
  for (int i = 0; i < MaxSamples && (!i || now() < end); i++) {
    double seconds;
    if (!timeWork(w, NULL, &seconds))
      return false;
    w->reply.cost = fmin(w->reply.cost, seconds);
  }
  return true;
}

// Replaces the estimate. A first replay keeps the GPU busy while the host
// queues the second, so that the timer does not count the host's delay.
static bool measure(Worker *w, double restSeconds) {
  if (w->isSimulated)
    return true;
  if (w->isCpu)
    return measureOnCpu(w);
  int calls = callsPerGraph(w, w->reply.cost);
  TilecCuGraphExec graph;
  if (!captureGraph(w, calls, &graph))
    return false;
  rest(restSeconds);
  bool ok = graphPasses(w, w->capture.driver->graphLaunch(graph, w->stream)) &&
            timeWork(w, graph, &w->reply.cost);
  w->reply.cost /= calls;
  w->capture.driver->graphExecDestroy(graph);
  return ok;
}

//===--- Checking ---------------------------------------------------------===//

// Runs from the initial contents, and leaves the Result of the outputs, or of
// every buffer.
static bool runAfresh(Worker *w, bool withInputs) {
  FOR_EACH (buffer, w->call.buffers)
    if ((withInputs || isWritten(buffer)) && !passes(w, reset(w, buffer, 0)))
      return false;
  if (!runOnce(w))
    return false;
  FOR_EACH (buffer, w->call.buffers)
    if ((withInputs || isWritten(buffer)) &&
        !passes(w, tilecCopyToHost(w->stream, buffer->memory[Result],
                                   onDevice(w, buffer, 0), buffer->bytes)))
      return false;
  return true;
}

static bool compare(Worker *w, const Buffer *buffer, bool isSample) {
  const char *mismatch =
      findMismatch(&w->arena, buffer, copiesOf(w, buffer)->allowance, isSample);
  return !mismatch || refuse(w, Unfit, mismatch);
}

static bool adopt(Worker *w) {
  if (!runAfresh(w, false))
    return false;
  FOR_EACH (buffer, w->call.buffers) {
    if (!isWritten(buffer))
      continue;
    copiesOf(w, buffer)->allowance =
        estimateAllowance(buffer, Result, w->setup->line->tolerance);
    if (!w->kernel->isGraph &&
        !compare(w, buffer, w->reference.programLimit > 0))
      return false;
    unsigned char *sample = buffer->memory[Expected];
    buffer->memory[Expected] = buffer->memory[Result];
    buffer->memory[Result] = sample;
  }
  return true;
}

static bool check(Worker *w, bool withInputs) {
  if (!runAfresh(w, withInputs))
    return false;
  FOR_EACH (buffer, w->call.buffers) {
    if (isWritten(buffer) && !compare(w, buffer, false))
      return false;
    if (isWritten(buffer) && asksForInvariance(&w->setup->input) &&
        memcmp(buffer->memory[Result], buffer->memory[Expected],
               buffer->bytes) != 0)
      return refuse(w, Unfit, "its bits differ, which is not batch-invariant");
    if (!isWritten(buffer) && withInputs && !isUnchanged(buffer, Result))
      return refuse(
          w, Unfit,
          arenaFormat(&w->arena, "it wrote to the input '%s'", buffer->name));
  }
  return true;
}

// An earlier candidate may have spoilt the inputs, so a wrong one gets a second
// chance with fresh ones.
static bool checkQuickly(Worker *w) {
  return check(w, false) || (w->reply.verdict == Unfit && check(w, true));
}

static bool perform(Worker *w, Task task) {
  switch (task) {
  case TaskPick:
    return true;
  case TaskAdopt:
    return adopt(w);
  case TaskTry:
    return checkQuickly(w) && measure(w, searchRest);
  case TaskAudit:
    return check(w, true) && measure(w, finalRest);
  default:
    return runOnce(w) && measure(w, finalRest);
  }
}

static void judge(Worker *w, const Request *request, const Text *code) {
  TilecModule *module;
  const char *variant;
  bindSet(w, 0);
  if (passes(w, tilecModuleLoad(code->data, code->length, &module)) &&
      passes(w, tilecModuleFind(module, NULL, &w->kernel)) &&
      (request->task == TaskPick ||
       passes(w, tilecPreload(module, w->stream))) &&
      passes(w, tilecPickVariantBounded(
                    w->kernel, w->stream, w->call.arguments.count,
                    launchArguments(&w->call), NULL, &variant)) &&
      perform(w, request->task)) {
    w->reply.verdict = Passed;
    snprintf(w->reply.text, sizeof(w->reply.text), "%s", variant);
  }
  tilecModuleUnload(module);
}

//===--- Serving ----------------------------------------------------------===//

static bool openDevice(Worker *w, TilecDeviceInfo *info) {
  const CommandLine *line = w->setup->line;
  if (w->isSimulated) {
    const Target *target =
        findTarget(line->targets.count ? line->targets.at[0] : NULL);
    const TilecDriver *driver = simulatorStart(&(SimulatorOptions){
        target ? target->capability : 0, .seed = line->seed});
    return reportStatus(tilecSetDriver(driver, sizeof(*driver))) &&
           reportStatus(tilecDeviceInfo(info));
  }
  TilecStatus status = tilecDeviceInfo(info);
  if (w->isCpu)
    return reportStatus(status);
  if (status == TILEC_ERROR_NO_DEVICE)
    return reportError(
        "%s; tuning needs a GPU or --device cpu, though --device sim tries the "
        "search without one",
        tilecErrorMessage());
  return reportStatus(status) && openCapture(&w->capture) &&
         reportStatus(tilecStreamCreate(&w->stream));
}

void serve(const Child *parent, const void *setup) {
  Worker w = {setup};
  w.isSimulated = w.setup->line->device == DeviceSim;
  w.isCpu = w.setup->line->device == DeviceCpu;
  Arena arena = {0};
  Greeting greeting = {0};
  if (!openDevice(&w, &greeting.device) ||
      !sendBytes(parent, &greeting, sizeof(greeting)) ||
      !openReference(&arena, &w.setup->input, &w.reference))
    return;
  Request request;
  Text code = {0};
  while (
      receiveRecord(parent, INFINITY, &request, sizeof(request)) == Received &&
      receiveBytes(parent, INFINITY, request.moduleBytes, &code) == Received) {
    w.reply = (Reply){Passed};
    if (request.task != TaskPrepare)
      judge(&w, &request, &code);
    else if (!prepare(&w, request.shape))
      return;
    textFree(&code);
    sendBytes(parent, &w.reply, sizeof(w.reply));
  }
}
