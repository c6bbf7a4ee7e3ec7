// Cuda.h: the functions of CUDA that the runtime's table lacks.
#ifndef TILEC_TEST_CUDA_H
#define TILEC_TEST_CUDA_H

#include "Check.h"

#include <dlfcn.h>
#include <tilec_driver.h>

static void *cuda, *cudart;

// It is loaded only if the runtime opened it, so not on the simulator.
static inline bool findCuda(void) {
  return (cuda = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
}

static inline void *symbol(const char *name) {
  void *function = dlsym(strncmp(name, "cuda", 4) ? cuda : cudart, name);
  CHECK(function != NULL);
  return function;
}

#define CUDA(name, params, ...)                                                \
  CHECK(((int(*) params)symbol(#name))(__VA_ARGS__) == 0)

static inline TilecCuContext enterNewContext(void) {
  TilecCuContext context;
  CUDA(cuCtxCreate_v2, (TilecCuContext *, unsigned, int), &context, 0, 0);
  return context;
}

#endif
