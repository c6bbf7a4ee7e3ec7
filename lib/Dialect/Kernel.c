#include "tilec/Dialect/Kernel.h"

#include "tilec/IR/Types.h"
#include "tilec/Support/Text.h"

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
    if (getStringAttr(op, "tile.target"))
      return findTarget(getStringAttr(op, "tile.target"));
  return findTarget(DEFAULT_TARGET);
}

int64_t switchValue(MlirOperation op, const char *name, int64_t fallback) {
  for (op = kernelOf(op); op.ptr; op = parentOf(op)) {
    MlirAttribute value = dictionaryEntry(getAttr(op, "tile.switches"), name);
    if (value.ptr)
      return attrInt(value, fallback);
  }
  return fallback;
}

const char *parameterName(Arena *arena, MlirValue argument) {
  const char *name = attrString(getArgumentAttr(argument, "tile.name"));
  return name ? name
              : arenaFormat(arena, "arg%d",
                            (int)mlirBlockArgumentGetArgNumber(argument));
}

const char *addressExpression(Arena *arena, MlirValue argument) {
  const char *own = attrString(getArgumentAttr(argument, "tile.address"));
  return own ? own
             : arenaFormat(arena, "%s.address", parameterName(arena, argument));
}

static const char *axisExpression(Arena *arena, MlirValue argument, int axis,
                                  const char *attribute, const char *field) {
  const char *own = stringAt(getArgumentAttr(argument, attribute), axis);
  if (!own)
    return arenaFormat(arena, "%s.%s%d", parameterName(arena, argument), field,
                       axis);
  return strchr(own, ' ') ? arenaFormat(arena, "(%s)", own) : own;
}

const char *sizeExpression(Arena *arena, MlirValue argument, int axis) {
  return axisExpression(arena, argument, axis, "tile.shape", "size");
}

const char *strideExpression(Arena *arena, MlirValue argument, int axis) {
  return axisExpression(arena, argument, axis, "tile.strides", "stride");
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
  MlirAttribute lines = getAttr(kernel, "tile.launch");
  intptr_t i = 0;
  while (stringAt(lines, i) &&
         strcmp(stringAt(lines, i), textString(&line)) != 0)
    i++;
  if (!stringAt(lines, i))
    appendStringAttr(kernel, "tile.launch", textString(&line));
  textFree(&line);
}

int64_t gridLimit(MlirOperation op, int axis) {
  // No launch has more programs than a grid has blocks.
  int64_t limits[] = {INT32_MAX, INT32_MAX, INT32_MAX};
  getIntsAttr(kernelOf(op), "tile.grid_limit", limits, 3);
  return limits[axis];
}
