// TileToVector.c: lower each kernel to loops on vectors, for one CPU thread.
//
//   %x = tile.load %a[%i] {tile.inlined}     scf.for %j = 0 to %whole step 32
//   %y = math.exp %x {tile.inlined}            llvm.load, math.exp, llvm.store
//   tile.store %y to %b[%i]                  scf.for %j = %whole to %n step 8
//                                              the same, under masks
//
// A kernel becomes a function that runs a range of programs. Tiles lie in the
// thread's workspace, and only a few vectors at a time are values. The first
// loop covers the part of a row where every access is contiguous and inside its
// view, which is found as the program runs, so there are no variants. Rows and
// columns that a store would drop are not computed. A dot packs its operands
// and calls a register kernel.

#include "Emitter.h"

#include "CpuImage.h"

#include <string.h>

Values fieldsOf(const Emitter *e, MlirValue value) {
  return *(Values *)mapGet(&e->fields, value.ptr);
}

void setFields(Emitter *e, MlirValue value, Values fields) {
  Values *kept = ARENA_NEW(e->arena, Values);
  appendValues(e->arena, kept, fields);
  mapSet(&e->fields, value.ptr, kept);
}

Tile *addTile(Emitter *e, MlirValue value, const MlirValue *lengths) {
  Tile *tile = ARENA_NEW(e->arena, Tile);
  Shape shape = valueShape(value);
  for (int axis = 0; axis < shape.rank; axis++) {
    tile->length[axis] = shape.dim[axis] == DYNAMIC_SIZE
                             ? lengths[axis]
                             : buildI64(&e->b, shape.dim[axis]);
    tile->varies |= (unsigned)(shape.dim[axis] != 1) << axis;
  }
  mapSet(&e->tiles, value.ptr, tile);
  return tile;
}

//===--- Parameters -------------------------------------------------------===//

static MlirValue readArgument(Emitter *e, MlirType type,
                              LaunchArgument argument) {
  intptr_t number = 0;
  while (number < e->launch.arguments.count &&
         !sameLaunchArgument(&e->launch.arguments.at[number], &argument))
    number++;
  if (number == e->launch.arguments.count)
    VEC_PUSH(e->arena, e->launch.arguments, argument);
  Builder *b = &e->entry;
  MlirValue words =
      buildCallField(b, addressType(b->context), offsetof(CpuCall, args));
  return buildRead(b, type,
                   buildOffsetBy(b, words, number * (int64_t)sizeof(uint64_t)));
}

MlirValue emitArgument(Emitter *e, Formula value) {
  int64_t number;
  return formulaNumber(value, &number)
             ? buildI64(&e->entry, number)
             : readArgument(e, intType(e->entry.context, 64),
                            (LaunchArgument){ArgumentI64, value});
}

static void emitParameter(Emitter *e, MlirValue parameter) {
  MlirType type = typeOf(parameter);
  if (isView(type) || isPointer(type)) {
    setFields(e, parameter, emitMemoryParameter(e, parameter));
    return;
  }
  MlirValue stored =
      readArgument(e, storedType(heldType(type)),
                   (LaunchArgument){ArgumentScalar, scalarFormula(parameter)});
  setFields(e, parameter,
            VALUES(fromStored(&e->entry, stored, heldType(type))));
}

//===--- Ops --------------------------------------------------------------===//

static MlirValue firstTileOperand(MlirOperation op) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (isTile(typeOf(operandOf(op, i))))
      return operandOf(op, i);
  return NO_VALUE;
}

static void findLengths(Emitter *e, MlirOperation op, Shape shape,
                        MlirValue *lengths) {
  OpKind kind = opKind(op);
  if (hasTrait(kind, TraitTakesSizes)) {
    intptr_t size = mlirOperationGetNumOperands(op) - dynamicAxisCount(shape);
    for (int axis = 0; axis < shape.rank; axis++)
      if (shape.dim[axis] == DYNAMIC_SIZE)
        lengths[axis] = buildBinaryInt(&e->b, OpMaxSI,
                                       scalarOf(e, operandOf(op, size++)), 0);
    return;
  }
  MlirValue source = kind == OpGather ? operandOf(op, 1) : firstTileOperand(op);
  int axes[MaxRank] = {0}, dropped = hasTrait(kind, TraitReduces)
                                         ? getIntAttr(op, "axis", 0)
                                         : MaxRank;
  if (isShapeOp(kind))
    traceAxes(op, axes);
  for (int axis = 0; axis < valueShape(source).rank; axis++) {
    int to = isShapeOp(kind)   ? axes[axis]
             : axis == dropped ? -1
                               : axis - (axis > dropped);
    if (to >= 0)
      lengths[to] = tileOf(e, source)->length[axis];
  }
}

