// Scan.c: finds what code that is not followed does with the names it mentions.
//
// A use counts as UseAny unless its syntax shows that it is less. A path such
// as `table["key"].field` is traced, so that reading it loses only what it
// gives.
#include "Reach.h"
#include "Syntax/Parser.h"

#include <string.h>

static Items resolve(Scan *s, const Expr *expr);

//===--- Names ------------------------------------------------------------===//

static bool isDeclaredGlobal(const Declarations *declared, Name name) {
  FOR_EACH (stmt, declared->outer)
    FOR_EACH (part, (*stmt)->parts)
      if ((*stmt)->kind == StmtGlobal && (*part)->name == name)
        return true;
  return false;
}

// Either a variable, or the locals that have the name.
typedef struct {
  Variable *variable;
  Locals *locals;
} Place;

static Place placeOfName(const Scan *s, Name name, bool isStore) {
  for (const Locals *at = s->locals; at; at = at->outer) {
    if (isDeclaredGlobal(at->declared, name))
      return (Place){variableIn(s->l, moduleFrame(s->frame), name)};
    if (mapGet(&at->declared->locals, name) &&
        (!at->isClass || (isStore && at == s->locals)))
      return (Place){.locals = (Locals *)at};
  }
  if (isStore && !s->locals)
    return (Place){variableIn(s->l, s->frame, name)};
  Variable *variable = outerVariable(s->l, s->frame, name);
  // A class reads a global until it has bound the name itself.
  if (variable->frame->isClass && !isStore &&
      (!variable->value || variable->value->kind == ValueUnknown)) {
    if (variable->value)
      reach(s, variable->value, UseAny);
    variable = outerVariable(s->l, variable->frame->enclosing, name);
  }
  return (Place){variable};
}

