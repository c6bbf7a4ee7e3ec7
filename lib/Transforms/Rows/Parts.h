// Parts.h: the part of a long tile that a window on each long axis shows.
//
// Every op but a reduction or scan along a long axis works place by place, so
// a part of its result is the same op on the same part of its operands.
#ifndef TILEC_TRANSFORMS_PARTS_H
#define TILEC_TRANSFORMS_PARTS_H

#include "Lengths.h"

#include "tilec/Dialect/Access.h"

typedef struct {
  int64_t size;
  MlirValue start;    // The first place, an i64; null for 0.
  MlirValue places;   // Or else, a tile of all of them.
  MlirValue inside;   // A tile: which places count. Null if all do.
  MlirValue granules; // The same for each granule, if those are longer than 1.
  bool endsWithAxis;  // Every place before the axis's end counts.
  MlirValue inBody;   // Its start within the body of a peeled row, or null.
} Window;

// A window for each long axis of one tile.
typedef struct {
  const Window *at[MaxRank];
} Frame;

// The `size` places from `start`, of which those before `end` count. `granule`
// must divide both.
Window *buildWindow(Builder *b, Arena *arena, int64_t size, MlirValue start,
                    MlirValue end, int64_t granule);

// For a shape of rank 0, the scalar itself.
MlirValue buildSplat(Builder *b, MlirValue scalar, Shape shape);
// Each element's place along an axis.
MlirValue buildPlacesAlong(Builder *b, Shape shape, int axis, int bits);
// A tile's values at one place along an axis, an i32; and such a slice,
// repeated along that axis.
MlirValue buildSlice(Builder *b, MlirValue tile, int axis, MlirValue place);
MlirValue buildAlong(Builder *b, MlirValue slice, Shape shape, int axis);

MlirType partType(const LongTile *tile, const Frame *frame);

// `parts` maps the op's long operands to their parts.
Access partOfAccess(Builder *b, const Lengths *lengths, MlirOperation op,
                    const Frame *frame, const Map *parts);
// Builds an op's part, and returns its first result if it has any.
MlirValue buildPart(Builder *b, const Lengths *lengths, MlirOperation op,
                    const Frame *frame, const Map *parts);

// Given the part of an op's first result, the part of its result `value`.
static inline MlirValue siblingOf(MlirValue first, MlirValue value) {
  intptr_t number = mlirOpResultGetResultNumber(value);
  return number ? mlirOperationGetResult(definingOp(first), number) : first;
}

// The part of a fold, a scan or a top-k along a long axis, as if nothing came
// before it. `frame` is that of its operands.
Values buildCombinedPart(Builder *b, const Lengths *lengths, MlirOperation op,
                         const Frame *frame, const Map *parts);
// Erases ops with effects that parts have replaced, and all that is then dead.
void eraseReplaced(const Lengths *lengths, Ops replaced);

// A part of the operand of `reduce`, with the identity where it does not count.
// Each granule may be reduced already, which leaves a shorter axis.
MlirValue buildCounted(Builder *b, MlirOperation reduce, MlirValue part,
                       const Window *window);
// Reduces the part until its axis has `length` places, each made from
// neighbours or else from places `length` apart. The shape must have room for
// another axis.
MlirValue buildFolded(Builder *b, MlirOperation reduce, MlirValue part,
                      int64_t length, bool foldsNeighbours);
// The same reduction, of another tile.
MlirValue buildReduceLike(Builder *b, MlirOperation reduce, MlirValue tile);

// Whether two accesses can share an element only where their indices along axis
// `i` of the memory are equal.
bool meetOnlyInLine(MlirOperation first, MlirOperation second, int i);
// Adds a guard that keeps two accesses apart, if they are to different views.
bool requireApart(MlirOperation first, MlirOperation second);

// For a kernel that numbers its programs itself: replaces their ids with those
// of the program `number`.
void replaceProgramIds(Builder *b, Arena *arena, MlirValue number);

// How a variant holds whole tiles in registers. See InRegisters.c.
typedef struct {
  int64_t size;   // Of one block's window.
  bool isAligned; // Lengths are multiples of their vectors.
  bool isSpread;  // The blocks of a cluster each take a window.
  bool mayPeel;
  bool hasHalf;   // A second window, half as long, follows the first.
  bool isChunked; // Any number of blocks each take a window (Chunks.h).
  // If not 0, a block loops over windows instead, for at most so many places,
  // which it keeps in shared memory (Cache.c).
  int64_t share;
  int warps;     // If 0, they are chosen later.
  int occupancy; // The blocks that its share was sized for.
} Holding;

static inline int64_t placesOfBlock(Holding holding) {
  return holding.share ? holding.share : holding.size;
}

// Peeling pays only on long rows.
static inline bool mayPeel(int64_t size, bool isAligned) {
  return !isAligned && size >= 2048;
}
void holdTiles(Lengths *lengths, Holding holding);
// For a lane that shares its row: reductions end in tile.cluster_reduce.
// Returns the ops for eraseReplaced.
Ops holdInWindow(Lengths *lengths, const Window *window);
// WindowLoops.c
void buildWindowLoops(Lengths *lengths, int64_t size, bool isAligned);

// Ahead.c. Call it before each exchange of a reduction's partial results, in a
// block that has `count` places of its row, from `start`.
void prefetchLaterRows(Builder *b, const Lengths *lengths, MlirOperation reduce,
                       MlirValue start, MlirValue count);

// Shares.c. The bytes at each place of the long axis that several loops would
// read; -1 if loopOverShares cannot take the kernel.
int64_t rereadBytes(Lengths *lengths);
// The long loads that only one loop reads, which then waits for memory.
int countUnkeptLoads(const Lengths *lengths);
void loopOverShares(Lengths *lengths, Holding holding);

#endif
