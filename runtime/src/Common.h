// Common.h: failing with a message, locks, and memory that is freed at once.
#ifndef TILEC_RUNTIME_COMMON_H
#define TILEC_RUNTIME_COMMON_H

#include "tilec.h"

// Hidden visibility does nothing in a static library, so a function shared
// between the runtime's files gets a link name that no program will use.
#define PRIVATE(name) __asm__("tilec_private_" #name)

// Marks what no launch waits for, which is then built for size.
#define COLD __attribute__((cold))

#define MESSAGE_FORMAT(index)                                                  \
  __attribute__((cold, format(printf, index, (index) + 1)))

#define TRY(call)                                                              \
  do {                                                                         \
    TilecStatus tried = (call);                                                \
    if (tried != TILEC_OK)                                                     \
      return tried;                                                            \
  } while (0)

// Each edits this thread's message.
MESSAGE_FORMAT(1) void setMessage(const char *format, ...) PRIVATE(setMessage);
MESSAGE_FORMAT(1)
void appendMessage(const char *format, ...) PRIVATE(appendMessage);
void prefixMessage(const char *subject) PRIVATE(prefixMessage);

#define FAIL(status, ...) (setMessage(__VA_ARGS__), (status))
#define FAIL_NO_MEMORY() FAIL(TILEC_ERROR_MEMORY, "out of host memory")

// Refuses a null parameter of the public function that it stands in.
#define REQUIRE(pointer)                                                       \
  do {                                                                         \
    if (!(pointer))                                                            \
      return failForNull(__func__, #pointer);                                  \
  } while (0)
COLD TilecStatus failForNull(const char *function, const char *parameter)
    PRIVATE(failForNull);

// Passes `status` on, with "subject: " before its message if it is a failure.
static inline TilecStatus about(const char *subject, TilecStatus status) {
  if (status != TILEC_OK)
    prefixMessage(subject);
  return status;
}

// Sleeps if the word has this value, until it is woken or for no reason.
void sleepWhile(_Atomic unsigned *word, unsigned value) PRIVATE(sleepWhile);
void wakeSleepers(_Atomic unsigned *word) PRIVATE(wakeSleepers);

// A lock that a forked child finds free, for work that can simply start again.
// A zeroed one is ready.
typedef struct {
  _Atomic unsigned holder; // The id of a process.
} ProcessLock;

void lockProcess(ProcessLock *lock) PRIVATE(lockProcess);
void unlockProcess(ProcessLock *lock) PRIVATE(unlockProcess);

// A zeroed Region is empty and ready.
typedef struct {
  struct Chunk *chunks;
  char *next;
  size_t left;
} Region;

// Zeroed and aligned to 16 bytes; null when the host has no memory.
void *regionAlloc(Region *region, size_t bytes) PRIVATE(regionAlloc);
void regionFree(Region *region) PRIVATE(regionFree);

#endif
