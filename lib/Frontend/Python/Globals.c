// Globals.c: what a name means in a Python scope that is never run.
//
// The statements are searched backwards for one that binds the name. Of an `if`
// only the arm that its condition picks counts. Where Python would have to run
// to decide that, the arms must agree.
#include "Python.h"

#include <string.h>

const Scope *newScope(Lowering *l, Scope scope) {
  scope.resolved = ARENA_NEW(l->arena, Map);
  scope.resolved->arena = l->arena;
  return memcpy(ARENA_NEW(l->arena, Scope), &scope, sizeof(scope));
}

Name decoratorName(const Expr *decorator) {
  if (decorator->kind == ExprCall)
    decorator = decorator->call.callee;
  return decorator->kind == ExprName        ? decorator->name
         : decorator->kind == ExprAttribute ? decorator->attribute.name
                                            : "";
}

bool hasDecorator(const Function *function, const char *name) {
  FOR_EACH (decorator, function->decorators)
    if (!strcmp(decoratorName(*decorator), name))
      return true;
  return false;
}

static bool isTargetOf(const Expr *target, Name name) {
  if (target->kind == ExprSubscript)
    return isTargetOf(target->subscript.base, name);
  if (target->kind == ExprStarred)
    return isTargetOf(target->unary.operand, name);
  if (target->kind == ExprTuple)
    FOR_EACH (item, target->items)
      if (isTargetOf(*item, name))
        return true;
  return target->kind == ExprName && target->name == name;
}

static bool hasBlocks(const Stmt *stmt) {
  StmtKind kind = stmt->kind;
  return kind == StmtIf || kind == StmtFor || kind == StmtWhile ||
         kind == StmtTry || kind == StmtExcept || kind == StmtWith ||
         kind == StmtMatch;
}

static void collectGlobals(Lowering *l, Stmts list, Stmts *found) {
  FOR_EACH (item, list) {
    Stmt *stmt = *item;
    if (stmt->kind == StmtGlobal)
      VEC_PUSH(l->arena, *found, stmt);
    if (stmt->kind == StmtDef || stmt->kind == StmtClass)
      collectGlobals(l, stmt->function->body, found);
    if (hasBlocks(stmt)) {
      collectGlobals(l, stmt->control.body, found);
      collectGlobals(l, stmt->control.otherwise, found);
    }
  }
}

Stmts globalStatements(Lowering *l, Stmts list) {
  Stmts found = {0};
  collectGlobals(l, list, &found);
  return found;
}

static bool isAmongTargets(Exprs targets, Name name) {
  FOR_EACH (target, targets)
    if (isTargetOf(*target, name))
      return true;
  return false;
}

static bool mayBind(Lowering *l, const Stmt *stmt, Name name) {
  if (isAmongTargets(stmt->sideTargets, name) ||
      (stmt->kind == StmtFor && isTargetOf(stmt->control.target, name)))
    return true;
  switch (stmt->kind) {
  case StmtAssign:
    return stmt->assign.value && isAmongTargets(stmt->assign.targets, name);
  case StmtUpdate:
    return isTargetOf(stmt->update.target, name);
  case StmtDef:
  case StmtClass:
    return stmt->function->name == name;
  case StmtImport:
    FOR_EACH (import, stmt->imports)
      if (!import->name || import->name == name)
        return true;
    return false;
  default:
    return hasBlocks(stmt)
               ? bindsName(l, stmt->control.body, name) ||
                     bindsName(l, stmt->control.otherwise, name)
               : changedInPlace(stmt) && isTargetOf(changedInPlace(stmt), name);
  }
}

bool bindsName(Lowering *l, Stmts list, Name name) {
  spend(l, list.count / 16);
  FOR_EACH (stmt, list)
    if (mayBind(l, *stmt, name))
      return true;
  return false;
}

static bool isBefore(Position a, Position b) {
  return a.line < b.line || (a.line == b.line && a.column < b.column);
}

