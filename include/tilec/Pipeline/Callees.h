// Callees.h: the kernels that a graph calls once it is fused, as the tuner and
// its files see them.
#ifndef TILEC_PIPELINE_CALLEES_H
#define TILEC_PIPELINE_CALLEES_H

#include "tilec/Frontend/Configuration.h"
#include "tilec/Frontend/Frontend.h"
#include "tilec/IR/Ops.h"

// A private kernel's number depends on what else is compiled. So a tuning file
// knows it by its name without that, and by its parameters' types and shapes.
const char *calleeName(Arena *arena, MlirOperation kernel);
const char *calleeSignature(Arena *arena, MlirOperation kernel);

// Whether the configuration, which has a signature, is for this kernel.
bool isForCallee(Arena *arena, const Configuration *tuned, MlirOperation kernel,
                 const KernelSummary *summary);

// The tune(...) constants that its calls leave open.
KernelSummary summarizeCallee(Arena *arena, MlirOperation kernel);

// Fuses the graphs, and erases every kernel but that one, with its calls.
bool isolateCallee(Arena *arena, MlirModule module, const char *name);
// Then erases the graphs, and exports what is left.
void exportCallee(MlirModule module);

#endif
