// Graph.c: see Graph.h.
#include "Graph.h"

#include <string.h>

#define REFUSE(...)                                                            \
  deviceFail(device, TILEC_CUDA_ERROR_INVALID_VALUE, __VA_ARGS__)

Graph *graphNew(void) {
  Arena arena = {0};
  Graph *graph = ARENA_NEW(&arena, Graph);
  *graph = (Graph){arena, .owners = 1};
  return graph;
}

void graphRelease(Graph *graph) {
  Arena arena = graph->arena;
  if (!--graph->owners)
    arenaFree(&arena);
}

TilecCuResult graphLink(Device *device, Node *from, Node *to,
                        const TilecCuEdgeData *edge) {
  if (!from || !to || from->graph != to->graph)
    return REFUSE("an edge must join two nodes of one graph");
  if (edge && edge->type && !(from->kernel.func && to->kernel.func))
    return REFUSE("a programmatic edge must join two kernels");
  if (from->followers.count &&
      from->followers.at[from->followers.count - 1] == to)
    return REFUSE("the graph has this edge already");
  VEC_PUSH(&from->graph->arena, from->followers, to);
  to->waitCount++;
  to->isDependent |= edge && edge->type;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult copyArguments(Device *device, Node *node) {
  Arena *arena = &node->graph->arena;
  const PtxKernel *kernel = (const PtxKernel *)node->kernel.func;
  void **given = node->kernel.kernelParams;
  void **copies = ARENA_ARRAY(arena, void *, kernel->params.count);
  for (intptr_t i = 0; i < kernel->params.count; i++) {
    if (!given || !given[i])
      return REFUSE("%s is given no parameter %d", kernel->name, (int)i);
    size_t bytes = kernel->params.at[i].bytes;
    copies[i] = memcpy(arenaAlloc(arena, bytes), given[i], bytes);
  }
  node->kernel.kernelParams = copies;
  return TILEC_CUDA_SUCCESS;
}

TilecCuResult graphAdd(Device *device, Graph *graph, TilecCuNode *result,
                       const TilecCuNode *waits, size_t count,
                       const TilecCuKernelNode *kernel,
                       const TilecCuMemsetNode *fill) {
  if (graph->owners > 1)
    return REFUSE("changes to an instantiated graph are not simulated");
  if (fill && (fill->elementSize != 1 || fill->height != 1 || !fill->width))
    return REFUSE("only fills of one row of bytes are simulated");
  Node *node = ARENA_NEW(&graph->arena, Node);
  *node = (Node){graph, graph->nodes.count};
  TilecCuResult error = TILEC_CUDA_SUCCESS;
  if (fill)
    node->fill = *fill;
  if (kernel) {
    node->kernel = *kernel;
    error = copyArguments(device, node);
  }
  if (error)
    return error;
  VEC_PUSH(&graph->arena, graph->nodes, node);
  for (size_t i = 0; !error && i < count; i++)
    error = graphLink(device, (Node *)waits[i], node, NULL);
  *result = (TilecCuNode)node;
  return error;
}

TilecCuResult graphSetAttribute(Device *device, Node *node, int attribute,
                                const TilecCuAttributeValue *value) {
  if (!node->kernel.func)
    return REFUSE("only a kernel's node has attributes");
  if (attribute == TILEC_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
    node->cluster = (TilecCuLaunchAttribute){attribute, *value};
  else if (attribute != TILEC_CU_LAUNCH_ATTRIBUTE_PRIORITY)
    return REFUSE("node attribute %d is not simulated", attribute);
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult runNode(Device *device, Node *node) {
  const TilecCuKernelNode *k = &node->kernel;
  if (!k->func)
    return deviceTransfer(device, node->fill.dst, node->fill.width, NULL, NULL,
                          (int)node->fill.value);
  TilecCuLaunchAttribute attributes[] = {
      {TILEC_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
       {.programmaticStreamSerializationAllowed = node->isDependent}},
      node->cluster};
  TilecCuLaunchConfig config = {
      k->gridDimX,       k->gridDimY,         k->gridDimZ,
      k->blockDimX,      k->blockDimY,        k->blockDimZ,
      k->sharedMemBytes, .attrs = attributes, 1 + (node->cluster.id != 0)};
  return deviceLaunch(device, &config, (const PtxKernel *)k->func,
                      k->kernelParams);
}

static intptr_t pickNewest(Node **ready, intptr_t count) {
  intptr_t newest = 0;
  for (intptr_t i = 1; i < count; i++)
    if (ready[i]->index > ready[newest]->index)
      newest = i;
  return newest;
}

TilecCuResult graphRun(Device *device, Graph *graph) {
  Arena arena = {0};
  intptr_t left = graph->nodes.count, readyCount = 0;
  intptr_t *waited = ARENA_ARRAY(&arena, intptr_t, left);
  Node **ready = ARENA_ARRAY(&arena, Node *, left);
  FOR_EACH (node, graph->nodes)
    if (!(*node)->waitCount)
      ready[readyCount++] = *node;
  uint64_t random = device->options.seed << 32 ^ graph->runs;
  TilecCuResult error = TILEC_CUDA_SUCCESS;
  for (; readyCount && !error; left--) {
    intptr_t pick = graph->runs ? simRandomFrom(&random, readyCount)
                                : pickNewest(ready, readyCount);
    Node *node = ready[pick];
    ready[pick] = ready[--readyCount];
    error = runNode(device, node);
    FOR_EACH (follower, node->followers)
      if (++waited[(*follower)->index] == (*follower)->waitCount)
        ready[readyCount++] = *follower;
  }
  graph->runs++;
  arenaFree(&arena);
  return !error && left ? REFUSE("the graph has a cycle") : error;
}
