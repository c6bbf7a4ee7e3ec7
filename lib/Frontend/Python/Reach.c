// Reach.c: makes unknown all that code which is not followed could change.
//
// Such code starts from the names that it mentions, and a library from what it
// is handed. A mutable object that it gets hold of is lost for good, with all
// that it holds. A function that it gets may be called at any later time, so it
// becomes a task: its body is scanned now, and again whenever something that it
// reads has changed and unfollowed code runs.
#include "Reach.h"

#include <string.h>

void enqueue(Lowering *l, Task *task) {
  if (!task->isQueued)
    VEC_PUSH(l->arena, l->host->pending, task);
  task->isQueued = true;
}

Task *addTask(const Scan *s, const void *key, Task task) {
  Lowering *l = s->l;
  key = key ? (const char *)key + s->isGuessed : NULL;
  if (key && mapGet(&l->host->tasks, key))
    return NULL;
  Task *added = memcpy(ARENA_NEW(l->arena, Task), &task, sizeof(task));
  added->scan =
      (Scan){l, s->frame, s->locals, s->line, added, .isGuessed = s->isGuessed};
  if (key)
    mapSet(&l->host->tasks, key, added);
  enqueue(l, added);
  return added;
}

void watch(const Scan *s, Tasks *watchers) {
  if (s->isBrief && s->task->names)
    noteDependency(s->l, s->task->names->scope, watchers);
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
  if (value && value->kind == ValueUnknown) {
    addCandidates(s, candidates, &anyEscaped);
    FOR_EACH (candidate, value->candidates)
      addCandidates(s, candidates, *candidate);
  } else if (value == &anyMember) {
    reach(s, value, UseAny);
  } else if (value) {
    VEC_PUSH(s->l->arena, *candidates, value);
  }
}

static void runCode(Scan *s, const Task *task) {
  if (task->function)
    scanFunction(s, task->function);
  if (task->code)
    scanExpr(s, task->code, UseAny);
  reachAll(s, task->cursors, UseContents);
}

void keepCode(const Scan *s, const Function *function, const Expr *expr) {
  Scan inner = *s;
  inner.frame = s->frame->isClass && function ? s->frame->enclosing : s->frame;
  addTask(&inner, NULL, (Task){runCode, .function = function, .code = expr});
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
  // Those who read the variable may have seen an object that was lost since.
  bool isLost =
      old && old->kind == ValueUnknown && !mapGet(&l->host->lostObjects, old);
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
  mapSet(&s->l->host->lostObjects, value, value);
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
    addTask(s, frame, (Task){escapeNames, .names = frame});
}

void loseBindings(const Scan *s, Frame *names) {
  if (!s->l->host->losesOnlyWrites)
    addTask(s, &names->missing, (Task){rebindNames, .names = names});
}

