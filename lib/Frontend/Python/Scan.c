// Scan.c: finds what code that is not followed does with the names it mentions.
//
// A use counts as UseAny unless its syntax shows that it is less. A path such
// as `table["key"].field` is traced, so that reading it loses only what it
// gives.
#include "Reach.h"

#include <string.h>

//===--- Names ------------------------------------------------------------===//

static bool isDeclaredGlobal(const Declarations *declared, Name name) {
  FOR_EACH (stmt, declared->outer)
    FOR_EACH (part, (*stmt)->parts)
      if ((*stmt)->kind == StmtGlobal && (*part)->name == name)
        return true;
  return false;
}

NamePlace placeOfName(const Scan *s, Name name, bool isStore) {
  for (const Locals *at = s->locals; at; at = at->outer) {
    if (isDeclaredGlobal(at->declared, name))
      return (NamePlace){variableIn(s->l, moduleFrame(s->frame), name)};
    if (mapGet(&at->declared->locals, name) &&
        (!at->isClass || (isStore && at == s->locals)))
      return (NamePlace){.locals = (Locals *)at};
  }
  if (isStore && !s->locals)
    return (NamePlace){variableIn(s->l, s->frame, name)};
  Variable *variable = outerVariable(s->l, s->frame, name);
  // A class reads a global until it has bound the name itself.
  if (variable->frame->isClass && !isStore &&
      (!variable->value || variable->value->kind == ValueUnknown)) {
    if (variable->value)
      reach(s, variable->value, UseAny);
    variable = outerVariable(s->l, variable->frame->enclosing, name);
  }
  return (NamePlace){variable};
}

static Items resolveName(const Scan *s, Name name) {
  NamePlace place = placeOfName(s, name, false);
  Items found = {0};
  if (!place.variable) {
    const Value *known = mapGet(&place.locals->values, name);
    mapSet(&place.locals->wasRead, name, name);
    if (known)
      FOR_EACH (candidate, known->candidates)
        addCandidates(s, &found, *candidate);
    return found;
  }
  if (s->locals && mapGet(&s->locals->declared->locals, name))
    addCandidates(s, &found, &anyEscaped); // It may be the class's own.
  const Value *value = place.variable->value;
  watch(s, &place.variable->watchers);
  addCandidates(s, &found, value);
  if (value && value->kind != ValueUnknown && !place.variable->mayBeUnbound)
    return found;
  if (!strcmp(name, "__builtins__"))
    addNameTable(s, s->l->host->builtins, &found);
  const Value *builtin = pythonBuiltin(s->l, name);
  addCandidates(s, &found, builtin ? builtin : &anyEscaped);
  // See loseToExports.
  const Value *missing = place.variable->frame->missing;
  if (!builtin && missing && missing->candidates.count)
    noteRead(s, HoldsAnything, name);
  return found;
}

static bool isNewCandidate(const Scan *s, const Value *unknown,
                           const Value *candidate) {
  return orElse(s->l, unknown, candidate)->candidates.count !=
         unknown->candidates.count;
}

// What is new when code is scanned again escapes, so that the scans end.
static void bindLocal(const Scan *s, Locals *locals, Name name,
                      const Value *candidate) {
  Lowering *l = s->l;
  const Value *known = mapGet(&locals->values, name);
  known = known ? known : unknownValue(l, "", NULL);
  if (locals->isClass ||
      (locals->isRepeat && isNewCandidate(s, known, candidate))) {
    reach(s, candidate, UseAny);
    candidate = &anyEscaped;
  }
  if (!isNewCandidate(s, known, candidate))
    return;
  locals->isStale |= mapGet(&locals->wasRead, name) != NULL;
  VEC_PUSH(l->arena, locals->traced, candidate);
  mapSet(&locals->values, name, orElse(l, known, candidate));
}

static void bindName(const Scan *s, Name name, Items candidates) {
  NamePlace place = placeOfName(s, name, true);
  if (place.variable)
    loseVariable(s, place.variable, NULL);
  FOR_EACH (candidate, candidates)
    if (!place.variable)
      bindLocal(s, place.locals, name, *candidate);
    else if (*candidate == &anyEscaped ||
             (s->isRepeat &&
              isNewCandidate(s, place.variable->value, *candidate)))
      reach(s, *candidate, UseAny);
    else
      loseVariable(s, place.variable, *candidate);
}

static Locals *newLocals(const Scan *s, const Declarations *declared) {
  Arena *arena = s->l->arena;
  Locals *locals = ARENA_NEW(arena, Locals);
  *locals = (Locals){s->locals, .declared = declared, .values = {arena},
                     .wasRead = {arena}};
  return locals;
}

static Scan within(const Scan *s, const Locals *locals) {
  Scan inner = *s;
  inner.locals = locals;
  inner.unknown = NULL;
  return inner;
}

