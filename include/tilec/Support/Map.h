// Map.h: a hash map from one address to another, held in an arena.
#ifndef TILEC_SUPPORT_MAP_H
#define TILEC_SUPPORT_MAP_H

#include "tilec/Support/Arena.h"

// Make one with `Map map = {arena}`. Keys are never null.
typedef struct {
  Arena *arena;
  struct MapEntry *entries;
  size_t count, capacity;
} Map;

// Returns null for a key that has no entry.
void *mapGet(const Map *map, const void *key);
void mapSet(Map *map, const void *key, const void *value);

#endif
