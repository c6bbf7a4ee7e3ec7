// Hash.h: the 64-bit FNV-1a hash. Files store it, so it must not change.
#ifndef TILEC_SUPPORT_HASH_H
#define TILEC_SUPPORT_HASH_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t hashBytes(const void *data, size_t length) {
  uint64_t hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < length; i++)
    hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001b3;
  return hash;
}

#endif
