#include "tilec/Support/Arena.h"

#include "tilec/Support/Bits.h"
#include "tilec/Support/Text.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { ChunkBytes = 64 * 1024 };

struct ArenaChunk {
  struct ArenaChunk *previous;
  alignas(max_align_t) char data[];
};

static char *addChunk(Arena *arena, size_t bytes) {
  struct ArenaChunk *chunk = calloc(1, sizeof(*chunk) + bytes);
  if (!chunk)
    abort();
  chunk->previous = arena->chunks;
  arena->chunks = chunk;
  return chunk->data;
}

void *arenaAlloc(Arena *arena, size_t bytes) {
  bytes = roundUp(maxInt(bytes, 1), alignof(max_align_t));
  if (bytes > ChunkBytes / 4)
    return addChunk(arena, bytes);
  if (!arena->next || (size_t)(arena->end - arena->next) < bytes) {
    arena->next = addChunk(arena, ChunkBytes);
    arena->end = arena->next + ChunkBytes;
  }
  arena->next += bytes;
  return arena->next - bytes;
}

void arenaFree(Arena *arena) {
  while (arena->chunks) {
    struct ArenaChunk *previous = arena->chunks->previous;
    free(arena->chunks);
    arena->chunks = previous;
  }
  *arena = (Arena){0};
}

char *arenaString(Arena *arena, const char *data, size_t length) {
  char *copy = arenaAlloc(arena, length + 1);
  if (length)
    memcpy(copy, data, length);
  return copy;
}

char *arenaFormat(Arena *arena, const char *format, ...) {
  Text text = {0};
  va_list arguments;
  va_start(arguments, format);
  textFormatList(&text, format, arguments);
  va_end(arguments);
  return textToArena(&text, arena);
}

void *arenaReserve(Arena *arena, void *items, intptr_t count,
                   intptr_t *capacity, size_t itemBytes) {
  if (items && count < *capacity)
    return items;
  *capacity = maxInt(2 * count, 4);
  void *moved = arenaAlloc(arena, *capacity * itemBytes);
  if (items)
    memcpy(moved, items, count * itemBytes);
  return moved;
}
