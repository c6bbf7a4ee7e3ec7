// Names.c: Python's scopes, and what a kernel sees of the host's values.
#include "Python.h"

#include <string.h>

bool isAmong(const char *name, const char *list) {
  size_t length = strlen(name);
  for (const char *at = list; length && (at = strstr(at, name)); at++)
    if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' '))
      return true;
  return false;
}

bool isDunder(const char *name) {
  size_t length = strlen(name);
  return length > 4 && !strncmp(name, "__", 2) &&
         !strcmp(name + length - 2, "__");
}

//===--- The names that statements bind -----------------------------------===//

void collectTargets(const Expr *target, Map *names) {
  if (target->kind == ExprName)
    mapSet(names, target->name, target);
  else if (target->kind == ExprStarred)
    collectTargets(target->unary.operand, names);
  else if (target->kind == ExprTuple)
    FOR_EACH (item, target->items)
      collectTargets(*item, names);
}

static void collectDeclarations(Lowering *l, Stmts list, Declarations *found) {
  FOR_EACH (item, list) {
    const Stmt *stmt = *item;
    FOR_EACH (target, stmt->sideTargets)
      collectTargets(*target, &found->locals);
    if (stmt->kind == StmtAssign)
      FOR_EACH (target, stmt->assign.targets)
        collectTargets(*target, &found->locals);
    if (stmt->kind == StmtUpdate)
      collectTargets(stmt->update.target, &found->locals);
    if (stmt->kind == StmtFor)
      collectTargets(stmt->control.target, &found->locals);
    if (stmt->kind == StmtDef || stmt->kind == StmtClass)
      mapSet(&found->locals, stmt->function->name, stmt);
    if (stmt->kind == StmtImport)
      FOR_EACH (import, stmt->imports)
        if (import->name)
          mapSet(&found->locals, import->name, stmt);
    if (stmt->kind == StmtGlobal || stmt->kind == StmtNonlocal)
      VEC_PUSH(l->arena, found->outer, stmt);
    for (int i = 0; i < blockCount(stmt); i++)
      collectDeclarations(l, stmt->control.blocks[i], found);
  }
}

Declarations *declarationsOf(Lowering *l, const Function *function) {
  Declarations *found = mapGet(&l->host->declarations, function);
  if (found)
    return found;
  found = ARENA_NEW(l->arena, Declarations);
  found->locals.arena = l->arena;
  FOR_EACH (parameter, function->parameters)
    mapSet(&found->locals, parameter->name, parameter);
  collectDeclarations(l, function->body, found);
  FOR_EACH (stmt, found->outer)
    FOR_EACH (name, (*stmt)->parts)
      mapSet(&found->locals, (*name)->name, NULL);
  mapSet(&l->host->declarations, function, found);
  return found;
}

bool bindsName(Lowering *l, Stmts list, Name name) {
  Declarations found = {{l->arena}};
  spend(l, list.count / 4);
  collectDeclarations(l, list, &found);
  return mapGet(&found.locals, name);
}

//===--- Frames -----------------------------------------------------------===//

Frame *moduleFrame(Frame *frame) {
  while (frame->enclosing)
    frame = frame->enclosing;
  return frame;
}

Variable *outerVariable(Lowering *l, Frame *frame, Name name) {
  while (frame->enclosing && !mapGet(&frame->byName, name) &&
         !(frame->bindsLocals &&
           mapGet(&declarationsOf(l, frame->function)->locals, name)))
    frame = frame->enclosing;
  return variableIn(l, frame, name);
}

void capture(Frame *frame) {
  for (; frame; frame = frame->enclosing)
    frame->isCaptured = true;
}

Frame *openFrame(Lowering *l, Frame *enclosing, const Function *function) {
  const Frame *caller = l->frame;
  // A closure may outlive the call, so the frame is not on the stack.
  Frame *frame = ARENA_NEW(l->arena, Frame);
  spend(l, 4);
  startFrame(l, frame, function);
  frame->enclosing =
      enclosing && enclosing->isClass ? enclosing->enclosing : enclosing;
  frame->scope = enclosing ? enclosing->scope : NULL;
  frame->birth = ++l->host->clock;
  frame->isHost = caller->isHost;
  frame->inlineDepth = caller->inlineDepth;
  frame->callSite = caller->callSite;
  return frame;
}

//===--- Looking up -------------------------------------------------------===//

// What -D gives for the name, unless that is what is being evaluated.
static const Value *definitionOf(Lowering *l, Name name) {
  const Definition *definition = mapGet(&l->definitionsByName, name);
  return definition && definition != l->definition ? definedValue(l, name, NULL)
                                                   : NULL;
}

// Only a `try`, or another meaning of the name, makes it matter whether a
// variable is bound: otherwise Python would stop.
static const Value *readVariable(Lowering *l, Variable *variable,
                                 bool hasFallback) {
  const Value *defined = variable->frame->takesDefinitions
                             ? definitionOf(l, variable->name)
                             : NULL;
  noteImportsRead(l, variable);
  l->hasReadTuned |= variable->isTuned;
  if (!defined && variable->mayBeUnbound && (hasFallback || l->host->guards))
    fail(l, "only running Python can tell whether '%s' is set", variable->name);
  return defined ? defined : variable->value;
}

static const Value *starredMember(Lowering *l, const Scope *scope, Name name) {
  const Value *member = NULL;
  for (intptr_t i = scope->stars.count - 1; i >= 0 && !member; i--)
    member = namespaceMember(l, scope->stars.at[i], name);
  return member;
}

const Value *boundIn(Lowering *l, const Scope *scope, Name name) {
  Variable *variable =
      scope->names ? mapGet(&scope->names->byName, name) : NULL;
  return variable && variable->value ? readVariable(l, variable, scope->class)
                                     : starredMember(l, scope, name);
}

