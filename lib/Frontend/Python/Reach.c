// Reach.c: makes unknown all that code which is not followed could change.
//
// Such code starts from the names that it mentions, and a library from what it
// is handed. A mutable object that it gets hold of is lost for good, with all
// that it holds. A function that it gets may be called at any later time, so it
// becomes a task: its body is scanned now, and again whenever something that it
// reads has changed and unfollowed code runs.
#include "Reach.h"

#include <string.h>

struct Task {
  Scan scan;
  // One of these is set, but an iterator has both `code` and `cursors`.
  const Value *value;    // It escapes.
  const Value *contents; // Its items escape.
  Frame *names; // Any of them may be bound anew, and they escape unless it
                // `keepsValues`.
  const Function *function;
  const Expr *code;
  Items cursors;
  Name attribute; // Of something untraced, which may be any module.
  bool isStore, isKey, keepsValues;
  bool ifImportedLater, isQueued;
  int runs;
};

static const char anyModuleName[] = "any module",
                  anyAttribute[] = "any attribute";
const Value anyModule = {ValueNamespace, .string = anyModuleName};
const Value anyNameTable = {ValueNamespace, .string = anyModuleName,
                            .isNameTable = true};

const Value anyMember = {ValueNamespace, .string = anyAttribute};

static void enqueue(Lowering *l, Task *task) {
  if (!task->isQueued)
    VEC_PUSH(l->arena, l->host->pending, task);
  task->isQueued = true;
}

// Returns null if `key`, which may be null, has a task already.
static Task *addTask(const Scan *s, const void *key, Task task) {
  Lowering *l = s->l;
  if (key && mapGet(&l->host->tasks, key))
    return NULL;
  Task *added = memcpy(ARENA_NEW(l->arena, Task), &task, sizeof(task));
  added->scan = (Scan){l, s->frame, s->locals, s->line, added};
  if (key)
    mapSet(&l->host->tasks, key, added);
  enqueue(l, added);
  return added;
}

void watch(const Scan *s, Tasks *watchers) {
  if (s->task &&
      (!watchers->count || watchers->at[watchers->count - 1] != s->task))
    VEC_PUSH(s->l->arena, *watchers, s->task);
}

void wake(Lowering *l, Tasks *watchers) {
  FOR_EACH (task, *watchers)
    enqueue(l, *task);
  watchers->count = 0;
}

void addCandidates(const Scan *s, Items *candidates, const Value *value) {
  if (value && value->kind == ValueUnknown)
    FOR_EACH (candidate, value->candidates)
      VEC_PUSH(s->l->arena, *candidates, *candidate);
  else if (value)
    VEC_PUSH(s->l->arena, *candidates, value);
}

void keepCode(const Scan *s, const Function *function, const Expr *expr) {
  Scan inner = *s;
  inner.frame = s->frame->isClass && function ? s->frame->enclosing : s->frame;
  addTask(&inner, NULL, (Task){.function = function, .code = expr});
}

//===--- Losing -----------------------------------------------------------===//

const Value *changedHere(const Scan *s) {
  Arena *arena = s->l->arena;
  return unknownValue(s->l,
                      arenaFormat(arena,
                                  "may be changed by way of %s:%d, which only "
                                  "running Python can follow",
                                  s->frame->scope->fileName, s->line),
                      NULL);
}

void loseVariable(const Scan *s, Variable *variable, const Value *candidate) {
  Lowering *l = s->l;
  const Value *old = variable->value;
  bool isLost = old && old->kind == ValueUnknown;
  const Value *unknown = s->unknown ? orElse(l, s->unknown, old)
                         : isLost   ? old
                                    : orElse(l, changedHere(s), old);
  unknown = orElse(l, unknown, candidate);
  if (s->unknown || !isLost ||
      unknown->candidates.count != old->candidates.count) {
    noteAssignment(l, variable);
    variable->value = unknown;
  }
  watch(s, &variable->watchers);
}

