// TileToLLVM.c: from a program on tiles to the code of one thread.
//
//   Before                                 After
//   %y = arith.addf %x, %x                 %y0 = llvm.fadd %x0, %x0 : f32
//        : tensor<256xf32, #layout>        %y1 = llvm.fadd %x1, %x1 : f32
//
// A tile becomes the scalars that its layout gives the thread. The new function
// is built beside the old one, still with arith and scf ops, and upstream's
// conversions then finish the job.

#include "SplitKReduce.h"

#include "mlir-c/Dialect/LLVM.h"
#include "tilec/Dialect/Plan.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

static const char sharedSymbol[] = "tilec_shared";

Values lowered(Lowering *l, MlirValue value) {
  const Values *held = mapGet(&l->values, value.ptr);
  assert(held && "definitions are lowered before their uses");
  return *held;
}

void setLowered(Lowering *l, MlirValue value, Values held) {
  Values *kept = ARENA_NEW(l->arena, Values);
  appendValues(l->arena, kept, held);
  mapSet(&l->values, value.ptr, kept);
}

void setLoweredScalar(Lowering *l, MlirValue value, MlirValue held) {
  setLowered(l, value, VALUES(held));
}

MlirType registerType(MlirType type) {
  return isFloat8(type) ? intType(mlirTypeGetContext(type), 8)
                        : elementType(type);
}

Layout heldLayout(Lowering *l, MlirType type) {
  return isTile(type) ? layoutOf(type)
                      : (Layout){.threadBits = LaneBits + floorLog2(l->warps)};
}

Values zeros(Lowering *l, MlirType type, intptr_t count) {
  Values values = allocValues(l->arena, count);
  MlirValue zero = buildZero(&l->b, registerType(type));
  FOR_EACH (value, values)
    *value = zero;
  return values;
}

MlirValue isFirstThread(Lowering *l) {
  return buildCompare(&l->b, CmpEq, l->thread, buildI32(&l->b, 0));
}

MlirValue scratchAddress(Lowering *l, MlirOperation op) {
  return buildBinaryInt(&l->b, OpAddI, l->sharedBase,
                        getIntAttr(op, AttrOffset, 0));
}

void cannotLower(Lowering *l, MlirOperation op) {
  opError(op, "'%s' on these types has no lowering to a GPU", opName(op));
  l->hasFailed = true;
}

static void lowerNothing(Lowering *l, MlirOperation op) { (void)l, (void)op; }

static void lowerConstant(Lowering *l, MlirOperation op) {
  MlirType type = typeOf(resultOf(op));
  if (isTile(type)) {
    cannotLower(l, op);
    return;
  }
  MlirValue constant = resultOf(buildClone(&l->b, op, &(Map){l->arena}));
  if (isFloat8(type))
    constant =
        buildValue(&l->b, OpBitcast, registerType(type), VALUES(constant));
  setLoweredScalar(l, resultOf(op), constant);
}

static void lowerBlockId(Lowering *l, MlirOperation op) {
  const char *name =
      arenaFormat(l->arena, "ctaid.%c", "xyz"[getIntAttr(op, "axis", 0)]);
  setLoweredScalar(l, resultOf(op), buildSpecialRegister(&l->b, name));
}

static void lowerPingPongId(Lowering *l, MlirOperation op) {
  setLoweredScalar(l, resultOf(op), buildPingPongId(l));
}

static void lowerClusterRank(Lowering *l, MlirOperation op) {
  setLoweredScalar(l, resultOf(op),
                   buildSpecialRegister(&l->b, "cluster.ctarank"));
}

static void lowerLaunchValue(Lowering *l, MlirOperation op) {
  setLoweredScalar(
      l, resultOf(op),
      hostValue(l,
                isPointer(typeOf(resultOf(op))) ? l->i64 : typeOf(resultOf(op)),
                getFormulaAttr(op, "value")));
}

static void lowerSameAddress(Lowering *l, MlirOperation op) {
  setLoweredScalar(l, resultOf(op), loweredScalar(l, operandOf(op, 0)));
}

static void lowerDim(Lowering *l, MlirOperation op) {
  setLoweredScalar(l, resultOf(op),
                   *viewField(lowered(l, operandOf(op, 0)),
                              getIntAttr(op, "axis", 0), FieldSize));
}

static void lowerAlloc(Lowering *l, MlirOperation op) {
  setLoweredScalar(l, resultOf(op), scratchAddress(l, op));
}

static void lowerSlot(Lowering *l, MlirOperation op) {
  MlirValue offset =
      buildBinaryInt(&l->b, OpMulI, loweredScalar(l, operandOf(op, 1)),
                     slotBytes(typeOf(resultOf(op))));
  setLoweredScalar(
      l, resultOf(op),
      buildBinary(&l->b, OpAddI, loweredScalar(l, operandOf(op, 0)), offset));
}

