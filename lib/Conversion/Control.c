// Control.c: loops, branches, warp roles and barriers. Every thread of a role
// takes the same path, so control flow keeps its form and carries more values.

#include "SplitKReduce.h"

#include "tilec/Dialect/Multicast.h"
#include "tilec/Dialect/Plan.h"

// In a block of three warpgroups, which start with 168 each.
enum { RegistersOfThree = 3 * 168 };

// Narrow elements are carried round a loop packed in words, as MMAs and stores
// take them.
static bool travelsPacked(MlirType type) {
  return isTile(type) && (elementBits(type) == 8 || elementBits(type) == 16) &&
         wordsHeld(type) > 1;
}

static Values flatten(Lowering *l, MlirOperation op) {
  Values all = {0};
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    Values held = lowered(l, operandOf(op, i));
    appendValues(l->arena, &all,
                 travelsPacked(typeOf(operandOf(op, i)))
                     ? packWords(&l->b, l->arena, held)
                     : held);
  }
  return all;
}

typedef VEC(MlirType) Types;

static void appendTypes(Lowering *l, Types *types, MlirType type) {
  intptr_t count = 1;
  MlirType held = registerType(type);
  if (travelsPacked(type)) {
    count = wordsHeld(type);
    held = l->i32;
  } else if (isTile(type)) {
    Layout layout = layoutOf(type);
    count = registerCount(&layout);
  } else if (isView(type) || isPointer(type)) {
    count = 1 + shapeOf(type).rank * FieldsPerAxis;
    held = l->i64;
  }
  while (count--)
    VEC_PUSH(l->arena, *types, held);
}

static Types flattenTypes(Lowering *l, Values values) {
  Types types = {0};
  FOR_EACH (value, values)
    appendTypes(l, &types, typeOf(*value));
  return types;
}

static void distribute(Lowering *l, Values originals, Values flat) {
  intptr_t next = 0;
  FOR_EACH (original, originals) {
    intptr_t count = flattenTypes(l, VALUES(*original)).count;
    Values held = sliceValues(flat, next, count);
    if (travelsPacked(typeOf(*original)))
      held =
          unpackWords(&l->b, l->arena, held, registerType(typeOf(*original)));
    setLowered(l, *original, held);
    next += count;
  }
}

// ptxas moves the entry to the start of its basic block, so before the loop it
// would come ahead of the arithmetic that it is meant to hide.
static void enterInFirstIteration(Lowering *l, MlirOperation loop) {
  MlirValue counter = mlirBlockGetArgument(blockOf(loop, 0), 0);
  Builder outer =
      beginWhen(l, buildCompare(&l->b, CmpEq, counter, operandOf(loop, 0)));
  buildEntry(l);
  endWhen(l, outer);
}

// Whether the results of mma.sync leave a loop's other work few registers.
static bool isCrowded(Lowering *l, MlirOperation loop) {
  int64_t words = 0;
  FOR_EACH_OP (op, blockOf(loop, 0))
    if (opKind(op) == OpMma && planOf(op).unit == UnitMmaSync)
      words += wordsHeld(typeOf(resultOf(op)));
  return words >= l->pass->target->limits.accumulatorRegisters;
}

// The thread's number, in a form that seems to change with the counter. ptxas
// then works addresses out in each iteration, where it would have hoisted them
// and spilled.
static MlirValue threadInIteration(Lowering *l, MlirValue counter) {
  Builder *b = &l->b;
  MlirValue zero =
      buildPurePtx(b, l->i32, VALUES(buildResize(b, counter, 32, false)),
                   "{ .reg .b32 %%zero; mov.u32 %%zero, %%dynamic_smem_size; "
                   "shr.s32 %%zero, %%zero, 31; and.b32 $0, $1, %%zero; }");
  return buildBinary(b, OpOrI, l->thread, zero);
}

