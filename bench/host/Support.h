// Support.h: what the runtime's benchmarks share.
#ifndef TILEC_BENCH_SUPPORT_H
#define TILEC_BENCH_SUPPORT_H

#include <tilec_driver.h>

// Each ends the program on a failure.
_Noreturn void fail(const char *cause);
void must(TilecStatus status);
void mustBeZero(int result, const char *call);
void *openLibrary(const char *name);
void *symbolOf(void *library, const char *name);

// Calls a library's function that returns 0 for success.
#define CALL(library, name, params, ...)                                       \
  mustBeZero(((int(*) params)symbolOf(library, #name))(__VA_ARGS__), #name)

// Makes the first GPU's primary context current, prints the GPU's name and
// returns libcuda.
void *useGpu(void);

// The same, unless the one argument is --no-gpu. That installs a driver whose
// calls do nothing, leaving the runtime's own time, and gives null.
void *useDriver(int argc, char **argv);

double secondsNow(void);

// It sorts the samples.
double median(double *samples, int count);

#endif
