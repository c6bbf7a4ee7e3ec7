// TuningFile.h: the text file of tuned settings; docs/internals/formats.md
// defines it.
//
// Results live in the given arena. Failures append their cause to `error`.
#ifndef TILEC_TUNING_TUNING_FILE_H
#define TILEC_TUNING_TUNING_FILE_H

#include "tilec/Support/Text.h"

#include <stdbool.h>

typedef VEC(const char *) Assignments; // Each is NAME=VALUE.

typedef struct {
  const char *dimension;
  int64_t least, most;
} SizeRange;
typedef VEC(SizeRange) SizeRanges;

typedef struct {
  // What it applies to.
  const char *kernel, *target;
  uint64_t source;         // See fingerprintSource.
  const char *signature;   // Of a Triton kernel or a graph's callee; or null.
  Assignments definitions; // The user's -D.
  SizeRanges sizes;

  Assignments constants, switches;
  const char *note;

  // Of an entry that was read: its place, the comments above it, and its lines.
  int line;
  const char *preface, *text;
} TuningEntry;

typedef struct {
  VEC(TuningEntry) entries;
  const char *tail; // What follows the last entry.
} TuningFile;

bool readTuningFile(Arena *arena, const char *path, TuningFile *file,
                    Text *error);

// Puts `entry` in place of the one for the same calls, or with `isWanted` false
// only removes that. Makes the file if need be, keeps the rest of it word for
// word, and is safe beside other processes that do the same.
bool updateTuningFile(const char *path, const TuningEntry *entry, bool isWanted,
                      Text *error);

// Whether the order aside, and counting only a name's last value, they agree.
bool sameAssignments(Assignments a, Assignments b);

// Blanks do not count, and null is the same as "".
bool sameSignature(const char *a, const char *b);

bool sameSizes(const TuningEntry *a, const TuningEntry *b);

// Whether they have one kernel, target, signature, set of definitions and
// sizes.
bool sameCalls(const TuningEntry *a, const TuningEntry *b);

// A hash that leaves out comments, blank lines and spaces that end a line.
uint64_t fingerprintSource(const char *source, size_t length);

#endif
