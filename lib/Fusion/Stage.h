// Stage.h: one call of a graph, and what each of its programs touches.
//
// Everything is said in formulas of the graph's names, so that two calls can be
// compared. `$p0` to `$p2` are the program's place in the grid, and `$i0` and
// so on count the iterations of its loops.
#ifndef TILEC_FUSION_STAGE_H
#define TILEC_FUSION_STAGE_H

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Graph.h"

extern const char *const programIds[3];

// A use of a view or pointer parameter.
typedef struct {
  MlirOperation op;
  intptr_t parameter;
  bool isWrite;
  // A load or a store of the elements from `start` on, along each of the view's
  // axes. Anything else may touch all of the view.
  bool isBlock;
  const char *start[MaxRank], *length[MaxRank];
} Touch;

typedef struct {
  Arena *arena;
  MlirOperation kernel;
  Formals formals;
  CallArguments arguments;

  const char *grid[3];
  VEC(Touch) touches; // In source order.
  Map formulas;
} Stage;

// Blocks.c. Rewrites as blocks the accesses that are written with index tiles.
void findBlocks(Arena *arena, MlirOperation kernel);

// Whether it may touch memory that none of its parameters names.
bool reachesAnything(Arena *arena, MlirOperation kernel);
// Null if the arguments do not suit the kernel, or it has pointers.
Stage *analyzeStage(Arena *arena, MlirOperation kernel, Formals formals,
                    CallArguments arguments);

// Of an integer scalar; null if it is read from memory, say.
const char *formulaOf(Stage *stage, MlirValue value);
// The run-time length of a tile's axis; null if it is fixed, or cannot be told.
MlirValue lengthValue(MlirValue tile, int axis);
const char *lengthFormula(Stage *stage, MlirValue tile, int axis);
// How often a program runs the op; null if that varies.
const char *repeatsFormula(Stage *stage, MlirOperation op);
const char *programCount(const Stage *stage);

// The tile or scalar that a load or a store moves.
MlirValue movedValue(MlirOperation access);

static inline const Window *windowOf(const Stage *stage, const Touch *touch) {
  return &stage->arguments.at[touch->parameter].window;
}
// Whether it takes all of one axis of its view.
bool takesWholeAxis(const Stage *stage, const Touch *touch, int axis);
// Whether, over all programs and iterations, it takes each element just once.
bool isPartition(Stage *stage, const Touch *touch);
bool isSamePlace(const Stage *stage, const Touch *a, const Touch *b);

// Whether two of the graph's parameters or temporaries could share memory.
bool rootsMayMeet(const Graph *graph, const char *a, const char *b);
// The condition that they do not.
const char *apartCondition(Arena *arena, const Graph *graph, const char *a,
                           const char *b);

#endif
