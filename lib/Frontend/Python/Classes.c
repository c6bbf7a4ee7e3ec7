// Classes.c: classes, and the instances of those that redefine no operator.
#include "Python.h"

#include <string.h>

bool isSubclass(const Scope *scope, const Scope *base) {
  while (scope && scope != base)
    scope = scope->class->base;
  return scope;
}

const Value *inheritedMember(Lowering *l, const Scope *scope, Name name) {
  for (; scope; scope = scope->class->base) {
    const Value *member = boundIn(l, scope, name);
    if (member || scope->names->missing)
      return member ? member : scope->names->missing;
  }
  return NULL;
}

const Value *classMember(Lowering *l, Scope *scope, const Value *instance,
                         Name name) {
  const Value *member = inheritedMember(l, scope, name);
  if (!member || member->kind != ValueHelper ||
      (member->closure->isJitted && scope->class->kind != ClassAggregate) ||
      member->closure->receiver)
    return member;
  Binds binds = member->closure->binds;
  if (binds == BindsNothing || (binds == BindsInstance && !instance))
    return member;
  if (binds == BindsProperty && !instance)
    fail(l, "the property '%s' needs an instance", name);
  Value *bound = copyFunction(l, member);
  bound->closure->receiver =
      binds == BindsClass ? namespaceValue(l, scope->name, scope) : instance;
  return binds == BindsProperty ? callValue(l, bound, (Items){0}) : bound;
}

const Value *aggregateMethod(Lowering *l, const Value *value,
                             const char *name) {
  Scope *type = value->object ? value->object->type : NULL;
  return type && type->class->kind == ClassAggregate
             ? classMember(l, type, value, internName(l->names, name))
             : NULL;
}

//===--- Bases ------------------------------------------------------------===//

// The classes of the models that give a subclass its kind.
static bool takeModelBase(Class *class, Name name) {
  static const struct {
    const char *name;
    ClassKind kind;
    ValueKind mixin;
  } bases[] = {{"builtins.object", ClassPlain},
               {"typing.NamedTuple", ClassNamedTuple},
               {"enum.Enum", ClassEnum},
               {"enum.IntEnum", ClassEnum, ValueLiteral},
               {"enum.StrEnum", ClassEnum, ValueString},
               {"enum.Flag", ClassFlag},
               {"enum.IntFlag", ClassFlag, ValueLiteral}};
  for (int i = 0; i < COUNT_OF(bases); i++) {
    if (strcmp(name, bases[i].name) != 0)
      continue;
    class->kind = bases[i].kind;
    class->printsValue = bases[i].mixin;
    class->mixin = bases[i].mixin ? bases[i].mixin : class->mixin;
    return true;
  }
  return false;
}

// Returns false for a base that may do anything to its subclass.
static bool takeBase(Lowering *l, Class *class, const Value *base) {
  if (base->kind == ValueBuiltin && isAmong(base->builtin->name, "int str")) {
    class->mixin = *base->builtin->name == 'i' ? ValueLiteral : ValueString;
    return true;
  }
  if (isOpaque(base)) {
    class->hasHiddenBase = true;
    class->isAutogradFunction =
        !strcmp(base->string, "torch.autograd.Function");
    return isAmong(base->string, "abc.ABC torch.autograd.Function "
                                 "torch.nn.Module typing.Protocol");
  }
  const Class *inherited = classOf(base);
  if (!inherited || base->source->kind != ScopeSource)
    return inherited && takeModelBase(class, base->string);
  if (class->base || class->hasHiddenBase ||
      inheritedMember(l, base->source,
                      internName(l->names, "__init_subclass__")))
    return false;
  class->base = base->source;
  class->hasHiddenBase = inherited->hasHiddenBase;
  if (inherited->kind >= ClassEnum) {
    class->kind = inherited->kind;
    class->printsValue = inherited->printsValue;
    class->mixin = inherited->mixin ? inherited->mixin : class->mixin;
  }
  return true;
}

// Python renames `__name` inside a class, which is not modelled.
static bool hasPrivateName(const Frame *names) {
  FOR_EACH (variable, names->variables)
    if ((*variable)->value && !strncmp((*variable)->name, "__", 2) &&
        !isDunder((*variable)->name))
      return true;
  return false;
}

