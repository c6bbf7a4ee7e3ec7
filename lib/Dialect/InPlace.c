// InPlace.c: for each written view and each that is read, a condition under
// which one program surely reads what another writes, were the two identical.
//
//   c[m : m + 128, n : n + 256] = ...    race c a if $w0 == $r0 and ...
//   ... a[m : m + 128, k : k + 64]
//
// A launch refuses a call on this evidence, so it must never be false. It comes
// from plain blocks, whose places and turns follow from the program's ids, in
// kernels that have no way to order their programs.

#include "tilec/Dialect/InPlace.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Trace.h"

// These bound the time and the text that an unrolled kernel takes.
enum { MaxBlocks = 32, MaxNodes = 400 };

// Elements that a program touches if `runs` holds.
typedef struct {
  MlirValue view;
  Formula runs, start[MaxViewRank], length[MaxViewRank];
} Block;
typedef VEC(Block) Blocks;

InPlaceRace raceAt(MlirOperation kernel, intptr_t i) {
  Formula entry = formulaAt(getAttr(kernel, AttrRaces), i);
  if (!entry || entry->kind != FormulaSelect)
    return (InPlaceRace){0};
  Formula test = entry->operands[0];
  if (test->kind != FormulaEqual || test->operands[0]->kind != FormulaAddress ||
      test->operands[1]->kind != FormulaAddress)
    return (InPlaceRace){0};
  return (InPlaceRace){test->operands[0]->name, test->operands[1]->name,
                       entry->operands[1]};
}

Formula racerId(MlirOperation op, char role, int axis) {
  return launchVariable(op, (char[]){'$', role, (char)('0' + axis), 0});
}

static Formula withValue(Arena *arena, Formula formula, Formula leaf,
                         int64_t value) {
  Map values = {arena};
  mapSet(&values, leaf, numberFormula(leaf->context, value));
  return substitute(formula, &values);
}

static bool dependsOn(Arena *arena, Formula formula, Formula leaf) {
  return withValue(arena, formula, leaf, 0) != formula;
}

// How much the formula grows with the leaf, if that is a constant; else 0.
static int64_t slopeOf(Arena *arena, Formula formula, Formula leaf) {
  Formula base = withValue(arena, formula, leaf, 0);
  int64_t slope;
  return formulaNumber(
             normalForm(minus(withValue(arena, formula, leaf, 1), base)),
             &slope) &&
                 normalForm(plus(base, times(leaf, slope))) == formula
             ? slope
             : 0;
}

static Formula traceCondition(Tracer *tracer, MlirValue condition) {
  MlirOperation op = definingOp(condition);
  if (opKind(op) != OpCmpI || getIntAttr(op, "predicate", 0) >= CmpUlt)
    return NULL;
  return operatorFormula(FormulaEqual + getIntAttr(op, "predicate", 0),
                         traceValue(tracer, operandOf(op, 0)),
                         traceValue(tracer, operandOf(op, 1)), NULL);
}

// Keeps the loop's first iteration, or all of them where they sweep one axis
// with no gap.
static void leaveLoop(Tracer *tracer, Block *block, MlirOperation loop) {
  Arena *arena = tracer->formulas.arena;
  Formula iteration = iterationFormula(loop), trips = traceTrips(tracer, loop);
  int rank = valueShape(block->view).rank;
  int uses = dependsOn(arena, block->runs, iteration);
  for (int axis = 0; axis < rank; axis++)
    uses += dependsOn(arena, block->start[axis], iteration) +
            dependsOn(arena, block->length[axis], iteration);
  for (int axis = 0; axis < rank; axis++) {
    int64_t slope = slopeOf(arena, block->start[axis], iteration), length;
    if (uses == 1 && slope > 0 && formulaNumber(block->length[axis], &length) &&
        slope <= length)
      block->length[axis] = plus(times(minus(trips, 1), slope), length);
    block->start[axis] = withValue(arena, block->start[axis], iteration, 0);
    block->length[axis] = withValue(arena, block->length[axis], iteration, 0);
  }
  block->runs =
      both(above(trips, 0), withValue(arena, block->runs, iteration, 0));
}

static bool findBlock(Tracer *tracer, MlirOperation op, Block *block) {
  Access access = accessOf(op);
  if (!isViewParameter(access.memory) || !isBlockAccess(&access))
    return false;
  MlirValue tile = access.value.ptr ? access.value : resultOf(op);
  *block = (Block){access.memory, launchNumber(op, 1)};
  unsigned stepped = 0;
  for (int axis = 0; axis < access.rank; axis++) {
    int step = (int)access.step[axis];
    // One axis of the tile along two of the view would be a diagonal.
    if (step >= 0 && stepped >> step & 1)
      return false;
    stepped |= step < 0 ? 0 : 1u << step;
    block->start[axis] = traceValue(tracer, access.index[axis]);
    block->length[axis] =
        step < 0 ? launchNumber(op, 1) : traceLength(tracer, tile, step);
  }
  // An axis that moves along none of the view's may still be empty.
  for (int axis = 0; axis < valueShape(tile).rank; axis++)
    if (!(stepped >> axis & 1) && valueShape(tile).dim[axis] == DYNAMIC_SIZE)
      return false;
  for (MlirOperation outer; opKind(outer = parentOf(op)) != OpFunc;
       op = outer) {
    if (opKind(outer) == OpFor && !hasAttr(outer, "unsignedCmp")) {
      leaveLoop(tracer, block, outer);
      continue;
    }
    if (opKind(outer) != OpIf)
      return false;
    Formula holds = traceCondition(tracer, operandOf(outer, 0));
    bool isThen = mlirBlockEqual(mlirOperationGetBlock(op), blockOf(outer, 0));
    block->runs = both(isThen ? holds : equals(holds, 0), block->runs);
  }
  for (int axis = 0; axis < access.rank; axis++)
    if (!block->start[axis] || !block->length[axis])
      return false;
  return block->runs;
}

