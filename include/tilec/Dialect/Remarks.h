// Remarks.h: how a pass says what it decided, and why, for `tilec explain`.
//
//   return fitsBoxes(buffer) || refuse(load, "TMA", "it has under 8 rows");
//
// Remarks are kept in the kernel's tile.remarks, under the op's location, so
// they outlive the op, and a variant inherits those made before it was split
// off. They cost nothing unless the switch `remarks` is on.
#ifndef TILEC_DIALECT_REMARKS_H
#define TILEC_DIALECT_REMARKS_H

#include "tilec/IR/Ops.h"

// Says something of an op, or of the kernel itself.
void remark(MlirOperation op, const char *format, ...) PRINTF_LIKE(2);

// Says why the op does not get a faster form, in place of any earlier reason.
// It is shown as "no FORM: REASON". Returns false.
bool refuse(MlirOperation op, const char *form, const char *format, ...)
    PRINTF_LIKE(3);

// Takes back any refusal of a form that the op gets after all.
void grant(MlirOperation op, const char *form);

// Whether the switch is on. If not, that is the reason.
bool switchAllows(MlirOperation op, const char *form, const char *name);

typedef struct {
  MlirLocation location;
  OpKind subject;   // Of the op that it was made on.
  const char *form; // Null unless it is a refusal.
  const char *text;
} Remark;

typedef VEC(Remark) Remarks;

// In the order in which they were made. The context owns the strings.
Remarks remarksOf(Arena *arena, MlirOperation kernel);

#endif