static void lowerRegion(Lowering *l, MlirBlock source, MlirOperation op,
                        int region) {
  if (!source.ptr)
    return;
  Values arguments = argumentsOf(l->arena, source);
  MlirBlock block = addBlock(op, region, NO_VALUES);
  Types types = flattenTypes(l, arguments);
  FOR_EACH (type, types)
    mlirBlockAddArgument(block, *type, l->b.location);
  Builder outer = l->b;
  l->b = builderAtEnd(block, outer.location);
  distribute(l, arguments, argumentsOf(l->arena, block));
  MlirOperation original = mlirBlockGetParentOperation(source);
  if (!l->hasEntered && l->role == RoleProducer && opKind(op) == OpFor &&
      !nestedOpsOfKind(l->arena, original, OpFor).count)
    enterInFirstIteration(l, op);
  MlirValue thread = l->thread;
  if (opKind(op) == OpFor && isCrowded(l, original))
    l->thread = threadInIteration(l, mlirBlockGetArgument(block, 0));
  lowerBlock(l, source);
  l->thread = thread;
  l->b = outer;
}

void lowerControl(Lowering *l, MlirOperation op) {
  Values results = resultsOf(l->arena, op);
  Types types = flattenTypes(l, results);
  intptr_t regions = mlirOperationGetNumRegions(op);
  MlirOperation copy = buildOp(&l->b, opName(op), flatten(l, op), types.at,
                               types.count, regions);
  if (hasAttr(op, "unsignedCmp"))
    setUnitAttr(copy, "unsignedCmp");
  distribute(l, results, resultsOf(l->arena, copy));
  for (intptr_t i = 0; i < regions; i++)
    lowerRegion(l, blockOf(op, i), copy, i);
}

static int consumerWarps(MlirOperation kernel) {
  return warpsOf(kernel) * pingPongGroups(kernel);
}

MlirValue buildPingPongId(Lowering *l) {
  return buildBinaryInt(&l->b, OpDivUI, l->warp, l->warps);
}

int threadCount(MlirOperation kernel) {
  FOR_EACH_OP (op, blockOf(kernel, 0)) {
    if (opKind(op) != OpSpecialize)
      continue;
    int producers =
        movesRegisters(kernel)
            ? GroupWarps
            : maxInt(producerWarpsOf(kernel), 1) + hasAttr(op, "copier");
    return (consumerWarps(kernel) + producers) * WarpSize;
  }
  return warpsOf(kernel) * WarpSize;
}

static bool branchesOnTiles(Lowering *l) {
  Ops branches = nestedOpsOfKind(l->arena, l->kernel, OpIf);
  FOR_EACH (branch, branches)
    if (mlirOperationGetNumResults(*branch) &&
        isTile(typeOf(resultOf(*branch))))
      return true;
  return false;
}

// Whether the consumers' MMAs need only accumulators, which leave an epilogue
// enough.
static bool canSpareRegisters(Lowering *l) {
  enum { MostWords = 160 };
  int64_t elements = 0;
  Ops mmas = nestedOpsOfKind(l->arena, l->kernel, OpMma);
  FOR_EACH (mma, mmas) {
    if (planOf(*mma).unit != UnitWgmma || addsInSteps(*mma) ||
        isTile(typeOf(operandOf(*mma, 0))))
      return false;
    elements += liveMatmul(*mma).m * liveMatmul(*mma).n;
  }
  return elements <= (int64_t)MostWords * warpsOf(l->kernel) * WarpSize;
}

// A warpgroup that copies holds addresses, in what the accumulators leave.
static int producerRegisters(Lowering *l) {
  enum { ForScalars = 40, ForFew = 56, ForMany = 88, LeanAccumulator = 128 };
  // A backward pass fills its registers. With a mask too, ptxas would serialise
  // its wgmmas, which costs more than the few words that the producer spills.
  enum { Fewest = 24 };
  // It may also hold its piece of a program, or its tiles' width and its
  // cluster's shape.
  bool holdsMore =
      hasAttr(l->kernel, AttrSplitTail) ||
      (hasAttr(l->kernel, AttrWidth) && hasAttr(l->kernel, AttrClusterSides));
  if (producerWarpsOf(l->kernel) < GroupWarps && holdsMore &&
      canSpareRegisters(l))
    return ForFew;
  if (producerWarpsOf(l->kernel) < GroupWarps)
    return sentStoreOf(l->kernel).ptr && branchesOnTiles(l) ? Fewest
                                                            : ForScalars;
  int64_t words = 0;
  Ops mmas = nestedOpsOfKind(l->arena, l->kernel, OpMma);
  FOR_EACH (mma, mmas)
    words += wordsHeld(typeOf(resultOf(*mma))) * (1 + addsInSteps(*mma));
  return words <= LeanAccumulator ? ForMany : ForFew;
}

