#include "Autotune.h"
#include "Triton.h"

#include <string.h>

// Projects wrap these decorators, and mostly keep their names and keywords.
static const Expr *argumentOf(const Expr *decorator, const char *ending,
                              const char *keyword, bool mayBeFirst) {
  if (decorator->kind != ExprCall)
    return NULL;
  Name name = decoratorName(decorator);
  size_t length = strlen(name), endingLength = strlen(ending);
  mayBeFirst &=
      length >= endingLength && !strcmp(name + length - endingLength, ending);
  FOR_EACH (argument, decorator->call.arguments)
    if (argument->keyword ? !strcmp(argument->keyword, keyword) : mayBeFirst)
      return argument->value;
  return NULL;
}

static const Value *lowerDecoratorPart(Lowering *l, const Function *kernel,
                                       const Expr *expr) {
  return lowerInScope(l, l->frame->scope, (Position){kernel->position.line},
                      NULL, expr);
}

static const Value *fieldOf(Lowering *l, const Value *config,
                            const char *name) {
  return expectMember(l, config, internName(l->names, name));
}

// Null unless the key names a parameter.
static Variable *parameterNamed(Lowering *l, const Function *kernel,
                                const Value *key) {
  FOR_EACH (parameter, kernel->parameters)
    if (key->kind == ValueString && parameter->name == key->string)
      return variableNamed(l, parameter->name);
  return NULL;
}

typedef struct {
  const Function *kernel;
  const Expr *list;
  Items configs;
} Reading;

static void readConfigs(Lowering *l, void *data) {
  Reading *reading = data;
  l->position = reading->list->position;
  Items configs =
      iterate(l, lowerDecoratorPart(l, reading->kernel, reading->list));
  FOR_EACH (config, configs)
    entriesOf(l, fieldOf(l, *config, "kwargs"));
  reading->configs = configs;
}

static bool agreesWithCall(Lowering *l, const Function *kernel,
                           const Value *config) {
  Items entries = fieldOf(l, config, "kwargs")->items;
  for (intptr_t i = 0; i < entries.count; i += 2) {
    const Variable *variable = parameterNamed(l, kernel, entries.at[i]);
    if (variable && variable->value &&
        !isIdentical(variable->value, entries.at[i + 1]))
      return false;
  }
  return true;
}

// Returns whether the configuration set a parameter.
static bool applyConfig(Lowering *l, const Function *kernel,
                        const Value *config) {
  Items entries = fieldOf(l, config, "kwargs")->items;
  bool hasSet = false;
  for (intptr_t i = 0; i < entries.count; i += 2) {
    Variable *variable = parameterNamed(l, kernel, entries.at[i]);
    if (!variable || variable->value)
      continue;
    variable->value = entries.at[i + 1];
    hasSet = variable->isTuned = true;
  }
  return hasSet;
}

Tuning applyAutotune(Lowering *l, const Function *kernel) {
  Tuning tuning = {&noneValue, &noneValue};
  Reading reading = {kernel};
  bool isPruned = false;
  FOR_EACH (decorator, kernel->decorators) {
    reading.list = reading.list
                       ? reading.list
                       : argumentOf(*decorator, "autotune", "configs", true);
    isPruned |= argumentOf(*decorator, "", "prune_configs_by", false) != NULL;
  }
  if (reading.list)
    tuning.failure = attempt(l, readConfigs, &reading);
  Items configs = reading.configs;
  if (!configs.count)
    return tuning;
  // Pruning and hooks are Python that a configuration may need to be right.
  const Value *chosen =
      definedValue(l, internName(l->names, CONFIG_CONSTANT), NULL);
  for (intptr_t i = 0; i < configs.count && !chosen; i++)
    if (agreesWithCall(l, kernel, configs.at[i]) &&
        (!tuning.choices.count ||
         (!isPruned && fieldOf(l, configs.at[i], "pre_hook") == &noneValue)))
      VEC_PUSH(l->arena, tuning.choices, intLiteral(l, i));
  bool isListed = chosen || tuning.choices.count;
  chosen = chosen ? chosen : isListed ? tuning.choices.at[0] : intLiteral(l, 0);
  int64_t place = expectConstantInt(l, chosen, CONFIG_CONSTANT);
  if (place < 0 || place >= configs.count)
    fail(l, CONFIG_CONSTANT " must be from 0 to %d", (int)configs.count - 1);
  tuning.changesConstants = applyConfig(l, kernel, configs.at[place]);
  if (isListed) {
    tuning.warps = fieldOf(l, configs.at[place], "num_warps");
    tuning.stages = fieldOf(l, configs.at[place], "num_stages");
  }
  return tuning;
}

