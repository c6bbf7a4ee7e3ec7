// Rules.h: what the files of the verifier share. Each check reports at `op`.
#ifndef TILEC_DIALECT_RULES_H
#define TILEC_DIALECT_RULES_H

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Launch.h"

// Verify.c
// Errors name the op without its dialect, as the language does.
const char *shortName(MlirOperation op);
bool verifyAxis(MlirOperation op, int count);
bool verifyShape(MlirOperation op, const char *what, MlirType type,
                 Shape wanted);
// Both must lack a layout, or be related so that the op moves no data between
// threads.
bool verifyLayouts(MlirOperation op, MlirType source, MlirType result);
// The same shape, and the same layout.
bool verifyAlike(MlirOperation op, const char *what, MlirType type,
                 MlirType model);

// VerifyAttributes.c
bool verifyOwnAttributes(MlirOperation op);

// VerifyBuiltins.c
bool verifyAtomic(MlirOperation op, const Access *access);
bool verifyCacheHints(MlirOperation op);
bool verifyCombining(MlirOperation op);
bool verifySwap(MlirOperation op);
bool verifyTopK(MlirOperation op);
bool verifyHistogram(MlirOperation op);
bool verifyLibdevice(MlirOperation op);
bool verifyPtx(MlirOperation op);
bool verifyPrint(MlirOperation op);

// VerifyLaunch.c
// What the formulas at some place may name.
typedef struct {
  Map names;              // From an interned name to what it stands for.
  uint32_t runtimeLeaves; // A bit for each kind of the runtime's own values.
  bool hasScratch;
} Scope;
// Brings the parameters and the dimensions into the scope.
bool verifyInterface(Scope *scope, MlirOperation op);
// Brings a loop's counter into the scope, until its name is mapped to null.
bool declareCounter(Scope *scope, MlirOperation op, const char *name);
// For a formula or a list of them. Any other attribute passes.
bool verifyFormulas(const Scope *scope, MlirOperation op, const char *role,
                    MlirAttribute attribute);
// The interface, and the names in every formula of the kernel.
bool verifyKernelFormulas(Arena *arena, MlirOperation kernel);

// VerifyGraph.c
bool verifyGraph(MlirOperation graph);

#endif