MlirValue isFirstProducerWarp(Lowering *l) {
  return buildCompare(&l->b, CmpEq, l->warp,
                      buildI32(&l->b, consumerWarps(l->kernel)));
}

static bool isInvariant(MlirOperation op, MlirOperation loop) {
  OpKind kind = opKind(op);
  if (!isEffectFree(op) || mlirOperationGetNumRegions(op) || kind == OpDivSI ||
      kind == OpDivUI || kind == OpRemSI || kind == OpRemUI)
    return false;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (isDefinedWithin(operandOf(op, i), loop))
      return false;
  return mlirOperationGetNumResults(op);
}

// A lone thread waits for each of its instructions, so what it does for a slot
// can take longer than the slot's MMAs. Most of that is the same every time.
static void hoistInvariants(Arena *arena, MlirOperation producer) {
  Ops loops = nestedOpsOfKind(arena, producer, OpFor);
  FOR_EACH (loop, loops) {
    if (nestedOpsOfKind(arena, *loop, OpFor).count)
      continue;
    Ops ops = nestedOps(arena, *loop);
    FOR_EACH (op, ops)
      if (isInvariant(*op, *loop))
        mlirOperationMoveBefore(*op, *loop);
  }
}

// Lowers it for the producer's warps from number `first`, which start the
// copies of one engine, or with null, of both. Senders start none.
static void lowerProducer(Lowering *l, MlirBlock source, int first,
                          const char *engine) {
  Builder *b = &l->b, outer = *b;
  MlirValue thread = l->thread;
  int warps = producerWarpsOf(l->kernel);
  l->engine = engine;
  bool hadEntered = l->hasEntered;
  bool copies = warps && startsCopies(l, "async");
  if (warps < GroupWarps)
    beginWhen(l, buildCompare(b, first == FirstSender ? CmpUge : CmpEq, l->warp,
                              buildI32(b, consumerWarps(l->kernel) + first)));
  if (!copies && startsCopies(l, "tma"))
    beginWhen(l, buildElect(b));
  if (warps) {
    l->warps = warps;
    l->thread = buildBinaryInt(b, OpAndI, thread, warps * WarpSize - 1);
  }
  lowerBlock(l, source);
  if (hasAttr(l->kernel, AttrAdmitsNext))
    admitNextKernel(l);
  // A thread's copies must land before it exits.
  if (copies)
    buildPtx(b, "cp.async.wait_all;", NO_VALUES);
  else
    hoistInvariants(l->arena, mlirBlockGetParentOperation(b->block));
  l->engine = NULL;
  l->hasEntered = hadEntered;
  l->thread = thread;
  l->warps = warpsOf(l->kernel);
  endWhen(l, outer);
}

static void lowerConsumer(Lowering *l, MlirBlock source) {
  MlirValue thread = l->thread;
  if (pingPongGroups(l->kernel) > 1)
    l->thread = buildBinaryInt(&l->b, OpAndI, thread, l->warps * WarpSize - 1);
  lowerBlock(l, source);
  l->thread = thread;
}

static void lowerRole(Lowering *l, Role role, MlirBlock source,
                      MlirBlock block) {
  Builder *b = &l->b;
  *b = builderAtEnd(block, b->location);
  l->role = role;
  int registers = producerRegisters(l);
  if (movesRegisters(l->kernel))
    buildPtx(b,
             arenaFormat(l->arena, "setmaxnreg.%s.sync.aligned.u32 %d;",
                         role == RoleProducer ? "dec" : "inc",
                         role == RoleProducer
                             ? registers
                             : (RegistersOfThree - registers) / 2),
             NO_VALUES);
  if (role == RoleConsumer) {
    lowerConsumer(l, source);
  } else if (hasAttr(mlirBlockGetParentOperation(source), "copier")) {
    lowerProducer(l, source, 0, "tma");
    lowerProducer(l, source, 1, "async");
  } else {
    lowerProducer(l, source, 0, NULL);
  }
  if (role == RoleProducer && sentStoreOf(l->kernel).ptr)
    lowerProducer(l, source, FirstSender, "send");
  buildExit(l);
  buildEffect(b, OpYield, NO_VALUES);
}