// A descriptor is told of its class, and what is unknown may be one.
static bool mayHoldDescriptor(const Lowering *l, const Frame *names) {
  FOR_EACH (variable, names->variables)
    if ((*variable)->value && (*variable)->value->kind == ValueUnknown)
      return l->host->hasDescriptors;
  return false;
}

const Value *makeClass(Lowering *l, const Function *declared) {
  Class *class = ARENA_NEW(l->arena, Class);
  class->declared = declared;
  Items bases = {0};
  bool isKnown = true;
  for (intptr_t i = 0;
       declared->bases && i < declared->bases->call.arguments.count; i++) {
    const Argument *argument = &declared->bases->call.arguments.at[i];
    VEC_PUSH(l->arena, bases, valueOrUnknown(l, argument->value));
    isKnown &= !argument->keyword && takeBase(l, class, bases.at[i]);
  }
  if (declarationsOf(l, declared)->outer.count)
    failUnsupported(l, "'global' in the body of a class");
  Frame *outer = l->frame;
  Scope *scope = ARENA_NEW(l->arena, Scope);
  *scope = (Scope){
      outer->scope->kind,
      internName(l->names, arenaFormat(l->arena, "%s.%s", outer->scope->name,
                                       declared->name)),
      outer->scope->fileName, openFrame(l, outer, NULL), .class = class};
  scope->names->isClass = true;
  scope->names->takesDefinitions = scope->kind == ScopeSource;
  intptr_t mark = l->trail.count;
  lowerStatements(l, declared->body, EndsNothing);
  l->trail.count = mark;
  l->frame = outer;
  l->host->hasDescriptors |=
      valueIn(scope->names, internName(l->names, "__set_name__")) != NULL;
  const Value *value = namespaceValue(l, scope->name, scope);
  if (!isKnown || hasPrivateName(scope->names) ||
      mayHoldDescriptor(l, scope->names)) {
    class->kind = ClassPlain;
    FOR_EACH (base, bases)
      loseValue(l, *base, UseAny);
    loseValue(l, value, UseAny);
  } else if (class->kind == ClassNamedTuple) {
    declareFields(l, scope, ClassNamedTuple);
  } else if (class->kind >= ClassEnum) {
    makeMembers(l, scope);
  } else if (class->mixin) {
    class->hasHiddenBase = true;
  }
  return value;
}

//===--- Instances --------------------------------------------------------===//

static bool isOrdinaryField(const Expr *annotation) {
  if (annotation->kind == ExprSubscript)
    annotation = annotation->subscript.base;
  return annotation->kind == ExprString
             ? !strstr(annotation->string, "Var")
             : !isAmong(decoratorName(annotation), "ClassVar InitVar KW_ONLY");
}

// Leaves `fields` null if only Python could tell what they are.
void declareFields(Lowering *l, Scope *scope, ClassKind kind) {
  Class *class = scope->class;
  class->kind = kind;
  Function *function = ARENA_NEW(l->arena, Function);
  *function = (Function){class->declared->name, class->declared->position};
  Items defaults = {0};
  if (class->base && !class->base->class->fields)
    return;
  if (class->base) {
    const Value *inherited = class->base->class->fields;
    Parameters parameters = inherited->function->parameters;
    FOR_EACH (parameter, parameters)
      VEC_PUSH(l->arena, function->parameters, *parameter);
    appendItems(l, &defaults,
                (Items){inherited->closure->defaults, parameters.count});
  }
  spend(l, class->declared->body.count);
  FOR_EACH (item, class->declared->body) {
    const Stmt *stmt = *item;
    if (blockCount(stmt))
      return;
    if (stmt->kind != StmtAssign || !stmt->assign.annotation ||
        stmt->assign.targets.at[0]->kind != ExprName)
      continue;
    Name name = stmt->assign.targets.at[0]->name;
    const Value *initial = boundIn(l, scope, name);
    if (!isOrdinaryField(stmt->assign.annotation) ||
        (initial && initial->kind == ValueUnknown))
      return;
    intptr_t place = 0;
    while (place < defaults.count &&
           function->parameters.at[place].name != name)
      place++;
    if (place == defaults.count) {
      VEC_PUSH(l->arena, defaults, NULL);
      VEC_PUSH(l->arena, function->parameters, {name, stmt->position});
    }
    if (initial) {
      defaults.at[place] = initial;
      function->parameters.at[place].initial = stmt->assign.targets.at[0];
    }
  }
  Closure *closure = ARENA_NEW(l->arena, Closure);
  *closure = (Closure){function->name, scope->names->enclosing, defaults.at};
  class->fields = copyValue(
      l, &(Value){ValueHelper, .function = function, .closure = closure});
}

