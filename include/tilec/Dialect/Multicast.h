// Multicast.h: clusters whose blocks share their copies.
//
// Such a cluster is a rectangle of programs, whose sides the host chooses for
// each call, and which may be a single block. Its blocks are numbered along
// axis 0 first. Each fetches some of the rows of every box that it shares.
#ifndef TILEC_DIALECT_MULTICAST_H
#define TILEC_DIALECT_MULTICAST_H

#include "tilec/Dialect/Launch.h"

enum { LongestSide = 4 };

// The blocks along an axis of the kernel's cluster: 1, 2 or 4.
Formula clusterSide(MlirOperation op, int axis);
Formula clusterBlocks(MlirOperation op);
// The base-2 logarithm of a side.
Formula sideBits(Formula side);

// How many blocks could share a TMA copy.
int mostSharers(MlirOperation copy);

#endif
