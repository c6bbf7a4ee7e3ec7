// Call.h: a kernel's arguments, made from the command line.
#ifndef TILEC_TOOL_CALL_H
#define TILEC_TOOL_CALL_H

#include "Buffer.h"
#include "CommandLine.h"
#include "tilec/Npy/Npy.h"

typedef struct Argument {
  const TilecParam *param;
  const char *given; // The text after `NAME=`, if any.
  Text file;         // Holds the bytes of `array`.
  NpyArray array;
  Buffer *buffer; // Null for a scalar. `y=@x` gives y the buffer of x.

  // What a launch reads, by the parameter's kind.
  TilecView view; // A pointer's is its buffer.
  uint64_t scalar;
} Argument;

typedef struct {
  Arena *arena;
  const TilecKernel *kernel;
  VEC(Argument) arguments;
  VEC(Buffer) buffers;
  int64_t *dimensions;
  void **pointers; // To each argument, as tilecLaunchBounded takes them.
  bool isSketch;
} Call;

// Reads the files and fills the buffers. Free the call even after a failure.
bool makeCall(Arena *arena, const TilecKernel *kernel, const CommandLine *line,
              Call *call);
// Fills the buffer's Expected snapshot from a .npy file of its shape.
bool readExpected(Call *call, Buffer *buffer, const char *path);
void freeCall(Call *call);

// The same with made-up addresses and no memory, for guards to judge.
bool sketchCall(Arena *arena, const TilecKernel *kernel,
                const CommandLine *line, Call *call);
// A parameter of a sketch that makeCall would need a file for, or null.
const char *missingData(const Call *call);

// The sizes of the kernel's dimensions in such a call; null after an error.
const int64_t *findDimensions(Arena *arena, const TilecKernel *kernel,
                              Settings values);

// Each buffer once if it is read, and once if it is written.
double accessedBytes(const Call *call);

// Points the arguments that use the buffer at a copy of it in `memory`.
void bindBuffer(Call *call, const Buffer *buffer, void *memory);

// The buffer of the view or pointer that `option` names; null after an error.
Buffer *findBuffer(Call *call, const char *option, const char *name);

static inline const void *const *launchArguments(const Call *call) {
  return (const void *const *)call->pointers;
}

#endif
