// Imports.c: finds modules, and their members.
#include "Python.h"
#include "Syntax/Parser.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

// The kernel's file must be one module, however a path to it is spelt. Files
// that are handed over as text are told apart by their spelling.
static Scope *knownModule(Lowering *l, Name fileName) {
  Scope *known = mapGet(&l->host->modules, fileName);
  return known || fileName != l->host->realPath ? known : l->file.scope;
}

Scope *parseModuleScope(Lowering *l, ScopeKind kind, Name name,
                        ModuleSource source) {
  Name fileName = internName(l->names, source.fileName);
  Scope *scope = knownModule(l, fileName);
  if (scope && (scope->fileName == fileName ||
                scope->text.sourceLength == source.sourceLength))
    return scope;
  scope = ARENA_NEW(l->arena, Scope);
  *scope = (Scope){kind, name, fileName, .fullName = name, .text = source};
  SyntaxError error = {.message = "the file is too long"};
  spend(l, (int64_t)source.sourceLength / 64);
  if (source.sourceLength > MaxSourceBytes ||
      !parseFile(l->names, source.source, source.sourceLength, true,
                 &scope->body, &error))
    failAgain(l, (Failure){error.message,
                           mlirLocationFileLineColGet(
                               l->context, stringRef(fileName),
                               error.position.line, error.position.column)});
  mapSet(&l->host->modules, fileName, scope);
  if (kind == ScopeSource)
    VEC_PUSH(l->arena, l->host->sources, scope);
  return scope;
}

const Value *namespaceValue(Lowering *l, Name name, Scope *source) {
  return copyValue(l,
                   &(Value){ValueNamespace, .string = name, .source = source});
}

static Name joinNames(Lowering *l, Name module, Name member) {
  bool endsInDot = module[strlen(module) - 1] == '.';
  return internName(l->names, arenaFormat(l->arena, "%s%s%s", module,
                                          endsInDot ? "" : ".", member));
}

bool isModuleName(const char *text) {
  static const char allowed[] =
      "._0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  return *text && *text != '.' && !text[strspn(text, allowed)] &&
         text[strlen(text) - 1] != '.';
}

Name packageOf(Lowering *l, Name module) {
  return internBytes(l->names, module, strcspn(module, "."));
}

static bool isInLanguage(const char *name) {
  return !strncmp(name, "triton.language.", strlen("triton.language."));
}

// The parts of triton.language that Triton has and tilec lacks.
static bool isInTriton(const char *name) {
  return isAmong(name + strlen("triton.language."),
                 "semantic extra.cuda.utils extra.hip extra.hip.libdevice "
                 "extra.hip.utils");
}

bool isPackage(const Scope *scope) {
  const char *slash = strrchr(scope->fileName, '/');
  return !scope->class &&
         !strcmp(slash ? slash + 1 : scope->fileName, "__init__.py");
}

// Null if there is no such file.
static Scope *findModule(Lowering *l, const Scope *importer, Name name) {
  static const Scope absent;
  // The files of one folder find the same modules. The kernel's may be a link.
  const char *path = importer->fileName, *slash = strrchr(path, '/');
  int length = slash && importer != l->file.scope ? (int)(slash - path)
                                                  : (int)strlen(path);
  Name key = internName(l->names,
                        arenaFormat(l->arena, "%.*s\n%s", length, path, name));
  Scope *module = mapGet(&l->host->lookups, key);
  if (module)
    return module == &absent ? NULL : module;
  ModuleSource source;
  spend(l, 64);
  if (l->importing.loadModule &&
      l->importing.loadModule(l->importing.data, importer->fileName, name,
                              l->arena, &source))
    module = parseModuleScope(l, ScopeSource, name, source);
  // Every module sees those beside a script.
  else if (*name != '.' && l->file.scope && importer != l->file.scope &&
           !findModule(l, l->file.scope, internName(l->names, ".")))
    module = findModule(l, l->file.scope, name);
  mapSet(&l->host->lookups, key, module ? module : &absent);
  return module;
}

// The name by which a package knows the module.
static Name stemOf(Lowering *l, const Scope *module) {
  const char *end = strrchr(module->fileName, isPackage(module) ? '/' : '.');
  const char *start = end = end ? end : module->fileName;
  while (start > module->fileName && start[-1] != '/')
    start--;
  return internBytes(l->names, start, end - start);
}

