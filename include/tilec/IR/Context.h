// Context.h: an MLIR context with tilec's dialects.
#ifndef TILEC_IR_CONTEXT_H
#define TILEC_IR_CONTEXT_H

#include "mlir-c/IR.h"
#include "tilec/Support/Text.h"

// Single-threaded. The caller destroys it with mlirContextDestroy.
MlirContext createContext(void);

// An MlirStringCallback whose user data is a Text.
void appendToText(MlirStringRef piece, void *text);
// Appends an op as text that parses back, with its locations.
void printWithLocations(MlirOperation op, Text *text);

#endif
