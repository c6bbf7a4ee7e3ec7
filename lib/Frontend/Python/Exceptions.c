// Exceptions.c: `raise`, `try` and `with`.
//
// Code that is not followed may raise anything. A body that holds some is a
// fork: it may have finished, or stopped anywhere for a handler to take over.
#include "Forks.h"

#include <string.h>

// The base of a built-in exception, or null for any other name.
static const char *baseOf(const char *name) {
  static const char *const bases[][2] = {
      {"BaseException", "Exception SystemExit KeyboardInterrupt"},
      {"Exception", "ArithmeticError AssertionError AttributeError ImportError "
                    "LookupError NameError OSError RuntimeError StopIteration "
                    "TypeError ValueError"},
      {"ArithmeticError", "OverflowError ZeroDivisionError"},
      {"ImportError", "ModuleNotFoundError"},
      {"LookupError", "IndexError KeyError"},
      {"OSError", "FileNotFoundError PermissionError"},
      {"RuntimeError", "NotImplementedError RecursionError"}};
  for (int i = 0; i < COUNT_OF(bases); i++)
    if (isAmong(name, bases[i][1]))
      return bases[i][0];
  return NULL;
}

// The built-in exception that the expression names, or "".
static const char *exceptionNamed(Lowering *l, const Expr *expr) {
  if (expr->kind != ExprName ||
      (!baseOf(expr->name) && !isNameExpr(expr, "BaseException")))
    return "";
  return outerVariable(l, l->frame, expr->name)->value ? "" : expr->name;
}

void runPythonRaise(Lowering *l, const Stmt *stmt) {
  if (l->host->isImporting)
    FOR_EACH (part, stmt->parts)
      loseExpr(l, *part, UseAny);
  const Expr *raised = stmt->parts.count ? stmt->parts.at[0] : NULL;
  if (raised && raised->kind == ExprCall)
    raised = raised->call.callee;
  raiseError(l, raised && l->frame->isHost ? exceptionNamed(l, raised) : "",
             "the code reaches this 'raise'");
}

typedef enum { Misses, MayCatch, Catches } Catch;

static Catch catches(Lowering *l, const Expr *type, const char *exception) {
  if (type && type->kind == ExprTuple) {
    Catch best = Misses;
    FOR_EACH (item, type->items)
      best = (Catch)maxInt(best, catches(l, *item, exception));
    return best;
  }
  const char *name = type ? exceptionNamed(l, type) : "BaseException";
  if (!*exception)
    return isAmong(name, "BaseException Exception") ? Catches : MayCatch;
  for (; exception; exception = baseOf(exception))
    if (!strcmp(exception, name))
      return Catches;
  return *name ? Misses : MayCatch;
}

// If the last handler missed too, the import would fail.
static const Stmt *handlerOf(Lowering *l, Stmts handlers, Failure failure) {
  for (intptr_t i = 0; i < handlers.count; i++) {
    const Stmt *handler = handlers.at[i];
    Catch verdict =
        handler->kind == StmtWith
            ? MayCatch
            : catches(l, handler->control.subject, failure.exception);
    if (verdict == MayCatch && (i + 1 < handlers.count || l->host->guards))
      fail(l, "only running Python can tell whether line %d catches this: %s",
           handler->position.line, failure.message);
    if (verdict != Misses)
      return handler;
  }
  failAgain(l, failure);
}

static bool catchesOnlyImports(Lowering *l, const Expr *type) {
  if (!type || type->kind != ExprTuple)
    return type &&
           isAmong(exceptionNamed(l, type), "ImportError ModuleNotFoundError");
  FOR_EACH (item, type->items)
    if (!catchesOnlyImports(l, *item))
      return false;
  return true;
}

// Another module's statements raise an ImportError only where they say so.
static bool mayHaveRaised(Lowering *l, Stmts handlers, Doubts before) {
  Doubts now = l->host->doubts;
  bool onlyImports = true;
  FOR_EACH (handler, handlers)
    onlyImports &= (*handler)->kind == StmtExcept &&
                   catchesOnlyImports(l, (*handler)->control.subject);
  return onlyImports ? now.inThisModule != before.inThisModule ||
                           now.ofImports != before.ofImports
                     : now.anywhere != before.anywhere;
}

// A `with` is its own handler, and does nothing as such.
static void runHandler(Lowering *l, void *data) {
  const Stmt *handler = data;
  if (handler->kind == StmtWith)
    return;
  FOR_EACH (target, handler->sideTargets)
    assignTo(l, *target, unknownValue(l, "is an exception", NULL));
  lowerStatements(l, handler->control.body, EndsNothing);
}

// For each variable that has changed since `mark`, the join of all its states.
static Fork statesSince(Lowering *l, intptr_t mark, const Fork *fork) {
  Fork states = {.seen = {l->arena}};
  for (intptr_t i = mark; i < l->host->journal.count; i++) {
    Change change = l->host->journal.at[i];
    if (!change.variable || !change.variable->name ||
        change.variable->frame->isOver)
      continue;
    State *state = mapGet(&states.seen, change.variable);
    if (!state) {
      state = ARENA_NEW(l->arena, State);
      *state = variableState(change.variable);
      mapSet(&states.seen, change.variable, state);
      VEC_PUSH(l->arena, states.merges, {change.variable});
    }
    *state =
        joinStates(l, fork, *state, (State){change.value, change.mayBeUnbound});
  }
  return states;
}