void loseObject(const Scan *s, const Value *value) {
  if (value->object)
    wake(s->l, &value->object->watchers);
  Value *lost = (Value *)value;
  lost->kind = ValueUnknown;
  lost->object = NULL;
  lost->clause = changedHere(s)->clause;
  lost->cause = NULL;
  lost->candidates = (Items){0};
  lost->holdsObjects = false;
}

void loseFrame(const Scan *s, Frame *frame) {
  if (!s->l->host->losesOnlyWrites)
    addTask(s, frame, (Task){.names = frame});
}

void loseBindings(const Scan *s, Frame *names) {
  if (!s->l->host->losesOnlyWrites)
    addTask(s, &names->missing, (Task){.names = names, .keepsValues = true});
}

// Modules have got to code that does not trace them. Each attribute that it
// takes of something untraced now counts as that of every module.
static void loseTrackOfModules(const Scan *s) {
  Host *host = s->l->host;
  if (!host->hasLostTrack && !host->losesOnlyWrites) {
    host->hasLostTrack = true;
    wake(s->l, &host->untraced);
  }
}

void noteUntraced(const Scan *s, Name attribute, bool isStore, bool isKey) {
  Lowering *l = s->l;
  attribute = attribute ? attribute : anyAttribute;
  if (l->host->losesOnlyWrites)
    return;
  Name key = internName(
      l->names, arenaFormat(l->arena, "%d%d%s", isStore, isKey, attribute));
  Task *task = addTask(
      s, key,
      (Task){.attribute = attribute, .isStore = isStore, .isKey = isKey});
  if (task)
    VEC_PUSH(l->arena, *(isKey ? &l->host->untracedKeys : &l->host->untraced),
             task);
  else if (l->host->hasLostTrack && !s->task)
    enqueue(l, mapGet(&l->host->tasks, key));
}

static void reachVariable(const Scan *s, Variable *variable, bool isStore) {
  const Value *value = variable ? variable->value : NULL;
  if (!value)
    return;
  watch(s, &variable->watchers);
  if (isStore)
    loseVariable(s, variable, NULL);
  else if (value->kind != ValueNamespace || classOf(value))
    reach(s, value, value->kind == ValueHelper ? UseCall : UseAny);
}

static void reachUntraced(const Scan *s, Name attribute, bool isStore) {
  Host *host = s->l->host;
  for (intptr_t i = 0; i < host->sources.count; i++) {
    Frame *names = host->sources.at[i]->names;
    if (!names)
      continue;
    if (attribute != anyAttribute) {
      reachVariable(s, mapGet(&names->byName, attribute), isStore);
    } else if (isStore) {
      loseBindings(s, names);
    } else {
      watch(s, &names->watchers);
      FOR_EACH (variable, names->variables)
        if ((*variable)->value && isMutable((*variable)->value))
          reachVariable(s, *variable, false);
    }
  }
}

void loseEverything(const Scan *s) {
  Host *host = s->l->host;
  host->everythingLost |= !host->losesOnlyWrites;
  FOR_EACH (module, host->sources)
    if ((*module)->names)
      loseFrame(s, (*module)->names);
}

void loseConstexprs(const Scan *s) {
  Host *host = s->l->host;
  if (host->losesOnlyWrites)
    return;
  host->setsConstexprs = true;
  FOR_EACH (held, host->heldConstexprs)
    loseObject(s, *held);
  host->heldConstexprs.count = 0;
}

void noteForeignRead(Lowering *l, Variable *variable) {
  Scope *module = l->host->perhapsImported;
  if (!module || variable->frame->birth >= module->names->birth ||
      variable->frame->scope->kind != ScopeSource)
    return;
  Task *task = ARENA_NEW(l->arena, Task);
  *task = (Task){{l, module->names, .line = 1, .task = task},
                 .names = module->names,
                 .ifImportedLater = true};
  watch(&task->scan, &variable->watchers);
  if (isMutable(variable->value))
    watch(&task->scan, &variable->value->object->watchers);
}

