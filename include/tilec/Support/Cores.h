// Cores.h: how many threads are worth starting.
#ifndef TILEC_SUPPORT_CORES_H
#define TILEC_SUPPORT_CORES_H

// Those that this process may use; at least 1.
int coreCount(void);

#endif
