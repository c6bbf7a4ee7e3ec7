// Attributes.h: attributes of operations, by name.
#ifndef TILEC_IR_ATTRIBUTES_H
#define TILEC_IR_ATTRIBUTES_H

#include "mlir-c/BuiltinAttributes.h"
#include "mlir-c/IR.h"

static inline MlirStringRef stringRef(const char *text) {
  return mlirStringRefCreateFromCString(text);
}

MlirAttribute intAttr(MlirContext context, int64_t value);
MlirAttribute stringAttr(MlirContext context, const char *text);
MlirNamedAttribute namedAttr(const char *name, MlirAttribute value);
// The text lasts as long as the context. Null unless it is a string.
const char *attrString(MlirAttribute attribute);
// Null unless it is a dictionary with that entry.
MlirAttribute dictionaryEntry(MlirAttribute dictionary, const char *name);
// The dictionary, which may be null, with an entry set, or removed if null.
MlirAttribute withEntry(MlirAttribute dictionary, MlirNamedAttribute entry);
int64_t attrInt(MlirAttribute attribute, int64_t fallback);

MlirAttribute getAttr(MlirOperation op, const char *name);
static inline bool hasAttr(MlirOperation op, const char *name) {
  return getAttr(op, name).ptr;
}
static inline int64_t getIntAttr(MlirOperation op, const char *name,
                                 int64_t fallback) {
  return attrInt(getAttr(op, name), fallback);
}
static inline const char *getStringAttr(MlirOperation op, const char *name) {
  return attrString(getAttr(op, name));
}
bool stringAttrIs(MlirOperation op, const char *name, const char *text);

// Reads at most `capacity` entries of an array<i64>, and returns its length.
intptr_t getIntsAttr(MlirOperation op, const char *name, int64_t *values,
                     intptr_t capacity);
// 0 for anything but an array.
intptr_t arrayLength(MlirAttribute array);
// Entry `i` of an array of strings; null if there is none.
const char *stringAt(MlirAttribute array, intptr_t i);

void setAttr(MlirOperation op, const char *name, MlirAttribute value);
void removeAttr(MlirOperation op, const char *name);
void setUnitAttr(MlirOperation op, const char *name);
void setIntAttr(MlirOperation op, const char *name, int64_t value);
void setStringAttr(MlirOperation op, const char *name, const char *text);
void setIntsAttr(MlirOperation op, const char *name, const int64_t *values,
                 intptr_t count);
// For attributes that the C API cannot build.
void setParsedAttr(MlirOperation op, const char *name, const char *text);
// Adds a string to an array of strings, making the array if there is none.
void appendStringAttr(MlirOperation op, const char *name, const char *text);
// How many operands each group of an op with optional operands has.
void setSegments(MlirOperation op, const int32_t *sizes, intptr_t count);
// Copies every attribute of `from` to `to`.
void copyAttrs(MlirOperation from, MlirOperation to);

// Attributes of a function's argument. Any other value has none.
MlirAttribute getArgumentAttr(MlirValue argument, const char *name);
void setArgumentAttr(MlirValue argument, const char *name, MlirAttribute value);

#endif
