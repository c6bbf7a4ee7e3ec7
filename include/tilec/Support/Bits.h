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

#endif