static Position lastPosition(const Stmt *stmt) {
  if (!hasBlocks(stmt))
    return stmt->position;
  Position last = stmt->position;
  const Stmts blocks[] = {stmt->control.body, stmt->control.otherwise};
  for (int i = 0; i < 2; i++) {
    Position end = blocks[i].count
                       ? lastPosition(blocks[i].at[blocks[i].count - 1])
                       : last;
    last = isBefore(last, end) ? end : last;
  }
  return last;
}

// What to put back after evaluating host code.
typedef struct {
  Frame *frame;
  Position position;
  const Definition *definition;
  intptr_t mark;
} Outside;

static Outside enterScope(Lowering *l, Frame *frame, const Scope *scope,
                          Position horizon) {
  Outside outside = {l->frame, l->position, l->definition, l->trail.count};
  deepen(l);
  spend(l, 8);
  startFrame(l, frame, NULL);
  frame->scope = scope;
  frame->horizon = l->position = horizon;
  frame->isHost = true;
  l->definition = NULL;
  return outside;
}

static void leaveScope(Lowering *l, Outside outside) {
  l->depth--;
  l->frame = outside.frame;
  l->position = outside.position;
  l->definition = outside.definition;
  l->trail.count = outside.mark;
}

void bindCaptured(Lowering *l, const Value *captured) {
  for (intptr_t i = 0; captured && i < captured->items.count; i += 2)
    variableNamed(l, captured->items.at[i]->string)->value =
        captured->items.at[i + 1];
}

const Value *lowerInScope(Lowering *l, const Scope *scope, Position horizon,
                          const Value *captured, const Expr *expr) {
  Frame frame;
  Outside outside = enterScope(l, &frame, scope, horizon);
  bindCaptured(l, captured);
  const Value *value = lowerExpr(l, expr);
  leaveScope(l, outside);
  return value;
}

// Runs one statement, once, in a frame of its own.
static const Value *boundByRunning(Lowering *l, const Scope *scope, Stmt *stmt,
                                   Name name) {
  const Value *member = automaticMember(l, scope, stmt);
  if (member)
    return member;
  Frame *frame = mapGet(&l->bindings, stmt);
  if (!frame) {
    frame = ARENA_NEW(l->arena, Frame);
    Outside outside = enterScope(l, frame, scope, stmt->position);
    lowerStatements(l, (Stmts){&stmt, 1}, EndsNothing);
    leaveScope(l, outside);
    mapSet(&l->bindings, stmt, frame);
  }
  return valueIn(frame, name);
}

static const Value *boundByImport(Lowering *l, const Scope *scope,
                                  const Stmt *stmt, Name name) {
  Frame frame;
  Outside outside = enterScope(l, &frame, scope, stmt->position);
  const Value *value = NULL;
  FOR_EACH (import, stmt->imports) {
    if (import->name == name) {
      value = importedValue(l, scope, import);
    } else if (!import->name) {
      value = namespaceMember(l, importModule(l, scope, import->module), name);
      value = value && isOpaque(value) ? NULL : value;
    }
  }
  leaveScope(l, outside);
  return value;
}

// One search, and its outcome.
typedef struct {
  const Scope *scope;
  Name name;
  Position horizon; // Line 0 for the end of the scope.
  Stmts list;
  const Stmt *stmt;
  const Value *value;
} Search;

static const Value *searchList(Lowering *l, Search search, Stmts list);
static const Value *boundBefore(Lowering *l, const Scope *scope,
                                Position horizon, Name name);

static void searchArm(Lowering *l, void *data) {
  Search *search = data;
  search->value = searchList(l, *search, search->list);
  if (!search->value)
    search->value =
        boundBefore(l, search->scope, search->stmt->position, search->name);
}

static void decideCondition(Lowering *l, void *data) {
  Search *search = data;
  Frame frame;
  Outside outside =
      enterScope(l, &frame, search->scope, search->stmt->position);
  search->value = lowerCondition(l, search->stmt->control.subject);
  leaveScope(l, outside);
}

static _Noreturn void failUndecided(Lowering *l, Search search, Failure why) {
  Frame frame;
  enterScope(l, &frame, search.scope, search.stmt->position);
  fail(l,
       "'%s' depends on this condition, which cannot be decided (%s); set the "
       "name or its inputs with -D",
       search.name, why.message);
}

