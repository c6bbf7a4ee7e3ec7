// Cache.h: a folder of results, bounded in size, that any number of processes
// share. docs/internals/formats.md defines its files.
#ifndef TILEC_LIBRARY_CACHE_H
#define TILEC_LIBRARY_CACHE_H

#include "Digest.h"
#include "tilec/Support/Text.h"

typedef enum { PartCode, PartMessages, PartImports, PartCount } CachePart;

typedef struct {
  Text parts[PartCount];
} CacheEntry;

void freeCacheEntry(CacheEntry *entry);

// Fills a zeroed entry. One that is missing, damaged or of another version
// gives false.
bool readCacheEntry(const char *folder, Digest key, CacheEntry *entry);

// Makes the folder if need be, and removes the entries that were used longest
// ago to stay within `limit` bytes. A failure appends its cause to `error`.
bool writeCacheEntry(const char *folder, uint64_t limit, Digest key,
                     const CacheEntry *entry, Text *error);

#endif
