#include "CallSite.h"

Formula repeatsFormula(CallSite *site, MlirOperation op) {
  Formula repeats = launchNumber(op, 1);
  for (op = parentOf(op); !sameOp(op, site->kernel); op = parentOf(op))
    if (opKind(op) != OpIf)
      repeats = times(
          repeats, opKind(op) == OpFor ? traceTrips(&site->tracer, op) : NULL);
  repeats = normalForm(repeats);
  return varies(repeats) ? NULL : repeats;
}

Formula programCount(const CallSite *site) {
  return normalForm(times(times(site->grid[0], site->grid[1]), site->grid[2]));
}

//===--- Touches ----------------------------------------------------------===//

MlirValue movedValue(MlirOperation access) {
  return opKind(access) == OpLoad ? resultOf(access) : accessOf(access).value;
}

static bool describeBlock(CallSite *site, Touch *touch) {
  Access access = accessOf(touch->op);
  MlirValue tile = movedValue(touch->op);
  Shape unstepped = valueShape(tile);
  for (int axis = 0; axis < access.rank; axis++) {
    int step = (int)access.step[axis];
    touch->start[axis] = traceValue(&site->tracer, access.index[axis]);
    touch->length[axis] = step < 0 ? launchNumber(touch->op, 1)
                                   : traceLength(&site->tracer, tile, step);
    if (isTile(typeOf(access.index[axis])) || !touch->length[axis])
      return false;
    if (step >= 0)
      unstepped.dim[step] = 1;
  }
  return !withoutUnitAxes(unstepped).rank;
}

static void addTouches(CallSite *site, MlirOperation op) {
  OpKind kind = opKind(op);
  for (intptr_t i = 0; kind != OpDim && i < mlirOperationGetNumOperands(op);
       i++) {
    MlirValue memory = operandOf(op, i);
    if (!isView(typeOf(memory)) && !isPointer(typeOf(memory)))
      continue;
    MlirValue root = rootMemory(memory);
    if (definingOp(root).ptr || kind == OpSubview ||
        !mlirBlockEqual(mlirBlockArgumentGetOwner(root),
                        blockOf(site->kernel, 0)))
      continue;
    Touch touch = {op, mlirBlockArgumentGetArgNumber(root), kind != OpLoad};
    touch.isBlock = (kind == OpLoad || kind == OpStore) &&
                    isViewParameter(memory) && describeBlock(site, &touch);
    VEC_PUSH(site->arena, site->touches, touch);
  }
}

CallSite *analyzeCall(const Graph *graph, MlirOperation kernel, Formals formals,
                      CallArguments arguments) {
  Arena *arena = graph->arena;
  MlirBlock body = blockOf(kernel, 0);
  if (formals.count != arguments.count ||
      formals.count != mlirBlockGetNumArguments(body))
    return NULL;
  for (intptr_t i = 0; i < formals.count; i++) {
    MlirType type = typeOf(mlirBlockGetArgument(body, i));
    if (isPointer(type) || formals.at[i].rank != shapeOf(type).rank ||
        formals.at[i].rank != arguments.at[i].window.rank)
      return NULL;
  }
  CallSite *site = ARENA_NEW(arena, CallSite);
  *site = (CallSite){arena,     graph,
                     kernel,    formals,
                     arguments, .tracer = {{arena}, arguments.at, site->grid}};
  Map names = bindNames(arena, formals, arguments);
  for (int axis = 0; axis < 3; axis++) {
    Formula size = formulaAt(getAttr(kernel, AttrGrid), axis);
    if (!(site->grid[axis] = normalCount(substitute(size, &names))))
      return NULL;
  }
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    addTouches(site, *op);
  return site;
}

bool takesWholeAxis(const CallSite *site, const Touch *touch, int axis) {
  Map lone = {site->arena};
  for (int i = 0; i < 3; i++)
    if (formulaIs(site->grid[i], 1))
      mapSet(&lone, programIdFormula(touch->op, i), launchNumber(touch->op, 0));
  return formulaIs(substitute(touch->start[axis], &lone), 0) &&
         sameFormula(touch->length[axis], windowOf(site, touch)->size[axis]);
}

typedef struct {
  Formula rest;  // The counter, divided by `taken`.
  Formula taken; // The product of the blocks of the axes that it serves.
  Formula count;
} Counter;
typedef VEC(Counter) Counters;

