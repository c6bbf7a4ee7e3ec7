// Interpreter.c: shares the programs of a grid among threads.
#include "Program.h"

#include "tilec/Dialect/Access.h"
#include "tilec/IR/Diagnostics.h"
#include "tilec/IR/Ops.h"
#include "tilec/Support/Bits.h"
#include "tilec/Support/Cores.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// A kernel that waits gets as many programs at once as the simulator runs.
enum { MaxWorkers = 32, LeastWaitingWorkers = 4 };

typedef struct {
  DecodedKernel kernel;
  const int64_t *grid;
  int64_t programCount;
  int64_t first, step; // Where in the grid the programs to run are.
  // Programs start in order, and each that starts finishes unless it waits for
  // another, so the first one to fail is the same on every run.
  atomic_uint_least64_t next;
  atomic_bool failed;
  Printer printer;
  pthread_mutex_t printing;
  StopFlag stop;
  Counter *counter; // Of all the machines; null unless work is counted.
  Watch *watch;
} Job;

typedef struct {
  Job *job;
  Machine machine;
  uint64_t program;
  pthread_t thread;
} Worker;

static void *work(void *data) {
  Worker *w = data;
  Job *job = w->job;
  while (!job->failed &&
         (w->program = job->next++) < (uint64_t)job->programCount) {
    int64_t rest = job->first + (int64_t)w->program * job->step;
    for (int axis = 0; axis < 3; axis++) {
      w->machine.programId[axis] = rest % job->grid[axis];
      rest /= job->grid[axis];
    }
    if (job->watch)
      watchStartProgram(&w->machine);
    if (!machineRun(&w->machine, &job->kernel.body))
      job->failed = true;
    if (job->watch)
      watchFinishProgram(&w->machine);
  }
  return NULL;
}

static bool matches(MlirType type, const InterpreterArgument *argument) {
  Shape shape = isPointer(type) ? (Shape){1, {DYNAMIC_SIZE}} : shapeOf(type);
  bool ok = !isTile(type) && argument->rank == shape.rank &&
            !mlirTypeIsAIndex(elementType(type)) &&
            argument->elementBytes == elementBytes(type);
  for (int axis = 0; ok && axis < shape.rank; axis++)
    ok = shape.dim[axis] == DYNAMIC_SIZE ||
         shape.dim[axis] == argument->sizes[axis];
  return ok;
}

static bool checkArguments(Arena *arena, MlirOperation kernel,
                           const InterpreterArgument *arguments,
                           intptr_t count) {
  Values parameters = argumentsOf(arena, blockOf(kernel, 0));
  if (parameters.count != count)
    return opError(kernel, "the kernel has %td parameters, but is given %td",
                   parameters.count, count);
  for (intptr_t i = 0; i < count; i++)
    if (!matches(typeOf(parameters.at[i]), &arguments[i]))
      return opError(kernel, "argument %td does not fit its type, %s", i,
                     typeText(arena, typeOf(parameters.at[i])));
  return true;
}

static void setArgument(Arena *arena, Slot *slot, MlirType type,
                        const InterpreterArgument *argument) {
  if (!argument->rank) {
    slot->count = 1;
    slot->cells = ARENA_NEW(arena, Cell);
    memcpy(slot->cells, argument->data, argument->elementBytes);
    if (elementBits(type) == 1)
      *slot->cells = *slot->cells != 0;
    return;
  }
  Window *window = &slot->window;
  *window = (Window){(uintptr_t)argument->data,
                     {argument->rank},
                     .isPointer = isPointer(type)};
  for (int axis = 0; axis < argument->rank; axis++) {
    window->sizes.dim[axis] = window->high[axis] = argument->sizes[axis];
    window->byteStrides[axis] =
        (int64_t)((uint64_t)argument->strides[axis] * argument->elementBytes);
  }
}

static void startMachine(Arena *arena, Worker *w, MlirBlock entry,
                         const InterpreterArgument *arguments) {
  const DecodedKernel *kernel = &w->job->kernel;
  w->machine.slots = ARENA_ARRAY(arena, Slot, kernel->slotCount);
  w->machine.watch = w->job->watch;
  w->machine.grid = w->job->grid;
  w->machine.printer = w->job->printer;
  w->machine.printing = &w->job->printing;
  w->machine.stop = w->job->stop;
  w->machine.hasFailed = &w->job->failed;
  w->machine.parameters = kernel->body.arguments;
  if (w->job->counter)
    w->machine.counter =
        makeCounter(arena, arguments, kernel->body.arguments.count);
  for (intptr_t i = 0; i < kernel->body.arguments.count; i++)
    setArgument(arena, &w->machine.slots[kernel->body.arguments.at[i].slot],
                typeOf(mlirBlockGetArgument(entry, i)), &arguments[i]);
}