// No code binds `tl` or `__name__` anew by reflection. A package leads to all
// its modules, so those are lost only by the attributes that code names.
static void loseNames(const Scan *s, Frame *frame, bool keepsValues) {
  bool holdsModules = frame == frame->scope->names && isPackage(frame->scope);
  frame->missing = frame->missing ? frame->missing : changedHere(s);
  frame->mayHideBuiltins = true;
  for (intptr_t i = 0; i < frame->variables.count; i++) {
    Variable *variable = frame->variables.at[i];
    if (!variable->value)
      continue;
    Items values = {0};
    addCandidates(s, &values, keepsValues ? NULL : variable->value);
    FOR_EACH (value, values)
      if (holdsModules && (*value)->kind == ValueNamespace && !classOf(*value))
        loseTrackOfModules(s);
      else
        reach(s, *value, isLibrarys(*value) ? UseCall : UseAny);
    if (!isLibrarys(variable->value) && strcmp(variable->name, "__name__") != 0)
      loseVariable(s, variable, NULL);
  }
  watch(s, &frame->watchers);
}

//===--- Values -----------------------------------------------------------===//

void reachAll(const Scan *s, Items items, Use use) {
  FOR_EACH (item, items)
    if (*item)
      reach(s, *item, use);
}

// The members of an enumeration, and a named tuple's fields, cannot be set.
static void reachClass(const Scan *s, const Scope *scope, Use use) {
  for (; scope; scope = scope->class->base) {
    if (scope->kind != ScopeSource)
      return;
    if (scope->class->kind < ClassNamedTuple) {
      loseFrame(s, scope->names);
      continue;
    }
    FOR_EACH (variable, scope->names->variables)
      if ((*variable)->value)
        reach(s, (*variable)->value,
              (*variable)->value->kind == ValueHelper ? UseCall : use);
  }
}

static void loseEnvironment(const Scan *s) {
  const Value *os = libraryModule(s->l, "os");
  reach(s, valueIn(os->source->names, internName(s->l->names, "environ")),
        UseAny);
}

// The ways in which a library hands out modules and frames, or finds more.
static void reachOpaque(const Scan *s, Name name, Use use) {
  if (!strncmp(name, "sys.path", strlen("sys.path")) ||
      !strncmp(name, "sys.meta_path", strlen("sys.meta_path")) ||
      !strcmp(name, "site.addsitedir"))
    s->l->host->hasOtherPaths = true;
  if (isAmong(name, "dotenv.load_dotenv os.environb") ||
      !strncmp(name, "os.environb.", strlen("os.environb.")))
    loseEnvironment(s);
  if (name == anyModuleName && use < UseChange)
    loseTrackOfModules(s);
  else if (use > UseContents &&
           (name == anyModuleName ||
            !strncmp(name, "sys.modules", strlen("sys.modules")) ||
            !strncmp(name, "unittest.mock.patch",
                     strlen("unittest.mock.patch")) ||
            isAmong(name,
                    "gc.get_objects gc.get_referrers importlib.reload "
                    "inspect.getmodule pkgutil.resolve_name pydoc.locate")))
    loseEverything(s);
}

static void reachNamespace(const Scan *s, const Value *value, Use use) {
  const Scope *scope = value->source;
  s->l->host->hasLostTables |= value == &anyNameTable;
  s->l->host->hasSharedTables |= value == &anyNameTable && use > UseContents;
  if (value == &anyMember && (use == UseChange || (use == UseAny && s->calls)))
    noteUntraced(s, NULL, false, false);
  if (value == &anyNameTable)
    wake(s->l, &s->l->host->untracedKeys);
  if (!scope)
    reachOpaque(s, value->string, use);
  else if (scope->class)
    reachClass(s, scope, UseAny);
  else if (scope->names && (scope->kind == ScopeSource ||
                            (scope->kind == ScopeHost && use >= UseAny)))
    loseFrame(s, scope->names);
  else if (!strcmp(scope->name, "os"))
    loseEnvironment(s);
}

