// Branches.c: `if`, conditional expressions, and code after an early exit.
//
// Where one arm of an `if` always exits, the statements after it go into the
// other arm. Where an exit depends on more than that, it sets the frame's
// `skips`, and the statements after it go into an `if` on that.
#include "Graph/Graph.h"
#include "Lowering.h"
#include "Roundings.h"

// Fills in what one arm yields for the forms. A null value yields zeros.
static Values finishArm(Lowering *l, MlirBlock block, Items forms,
                        Items values) {
  MlirBlock outer = l->block;
  l->block = block;
  Values yielded = {0};
  for (intptr_t i = 0; i < forms.count; i++)
    if (forms.at[i])
      fillSlots(l, forms.at[i], values.at[i], &yielded);
  l->block = outer;
  return yielded;
}

static Values buildBranch(Lowering *l, const Value *condition,
                          const MlirBlock blocks[2], const Values yielded[2]) {
  bool isEmpty[2] = {!firstOp(blocks[0]).ptr, !firstOp(blocks[1]).ptr};
  if (isEmpty[0] && isEmpty[1] && !yielded[0].count) {
    discardBlock(blocks[0]);
    discardBlock(blocks[1]);
    return NO_VALUES;
  }
  MlirOperation op =
      buildWithResults(l, "scf.if", VALUES(condition->ir), yielded[0], 2);
  for (int i = 0; i < 2; i++) {
    if (i && isEmpty[i] && !yielded[i].count) {
      discardBlock(blocks[i]);
      continue;
    }
    attachBlock(op, i, blocks[i]);
    Builder *b = builder(l);
    b->block = blocks[i];
    buildEffect(b, OpYield, yielded[i]);
  }
  return resultsOf(l->arena, op);
}

// Whether it costs little, and does no harm, to run the block needlessly.
static bool canSpeculate(Lowering *l, MlirBlock block) {
  FOR_EACH_OP (op, block) {
    spend(l, 1);
    OpKind kind = opKind(op);
    int64_t divisor;
    bool mayDivideByZero = !l->language->arithmetic.definesDivisionByZero &&
                           isIntDivision(kind) &&
                           !constantInt(operandOf(op, 1), &divisor);
    if (mayDivideByZero || !isEffectFree(op) ||
        mlirOperationGetNumRegions(op) || isTile(typeOf(resultOf(op))))
      return false;
  }
  return true;
}

const Value *choose(Lowering *l, const Value *condition, Deferred then,
                    Deferred otherwise) {
  const Value *form = joinForms(l, condition, then.value, otherwise.value);
  if (!form)
    fail(l, "a run-time condition cannot choose between %s and %s",
         describe(l, then.value), describe(l, otherwise.value));
  MlirBlock blocks[] = {then.block, otherwise.block};
  Values yielded[2];
  yielded[0] = finishArm(l, then.block, ITEMS(form), ITEMS(then.value));
  yielded[1] =
      finishArm(l, otherwise.block, ITEMS(form), ITEMS(otherwise.value));
  Values results = {0};
  // A guarded division stays guarded, since its guard is in the block too.
  if (isScalar(form) && canSpeculate(l, blocks[0]) &&
      canSpeculate(l, blocks[1])) {
    spliceBlock(l, blocks[0]);
    spliceBlock(l, blocks[1]);
    if (yielded[0].count)
      VEC_PUSH(l->arena, results,
               buildSelect(builder(l), condition->ir, yielded[0].at[0],
                           yielded[1].at[0]));
  } else {
    results = buildBranch(l, condition, blocks, yielded);
  }
  return readSlots(l, form, &results);
}

const Value *shortCircuit(Lowering *l, Operator op, const Value *left,
                          Deferred right) {
  if (left->kind == ValueLiteral || left->axes.rank ||
      (l->language->truth.logicComputesBothSides && !l->frame->isHost) ||
      canSpeculate(l, right.block)) {
    spliceBlock(l, right.block);
    // `N > 0 and False` is as constant as `False and N > 0`.
    bool decides =
        isScalar(left) && right.value == boolLiteral(op == OperatorOr);
    return decides ? right.value : binary(l, op, left, right.value);
  }
  Deferred decided = {endBlock(l, beginBlock(l)),
                      boolLiteral(op == OperatorOr)};
  return op == OperatorAnd ? choose(l, left, right, decided)
                           : choose(l, left, decided, right);
}

typedef struct {
  MlirBlock block;
  Bindings changes;
  bool hasExited, hasReturned;
} Arm;

// Lowers more statements into the arm, leaving the variables as they were.
static void extendArm(Lowering *l, Arm *arm, Stmts list, Ending ending) {
  Position position = l->position;
  intptr_t mark = l->trail.count;
  MlirBlock outer = beginBlock(l);
  if (arm->block.ptr) {
    discardBlock(l->block);
    l->block = arm->block;
  }
  FOR_EACH (change, arm->changes)
    setVariable(l, change->variable, change->value);
  lowerStatements(l, list, ending);
  arm->hasExited = l->frame->skips.value == &trueValue;
  arm->hasReturned = l->frame->returned.value == &trueValue;
  arm->block = endBlock(l, outer);
  arm->changes = undoSince(l, mark);
  l->position = position;
}

// Whether anything can read what the arm leaves in the variable.
static bool isLive(const Frame *frame, const Arm *arm, const Variable *variable,
                   const Value *value) {
  if (!variable->name)
    return value;
  if (!arm->hasExited)
    return true;
  if (arm->hasReturned || !frame->loop)
    return false;
  return frame->loop->isUnrolled ? value != NULL
                                 : variable->carriedBy == frame->loop;
}

