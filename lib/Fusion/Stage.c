#include "Stage.h"

#include <stdlib.h>

const char *const programIds[3] = {"$p0", "$p1", "$p2"};

//===--- Formulas ---------------------------------------------------------===//

static int loopDepth(MlirOperation op) {
  int depth = 0;
  while ((op = enclosingOp(op, OpFor)).ptr)
    depth++;
  return depth;
}

// Loops at one depth share a name, so isSamePlace also compares their blocks.
static const char *counterOf(Stage *stage, MlirOperation loop) {
  return arenaFormat(stage->arena, "$i%d", loopDepth(loop));
}

static const char *tripsFormula(Stage *stage, MlirOperation loop) {
  return countFormula(stage->arena,
                      formula(stage->arena, "cdiv(%s - %s, %s)",
                              formulaOf(stage, operandOf(loop, 1)),
                              formulaOf(stage, operandOf(loop, 0)),
                              formulaOf(stage, operandOf(loop, 2))));
}

static const char *argumentFormula(Stage *stage, MlirValue value) {
  MlirOperation owner =
      mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
  intptr_t number = mlirBlockArgumentGetArgNumber(value);
  if (sameOp(owner, stage->kernel))
    return formula(stage->arena, "%s", stage->arguments.at[number].text);
  if (opKind(owner) != OpFor || number)
    return NULL;
  return formula(
      stage->arena, "%s + %s * %s", formulaOf(stage, operandOf(owner, 0)),
      formulaOf(stage, operandOf(owner, 2)), counterOf(stage, owner));
}

// The front end keeps a division from its zero divisor, with selects that give
// what a formula's `//` and `%` give anyway.
static const char *guardedDivision(Stage *stage, MlirOperation select) {
  MlirOperation test = definingOp(operandOf(select, 0)),
                division = definingOp(operandOf(select, 2));
  OpKind kind = opKind(division);
  if ((kind != OpDivSI && kind != OpRemSI) || opKind(test) != OpCmpI ||
      getIntAttr(test, "predicate", -1) != CmpEq || !isZero(operandOf(test, 1)))
    return NULL;
  MlirValue dividend = operandOf(division, 0), divisor = operandOf(test, 0);
  MlirOperation safe = definingOp(operandOf(division, 1));
  if (opKind(safe) != OpSelect ||
      !sameValue(operandOf(safe, 0), resultOf(test)) ||
      !sameValue(operandOf(safe, 2), divisor) ||
      !(kind == OpDivSI ? isZero(operandOf(select, 1))
                        : sameValue(operandOf(select, 1), dividend)))
    return NULL;
  return formula(stage->arena, kind == OpDivSI ? "%s // %s" : "%s %% %s",
                 formulaOf(stage, dividend), formulaOf(stage, divisor));
}

static const char *deriveFormula(Stage *stage, MlirValue value) {
  static const char *const patterns[OpKindCount] = {
      [OpAddI] = "%s + %s",     [OpSubI] = "%s - %s",
      [OpMulI] = "%s * %s",     [OpDivSI] = "%s // %s",
      [OpRemSI] = "%s %% %s",   [OpMaxSI] = "max(%s, %s)",
      [OpMinSI] = "min(%s, %s)"};
  MlirOperation op = definingOp(value);
  OpKind kind = opKind(op);
  int64_t constant;
  if (constantInt(value, &constant))
    return numberFormula(stage->arena, constant);
  if (kind == OpExtSI && !definingOp(operandOf(op, 0)).ptr &&
      elementBits(typeOf(operandOf(op, 0))) > 1)
    return argumentFormula(stage, operandOf(op, 0));
  // Narrower arithmetic may wrap.
  if (elementBits(typeOf(value)) != 64)
    return NULL;
  if (!op.ptr)
    return argumentFormula(stage, value);
  int axis = (int)getIntAttr(op, "axis", 0);
  if (kind == OpProgramId)
    return programIds[axis];
  if (kind == OpSelect)
    return guardedDivision(stage, op);
  if (kind == OpNumPrograms)
    return stage->grid[axis];
  if (kind == OpDim && isViewParameter(operandOf(op, 0)))
    return stage->arguments.at[mlirBlockArgumentGetArgNumber(operandOf(op, 0))]
        .window.size[axis];
  return patterns[kind] ? formula(stage->arena, patterns[kind],
                                  formulaOf(stage, operandOf(op, 0)),
                                  formulaOf(stage, operandOf(op, 1)))
                        : NULL;
}

