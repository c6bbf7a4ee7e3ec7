// TileToLLVM.c: from a program on tiles to the code of one thread.
//
//   Before                                 After
//   %y = arith.addf %x, %x                 %y0 = llvm.fadd %x0, %x0 : f32
//        : tensor<256xf32, #layout>        %y1 = llvm.fadd %x1, %x1 : f32
//
// A tile becomes the scalars that its layout gives the thread. The new function
// is built beside the old one, still with arith and scf ops, and upstream's
// conversions then finish the job.

#include "Lowering.h"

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

static MlirValue lowerConstant(Lowering *l, MlirOperation op) {
  MlirValue constant = resultOf(buildClone(&l->b, op, &(Map){l->arena}));
  MlirType type = typeOf(constant);
  return isFloat8(type) ? buildValue(&l->b, OpBitcast, registerType(type),
                                     VALUES(constant))
                        : constant;
}

// Ops that give one scalar. Returns null for any other.
static MlirValue lowerScalarOp(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  switch (opKind(op)) {
  case OpConstant:
    return isTile(typeOf(resultOf(op))) ? NO_VALUE : lowerConstant(l, op);
  case OpBlockId:
    return buildSpecialRegister(
        b, arenaFormat(l->arena, "ctaid.%c", "xyz"[getIntAttr(op, "axis", 0)]));
  case OpTeamId:
    return buildTeamId(l);
  case OpClusterRank:
    return buildSpecialRegister(b, "cluster.ctarank");
  case OpLaunchValue:
    return hostValue(
        l, isPointer(typeOf(resultOf(op))) ? l->i64 : typeOf(resultOf(op)),
        getFormulaAttr(op, "value"));
  case OpAddress:
  case OpPointer:
    return loweredScalar(l, operandOf(op, 0));
  case OpDim:
    return *viewField(lowered(l, operandOf(op, 0)), getIntAttr(op, "axis", 0),
                      FieldSize);
  case OpAlloc:
    return scratchAddress(l, op);
  case OpSlot:
    return buildBinary(b, OpAddI, loweredScalar(l, operandOf(op, 0)),
                       buildBinaryInt(b, OpMulI,
                                      loweredScalar(l, operandOf(op, 1)),
                                      slotBytes(typeOf(resultOf(op)))));
  default:
    return NO_VALUE;
  }
}

