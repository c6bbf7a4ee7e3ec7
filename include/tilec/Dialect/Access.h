// Access.h: one description of tile.load, tile.store and tile.copy.
#ifndef TILEC_DIALECT_ACCESS_H
#define TILEC_DIALECT_ACCESS_H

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
  MlirValue size[MaxRank]; // A load's run-time lengths.
  MlirValue value;         // A store's.
  MlirValue buffer, ring;  // A copy's.
} Access;

static inline bool isAccess(OpKind kind) {
  return kind == OpLoad || kind == OpStore || kind == OpCopy;
}

Access accessOf(MlirOperation op);
// Whether it moves a plain block: scalar indices and no mask.
bool isBlockAccess(const Access *access);

MlirValue buildLoad(Builder *b, const Access *access);
MlirOperation buildStore(Builder *b, const Access *access);
MlirOperation buildCopy(Builder *b, const Access *access, const char *engine);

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
  return getIntAttr(op, "tile.ragged", 0) >> axis & 1;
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

bool isViewParameter(MlirValue memory);
// The view or pointer that a view was cut or made from, through any depth.
MlirValue rootMemory(MlirValue memory);

#endif
