#include "Simulation.h"

#include "Threads.h"

#include <stdlib.h>
#include <string.h>

// The simulator's allocations have this alignment.
enum { Alignment = 256 };

// The host bytes that one argument reaches.
typedef struct {
  char *start, *end;
  const TilecParam *param;
  TilecView view;      // Of those bytes. Its address moves to the device,
  TilecView *argument; // as does that of the launch's copy of the argument.
} Range;

typedef VEC(Range) Ranges;

static int64_t spanOf(const TilecView *view) {
  int64_t last = 0;
  for (int axis = 0; axis < view->rank; axis++)
    if (!view->sizes[axis])
      return 0;
  for (int axis = 0; axis < view->rank; axis++)
    last += (view->sizes[axis] - 1) * view->strides[axis];
  return last + 1;
}

static int byStart(const void *a, const void *b) {
  uintptr_t x = (uintptr_t)((const Range *)a)->start,
            y = (uintptr_t)((const Range *)b)->start;
  return (x > y) - (x < y);
}

// Fills `moved` with copies of the arguments, whose addresses may be changed.
static Ranges listRanges(Arena *arena, const TilecKernel *kernel,
                         const void *const *args, const int64_t *spans,
                         const void **moved) {
  Ranges ranges = {0};
  for (size_t i = 0; i < kernel->paramCount; i++) {
    const TilecParam *param = kernel->params[i];
    moved[i] = args[i];
    if (param->kind == TILEC_PARAM_SCALAR)
      continue;
    TilecView *copy = ARENA_NEW(arena, TilecView);
    *copy = *(const TilecView *)args[i];
    moved[i] = copy;
    char *start = copy->data;
    TilecView view =
        param->kind == TILEC_PARAM_VIEW ? *copy : tilecView1(start, spans[i]);
    if (start)
      VEC_PUSH(arena, ranges,
               {start, start + spanOf(&view) * tilecTypeBytes(param->type),
                param, view, copy});
  }
  if (ranges.count)
    qsort(ranges.at, ranges.count, sizeof(Range), byStart);
  return ranges;
}

// Copies bytes to `lead` bytes past the start of a new, aligned allocation.
typedef TilecStatus Copier(Arena *arena, const char *from, size_t bytes,
                           size_t lead, char **to);

static TilecStatus copyToDevice(Arena *arena, const char *from, size_t bytes,
                                size_t lead, char **to) {
  (void)arena;
  void *memory;
  TRY(tilecAlloc(lead + bytes ? lead + bytes : 1, &memory));
  *to = (char *)memory + lead;
  return tilecCopyToDevice(NULL, *to, from, bytes);
}

static TilecStatus copyOnHost(Arena *arena, const char *from, size_t bytes,
                              size_t lead, char **to) {
  char *memory = arenaAlloc(arena, Alignment + lead + bytes);
  *to = memcpy(memory + -(uintptr_t)memory % Alignment + lead, from, bytes);
  return TILEC_OK;
}

// Arguments that overlap share an allocation, and each keeps its alignment, so
// that the launch sees what it would on a GPU.
static TilecStatus copyRanges(Arena *arena, Ranges ranges, Copier *copier) {
  for (intptr_t first = 0, next = 0; first < ranges.count; first = next) {
    char *start = ranges.at[first].start, *end = ranges.at[next++].end;
    for (; next < ranges.count && ranges.at[next].start < end; next++)
      end = ranges.at[next].end > end ? ranges.at[next].end : end;
    char *copy;
    TRY(copier(arena, start, end - start, (uintptr_t)start % Alignment, &copy));
    for (Range *r = ranges.at + first; r < ranges.at + next; r++)
      r->argument->data = r->view.data = copy + (r->start - start);
  }
  return TILEC_OK;
}

// Row by row, since the bytes between may be another thread's.
static TilecStatus download(const Range *range, int axis, int64_t offset) {
  const TilecView *view = &range->view;
  int64_t size = view->sizes[axis],
          width = (int64_t)tilecTypeBytes(range->param->type);
  if (axis == view->rank - 1)
    return tilecCopyToHost(NULL, range->start + offset * width,
                           (char *)view->data + offset * width, size * width);
  for (int64_t i = 0; i < size; i++)
    TRY(download(range, axis + 1, offset + i * view->strides[axis]));
  return TILEC_OK;
}

static TilecStatus checkSource(Arena *arena, const TilecKernel *kernel,
                               const void *const *args, const int64_t *spans,
                               SourceCheck check) {
  const void **moved = ARENA_ARRAY(arena, const void *, kernel->paramCount);
  Ranges ranges = listRanges(arena, kernel, args, spans, moved);
  TRY(copyRanges(arena, ranges, copyOnHost));
  return check.run(check.data, moved);
}

static TilecStatus fromSimulator(Session *session, TilecStatus status) {
  return fromRuntime(session,
                     status == TILEC_ERROR_DRIVER ? TILEC_ERROR_FAULT : status);
}

// To the simulator, programs that share a block look like one, so the source is
// checked too. A race that both find is told in the source's terms.
static TilecStatus launch(Session *session, const TilecKernel *kernel,
                          const void *const *args, const int64_t *spans,
                          SourceCheck check) {
  Arena *arena = &session->arena;
  const void **moved = ARENA_ARRAY(arena, const void *, kernel->paramCount);
  Ranges ranges = listRanges(arena, kernel, args, spans, moved);
  TRY(fromSimulator(session, copyRanges(arena, ranges, copyToDevice)));
  TilecStatus status =
      tilecLaunchBounded(kernel, NULL, kernel->paramCount, moved);
  if (status != TILEC_OK) {
    const char *fault = arenaFormat(arena, "%s", tilecErrorMessage());
    if (simulatorFoundGlobalRace())
      TRY(checkSource(arena, kernel, args, spans, check));
    return failWith(session,
                    status == TILEC_ERROR_DRIVER ? TILEC_ERROR_FAULT : status,
                    "%s", fault);
  }
  TRY(checkSource(arena, kernel, args, spans, check));
  FOR_EACH (r, ranges)
    if (r->param->access & TILEC_ACCESS_WRITE && r->end > r->start)
      TRY(fromSimulator(session, download(r, 0, 0)));
  return TILEC_OK;
}

TilecStatus simulateLaunch(Session *session, const TilecCode *module,
                           SimulatorOptions options, const char *kernel,
                           const void *const *args, const int64_t *spans,
                           SourceCheck check) {
  // A process has one simulator. Each launch gets it fresh, so that a seed
  // repeats a run and nothing piles up.
  static Turn turn;
  TRY(takeTurn(session, &turn, options.stop));
  TilecModule *loaded = NULL;
  const TilecKernel *found = NULL;
  TilecStatus status =
      tilecSetDriver(simulatorStart(&options), sizeof(TilecDriver));
  if (status == TILEC_OK)
    status = tilecModuleLoad(module->data, module->bytes, &loaded);
  if (status == TILEC_OK)
    status = tilecModuleFind(loaded, kernel, &found);
  status = status == TILEC_OK ? launch(session, found, args, spans, check)
                              : fromSimulator(session, status);
  tilecModuleUnload(loaded);
  simulatorStop();
  endTurn(&turn);
  return status;
}
