// Mma.c: MMAs by mma.sync, and by plain multiply-adds.
//
// An MMA goes along its depth in slabs: it reads a slab's fragments from shared
// memory, and multiplies them. An async mma.sync leaves its last slab's
// fragments in registers, for the next iteration or the wait to multiply. The
// tensor cores then have work just after the loop's barrier, while the first
// new fragments are on their way.

#include "Lowering.h"

#include "tilec/Dialect/Plan.h"

static MlirValue *elementAt(const Layout *layout, Values registers, int64_t row,
                            int64_t column) {
  return &registers.at[registerOf(layout, row * layout->shape.dim[1] + column)];
}

// Whether a thread's registers reach this coordinate, as opposed to its number.
static bool isHeld(const Layout *layout, int axis, int64_t place) {
  return !(place << axisShift(layout->shape, axis) & ~registerMask(layout));
}

const char *operandTypeName(MlirOperation mma) {
  MlirType type = matmulOf(mma).element;
  if (isInteger(type))
    return hasAttr(mma, "isUnsigned") ? "u8" : "s8";
  if (isFloat8(type))
    return mlirTypeIsAFloat8E4M3FN(type) ? "e4m3" : "e5m2";
  if (elementBits(type) == 16)
    return mlirTypeIsAF16(type) ? "f16" : "bf16";
  return mlirTypeIsAF32(type) ? "tf32" : "f64";
}

// One register of a fragment: the elements from (row, column) along `axis`.
static MlirValue fragmentWord(Lowering *l, const Layout *layout,
                              Values registers, int64_t row, int64_t column,
                              int axis) {
  int size = elementBytes(typeOf(*elementAt(layout, registers, row, column)));
  Values elements = allocValues(l->arena, maxInt(1, 4 / size));
  for (int i = 0; i < elements.count; i++)
    elements.at[i] = *elementAt(layout, registers, row + i * (axis == 0),
                                column + i * (axis == 1));
  return size == 8 ? elements.at[0]
                   : packWords(&l->b, l->arena, elements).at[0];
}

Values leftFragment(Lowering *l, const Layout *layout, Values registers,
                    int64_t row, int64_t depth) {
  int size = elementBytes(typeOf(*elementAt(layout, registers, row, depth)));
  Values words = allocValues(l->arena, size == 8 ? 2 : 4);
  for (int i = 0; i < words.count; i++)
    words.at[i] = fragmentWord(l, layout, registers, row + 8 * (i & 1),
                               depth + 16 / size * (i >> 1), 1);
  return words;
}

static Values rightFragment(Lowering *l, const Layout *layout, Values registers,
                            int64_t depth, int64_t column) {
  int size = elementBytes(typeOf(*elementAt(layout, registers, depth, column)));
  Values words = allocValues(l->arena, size == 8 ? 1 : 2);
  for (int i = 0; i < words.count; i++)
    words.at[i] =
        fragmentWord(l, layout, registers, depth + 16 / size * i, column, 0);
  return words;
}

// Adds to 16 rows and 8 columns of the accumulator. Some targets take f64 by 8
// rows. Where tensor cores keep too few bits of a sum, the threads add each
// instruction's result, which needs no second accumulator.
static void buildMmaSync(Lowering *l, MlirOperation op, Values left,
                         Values right, MlirValue *accs[4]) {
  Matmul matmul = matmulOf(op);
  bool isDouble = mlirTypeIsAF64(matmul.element), addsApart = addsInSteps(op);
  int parts =
      isDouble && !hasFeature(l->pass->target, FeatureTallF64Mma) ? 2 : 1;
  const char *operand = operandTypeName(op);
  const char *acc = isDouble ? "f64" : isFloat(matmul.element) ? "f32" : "s32";
  for (int part = 0, count = 4 / parts; part < parts; part++) {
    Values before = allocValues(l->arena, count);
    for (int i = 0; i < count; i++)
      before.at[i] = addsApart ? buildZero(&l->b, typeOf(*accs[i]))
                               : *accs[part * count + i];
    Asm mma = {l->arena};
    const char *accText = asmUpdates(&mma, before);
    const char *leftText =
        asmInputs(&mma, sliceValues(left, part, left.count / parts));
    Values after = buildAsm(
        &l->b, &mma,
        "mma.sync.aligned.m%dn8k%d.row.col.%s.%s.%s.%s %s, %s, %s, %s;",
        16 / parts, instructionDepth(matmul), acc, operand, operand, acc,
        accText, leftText, asmInputs(&mma, right), accText);
    for (int i = 0; i < count; i++)
      *accs[part * count + i] =
          addsApart ? buildBinary(&l->b, OpAddF, *accs[i], after.at[i])
                    : after.at[i];
  }
}

