// Parallel.h: shares a long loop over elements among the cores.
#ifndef TILEC_TOOL_PARALLEL_H
#define TILEC_TOOL_PARALLEL_H

#include <stdint.h>

// Calls `work` on ranges that together cover 0 to `count`, at the same time.
typedef void RangeWork(void *data, int64_t from, int64_t to);
void inParallel(int64_t count, RangeWork *work, void *data);

#endif
