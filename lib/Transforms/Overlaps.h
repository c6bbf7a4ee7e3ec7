// Overlaps.h: guards that keep a variant's views and pointers apart.
#ifndef TILEC_TRANSFORMS_OVERLAPS_H
#define TILEC_TRANSFORMS_OVERLAPS_H

#include "tilec/Transforms/Passes.h"

// Adds the guards that the kernel's speed needs. If some calls cannot pass them
// for want of their pointers' arrays, it adds a variant for those too.
void requireDisjointMemory(Pass *pass, MlirOperation kernel);

// Guards that none of the kernel's pointers meets another that is written.
// False, with no change, where that would tell nothing or its language needs
// more.
bool requireAllDisjoint(Pass *pass, MlirOperation kernel);

// Guards that no written view is this one. False if that cannot be guarded.
bool requireDistinctView(Pass *pass, MlirOperation kernel, MlirValue view);

#endif
