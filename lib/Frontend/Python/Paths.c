// Paths.c: what an attribute or a subscript gives, or changes, in code that is
// not followed.
#include "Reach.h"

#include <string.h>

typedef struct {
  const Value *space; // Null to import a module.
  Name name;
  const Value *found;
} Lookup;

static void lookUp(Lowering *l, void *data) {
  Lookup *lookup = data;
  lookup->found = lookup->space
                      ? namespaceMember(l, lookup->space, lookup->name)
                      : importModule(l, l->frame->scope, lookup->name);
}

// It may import a module, which Python may or may not do.
static void addLookup(const Scan *s, Lookup lookup, Items *found) {
  Lowering *l = s->l;
  Frame *frame = l->frame;
  bool startsNoModule = l->host->startsNoModule;
  l->frame = s->frame;
  l->host->startsNoModule = s->isGuessed || l->host->losesOnlyWrites;
  runPerhaps(l, lookUp, &lookup);
  l->host->startsNoModule = startsNoModule;
  l->frame = frame;
  addCandidates(s, found, lookup.found);
}

void addModule(const Scan *s, Name name, Items *found) {
  if (!name)
    noteUnknownImport(s);
  if (!name)
    addCandidates(s, found, &anyModule);
  else if (name == s->frame->scope->fullName)
    addCandidates(s, found, namespaceValue(s->l, name, s->frame->scope));
  else
    addLookup(s, (Lookup){NULL, name}, found);
}

// Returns whether the name is bound.
static bool addVariable(const Scan *s, Frame *names, Name name, Items *found) {
  if (!names)
    return false;
  Variable *variable = variableIn(s->l, names, name);
  watch(s, &variable->watchers);
  addCandidates(s, found, variable->value);
  return variable->value;
}

bool isNameTable(const Value *value) {
  return value->kind == ValueNamespace && value->isNameTable;
}

void addNameTable(const Scan *s, Scope *module, Items *found) {
  addCandidates(
      s, found,
      copyValue(s->l, &(Value){ValueNamespace, .string = module->name,
                               .source = module, .isNameTable = true}));
}

// A method gets its instance or its class, and so does reflection.
static void classAttribute(const Scan *s, const Value *base, const Scope *scope,
                           Name name, Items *found) {
  intptr_t first = found->count;
  bool isBound = false;
  for (; scope && !isBound; scope = scope->class->base)
    isBound = addVariable(s, scope->names, name, found);
  bool getsBase = !isBound && !isAmong(name, "__name__ __qualname__");
  for (intptr_t i = first; i < found->count; i++) {
    const Value *member = found->at[i];
    Binds binds =
        member->kind == ValueHelper ? member->closure->binds : BindsNothing;
    getsBase |=
        binds == BindsClass || (binds != BindsNothing && !classOf(base));
  }
  if (getsBase) {
    reach(s, base, UseAny);
    addCandidates(s, found, &anyEscaped);
  }
}

static void moduleAttribute(const Scan *s, const Value *base, Name name,
                            Items *found) {
  const Scope *scope = base->source;
  if (base == &anyModule) {
    noteRead(s, HoldsModule, name);
  } else if (!scope || !addVariable(s, scope->names, name, found)) {
    addLookup(s, (Lookup){base, name}, found);
    Items hooks = {0};
    if (scope)
      addVariable(s, scope->names, internName(s->l->names, "__getattr__"),
                  &hooks);
    reachAll(s, hooks, UseCall);
    if (hooks.count)
      addCandidates(s, found, &anyEscaped);
  }
  if (isAmong(name, "__dict__ __setattr__ __delattr__ __getattribute__"))
    reach(s, base, UseChange);
}

// The `apply` of a torch.autograd.Function calls its static methods.
static bool isAutogradsApply(const Value *base, Name name) {
  const Class *class = classOf(base);
  return class && class->isAutogradFunction && !strcmp(name, "apply");
}

static void reachMethods(const Scan *s, const Value *base) {
  Frame *names = base->source->names;
  watch(s, &names->watchers);
  for (intptr_t i = 0; i < names->variables.count; i++) {
    Items members = {0};
    addCandidates(s, &members, names->variables.at[i]->value);
    FOR_EACH (member, members)
      if ((*member)->kind == ValueHelper)
        reach(s, (*member)->closure->binds == BindsClass ? base : *member,
              UseCall);
  }
}

