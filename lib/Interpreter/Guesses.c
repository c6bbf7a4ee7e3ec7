// Guesses.c: lets a search for races pass over inline PTX, which only the
// simulator can run.
//
// A hash of its operands stands in for each result, so that programs store
// equal values where they would have. That finds the same races, provided that
// no guess decides an address, a mask or a branch.
#include "Flow.h"
#include "Program.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/InlinePtx.h"

static bool runGuess(Machine *m, const Instruction *in) {
  const Shape *shape =
      in->operands.count ? &operandSlot(m, in, 0)->shape : &in->shape;
  for (intptr_t r = 0; r < in->results.count; r++) {
    Slot *result = resultSlot(m, in, r);
    if (!machineResize(m, in, result, shape))
      return false;
    int width = in->results.at[r].type.width;
    for (int64_t i = 0; i < result->count; i++) {
      uint64_t hash = r + 1;
      for (intptr_t j = 0; j < in->operands.count; j++)
        hash = (hash ^ operandSlot(m, in, j)->cells[i]) * 0x9e3779b97f4a7c15;
      result->cells[i] = hash >> (64 - width);
    }
  }
  return true;
}

const Meaning guessMeaning = {runGuess};

// Whether the op's result may depend on the made-up results of inline PTX.
// Those can also reach it through any memory that the kernel writes.
static int isGuessed(const Flow *flow, MlirOperation op) {
  return isInlinePtx(op) || mapGet(flow->data, op.ptr) ||
         highestOperand(flow, op);
}

// How many of its first operands decide what the program goes on to touch.
static intptr_t steeringOperands(MlirOperation op) {
  OpKind kind = opKind(op);
  if (isAccess(kind)) {
    Access access = accessOf(op);
    return 1 + access.rank + (access.mask.ptr != NULL);
  }
  return kind == OpFor ? 3 : kind == OpIf || kind == OpCondition;
}

bool canGuessInlinePtx(Arena *arena, MlirOperation kernel,
                       const Map *writtenAccesses) {
  Ops ops = nestedOps(arena, kernel);
  bool hasPtx = false;
  FOR_EACH (op, ops) {
    if (touchesMemory(*op))
      return false;
    hasPtx |= isInlinePtx(*op);
  }
  if (!hasPtx)
    return true;
  Flow flow = {{arena}, isGuessed, writtenAccesses};
  solveFlow(&flow, ops);
  FOR_EACH (op, ops) {
    // The flow does not follow a value out of a combining function.
    if (opKind(*op) == OpCombined && highestOperand(&flow, *op))
      return false;
    for (intptr_t i = steeringOperands(*op) - 1; i >= 0; i--)
      if (levelOf(&flow, operandOf(*op, i)))
        return false;
  }
  return true;
}
