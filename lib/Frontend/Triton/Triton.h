// Triton.h: Triton's rules, its built-ins, and the kernel for one call.
#ifndef TILEC_FRONTEND_TRITON_H
#define TILEC_FRONTEND_TRITON_H

#include "Lowering.h"

//===--- TritonRules.c and TritonBuiltins.c -------------------------------===//

Element tritonElement(const Value *value);
Element tritonCommonElement(const Value *a, const Value *b);
Element tritonCounterElement(Items range);
Element tritonScanElement(Operator op, Element element);
// Gives a literal, or those of a tuple, a type that no longer adapts.
const Value *fixLiteral(Lowering *l, const Value *value);
// What a variable or a helper's result holds. `annotation` may be null.
const Value *assignedInTriton(Lowering *l, const Expr *annotation,
                              const Value *value);
const Value *tritonOperation(Lowering *l, Operator op, const Value *a,
                             const Value *b);
const Value *tritonUnary(Lowering *l, Operator op, const Value *literal);
// Lets a float operation be as inexact as Triton's.
void relaxRounding(const Lowering *l, Operator op, const Value *result);

// These hide the tile language's built-ins of the same names.
extern const Builtin tritonBuiltins[], tritonTileBuiltins[], blockBuiltins[];
const Builtin *findTritonBuiltin(const char *name);
// Python's min or max of several numbers or tiles.
const Value *tritonExtreme(Lowering *l, Operator op, const Value *a,
                           const Value *b);

//===--- Blocks.c: block pointers and tensor descriptors ------------------===//

enum {
  BlockBase, // A pointer or, in a descriptor that the host made, a view.
  BlockShape,
  BlockStrides,
  BlockOffsets, // None in a descriptor.
  BlockLengths,
  BlockPadding, // What a descriptor reads outside its edges.
  BlockRounds,  // Whether it rounds what it reads to tf32.
};
extern const Builtin descriptorMethods[];
const Value *hostDescriptor(Lowering *l, const Value *view,
                            const Value *lengths, const Value *padding,
                            bool rounds);
// The part of a view that a block pointer stands for.
const Value *blockRegion(Lowering *l, const Value *block, const Value *checked);
// What a `padding_option` fills with.
const Value *paddingValue(Lowering *l, const Value *option, Element element);

//===--- TritonFile.c and TritonKernel.c ----------------------------------===//

// The tuned constant that picks from @triton.autotune's list, counting from 0.
#define CONFIG_CONSTANT "TRITON_CONFIG"

// Fails unless the name can stand in the launch description and in C.
void requireAscii(Lowering *l, Name name, const char *role);
// Imports the file, and leaves the kernel in `kernels`.
void openTritonFile(Lowering *l, const FrontendOptions *options);
void lowerTritonFile(Lowering *l, const FrontendOptions *options,
                     MlirModule module);
// Gives the values of CONFIG_CONSTANT that are worth trying.
bool listTritonTunables(Lowering *l, const Function *function,
                        Tunables *tunables);

#endif
