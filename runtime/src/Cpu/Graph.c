// Graph.c: see Graph.h.
//
// A free thread starts the ready node whose deadline is earliest. With none
// ready, it helps with the blocks of a running node. So a wide graph gives each
// thread whole launches, and a chain gives each launch all threads.
#include "Graph.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct Edge {
  struct Edge *next;
  struct Node *to;
} Edge;

typedef struct Node {
  Grid grid;
  struct Node *before; // The one that was added before it.
  Edge *followers;
  size_t waitCount;
  double deadline; // In clocks.

  // Of the present run.
  size_t waitsLeft;
  int workers;
  bool isOpen; // It is running, and may have blocks that nobody has claimed.
  struct Node *nextOpen;
} Node;

typedef struct {
  Region region;
  Node *last;
  size_t count;
  double clocks; // Of all nodes.
  Node **ready;  // Room for a run's heap.
  ProcessLock running;
} Graph;

//===--- Building ---------------------------------------------------------===//

TilecCuResult createGraph(TilecCuGraph *graph, unsigned flags) {
  (void)flags;
  Graph *empty = calloc(1, sizeof *empty);
  *graph = (TilecCuGraph)empty;
  return empty ? TILEC_CUDA_SUCCESS : REFUSE_NO_MEMORY();
}

TilecCuResult destroyGraph(TilecCuGraph graph) {
  regionFree(&((Graph *)graph)->region);
  free(graph);
  return TILEC_CUDA_SUCCESS;
}

TilecCuResult addGraphNode(TilecCuNode *added, TilecCuGraph handle,
                           const TilecCuNode *waits, size_t count,
                           const CpuFunction *function,
                           const CpuLaunch *launch) {
  Graph *graph = (Graph *)handle;
  size_t bytes = sizeof *launch + launch->argCount * sizeof *launch->args;
  Node *node =
      regionAlloc(&graph->region, sizeof *node + count * sizeof(Edge) + bytes);
  if (!node)
    return REFUSE_NO_MEMORY();
  Edge *edges = (Edge *)(node + 1);
  node->grid.function = function;
  node->grid.launch = memcpy(edges + count, launch, bytes);
  node->before = graph->last;
  node->waitCount = count;
  for (size_t i = 0; i < count; i++) {
    Node *earlier = (Node *)waits[i];
    edges[i] = (Edge){earlier->followers, node};
    earlier->followers = &edges[i];
  }
  graph->last = node;
  graph->count++;
  graph->clocks += clocksOf(launch);
  *added = (TilecCuNode)node;
  return TILEC_CUDA_SUCCESS;
}

// Programs are written so that neighbouring calls use the same data, so a node
// should start when it would if the threads took the calls in order and never
// waited. But it must also end before its followers should start, which moves
// a critical chain just far enough ahead. Its time is a guess, hence a margin.
static void setDeadlines(const Graph *graph) {
  enum { MARGIN = 2 };
  double threads = threadCount(), before = graph->clocks;
  for (Node *node = graph->last; node; node = node->before) {
    double clocks = clocksOf(node->grid.launch), end = graph->clocks / threads;
    for (const Edge *edge = node->followers; edge; edge = edge->next)
      end = edge->to->deadline < end ? edge->to->deadline : end;
    before -= clocks;
    double inOrder = before / threads, latest = end - MARGIN * clocks;
    node->deadline = latest < inOrder ? latest : inOrder;
  }
}

TilecCuResult planGraph(TilecCuGraphExec *exec, TilecCuGraph handle,
                        unsigned long long flags) {
  (void)flags;
  Graph *graph = (Graph *)handle;
  graph->ready =
      (Node **)regionAlloc(&graph->region, graph->count * sizeof(Node *));
  Graph *planned = graph->ready ? malloc(sizeof *planned) : NULL;
  if (!planned)
    return REFUSE_NO_MEMORY();
  setDeadlines(graph);
  *planned = *graph;
  *graph = (Graph){0};
  *exec = (TilecCuGraphExec)planned;
  return TILEC_CUDA_SUCCESS;
}

//===--- The nodes that are ready -----------------------------------------===//

typedef struct {
  pthread_mutex_t lock; // For all but the last two.
  Node **ready;         // A heap, by deadline.
  size_t readyCount, unfinished;
  double readyClocks;
  Node *open;
  _Alignas(
      CACHE_LINE) Signal news; // There is work for an idle thread, or none.
  Outcome outcome;
} Run;

