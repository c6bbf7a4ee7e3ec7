// Graph.h: launches that wait for one another, run side by side.
//
// The CPU's driver is made of these. An executable graph is a graph too.
#ifndef TILEC_RUNTIME_CPU_GRAPH_H
#define TILEC_RUNTIME_CPU_GRAPH_H

#include "Grid.h"

TilecCuResult createGraph(TilecCuGraph *graph, unsigned flags)
    PRIVATE(createGraph);
TilecCuResult destroyGraph(TilecCuGraph graph) PRIVATE(destroyGraph);

// It copies the launch.
TilecCuResult addGraphNode(TilecCuNode *added, TilecCuGraph handle,
                           const TilecCuNode *waits, size_t count,
                           const CpuFunction *function, const CpuLaunch *launch)
    PRIVATE(addGraphNode);

// Moves the nodes to a new graph, and gives them their order.
TilecCuResult planGraph(TilecCuGraphExec *exec, TilecCuGraph handle,
                        unsigned long long flags) PRIVATE(planGraph);

// The run has ended when this returns.
TilecCuResult runGraph(TilecCuGraphExec exec, TilecStream stream)
    PRIVATE(runGraph);

#endif
