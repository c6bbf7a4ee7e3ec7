// TileImports.c: `import` in the tile language, and the library that comes with
// the compiler.
//
// An imported file's top level runs once, in a frame of its own, and its
// functions go on seeing that frame's names. Its kernels are lowered only if a
// graph calls them or the importer exports them.
#include "Python/Python.h"
#include "TileRules.h"

#include <string.h>

static const struct {
  const char *name;
  const unsigned char *source;
} library[] = {
#include "Library.inc"
};

#define LIBRARY "tilec"

static ModuleSource libraryAt(Arena *arena, int index) {
  const char *source = (const char *)library[index].source;
  return (ModuleSource){
      arenaFormat(arena, "<" LIBRARY ">/%s.tile", library[index].name), source,
      strlen(source)};
}

ModuleSource libraryFile(Arena *arena, const char *fileName) {
  for (int i = 0; i < COUNT_OF(library); i++)
    if (!strcmp(libraryAt(arena, i).fileName, fileName))
      return libraryAt(arena, i);
  return (ModuleSource){0};
}

// What follows "tilec." in a name of the library, or null for any other.
static const char *libraryPart(const char *name) {
  size_t length = strlen(LIBRARY);
  return strncmp(name, LIBRARY, length) == 0 &&
                 (!name[length] || name[length] == '.')
             ? name + length + (name[length] == '.')
             : NULL;
}

//===--- Files ------------------------------------------------------------===//

static bool findSource(Lowering *l, const char *name, ModuleSource *text) {
  const char *part = libraryPart(name);
  if (part) {
    *text = libraryFile(l->arena,
                        arenaFormat(l->arena, "<" LIBRARY ">/%s.tile", part));
    return text->source;
  }
  const Scope *importer = l->frame->scope;
  return l->importing.loadModule &&
         l->importing.loadModule(l->importing.data,
                                 importer ? importer->fileName
                                          : l->fileName.data,
                                 name, l->arena, text);
}

static _Noreturn void failForModule(Lowering *l, const char *name) {
  if (libraryPart(name)) {
    Text names = {0};
    for (int i = 0; i < COUNT_OF(library); i++)
      textFormat(&names, "%s" LIBRARY ".%s", i ? ", " : "", library[i].name);
    fail(l, "there is no module '%s'; the library has %s", name,
         textToArena(&names, l->arena));
  }
  if (!strcmp(arenaString(l->arena, name, strcspn(name, ".")), "triton"))
    fail(l, "Triton source needs a name that ends in .py");
  char *path = arenaFormat(l->arena, "%s", name + strspn(name, "."));
  for (char *dot = path; (dot = strchr(dot, '.'));)
    *dot = '/';
  fail(l, "cannot import '%s': there is no %s.tile %s", name, path,
       *name == '.' ? "in that folder"
                    : "beside this file or in a folder given with -I");
}

static void runImported(Lowering *l, Scope *module) {
  Frame *importer = l->frame;
  Position position = l->position;
  MlirLocation importedAt = currentLocation(l);
  intptr_t mark = l->trail.count;
  if (importer->inlineDepth == MaxInlineDepth)
    fail(l, "imports nest more than %d deep", MaxInlineDepth);
  startFrame(l, module->names = ARENA_NEW(l->arena, Frame), NULL);
  l->frame->scope = module;
  l->frame->callSite = importedAt;
  l->frame->inlineDepth = importer->inlineDepth + 1;
  runTopLevel(l, module->text);
  l->frame->callSite = (MlirLocation){0};
  l->frame->inlineDepth = 0;
  l->frame->isOver = true;
  l->trail.count = mark;
  l->frame = importer;
  l->position = position;
}

// Null if there is no such file.
static const Value *importFile(Lowering *l, const char *name) {
  ModuleSource text;
  if (!findSource(l, name, &text))
    return NULL;
  Name key = internName(l->names, text.fileName);
  Scope *module = mapGet(&l->importedFiles, key);
  if (module && !module->names->isOver)
    fail(l, "'%s' imports itself, by way of this line", text.fileName);
  if (!module) {
    const char *dot = strrchr(name, '.');
    module = ARENA_NEW(l->arena, Scope);
    *module = (Scope){ScopeSource, internName(l->names, dot ? dot + 1 : name),
                      key, .text = text};
    mapSet(&l->importedFiles, key, module);
    if (l->importedSource) {
      textAppend(l->importedSource, "\n", 1);
      textAppend(l->importedSource, text.source, text.sourceLength);
    }
    runImported(l, module);
  }
  return copyValue(
      l, &(Value){ValueNamespace, .string = module->name, .source = module});
}

//===--- Names ------------------------------------------------------------===//

const Value *memberOfModule(Lowering *l, const Scope *module, Name name) {
  const Value *value = valueIn(module->names, name);
  if (value && value->kind == ValueUndefined)
    fail(l, "'%s' %s", name, value->string);
  if (value)
    return value;
  Suggestion suggestion = {name};
  FOR_EACH (variable, module->names->variables)
    if ((*variable)->value)
      suggest(&suggestion, (*variable)->name);
  fail(l, "the module '%s' has no '%s'%s", module->name, name,
       suggestionText(l, &suggestion));
}

const Scope *moduleNamedBy(const Lowering *l, const Expr *expr) {
  const Value *value = NULL;
  if (expr->kind == ExprName && !(value = valueIn(l->frame, expr->name)))
    value = valueIn(fileFrame(l), expr->name);
  const Scope *outer = expr->kind == ExprAttribute
                           ? moduleNamedBy(l, expr->attribute.base)
                           : NULL;
  if (outer)
    value = valueIn(outer->names, expr->attribute.name);
  return value && value->kind == ValueNamespace ? value->source : NULL;
}

// In `from a import b`, b is a name in a.tile, or else the file a/b.tile.
static const Value *importMember(Lowering *l, const Import *import) {
  bool isFolder = !import->path[strspn(import->path, ".")];
  const Value *outer = isFolder ? NULL : importFile(l, import->path);
  const char *name = arenaFormat(l->arena, "%s%s%s", import->path,
                                 isFolder ? "" : ".", import->member);
  const Value *inner = outer && valueIn(outer->source->names, import->member)
                           ? NULL
                           : importFile(l, name);
  if (!inner && !outer)
    failForModule(l, isFolder || !strcmp(import->path, LIBRARY) ? name
                                                                : import->path);
  return inner ? inner : memberOfModule(l, outer->source, import->member);
}

static const Value *valueOfImport(Lowering *l, const Import *import) {
  if (!import->name)
    fail(l, "'*' cannot be imported; list the names");
  if (import->member)
    return importMember(l, import);
  const Value *module = importFile(l, import->path);
  if (!module)
    failForModule(l, import->path);
  if (import->module != import->path)
    fail(l, "a module in a folder needs a name; write 'import %s as %s'",
         import->path, module->string);
  return module;
}

bool lowerTileStatement(Lowering *l, const Stmt *stmt) {
  if (stmt->kind != StmtImport)
    return false;
  if (l->frame->function || l->frame->loop)
    fail(l, "'import' must be at the top level");
  FOR_EACH (import, stmt->imports) {
    l->position = import->position;
    const Value *value = valueOfImport(l, import);
    const Value *old = valueIn(l->frame, import->name);
    if (old && !isIdentical(old, value))
      fail(l,
           "'%s' is already defined; import it under another name, with 'as'",
           import->name);
    setVariable(l, variableNamed(l, import->name), value);
    variableNamed(l, import->name)->firstLine = l->position.line;
  }
  return true;
}
