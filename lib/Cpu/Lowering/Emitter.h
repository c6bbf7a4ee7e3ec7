// Emitter.h: what the files that lower a kernel to loops of vectors share.
//
// A tile is either stored in a buffer of the thread's workspace, or inlined. An
// op that stores a tile, or writes memory, becomes a nest of loops. Its body
// evaluates the op's inlined operands at a place, a vector of lanes at a time.
#ifndef TILEC_CPU_EMITTER_H
#define TILEC_CPU_EMITTER_H

#include "Edges.h"
#include "Vectors.h"

#include "tilec/Dialect/Description.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

// Its rows are padded, so whole vectors may be read and written past their end.
typedef struct {
  MlirValue base;
  MlirType element; // In registers.
  int rank;
  int inner;                 // The axis along which elements are neighbours.
  MlirValue stride[MaxRank]; // In bytes.
  // If not 0, the inner axis is cut into panels so wide, and so far apart.
  int64_t panelWidth, panelBytes;
} Buffer;

typedef struct {
  MlirValue length[MaxRank];
  unsigned varies; // The axes along which its elements may differ.
  Buffer buffer;   // With a null base while it is not stored.
} Tile;

// Part of the workspace or, for a size that is not fixed, a reserved buffer.
typedef struct {
  int64_t start, size;
  int64_t until; // A time of the timeline.
} Claim;
typedef VEC(Claim) Claims;

typedef struct {
  Pass *pass;
  Arena *arena;
  const Cpu *cpu;
  MlirOperation kernel, function;
  Launch launch;
  Builder b;
  Builder entry, program; // Before the loop over programs, and at its top.
  MlirOperation op;       // The one that is being lowered.
  MlirValue workspace, programId[3];
  MlirValue fastestPrograms; // The size of the grid's fastest axis.
  Timeline timeline;
  Map edges;
  Map fields, tiles; // What each value has become.
  Claims fixed, reserved;
  VEC(Access) prefetches; // For the loops of the next op.
  int64_t workspaceBytes;
} Emitter;

//===--- TileToVector.c ---------------------------------------------------===//

// The values that stand for a scalar, a pointer or a view.
Values fieldsOf(const Emitter *e, MlirValue value);
void setFields(Emitter *e, MlirValue value, Values fields);
static inline MlirValue scalarOf(const Emitter *e, MlirValue value) {
  return fieldsOf(e, value).at[0];
}
static inline Tile *tileOf(const Emitter *e, MlirValue value) {
  return mapGet(&e->tiles, value.ptr);
}
// Records a tile with these lengths, and no buffer yet.
Tile *addTile(Emitter *e, MlirValue value, const MlirValue *lengths);

// Lowers all but the terminator.
void emitOps(Emitter *e, MlirBlock block);
// An i64 that the host computes.
MlirValue emitArgument(Emitter *e, Formula value);

//===--- Control.c --------------------------------------------------------===//

void emitFor(Emitter *e, MlirOperation op);
void emitWhile(Emitter *e, MlirOperation op);
void emitIf(Emitter *e, MlirOperation op);
void emitPrint(Emitter *e, MlirOperation op);
void emitAssert(Emitter *e, MlirOperation op);
// Ends the entry with a failure. It must be the last op of a branch.
void emitFailure(Builder *b);
// The buffer of the loop-carried tile that this one becomes, if that is free.
const Buffer *carriedBuffer(Emitter *e, MlirValue tile);

//===--- Views.c ----------------------------------------------------------===//

// A view's fields: two of its own, and then these for each axis. The indices
// from `low` up to `high` are inside. A pointer has only an origin.
enum { ViewOrigin, ViewExists, ViewAxes };
enum { AxisSize, AxisLow, AxisHigh, AxisStride, AxisFields };
static inline MlirValue *axisField(Values view, int axis, int field) {
  return &view.at[ViewAxes + axis * AxisFields + field];
}
Values emitMemoryParameter(Emitter *e, MlirValue memory);
void emitMemoryOp(Emitter *e, MlirOperation op);
// How many of an axis's `length` places lie before the edge.
MlirValue emitExtent(Emitter *e, Edge edge, MlirValue length);

//===--- Nests.c ----------------------------------------------------------===//

// Where the first lane is in a tile. The others follow it along axis `lane`,
// which is -1 for one element.
typedef struct {
  int rank, lane;
  MlirValue at[MaxRank];
} Place;

