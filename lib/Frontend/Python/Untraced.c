// Untraced.c: modules and classes in the hands of code that is not followed.
//
// A module that is imported by a computed name may be any, and losing them all
// would refuse every kernel of a package with plug-ins. So these are lost only
// by the attributes that such code names: `thing.SIZE = 2` loses the global
// SIZE of every module, if `thing` may be a module.
#include "Reach.h"

#include <string.h>

static const char anyAttribute[] = "any attribute",
                  anyModuleName[] = "any module";
const Value anyEscaped = {ValueNamespace, .string = "anything that escaped"};
const Value anyModule = {ValueNamespace, .string = anyModuleName};
const Value anyNameTable = {ValueNamespace, .string = anyModuleName,
                            .isNameTable = true};
const Value anyMember = {ValueNamespace, .string = anyAttribute};

// From now on, whatever has escaped may be any module.
void loseTrackOfModules(const Scan *s) {
  Host *host = s->l->host;
  if (!host->hasLostTrack && !host->losesOnlyWrites) {
    host->hasLostTrack = true;
    wake(s->l, &host->trackWatchers);
  }
}

void noteUnknownImport(const Scan *s) {
  Host *host = s->l->host;
  if (!host->importedAnyAt && !host->losesOnlyWrites)
    host->importedAnyAt = ++host->clock;
}

bool reachStandIn(const Scan *s, const Value *value, Use use) {
  if (value == &anyMember || (value == &anyNameTable && use == UseContents))
    noteRead(s, HoldsModule, NULL);
  else if (value == &anyModule && use <= UseAny)
    loseTrackOfModules(s);
  else if (value == &anyModule || value == &anyNameTable)
    loseEverything(s);
  else
    return value == &anyEscaped;
  return true;
}

//===--- Attributes of modules --------------------------------------------===//

// A function is only called, unless storeAttributes finds otherwise.
static void handOn(const Scan *s, const Value *global) {
  Items values = {0};
  addCandidates(s, &values, global);
  FOR_EACH (item, values) {
    const Value *value = *item;
    const Scope *scope = value->kind == ValueNamespace ? value->source : NULL;
    if (scope && scope->kind == ScopeSource && !scope->class &&
        !isNameTable(value))
      loseTrackOfModules(s);
    else
      reachGlobal(s, value, value->kind == ValueHelper ? UseCall : UseAny);
  }
}

// No code looks for `__all__` by a computed name.
static void handOnGlobals(Scan *s, const Task *task) {
  Frame *names = task->names;
  watch(s, &names->watchers);
  for (intptr_t i = 0; i < names->variables.count; i++)
    if (!isDunder(names->variables.at[i]->name))
      handOn(s, names->variables.at[i]->value);
}

static bool mayBeOfModule(const Scan *s, const Task *task) {
  Host *host = s->l->host;
  bool may = task->holds == HoldsModule ||
             (task->holds == HoldsAnything && host->hasLostTrack);
  if (!host->hasLostTrack)
    watch(s, &host->trackWatchers);
  if (may && task->attribute == anyAttribute)
    watch(s, &host->moduleWatchers);
  return may;
}

static Scan guessing(const Scan *s) {
  Scan guess = *s;
  guess.isGuessed = true;
  return guess;
}

void noteMissingAttribute(const Scan *s, Holds holds) {
  Scan guess = guessing(s);
  noteRead(&guess, holds, internName(s->l->names, "__getattr__"));
}

static void readAttributes(Scan *s, const Task *task) {
  Host *host = s->l->host;
  if (!mayBeOfModule(s, task))
    return;
  Scan guess = guessing(s);
  noteMissingAttribute(s, task->holds);
  for (intptr_t i = 0; i < host->sources.count; i++) {
    Frame *names = host->sources.at[i]->names;
    if (names && task->attribute == anyAttribute)
      addTask(&guess, &names->watchers, (Task){handOnGlobals, .names = names});
    else if (names)
      handOn(s, valueIn(names, task->attribute));
  }
}

static void storeAttributes(Scan *s, const Task *task) {
  Host *host = s->l->host;
  Name name = task->attribute;
  if (!mayBeOfModule(s, task) || !strcmp(name, "__name__"))
    return;
  if (isAmong(name, "__class__ __code__ __defaults__ __kwdefaults__"))
    loseEverything(s);
  for (intptr_t i = 0; i < host->sources.count; i++) {
    Frame *names = host->sources.at[i]->names;
    if (names && name == anyAttribute)
      loseBindings(s, names);
    else if (names && (valueIn(names, name) || task->holds == HoldsModule))
      loseVariable(s, variableIn(s->l, names, name), NULL);
  }
}

