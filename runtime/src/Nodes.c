// Nodes.c: give CUDA a recording's tasks, each as a chain of nodes.
#include "Recording.h"

#include <string.h>

// The driver's time to prepare a graph grows with its size times its width, and
// no GPU runs nearly this many kernels at once.
enum { LANES = 1024 };

// The last node of a task.
typedef struct {
  TilecCuNode node;
  bool isKernel;
  uint32_t lane;
} Tail;

// A chain of tasks, each of which waits for the one before.
typedef struct {
  TilecCuNode last;
  size_t extendedAt;
} Lane;

typedef struct {
  const TilecRecording *recording;
  const TilecDriver *driver;
  TilecCuGraph handle;
  int leastPriority, greatestPriority; // Greater is more negative.
  int priority;                        // Of the task in hand.

  // What the next node waits for.
  TilecCuNode *waits;
  size_t waitCount;
  bool followsOneKernel;

  Lane lanes[LANES];
  size_t nextLane, tasksAdded;

  Tail tail;
  Dispatch dispatch;
} Builder;

#define ADD(b, function, ...)                                                  \
  CU((b)->driver, "add to the graph", function, __VA_ARGS__)

static TilecStatus follow(Builder *b, TilecCuNode node, bool isKernel) {
  b->tail.node = b->waits[0] = node;
  b->tail.isKernel = b->followsOneKernel = isKernel;
  b->waitCount = 1;
  return TILEC_OK;
}

static TilecStatus addFill(Builder *b, Fill fill) {
  TilecCuNode node;
  TilecCuMemsetNode params = {fill.address, .value = fill.byte,
                              .elementSize = 1, fill.bytes, .height = 1};
  TRY(ADD(b, graphAddMemsetNode, &node, b->handle, b->waits, b->waitCount,
          &params, b->recording->scope.context));
  return follow(b, node, false);
}

