// Interner.h: one copy of each string or struct, so that addresses compare.
#ifndef TILEC_FRONTEND_INTERNER_H
#define TILEC_FRONTEND_INTERNER_H

#include "tilec/Support/Arena.h"

// Make one with `Interner interner = {arena}`.
typedef struct {
  Arena *arena;
  struct InternEntry *entries;
  size_t count, capacity;
} Interner;

// An interned, terminated string.
typedef const char *Name;

// The copy is followed by a zero byte. A struct must have no padding.
const void *internBytes(Interner *interner, const void *data, size_t length);
Name internName(Interner *interner, const char *text);

#endif
