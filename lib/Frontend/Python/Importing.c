// Importing.c: runs a module, and gives up on the statements it cannot follow.
//
// A journal notes each change. It tells what a statement that stopped midway
// had in hand, and lets Forks.c undo an arm.
#include "Python.h"

#include <string.h>

//===--- The journal ------------------------------------------------------===//

void noteAssignment(Lowering *l, Variable *variable) {
  Host *host = l->host;
  if (!host->isImporting)
    return;
  VEC_PUSH(l->arena, host->journal,
           {variable, variable->value, variable->mayBeUnbound});
  variable->mayBeUnbound = false;
  if (variable->value)
    noteForeignChange(l, variable, variable->value, variable->frame->birth);
  wakeUsersOf(l, variable);
}

// A kernel's loops and branches lower their code any number of times, so what
// they call may change only the objects that it made.
Value *changeObject(Lowering *l, const Value *value, const Value *removed) {
  Object *object = value->object;
  Host *host = l->host;
  if (!isMutable(value) ||
      (!host->isImporting && (object->birth <= host->importedAt ||
                              object->block.ptr != l->block.ptr)))
    fail(l, "%s cannot be changed here", describe(l, value));
  if (host->isImporting)
    VEC_PUSH(l->arena, host->journal, {.value = value, .removed = removed});
  noteForeignChange(l, object, NULL, object->birth);
  wake(l, &object->watchers);
  return (Value *)value;
}

// An object that has been lost counts as old.
static int64_t birthOf(const Change *change) {
  const Object *object = change->variable ? NULL : change->value->object;
  return change->variable ? change->variable->frame->birth
         : object         ? object->birth
                          : 0;
}

bool hasChangedSince(const Lowering *l, intptr_t mark, int64_t birth) {
  for (intptr_t i = mark; i < l->host->journal.count; i++)
    if (birthOf(&l->host->journal.at[i]) <= birth)
      return true;
  return false;
}

void addDoubt(Lowering *l, bool isOfImport) {
  Doubts *doubts = &l->host->doubts;
  doubts->anywhere++;
  doubts->inThisModule++;
  doubts->ofImports += isOfImport;
}

void doubtImport(Lowering *l, Name name) {
  addDoubt(l, true);
  l->host->doubts.latest = arenaFormat(
      l->arena, "only Python can tell whether it can import '%s'", name);
}

void giveUpSince(Lowering *l, intptr_t mark) {
  spend(l, 64);
  addDoubt(l, false);
  for (intptr_t i = mark, end = l->host->journal.count; i < end; i++) {
    Change change = l->host->journal.at[i];
    const Value *displaced = !change.variable                 ? change.removed
                             : change.variable->frame->isOver ? NULL
                                                              : change.value;
    if (displaced)
      loseValue(l, displaced, UseAny);
  }
}

//===--- Statements -------------------------------------------------------===//

static void follow(Lowering *l, void *stmt) { runHostStatement(l, stmt); }

// Whether the statement may jump to one outside it, but for an exception.
static bool mayLeave(const Stmt *stmt, bool isInLoop) {
  if (stmt->kind == StmtBreak || stmt->kind == StmtContinue)
    return !isInLoop;
  bool loops = stmt->kind == StmtFor || stmt->kind == StmtWhile;
  for (int i = 0; i < blockCount(stmt); i++)
    FOR_EACH (inner, stmt->control.blocks[i])
      if (mayLeave(*inner, isInLoop || (loops && i == 0)))
        return true;
  return stmt->kind == StmtReturn;
}

static void giveUp(Lowering *l, const Stmt *stmt, intptr_t mark,
                   Failure failure) {
  Frame *frame = l->frame;
  frame->skips.value = frame->stops.value = frame->returned.value = &falseValue;
  l->position = stmt->position;
  giveUpSince(l, mark);
  const Value *unknown = unknownAfter(l, failure);
  loseStatement(l, stmt, unknown);
  l->host->doubts.latest = unknown->cause;
}

void importStatement(Lowering *l, const Stmt *stmt) {
  if (l->frame->scope->kind != ScopeSource) {
    runHostStatement(l, stmt);
    return;
  }
  intptr_t mark = l->host->journal.count;
  Failure failure = attempt(l, follow, (void *)stmt);
  if (!failure.message)
    return;
  if (failure.exception || l->steps > MaxSteps || mayLeave(stmt, false))
    failAgain(l, failure);
  giveUp(l, stmt, mark, failure);
  // The frames of the callers are then given up as well.
  if (l->host->seesLocals && l->frame->enclosing)
    failAgain(l, failure);
}

