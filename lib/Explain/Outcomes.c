#include "Outcomes.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Launch.h"
#include "tilec/Dialect/Plan.h"

#include <string.h>

OpKind sourceKind(OpKind kind) {
  return kind == OpCopy ? OpLoad : kind == OpMma ? OpDot : kind;
}

static bool touchesMemory(MlirOperation op) {
  if (!mlirOperationGetNumOperands(op) || isEffectFree(op))
    return false;
  MlirType type = typeOf(operandOf(op, 0));
  return isView(type) || isPointer(type);
}

static const char *memoryName(MlirValue memory) {
  for (MlirOperation op; (op = definingOp(memory)).ptr;
       memory = operandOf(op, 0))
    if (!mlirOperationGetNumOperands(op))
      return "memory";
  if (hasArgumentAttr(memory, AttrName))
    return parameterName(memory);
  return hasArgumentAttr(memory, AttrAddress) ? "scratch" : "memory";
}

const char *subjectOf(Arena *arena, MlirOperation op) {
  OpKind kind = sourceKind(opKind(op));
  const char *name = kind == OpOther ? opName(op) : opKindName(kind);
  name = strchr(name, '.') ? strchr(name, '.') + 1 : name;
  if (touchesMemory(op))
    return arenaFormat(arena, "%s %s", name, memoryName(operandOf(op, 0)));
  return kind == OpConvertLayout ? "change of layout"
         : kind == OpWriteShared ? "operand"
                                 : arenaFormat(arena, "%s", name);
}

// The language's name, but for the sign of an integer, which the IR lacks.
static const char *elementText(Arena *arena, MlirType type) {
  MlirType element = elementType(type);
  if (isFloat8(element))
    return mlirTypeIsAFloat8E5M2(element) ? "f8e5m2" : "f8e4m3";
  return elementBits(element) == 1 ? "bool" : typeText(arena, element);
}

static const char *tileText(Arena *arena, MlirType type) {
  return arenaFormat(arena, "%s %s", shapeText(shapeOf(type)).text,
                     elementText(arena, type));
}

static const char *widthText(Arena *arena, MlirOperation op) {
  int bytes = vectorInUse(op).length * elementBytes(accessOf(op).type);
  return arenaFormat(arena, "%d byte%s at a time", bytes, bytes > 1 ? "s" : "");
}

static const char *copyOutcome(Arena *arena, MlirOperation op) {
  Access access = accessOf(op);
  Text text = {0};
  textFormat(&text, "%s to shared memory by ", tileText(arena, access.type));
  if (stringAttrIs(op, "engine", "tma"))
    textFormat(&text, "TMA%s", hasAttr(op, AttrMulticast) ? " multicast" : "");
  else
    textFormat(&text, "%s, %s",
               stringAttrIs(op, "engine", "async") ? "cp.async" : "threads",
               widthText(arena, op));
  if (access.ring.ptr)
    textFormat(&text, ", %d stages",
               (int)getIntAttr(definingOp(access.ring), "slots", 1));
  return textToArena(&text, arena);
}

static const char *accessOutcome(Arena *arena, MlirOperation op) {
  MlirType type = accessOf(op).type;
  if (!isTile(type))
    return arenaFormat(arena, "one %s", elementText(arena, type));
  if (hasAttr(op, AttrTma))
    return arenaFormat(arena, "%s through shared memory by TMA",
                       tileText(arena, type));
  return arenaFormat(arena, "%s %s registers, %s", tileText(arena, type),
                     opKind(op) == OpLoad ? "to" : "from",
                     widthText(arena, op));
}

static const char *mmaOutcome(Arena *arena, MlirOperation op) {
  Matmul matmul = liveMatmul(op);
  Plan plan = planOf(op);
  const char *precision = getStringAttr(op, "precision");
  return arenaFormat(
      arena, "%dx%dx%d %s%s by %s on %dx%d warps%s%s", (int)matmul.m,
      (int)matmul.n, (int)matmul.k, elementText(arena, matmul.element),
      precision ? arenaFormat(arena, " (%s)", precision) : "",
      attrString(dictionaryEntry(getAttr(op, "plan"), "unit")), plan.warps[0],
      plan.warps[1],
      isTile(typeOf(operandOf(op, 0))) ? ", left operand in registers" : "",
      hasAttr(op, "async") ? ", overlapping what follows" : "");
}

