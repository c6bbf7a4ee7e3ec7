#include "Launch.h"

#include "Median.h"
#include "Report.h"
#include "tilec/Simulator/Simulator.h"
#include "tilec/Support/Text.h"
#include "tilec_inspect.h"

#include <math.h>

static TilecStatus launchOnce(const Call *call) {
  return tilecLaunchBounded(call->kernel, NULL, call->arguments.count,
                            launchArguments(call));
}

static bool timeBatch(const Call *call, int launches, double *secondsEach) {
  TilecTimer *timer;
  if (!reportStatus(tilecTimerStart(NULL, &timer)))
    return false;
  bool ok = true;
  for (int i = 0; ok && i < launches; i++)
    ok = reportStatus(launchOnce(call));
  TilecStatus stopped = tilecTimerStop(timer, secondsEach);
  *secondsEach /= launches;
  return ok && reportStatus(stopped);
}

// The median of several batches, each long enough to hide the timer's cost.
static bool timeCall(const Call *call, double *seconds) {
  enum { Batches = 9, MaxLaunches = 500 };
  const double batchSeconds = 5e-3;
  double samples[Batches];
  if (!timeBatch(call, 1, seconds))
    return false;
  int launches = (int)fmin(ceil(batchSeconds / *seconds), MaxLaunches);
  for (int i = 0; i < Batches; i++)
    if (!timeBatch(call, launches, &samples[i]))
      return false;
  *seconds = median(samples, Batches);
  return true;
}

static bool upload(Call *call, void **copies) {
  FOR_EACH (buffer, call->buffers) {
    if (!reportStatus(tilecAlloc(buffer->bytes, copies)) ||
        !reportStatus(tilecCopyToDevice(NULL, *copies, buffer->memory[Initial],
                                        buffer->bytes)))
      return false;
    bindBuffer(call, buffer, *copies++);
  }
  return true;
}

static bool download(Call *call, void *const *copies) {
  FOR_EACH (buffer, call->buffers)
    if (!copyInitial(buffer, Result) ||
        !reportStatus(tilecCopyToHost(NULL, buffer->memory[Result], *copies++,
                                      buffer->bytes)))
      return false;
  return true;
}

static TilecStatus listCall(void *calls, const TilecKernel *kernel,
                            const void *const *args) {
  const char *variant = "";
  TilecStatus status =
      tilecPickVariant(kernel, NULL, kernel->paramCount, args, NULL, &variant);
  textFormat(calls, "  call %s, variant %s\n", kernel->name, variant);
  return status;
}

static bool listCalls(const Call *call, LaunchReport *report) {
  Text calls = {0};
  size_t bytes = 0, count = call->arguments.count;
  bool ok = !call->kernel->isGraph ||
            (reportStatus(tilecTemporaryBytes(call->kernel, count,
                                              launchArguments(call), &bytes)) &&
             reportStatus(tilecVisitCalls(
                 call->kernel, count, launchArguments(call), NULL,
                 &(TilecCallVisitor){listCall, .data = &calls})));
  if (call->kernel->isGraph)
    textFormat(&calls, "  %zu bytes of temporaries\n", bytes);
  report->calls = textToArena(&calls, call->arena);
  return ok;
}

static bool launchFirst(const Call *call, LaunchReport *report) {
  TilecStatus status = launchOnce(call);
  if (status == TILEC_OK || !simulatorFoundGlobalRace())
    return reportStatus(status);
  report->race = arenaFormat(call->arena, "%s", tilecErrorMessage());
  return false;
}

bool launchCall(Call *call, bool timed, LaunchReport *report) {
  void **copies = ARENA_ARRAY(call->arena, void *, call->buffers.count);
  bool ok = upload(call, copies) &&
            reportStatus(tilecPickVariantBounded(
                call->kernel, NULL, call->arguments.count,
                launchArguments(call), &report->target, &report->variant)) &&
            listCalls(call, report) && launchFirst(call, report) &&
            reportStatus(tilecSynchronize(NULL)) && download(call, copies) &&
            (!timed || timeCall(call, &report->seconds));
  for (intptr_t i = 0; i < call->buffers.count; i++)
    tilecFree(copies[i]);
  return ok;
}
