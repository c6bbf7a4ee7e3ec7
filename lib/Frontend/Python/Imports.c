// Imports.c: finds modules, and their members.
#include "Python.h"
#include "Syntax/Parser.h"

#include <string.h>

const Scope *parseModuleScope(Lowering *l, ScopeKind kind, Name name,
                              ModuleSource source) {
  Name fileName = internName(l->names, source.fileName);
  const Scope *known = mapGet(&l->modules, fileName);
  if (known)
    return known;
  Scope scope = {kind, name, fileName};
  SyntaxError error = {.message = "the file is too long"};
  spend(l, (int64_t)source.sourceLength / 64);
  if (source.sourceLength > MaxSourceBytes ||
      !parseFile(l->names, source.source, source.sourceLength, true,
                 &scope.body, &error))
    failAgain(l, (Failure){error.message,
                           mlirLocationFileLineColGet(
                               l->context, stringRef(fileName),
                               error.position.line, error.position.column)});
  scope.text = source;
  scope.globals = globalStatements(l, scope.body);
  known = newScope(l, scope);
  mapSet(&l->modules, fileName, known);
  return known;
}

const Value *namespaceValue(Lowering *l, Name name, const Scope *source) {
  return copyValue(l,
                   &(Value){ValueNamespace, .string = name, .source = source});
}

static Name joinNames(Lowering *l, Name module, Name member) {
  bool endsInDot = module[strlen(module) - 1] == '.';
  return internName(l->names, arenaFormat(l->arena, "%s%s%s", module,
                                          endsInDot ? "" : ".", member));
}

static bool isInPackage(const char *name, const char *package) {
  size_t length = strlen(package);
  return !strncmp(name, package, length) &&
         (!name[length] || name[length] == '.');
}

static const Value *loadModule(Lowering *l, const Scope *importer, Name name) {
  ModuleSource source;
  spend(l, 64);
  if (importer->kind != ScopeSource || !l->triton.loadModule ||
      !l->triton.loadModule(l->triton.loaderData, importer->fileName, name,
                            l->arena, &source))
    return namespaceValue(l, name, NULL);
  return namespaceValue(l, name,
                        parseModuleScope(l, ScopeSource, name, source));
}

const Value *importModule(Lowering *l, const Scope *importer, Name name) {
  Name key = internName(
      l->names, arenaFormat(l->arena, "%s\n%s", importer->fileName, name));
  const Value *module = mapGet(&l->bindings, key);
  if (module)
    return module;
  module = libraryModule(l, name);
  if (!module && isInPackage(name, "triton.language"))
    raiseError(l, "ModuleNotFoundError", "the module '%s' is not supported",
               name);
  module = module ? module : loadModule(l, importer, name);
  mapSet(&l->bindings, key, module);
  return module;
}

const Value *importedValue(Lowering *l, const Scope *importer,
                           const Import *import) {
  l->position = import->position;
  const Value *module = importModule(l, importer, import->module);
  if (!import->member)
    return module;
  if (isOpaque(module))
    return importModule(l, importer,
                        joinNames(l, import->module, import->member));
  return memberOrRaise(l, module, import->member, "ImportError");
}

static bool isPackage(const Scope *scope) {
  const char *slash = strrchr(scope->fileName, '/');
  return !scope->parent &&
         !strcmp(slash ? slash + 1 : scope->fileName, "__init__.py");
}

const Value *namespaceMember(Lowering *l, const Value *space, Name name) {
  const Scope *scope = space->source;
  Name path = joinNames(l, space->string, name);
  if (!scope)
    return l->file.scope ? importModule(l, l->file.scope, path)
                         : namespaceValue(l, path, NULL);
  const Value *member = boundIn(l, scope, name);
  if (member)
    return member;
  if (scope->kind == ScopeSource) {
    if (!isPackage(scope))
      return NULL;
    member = importModule(l, scope, joinNames(l, ".", name));
    // It may yet be a folder with no __init__.py.
    return isOpaque(member) ? namespaceValue(l, path, NULL) : member;
  }
  member = libraryModule(l, path);
  if (member)
    return member;
  return scope->kind == ScopeHost ? namespaceValue(l, path, NULL)
                                  : languageMember(l, scope->kind, name);
}
