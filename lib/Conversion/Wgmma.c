// Wgmma.c: MMAs on Hopper's tensor cores.
//
// A warpgroup multiplies 64 rows at a time, reading operands from shared memory
// through descriptors. The instructions run on after they are issued, which
// LLVM cannot know. So every register in flight is threaded through the fence
// before them and the wait after, and nothing can be moved across either.

#include "Lowering.h"

#include "tilec/Dialect/Plan.h"

enum { GroupRows = 64, GroupWarpBits = 2 };
// How wide a step of a stepwise accumulation is, since it takes registers.
enum { StepWidth = 128 };

typedef struct {
  SharedLayout shared;
  Shape shape;
  // The descriptor's words, for the warpgroup's first element.
  MlirValue low;
  int64_t high;
  bool isTransposed;
} Operand;

typedef struct {
  MlirOperation op;
  Matmul matmul;
  Layout layout;
  Operand left, right;
  Values leftWords; // If the left operand is in registers: 4 for each fragment.
  int64_t rows, columns; // What is live of the warpgroup's share.
} Wgmma;

static Wgmma startWgmma(MlirOperation op) {
  Plan plan = planOf(op);
  Matmul whole = matmulOf(op), live = liveMatmul(op);
  return (Wgmma){
      op, live, valueLayout(resultOf(op)),
      .rows = minInt(live.m, maxInt(GroupRows, 4 * whole.m / plan.warps[0])),
      .columns = minInt(live.n, maxInt(8, whole.n / plan.warps[1]))};
}

// `axis` is the one that the operand shares with the accumulator.
static Operand describeOperand(Lowering *l, MlirOperation op, int axis) {
  Builder *b = &l->b;
  MlirType type = operandType(op, axis);
  Operand operand = {panelLayout(type), shapeOf(type)};
  operand.isTransposed = sharedAlong(type) == axis;
  int64_t width = sharedSwizzle(type);
  int64_t panel = width * panelRows(type);
  int64_t leading = operand.isTransposed || width == 16 ? panel : 16,
          stride = 8 * width;
  if (operand.isTransposed && width == 16) {
    leading = stride;
    stride = panel;
  }
  int64_t mode = width == 16 ? 0 : 8 - floorLog2(width);
  operand.high = stride >> 4 | mode << 30;

  Layout acc = valueLayout(resultOf(op));
  uint32_t entries[MaxThreadBits] = {0};
  for (int i = GroupWarpBits; i < acc.threadBits - LaneBits; i++)
    entries[i] = sharedOffset(
        &operand.shared, coordinate(acc.shape, acc.thread[LaneBits + i], axis)
                             << axisShift(operand.shape, axis));
  MlirValue address = buildBinary(
      b, OpAddI, loweredScalar(l, operandOf(op, axis)),
      buildCompactOffset(
          l, &operand.shared,
          buildLinearMap(b, l->warp, entries, acc.threadBits - LaneBits)));
  // In a cluster, an address also names its block, in the high bits.
  address = buildBinaryInt(b, OpShrUI,
                           buildBinaryInt(b, OpAndI, address, 0x3FFFF), 4);
  operand.low =
      buildBinaryInt(b, OpOrI, address, (leading >> 4 & 0x3FFF) << 16);
  return operand;
}

static MlirValue descriptorAt(Lowering *l, const Operand *operand, int64_t row,
                              int64_t column) {
  Builder *b = &l->b;
  uint32_t offset = compactOffset(
      &operand->shared,
      sharedOffset(&operand->shared, row * operand->shape.dim[1] + column));
  MlirValue low = buildBinaryInt(b, OpAddI, operand->low, offset >> 4);
  return buildBinaryInt(b, OpOrI, buildResize(b, low, 64, false),
                        (int64_t)((uint64_t)operand->high << 32));
}

typedef VEC(MlirValue *) Places;

// Runs a statement with no operands of its own, which seems to update values.
static void threadThrough(Lowering *l, const char *text, Places places) {
  Values values = {0};
  FOR_EACH (place, places)
    VEC_PUSH(l->arena, values, **place);
  Asm statement = {l->arena};
  asmUpdates(&statement, values);
  values = buildAsm(&l->b, &statement, "%s", text);
  for (intptr_t i = 0; i < places.count; i++)
    *places.at[i] = values.at[i];
}

