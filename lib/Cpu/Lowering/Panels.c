// Panels.c: the right operand of a dot, as the register kernel reads it.
//
// A panel holds a few columns, row after row. The panels are packed afresh, or
// are still there from the thread's last program, or are the operand itself.

#include "Matmul.h"

#include "CpuImage.h"

MlirValue emitPanelCount(const Matmul *m) {
  int64_t width = m->panels.panelWidth;
  return buildBinaryInt(&m->e->b, OpDivUI,
                        buildBinaryInt(&m->e->b, OpAddI, m->columns, width - 1),
                        width);
}

static void emitPacking(const Matmul *m) {
  Emitter *e = m->e;
  Buffer panels = shiftedBuffer(&e->b, m->panels, 0, m->from);
  emitFill(e, &panels, m->right,
           (Box){2, {m->from, buildI64(&e->b, 0)}, {m->to, m->columns}});
}

static MlirValue buildWord(Builder *b, MlirValue value) {
  MlirType word = intType(b->context, 64);
  return elementBits(typeOf(value))
             ? fitBits(b, value, word)
             : buildNamed(b, "llvm.ptrtoint", word, VALUES(value));
}

// What a packed operand comes from.
typedef struct {
  Map seen;
  Values scalars;    // But for those that are fixed for the launch.
  MlirValue isStale; // A view that it reads is one that its loop writes.
} Inputs;

static void noteRivals(Emitter *e, MlirOperation load, Inputs *inputs) {
  Builder *b = &e->b;
  MlirValue read = buildWord(b, scalarOf(e, rootMemory(operandOf(load, 0))));
  Values rivals = writtenRound(e->arena, load);
  FOR_EACH (written, rivals)
    inputs->isStale = buildBinary(
        b, OpOrI, inputs->isStale,
        isViewParameter(*written)
            ? buildCompare(b, CmpEq, read, buildWord(b, scalarOf(e, *written)))
            : buildBool(b, true));
}

// False if the value follows from a stored tile.
static bool listInputs(Emitter *e, MlirValue value, Inputs *inputs) {
  if (mapGet(&inputs->seen, value.ptr))
    return true;
  mapValue(&inputs->seen, value, value);
  if (!isTile(typeOf(value))) {
    Values fields = fieldsOf(e, value);
    FOR_EACH (field, fields)
      if (!definingOp(*field).ptr ||
          !(definingKind(*field) == OpConstant ||
            sameOp(parentOf(definingOp(*field)), e->function)))
        VEC_PUSH(e->arena, inputs->scalars, *field);
    return true;
  }
  MlirOperation op = inlinedOp(e, value);
  if (opKind(op) == OpLoad)
    noteRivals(e, op, inputs);
  for (intptr_t i = 0; op.ptr && i < mlirOperationGetNumOperands(op); i++)
    if (!listInputs(e, operandOf(op, i), inputs))
      return false;
  return op.ptr;
}

// Each time that a program runs the dot, it takes the next slot, until the
// last. Where no neighbour will want them, the panels had better stay in L2.
static MlirValue emitSlotNumber(const Matmul *m, int64_t slots) {
  Emitter *e = m->e;
  Builder *b = &e->b;
  MlirValue counter = buildStackSlot(b);
  buildWrite(&e->program, buildI64(&e->program, 0), counter);
  MlirValue number = buildRead(b, intType(b->context, 64), counter);
  MlirValue hasNeighbours =
      buildCompare(b, CmpSgt, e->fastestPrograms, buildI64(b, 1));
  MlirValue next = buildBinaryInt(
      b, OpMinSI, buildBinaryInt(b, OpAddI, number, 1), slots - 1);
  buildWrite(b,
             buildSelect(b,
                         buildBoth(b, hasNeighbours,
                                   buildBinaryInt(b, OpXorI, m->isFlat, 1)),
                         next, number),
             counter);
  return number;
}

// The packed operand is kept in a slot, whose tag has the inputs that it came
// from. The first is never negative, so -1 marks an empty slot.
static void emitKeptPacking(Matmul *m, int64_t bytes, Values inputs,
                            MlirValue isStale) {
  enum { MostSlots = 512, WordBytes = sizeof(uint64_t) };
  Emitter *e = m->e;
  int64_t slots =
      enclosingOp(e->op, OpFor).ptr || enclosingOp(e->op, OpWhile).ptr
          ? minInt(MostSlots, ceilDiv(e->cpu->l3Bytes, bytes) + 1)
          : 1;
  int64_t tagBytes = inputs.count * WordBytes;
  Builder *b = &e->entry;
  MlirValue tags =
      buildOffsetBy(b, e->workspace, claimForEver(e, slots * tagBytes));
  MlirValue isResumed =
      buildCallField(b, intType(b->context, 64), offsetof(CpuCall, isResumed));
  Builder first =
      buildWhen(b, buildCompare(b, CmpEq, isResumed, buildI64(b, 0)));
  Loop each =
      beginLoop(&first, buildI64(&first, 0), buildI64(&first, slots * tagBytes),
                tagBytes, NO_VALUES);
  buildWrite(&each.b, buildI64(&each.b, -1),
             buildOffset(&each.b, tags, each.counter));
  endLoop(&each, NO_VALUES);

  b = &e->b;
  MlirValue slot = emitSlotNumber(m, slots), differs = isStale;
  MlirValue tag =
      buildOffset(b, tags, buildBinaryInt(b, OpMulI, slot, tagBytes));
  m->panels.base = buildOffset(
      b, buildOffsetBy(b, e->workspace, claimForEver(e, slots * bytes)),
      buildBinaryInt(b, OpMulI, slot, bytes));
  for (intptr_t i = 0; i < inputs.count; i++) {
    MlirValue word = buildWord(b, inputs.at[i]),
              address = buildOffsetBy(b, tag, i * WordBytes);
    differs = buildBinary(
        b, OpOrI, differs,
        buildCompare(b, CmpNe, word, buildRead(b, typeOf(word), address)));
    buildWrite(b, word, address);
  }
  Builder outer = e->b;
  e->b = buildWhen(&outer, differs);
  emitPacking(m);
  e->b = outer;
}

