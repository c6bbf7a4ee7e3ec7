// Grid.c: see Grid.h.
//
// Threads claim ranges of blocks from one counter, so blocks start in order,
// as on a GPU, and one may wait for an earlier one. Ranges shrink towards the
// end, so that the threads finish together.
#include "Grid.h"
#include "Memory.h"
#include "Print.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The least work that is worth handing to another thread, and worth a claim.
enum { THREAD_CLOCKS = 8000, RANGE_CLOCKS = 2000 };

//===--- A thread's memory ------------------------------------------------===//

typedef struct {
  void *memory;
  int64_t bytes;
} Buffer;

// Kept from launch to launch, so that it stays mapped and in the core's cache.
typedef struct {
  Buffer *buffers; // The workspace, and then those that kernels reserve.
  int64_t count;
  uint64_t lastSerial;
} Buffers;

static _Thread_local Buffers threadBuffers;
static pthread_key_t cleanup;
static atomic_bool hasCleanup;

static void freeBuffers(void *data) {
  Buffers *own = data;
  for (int64_t i = 0; i < own->count; i++)
    free(own->buffers[i].memory);
  free(own->buffers);
  *own = (Buffers){0};
}

__attribute__((constructor)) static void watchThreads(void) {
  hasCleanup = !pthread_key_create(&cleanup, freeBuffers);
}

// A thread that outlives a plugin must not call into it. The priority puts this
// after the pool's threads have ended, and freed their own.
__attribute__((destructor(101))) static void stopWatchingThreads(void) {
  freeBuffers(&threadBuffers);
  if (atomic_exchange(&hasCleanup, false))
    pthread_key_delete(cleanup);
}

static void *bufferOf(Buffers *own, int64_t number, int64_t bytes) {
  if (number >= own->count) {
    Buffer *grown = realloc(own->buffers, (number + 1) * sizeof *grown);
    if (!grown)
      return NULL;
    for (own->buffers = grown; own->count <= number; own->count++)
      grown[own->count] = (Buffer){0};
    if (hasCleanup)
      pthread_setspecific(cleanup, own);
  }
  Buffer *buffer = &own->buffers[number];
  if (!buffer->memory || buffer->bytes < bytes) {
    free(buffer->memory);
    *buffer = (Buffer){allocateAligned(bytes), bytes};
  }
  return buffer->memory;
}

//===--- What a kernel may call -------------------------------------------===//

typedef struct {
  CpuCall call; // First, so that the kernel's pointer converts back.
  Grid *grid;
  Buffers *buffers;
} Visit;

static _Thread_local const volatile int *stopFlag;

void tilecSetStopFlag(const volatile int *stop) { stopFlag = stop; }

void startOutcome(Outcome *outcome) {
  static const int never = 0;
  atomic_init(&outcome->result, TILEC_CUDA_SUCCESS);
  outcome->stop = stopFlag ? stopFlag : &never;
}

// Whether this is the first, whose text the caller must then write.
static bool claimFailure(const Grid *grid, TilecCuResult result) {
  TilecCuResult none = TILEC_CUDA_SUCCESS;
  if (!atomic_compare_exchange_strong(&grid->outcome->result, &none, result))
    return false;
  grid->outcome->function = grid->function;
  return true;
}

static void *reserve(CpuCall *call, int64_t number, int64_t bytes) {
  const Visit *visit = (const Visit *)call;
  void *memory = bufferOf(visit->buffers, number + 1, bytes);
  if (!memory && claimFailure(visit->grid, TILEC_CUDA_ERROR_OUT_OF_MEMORY))
    snprintf(visit->grid->outcome->text, FAILURE_BYTES,
             "out of memory; a thread needs %" PRId64 " bytes for its tiles",
             bytes);
  return memory;
}

static void fail(CpuCall *call, const char *format, const uint64_t *words) {
  const Grid *grid = ((const Visit *)call)->grid;
  if (!claimFailure(grid, TILEC_CUDA_ERROR_LAUNCH_FAILED))
    return;
  char *text = formatWords(format, words);
  const char *shown = text ? text : format;
  snprintf(grid->outcome->text, FAILURE_BYTES, "%.*s",
           (int)strcspn(shown, "\n"), shown);
  free(text);
}

//===--- Floating point ---------------------------------------------------===//