static Places placesOf(Lowering *l, Values values) {
  Places places = {0};
  FOR_EACH (value, values)
    VEC_PUSH(l->arena, places, value);
  return places;
}

// Leaves out the accumulator's elements that no instruction touches, which then
// take no registers.
static void addLiveAccumulator(Lowering *l, const Wgmma *w, Values accs,
                               Places *places) {
  for (int reg = 0; reg < accs.count; reg++) {
    uint32_t index = registerElement(&w->layout, reg);
    if (coordinate(w->layout.shape, index, 0) < roundUp(w->rows, GroupRows) &&
        coordinate(w->layout.shape, index, 1) < w->columns)
      VEC_PUSH(l->arena, *places, &accs.at[reg]);
  }
}

static void buildWait(Lowering *l, int64_t pending, Places accs) {
  threadThrough(
      l,
      arenaFormat(l->arena, "wgmma.wait_group.sync.aligned %d;", (int)pending),
      accs);
}

static void buildCommit(Lowering *l) {
  buildPtx(&l->b, "wgmma.commit_group.sync.aligned;", NO_VALUES);
}

// The register of the i-th accumulator element of the instruction at (row,
// column).
static int accumulatorRegister(const Wgmma *w, int64_t row, int64_t column,
                               int i) {
  return registerOf(&w->layout,
                    (row + 8 * (i >> 1 & 1)) * w->layout.shape.dim[1] + column +
                        8 * (i >> 2) + (i & 1));
}

static Values instructionAccumulator(Lowering *l, const Wgmma *w, Values accs,
                                     int64_t row, int64_t column,
                                     int64_t width) {
  Values part = allocValues(l->arena, width / 2);
  for (int i = 0; i < part.count; i++)
    part.at[i] = accs.at[accumulatorRegister(w, row, column, i)];
  return part;
}

// What follows the accumulator in an instruction's text.
static const char *spellOperands(Lowering *l, const Wgmma *w, Asm *mma,
                                 int64_t row, int64_t column, int64_t depth,
                                 bool accumulates) {
  MlirType element = w->matmul.element;
  int span = instructionDepth(w->matmul);
  int64_t fragment = row / GroupRows * (w->matmul.k / span) + depth / span;
  const char *left =
      w->leftWords.count
          ? asmInputs(mma, sliceValues(w->leftWords, 4 * fragment, 4))
          : asmInput(mma, descriptorAt(l, &w->left, row, depth));
  const char *right = asmInput(mma, descriptorAt(l, &w->right, depth, column));
  const char *rest = asmInput(mma, buildBool(&l->b, accumulates));
  if (isFloat(element))
    rest = arenaFormat(l->arena, "%s, 1, 1", rest);
  if (elementBits(element) == 16 && !w->leftWords.count)
    rest = arenaFormat(l->arena, "%s, %d", rest, w->left.isTransposed);
  if (elementBits(element) == 16)
    rest = arenaFormat(l->arena, "%s, %d", rest, w->right.isTransposed);
  return arenaFormat(l->arena, "%s, %s, %s", left, right, rest);
}

// Its accumulator is the statement's outputs from number `first` on.
static const char *spellInstruction(Lowering *l, const Wgmma *w, int64_t width,
                                    intptr_t first, const char *operands) {
  const char *type = operandTypeName(w->op);
  return arenaFormat(l->arena,
                     "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s %s, %s;",
                     (int)width, instructionDepth(w->matmul),
                     isFloat(w->matmul.element) ? "f32" : "s32", type, type,
                     asmRange(l->arena, first, width / 2), operands);
}

static Values buildInstruction(Lowering *l, const Wgmma *w, int64_t row,
                               int64_t column, int64_t depth, Values accs,
                               bool accumulates) {
  Asm mma = {l->arena};
  asmUpdates(&mma, accs);
  const char *operands =
      spellOperands(l, w, &mma, row, column, depth, accumulates);
  return buildAsm(&l->b, &mma, "%s",
                  spellInstruction(l, w, 2 * accs.count, 0, operands));
}