static const Value *searchIf(Lowering *l, Search search) {
  const Stmt *stmt = search.stmt;
  Failure why = attempt(l, decideCondition, &search);
  if (!why.message)
    return searchList(l, search,
                      search.value == &trueValue ? stmt->control.body
                                                 : stmt->control.otherwise);
  const Value *values[2];
  for (int i = 0; i < 2; i++) {
    search.list = i ? stmt->control.otherwise : stmt->control.body;
    Failure failure = attempt(l, searchArm, &search);
    if (failure.message && !failure.exception)
      failUndecided(l, search, why);
    // An arm that gives nothing usable cannot be the one that the kernel needs.
    values[i] = failure.message || !search.value || isOpaque(search.value)
                    ? NULL
                    : search.value;
  }
  if (values[0] && values[1] && !isIdentical(values[0], values[1]))
    failUndecided(l, search, why);
  return values[0] ? values[0] : values[1];
}

// A module that is neither modelled nor found is taken not to be installed.
// Leaves `horizon` at the import that fails, if one does.
static void tryBody(Lowering *l, void *data) {
  Search *search = data;
  Frame frame;
  Outside outside =
      enterScope(l, &frame, search->scope, search->stmt->position);
  FOR_EACH (stmt, search->stmt->control.body)
    for (intptr_t i = 0;
         (*stmt)->kind == StmtImport && i < (*stmt)->imports.count; i++) {
      const Import *import = &(*stmt)->imports.at[i];
      search->horizon = (*stmt)->position;
      if (isOpaque(importModule(l, search->scope, import->module)))
        raiseError(l, "ModuleNotFoundError", "there is no module '%s'",
                   import->module);
      if (import->name && libraryModule(l, import->module))
        importedValue(l, search->scope, import);
    }
  leaveScope(l, outside);
  search->horizon = (Position){0};
  search->value = searchList(l, *search, search->stmt->control.body);
}

static bool isTritonsOwn(const Value *value) {
  return value && (value->kind == ValueBuiltin ||
                   (value->kind == ValueNamespace && value->source &&
                    value->source->kind >= ScopeLanguage));
}

static const Value *searchTry(Lowering *l, Search search) {
  const Stmt *stmt = search.stmt;
  Search tried = search;
  Failure failure = attempt(l, tryBody, &tried);
  if (!failure.message)
    return tried.value;
  // Where the body cannot be followed, a fallback to Triton's own will do.
  const Value *value = searchList(
      l, search,
      failure.exception ? handlerOf(l, stmt, failure)
                        : stmt->control.otherwise.at[0]->control.body);
  if (!failure.exception && !isTritonsOwn(value))
    failAgain(l, failure);
  if (!value && tried.horizon.line)
    value = searchList(l, tried, stmt->control.body);
  if (!value)
    value = boundBefore(l, search.scope, stmt->position, search.name);
  // If nothing else binds it, the kernel needs the body to have run.
  return value ? value : searchList(l, search, stmt->control.body);
}

static const Value *classValue(Lowering *l, const Scope *scope,
                               const Stmt *stmt) {
  const Value *value = mapGet(&l->bindings, stmt);
  if (!value) {
    Name name = internName(l->names, arenaFormat(l->arena, "%s.%s", scope->name,
                                                 stmt->function->name));
    value =
        namespaceValue(l, name,
                       newScope(l, (Scope){scope->kind, name, scope->fileName,
                                           stmt->function->body, scope,
                                           .declared = stmt->function}));
    mapSet(&l->bindings, stmt, value);
  }
  return value;
}

typedef struct {
  Search search;
  const Expr *decorator;
} Decoration;

static void decorate(Lowering *l, void *data) {
  Search *search = &((Decoration *)data)->search;
  Frame frame;
  Outside outside =
      enterScope(l, &frame, search->scope, search->stmt->position);
  const Value *result = callValue(
      l, lowerExpr(l, ((Decoration *)data)->decorator), ITEMS(search->value));
  if (result->kind == ValueBuiltin ||
      (result->kind == ValueHelper && hasDecorator(result->function, "jit")))
    search->value = result;
  leaveScope(l, outside);
}

