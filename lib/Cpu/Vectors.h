// Vectors.h: building ops on vectors, on memory, and calls.
//
// Wherever a vector is taken, so is a scalar, as a vector of one lane.
#ifndef TILEC_CPU_VECTORS_H
#define TILEC_CPU_VECTORS_H

#include "Instructions.h"

int lanesOf(MlirType type);
MlirType withLanes(MlirType type, int lanes);
// Repeats a scalar. A vector stays as it is.
MlirValue buildSpread(Builder *b, MlirValue value, int lanes);
// 0, 1, 2 and so on.
MlirValue buildLaneNumbers(Builder *b, MlirType type);
// Lane `i` of the result is lane `picks[i]` of x followed by y.
MlirValue buildPicks(Builder *b, MlirValue x, MlirValue y, const int64_t *picks,
                     int count);
// One lane gives a scalar.
MlirValue buildLaneRange(Builder *b, MlirValue vector, int first, int count);
MlirValue buildAllTrue(Builder *b, MlirValue mask);

// Applies a function of scalars to each lane, in a loop.
typedef MlirValue LaneFunction(Builder *b, Values scalars, const void *data);
MlirValue buildEachLane(Builder *b, MlirType result, Values arguments,
                        LaneFunction *function, const void *data);

//===--- Control flow -----------------------------------------------------===//

// An scf.for that is being built. `b` is in its body.
typedef struct {
  MlirOperation op;
  Builder b;
  MlirValue counter;
} Loop;
Loop beginLoop(Builder *b, MlirValue start, MlirValue end, int64_t step,
               Values initial);
static inline MlirValue carriedBy(const Loop *loop, intptr_t i) {
  return mlirBlockGetArgument(loop->b.block, i + 1);
}
static inline void endLoop(Loop *loop, Values next) {
  buildEffect(&loop->b, OpYield, next);
}
// For the end of one of an op's regions.
static inline Builder builderIn(MlirOperation op, int region) {
  return builderAtEnd(blockOf(op, region), mlirOperationGetLocation(op));
}

//===--- Memory -----------------------------------------------------------===//

MlirType addressType(MlirContext context);
// `bytes` is an i64, or a vector of them.
MlirValue buildOffset(Builder *b, MlirValue address, MlirValue bytes);
static inline MlirValue buildOffsetBy(Builder *b, MlirValue address,
                                      int64_t bytes) {
  return bytes ? buildOffset(b, address, buildI64(b, bytes)) : address;
}
// These need only an element's alignment.
MlirValue buildRead(Builder *b, MlirType type, MlirValue address);
MlirOperation buildWrite(Builder *b, MlirValue value, MlirValue address);
void buildCachePrefetch(Builder *b, MlirValue address);
// The address of 8 bytes on the stack, and that of a terminated string.
MlirValue buildStackSlot(Builder *b);
MlirValue buildConstantText(Builder *b, const char *text);

//===--- Functions --------------------------------------------------------===//

// A call of this function, at the end of a branch, makes an entry return its
// failure. Structured control flow has no other way to say that.
#define FAILURE_MARK "tilec.fail"
bool isFailureMark(MlirOperation op);

// An llvm.func, with a block that has these arguments.
MlirOperation buildFunction(Builder *b, const char *name, MlirType result,
                            const MlirType *arguments, intptr_t count);
// The same, for one that only the module calls, and that stays a function.
MlirOperation buildLocalFunction(Builder *b, const char *name, MlirType result,
                                 const MlirType *arguments, intptr_t count);
// The CpuCall of the entry that is being built, and one of its fields.
MlirValue cpuCallOf(Builder *b);
MlirValue buildCallField(Builder *b, MlirType type, size_t offset);
// A null `result` is void.
MlirValue buildIndirectCall(Builder *b, MlirValue function, MlirType result,
                            Values arguments);
// Calls a function of the C math library, through the image's imports.
MlirValue buildImportedCall(Builder *b, const char *name, MlirType result,
                            Values arguments);

#endif
