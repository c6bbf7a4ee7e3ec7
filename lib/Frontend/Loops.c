// Loops.c: `for` and `while`.
//
// A loop carries the variables that its body assigns. One that starts as a
// literal takes the type that the body gives it, so the body is first lowered
// on trial with a weak tile in its place, and again until the types settle.
// A loop with no `break` or `return` over a range is an scf.for; any other is
// an scf.while.
#include "Graph/Graph.h"
#include "Roundings.h"

typedef struct {
  Variable *variable;
  const Loop *outerLoop; // What carried it before.
  const Value *initial, *form;
  const Value *head, *end; // At the two ends of the body.
} Carried;

// The counter runs from `lower` to `upper` by a positive step, and cannot
// overflow. If `scale` is set, the program sees `origin + counter * scale`.
typedef struct {
  const Value *lower, *upper, *step, *origin, *scale;
  Interval interval;
  const Symbol *symbol;
  Element element; // What the program sees it as.
} Counter;

typedef struct {
  const Stmt *stmt;
  Loop loop;
  Counter counter; // Only for a `for`.
  VEC(Carried) carried;
  MlirBlock body;
  const Value *index; // The counter, in the body.
  // The frame's exit variables at the end of the body.
  const Value *stops, *returned, *result;
} RunTimeLoop;

//===--- What the body assigns --------------------------------------------===//

static void collectTarget(Lowering *l, const Expr *target,
                          Variables *assigned) {
  spend(l, 1);
  if (target->kind == ExprTuple)
    FOR_EACH (item, target->items)
      collectTarget(l, *item, assigned);
  Variable *variable =
      target->kind == ExprName ? variableNamed(l, target->name) : NULL;
  if (variable && variable->visit != l->visits) {
    variable->visit = l->visits;
    VEC_PUSH(l->arena, *assigned, variable);
  }
}

static void collectAssigned(Lowering *l, Stmts list, Variables *assigned) {
  spend(l, list.count);
  FOR_EACH (item, list) {
    const Stmt *stmt = *item;
    if (stmt->kind == StmtAssign)
      FOR_EACH (target, stmt->assign.targets)
        collectTarget(l, *target, assigned);
    if (stmt->kind == StmtUpdate)
      collectTarget(l, stmt->update.target, assigned);
    if (stmt->kind == StmtFor)
      collectTarget(l, stmt->control.target, assigned);
    if (stmt->kind == StmtIf || stmt->kind == StmtFor ||
        stmt->kind == StmtWhile) {
      collectAssigned(l, stmt->control.body, assigned);
      collectAssigned(l, stmt->control.otherwise, assigned);
    }
  }
}

static void undefine(Lowering *l, Variables variables, const char *role,
                     const Stmt *loop) {
  const Value *undefined = outOfScopeValue(
      l,
      arenaFormat(l->arena, "%s the loop on line %d, so it has no value here",
                  role, loop->position.line));
  FOR_EACH (variable, variables)
    setVariable(l, *variable, undefined);
}

// Also starts the walk that collects the body's other variables.
static void undefineTargets(Lowering *l, const Stmt *stmt) {
  Variables targets = {0};
  l->visits++;
  if (stmt->kind == StmtFor)
    collectTarget(l, stmt->control.target, &targets);
  undefine(l, targets, "belongs to", stmt);
}

static void findCarried(Lowering *l, RunTimeLoop *r) {
  Variables assigned = {0}, locals = {0};
  undefineTargets(l, r->stmt);
  collectAssigned(l, r->stmt->control.body, &assigned);
  FOR_EACH (item, assigned) {
    Variable *variable = *item;
    if (!variable->value || variable->value->kind == ValueUndefined) {
      VEC_PUSH(l->arena, locals, variable);
      continue;
    }
    VEC_PUSH(l->arena, r->carried,
             (Carried){variable, variable->carriedBy, variable->value,
                       formOf(l, variable->value, true)});
    variable->carriedBy = &r->loop;
  }
  undefine(l, locals, "is not set before", r->stmt);
}

