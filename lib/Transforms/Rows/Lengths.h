// Lengths.h: the long axes of a kernel's tiles.
//
// An axis is long if its length is known only at run time, or is fixed but more
// than a block should hold. A variant works on parts of such tiles (Parts.h).
#ifndef TILEC_TRANSFORMS_LENGTHS_H
#define TILEC_TRANSFORMS_LENGTHS_H

#include "tilec/Analysis/Spans.h"
#include "tilec/Transforms/Passes.h"

typedef struct {
  Formula formula; // For the host. It may be negative, which means 0.
  int64_t fixed;   // Zero if it is known only at run time.
  int64_t vector;  // The most elements that one access moves along it.
  MlirValue value; // An i64, once bindLengths has run.
} Length;

typedef struct {
  Shape shape;
  MlirType element;
  Length *length[MaxRank]; // Null for an axis that is not long.
  int longAxes;
} LongTile;

// Two reductions that share an exchange (Online.c). All null if there are none.
typedef struct {
  MlirOperation max, sum; // Both are of the block's own elements.
  MlirValue total;        // Stands for the whole maximum until the exchange.
} OnlineSum;

// Values are named by address: erase no op while this is in use.
typedef struct {
  Arena *arena;
  MlirOperation kernel;
  Ops ops;
  VEC(Length *) all;
  Map tiles, spans;
  int64_t longFixedSize; // Of the fixed axes that are long, or 0.
  bool isFlat;           // No tile has two long axes.
  bool areAside;         // The kernel has a loop of matmuls, on other tiles.
  OnlineSum online;
} Lengths;

// False after reporting a length that the host cannot compute.
bool findLengths(Pass *pass, MlirOperation kernel, Lengths *lengths);
// Gives each length its value. A kernel marked tile.small must guard them.
void bindLengths(Lengths *lengths);

// Null for a scalar, and for a tile with no long axis.
static inline const LongTile *longTile(const Lengths *lengths,
                                       MlirValue value) {
  return mapGet(&lengths->tiles, value.ptr);
}
// The long tile that an access moves; null for any other op.
const LongTile *accessedTile(const Lengths *lengths, MlirOperation op);
// Whether an access's index `i` is a long slice that starts at 0.
bool isWholeAxis(const Lengths *lengths, MlirOperation op, int i);
// Whether the access moves one whole row of a view, and nothing else.
bool movesRow(const Lengths *lengths, MlirOperation op);
// Whether that is x[..., program_id(0), :], where the grid has a program for
// each row, and other indices are constants or ids too.
bool movesOwnRow(const Lengths *lengths, MlirOperation op);
bool reducesLongAxis(const Lengths *lengths, MlirOperation op);
// Whether it is a fold, a scan or a top-k along a long axis.
bool combinesLongAxis(const Lengths *lengths, MlirOperation op);
// The most keys that a top-k along a long axis gives, or 0 if there is none.
int64_t longestTopK(const Lengths *lengths);
// The axis of a long operand that runs along a long axis of the result, or -1.
int operandAxis(const Lengths *lengths, MlirOperation op, int operand,
                int axis);

// A tile's elements, with every long axis cut to `size`.
int64_t partElements(const Lengths *lengths, MlirValue value, int64_t size);
// With every long axis cut to `size`: the elements of the largest such tile,
// and about the most registers that tiles fill at once, over a whole block.
int64_t largestPart(const Lengths *lengths, int64_t size);
int64_t liveRegisters(const Lengths *lengths, int64_t size);

// Ops are numbered in source order.
intptr_t positionOf(const Lengths *lengths, MlirOperation op);

#endif