static void loseAnyAttribute(const Scan *s) {
  loseConstexprs(s);
  noteUntraced(s, NULL, true, false);
}

static void reachBuiltin(const Scan *s, const Value *value) {
  const char *name = value->builtin->name;
  if (value->receiver)
    reach(s, value->receiver,
          value->builtin->flags & ChangesReceiver ? UseChange : UseContents);
  else if (isAmong(name, "__import__ import_module"))
    loseTrackOfModules(s);
  else if (isAmong(name, "setattr delattr"))
    loseAnyAttribute(s);
  else if (!strcmp(name, "super"))
    for (Frame *frame = s->frame; frame->function; frame = frame->enclosing)
      loseFrame(s, frame);
  else if (isAmong(name, "eval exec globals locals vars"))
    for (Frame *frame = s->frame; frame; frame = frame->enclosing)
      loseFrame(s, frame);
}

static const void *keyOf(const Value *function) {
  const Closure *closure = function->closure;
  return closure->results ? (const void *)closure->results : closure;
}

// A jitted function only ever runs as a kernel, which changes no host value.
static void reachFunction(const Scan *s, const Value *value, Use use) {
  const Closure *closure = value->closure;
  if (closure->isJitted)
    return;
  Scan inner = {s->l, closure->enclosing,
                .line = value->function->position.line};
  if (addTask(&inner, keyOf(value), (Task){.function = value->function})) {
    reachAll(s, (Items){closure->defaults, value->function->parameters.count},
             UseAny);
    if (closure->receiver)
      reach(s, closure->receiver, UseAny);
    if (closure->results)
      reachAll(s, *closure->results, UseAny);
  }
  // Whoever holds a function can set its code and its defaults.
  if (use >= UseAny && value->scope->kind == ScopeSource &&
      !s->l->host->losesOnlyWrites)
    loseObject(s, value);
}

bool mayHaveStaleResults(Lowering *l, const Value *function, bool isMutable) {
  const Task *task = mapGet(&l->host->tasks, keyOf(function));
  return task && (isMutable || task->isQueued || task->runs > 1);
}

static void reachIterator(const Scan *s, const Value *value) {
  const Iterator *iterator = value->iterator;
  Task task = {.code = iterator->generator};
  FOR_EACH (cursor, iterator->cursors)
    VEC_PUSH(s->l->arena, task.cursors, cursor->subject);
  Scan inner = {s->l, iterator->frame ? iterator->frame : s->frame,
                .line = s->line};
  addTask(&inner, iterator, task);
  if (!iterator->isView)
    loseObject(s, value);
}

static void escape(const Scan *s, const Value *value) {
  const Value held = *value;
  if (isMutable(value))
    loseObject(s, value);
  if (held.object && held.object->type)
    reachClass(s, held.object->type, UseAny);
  if (isEnumMember(&held))
    reach(s, held.object->value, UseAny);
  if (hasItems(&held))
    reachAll(s, held.items, UseAny);
}

static void reachData(const Scan *s, const Value *value, Use use) {
  bool isCollection = value->kind == ValueTuple || value->kind == ValueDict;
  if (value->kind == ValueConstexpr) {
    // It is a value, which no code changes without saying so.
    reach(s, value->inner, use);
    if (use == UseChange || (use == UseAny && s->l->host->setsConstexprs))
      loseObject(s, value);
    else if (use == UseAny)
      VEC_PUSH(s->l->arena, s->l->host->heldConstexprs, value);
  } else if (use == UseContents && isCollection && isMutable(value)) {
    // A view or an iterator would show what is added later, too.
    addTask(s, value->object, (Task){.contents = value});
  } else if (value->object || hasItems(value)) {
    addTask(s, value, (Task){.value = value});
  }
}