//===--- Settling the types -----------------------------------------------===//

static bool hasWeakSlot(const Value *form) {
  for (intptr_t i = 0; i < partCount(form); i++)
    if (hasWeakSlot(partOf(form, i)))
      return true;
  return form->kind == ValueTile && form->isWeak && !form->ir.ptr;
}

// Gives its default type to each literal that has not taken another operand's.
static const Value *strengthen(Lowering *l, const Value *form) {
  if (!hasWeakSlot(form))
    return form;
  if (form->kind == ValueTile)
    return tileValue(l, NO_VALUE, form->element, form->axes);
  Items parts = {0};
  for (intptr_t i = 0; i < partCount(form); i++)
    VEC_PUSH(l->arena, parts, strengthen(l, partOf(form, i)));
  return withParts(l, form, parts);
}

static const Value *settleSlot(Lowering *l, Carried c, bool *hasChanged) {
  const Value *slot = c.form, *end = c.end;
  bool wasLiteral = c.initial->kind == ValueLiteral || c.initial->isWeak;
  bool endAdapts = end->kind == ValueLiteral || end->isWeak;
  if (slot->isWeak && end == c.head)
    return c.initial; // Assigned only in code that was left out.
  Element element = commonElement(l, slot, end);
  Axes axes = wasLiteral && !slot->axes.rank ? axesOf(end) : slot->axes;
  bool fits = wasLiteral  ? isScalar(end) || sameAxes(l, axes, end->axes)
              : endAdapts ? element == slot->element
                          : end->element == slot->element &&
                                sameAxes(l, axes, end->axes);
  if (!fits)
    return NULL;
  Value *settled = tileValue(l, NO_VALUE, element, axes);
  settled->isWeak = slot->isWeak && end->isWeak;
  settled->interval = settled->isWeak ? slot->interval : settled->interval;
  settled->padding = slot->padding.line ? slot->padding : paddingOf(end);
  *hasChanged |= element != slot->element || axes.rank != slot->axes.rank ||
                 settled->isWeak != slot->isWeak;
  return settled;
}

// The form that also fits what the body leaves, or null if none does.
static const Value *settle(Lowering *l, Carried c, bool *hasChanged) {
  if (c.form->kind == ValueTile && !c.form->ir.ptr)
    return isNumeric(c.end) ? settleSlot(l, c, hasChanged) : NULL;
  if (isIdentical(c.form, c.end))
    return c.form;
  if (isScalar(c.form) && isScalar(c.end)) { // A part that did not stay put.
    *hasChanged = true;
    return tileValue(l, NO_VALUE, commonElement(l, c.form, c.end), (Axes){0});
  }
  if (!sameStructure(c.form, c.end))
    return NULL;
  Items parts = {0};
  for (intptr_t i = 0; i < partCount(c.form); i++) {
    Carried part = {.initial = partOf(c.initial, i),
                    .form = partOf(c.form, i),
                    .head = partOf(c.head, i),
                    .end = partOf(c.end, i)};
    VEC_PUSH(l->arena, parts, settle(l, part, hasChanged));
    if (!parts.at[i])
      return NULL;
  }
  return withParts(l, c.form, parts);
}

// Changing type is an error only if the variable is read in its new state.
static const Value *changedType(Lowering *l, const Carried *c) {
  if (c->end->kind == ValueUndefined)
    return c->end;
  spend(l, 16);
  return undefinedValue(
      l,
      arenaFormat(l->arena,
                  "is %s before the loop on line %d, but %s after its body; %s",
                  describe(l, c->head), l->position.line, describe(l, c->end),
                  isNumeric(c->head)
                      ? "a variable keeps its type and shape round a loop"
                      : "a loop can change only numbers, tiles and pointers"));
}

// Returns whether any form changed.
static bool settleAll(Lowering *l, RunTimeLoop *r, bool isTrial) {
  bool hasChanged = false;
  FOR_EACH (c, r->carried) {
    if (!c->end || c->form->kind == ValueUndefined)
      continue;
    const Value *form = settle(l, *c, &hasChanged);
    hasChanged |= !form && !isTrial;
    c->form = form ? form : isTrial ? c->form : changedType(l, c);
  }
  return hasChanged;
}

