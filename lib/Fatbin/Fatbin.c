// Fatbin.c: the headers are those that the toolkit's `fatbinary` writes, which
// a test compares. That tool is missing where ptxas comes from a wheel.

#include "tilec/Fatbin/Fatbin.h"

#include "tilec/Support/Bits.h"

#include <elf.h>
#include <lz4hc.h>
#include <string.h>

static const char magic[] = "\x50\xed\x55\xba";

typedef struct {
  char magic[4];
  uint16_t version, headerBytes;
  uint64_t bytes; // Of the entries that follow.
} FileHeader;

typedef struct {
  uint16_t kind, version;
  uint32_t headerBytes;
  uint64_t paddedBytes;
  uint32_t compressedBytes;
  uint32_t noteOffset; // Of a Note; or 0.
  uint16_t minor, major;
  uint32_t capability;
  uint64_t name, flags, key, plainBytes;
} EntryHeader;

// PTX's options for the driver's assembler, or what a cubin says of the GPUs
// that it suits.
typedef struct {
  uint32_t offset, bytes;
} Note;

enum { KindPtx = 1, KindCubin = 2, Alignment = 8 };
enum {
  Is64Bit = 1 << 0,
  IsForLinux = 1 << 4,
  IsLz4 = 1 << 13,
  IsSpecific = 1 << 20,
  HasCompatibility = 1 << 24,
};
enum { FirstWithCompatibility = 100 };

static Elf64_Shdr sectionAt(const Text *cubin, const Elf64_Ehdr *header,
                            size_t index) {
  Elf64_Shdr section = {0};
  uint64_t offset = header->e_shoff + index * sizeof section;
  if (offset + sizeof section <= cubin->length)
    memcpy(&section, cubin->data + offset, sizeof section);
  bool isInside = section.sh_offset + section.sh_size <= cubin->length;
  return isInside ? section : (Elf64_Shdr){0};
}

// An empty one if the cubin has none of that name.
static Elf64_Shdr findSection(const Text *cubin, const char *name) {
  Elf64_Ehdr header = {0};
  if (cubin->length >= sizeof header)
    memcpy(&header, cubin->data, sizeof header);
  Elf64_Shdr names = sectionAt(cubin, &header, header.e_shstrndx);
  for (size_t i = 0; i < header.e_shnum; i++) {
    Elf64_Shdr section = sectionAt(cubin, &header, i);
    if (section.sh_name < names.sh_size &&
        !strcmp(cubin->data + names.sh_offset + section.sh_name, name))
      return section;
  }
  return (Elf64_Shdr){0};
}

void clearPtxInCubin(Text *cubin) {
  Elf64_Shdr section = findSection(cubin, ".nv_debug_ptx_txt");
  memset(cubin->data + section.sh_offset, 0, section.sh_size);
}

static void appendPadded(Text *text, const void *data, size_t bytes) {
  textAppend(text, data, bytes);
  textAppend(text, (char[Alignment]){0}, -text->length % Alignment);
}

static void appendNote(Text *notes, const char *data, size_t bytes) {
  Note note = {sizeof(EntryHeader) + sizeof(Note), bytes};
  textAppend(notes, &note, sizeof note);
  textAppend(notes, "", 1);
  appendPadded(notes, data, bytes);
}

void appendFatbin(Text *fatbin, const Text *code, FatbinTarget target) {
  bool isPtx = target.ptxVersion;
  EntryHeader entry = {
      isPtx ? KindPtx : KindCubin,
      0x101,
      .minor = target.ptxVersion % 10,
      .major = isPtx ? target.ptxVersion / 10 : 1,
      .capability = target.capability,
      .flags = Is64Bit | IsForLinux | IsLz4 | target.isSpecific * IsSpecific,
      .plainBytes = code->length + isPtx}; // PTX keeps its zero.
  if (!isPtx && code->length > EI_ABIVERSION)
    entry.minor = (uint8_t)code->data[EI_ABIVERSION];
  Text notes = {0};
  Elf64_Shdr suits = isPtx ? (Elf64_Shdr){0} : findSection(code, ".nv.compat");
  if (isPtx) {
    appendNote(&notes, "", 0);
  } else if (suits.sh_size && target.capability >= FirstWithCompatibility) {
    appendNote(&notes, code->data + suits.sh_offset, suits.sh_size);
    entry.flags |= HasCompatibility;
  }
  entry.noteOffset = notes.length ? sizeof entry : 0;
  entry.headerBytes = sizeof entry + notes.length;

  enum { Level = 6 }; // Higher ones take far longer, and save little.
  Arena arena = {0};
  int room = LZ4_compressBound((int)entry.plainBytes);
  char *packed = ARENA_ARRAY(&arena, char, room);
  entry.compressedBytes =
      LZ4_compress_HC(code->data, packed, (int)entry.plainBytes, room, Level);
  entry.paddedBytes = roundUp(entry.compressedBytes, Alignment);
  FileHeader file = {.version = 1,
                     .headerBytes = sizeof file,
                     .bytes = entry.headerBytes + entry.paddedBytes};
  memcpy(file.magic, magic, sizeof file.magic);
  textAppend(fatbin, &file, sizeof file);
  textAppend(fatbin, &entry, sizeof entry);
  textAppend(fatbin, notes.data, notes.length);
  appendPadded(fatbin, packed, entry.compressedBytes);
  textFree(&notes);
  arenaFree(&arena);
}

bool isFatbin(const void *code) { return !strncmp(code, magic, strlen(magic)); }

bool readFatbin(const void *fatbin, Text *code) {
  enum { MostRatio = 255 }; // That LZ4 can reach.
  FileHeader file;
  EntryHeader entry;
  const char *start = (const char *)fatbin + sizeof file;
  memcpy(&file, fatbin, sizeof file);
  if (file.bytes < sizeof entry)
    return false;
  memcpy(&entry, start, sizeof entry);
  if (!(entry.flags & IsLz4) || entry.plainBytes > LZ4_MAX_INPUT_SIZE ||
      entry.plainBytes / MostRatio > entry.compressedBytes ||
      (uint64_t)entry.headerBytes + entry.compressedBytes > file.bytes)
    return false;
  Arena arena = {0};
  int bytes = (int)entry.plainBytes;
  char *plain = ARENA_ARRAY(&arena, char, bytes);
  bool ok = LZ4_decompress_safe(start + entry.headerBytes, plain,
                                (int)entry.compressedBytes, bytes) == bytes;
  if (ok)
    textAppend(code, plain, bytes);
  arenaFree(&arena);
  return ok;
}