static bool isTritonsModule(const Value *value) {
  return value->kind == ValueNamespace && value->source &&
         value->source->kind >= ScopeLanguage;
}

// Projects try a vendor's own copy of libdevice, and fall back on Triton's. For
// an NVIDIA GPU they are the same.
static void preferTritons(Fork *fork) {
  FOR_EACH (merge, fork->merges) {
    const Value *value = merge->joined.value;
    if (!value || value->kind != ValueUnknown)
      continue;
    const Value *own = NULL;
    bool isAlone = true;
    FOR_EACH (candidate, value->candidates) {
      isAlone &= isOpaque(*candidate) || isTritonsModule(*candidate);
      own = isTritonsModule(*candidate) ? *candidate : own;
    }
    if (own && isAlone)
      merge->joined.value = own;
  }
}

static void forkAtHandlers(Lowering *l, const Stmt *stmt, Stmts handlers,
                           intptr_t mark, bool hasFinished) {
  Fork fork = startFork(l, mark, stmt->construct, stmt->position,
                        l->host->doubts.latest);
  Fork states = statesSince(l, mark, &fork);
  if (hasFinished)
    runForkArm(l, &fork, runHostBlock, (void *)&stmt->control.otherwise);
  else
    endForkArm(l, &fork, false);
  FOR_EACH (handler, handlers) {
    FOR_EACH (merge, states.merges)
      setVariableState(l, merge->variable,
                       *(const State *)mapGet(&states.seen, merge->variable));
    runForkArm(l, &fork, runHandler, *handler);
  }
  preferTritons(&fork);
  finishFork(l, &fork);
}

static void runGuarded(Lowering *l, const Stmt *stmt, Stmts handlers) {
  Host *host = l->host;
  intptr_t mark = host->journal.count;
  Doubts before = host->doubts;
  host->guards += handlers.count > 0;
  Failure failure = attempt(l, runHostBlock, (void *)&stmt->control.body);
  host->guards -= handlers.count > 0;
  if (failure.message && !failure.exception)
    failAgain(l, failure);
  if (handlers.count && mayHaveRaised(l, handlers, before)) {
    if (!host->isImporting)
      fail(l, "%s",
           host->doubts.latest ? host->doubts.latest
                               : "only running Python can follow this");
    FOR_EACH (handler, handlers)
      if ((*handler)->kind == StmtExcept &&
          catches(l, (*handler)->control.subject, "ModuleNotFoundError") ==
              Catches)
        host->doubts.ofImports = before.ofImports;
    forkAtHandlers(l, stmt, handlers, mark, !failure.message);
  } else if (failure.message) {
    runHandler(l, (void *)handlerOf(l, handlers, failure));
  } else {
    lowerStatements(l, stmt->control.otherwise, EndsNothing);
  }
}

// Whether the file is of no use unless the body runs to its end.
static bool mustFinish(const Lowering *l, const Stmt *stmt) {
  bool onlyRaises = !l->host->guards && !l->frame->function;
  FOR_EACH (handler, stmt->control.handlers) {
    Stmts body = (*handler)->control.body;
    onlyRaises &= body.at[body.count - 1]->kind == StmtRaise;
  }
  return onlyRaises || holdsKernel(l, stmt->control.body) ||
         holdsKernel(l, stmt->control.otherwise);
}

static void runClauses(Lowering *l, void *data) {
  const Stmt *stmt = data;
  FOR_EACH (handler, stmt->control.handlers)
    if (holdsKernel(l, (*handler)->control.body)) {
      runPerhaps(l, runHostBlock, (void *)&stmt->control.body);
      runHandler(l, *handler);
      return;
    }
  runGuarded(l, stmt,
             mustFinish(l, stmt) ? (Stmts){0} : stmt->control.handlers);
}

void runPythonTry(Lowering *l, const Stmt *stmt) {
  Failure failure = attempt(l, runClauses, (void *)stmt);
  if (stmt->control.cleanup.count && (!failure.message || failure.exception)) {
    // An exit waits for the `finally`, unless that takes one of its own.
    Frame *frame = l->frame;
    Variable *exits[] = {&frame->skips, &frame->stops, &frame->returned};
    const Value *waiting[COUNT_OF(exits)];
    for (int i = 0; i < COUNT_OF(exits); i++) {
      waiting[i] = exits[i]->value;
      setVariable(l, exits[i], &falseValue);
    }
    lowerStatements(l, stmt->control.cleanup, EndsNothing);
    if (frame->skips.value != &falseValue)
      return;
    for (int i = 0; i < COUNT_OF(exits); i++)
      setVariable(l, exits[i], waiting[i]);
  }
  if (failure.message)
    failAgain(l, failure);
}

// The context manager is not followed. It runs before the body and after it,
// and may swallow an exception.
void runPythonWith(Lowering *l, const Stmt *stmt) {
  if (!l->host->isImporting)
    failUnsupported(l, stmt->construct);
  Stmt header = *stmt;
  header.control.body = (Stmts){0};
  const Value *unknown =
      unknownValue(l,
                   arenaFormat(l->arena, "is set by the 'with' at %s:%d",
                               l->frame->scope->fileName, stmt->position.line),
                   NULL);
  loseStatement(l, &header, unknown);
  runGuarded(l, stmt,
             (Stmts){(Stmt **)&stmt, !holdsKernel(l, stmt->control.body)});
  addDoubt(l, false);
  loseExpr(l, stmt->control.subject, UseAny);
}
