// Access.h: one description of tile.load, tile.store, tile.atomic and
// tile.copy.
#ifndef TILEC_DIALECT_ACCESS_H
#define TILEC_DIALECT_ACCESS_H

#include "tilec/Hardware/Targets.h"
#include "tilec/IR/Builder.h"

// Operands that an op lacks are null.
typedef struct {
  MlirValue memory;
  int rank; // Of the memory; a pointer's is 1.
  MlirValue index[MaxRank];
  int64_t step[MaxRank];
  MlirValue mask;
  MlirType type;   // Of the tile or scalar that moves.
  MlirValue other; // A load's.
  int sizeCount;
  MlirValue size[MaxRank];      // A load's run-time lengths.
  MlirValue value;              // A store's or an atomic's.
  MlirValue buffer, ring;       // A copy's.
  const char *cache, *eviction; // A load's or a store's.
  MlirValue expected;           // These are an atomic's.
  const char *update, *order, *scope;
} Access;

static inline bool isAccess(OpKind kind) {
  return hasTrait(kind, TraitAccesses);
}
static inline bool isWrite(OpKind kind) { return hasTrait(kind, TraitWrites); }
Ops nestedAccesses(Arena *arena, MlirOperation root);
Ops nestedWrites(Arena *arena, MlirOperation root);

Access accessOf(MlirOperation op);
// Whether it moves a plain block: scalar indices and no mask.
bool isBlockAccess(const Access *access);

MlirValue buildLoad(Builder *b, const Access *access);
MlirOperation buildStore(Builder *b, const Access *access);
// A load, a store or an atomic, as the fields say.
MlirOperation buildAccessOp(Builder *b, const Access *access);
MlirOperation buildPrefetchOp(Builder *b, const Access *access);
MlirOperation buildCopy(Builder *b, const Access *access, const char *engine);

bool isUpdate(const Access *access, const char *update);
// Whether the op is an atomic that no earlier access of its program may follow,
// and one that no later access may precede.
bool releases(MlirOperation op);
bool acquires(MlirOperation op);
// Whether the op is an atomic that TMA could make, were it to a fitting view.
bool isBulkReduction(MlirOperation op);
// The most elements that one instruction of an atomic can update.
int atomicVectorLength(const Access *access, const Target *target);

typedef struct {
  int axis;   // The tile's axis along which addresses are neighbours, or -1.
  int length; // How many elements one instruction may move along it.
} Vector;

// The widest vector that --tile-layout found safe for an access.
Vector vectorOf(MlirOperation op);
void setVector(MlirOperation op, Vector vector);

// The part of the tile that --tile-trim found to matter. A load or a copy may
// leave the rest unspecified; a store drops it.
Shape liveShape(MlirOperation op);
// Whether what lies past the view's edge along this axis may be unspecified
// too.
static inline bool isRagged(MlirOperation op, int axis) {
  return getIntAttr(op, AttrRagged, 0) >> axis & 1;
}
// Carries the vector and the above over to an op that replaces `from`.
void copyAccessHints(MlirOperation from, MlirOperation to);

// The operands of a tile.make_view. The numbers are i64.
typedef struct {
  MlirValue pointer, offset;
  int rank;
  MlirValue size[MaxRank], stride[MaxRank];
} MadeView;

MadeView madeViewOf(MlirOperation op);
MlirValue buildMakeView(Builder *b, MlirValue pointer, MlirValue offset,
                        Values sizes, Values strides);

// It keeps the view's `axes`, with these sizes. The numbers are i64.
MlirValue buildSubview(Builder *b, MlirValue view, Values offsets,
                       const int64_t *axes, Values sizes);

bool isViewParameter(MlirValue memory);
// Whether its vectors start within a word; see tile.subview.
bool isShiftedView(MlirValue memory);
// The view or pointer that a view was cut or made from, through any depth.
MlirValue rootMemory(MlirValue memory);

#endif
