// CallSite.h: one call of a graph, and what each of its programs touches.
//
// Everything is said in formulas of the graph's names, so that two calls can be
// compared. They are in normal form, and may vary by program and iteration.
#ifndef TILEC_FUSION_CALLSITE_H
#define TILEC_FUSION_CALLSITE_H

#include "Effects.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Trace.h"

// A use of a view or pointer parameter.
typedef struct {
  MlirOperation op;
  intptr_t parameter;
  bool isWrite;
  // A load or a store of the elements from `start` on, along each of the view's
  // axes. Anything else may touch all of the view.
  bool isBlock;
  Formula start[MaxViewRank], length[MaxViewRank];
} Touch;

typedef struct {
  Arena *arena;
  const Graph *graph;
  MlirOperation kernel;
  Formals formals;
  CallArguments arguments;

  Formula grid[3];
  VEC(Touch) touches; // In source order.
  Tracer tracer;
} CallSite;

// Blocks.c. Rewrites as blocks the accesses that are written with index tiles.
void findBlocks(Arena *arena, MlirOperation kernel);

// Null if the arguments do not suit the kernel, or it has pointers.
CallSite *analyzeCall(const Graph *graph, MlirOperation kernel, Formals formals,
                      CallArguments arguments);

// How often a program runs the op; null if that varies.
Formula repeatsFormula(CallSite *site, MlirOperation op);
Formula programCount(const CallSite *site);

// The tile or scalar that a load or a store moves.
MlirValue movedValue(MlirOperation access);

static inline const Window *windowOf(const CallSite *site, const Touch *touch) {
  return &site->arguments.at[touch->parameter].window;
}
// Whether it takes all of one axis of its view.
bool takesWholeAxis(const CallSite *site, const Touch *touch, int axis);
// Whether, over all programs and iterations, it takes each element just once.
bool isPartition(CallSite *site, const Touch *touch);
bool isSamePlace(const CallSite *site, const Touch *a, const Touch *b);

#endif
