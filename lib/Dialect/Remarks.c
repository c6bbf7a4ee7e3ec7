#include "tilec/Dialect/Remarks.h"

#include "tilec/Dialect/Kernel.h"

static bool sameEntry(MlirAttribute a, MlirAttribute b, const char *name) {
  return dictionaryEntry(a, name).ptr == dictionaryEntry(b, name).ptr;
}

static bool replaces(MlirAttribute later, MlirAttribute earlier) {
  return sameEntry(later, earlier, "at") && sameEntry(later, earlier, "op") &&
         sameEntry(later, earlier,
                   dictionaryEntry(later, "form").ptr ? "form" : "text");
}

// Replaces the op's remark on this form. A null text only removes the old one.
static void record(MlirOperation op, const char *form, const char *text) {
  Arena arena = {0};
  MlirContext context = mlirOperationGetContext(op);
  MlirNamedAttribute fields[] = {
      namedAttr("at", mlirLocationGetAttribute(mlirOperationGetLocation(op))),
      namedAttr("op", stringAttr(context, opName(op))),
      namedAttr("text", stringAttr(context, text ? text : "")),
      namedAttr("form", stringAttr(context, form ? form : ""))};
  MlirAttribute made = mlirDictionaryAttrGet(context, form ? 4 : 3, fields);

  MlirAttribute old = getAttr(kernelOf(op), AttrRemarks);
  VEC(MlirAttribute) list = {0};
  for (intptr_t i = 0; i < arrayLength(old); i++)
    if (!replaces(made, mlirArrayAttrGetElement(old, i)))
      VEC_PUSH(&arena, list, mlirArrayAttrGetElement(old, i));
  if (text)
    VEC_PUSH(&arena, list, made);
  setAttr(kernelOf(op), AttrRemarks,
          mlirArrayAttrGet(context, list.count, list.at));
  arenaFree(&arena);
}

static bool keepsRemarks(MlirOperation op) {
  return switchValue(op, "remarks", 0);
}

static void recordFormat(MlirOperation op, const char *form, const char *format,
                         va_list arguments) {
  if (!keepsRemarks(op))
    return;
  Text text = {0};
  textFormatList(&text, format, arguments);
  record(op, form, textString(&text));
  textFree(&text);
}

void grant(MlirOperation op, const char *form) {
  if (keepsRemarks(op))
    record(op, form, NULL);
}

void remark(MlirOperation op, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  recordFormat(op, NULL, format, arguments);
  va_end(arguments);
}

bool refuse(MlirOperation op, const char *form, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  recordFormat(op, form, format, arguments);
  va_end(arguments);
  return false;
}

bool switchAllows(MlirOperation op, const char *form, const char *name) {
  return switchIsOn(op, name) ||
         refuse(op, form, "the switch '%s' is off", name);
}

Remarks remarksOf(Arena *arena, MlirOperation kernel) {
  Remarks remarks = {0};
  MlirAttribute list = getAttr(kernel, AttrRemarks);
  for (intptr_t i = 0; i < arrayLength(list); i++) {
    MlirAttribute entry = mlirArrayAttrGetElement(list, i);
    MlirAttribute at = dictionaryEntry(entry, "at");
    const char *op = attrString(dictionaryEntry(entry, "op"));
    const char *text = attrString(dictionaryEntry(entry, "text"));
    // The IR may have been edited by hand.
    if (at.ptr && mlirAttributeIsALocation(at) && op && text)
      VEC_PUSH(arena, remarks,
               {mlirLocationFromAttribute(at), opKindNamed(op),
                attrString(dictionaryEntry(entry, "form")), text});
  }
  return remarks;
}