// A block of code in which tiles are evaluated.
typedef struct Scope {
  Emitter *e;
  Builder b;
  int lanes;
  MlirValue active; // The lanes that count; null for all.
  // The row's block, just before this loop, which gets what the lanes share.
  struct Scope *row;
  MlirValue rowStart;
  bool isWhole;   // No access that could be a plain vector meets an edge.
  bool isAligned; // The first lane's coordinate is a multiple of `lanes`.
  Map values;
} Scope;

static inline Scope scalarScope(Emitter *e, Builder b) {
  return (Scope){e, b, 1, .values = {e->arena}};
}

typedef struct {
  int rank;
  MlirValue start[MaxRank], end[MaxRank];
} Box;
Box wholeBox(Emitter *e, MlirValue tile);
// The part of the tile that matters.
Box liveBox(Emitter *e, MlirValue tile);

typedef struct Nest Nest;
struct Nest {
  Box box;
  int lane;            // The innermost loop's axis.
  int lanes;           // In a vector.
  int mostLanes;       // In an iteration: a power of two, or 0 for no limit.
  Values sources;      // The tiles that `visit` evaluates.
  const Access *store; // The one that it makes, if any.
  MlirValue (*visit)(const Nest *nest, Scope *scope, const Place *place);
  // If there is a count, `visit` evaluates them at each of these places too.
  int shortAxis, shortCount;
  MlirValue shortPlaces[ShortAxisLimit];
  // With a combiner, `finish` gets the total of each row's visits.
  OpKind combiner;
  MlirType total;
  void (*finish)(const Nest *nest, Scope *row, const Place *place,
                 MlirValue total);
  void *data;
};
// How many lanes a vector along an axis of this length has.
int lanesAlong(const Emitter *e, int64_t length);
// A nest over the box, with vectors along an axis of the tile.
Nest nestOver(const Emitter *e, MlirValue tile, Box box, int lane);
void emitNest(Emitter *e, const Nest *nest);
// What a reduction of no elements gives.
MlirValue buildEmptyTotal(Builder *b, OpKind combiner, MlirType type);

//===--- Fills.c ----------------------------------------------------------===//

// The axis along which a tile is evaluated fastest.
int naturalAxis(Emitter *e, MlirValue tile);
// A matrix for the op's own use, with padded lines along `inner`.
Buffer newMatrix(Emitter *e, MlirType element, int inner, int64_t length,
                 int64_t lines);
// Computes part of a tile into a buffer, at the same places.
void emitFill(Emitter *e, const Buffer *buffer, MlirValue tile, Box box);
// The same for a tile like this one, which another buffer holds.
void emitCopy(Emitter *e, const Buffer *to, const Buffer *from, MlirValue like,
              Box box);
// A reshape that splits or joins axes. Its source is written densely, and read
// back in the new shape.
void emitRegrouping(Emitter *e, MlirOperation reshape);

//===--- Buffers.c --------------------------------------------------------===//

// When the tile is last read.
int64_t lifetimeOf(Emitter *e, MlirValue tile);
static inline int64_t endOfOp(const Emitter *e) {
  return endOf(&e->timeline, e->op);
}
// Workspace that is held until that time.
MlirValue claimBytes(Emitter *e, int64_t bytes, int64_t until);
// The offset of workspace that nothing else ever uses.
int64_t claimForEver(Emitter *e, int64_t bytes);
Claim claimFor(Emitter *e, MlirType type, int64_t until);
// A buffer with no base yet, for a tile of this type and these lengths. A dense
// one has no padding but at its end.
Buffer layOutBuffer(Emitter *e, MlirType type, const MlirValue *lengths,
                    bool isDense);
// A buffer in what was claimed for the type.
Buffer placeInClaim(Emitter *e, Claim claim, MlirType type,
                    const MlirValue *lengths);
static inline Buffer newBuffer(Emitter *e, MlirValue like, int64_t until) {
  return placeInClaim(e, claimFor(e, typeOf(like), until), typeOf(like),
                      tileOf(e, like)->length);
}
// Where to store an op's result.
Buffer bufferForResult(Emitter *e, MlirValue tile);
// The same elements, with the first at this place along an axis.
Buffer shiftedBuffer(Builder *b, Buffer buffer, int axis, MlirValue first);

// Whether neighbours along the axis are at most a few elements apart.
bool isCloselyStrided(const Buffer *buffer, int axis);
MlirValue bufferAddress(Builder *b, const Buffer *buffer, const Place *place);
MlirValue readBuffer(Scope *scope, const Buffer *buffer, const Place *place);
// Each lane has its own coordinate along `axis`, which must be inside.
MlirValue pickFromBuffer(Scope *scope, const Buffer *buffer, const Place *place,
                         int axis, MlirValue coordinates);
