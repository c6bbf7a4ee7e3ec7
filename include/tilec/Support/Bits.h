// Bits.h: small integer arithmetic.
#ifndef TILEC_SUPPORT_BITS_H
#define TILEC_SUPPORT_BITS_H

#include <stdbool.h>
#include <stdint.h>

static inline int64_t minInt(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t maxInt(int64_t a, int64_t b) { return a > b ? a : b; }
static inline bool isPowerOfTwo(int64_t n) { return n > 0 && !(n & (n - 1)); }

// These take positive numbers.
static inline int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t roundUp(int64_t a, int64_t b) {
  return ceilDiv(a, b) * b;
}
static inline int floorLog2(uint64_t n) { return 63 - __builtin_clzll(n); }
static inline int64_t ceilPowerOfTwo(int64_t n) {
  return n <= 1 ? 1 : (int64_t)2 << floorLog2(n - 1);
}

static inline int countBits(uint64_t bits) {
  return __builtin_popcountll(bits);
}
static inline uint64_t lowestBit(uint64_t bits) { return bits & -bits; }

// Packs the bits that `mask` selects into the low end.
static inline uint32_t gatherBits(uint32_t bits, uint32_t mask) {
  uint32_t packed = 0;
  for (int i = 0; mask; mask &= mask - 1, i++)
    packed |= (uint32_t)((bits & lowestBit(mask)) != 0) << i;
  return packed;
}

// The reverse: deals the low bits out to the places that `mask` selects.
static inline uint32_t spreadBits(uint32_t packed, uint32_t mask) {
  uint32_t bits = 0;
  for (; mask; mask &= mask - 1, packed >>= 1)
    bits |= packed & 1 ? lowestBit(mask) : 0;
  return bits;
}

#endif
