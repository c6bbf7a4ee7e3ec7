// Preconditions.c: what every pass takes for granted about a module.
//
// An op's verifier sees only that op, and only if it is the tile dialect's.
// These are the rules that span a kernel, or that bind arith, math and scf. The
// IR may have been edited by hand, so they are checked before each pass.

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/HostValues.h"
#include "tilec/Dialect/Multicast.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Dialect/Verify.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

#include <string.h>

static bool isOfDialect(MlirOperation op, const char *prefix) {
  return !strncmp(opName(op), prefix, strlen(prefix));
}

static bool checkParameter(MlirOperation kernel, MlirValue parameter) {
  MlirType type = typeOf(parameter);
  if (isTile(type) || isShared(type) || isRing(type))
    return opError(kernel, "a parameter is a view, a pointer or a scalar");
  if (!verifyType(kernel, type))
    return false;
  MlirAttribute name = getArgumentAttr(parameter, AttrName);
  if (name.ptr && !isIdentifier(attrString(name)))
    return opError(kernel, "tile.name must be an identifier");
  MlirAttribute sizes = getArgumentAttr(parameter, AttrShape);
  return !sizes.ptr || formulaCount(sizes) == valueShape(parameter).rank ||
         opError(kernel, "tile.shape needs a formula for each axis");
}

// Passes trace a buffer or a ring straight to the op that made it.
static bool checkValues(MlirOperation op, Values values) {
  FOR_EACH (value, values) {
    MlirType type = typeOf(*value);
    if (isShared(type) || isRing(type))
      return opError(op, "%s cannot carry a buffer or a ring", opName(op));
    if (!verifyType(op, type))
      return false;
  }
  return true;
}

static bool checkUpstreamOp(Arena *arena, MlirOperation op) {
  // The canonicaliser makes ops of these dialects that Ops.def does not list.
  if ((opKind(op) == OpOther && !isOfDialect(op, "arith.") &&
       !isOfDialect(op, "math.") && !isOfDialect(op, "ub.poison")) ||
      opKind(op) == OpFunc || opKind(op) == OpModule)
    return opError(op, "a kernel cannot hold '%s'", opName(op));
  for (intptr_t i = 0; i < mlirOperationGetNumRegions(op); i++)
    if (blockOf(op, i).ptr &&
        !checkValues(op, argumentsOf(arena, blockOf(op, i))))
      return false;
  return checkValues(op, resultsOf(arena, op));
}

static bool checkMapped(MlirOperation op) {
  MlirValue view = accessOf(op).memory;
  if (definingKind(view) == OpSubview)
    return isMappable(view) ||
           opError(op, "TMA needs a subview to have 2 or 3 of a parameter's "
                       "axes, with its last");
  return isViewParameter(view) || isMappable(view) ||
         opError(op, "TMA needs a made view to be of a pointer parameter, with "
                     "the host's strides, of which the last is 1");
}

static bool checkCopy(MlirOperation op) {
  Access access = accessOf(op);
  if (stringAttrIs(op, "engine", "tma") && !checkMapped(op))
    return false;
  bool isProducers = isInProducer(op) && producerWarpsOf(op);
  int warps = isProducers ? producerWarpsOf(op) : warpsOf(op);
  if (layoutOf(access.type).threadBits != LaneBits + floorLog2(warps))
    return opError(op, "this copy needs a layout for %d warps", warps);
  MlirOperation ring = access.ring.ptr ? definingOp(access.ring) : NO_OP;
  if (ring.ptr && !stringAttrIs(op, "engine", getStringAttr(ring, "engine")) &&
      !(isProducers && stringAttrIs(op, "engine", "async")))
    return opError(op, "a copy needs the engine of its ring");
  if (!hasAttr(op, AttrMulticast))
    return true;
  int64_t side;
  formulaNumber(clusterSide(op, (int)getIntAttr(op, AttrMulticast, 0)), &side);
  side = maxInt(side, 2);
  return mostSharers(op) >= side ||
         opError(op, "this multicast needs a buffer of a multiple of %d rows",
                 8 * (int)side);
}

static bool checkTmaStore(MlirOperation op) {
  return planStaging(op).box.ptr ||
         opError(op, "a TMA store needs a layout that gives each warp whole "
                     "boxes of its own");
}

static bool checkDeferred(MlirOperation load) {
  MlirOperation user = onlyUser(resultOf(load));
  if (opKind(user) != OpAwait ||
      !mlirBlockEqual(mlirOperationGetBlock(user), mlirOperationGetBlock(load)))
    return opError(load, "a deferred load needs one user: an await beside it");
  return deferredBytes(load) ||
         opError(load,
                 "a deferred load needs vectors of 16 bytes, and no `other`");
}

