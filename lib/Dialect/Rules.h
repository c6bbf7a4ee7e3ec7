// Rules.h: what the files of the verifier share. Each check reports at `op`.
#ifndef TILEC_DIALECT_RULES_H
#define TILEC_DIALECT_RULES_H

#include "tilec/Dialect/Access.h"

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
// True for an op that it has no rules for.
bool verifyBuiltinOp(MlirOperation op);

#endif