// One step along an MMA's depth. In a loop, `counter` says which; in straight
// code it is null, and `depth` does.
typedef struct {
  MlirOperation op;
  int64_t span, depth;
  MlirValue counter;
} Slab;

// Reads an operand's part of the slab. In a loop, it renumbers the layout's
// registers, so that the part is at depth 0.
static Values readSlab(Lowering *l, const Slab *slab, int operand,
                       Layout *layout) {
  int axis = 1 - operand;
  uint32_t slabBits =
      axisMask(layout->shape, axis) & ~runMask(layout->shape, axis, slab->span);
  if (slab->counter.ptr)
    rollBits(layout, slabBits);
  Transfer transfer = bufferTransfer(l, operandOf(slab->op, operand), layout);
  transfer.shared = panelLayout(operandType(slab->op, operand));
  if (slab->counter.ptr)
    transfer.thread = rolledThread(l, slab->counter);
  transfer.fixedMask = slabBits;
  transfer.fixed = slab->depth << axisShift(layout->shape, axis);
  Values registers = allocValues(l->arena, registerCount(layout));
  readShared(l, &transfer, registers);
  return registers;
}

// A thread's words of both operands for one slab, in the order of their use.
typedef struct {
  Values words;
  intptr_t leftCount;
} Fragments;

static Fragments readFragments(Lowering *l, const Slab *slab) {
  MlirOperation op = slab->op;
  Matmul matmul = matmulOf(op), live = liveMatmul(op);
  Layout a = leftLayout(matmul, planOf(op)),
         b = rightLayout(matmul, planOf(op)), c = valueLayout(resultOf(op));
  Values left = isShared(typeOf(operandOf(op, 0)))
                    ? readSlab(l, slab, 0, &a)
                    : lowered(l, operandOf(op, 0));
  Values right = readSlab(l, slab, 1, &b);
  Fragments fragments = {0};
  for (int64_t m = 0; m < live.m; m += 16)
    if (isHeld(&c, 0, m))
      appendValues(l->arena, &fragments.words,
                   leftFragment(l, &a, left, m, slab->depth));
  fragments.leftCount = fragments.words.count;
  for (int64_t n = 0; n < live.n; n += 8)
    if (isHeld(&c, 1, n))
      appendValues(l->arena, &fragments.words,
                   rightFragment(l, &b, right, slab->depth, n));
  return fragments;
}

static void addFragments(Lowering *l, MlirOperation op, Fragments fragments,
                         Values accs) {
  Matmul live = liveMatmul(op);
  Layout c = valueLayout(resultOf(op));
  int rightWords = elementBytes(live.element) == 8 ? 1 : 2,
      leftWords = 2 * rightWords;
  for (int64_t m = 0, i = 0; m < live.m; m += 16) {
    if (!isHeld(&c, 0, m))
      continue;
    Values left = sliceValues(fragments.words, leftWords * i++, leftWords);
    for (int64_t n = 0, j = fragments.leftCount; n < live.n; n += 8) {
      if (!isHeld(&c, 1, n))
        continue;
      buildMmaSync(l, op, left, sliceValues(fragments.words, j, rightWords),
                   (MlirValue *[]){elementAt(&c, accs, m, n),
                                   elementAt(&c, accs, m, n + 1),
                                   elementAt(&c, accs, m + 8, n),
                                   elementAt(&c, accs, m + 8, n + 1)});
      j += rightWords;
    }
  }
}

// The variables in which an async MMA leaves its last slab, and their type.
// They hold zeros when it has left none.
typedef struct {
  Fragments variables;
  MlirType type;
} Leftover;