static void pushReady(Run *run, Node *node) {
  Node **heap = run->ready;
  size_t at = run->readyCount++;
  for (; at && node->deadline < heap[(at - 1) / 2]->deadline; at = (at - 1) / 2)
    heap[at] = heap[(at - 1) / 2];
  heap[at] = node;
  run->readyClocks += clocksOf(node->grid.launch);
}

static Node *popReady(Run *run) {
  Node **heap = run->ready, *first = heap[0], *last = heap[--run->readyCount];
  size_t at = 0;
  for (size_t child; (child = 2 * at + 1) < run->readyCount; at = child) {
    child += child + 1 < run->readyCount &&
             heap[child + 1]->deadline < heap[child]->deadline;
    if (last->deadline <= heap[child]->deadline)
      break;
    heap[at] = heap[child];
  }
  heap[at] = last;
  run->readyClocks -= clocksOf(first->grid.launch);
  return first;
}

//===--- Running ----------------------------------------------------------===//

// The lock is held for less time than it takes to fall asleep.
static void lockRun(Run *run) {
  enum { TRIES = 100 };
  for (int i = 0; i < TRIES; i++, relax())
    if (!pthread_mutex_trylock(&run->lock))
      return;
  pthread_mutex_lock(&run->lock);
}

static Node *startNode(Run *run) {
  Node *node = popReady(run);
  startGrid(&node->grid, &run->outcome);
  node->workers = 0;
  if ((node->isOpen = node->grid.threads > 1)) {
    node->nextOpen = run->open;
    run->open = node;
  }
  return node;
}

static Node *nodeToHelp(const Run *run) {
  Node *best = NULL;
  for (Node *node = run->open; node; node = node->nextOpen)
    if (node->workers < node->grid.threads &&
        (!best || node->deadline < best->deadline))
      best = node;
  return best;
}

// A thread leaves a node when all its blocks are claimed, so the last to leave
// has seen it end.
static void leaveNode(Run *run, Node *node) {
  if (node->isOpen) {
    Node **place = &run->open;
    while (*place != node)
      place = &(*place)->nextOpen;
    *place = node->nextOpen;
    node->isOpen = false;
  }
  if (--node->workers)
    return;
  run->unfinished--;
  for (const Edge *edge = node->followers; edge; edge = edge->next)
    if (!--edge->to->waitsLeft)
      pushReady(run, edge->to);
}

static void unlockWithNews(Run *run, bool hasNews) {
  if (hasNews)
    run->news.value++;
  pthread_mutex_unlock(&run->lock);
  if (hasNews)
    wakeWaiters(&run->news);
}

static void workOnGraph(void *data) {
  Run *run = data;
  lockRun(run);
  while (run->unfinished && !run->outcome.result) {
    Node *node = run->readyCount ? startNode(run) : nodeToHelp(run);
    if (!node) {
      unsigned seen = run->news.value;
      unlockWithNews(run, false);
      awaitChange(&run->news, seen);
      lockRun(run);
      continue;
    }
    // Tiny launches are quicker done here than handed over.
    double clocks = run->readyClocks + clocksOf(node->grid.launch);
    bool isFirst = !node->workers++;
    unlockWithNews(run,
                   isFirst && (node->isOpen ||
                               (run->readyCount && threadsFor(clocks, 2) > 1)));
    workOnGrid(&node->grid);
    lockRun(run);
    leaveNode(run, node);
  }
  unlockWithNews(run, true);
}

TilecCuResult runGraph(TilecCuGraphExec exec, TilecStream stream) {
  (void)stream;
  Graph *graph = (Graph *)exec;
  Run run = {PTHREAD_MUTEX_INITIALIZER, graph->ready,
             .unfinished = graph->count};
  startOutcome(&run.outcome);
  lockProcess(&graph->running);
  for (Node *node = graph->last; node; node = node->before)
    if (!(node->waitsLeft = node->waitCount))
      pushReady(&run, node);
  runTogether(threadsFor(graph->clocks, MAX_THREADS), workOnGraph, &run);
  unlockProcess(&graph->running);
  pthread_mutex_destroy(&run.lock);
  const Outcome *outcome = &run.outcome;
  return outcome->result ? refuse(outcome->result, "%s: %s",
                                  outcome->function->name, outcome->text)
                         : TILEC_CUDA_SUCCESS;
}