static void stopMachine(Worker *w) {
  if (w->job->counter)
    addCounter(w->job->counter, w->machine.counter);
  for (intptr_t i = 0; i < w->job->kernel.slotCount; i++)
    if (w->machine.slots[i].capacity) // An argument's cell is the arena's.
      free(w->machine.slots[i].cells);
  free(w->machine.scratch.cells);
  textFree(&w->machine.fault);
}

static bool reportFirstFault(const Worker *workers, int count) {
  const Worker *first = NULL;
  for (const Worker *w = workers; w < workers + count; w++)
    if (w->machine.faultOp.ptr && (!first || w->program < first->program))
      first = w;
  if (!first)
    return true;
  const Machine *m = &first->machine;
  return errorAt(mlirOperationGetLocation(m->faultOp),
                 "%s, in program (%lld, %lld, %lld)", textString(&m->fault),
                 (long long)m->programId[0], (long long)m->programId[1],
                 (long long)m->programId[2]);
}

static bool mayWait(Arena *arena, MlirOperation kernel) {
  Ops accesses = nestedAccesses(arena, kernel);
  FOR_EACH (op, accesses)
    if (enclosingOp(*op, OpWhile).ptr)
      return true;
  return false;
}

static int workersFor(Arena *arena, MlirOperation kernel,
                      const RaceSearch *search) {
  int count = search && search->isSerial ? 1 : minInt(coreCount(), MaxWorkers);
  return mayWait(arena, kernel) ? maxInt(count, LeastWaitingWorkers) : count;
}

static bool runJob(Arena *arena, Job *job, MlirOperation kernel,
                   const InterpreterArgument *arguments, RaceSearch *search) {
  int count = (int)maxInt(
      1, minInt(workersFor(arena, kernel, search), job->programCount));
  if (search && job->programCount &&
      !(job->watch = watchStart(arena, kernel, arguments, job->grid)))
    return opError(kernel, "inline PTX decides what this kernel touches");
  Worker *workers = ARENA_ARRAY(arena, Worker, count);
  for (int i = 0; i < count; i++) {
    workers[i].job = job;
    startMachine(arena, &workers[i], blockOf(kernel, 0), arguments);
  }
  // This thread is worker 0, so failing to start others only costs time.
  int started = 1;
  while (started < count && pthread_create(&workers[started].thread, NULL, work,
                                           &workers[started]) == 0)
    started++;
  work(&workers[0]);
  for (int i = 1; i < started; i++)
    pthread_join(workers[i].thread, NULL);
  bool ok = (!job->watch || watchStop(job->watch, search)) &&
            reportFirstFault(workers, count);
  for (int i = 0; i < count; i++)
    stopMachine(&workers[i]);
  return ok;
}

static bool countPrograms(MlirOperation kernel, Job *job) {
  const int64_t *grid = job->grid;
  job->programCount = grid[0] && grid[1] && grid[2];
  for (int axis = 0; axis < 3; axis++)
    if (grid[axis] < 0 || __builtin_mul_overflow(job->programCount, grid[axis],
                                                 &job->programCount))
      return opError(kernel, "cannot run a grid of %lld x %lld x %lld",
                     (long long)grid[0], (long long)grid[1],
                     (long long)grid[2]);
  return true;
}

static void takeSample(Job *job, int64_t limit) {
  if (!limit || job->programCount <= limit)
    return;
  // An odd step does not keep to one column of a grid of even width.
  job->step = (job->programCount / limit - 1) | 1;
  job->first = job->programCount - 1 - (limit - 1) * job->step;
  job->programCount = limit;
}

bool interpretKernel(MlirOperation kernel, const InterpreterArgument *arguments,
                     intptr_t argumentCount, const int64_t grid[3],
                     int64_t programLimit, Tally *tally, RaceSearch *search,
                     Printer printer, StopFlag stop) {
  Arena arena = {0};
  Job job = {.grid = grid,
             .step = 1,
             .printer = printer,
             .printing = PTHREAD_MUTEX_INITIALIZER,
             .stop = stop};
  bool ok = interpreterDecode(kernel, search && search->needsNoResults, &arena,
                              &job.kernel) &&
            checkArguments(&arena, kernel, arguments, argumentCount) &&
            countPrograms(kernel, &job);
  int64_t programs = job.programCount;
  takeSample(&job, programLimit);
  if (tally)
    job.counter = makeCounter(&arena, arguments, argumentCount);
  ok = ok && runJob(&arena, &job, kernel, arguments, search);
  if (tally)
    addToTally(tally, job.counter, job.programCount, programs);
  arenaFree(&arena);
  return ok;
}