static void lowerSharedAccess(Lowering *l, MlirOperation op) {
  bool reads = opKind(op) == OpReadShared;
  MlirValue tile = reads ? resultOf(op) : operandOf(op, 0);
  Layout layout = heldLayout(l, typeOf(tile));
  Transfer transfer = bufferTransfer(l, operandOf(op, !reads), &layout);
  if (reads) {
    Values registers = allocValues(l->arena, registerCount(&layout));
    readShared(l, &transfer, registers);
    setLowered(l, tile, registers);
  } else {
    writeShared(l, &transfer, lowered(l, tile));
    fenceForWgmma(l);
  }
}

static void lowerBarrier(Lowering *l, MlirOperation op) {
  (hasAttr(op, "joint") ? buildJointBarrier : buildBarrier)(l);
}

static void lowerAnyLoad(Lowering *l, MlirOperation op) {
  (enclosingOp(op, OpPrologue).ptr ? lowerPrologueLoad
   : hasAttr(op, AttrDeferred)     ? lowerDeferredLoad
   : hasAttr(op, AttrStaged)       ? lowerStagedLoad
                                   : lowerLoad)(l, op);
}

static void lowerAnyStore(Lowering *l, MlirOperation op) {
  (hasAttr(op, AttrTma)      ? lowerTmaStore
   : hasAttr(op, AttrStaged) ? lowerStagedStore
                             : lowerStore)(l, op);
}

// TMA needs a ring's mbarriers. Without them, the threads copy.
static void lowerCopy(Lowering *l, MlirOperation op) {
  (stringAttrIs(op, "engine", "tma") && accessOf(op).ring.ptr
       ? lowerTmaCopy
       : lowerThreadCopy)(l, op);
}

static void lowerAnyMma(Lowering *l, MlirOperation op) {
  (planOf(op).unit == UnitWgmma ? lowerWgmma : lowerMma)(l, op);
}

static void (*const lowerings[])(Lowering *l, MlirOperation op) = {
#define OP(kind, name, traits, verify, run, facts, cost, pad, layout, scratch, \
           lower, ...)                                                         \
  [kind] = (lower),
#include "tilec/IR/Ops.def"
};

// A line table has one place for an instruction: the innermost. ptxas reads no
// escapes in a file's name, so a quote would end the name early.
static MlirLocation lineTablePlace(Lowering *l, MlirOperation op) {
  MlirLocation location = mlirOperationGetLocation(op);
  SourcePlace place = placeOf(location);
  if (!place.file)
    return mlirLocationUnknownGet(l->pass->context);
  char *file = arenaString(l->arena, place.file, strlen(place.file));
  for (char *at = file; *at; at++)
    if (*at == '"' || *at == '\\' || (unsigned char)*at < ' ')
      *at = '_';
  return mlirLocationFileLineColGet(l->pass->context, stringRef(file),
                                    place.line, place.column);
}

// In a short call, each role works out its first addresses while the previous
// kernel ends.
static bool followsEntry(Lowering *l, MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind == OpPrologue || hasAttr(op, "early"))
    return false;
  if (kind == OpSpecialize)
    return !hasAttr(l->kernel, AttrAdmitsNext);
  // The producer has waited by then. If its warp had to meet again for this,
  // ptxas would keep its loop out of the uniform registers.
  if (kind == OpReturn && l->role != RoleEveryone)
    return false;
  if (kind == OpFor && l->role != RoleEveryone &&
      (l->role == RoleProducer || hasAttr(op, AttrPrograms)))
    return false;
  return isAccess(kind) || actsOnce(kind) || kind == OpAsm ||
         kind == OpReturn || mlirOperationGetNumRegions(op);
}

void lowerBlock(Lowering *l, MlirBlock block) {
  FOR_EACH_OP (op, block) {
    if (l->hasFailed)
      return;
    l->b.location = lineTablePlace(l, op);
    if (!l->hasEntered && followsEntry(l, op))
      (l->mustWait.ptr ? buildLateEntry : buildEntry)(l);
    bool hadEntered = l->hasEntered;
    lowerings[opKind(op)](l, op);
    // A region may not have run.
    if (mlirOperationGetNumRegions(op) && opKind(op) != OpPrologue)
      l->hasEntered = hadEntered;
  }
}

static unsigned featuresFor(MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind == OpClusterRank || kind == OpClusterReduce ||
      kind == OpSplitKReduce)
    return FeatureClusters;
  if (hasAttr(op, AttrTma) ||
      (kind == OpRing && stringAttrIs(op, "engine", "tma")))
    return FeatureTma;
  if (kind == OpMma && planOf(op).unit == UnitWgmma)
    return FeatureWgmma;
  if (kind == OpMma && planOf(op).unit == UnitMmaSync &&
      isFloat8(matmulOf(op).element))
    return FeatureFp8MmaSync;
  return kind == OpSpecialize || kind == OpPrefetchView ? FeatureTma : 0;
}

