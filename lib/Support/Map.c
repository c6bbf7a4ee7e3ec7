#include "tilec/Support/Map.h"

#include <assert.h>

struct MapEntry {
  const void *key, *value;
};

// The key's entry, or the empty one where it belongs.
static struct MapEntry *findEntry(const Map *map, const void *key) {
  size_t slot = (uint64_t)(uintptr_t)key * 0x9E3779B97F4A7C15u >> 32;
  for (;; slot++) {
    struct MapEntry *entry = &map->entries[slot & (map->capacity - 1)];
    if (!entry->key || entry->key == key)
      return entry;
  }
}

static void grow(Map *map) {
  Map old = *map;
  map->capacity = old.capacity ? 2 * old.capacity : 16;
  map->entries = ARENA_ARRAY(map->arena, struct MapEntry, map->capacity);
  for (size_t i = 0; i < old.capacity; i++)
    if (old.entries[i].key)
      *findEntry(map, old.entries[i].key) = old.entries[i];
}

void *mapGet(const Map *map, const void *key) {
  return key && map->count ? (void *)findEntry(map, key)->value : NULL;
}

void mapSet(Map *map, const void *key, const void *value) {
  assert(key);
  if (2 * map->count >= map->capacity)
    grow(map);
  struct MapEntry *entry = findEntry(map, key);
  map->count += !entry->key;
  *entry = (struct MapEntry){key, value};
}
