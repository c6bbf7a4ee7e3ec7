// Entries.h: the notation that says what a Triton kernel is called with.
#ifndef TILEC_FRONTEND_ENTRIES_H
#define TILEC_FRONTEND_ENTRIES_H

#include "Python/Python.h"

typedef enum {
  EntryConstant,
  EntryScalar,
  EntryPointer,
  EntryDescriptor,
  EntryTuple,
} EntryKind;

typedef struct Entry Entry;
typedef VEC(Entry) Entries;

// A tuple whose entries have keywords is a named tuple.
struct Entry {
  EntryKind kind;
  Name keyword; // Null for a positional one.
  Element element;
  int64_t divisor;      // 0 if there is none. A scalar's 1 says that it is 1.
  const Value *value;   // A constant, or the lengths of a descriptor's block.
  const Value *padding; // A descriptor's padding_option.
  bool rounds;          // Its round_f32_to_tf32.
  Entries items;
  Value *parameter; // Set once a run-time entry is declared.
};

// Constants are evaluated in the current frame.
Entries parseEntries(Lowering *l, const char *text);

#endif
