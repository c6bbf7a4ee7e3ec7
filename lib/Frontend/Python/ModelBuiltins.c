// ModelBuiltins.c: the module `_tilec`, which gives the models in Models/ what
// they cannot say in Python.
#include "Python.h"

#include "tilec/Hardware/Targets.h"

#include <string.h>

static const Value *lowerArch(Lowering *l, Arguments a) {
  (void)a;
  return intLiteral(l, l->triton.capability ? l->triton.capability
                                            : defaultTarget()->capability);
}

// The name, the multiprocessors and a block's shared memory, of the card that
// stands for the target.
static const Value *lowerCard(Lowering *l, Arguments a) {
  (void)a;
  const Target *target = l->triton.capability
                             ? targetForGpu(l->triton.capability)
                             : defaultTarget();
  Items items = {0};
  VEC_PUSH(l->arena, items, textValue(l, target->card.name));
  VEC_PUSH(l->arena, items, intLiteral(l, target->card.multiprocessors));
  VEC_PUSH(l->arena, items, intLiteral(l, target->limits.sharedBytes));
  return tupleOf(l, items);
}

static const Value *lowerRecord(Lowering *l, Arguments a) {
  return newContainer(l, ValueRecord, a.at[0]->items);
}

static const Value *lowerEnviron(Lowering *l, Arguments a) {
  (void)a;
  Value *table = newContainer(l, ValueDict, (Items){0});
  table->object->isEnviron = true;
  return table;
}

static const Value *lowerRefuse(Lowering *l, Arguments a) {
  fail(l, "%s", expectString(l, a.at[0], "the message"));
}

// Each of these decorators sets one part of a function's closure.
static const Value *lowerDecorator(Lowering *l, Arguments a) {
  const char *name = a.builtin->name;
  Value *function = copyFunction(l, a.at[0]);
  Closure *closure = function->closure;
  if (!strcmp(name, "jitted")) {
    closure->isJitted = true;
    closure->debug = a.at[1];
  }
  closure->isConstexpr |= !strcmp(name, "compile_time");
  if (!strcmp(name, "cached"))
    closure->results = ARENA_NEW(l->arena, Items);
  if (!strcmp(name, "renamed"))
    closure->name = expectString(l, a.at[1], "the name");
  if (!strcmp(name, "with_heuristics"))
    VEC_PUSH(l->arena, closure->heuristics, a.at[1]);
  if (!strcmp(name, "with_configs")) {
    closure->configs = a.at[1];
    closure->pruning = a.at[2];
  }
  return function;
}

static const Value *lowerDataclass(Lowering *l, Arguments a) {
  const Class *class = classOf(a.at[0]);
  if (!class || class->kind != ClassPlain || class->base)
    fail(l, "only running Python can make a dataclass of %s",
         describe(l, a.at[0]));
  declareFields(l, a.at[0]->source,
                truth(l, a.at[1]) == &trueValue ? ClassFrozenData : ClassData);
  return a.at[0];
}

static const Value *lowerAggregate(Lowering *l, Arguments a) {
  const Class *class = classOf(a.at[0]);
  if (!class || class->kind != ClassPlain ||
      (class->base && class->base->class->kind != ClassAggregate))
    fail(l, "an aggregate is a class whose base, if any, is an aggregate too");
  declareFields(l, a.at[0]->source, ClassAggregate);
  return a.at[0];
}

static const Value *lowerReplace(Lowering *l, Arguments a) {
  const Value *old = a.at[0];
  Scope *type = old->object ? old->object->type : NULL;
  if (!type || type->class->kind != ClassAggregate)
    fail(l, "aggregate_replace needs an aggregate, but got %s",
         describe(l, old));
  Items fields = {0}, changes = a.at[1]->items;
  appendItems(l, &fields, old->items);
  for (intptr_t i = 0; i < changes.count; i += 2) {
    if (!entryIn(old, changes.at[i]))
      fail(l, "%s has no field '%s'", type->class->declared->name,
           changes.at[i]->string);
    setEntry(l, &fields, changes.at[i], changes.at[i + 1]);
  }
  return construct(l, type, (Items){0}, fields);
}

static const Value *lowerImportModule(Lowering *l, Arguments a) {
  Name name = expectString(l, a.at[0], "the name");
  Scope *own = l->frame->scope;
  if (name == own->fullName)
    return namespaceValue(l, own->name, own);
  if (!isModuleName(name))
    fail(l, "only running Python can import '%s'", name);
  return importedValue(l,
                       &(Import){name, .path = name, .position = l->position});
}

static const Value *lowerAuto(Lowering *l, Arguments a) {
  return builtinValue(l, a.builtin, NULL);
}

const Builtin modelBuiltins[] = {
    {"arch", "", lowerArch},
    {"card", "", lowerCard},
    {"record", "**fields", lowerRecord, TakesObjects},
    {"environ", "", lowerEnviron},
    {"refuse", "message", lowerRefuse},
    {"jitted", "function, debug=None", lowerDecorator},
    {"compile_time", "function", lowerDecorator},
    {"cached", "function", lowerDecorator},
    {"renamed", "function, name", lowerDecorator},
    {"with_heuristics", "function, values", lowerDecorator, TakesObjects},
    {"with_configs", "function, configs, pruning", lowerDecorator,
     TakesObjects},
    {"dataclass", "cls, frozen", lowerDataclass},
    {"aggregate", "cls", lowerAggregate},
    {"aggregate_replace", "instance, /, **changes", lowerReplace},
    {"import_module", "name", lowerImportModule},
    {"auto", "", lowerAuto},
    {NULL},
};
