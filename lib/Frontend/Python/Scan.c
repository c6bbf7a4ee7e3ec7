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
    addCandidates(s, &found, mapGet(&place.locals->modules, name));
    return found;
  }
  const Value *value = place.variable->value;
  watch(s, &place.variable->watchers);
  addCandidates(s, &found, value);
  if (!value || value->kind == ValueUnknown || place.variable->mayBeUnbound)
    addCandidates(s, &found, pythonBuiltin(s->l, name));
  return found;
}

// The name gets something that has escaped, or one of the candidates.
static void bindName(const Scan *s, Name name, Items candidates) {
  Lowering *l = s->l;
  NamePlace place = placeOfName(s, name, true);
  if (place.variable)
    loseVariable(s, place.variable, NULL);
  FOR_EACH (candidate, candidates) {
    if (place.variable) {
      loseVariable(s, place.variable, *candidate);
    } else if (place.locals->isClass) {
      reach(s, *candidate, UseAny);
    } else {
      VEC_PUSH(l->arena, place.locals->traced, *candidate);
      const Value *known = mapGet(&place.locals->modules, name);
      mapSet(&place.locals->modules, name,
             orElse(l, known ? known : unknownValue(l, "", NULL), *candidate));
    }
  }
}

static Scan within(const Scan *s, const Declarations *declared, bool isClass) {
  Locals *locals = ARENA_NEW(s->l->arena, Locals);
  *locals = (Locals){s->locals, declared, isClass, {s->l->arena}};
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

bool givesNameTable(Name attribute) {
  return isAmong(attribute, "__globals__ f_globals f_locals");
}

bool isUntraced(const Expr *base, Items bases) {
  return (!bases.count || bases.at[0] == &anyMember) &&
         !isNameExpr(base, "self");
}

// Returns the subscript's key, if it is a literal.
static const Value *keyOf(const Scan *s, const Expr *subscript, Items bases,
                          bool isStore) {
  const Value *key = literalOf(s, subscript->subscript.index);
  if (!bases.count && key && key->kind == ValueString)
    noteUntraced(s, key->string, isStore, true);
  else if (!bases.count && !key && isStore)
    noteUntraced(s, NULL, true, true);
  return key;
}

static bool isSuper(const Expr *expr) {
  return expr->kind == ExprCall && isNameExpr(expr->call.callee, "super");
}

void noteUntracedAttribute(const Scan *s, Name name) {
  noteUntraced(s, name, false, false);
  if (!strcmp(name, "__dict__"))
    noteUntraced(s, NULL, false, false);
  if (isAmong(name, "__dict__ __setattr__ __delattr__"))
    noteUntraced(s, NULL, true, false);
  if (isAmong(name, "update __setitem__"))
    noteUntraced(s, NULL, true, true);
}

Items resolveAttribute(Scan *s, const Expr *base, Name name) {
  Items bases = resolvePath(s, base), found = {0};
  if (!strcmp(name, "__subclasses__"))
    loseEverything(s);
  if (givesNameTable(name) &&
      !(bases.count == 1 && bases.at[0]->kind == ValueHelper))
    addCandidates(s, &found, &anyNameTable);
  if (isUntraced(base, bases) && !isSuper(base))
    noteUntracedAttribute(s, name);
  FOR_EACH (value, bases)
    attributeOf(s, *value, name, &found);
  return found;
}

void storeAttribute(Scan *s, const Expr *base, Name name) {
  Items bases = resolvePath(s, base);
  if (isUntraced(base, bases)) {
    noteUntraced(s, name, true, false);
    if (!strcmp(name, "value"))
      loseConstexprs(s);
  }
  FOR_EACH (value, bases)
    loseAttribute(s, *value, name);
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
    return found;
  }
  Items bases = resolvePath(s, expr->subscript.base);
  const Value *key = keyOf(s, expr, bases, false);
  FOR_EACH (base, bases)
    itemOf(s, *base, key, &found);
  scanExpr(s, expr->subscript.index, UseAny);
  return found;
}

static void scanTarget(Scan *s, const Expr *target) {
  if (target->kind == ExprName) {
    bindName(s, target->name, (Items){0});
  } else if (target->kind == ExprAttribute) {
    storeAttribute(s, target->attribute.base, target->attribute.name);
  } else if (target->kind == ExprSubscript) {
    Items bases = resolvePath(s, target->subscript.base);
    const Value *key = keyOf(s, target, bases, true);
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
  Scan inner = within(s, declared, false);
  FOR_EACH (generator, expr->comprehension.generators) {
    scanExpr(generator == expr->comprehension.generators.at ? s : &inner,
             generator->subject, UseContents);
    scanTarget(&inner, generator->target);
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
    if (!s->task && !expr->isList && !expr->comprehension.key)
      keepCode(s, NULL, expr);
    else
      scanComprehension(s, expr);
    return;
  case ExprLambda:
    scanDefinition(s, expr->lambda);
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

static void scanBlock(Scan *s, Stmts list) {
  FOR_EACH (stmt, list)
    scanStatement(s, *stmt);
}

void scanFunction(const Scan *s, const Function *function) {
  Scan inner = within(s, declarationsOf(s->l, function), false);
  scanBlock(&inner, function->body);
}

static void scanAnnotation(Scan *s, const Expr *annotation) {
  if (annotation && holdsCall(s->l->arena, annotation))
    scanExpr(s, annotation, UseAny);
}

static void scanDefinition(Scan *s, const Function *function) {
  FOR_EACH (parameter, function->parameters) {
    if (parameter->initial)
      scanExpr(s, parameter->initial, UseAny);
    scanAnnotation(s, parameter->annotation);
  }
  scanAnnotation(s, function->returns);
  if (hasDecorator(function, "jit"))
    return;
  if (s->task)
    scanFunction(s, function);
  else
    keepCode(s, function, NULL);
}

static void scanClass(Scan *s, const Function *declared) {
  if (declared->bases)
    scanArguments(s, declared->bases, 0, UseAny);
  Scan inner = within(s, declarationsOf(s->l, declared), true);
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
  if (import->name)
    bindName(s, import->name, import->member ? members : modules);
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
  bool isTraced =
      value->kind == ExprCall ||
      (value->kind == ExprAttribute && givesNameTable(value->attribute.name));
  if (isTraced && first->kind == ExprName && stmt->assign.targets.count == 1) {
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
  if (kind == StmtFor)
    scanTarget(s, stmt->control.target);
  for (int i = 0; i < blockCount(stmt); i++)
    scanBlock(s, stmt->control.blocks[i]);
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
    bindName(s, stmt->function->name, (Items){0});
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
