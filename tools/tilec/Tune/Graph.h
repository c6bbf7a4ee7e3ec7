// Graph.h: CUDA graphs, which let short kernels be timed without the host.
//
// The runtime's driver table has no graphs, since launches do not need them.
#ifndef TILEC_TOOL_GRAPH_H
#define TILEC_TOOL_GRAPH_H

#include "tilec.h"

typedef struct CUgraph_st *Graph;
typedef struct CUgraphExec_st *GraphExec;

// Each function returns 0 or a CUresult.
typedef struct {
  int (*beginCapture)(TilecStream stream, int mode);
  int (*endCapture)(TilecStream stream, Graph *graph);
  int (*instantiate)(GraphExec *exec, Graph graph, unsigned long long flags);
  int (*launch)(GraphExec exec, TilecStream stream);
  int (*destroy)(Graph graph);
  int (*destroyExec)(GraphExec exec);
} GraphApi;

// Also makes the GPU's primary context current, as these functions need.
bool openGraphApi(GraphApi *api);

#endif
