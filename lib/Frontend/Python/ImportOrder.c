// ImportOrder.c: modules that Python may run at another time than tilec does.
//
// A module runs once, at its first import. If that import is in code that
// Python may not reach, the module may really run later. After an import by a
// computed name, it may have run already. Either matters only if something
// that it reads or writes has changed in between.
#include "Reach.h"

bool isOwnOf(const Scope *module, int64_t birth) {
  FOR_EACH (period, module->imports)
    if (period->start < birth && birth <= period->end)
      return false;
  return birth >= module->names->birth;
}

// The module may run now, and see other values than it did.
static void runLate(Scan *s, const Task *task) {
  Scope *module = task->names->scope;
  if (!module->isPerhapsImported)
    return;
  scanBlock(s, module->body);
  rebindNames(s, task);
}

static void writeLate(Scan *s, const Task *task) {
  if (task->names->scope->isPerhapsImported)
    loseVariable(s, task->variable, NULL);
}

// A scan whose task is not run until something wakes it.
static Scan waitingScan(Lowering *l, Task task) {
  Task *waiting = ARENA_NEW(l->arena, Task);
  *waiting = task;
  waiting->scan = (Scan){l, task.names, .line = 1, .task = waiting};
  return waiting->scan;
}

// The first change of a variable or an object since an import by a computed
// name.
typedef struct {
  int64_t time;
  const Value
      *before; // Null, or the only value that it has had until the last.
} FirstChange;

typedef struct {
  Scan late;
  Map seen;
} Reading;

static void notePlace(Reading *reading, const void *place, const Value *value,
                      Tasks *watchers) {
  Lowering *l = reading->late.l;
  const Scope *module = l->host->running;
  const FirstChange *change = mapGet(&l->host->firstChanges, place);
  if (change && change->time < module->names->birth &&
      value->kind != ValueUnknown &&
      !(change->before && isIdentical(change->before, value)))
    fail(l,
         "only running Python can tell whether '%s' was imported, by a "
         "computed name, before this changed",
         module->name);
  if (module->isPerhapsImported)
    watch(&reading->late, watchers);
}

static void noteObjects(Reading *reading, const Value *value) {
  if (!value || !needsFreezing(value) || mapGet(&reading->seen, value))
    return;
  Lowering *l = reading->late.l;
  mapSet(&reading->seen, value, value);
  if (isMutable(value))
    notePlace(reading, value->object, value, &value->object->watchers);
  deepen(l);
  if (value->kind == ValueConstexpr)
    noteObjects(reading, value->inner);
  else if (hasItems(value))
    FOR_EACH (item, value->items)
      noteObjects(reading, *item);
  l->depth--;
}

void noteForeignRead(Lowering *l, Variable *variable) {
  Scope *module = l->host->running;
  if (!module || module->kind != ScopeSource ||
      !(module->isPerhapsImported || l->host->importedAnyAt) ||
      isOwnOf(module, variable->frame->birth))
    return;
  Task *late = mapGet(&l->host->tasks, &module->isPerhapsImported);
  Reading reading = {
      late ? late->scan
           : waitingScan(l, (Task){runLate, .names = module->names}),
      {l->arena}};
  mapSet(&l->host->tasks, &module->isPerhapsImported, reading.late.task);
  const Value *value = variable->value;
  notePlace(&reading, variable, value, &variable->watchers);
  noteObjects(&reading, value);
  if (value->kind == ValueHelper && value->closure)
    for (intptr_t i = 0; i < value->function->parameters.count; i++)
      noteObjects(&reading, value->closure->defaults[i]);
}

// No module is taken to see another that is only half run.
void noteForeignChange(Lowering *l, const void *place, const Value *before,
                       int64_t birth) {
  Host *host = l->host;
  if (!host->importedAnyAt || !host->running || isOwnOf(host->running, birth))
    return;
  FirstChange *change = mapGet(&host->firstChanges, place);
  if (!change) {
    change = ARENA_NEW(l->arena, FirstChange);
    *change = (FirstChange){host->clock, before};
    mapSet(&host->firstChanges, place, change);
  } else if (change->before && !isIdentical(change->before, before)) {
    change->before = NULL;
  }
}

void noteForeignWrites(Lowering *l, Scope *module, intptr_t mark) {
  Host *host = l->host;
  for (intptr_t i = mark; module->isPerhapsImported && i < host->journal.count;
       i++) {
    Variable *variable = host->journal.at[i].variable;
    if (!variable || !variable->name)
      continue;
    Scan late = waitingScan(
        l, (Task){writeLate, .names = module->names, .variable = variable});
    watch(&late, &variable->watchers);
  }
}
