// Chain.c: find the kernels that run among others in a graph, and which of
// their inputs could be read while earlier ones finish.
//
// tile.chained records two guesses for each parameter. It is steady if no call
// before any of the kernel's writes it, as with weights; --tile-load-ahead
// loads those early. It is cold if it is probably not in L2: it is steady, or
// each part of it has one reader, as with a KV cache. --tile-fetch-ahead
// prefetches those. Temporaries have just been written, and are neither.

#include "Effects.h"

#include "tilec/Dialect/Chain.h"
#include "tilec/Transforms/Passes.h"

typedef struct {
  MlirOperation kernel;
  Formals formals;
  bool isChained;
  bool reachesAnything;
  int64_t *inputs; // What Chain.h says of each parameter.
} Callee;

typedef struct {
  Graph graph;
  const Map *callees; // By interned name.
} Chain;

// A bit for each axis of the grid that the value may depend on.
static unsigned gridAxesBehind(Map *seen, MlirValue value) {
  if (mapGet(seen, value.ptr))
    return 0;
  mapValue(seen, value, value);
  MlirOperation op = definingOp(value);
  if (!op.ptr)
    op = mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
  unsigned axes =
      opKind(op) == OpProgramId ? 1 << getIntAttr(op, "axis", 0) : 0;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    axes |= gridAxesBehind(seen, operandOf(op, i));
  return axes;
}

// Whether a load of the parameter moves with every axis of the grid.
static bool isReadInParts(Arena *arena, MlirOperation kernel, intptr_t i) {
  unsigned all = 0;
  for (int axis = 0; axis < 3; axis++)
    all |= !formulaIs(formulaAt(getAttr(kernel, AttrGrid), axis), 1) << axis;
  MlirValue parameter = mlirBlockGetArgument(blockOf(kernel, 0), i);
  Ops loads = nestedOpsOfKind(arena, kernel, OpLoad);
  FOR_EACH (load, loads)
    if (sameValue(rootMemory(operandOf(*load, 0)), parameter) &&
        !(all & ~gridAxesBehind(&(Map){arena}, resultOf(*load))))
      return true;
  return false;
}

// Whether the same launch of the graph may make another call after this one.
static bool isFollowed(MlirOperation call) {
  for (MlirOperation op = call; opKind(op) != OpGraph; op = parentOf(op))
    for (MlirOperation later = nextOp(op); later.ptr; later = nextOp(later))
      if (opKind(later) == OpCall || mlirOperationGetNumRegions(later))
        return true;
  return false;
}

// What the calls in the op, or the op itself, write.
static Roots writesOf(const Chain *c, MlirOperation op) {
  Arena *arena = c->graph.arena;
  Ops calls =
      opKind(op) == OpCall ? (Ops){&op, 1} : nestedOpsOfKind(arena, op, OpCall);
  Roots writes = {0};
  FOR_EACH (each, calls) {
    KernelCall call = callOf(&c->graph, *each);
    const Callee *callee = mapGet(c->callees, call.callee);
    // After an acquire, another stream may have written anything.
    Effects effects =
        callee->reachesAnything
            ? everyEffect(&c->graph)
            : effectsOfCall(arena, callee->formals, call.arguments);
    writes = joinRoots(arena, writes, effects.writes);
  }
  return writes;
}

static void chainCall(const Chain *c, MlirOperation op, Roots written) {
  KernelCall call = callOf(&c->graph, op);
  Callee *callee = mapGet(c->callees, call.callee);
  // A graph's first call waits for everything before it reads.
  callee->isChained |= written.count || isFollowed(op);
  if (!written.count)
    return;
  for (intptr_t i = 0; i < callee->formals.count; i++) {
    const Formal *own = &callee->formals.at[i];
    MlirValue root = call.arguments.at[i].window.root;
    // An address may follow from memory that is not yet written, and only a
    // view has bounds that keep it valid even so.
    bool isGiven = own->kind == PassedView && own->isRead && !own->isWritten &&
                   !isTemporary(root);
    bool isSteady = isGiven && !hasRoot(written, root);
    if (!isSteady || formalOfRoot(&c->graph, root)->kind != PassedView)
      callee->inputs[i] &= ~InputSteady;
    if (isSteady ||
        (isGiven && isReadInParts(c->graph.arena, callee->kernel, i)))
      callee->inputs[i] |= InputCold;
  }
}

// `written` is what calls before the block may have written.
static void chainBlock(const Chain *c, MlirBlock block, Roots written) {
  FOR_EACH_OP (op, block) {
    Roots after = joinRoots(c->graph.arena, written, writesOf(c, op));
    if (opKind(op) == OpCall)
      chainCall(c, op, written);
    for (intptr_t i = 0; i < mlirOperationGetNumRegions(op); i++)
      chainBlock(c, blockOf(op, i), opKind(op) == OpGraphFor ? after : written);
    written = after;
  }
}

bool chainCalls(Pass *pass, MlirOperation module) {
  Arena *arena = pass->arena;
  if (!hasFeature(pass->target, FeatureDependentLaunch) ||
      !graphCalls(arena, module).count)
    return true;
  Map callees = {arena};
  VEC(Callee *) all = {0};
  FOR_EACH_OP (op, blockOf(module, 0)) {
    if (opKind(op) != OpFunc || !interfaceName(op))
      continue;
    Callee *callee = ARENA_NEW(arena, Callee);
    *callee = (Callee){op, interfaceOf(arena, op).formals,
                       .reachesAnything = reachesAnything(arena, op)};
    callee->inputs = ARENA_ARRAY(arena, int64_t, callee->formals.count);
    for (intptr_t i = 0; i < callee->formals.count; i++)
      callee->inputs[i] = InputSteady;
    mapSet(&callees, interfaceName(op), callee);
    VEC_PUSH(arena, all, callee);
  }
  FOR_EACH_OP (op, blockOf(module, 0))
    if (opKind(op) == OpGraph)
      chainBlock(&(Chain){graphOf(arena, op), &callees}, blockOf(op, 0),
                 (Roots){0});
  // A kernel that may wait for another stream's must not let blocks that wait
  // for it take the room which that one needs.
  FOR_EACH (callee, all)
    if ((*callee)->isChained && !(*callee)->reachesAnything)
      setIntsAttr((*callee)->kernel, AttrChained, (*callee)->inputs,
                  (*callee)->formals.count);
  return true;
}