// The axes along which the result of an inlined op may differ.
static unsigned varyingAxes(Emitter *e, MlirOperation op) {
  OpKind kind = opKind(op);
  unsigned varies = 0;
  if (isRegrouping(op))
    return ~0u;
  if (isShapeOp(kind)) {
    int axes[MaxRank];
    traceAxes(op, axes);
    for (unsigned rest = tileOf(e, operandOf(op, 0))->varies; rest;
         rest &= rest - 1)
      varies |= 1u << axes[floorLog2(lowestBit(rest))];
    return varies;
  }
  if (kind == OpArange || kind == OpGather || kind == OpSwap)
    return ~0u;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (isTile(typeOf(operandOf(op, i))))
      varies |= tileOf(e, operandOf(op, i))->varies;
  Access access = kind == OpLoad ? accessOf(op) : (Access){0};
  for (int axis = 0; axis < access.rank; axis++)
    varies |= access.step[axis] < 0 ? 0 : 1u << access.step[axis];
  return varies;
}

static void addResultTiles(Emitter *e, MlirOperation op) {
  Values results = resultsOf(e->arena, op);
  FOR_EACH (result, results) {
    if (!isTile(typeOf(*result)))
      continue;
    MlirValue lengths[MaxRank];
    if (dynamicAxisCount(valueShape(*result)))
      findLengths(e, op, valueShape(*result), lengths);
    Tile *tile = addTile(e, *result, lengths);
    if (isInlined(*result))
      tile->varies &= varyingAxes(e, op);
  }
}

static bool givesMemory(MlirOperation op) {
  return mlirOperationGetNumResults(op) == 1 &&
         (isView(typeOf(resultOf(op))) || isPointer(typeOf(resultOf(op))));
}

// An op whose results can be evaluated at any place.
static void emitEvaluated(Emitter *e, MlirOperation op) {
  if (givesMemory(op)) {
    emitMemoryOp(e, op);
    return;
  }
  if (isRegrouping(op) && !isInlined(resultOf(op))) {
    emitRegrouping(e, op);
    return;
  }
  Values results = resultsOf(e->arena, op);
  FOR_EACH (result, results) {
    if (!isTile(typeOf(*result))) {
      Scope scope = scalarScope(e, e->b);
      setFields(e, *result,
                VALUES(evaluate(&scope, *result, &(Place){.lane = -1})));
    } else if (!isInlined(*result)) {
      Buffer buffer = bufferForResult(e, *result);
      emitFill(e, &buffer, *result, liveBox(e, *result));
      tileOf(e, *result)->buffer = buffer;
    }
  }
}

static void emitGridOp(Emitter *e, MlirOperation op) {
  int axis = getIntAttr(op, "axis", 0);
  setFields(e, resultOf(op),
            VALUES(opKind(op) == OpProgramId
                       ? e->programId[axis]
                       : emitArgument(e, gridSize(op, axis))));
}

static void emitLaunchValue(Emitter *e, MlirOperation op) {
  setFields(
      e, resultOf(op),
      VALUES(buildResize(&e->b, emitArgument(e, getFormulaAttr(op, "value")),
                         elementBits(typeOf(resultOf(op))), true)));
}

static void notePrefetch(Emitter *e, MlirOperation op) {
  VEC_PUSH(e->arena, e->prefetches, accessOf(op));
}

static void emitPlainReduce(Emitter *e, MlirOperation op) {
  emitReduce(e, op, false);
}

// A thread's accesses are in order, and the launch has checked assumptions.
static void emitNothing(Emitter *e, MlirOperation op) { (void)e, (void)op; }

#define NOT_ON_CPU NULL

static void (*const rules[OpKindCount])(Emitter *e, MlirOperation op) = {
#define OP(kind, name, traits, verify, run, facts, cost, pad, layout, scratch, \
           lower, emit)                                                        \
  [kind] = (emit),
#include "tilec/IR/Ops.def"
};

// What has no rule is in edited IR alone.
static bool hasRule(MlirOperation op) {
  OpKind kind = opKind(op);
  MlirAttribute value = getAttr(op, "value");
  if (kind == OpConstant && mlirAttributeIsADenseElements(value))
    return mlirDenseElementsAttrIsSplat(value);
  if (kind == OpOther)
    return worksOnElements(op) || !strcmp(opName(op), "ub.poison");
  return rules[kind] && !(kind == OpLaunchValue && givesMemory(op));
}