static bool carriesWeak(const RunTimeLoop *r) {
  FOR_EACH (c, r->carried)
    if (hasWeakSlot(c->form))
      return true;
  return false;
}

//===--- The body ---------------------------------------------------------===//

static const Value *scalarSlot(Lowering *l, Element element) {
  return tileValue(l, NO_VALUE, element, (Axes){0});
}

static void bindCounter(Lowering *l, RunTimeLoop *r) {
  const Counter *counter = &r->counter;
  const Value *index = r->index =
      asArguments(l, scalarSlot(l, ElementI64), l->block);
  if (counter->scale)
    index = binary(l, OperatorAdd, counter->origin,
                   binary(l, OperatorMultiply, index, counter->scale));
  Value *seen = copyValue(l, index);
  seen->interval = counter->interval;
  seen->symbol = counter->symbol;
  index = derive(l, seen, ByCounting,
                 ITEMS(counter->origin ? counter->origin : counter->lower));
  assignTo(l, r->stmt->control.target, convert(l, index, counter->element));
}

// A carried variable at the start of an iteration, as the block's arguments.
static const Value *atStart(Lowering *l, const Carried *c) {
  const Value *value = asArguments(l, c->form, l->block);
  return value == c->form ? value
                          : derive(l, value, ByCounting, ITEMS(c->initial));
}

static void lowerBody(Lowering *l, RunTimeLoop *r) {
  Frame *frame = l->frame;
  intptr_t mark = l->trail.count;
  MlirBlock outer = beginBlock(l);
  if (r->stmt->kind == StmtFor)
    bindCounter(l, r);
  FOR_EACH (c, r->carried)
    setVariable(l, c->variable, c->head = atStart(l, c));
  lowerStatements(l, r->stmt->control.body, EndsIteration);
  r->stops = frame->stops.value;
  r->returned = frame->returned.value;
  r->result = frame->result.value;
  FOR_EACH (c, r->carried)
    c->end = r->returned == &trueValue ? NULL : c->variable->value;
  r->body = endBlock(l, outer);
  undoSince(l, mark);
  l->position = r->stmt->position;
}

static void lowerUntilSettled(Lowering *l, RunTimeLoop *r) {
  for (;;) {
    bool isOwnTrial = carriesWeak(r);
    intptr_t printCount = l->prints.count;
    l->trialDepth += isOwnTrial;
    lowerBody(l, r);
    bool hasChanged = settleAll(l, r, l->trialDepth);
    l->trialDepth -= isOwnTrial;
    bool mayLearnMore = hasChanged && carriesWeak(r);
    // Within another trial only the types matter, and stopping early keeps
    // nested loops from doubling the work at each level.
    if (l->trialDepth ? !mayLearnMore : !hasChanged && !isOwnTrial)
      return;
    discardBlock(r->body);
    l->prints.count = printCount;
    if (!mayLearnMore)
      FOR_EACH (c, r->carried)
        c->form = strengthen(l, c->form);
  }
}

// The exit variables start each iteration clear, so they join the carried ones
// only now that their forms are known. `stops` comes first.
static void carryExits(Lowering *l, RunTimeLoop *r) {
  Frame *frame = l->frame;
  Carried exits[] = {{&frame->stops, .end = r->stops},
                     {&frame->returned, .end = r->returned},
                     {&frame->result, .end = r->result}};
  for (Carried *c = exits; c < exits + (r->result ? 3 : 1); c++) {
    c->form = c->variable == &frame->result ? formOf(l, c->end, false)
                                            : scalarSlot(l, ElementBool);
    if (!c->form)
      fail(l, "a view cannot be returned from inside a loop");
    asArguments(l, c->form, r->body);
    VEC_PUSH(l->arena, r->carried, *c);
  }
}

