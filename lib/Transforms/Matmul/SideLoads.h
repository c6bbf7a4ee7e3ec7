// SideLoads.h: pipelining the loads of a loop that are no MMA's operands.
#ifndef TILEC_TRANSFORMS_SIDELOADS_H
#define TILEC_TRANSFORMS_SIDELOADS_H

#include "Slice.h"

// Gives the engine for a copy of the load to a buffer of this type.
typedef const char *EngineChooser(void *context, MlirOperation load,
                                  MlirType buffer);

void stageSideLoads(Arena *arena, MlirOperation kernel, EngineChooser *choose,
                    void *context);

#endif
