// HostCode.c: the Python that builds constants and lists of configurations.
//
// Values never change, so `items.append(x)` and `table[key] = x` bind the name
// anew. Another name for the same list does not see that.
#include "Python.h"

#include <string.h>

Items iterate(Lowering *l, const Value *value) {
  Items items = {0}, parts = hasItems(value) ? value->items : items;
  if (value->kind == ValueTuple)
    return parts;
  if (value->kind == ValueDict || value->kind == ValueRecord) {
    for (intptr_t i = value->kind == ValueRecord; i < parts.count; i += 2)
      VEC_PUSH(l->arena, items, parts.at[i]);
    return items;
  }
  if ((value->kind != ValueRange && value->kind != ValueStaticRange) ||
      !isConstant(value))
    fail(l,
         "expected a tuple, a dictionary or a range of constants, but got %s",
         describe(l, value));
  int64_t i = parts.at[0]->integer, stop = parts.at[1]->integer,
          step = parts.at[2]->integer;
  for (bool wraps = false; !wraps && (step > 0 ? i < stop : i > stop);
       wraps = __builtin_add_overflow(i, step, &i))
    VEC_PUSH(l->arena, items, intLiteral(l, i));
  return items;
}

Items reversedItems(Lowering *l, Items items) {
  Items reversed = {0};
  for (intptr_t i = items.count - 1; i >= 0; i--)
    VEC_PUSH(l->arena, reversed, items.at[i]);
  return reversed;
}

//===--- Dictionaries -----------------------------------------------------===//

Items entriesOf(Lowering *l, const Value *dict) {
  if (dict->kind != ValueDict)
    fail(l, "expected a dictionary, but got %s", describe(l, dict));
  return dict->items;
}

static bool isSameKey(const Value *a, const Value *b) {
  if (a->kind == ValueLiteral && b->kind == ValueLiteral &&
      a->element != b->element)
    return literalAsFloat(a) == literalAsFloat(b);
  if (a->kind != ValueTuple || b->kind != ValueTuple)
    return isIdentical(a, b);
  bool same = a->items.count == b->items.count;
  for (intptr_t i = 0; same && i < a->items.count; i++)
    same = isSameKey(a->items.at[i], b->items.at[i]);
  return same;
}

static const Value **findEntry(Items entries, const Value *key) {
  for (intptr_t i = 0; i < entries.count; i += 2)
    if (isSameKey(entries.at[i], key))
      return &entries.at[i + 1];
  return NULL;
}

const Value *entryIn(const Value *dict, const Value *key) {
  const Value **entry = findEntry(dict->items, key);
  return entry ? *entry : NULL;
}

const Value *expectEntry(Lowering *l, const Value *dict, const Value *key) {
  spend(l, dict->items.count / 16);
  const Value *value = entryIn(dict, key);
  if (!value)
    fail(l, "the dictionary has no entry for %s", describe(l, key));
  return value;
}

void setEntry(Lowering *l, Items *entries, const Value *key,
              const Value *value) {
  if (!isConstant(key))
    fail(l, "a key must be known at compile time, but got %s",
         describe(l, key));
  spend(l, entries->count / 16);
  const Value **entry = findEntry(*entries, key);
  if (entry)
    *entry = value;
  else
    appendItems(l, entries, ITEMS(key, value));
}

static void setEntries(Lowering *l, Items *entries, Items more) {
  for (intptr_t i = 0; i < more.count; i += 2)
    setEntry(l, entries, more.at[i], more.at[i + 1]);
}

static const Value *withEntries(Lowering *l, const Value *dict, Items more) {
  Items entries = {0};
  appendItems(l, &entries, entriesOf(l, dict));
  setEntries(l, &entries, more);
  return compoundValue(l, ValueDict, entries);
}

static const Value *lowerDict(Lowering *l, Exprs exprs) {
  Items entries = {0};
  for (intptr_t i = 0; i < exprs.count; i += 2) {
    const Value *key = exprs.at[i] ? lowerExpr(l, exprs.at[i]) : NULL;
    const Value *value = lowerExpr(l, exprs.at[i + 1]);
    setEntries(l, &entries, key ? ITEMS(key, value) : entriesOf(l, value));
  }
  return compoundValue(l, ValueDict, entries);
}

//===--- Expressions ------------------------------------------------------===//

static bool passesConditions(Lowering *l, const Generator *generator) {
  FOR_EACH (condition, generator->conditions)
    if (!expectConstantBool(l, lowerCondition(l, *condition),
                            "the condition of a comprehension"))
      return false;
  return true;
}