const Value *startModule(Lowering *l, Scope *module) {
  if (l->host->startsNoModule && !module->names && module->kind == ScopeSource)
    fail(l, "'%s' has not been imported", module->name);
  Scope *package =
      module->names || module->kind != ScopeSource
          ? NULL
          : findModule(l, module,
                       internName(l->names, isPackage(module) ? ".." : "."));
  deepen(l);
  if (package && package != module)
    startModule(l, package);
  l->depth--;
  if (!module->names && (*module->name == '.' || module == l->file.scope))
    module->fullName = package && package != module
                           ? joinNames(l, package->fullName, stemOf(l, module))
                           : stemOf(l, module);
  const Value *value = namespaceValue(l, module->name, module);
  if (module->names) {
    // This may be where Python first imports it: see ImportOrder.c.
    if (module->isPerhapsImported && l->host->isImporting && !l->host->forks) {
      runEscapedCode(l);
      module->isPerhapsImported = false;
    }
    return value;
  }
  module->isPerhapsImported = l->host->forks;
  runModule(l, module);
  // No arm that is undone takes this back, since the module stays imported.
  if (package && package->names) {
    Variable *variable = variableIn(l, package->names, stemOf(l, module));
    wakeUsersOf(l, variable);
    variable->value = value;
  }
  return value;
}

const Value *importModule(Lowering *l, const Scope *importer, Name name) {
  const Value *library = libraryModule(l, name);
  if (library)
    return library;
  if (isInLanguage(name))
    raiseError(l, isInTriton(name) ? NULL : "ModuleNotFoundError",
               "the module '%s' is not supported", name);
  Scope *module = importer->kind == ScopeSource && !hasModel(packageOf(l, name))
                      ? findModule(l, importer, name)
                      : NULL;
  if (module)
    startModule(l, module);
  return namespaceValue(l, name, module);
}

bool isLibrarys(const Value *value) {
  return value->kind == ValueNamespace
             ? value->source && value->source->kind != ScopeSource
         : value->kind == ValueHelper
             ? value->scope->kind != ScopeSource
             : value->kind == ValueBuiltin && !value->receiver;
}

const Value *namespaceMember(Lowering *l, const Value *space, Name name) {
  Scope *scope = space->source;
  if (scope && scope->class)
    return classMember(l, scope, NULL, name);
  const Value *member = scope ? boundIn(l, scope, name) : NULL;
  member = member || !scope ? member : libraryMember(l, scope, name);
  if (member)
    return member;
  Name path = joinNames(l, space->string, name);
  if (!scope)
    return importModule(l, l->file.scope ? l->file.scope : l->host->builtins,
                        path);
  if (scope->kind != ScopeSource) {
    member = libraryModule(l, path);
    return member || scope->kind != ScopeHost ? member
                                              : namespaceValue(l, path, NULL);
  }
  Scope *inner =
      isPackage(scope) ? findModule(l, scope, joinNames(l, ".", name)) : NULL;
  if (inner)
    return startModule(l, inner);
  if (!scope->names)
    return unknownValue(l, "is in a module whose import failed", NULL);
  if (scope->names->missing)
    return scope->names->missing;
  if (valueIn(scope->names, internName(l->names, "__getattr__")))
    fail(l, "only running Python can ask '%s' for '%s'", space->string, name);
  // It may yet be a folder with no __init__.py.
  return isPackage(scope) ? namespaceValue(l, path, NULL) : NULL;
}

//===--- The import statement ---------------------------------------------===//

// Outside a `try`, a module that is missing would stop Python.
static const Value *expectModule(Lowering *l, Name name) {
  const Scope *importer = l->frame->scope;
  const Value *module = importModule(l, importer, name);
  bool isModel = module->source && module->source->kind != ScopeSource;
  if (!l->host->guards || (module->source && !isModel))
    return module;
  Presence presence = presenceOf(l, importer, name);
  if (presence == Absent)
    raiseError(l, "ModuleNotFoundError", "there is no module '%s'", name);
  if (presence == PerhapsInstalled)
    doubtImport(l, name);
  return module;
}

const Value *importedValue(Lowering *l, const Import *import) {
  l->position = import->position;
  const Value *module = expectModule(l, import->path);
  if (!import->member)
    return importModule(l, l->frame->scope, import->module);
  const Value *member =
      isOpaque(module)
          ? importModule(l, l->frame->scope,
                         joinNames(l, import->module, import->member))
          : memberOrRaise(l, module, import->member, "ImportError");
  bool isSure = !isOpaque(member) && member->kind != ValueUnknown;
  if (!isSure && l->host->guards)
    doubtImport(l, joinNames(l, import->module, import->member));
  return member;
}

