// Tasks.c: from recorded calls to tasks, their dependencies and their slack.
#include "Dag.h"
#include "Recording.h"

#include <stdlib.h>
#include <string.h>

//===--- What the calls use -----------------------------------------------===//

typedef struct {
  Region *region;
  Use *at;
  size_t count;
  uint32_t call;
} Uses;

static bool addUse(Uses *uses, const Band *bands, int count, bool writes) {
  if (!count)
    return true;
  Band *kept = regionAlloc(uses->region, count * sizeof *bands);
  if (!kept)
    return false;
  memcpy(kept, bands, count * sizeof *bands);
  uses->at[uses->count++] = (Use){{kept, count}, uses->call, writes};
  return true;
}

static bool addWrite(Uses *uses, uint64_t address, uint64_t bytes) {
  Band band = solidBand(address, address + bytes);
  return addUse(uses, &band, bytes != 0, true);
}

static bool addAllMemory(Uses *uses, TilecAccess access) {
  Band all = solidBand(0, UINT64_MAX);
  return addUse(uses, &all, access != TILEC_ACCESS_NONE,
                access & TILEC_ACCESS_WRITE);
}

static bool addParam(Uses *uses, const Param *param, const int64_t *slots) {
  if (param->info.kind == TILEC_PARAM_SCALAR || !param->info.access)
    return true;
  if (param->info.kind == TILEC_PARAM_POINTER)
    return addAllMemory(uses, param->info.access);
  Band bands[TILEC_MAX_RANK];
  int count = bandsOfView(slots[param->slot], param->elementBytes,
                          param->info.rank, &slots[sizeSlot(param, 0)],
                          &slots[strideSlot(param, 0)], bands);
  return addUse(uses, bands, count, param->info.access & TILEC_ACCESS_WRITE);
}

static bool addCall(Uses *uses, const Recorded *call, TilecCuAddress scratch) {
  if (!call->kernel)
    return addWrite(uses, call->fill.address, call->fill.bytes);
  for (size_t i = 0; i < call->kernel->info.paramCount; i++)
    if (!addParam(uses, call->kernel->params[i], call->slots))
      return false;
  return addAllMemory(uses, call->kernel->anywhere) &&
         addWrite(uses, scratch + call->scratchOffset, call->scratchBytes);
}

static bool orderCalls(Recorder *recorder, TilecCuAddress scratch, Dag *dag) {
  size_t most = 0;
  for (const Recorded *call = recorder->calls; call; call = call->next)
    most += 2 + (call->kernel ? call->kernel->info.paramCount : 0);
  Uses uses = {&recorder->region,
               regionAlloc(&recorder->region, most * sizeof(Use))};
  bool ok = uses.at;
  for (const Recorded *call = recorder->calls; ok && call;
       call = call->next, uses.call++)
    ok = call->isEmpty ||
         (recorder->isChain ? addAllMemory(&uses, TILEC_ACCESS_WRITE)
                            : addCall(&uses, call, scratch));
  Dag full = {0};
  ok = ok && findConflicts(uses.at, uses.count, recorder->callCount, &full) &&
       pruneDag(&full, dag);
  freeDag(&full);
  return ok;
}

//===--- Tasks ------------------------------------------------------------===//

static void describeTasks(const Recorder *recorder, const Dag *dag,
                          TilecRecording *recording, size_t *dependencies,
                          uint32_t *order) {
  const Recorded *call = recorder->calls;
  uint32_t nextJoin = recorder->callCount;
  for (uint32_t vertex = 0; vertex < dag->calls.count; vertex++) {
    bool isJoin = dag->calls.at[vertex] == JOIN;
    order[vertex] = isJoin ? nextJoin++ : dag->calls.at[vertex];
    Waits waits = waitsOf(dag, vertex);
    TilecTask *task = &recording->tasks[order[vertex]];
    *task = (TilecTask){isJoin ? TILEC_TASK_JOIN : TILEC_TASK_FILL,
                        .dependencyCount = waits.count,
                        .dependencies = dependencies};
    while (waits.count--)
      *dependencies++ = order[waits.at[waits.count]];
    if (isJoin)
      continue;
    if (call->kernel) {
      task->kind = TILEC_TASK_LAUNCH;
      task->kernel = &call->kernel->info;
      task->variant = call->variant->name;
    }
    call = call->next;
  }
}

// Of each task, the most calls in a chain that ends with it, and that follows.
typedef struct {
  uint32_t through, after;
} Chains;

static void findSlack(TilecRecording *recording, const uint32_t *order,
                      Chains *chains) {
  uint32_t longest = 0;
  for (size_t i = 0; i < recording->taskCount; i++) {
    const TilecTask *task = &recording->tasks[order[i]];
    uint32_t *through = &chains[order[i]].through;
    for (size_t j = 0; j < task->dependencyCount; j++)
      if (chains[task->dependencies[j]].through > *through)
        *through = chains[task->dependencies[j]].through;
    *through += task->kind != TILEC_TASK_JOIN;
    longest = *through > longest ? *through : longest;
  }
  for (size_t i = recording->taskCount; i--;) {
    TilecTask *task = &recording->tasks[order[i]];
    Chains own = chains[order[i]];
    task->slack = longest - own.through - own.after;
    own.after += task->kind != TILEC_TASK_JOIN;
    for (size_t j = 0; j < task->dependencyCount; j++)
      if (chains[task->dependencies[j]].after < own.after)
        chains[task->dependencies[j]].after = own.after;
  }
}

static bool makeTasks(Recorder *recorder, const Dag *dag,
                      TilecRecording *recording, const uint32_t **result) {
  size_t count = dag->calls.count;
  uint32_t *order = regionAlloc(&recorder->region, count * sizeof *order);
  Chains *chains = regionAlloc(&recorder->region, count * sizeof *chains);
  size_t *dependencies =
      regionAlloc(&recording->region, dag->edges.count * sizeof *dependencies);
  recording->tasks =
      regionAlloc(&recording->region, count * sizeof *recording->tasks);
  if (!order || !chains || !dependencies || !recording->tasks)
    return false;
  recording->taskCount = count;
  describeTasks(recorder, dag, recording, dependencies, order);
  findSlack(recording, order, chains);
  *result = order;
  return true;
}

TilecStatus findTasks(Recorder *recorder, TilecRecording *recording,
                      const uint32_t **order) {
  Dag dag = {0};
  bool ok = orderCalls(recorder, recording->scratch, &dag) &&
            makeTasks(recorder, &dag, recording, order);
  freeDag(&dag);
  return ok ? TILEC_OK : FAIL_NO_MEMORY();
}