// The lanes must lie along the buffer's inner axis.
void writeBuffer(Scope *scope, const Buffer *buffer, const Place *place,
                 MlirValue value);

//===--- Evaluate.c -------------------------------------------------------===//

// The lanes of a tile or a scalar; or a scalar, if they are all the same.
MlirValue evaluate(Scope *scope, MlirValue value, const Place *place);
static inline MlirValue evaluateLanes(Scope *scope, MlirValue value,
                                      const Place *place) {
  return buildSpread(&scope->b, evaluate(scope, value, place), scope->lanes);
}
bool samePlace(const Place *a, const Place *b);
// Whether the lanes at this place hold one value.
bool isUniformAt(const Emitter *e, MlirValue value, const Place *place);
// The op that computes the value's elements, or null if they are stored.
MlirOperation inlinedOp(const Emitter *e, MlirValue value);
// Where an inlined op reads its operands, for this place of its result.
Place operandPlace(Builder *b, MlirOperation op, const Place *place);
// The place of one lane.
Place laneAt(const Place *place, MlirValue coordinate);
// The place of the row's first element, for use in `scope->row`.
Place rowPlace(Scope *scope, const Place *place);
// The lanes' coordinates along an axis.
MlirValue emitCoordinates(Scope *scope, const Place *place, int axis);

//===--- Contiguity.c -----------------------------------------------------===//

// Whether the access's lanes may be neighbours in memory.
bool mayBeContiguous(Scope *scope, const Access *access, const Place *place);
// Whether so many lanes from this place are neighbours; null if they always
// are. The count is even, and the scope is a scalar's.
MlirValue emitIsContiguous(Scope *scope, const Access *access,
                           const Place *place, MlirValue count);
// Whether they are inside the view too, and pass the part of the mask that
// holds for all of them if it does for the first and the last.
MlirValue emitIsWhole(Scope *scope, const Access *access, const Place *place,
                      MlirValue count);
// The rest of the mask, or null.
MlirValue emitIrregularMask(Scope *scope, MlirValue mask, const Place *place);
// The axis of its tile along which the access is best made.
int contiguousAxis(Emitter *e, const Access *access);

//===--- Accesses.c -------------------------------------------------------===//

// Where an access's lanes lie, and which count; `isInside` is null if all do.
typedef struct {
  MlirValue address, isInside;
} Location;
Location locateLanes(Scope *scope, const Access *access, const Place *place);
// The same, but for the mask.
Location locateInView(Scope *scope, const Access *access, const Place *place);
// Reads from a vector of addresses, into lanes like `other`.
MlirValue emitGather(Builder *b, MlirValue addresses, MlirValue other);
MlirValue emitLoad(Scope *scope, const Access *access, const Place *place);
// The lines that these lanes of the access would touch. The scope is whole.
void emitPrefetch(Scope *scope, const Access *access, const Place *place);
void emitStore(Emitter *e, MlirOperation op);
void emitAtomic(Emitter *e, MlirOperation op);

//===--- Numbers.c --------------------------------------------------------===//

// A float of under 32 bits is held as an integer, and a bool in memory as a
// byte.
MlirType heldType(MlirType type);
MlirType storedType(MlirType held);
MlirValue toStored(Builder *b, MlirValue value);
MlirValue fromStored(Builder *b, MlirValue value, MlirType held);
// Between what holds a float of this type, and an f32 or an f64.
MlirValue widenFloat(Builder *b, MlirValue held, MlirType type);
MlirValue narrowFloat(Builder *b, MlirValue wide, MlirType type);
// As tile.cast, between these element types.
MlirValue convertNumber(Builder *b, MlirValue value, MlirType from, MlirType to,
                        bool isUnsigned);
// A result of a constant or an elementwise op, given its operands' lanes.
MlirValue emitElementwise(Emitter *e, Builder *b, MlirValue result,
                          Values operands);

//===--- Outline.c --------------------------------------------------------===//

void outlineLoops(Emitter *e);

//===--- The other ops ----------------------------------------------------===//

MlirValue emitLibdevice(Builder *b, const char *symbol, Values operands);
// With `isFused`, the same loops store the op's source.
void emitReduce(Emitter *e, MlirOperation op, bool isFused);
void emitFold(Emitter *e, MlirOperation op);
void emitScan(Emitter *e, MlirOperation op);
void emitTopK(Emitter *e, MlirOperation op);
void emitHistogram(Emitter *e, MlirOperation op);
void emitDot(Emitter *e, MlirOperation op);

#endif
