// FixOrder.c: for batch invariance, note the order in which the source adds.
//
//   func @linear         ->   func @linear {tile.sum_order = 0x5c1f...,
//                                           tile.switches = {split = 1}}
//
// This pass and the three that follow it do nothing unless the switch
// `invariant` is on. It refuses a source whose own order depends on the batch
// (Batches.c). It turns off the forms that cut a sum into parts, which
// --tile-compare-orders would only erase, and takes back the leave to fuse a
// multiplication with an addition, which variants would use differently.
//
// The digest covers the source's arithmetic, and where its loops start and how
// they step, but not the sizes of tiles along axes that are not summed. Builds
// with other choices of tune(...) are compared by it.

#include "Sums.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Dialect/Trace.h"
#include "tilec/IR/Context.h"

#include <inttypes.h>

typedef struct {
  Arena *arena;
  Tracer tracer;
  Map digests; // Of the values that have one yet.
} Reader;

static Digest mixAttribute(Digest digest, MlirAttribute attribute) {
  Text text = {0};
  if (attribute.ptr)
    mlirAttributePrint(attribute, appendToText, &text);
  digest = mixText(digest, textString(&text));
  textFree(&text);
  return digest;
}

// Of how a value is computed.
static Digest digestOfValue(Reader *r, MlirValue value) {
  Digest *known = mapGet(&r->digests, value.ptr);
  if (known)
    return *known;
  mapSet(&r->digests, value.ptr, known = ARENA_NEW(r->arena, Digest));
  MlirOperation op = definingOp(value);
  if (!op.ptr) {
    op = mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
    *known = mix(0, mlirBlockArgumentGetArgNumber(value));
  }
  *known = mixAttribute(mixText(*known, opName(op)), getAttr(op, "value"));
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    *known = mix(*known, (int64_t)digestOfValue(r, operandOf(op, i)));
  return *known;
}

//===--- Loops whose step does not matter ---------------------------------===//

// Whether each iteration loads the block that follows the last one's. Adds to
// the digest where the blocks start.
static bool walksOn(Reader *r, MlirOperation loop, MlirValue tile,
                    Digest *digest) {
  MlirOperation op = definingOp(tile);
  if (opKind(op) == OpCast)
    return walksOn(r, loop, operandOf(op, 0), digest);
  if (opKind(op) != OpLoad)
    return false;
  Access access = accessOf(op);
  int walks = 0;
  for (int i = 0; i < access.rank; i++) {
    if (!isDefinedWithin(access.index[i], loop))
      continue;
    if (access.step[i] < 0)
      return false;
    Formula start = normalForm(minus(
        traceValue(&r->tracer, access.index[i]),
        times(iterationFormula(loop), valueShape(tile).dim[access.step[i]])));
    if (!start || hasLeaf(start, FormulaIteration))
      return false;
    *digest = mixText(*digest, formulaText(r->arena, start));
    walks++;
  }
  return walks == 1;
}

// Whether the loop only adds to accumulators, each by one dot of whole
// instructions, from the start of the depth to its end. Its terms then come in
// the same order however many an iteration takes.
static bool isPlainWalk(Reader *r, MlirOperation loop, Digest *digest) {
  enum { InstructionBytes = 32 };
  if (opKind(loop) != OpFor)
    return false;
  MlirBlock body = blockOf(loop, 0);
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++) {
    MlirValue acc = mlirBlockGetArgument(body, i + 1);
    MlirOperation dot = onlyUser(acc);
    if (opKind(dot) != OpDot || !sameValue(operandOf(dot, 2), acc) ||
        !sameValue(operandOf(mlirBlockGetTerminator(body), i), resultOf(dot)) ||
        matmulOf(dot).k * elementBytes(matmulOf(dot).element) %
            InstructionBytes ||
        !walksOn(r, loop, operandOf(dot, 0), digest) ||
        !walksOn(r, loop, operandOf(dot, 1), digest))
      return false;
  }
  return mlirOperationGetNumResults(loop) ==
         nestedOpsOfKind(r->arena, loop, OpDot).count;
}

