// Teams.h: two warpgroups that take a block's programs in turn.
#ifndef TILEC_TRANSFORMS_TEAMS_H
#define TILEC_TRANSFORMS_TEAMS_H

#include "Streams.h"

// Of a kernel of one warpgroup, whose programs do equal work, before it is made
// persistent.
bool canAlternate(Pass *pass, MlirOperation kernel);
// Of its one stream, once a producer fills it.
void alternate(Pass *pass, const Stream *stream);

#endif
