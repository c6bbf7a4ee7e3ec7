#include "Spread.h"
#include "Parts.h"

#include "tilec/Analysis/Memory.h"

enum { MostSpreadResults = 256 };

// Whether an element that both accesses touch is in one block for both.
static bool staysWithBlock(const Lengths *lengths, MlirOperation first,
                           MlirOperation second) {
  Access a = accessOf(first), b = accessOf(second);
  if (a.value.ptr && b.value.ptr && !accessedTile(lengths, first) &&
      !accessedTile(lengths, second))
    return true;
  if (sameOp(first, second) && opKind(parentOf(first)) == OpFunc)
    return true;
  for (int i = 0; i < a.rank && a.rank == b.rank; i++)
    if (isWholeAxis(lengths, first, i) && isWholeAxis(lengths, second, i) &&
        meetOnlyInLine(first, second, i))
      return true;
  return false;
}

// Nothing orders the accesses of different blocks, so they must never meet.
static bool separate(const Lengths *lengths, bool rereads, bool addsGuards) {
  Ops stores = nestedWrites(lengths->arena, lengths->kernel);
  FOR_EACH (store, stores)
    FOR_EACH (op, lengths->ops) {
      if (!isAccess(opKind(*op)))
        continue;
      MlirValue a = rootMemory(operandOf(*store, 0));
      MlirValue b = rootMemory(operandOf(*op, 0));
      if (!mayAlias(a, b) || (!(rereads && opKind(*op) == OpLoad) &&
                              staysWithBlock(lengths, *store, *op)))
        continue;
      if (sameValue(a, b) || !isViewParameter(a) || !isViewParameter(b))
        return false;
      if (addsGuards)
        requireApart(*store, *op);
    }
  return true;
}

bool canSeparateBlocks(const Lengths *lengths, bool rereads) {
  return separate(lengths, rereads, false);
}

void separateBlocks(const Lengths *lengths, bool rereads) {
  separate(lengths, rereads, true);
}

// Whether the op acts once for the whole program, which rules out spreading:
// each block may update its own window, but none can act for the others.
static bool isForOneBlock(const Lengths *lengths, MlirOperation op) {
  return actsOnce(opKind(op)) &&
         (!accessedTile(lengths, op) || releases(op) || acquires(op) ||
          stringAttrIs(op, "scope", "cta"));
}

bool canSpread(const Lengths *lengths) {
  if (!hasFeature(targetOf(lengths->kernel), FeatureClusters) ||
      lengths->all.count != 1 || !lengths->isFlat ||
      mostSpread(lengths->kernel) < 2)
    return false;
  FOR_EACH (op, lengths->ops)
    if (opKind(*op) == OpDot || combinesLongAxis(lengths, *op) ||
        isForOneBlock(lengths, *op) ||
        (reducesLongAxis(lengths, *op) &&
         (opKind(parentOf(*op)) != OpFunc ||
          elementCount(valueShape(resultOf(*op))) > MostSpreadResults)))
      return false;
  return canSeparateBlocks(lengths, false);
}

MlirValue spreadPrograms(Builder *b, const Lengths *lengths, int64_t share) {
  MlirOperation kernel = lengths->kernel;
  separateBlocks(lengths, false);
  addGuard(kernel, below(gridPrograms(kernel), SMALL_LIMIT / MaxSpread));
  // A class of shares also takes rows that one block can keep.
  Formula wanted = larger(cdiv(lengths->all.at[0]->formula, share),
                          hasAttr(kernel, AttrShare) ? 1 : 2);
  setFormulaAttr(
      kernel, AttrSpread,
      addLet(kernel, "$spread", smaller(wanted, mostSpread(kernel))));
  MlirValue rank =
      buildValue(b, OpClusterRank, intType(b->context, 32), NO_VALUES);
  return buildResize(b, buildBinaryInt(b, OpAndI, rank, MaxSpread - 1), 64,
                     true);
}

MlirValue buildClusterReduce(Builder *b, MlirOperation reduce,
                             MlirValue partial) {
  MlirValue result =
      buildValue(b, OpClusterReduce, typeOf(partial), VALUES(partial));
  setAttr(definingOp(result), "combiner", getAttr(reduce, "combiner"));
  return result;
}

void storeFromFirstBlock(MlirOperation store, MlirValue rank) {
  Builder b = builderBefore(store);
  MlirValue isFirst = buildCompare(&b, CmpEq, rank, buildI64(&b, 0));
  mlirOperationMoveBefore(store, buildWhen(&b, isFirst).before);
}