static bool checkPlace(Lowering *l, MlirOperation op) {
  Scratch scratch = scratchOf(op);
  if (!scratch.bytes)
    return true;
  int64_t offset = getIntAttr(op, AttrOffset, -1);
  int64_t room = minInt(getIntAttr(l->kernel, AttrShared, 0),
                        l->pass->target->limits.sharedBytes);
  return (offset >= 0 && offset % scratch.alignment == 0 &&
          offset <= room - scratch.bytes) ||
         opError(op,
                 "this op needs %" PRId64 " bytes, aligned to %" PRId64
                 ", of the kernel's %" PRId64
                 "; run --tile-allocate-shared again",
                 scratch.bytes, scratch.alignment, room);
}

static bool survey(Lowering *l) {
  Ops ops = nestedOps(l->arena, l->kernel);
  FOR_EACH (op, ops) {
    if (!hasFeature(l->pass->target, featuresFor(*op)))
      return opError(*op,
                     "%s lacks the instructions for this %s; run the "
                     "passes for this target",
                     l->pass->target->name, opName(*op));
    if (!checkPlace(l, *op))
      return false;
    l->usesWgmma |= opKind(*op) == OpMma && planOf(*op).unit == UnitWgmma;
    l->usesTmaStore |= hasAttr(*op, AttrTma);
  }
  return true;
}

static void startFunction(Lowering *l) {
  MlirLocation location = lineTablePlace(l, l->kernel);
  Builder before = builderBefore(l->kernel);
  before.location = location;
  l->function = buildOp(&before, "llvm.func", NO_VALUES, NULL, 0, 1);
  setAttr(l->function, "sym_name", getAttr(l->kernel, "sym_name"));
  l->b = builderAtEnd(addBlock(l->function, 0, NO_VALUES), location);

  Builder *b = &l->b;
  l->thread = buildSpecialRegister(b, "tid.x");
  MlirValue shared =
      buildNamed(b, "llvm.mlir.addressof",
                 mlirLLVMPointerTypeGet(b->context, 3), NO_VALUES);
  setAttr(definingOp(shared), "global_name",
          mlirFlatSymbolRefAttrGet(b->context, stringRef(sharedSymbol)));
  l->sharedBase = buildNamed(b, "llvm.ptrtoint", l->i32, VALUES(shared));
  l->warp = buildBinaryInt(b, OpShrUI, l->thread, LaneBits);
  if (l->usesWgmma || l->usesTmaStore)
    l->warp = buildShuffle(b, "idx", l->warp, buildI32(b, 0));
  l->prefetch = buildWhen(b, isFirstThread(l));
  l->entry = builderBefore(mlirBlockGetParentOperation(l->prefetch.block));
}

static bool lowerKernel(Pass *pass, MlirOperation kernel, Launches *launches) {
  Lowering l = {pass,
                pass->arena,
                kernel,
                .values = {pass->arena},
                .i32 = intType(pass->context, 32),
                .i64 = intType(pass->context, 64),
                .warps = warpsOf(kernel)};
  l.isDependentLaunch = hasFeature(pass->target, FeatureDependentLaunch) &&
                        switchIsOn(kernel, "early");
  if (!survey(&l))
    return false;
  startFunction(&l);
  lowerParameters(&l);
  lowerBlock(&l, blockOf(kernel, 0));
  if (l.hasFailed) {
    mlirOperationDestroy(l.function);
    return false;
  }
  if (l.role == RoleEveryone)
    buildExit(&l);
  buildOp(&l.b, "llvm.return", NO_VALUES, NULL, 0, 0);
  eraseDeadOps(l.arena, l.function);
  if (l.wait.ptr)
    hoistAboveWait(&l);
  if (!checkLaunchArguments(&l)) {
    mlirOperationDestroy(l.function);
    return false;
  }
  VEC_PUSH(pass->arena, *launches, finishFunction(&l, threadCount(kernel)));
  return true;
}

static void declareSharedMemory(Pass *pass) {
  MlirOperation global = mlirOperationCreateParse(
      pass->context,
      stringRef(
          arenaFormat(pass->arena,
                      "llvm.mlir.global external @%s() {addr_space = 3 : "
                      "i32, alignment = 1024 : i64} : !llvm.array<0 x i8>",
                      sharedSymbol)),
      stringRef(""));
  mlirOperationSetLocation(global, mlirLocationUnknownGet(pass->context));
  mlirBlockInsertOwnedOperation(blockOf(pass->module, 0), 0, global);
}

bool convertToLlvm(Pass *pass, MlirOperation module) {
  Ops kernels = nestedOpsOfKind(pass->arena, module, OpFunc);
  if (!kernels.count)
    return true;
  declareSharedMemory(pass);
  Launches launches = {0};
  FOR_EACH (kernel, kernels)
    if (!lowerKernel(pass, *kernel, &launches))
      return false;
  replaceByDescription(module, launches);
  return runNestedPipeline(pass->handle, module,
                           "cse,convert-scf-to-cf,convert-arith-to-llvm,"
                           "convert-cf-to-llvm,convert-nvvm-to-llvm");
}
