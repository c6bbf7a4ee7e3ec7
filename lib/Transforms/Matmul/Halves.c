#include "Halves.h"

#include "Rings.h"

#include "tilec/Dialect/Plan.h"

static bool isReadBefore(Arena *arena, MlirOperation early,
                         MlirOperation late) {
  Ops first = readersOf(arena, early), second = readersOf(arena, late);
  FOR_EACH (a, first)
    FOR_EACH (b, second)
      if (sameOp(*a, *b) || !mlirOperationIsBeforeInBlock(*a, *b))
        return false;
  return second.count;
}

intptr_t copiesInFirstHalf(Arena *arena, const Pipeline *pipeline) {
  // A wgmma may be left running, and reading, into the other half.
  Ops mmas = nestedOpsOfKind(arena, pipeline->loop, OpMma);
  FOR_EACH (mma, mmas)
    if (planOf(*mma).unit == UnitWgmma)
      return 0;
  Ops copies = pipeline->copies;
  for (intptr_t count = 1; count < copies.count; count++) {
    bool isApart = true;
    for (intptr_t i = 0; i < count; i++)
      for (intptr_t j = count; j < copies.count; j++)
        isApart = isApart && isReadBefore(arena, copies.at[i], copies.at[j]);
    if (isApart)
      return count;
  }
  return 0;
}