static void generate(Lowering *l, const Expr *expr, intptr_t level,
                     Items *items) {
  if (level == expr->comprehension.generators.count) {
    const Value *key =
        expr->comprehension.key ? lowerExpr(l, expr->comprehension.key) : NULL;
    const Value *element = lowerExpr(l, expr->comprehension.element);
    if (key)
      setEntry(l, items, key, element);
    else
      VEC_PUSH(l->arena, *items, element);
    return;
  }
  const Generator *generator = &expr->comprehension.generators.at[level];
  Items subjects = iterate(l, lowerExpr(l, generator->subject));
  deepen(l);
  FOR_EACH (subject, subjects) {
    assignTo(l, generator->target, *subject);
    if (passesConditions(l, generator))
      generate(l, expr, level + 1, items);
  }
  l->depth--;
}

static const Value *lowerComprehension(Lowering *l, const Expr *expr) {
  Items items = {0};
  intptr_t mark = l->trail.count;
  generate(l, expr, 0, &items);
  undoSince(l, mark);
  return compoundValue(l, expr->comprehension.key ? ValueDict : ValueTuple,
                       items);
}

// A function made inside another sees its variables as they are now.
static const Value *closure(Lowering *l, const Function *function) {
  Items captured = {0};
  FOR_EACH (variable, l->frame->variables)
    if ((*variable)->value)
      appendItems(l, &captured,
                  ITEMS(stringValue(l, (*variable)->name), (*variable)->value));
  const Value *locals = copyValue(l, &(Value){ValueDict, .items = captured});
  return copyValue(l, &(Value){ValueHelper, .function = function,
                               .scope = l->frame->scope, .captured = locals});
}

const Value *lowerPythonExpr(Lowering *l, const Expr *expr) {
  switch (expr->kind) {
  case ExprDict:
    return lowerDict(l, expr->items);
  case ExprComprehension:
    return lowerComprehension(l, expr);
  case ExprLambda:
    return closure(l, expr->lambda);
  case ExprFormat:
    return lowerFormat(l, expr->string);
  default:
    failUnsupported(l, constructName(expr));
  }
}

//===--- Operators --------------------------------------------------------===//

static const Value *compareTuples(Lowering *l, Operator op, Items a, Items b) {
  for (intptr_t i = 0; i < a.count && i < b.count; i++)
    if (!expectConstantBool(l, binary(l, OperatorEqual, a.at[i], b.at[i]),
                            "a comparison of tuples"))
      return binary(l, op, a.at[i], b.at[i]);
  return binaryInt(l, op, intLiteral(l, a.count), b.count);
}

static const Value *repeatTuple(Lowering *l, const Value *tuple,
                                int64_t count) {
  Items items = {0};
  for (int64_t i = 0; i < count && tuple->items.count; i++)
    appendItems(l, &items, tuple->items);
  return compoundValue(l, ValueTuple, items);
}

static const Value *stringOperation(Lowering *l, Operator op, Name a, Name b) {
  spend(l, (int64_t)(strlen(a) + strlen(b)));
  if (op == OperatorAdd)
    return textValue(l, arenaFormat(l->arena, "%s%s", a, b));
  if (op == OperatorIn)
    return boolLiteral(strstr(b, a));
  return op >= OperatorLess && op <= OperatorGreaterEqual
             ? binaryInt(l, op, intLiteral(l, strcmp(a, b)), 0)
             : NULL;
}

const Value *pythonOperation(Lowering *l, Operator op, const Value *a,
                             const Value *b) {
  if (op == OperatorIs || op == OperatorIsNot) {
    if (isOpaque(a) != isOpaque(b))
      fail(l, "'is' cannot compare %s and %s", describe(l, a), describe(l, b));
    return boolLiteral(isIdentical(a, b) == (op == OperatorIs));
  }
  if (op == OperatorNotIn)
    return unary(l, OperatorNot, binary(l, OperatorIn, a, b));
  if (a->kind == ValueString && b->kind == ValueString)
    return stringOperation(l, op, a->string, b->string);
  if (op == OperatorIn && (b->kind == ValueDict || b->kind == ValueRange))
    return binary(l, op, a, compoundValue(l, ValueTuple, iterate(l, b)));
  if (op == OperatorBitOr && a->kind == ValueDict)
    return withEntries(l, a, entriesOf(l, b));
  if (op == OperatorMultiply && a->kind == ValueTuple && isIntLiteral(b))
    return repeatTuple(l, a, b->integer);
  if (op == OperatorMultiply && b->kind == ValueTuple && isIntLiteral(a))
    return repeatTuple(l, b, a->integer);
  if (op >= OperatorLess && op <= OperatorGreaterEqual &&
      a->kind == ValueTuple && b->kind == ValueTuple)
    return compareTuples(l, op, a->items, b->items);
  return NULL;
}

