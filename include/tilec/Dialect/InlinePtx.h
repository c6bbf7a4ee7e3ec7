// InlinePtx.h: the registers of a tile.asm or a tile.volatile_asm.
#ifndef TILEC_DIALECT_INLINEPTX_H
#define TILEC_DIALECT_INLINEPTX_H

#include "tilec/IR/Builder.h"

enum { MaxPtxRegisters = 128, MaxPack = 32 };

// How many of a tile's elements share one register.
int elementsPerRegister(MlirOperation op, MlirType tile);

// Gives each register the type that its constraint names, outputs first.
// Reports constraints or text that do not fit the op, and then returns false.
bool readPtxRegisters(MlirOperation op, MlirType types[MaxPtxRegisters]);

// Whether the op is a tile.volatile_asm that names an address, or is a fence,
// a barrier or a call. It may then write any memory, or acquire or release it.
bool touchesMemory(MlirOperation op);

#endif
