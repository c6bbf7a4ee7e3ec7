// Instructions.h: building LLVM and NVVM ops, and PTX that has no op.
#ifndef TILEC_CONVERSION_INSTRUCTIONS_H
#define TILEC_CONVERSION_INSTRUCTIONS_H

#include "tilec/IR/Builder.h"
#include "tilec/Support/Text.h"

// One statement of inline PTX. Each call that adds an operand returns its
// spelling, such as "$3" or "{$0, $1}". Add outputs before inputs.
typedef struct {
  Arena *arena;
  VEC(MlirType) results;
  Values operands, tied;
  bool isPure; // It may be moved, merged or dropped.
} Asm;

const char *asmOutputs(Asm *statement, MlirType type, intptr_t count);
// Outputs that start with these values. They come before other outputs.
const char *asmUpdates(Asm *statement, Values values);
const char *asmInput(Asm *statement, MlirValue value);
const char *asmInputs(Asm *statement, Values values);
// "{$2, $3}", for operands that the statement has already.
const char *asmRange(Arena *arena, intptr_t first, intptr_t count);
// "@$4 " for a condition, or "" for a null one.
const char *asmGuard(Asm *statement, MlirValue condition);
// Returns the outputs.
Values buildAsm(Builder *b, Asm *statement, const char *format, ...)
    PRINTF_LIKE(3);
// A statement with no outputs, whose text names its inputs $0, $1 and so on.
void buildPtx(Builder *b, const char *text, Values inputs);
// One that only computes a result, $0, from inputs $1, $2 and so on.
MlirValue buildPurePtx(Builder *b, MlirType result, Values inputs,
                       const char *format, ...) PRINTF_LIKE(4);

// Calls an LLVM intrinsic or a libdevice function, declaring it if need be.
// The result may be void, and is then null.
MlirValue buildCall(Builder *b, const char *name, MlirType result,
                    Values arguments);
MlirValue buildBitcast(Builder *b, MlirValue value, MlirType type);
// The value's bits, cut or filled with zeros, in another type.
MlirValue fitBits(Builder *b, MlirValue value, MlirType type);
MlirValue buildUndefined(Builder *b, MlirType type);
MlirValue buildFma(Builder *b, MlirValue x, MlirValue y, MlirValue z);
MlirValue buildAbs(Builder *b, MlirValue x);

// Registers as the integers that memory holds: words of 32 bits, or one shorter
// integer if they are fewer than 4 bytes. An i1 takes a byte.
Values packWords(Builder *b, Arena *arena, Values elements);
Values unpackWords(Builder *b, Arena *arena, Values words, MlirType element);

// `address` is an i32 in shared memory, aligned to the size of the access.
Values buildSharedLoad(Builder *b, Arena *arena, MlirValue address,
                       int64_t offset, int bytes);
void buildSharedStore(Builder *b, MlirValue address, int64_t offset,
                      Values words);

// A variable that LLVM will turn into registers.
MlirValue buildVariable(Builder *b, MlirValue initial);
MlirValue readVariable(Builder *b, MlirValue variable, MlirType type);
void writeVariable(Builder *b, MlirValue variable, MlirValue value);

// XORs together entries[i] for each set bit i of the i32 `bits`.
MlirValue buildLinearMap(Builder *b, MlirValue bits, const uint32_t *entries,
                         int count);

// Stops ptxas from unrolling an scf.for.
void keepRolled(MlirOperation loop);

MlirValue buildSpecialRegister(Builder *b, const char *name);
// `mode` is "bfly", "idx", "up" or "down". All lanes take part.
MlirValue buildShuffle(Builder *b, const char *mode, MlirValue word,
                       MlirValue lane);
// True in one lane of the warp, always the same.
MlirValue buildElect(Builder *b);
void buildWarpSync(Builder *b);
void buildProxyFence(Builder *b);

#endif
