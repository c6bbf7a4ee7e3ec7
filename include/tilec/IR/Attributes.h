// Attributes.h: the attributes of operations and of kernels' parameters.
//
// An accessor takes a key from Attributes.def, as in hasAttr(op, AttrSmall). A
// key of the wrong type does not compile. It also takes a plain name, for an
// attribute that an op or a plugin declares itself.
#ifndef TILEC_IR_ATTRIBUTES_H
#define TILEC_IR_ATTRIBUTES_H

#include "mlir-c/BuiltinAttributes.h"
#include "mlir-c/IR.h"

// Each type of attribute has its type of key. An Array holds anything.
// clang-format off
#define KEY_TYPES(X)                                                           \
  X(Flag) X(Int) X(Ints) X(Text) X(Texts) X(Array) X(Dictionary)               \
  X(Formula) X(Formulas) X(Steps) X(Interface)
// clang-format on

#define DEFINE_KEY_TYPE(type)                                                  \
  typedef struct {                                                             \
    const char *name;                                                          \
  } type##Key;                                                                 \
  static inline const char *nameOf##type(type##Key key) { return key.name; }
KEY_TYPES(DEFINE_KEY_TYPE)

#define ATTR(key, name, type, owners, rule, meaning)                           \
  static const type##Key key = {name};
#include "tilec/IR/Attributes.def"

static inline const char *plainName(const char *name) { return name; }
#define KEY_CASE(type) type##Key : nameOf##type,
#define KEY_NAME(key)                                                          \
  _Generic((key), KEY_TYPES(KEY_CASE) default: plainName)(key)
#define TYPED_NAME(type, key)                                                  \
  _Generic((key), KEY_CASE(type) default: plainName)(key)

static inline MlirStringRef stringRef(const char *text) {
  return mlirStringRefCreateFromCString(text);
}

MlirAttribute intAttr(MlirContext context, int64_t value);
MlirAttribute stringAttr(MlirContext context, const char *text);
#define namedAttr(key, ...) withName(KEY_NAME(key), __VA_ARGS__)
// The text lasts as long as the context. Null unless it is a string.
const char *attrString(MlirAttribute attribute);
bool isString(MlirAttribute attribute, const char *text);
int64_t attrInt(MlirAttribute attribute, int64_t fallback);
// Reads at most `capacity` entries of an array<i64>, and returns its length.
intptr_t attrInts(MlirAttribute array, int64_t *values, intptr_t capacity);
// Null unless it is a dictionary with that entry.
MlirAttribute dictionaryEntry(MlirAttribute dictionary, const char *name);
// The dictionary, which may be null, with an entry set, or removed if null.
MlirAttribute withEntry(MlirAttribute dictionary, MlirNamedAttribute entry);
// 0 for anything but an array.
intptr_t arrayLength(MlirAttribute array);
// Both take a null array as an empty one.
bool arrayHolds(MlirAttribute array, MlirAttribute entry);
MlirAttribute withAppended(MlirAttribute array, MlirAttribute entry);
// Entry `i` of an array of strings; null if there is none.
const char *stringAt(MlirAttribute array, intptr_t i);

#define getAttr(op, key) getAttrNamed(op, KEY_NAME(key))
#define hasAttr(op, key) (getAttr(op, key).ptr != NULL)
#define getIntAttr(op, key, fallback)                                          \
  attrInt(getAttrNamed(op, TYPED_NAME(Int, key)), fallback)
#define getIntsAttr(op, key, ...)                                              \
  attrInts(getAttrNamed(op, TYPED_NAME(Ints, key)), __VA_ARGS__)
#define getStringAttr(op, key)                                                 \
  attrString(getAttrNamed(op, TYPED_NAME(Text, key)))
#define stringAttrIs(op, key, text)                                            \
  isString(getAttrNamed(op, TYPED_NAME(Text, key)), text)

#define setAttr(op, key, ...) setAttrNamed(op, KEY_NAME(key), __VA_ARGS__)
#define removeAttr(op, key)                                                    \
  ((void)mlirOperationRemoveAttributeByName(op, stringRef(KEY_NAME(key))))
#define setUnitAttr(op, key) setUnitAttrNamed(op, TYPED_NAME(Flag, key))
#define setIntAttr(op, key, value)                                             \
  setIntAttrNamed(op, TYPED_NAME(Int, key), value)
#define setIntsAttr(op, key, ...)                                              \
  setIntsAttrNamed(op, TYPED_NAME(Ints, key), __VA_ARGS__)
#define setStringAttr(op, key, text)                                           \
  setStringAttrNamed(op, TYPED_NAME(Text, key), text)
// Adds a string to an array of strings, making the array if there is none.
#define appendStringAttr(op, key, text)                                        \
  appendStringAttrNamed(op, TYPED_NAME(Texts, key), text)
// Gives `to` the attribute of `from`, if that has it.
#define copyAttr(from, to, key) copyAttrNamed(from, to, KEY_NAME(key))

// Whether both ops have the same value for it, or neither has it.
#define sameAttr(a, b, key) (getAttr(a, key).ptr == getAttr(b, key).ptr)

// Attributes of a function's argument. Any other value has none.
#define getArgumentAttr(argument, key)                                         \
  getArgumentAttrNamed(argument, KEY_NAME(key))
#define hasArgumentAttr(argument, key)                                         \
  (getArgumentAttr(argument, key).ptr != NULL)
#define setArgumentAttr(argument, key, ...)                                    \
  setArgumentAttrNamed(argument, KEY_NAME(key), __VA_ARGS__)

// For attributes that the C API cannot build.
void setParsedAttr(MlirOperation op, const char *name, const char *text);
// How many operands each group of an op with optional operands has.
void setSegments(MlirOperation op, const int32_t *sizes, intptr_t count);
// Copies every attribute of `from` to `to`.
void copyAttrs(MlirOperation from, MlirOperation to);

// What the accessors call.
MlirNamedAttribute withName(const char *name, MlirAttribute value);
MlirAttribute getAttrNamed(MlirOperation op, const char *name);
void setAttrNamed(MlirOperation op, const char *name, MlirAttribute value);
void setUnitAttrNamed(MlirOperation op, const char *name);
void setIntAttrNamed(MlirOperation op, const char *name, int64_t value);
void setIntsAttrNamed(MlirOperation op, const char *name, const int64_t *values,
                      intptr_t count);
void setStringAttrNamed(MlirOperation op, const char *name, const char *text);
void appendStringAttrNamed(MlirOperation op, const char *name,
                           const char *text);
void copyAttrNamed(MlirOperation from, MlirOperation to, const char *name);
MlirAttribute getArgumentAttrNamed(MlirValue argument, const char *name);
void setArgumentAttrNamed(MlirValue argument, const char *name,
                          MlirAttribute value);

#endif
