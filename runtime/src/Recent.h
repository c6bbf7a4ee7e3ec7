// Recent.h: each kernel's recent launches, kept ready to be queued again.
//
// Checks, guards and tensor maps depend on the arguments alone, and programs
// repeat their calls. So a call whose arguments equal a remembered one's, word
// for word, skips them all. A thread that finds a memo in use does without it.
#ifndef TILEC_RUNTIME_RECENT_H
#define TILEC_RUNTIME_RECENT_H

#include "Dispatch.h"

#include <stdatomic.h>

enum { MAX_KEY_WORDS = MAX_PARAMS * (2 + 2 * TILEC_MAX_RANK) + 1 };

#define KEY_MULTIPLIER 0x9E3779B97F4A7C15u

// A call's arguments as they were given.
typedef struct {
  uint64_t hash;
  size_t count; // 0 if the call cannot be remembered.
  uint64_t words[MAX_KEY_WORDS];
} Key;

typedef struct {
  atomic_bool isTaken;
  const Instance *instance; // Null if it holds no launch.
  void *space;              // For prepareLaunch, or a graph's Replay.
  Prepared prepared;
  size_t count;
  uint64_t words[];
} Memo;

// Gives each kernel room for its memos, if it has none. Call it while loading.
COLD TilecStatus reserveRecent(TilecModule *module) PRIVATE(reserveRecent);

// The arguments need not be valid.
void makeKey(Key *key, const Kernel *kernel, Arguments args) PRIVATE(makeKey);

// A key has room for one more word.
static inline void addToKey(Key *key, uint64_t word) {
  if (!key->count)
    return;
  key->words[key->count++] = word;
  key->hash += word * KEY_MULTIPLIER;
}

// Each gives the caller a memo to itself until it is released, or null: the one
// that holds this call, or one emptied for it.
Memo *takeMemo(const Kernel *kernel, const Key *key) PRIVATE(takeMemo);
Memo *takeOldestMemo(const Kernel *kernel, const Key *key)
    PRIVATE(takeOldestMemo);

// Any of the kernel's memos, whether taken or not; null past the last.
Memo *memoAt(const Kernel *kernel, size_t index) PRIVATE(memoAt);

static inline void releaseMemo(Memo *memo) {
  atomic_store_explicit(&memo->isTaken, false, memory_order_release);
}

#endif
