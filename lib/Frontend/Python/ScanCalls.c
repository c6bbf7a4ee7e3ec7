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
  for (intptr_t i = first; i < call->call.arguments.count; i++) {
    const Argument *argument = &call->call.arguments.at[i];
    const Expr *callee = call->call.callee, *value = argument->value;
    bool copiesTable = callee->kind == ExprAttribute &&
                       !strcmp(callee->attribute.name, "update") &&
                       value->kind == ExprAttribute &&
                       !strcmp(value->attribute.name, "__globals__");
    scanExpr(s, value,
             argument->keyword ? (Use)maxInt(use, UseAny)
             : copiesTable     ? UseContents
                               : use);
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

// `getattr` with a name that is not known. No attribute of a library leads to
// the user's values, but the environment.
static void readAnyAttribute(Scan *s, const Expr *subject, bool isExport) {
  Items bases = resolvePath(s, subject);
  FOR_EACH (base, bases) {
    if (!isExport && (*base == &anyEscaped || *base == &anyModule))
      noteRead(s, *base == &anyModule ? HoldsModule : holdsOf(s, subject),
               NULL);
    reachGlobal(s, *base, UseAny);
  }
}

// `vars`, and `setattr` or `delattr` with a name that is not known.
static void storeAnyAttribute(Scan *s, const Expr *subject, bool reads) {
  Items bases = resolvePath(s, subject);
  FOR_EACH (base, bases)
    if (*base == &anyEscaped)
      noteReflection(s, holdsOf(s, subject),
                     internName(s->l->names, reads ? "vars" : "setattr"));
    else if (classOf(*base) && !reads)
      loseBindings(s, (*base)->source->names);
  reachAll(s, bases, UseChange);
}

// It runs a property, or a module's `__getattr__`, and drops the result.
static void testAttribute(Scan *s, const Expr *subject, Name name) {
  Items bases = resolvePath(s, subject), dropped = {0};
  Name hook = internName(s->l->names, "__getattr__");
  FOR_EACH (base, bases) {
    const Scope *scope =
        (*base)->kind == ValueNamespace ? (*base)->source : NULL;
    if ((*base)->object && (*base)->object->type && name)
      attributeOf(s, *base, name, &dropped);
    else if ((*base)->object && (*base)->object->type)
      reach(s, *base, UseAny);
    else if (*base == &anyModule || *base == &anyEscaped)
      noteMissingAttribute(s,
                           *base == &anyModule ? HoldsModule : HoldsAnything);
    else if (scope && scope->names && !scope->class)
      reachAll(s, ITEMS(valueIn(scope->names, hook)), UseCall);
  }
}

//===--- Imports by a call ------------------------------------------------===//

// A name that is computed may be any string that the expression spells out.
static void importSpeltOut(Scan *s, const char *prefix, const Expr *expr,
                           Items *found) {
  Lowering *l = s->l;
  if (expr->kind == ExprString) {
    Name name = internName(l->names,
                           arenaFormat(l->arena, "%s%s", prefix, expr->string));
    if (isModuleName(name + strspn(name, ".")))
      addModule(s, name, found);
  }
  Exprs parts = partsOf(l->arena, expr);
  FOR_EACH (part, parts)
    importSpeltOut(s, prefix, *part, found);
}

// Null unless the call has a second argument, or `package=`.
static const Expr *packageArgument(const Expr *call) {
  FOR_EACH (argument, call->call.arguments)
    if (argument->keyword && !strcmp(argument->keyword, "package"))
      return argument->value;
  return argumentAt(call, 1);
}

// A script's plug-in may also be in a place that is not searched, from where it
// can call any function and change any object.
static void importNamed(Scan *s, const Expr *call, Items *found) {
  const Expr *name = argumentAt(call, 0);
  Items values = name ? resolvePath(s, name) : (Items){0};
  const Value *known = name && name->kind == ExprString ? literalOf(s, name)
                       : values.count == 1              ? values.at[0]
                                                        : &noneValue;
  if (known->kind == ValueString && isModuleName(known->string)) {
    addModule(s, known->string, found);
    return;
  }
  addModule(s, NULL, found);
  if (name)
    importSpeltOut(s, "", name, found);
  importPlugins(s, name, packageArgument(call));
  if (s->isBrief && isScript(s->frame->scope))
    noteRead(s, HoldsModule, NULL);
}

static void scanImportingCall(Scan *s, const Expr *call, bool isBuiltin,
                              Items *found) {
  Name first = literalAt(s, call, 0), second = literalAt(s, call, 1);
  if (first && *first == '.') {
    importSpeltOut(s, second ? second : "", argumentAt(call, 0), found);
    addModule(s, NULL, found);
    importPlugins(s, argumentAt(call, 0), packageArgument(call));
    return;
  }
  importNamed(s, call, found);
  // For a dotted name, __import__ gives the package, unless it has a list of
  // members, which it imports too.
  if (isBuiltin && (!first || strchr(first, '.')))
    addModule(s, NULL, found);
  for (intptr_t i = 1; isBuiltin && first && i < call->call.arguments.count;
       i++)
    importSpeltOut(s, arenaFormat(s->l->arena, "%s.", first),
                   call->call.arguments.at[i].value, found);
}

//===--- Calls ------------------------------------------------------------===//

// Reflection whose subject is written out. Returns false for any other call.
static bool scanReflection(Scan *s, const Expr *call, const char *callee,
                           Items *found) {
  const Expr *subject = argumentAt(call, 0);
  Name first = literalAt(s, call, 0), second = literalAt(s, call, 1);
  intptr_t scanned = 1 + (subject && second && strstr(callee, "attr"));
  if (subject && second && !strcmp(callee, "getattr")) {
    *found = resolveAttribute(s, subject, second);
  } else if (subject && !strcmp(callee, "getattr")) {
    readAnyAttribute(s, subject, false);
  } else if (subject && !strcmp(callee, "hasattr")) {
    testAttribute(s, subject, second);
  } else if (subject && second && isAmong(callee, "setattr delattr")) {
    storeAttribute(s, subject, second);
  } else if (isAmong(callee, "import_module __import__ runpy.run_module")) {
    scanImportingCall(s, call, *callee == '_', found);
    scanned = 0;
  } else if (!strcmp(callee, "sys.modules.get")) {
    addModule(s, first, found);
    scanned = 0;
  } else if (subject && isAmong(callee, "vars setattr delattr")) {
    storeAnyAttribute(s, subject, *callee == 'v');
  } else if (isAmong(callee,
                     "importlib.util.module_from_spec types.ModuleType")) {
    if (*callee == 'i')
      importPlugins(s, NULL, NULL);
    addCandidates(
        s, found,
        namespaceValue(s->l, internName(s->l->names, "a new module"), NULL));
    scanned = 0;
  } else if (!strcmp(callee, "globals")) {
    addNameTable(s, s->frame->scope, found);
  } else if (!subject && isAmong(callee, "locals vars") && s->locals) {
    for (const Locals *at = s->locals; at; at = at->outer)
      reachAll(s, at->traced, UseAny);
  } else if (!isAmong(callee, "eval exec") ||
             (!scanSource(s, first) && !isNamespaceGiven(call))) {
    return false;
  }
  scanArguments(s, call, scanned,
                isAmong(callee, "eval exec") ? UseChange : UseAny);
  // The last argument of these may be a default.
  if (!found->count || call->call.arguments.count > 1 + (second != NULL))
    addCandidates(s, found, &anyEscaped);
  return true;
}

// What one of Python's own functions does with its positional arguments.
static Use useOfArguments(const char *name, const Expr *call) {
  if (isAmong(name, "bool float int isinstance len print range str"))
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

// Whether it is a call of that built-in, with so many plain arguments.
static bool isCallOf(Scan *s, const Expr *call, const char *name, int count) {
  if (call->kind != ExprCall || !isNameExpr(call->call.callee, name) ||
      call->call.arguments.count != count)
    return false;
  Items callees = resolvePath(s, call->call.callee);
  return callees.count == 1 && !strcmp(libraryNameOf(s, callees.at[0]), name);
}

bool scanExport(Scan *s, const Expr *target, const Expr *value) {
  if (target->kind != ExprSubscript ||
      !isCallOf(s, target->subscript.base, "globals", 0) ||
      !isCallOf(s, value, "getattr", 2))
    return false;
  const Expr *key = target->subscript.index, *name = argumentAt(value, 1);
  if (!argumentAt(value, 0) || !name || key->kind != ExprName ||
      !isNameExpr(name, key->name) || argumentAt(value, 0)->kind != ExprName)
    return false;
  readAnyAttribute(s, argumentAt(value, 0), true);
  loseToExports(s, moduleFrame(s->frame));
  return true;
}

// `frame.f_globals.get("name")` and the like take one item.
static bool scanTableGet(Scan *s, const Expr *call, Items *found) {
  const Expr *callee = call->call.callee;
  if (callee->kind != ExprAttribute ||
      strcmp(callee->attribute.name, "get") != 0 || !literalAt(s, call, 0))
    return false;
  const Expr *table = callee->attribute.base;
  if (table->kind != ExprAttribute ||
      !isAmong(table->attribute.name, "__globals__ f_globals"))
    return false;
  *found = resolvePath(
      s, &(Expr){ExprSubscript, call->position,
                 .subscript = {(Expr *)table, (Expr *)argumentAt(call, 0)}});
  scanArguments(s, call, 1, UseAny);
  return true;
}

// `inspect` only reads, and noteReflection knows what it hands out.
static bool mayBeUnseen(Items callees) {
  FOR_EACH (callee, callees)
    if (isOpaque(*callee) && *callee != &anyEscaped &&
        strncmp((*callee)->string, "inspect.", strlen("inspect.")) != 0)
      return true;
  return false;
}

Items resolveCall(Scan *s, const Expr *call) {
  Items found = {0};
  if (scanLaunch(s, call) || scanTableGet(s, call, &found)) {
    addCandidates(s, &found, &anyEscaped);
    return found;
  }
  const Expr *callee = call->call.callee;
  bool setsAttribute =
      callee->kind == ExprAttribute &&
      isAmong(callee->attribute.name, "__setattr__ __delattr__");
  // `x.__setattr__(name, value)` has its subject in front.
  setsAttribute = setsAttribute && call->call.arguments.count ==
                                       2 + (callee->attribute.name[2] == 's');
  Items callees =
      resolvePath(s, setsAttribute ? callee->attribute.base : callee);
  const char *name = setsAttribute        ? "setattr"
                     : callees.count == 1 ? libraryNameOf(s, callees.at[0])
                                          : "";
  if (setsAttribute)
    reachAll(s, callees, UseCall); // The class, whose method this may be.
  if (scanReflection(s, call, name, &found))
    return found;
  if (setsAttribute)
    callees = resolvePath(s, callee);
  reachAll(s, callees, UseCall);
  scanArguments(s, call, 0,
                mayBeUnseen(callees) ? UseUnseen : useOfArguments(name, call));
  addCandidates(s, &found, &anyEscaped);
  return found;
}