//===--- Statements -------------------------------------------------------===//

const Expr *changedInPlace(const Stmt *stmt) {
  return stmt->kind == StmtExpr ? changedByCall(stmt->value) : NULL;
}

static void changeInPlace(Lowering *l, const Expr *call) {
  const Expr *target = call->call.callee->attribute.base;
  Name method = call->call.callee->attribute.name;
  bool appends = !strcmp(method, "append"), updates = !strcmp(method, "update");
  if (!appends && !updates && strcmp(method, "extend") != 0)
    failUnsupported(l, arenaFormat(l->arena, "'%s'", method));
  const Value *old = lowerExpr(l, target);
  const Value **given = lowerArguments(l, call, method, "value");
  Items more = appends   ? (Items){given, 1}
               : updates ? entriesOf(l, *given)
                         : iterate(l, *given);
  assignTo(l, target,
           updates ? withEntries(l, old, more)
                   : binary(l, OperatorAdd, old,
                            compoundValue(l, ValueTuple, more)));
}

void assignItem(Lowering *l, const Expr *target, const Value *value) {
  if (target->kind != ExprSubscript)
    failUnsupported(l, "an assignment to an attribute");
  const Value *dict = lowerExpr(l, target->subscript.base);
  assignTo(l, target->subscript.base,
           withEntries(l, dict,
                       ITEMS(lowerExpr(l, target->subscript.index), value)));
}

static void lowerBody(Lowering *l, void *stmt) {
  lowerStatements(l, ((const Stmt *)stmt)->control.body, EndsNothing);
}

typedef enum { Misses, MayCatch, Catches } Catch;

static Catch catches(const Expr *type, const char *exception) {
  static const char *const bases[][2] = {
      {"ModuleNotFoundError", "ImportError"},
      {"ZeroDivisionError", "ArithmeticError"}};
  if (!type || isNameExpr(type, "Exception") ||
      isNameExpr(type, "BaseException"))
    return Catches;
  if (type->kind == ExprTuple) {
    Catch best = Misses;
    FOR_EACH (item, type->items)
      best = (Catch)maxInt(best, catches(*item, exception));
    return best;
  }
  // Any other name might be one for a tuple of classes.
  if (!*exception || type->kind != ExprName || !strstr(type->name, "Error"))
    return MayCatch;
  for (int i = 0; i < COUNT_OF(bases); i++)
    if (!strcmp(exception, bases[i][0]) && isNameExpr(type, bases[i][1]))
      return Catches;
  return isNameExpr(type, exception) ? Catches : Misses;
}

Stmts handlerOf(Lowering *l, const Stmt *tried, Failure failure) {
  for (Stmts rest = tried->control.otherwise;
       failure.exception && rest.count;) {
    const Stmt *handler = rest.at[0];
    rest = handler->control.otherwise;
    Catch verdict = catches(handler->control.subject, failure.exception);
    if (verdict == MayCatch && rest.count)
      fail(l,
           "only running Python can tell whether the 'except' of line %d "
           "catches this: %s",
           handler->position.line, failure.message);
    if (verdict != Misses)
      return handler->control.body;
  }
  failAgain(l, failure);
}

static void lowerTry(Lowering *l, const Stmt *stmt) {
  Failure failure = attempt(l, lowerBody, (void *)stmt);
  if (failure.message)
    lowerStatements(l, handlerOf(l, stmt, failure), EndsNothing);
}

static bool lowerHostStatement(Lowering *l, const Stmt *stmt) {
  if (changedInPlace(stmt))
    changeInPlace(l, stmt->value);
  else if (stmt->kind == StmtTry)
    lowerTry(l, stmt);
  else if (stmt->kind == StmtWith)
    lowerStatements(l, stmt->control.body, EndsNothing);
  else if (stmt->kind == StmtDef)
    setVariable(l, variableNamed(l, stmt->function->name),
                closure(l, stmt->function));
  else
    return false;
  return true;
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
  switch (stmt->kind) {
  case StmtAssert:
    if (!l->frame->isHost && !l->skipsAsserts)
      lowerDeviceAssert(l, stmt);
    return true;
  case StmtRaise:
    raiseError(l, "", "the code reaches this 'raise'");
  case StmtImport:
    FOR_EACH (import, stmt->imports)
      if (import->name)
        setVariable(l, variableNamed(l, import->name),
                    importedValue(l, l->frame->scope, import));
    return true;
  default:
    return l->frame->isHost && lowerHostStatement(l, stmt);
  }
}