// Each attribute has one task, for the most that its subject may hold.
static bool noteAttribute(const Scan *s, Map *tasks, Task wanted) {
  wanted.attribute = wanted.attribute ? wanted.attribute : anyAttribute;
  Task *task = mapGet(tasks, wanted.attribute);
  Scan most = *s;
  if (task) {
    wanted.holds = (Holds)maxInt(wanted.holds, task->holds);
    most.isGuessed &= task->scan.isGuessed;
    if (wanted.holds == task->holds && most.isGuessed == task->scan.isGuessed)
      return false;
  }
  mapSet(tasks, wanted.attribute, addTask(&most, NULL, wanted));
  return true;
}

void noteRead(const Scan *s, Holds holds, Name attribute) {
  Host *host = s->l->host;
  if (!host->losesOnlyWrites && holds >= HoldsAnything)
    noteAttribute(s, &host->attributeReads,
                  (Task){readAttributes, .attribute = attribute, holds});
}

void noteStore(const Scan *s, Holds holds, Name attribute) {
  Host *host = s->l->host;
  Task task = {storeAttributes, .attribute = attribute, holds};
  if (host->losesOnlyWrites && holds == HoldsModule && attribute)
    addTask(s, NULL, task);
  if (!host->losesOnlyWrites && holds >= HoldsClass &&
      (attribute || !s->isGuessed) &&
      noteAttribute(s, &host->attributeStores, task))
    wake(s->l, &host->storeWatchers);
}

void wakeUsersOf(Lowering *l, Variable *variable) {
  wake(l, &variable->watchers);
  wake(l, &variable->frame->watchers);
  if (!variable->name || variable->frame->enclosing)
    return;
  Task *users[] = {mapGet(&l->host->attributeReads, variable->name),
                   mapGet(&l->host->attributeStores, variable->name)};
  for (int i = 0; i < COUNT_OF(users) && !l->host->losesOnlyWrites; i++)
    if (users[i])
      enqueue(l, users[i]);
}

// Reading such a name is reading that attribute of a module. That anything
// reads it is a guess, until scanned code does.
static void rebindToExports(Scan *s, const Task *task) {
  Frame *names = task->names;
  rebindNames(s, task);
  setMissing(s, names, orElse(s->l, names->missing, &anyMember));
  Scan guess = guessing(s);
  FOR_EACH (variable, names->variables)
    if ((*variable)->value)
      noteRead(&guess, HoldsAnything, (*variable)->name);
}

void loseToExports(const Scan *s, Frame *names) {
  if (!s->l->host->losesOnlyWrites)
    addTask(s, &names->variables, (Task){rebindToExports, .names = names});
}

//===--- Reflection -------------------------------------------------------===//

void noteIntrospection(const Scan *s, Name name) {
  Host *host = s->l->host;
  if (host->losesOnlyWrites || s->isGuessed)
    return;
  host->seesLocals |= isAmong(name, "f_locals getargvalues");
  if (isAmong(name, "__subclasses__ f_locals getargvalues getclosurevars"))
    loseEverything(s);
  bool *sees = isAmong(name, "__reduce__ __reduce_ex__ __self__")
                   ? &host->seesReceivers
               : !strcmp(name, "cell_contents") ? &host->seesCells
                                                : NULL;
  if (sees && !*sees) {
    *sees = true;
    wake(s->l, &host->sightWatchers);
  }
}

void noteSpeltOut(const Scan *s, Name text) {
  noteIntrospection(s, text);
  if (isAmong(text, "__globals__ f_globals"))
    loseEverything(s);
}

void noteReflection(const Scan *s, Holds holds, Name name) {
  if (isAmong(name, "__import__ import_module")) {
    noteUnknownImport(s);
    loseTrackOfModules(s);
  }
  // These take their subject as an argument.
  if (isAmong(name, "attrgetter getattr getattr_static getmembers "
                    "getmembers_static methodcaller"))
    noteRead(s, HoldsAnything, NULL);
  if (isAmong(name, "__dict__ __getattr__ __getattribute__ vars"))
    noteRead(s, holds, NULL);
  if (isAmong(name, "__delattr__ __dict__ __setattr__ delattr methodcaller "
                    "setattr vars")) {
    noteStore(s, holds, NULL);
    if (holds >= HoldsAnything && !s->isGuessed)
      loseConstexprs(s);
  }
}

//===--- Enumerations and named tuples ------------------------------------===//

// Nothing can set the members of an enumeration.
static void loseStoredAttributes(Scan *s, const Task *task) {
  Host *host = s->l->host;
  Frame *names = task->names;
  for (intptr_t i = 0; i < names->variables.count; i++) {
    Variable *variable = names->variables.at[i];
    const Value *value = variable->value;
    if (!value)
      continue;
    reach(s, value, value->kind == ValueHelper ? UseCall : UseAny);
    if (!isEnumMember(value) &&
        (mapGet(&host->attributeStores, variable->name) ||
         mapGet(&host->attributeStores, anyAttribute)))
      loseVariable(s, variable, NULL);
  }
  watch(s, &names->watchers);
  watch(s, &host->storeWatchers);
}

void holdClass(const Scan *s, const Scope *scope) {
  addTask(s, scope, (Task){loseStoredAttributes, .names = scope->names});
}