static void declareLeftover(Lowering *l, MlirOperation op, Fragments like) {
  Leftover *leftover = ARENA_NEW(l->arena, Leftover);
  *leftover =
      (Leftover){{allocValues(l->arena, like.words.count), like.leftCount},
                 typeOf(like.words.at[0])};
  FOR_EACH (variable, leftover->variables.words)
    *variable = buildVariable(&l->entry, buildZero(&l->entry, leftover->type));
  mapSet(&l->values, op.ptr, leftover);
}

// Returns what was left, and leaves `next`; or zeros, if that is empty.
static Fragments swapLeftover(Lowering *l, MlirOperation op, Fragments next) {
  const Leftover *leftover = mapGet(&l->values, op.ptr);
  Values variables = leftover->variables.words;
  Fragments old = {allocValues(l->arena, variables.count),
                   leftover->variables.leftCount};
  for (intptr_t i = 0; i < variables.count; i++) {
    old.words.at[i] = readVariable(&l->b, variables.at[i], leftover->type);
    writeVariable(&l->b, variables.at[i],
                  next.words.count ? next.words.at[i]
                                   : buildZero(&l->b, leftover->type));
  }
  return old;
}

static bool isStraightMmaSync(MlirOperation op) {
  return opKind(op) == OpMma && planOf(op).unit == UnitMmaSync &&
         hasAttr(kernelOf(op), AttrSmall);
}

bool finishMmaSync(Lowering *l, MlirOperation wait) {
  bool isMine = false;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(wait); i++) {
    MlirValue acc = operandOf(wait, i);
    Ops mmas = {0};
    if (definingKind(acc) == OpFor)
      followAccumulator(l->arena, definingOp(acc),
                        mlirOpResultGetResultNumber(acc), &mmas);
    Values accs = {0};
    appendValues(l->arena, &accs, lowered(l, acc));
    FOR_EACH (mma, mmas)
      if (isStraightMmaSync(*mma) && hasAttr(*mma, "async")) {
        addFragments(l, *mma, swapLeftover(l, *mma, (Fragments){0}), accs);
        isMine = true;
      }
    setLowered(l, mlirOperationGetResult(wait, i), accs);
  }
  return isMine;
}

MlirOperation mmaThatStarts(MlirOperation copy) {
  if (opKind(copy) != OpCopy || !accessOf(copy).ring.ptr ||
      !stringAttrIs(definingOp(accessOf(copy).ring), "engine", "async"))
    return NO_OP;
  MlirOperation op = copy;
  while (op.ptr && opKind(op) != OpRingCommit && opKind(op) != OpMma)
    op = nextOp(op);
  return op.ptr && isStraightMmaSync(op) ? op : NO_OP;
}

// Copies hold up the reads of shared memory behind them, so they are spread
// over the slabs, unless the next wait for them comes soon.
static int slabsToCopyIn(MlirOperation mma, MlirOperation copy, int slabs) {
  bool hasTime = getIntAttr(definingOp(accessOf(copy).ring), "slots", 0) > 2;
  for (MlirOperation op = nextOp(mma); op.ptr && opKind(op) != OpRingWait;
       op = nextOp(op))
    hasTime |=
        opKind(op) == OpMma && definingKind(accessOf(copy).buffer) == OpSlot;
  return hasTime ? (int)maxInt(slabs * 3 / 4, 1) : 1;
}

static void addOnTensorCores(Lowering *l, Slab slab, Values accs) {
  MlirOperation op = slab.op;
  int slabs = (int)(liveMatmul(op).k / slab.span);
  Ops copies = {0};
  FOR_EACH_OP (other, mlirOperationGetBlock(op))
    if (sameOp(mmaThatStarts(other), op))
      VEC_PUSH(l->arena, copies, other);
  bool leavesSlab = isStraightMmaSync(op) && hasAttr(op, "async");
  for (int i = 0; i < slabs; i++, slab.depth += slab.span) {
    Fragments fragments = readFragments(l, &slab);
    FOR_EACH (copy, copies)
      if (i < slabsToCopyIn(op, *copy, slabs))
        copyPart(l, *copy, i, slabsToCopyIn(op, *copy, slabs));
    if (leavesSlab && !i)
      declareLeftover(l, op, fragments);
    addFragments(l, op, leavesSlab ? swapLeftover(l, op, fragments) : fragments,
                 accs);
  }
}

