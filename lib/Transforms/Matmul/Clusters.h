// Clusters.h: which copies the blocks of a multicast cluster share.
#ifndef TILEC_TRANSFORMS_CLUSTERS_H
#define TILEC_TRANSFORMS_CLUSTERS_H

#include "Sharing.h"
#include "Waves.h"

// Marks the copies that a cluster would share. With none, each side's limit is
// 1.
SideLimits shareCopies(Pass *pass, MlirOperation kernel,
                       const Sharing *sharing);
// Sets the sides, in `waves` and on the kernel, once the work is measured.
void shapeClusters(Waves *waves, SideLimits limits);
// Tells each TMA copy how much L2 should fetch around it.
void setPromotions(const Waves *waves, const Sharing *sharing);

#endif
