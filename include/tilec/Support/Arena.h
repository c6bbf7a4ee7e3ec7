// Arena.h: zeroed memory that is freed all at once, and arrays that grow in it.
#ifndef TILEC_SUPPORT_ARENA_H
#define TILEC_SUPPORT_ARENA_H

#include <stddef.h>
#include <stdint.h>

#define PRINTF_LIKE(formatIndex)                                               \
  __attribute__((format(printf, formatIndex, (formatIndex) + 1)))
#define COUNT_OF(array) ((intptr_t)(sizeof(array) / sizeof((array)[0])))

// A zeroed Arena is empty and ready. Like MLIR's own allocator it aborts when
// the system has no memory, so check sizes that come from input first.
typedef struct {
  struct ArenaChunk *chunks;
  char *next, *end;
} Arena;

__attribute__((returns_nonnull)) void *arenaAlloc(Arena *arena, size_t bytes);
void arenaFree(Arena *arena);

// Both return a terminated string.
char *arenaString(Arena *arena, const char *data, size_t length);
char *arenaFormat(Arena *arena, const char *format, ...) PRINTF_LIKE(2);

#define ARENA_ARRAY(arena, Type, count)                                        \
  ((Type *)arenaAlloc(arena, sizeof(Type) * (size_t)(count)))
#define ARENA_NEW(arena, Type) ARENA_ARRAY(arena, Type, 1)

// A growing array; a zeroed one is empty. Pushing may move the elements.
#define VEC(Type)                                                              \
  struct {                                                                     \
    __typeof__(Type) *at;                                                      \
    intptr_t count, capacity;                                                  \
  }

#define VEC_PUSH(arena, vec, ...)                                              \
  do {                                                                         \
    __typeof__(*(vec).at) pushed = __VA_ARGS__;                                \
    (vec).at = arenaReserve(arena, (vec).at, (vec).count, &(vec).capacity,     \
                            sizeof(pushed));                                   \
    (vec).at[(vec).count++] = pushed;                                          \
  } while (0)

// Points `item` at each element of anything that has `at` and `count`.
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator.
#define FOR_EACH(item, vec)                                                    \
  for (__typeof__((vec).at + 0) item = (vec).at;                               \
       item && item < (vec).at + (vec).count; item++)
// NOLINTEND(bugprone-macro-parentheses)

// Returns `items`, moved if needed so that one more fits.
__attribute__((returns_nonnull)) void *arenaReserve(Arena *arena, void *items,
                                                    intptr_t count,
                                                    intptr_t *capacity,
                                                    size_t itemBytes);

#endif
