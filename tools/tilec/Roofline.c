#include "Roofline.h"

#include "Input.h"
#include "Launch.h"
#include "Report.h"
#include "tilec_driver.h"

#include <math.h>

enum { FirstSample = 4 };

bool findCard(Arena *arena, Card *card) {
  // CUdevice_attribute's. Clocks are in kHz, and memory moves twice in each.
  enum { Clock = 13, MemoryClock = 36, BusBits = 37, CacheBytes = 38 };
  static const int attributes[] = {Clock, MemoryClock, BusBits, CacheBytes};
  *card = (Card){0};
  TilecDeviceInfo gpu;
  TilecStatus status = tilecDeviceInfo(&gpu);
  if (status == TILEC_ERROR_NO_DEVICE)
    return true;
  const TilecDriver *driver;
  if (!reportStatus(status) || !reportStatus(tilecGetDriver(&driver)))
    return false;
  TilecCuDevice device;
  int values[COUNT_OF(attributes)];
  bool ok = !driver->deviceGet(&device, 0);
  for (intptr_t i = 0; ok && i < COUNT_OF(attributes); i++)
    ok = !driver->deviceGetAttribute(&values[i], attributes[i], device);
  if (!ok)
    return reportError("cannot read the GPU's clocks");
  *card = (Card){arenaFormat(arena, "%s", gpu.name),
                 capabilityOf(&gpu),
                 gpu.multiprocessors,
                 values[0] * 1e3,
                 2 * values[1] * 1e3 * values[2] / 8,
                 values[3]};
  return true;
}

static bool countSample(Reference *reference, Call *call, int64_t programs,
                        Tally *tally) {
  *tally = (Tally){0};
  reference->program.tally = tally;
  reference->programLimit = programs;
  return interpretCall(reference, call, Expected);
}

// How many programs the interpreter gets through in a second or two.
static int64_t affordablePrograms(const Tally *tally) {
  const double budget = 1e8, matmulShare = 1.0 / 64;
  double work = tally->requestedBytes + (double)tally->programs;
  for (int kind = 0; kind < WorkKindCount; kind++)
    work += tally->operations[kind] * (kind >= WorkMatmul8 ? matmulShare : 1);
  return (int64_t)(fmin(budget / work, 1) * (double)tally->programs);
}

// Whether a program may spin on an atomic. It could then wait for ever for one
// that a sample of the grid leaves out.
static bool mayWait(Arena *arena, MlirOperation kernel) {
  Ops atomics = nestedOpsOfKind(arena, kernel, OpAtomic);
  FOR_EACH (atomic, atomics)
    if (enclosingOp(*atomic, OpWhile).ptr)
      return true;
  return false;
}

static int64_t firstSample(Arena *arena, const Reference *reference) {
  return reference->kernel->isGraph || mayWait(arena, reference->function)
             ? 0
             : FirstSample;
}

bool countCall(Arena *arena, const CommandLine *line, const CompileInput *input,
               Roofline *roofline) {
  Reference reference = {0};
  Call call = {0};
  Tally *tally = &roofline->tally;
  bool ok =
      openReference(arena, input, &reference) &&
      makeCall(arena, reference.kernel, line, &call) &&
      countSample(&reference, &call, firstSample(arena, &reference), tally);
  if (ok && tally->countedPrograms < tally->programs &&
      affordablePrograms(tally) > FirstSample)
    ok = countSample(&reference, &call, affordablePrograms(tally), tally);
  // A graph's temporaries need never reach memory.
  if (ok && reference.kernel->isGraph)
    tally->bytes = fmin(tally->bytes, accessedBytes(&call));
  freeCall(&call);
  closeReference(&reference);
  return ok;
}

bool timeCallOf(Arena *arena, const CommandLine *line,
                const TilecKernel *kernel, Roofline *roofline) {
  Call call = {0};
  LaunchReport report = {0};
  bool ok =
      makeCall(arena, kernel, line, &call) && launchCall(&call, true, &report);
  freeCall(&call);
  roofline->seconds = report.seconds;
  return ok;
}