//===--- The digest -------------------------------------------------------===//

// A loop's end is left out. Choices must cover the same terms, so one that
// stops later, as a causal loop of taller tiles does, adds only masked ones.
static Digest digestOfLoop(Reader *r, MlirOperation loop) {
  Digest digest = digestAt("loop", loop), walk = digest;
  if (isPlainWalk(r, loop, &walk))
    return walk;
  if (opKind(loop) == OpFor)
    return mix(mix(digest, (int64_t)digestOfValue(r, operandOf(loop, 0))),
               (int64_t)digestOfValue(r, operandOf(loop, 2)));
  MlirOperation steps[] = {loop, mlirBlockGetTerminator(blockOf(loop, 1))};
  for (int i = 0; i < COUNT_OF(steps); i++) {
    Values operands = operandsOf(r->arena, steps[i]);
    FOR_EACH (operand, operands)
      if (!isFloat(typeOf(*operand)))
        digest = mix(digest, (int64_t)digestOfValue(r, *operand));
  }
  return digest;
}

static Digest digestOfOp(Reader *r, MlirOperation op) {
  OpKind kind = opKind(op);
  Digest digest = digestAt(opName(op), op);
  if (hasTrait(kind, TraitLoops))
    return takesFloats(op) ? digestOfLoop(r, op) : 0;
  if (kind == OpDot && isOrderedSum(op))
    return isPlainWalk(r, parentOf(op), &(Digest){0})
               ? digest
               : mix(digest, matmulOf(op).k);
  if (isOrderedSum(op))
    return mix(digest,
               valueShape(operandOf(op, 0)).dim[getIntAttr(op, "axis", 0)]);
  if (kind == OpConstant && isFloat(typeOf(resultOf(op))))
    return mixAttribute(0, getAttr(op, "value"));
  return rounds(op) || (kind == OpCast && isFloat(typeOf(resultOf(op))))
             ? mixText(digest,
                       typeText(r->arena, elementType(typeOf(resultOf(op)))))
             : 0;
}

//===--- The pass ---------------------------------------------------------===//

// Each of these values keeps a sum whole.
static const struct {
  const char *name;
  int value;
  bool isForLongAxes;
} wholeSums[] = {{"split", 1},           {"tail", 0},        {"sink", 0},
                 {"spread", 1, true},    {"chunk", 1, true}, {"peel", 0, true},
                 {"stage_rows", 0, true}};

// A kernel's own switches come from a tuning file, and give way.
static bool keepSumsWhole(Pass *pass, MlirOperation kernel) {
  bool hasLongSum = sumsLongAxis(pass, kernel);
  for (intptr_t i = 0; i < COUNT_OF(wholeSums); i++) {
    const char *name = wholeSums[i].name;
    int value = wholeSums[i].value;
    if (wholeSums[i].isForLongAxes && !hasLongSum)
      continue;
    int64_t asked = switchValue(pass->module, name, value);
    if (asked != value)
      return opError(kernel,
                     "the switch '%s=%" PRId64 "' cuts sums in some calls and "
                     "not in others, so it cannot be batch-invariant",
                     name, asked);
    applySwitch(pass->arena, kernel,
                arenaFormat(pass->arena, "%s=%d", name, value));
  }
  return true;
}

static bool fixKernel(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  Reader reader = {arena, {{arena}}, {arena}};
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (kind == OpAddF || kind == OpSubF || kind == OpMulF)
      setParsedAttr(*op, "fastmath", "#arith.fastmath<none>");
    noteOrder(kernel, digestOfOp(&reader, *op));
  }
  return !hasOrderedSum(arena, kernel) || keepSumsWhole(pass, kernel);
}

bool fixOrder(Pass *pass, MlirOperation module) {
  if (!isBatchInvariant(module))
    return true;
  FOR_EACH_OP (op, blockOf(module, 0))
    if (interfaceName(op) && !checkBatches(pass, op))
      return false;
  FOR_EACH_OP (op, blockOf(module, 0))
    if (opKind(op) == OpFunc && !fixKernel(pass, op))
      return false;
  return true;
}