// A program built with -ffast-math flushes subnormals to zero, and any may
// change the rounding. Results must not depend on which thread ran a block.
// <fenv.h> would make every program link the math library.
#if defined(__x86_64__)
enum { USUAL_FLOAT_MODE = 0x1F80, FLOAT_FLAGS = 0x3F };
static uint64_t floatMode(void) { return __builtin_ia32_stmxcsr(); }
static void setFloatMode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
enum { USUAL_FLOAT_MODE = 0, FLOAT_FLAGS = 0 };
static uint64_t floatMode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static void setFloatMode(uint64_t mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else // No kernel runs here.
enum { USUAL_FLOAT_MODE = 0, FLOAT_FLAGS = 0 };
static uint64_t floatMode(void) { return USUAL_FLOAT_MODE; }
static void setFloatMode(uint64_t mode) { (void)mode; }
#endif

//===--- Blocks -----------------------------------------------------------===//

int threadsFor(double clocks, int64_t most) {
  int count = threadCount();
  if (count > most)
    count = (int)most;
  if (count > clocks / THREAD_CLOCKS)
    count = (int)(clocks / THREAD_CLOCKS);
  return count > 1 ? count : 1;
}

TilecCuResult checkCpuLaunch(const CpuLaunch *launch) {
  return launch->blocks < 0 || launch->workspace < 0
             ? REFUSE("its blocks or its workspace are out of range")
             : TILEC_CUDA_SUCCESS;
}

void startGrid(Grid *grid, Outcome *outcome) {
  static _Atomic uint64_t serials;
  grid->outcome = outcome;
  grid->serial =
      1 + atomic_fetch_add_explicit(&serials, 1, memory_order_relaxed);
  grid->threads = threadsFor(clocksOf(grid->launch), grid->launch->blocks);
  atomic_init(&grid->nextBlock, 0);
}

static bool claimBlocks(Grid *grid, int64_t *first, int64_t *end) {
  const CpuLaunch *launch = grid->launch;
  int64_t least = 1 + RANGE_CLOCKS / (launch->work > 0 ? launch->work : 1);
  int64_t shares = grid->threads > 1 ? 2 * (int64_t)grid->threads : 1;
  *first = atomic_load_explicit(&grid->nextBlock, memory_order_relaxed);
  do {
    int64_t left = launch->blocks - *first, count = left / shares;
    if (!left || grid->outcome->result)
      return false;
    count = count > least ? count : least;
    *end = *first + (count < left ? count : left);
  } while (!atomic_compare_exchange_weak(&grid->nextBlock, first, *end));
  return true;
}

// The kernel has no type information before its code, which this check reads.
#ifdef __clang__
__attribute__((no_sanitize("function")))
#endif
static void runBlocks(Visit *visit, int64_t first, int64_t end) {
  Grid *grid = visit->grid;
  if (!(visit->call.workspace =
            reserve(&visit->call, -1, grid->launch->workspace)))
    return;
  do {
    visit->call.isResumed = visit->buffers->lastSerial == grid->serial;
    visit->buffers->lastSerial = grid->serial;
    if (grid->function->entry(&visit->call, first, end))
      fail(&visit->call,
           *visit->call.stop ? "it was stopped" : "the kernel failed", NULL);
  } while (claimBlocks(grid, &first, &end));
}

void workOnGrid(void *data) {
  Grid *grid = data;
  int64_t first, end;
  if (!claimBlocks(grid, &first, &end))
    return;
  Visit visit = {{grid->launch->args, grid->function->imports,
                  .reserve = reserve, .print = printWords, .fail = fail,
                  .stop = grid->outcome->stop},
                 grid,
                 &threadBuffers};
  uint64_t callers = floatMode();
  bool isUnusual = (callers & ~(uint64_t)FLOAT_FLAGS) != USUAL_FLOAT_MODE;
  if (isUnusual)
    setFloatMode(USUAL_FLOAT_MODE);
  runBlocks(&visit, first, end);
  if (isUnusual)
    setFloatMode(callers);
}

TilecCuResult runGrid(const CpuFunction *function, const CpuLaunch *launch) {
  Outcome outcome;
  startOutcome(&outcome);
  Grid grid = {function, launch};
  startGrid(&grid, &outcome);
  runTogether(grid.threads, workOnGrid, &grid);
  return outcome.result ? refuse(outcome.result, "%s", outcome.text)
                        : TILEC_CUDA_SUCCESS;
}

//===--- Copies and fills -------------------------------------------------===//

enum { TRANSFER_BLOCK = 64 << 10, TRANSFER_BYTES_A_CLOCK = 16 };
enum { ARG_TO, ARG_FROM, ARG_BYTE, ARG_BYTES, TRANSFER_ARGS };

static int32_t transferBlocks(CpuCall *call, int64_t first, int64_t end) {
  const uint64_t *args = call->args;
  uint64_t start = (uint64_t)first * TRANSFER_BLOCK;
  uint64_t stop = (uint64_t)end * TRANSFER_BLOCK;
  uint64_t bytes = (stop < args[ARG_BYTES] ? stop : args[ARG_BYTES]) - start;
  void *to = (void *)(uintptr_t)(args[ARG_TO] + start);
  if (args[ARG_FROM])
    memcpy(to, (const void *)(uintptr_t)(args[ARG_FROM] + start), bytes);
  else
    memset(to, (int)args[ARG_BYTE], bytes);
  return 0;
}

const CpuFunction transferFunction = {"a copy or a fill", transferBlocks};

void describeTransfer(Transfer *transfer, void *to, const void *from,
                      uint8_t byte, size_t bytes) {
  CpuLaunch *launch = &transfer->launch;
  *launch = (CpuLaunch){.blocks = (int64_t)(bytes / TRANSFER_BLOCK) +
                                  !!(bytes % TRANSFER_BLOCK),
                        .work = TRANSFER_BLOCK / TRANSFER_BYTES_A_CLOCK,
                        .argCount = TRANSFER_ARGS};
  launch->args[ARG_TO] = (uintptr_t)to;
  launch->args[ARG_FROM] = (uintptr_t)from;
  launch->args[ARG_BYTE] = byte;
  launch->args[ARG_BYTES] = bytes;
}
