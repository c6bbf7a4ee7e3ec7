// Configure.c: record the target and the switches in the IR.
//
//   tilec-opt --tile-configure="target=sm_80 stages=2 persistent=false"
//
// Passes read both from there, so IR dumped after any pass compiles on with the
// same settings.

#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *name;
  int64_t least, most;
  bool isPowerOfTwo;
} Switch;

static const Switch switches[] = {
    {"warps", 1, 32, true},
    {"stages", 1, 32},
    {"shared", 1024, 1 << 20},
    {"aligned", 0, 1},
    {"wgmma", 0, 1},
    {"tma", 0, 1},
    {"tma_store", 0, 1},
    {"specialize", 0, 1},
    {"persistent", 0, 1},
    {"group", 1, 64},
    {"multicast", 0, 1},
    {"multicast_rows", 1, 4, true},
    {"multicast_columns", 1, 4, true},
    {"overlap", 0, 1},
    {"split", 1, 16},
    {"tail", 0, 1},
    {"widths", 0, 1},
    {"swapped_width", 16, 256},
    {"swapped_height", 64, 256, true},
    {"fit", 0, 1},
    {"teams", 0, 1},
    {"repack", 0, 1},
    {"general", 0, 1},
    {"choices", 0, 1},
    {"trim", 0, 1},
    {"thin", 0, 1},
    {"hoist", 0, 1},
    {"sink", 0, 1},
    {"early", 0, 1},
    {"chain", 0, 1},
    {"pack", 1, 128, true},
    {"spread", 1, 16, true},
    {"peel", 0, 1},
    {"registers", 24, 255},
    {"fuse", 0, 2},
    {"invariant", 0, 1},
    {"remarks", 0, 1},
    {"raise", 0, 1},
    {"skip_masks", 0, 1},
    {"stagger", 0, 1},
    {"turns", 0, 1},
    {"prefetch", 0, 1},
    {"reciprocals", 0, 1},
    {"chunk", 1, 32768, true},
    {"ptx", 80, 999},
    {"stage_rows", 0, 1},
    {"depth", 1, 4096},
    {"regroup", 0, 1},
    {"interleave", 0, 1},
    {"copier", 0, 1},
};

static bool parseValue(const char *text, int64_t *value) {
  if (!strcmp(text, "true") || !strcmp(text, "false")) {
    *value = text[0] == 't';
    return true;
  }
  char *end;
  *value = strtoll(text, &end, 10);
  return end != text && !*end;
}

static const Switch *findSwitch(const char *name) {
  for (intptr_t i = 0; i < COUNT_OF(switches); i++)
    if (!strcmp(switches[i].name, name))
      return &switches[i];
  return NULL;
}

static bool takes(const Switch *known, int64_t value) {
  return value >= known->least && value <= known->most &&
         (!known->isPowerOfTwo || isPowerOfTwo(value));
}

static const char *describeValues(Arena *arena, const Switch *known) {
  return known->most == 1
             ? "true or false"
             : arenaFormat(arena, "%s from %d to %d",
                           known->isPowerOfTwo ? "a power of two" : "a number",
                           (int)known->least, (int)known->most);
}

bool checkSwitches(MlirOperation op) {
  MlirAttribute entries = getAttr(op, AttrSwitches);
  intptr_t count = entries.ptr ? mlirDictionaryAttrGetNumElements(entries) : 0;
  for (intptr_t i = 0; i < count; i++) {
    MlirNamedAttribute entry = mlirDictionaryAttrGetElement(entries, i);
    const char *name = mlirIdentifierStr(entry.name).data;
    const Switch *known = findSwitch(name);
    if (!known)
      return opError(op, "there is no switch '%s'", name);
    if (!takes(known, attrInt(entry.attribute, -1)))
      return opError(op, "the switch '%s' cannot have this value", name);
  }
  return true;
}

static bool reportUnknown(Arena *arena, MlirOperation op, const char *setting) {
  const char *names = switches[0].name;
  for (intptr_t i = 1; i < COUNT_OF(switches); i++)
    names = arenaFormat(arena, "%s, %s", names, switches[i].name);
  return errorAt(mlirLocationUnknownGet(mlirOperationGetContext(op)),
                 "'%s' is not NAME=VALUE for any of: %s", setting, names);
}

bool applyTarget(MlirOperation module, const char *name) {
  setStringAttr(module, AttrTarget, name);
  return findTarget(name) || findCpu(name) ||
         errorAt(mlirLocationUnknownGet(mlirOperationGetContext(module)),
                 "unknown target '%s'; use %s", name, targetNames());
}

bool applySwitch(Arena *arena, MlirOperation op, const char *setting) {
  MlirContext context = mlirOperationGetContext(op);
  MlirLocation nowhere = mlirLocationUnknownGet(context);
  size_t length = strcspn(setting, "=");
  if (!setting[length])
    return reportUnknown(arena, op, setting);
  const char *name = arenaString(arena, setting, length);
  const char *text = setting + length + 1;
  const Switch *known = findSwitch(name);
  if (!known)
    return reportUnknown(arena, op, setting);
  int64_t value;
  if (!parseValue(text, &value) || !takes(known, value))
    return errorAt(nowhere, "'%s' takes %s, but got '%s'", name,
                   describeValues(arena, known), text);
  setAttr(op, AttrSwitches,
          withEntry(getAttr(op, AttrSwitches),
                    namedAttr(name, intAttr(context, value))));
  return true;
}

bool configure(Pass *pass, MlirOperation module) {
  static const char target[] = "target=";
  const char *rest = pass->options;
  while (*(rest += strspn(rest, " "))) {
    size_t length = strcspn(rest, " ");
    const char *setting = arenaString(pass->arena, rest, length);
    if (!(strncmp(setting, target, strlen(target)) == 0
              ? applyTarget(module, setting + strlen(target))
              : applySwitch(pass->arena, module, setting)))
      return false;
    rest += length;
  }
  return true;
}
