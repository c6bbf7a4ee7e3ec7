#include "tilec/IR/Attributes.h"

#include "tilec/IR/Ops.h"
#include "tilec/IR/Types.h"

#include <assert.h>
#include <string.h>

MlirAttribute intAttr(MlirContext context, int64_t value) {
  return mlirIntegerAttrGet(intType(context, 64), value);
}

MlirAttribute stringAttr(MlirContext context, const char *text) {
  return mlirStringAttrGet(context, stringRef(text));
}

MlirNamedAttribute withName(const char *name, MlirAttribute value) {
  MlirContext context = mlirAttributeGetContext(value);
  return (MlirNamedAttribute){mlirIdentifierGet(context, stringRef(name)),
                              value};
}

const char *attrString(MlirAttribute attribute) {
  if (!attribute.ptr || !mlirAttributeIsAString(attribute))
    return NULL;
  // MLIR terminates the strings that it interns, except the empty one.
  MlirStringRef text = mlirStringAttrGetValue(attribute);
  return text.length ? text.data : "";
}

MlirAttribute dictionaryEntry(MlirAttribute dictionary, const char *name) {
  if (!dictionary.ptr || !mlirAttributeIsADictionary(dictionary))
    return mlirAttributeGetNull();
  return mlirDictionaryAttrGetElementByName(dictionary, stringRef(name));
}

MlirAttribute withEntry(MlirAttribute dictionary, MlirNamedAttribute entry) {
  Arena arena = {0};
  VEC(MlirNamedAttribute) entries = {0};
  if (entry.attribute.ptr)
    VEC_PUSH(&arena, entries, entry);
  if (dictionary.ptr && mlirAttributeIsADictionary(dictionary))
    for (intptr_t i = 0; i < mlirDictionaryAttrGetNumElements(dictionary);
         i++) {
      MlirNamedAttribute old = mlirDictionaryAttrGetElement(dictionary, i);
      if (!mlirIdentifierEqual(old.name, entry.name))
        VEC_PUSH(&arena, entries, old);
    }
  dictionary = mlirDictionaryAttrGet(mlirIdentifierGetContext(entry.name),
                                     entries.count, entries.at);
  arenaFree(&arena);
  return dictionary;
}

int64_t attrInt(MlirAttribute attribute, int64_t fallback) {
  if (!attribute.ptr || !mlirAttributeIsAInteger(attribute))
    return fallback;
  return mlirAttributeIsABool(attribute)
             ? mlirBoolAttrGetValue(attribute)
             : mlirIntegerAttrGetValueSInt(attribute);
}

MlirAttribute getAttrNamed(MlirOperation op, const char *name) {
  return mlirOperationGetAttributeByName(op, stringRef(name));
}

bool isString(MlirAttribute attribute, const char *text) {
  const char *value = attrString(attribute);
  return value && strcmp(value, text) == 0;
}

intptr_t attrInts(MlirAttribute array, int64_t *values, intptr_t capacity) {
  if (!array.ptr || !mlirAttributeIsADenseI64Array(array))
    return 0;
  intptr_t count = mlirDenseArrayGetNumElements(array);
  for (intptr_t i = 0; i < count && i < capacity; i++)
    values[i] = mlirDenseI64ArrayGetElement(array, i);
  return count;
}

intptr_t arrayLength(MlirAttribute array) {
  return array.ptr && mlirAttributeIsAArray(array)
             ? mlirArrayAttrGetNumElements(array)
             : 0;
}

bool arrayHolds(MlirAttribute array, MlirAttribute entry) {
  for (intptr_t i = 0, count = arrayLength(array); i < count; i++)
    if (mlirArrayAttrGetElement(array, i).ptr == entry.ptr)
      return true;
  return false;
}

MlirAttribute withAppended(MlirAttribute array, MlirAttribute entry) {
  intptr_t count = arrayLength(array);
  Arena arena = {0};
  MlirAttribute *entries = ARENA_ARRAY(&arena, MlirAttribute, count + 1);
  for (intptr_t i = 0; i < count; i++)
    entries[i] = mlirArrayAttrGetElement(array, i);
  entries[count] = entry;
  array = mlirArrayAttrGet(mlirAttributeGetContext(entry), count + 1, entries);
  arenaFree(&arena);
  return array;
}

