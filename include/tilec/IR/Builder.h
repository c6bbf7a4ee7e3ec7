// Builder.h: makes operations at one place, with one source location.
#ifndef TILEC_IR_BUILDER_H
#define TILEC_IR_BUILDER_H

#include "tilec/IR/Attributes.h"
#include "tilec/IR/Ops.h"
#include "tilec/IR/Types.h"

typedef struct {
  MlirContext context;
  MlirLocation location;
  MlirBlock block;
  MlirOperation before; // Null for the end of the block.
} Builder;

Builder builderBefore(MlirOperation op);
Builder builderAfter(MlirOperation op);
// Just after the op that gives the value, or at the start of its block.
Builder builderAfterValue(MlirValue value);
Builder builderAtStart(MlirBlock block, MlirLocation location);
Builder builderAtEnd(MlirBlock block, MlirLocation location);

// Any op. Its regions are empty; set its attributes afterwards.
MlirOperation buildOp(Builder *b, const char *name, Values operands,
                      const MlirType *results, intptr_t resultCount,
                      int regionCount);
// An op with one result, and one with none.
MlirValue buildNamed(Builder *b, const char *name, MlirType type,
                     Values operands);
static inline MlirValue buildValue(Builder *b, OpKind kind, MlirType type,
                                   Values operands) {
  return buildNamed(b, opKindName(kind), type, operands);
}
static inline MlirOperation buildEffect(Builder *b, OpKind kind,
                                        Values operands) {
  return buildOp(b, opKindName(kind), operands, NULL, 0, 0);
}

// An op with a result for each operand, which takes over that operand's uses.
MlirOperation buildPassThrough(Builder *b, Arena *arena, OpKind kind,
                               Values values);

// Appends a block to a region, with arguments of the types of `like`.
MlirBlock addBlock(MlirOperation op, int region, Values like);
// Inserts a copy of `op` whose operands go through `map`, and maps its results.
MlirOperation buildClone(Builder *b, MlirOperation op, Map *map);

// A scalar constant or, for a static tile type, a splat of one.
MlirValue buildInt(Builder *b, MlirType type, int64_t value);
MlirValue buildFloat(Builder *b, MlirType type, double value);
MlirValue buildZero(Builder *b, MlirType type);
MlirValue buildBool(Builder *b, bool value);
MlirValue buildI32(Builder *b, int64_t value);
MlirValue buildI64(Builder *b, int64_t value);

// The result has x's type. Adding 0, multiplying by 1 and the like are free.
MlirValue buildBinary(Builder *b, OpKind kind, MlirValue x, MlirValue y);
MlirValue buildBinaryInt(Builder *b, OpKind kind, MlirValue x, int64_t y);
MlirValue buildCompare(Builder *b, IntPredicate predicate, MlirValue x,
                       MlirValue y);
MlirValue buildFloatCompare(Builder *b, FloatPredicate predicate, MlirValue x,
                            MlirValue y);
MlirValue buildSelect(Builder *b, MlirValue condition, MlirValue x,
                      MlirValue y);
// x and y, where a null value stands for true.
MlirValue buildBoth(Builder *b, MlirValue x, MlirValue y);
// Extends or truncates an integer, or a tile of them.
MlirValue buildResize(Builder *b, MlirValue x, int bits, bool isSigned);

// These make the blocks but no terminators. A loop's first block argument is
// its counter; `if` has an else block when asked, or when it has results.
MlirOperation buildFor(Builder *b, MlirValue lower, MlirValue upper,
                       MlirValue step, Values initial);
MlirOperation buildIf(Builder *b, MlirValue condition, const MlirType *results,
                      intptr_t resultCount, bool withElse);
// An scf.while, whose results have the types of `passed`, or else of `initial`.
MlirOperation buildWhile(Builder *b, Values initial, Values passed);
// How many times an scf.for runs, as an unsigned number of its counter's type.
MlirValue buildTripCount(Builder *b, MlirOperation loop);
// In its body: how many iterations came before.
MlirValue buildIteration(Builder *b, MlirOperation loop);
// Makes an `if` with no results, and returns a builder for its body.
Builder buildWhen(Builder *b, MlirValue condition);

// A reshape or a broadcast, unless the tile has that shape already.
MlirValue buildShaped(Builder *b, OpKind kind, MlirValue tile, Shape shape);
// Lays a 1-D tile along an axis of `shape`, and repeats it across the others.
MlirValue buildAcross(Builder *b, MlirValue line, Shape shape, int axis);
// `combiner` is one that tile.reduce may name.
MlirValue buildReduction(Builder *b, OpKind combiner, MlirValue tile, int axis);

#endif
