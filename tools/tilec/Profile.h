// Profile.h: `tilec run --profile`, from the simulator's counts.
#ifndef TILEC_TOOL_PROFILE_H
#define TILEC_TOOL_PROFILE_H

#include "tilec/Support/Arena.h"

void printProfile(Arena *arena);

#endif
