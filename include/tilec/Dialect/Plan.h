// Plan.h: how a matmul is shared among warps, and the fragments that follow.
#ifndef TILEC_DIALECT_PLAN_H
#define TILEC_DIALECT_PLAN_H

#include "tilec/Dialect/Layout.h"
#include "tilec/IR/Ops.h"

typedef enum { UnitFma, UnitMmaSync, UnitWgmma } Unit;

// In the IR: {unit = "wgmma", warps = [8, 1]}.
typedef struct {
  Unit unit;
  int warps[2]; // Along m and n. Warps that find no work repeat another's.
} Plan;

// The sizes of a tile.dot or tile.mma: [m, k] times [k, n].
typedef struct {
  int64_t m, n, k;
  MlirType element;
} Matmul;

// The same bytes, read with the axes swapped.
MlirType transposedBuffer(MlirType type);
// The buffer that this one is a slot of, or else itself.
MlirValue allocationOf(MlirValue buffer);
// The operand's type as the op reads it: each bit of `transposed` swaps a
// buffer's axes.
MlirType operandType(MlirOperation op, int operand);
Matmul matmulOf(MlirOperation op);
// The sizes that `live` leaves. An op may skip the rows and columns beyond
// them, and must skip the depth.
Matmul liveMatmul(MlirOperation op);
Plan planOf(MlirOperation op);
void setPlan(MlirOperation op, Plan plan);
// Returns what is wrong with the op's plan, or null.
const char *checkPlan(MlirOperation op);

// A kernel's tile.width is a multiple of the step. Rows of results then start
// on sectors, and two blocks can share a copy.
enum { WidestWgmma = 256, WidthStep = 16 };

// Whether the unit has an instruction for the type, and whole ones fit.
bool unitTakes(Unit unit, Matmul matmul);
// The length along k of one instruction.
int instructionDepth(Matmul matmul);

// What multiplies an MMA's product before it is accumulated, or null.
MlirValue scaleOf(MlirOperation mma);
// The most terms that the tensor cores may sum by themselves. They keep only
// about 14 bits when they accumulate 8-bit floats.
int64_t stepDepth(MlirOperation op);
// Whether the threads add each step's result to the accumulator: for that
// reason, or to scale it.
bool addsInSteps(MlirOperation op);

// Whether a loop's i-th carried tile is used only as the accumulator of
// tile.mma ops. Lists those in `mmas`.
bool followAccumulator(Arena *arena, MlirOperation loop, intptr_t i, Ops *mmas);

// The async MMA that last wrote an accumulator, if that has since only been
// waited for or carried round a loop or out of a branch; else null.
MlirOperation asyncWriterOf(MlirValue acc);

Layout accumulatorLayout(Matmul matmul, Plan plan);
// The fragments that tensor cores take from registers.
Layout leftLayout(Matmul matmul, Plan plan);
Layout rightLayout(Matmul matmul, Plan plan);

#endif