static bool checkProducer(Arena *arena, MlirOperation specialize) {
  FOR_EACH_OP (top, blockOf(specialize, 0)) {
    Ops ops = nestedOps(arena, top);
    VEC_PUSH(arena, ops, top);
    FOR_EACH (op, ops) {
      Values values = resultsOf(arena, *op);
      appendValues(arena, &values, operandsOf(arena, *op));
      FOR_EACH (value, values)
        if (isTile(typeOf(*value)) && !hasAttr(specialize, "warps"))
          return opError(*op, "a producer is one thread, and holds no tiles");
      if (scratchOf(*op).hasBarrier || opKind(*op) == OpMma)
        return opError(*op, "a producer cannot run %s", opName(*op));
    }
  }
  return true;
}

static bool checkSend(Arena *arena, MlirOperation op) {
  MlirOperation kernel = kernelOf(op), store = sentStoreOf(kernel);
  Ops sends = nestedOpsOfKind(arena, kernel, OpSend);
  return (sends.count == 1 && store.ptr && hasAttr(store, AttrTma) &&
          (opKind(op) == OpSend || sameOp(op, store)) &&
          isInProducer(sends.at[0]) && movesRegisters(kernel) &&
          producerWarpsOf(kernel) <= 1 &&
          mlirOperationGetNumOperands(sends.at[0]) ==
              1 + accessOf(store).rank) ||
         opError(op, "one `sent` TMA store goes with one tile.send of its "
                     "address, in a producer that has warps to spare");
}

static bool checkOp(Arena *arena, MlirOperation op) {
  if (!isOfDialect(op, "tile."))
    return checkUpstreamOp(arena, op);
  if ((opKind(op) == OpSend || hasAttr(op, "sent")) && !checkSend(arena, op))
    return false;
  switch (opKind(op)) {
  case OpCopy:
    return checkCopy(op);
  case OpLoad:
    return !hasAttr(op, AttrDeferred) || checkDeferred(op);
  case OpAwait:
    return (definingKind(operandOf(op, 0)) == OpLoad &&
            hasAttr(definingOp(operandOf(op, 0)), AttrDeferred)) ||
           opError(op, "only a deferred load can be awaited");
  case OpStore:
  case OpAtomic:
    return !hasAttr(op, AttrTma) || (checkMapped(op) && checkTmaStore(op));
  case OpTurnWait:
  case OpTurnPass:
    return pingPongGroups(op) * warpsOf(op) == 2 * GroupWarps ||
           opError(op, "taking turns needs two warpgroups");
  case OpBarrier:
    return !hasAttr(op, "joint") ||
           (enclosingOp(op, OpSpecialize).ptr && producerWarpsOf(op) &&
            !hasAttr(enclosingOp(op, OpSpecialize), "copier")) ||
           opError(op, "a joint barrier needs a producer of whole warps");
  case OpSpecialize:
    return checkProducer(arena, op);
  default:
    return true;
  }
}

static bool checkKernel(Arena *arena, MlirOperation kernel) {
  MlirBlock body = blockOf(kernel, 0);
  if (!body.ptr || mlirBlockGetNextInRegion(body).ptr ||
      opKind(mlirBlockGetTerminator(body)) != OpReturn)
    return opError(kernel, "a kernel needs a body of one block");
  if (mlirOperationGetNumOperands(mlirBlockGetTerminator(body)))
    return opError(kernel, "a kernel returns nothing");
  if (!isIdentifier(getStringAttr(kernel, "sym_name")))
    return opError(kernel, "a kernel's name must be an identifier");
  const Target *target = targetOf(kernel);
  if (clusterOf(kernel) > 1 && target && !hasFeature(target, FeatureClusters))
    return opError(kernel, "%s has no clusters", target->name);
  if (pingPongGroups(kernel) > 1 && warpsOf(kernel) != GroupWarps)
    return opError(kernel, "tile.ping_pong needs 4 warps");
  Values parameters = argumentsOf(arena, body);
  FOR_EACH (parameter, parameters)
    if (!checkParameter(kernel, *parameter))
      return false;
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    if (!checkOp(arena, *op))
      return false;
  return checkSwitches(kernel);
}

static bool checkTopLevelOp(Arena *arena, MlirOperation op) {
  if (opKind(op) == OpFunc)
    return checkKernel(arena, op);
  return opKind(op) == OpGraph || isOfDialect(op, "llvm.") ||
         opError(op, "a module holds kernels and graphs, not '%s'", opName(op));
}

// The runtime would refuse too many, but only once they were all compiled.
static bool checkKernelCount(MlirOperation module) {
  int count = 0;
  const char *previous = NULL;
  FOR_EACH_OP (op, blockOf(module, 0)) {
    const char *name = interfaceName(op);
    count += name && name != previous && !hasAttr(op, AttrPlain);
    previous = name;
    if (count > MaxKernels)
      return opError(op, "a module has at most %d kernels", MaxKernels);
  }
  return true;
}

bool checkPreconditions(MlirOperation module) {
  Arena arena = {0};
  bool ok = checkSwitches(module) && checkKernelCount(module);
  FOR_EACH_OP (op, blockOf(module, 0))
    ok = ok && checkTopLevelOp(&arena, op);
  arenaFree(&arena);
  return ok;
}