//===--- Paths ------------------------------------------------------------===//

const Value *literalOf(const Scan *s, const Expr *expr) {
  if (isNameExpr(expr, "__name__")) {
    Items names = resolveName(s, expr->name);
    return names.count == 1 && names.at[0]->kind == ValueString ? names.at[0]
                                                                : NULL;
  }
  return !expr                       ? NULL
         : expr->kind == ExprString  ? stringValue(s->l, expr->string)
         : expr->kind == ExprInteger ? unsignedLiteral(s->l, expr->integer)
                                     : NULL;
}

// By Python's convention, for a method's `self`, and any parameter `cls`.
Holds holdsOf(const Scan *s, const Expr *expr) {
  bool isSelf = isNameExpr(expr, "self");
  const Locals *locals = isSelf || isNameExpr(expr, "cls")
                             ? placeOfName(s, expr->name, false).locals
                             : NULL;
  if (locals && locals->function && (!isSelf || locals->declared->isMethod))
    FOR_EACH (parameter, locals->function->parameters)
      if (parameter == mapGet(&locals->declared->locals, expr->name))
        return isSelf ? HoldsInstance : HoldsClass;
  return HoldsAnything;
}

Items resolveAttribute(Scan *s, const Expr *base, Name name) {
  Items bases = resolvePath(s, base), found = {0};
  bool isSuper =
      base->kind == ExprCall && isNameExpr(base->call.callee, "super");
  noteIntrospection(s, name);
  FOR_EACH (value, bases) {
    intptr_t before = found.count;
    if (*value != &anyEscaped) {
      attributeOf(s, *value, name, &found);
      // As with `object.__setattr__`, the subject may be an argument.
      if ((classOf(*value) || isOpaque(*value)) && *value != &anyModule &&
          isAmong(name, "__delattr__ __setattr__"))
        noteReflection(s, HoldsAnything, name);
    } else if (!isSuper) {
      noteRead(s, HoldsAnything, name);
      noteReflection(s, holdsOf(s, base), name);
    }
    if (isAmong(name, "__globals__ f_globals") && (*value)->kind != ValueHelper)
      addCandidates(s, &found, &anyNameTable);
    if (found.count == before)
      addCandidates(s, &found, &anyEscaped);
  }
  return found;
}

void storeAttribute(Scan *s, const Expr *base, Name name) {
  Items bases = resolvePath(s, base);
  noteIntrospection(s, name);
  FOR_EACH (value, bases)
    if (*value != &anyEscaped) {
      loseAttribute(s, *value, name);
    } else {
      noteStore(s, HoldsAnything, name);
      if (!strcmp(name, "value") && holdsOf(s, base) == HoldsAnything)
        loseConstexprs(s);
    }
}

Items resolvePath(Scan *s, const Expr *expr) {
  Items found = {0};
  if (expr->kind == ExprName)
    return resolveName(s, expr->name);
  if (expr->kind == ExprAttribute)
    return resolveAttribute(s, expr->attribute.base, expr->attribute.name);
  if (expr->kind == ExprCall)
    return resolveCall(s, expr);
  if (expr->kind != ExprSubscript) {
    scanExpr(s, expr, UseAny);
    addCandidates(s, &found, &anyEscaped);
    return found;
  }
  Items bases = resolvePath(s, expr->subscript.base);
  const Value *key = literalOf(s, expr->subscript.index);
  FOR_EACH (base, bases) {
    intptr_t before = found.count;
    itemOf(s, *base, key, &found);
    if (found.count == before)
      addCandidates(s, &found, &anyEscaped);
  }
  scanExpr(s, expr->subscript.index, UseAny);
  return found;
}

static void scanTarget(Scan *s, const Expr *target) {
  if (target->kind == ExprName) {
    bindName(s, target->name, ITEMS(&anyEscaped));
  } else if (target->kind == ExprAttribute) {
    storeAttribute(s, target->attribute.base, target->attribute.name);
  } else if (target->kind == ExprSubscript) {
    Items bases = resolvePath(s, target->subscript.base);
    const Value *key = literalOf(s, target->subscript.index);
    FOR_EACH (base, bases)
      loseItem(s, *base, key);
    scanExpr(s, target->subscript.index, UseAny);
  } else {
    Exprs parts = partsOf(s->l->arena, target);
    FOR_EACH (part, parts)
      scanTarget(s, *part);
  }
}

//===--- Expressions ------------------------------------------------------===//

