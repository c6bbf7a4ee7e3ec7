// LayoutClasses.h: the choosing half of --tile-layout.
#ifndef TILEC_TRANSFORMS_LAYOUTCLASSES_H
#define TILEC_TRANSFORMS_LAYOUTCLASSES_H

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Transforms/Passes.h"

typedef struct {
  Arena *arena;
  int warps;
  Facts facts;
  Map classes; // From each tile that is not free to its class.
} LayoutChoice;

LayoutChoice chooseLayouts(Pass *pass, MlirOperation kernel);

// A free tile is cheaply made from scalars, so it can be remade in any layout.
bool isFree(const LayoutChoice *choice, MlirValue tile);
// The layout of a tile's class; for a free tile, a plain one.
Layout chosenLayout(const LayoutChoice *choice, MlirValue tile);

// The tile whose layout all the operands of a fold, or of an op that keeps
// places, take.
MlirValue leadingTile(const LayoutChoice *choice, MlirOperation op);
// That of a staged access. Where its indices are tiles, threads hold whole
// rows.
Layout stagedLayout(const LayoutChoice *choice, const Access *access,
                    MlirValue tile);

#endif