const Value *argumentDict(Lowering *l, const Function *kernel) {
  Items entries = {0};
  FOR_EACH (parameter, kernel->parameters) {
    const Value *value = valueIn(l->frame, parameter->name);
    if (!value && parameter->initial)
      value = lowerDefault(l, l->frame->scope, NULL, parameter->initial);
    if (value)
      appendItems(l, &entries, ITEMS(stringValue(l, parameter->name), value));
  }
  return compoundValue(l, ValueDict, entries);
}

static bool lacksArguments(const Lowering *l, const Function *kernel) {
  FOR_EACH (parameter, kernel->parameters)
    if (!valueIn(l->frame, parameter->name))
      return true;
  return false;
}

typedef struct {
  const Function *kernel;
  const Value *rule, *result;
} Heuristic;

static const Value *withWideIntegers(Lowering *l, const Value *arguments) {
  Items items = {0};
  appendItems(l, &items, arguments->items);
  FOR_EACH (item, items)
    if ((*item)->kind == ValueTile && isIntegerElement((*item)->element) &&
        (*item)->element != ElementU64)
      *item = convert(l, *item, ElementI64);
  return compoundValue(l, ValueDict, items);
}

// Python's integers do not wrap, so a test such as `M * N >= 2**31` is made in
// 64 bits. A number keeps the arguments' type, to suit the kernel's own.
static void runHeuristic(Lowering *l, void *data) {
  Heuristic *heuristic = data;
  const Value *arguments = argumentDict(l, heuristic->kernel);
  const Value *result = callValue(l, heuristic->rule, ITEMS(arguments));
  if (result->kind == ValueTile && result->element == ElementBool)
    result =
        callValue(l, heuristic->rule, ITEMS(withWideIntegers(l, arguments)));
  heuristic->result = result;
}

// A rule that reads an integer argument gives a run-time value, which will do
// unless it sizes a tile.
void applyHeuristics(Lowering *l, const Function *kernel, Tuning *tuning) {
  FOR_EACH (decorator, kernel->decorators) {
    const Expr *table = argumentOf(*decorator, "heuristics", "values", true);
    if (!table || !lacksArguments(l, kernel))
      continue;
    l->position = table->position;
    Items entries = entriesOf(l, lowerDecoratorPart(l, kernel, table));
    for (intptr_t i = 0; i < entries.count; i += 2) {
      Name name = expectString(l, entries.at[i], "a key");
      Variable *variable = parameterNamed(l, kernel, entries.at[i]);
      const Value **option = !strcmp(name, "num_warps")    ? &tuning->warps
                             : !strcmp(name, "num_stages") ? &tuning->stages
                                                           : NULL;
      if (variable ? variable->value != NULL : !option)
        continue;
      Heuristic heuristic = {kernel, entries.at[i + 1]};
      Failure failure = attempt(l, runHeuristic, &heuristic);
      if (variable && failure.message)
        fail(l,
             "the heuristic for '%s' cannot be evaluated (%s); give it in the "
             "signature, as %s=...",
             name, failure.message, name);
      if (variable)
        variable->value = heuristic.result;
      if (option && !failure.message && isIntLiteral(heuristic.result))
        *option = heuristic.result;
    }
  }
}