static void scanChain(Scan *s, const Expr *expr, Use use) {
  const Link *first = expr->chain.links.at;
  if (first->op != OperatorAnd && first->op != OperatorOr)
    use = expr->chain.links.count == 1 &&
                  (first->op == OperatorIs || first->op == OperatorIsNot)
              ? UseTest
              : UseAny;
  scanExpr(s, expr->chain.first, use);
  FOR_EACH (link, expr->chain.links) {
    bool searches = (link->op == OperatorIn || link->op == OperatorNotIn) &&
                    expr->chain.links.count == 1;
    scanExpr(s, link->operand,
             !searches                               ? use
             : expr->chain.first->kind == ExprString ? UseTest
                                                     : UseContents);
  }
}

static void scanComprehension(Scan *s, const Expr *expr) {
  Declarations *declared = ARENA_NEW(s->l->arena, Declarations);
  declared->locals.arena = s->l->arena;
  FOR_EACH (generator, expr->comprehension.generators)
    collectTargets(generator->target, &declared->locals);
  Scan inner = within(s, newLocals(s, declared));
  FOR_EACH (generator, expr->comprehension.generators)
    scanTarget(&inner, generator->target);
  FOR_EACH (generator, expr->comprehension.generators) {
    scanExpr(generator == expr->comprehension.generators.at ? s : &inner,
             generator->subject, UseContents);
    FOR_EACH (condition, generator->conditions)
      scanExpr(&inner, *condition, UseTest);
  }
  if (expr->comprehension.key)
    scanExpr(&inner, expr->comprehension.key, UseAny);
  scanExpr(&inner, expr->comprehension.element, UseAny);
}

static void scanFormat(Scan *s, Name pattern) {
  Exprs fields = formatFields(s->l, pattern);
  FOR_EACH (field, fields)
    if (*field)
      scanExpr(s, *field, UseTest);
    else
      loseFrame(s, moduleFrame(s->frame));
}

static void scanDefinition(Scan *s, const Function *function);

void scanExpr(Scan *s, const Expr *expr, Use use) {
  switch (expr->kind) {
  case ExprName:
  case ExprAttribute:
  case ExprSubscript:
  case ExprCall: {
    Items candidates = resolvePath(s, expr);
    FOR_EACH (candidate, candidates)
      reach(s, *candidate, use);
    return;
  }
  case ExprChain:
    scanChain(s, expr, use);
    return;
  case ExprConditional:
    scanExpr(s, expr->conditional.condition, UseTest);
    scanExpr(s, expr->conditional.then, use);
    scanExpr(s, expr->conditional.otherwise, use);
    return;
  case ExprComprehension:
    // A generator may be run later, unless it is used up here.
    if (s->isBrief && !expr->isList && !expr->comprehension.key)
      keepCode(s, NULL, expr);
    else
      scanComprehension(s, expr);
    return;
  case ExprLambda:
    scanDefinition(s, expr->lambda);
    return;
  case ExprString:
    noteSpeltOut(s, expr->string);
    return;
  case ExprFormat:
    scanFormat(s, expr->string);
    return;
  default: {
    if (expr->kind == ExprOther && expr->assigned)
      scanTarget(s, expr->assigned);
    Exprs parts = partsOf(s->l->arena, expr);
    FOR_EACH (part, parts)
      scanExpr(s, *part,
               expr->kind == ExprUnary     ? UseTest
               : expr->kind == ExprStarred ? UseContents
                                           : UseAny);
  }
  }
}

//===--- Statements -------------------------------------------------------===//

void scanBlock(Scan *s, Stmts list) {
  FOR_EACH (stmt, list)
    scanStatement(s, *stmt);
}

void scanFunction(const Scan *s, const Function *function) {
  Locals *locals = newLocals(s, declarationsOf(s->l, function));
  locals->function = function;
  s->l->host->hasFinalizers |=
      function->yields || !strcmp(function->name, "__del__");
  Scan inner = within(s, locals);
  FOR_EACH (parameter, function->parameters)
    bindLocal(s, locals, parameter->name, &anyEscaped);
  // A loop or a closure may read a name above the statement that binds it.
  do {
    locals->isStale = false;
    scanBlock(&inner, function->body);
    locals->isRepeat = true;
  } while (locals->isStale);
}

static void scanAnnotation(Scan *s, const Expr *annotation) {
  if (annotationMayAct(s->l, s->frame, annotation))
    scanExpr(s, annotation, UseAny);
}

// Other libraries' `jit`, and the user's own, may run a function as Python.
static bool isTritonKernel(Scan *s, const Function *function) {
  FOR_EACH (decorator, function->decorators) {
    if (strcmp(decoratorName(*decorator), "jit") != 0)
      continue;
    const Expr *expr = *decorator;
    Items jits =
        resolvePath(s, expr->kind == ExprCall ? expr->call.callee : expr);
    FOR_EACH (jit, jits)
      if (isLibrarys(*jit))
        return true;
  }
  return false;
}

