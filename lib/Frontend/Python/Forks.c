// Forks.c: where only Python may know which way the code goes.
//
// Each way is then run in turn, and undone. A variable keeps a value on which
// they all agree. An object that any of them changes is lost.
#include "Forks.h"

Fork startFork(Lowering *l, intptr_t mark, const char *what, Position position,
               const char *cause) {
  const char *clause = arenaFormat(
      l->arena, "depends on the %s at %s:%d, which cannot be decided%s%s%s",
      what, l->frame->scope->fileName, position.line, cause ? " (" : "",
      cause ? cause : "", cause ? ")" : "");
  return (Fork){unknownValue(l, clause, cause), mark, .seen = {l->arena}};
}

State variableState(const Variable *variable) {
  return (State){variable->value, variable->mayBeUnbound};
}

void setVariableState(Lowering *l, Variable *variable, State state) {
  noteAssignment(l, variable);
  variable->value = state.value;
  variable->mayBeUnbound = state.mayBeUnbound;
}

static bool agree(const Value *a, const Value *b) {
  if (a->kind == ValueConstexpr && b->kind == ValueConstexpr)
    return agree(a->inner, b->inner);
  if (a->kind != ValueTuple || b->kind != ValueTuple || isList(a) || isList(b))
    return isIdentical(a, b) && isEnumMember(a) == isEnumMember(b) &&
           (!isEnumMember(a) || a->object == b->object);
  bool same = a->items.count == b->items.count;
  for (intptr_t i = 0; same && i < a->items.count; i++)
    same = agree(a->items.at[i], b->items.at[i]);
  return same;
}

State joinStates(Lowering *l, const Fork *fork, State a, State b) {
  if (!a.value || !b.value)
    return (State){a.value ? a.value : b.value, true};
  State joined = {a.value, a.mayBeUnbound || b.mayBeUnbound};
  if (!agree(a.value, b.value))
    joined.value = orElse(l, orElse(l, fork->unknown, a.value), b.value);
  return joined;
}

void endForkArm(Lowering *l, Fork *fork, bool counts) {
  Host *host = l->host;
  for (intptr_t i = fork->mark; i < host->journal.count; i++) {
    Change change = host->journal.at[i];
    State before = {change.value, change.mayBeUnbound};
    if (!change.variable) {
      loseValue(l, change.value, UseAny);
      if (change.removed)
        loseValue(l, change.removed, UseAny);
    } else if (!change.variable->frame->isOver &&
               !mapGet(&fork->seen, change.variable)) {
      mapSet(&fork->seen, change.variable, fork);
      VEC_PUSH(l->arena, fork->merges, {change.variable, before, before});
    }
  }
  FOR_EACH (merge, fork->merges) {
    State now = variableState(merge->variable);
    if (counts)
      merge->joined =
          fork->arms ? joinStates(l, fork, merge->joined, now) : now;
    setVariableState(l, merge->variable, merge->before);
  }
  fork->arms += counts;
  fork->mark = host->journal.count;
}

void runForkArm(Lowering *l, Fork *fork, void (*task)(Lowering *, void *),
                void *data) {
  l->host->forks++;
  Failure failure = attempt(l, task, data);
  l->host->forks--;
  if (failure.exception)
    addDoubt(l, true);
  else if (failure.message)
    fork->failure = failure;
  endForkArm(l, fork, !failure.exception);
}

// A frame's own variables, which have no names, say which exit was taken.
static Failure joinArms(Lowering *l, const Fork *fork) {
  bool exitsAgree = fork->arms;
  FOR_EACH (merge, fork->merges) {
    const Value *value = merge->joined.value;
    if (!merge->variable->name && value && value->kind == ValueUnknown)
      exitsAgree = false;
    else
      setVariableState(l, merge->variable, merge->joined);
  }
  if (fork->failure.message || exitsAgree)
    return fork->failure;
  return (Failure){
      arenaFormat(l->arena, "the way on %s", fork->unknown->clause),
      currentLocation(l), .cause = fork->unknown->cause};
}

void finishFork(Lowering *l, const Fork *fork) {
  Failure failure = joinArms(l, fork);
  if (failure.message)
    failAgain(l, failure);
}

void runHostBlock(Lowering *l, void *block) {
  lowerStatements(l, *(const Stmts *)block, EndsNothing);
}

Failure runPerhaps(Lowering *l, void (*task)(Lowering *, void *), void *data) {
  Fork fork = startFork(l, l->host->journal.count, "code", l->position, NULL);
  endForkArm(l, &fork, true);
  runForkArm(l, &fork, task, data);
  return joinArms(l, &fork);
}

//===--- if ---------------------------------------------------------------===//

typedef struct {
  const Expr *expr;
  bool holds;
} Condition;

static void decide(Lowering *l, void *data) {
  Condition *condition = data;
  condition->holds = lowerCondition(l, condition->expr)->integer;
}

void runPythonIf(Lowering *l, const Stmt *stmt) {
  Condition condition = {stmt->control.subject};
  intptr_t mark = l->host->journal.count;
  Failure failure = attempt(l, decide, &condition);
  if (failure.exception)
    failAgain(l, failure);
  if (failure.message) {
    giveUpSince(l, mark);
    loseExpr(l, condition.expr, UseTest);
  }
  Stmts arms[] = {stmt->control.body, stmt->control.otherwise};
  // The kernel exists, so the arm that defines it has run.
  for (int i = 0; i < 2; i++)
    if (holdsKernel(l, arms[i])) {
      runHostBlock(l, &arms[i]);
      return;
    }
  if (!failure.message) {
    runHostBlock(l, &arms[!condition.holds]);
    return;
  }
  Fork fork = startFork(l, l->host->journal.count, "condition", stmt->position,
                        causeOf(l, failure));
  for (int i = 0; i < 2; i++)
    runForkArm(l, &fork, runHostBlock, &arms[i]);
  finishFork(l, &fork);
}