const Value *pythonBuiltin(Lowering *l, Name name) {
  const Value *value = boundIn(l, l->host->builtins, name);
  return value ? value : libraryMember(l, l->host->builtins, name);
}

// Options such as the grid may use these, whatever the file imports.
static const Value *optionName(Lowering *l, Name name) {
  if (isAmong(name, "triton math"))
    return libraryModule(l, name);
  if (!strcmp(name, "tl"))
    return libraryModule(l, "triton.language");
  return isAmong(name, "cdiv next_power_of_2")
             ? builtinValue(l, findBuiltin(name), NULL)
             : NULL;
}

// The meaning of a name that no frame binds, or null.
static const Value *fallbackFor(Lowering *l, const Scope *module, Name name) {
  const Value *value = module ? starredMember(l, module, name) : NULL;
  // A module that may have any name may have these, as NumPy does.
  if (!value && l->host->isImporting && module && module->kind == ScopeSource &&
      module->names &&
      isAmong(name, "abs all any divmod max min pow round sum"))
    value = module->names->mayHideBuiltins ? module->names->missing : NULL;
  value = value ? value : pythonBuiltin(l, name);
  value = value || !l->definition ? value : optionName(l, name);
  value = value ? value : definitionOf(l, name);
  return value || !module || !module->names ? value : module->names->missing;
}

// On the host, a function's own name hides an outer one from the start.
static bool isUnsetLocal(Lowering *l, const Frame *frame, Name name) {
  if (!frame->isHost || !frame->bindsLocals || frame->takesDefinitions)
    return false;
  return mapGet(&declarationsOf(l, frame->function)->locals, name);
}

// As in Triton, a local that has gone out of scope uncovers a global.
const Value *lookUpInPython(Lowering *l, Name name) {
  const Scope *module = l->frame->scope;
  const Value *hidden = NULL;
  for (const Frame *frame = l->frame;
       frame && !(hidden && !hidden->isOutOfScope); frame = frame->enclosing) {
    Variable *variable = mapGet(&frame->byName, name);
    if (!variable || !variable->value) {
      if (isUnsetLocal(l, frame, name))
        fail(l, "the local '%s' has no value yet", name);
      continue;
    }
    if (variable->value->kind != ValueUndefined)
      return readVariable(l, variable,
                          variable->mayBeUnbound &&
                              (frame->isClass || pythonBuiltin(l, name)));
    hidden = variable->value;
  }
  const Value *value =
      !hidden || hidden->isOutOfScope ? fallbackFor(l, module, name) : NULL;
  if (value)
    return value;
  if (hidden)
    fail(l, "'%s' %s", name, hidden->string);
  l->host->unboundReads++;
  Suggestion suggestion = {name};
  if (!l->host->isImporting)
    FOR_EACH (other, l->frame->variables)
      if ((*other)->value)
        suggest(&suggestion, (*other)->name);
  fail(l, "unknown name '%s'%s", name, suggestionText(l, &suggestion));
}

//===--- From the host to a kernel ----------------------------------------===//

// Only an import can tell a constant from its tl.constexpr.
const Value *constexprValue(Lowering *l, const Value *value) {
  if (!l->host->isImporting || value->kind == ValueConstexpr)
    return value;
  return copyValue(l, &(Value){ValueConstexpr, .object = newObject(l, false),
                               .inner = value});
}

static const Value *frozenItems(Lowering *l, const Value *value) {
  Value *copy =
      copyValue(l, value->kind == ValueIterator ? &(Value){ValueTuple} : value);
  Items items = value->kind == ValueIterator ? iterate(l, value)
                : value->kind == ValueDict   ? entriesOf(l, value)
                                             : value->items;
  copy->items = (Items){0};
  copy->weight = items.count;
  copy->holdsObjects = false;
  copy->object = NULL;
  if (value->object && value->object->type) {
    copy->object = newObject(l, false);
    copy->object->type = value->object->type;
  }
  FOR_EACH (item, items) {
    const Value *part = frozen(l, *item);
    VEC_PUSH(l->arena, copy->items, part);
    copy->weight += hasItems(part) ? part->weight : 0;
    if (copy->weight > MaxHostItems)
      fail(l, "a constant holds at most %d items, nested ones included",
           MaxHostItems);
  }
  spend(l, items.count);
  return copy;
}

const Value *frozen(Lowering *l, const Value *value) {
  if (!needsFreezing(value))
    return value;
  Host *host = l->host;
  bool isFixed = !host->isImporting && value->object &&
                 value->object->birth <= host->importedAt;
  const Value *copy = isFixed ? mapGet(&host->frozen, value) : NULL;
  if (copy)
    return copy;
  deepen(l);
  copy = value->kind == ValueConstexpr ? frozen(l, value->inner)
                                       : frozenItems(l, value);
  l->depth--;
  if (isFixed)
    mapSet(&host->frozen, value, copy);
  return copy;
}

// The name that -D could set in place of a part of it, or null.
static Name nameWithin(const Expr *expr) {
  while (expr->kind == ExprSubscript)
    expr = expr->subscript.base;
  return expr->kind == ExprName        ? expr->name
         : expr->kind == ExprAttribute ? expr->attribute.name
                                       : NULL;
}

const Value *admitResult(Lowering *l, const Expr *expr, const Value *value) {
  if (!l->frame->isHost)
    value = frozen(l, value);
  else if (!l->host->isImporting)
    value = unwrapped(value);
  else if (value->kind >= ValueBlockPointer && value->kind != ValueUnknown)
    fail(l, "only a kernel can compute %s", describe(l, value));
  return value->kind == ValueUnknown ? expectKnown(l, nameWithin(expr), value)
                                     : value;
}
