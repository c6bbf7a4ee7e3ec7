// Stop.h: a flag by which another thread, or a signal handler, ends a long run.
#ifndef TILEC_SUPPORT_STOP_H
#define TILEC_SUPPORT_STOP_H

#include <stdbool.h>

// It is a plain int, since a caller in C99 or Python sets it. Null never stops.
typedef const volatile int *StopFlag;

static inline bool mustStop(StopFlag flag) {
  return flag && __atomic_load_n(flag, __ATOMIC_RELAXED);
}

#endif
