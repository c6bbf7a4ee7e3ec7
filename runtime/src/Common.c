// Common.c: each thread's message, locks, and regions.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): syscall.
#include "Common.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Thread_local char message[2048];

const char *tilecErrorMessage(void) { return message; }

void setMessage(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
}

void appendMessage(const char *format, ...) {
  size_t used = strlen(message);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message + used, sizeof message - used, format, arguments);
  va_end(arguments);
}

void prefixMessage(const char *subject) {
  char cause[sizeof message];
  memcpy(cause, message, sizeof message);
  // A long subject must not push the cause out.
  setMessage("%.512s: %s", subject, cause);
}

TilecStatus failForNull(const char *function, const char *parameter) {
  return FAIL(TILEC_ERROR_ARGUMENT, "%s: '%s' is null", function, parameter);
}

void sleepWhile(_Atomic unsigned *word, unsigned value) {
  syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

void wakeSleepers(_Atomic unsigned *word) {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void lockProcess(ProcessLock *lock) {
  unsigned self = (unsigned)getpid();
  while (atomic_exchange(&lock->holder, self) == self)
    sleepWhile(&lock->holder, self);
}

void unlockProcess(ProcessLock *lock) {
  lock->holder = 0;
  wakeSleepers(&lock->holder);
}

typedef struct Chunk {
  struct Chunk *next;
  _Alignas(16) char data[];
} Chunk;

enum { CHUNK_BYTES = 8192 };

void *regionAlloc(Region *region, size_t bytes) {
  if (bytes > SIZE_MAX / 2)
    return NULL;
  bytes = (bytes + 15) & ~(size_t)15;
  if (!region->chunks || bytes > region->left) {
    size_t capacity = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
    Chunk *chunk = calloc(1, sizeof(Chunk) + capacity);
    if (!chunk)
      return NULL;
    chunk->next = region->chunks;
    *region = (Region){chunk, chunk->data, capacity};
  }
  void *memory = region->next;
  region->next += bytes;
  region->left -= bytes;
  return memory;
}

void regionFree(Region *region) {
  for (Chunk *chunk = region->chunks, *next; chunk; chunk = next) {
    next = chunk->next;
    free(chunk);
  }
  *region = (Region){0};
}
