// Variants.h: adding a variant of a kernel.
#ifndef TILEC_TRANSFORMS_VARIANTS_H
#define TILEC_TRANSFORMS_VARIANTS_H

#include "tilec/Transforms/Passes.h"

// Returns a copy that the runtime tries before `kernel`, with `suffix` added to
// its symbol and to its variant's name. The caller adds guards.
MlirOperation addVariant(Pass *pass, MlirOperation kernel, const char *suffix);

// Likewise, for a schedule that a switch controls. If the switch asks for it,
// there is no choice to make: `kernel` itself is renamed and returned.
MlirOperation alternativeTo(Pass *pass, MlirOperation kernel,
                            const char *suffix, const char *switchName);
// Renames a kernel's symbol and variant, keeping the symbol unique.
void addSuffix(Pass *pass, MlirOperation kernel, const char *suffix);

// Names the variant that takes any valid input.
void makeGeneral(Pass *pass, MlirOperation kernel);

// Guards that make facts true. Version.c lists them.
void requireSmall(Pass *pass, MlirOperation kernel);
void requireAlignedViews(Pass *pass, MlirOperation kernel);
// Whether the view's rows are all whole vectors.
Formula isAlignedFormula(MlirValue memory, int64_t length);

// Multiples.c. The accesses that a kernel's speed is likely to turn on.
Ops largeAccesses(Arena *arena, MlirOperation kernel);
// The values that addresses and masks are made from, for raw pointers.
Values addressSources(Arena *arena, Ops accesses);
void requireMultiples(Pass *pass, MlirOperation kernel);

#endif