// Runs the instruction in short calls alone, or else in long ones.
static void controlGrid(Lowering *l, const char *action, bool isShort) {
  Formula admits = getFormulaAttr(l->kernel, AttrAdmitsNext);
  if (l->isDependentLaunch && admits)
    buildPtx(&l->b, arenaFormat(l->arena, "@$0 griddepcontrol.%s;", action),
             VALUES(buildCompare(&l->b, isShort ? CmpNe : CmpEq,
                                 hostCount(l, admits), buildI32(&l->b, 0))));
}

void lowerSpecialize(Lowering *l, MlirOperation op) {
  // A long call waits here, once, rather than in each program.
  if (!l->hasEntered)
    controlGrid(l, "wait", false);
  Builder outer = l->b;
  MlirValue produces = buildCompare(&outer, CmpUge, l->warp,
                                    buildI32(&outer, consumerWarps(op)));
  MlirOperation branch = buildIf(&outer, produces, NULL, 0, true);
  lowerRole(l, RoleProducer, blockOf(op, 0), blockOf(branch, 0));
  lowerRole(l, RoleConsumer, blockOf(op, 1), blockOf(branch, 1));
  l->b = outer;
}

MlirValue buildBarrierId(Lowering *l) {
  if (l->role == RoleEveryone || pingPongGroups(l->kernel) == 1)
    return buildI32(&l->b, l->role != RoleEveryone);
  return buildBinaryInt(&l->b, OpAddI, buildPingPongId(l), 1);
}

void buildBarrier(Lowering *l) {
  if (l->warps == 1 && l->role == RoleEveryone)
    buildWarpSync(&l->b);
  else if (l->role == RoleEveryone)
    buildOp(&l->b, "nvvm.barrier0", NO_VALUES, NULL, 0, 0);
  else if (l->role == RoleConsumer)
    buildPtx(&l->b,
             arenaFormat(l->arena, "bar.sync $0, %d;", l->warps * WarpSize),
             VALUES(buildBarrierId(l)));
}

// The consumers have barriers 1 and 2, and senders those from 4.
void buildJointBarrier(Lowering *l) {
  int warps = consumerWarps(l->kernel) + producerWarpsOf(l->kernel);
  buildPtx(&l->b, arenaFormat(l->arena, "bar.sync 3, %d;", warps * WarpSize),
           NO_VALUES);
}

void buildClusterBarrier(Lowering *l) {
  buildOp(&l->b, "nvvm.cluster.arrive", NO_VALUES, NULL, 0, 0);
  buildOp(&l->b, "nvvm.cluster.wait", NO_VALUES, NULL, 0, 0);
}

void meetSharers(Lowering *l) {
  Builder outer = beginWhen(
      l, buildCompare(&l->b, CmpUgt, hostCount(l, clusterBlocks(l->kernel)),
                      buildI32(&l->b, 1)));
  buildClusterBarrier(l);
  endWhen(l, outer);
}

// With programmatic dependent launch, a block may start, and set itself up,
// while the stream's previous kernel ends. It waits here, before its first
// access.
void buildEntry(Lowering *l) {
  l->hasEntered = true;
  if (l->role != RoleEveryone)
    controlGrid(l, "wait", true);
  else if (l->isDependentLaunch)
    buildPtx(&l->b, "griddepcontrol.wait;", NO_VALUES);
}

// Once every block has come here, the next kernel's may start on any
// multiprocessor that has room, rather than when the last block has exited.
void admitNextKernel(Lowering *l) {
  if (!l->hasEntered)
    buildEntry(l);
  controlGrid(l, "launch_dependents", true);
}

// A block's shared memory must outlast its TMA stores and its peers' signals.
void buildExit(Lowering *l) {
  if (l->usesTmaStore && l->role != RoleProducer)
    buildPtx(&l->b, "cp.async.bulk.wait_group.read 0;", NO_VALUES);
  // A cluster's barriers count the producer's threads too.
  Ops sums = nestedOpsOfKind(l->arena, l->kernel, OpSplitKReduce);
  for (intptr_t i = 0; l->role == RoleProducer && i < sums.count; i++)
    joinSplitKReduce(l, sums.at[i]);
  if (hasAttr(l->kernel, AttrClusterSides))
    meetSharers(l);
  else if (clusterOf(l->kernel) > 1 && !sums.count)
    buildClusterBarrier(l);
}
