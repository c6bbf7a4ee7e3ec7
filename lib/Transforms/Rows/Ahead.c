// Ahead.c: keep memory busy while the blocks of a row wait for each other.
//
// Once its own part of the row has arrived, a block asks L2 for the same part
// of a later program's. The blocks that get that row then find it there, and so
// wait much less for their slowest.

#include "Parts.h"

#include "tilec/Dialect/Remarks.h"

// Any less runs out during a wait. L2 loses what is much further ahead.
enum { BytesAhead = 7 << 20 };

static void prefetchRow(Builder *b, Arena *arena, MlirOperation load,
                        MlirValue rows, MlirValue start, MlirValue count) {
  Access access = accessOf(load);
  int64_t last = access.rank - 1;
  Values offsets = allocValues(arena, access.rank);
  for (int i = 0; i < last; i++)
    offsets.at[i] = buildResize(b, access.index[i], 64, true);
  offsets.at[last - 1] = buildBinary(b, OpAddI, offsets.at[last - 1], rows);
  offsets.at[last] = start;
  MlirValue part =
      buildSubview(b, access.memory, offsets, &last, VALUES(count));
  buildEffect(b, OpPrefetchView, VALUES(part));
}

// Past the last row, if one is too long for L2.
static MlirValue buildRowsAhead(Builder *b, const Lengths *lengths,
                                int64_t bytesPerPlace) {
  Formula length = larger(lengths->all.at[0]->formula, 1);
  int64_t places = BytesAhead / bytesPerPlace;
  Formula rows =
      ifElse(atMost(length, places),
             cdiv(launchNumber(lengths->kernel, places), length), SMALL_LIMIT);
  return buildResize(b, buildLaunchValue(b, intType(b->context, 32), rows), 64,
                     false);
}

void prefetchLaterRows(Builder *b, const Lengths *lengths, MlirOperation reduce,
                       MlirValue start, MlirValue count) {
  MlirOperation kernel = lengths->kernel;
  if (!hasFeature(targetOf(kernel), FeatureTma) ||
      !switchIsOn(kernel, "hoist") ||
      nestedOpsOfKind(lengths->arena, kernel, OpPrefetchView).count)
    return;
  Ops loads = {0};
  int64_t bytes = 0;
  for (MlirOperation *op = lengths->ops.at; !sameOp(*op, reduce); op++)
    if (opKind(*op) == OpLoad && sameOp(parentOf(*op), kernel) &&
        movesOwnRow(lengths, *op) && !accessOf(*op).mask.ptr) {
      VEC_PUSH(lengths->arena, loads, *op);
      bytes += elementBytes(accessOf(*op).type);
    }
  MlirValue rows = bytes ? buildRowsAhead(b, lengths, bytes) : NO_VALUE;
  FOR_EACH (load, loads) {
    prefetchRow(b, lengths->arena, *load, rows, start, count);
    remark(*load, "a later row is prefetched into L2 while blocks wait");
  }
}