const char *formulaOf(Stage *stage, MlirValue value) {
  if (!value.ptr || isTile(typeOf(value)) || !isInteger(typeOf(value)))
    return NULL;
  const char *text = mapGet(&stage->formulas, value.ptr);
  if (!text) {
    text = deriveFormula(stage, value);
    mapSet(&stage->formulas, value.ptr, text ? text : "");
  }
  return text && *text ? text : NULL;
}

static int dynamicAxesBefore(Shape shape, int axis) {
  shape.rank = axis;
  return dynamicAxisCount(shape);
}

MlirValue lengthValue(MlirValue tile, int axis) {
  MlirOperation op = definingOp(tile);
  Shape shape = valueShape(tile);
  if (!op.ptr || shape.dim[axis] != DYNAMIC_SIZE)
    return NO_VALUE;
  int before = dynamicAxesBefore(shape, axis);
  intptr_t count = mlirOperationGetNumOperands(op);
  int64_t order[MaxRank];
  switch (opKind(op)) {
  case OpLoad:
    return accessOf(op).size[before];
  case OpArange:
  case OpSplat:
  case OpBroadcast:
    return operandOf(op, count - dynamicAxisCount(shape) + before);
  case OpScan:
    return lengthValue(operandOf(op, 0), axis);
  case OpFor:
    return lengthValue(operandOf(op, 3 + mlirOpResultGetResultNumber(tile)),
                       axis);
  case OpTranspose:
    getIntsAttr(op, "order", order, MaxRank);
    return lengthValue(operandOf(op, 0), (int)order[axis]);
  case OpReduce:
    return lengthValue(operandOf(op, 0),
                       axis + (axis >= getIntAttr(op, "axis", 0)));
  case OpReshape:
    shape = valueShape(operandOf(op, 0));
    for (axis = 0; shape.dim[axis] != DYNAMIC_SIZE || before--; axis++)
      continue;
    return lengthValue(operandOf(op, 0), axis);
  default:
    return isElementwise(op) || opKind(op) == OpCast
               ? lengthValue(operandOf(op, count - 1), axis)
               : NO_VALUE;
  }
}

const char *lengthFormula(Stage *stage, MlirValue tile, int axis) {
  int64_t length = valueShape(tile).dim[axis];
  return length == DYNAMIC_SIZE ? formulaOf(stage, lengthValue(tile, axis))
                                : numberFormula(stage->arena, length);
}

const char *repeatsFormula(Stage *stage, MlirOperation op) {
  const char *repeats = "1";
  for (op = parentOf(op); !sameOp(op, stage->kernel); op = parentOf(op))
    if (opKind(op) != OpIf)
      repeats = formula(stage->arena, "%s * %s", repeats,
                        opKind(op) == OpFor ? tripsFormula(stage, op) : NULL);
  return repeats && !mentions(repeats, "$", true) ? repeats : NULL;
}

const char *programCount(const Stage *stage) {
  return formula(stage->arena, "%s * %s * %s", stage->grid[0], stage->grid[1],
                 stage->grid[2]);
}

//===--- Touches ----------------------------------------------------------===//

MlirValue movedValue(MlirOperation access) {
  return opKind(access) == OpLoad ? resultOf(access) : accessOf(access).value;
}

static bool describeBlock(Stage *stage, Touch *touch) {
  Access access = accessOf(touch->op);
  MlirValue tile = movedValue(touch->op);
  Shape unstepped = valueShape(tile);
  for (int axis = 0; axis < access.rank; axis++) {
    int step = (int)access.step[axis];
    touch->start[axis] = formulaOf(stage, access.index[axis]);
    touch->length[axis] = step < 0 ? "1" : lengthFormula(stage, tile, step);
    if (isTile(typeOf(access.index[axis])) || !touch->length[axis])
      return false;
    if (step >= 0)
      unstepped.dim[step] = 1;
  }
  return !withoutUnitAxes(unstepped).rank;
}

