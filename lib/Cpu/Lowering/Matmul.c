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

#include "Matmul.h"

#include "tilec/Transforms/Invariance.h"

enum { MostFlatRows = 32, PageBytes = 4096 };

static int64_t fixedValue(MlirValue constant) {
  int64_t value = 0;
  constantInt(constant, &value);
  return value;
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

//===--- Strips -----------------------------------------------------------===//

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

// The next strip's, with so many rows left. Two strips of middling height are
// faster than a full one and a thin one.
static int heightFor(const Matmul *m, int64_t left) {
  int height = m->shape.rows;
  if (left > height && left == (int64_t)2 * lowerHeight(height))
    return lowerHeight(height);
  while (height > left)
    height = lowerHeight(height);
  return height;
}

// The same at run time, from a table with four bits to an entry.
static MlirValue emitHeight(const Matmul *m, Builder *b, MlirValue left) {
  enum { EntryBits = 4, Last = 64 / EntryBits - 1 };
  uint64_t table = 0;
  for (int i = 0; i <= Last; i++)
    table |= (uint64_t)heightFor(m, i) << i * EntryBits;
  MlirValue shift = buildBinaryInt(
      b, OpMulI, buildBinaryInt(b, OpMinSI, left, Last), EntryBits);
  return buildBinaryInt(
      b, OpAndI, buildBinary(b, OpShrUI, buildI64(b, (int64_t)table), shift),
      (1 << EntryBits) - 1);
}

static bool hasStripOf(const Matmul *m, int height) {
  int64_t left;
  if (!constantInt(m->rows, &left))
    return true;
  while (left && heightFor(m, left) != height)
    left -= heightFor(m, left);
  return left;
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
                      isEdge(edgeOfTile(&e->edges, resultOf(e->op), 0)) &&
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
  // Inner products add in another order than the register kernel.
  if (naturalAxis(e, m.right) == 1 || left.inner != 1 || isBatchInvariant(op) ||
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