// Whether a grid of this size has a program wherever there are blocks: it is a
// positive number, or the least of one and the blocks.
static bool hasPrograms(Formula count, Formula blocks) {
  int64_t number;
  if (count->kind == FormulaMin && sameFormula(count->operands[0], blocks))
    count = count->operands[1];
  else if (count->kind == FormulaMin && sameFormula(count->operands[1], blocks))
    count = count->operands[0];
  return formulaNumber(count, &number) && number > 0;
}

// `normal` is in normal form already.
static bool provablyIs(Formula normal, Formula other) {
  return sameFormula(normal, normalForm(other));
}

// A program's loop may go through a run of blocks, or through every so many.
static bool coverTogether(const CallSite *site, const Touch *touch, int axis,
                          const Counter *program, const Counter *loop) {
  Formula start = touch->start[axis], length = touch->length[axis],
          size = windowOf(site, touch)->size[axis];
  int64_t trips;
  if (formulaNumber(loop->count, &trips)) {
    Formula block = plus(times(trips, program->rest), loop->rest);
    return trips > 0 && provablyIs(start, times(length, block)) &&
           sameFormula(program->count,
                       normalCount(cdiv(size, times(length, trips))));
  }
  Formula block = plus(program->rest, times(program->count, loop->rest));
  Formula rest = minus(size, times(length, program->rest));
  return provablyIs(start, times(length, block)) &&
         provablyIs(loop->count, cdiv(rest, times(length, program->count))) &&
         hasPrograms(program->count, normalForm(cdiv(size, length)));
}

// Takes from the list the counter that steps through the axis block by block.
// One counter may serve several axes, as its remainders and quotients.
static bool takeCounter(CallSite *site, const Touch *touch, int axis,
                        Counters counters) {
  Formula length = touch->length[axis], start = touch->start[axis],
          zero = launchNumber(touch->op, 0);
  Formula blocks = normalCount(cdiv(windowOf(site, touch)->size[axis], length));
  int64_t fixed;
  if (takesWholeAxis(site, touch, axis))
    return true;
  if (!formulaNumber(length, &fixed))
    return false;
  if (formulaIs(blocks, 1) && formulaIs(start, 0))
    return true;
  FOR_EACH (counter, counters) {
    Formula taken = normalForm(times(counter->taken, blocks));
    if (provablyIs(start, times(length, modulo(counter->rest, blocks))) ||
        (sameFormula(taken, counter->count) &&
         provablyIs(start, times(length, counter->rest)))) {
      counter->rest = normalForm(over(counter->rest, blocks));
      counter->taken = taken;
      return true;
    }
    for (Counter *loop = counters.at + 3;
         counter < counters.at + 3 && loop < counters.at + counters.count;
         loop++) {
      if (formulaIs(counter->taken, 1) && formulaIs(loop->taken, 1) &&
          coverTogether(site, touch, axis, counter, loop)) {
        *counter = (Counter){zero, counter->count, counter->count};
        *loop = (Counter){zero, loop->count, loop->count};
        return true;
      }
    }
  }
  return false;
}

bool isPartition(CallSite *site, const Touch *touch) {
  if (!touch->isBlock || accessOf(touch->op).mask.ptr)
    return false;
  Counters counters = {0};
  Formula one = launchNumber(touch->op, 1);
  for (int axis = 0; axis < 3; axis++)
    VEC_PUSH(site->arena, counters,
             {programIdFormula(touch->op, axis), one, site->grid[axis]});
  for (MlirOperation op = parentOf(touch->op); !sameOp(op, site->kernel);
       op = parentOf(op)) {
    if (opKind(op) != OpFor)
      return false;
    VEC_PUSH(site->arena, counters,
             {iterationFormula(op), one, traceTrips(&site->tracer, op)});
  }
  unsigned left = (1u << windowOf(site, touch)->rank) - 1;
  for (unsigned before = 0; left && left != before;) {
    before = left;
    for (int axis = 0; axis < MaxRank; axis++)
      if (left >> axis & 1 && takeCounter(site, touch, axis, counters))
        left &= ~(1u << axis);
  }
  FOR_EACH (counter, counters)
    if (!sameFormula(counter->taken, counter->count))
      return false;
  return !left;
}

bool isSamePlace(const CallSite *site, const Touch *a, const Touch *b) {
  int rank = windowOf(site, a)->rank;
  bool isSame = a->isBlock && b->isBlock && rank == windowOf(site, b)->rank &&
                mlirBlockEqual(mlirOperationGetBlock(a->op),
                               mlirOperationGetBlock(b->op));
  for (int axis = 0; isSame && axis < rank; axis++)
    isSame = sameFormula(a->start[axis], b->start[axis]) &&
             sameFormula(a->length[axis], b->length[axis]);
  return isSame;
}
