// Verify.h: the dialect's rules for types, which hold for other dialects' ops
// too. MLIR calls the rest of Verify.c itself, through Bindings.h.
#ifndef TILEC_DIALECT_VERIFY_H
#define TILEC_DIALECT_VERIFY_H

#include "tilec/IR/Ops.h"

// Reports, at `op`, a type that no value of a kernel may have.
bool verifyType(MlirOperation op, MlirType type);

// False for a null name.
bool isIdentifier(const char *name);

#endif