// Whether programs that differ along the grid's axis seem to keep to their own
// elements, as in most work in place. A launch then has nothing to search for.
static bool keepsApart(Arena *arena, const Block *a, const Block *b,
                       Formula id) {
  bool isApart = false, isAlike = true;
  for (int axis = 0; axis < valueShape(a->view).rank; axis++) {
    if (a->start[axis] != b->start[axis] ||
        a->length[axis] != b->length[axis]) {
      isAlike &= !dependsOn(arena, a->start[axis], id) &&
                 !dependsOn(arena, b->start[axis], id);
      continue;
    }
    int64_t slope = slopeOf(arena, a->start[axis], id), length;
    isApart |= dependsOn(arena, a->start[axis], id) &&
               !(slope > 0 && formulaNumber(a->length[axis], &length) &&
                 slope < length);
  }
  return isApart && isAlike;
}

static Block forProgram(Arena *arena, MlirOperation kernel, Block block,
                        char role) {
  Map values = {arena};
  for (int axis = 0; axis < 3; axis++)
    mapSet(&values, programIdFormula(kernel, axis),
           racerId(kernel, role, axis));
  block.runs = substitute(block.runs, &values);
  for (int axis = 0; axis < valueShape(block.view).rank; axis++) {
    block.start[axis] = substitute(block.start[axis], &values);
    block.length[axis] = substitute(block.length[axis], &values);
  }
  return block;
}

// Null if there is nothing to say.
static Formula raceBetween(Arena *arena, MlirOperation kernel,
                           const Block *store, const Block *load) {
  bool mayMeet = false;
  for (int axis = 0; axis < 3; axis++)
    mayMeet |= !formulaIs(formulaAt(getAttr(kernel, AttrGrid), axis), 1) &&
               !keepsApart(arena, store, load, programIdFormula(kernel, axis));
  if (!mayMeet)
    return NULL;
  Block w = forProgram(arena, kernel, *store, 'w'),
        r = forProgram(arena, kernel, *load, 'r');
  Formula race = both(w.runs, r.runs);
  for (int axis = 0; axis < valueShape(w.view).rank; axis++) {
    Formula first = larger(larger(w.start[axis], r.start[axis]), 0);
    Formula end = smaller(smaller(plus(w.start[axis], w.length[axis]),
                                  plus(r.start[axis], r.length[axis])),
                          sizeFormula(w.view, axis));
    race = both(race, normalForm(below(first, end)));
  }
  return race;
}

static Blocks blocksOf(Tracer *tracer, MlirOperation kernel, OpKind kind) {
  Arena *arena = tracer->formulas.arena;
  Blocks blocks = {0};
  Ops ops = nestedOpsOfKind(arena, kernel, kind);
  Block block;
  FOR_EACH (op, ops)
    if (blocks.count < MaxBlocks && findBlock(tracer, *op, &block))
      VEC_PUSH(arena, blocks, block);
  return blocks;
}

void findRacesInPlace(Arena *arena, MlirOperation kernel) {
  if (nestedOpsOfKind(arena, kernel, OpAtomic).count ||
      nestedOpsOfKind(arena, kernel, OpVolatileAsm).count)
    return;
  Tracer tracer = {{arena}};
  Blocks stores = blocksOf(&tracer, kernel, OpStore),
         loads = blocksOf(&tracer, kernel, OpLoad);
  Formulas races = {0};
  FOR_EACH (store, stores)
    FOR_EACH (load, loads) {
      if (sameValue(store->view, load->view) ||
          valueShape(store->view).rank != valueShape(load->view).rank ||
          elementBytes(typeOf(store->view)) != elementBytes(typeOf(load->view)))
        continue;
      Formula race = raceBetween(arena, kernel, store, load);
      if (race && !formulaIs(race, 0) && race->size <= MaxNodes &&
          races.count < MaxBlocks)
        VEC_PUSH(arena, races,
                 operatorFormula(FormulaSelect,
                                 equals(addressFormula(store->view),
                                        addressFormula(load->view)),
                                 race, launchNumber(kernel, 0)));
    }
  if (races.count)
    setFormulasAttr(kernel, AttrRaces, races.at, races.count);
}