void reach(const Scan *s, const Value *value, Use use) {
  if (value->kind == ValueUnknown) {
    reachAll(s, value->candidates, use);
  } else if (s->l->host->losesOnlyWrites) {
    if (use == UseChange && (isMutable(value) || value->kind == ValueConstexpr))
      loseObject(s, value);
    else if (use == UseCall && value->kind == ValueHelper)
      reachFunction(s, value, use);
  } else if (value->kind == ValueIterator) {
    reachIterator(s, value);
  } else if (use == UseTest) {
    return;
  } else if (value->kind == ValueNamespace) {
    reachNamespace(s, value, use);
  } else if (value->kind == ValueBuiltin) {
    reachBuiltin(s, value);
  } else if (value->kind == ValueHelper) {
    reachFunction(s, value, use);
  } else {
    reachData(s, value, use);
  }
}

//===--- Running the tasks ------------------------------------------------===//

static void runTask(Task *task) {
  Scan s = task->scan;
  task->isQueued = false;
  task->runs++;
  if (task->value && task->value->kind != ValueUnknown) {
    escape(&s, task->value);
  }
  if (task->contents && task->contents->kind != ValueUnknown) {
    watch(&s, &task->contents->object->watchers);
    reachAll(&s, task->contents->items, UseAny);
  }
  if (task->names &&
      (!task->ifImportedLater || task->names->scope->isPerhapsImported))
    loseNames(&s, task->names, task->keepsValues);
  const Host *host = s.l->host;
  if (task->attribute &&
      (!task->isKey                      ? host->hasLostTrack
       : task->attribute == anyAttribute ? host->hasSharedTables
                                         : host->hasLostTables))
    reachUntraced(&s, task->attribute, task->isStore);
  if (task->function)
    scanFunction(&s, task->function);
  if (task->code)
    scanExpr(&s, task->code, UseAny);
  reachAll(&s, task->cursors, UseContents);
}

// A scan must not stop midway, so it is charged no steps, and is in no `try`.
typedef struct {
  Scan scan;
  int64_t steps;
  int guards;
} Loss;

static Loss startLoss(Lowering *l) {
  Loss loss = {
      {l, l->frame, .line = l->position.line}, l->steps, l->host->guards};
  l->steps = l->host->guards = 0;
  return loss;
}

static void finishLoss(const Loss *loss) {
  Lowering *l = loss->scan.l;
  for (Tasks *pending = &l->host->pending; pending->count;) {
    l->steps = 0;
    runTask(pending->at[--pending->count]);
  }
  l->steps = loss->steps;
  l->host->guards = loss->guards;
}

void loseStatement(Lowering *l, const Stmt *stmt, const Value *unknown) {
  Loss loss = startLoss(l);
  loss.scan.unknown = unknown;
  scanStatement(&loss.scan, stmt);
  finishLoss(&loss);
}

void loseExpr(Lowering *l, const Expr *expr, Use use) {
  Loss loss = startLoss(l);
  loss.scan.line = expr->position.line;
  scanExpr(&loss.scan, expr, use);
  finishLoss(&loss);
}

void loseValue(Lowering *l, const Value *value, Use use) {
  Loss loss = startLoss(l);
  reach(&loss.scan, value, use);
  finishLoss(&loss);
}

void loseLaterWrites(Lowering *l) {
  Host *host = l->host;
  Map tasks = host->tasks;
  host->tasks = (Map){l->arena};
  host->losesOnlyWrites = true;
  Tasks woken = host->pending;
  host->pending = (Tasks){0};
  FOR_EACH (function, host->everyFunction)
    if ((*function)->kind == ValueHelper &&
        !declarationsOf(l, (*function)->function)->wasCalled)
      loseValue(l, *function, UseCall);
  host->losesOnlyWrites = false;
  host->tasks = tasks;
  host->pending = woken;
}