// A decorator counts only if it swaps a jitted function for another, as those
// do that prefer libdevice's. Most only wrap it for the host.
static const Value *functionValue(Lowering *l, Search search) {
  const Function *function = search.stmt->function;
  search.value = copyValue(
      l, &(Value){ValueHelper, .function = function, .scope = search.scope});
  Decoration decoration = {search};
  for (intptr_t i = function->decorators.count - 1;
       i >= 0 && hasDecorator(function, "jit"); i--) {
    decoration.decorator = function->decorators.at[i];
    if (strcmp(decoratorName(decoration.decorator), "jit") != 0 &&
        decoration.decorator->kind != ExprCall)
      attempt(l, decorate, &decoration);
  }
  return decoration.search.value;
}

static bool encloses(const Stmt *stmt, Position place) {
  return place.line && hasBlocks(stmt) && isBefore(stmt->position, place) &&
         !isBefore(lastPosition(stmt), place);
}

static Stmts armAt(const Stmt *stmt, Position place) {
  Stmts other = stmt->control.otherwise;
  return other.count && place.line >= other.at[0]->position.line
             ? other
             : stmt->control.body;
}

static _Noreturn void failChanged(Lowering *l, const Scope *scope,
                                  const Stmt *stmt, Name name) {
  fail(l, "%s:%d changes '%s', which only running Python can follow",
       scope->fileName, stmt->position.line, name);
}

static const Value *searchStatement(Lowering *l, Search search, Stmt *stmt) {
  search.stmt = stmt;
  if (isAmongTargets(stmt->sideTargets, search.name))
    failChanged(l, search.scope, stmt, search.name);
  if (encloses(stmt, search.horizon))
    return searchList(l, search, armAt(stmt, search.horizon));
  search.horizon = (Position){0};
  // The kernel exists, so the arm that defines it has run.
  if (l->kernels.count && search.scope->fileName == l->file.scope->fileName &&
      encloses(stmt, (Position){l->kernels.at[0]->position.line}))
    return searchList(l, search, armAt(stmt, l->kernels.at[0]->position));
  switch (stmt->kind) {
  case StmtDef:
    return functionValue(l, search);
  case StmtClass:
    return classValue(l, search.scope, stmt);
  case StmtImport:
    return boundByImport(l, search.scope, stmt, search.name);
  case StmtIf:
    return searchIf(l, search);
  case StmtTry:
    return stmt->control.otherwise.count
               ? searchTry(l, search)
               : searchList(l, search, stmt->control.body);
  case StmtWith:
    return searchList(l, search, stmt->control.body);
  default:
    return boundByRunning(l, search.scope, stmt, search.name);
  }
}

static const Value *searchList(Lowering *l, Search search, Stmts list) {
  const Value *value = NULL;
  deepen(l);
  spend(l, list.count / 16);
  for (intptr_t i = list.count - 1; i >= 0 && !value; i--)
    if ((!search.horizon.line ||
         isBefore(list.at[i]->position, search.horizon)) &&
        mayBind(l, list.at[i], search.name))
      value = searchStatement(l, search, list.at[i]);
  l->depth--;
  return value;
}

static bool isAttributeOf(const Expr *target, Name name) {
  return target->kind == ExprAttribute &&
         isNameExpr(target->attribute.base, name);
}

// Objects never change here, so `name.field = ...` would silently be lost.
static void refuseChangedFields(Lowering *l, const Scope *scope, Stmts list,
                                Name name) {
  spend(l, list.count / 16);
  FOR_EACH (item, list) {
    const Stmt *stmt = *item;
    bool changes =
        stmt->kind == StmtUpdate && isAttributeOf(stmt->update.target, name);
    if (stmt->kind == StmtAssign)
      FOR_EACH (target, stmt->assign.targets)
        changes |= isAttributeOf(*target, name);
    if (changes)
      failChanged(l, scope, stmt, name);
    if (hasBlocks(stmt)) {
      refuseChangedFields(l, scope, stmt->control.body, name);
      refuseChangedFields(l, scope, stmt->control.otherwise, name);
    }
  }
}