static const char *reduceOutcome(Arena *arena, MlirOperation op) {
  MlirType type = typeOf(operandOf(op, 0));
  Layout layout = layoutOf(type);
  uint32_t axis = axisMask(layout.shape, getIntAttr(op, "axis", 0)), lanes = 0;
  for (int i = 0; i < LaneBits; i++)
    lanes |= layout.thread[i];
  return arenaFormat(arena, "%s %s", tileText(arena, type),
                     opKind(op) == OpReduce && isVote(op) ? "by a vote"
                     : scratchOf(op).bytes ? "across warps, in shared memory"
                     : lanes & axis        ? "within warps, by shuffles"
                                           : "within threads");
}

const char *outcomeOf(Arena *arena, MlirOperation op) {
  switch (opKind(op)) {
  case OpCopy:
    return copyOutcome(arena, op);
  case OpLoad:
  case OpStore:
    return accessOutcome(arena, op);
  case OpAtomic:
    if (hasAttr(op, AttrTma))
      return accessOutcome(arena, op);
    return arenaFormat(arena, "%s in global memory",
                       tileText(arena, accessOf(op).type));
  case OpMma:
    return mmaOutcome(arena, op);
  case OpReduce:
    return reduceOutcome(arena, op);
  case OpWriteShared:
    return arenaFormat(arena, "%s from registers to shared memory",
                       tileText(arena, typeOf(operandOf(op, 0))));
  case OpClusterReduce:
  case OpSplitKReduce:
    return "across the blocks of a cluster";
  case OpSplitKStore:
  case OpSplitKSum:
    return "across blocks, in scratch memory";
  default:
    break;
  }
  Layout layout = layoutShown(op);
  if (layout.shape.rank && scratchOf(op).bytes)
    return arenaFormat(arena, "%s through shared memory",
                       tileText(arena, typeOf(resultOf(op))));
  return touchesMemory(op) ? "by each thread, in global memory" : NULL;
}

Layout layoutShown(MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind == OpReduce || (kind == OpCopy && stringAttrIs(op, "engine", "tma")))
    return (Layout){0};
  MlirType type = isAccess(kind)                   ? accessOf(op).type
                  : mlirOperationGetNumResults(op) ? typeOf(resultOf(op))
                                                   : (MlirType){0};
  return type.ptr && isTile(type) && hasLayout(type) ? layoutOf(type)
                                                     : (Layout){0};
}

// The op that fills a buffer, through any of its slots.
static MlirOperation fillerOf(MlirValue buffer) {
  FOR_EACH_USE (use, buffer) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (opKind(user) == OpSlot)
      user = fillerOf(resultOf(user));
    if (opKind(user) == OpCopy || opKind(user) == OpWriteShared)
      return user;
  }
  return NO_OP;
}

const char *purposeOf(Arena *arena, MlirOperation op) {
  if (opKind(op) == OpRing)
    return "mbarriers";
  if (opKind(op) != OpAlloc)
    return subjectOf(arena, op);
  MlirType type = typeOf(resultOf(op));
  MlirOperation filler = fillerOf(resultOf(op));
  return arenaFormat(arena, "%s: %s, %d-byte swizzle",
                     filler.ptr ? subjectOf(arena, filler) : "buffer",
                     tileText(arena, type), (int)sharedSwizzle(type));
}

const char *launchShapeOf(Arena *arena, MlirOperation kernel) {
  Text text = {0};
  if (pingPongGroups(kernel) > 1)
    textFormat(&text, "ping-pong between %d groups of ",
               pingPongGroups(kernel));
  textFormat(&text, "%d warp%s", warpsOf(kernel),
             warpsOf(kernel) > 1 ? "s" : "");
  if (nestedOpsOfKind(arena, kernel, OpSpecialize).count)
    textFormat(&text, " and a producer");
  Ops loops = nestedOpsOfKind(arena, kernel, OpFor);
  bool isPersistent = false;
  FOR_EACH (loop, loops)
    isPersistent |= hasAttr(*loop, AttrPrograms);
  if (isPersistent)
    textFormat(&text, ", persistent blocks");
  if (hasAttr(kernel, AttrSplitK))
    textFormat(&text, ", split-K clusters of up to %d", clusterOf(kernel));
  else if (clusterOf(kernel) > 1)
    textFormat(&text, ", multicast clusters of up to %d", clusterOf(kernel));
  if (hasAttr(kernel, AttrSplitTail))
    textFormat(&text, ", split-K in the last wave");
  if (getIntAttr(kernel, AttrPack, 1) > 1)
    textFormat(&text, ", %d programs in a block",
               (int)getIntAttr(kernel, AttrPack, 1));
  if (hasAttr(kernel, AttrSpread))
    textFormat(&text, ", a cluster for each program");
  return textToArena(&text, arena);
}
