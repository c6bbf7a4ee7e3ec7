// Layout.h: which thread holds which element, and where shared memory keeps it.
//
// Every axis of a tile is a power of two by now, so an element is named by the
// bits of its row-major index, and both questions are linear maps over GF(2).
// Take an 8x32 tile, whose index has the bits rrrccccc, on one warp:
//
//   lanes     = 00001000 00010000 00100000 01000000 10000000
//   registers = 00000111
//
// Lane 5 has bits 0 and 2 set, so it starts at 00001000 ^ 00100000: row 1,
// column 8. Its registers supply the other bits: eight neighbouring columns.
// A lane or warp bit whose entry is zero replicates the data.
//
// Reshaping changes no index, so it changes no layout. Transposing, reducing
// and broadcasting move or drop bits. Register numbers are only names, so they
// always follow the index, and two layouts differ only if data has to move.
#ifndef TILEC_DIALECT_LAYOUT_H
#define TILEC_DIALECT_LAYOUT_H

#include "tilec/IR/Types.h"

enum { LaneBits = 5, WarpSize = 32, MaxIndexBits = 28, MaxThreadBits = 32 };

typedef struct {
  Shape shape;
  int threadBits;                 // The lanes' bits, then the warps'.
  uint32_t thread[MaxThreadBits]; // Each is zero or a bit of its own.
} Layout;

int indexBits(Shape shape);
int axisShift(Shape shape, int axis);
uint32_t axisMask(Shape shape, int axis);
static inline uint32_t coordinate(Shape shape, uint32_t index, int axis) {
  return (index & axisMask(shape, axis)) >> axisShift(shape, axis);
}
// The index bits of the first `count` steps along an axis.
static inline uint32_t runMask(Shape shape, int axis, int64_t count) {
  return (uint32_t)(count - 1) << axisShift(shape, axis);
}

// The index bits that a thread's registers run through.
uint32_t registerMask(const Layout *layout);
int registerCount(const Layout *layout);
// The register's part of an element's index, and the reverse.
uint32_t registerElement(const Layout *layout, int reg);
int registerOf(const Layout *layout, uint32_t index);
// The bits of a thread's number that only replicate data.
uint32_t replicaMask(const Layout *layout);
// How many neighbours along the axis each thread holds.
int runLength(const Layout *layout, int axis);
bool sameLayout(const Layout *a, const Layout *b);

// Threads hold runs of `run` elements along `axis`, and neighbouring threads
// hold neighbouring runs, there and then along the other axes, last first.
Layout coalescedLayout(Shape shape, int axis, int run, int warps);

// The order of the transpose that undoes this one.
void inverseOrder(MlirOperation transpose, int64_t inverse[MaxRank]);
// Where an element goes under each op, and the layout that follows it.
uint32_t transposeIndex(Shape shape, const int64_t *order, uint32_t index);
uint32_t collapseIndex(Shape shape, Shape smaller, uint32_t index);
Layout transposeLayout(const Layout *layout, const int64_t *order);
// `smaller` has the same rank, and size 1 along the axes that collapse.
Layout collapseLayout(const Layout *layout, Shape smaller);
Layout reshapeLayout(const Layout *layout, Shape shape);
// A flat tile that lacks some index bits. Threads that had them are replicas.
Layout withoutIndexBits(const Layout *layout, uint32_t bits);
// The layout, of this shape, that an op's result has if its source has `layout`
// and no data moves. For a broadcast it goes from the result to the source.
Layout followLayout(MlirOperation op, const Layout *layout, Shape shape);
// The layout that a shape op's source needs for its result to have `layout`.
Layout sourceLayout(MlirOperation op, const Layout *layout);

bool canHaveLayout(Shape shape);
bool hasLayout(MlirType type);
Layout layoutOf(MlirType type);
static inline Layout valueLayout(MlirValue value) {
  return layoutOf(mlirValueGetType(value));
}
// How many 32-bit registers a tile takes in each thread.
int64_t wordsHeld(MlirType tile);
MlirAttribute layoutAttr(MlirContext context, const Layout *layout);
MlirType withLayout(MlirType type, const Layout *layout);
// Returns what is wrong with the attribute as a layout of this shape, or null.
const char *readLayout(MlirAttribute attribute, Shape shape, Layout *layout);

// A linear map from an element's index to its byte in shared memory.
typedef struct {
  int bits;
  uint32_t offset[MaxIndexBits];
  // The map counts whole panels. Each is shorter by `droppedBytes`, if it keeps
  // only some of its rows.
  uint32_t panelBytes, droppedBytes;
} SharedLayout;

uint32_t sharedOffset(const SharedLayout *layout, uint32_t index);
// Where an offset lies, once the rows that are not kept have been taken out.
uint32_t compactOffset(const SharedLayout *layout, uint32_t offset);
// Of a !tile.shared type.
int64_t panelRows(MlirType type);
int64_t panelCount(MlirType type);
// What its kept rows are a multiple of.
int64_t keptRowsUnit(MlirType type);
SharedLayout panelLayout(MlirType type);
int64_t sharedBytes(MlirType type);

// Where a buffer must start, and so how far apart its slots are.
int64_t sharedAlignment(MlirType type);
int64_t slotBytes(MlirType type);

#endif