static bool isParameterOf(const Scope *scope, Name name) {
  FOR_EACH (parameter, scope->parameters)
    if (parameter->name == name)
      return true;
  return false;
}

static const Value *boundBefore(Lowering *l, const Scope *scope,
                                Position horizon, Name name) {
  if (scope->kind == ScopeSource && mapGet(&l->definitionsByName, name) &&
      (isParameterOf(scope, name) || bindsName(l, scope->body, name)))
    return definedValue(l, name, NULL);
  spend(l, scope->globals.count / 16);
  FOR_EACH (stmt, scope->globals)
    if (isTargetOf((*stmt)->value, name))
      fail(l, "the function at %s:%d may change '%s'; set it with -D",
           scope->fileName, (*stmt)->position.line, name);
  const Value *value =
      searchList(l, (Search){scope, name, horizon}, scope->body);
  if (!value && isParameterOf(scope, name))
    fail(l,
         "'%s' is a parameter of the function round the kernel; set it with -D",
         name);
  if (value && (value->kind == ValueRecord ||
                (value->kind == ValueNamespace && value->source &&
                 value->source->declared)))
    refuseChangedFields(l, scope, scope->body, name);
  return value;
}

static void searchScope(Lowering *l, void *data) {
  Search *search = data;
  search->value = boundBefore(l, search->scope, (Position){0}, search->name);
}

// While a name is being searched for it is unbound, which ends import cycles.
const Value *boundIn(Lowering *l, const Scope *scope, Name name) {
  static const Value unbound = {ValueUndefined};
  Search search = {scope, name, .value = mapGet(scope->resolved, name)};
  if (search.value)
    return search.value == &unbound ? NULL : search.value;
  mapSet(scope->resolved, name, &unbound);
  Failure failure = attempt(l, searchScope, &search);
  if (failure.message || search.value)
    mapSet(scope->resolved, name, search.value);
  if (failure.message)
    failAgain(l, failure);
  return search.value;
}

// Options such as the grid may use these, whatever the file imports.
static const Value *optionName(Lowering *l, Name name) {
  bool isModule = !strcmp(name, "triton") || !strcmp(name, "math");
  if (isModule || !strcmp(name, "tl"))
    return libraryModule(l, isModule ? name : "triton.language");
  bool isFunction = !strcmp(name, "cdiv") || !strcmp(name, "next_power_of_2");
  return isFunction ? builtinValue(l, findBuiltin(name), NULL) : NULL;
}

static const Value *globalValue(Lowering *l, Name name) {
  const Value *value = NULL;
  Position horizon = l->frame->horizon;
  for (const Scope *scope = l->frame->scope; scope && !value;
       scope = scope->parent) {
    // A method does not see the names of its class.
    if (!(l->frame->function && scope->declared && scope->kind == ScopeSource))
      value = horizon.line ? boundBefore(l, scope, horizon, name)
                           : boundIn(l, scope, name);
    horizon = (Position){0};
  }
  if (value)
    return value;
  const Builtin *builtin = findIn(pythonBuiltins, name);
  if (builtin)
    return builtinValue(l, builtin, NULL);
  value = boundIn(l, libraryModule(l, "builtins")->source, name);
  // Source that is made from live functions has its globals at the end.
  if (!value && l->frame->horizon.line)
    value = boundIn(l, l->frame->scope, name);
  return value || !l->definition ? value : optionName(l, name);
}

// As in Triton, a local that has gone out of scope uncovers a global.
const Value *lookUpInPython(Lowering *l, Name name) {
  const Variable *variable = mapGet(&l->frame->byName, name);
  const Value *local = variable ? variable->value : NULL;
  if (local && local->kind != ValueUndefined) {
    l->hasReadTuned |= variable->isTuned;
    return local;
  }
  const Value *global =
      !local || local->isOutOfScope ? globalValue(l, name) : NULL;
  if (global)
    return global;
  if (local)
    fail(l, "'%s' %s", name, local->string);
  Suggestion suggestion = {name};
  FOR_EACH (other, l->frame->variables)
    if ((*other)->value)
      suggest(&suggestion, (*other)->name);
  fail(l, "unknown name '%s'%s", name, suggestionText(l, &suggestion));
}