static void addTouches(Stage *stage, MlirOperation op) {
  OpKind kind = opKind(op);
  for (intptr_t i = 0; kind != OpDim && i < mlirOperationGetNumOperands(op);
       i++) {
    MlirValue memory = operandOf(op, i);
    if (!isView(typeOf(memory)) && !isPointer(typeOf(memory)))
      continue;
    MlirValue root = rootMemory(memory);
    if (definingOp(root).ptr || kind == OpSubview ||
        !mlirBlockEqual(mlirBlockArgumentGetOwner(root),
                        blockOf(stage->kernel, 0)))
      continue;
    Touch touch = {op, mlirBlockArgumentGetArgNumber(root), kind != OpLoad};
    touch.isBlock = (kind == OpLoad || kind == OpStore) &&
                    isViewParameter(memory) && describeBlock(stage, &touch);
    VEC_PUSH(stage->arena, stage->touches, touch);
  }
}

bool reachesAnything(Arena *arena, MlirOperation kernel) {
  return nestedOpsOfKind(arena, kernel, OpPointer).count ||
         nestedOpsOfKind(arena, kernel, OpVolatileAsm).count;
}

Stage *analyzeStage(Arena *arena, MlirOperation kernel, Formals formals,
                    CallArguments arguments) {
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
  Stage *stage = ARENA_NEW(arena, Stage);
  *stage = (Stage){arena, kernel, formals, arguments, .formulas = {arena}};
  NamedFormulas names = bindNames(arena, formals, arguments);
  for (int axis = 0; axis < 3; axis++)
    if (!(stage->grid[axis] = countFormula(
              arena,
              substitute(arena, stringAt(getAttr(kernel, AttrGrid), axis),
                         names))))
      return NULL;
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    addTouches(stage, *op);
  return stage;
}

bool takesWholeAxis(const Stage *stage, const Touch *touch, int axis) {
  NamedFormulas lone = {0};
  for (int i = 0; i < 3; i++)
    if (sameFormula(stage->grid[i], "1"))
      VEC_PUSH(stage->arena, lone, {programIds[i], "0"});
  return sameFormula(substitute(stage->arena, touch->start[axis], lone), "0") &&
         sameFormula(touch->length[axis], windowOf(stage, touch)->size[axis]);
}

typedef struct {
  const char *rest;  // The counter, divided by `taken`.
  const char *taken; // The product of the blocks of the axes that it serves.
  const char *count;
} Counter;
typedef VEC(Counter) Counters;

// Whether a grid of this size has a program wherever there are blocks: it is a
// positive number, or the least of one and the blocks.
static bool hasPrograms(Arena *arena, const char *count, const char *blocks) {
  int64_t number;
  if (formulaNumber(count, &number))
    return number > 0;
  for (const char *at = count; *(at += strcspn(at, "123456789")); at++) {
    const char *most = numberFormula(arena, strtoll(at, NULL, 10));
    if (sameFormula(count, formula(arena, "min(%s, %s)", most, blocks)) ||
        sameFormula(count, formula(arena, "min(%s, %s)", blocks, most)))
      return true;
  }
  return false;
}

// A program's loop may go through a run of blocks, or through every so many.
static bool coverTogether(const Stage *stage, const Touch *touch, int axis,
                          const Counter *program, const Counter *loop) {
  Arena *arena = stage->arena;
  const char *length = touch->length[axis],
             *size = windowOf(stage, touch)->size[axis];
  int64_t trips;
  if (formulaNumber(loop->count, &trips))
    return trips > 0 &&
           sameFormula(touch->start[axis],
                       formula(arena, "%s * (%s * %s + %s)", length,
                               loop->count, program->rest, loop->rest)) &&
           sameFormula(program->count,
                       countFormula(arena, formula(arena, "cdiv(%s, %s * %s)",
                                                   size, length, loop->count)));
  return sameFormula(touch->start[axis],
                     formula(arena, "%s * (%s + %s * %s)", length,
                             program->rest, program->count, loop->rest)) &&
         sameFormula(loop->count,
                     formula(arena, "cdiv(%s - %s * %s, %s * %s)", size, length,
                             program->rest, length, program->count)) &&
         hasPrograms(arena, program->count,
                     formula(arena, "cdiv(%s, %s)", size, length));
}

