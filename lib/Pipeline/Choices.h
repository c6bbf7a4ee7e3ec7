// Choices.h: one module from many builds of each kernel.
#ifndef TILEC_PIPELINE_CHOICES_H
#define TILEC_PIPELINE_CHOICES_H

#include "tilec/IR/Diagnostics.h"
#include "tilec/IR/Ops.h"
#include "tilec/Pipeline/Compiler.h"

// `module` holds the source's kernels with their default constants, after the
// tile passes. Adds the variants of the input's configurations, and the most
// useful of the choices that tune(...) lists.
bool buildChoices(MlirModule module, const CompileInput *input);

// `module` is as the source gave it. Fuses its graphs, and replaces each kernel
// that its target has no room for by the nearest choice that does fit. False if
// some kernel has none, or if none needs one.
bool replaceUnfitDefaults(MlirModule module, const CompileInput *input);

// Until the handler is detached.
MlirDiagnosticHandlerID ignoreDiagnostics(MlirContext context);

Strings joinStrings(Arena *arena, Strings a, Strings b);

// Duplicates.c. Notes a variant that has been built; and erases, from a build
// that --tile-trim has run on, those that could be no better than a noted one.
void noteOutline(Map *outlines, MlirOperation variant);
void eraseDuplicates(const Map *outlines, MlirModule build);

// Selection.c. Of a kernel's variants that have a cost, keeps those of the
// first `defaults` that some call may need, and a few more that between them do
// best over a wide range of sizes.
void keepUsefulVariants(Ops variants, intptr_t defaults);

#endif
