// PingPong.h: two warpgroups that take a block's programs in turn.
#ifndef TILEC_TRANSFORMS_PINGPONG_H
#define TILEC_TRANSFORMS_PINGPONG_H

#include "LoopPlan.h"

// Of a persistent kernel's one pipeline, once a producer fills it.
void alternate(Pass *pass, const Pipeline *pipeline);

#endif
