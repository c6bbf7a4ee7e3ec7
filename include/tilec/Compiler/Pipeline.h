// Pipeline.h: the passes, by name and in order.
#ifndef TILEC_COMPILER_PIPELINE_H
#define TILEC_COMPILER_PIPELINE_H

#include "mlir-c/IR.h"

// Makes tilec's passes, and the upstream ones in use, known by name.
void registerPasses(void);

// Runs passes given as to --pass-pipeline. Errors go to the context.
bool runPasses(MlirModule module, const char *passes);
// Runs the passes that follow the one named by the module's tile.stage.
bool runRemainingPasses(MlirModule module);
// The same, but stops before the conversion to LLVM.
bool runTilePasses(MlirModule module);

#endif