static void emitPackedRight(Matmul *m) {
  Emitter *e = m->e;
  int64_t bytes = m->panels.panelBytes *
                  ceilDiv(valueShape(m->right).dim[1], m->panels.panelWidth);
  Inputs inputs = {{e->arena}, .isStale = buildBool(&e->b, false)};
  appendValues(e->arena, &inputs.scalars, VALUES(m->to, m->from, m->columns));
  if (hasAttr(e->op, AttrKeepsPacked) && listInputs(e, m->right, &inputs)) {
    emitKeptPacking(m, bytes, inputs.scalars, inputs.isStale);
  } else {
    m->panels.base = claimBytes(e, bytes, endOfOp(e));
    emitPacking(m);
  }
}

//===--- Reading in place -------------------------------------------------===//

Source sourceOf(Emitter *e, MlirValue operand) {
  MlirOperation load = convertedLoad(operand);
  if (!load.ptr || !inlinedOp(e, operand).ptr ||
      !inlinedOp(e, resultOf(load)).ptr)
    return (Source){0};
  Access access = accessOf(load);
  Edge rows = edgeOfAccess(&access, 0);
  int walking = 0;
  for (int axis = 0; axis < access.rank; axis++)
    walking += access.step[axis] >= 0;
  if (!rows.view.ptr || walking != 2 || access.step[access.rank - 1] != 1)
    return (Source){0};
  return (Source){access,
                  *axisField(fieldsOf(e, rows.view), rows.axis, AxisStride)};
}

MlirValue addressIn(Emitter *e, const Source *source, MlirValue row,
                    MlirValue column) {
  Scope scope = scalarScope(e, e->b);
  return locateInView(&scope, &source->access, &(Place){2, -1, {row, column}})
      .address;
}

// Packing pays only if the operand is read many times, and is too spread out to
// stay in L1. The kernel can read it in place if it is whole panels of sums.
static MlirValue emitIsDirect(const Matmul *m, const Source *source) {
  Emitter *e = m->e;
  Builder *b = &e->b;
  const Access *access = &source->access;
  if (!access->memory.ptr || definingKind(m->right) != OpLoad ||
      m->shape.lanes == 1)
    return NO_VALUE;
  MlirValue span = buildBinary(b, OpMulI, m->depth, source->rowBytes);
  MlirValue isSmall =
      buildCompare(b, CmpUle, span, buildI64(b, e->cpu->l1Bytes / 2));
  int64_t width = m->panels.panelWidth;
  MlirValue count = buildBinaryInt(b, OpMulI, emitPanelCount(m), width);
  MlirValue rows[] = {m->from, buildBinaryInt(b, OpSubI, m->to, 1)};
  MlirValue isDirect =
      buildBoth(b, buildBinary(b, OpOrI, m->isFlat, isSmall),
                buildCompare(b, CmpSle, count, tileOf(e, m->right)->length[1]));
  Scope scope = scalarScope(e, *b);
  if (!mayBeContiguous(&scope, access, &(Place){2, 1, {m->from, m->from}}))
    return NO_VALUE;
  for (int i = 0; i < COUNT_OF(rows); i++)
    isDirect = buildBoth(b, isDirect,
                         emitIsWhole(&scope, access,
                                     &(Place){2, 1, {rows[i], buildI64(b, 0)}},
                                     count));
  return isDirect;
}

void emitRight(Matmul *m) {
  Emitter *e = m->e;
  Builder outer = e->b;
  Source source = sourceOf(e, m->right);
  MlirValue isDirect = emitIsDirect(m, &source);
  MlirValue panelRow = m->panels.stride[0];
  MlirType types[] = {addressType(outer.context), typeOf(panelRow),
                      typeOf(panelRow)};
  MlirOperation choice =
      buildIf(&outer, isDirect.ptr ? isDirect : buildBool(&outer, false), types,
              COUNT_OF(types), true);
  e->b = builderIn(choice, 0);
  buildEffect(&e->b, OpYield,
              isDirect.ptr
                  ? VALUES(addressIn(e, &source, m->from, buildI64(&e->b, 0)),
                           source.rowBytes, panelRow)
                  : VALUES(e->workspace, panelRow, panelRow));
  e->b = builderIn(choice, 1);
  emitPackedRight(m);
  buildEffect(
      &e->b, OpYield,
      VALUES(m->panels.base, panelRow, buildI64(&e->b, m->panels.panelBytes)));
  e->b = outer;
  m->rightFirst = resultOf(choice);
  m->rightRow = mlirOperationGetResult(choice, 1);
  m->rightPanel = mlirOperationGetResult(choice, 2);
}
