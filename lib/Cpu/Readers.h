// Readers.h: where a tile's elements are read.
//
// A tile that is marked tile.inlined has no buffer. Its elements are computed
// in the loops of the ops that use it, so those ops read its operands too.
#ifndef TILEC_CPU_READERS_H
#define TILEC_CPU_READERS_H

#include "Axes.h"

#include "tilec/Dialect/Access.h"

// An inlined user stands for its own readers.
typedef struct {
  MlirOperation last; // In the tile's own block; null if nothing reads it.
  // `last` reads an element at another place than the one that it works on.
  bool isMoved;
  bool isShared;   // An element is read by several loops, or at several places.
  bool isRepeated; // It is read round a loop, or through a broadcast.
  bool isInParts;  // It is read through an inlined regrouping.
  bool isAddress;  // It goes into an index or a mask of an access.
  MlirOperation via; // The nearest op that rearranges it for `last`, or null.
} Readers;

typedef struct {
  Arena *arena;
  Map starts, ends, readers;
} Timeline;

Timeline timelineOf(Arena *arena, MlirOperation kernel);
// Ops start in source order, and end after all that is nested in them.
int64_t startOf(const Timeline *timeline, MlirOperation op);
int64_t endOf(const Timeline *timeline, MlirOperation op);
// The marks on all later ops must be final.
Readers readersOfTile(Timeline *timeline, MlirValue tile);

// Whether each element of the op's result can be computed alone.
bool canInline(MlirOperation op);
// Whether it is a reshape that splits or joins axes.
static inline bool isRegrouping(MlirOperation op) {
  return opKind(op) == OpReshape && !keepsAxes(op);
}
// Whether it is one whose rows are only reduced, and whose source's rows fill
// whole parts of a vector. Each part can then be computed from its own row.
bool canInlineInParts(MlirOperation op);
static inline bool isInlined(MlirValue value) {
  MlirOperation op = definingOp(value);
  return op.ptr && hasAttr(op, AttrInlined) &&
         (canInline(op) || canInlineInParts(op));
}
// Whether it is a tile.reduce whose loops also store the tile of the op before.
bool isFusedWithSource(MlirOperation reduce);

// Whether it is an elementwise op of arith or math, a cast or a libdevice call.
static inline bool worksOnElements(MlirOperation op) {
  return opKind(op) == OpCast || isElementwise(op);
}
// Whether an element takes many instructions, as for exp or a gather.
bool isDearOp(MlirOperation op);
// An axis of pairs or triples would leave most lanes of a vector idle.
enum { ShortAxisLimit = 4 };
// The last axis whose size is not 1, or else the last.
int lastVaryingAxis(Shape shape);
// The axis that vectors lie along: the last that is not short, if there is one.
int innerAxis(Shape shape);
// Up to so many rows, a dot may sum along its right operand's rows in memory.
enum { MostInnerProductRows = 4 };

// The block load that a tile is, but for conversions, which keep zeros; or
// null.
MlirOperation convertedLoad(MlirValue tile);
// The memory that a loop round the load writes, and that the load may read.
Values writtenRound(Arena *arena, MlirOperation load);

#endif
