// Properties.c: checks what a pass needs, and records what it provides.

#include "Matmul/LoopPlan.h"
#include "Tiles.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

#include <string.h>

static PassFunction checkWindowed, checkPadded, checkTiled, checkPromoted,
    checkScheduled;

typedef struct {
  Properties bit;
  const char *spelling;
  PassFunction *check;
  const char *meaning;
} Property;

static const Property properties[] = {
#define PROPERTY(...) {__VA_ARGS__},
#include "tilec/Transforms/Properties.def"
};

static const Property *firstOf(Properties set) {
  return &properties[__builtin_ctz(set)];
}

const char *providerOf(Properties set) {
  static const PassInfo passes[] = {
#define PASS(function, ...) {NULL, __VA_ARGS__},
#include "tilec/Transforms/Passes.def"
  };
  static const Sequence sequences[] = {
#define SEQUENCE(...) {__VA_ARGS__},
#include "tilec/Transforms/Passes.def"
  };
  for (intptr_t i = 0; i < COUNT_OF(sequences); i++)
    if (sequences[i].provides & firstOf(set)->bit)
      return sequences[i].name;
  const PassInfo *pass = passes;
  while (!(pass->provides & firstOf(set)->bit))
    pass++;
  return pass->name;
}

const char *meaningOf(Properties set) { return firstOf(set)->meaning; }

static bool reportLack(Pass *pass, MlirLocation location, Properties lacked) {
  return errorAt(location, "--%s needs %s; run --%s first%s", pass->info->name,
                 meaningOf(lacked), providerOf(lacked),
                 lacked & Perishable ? ", after all that changes the kernel"
                                     : "");
}

static bool checkWindowed(Pass *pass, MlirOperation kernel) {
  MlirValue tile = tileOfRunTimeLength(pass->arena, kernel);
  if (tile.ptr && !hasAttr(kernel, AttrWindowing))
    return errorAt(
        mlirValueGetLocation(tile),
        "--%s needs %s; run --tile-size-classes and --tile-window first",
        pass->info->name, meaningOf(Windowed));
  return !hasAttr(kernel, AttrWindowing) ||
         reportLack(pass, mlirOperationGetLocation(kernel), Windowed);
}

static bool checkPadded(Pass *pass, MlirOperation kernel) {
  Values tiles = tilesOf(pass->arena, kernel);
  FOR_EACH (tile, tiles)
    if (!canHaveLayout(valueShape(*tile)))
      return reportLack(pass, mlirValueGetLocation(*tile), Padded);
  return true;
}

static bool checkTiled(Pass *pass, MlirOperation kernel) {
  Values tiles = tilesOf(pass->arena, kernel);
  FOR_EACH (tile, tiles)
    if (!canHaveLayout(valueShape(*tile)) ||
        (definingKind(*tile) == OpDot && !hasAttr(definingOp(*tile), "plan")))
      return reportLack(pass, mlirValueGetLocation(*tile), Tiled);
  return true;
}

// The op that gives the value, or whose region takes it.
static MlirOperation placeOfValue(MlirValue value) {
  return definingOp(value).ptr
             ? definingOp(value)
             : mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
}

bool checkLayouts(Pass *pass, MlirOperation kernel) {
  int producers = producerWarpsOf(kernel);
  Values tiles = tilesOf(pass->arena, kernel);
  FOR_EACH (tile, tiles) {
    bool isProducers = producers && isInProducer(placeOfValue(*tile));
    int threadBits =
        LaneBits + floorLog2(isProducers ? producers : warpsOf(kernel));
    MlirType type = typeOf(*tile);
    Layout layout;
    if (!hasLayout(type) ||
        readLayout(mlirRankedTensorTypeGetEncoding(type), shapeOf(type),
                   &layout) ||
        layout.threadBits != threadBits)
      return reportLack(pass, mlirValueGetLocation(*tile), LaidOut);
  }
  return true;
}

static bool checkPromoted(Pass *pass, MlirOperation kernel) {
  Ops dots = nestedOpsOfKind(pass->arena, kernel, OpDot);
  return !dots.count ||
         reportLack(pass, mlirOperationGetLocation(dots.at[0]), Promoted);
}

static bool checkScheduled(Pass *pass, MlirOperation kernel) {
  Ops ops = nestedOps(pass->arena, kernel);
  FOR_EACH (op, ops)
    if (opKind(*op) == OpProgramId || opKind(*op) == OpNumPrograms)
      return reportLack(pass, mlirOperationGetLocation(*op), Scheduled);
  return !hasAttr(kernel, AttrGrid) || hasAttr(kernel, AttrBlocks) ||
         reportLack(pass, mlirOperationGetLocation(kernel), Scheduled);
}

static Properties propertyNamed(const char *spelling) {
  for (intptr_t i = 0; i < COUNT_OF(properties); i++)
    if (!strcmp(properties[i].spelling, spelling))
      return properties[i].bit;
  return 0;
}

Properties propertiesOf(MlirOperation kernel) {
  MlirAttribute list = getAttr(kernel, AttrProperties);
  Properties set = 0;
  for (intptr_t i = 0; stringAt(list, i); i++)
    set |= propertyNamed(stringAt(list, i));
  return set;
}

void setProperties(MlirOperation kernel, Properties set) {
  if (set == propertiesOf(kernel))
    return;
  removeAttr(kernel, AttrProperties);
  for (; set; set &= set - 1)
    appendStringAttr(kernel, AttrProperties, firstOf(set)->spelling);
}

// Layouts are part of the tiles' types, so they count even when not listed.
static Properties tooEarly(Pass *pass, MlirOperation kernel) {
  Properties precedes = pass->info->precedes;
  Values tiles = precedes & LaidOut ? tilesOf(pass->arena, kernel) : NO_VALUES;
  FOR_EACH (tile, tiles)
    if (hasLayout(typeOf(*tile)))
      return LaidOut;
  return precedes & propertiesOf(kernel);
}

bool checkProperties(Pass *pass, MlirOperation kernel) {
  MlirAttribute list = getAttr(kernel, AttrProperties);
  for (intptr_t i = 0; stringAt(list, i); i++)
    if (!propertyNamed(stringAt(list, i)))
      return opError(kernel, "there is no property '%s'", stringAt(list, i));

  Properties early = tooEarly(pass, kernel);
  if (early)
    return opError(kernel,
                   "--%s comes too late: this kernel has been through --%s",
                   pass->info->name, providerOf(early));
  for (Properties needs = pass->info->needs; needs; needs &= needs - 1) {
    const Property *need = firstOf(needs);
    if (need->check && !need->check(pass, kernel))
      return false;
    if (!need->check && !(propertiesOf(kernel) & need->bit))
      return reportLack(pass, mlirOperationGetLocation(kernel), need->bit);
  }
  return true;
}