// A statement that never ends uses up its own steps and a part of the next
// one's, so that any file is read in bounded time.
static void runOutermost(Lowering *l, const Stmt *stmt) {
  enum { LeastSteps = 1000 };
  Host *host = l->host;
  intptr_t mark = host->journal.count, trail = l->trail.count;
  int64_t outer = l->steps;
  int64_t start = l->steps = minInt(host->spent / 3, MaxSteps - LeastSteps);
  Failure failure = attempt(l, follow, (void *)stmt);
  host->spent += l->steps - start;
  l->steps = 0;
  // An exception that nothing catches is taken for a gap in the models.
  bool isCaught = failure.exception && host->guards;
  if (failure.message && !isCaught)
    giveUp(l, stmt, mark, failure);
  l->steps = outer;
  l->trail.count = trail;
  if (isCaught)
    failAgain(l, failure);
}

bool holdsKernel(const Lowering *l, Stmts list) {
  if (l->frame->scope != l->file.scope)
    return false;
  FOR_EACH (item, list) {
    const Stmt *stmt = *item;
    if (stmt == l->host->kernel ||
        ((stmt->kind == StmtDef || stmt->kind == StmtClass) &&
         holdsKernel(l, stmt->function->body)))
      return true;
    for (int i = 0; i < blockCount(stmt); i++)
      if (holdsKernel(l, stmt->control.blocks[i]))
        return true;
  }
  return false;
}

//===--- Modules ----------------------------------------------------------===//

static void runBody(Lowering *l, void *data) {
  Scope *module = data;
  l->definition = NULL;
  Frame *frame = module->names = openFrame(l, NULL, NULL);
  frame->scope = module;
  // The value of a -D may use the names of the kernel's file.
  if (module == l->file.scope)
    l->builtins.enclosing = frame;
  frame->isHost = true;
  frame->inlineDepth = 0;
  frame->callSite = (MlirLocation){0};
  frame->takesDefinitions = module->kind == ScopeSource;
  variableNamed(l, internName(l->names, "__name__"))->value =
      stringValue(l, module->fullName);
  if (l->host->everythingLost && module->kind == ScopeSource)
    loseValue(l, namespaceValue(l, module->name, module), UseAny);
  wake(l, &l->host->moduleWatchers);
  bool mayHaveRun = l->host->importedAnyAt && module->kind == ScopeSource;
  FOR_EACH (stmt, module->body)
    runOutermost(l, module->current = *stmt);
  if (mayHaveRun)
    runEscapedCode(l);
}

// A module runs once, so undoing the arm that imported it must leave its own
// state alone.
static void dropOwnChanges(Host *host, intptr_t mark, const Scope *module) {
  intptr_t kept = mark;
  for (intptr_t i = mark; i < host->journal.count; i++)
    if (!isOwnOf(module, birthOf(&host->journal.at[i])))
      host->journal.at[kept++] = host->journal.at[i];
  host->journal.count = kept;
}

void runModule(Lowering *l, Scope *module) {
  Host *host = l->host;
  const Host before = *host;
  host->isImporting = true;
  host->guards = module->kind == ScopeSource ? host->guards : 0;
  host->running = module;
  Failure failure = attempt(l, runBody, module);
  host->running = before.running;
  if (before.running)
    VEC_PUSH(l->arena, before.running->imports, {before.clock, host->clock});
  if (module->names)
    dropOwnChanges(host, before.journal.count, module);
  watchForLateRun(l, module, before.journal.count);
  host->isImporting = before.isImporting;
  host->guards = before.guards;
  host->doubts.inThisModule = before.doubts.inThisModule;
  if (failure.message) {
    module->names = NULL;
    failAgain(l, failure);
  }
}

static void runAfterKernel(Lowering *l, void *stmt) {
  runOutermost(l, stmt);
  Frame *frame = l->frame;
  frame->skips.value = frame->stops.value = frame->returned.value = &falseValue;
  frame->result.value = NULL;
}

// The function has got as far as the kernel, whatever exits come before it.
// What follows may run before a launch, or after it.
Frame *runOwner(Lowering *l, const Value *function) {
  Value *bare = copyFunction(l, function);
  bare->closure->wrapper = NULL;
  Frame *caller = l->frame, *frame = enterFunction(l, bare);
  frame->isHost = frame->takesDefinitions = true;
  FOR_EACH (parameter, function->function->parameters)
    variableNamed(l, parameter->name)->value = unknownValue(
        l, "is a parameter of the function round the kernel", NULL);
  bool isPastKernel = false;
  FOR_EACH (stmt, function->function->body) {
    if (isPastKernel)
      runPerhaps(l, runAfterKernel, *stmt);
    else
      runAfterKernel(l, *stmt);
    isPastKernel |= holdsKernel(l, (Stmts){stmt, 1});
  }
  l->frame = caller;
  return frame;
}

// Nothing is known of what the statement round it did on the way.
void runUnreached(Lowering *l, Frame *frame, const Stmt *def) {
  Frame *caller = l->frame;
  l->frame = frame;
  Stmts body = frame->function ? frame->function->body : frame->scope->body;
  FOR_EACH (stmt, body)
    if (holdsKernel(l, (Stmts){stmt, 1}))
      loseStatement(l, *stmt, NULL);
  runOutermost(l, def);
  l->frame = caller;
}
