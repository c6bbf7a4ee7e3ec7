// TritonFile.c: imports a Python file, and finds the kernel in it.
#include "Python/Python.h"
#include "Triton.h"

typedef struct Found {
  const Stmt *def;
  const struct Found *owner; // Null, or the host function that it stands in.
} Found;
typedef VEC(Found) Functions;

// Lists the jitted functions, with those inside classes and host functions.
static void findFunctions(Lowering *l, const Found *owner, Stmts list,
                          Functions *found) {
  FOR_EACH (item, list) {
    const Stmt *stmt = *item;
    if (stmt->kind == StmtDef && hasDecorator(stmt->function, "jit")) {
      VEC_PUSH(l->arena, *found, (Found){stmt, owner});
    } else if (stmt->kind == StmtDef) {
      Found *inner = ARENA_NEW(l->arena, Found);
      *inner = (Found){stmt, owner};
      findFunctions(l, inner, stmt->function->body, found);
    } else if (stmt->kind == StmtClass) {
      findFunctions(l, owner, stmt->function->body, found);
    } else if (stmt->kind != StmtFor && stmt->kind != StmtWhile) {
      for (int i = 0; i < blockCount(stmt); i++)
        findFunctions(l, owner, stmt->control.blocks[i], found);
    }
  }
}

static Name onlyKernel(Lowering *l, Functions functions) {
  if (!functions.count)
    fail(l, "the file has no @triton.jit function; source in the tile language "
            "needs a name that ends in .tile");
  if (functions.count == 1)
    return functions.at[0].def->function->name;
  Text names = {0};
  FOR_EACH (found, functions)
    textFormat(&names, "%s%s", names.length ? ", " : "",
               found->def->function->name);
  fail(l, "choose the kernel with --kernel; the file has %s",
       textToArena(&names, l->arena));
}

// The function that a `def` makes. The import has run it, unless it is in a
// host function, or in a statement that could not be followed.
static const Value *functionOf(Lowering *l, const Found *found) {
  Host *host = l->host;
  const Function *function = found->def->function;
  Frame *frame = l->file.scope->names;
  if (found->owner) {
    mapSet(&host->functions, function, NULL);
    frame = runOwner(l, functionOf(l, found->owner));
  }
  if (!mapGet(&host->functions, function))
    runUnreached(l, frame, found->def);
  const Value *value = mapGet(&host->functions, function);
  l->position = found->def->position;
  if (!value)
    fail(l, "only running Python can define '%s'", function->name);
  return expectKnown(l, NULL, value);
}

static const Value *findKernel(Lowering *l, Scope *file, const char *wanted) {
  Functions functions = {0};
  findFunctions(l, NULL, file->body, &functions);
  Name name = wanted ? internName(l->names, wanted) : onlyKernel(l, functions);
  Suggestion suggestion = {name};
  const Found *named = NULL;
  int count = 0;
  FOR_EACH (found, functions) {
    suggest(&suggestion, found->def->function->name);
    count += found->def->function->name == name;
    named = found->def->function->name == name ? found : named;
  }
  Host *host = l->host;
  host->kernel = count == 1 ? named->def : NULL;
  host->isImporting = true;
  startModule(l, file);
  loseLaterWrites(l);
  const Value *value = valueIn(file->names, name);
  if (value && value->kind == ValueHelper &&
      (count == 1 ? !named->owner && value->function == named->def->function
                  : !named || value->closure->isJitted))
    return value;
  if (!named && value)
    expectKnown(l, NULL, value);
  if (!named)
    fail(l, "there is no kernel '%s'%s", name, suggestionText(l, &suggestion));
  if (count > 1 && value && value->kind == ValueUnknown)
    fail(l, "there are %d kernels named '%s', and the choice %s", count, name,
         value->clause);
  host->kernel = named->def;
  return functionOf(l, named);
}

void requireAscii(Lowering *l, Name name, const char *role) {
  for (const char *c = name; *c; c++)
    if (*c & 0x80)
      fail(l, "the name of %s must be ASCII, but is '%s'", role, name);
}

void openTritonFile(Lowering *l, const FrontendOptions *options) {
  startHost(l, options->fileName);
  // It gets its __name__ once the packages round it are known.
  Scope *file = l->file.scope = l->builtins.scope =
      parseModuleScope(l, ScopeSource, internName(l->names, "<kernels>"),
                       (ModuleSource){options->fileName, options->source,
                                      options->sourceLength});
  FOR_EACH (item, l->definitions) {
    Definition *definition = mapGet(&l->definitionsByName, (*item)->name);
    definition->isUsed = bindsName(l, file->body, definition->name);
  }
  Host *host = l->host;
  if (options->kernels.count > 1)
    fail(l, "a signature is for one Triton kernel, so name only one");
  const char *named = options->kernels.count ? options->kernels.at[0] : NULL;
  host->launched = findKernel(l, file, named);
  host->isImporting = false;
  host->importedAt = host->clock;
  l->position = (Position){0};
  Function *kernel = ARENA_NEW(l->arena, Function);
  *kernel = *host->launched->function;
  kernel->name = named ? internName(l->names, named) : kernel->name;
  requireAscii(l, kernel->name, "a kernel");
  VEC_PUSH(l->arena, l->kernels, kernel);
}
