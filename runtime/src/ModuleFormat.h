// ModuleFormat.h: the layout of a .tmod, shared with the compiler's writer.
//
// A header, a table of images, then their code and descriptions. Numbers are
// little-endian, and offsets count from the start of the file.
#ifndef TILEC_RUNTIME_MODULEFORMAT_H
#define TILEC_RUNTIME_MODULEFORMAT_H

#include <stddef.h>
#include <stdint.h>

#define MODULE_MAGIC "\x89TMOD\r\n\x1a"

enum { MODULE_VERSION = 2, MODULE_MAX_IMAGES = 64, MODULE_ALIGNMENT = 16 };
enum { LAUNCH_DESCRIPTION_VERSION = 2 };
enum { IMAGE_CUBIN = 0, IMAGE_PTX = 1, IMAGE_CPU = 3 };

typedef struct {
  char magic[8];
  uint32_t version;
  uint32_t checksum; // Of everything after this field.
  uint64_t bytes;    // Of the whole file.
  uint64_t imageCount;
} ModuleHeader;

// Starts at a multiple of MODULE_ALIGNMENT; a zero follows its `bytes`.
typedef struct {
  uint64_t offset, bytes;
} ModuleSpan;

typedef struct {
  char target[16]; // Padded with zeros.
  uint32_t kind;
  uint16_t isCompressed; // The code is in a fat binary.
  uint16_t release;      // 128 if it needs a driver for CUDA 12.8; or 0.
  ModuleSpan code, description;
} ImageHeader;

// The CRC-32 of zlib and PNG. `bytes` is the size of the whole file.
static inline uint32_t moduleChecksum(const void *file, size_t bytes) {
  uint32_t table[256];
  for (uint32_t i = 0; i < 256; i++) {
    table[i] = i;
    for (int bit = 0; bit < 8; bit++)
      table[i] = (table[i] >> 1) ^ (table[i] & 1 ? 0xedb88320 : 0);
  }
  uint32_t crc = UINT32_MAX;
  for (size_t i = offsetof(ModuleHeader, bytes); i < bytes; i++)
    crc = (crc >> 8) ^ table[(crc ^ ((const uint8_t *)file)[i]) & 0xff];
  return ~crc;
}

#endif
