#include "Interner.h"

#include <string.h>

struct InternEntry {
  const char *data;
  uint32_t length, hash;
};

static uint32_t hashBytes(const unsigned char *data, size_t length) {
  uint64_t hash = 0xCBF29CE484222325u; // FNV-1a.
  for (size_t i = 0; i < length; i++)
    hash = (hash ^ data[i]) * 0x100000001B3u;
  return hash ^ (hash >> 32);
}

// The entry equal to `key`, or the empty one where it belongs.
static struct InternEntry *findEntry(const Interner *interner,
                                     struct InternEntry key) {
  for (size_t slot = key.hash;; slot++) {
    struct InternEntry *entry =
        &interner->entries[slot & (interner->capacity - 1)];
    if (!entry->data ||
        (entry->hash == key.hash && entry->length == key.length &&
         !memcmp(entry->data, key.data, key.length)))
      return entry;
  }
}

static void grow(Interner *interner) {
  Interner old = *interner;
  interner->capacity = old.capacity ? 2 * old.capacity : 512;
  interner->entries =
      ARENA_ARRAY(old.arena, struct InternEntry, interner->capacity);
  for (size_t i = 0; i < old.capacity; i++)
    if (old.entries[i].data)
      *findEntry(interner, old.entries[i]) = old.entries[i];
}

const void *internBytes(Interner *interner, const void *data, size_t length) {
  if (2 * interner->count >= interner->capacity)
    grow(interner);
  struct InternEntry key = {data, length, hashBytes(data, length)};
  struct InternEntry *entry = findEntry(interner, key);
  if (!entry->data) {
    key.data = arenaString(interner->arena, data, length);
    *entry = key;
    interner->count++;
  }
  return entry->data;
}

Name internName(Interner *interner, const char *text) {
  return internBytes(interner, text, strlen(text));
}