const char *stringAt(MlirAttribute array, intptr_t i) {
  return i < arrayLength(array) ? attrString(mlirArrayAttrGetElement(array, i))
                                : NULL;
}

void setAttrNamed(MlirOperation op, const char *name, MlirAttribute value) {
  mlirOperationSetAttributeByName(op, stringRef(name), value);
}

void copyAttrNamed(MlirOperation from, MlirOperation to, const char *name) {
  if (hasAttr(from, name))
    setAttr(to, name, getAttr(from, name));
}

void setUnitAttrNamed(MlirOperation op, const char *name) {
  setAttr(op, name, mlirUnitAttrGet(mlirOperationGetContext(op)));
}

void setIntAttrNamed(MlirOperation op, const char *name, int64_t value) {
  setAttr(op, name, intAttr(mlirOperationGetContext(op), value));
}

void setStringAttrNamed(MlirOperation op, const char *name, const char *text) {
  setAttr(op, name, stringAttr(mlirOperationGetContext(op), text));
}

void setIntsAttrNamed(MlirOperation op, const char *name, const int64_t *values,
                      intptr_t count) {
  setAttr(op, name,
          mlirDenseI64ArrayGet(mlirOperationGetContext(op), count, values));
}

void setParsedAttr(MlirOperation op, const char *name, const char *text) {
  MlirAttribute value =
      mlirAttributeParseGet(mlirOperationGetContext(op), stringRef(text));
  assert(value.ptr && "the attribute's text is well formed");
  setAttr(op, name, value);
}

void appendStringAttrNamed(MlirOperation op, const char *name,
                           const char *text) {
  MlirAttribute entry = stringAttr(mlirOperationGetContext(op), text);
  setAttr(op, name, withAppended(getAttr(op, name), entry));
}

void setSegments(MlirOperation op, const int32_t *sizes, intptr_t count) {
  setAttr(op, "operandSegmentSizes",
          mlirDenseI32ArrayGet(mlirOperationGetContext(op), count, sizes));
}

void copyAttrs(MlirOperation from, MlirOperation to) {
  intptr_t count = mlirOperationGetNumAttributes(from);
  for (intptr_t i = 0; i < count; i++) {
    MlirNamedAttribute named = mlirOperationGetAttribute(from, i);
    mlirOperationSetAttributeByName(to, mlirIdentifierStr(named.name),
                                    named.attribute);
  }
}

static MlirOperation ownerOf(MlirValue argument) {
  return mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(argument));
}

static MlirAttribute argumentAttrs(MlirOperation function, intptr_t i) {
  MlirAttribute all = getAttr(function, "arg_attrs");
  return i < arrayLength(all) ? mlirArrayAttrGetElement(all, i)
                              : mlirDictionaryAttrGet(
                                    mlirOperationGetContext(function), 0, NULL);
}

MlirAttribute getArgumentAttrNamed(MlirValue argument, const char *name) {
  if (!mlirValueIsABlockArgument(argument))
    return mlirAttributeGetNull();
  return dictionaryEntry(
      argumentAttrs(ownerOf(argument), mlirBlockArgumentGetArgNumber(argument)),
      name);
}

void setArgumentAttrNamed(MlirValue argument, const char *name,
                          MlirAttribute value) {
  MlirOperation function = ownerOf(argument);
  intptr_t count = mlirBlockGetNumArguments(blockOf(function, 0));
  Arena arena = {0};
  MlirAttribute *all = ARENA_ARRAY(&arena, MlirAttribute, count);
  for (intptr_t i = 0; i < count; i++)
    all[i] = argumentAttrs(function, i);
  MlirAttribute *own = &all[mlirBlockArgumentGetArgNumber(argument)];
  MlirIdentifier key =
      mlirIdentifierGet(mlirOperationGetContext(function), stringRef(name));
  *own = withEntry(*own, (MlirNamedAttribute){key, value});
  setAttr(function, "arg_attrs",
          mlirArrayAttrGet(mlirOperationGetContext(function), count, all));
  arenaFree(&arena);
}