static void scanDefinition(Scan *s, const Function *function) {
  FOR_EACH (parameter, function->parameters) {
    if (parameter->initial)
      scanExpr(s, parameter->initial, UseAny);
    scanAnnotation(s, parameter->annotation);
  }
  scanAnnotation(s, function->returns);
  if (s->locals ? s->locals->isClass : s->frame->isClass)
    declarationsOf(s->l, function)->isMethod = true;
  if (isTritonKernel(s, function))
    return;
  if (s->isBrief)
    keepCode(s, function, NULL);
  else
    scanFunction(s, function);
}

static void scanClass(Scan *s, const Function *declared) {
  if (declared->bases)
    scanArguments(s, declared->bases, 0, UseAny);
  Locals *locals = newLocals(s, declarationsOf(s->l, declared));
  locals->isClass = true;
  Scan inner = within(s, locals);
  scanBlock(&inner, declared->body);
}

static void scanImport(Scan *s, const Import *import) {
  Items modules = {0}, members = {0};
  addModule(s, import->path, &modules);
  if (import->path != import->module) {
    modules.count = 0;
    addModule(s, import->module, &modules);
  }
  FOR_EACH (module, modules)
    if (import->member)
      attributeOf(s, *module, import->member, &members);
    else if (!import->name)
      reach(s, *module, UseAny);
  Items found = import->member ? members : modules;
  if (import->name)
    bindName(s, import->name, found.count ? found : ITEMS(&anyEscaped));
  else
    loseFrame(s, s->frame);
}

// A name for a module that a call imports, or for its globals, is traced like
// an import's.
static void scanAssignment(Scan *s, const Stmt *stmt) {
  const Expr *value = stmt->assign.value, *first = stmt->assign.targets.at[0];
  scanAnnotation(s, stmt->assign.annotation);
  if (!value)
    return;
  bool isAlone = stmt->assign.targets.count == 1;
  if (isAlone && scanExport(s, first, value))
    return;
  if (isAlone && first->kind == ExprName &&
      (value->kind == ExprCall ||
       (value->kind == ExprAttribute &&
        isAmong(value->attribute.name, "__globals__ f_globals")))) {
    bindName(s, first->name, resolvePath(s, value));
    return;
  }
  scanExpr(s, value, UseAny);
  FOR_EACH (target, stmt->assign.targets)
    scanTarget(s, *target);
}

static void scanControl(Scan *s, const Stmt *stmt) {
  StmtKind kind = stmt->kind;
  if (stmt->control.subject)
    scanExpr(s, stmt->control.subject,
             kind == StmtFor                         ? UseContents
             : kind == StmtWith || kind == StmtMatch ? UseAny
                                                     : UseTest);
  // A pattern may bind any attribute of the subject.
  if (kind == StmtMatch && stmt->sideTargets.count)
    noteRead(s, HoldsAnything, NULL);
  const Stmt *outer = s->loop;
  const Expr *guard = s->guard;
  if (kind == StmtFor) {
    scanTarget(s, stmt->control.target);
    s->loop = stmt;
  }
  for (int i = 0; i < blockCount(stmt); i++) {
    s->guard = kind == StmtFor            ? NULL
               : kind == StmtIf && i == 0 ? stmt->control.subject
                                          : guard;
    scanBlock(s, stmt->control.blocks[i]);
  }
  s->loop = outer;
  s->guard = guard;
}

void scanStatement(Scan *s, const Stmt *stmt) {
  s->line = stmt->position.line;
  FOR_EACH (target, stmt->sideTargets)
    scanTarget(s, *target);
  switch (stmt->kind) {
  case StmtExpr:
  case StmtReturn:
    if (stmt->value)
      scanExpr(s, stmt->value, stmt->kind == StmtExpr ? UseTest : UseAny);
    break;
  case StmtAssign:
    scanAssignment(s, stmt);
    break;
  case StmtUpdate:
    scanExpr(s, stmt->update.link.operand, UseAny);
    scanExpr(s, stmt->update.target, UseChange);
    scanTarget(s, stmt->update.target);
    break;
  case StmtAssert:
    scanExpr(s, stmt->assertion.condition, UseTest);
    if (stmt->assertion.message)
      scanExpr(s, stmt->assertion.message, UseAny);
    break;
  case StmtDef:
  case StmtClass:
    FOR_EACH (decorator, stmt->function->decorators)
      scanExpr(s, *decorator, UseCall);
    (stmt->kind == StmtDef ? scanDefinition : scanClass)(s, stmt->function);
    bindName(s, stmt->function->name, ITEMS(&anyEscaped));
    break;
  case StmtImport:
    FOR_EACH (import, stmt->imports)
      scanImport(s, import);
    break;
  case StmtGlobal:
  case StmtNonlocal:
  case StmtDelete:
    break;
  default:
    FOR_EACH (part, stmt->parts)
      scanExpr(s, *part, UseAny);
    if (blockCount(stmt))
      scanControl(s, stmt);
  }
}
