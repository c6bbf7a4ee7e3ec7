// Prologue.c: what a block does before it waits for the stream's earlier
// kernels.

#include "Lowering.h"

#include "tilec/Dialect/Chain.h"

// A kernel with more shared memory lets the next start only as it exits. On an
// H100, a model whose attention overlapped the matvecs after it was 4% slower.
enum { MostSharedBytes = 16 << 10 };

static MlirValue hostHolds(Lowering *l, Formula condition) {
  return buildCompare(&l->b, CmpNe, hostCount(l, condition),
                      buildI32(&l->b, 0));
}

static void controlGridIf(Lowering *l, Formula condition, const char *action) {
  buildPtx(&l->b, arenaFormat(l->arena, "@$0 griddepcontrol.%s;", action),
           VALUES(hostHolds(l, condition)));
}

// Whether the launch follows another of its graph, and no kernel that may be
// running writes what this one loads early.
static Formula areSteady(Lowering *l) {
  Interface interface = interfaceOf(l->arena, l->kernel);
  int64_t bits = 1;
  Ops loads = nestedOpsOfKind(l->arena, l->kernel, OpLoad);
  FOR_EACH (load, loads) {
    if (!hasAttr(*load, "early"))
      continue;
    const Formal *formal =
        formalNamed(&interface, parameterName(rootMemory(operandOf(*load, 0))));
    if (formal && formal - interface.formals.at < MostSteadyParameters)
      bits |= (int64_t)2 << (formal - interface.formals.at);
    else
      cannotLower(l, *load);
  }
  return equals(bitAnd(launchVariable(l->kernel, "$steady"), bits), bits);
}

// The next kernel's blocks start only when all of this one's have, so they take
// no room that this one needs.
void lowerPrologue(Lowering *l, MlirOperation op) {
  bool hadEntered = l->hasEntered;
  bool waitsOnce = l->isDependentLaunch && !hasAttr(l->kernel, AttrAdmitsNext);
  bool admitsNext =
      waitsOnce && getIntAttr(l->kernel, AttrShared, 0) < MostSharedBytes;
  Formula steady = areSteady(l), isSmall = isSmallCall(l->arena, l->kernel);
  if (admitsNext)
    controlGridIf(l, both(steady, isSmall), "launch_dependents");
  l->hasEntered = true; // So that no access in it waits.
  // One warp is enough, and more would slow the kernels that are running.
  Builder outer =
      beginWhen(l, buildCompare(&l->b, CmpEq, l->warp, buildI32(&l->b, 0)));
  lowerBlock(l, blockOf(op, 0));
  endWhen(l, outer);
  l->hasEntered = hadEntered;
  if (!waitsOnce)
    return;
  controlGridIf(l, equals(steady, 0), "wait");
  if (admitsNext)
    controlGridIf(l, both(equals(steady, 0), isSmall), "launch_dependents");
  l->mustWait = hostHolds(l, steady);
}

// The branch keeps ptxas from moving the wait up, past what it is meant to
// hide.
void buildLateEntry(Lowering *l) {
  Builder outer = beginWhen(l, l->mustWait);
  l->wait = mlirBlockGetParentOperation(l->b.block);
  buildEntry(l);
  endWhen(l, outer);
}

// That is mostly the addresses of the first loads. Later ones would take
// registers for too long.
void hoistAboveWait(Lowering *l) {
  enum { MostOps = 400 };
  MlirOperation op = nextOp(l->wait);
  for (int i = 0; i < MostOps && op.ptr && !mlirOperationGetNumRegions(op);
       i++) {
    MlirOperation next = nextOp(op);
    bool isReady = isEffectFree(op) && mlirOperationGetNumResults(op);
    for (intptr_t j = 0; isReady && j < mlirOperationGetNumOperands(op); j++) {
      MlirOperation source = definingOp(operandOf(op, j));
      isReady = !source.ptr || mlirOperationIsBeforeInBlock(source, l->wait);
    }
    if (isReady)
      mlirOperationMoveBefore(op, l->wait);
    op = next;
  }
}

// An earlier kernel may be writing it. A relaxed load is no data race, and
// leaves nothing in L1 for the loads that follow the wait.
void lowerPrologueLoad(Lowering *l, MlirOperation op) {
  Access access = accessOf(op);
  Layout layout = heldLayout(l, access.type);
  Location at = locate(l, &access, &layout, l->thread, 0);
  Asm load = {l->arena};
  const char *result = asmUpdates(&load, zeros(l, access.type, 1));
  const char *address = asmInput(&load, at.address);
  setLowered(l, resultOf(op),
             buildAsm(&l->b, &load, "%sld.relaxed.gpu.global.b%d %s, [%s];",
                      asmGuard(&load, at.isValid), elementBits(access.type),
                      result, address));
}

// One instruction fetches a row, so each thread takes whole rows. Those that
// adjoin are fetched as one.
void lowerPrefetchView(Lowering *l, MlirOperation op) {
  enum { Granule = 16 };
  Builder *b = &l->b;
  Values view = lowered(l, operandOf(op, 0));
  int last = valueShape(operandOf(op, 0)).rank - 1;
  int size = elementBytes(typeOf(operandOf(op, 0)));
  MlirValue counts[MaxViewRank], one = buildI32(b, 1);
  MlirValue run = buildI64(b, 1), start = buildI64(b, 0), rows = one;
  for (int axis = last; axis >= 0; axis--) {
    MlirValue count = *viewField(view, axis, FieldCount);
    MlirValue stride = *viewField(view, axis, FieldStride);
    start = buildBinary(
        b, OpAddI, start,
        buildBinary(b, OpMulI, *viewField(view, axis, FieldFirst), stride));
    MlirValue adjoins = buildCompare(b, CmpEq, stride, run);
    run = buildSelect(b, adjoins, buildBinary(b, OpMulI, run, count), run);
    counts[axis] =
        buildSelect(b, adjoins, one, buildResize(b, count, 32, false));
    rows = buildBinary(b, OpMulI, rows, counts[axis]);
  }
  rows = buildSelect(b, buildCompare(b, CmpEq, run, buildI64(b, 0)),
                     buildI32(b, 0), rows);

  Builder outer = *b;
  MlirOperation loop =
      buildFor(b, l->thread, rows, buildI32(b, WarpSize), NO_VALUES);
  keepRolled(loop);
  *b = builderAtEnd(blockOf(loop, 0), outer.location);
  MlirValue row = mlirBlockGetArgument(b->block, 0);
  for (int axis = last; axis >= 0; axis--) {
    MlirValue place = axis ? buildBinary(b, OpRemUI, row, counts[axis]) : row;
    row = buildBinary(b, OpDivUI, row, counts[axis]);
    start = buildBinary(b, OpAddI, start,
                        buildBinary(b, OpMulI, buildResize(b, place, 64, false),
                                    *viewField(view, axis, FieldStride)));
  }
  MlirValue from = buildBinary(b, OpAddI, view.at[0],
                               buildBinaryInt(b, OpMulI, start, size));
  MlirValue to =
      buildBinary(b, OpAddI, from, buildBinaryInt(b, OpMulI, run, size));
  from = buildBinaryInt(b, OpAndI, from, -Granule);
  to = buildBinaryInt(b, OpAndI, buildBinaryInt(b, OpAddI, to, Granule - 1),
                      -Granule);
  buildPtx(b, "cp.async.bulk.prefetch.L2.global [$0], $1;",
           VALUES(from,
                  buildResize(b, buildBinary(b, OpSubI, to, from), 32, false)));
  buildEffect(b, OpYield, NO_VALUES);
  *b = outer;
}