static void lowerSharedAccess(Lowering *l, MlirOperation op) {
  bool reads = opKind(op) == OpReadShared;
  MlirValue tile = reads ? resultOf(op) : operandOf(op, 0);
  Layout layout = valueLayout(tile);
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

static bool lowerOp(Lowering *l, MlirOperation op) {
  MlirValue scalar = lowerScalarOp(l, op);
  if (scalar.ptr) {
    setLoweredScalar(l, resultOf(op), scalar);
    return true;
  }
  switch (opKind(op)) {
  case OpFor:
  case OpWhile:
  case OpIf:
  case OpYield:
  case OpCondition:
    return lowerControl(l, op);
  case OpSpecialize:
    return lowerSpecialize(l, op);
  case OpAssume:
  case OpCombined:
  case OpReturn:
    break;
  case OpMakeView:
    lowerMakeView(l, op);
    break;
  case OpSubview:
    lowerSubview(l, op);
    break;
  case OpArange:
  case OpSplat:
  case OpBroadcast:
  case OpReshape:
  case OpTranspose:
    lowerShapeOp(l, op);
    break;
  case OpLoad:
    (hasAttr(op, AttrDeferred) ? lowerDeferredLoad : lowerLoad)(l, op);
    break;
  case OpAwait:
    lowerAwait(l, op);
    break;
  case OpStore:
    (hasAttr(op, AttrTma) ? lowerTmaStore : lowerStore)(l, op);
    break;
  case OpPrefetch:
    lowerPrefetch(l, op);
    break;
  case OpCopy:
    // TMA needs a ring's mbarriers. Without them, the threads copy.
    (stringAttrIs(op, "engine", "tma") && accessOf(op).ring.ptr
         ? lowerTmaCopy
         : lowerThreadCopy)(l, op);
    break;
  case OpReadShared:
  case OpWriteShared:
    lowerSharedAccess(l, op);
    break;
  case OpConvertLayout:
    lowerConvertLayout(l, op);
    break;
  case OpReduce:
    lowerReduce(l, op);
    break;
  case OpGather:
    lowerGather(l, op);
    break;
  case OpAtomic:
    lowerAtomic(l, op);
    break;
  case OpSwap:
    lowerSwap(l, op);
    break;
  case OpHistogram:
    lowerHistogram(l, op);
    break;
  case OpLibdevice:
    lowerLibdevice(l, op);
    break;
  case OpAsm:
  case OpVolatileAsm:
    lowerInlinePtx(l, op);
    break;
  case OpPrint:
    lowerPrint(l, op);
    break;
  case OpAssert:
    lowerAssert(l, op);
    break;
  case OpFold:
  case OpScan:
    return lowerCombining(l, op);
  case OpClusterReduce:
    lowerClusterReduce(l, op);
    break;
  case OpMma:
    (planOf(op).unit == UnitWgmma ? lowerWgmma : lowerMma)(l, op);
    break;
  case OpMmaWait:
    lowerMmaWait(l, op);
    break;
  case OpGatherSums:
    lowerGatherSums(l, op);
    break;
  case OpBarrier:
    buildBarrier(l);
    break;
  case OpRing:
  case OpRingAcquire:
  case OpRingCommit:
  case OpRingWait:
  case OpRingRelease:
  case OpRingSkip:
  case OpTurnWait:
  case OpTurnPass:
    lowerRingOp(l, op);
    break;
  default:
    return lowerElementwise(l, op);
  }
  return true;
}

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

bool lowerBlock(Lowering *l, MlirBlock block) {
  FOR_EACH_OP (op, block) {
    l->b.location = lineTablePlace(l, op);
    if (!l->hasEntered &&
        (isAccess(opKind(op)) || actsOnce(opKind(op)) || opKind(op) == OpAsm ||
         mlirOperationGetNumRegions(op) || opKind(op) == OpReturn))
      buildEntry(l);
    if (!lowerOp(l, op))
      return false;
  }
  return true;
}

static bool needsHopper(MlirOperation op) {
  OpKind kind = opKind(op);
  return kind == OpSpecialize || kind == OpClusterRank ||
         kind == OpClusterReduce || kind == OpGatherSums ||
         hasAttr(op, AttrTma) ||
         (kind == OpMma && planOf(op).unit == UnitWgmma) ||
         (kind == OpRing && stringAttrIs(op, "engine", "tma"));
}

static bool checkPlace(Lowering *l, MlirOperation op) {
  Scratch scratch = scratchOf(op);
  if (!scratch.bytes)
    return true;
  int64_t offset = getIntAttr(op, AttrOffset, -1);
  int64_t room = minInt(getIntAttr(l->kernel, AttrShared, 0),
                        l->pass->target->sharedLimit);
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
    if (needsHopper(*op) && l->pass->target->capability < 90)
      return opError(*op,
                     "%s lacks the instructions for this %s; compile it "
                     "for sm_90a, or run the passes for this target",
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
  l.startsEarly = pass->target->capability >= 90 && switchIsOn(kernel, "early");
  if (!survey(&l))
    return false;
  startFunction(&l);
  lowerParameters(&l);
  if (!lowerBlock(&l, blockOf(kernel, 0))) {
    mlirOperationDestroy(l.function);
    return false;
  }
  if (l.role == RoleEveryone)
    buildExit(&l);
  buildOp(&l.b, "llvm.return", NO_VALUES, NULL, 0, 0);
  eraseDeadOps(l.arena, l.function);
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

static void setDescription(Pass *pass, Launches launches) {
  Text description = {0};
  describeModule(&description, pass->module, launches);
  VEC(MlirAttribute) lines = {0};
  for (const char *line = textString(&description); *line;) {
    size_t length = strcspn(line, "\n");
    VEC_PUSH(pass->arena, lines,
             mlirStringAttrGet(pass->context, (MlirStringRef){line, length}));
    line += length + 1;
  }
  setAttr(pass->module, AttrDescription,
          mlirArrayAttrGet(pass->context, lines.count, lines.at));
  textFree(&description);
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
  setDescription(pass, launches);
  FOR_EACH_OP (op, blockOf(module, 0))
    if (opKind(op) == OpFunc || opKind(op) == OpGraph)
      mlirOperationDestroy(op);
  return runNestedPipeline(pass->handle, module,
                           "cse,convert-scf-to-cf,convert-arith-to-llvm,"
                           "convert-cf-to-llvm,convert-nvvm-to-llvm");
}
