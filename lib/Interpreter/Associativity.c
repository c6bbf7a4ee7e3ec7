// Associativity.c: refuses a fold or a scan whose function is not associative.
//
// A GPU groups the elements in its own way, so the result of such a function
// would change with the layout. Many right functions are associative only for
// the values that they get, such as flags or weights. So a function is refused
// only if it fails for every kind of value that is tried. One of several tiles
// is not tried, since it may rely on how their elements are related.
#include "Program.h"

#include "tilec/IR/Attributes.h"
#include "tilec/IR/Diagnostics.h"

#include <math.h>
#include <stdlib.h>

enum { Choices = 3 };
static const double kinds[][Choices] = {
    {0, 1, 1}, {0.25, 0.5, 0.75}, {2, 3, 7}};

typedef struct {
  Machine machine;
  Sequence function;
  CellType type;
  bool hasFailed;
} Trial;

static Cell cellFor(CellType type, double value) {
  return type.isFloat ? encodeFloat(type.format, value)
                      : wrapCell((Cell)ceil(value), type.width);
}

static double valueIn(CellType type, Cell cell) {
  return type.isFloat     ? decodeFloat(type.format, cell)
         : type.width > 1 ? (double)extendSign(cell, type.width)
                          : (double)cell;
}

static Cell combine(Trial *t, Cell a, Cell b) {
  Machine *m = &t->machine;
  const Instruction *last =
      &t->function.instructions.at[t->function.instructions.count - 1];
  for (int i = 0; i < 2; i++) {
    Slot *slot = &m->slots[t->function.arguments.at[i].slot];
    t->hasFailed |= !machineResize(m, last, slot, &(Shape){0});
    if (!t->hasFailed)
      slot->cells[0] = i ? b : a;
  }
  t->hasFailed = t->hasFailed || !machineRun(m, &t->function);
  return t->hasFailed ? 0 : resultSlot(m, last, 0)->cells[0];
}

// Floats must differ by more than rounding could explain.
static bool areApart(CellType type, double x, double y) {
  double tolerance = type.width >= 32 ? 0x1p-7 : type.width == 16 ? 0x1p-4 : 1;
  return type.isFloat
             ? fabs(x - y) > tolerance * fmax(fmax(fabs(x), fabs(y)), 1)
             : x != y;
}

// Null if the function is associative for these values.
static const char *findCounterexample(Arena *arena, Trial *t,
                                      const double *values) {
  for (int i = 0; i < Choices * Choices * Choices; i++) {
    Cell a = cellFor(t->type, values[i / Choices / Choices]),
         b = cellFor(t->type, values[i / Choices % Choices]),
         c = cellFor(t->type, values[i % Choices]);
    double left = valueIn(t->type, combine(t, combine(t, a, b), c)),
           right = valueIn(t->type, combine(t, a, combine(t, b, c)));
    double x = valueIn(t->type, a), y = valueIn(t->type, b),
           z = valueIn(t->type, c);
    if (!t->hasFailed && areApart(t->type, left, right))
      return arenaFormat(arena,
                         "f(f(%g, %g), %g) is %g, and f(%g, f(%g, %g)) is %g",
                         x, y, z, left, x, y, z, right);
  }
  return NULL;
}

static bool canBeTried(MlirOperation op) {
  if (mlirOperationGetNumOperands(op) != 1)
    return false;
  FOR_EACH_OP (inner, blockOf(op, 0))
    if (isInlinePtx(inner))
      return false;
  int64_t length = valueShape(operandOf(op, 0)).dim[getIntAttr(op, "axis", 0)];
  return length == DYNAMIC_SIZE || length > 2;
}

static bool checkFunction(Arena *arena, MlirOperation op) {
  DecodedKernel decoded;
  if (!interpreterDecodeBlock(blockOf(op, 0), false, arena, &decoded))
    return false;
  Trial t = {{.slots = ARENA_ARRAY(arena, Slot, decoded.slotCount)},
             decoded.body,
             decoded.body.arguments.at[0].type};
  const char *example = "";
  for (int i = 0; i < COUNT_OF(kinds) && example; i++)
    example = findCounterexample(arena, &t, kinds[i]);
  for (intptr_t i = 0; i < decoded.slotCount; i++)
    free(t.machine.slots[i].cells);
  free(t.machine.scratch.cells);
  textFree(&t.machine.fault);
  return !example ||
         opError(op, "the function of %s must be associative, but %s",
                 opKind(op) == OpScan ? "associative_scan" : "reduce", example);
}

bool checkAssociativity(MlirOperation root) {
  Arena arena = {0};
  bool ok = true;
  Ops ops = nestedOps(&arena, root);
  FOR_EACH (op, ops)
    if (ok && (opKind(*op) == OpFold || opKind(*op) == OpScan) &&
        canBeTried(*op))
      ok = checkFunction(&arena, *op);
  arenaFree(&arena);
  return ok;
}
