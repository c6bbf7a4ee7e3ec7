// Matmul.c: a dot, as packing and calls of a register kernel.
//
//   for each slice of the depth:           one, unless there are few rows
//     pack the right operand into panels   unless they hold it already
//     for each strip of rows:
//       compute the left operand's strip   unless that is stored
//       call the kernel, which prefetches what is read from memory next
//
// Evaluating an operand is its packing, so conversions and any other
// elementwise work on it cost no pass of their own.

#include "Emitter.h"
#include "RegisterKernel.h"

#include "CpuImage.h"

enum { MostFlatRows = 32, PageBytes = 4096 };

typedef struct {
  Emitter *e;
  MlirValue left, right;
  KernelShape shape;
  Buffer sums, panels;
  MlirValue rows, columns, depth; // Those that matter.
  MlirValue isZero;               // The sums start from zero.
  MlirValue isFlat;   // It has so few rows that memory is the limit.
  MlirValue from, to; // The slice of the depth.
  // Where the kernel reads that slice of the right operand: packed, or in
  // place.
  MlirValue rightFirst, rightRow, rightPanel;
} Matmul;

static int64_t fixedValue(MlirValue constant) {
  int64_t value = 0;
  constantInt(constant, &value);
  return value;
}

static MlirValue emitPanelCount(const Matmul *m) {
  int64_t width = m->panels.panelWidth;
  return buildBinaryInt(&m->e->b, OpDivUI,
                        buildBinaryInt(&m->e->b, OpAddI, m->columns, width - 1),
                        width);
}

// How deep an operand can hold anything but zeros.
static MlirValue emitFilledDepth(Emitter *e, MlirValue operand, int axis) {
  MlirOperation load = convertedLoad(operand);
  MlirValue depth = tileOf(e, operand)->length[axis];
  if (!load.ptr)
    return depth;
  Access access = accessOf(load);
  return emitExtent(e, edgeOfAccess(&access, axis), depth);
}

//===--- The right operand ------------------------------------------------===//

static void emitPacking(const Matmul *m) {
  Emitter *e = m->e;
  Buffer panels = shiftedBuffer(&e->b, m->panels, 0, m->from);
  emitFill(e, &panels, m->right,
           (Box){2, {m->from, buildI64(&e->b, 0)}, {m->to, m->columns}});
}

// Lists the scalars that a tile follows from, but for those that are fixed for
// the launch. False if it follows from a stored tile too.
static bool listInputs(Emitter *e, Map *seen, MlirValue value, Values *inputs) {
  if (mapGet(seen, value.ptr))
    return true;
  mapValue(seen, value, value);
  if (!isTile(typeOf(value))) {
    Values fields = fieldsOf(e, value);
    FOR_EACH (field, fields)
      if (!definingOp(*field).ptr ||
          !(definingKind(*field) == OpConstant ||
            sameOp(parentOf(definingOp(*field)), e->function)))
        VEC_PUSH(e->arena, *inputs, *field);
    return true;
  }
  MlirOperation op = inlinedOp(e, value);
  for (intptr_t i = 0; op.ptr && i < mlirOperationGetNumOperands(op); i++)
    if (!listInputs(e, seen, operandOf(op, i), inputs))
      return false;
  return op.ptr;
}

