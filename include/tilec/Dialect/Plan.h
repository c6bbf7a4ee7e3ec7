// Plan.h: how a product is shared among warps, and the fragments that follow.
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
} Product;

// The same bytes, read with the axes swapped.
MlirType transposedBuffer(MlirType type);
// As the product reads it: each bit of transposed swaps a buffer's axes.
MlirType operandType(MlirOperation op, int operand);
Product productOf(MlirOperation op);
// Less what live leaves out. An op may skip the rows and columns beyond,
// and must skip the depth.
Product liveProduct(MlirOperation op);
Plan planOf(MlirOperation op);
void setPlan(MlirOperation op, Plan plan);
// Returns what is wrong with the op's plan, or null.
const char *checkPlan(MlirOperation op);

// Whether the unit has an instruction for the type, and whole ones fit.
bool unitTakes(Unit unit, Product product);
// The length along k of one instruction.
int instructionDepth(Product product);

// Whether each instruction's sum must be added to the total outside the tensor
// cores, which keep only about 14 bits of a sum of 8-bit floats.
bool addsInSteps(MlirOperation op);

// Whether a loop's i-th carried tile only passes through tile.mma ops, as their
// sum, on its way round. Lists those in `products`.
bool followSum(Arena *arena, MlirOperation loop, intptr_t i, Ops *products);

// The async product that last wrote a sum, if the sum has since only been
// waited for or gone round a loop; else null.
MlirOperation asyncWriterOf(MlirValue sum);

Layout sumLayout(Product product, Plan plan);
// The fragments that tensor cores take from registers.
Layout leftLayout(Product product, Plan plan);
Layout rightLayout(Product product, Plan plan);

#endif