static const Value *mismatch(Lowering *l, const Value *a, const Value *b) {
  if (!a || !b)
    return outOfScopeValue(
        l, arenaFormat(l->arena, "is set on only one path through line %d",
                       l->position.line));
  if (a->kind == ValueUndefined || b->kind == ValueUndefined)
    return a->kind == ValueUndefined ? a : b;
  spend(l, 16);
  return undefinedValue(
      l, arenaFormat(l->arena,
                     "is %s on one path through line %d, but %s on the other",
                     describe(l, a), l->position.line, describe(l, b)));
}

// The variable's form after the branch; null if neither arm matters to it.
// Clears the values that do not matter.
static const Value *mergedForm(Lowering *l, const Value *condition,
                               const Arm arms[2], const Variable *variable,
                               const Value *values[2]) {
  bool isLiveIn[2];
  for (int i = 0; i < 2; i++) {
    isLiveIn[i] = isLive(l->frame, &arms[i], variable, values[i]);
    values[i] = isLiveIn[i] ? values[i] : NULL;
  }
  const Value *a = values[0], *b = values[1], *form = NULL;
  if (!a && !b)
    return NULL;
  if (!isLiveIn[0] || !isLiveIn[1]) {
    const Value *only = a ? a : b;
    form = only == variable->value ? only : formOf(l, only, false);
    return form
               ? form
               : undefinedValue(
                     l,
                     arenaFormat(
                         l->arena,
                         "is a view that was made inside the branch on line %d",
                         l->position.line));
  }
  if (a == &trueValue && b == &falseValue)
    return condition;
  if (a && b)
    form = joinForms(l, condition, a, b);
  return form ? form : mismatch(l, a, b);
}

static void mergeArms(Lowering *l, const Value *condition, const Arm arms[2]) {
  Variables variables = {0};
  Items values[2] = {0}, forms = {0};
  for (int i = 0; i < 2; i++) {
    FOR_EACH (change, arms[i].changes) {
      Variable *variable = change->variable;
      if (!variables.at || variable->place >= variables.count ||
          variables.at[variable->place] != variable) {
        variable->place = variables.count;
        VEC_PUSH(l->arena, variables, variable);
        VEC_PUSH(l->arena, values[0], variable->value);
        VEC_PUSH(l->arena, values[1], variable->value);
      }
      values[i].at[variable->place] = change->value;
    }
  }
  for (intptr_t i = 0; i < variables.count; i++) {
    const Value *pair[] = {values[0].at[i], values[1].at[i]};
    const Value *form = mergedForm(l, condition, arms, variables.at[i], pair);
    VEC_PUSH(l->arena, forms, form);
    for (int arm = 0; arm < 2; arm++)
      values[arm].at[i] = pair[arm];
  }
  Values yielded[2];
  for (int i = 0; i < 2; i++)
    yielded[i] = finishArm(l, arms[i].block, forms, values[i]);
  Values results = buildBranch(
      l, condition, (MlirBlock[]){arms[0].block, arms[1].block}, yielded);
  for (intptr_t i = 0; i < variables.count; i++)
    if (forms.at[i])
      setVariable(l, variables.at[i], readSlots(l, forms.at[i], &results));
}

bool lowerIf(Lowering *l, const Stmt *stmt, Stmts rest, Ending ending) {
  const Value *condition = lowerCondition(l, stmt->control.subject);
  if (condition->kind == ValueLiteral) {
    lowerStatements(
        l, condition->integer ? stmt->control.body : stmt->control.otherwise,
        EndsNothing);
    return false;
  }
  if (l->graph) {
    lowerGraphIf(l, stmt, condition);
    return false;
  }
  StmtKind last = stmt->control.body.at[stmt->control.body.count - 1]->kind;
  noteCondition(l, condition,
                last == StmtBreak || last == StmtContinue ||
                    last == StmtReturn);
  // With nothing after it, each arm ends as the list does, and what the arms
  // set need not outlive them.
  Ending armEnding = rest.count ? EndsNothing : ending;
  Arm arms[2] = {0};
  extendArm(l, &arms[0], stmt->control.body, armEnding);
  extendArm(l, &arms[1], stmt->control.otherwise, armEnding);
  bool takesRest = rest.count && arms[0].hasExited != arms[1].hasExited;
  if (takesRest)
    extendArm(l, &arms[arms[0].hasExited], rest, ending);
  mergeArms(l, condition, arms);
  return takesRest;
}

void lowerUnlessSkipped(Lowering *l, Stmts list, Ending ending) {
  Frame *frame = l->frame;
  const Value *skips = frame->skips.value;
  Variable *flags[] = {&frame->skips, &frame->stops, &frame->returned};
  Arm arms[2] = {0};
  for (int i = 0; i < COUNT_OF(flags); i++) {
    if (flags[i]->value == skips || !frame->loop)
      VEC_PUSH(l->arena, arms[0].changes, (Binding){flags[i], &trueValue});
    VEC_PUSH(l->arena, arms[1].changes, (Binding){flags[i], &falseValue});
  }
  VEC_PUSH(l->arena, arms[1].changes, (Binding){&frame->result, NULL});
  extendArm(l, &arms[0], (Stmts){0}, EndsNothing);
  extendArm(l, &arms[1], list, ending);
  mergeArms(l, skips, arms);
}
