// HostCode.c: the expressions and statements that only Python source has, and
// those that mean something else on the host than in a kernel.
#include "Python.h"

static const Value *lowerDict(Lowering *l, Exprs exprs) {
  Items entries = {0};
  for (intptr_t i = 0; i < exprs.count; i += 2) {
    const Value *key = exprs.at[i] ? lowerExpr(l, exprs.at[i]) : NULL;
    const Value *value = lowerExpr(l, exprs.at[i + 1]);
    Items more = key ? ITEMS(key, value) : entriesOf(l, value);
    for (intptr_t j = 0; j < more.count; j += 2)
      setEntry(l, &entries, more.at[j], more.at[j + 1]);
  }
  return newContainer(l, ValueDict, entries);
}

const Value *lowerPythonExpr(Lowering *l, const Expr *expr) {
  switch (expr->kind) {
  case ExprDict:
    return lowerDict(l, expr->items);
  case ExprComprehension:
    return lowerComprehension(l, expr);
  case ExprLambda:
    return makeFunction(l, expr->lambda);
  case ExprFormat:
    return lowerFormat(l, expr);
  default:
    failUnsupported(l, constructName(expr));
  }
}

//===--- Assignments ------------------------------------------------------===//

static Variable *ownVariable(Lowering *l, Name name) {
  Variable *variable = variableNamed(l, name);
  if (variable->frame != l->frame && !l->host->isImporting)
    fail(l, "only running Python can change '%s' after the import", name);
  return variable;
}

// Dropping a value that is not known may run its `__del__`.
static void storeName(Lowering *l, Name name, const Value *value) {
  Variable *variable = ownVariable(l, name);
  bool drops = variable->value && variable->value->kind == ValueUnknown;
  setVariable(l, variable, value);
  if (drops && l->host->isImporting && l->host->hasFinalizers)
    runEscapedCode(l);
}

static void unpack(Lowering *l, Exprs targets, const Value *value) {
  Items items = {0};
  appendItems(l, &items, iterate(l, value));
  bool hasStar = false;
  FOR_EACH (target, targets)
    hasStar |= (*target)->kind == ExprStarred;
  intptr_t spare = items.count - (targets.count - hasStar);
  if (hasStar ? spare < 0 : spare != 0)
    raiseError(l, "ValueError", "%s cannot be unpacked into %d targets",
               describe(l, value), (int)targets.count);
  const Value **next = items.at;
  FOR_EACH (target, targets) {
    bool isRest = (*target)->kind == ExprStarred;
    assignInHost(l, isRest ? (*target)->unary.operand : *target,
                 isRest ? newContainer(l, ValueTuple, (Items){next, spare})
                        : *next);
    next += isRest ? spare : 1;
  }
}

// The parts of a target, which an update evaluates only once.
typedef struct {
  const Expr *expr;
  const Value *base, *key;
} Target;

static Target lowerTarget(Lowering *l, const Expr *expr) {
  Target target = {expr};
  if (expr->kind == ExprAttribute) {
    target.base = lowerExpr(l, expr->attribute.base);
  } else if (expr->kind == ExprSubscript) {
    target.base = unwrapped(lowerExpr(l, expr->subscript.base));
    target.key = lowerExpr(l, expr->subscript.index);
  } else if (expr->kind != ExprName) {
    fail(l, "this cannot be assigned to");
  }
  return target;
}

static void store(Lowering *l, Target target, const Value *value) {
  // Evaluating the rest of the statement may have lost the object.
  if (target.base)
    expectKnown(l, NULL, target.base);
  if (target.key)
    storeItem(l, target.base, target.key, value);
  else if (target.base)
    storeMember(l, target.base, target.expr->attribute.name, value);
  else
    storeName(l, target.expr->name, value);
}

void assignInHost(Lowering *l, const Expr *target, const Value *value) {
  if (target->kind == ExprTuple)
    unpack(l, target->items, value);
  else
    store(l, lowerTarget(l, target), value);
}

static void runUpdate(Lowering *l, const Stmt *stmt) {
  const Expr *expr = stmt->update.target;
  Target target = lowerTarget(l, expr);
  const Value *old = target.key ? lowerSubscriptOf(l, target.base, target.key)
                     : target.base
                         ? expectMember(l, target.base, expr->attribute.name)
                         : lowerExpr(l, expr);
  const Value *operand = lowerExpr(l, stmt->update.link.operand);
  l->position = stmt->update.link.position;
  store(l, target,
        updateInPlace(l, stmt->update.link.op, expectKnown(l, NULL, old),
                      operand));
}

