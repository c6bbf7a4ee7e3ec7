// Digest.h: BLAKE3 hashes of sequences of fields.
#ifndef TILEC_LIBRARY_DIGEST_H
#define TILEC_LIBRARY_DIGEST_H

#include "llvm-c/blake3.h"

#include <stdbool.h>
#include <string.h>

typedef struct {
  uint8_t bytes[32];
} Digest;

typedef llvm_blake3_hasher Hasher;

static inline void startHash(Hasher *hasher) {
  llvm_blake3_hasher_init(hasher);
}

// The length goes first, so that no two sequences run together.
static inline void hashField(Hasher *hasher, const void *data, size_t bytes) {
  uint64_t length = bytes;
  llvm_blake3_hasher_update(hasher, &length, sizeof(length));
  llvm_blake3_hasher_update(hasher, data, bytes);
}

// Null differs from "".
static inline void hashString(Hasher *hasher, const char *string) {
  hashField(hasher, string, string ? strlen(string) + 1 : 0);
}

static inline Digest finishHash(const Hasher *hasher) {
  Digest digest;
  llvm_blake3_hasher_finalize(hasher, digest.bytes, sizeof(digest.bytes));
  return digest;
}

static inline bool sameDigest(Digest a, Digest b) {
  return memcmp(a.bytes, b.bytes, sizeof(a.bytes)) == 0;
}

#endif
