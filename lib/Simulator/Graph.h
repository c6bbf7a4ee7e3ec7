// Graph.h: CUDA graphs, run in the orders that best show a missing edge.
#ifndef TILEC_SIMULATOR_GRAPH_H
#define TILEC_SIMULATOR_GRAPH_H

#include "Device.h"

typedef struct Node {
  struct Graph *graph;
  intptr_t index, waitCount;
  VEC(struct Node *) followers;
  TilecCuKernelNode kernel; // Its `func` is null in other nodes.
  TilecCuLaunchAttribute cluster;
  bool isDependent;       // A programmatic edge leads to it.
  TilecCuMemsetNode fill; // Its width is 0 in other nodes.
} Node;

// An executable graph is the graph itself, which lives until both are released.
typedef struct Graph {
  Arena arena;
  VEC(Node *) nodes;
  int owners;
  uint64_t runs;
} Graph;

Graph *graphNew(void);
void graphRelease(Graph *graph);

// With neither a kernel nor a fill, the node does nothing.
TilecCuResult graphAdd(Device *device, Graph *graph, TilecCuNode *result,
                       const TilecCuNode *waits, size_t count,
                       const TilecCuKernelNode *kernel,
                       const TilecCuMemsetNode *fill);
TilecCuResult graphLink(Device *device, Node *from, Node *to,
                        const TilecCuEdgeData *edge);
TilecCuResult graphSetAttribute(Device *device, Node *node, int attribute,
                                const TilecCuAttributeValue *value);

// Of the nodes that are ready, the first run takes the newest, and later runs
// take any.
TilecCuResult graphRun(Device *device, Graph *graph);

#endif