static Items resolveName(const Scan *s, Name name) {
  Place place = placeOfName(s, name, false);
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
  Place place = placeOfName(s, name, true);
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

// The value of a literal or of `__name__`; otherwise null.
static const Value *constantOf(const Scan *s, const Expr *expr) {
  if (isNameExpr(expr, "__name__"))
    return stringValue(s->l, s->frame->scope->name);
  return !expr                       ? NULL
         : expr->kind == ExprString  ? stringValue(s->l, expr->string)
         : expr->kind == ExprInteger ? unsignedLiteral(s->l, expr->integer)
                                     : NULL;
}

// These lead from a function or a frame to the names of its module.
static bool givesNameTable(Name attribute) {
  return isAmong(attribute, "__globals__ f_globals f_locals");
}

// Returns the subscript's key, if it is a literal.
static const Value *keyOf(const Scan *s, const Expr *subscript, Items bases,
                          bool isStore) {
  const Value *key = constantOf(s, subscript->subscript.index);
  if (!bases.count && key && key->kind == ValueString)
    noteUntraced(s, key->string, isStore, true);
  return key;
}

static Items resolveAttribute(Scan *s, const Expr *base, Name name) {
  Items bases = resolve(s, base), found = {0};
  if (!strcmp(name, "__subclasses__"))
    loseEverything(s);
  if (givesNameTable(name) &&
      !(bases.count == 1 && bases.at[0]->kind == ValueHelper))
    addCandidates(s, &found, &anyNameTable);
  if (!bases.count && !isNameExpr(base, "self"))
    noteUntraced(s, name, false, false);
  FOR_EACH (value, bases)
    attributeOf(s, *value, name, &found);
  return found;
}

static void storeAttribute(Scan *s, const Expr *base, Name name) {
  Items bases = resolve(s, base);
  if (!bases.count && !isNameExpr(base, "self")) {
    noteUntraced(s, name, true, false);
    if (!strcmp(name, "value"))
      loseConstexprs(s);
  }
  FOR_EACH (value, bases)
    loseAttribute(s, *value, name);
}

static const Expr *argumentAt(const Expr *call, intptr_t place) {
  if (place >= call->call.arguments.count)
    return NULL;
  const Argument *argument = &call->call.arguments.at[place];
  return argument->keyword || argument->value->kind == ExprStarred
             ? NULL
             : argument->value;
}

static Name literalAt(const Scan *s, const Expr *call, intptr_t place) {
  const Value *constant = constantOf(s, argumentAt(call, place));
  return constant && constant->kind == ValueString ? constant->string : NULL;
}

static void scanArguments(Scan *s, const Expr *call, intptr_t first, Use use) {
  for (intptr_t i = first; i < call->call.arguments.count; i++) {
    const Argument *argument = &call->call.arguments.at[i];
    scanExpr(s, argument->value, argument->keyword ? UseAny : use);
  }
}

// Code that is written out for `exec` or `eval` is read as if it stood here.
static bool scanSource(Scan *s, Name source) {
  Function *code = ARENA_NEW(s->l->arena, Function);
  SyntaxError error;
  if (!source ||
      !parseFile(s->l->names, source, strlen(source), true, &code->body,
                 &error) ||
      declarationsOf(s->l, code)->outer.count)
    return false;
  FOR_EACH (stmt, code->body) {
    Scan inner = *s;
    (*stmt)->position.line = s->line;
    if ((*stmt)->kind == StmtExpr)
      scanExpr(&inner, (*stmt)->value, UseAny);
    else
      scanStatement(&inner, *stmt);
  }
  return true;
}

// Whether `exec` or `eval` is surely given globals, and so ignores the
// caller's.
static bool isNamespaceGiven(const Expr *call) {
  const Expr *names = argumentAt(call, 1);
  return names && (names->kind == ExprDict || names->kind == ExprCall ||
                   names->kind == ExprAttribute);
}

// Reflection whose subject is written out. Returns false for any other call.
static bool scanReflection(Scan *s, const Expr *call, const char *callee,
                           Items *found) {
  const Expr *subject = argumentAt(call, 0);
  Name first = literalAt(s, call, 0), second = literalAt(s, call, 1);
  intptr_t scanned = 1;
  if (subject && second && !strcmp(callee, "getattr")) {
    *found = resolveAttribute(s, subject, second);
  } else if (subject && !strcmp(callee, "getattr")) {
    // No attribute of a library leads to the user's values, but the
    // environment.
    Items bases = resolve(s, subject);
    FOR_EACH (base, bases)
      reach(s, *base, isLibrarys(*base) ? UseContents : UseAny);
  } else if (subject && second && isAmong(callee, "setattr delattr")) {
    storeAttribute(s, subject, second);
  } else if (isAmong(callee, "import_module __import__ sys.modules.get")) {
    addModule(s, first, found);
    // For a dotted name, __import__ gives the package.
    if (first && *callee == '_' && strchr(first, '.'))
      addModule(s, NULL, found);
    scanned = 0;
  } else if (subject && isAmong(callee, "vars setattr delattr")) {
    scanExpr(s, subject, UseChange);
  } else if (!strcmp(callee, "globals")) {
    addNameTable(s, s->frame->scope, found);
  } else if (!subject && isAmong(callee, "locals vars") && s->locals) {
    for (const Locals *at = s->locals; at; at = at->outer)
      FOR_EACH (value, at->traced)
        reach(s, *value, UseAny);
  } else if (!isAmong(callee, "eval exec") ||
             (!scanSource(s, first) && !isNamespaceGiven(call))) {
    return false;
  }
  scanArguments(s, call, scanned,
                isAmong(callee, "eval exec") ? UseChange : UseAny);
  return true;
}

// What one of Python's own functions does with its positional arguments.
static Use useOfArguments(const char *name, const Expr *call) {
  if (isAmong(name, "bool float hasattr int isinstance len print range str"))
    return UseTest;
  return isAmong(name,
                 "all any dict enumerate list reversed sorted tuple zip") ||
                 (isAmong(name, "max min sum") &&
                  call->call.arguments.count == 1)
             ? UseContents
             : UseAny;
}

static const char *libraryNameOf(const Scan *s, const Value *callee) {
  if (callee->kind == ValueBuiltin && !callee->receiver)
    return callee->builtin->name;
  if (callee->kind == ValueHelper && callee->scope == s->l->host->builtins)
    return callee->function->name;
  return isOpaque(callee) && strchr(callee->string, '.') ? callee->string : "";
}

// A launch only reads its arguments, unless it hands them to the user's rules.
static bool scanLaunch(Scan *s, const Expr *call) {
  const Expr *callee = call->call.callee;
  if (callee->kind != ExprSubscript || callee->subscript.base->kind != ExprName)
    return false;
  Variable *variable =
      placeOfName(s, callee->subscript.base->name, false).variable;
  const Value *kernel = variable ? variable->value : NULL;
  if (!kernel || kernel->kind != ValueHelper || !kernel->closure->isJitted ||
      kernel->closure->wrapper || kernel->closure->heuristics.count)
    return false;
  watch(s, &variable->watchers);
  scanExpr(s, callee->subscript.index, UseCall);
  FOR_EACH (argument, call->call.arguments)
    scanExpr(s, argument->value, UseTest);
  return true;
}

static Items resolveCall(Scan *s, const Expr *call) {
  if (scanLaunch(s, call))
    return (Items){0};
  Items callees = resolve(s, call->call.callee), found = {0};
  // A name that is unknown may be something else as well.
  Place place = call->call.callee->kind == ExprName
                    ? placeOfName(s, call->call.callee->name, false)
                    : (Place){0};
  const Value *held = place.variable ? place.variable->value : NULL;
  const Expr *callee = call->call.callee;
  bool setsAttribute =
      callee->kind == ExprAttribute &&
      isAmong(callee->attribute.name, "__setattr__ __delattr__");
  const char *name = setsAttribute        ? "setattr"
                     : callees.count == 1 ? libraryNameOf(s, callees.at[0])
                                          : "";
  if (scanReflection(s, call, name, &found))
    return found;
  FOR_EACH (value, callees)
    reach(s, *value, UseCall);
  bool isSure = call->call.callee->kind == ExprName && place.variable && !held;
  scanArguments(s, call, 0, isSure ? useOfArguments(name, call) : UseAny);
  return found;
}

// The known values that the expression may give, none of which has escaped yet.
static Items resolve(Scan *s, const Expr *expr) {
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
  Items bases = resolve(s, expr->subscript.base);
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
    Items bases = resolve(s, target->subscript.base);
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
    Items candidates = resolve(s, expr);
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
    bindName(s, first->name, resolve(s, value));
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