void loseEverything(const Scan *s) {
  Host *host = s->l->host;
  if (s->isGuessed) {
    loseTrackOfModules(s);
    return;
  }
  host->everythingLost |= !host->losesOnlyWrites;
  FOR_EACH (module, host->sources)
    if ((*module)->names)
      loseFrame(s, (*module)->names);
  for (Frame *frame = s->frame; frame; frame = frame->enclosing)
    loseFrame(s, frame);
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

// The modules of libraries are not changed by way of another's globals.
void reachGlobal(const Scan *s, const Value *value, Use use) {
  reach(s, value, isLibrarys(value) ? UseCall : use);
}

void setMissing(const Scan *s, Frame *frame, const Value *unknown) {
  if (!frame->missing ||
      frame->missing->candidates.count != unknown->candidates.count)
    FOR_EACH (variable, frame->variables)
      if (!(*variable)->value)
        wake(s->l, &(*variable)->watchers);
  frame->missing = unknown;
}

// No code binds `tl` or `__name__` anew by reflection.
void rebindNames(Scan *s, const Task *task) {
  Frame *frame = task->names;
  setMissing(s, frame, frame->missing ? frame->missing : changedHere(s));
  frame->mayHideBuiltins = true;
  for (intptr_t i = 0; i < frame->variables.count; i++) {
    Variable *variable = frame->variables.at[i];
    if (variable->value && !isLibrarys(variable->value) &&
        strcmp(variable->name, "__name__") != 0)
      loseVariable(s, variable, NULL);
  }
  watch(s, &frame->watchers);
}

// A package leads to all its modules, so those are lost only by the attributes
// that code names.
void escapeNames(Scan *s, const Task *task) {
  Frame *frame = task->names;
  bool holdsModules = frame == frame->scope->names && isPackage(frame->scope);
  Items values = {0};
  addCandidates(s, &values, frame->missing);
  FOR_EACH (variable, frame->variables)
    addCandidates(s, &values, (*variable)->value);
  FOR_EACH (value, values)
    if (holdsModules && (*value)->kind == ValueNamespace &&
        *value != &anyEscaped && !classOf(*value) && !isNameTable(*value))
      loseTrackOfModules(s);
    else
      reachGlobal(s, *value, UseAny);
  rebindNames(s, task);
}

//===--- Values -----------------------------------------------------------===//

void reachAll(const Scan *s, Items items, Use use) {
  FOR_EACH (item, items)
    if (*item)
      reach(s, *item, use);
}

static void reachClass(const Scan *s, const Scope *scope) {
  for (; scope && scope->kind == ScopeSource; scope = scope->class->base)
    if (scope->class->kind < ClassNamedTuple)
      loseFrame(s, scope->names);
    else
      holdClass(s, scope);
}

static void loseEnvironment(const Scan *s) {
  const Value *os = libraryModule(s->l, "os");
  reach(s, valueIn(os->source->names, internName(s->l->names, "environ")),
        UseAny);
}

static bool startsWith(const char *name, const char *prefix) {
  return !strncmp(name, prefix, strlen(prefix));
}

// The ways in which a library hands out modules and frames, or finds more.
static void reachOpaque(const Scan *s, Name name, Use use) {
  Lowering *l = s->l;
  if (startsWith(name, "sys.path") || startsWith(name, "sys.meta_path") ||
      startsWith(name, "site.addsitedir"))
    l->host->hasOtherPaths = true;
  if (startsWith(name, "os.environb") || startsWith(name, "dotenv.load_dotenv"))
    loseEnvironment(s);
  if (isAmong(name, "gc inspect pkgutil pydoc sys") ||
      startsWith(name, "sys.modules"))
    loseTrackOfModules(s);
  if (use > UseContents &&
      (startsWith(name, "sys.modules") ||
       startsWith(name, "unittest.mock.patch") ||
       isAmong(name, "gc.get_objects gc.get_referents gc.get_referrers "
                     "importlib.reload inspect.getmodule pkgutil.resolve_name "
                     "pydoc.locate")))
    loseEverything(s);
  l->host->hasFinalizers |= startsWith(name, "weakref");
  const char *dot = strrchr(name, '.');
  if (dot && (!isDunder(dot + 1) || !strcmp(dot + 1, "__import__")))
    noteReflection(s, HoldsAnything, internName(l->names, dot + 1));
}

static void reachNamespace(const Scan *s, const Value *value, Use use) {
  const Scope *scope = value->source;
  if (reachStandIn(s, value, use))
    return;
  if (!scope)
    reachOpaque(s, value->string, use);
  else if (scope->class)
    reachClass(s, scope);
  else if (s->isGuessed && scope->kind == ScopeSource && !isNameTable(value))
    loseTrackOfModules(s);
  else if (s->isGuessed && scope->kind != ScopeSource)
    return;
  else if (scope->names && (scope->kind == ScopeSource ||
                            (scope->kind == ScopeHost && use >= UseAny)))
    loseFrame(s, scope->names);
  else if (!strcmp(scope->name, "os"))
    loseEnvironment(s);
}

static void reachBuiltin(const Scan *s, const Value *value) {
  const char *name = value->builtin->name;
  if (value->receiver)
    reach(s, value->receiver,
          value->builtin->flags & ChangesReceiver ? UseChange : UseContents);
  else
    noteReflection(s, HoldsAnything, internName(s->l->names, name));
  if (!strcmp(name, "super"))
    for (Frame *frame = s->frame; frame->function; frame = frame->enclosing)
      loseFrame(s, frame);
  else if (isAmong(name, "eval exec globals locals vars"))
    for (Frame *frame = s->frame; frame; frame = frame->enclosing)
      loseFrame(s, frame);
  if (isAmong(name, "eval exec locals vars"))
    for (const Locals *at = s->locals; at; at = at->outer)
      reachAll(s, at->traced, UseAny);
}

static const void *keyOf(const Value *function) {
  const Closure *closure = function->closure;
  return closure->results ? (const void *)closure->results : closure;
}

static void escapeCells(Scan *s, const Task *task) {
  if (!s->l->host->seesCells)
    watch(s, &s->l->host->sightWatchers);
  else
    for (Frame *frame = task->names; frame->function; frame = frame->enclosing)
      loseFrame(s, frame);
}

// A jitted function only ever runs as a kernel, which changes no host value.
static void reachFunction(const Scan *s, const Value *value, Use use) {
  const Closure *closure = value->closure;
  if (closure->isJitted)
    return;
  Scan inner = {s->l, closure->enclosing,
                .line = value->function->position.line,
                .isGuessed = s->isGuessed};
  if (addTask(&inner, keyOf(value),
              (Task){runCode, .function = value->function})) {
    reachAll(s, (Items){closure->defaults, value->function->parameters.count},
             UseAny);
    if (closure->enclosing->function)
      addTask(s, NULL, (Task){escapeCells, .names = closure->enclosing});
    if (closure->receiver)
      reach(s, closure->receiver, UseAny);
    if (closure->results)
      reachAll(s, *closure->results, UseAny);
  }
  // Whoever holds a function can set its code and its defaults.
  if (use >= UseAny && value->scope->kind == ScopeSource && !s->isGuessed &&
      !s->l->host->losesOnlyWrites)
    loseObject(s, value);
}

bool mayHaveStaleResults(Lowering *l, const Value *function, bool isMutable) {
  for (int isGuessed = 0; isGuessed < 2; isGuessed++) {
    const Task *task =
        mapGet(&l->host->tasks, (const char *)keyOf(function) + isGuessed);
    if (task && (isMutable || task->isQueued || task->runs > 1))
      return true;
  }
  return false;
}

static void reachIterator(const Scan *s, const Value *value) {
  const Iterator *iterator = value->iterator;
  Task task = {runCode, .code = iterator->generator};
  FOR_EACH (cursor, iterator->cursors)
    VEC_PUSH(s->l->arena, task.cursors, cursor->subject);
  Scan inner = {s->l, iterator->frame ? iterator->frame : s->frame,
                .line = s->line, .isGuessed = s->isGuessed};
  addTask(&inner, iterator, task);
  if (!iterator->isView)
    loseObject(s, value);
}

static void escapeValue(Scan *s, const Task *task) {
  const Value held = *task->value;
  if (held.kind == ValueUnknown)
    return;
  if (isMutable(&held))
    loseObject(s, task->value);
  Scope *type = held.object ? held.object->type : NULL;
  reachClass(s, type);
  // Code that is not guessed at may still get to what it held.
  if (isMutable(&held) && s->isGuessed) {
    Value *remains = copyValue(s->l, &held);
    remains->object = newObject(s->l, false);
    remains->object->type = type;
    VEC_PUSH(s->l->arena, ((Value *)task->value)->candidates, remains);
  }
  if (isEnumMember(&held))
    reach(s, held.object->value, UseAny);
  if (hasItems(&held))
    reachAll(s, held.items, UseAny);
}

// A view or an iterator would show what is added later, too.
static void escapeContents(Scan *s, const Task *task) {
  const Value *value = task->value;
  if (value->kind == ValueUnknown)
    return;
  watch(s, &value->object->watchers);
  reachAll(s, value->items, UseAny);
  if (s->l->host->seesReceivers)
    reach(s, value, UseAny);
  else
    watch(s, &s->l->host->sightWatchers);
}

static void reachData(const Scan *s, const Value *value, Use use) {
  bool isCollection = value->kind == ValueTuple || value->kind == ValueDict;
  if (value->kind == ValueString)
    noteSpeltOut(s, value->string);
  if (value->kind == ValueConstexpr) {
    // It is a value, which no code changes without saying so.
    reach(s, value->inner, use);
    if (use == UseChange || (use >= UseAny && s->l->host->setsConstexprs))
      loseObject(s, value);
    else if (use >= UseAny)
      VEC_PUSH(s->l->arena, s->l->host->heldConstexprs, value);
  } else if (use == UseContents && isCollection && isMutable(value)) {
    addTask(s, value->object, (Task){escapeContents, value});
  } else if (value->object || hasItems(value)) {
    addTask(s, value, (Task){escapeValue, value});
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
  s.isRepeat = task->runs++;
  task->run(&s, task);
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

static void runBriefly(Scan *s, const Task *task) {
  s->isBrief = true;
  s->unknown = s->isRepeat ? NULL : task->value;
  if (task->stmt)
    scanStatement(s, task->stmt);
  else
    scanExpr(s, task->code, task->use);
}

// A loop, or a function that the code calls, may change what it reads. So it is
// a task too, until the others have finished.
static void loseBriefly(Lowering *l, int32_t line, Task wanted) {
  Loss loss = startLoss(l);
  loss.scan.line = line;
  wanted.names = l->host->running ? l->host->running->names : NULL;
  Task *task = addTask(&loss.scan, NULL, wanted);
  finishLoss(&loss);
  task->isQueued = true; // So nothing queues it again.
}

void loseStatement(Lowering *l, const Stmt *stmt, const Value *unknown) {
  loseBriefly(l, stmt->position.line,
              (Task){runBriefly, unknown, .stmt = stmt});
}

void loseExpr(Lowering *l, const Expr *expr, Use use) {
  loseBriefly(l, expr->position.line, (Task){runBriefly, .code = expr, use});
}

void loseValue(Lowering *l, const Value *value, Use use) {
  Loss loss = startLoss(l);
  reach(&loss.scan, value, use);
  finishLoss(&loss);
}

void runEscapedCode(Lowering *l) { loseValue(l, &noneValue, UseTest); }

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
