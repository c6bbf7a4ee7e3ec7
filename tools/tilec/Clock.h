// Clock.h: the host's time, in seconds.
#ifndef TILEC_TOOL_CLOCK_H
#define TILEC_TOOL_CLOCK_H

#include <time.h>

static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

// For less than a second.
static inline void rest(double seconds) {
  nanosleep(&(struct timespec){0, (long)(seconds * 1e9)}, NULL);
}

#endif