static void buildFence(Lowering *l, const Wgmma *w, Values accs) {
  if (w->leftWords.count)
    threadThrough(l, "", placesOf(l, w->leftWords));
  Places live = {0};
  addLiveAccumulator(l, w, accs, &live);
  threadThrough(l, "wgmma.fence.sync.aligned;", live);
}

static void issueWhole(Lowering *l, const Wgmma *w, Values accs,
                       bool startsAtZero) {
  buildFence(l, w, accs);
  for (int64_t k = 0; k < w->matmul.k; k += instructionDepth(w->matmul))
    for (int64_t m = 0; m < w->rows; m += GroupRows)
      for (int64_t n = 0; n < w->columns; n += WidestWgmma) {
        Values part = instructionAccumulator(
            l, w, accs, m, n, minInt(w->columns - n, WidestWgmma));
        part = buildInstruction(l, w, m, n, k, part, k || !startsAtZero);
        for (int i = 0; i < part.count; i++)
          accs.at[accumulatorRegister(w, m, n, i)] = part.at[i];
      }
  buildCommit(l);
}

// Branches to the instructions of the call's tile.width. They all lie in one
// statement, or LLVM would copy registers in flight where the branches meet.
// ptxas wants a fence and a commit in each.
static void issueAtWidth(Lowering *l, const Wgmma *w, Values accs,
                         bool startsAtZero) {
  Asm mma = {l->arena};
  int64_t blocks = ceilDiv(w->rows, GroupRows), length = w->columns / 2;
  for (int64_t m = 0; m < w->rows; m += GroupRows)
    asmUpdates(&mma, instructionAccumulator(l, w, accs, m, 0, w->columns));
  VEC(const char *) operands = {0};
  for (int64_t k = 0; k < w->matmul.k; k += instructionDepth(w->matmul))
    for (int64_t m = 0; m < w->rows; m += GroupRows)
      VEC_PUSH(l->arena, operands,
               spellOperands(l, w, &mma, m, 0, k, k || !startsAtZero));
  const char *width =
      asmInput(&mma, hostCount(l, getFormulaAttr(l->kernel, AttrWidth)));

  Text text = {0};
  int least = (int)getIntAttr(l->kernel, AttrLeastWidth, WidthStep);
  for (int n = (int)w->columns; n >= least; n -= WidthStep) {
    bool isLast = n - WidthStep < least;
    if (!isLast)
      textFormat(&text, "setp.lt.u32 less, %s, %d; @less bra.uni under%d;\n",
                 width, n, n);
    textFormat(&text, "wgmma.fence.sync.aligned;\n");
    for (intptr_t j = 0; j < operands.count; j++)
      textFormat(
          &text, "%s\n",
          spellInstruction(l, w, n, j % blocks * length, operands.at[j]));
    textFormat(&text, "wgmma.commit_group.sync.aligned;\n");
    if (!isLast)
      textFormat(&text, "bra.uni issued; under%d:\n", n);
  }
  Values sums = buildAsm(&l->b, &mma, "{ .reg .pred less;\n%sissued: }",
                         textToArena(&text, l->arena));
  for (int i = 0; i < sums.count; i++)
    accs.at[accumulatorRegister(w, i / length * GroupRows, 0,
                                (int)(i % length))] = sums.at[i];
}

static void multiply(Lowering *l, const Wgmma *w, Values accs) {
  // If the accumulator starts at zero, the first instruction overwrites it, so
  // it need not be initialised.
  bool startsAtZero = isZero(operandOf(w->op, 2));
  Places live = {0};
  addLiveAccumulator(l, w, accs, &live);
  for (intptr_t i = 0; startsAtZero && i < live.count; i++)
    *live.at[i] = buildUndefined(&l->b, typeOf(accs.at[0]));
  bool narrows =
      hasAttr(l->kernel, AttrWidth) && w->columns <= WidestWgmma &&
      w->columns > getIntAttr(l->kernel, AttrLeastWidth, WidestWgmma);
  (narrows ? issueAtWidth : issueWhole)(l, w, accs, startsAtZero);
  if (!hasAttr(w->op, "async"))
    buildWait(l, 0, live);
}

