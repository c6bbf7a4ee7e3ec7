// PingPong.h: ping-pong, in which two warpgroups take a block's programs in
// turn.
#ifndef TILEC_TRANSFORMS_PINGPONG_H
#define TILEC_TRANSFORMS_PINGPONG_H

#include "LoopPlan.h"

// Takes a persistent kernel's only pipeline, after a producer warp has been
// given its copies.
void buildPingPong(Pass *pass, const Pipeline *pipeline);

#endif
