#include "HoistOperands.h"

#include "LoopPlan.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Analysis/Spans.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

// What a loop needs of shared memory with one stage, if its buffers share bytes
// where they can, and with two.
typedef struct {
  int64_t least, pipelined;
} Needs;

// Whether the buffer is made before the op ends, and used after it starts.
static bool isLiveAt(const Map *spans, MlirOperation alloc, Span op) {
  bool isUsedLater = false;
  FOR_EACH_USE (use, resultOf(alloc)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    while (!sameOp(parentOf(user), parentOf(alloc)))
      user = parentOf(user);
    isUsedLater |= spanOf(spans, user).end >= op.start;
  }
  return isUsedLater && spanOf(spans, alloc).start <= op.end;
}

static int64_t liveBytes(const Map *spans, Ops allocs, MlirOperation op) {
  int64_t bytes = 0;
  FOR_EACH (alloc, allocs)
    if (isLiveAt(spans, *alloc, spanOf(spans, op)))
      bytes += scratchOf(*alloc).bytes;
  return bytes;
}

static Needs measure(Arena *arena, MlirOperation loop) {
  enum { Slack = 2048 }; // For alignment, and small scratch areas.
  MlirOperation kernel = kernelOf(loop);
  Map spans = findSpans(arena, kernel);
  Ops allocs = nestedOpsOfKind(arena, kernel, OpAlloc),
      ops = nestedOps(arena, loop);
  Needs needs = {Slack, Slack + liveBytes(&spans, allocs, loop)};
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (kind == OpCopy && stringAttrIs(*op, "engine", "async"))
      needs.pipelined += slotBytes(typeOf(accessOf(*op).buffer));
    if (kind == OpMma || (kind != OpAlloc && scratchOf(*op).bytes))
      needs.least = maxInt(needs.least, Slack + scratchOf(*op).bytes +
                                            liveBytes(&spans, allocs, *op));
  }
  return needs;
}

static bool canHoist(MlirOperation mma) {
  MlirValue buffer = operandOf(mma, 0);
  if (planOf(mma).unit != UnitMmaSync || definingKind(buffer) != OpAlloc ||
      getIntAttr(mma, AttrTransposed, 0) & 1)
    return false;
  int uses = 0;
  FOR_EACH_USE (use, buffer)
    uses++;
  // The other use fills it.
  return uses == 2 && !isDefinedWithin(buffer, parentOf(mma));
}

static MlirType fragmentsOf(MlirOperation mma) {
  Matmul matmul = matmulOf(mma);
  Layout layout = leftLayout(matmul, planOf(mma));
  return withLayout(tileType(layout.shape, matmul.element), &layout);
}

static void hoistFrom(Arena *arena, MlirOperation loop) {
  // What accumulators and operands may take of a thread's 255 registers, to
  // save reads, and to gain a stage. The loop's other work needs the rest.
  enum { MostForSpeed = 160, MostForStage = 192 };
  Ops mmas = nestedOpsOfKind(arena, loop, OpMma), shared = {0};
  int64_t words = 0;
  FOR_EACH (mma, mmas) {
    words += accumulatorWords(*mma);
    if (sameOp(parentOf(*mma), loop) && canHoist(*mma))
      VEC_PUSH(arena, shared, *mma);
  }
  if (!shared.count)
    return;
  Needs needs = measure(arena, loop);
  int64_t room = targetOf(loop)->limits.sharedBytes;
  intptr_t count = 0;
  for (intptr_t i = 0; i < shared.count; i++) {
    int64_t freed = sharedBytes(typeOf(operandOf(shared.at[i], 0)));
    bool gainsStage = needs.pipelined > room && needs.pipelined <= room + freed;
    words += wordsHeld(fragmentsOf(shared.at[i]));
    if (needs.least > room ||
        (words <= (gainsStage ? MostForStage : MostForSpeed) &&
         hasAttr(kernelOf(loop), AttrSmall)))
      count = i + 1;
    room += freed;
  }
  for (intptr_t i = 0; i < count; i++) {
    MlirOperation mma = shared.at[i];
    remark(mma, "its left operand stays in registers");
    MlirOperation outermost = loop;
    while (!isDefinedWithin(operandOf(mma, 0), parentOf(outermost)))
      outermost = parentOf(outermost);
    Builder b = builderBefore(outermost);
    mlirOperationSetOperand(mma, 0,
                            buildValue(&b, OpReadShared, fragmentsOf(mma),
                                       VALUES(operandOf(mma, 0))));
  }
}

// An unaligned epilogue loads single elements, and ptxas gives each a register
// before it uses any. There is room for that once the accumulators are narrow.
static void narrowAtOnce(MlirOperation loop) {
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++) {
    MlirValue result = mlirOperationGetResult(loop, i);
    MlirOperation cast = onlyUser(result);
    if (opKind(cast) == OpCast && sameOp(parentOf(cast), parentOf(loop)) &&
        elementBits(typeOf(resultOf(cast))) < elementBits(typeOf(result)))
      mlirOperationMoveAfter(cast, loop);
  }
}

void hoistOperands(Arena *arena, MlirOperation kernel) {
  Ops loops = nestedOpsOfKind(arena, kernel, OpFor);
  FOR_EACH (loop, loops) {
    hoistFrom(arena, *loop);
    if (hasAttr(kernel, AttrFallback) &&
        nestedOpsOfKind(arena, *loop, OpMma).count)
      narrowAtOnce(*loop);
  }
}
