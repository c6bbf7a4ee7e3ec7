#include "Autotune.h"
#include "Triton.h"

#include <string.h>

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
  Items configs;
  Items kept; // By the user's early_config_prune.
} Reading;

static void readConfigs(Lowering *l, void *data) {
  Reading *reading = data;
  const Value *list = l->host->launched->closure->configs;
  if (list->kind == ValueUnknown)
    fail(l, "its list %s", list->clause);
  Items configs = iterate(l, frozen(l, list));
  FOR_EACH (config, configs)
    entriesOf(l, fieldOf(l, expectKnown(l, NULL, *config), "kwargs"));
  reading->configs = reading->kept = configs;
}

// A configuration that is pruned may give a wrong result for this call.
static void pruneConfigs(Lowering *l, void *data) {
  Reading *reading = data;
  const Value *pruning = l->host->launched->closure->pruning;
  const Value *prune =
      entryIn(&(Value){ValueDict, .items = entriesOf(l, pruning)},
              textValue(l, "early_config_prune"));
  if (!prune || prune == &noneValue)
    return;
  const Value *arguments = argumentDict(l, reading->kernel);
  const Value *configs = newContainer(l, ValueTuple, reading->configs);
  reading->kept =
      iterate(l, frozen(l, callWithKeywords(l, expectKnown(l, NULL, prune),
                                            ITEMS(configs, arguments),
                                            arguments->items)));
}

static bool isKept(const Reading *reading, const Value *config) {
  FOR_EACH (kept, reading->kept)
    if (*kept == config)
      return true;
  return false;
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

static bool suppliesConstant(Lowering *l, const Function *kernel,
                             const Value *config) {
  Items entries = fieldOf(l, config, "kwargs")->items;
  for (intptr_t i = 0; i < entries.count; i += 2) {
    const Variable *variable = parameterNamed(l, kernel, entries.at[i]);
    if (variable && !variable->value)
      return true;
  }
  return false;
}

static void applyConfig(Lowering *l, const Function *kernel,
                        const Value *config) {
  Items entries = fieldOf(l, config, "kwargs")->items;
  for (intptr_t i = 0; i < entries.count; i += 2) {
    Variable *variable = parameterNamed(l, kernel, entries.at[i]);
    if (!variable || variable->value)
      continue;
    variable->value = entries.at[i + 1];
    variable->isTuned = true;
  }
}

// Pruning, and a configuration's hook, are Python that the result may depend
// on.
static void listChoices(Lowering *l, Reading *reading, Tuning *tuning) {
  const Value *pruning = l->host->launched->closure->pruning;
  bool isPruned =
      pruning && pruning != &noneValue && reading->configs.count > 1;
  Failure failure = isPruned ? attempt(l, pruneConfigs, reading) : (Failure){0};
  const char *why =
      failure.message
          ? arenaFormat(l->arena, "its pruning cannot be evaluated (%s)",
                        failure.message)
          : NULL;
  for (intptr_t i = 0; i < reading->configs.count && !failure.message; i++) {
    const Value *config = reading->configs.at[i];
    if (!agreesWithCall(l, reading->kernel, config))
      continue;
    if (!isKept(reading, config))
      why = "those that agree with the signature are pruned";
    else if (fieldOf(l, config, "pre_hook") != &noneValue)
      why = "its configurations need their pre_hook to run before each launch";
    else if (!isPruned || !tuning->choices.count)
      VEC_PUSH(l->arena, tuning->choices, intLiteral(l, i));
  }
  if (why && !tuning->choices.count)
    tuning->failure.message = arenaFormat(
        l->arena, "%s; choose one with -D " CONFIG_CONSTANT "=N", why);
}

Tuning applyAutotune(Lowering *l, const Function *kernel) {
  Tuning tuning = {&noneValue, &noneValue};
  Reading reading = {kernel};
  if (l->host->launched->closure->configs)
    tuning.failure = attempt(l, readConfigs, &reading);
  Items configs = reading.configs;
  if (!configs.count)
    return tuning;
  const Value *chosen =
      definedValue(l, internName(l->names, CONFIG_CONSTANT), NULL);
  if (!chosen)
    listChoices(l, &reading, &tuning);
  if (tuning.failure.message) {
    // It is of no account if the signature gives all that the list could.
    bool isNeeded = false;
    FOR_EACH (config, configs)
      isNeeded |= suppliesConstant(l, kernel, *config);
    tuning.failure = isNeeded ? tuning.failure : (Failure){0};
    return tuning;
  }
  bool isListed = chosen || tuning.choices.count;
  chosen = chosen ? chosen : isListed ? tuning.choices.at[0] : intLiteral(l, 0);
  int64_t place = expectConstantInt(l, chosen, CONFIG_CONSTANT);
  if (place < 0 || place >= configs.count)
    fail(l, CONFIG_CONSTANT " must be from 0 to %d", (int)configs.count - 1);
  tuning.changesConstants = suppliesConstant(l, kernel, configs.at[place]);
  applyConfig(l, kernel, configs.at[place]);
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
      value =
          defaultOf(l, l->host->launched, parameter - kernel->parameters.at);
    if (value)
      appendItems(l, &entries,
                  ITEMS(stringValue(l, parameter->name), frozen(l, value)));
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

// A number keeps the arguments' type, to suit the kernel's own, so a launch
// checks that it fits.
static const Value *narrowed(Lowering *l, const Value *wide, Element element) {
  Interval range = elementInterval(element);
  if (intervalHolds(range, wide->interval))
    return convert(l, wide, element);
  const Value *fits = binary(
      l, OperatorAnd, binaryInt(l, OperatorGreaterEqual, wide, range.low),
      binaryInt(l, OperatorLessEqual, wide, range.high));
  const Symbol *condition = launchSymbolOf(l, fits);
  if (!condition)
    return wide;
  VEC_PUSH(l->arena, l->kernel.asserts, symbolFormula(&l->symbols, condition));
  return convert(l, wide, element);
}

// Python's integers do not wrap, so the rule is computed in 64 bits.
static void runHeuristic(Lowering *l, void *data) {
  Heuristic *heuristic = data;
  const Value *arguments = argumentDict(l, heuristic->kernel);
  const Value *result = callValue(l, heuristic->rule, ITEMS(arguments));
  if (result->kind == ValueTile) {
    Element element = result->element;
    result =
        callValue(l, heuristic->rule, ITEMS(withWideIntegers(l, arguments)));
    if (isIntegerElement(element) && result->element != element)
      result = narrowed(l, result, element);
  }
  heuristic->result = frozen(l, result);
}

// A rule that reads an integer argument gives a run-time value, which will do
// unless it sizes a tile.
void applyHeuristics(Lowering *l, const Function *kernel, Tuning *tuning) {
  Items tables = reversedItems(l, l->host->launched->closure->heuristics);
  FOR_EACH (table, tables) {
    if (!lacksArguments(l, kernel))
      continue;
    Items entries = entriesOf(l, frozen(l, *table));
    for (intptr_t i = 0; i < entries.count; i += 2) {
      Name name = expectString(l, entries.at[i], "a key");
      Variable *variable = parameterNamed(l, kernel, entries.at[i]);
      const Value **option = !strcmp(name, "num_warps")    ? &tuning->warps
                             : !strcmp(name, "num_stages") ? &tuning->stages
                                                           : NULL;
      if (variable ? variable->value != NULL : !option)
        continue;
      Heuristic heuristic = {kernel, entries.at[i + 1]};
      l->host->isInHeuristic = true;
      Failure failure = attempt(l, runHeuristic, &heuristic);
      l->host->isInHeuristic = false;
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
