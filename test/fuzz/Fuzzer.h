// Fuzzer.h: libFuzzer's entry point. A target aborts when a promise is broken.
#ifndef TILEC_TEST_FUZZER_H
#define TILEC_TEST_FUZZER_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(int holds, const char *promise) {
  if (holds)
    return;
  fprintf(stderr, "broken promise: %s\n", promise);
  abort();
}

#endif
