// Check.h: assertions for the runtime's tests. The first failure ends the test.
#ifndef TILEC_TEST_CHECK_H
#define TILEC_TEST_CHECK_H

#include <tilec.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_SKIPPED = 77 };

static inline void check(bool holds, const char *file, int line,
                         const char *text) {
  if (holds)
    return;
  fprintf(stderr, "%s:%d: failed: %s\nlatest message: %s\n", file, line, text,
          tilecErrorMessage());
  exit(1);
}

#define CHECK(...) check(__VA_ARGS__, __FILE__, __LINE__, #__VA_ARGS__)
#define CHECK_OK(...) CHECK((__VA_ARGS__) == TILEC_OK)
#define CHECK_TEXT(a, b) CHECK(strcmp(a, b) == 0)

// The call fails with TILEC_ERROR_`kind` and a message that contains `part`.
#define CHECK_FAILS(kind, part, ...)                                           \
  CHECK((__VA_ARGS__) == TILEC_ERROR_##kind &&                                 \
        strstr(tilecErrorMessage(), part))

static inline uint64_t nextRandom(uint64_t *state) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return *state >> 32;
}

#endif
