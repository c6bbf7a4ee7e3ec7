// ScanCalls.c: what the calls in code that is not followed do, above all those
// of Python's reflection.
#include "Reach.h"
#include "Syntax/Parser.h"

#include <string.h>

static const Expr *argumentAt(const Expr *call, intptr_t place) {
  if (place >= call->call.arguments.count)
    return NULL;
  const Argument *argument = &call->call.arguments.at[place];
  return argument->keyword || argument->value->kind == ExprStarred
             ? NULL
             : argument->value;
}

static Name literalAt(const Scan *s, const Expr *call, intptr_t place) {
  const Value *constant = literalOf(s, argumentAt(call, place));
  return constant && constant->kind == ValueString ? constant->string : NULL;
}

void scanArguments(Scan *s, const Expr *call, intptr_t first, Use use) {
  s->calls++;
  for (intptr_t i = first; i < call->call.arguments.count; i++) {
    const Argument *argument = &call->call.arguments.at[i];
    const Expr *callee = call->call.callee, *value = argument->value;
    bool copiesTable = callee->kind == ExprAttribute &&
                       !strcmp(callee->attribute.name, "update") &&
                       value->kind == ExprAttribute &&
                       givesNameTable(value->attribute.name);
    scanExpr(s, value,
             argument->keyword ? UseAny
             : copiesTable     ? UseContents
                               : use);
  }
  s->calls--;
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

static bool holdsAnyModule(Items values) {
  FOR_EACH (value, values)
    if (*value == &anyModule)
      return true;
  return false;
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
    Items bases = resolvePath(s, subject);
    if (isUntraced(subject, bases) || holdsAnyModule(bases))
      addCandidates(s, found, &anyMember);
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
    Items bases = resolvePath(s, subject);
    if (isUntraced(subject, bases) && *callee == 'v')
      noteUntracedAttribute(s, internName(s->l->names, "__dict__"));
    else if (isUntraced(subject, bases) && !isNameExpr(subject, "cls"))
      noteUntraced(s, NULL, true, false);
    reachAll(s, bases, UseChange);
  } else if (isAmong(callee,
                     "importlib.util.module_from_spec types.ModuleType")) {
    addCandidates(
        s, found,
        namespaceValue(s->l, internName(s->l->names, "a new module"), NULL));
    scanned = 0;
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

Items resolveCall(Scan *s, const Expr *call) {
  if (scanLaunch(s, call))
    return (Items){0};
  Items callees = resolvePath(s, call->call.callee), found = {0};
  // A name that is unknown may be something else as well.
  NamePlace place = call->call.callee->kind == ExprName
                        ? placeOfName(s, call->call.callee->name, false)
                        : (NamePlace){0};
  const Value *held = place.variable ? place.variable->value : NULL;
  const Expr *callee = call->call.callee;
  bool setsAttribute =
      callee->kind == ExprAttribute &&
      isAmong(callee->attribute.name, "__setattr__ __delattr__");
  // `x.__setattr__(name, value)` has its subject in front.
  setsAttribute = setsAttribute && call->call.arguments.count ==
                                       2 + (callee->attribute.name[2] == 's');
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