// The module may export any name, and so hide any that is bound already, unless
// its model lists them. `scope` may be null.
static void importAnything(Lowering *l, const Import *import,
                           const Scope *scope) {
  const char *exported = scope ? exportedNames(l, scope) : NULL;
  Frame *frame = l->frame;
  const Value *old = frame->missing;
  frame->missing = unknownValue(
      l,
      arenaFormat(l->arena, "may come from the 'import *' at %s:%d",
                  frame->scope->fileName, import->position.line),
      NULL);
  frame->missing = orElse(l, frame->missing, old);
  if (scope && scope->names)
    frame->missing = orElse(l, frame->missing, scope->names->missing);
  frame->mayHideBuiltins |= !isStandardModule(packageOf(l, import->module));
  FOR_EACH (variable, frame->variables) {
    old = (*variable)->value;
    if (old && !isLibrarys(old) && !isOpaque(old) &&
        *(*variable)->name != '_' &&
        (!exported || isAmong((*variable)->name, exported)))
      setVariable(l, *variable, orElse(l, frame->missing, old));
  }
}

static void importLanguage(Lowering *l, const Value *module) {
  VEC_PUSH(l->arena, l->frame->scope->stars, module);
  FOR_EACH (variable, l->frame->variables) {
    const Value *member = (*variable)->value && *(*variable)->name != '_'
                              ? namespaceMember(l, module, (*variable)->name)
                              : NULL;
    if (member)
      setVariable(l, *variable, member);
  }
}

// What a name holds after an `import *` of a variable that may be unbound.
static const Value *eitherBinding(Lowering *l, const Value *a, const Value *b) {
  const Value *unknown = unknownValue(l, "may come from an 'import *'", NULL);
  return orElse(l, orElse(l, unknown, a), b);
}

static void importAll(Lowering *l, const Import *import) {
  const Value *module = expectModule(l, import->module);
  const Scope *scope = module->source;
  if (scope && scope->kind >= ScopeLanguage) {
    importLanguage(l, module);
    return;
  }
  if (!scope || scope->kind == ScopeHost || scope->names->missing)
    importAnything(l, import, scope);
  if (!scope)
    return;
  const Value *listed = boundIn(l, scope, internName(l->names, "__all__"));
  Items names = listed ? iterate(l, listed) : (Items){0};
  FOR_EACH (name, names) {
    Name text = expectString(l, *name, "a name in __all__");
    setVariable(l, variableNamed(l, text), expectMember(l, module, text));
  }
  for (intptr_t i = 0;
       !listed && i < scope->stars.count && scope != l->frame->scope; i++)
    importLanguage(l, scope->stars.at[i]);
  for (intptr_t i = 0; !listed && i < scope->names->variables.count; i++) {
    Variable *variable = scope->names->variables.at[i];
    if (!variable->value || *variable->name == '_')
      continue;
    noteImportsRead(l, variable);
    Variable *own = variableNamed(l, variable->name);
    bool isEither = variable->mayBeUnbound && own->value && own != variable;
    setVariable(l, own,
                isEither ? eitherBinding(l, own->value, variable->value)
                         : variable->value);
    own->mayBeUnbound = variable->mayBeUnbound;
  }
}

void runImport(Lowering *l, const Stmt *stmt) {
  FOR_EACH (import, stmt->imports)
    if (import->name)
      setVariable(l, variableNamed(l, import->name), importedValue(l, import));
    else if (l->frame == l->frame->scope->names)
      importAll(l, import);
    else
      failUnsupported(l, "'import *' inside a function");
}

void startHost(Lowering *l, const char *fileName) {
  Arena *arena = l->arena;
  Host *host = l->host = ARENA_NEW(arena, Host);
  host->modules = host->lookups = host->declarations = host->functions =
      host->packages = host->frozen = host->tasks = host->attributeReads =
          host->attributeStores = host->firstChanges = host->lostObjects =
              (Map){arena};
  char path[PATH_MAX];
  host->realPath = realpath(fileName, path) ? internName(l->names, path) : NULL;
  libraryModule(l, "builtins");
}