void emitOps(Emitter *e, MlirBlock block) {
  MlirOperation outer = e->op;
  for (MlirOperation op = firstOp(block); nextOp(op).ptr; op = nextOp(op)) {
    e->op = op;
    e->b.location = mlirOperationGetLocation(op);
    if (!isControlFlow(opKind(op)))
      addResultTiles(e, op);
    if (isFusedWithSource(nextOp(op))) {
      op = nextOp(op);
      addResultTiles(e, op);
      emitReduce(e, op, true);
    } else {
      rules[opKind(op)](e, op);
    }
    if (opKind(op) != OpPrefetch)
      e->prefetches.count = 0;
  }
  e->op = outer;
}

//===--- Kernels ----------------------------------------------------------===//

static bool checkOps(Pass *pass, MlirOperation kernel) {
  Ops ops = nestedOps(pass->arena, kernel);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (kind == OpAsm || kind == OpVolatileAsm)
      return opError(*op, "inline PTX cannot run on a CPU");
    if (!hasRule(*op))
      return opError(*op, "a CPU cannot run this %s", opName(*op));
    if (kind == OpDot && elementBits(typeOf(operandOf(*op, 0))) !=
                             elementBits(typeOf(resultOf(*op))))
      return opError(*op,
                     "--%s needs operands of the sum's type; run "
                     "--tile-cpu-widen first",
                     pass->info->name);
    if (kind == OpReduce && isFloat(typeOf(resultOf(*op))) &&
        elementBits(typeOf(resultOf(*op))) < 32)
      return opError(*op,
                     "--%s cannot reduce floats this narrow; run "
                     "--tile-cpu-widen first",
                     pass->info->name);
  }
  return true;
}

// A grid has under 2^31 programs, and dividing 32 bits is faster.
static void emitProgramIds(Emitter *e, MlirValue block) {
  int64_t order[] = {0, 1, 2};
  getIntsAttr(e->kernel, AttrOrder, order, COUNT_OF(order));
  Builder *b = &e->b;
  MlirValue rest = buildResize(b, block, 32, false);
  for (int i = 0; i < COUNT_OF(order); i++) {
    int axis = (int)order[i];
    Formula declared = formulaAt(getAttr(e->kernel, AttrGrid), axis);
    MlirValue size = emitArgument(
        e, formulaIs(declared, 1) ? declared : gridSize(e->kernel, axis));
    if (!i)
      e->fastestPrograms = size;
    size = buildResize(b, size, 32, false);
    e->programId[axis] =
        buildResize(b, buildBinary(b, OpRemUI, rest, size), 64, false);
    rest = buildBinary(b, OpDivUI, rest, size);
  }
}

static Launch emitKernel(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  eraseDeadOps(arena, kernel);
  Map counts = prepareEdges(arena, kernel);
  Emitter e = {pass,
               arena,
               cpuOf(kernel),
               kernel,
               .launch = {kernel},
               .timeline = timelineOf(arena, kernel),
               .fields = {arena},
               .tiles = {arena}};
  e.edges = findEdges(&e.timeline, kernel, &counts);

  Builder b = builderBefore(kernel);
  MlirType address = addressType(b.context), index = intType(b.context, 64);
  e.function = buildFunction(&b, getStringAttr(kernel, "sym_name"),
                             intType(b.context, 32),
                             (MlirType[]){address, index, index}, 3);
  b = builderIn(e.function, 0);
  e.workspace = buildCallField(&b, address, offsetof(CpuCall, workspace));
  Loop programs = beginLoop(&b, mlirBlockGetArgument(b.block, 1),
                            mlirBlockGetArgument(b.block, 2), 1, NO_VALUES);
  buildOp(&b, "llvm.return", VALUES(buildI32(&b, 0)), NULL, 0, 0);
  e.entry = builderBefore(programs.op);
  e.b = programs.b;
  e.program = builderBefore(definingOp(buildI64(&e.b, 0)));

  Values parameters = argumentsOf(arena, blockOf(kernel, 0));
  FOR_EACH (parameter, parameters)
    if (hasUses(*parameter))
      emitParameter(&e, *parameter);
  emitProgramIds(&e, programs.counter);
  emitOps(&e, blockOf(kernel, 0));
  endLoop(&programs, NO_VALUES);
  eraseDeadOps(arena, e.function);
  outlineLoops(&e);

  e.launch.workspaceBytes = e.workspaceBytes;
  return e.launch;
}

bool convertToVectors(Pass *pass, MlirOperation module) {
  Ops kernels = nestedOpsOfKind(pass->arena, module, OpFunc);
  FOR_EACH (kernel, kernels)
    if (!checkOps(pass, *kernel))
      return false;
  Launches launches = {0};
  FOR_EACH (kernel, kernels)
    VEC_PUSH(pass->arena, launches, emitKernel(pass, *kernel));
  if (kernels.count)
    replaceByDescription(module, launches);
  return true;
}