// What a thread needs of one operand for its part of the accumulator, in the
// accumulator's type.
static Values readFactors(Lowering *l, const Slab *slab, int operand,
                          Layout *layout) {
  MlirOperation op = slab->op;
  Layout acc = valueLayout(resultOf(op));
  *layout = reshapeLayout(&acc, shapeOf(operandType(op, operand)));
  for (int i = 0; i < acc.threadBits; i++)
    layout->thread[i] = coordinate(acc.shape, acc.thread[i], operand)
                        << axisShift(layout->shape, operand);
  Values factors = readSlab(l, slab, operand, layout);

  MlirType from = matmulOf(op).element, to = elementType(typeOf(resultOf(op)));
  if (isFloat(to))
    return buildCast(l, factors, from, to, false);
  bool isSigned = !hasAttr(op, "isUnsigned") && elementBits(from) > 1;
  FOR_EACH (factor, factors)
    *factor = buildResize(&l->b, *factor, elementBits(to), isSigned);
  return factors;
}

static void addByMultiplyAdds(Lowering *l, const Slab *slab, Values accs) {
  Builder *b = &l->b;
  Layout rows, columns, layout = valueLayout(resultOf(slab->op));
  Values left = readFactors(l, slab, 0, &rows),
         right = readFactors(l, slab, 1, &columns);
  for (int64_t k = 0; k < slab->span; k++)
    for (int reg = 0; reg < accs.count; reg++) {
      uint32_t index = registerElement(&layout, reg);
      MlirValue x =
          *elementAt(&rows, left, coordinate(layout.shape, index, 0), k);
      MlirValue y =
          *elementAt(&columns, right, k, coordinate(layout.shape, index, 1));
      accs.at[reg] = isFloat(typeOf(x))
                         ? buildFma(b, x, y, accs.at[reg])
                         : buildBinary(b, OpAddI, accs.at[reg],
                                       buildBinary(b, OpMulI, x, y));
    }
}

static Values addInLoop(Lowering *l, Slab slab, Values initial) {
  Builder *b = &l->b, outer = *b;
  MlirOperation loop = buildFor(b, buildI32(b, 0),
                                buildI32(b, liveMatmul(slab.op).k / slab.span),
                                buildI32(b, 1), initial);
  *b = builderAtEnd(blockOf(loop, 0), b->location);
  Values arguments = argumentsOf(l->arena, b->block);
  Values accs = sliceValues(arguments, 1, initial.count);
  slab.counter = arguments.at[0];
  if (planOf(slab.op).unit == UnitFma) {
    addByMultiplyAdds(l, &slab, accs);
  } else {
    keepRolled(loop);
    addFragments(l, slab.op, readFragments(l, &slab), accs);
  }
  buildEffect(b, OpYield, accs);
  *b = outer;
  return resultsOf(l->arena, loop);
}

// Each slab starts by waiting for shared memory. A large accumulator leaves too
// few warps on a multiprocessor to hide that, so its slabs are deeper.
static int64_t multiplyAddSpan(Lowering *l, MlirOperation op) {
  enum { LeastSpan = 4, LargeAccumulator = 64, MultiplyAddsInSlab = 1024 };
  MlirType type = typeOf(resultOf(op));
  int64_t words = wordsHeld(type), span = LeastSpan;
  if (hasAttr(l->kernel, AttrSmall) && elementBits(type) == 32 &&
      words >= LargeAccumulator)
    span = maxInt(span, MultiplyAddsInSlab / words);
  return minInt(span, matmulOf(op).k);
}

void lowerMma(Lowering *l, MlirOperation op) {
  Matmul matmul = liveMatmul(op);
  bool isFma = planOf(op).unit == UnitFma;
  Slab slab = {op, isFma ? multiplyAddSpan(l, op) : instructionDepth(matmul)};
  Values accs = {0};
  appendValues(l->arena, &accs, lowered(l, operandOf(op, 2)));
  // A general variant trades speed for short code and spare registers.
  if (isFma || (!hasAttr(l->kernel, AttrSmall) &&
                isShared(typeOf(operandOf(op, 0))) && matmul.k > slab.span))
    accs = addInLoop(l, slab, accs);
  else
    addOnTensorCores(l, slab, accs);
  setLowered(l, resultOf(op), accs);
}