static void runDelete(Lowering *l, const Expr *expr) {
  if (expr->kind == ExprTuple) {
    FOR_EACH (item, expr->items)
      runDelete(l, *item);
    return;
  }
  Target target = lowerTarget(l, expr);
  if (target.key)
    deleteItem(l, target.base, target.key);
  else if (target.base || !ownVariable(l, expr->name)->value)
    failUnsupported(l, "this 'del'");
  else
    store(l, target, NULL);
}

//===--- Statements -------------------------------------------------------===//

// A run-time value, as in a heuristic, may decide an exit but not a `while`.
static void runLoop(Lowering *l, const Stmt *stmt) {
  Frame *frame = l->frame;
  Loop loop = {.isUnrolled = true}, *outer = frame->loop;
  bool isFor = stmt->kind == StmtFor;
  Cursor cursor =
      isFor ? cursorOver(l, lowerExpr(l, stmt->control.subject)) : (Cursor){0};
  frame->loop = &loop;
  while (frame->stops.value != &trueValue) {
    l->position = stmt->position;
    const Value *item =
        isFor ? nextItem(l, &cursor) : lowerCondition(l, stmt->control.subject);
    if (isFor ? !item : !expectConstantBool(l, item, "the condition"))
      break;
    if (isFor)
      assignInHost(l, stmt->control.target, item);
    lowerStatements(l, stmt->control.body, EndsNothing);
    setVariable(l, &frame->skips, frame->stops.value);
  }
  frame->loop = outer;
  bool hasElse = stmt->control.otherwise.count &&
                 !expectConstantBool(l, frame->stops.value, "leaving the loop");
  // Of the exits, only a return reaches past the loop.
  setVariable(l, &frame->skips, frame->returned.value);
  setVariable(l, &frame->stops, frame->returned.value);
  if (hasElse)
    lowerStatements(l, stmt->control.otherwise, EndsNothing);
}

static void runAssert(Lowering *l, const Stmt *stmt) {
  if (l->host->isImporting || l->host->guards) {
    if (lowerCondition(l, stmt->assertion.condition) != &falseValue)
      return;
    if (stmt->assertion.message)
      valueOrUnknown(l, stmt->assertion.message);
    raiseError(l, "AssertionError", "this assert fails");
  }
}

// Returns false, having done nothing, if the statement has its usual meaning.
static bool runOwnStatement(Lowering *l, const Stmt *stmt) {
  if (stmt->sideTargets.count && stmt->kind != StmtWith &&
      stmt->kind != StmtDelete)
    failUnsupported(l, stmt->construct ? stmt->construct : "':='");
  switch (stmt->kind) {
  case StmtAssign:
    skipAnnotation(l, stmt->assign.annotation);
    return !stmt->assign.value;
  case StmtUpdate:
    runUpdate(l, stmt);
    return true;
  case StmtDelete:
    if (stmt->sideTargets.count > 1)
      failUnsupported(l, "':='");
    runDelete(l, stmt->sideTargets.at[0]);
    return true;
  case StmtIf:
    if (l->host->isImporting)
      runPythonIf(l, stmt);
    return l->host->isImporting;
  case StmtFor:
  case StmtWhile:
    runLoop(l, stmt);
    return true;
  case StmtTry:
    runPythonTry(l, stmt);
    return true;
  case StmtWith:
    runPythonWith(l, stmt);
    return true;
  case StmtDef:
  case StmtClass:
    runDefinition(l, stmt);
    return true;
  case StmtAssert:
    runAssert(l, stmt);
    return true;
  case StmtRaise:
    runPythonRaise(l, stmt);
  case StmtImport:
    runImport(l, stmt);
    return true;
  default:
    return stmt->kind == StmtGlobal || stmt->kind == StmtNonlocal;
  }
}

void runHostStatement(Lowering *l, const Stmt *stmt) {
  l->position = stmt->position;
  if (!runOwnStatement(l, stmt))
    lowerSharedStatement(l, stmt, (Stmts){0}, EndsNothing);
}

static void lowerDeviceAssert(Lowering *l, const Stmt *stmt) {
  const Value *holds = lowerExpr(l, stmt->assertion.condition);
  const Expr *message = stmt->assertion.message;
  const Value *text = message ? lowerExpr(l, message) : &noneValue;
  callBuiltin(
      l, "device_assert",
      ITEMS(holds, text->kind == ValueString ? text : textValue(l, "")));
}

bool lowerPythonStatement(Lowering *l, const Stmt *stmt) {
  if (l->frame->isHost && l->host->isImporting)
    importStatement(l, stmt);
  else if (l->frame->isHost)
    return runOwnStatement(l, stmt);
  else if (stmt->kind == StmtRaise)
    runPythonRaise(l, stmt);
  else if (stmt->kind == StmtImport)
    runImport(l, stmt);
  else if (stmt->kind != StmtAssert)
    return false;
  else if (!l->skipsAsserts)
    lowerDeviceAssert(l, stmt);
  return true;
}
