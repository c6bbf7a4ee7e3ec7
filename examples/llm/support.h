// support.h: failing with a message, lists of tokens, and JSON.
#ifndef LLM_SUPPORT_H
#define LLM_SUPPORT_H

#include <jansson.h>
#include <tilec.h>

// Prints "error: ..." and exits.
__attribute__((format(printf, 1, 2))) _Noreturn void die(const char *format,
                                                         ...);
void must(TilecStatus status);

// Like realloc, for `count` items, but it never fails.
void *resize(void *memory, size_t count, size_t bytes);

// The caller frees it.
__attribute__((format(printf, 1, 2))) char *formatted(const char *format, ...);

typedef struct {
  int32_t *at;
  int64_t count;
} Tokens;

void pushToken(Tokens *tokens, int32_t token);

// Null if the file is absent and optional.
json_t *readJson(const char *folder, const char *name, bool isOptional);

// Whether the member is that string.
bool memberIs(const json_t *object, const char *key, const char *value);

// Null for a member that is absent, or is JSON's null.
json_t *member(const json_t *object, const char *key);

#endif