static MlirValue buildWord(Builder *b, MlirValue value) {
  MlirType word = intType(b->context, 64);
  return elementBits(typeOf(value))
             ? fitBits(b, value, word)
             : buildNamed(b, "llvm.ptrtoint", word, VALUES(value));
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
static void emitKeptPacking(Matmul *m, int64_t bytes, Values inputs) {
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
  MlirValue slot = emitSlotNumber(m, slots), differs = buildBool(b, false);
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
  Values inputs = {0};
  appendValues(e->arena, &inputs, VALUES(m->to, m->from, m->columns));
  if (hasAttr(e->op, AttrKeepsPacked) &&
      listInputs(e, &(Map){e->arena}, m->right, &inputs)) {
    emitKeptPacking(m, bytes, inputs);
  } else {
    m->panels.base = claimBytes(e, bytes, endOfOp(e));
    emitPacking(m);
  }
}

//===--- Strips -----------------------------------------------------------===//

// The block in memory that an operand is read from as it is packed.
typedef struct {
  Access access; // With a null memory if there is none.
  MlirValue rowBytes;
} Source;

static Source sourceOf(Emitter *e, MlirValue operand) {
  MlirOperation load = convertedLoad(operand);
  if (!load.ptr || !inlinedOp(e, operand).ptr ||
      !inlinedOp(e, resultOf(load)).ptr || naturalAxis(e, operand) != 1)
    return (Source){0};
  Access access = accessOf(load);
  Edge rows = edgeOfAccess(&access, 0);
  if (!rows.view.ptr)
    return (Source){0};
  return (Source){access,
                  *axisField(fieldsOf(e, rows.view), rows.axis, AxisStride)};
}

static MlirValue addressIn(Emitter *e, const Source *source, MlirValue row,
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
  if (!access->memory.ptr ||
      !mlirTypeEqual(elementType(access->type), m->shape.element) ||
      !sameOp(convertedLoad(m->right), definingOp(m->right)) ||
      m->shape.lanes == 1)
    return NO_VALUE;
  MlirValue span = buildBinary(b, OpMulI, m->depth, source->rowBytes);
  MlirValue isSmall =
      buildCompare(b, CmpUle, span, buildI64(b, e->cpu->l1Bytes / 2));
  int64_t width = m->panels.panelWidth;
  MlirValue count = buildBinaryInt(b, OpMulI, emitPanelCount(m), width);
  MlirValue rows[] = {m->from, buildBinaryInt(b, OpSubI, m->to, 1)};
  MlirValue isDirect = buildBinary(b, OpOrI, m->isFlat, isSmall);
  Scope scope = scalarScope(e, *b);
  for (int i = 0; i < COUNT_OF(rows); i++)
    isDirect = buildBoth(b, isDirect,
                         emitIsWhole(&scope, access,
                                     &(Place){2, 1, {rows[i], buildI64(b, 0)}},
                                     count));
  return isDirect;
}

static void emitRight(Matmul *m) {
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

// What the strip at `row` prefetches: the next strip of the left operand; or,
// in a flat matmul, its share of the right operand's next slice.
static Ahead emitAhead(const Matmul *m, MlirValue row, MlirValue height) {
  Emitter *e = m->e;
  Builder *b = &e->b;
  MlirValue zero = buildI64(b, 0);
  Ahead ahead = {m->rightFirst, buildI64(b, 1), zero, zero};
  Source left = sourceOf(e, m->left), right = sourceOf(e, m->right);
  if (left.access.memory.ptr)
    ahead = (Ahead){
        addressIn(e, &left, buildBinary(b, OpAddI, row, height), m->from),
        buildI64(b, m->shape.rows), left.rowBytes,
        buildI64(b, elementBytes(left.access.type))};
  if (!right.access.memory.ptr)
    return ahead;
  int64_t panelBytes = m->panels.panelWidth * elementBytes(right.access.type);
  MlirValue column =
      buildBinary(b, OpDivUI, buildBinary(b, OpMulI, m->columns, row), m->rows);
  MlirValue share = buildBinary(
      b, OpDivUI, buildBinaryInt(b, OpMulI, height, panelBytes), m->rows);
  // On runs of a page or more, the hardware's own prefetcher does better.
  MlirValue isOurs = buildBoth(
      b, m->isFlat,
      buildCompare(b, CmpSlt, m->columns,
                   buildI64(b, PageBytes / elementBytes(right.access.type))));
  return (Ahead){
      buildSelect(b, isOurs, addressIn(e, &right, m->to, column), ahead.first),
      buildSelect(b, isOurs, m->columns, ahead.rows),
      buildSelect(b, isOurs, share, ahead.rowBytes),
      buildSelect(b, isOurs, right.rowBytes, ahead.stepBytes)};
}

// A strip has the kernel's full height, or else a power of two.
static int lowerHeight(int height) {
  return height > 1 ? (int)ceilPowerOfTwo(height) / 2 : 0;
}

// Two strips of middling height are faster than a full one and a thin one.
static MlirValue emitHeight(const Matmul *m, Builder *b, MlirValue left) {
  int full = m->shape.rows, middle = lowerHeight(full);
  MlirValue height = buildI64(b, 1);
  for (int each = 2; each < 2 * full; each *= 2) {
    MlirValue taller = buildI64(b, minInt(each, full));
    height =
        buildSelect(b, buildCompare(b, CmpSge, left, taller), taller, height);
  }
  return 2 * middle > full
             ? buildSelect(b,
                           buildCompare(b, CmpEq, left,
                                        buildI64(b, 2 * (int64_t)middle)),
                           buildI64(b, middle), height)
             : height;
}

static bool hasStripOf(const Matmul *m, int height) {
  int64_t left;
  if (!constantInt(m->rows, &left))
    return true;
  int full = m->shape.rows, middle = lowerHeight(full);
  while (left) {
    int next = full;
    while (next > left || (next > middle && left == 2 * middle && left > full))
      next = lowerHeight(next);
    if (next == height)
      return true;
    left -= next;
  }
  return false;
}

static void emitStrips(Matmul *m, Buffer left, bool isWhole) {
  Emitter *e = m->e;
  Builder outer = e->b;
  MlirOperation strips =
      buildWhile(&outer, VALUES(buildI64(&outer, 0)), NO_VALUES);
  Builder test = builderIn(strips, 0);
  MlirValue row = mlirBlockGetArgument(test.block, 0);
  buildEffect(&test, OpCondition,
              VALUES(buildCompare(&test, CmpSlt, row, m->rows), row));
  e->b = builderIn(strips, 1);
  Builder *b = &e->b;
  row = mlirBlockGetArgument(b->block, 0);
  MlirValue height = emitHeight(m, b, buildBinary(b, OpSubI, m->rows, row));
  MlirValue next = buildBinary(b, OpAddI, row, height), zero = buildI64(b, 0);
  // A flat matmul keeps all its strips, which its first slice computes.
  if (!isWhole) {
    left = shiftedBuffer(b, left, 0, buildSelect(b, m->isFlat, zero, row));
    Builder strip = *b;
    *b = buildWhen(&strip, buildCompare(&strip, CmpEq, m->from, zero));
    emitFill(e, &left, m->left, (Box){2, {row, zero}, {next, m->depth}});
    *b = strip;
  }
  KernelArguments arguments = {
      bufferAddress(b, &left, &(Place){2, -1, {row, m->from}}),
      m->rightFirst,
      bufferAddress(b, &m->sums, &(Place){2, -1, {row, zero}}),
      buildBinary(b, OpSubI, m->to, m->from),
      emitPanelCount(m),
      m->rightRow,
      m->rightPanel,
      buildBoth(b, m->isZero, buildCompare(b, CmpEq, m->from, zero)),
      emitAhead(m, row, height)};
  for (KernelShape shape = m->shape; shape.rows;
       shape.rows = lowerHeight(shape.rows), shape.steps = 1) {
    if (!hasStripOf(m, shape.rows))
      continue;
    Builder chosen =
        buildWhen(b, buildCompare(b, CmpEq, height, buildI64(b, shape.rows)));
    buildKernelCall(&chosen, &shape, &arguments);
  }
  buildEffect(b, OpYield, VALUES(next));
  e->b = outer;
}

//===--- Inner products ---------------------------------------------------===//

// With a row or two, and a right operand that lies along the depth, turning
// that operand would cost more than the arithmetic. Each sum is then one loop.
typedef struct {
  const Matmul *m;
  const Buffer *left;
  MlirValue row;
} InnerProduct;

static MlirValue visitProduct(const Nest *nest, Scope *scope,
                              const Place *place) {
  const InnerProduct *p = nest->data;
  Place inLeft = {2, place->lane < 0 ? -1 : 1, {p->row, place->at[0]}};
  return buildBinary(&scope->b, isFloat(nest->total) ? OpMulF : OpMulI,
                     readBuffer(scope, p->left, &inLeft),
                     evaluateLanes(scope, p->m->right, place));
}

static void finishProduct(const Nest *nest, Scope *scope, const Place *place,
                          MlirValue total) {
  const InnerProduct *p = nest->data;
  Place at = {2, -1, {p->row, place->at[1]}};
  if (!isZero(operandOf(scope->e->op, 2)))
    total = buildBinary(&scope->b, nest->combiner,
                        readBuffer(scope, &p->m->sums, &at), total);
  writeBuffer(scope, &p->m->sums, &at, total);
}

static void emitInnerProducts(const Matmul *m, const Buffer *left) {
  Emitter *e = m->e;
  Builder outer = e->b;
  MlirValue zero = buildI64(&outer, 0);
  if (inlinedOp(e, m->left).ptr)
    emitFill(e, left, m->left, (Box){2, {zero, zero}, {m->rows, m->depth}});
  Loop columns = beginLoop(&outer, zero, m->columns, 1, NO_VALUES);
  Loop rows = beginLoop(&columns.b, zero, m->rows, 1, NO_VALUES);
  e->b = rows.b;
  Nest nest = nestOver(
      e, m->right,
      (Box){2,
            {zero, columns.counter},
            {m->depth, buildBinaryInt(&e->b, OpAddI, columns.counter, 1)}},
      0);
  nest.sources = VALUES(m->right);
  nest.visit = visitProduct;
  nest.total = m->shape.element;
  nest.combiner = isFloat(nest.total) ? OpAddF : OpAddI;
  nest.finish = finishProduct;
  nest.data = &(InnerProduct){m, left, rows.counter};
  emitNest(e, &nest);
  endLoop(&rows, NO_VALUES);
  endLoop(&columns, NO_VALUES);
  e->b = outer;
}

//===--- The dot ----------------------------------------------------------===//

static void shapeKernel(Matmul *m) {
  Emitter *e = m->e;
  Shape right = valueShape(m->right);
  KernelShape *shape = &m->shape;
  int64_t bytes = elementBytes(shape->element);
  shape->sumRow = fixedValue(m->sums.stride[0]);
  chooseAccumulators(e->cpu, shape->sumRow / bytes, shape);
  shape->rows = (int)minInt(shape->rows, valueShape(m->left).dim[0]);
  int64_t rowBytes = panelWidthOf(shape) * bytes;
  // The gap spreads the panels' first rows over the sets of a cache.
  int64_t panelBytes =
      roundUp(roundUp(right.dim[0], lanesAlong(e, DYNAMIC_SIZE)) * rowBytes,
              CacheLineBytes) +
      (SliceDepth + 1) * (int64_t)CacheLineBytes;
  m->panels =
      (Buffer){.element = shape->element,
               .rank = 2,
               .inner = 1,
               .stride = {buildI64(&e->b, rowBytes), buildI64(&e->b, bytes)},
               .panelWidth = panelWidthOf(shape),
               .panelBytes = panelBytes};
}

// With few rows, each element of the right operand is used for little, and the
// time goes in fetching it. It is then taken in thin slices, each of which is
// prefetched while the one before it is multiplied.
static MlirValue emitSliceDepth(Matmul *m) {

  Emitter *e = m->e;
  Builder *b = &e->b;
  int64_t depth = valueShape(m->right).dim[0];
  m->isFlat = sourceOf(e, m->right).access.memory.ptr && depth > SliceDepth &&
                      edgeOfTile(&e->edges, resultOf(e->op), 0).view.ptr &&
                      valueShape(m->left).dim[0] > MostFlatRows
                  ? buildCompare(b, CmpSle, m->rows, buildI64(b, MostFlatRows))
                  : buildBool(b, false);
  return buildSelect(b, m->isFlat, buildI64(b, SliceDepth), buildI64(b, depth));
}

static void emitSlices(Matmul *m, Buffer left, bool isWhole) {
  Builder *b = &m->e->b, outer = *b;
  MlirValue slice = emitSliceDepth(m);
  *b = builderIn(buildFor(b, buildI64(b, 0), m->depth, slice, NO_VALUES), 0);
  m->from = mlirBlockGetArgument(b->block, 0);
  m->to =
      buildBinary(b, OpMinSI, buildBinary(b, OpAddI, m->from, slice), m->depth);
  emitRight(m);
  emitStrips(m, left, isWhole);
  buildEffect(b, OpYield, NO_VALUES);
  *b = outer;
}

void emitDot(Emitter *e, MlirOperation op) {
  Builder *b = &e->b;
  MlirValue result = resultOf(op), start = operandOf(op, 2);
  Box box = liveBox(e, result);
  Matmul m = {e,
              operandOf(op, 0),
              operandOf(op, 1),
              {elementType(typeOf(result))},
              .rows = box.end[0],
              .columns = box.end[1],
              .isZero = buildBool(b, isZero(start))};
  // The kernel needs sums whose rows are vectors, however short those are.
  Buffer own = m.sums = bufferForResult(e, result);
  Shape shape = valueShape(result);
  if (own.inner != 1)
    m.sums = newMatrix(e, m.shape.element, 1, shape.dim[1], shape.dim[0]);
  if (!isZero(start) && !sameValue(tileOf(e, start)->buffer.base, m.sums.base))
    emitFill(e, &m.sums, start, box);
  m.depth = buildBinary(b, OpMaxSI, emitFilledDepth(e, m.left, 1),
                        emitFilledDepth(e, m.right, 0));
  // Even with no depth, the kernel must run to write its zeros.
  m.depth = buildBinaryInt(b, OpMaxSI, m.depth, 1);
  shapeKernel(&m);

  Shape whole = valueShape(m.left);
  Buffer left = tileOf(e, m.left)->buffer;
  bool isWhole = left.base.ptr || naturalAxis(e, m.left) == 0;
  if (!isWhole) {
    left = newMatrix(e, m.shape.element, 1, whole.dim[1],
                     minInt(whole.dim[0], MostFlatRows));
  } else if (!left.base.ptr) {
    left = newMatrix(e, m.shape.element, 0, whole.dim[0], whole.dim[1]);
    MlirValue zero = buildI64(b, 0);
    emitFill(e, &left, m.left, (Box){2, {zero, zero}, {m.rows, m.depth}});
  }
  m.shape.leftRow = fixedValue(left.stride[0]);
  m.shape.leftStep = fixedValue(left.stride[1]);

  int64_t rows;
  if (naturalAxis(e, m.right) == 1 || left.inner != 1 ||
      (constantInt(m.rows, &rows) && rows > MostInnerProductRows)) {
    emitSlices(&m, left, isWhole);
  } else {
    Builder outer = *b;
    MlirOperation choice = buildIf(
        b, buildCompare(b, CmpSle, m.rows, buildI64(b, MostInnerProductRows)),
        NULL, 0, true);
    *b = builderIn(choice, 0);
    emitInnerProducts(&m, &left);
    buildEffect(b, OpYield, NO_VALUES);
    *b = builderIn(choice, 1);
    emitSlices(&m, left, isWhole);
    buildEffect(b, OpYield, NO_VALUES);
    *b = outer;
  }
  if (own.inner != 1)
    emitCopy(e, &own, &m.sums, result, box);
  tileOf(e, result)->buffer = own;
}