static void finishBody(Lowering *l, RunTimeLoop *r, bool yieldsCounter) {
  MlirBlock outer = l->block;
  l->block = r->body;
  Values yielded = {0};
  if (yieldsCounter)
    VEC_PUSH(l->arena, yielded,
             binary(l, OperatorAdd, r->index, r->counter.step)->ir);
  FOR_EACH (c, r->carried)
    fillSlots(l, c->form, l->trialDepth ? NULL : c->end, &yielded);
  buildEffect(builder(l), OpYield, yielded);
  l->block = outer;
}

static void readResults(Lowering *l, const RunTimeLoop *r, Values results) {
  FOR_EACH (c, r->carried) {
    c->variable->carriedBy = c->outerLoop;
    setVariable(l, c->variable, readSlots(l, c->form, &results));
  }
}

static void buildForLoop(Lowering *l, RunTimeLoop *r) {
  Values operands = {0};
  appendValues(
      l->arena, &operands,
      VALUES(r->counter.lower->ir, r->counter.upper->ir, r->counter.step->ir));
  FOR_EACH (c, r->carried)
    fillSlots(l, c->form, c->initial, &operands);
  finishBody(l, r, false);
  MlirOperation op = buildWithResults(
      l, "scf.for", operands, sliceValues(operands, 3, operands.count - 3), 1);
  attachBlock(op, 0, r->body);
  readResults(l, r, resultsOf(l->arena, op));
}

// The block that decides whether a while loop goes on. Sets `*isEndless` if
// only an exit can end it.
static MlirBlock lowerTest(Lowering *l, const RunTimeLoop *r, bool *isEndless) {
  intptr_t mark = l->trail.count;
  MlirBlock outer = beginBlock(l);
  const Value *index =
      r->index ? asArguments(l, scalarSlot(l, ElementI64), l->block) : NULL;
  FOR_EACH (c, r->carried)
    setVariable(l, c->variable, atStart(l, c));
  const Value *goesOn = unary(l, OperatorNot, l->frame->stops.value);
  MlirBlock test = beginBlock(l);
  const Value *holds = index ? binary(l, OperatorLess, index, r->counter.upper)
                             : lowerCondition(l, r->stmt->control.subject);
  if (!index) {
    noteCondition(l, holds, true);
    FOR_EACH (c, r->carried)
      noteCounting(l, holds, c->end, r->body);
  }
  *isEndless = holds == &trueValue;
  goesOn = shortCircuit(l, OperatorAnd, goesOn,
                        (Deferred){endBlock(l, test), holds});
  Values operands = {0};
  VEC_PUSH(l->arena, operands, convert(l, goesOn, ElementBool)->ir);
  appendValues(l->arena, &operands, argumentsOf(l->arena, l->block));
  buildOp(builder(l), "scf.condition", operands, NULL, 0, 0);
  undoSince(l, mark);
  return endBlock(l, outer);
}

static void buildWhileLoop(Lowering *l, RunTimeLoop *r) {
  if (r->stops != &falseValue)
    carryExits(l, r);
  Values operands = {0};
  if (r->index)
    VEC_PUSH(l->arena, operands, r->counter.lower->ir);
  FOR_EACH (c, r->carried)
    fillSlots(l, c->form, c->initial, &operands);
  finishBody(l, r, r->index);
  bool isEndless;
  MlirBlock test = lowerTest(l, r, &isEndless);
  if (isEndless && r->stops == &falseValue)
    fail(l, "this loop never ends");
  MlirOperation op = buildWithResults(l, "scf.while", operands, operands, 2);
  attachBlock(op, 0, test);
  attachBlock(op, 1, r->body);
  int first = r->index != NULL;
  readResults(
      l, r,
      sliceValues(resultsOf(l->arena, op), first, operands.count - first));
  if (isEndless && !r->loop.hasBreak)
    setVariable(l, &l->frame->returned, &trueValue);
}

//===--- Ranges -----------------------------------------------------------===//

