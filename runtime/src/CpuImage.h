// CpuImage.h: the layout of an image for a CPU, and how its code is called.
// The compiler's writer shares it.
//
// The compiler links the image, so it has no relocations and no writable data.
// To load it, copy it to the start of fresh pages, make them read-only and
// executable, and clear the instruction cache. Numbers are little-endian, and
// offsets count from the start of the image.
#ifndef TILEC_RUNTIME_CPUIMAGE_H
#define TILEC_RUNTIME_CPUIMAGE_H

#include <stdint.h>

#define CPU_IMAGE_MAGIC "\x89TCPU\r\n\x1a"

enum { CPU_ALIGNMENT = 64 }; // Of a workspace, and of what `reserve` gives.

// A CpuSymbol follows it for each entry, and then one for each import. An
// import is a function of the C math library. Most images have none.
typedef struct {
  char magic[8];
  uint32_t entryCount, importCount;
  uint64_t bytes; // Of the whole image.
} CpuImageHeader;

typedef struct {
  uint32_t name; // The offset of a zero-terminated string.
  uint32_t code; // The offset of an entry's code; 0 for an import.
} CpuSymbol;

// What one thread gives an entry.
typedef struct CpuCall CpuCall;
struct CpuCall {
  const uint64_t *args; // A word for each `arg` line, in its low bytes.
  void *const *imports; // In the image's order.
  void *workspace; // The launch's `workspace` bytes, for this thread alone.
  // Not 0 only if this same launch was the last to use the workspace and the
  // reserved buffers. What they hold is then used again.
  int64_t isResumed;
  // Gives the thread's buffer of that number (small, from 0), with room for so
  // many bytes, even 0; or null if memory ran out, and the entry then fails. A
  // buffer keeps its address and contents unless it has to grow.
  void *(*reserve)(CpuCall *call, int64_t number, int64_t bytes);
  // A format is printf's, with only %%, %lld, %llu, %0Nllx and %f. Each takes
  // one word: an integer, or the bits of a double.
  void (*print)(CpuCall *call, const char *format, const uint64_t *words);
  // Gives the message of a failed assertion, and the entry then fails.
  void (*fail)(CpuCall *call, const char *format, const uint64_t *words);
  // Each trip of a `while` reads it, and the entry fails unless it is 0.
  const volatile int *stop;
};

// Runs the blocks from `first` up to `end`, in order, and returns 0; or stops
// and returns 1 when it fails. Neighbouring blocks share work, so long ranges
// are faster. A block may wait for an earlier one, so ranges must start in
// order. It needs the default floating-point environment and 64 KB of stack.
typedef int32_t CpuEntry(CpuCall *call, int64_t first, int64_t end);

#endif
