// Associativity.c: refuses a fold or a scan whose function is not associative,
// and a fold whose function is not commutative.
//
// A GPU groups the elements in its own way, so the result of such a function
// would change with the layout. Many right functions are associative only for
// the values that they get, such as flags or weights. So a function is refused
// only if it fails for every kind of value that is tried. It is not tried
// on tiles that are computed from one read, since it may rely on how their
// elements are related.
#include "Program.h"

#include "tilec/IR/Attributes.h"
#include "tilec/IR/Diagnostics.h"
#include "tilec/Support/Map.h"

#include <math.h>
#include <stdlib.h>

enum { Choices = 3 };
static const double kinds[][Choices] = {
    {0, 1, 1}, {0.25, 0.5, 0.75}, {2, 3, 7}};

typedef struct {
  Machine machine;
  Sequence function;
  int count; // Of the tiles.
  Arena *arena;
  bool hasFailed;
} Trial;

static CellType typeAt(const Trial *t, int tile) {
  return t->function.arguments.at[tile].type;
}

static Cell cellFor(CellType type, double value) {
  return type.isFloat ? encodeFloat(type.format, value)
                      : wrapCell((Cell)ceil(value), type.width);
}

static double valueIn(CellType type, Cell cell) {
  return type.isFloat     ? decodeFloat(type.format, cell)
         : type.width > 1 ? (double)extendSign(cell, type.width)
                          : (double)cell;
}

// An operand has a cell for each tile. These all hold one value.
static const Cell *operandFor(const Trial *t, double value) {
  Cell *cells = ARENA_ARRAY(t->arena, Cell, t->count);
  for (int i = 0; i < t->count; i++)
    cells[i] = cellFor(typeAt(t, i), value);
  return cells;
}

static const Cell *combine(Trial *t, const Cell *a, const Cell *b) {
  Machine *m = &t->machine;
  const Instruction *last =
      &t->function.instructions.at[t->function.instructions.count - 1];
  for (int i = 0; i < 2 * t->count; i++) {
    Slot *slot = &m->slots[t->function.arguments.at[i].slot];
    t->hasFailed |= !machineResize(m, last, slot, &(Shape){0});
    if (!t->hasFailed)
      slot->cells[0] = i < t->count ? a[i] : b[i - t->count];
  }
  t->hasFailed = t->hasFailed || !machineRun(m, &t->function);
  Cell *result = ARENA_ARRAY(t->arena, Cell, t->count);
  for (int i = 0; i < t->count && !t->hasFailed; i++)
    result[i] = resultSlot(m, last, i)->cells[0];
  return result;
}

static const char *textOf(const Trial *t, const Cell *operand) {
  const char *text = "";
  for (int i = 0; i < t->count; i++)
    text = arenaFormat(t->arena, "%s%s%g", text, i ? ", " : "",
                       valueIn(typeAt(t, i), operand[i]));
  return t->count > 1 ? arenaFormat(t->arena, "(%s)", text) : text;
}

// Floats must differ by more than rounding could explain.
static bool areApart(CellType type, double x, double y) {
  double tolerance = type.width >= 32 ? 0x1p-7 : type.width == 16 ? 0x1p-4 : 1;
  return type.isFloat
             ? fabs(x - y) > tolerance * fmax(fmax(fabs(x), fabs(y)), 1)
             : x != y;
}

static bool differ(const Trial *t, const Cell *a, const Cell *b) {
  for (int i = 0; i < t->count && !t->hasFailed; i++) {
    CellType type = typeAt(t, i);
    if (areApart(type, valueIn(type, a[i]), valueIn(type, b[i])))
      return true;
  }
  return false;
}

// These two give null if the function is so for these values.
static const char *whyNotAssociative(Trial *t, const double *values) {
  for (int i = 0; i < Choices * Choices * Choices; i++) {
    const Cell *a = operandFor(t, values[i / Choices / Choices]),
               *b = operandFor(t, values[i / Choices % Choices]),
               *c = operandFor(t, values[i % Choices]),
               *left = combine(t, combine(t, a, b), c),
               *right = combine(t, a, combine(t, b, c));
    if (!differ(t, left, right))
      continue;
    const char *x = textOf(t, a), *y = textOf(t, b), *z = textOf(t, c);
    return arenaFormat(
        t->arena,
        "associative, but f(f(%s, %s), %s) is %s, and f(%s, f(%s, %s)) is %s",
        x, y, z, textOf(t, left), x, y, z, textOf(t, right));
  }
  return NULL;
}

// A function that only picks an operand may be meant to pick any.
static const char *whyNotCommutative(Trial *t, const double *values) {
  for (int i = 0; i < Choices * Choices; i++) {
    const Cell *a = operandFor(t, values[i / Choices]),
               *b = operandFor(t, values[i % Choices]),
               *left = combine(t, a, b), *right = combine(t, b, a);
    if (!differ(t, left, right) || !differ(t, left, a) || !differ(t, left, b))
      continue;
    const char *x = textOf(t, a), *y = textOf(t, b);
    return arenaFormat(t->arena,
                       "commutative, but f(%s, %s) is %s, and f(%s, %s) is %s; "
                       "associative_scan keeps the order",
                       x, y, textOf(t, left), y, x, textOf(t, right));
  }
  return NULL;
}

// `owners` has the tile that each value so far went into. Returns whether the
// value is computed from a read that went into another. What a loop or a branch
// gives may be.
static bool sharesRead(Map *owners, MlirValue value, MlirValue tile) {
  const void *owner = mapGet(owners, value.ptr);
  if (owner == tile.ptr || !valueShape(value).rank)
    return false;
  mapSet(owners, value.ptr, tile.ptr);
  MlirOperation op = definingOp(value);
  if (!op.ptr || mlirOperationGetNumRegions(op))
    return true;
  if (hasTrait(opKind(op), TraitAccesses))
    return owner;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (sharesRead(owners, operandOf(op, i), tile))
      return true;
  return false;
}

static bool canBeTried(Arena *arena, MlirOperation op) {
  Map owners = {arena};
  intptr_t count = mlirOperationGetNumOperands(op);
  for (intptr_t i = 0; count > 1 && i < count; i++)
    if (sharesRead(&owners, operandOf(op, i), operandOf(op, i)))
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
             (int)mlirOperationGetNumOperands(op),
             arena};
  const char *example = "";
  for (int i = 0; i < COUNT_OF(kinds) && example; i++) {
    example = whyNotAssociative(&t, kinds[i]);
    if (!example && opKind(op) == OpFold)
      example = whyNotCommutative(&t, kinds[i]);
  }
  for (intptr_t i = 0; i < decoded.slotCount; i++)
    free(t.machine.slots[i].cells);
  free(t.machine.scratch.cells);
  textFree(&t.machine.fault);
  return !example ||
         opError(op, "the function of %s must be %s",
                 opKind(op) == OpScan ? "associative_scan" : "reduce", example);
}

bool checkAssociativity(MlirOperation root) {
  Arena arena = {0};
  bool ok = true;
  Ops ops = nestedOps(&arena, root);
  FOR_EACH (op, ops)
    if (ok && (opKind(*op) == OpFold || opKind(*op) == OpScan) &&
        canBeTried(&arena, *op))
      ok = checkFunction(&arena, *op);
  arenaFree(&arena);
  return ok;
}