// The number of iterations, computed without overflow.
static const Value *tripCount(Lowering *l, const Value *start,
                              const Value *stop, const Value *step) {
  const Value *rises = binaryInt(l, OperatorGreater, step, 0);
  const Value *low = selectValue(l, rises, start, stop),
              *high = selectValue(l, rises, stop, start);
  const Value *size =
      selectValue(l, rises, step, unary(l, OperatorNegate, step));
  const Value *span = convert(
      l,
      binaryInt(l, OperatorSubtract, binary(l, OperatorSubtract, high, low), 1),
      ElementU64);
  const Value *steps =
      binary(l, OperatorQuotient, span, convert(l, size, ElementU64));
  steps = convert(l, binaryInt(l, OperatorMinimum, steps, INT64_MAX - 1),
                  ElementI64);
  const Value *runs = binary(l, OperatorLess, low, high);
  runs = binary(l, OperatorAnd, runs, binaryInt(l, OperatorNotEqual, step, 0));
  return selectValue(l, runs, binaryInt(l, OperatorAdd, steps, 1),
                     intLiteral(l, 0));
}

// A symbol that runs from the range's first value to its last.
static const Symbol *counterSymbol(Lowering *l, Items range) {
  Symbols *s = &l->symbols;
  if (range.at[2]->interval.low < 1)
    return unknownSymbol(s, NULL, NULL);
  const Symbol *start = symbolOf(l, range.at[0]),
               *stop = symbolOf(l, range.at[1]);
  const Symbol *step = symbolOf(l, range.at[2]), *one = numberSymbol(s, 1);
  if (step->kind != SymbolNumber)
    return unknownSymbol(s, start,
                         binarySymbol(s, OperatorSubtract, stop, one));
  const Symbol *span = symbolDifference(s, stop, start);
  const Symbol *count =
      span->kind == SymbolNumber && span->number > 0
          ? numberSymbol(s, (span->number - 1) / step->number + 1)
          : appliedSymbol(s, SymbolCeilDiv, span, step, NULL);
  const Symbol *last = binarySymbol(
      s, OperatorMultiply, binarySymbol(s, OperatorSubtract, count, one), step);
  return unknownSymbol(s, start, binarySymbol(s, OperatorAdd, start, last));
}

// A step of `programs * 256` is at least 256, and stays a multiple of it.
static int64_t leastStep(MlirValue step) {
  MlirOperation op = definingOp(step);
  int64_t factor = 0;
  if (op.ptr && opKind(op) == OpMulI &&
      (constantInt(operandOf(op, 0), &factor) ||
       constantInt(operandOf(op, 1), &factor)) &&
      factor > 0)
    return factor;
  return 1;
}

static Counter counterOf(Lowering *l, Items range) {
  const Value *start = convert(l, range.at[0], ElementI64);
  const Value *stop = convert(l, range.at[1], ElementI64);
  const Value *step = convert(l, range.at[2], ElementI64);
  bool isDefined = l->language->arithmetic.definesCounterLimits;
  if (!isDefined && step->interval.low < 1 && range.at[2]->kind == ValueTile)
    step = binaryInt(l, OperatorMaximum, step, leastStep(range.at[2]->ir));
  Counter counter = {start,
                     stop,
                     step,
                     .interval = intervalUnion(start->interval, stop->interval),
                     .symbol = counterSymbol(l, ITEMS(start, stop, step)),
                     .element = l->language->types.counterElement(range)};
  int64_t longest = step->interval.high;
  if (step->interval.low > 0 &&
      (!isDefined || stop->interval.high <= INT64_MAX - (longest - 1))) {
    counter.interval.low = start->interval.low;
    return counter;
  }
  counter.upper = tripCount(l, start, stop, step);
  counter.lower = convert(l, intLiteral(l, 0), ElementI64);
  counter.step = convert(l, intLiteral(l, 1), ElementI64);
  counter.origin = start;
  counter.scale = step;
  return counter;
}

static void checkLoopTarget(Lowering *l, const Expr *target) {
  if (target->kind == ExprSubscript)
    fail(l, "the variable of a loop must be a name");
  if (target->kind == ExprTuple)
    FOR_EACH (item, target->items)
      checkLoopTarget(l, *item);
}

