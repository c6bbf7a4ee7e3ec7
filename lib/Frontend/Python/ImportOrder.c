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

// The statement may run now, and see other values than it did.
static void runLate(Scan *s, const Task *task) {
  if (task->names->scope->isPerhapsImported)
    scanStatement(s, task->stmt);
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

void noteDependency(Lowering *l, Scope *module, Tasks *watchers) {
  if (module->isPerhapsImported && module->kind == ScopeSource)
    VEC_PUSH(l->arena, module->dependencies, {module->current, watchers});
}

static void notePlace(Lowering *l, const void *place, const Value *value,
                      Tasks *watchers) {
  Scope *module = l->host->running;
  const FirstChange *change = mapGet(&l->host->firstChanges, place);
  if (change && change->time < module->names->birth &&
      value->kind != ValueUnknown &&
      !(change->before && isIdentical(change->before, value)))
    fail(l,
         "only running Python can tell whether '%s' was imported, by a "
         "computed name, before this changed",
         module->name);
  noteDependency(l, module, watchers);
}

static void noteObjects(Lowering *l, Map *seen, const Value *value) {
  if (!value || !needsFreezing(value) || mapGet(seen, value))
    return;
  mapSet(seen, value, value);
  if (isMutable(value))
    notePlace(l, value->object, value, &value->object->watchers);
  deepen(l);
  if (value->kind == ValueConstexpr)
    noteObjects(l, seen, value->inner);
  else if (hasItems(value))
    FOR_EACH (item, value->items)
      noteObjects(l, seen, *item);
  l->depth--;
}

// The variables of a call that is still running are left out, since they start
// anew each time.
void noteImportsRead(Lowering *l, Variable *variable) {
  const Scope *module = l->host->running;
  const Frame *frame = variable->frame;
  const Value *value = variable->value;
  if (!module || module->kind != ScopeSource ||
      (frame->function && !frame->isCaptured) ||
      !(module->isPerhapsImported ||
        (l->host->importedAnyAt && !isOwnOf(module, frame->birth))))
    return;
  Map seen = {l->arena};
  if (frame->scope && frame->scope->kind == ScopeSource)
    notePlace(l, variable, value, &variable->watchers);
  noteObjects(l, &seen, value);
  if (value->kind == ValueHelper && value->closure)
    for (intptr_t i = 0; i < value->function->parameters.count; i++)
      noteObjects(l, &seen, value->closure->defaults[i]);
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

void watchForLateRun(Lowering *l, Scope *module, intptr_t mark) {
  if (!module->isPerhapsImported || !module->names)
    return;
  Scan late = {0};
  FOR_EACH (read, module->dependencies) {
    if (!late.task || late.task->stmt != read->stmt)
      late = waitingScan(
          l, (Task){runLate, .names = module->names, .stmt = read->stmt});
    watch(&late, read->watchers);
  }
  for (intptr_t i = mark; i < l->host->journal.count; i++) {
    Variable *variable = l->host->journal.at[i].variable;
    if (!variable || !variable->name)
      continue;
    late = waitingScan(
        l, (Task){writeLate, .names = module->names, .variable = variable});
    watch(&late, &variable->watchers);
  }
}