static TilecStatus addKernel(Builder *b, const Prepared *launch,
                             bool isDependent) {
  static const TilecCuEdgeData dependentEdge = {
      TILEC_CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
      .type = TILEC_CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  const TilecCuLaunchConfig *c = &launch->config;
  TilecCuKernelNode params = {
      launch->function, c->gridDimX,       c->gridDimY,
      c->gridDimZ,      c->blockDimX,      c->blockDimY,
      c->blockDimZ,     c->sharedMemBytes, launch->params};
  isDependent &= b->followsOneKernel && b->driver->graphAddDependencies;
  TilecCuNode node;
  TRY(ADD(b, graphAddKernelNode, &node, b->handle, b->waits,
          isDependent ? 0 : b->waitCount, &params));
  if (isDependent)
    TRY(ADD(b, graphAddDependencies, b->handle, b->waits, &node, &dependentEdge,
            1));
  if (c->numAttrs &&
      c->attrs->id == TILEC_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
    TRY(ADD(b, graphKernelNodeSetAttribute, node, c->attrs->id,
            &c->attrs->value));
  if (b->priority)
    TRY(ADD(b, graphKernelNodeSetAttribute, node,
            TILEC_CU_LAUNCH_ATTRIBUTE_PRIORITY,
            &(TilecCuAttributeValue){.priority = b->priority}));
  return follow(b, node, true);
}

// The call's scratch memory has its place now, so its arguments can be made.
static TilecStatus addLaunches(Builder *b, const Recorded *call) {
  Dispatch *d = &b->dispatch;
  d->instance = call->instance;
  d->variant = call->variant;
  d->call.kernel = call->kernel;
  memcpy(d->call.slots, call->slots, boundSlotBytes(call->kernel));
  int64_t sizes[MAX_SCRATCHES], *size = sizes, total;
  TRY(judge(&d->call, d->variant, NULL, &(Verdict){0}));
  TRY(planVariant(d, sizes, &total));
  for (const Scratch *s = d->variant->scratches; s; s = s->next, size++) {
    int64_t *address = &d->call.slots[s->slot];
    *address += (int64_t)(b->recording->scratch + call->scratchOffset);
    if (s->zeroed && *size)
      TRY(addFill(b, (Fill){*address, *size}));
  }
  ArgumentSpace space;
  Prepared prepared;
  for (const Launch *l = d->variant->launches; l; l = l->next) {
    TRY(prepareLaunch(d, l, &space, &prepared));
    if (prepared.function)
      TRY(addKernel(b, &prepared, l->isDependent));
  }
  return TILEC_OK;
}

// Continues a lane that one of the task's dependencies ends. Failing that, the
// task waits for the end of one that has been idle.
static uint32_t chooseLane(Builder *b, const TilecTask *task,
                           const Tail *tails) {
  for (size_t i = 0; i < task->dependencyCount; i++) {
    const Tail *tail = &tails[task->dependencies[i]];
    if (b->lanes[tail->lane].last == tail->node)
      return tail->lane;
  }
  const Lane *lane;
  do
    lane = &b->lanes[b->nextLane++ % LANES];
  while (lane->last && b->tasksAdded - lane->extendedAt < LANES / 2);
  if (lane->last)
    b->waits[b->waitCount++] = lane->last;
  return lane - b->lanes;
}

// `call` is null for a join.
static TilecStatus addTask(Builder *b, const TilecTask *task,
                           const Recorded *call, const Tail *tails) {
  b->waitCount = task->dependencyCount;
  for (size_t i = 0; i < b->waitCount; i++)
    b->waits[i] = tails[task->dependencies[i]].node;
  b->tail = (Tail){.lane = chooseLane(b, task, tails)};
  b->followsOneKernel = b->waitCount == 1 && task->dependencyCount &&
                        tails[task->dependencies[0]].isKernel;

  // The longest chains go first. Each doubling of the slack is a level lower.
  b->priority = b->greatestPriority;
  for (size_t slack = task->slack; slack && b->priority < b->leastPriority;
       slack /= 2)
    b->priority++;

  if (call)
    TRY(call->kernel ? about(call->kernel->info.name, addLaunches(b, call))
                     : addFill(b, call->fill));
  if (!b->tail.node)
    TRY(ADD(b, graphAddEmptyNode, &b->tail.node, b->handle, b->waits,
            b->waitCount));
  b->lanes[b->tail.lane] = (Lane){b->tail.node, b->tasksAdded++};
  return TILEC_OK;
}

static TilecStatus addTasks(Builder *b, Recorder *recorder,
                            const uint32_t *order) {
  const TilecRecording *recording = b->recording;
  size_t count = recording->taskCount;
  Tail *tails = regionAlloc(&recorder->region, count * sizeof *tails);
  b->waits = (TilecCuNode *)regionAlloc(&recorder->region,
                                        count * sizeof(TilecCuNode));
  if (!tails || !b->waits)
    return FAIL_NO_MEMORY();
  const Recorded *call = recorder->calls;
  for (size_t i = 0; i < count; i++) {
    const TilecTask *task = &recording->tasks[order[i]];
    bool isJoin = task->kind == TILEC_TASK_JOIN;
    if (isJoin || !call->isEmpty)
      TRY(addTask(b, task, isJoin ? NULL : call, tails));
    tails[order[i]] = b->tail;
    if (!isJoin)
      call = call->next;
  }
  return TILEC_OK;
}

static bool hasSlack(const TilecRecording *recording) {
  for (size_t i = 0; i < recording->taskCount; i++)
    if (recording->tasks[i].slack)
      return true;
  return false;
}

TilecStatus instantiate(Recorder *recorder, TilecRecording *recording,
                        const uint32_t *order) {
  const char *action = "make a graph";
  Builder b = {recording, recording->scope.driver,
               .dispatch.scope = recording->scope};
  // With nothing to rank, the graph keeps the priority of its stream.
  bool isRanked = !recorder->isChain && hasSlack(recording);
  if (isRanked)
    TRY(CU(b.driver, action, ctxGetStreamPriorityRange, &b.leastPriority,
           &b.greatestPriority));
  TRY(CU(b.driver, action, graphCreate, &b.handle, 0));
  TilecCuGraphExec exec;
  TilecStatus status = addTasks(&b, recorder, order);
  if (status == TILEC_OK)
    status =
        CU(b.driver, action, graphInstantiate, &exec, b.handle,
           isRanked ? TILEC_CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY : 0);
  if (status == TILEC_OK)
    recording->exec = exec;
  b.driver->graphDestroy(b.handle);
  return status;
}