void attributeOf(const Scan *s, const Value *base, Name name, Items *found) {
  const Object *object = base->object;
  if (object)
    watch(s, &base->object->watchers);
  const Value *field =
      base->kind == ValueRecord ? entryIn(base, stringValue(s->l, name)) : NULL;
  if (field) {
    addCandidates(s, found, field);
  } else if (base->kind == ValueConstexpr) {
    if (!strcmp(name, "value"))
      addCandidates(s, found, base->inner);
    else if (isDunder(name))
      reach(s, base, UseChange);
    else
      attributeOf(s, base->inner, name, found);
  } else if (isAutogradsApply(base, name)) {
    reachMethods(s, base);
  } else if (classOf(base) || (object && object->type)) {
    classAttribute(s, base, object ? object->type : base->source, name, found);
  } else if (isNameTable(base) && !strcmp(name, "update")) {
    loseItem(s, base, NULL);
  } else if (isNameTable(base)) {
    reach(s, base,
          isAmong(name, "copy get items keys values") ? UseContents
                                                      : UseChange);
  } else if (base->kind == ValueHelper && !strcmp(name, "__globals__")) {
    addNameTable(s, base->scope, found);
  } else if (base->kind == ValueNamespace) {
    moduleAttribute(s, base, name, found);
  } else if (base->kind == ValueTuple || base->kind == ValueDict) {
    reach(s, base,
          isAmong(name, "copy count get index items keys values") ? UseContents
                                                                  : UseChange);
  } else if (base->kind == ValueHelper && base->closure->isJitted &&
             isAmong(name, "configs fn values")) {
    // `fn` is the same kernel with one decorator less.
    addCandidates(s, found, *name == 'f' ? base : NULL);
    addCandidates(s, found, *name == 'c' ? base->closure->configs : NULL);
    FOR_EACH (rules, base->closure->heuristics)
      addCandidates(s, found, *name == 'v' ? *rules : NULL);
  } else if (base->kind == ValueHelper && !strcmp(name, "_unsafe_update_src")) {
    loseAttribute(s, base, name);
  } else if (!isAmong(name, "__name__ __qualname__ __doc__ __module__")) {
    reach(s, base, UseAny);
  }
}

static bool isModuleTable(const Value *value) {
  return isOpaque(value) && !strcmp(value->string, "sys.modules");
}

void itemOf(const Scan *s, const Value *base, const Value *key, Items *found) {
  base = unwrapped(base);
  if (base->object)
    watch(s, &base->object->watchers);
  if (isNameTable(base) && key && key->kind == ValueString)
    moduleAttribute(s, base->source ? base : &anyModule, key->string, found);
  else if (isModuleTable(base))
    addModule(s, key && key->kind == ValueString ? key->string : NULL, found);
  else if (base->kind == ValueDict && key)
    addCandidates(s, found, entryIn(base, key));
  else if (base->kind == ValueDict || (base->kind == ValueTuple && key))
    FOR_EACH (item, base->items)
      addCandidates(s, found, *item);
  else
    reach(s, base, UseContents);
}

void loseAttribute(const Scan *s, const Value *base, Name name) {
  Lowering *l = s->l;
  const Object *object = base->object;
  Scan changer = *s;
  changer.unknown = NULL;
  const Scope *scope = base->kind == ValueNamespace ? base->source : NULL;
  if (base == &anyModule) {
    noteStore(&changer, HoldsModule, name);
  } else if (scope && scope->names && !isAmong(name, "__bases__ __class__")) {
    if (scope->kind == ScopeSource || !l->host->losesOnlyWrites)
      loseVariable(&changer, variableIn(l, scope->names, name), NULL);
  } else if (base->kind == ValueHelper && base->closure->isJitted) {
    if (isAmong(name, "src _src fn configs values _unsafe_update_src"))
      loseObject(s, base);
  } else if (base->kind == ValueHelper) {
    // A decorator's copy of the function shares these.
    declarationsOf(l, base->function)->isPatched |=
        isAmong(name, "__code__ __defaults__ __kwdefaults__");
    reach(s, base, UseChange);
  } else if (object && object->value) { // A member of an enumeration.
    loseBindings(s, object->type->names);
    reach(s, object->value, UseAny);
    loseObject(s, base);
  } else {
    reach(s, base, UseChange);
  }
}

void loseItem(const Scan *s, const Value *base, const Value *key) {
  base = unwrapped(base);
  if (isNameTable(base) && key && key->kind == ValueString) {
    loseAttribute(s, base->source ? base : &anyModule, key->string);
  } else if (isNameTable(base) && base->source && base->source->names) {
    loseBindings(s, base->source->names);
  } else if (isModuleTable(base)) {
    Items modules = {0};
    itemOf(s, base, key, &modules);
    reachAll(s, modules, UseAny);
    s->l->host->hasOtherPaths = true;
  } else if (base->object && base->object->isEnviron && key) {
    const Value *old = entryIn(base, key);
    if (!old || old->kind != ValueUnknown)
      setEntry(s->l, &((Value *)base)->items, key, changedHere(s));
    watch(s, &base->object->watchers);
  } else {
    reach(s, base, UseChange);
  }
}
