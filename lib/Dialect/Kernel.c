#include "tilec/Dialect/Kernel.h"

#include "tilec/IR/Types.h"

#include <string.h>

static const Target targets[] = {{"sm_90a", 90, 232448}, {"sm_80", 80, 166912}};

const Target *findTarget(const char *name) {
  for (intptr_t i = 0; i < COUNT_OF(targets); i++)
    if (!strcmp(targets[i].name, name))
      return &targets[i];
  return NULL;
}

const Target *targetOf(MlirOperation op) {
  for (; op.ptr; op = parentOf(op))
    if (getStringAttr(op, AttrTarget))
      return findTarget(getStringAttr(op, AttrTarget));
  return findTarget(DEFAULT_TARGET);
}

int64_t switchValue(MlirOperation op, const char *name, int64_t fallback) {
  for (op = kernelOf(op); op.ptr; op = parentOf(op)) {
    MlirAttribute value = dictionaryEntry(getAttr(op, AttrSwitches), name);
    if (value.ptr)
      return attrInt(value, fallback);
  }
  return fallback;
}

const char *parameterName(Arena *arena, MlirValue argument) {
  const char *name = attrString(getArgumentAttr(argument, AttrName));
  return name ? name
              : arenaFormat(arena, "arg%d",
                            (int)mlirBlockArgumentGetArgNumber(argument));
}

const char *addressExpression(Arena *arena, MlirValue argument) {
  const char *own = attrString(getArgumentAttr(argument, AttrAddress));
  return own ? own
             : arenaFormat(arena, "%s.address", parameterName(arena, argument));
}

static const char *axisExpression(Arena *arena, MlirValue argument, int axis,
                                  TextsKey attribute, const char *field) {
  const char *own = stringAt(getArgumentAttr(argument, attribute), axis);
  if (!own)
    return arenaFormat(arena, "%s.%s%d", parameterName(arena, argument), field,
                       axis);
  return strchr(own, ' ') ? arenaFormat(arena, "(%s)", own) : own;
}

const char *sizeExpression(Arena *arena, MlirValue argument, int axis) {
  return axisExpression(arena, argument, axis, AttrShape, "size");
}

const char *strideExpression(Arena *arena, MlirValue argument, int axis) {
  return axisExpression(arena, argument, axis, AttrStrides, "stride");
}

MlirValue buildLaunchValue(Builder *b, MlirType type, const char *expression) {
  MlirValue value = buildValue(b, OpLaunchValue, type, NO_VALUES);
  setStringAttr(definingOp(value), "expression", expression);
  return value;
}

void addLaunchLine(MlirOperation kernel, const char *format, ...) {
  Text line = {0};
  va_list arguments;
  va_start(arguments, format);
  textFormatList(&line, format, arguments);
  va_end(arguments);
  MlirAttribute lines = getAttr(kernel, AttrLaunch);
  intptr_t i = 0;
  while (stringAt(lines, i) &&
         strcmp(stringAt(lines, i), textString(&line)) != 0)
    i++;
  if (!stringAt(lines, i))
    appendStringAttr(kernel, AttrLaunch, textString(&line));
  textFree(&line);
}

int64_t gridLimit(MlirOperation op, int axis) {
  // No launch has more programs than a grid has blocks.
  int64_t limits[] = {INT32_MAX, INT32_MAX, INT32_MAX};
  getIntsAttr(kernelOf(op), AttrGridLimit, limits, 3);
  return limits[axis];
}

MlirValue buildBlockId(Builder *b) {
  MlirValue id = buildValue(b, OpBlockId, intType(b->context, 32), NO_VALUES);
  setIntAttr(definingOp(id), "axis", 0);
  return id;
}

void setBlocks(MlirOperation kernel, const char *count) {
  const char *sizes[] = {count, "1", "1"};
  for (int axis = 0; axis < 3; axis++)
    appendStringAttr(kernel, AttrBlocks, sizes[axis]);
}

static void describeLines(MlirOperation kernel, TextsKey name,
                          Text *description) {
  MlirAttribute lines = getAttr(kernel, name);
  for (intptr_t i = 0; stringAt(lines, i); i++)
    textFormat(description, "%s\n", stringAt(lines, i));
}

static void describeTriple(MlirOperation kernel, const char *keyword,
                           TextsKey name, Text *description) {
  textFormat(description, "%s", keyword);
  for (int axis = 0; axis < 3; axis++) {
    const char *size = stringAt(getAttr(kernel, name), axis);
    textFormat(description, " %s%s", size ? size : "1", axis < 2 ? "," : "\n");
  }
}

void describeInterface(MlirOperation kernel, Text *description) {
  describeLines(kernel, AttrKernel, description);
}

void describeGrid(MlirOperation kernel, Text *description) {
  const char *variant = getStringAttr(kernel, AttrVariant);
  textFormat(description, "variant %s\n", variant ? variant : "only");
  describeLines(kernel, AttrApplies, description);
  describeTriple(kernel, "grid", AttrGrid, description);
}

void describeSteps(MlirOperation kernel, Text *description) {
  describeLines(kernel, AttrLaunch, description);
  if (getStringAttr(kernel, AttrCost))
    textFormat(description, "cost %s\n", getStringAttr(kernel, AttrCost));
}

void describeBlocks(MlirOperation kernel, Text *description) {
  describeTriple(kernel, "blocks", AttrBlocks, description);
}

bool isVariantOf(MlirOperation op, const char *kernel) {
  const char *line = op.ptr ? stringAt(getAttr(op, AttrKernel), 0) : NULL;
  return line && !strncmp(line, "kernel ", 7) && !strcmp(line + 7, kernel);
}

void makeSymbolUnique(Arena *arena, MlirOperation kernel) {
  for (bool isTaken = true; isTaken;) {
    isTaken = false;
    FOR_EACH_OP (other, mlirOperationGetBlock(kernel))
      isTaken |= !sameOp(other, kernel) && getAttr(other, "sym_name").ptr ==
                                               getAttr(kernel, "sym_name").ptr;
    if (isTaken)
      setStringAttr(
          kernel, "sym_name",
          arenaFormat(arena, "%s_", getStringAttr(kernel, "sym_name")));
  }
}

const char *elementsOf(Arena *arena, MlirValue view) {
  const char *count = sizeExpression(arena, view, 0);
  for (int axis = 1; axis < valueShape(view).rank; axis++)
    count =
        arenaFormat(arena, "%s * %s", count, sizeExpression(arena, view, axis));
  return count;
}