// Overwrites the registers of the last step. With fresh ones, ptxas would start
// it before that step's additions, and then need room for both.
static void addStep(Lowering *l, const Wgmma *w, Values accs, Values registers,
                    int64_t row, int64_t column, int64_t depth) {
  Values part = sliceValues(registers, 0,
                            minInt((w->columns - column) / 2, registers.count));
  // The last step's additions must end before its registers are used again.
  buildFence(l, w, accs);
  for (int64_t k = depth; k < minInt(depth + stepDepth(w->op), w->matmul.k);
       k += instructionDepth(w->matmul))
    part = buildInstruction(l, w, row, column, k, part, k > depth);
  buildCommit(l);
  buildWait(l, 0, placesOf(l, part));
  MlirValue scale = scaleOf(w->op);
  for (int i = 0; i < part.count; i++) {
    int reg = accumulatorRegister(w, row, column, i);
    registers.at[i] = part.at[i];
    accs.at[reg] = scale.ptr
                       ? buildFma(&l->b, part.at[i], lowered(l, scale).at[reg],
                                  accs.at[reg])
                       : buildBinary(&l->b, OpAddF, accs.at[reg], part.at[i]);
  }
}

// Where a step uses only some of the last one's registers, ptxas may serialise
// the wgmmas. But a transposed operand can be cut only between its panels.
static int64_t stepWidth(const Wgmma *w) {
  int64_t steps = ceilDiv(w->columns, StepWidth);
  return w->right.isTransposed ? StepWidth
                               : roundUp(ceilDiv(w->columns, steps), 16);
}

static void multiplyInSteps(Lowering *l, const Wgmma *w, Values accs) {
  Values registers = allocValues(l->arena, stepWidth(w) / 2);
  FOR_EACH (value, registers)
    *value = buildUndefined(&l->b, typeOf(accs.at[0]));
  for (int64_t k = 0; k < w->matmul.k; k += stepDepth(w->op))
    for (int64_t m = 0; m < w->rows; m += GroupRows)
      for (int64_t n = 0; n < w->columns; n += stepWidth(w))
        addStep(l, w, accs, registers, m, n, k);
}

void lowerWgmma(Lowering *l, MlirOperation op) {
  Wgmma w = startWgmma(op);
  w.right = describeOperand(l, op, 1);
  MlirValue left = operandOf(op, 0);
  if (isShared(typeOf(left))) {
    w.left = describeOperand(l, op, 0);
  } else {
    Layout layout = valueLayout(left);
    for (int64_t m = 0; m < w.rows; m += GroupRows)
      for (int64_t k = 0; k < w.matmul.k; k += instructionDepth(w.matmul))
        appendValues(l->arena, &w.leftWords,
                     leftFragment(l, &layout, lowered(l, left), m, k));
  }
  Values accs = {0};
  appendValues(l->arena, &accs, lowered(l, operandOf(op, 2)));
  (addsInSteps(op) ? multiplyInSteps : multiply)(l, &w, accs);
  if (w.leftWords.count) {
    Values *words = ARENA_NEW(l->arena, Values);
    *words = w.leftWords;
    mapSet(&l->values, op.ptr, words);
  }
  setLowered(l, resultOf(op), accs);
}

// LLVM takes a left operand's registers to be free once the wgmma is issued,
// and could give them to the next one. A use after the wait keeps them.
static void keepFragments(Lowering *l, MlirOperation wait, MlirOperation mma) {
  const Values *words = mapGet(&l->values, mma.ptr);
  if (words &&
      mlirBlockEqual(mlirOperationGetBlock(wait), mlirOperationGetBlock(mma)))
    buildPtx(&l->b, "", *words);
}

void lowerMmaWait(Lowering *l, MlirOperation op) {
  if (finishMmaSync(l, op))
    return;
  Places places = {0};
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue result = mlirOperationGetResult(op, i);
    setLowered(l, result, lowered(l, operandOf(op, i)));
    MlirOperation writer = asyncWriterOf(result);
    if (writer.ptr) {
      Wgmma w = startWgmma(writer);
      addLiveAccumulator(l, &w, lowered(l, result), &places);
    }
  }
  buildWait(l, getIntAttr(op, "pending", 0), places);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    for (MlirOperation mma = definingOp(operandOf(op, i)); opKind(mma) == OpMma;
         mma = definingOp(operandOf(mma, 2)))
      keepFragments(l, op, mma);
}