// Takes from the list the counter that steps through the axis block by block.
// One counter may serve several axes, as its remainders and quotients.
static bool takeCounter(Stage *stage, const Touch *touch, int axis,
                        Counters counters) {
  Arena *arena = stage->arena;
  const char *length = touch->length[axis], *start = touch->start[axis],
             *blocks = countFormula(
                 arena, formula(arena, "cdiv(%s, %s)",
                                windowOf(stage, touch)->size[axis], length));
  int64_t fixed;
  if (takesWholeAxis(stage, touch, axis))
    return true;
  if (!formulaNumber(length, &fixed))
    return false;
  if (sameFormula(blocks, "1") && sameFormula(start, "0"))
    return true;
  FOR_EACH (counter, counters) {
    const char *taken = formula(arena, "%s * %s", counter->taken, blocks);
    if (sameFormula(start, formula(arena, "%s * (%s %% %s)", length,
                                   counter->rest, blocks)) ||
        (sameFormula(taken, counter->count) &&
         sameFormula(start,
                     formula(arena, "%s * %s", length, counter->rest)))) {
      counter->rest = formula(arena, "%s // %s", counter->rest, blocks);
      counter->taken = taken;
      return true;
    }
    for (Counter *loop = counters.at + 3;
         counter < counters.at + 3 && loop < counters.at + counters.count;
         loop++) {
      if (sameFormula(counter->taken, "1") && sameFormula(loop->taken, "1") &&
          coverTogether(stage, touch, axis, counter, loop)) {
        *counter = (Counter){"0", counter->count, counter->count};
        *loop = (Counter){"0", loop->count, loop->count};
        return true;
      }
    }
  }
  return false;
}

bool isPartition(Stage *stage, const Touch *touch) {
  if (!touch->isBlock || accessOf(touch->op).mask.ptr)
    return false;
  Counters counters = {0};
  for (int axis = 0; axis < 3; axis++)
    VEC_PUSH(stage->arena, counters,
             {programIds[axis], "1", stage->grid[axis]});
  for (MlirOperation op = parentOf(touch->op); !sameOp(op, stage->kernel);
       op = parentOf(op)) {
    if (opKind(op) != OpFor)
      return false;
    VEC_PUSH(stage->arena, counters,
             {counterOf(stage, op), "1", tripsFormula(stage, op)});
  }
  unsigned left = (1u << windowOf(stage, touch)->rank) - 1;
  for (unsigned before = 0; left && left != before;) {
    before = left;
    for (int axis = 0; axis < MaxRank; axis++)
      if (left >> axis & 1 && takeCounter(stage, touch, axis, counters))
        left &= ~(1u << axis);
  }
  FOR_EACH (counter, counters)
    if (!sameFormula(counter->taken, counter->count))
      return false;
  return !left;
}

bool isSamePlace(const Stage *stage, const Touch *a, const Touch *b) {
  int rank = windowOf(stage, a)->rank;
  bool isSame = a->isBlock && b->isBlock && rank == windowOf(stage, b)->rank &&
                mlirBlockEqual(mlirOperationGetBlock(a->op),
                               mlirOperationGetBlock(b->op));
  for (int axis = 0; isSame && axis < rank; axis++)
    isSame = sameFormula(a->start[axis], b->start[axis]) &&
             sameFormula(a->length[axis], b->length[axis]);
  return isSame;
}

//===--- Aliasing ---------------------------------------------------------===//

static long typeBits(const char *type) {
  const char *digits = strpbrk(type, "0123456789");
  return digits ? strtol(digits, NULL, 10) : 8;
}

static const Formal *formalNamed(const Graph *graph, const char *name) {
  FOR_EACH (formal, graph->formals)
    if (sameFormula(formal->name, name))
      return formal;
  return NULL;
}

bool rootsMayMeet(const Graph *graph, const char *a, const char *b) {
  const Formal *x = formalNamed(graph, a), *y = formalNamed(graph, b);
  if (!x || !y)
    return sameFormula(a, b);
  if (!x->rank || !y->rank)
    return true;
  // Two views that overlap are identical.
  bool mayMatch = x->rank == y->rank && typeBits(x->type) == typeBits(y->type);
  for (int axis = 0; mayMatch && axis < x->rank; axis++) {
    int64_t m, n;
    mayMatch = !formulaNumber(x->size[axis], &m) ||
               !formulaNumber(y->size[axis], &n) || m == n;
  }
  return mayMatch;
}

const char *apartCondition(Arena *arena, const Graph *graph, const char *a,
                           const char *b) {
  if (!rootsMayMeet(graph, a, b))
    return "1";
  int order = strcmp(a, b);
  if (!order || !formalNamed(graph, a)->rank || !formalNamed(graph, b)->rank)
    return "0";
  return arenaFormat(arena, "%s.address != %s.address", order < 0 ? a : b,
                     order < 0 ? b : a);
}