static bool canMakeInstances(const Scope *scope) {
  if (scope->kind != ScopeSource || scope->class->hasHiddenBase ||
      scope->names->missing || (scope->class->kind && !scope->class->fields))
    return false;
  FOR_EACH (variable, scope->names->variables)
    if ((*variable)->value && isDunder((*variable)->name) &&
        !isAmong((*variable)->name, "__init__ __post_init__ __call__ __doc__ "
                                    "__hash__ __repr__ __slots__ __str__") &&
        !(scope->class->kind == ClassAggregate &&
          isAmong((*variable)->name,
                  "__add__ __getitem__ __mul__ __sub__ __truediv__")))
      return false;
  const Scope *base = scope->class->base;
  return !base || ((base->class->kind == ClassPlain ||
                    (base->class->kind == ClassAggregate &&
                     scope->class->kind == ClassAggregate)) &&
                   canMakeInstances(base));
}

// Triton runs an aggregate's own __init__ as Python, even for a kernel.
static const Value *initializeAggregate(Lowering *l, Scope *scope, Name init,
                                        Items arguments, Items keywords) {
  Value *instance = (Value *)compoundValue(l, ValueRecord, (Items){0});
  instance->object = newObject(l, true);
  instance->object->type = scope;
  Value *method = copyFunction(
      l, expectKnown(l, init, classMember(l, scope, instance, init)));
  method->closure->isConstexpr = true;
  callWithKeywords(l, method, arguments, keywords);
  return frozen(l, instance);
}

const Value *construct(Lowering *l, Scope *scope, Items arguments,
                       Items keywords) {
  const Class *class = scope->class;
  if (class->kind >= ClassEnum && arguments.count == 1 && !keywords.count)
    return memberWithValue(l, scope, arguments.at[0]);
  Name init = internName(l->names, "__init__");
  bool isAggregate = class->kind == ClassAggregate,
       hasInit = valueIn(scope->names, init);
  if (!canMakeInstances(scope) || (class->fields && hasInit && !isAggregate))
    fail(l, "only running Python can make a '%s'", class->declared->name);
  if (isAggregate && hasInit)
    return initializeAggregate(l, scope, init, arguments, keywords);
  Items fields = {0};
  if (class->fields) {
    const Value **at = bindValues(l, class->fields, arguments, keywords);
    FOR_EACH (field, class->fields->function->parameters)
      appendItems(l, &fields, ITEMS(stringValue(l, field->name), *at++));
    init = internName(l->names, "__post_init__");
    arguments = keywords = (Items){0};
  }
  Value *instance = (Value *)compoundValue(l, ValueRecord, fields);
  instance->object = newObject(
      l, l->frame->isHost && class->kind != ClassNamedTuple && !isAggregate);
  instance->object->type = scope;
  // Printing or hashing the instance may call these at any time.
  static const char *const unseen[] = {"__hash__", "__repr__", "__str__"};
  for (int i = 0; i < COUNT_OF(unseen) && l->host->isImporting; i++) {
    const Value *hook =
        inheritedMember(l, scope, internName(l->names, unseen[i]));
    if (hook)
      loseValue(l, hook, UseCall);
  }
  const Value *method = classMember(l, scope, instance, init);
  if (method)
    callWithKeywords(l, expectKnown(l, init, method), arguments, keywords);
  else if (arguments.count || keywords.count)
    fail(l, "%s takes no arguments", class->declared->name);
  return instance;
}