// Returns whether another iteration may follow.
static bool unrollOnce(Lowering *l, const Stmt *stmt, const Value *item) {
  assignTo(l, stmt->control.target, item);
  lowerStatements(l, stmt->control.body, EndsNothing);
  l->position = stmt->position;
  setVariable(l, &l->frame->skips, l->frame->stops.value);
  return l->frame->stops.value != &trueValue;
}

static void unroll(Lowering *l, const Stmt *stmt, const Value *subject) {
  Items items = subject->items;
  if (subject->kind == ValueTuple) {
    for (intptr_t i = 0; i < items.count && unrollOnce(l, stmt, items.at[i]);
         i++)
      continue;
  } else {
    int64_t i = items.at[0]->integer, stop = items.at[1]->integer,
            step = items.at[2]->integer;
    while ((step > 0 ? i < stop : i > stop) &&
           unrollOnce(l, stmt, intLiteral(l, i)) &&
           !__builtin_add_overflow(i, step, &i))
      continue;
  }
  if (!l->language->syntax.keepsUnrolledTargets)
    undefineTargets(l, stmt);
}

// A graph's loop runs on the host, which cannot carry a variable between
// iterations.
static void loopInGraph(Lowering *l, const Stmt *stmt, Items range) {
  Variables assigned = {0};
  undefineTargets(l, stmt);
  collectAssigned(l, stmt->control.body, &assigned);
  const Value *undefined = undefinedValue(
      l, arenaFormat(l->arena,
                     "is set in the loop on line %d, but only memory outlasts "
                     "an iteration of a graph's loop; update a view in place",
                     stmt->position.line));
  FOR_EACH (variable, assigned)
    setVariable(l, *variable, undefined);
  lowerGraphFor(l, stmt, range);
}

// Whether the condition is false from the start, at compile time.
static bool neverRuns(Lowering *l, const Expr *condition) {
  MlirBlock outer = beginBlock(l);
  bool isFalse = lowerCondition(l, condition) == &falseValue;
  MlirBlock block = endBlock(l, outer);
  if (isFalse)
    spliceBlock(l, block);
  else
    discardBlock(block);
  return isFalse;
}

void lowerLoop(Lowering *l, const Stmt *stmt) {
  if (stmt->control.otherwise.count)
    failUnsupported(l, "'else' after a loop");
  const Value *subject =
      stmt->kind == StmtFor ? lowerExpr(l, stmt->control.subject) : NULL;
  if (subject && subject->kind != ValueTuple && subject->kind != ValueRange &&
      subject->kind != ValueStaticRange)
    fail(l,
         "'for' runs over range(...), static_range(...) or a tuple, but got %s",
         describe(l, subject));
  if (subject)
    checkLoopTarget(l, stmt->control.target);
  else if (neverRuns(l, stmt->control.subject))
    return;

  Frame *frame = l->frame;
  Loop *outerLoop = frame->loop;
  RunTimeLoop r = {stmt,
                   {.isUnrolled = subject && subject->kind != ValueRange}};
  frame->loop = &r.loop;
  MlirOperation before = beforeRange(l);
  if (r.loop.isUnrolled) {
    unroll(l, stmt, subject);
  } else if (l->graph && subject) {
    loopInGraph(l, stmt, subject->items);
  } else {
    if (!frame->function)
      fail(l, "a loop outside a function must run over static_range(...) or a "
              "tuple");
    if (subject)
      r.counter = counterOf(l, subject->items);
    findCarried(l, &r);
    lowerUntilSettled(l, &r);
    (subject && r.stops == &falseValue ? buildForLoop : buildWhileLoop)(l, &r);
  }
  if (subject && subject->kind != ValueTuple)
    noteRange(l, subject->items, before);
  frame->loop = outerLoop;
  // Of the exits, only a return reaches past the loop.
  setVariable(l, &frame->skips, frame->returned.value);
  setVariable(l, &frame->stops, frame->returned.value);
}
