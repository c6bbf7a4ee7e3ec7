// TileFile.c: a file in the tile language: its top level and its names.
#include "Graph/Graph.h"
#include "Syntax/Parser.h"
#include "TileRules.h"

#include <string.h>

// An imported kernel is exported under the name that this file gave it.
static const Function *kernelBoundTo(Lowering *l, const Variable *variable) {
  const Value *value = variable->value;
  if (!value || value->kind != ValueKernel)
    return NULL;
  if (value->function->name == variable->name)
    return value->function;
  Function *renamed = ARENA_NEW(l->arena, Function);
  *renamed = *value->function;
  renamed->name = variable->name;
  return renamed;
}

static const Function *kernelNamed(Lowering *l, FunctionList offered,
                                   const char *name) {
  Suggestion suggestion = {name};
  FOR_EACH (kernel, offered) {
    if (!strcmp((*kernel)->name, name))
      return *kernel;
    suggest(&suggestion, (*kernel)->name);
  }
  if (offered.count == 1)
    suggestion.best = offered.at[0]->name;
  fail(l, "there is no kernel '%s'%s", name, suggestionText(l, &suggestion));
}

// Those that are named; or else the file's own; or else those that it imports.
static void chooseKernels(Lowering *l, Strings names) {
  FunctionList own = l->kernels, offered = {0};
  FOR_EACH (kernel, own)
    VEC_PUSH(l->arena, offered, *kernel);
  FOR_EACH (variable, l->file.variables) {
    const Function *kernel = kernelBoundTo(l, *variable);
    if (kernel && kernel->home)
      VEC_PUSH(l->arena, offered, kernel);
  }
  if (!offered.count)
    fail(l, "the file has no kernel; mark one with @kernel(grid=...)");
  if (!names.count) {
    l->kernels = own.count ? own : offered;
    return;
  }
  Map isNamed = {l->arena};
  FOR_EACH (name, names)
    mapSet(&isNamed, kernelNamed(l, offered, *name), *name);
  l->kernels = (FunctionList){0};
  FOR_EACH (kernel, offered)
    if (mapGet(&isNamed, *kernel))
      VEC_PUSH(l->arena, l->kernels, *kernel);
}

// What the top level emits is thrown away.
static void refuseEffects(Lowering *l) {
  FOR_EACH_OP (op, l->block)
    if (!isEffectFree(op))
      failAgain(l, (Failure){"only a kernel's body can do this, since the top "
                             "level runs at compile time",
                             mlirOperationGetLocation(op)});
}

void runTopLevel(Lowering *l, ModuleSource text) {
  Stmts file = {0};
  SyntaxError error;
  if (!parseFile(l->names, text.source, text.sourceLength, false, &file,
                 &error)) {
    l->position = error.position;
    fail(l, "%s", error.message);
  }
  lowerStatements(l, file, EndsNothing);
}

void openTileFile(Lowering *l, const FrontendOptions *options) {
  runTopLevel(l, (ModuleSource){options->fileName, options->source,
                                options->sourceLength});
  refuseEffects(l);
  l->position = (Position){0};
  chooseKernels(l, options->kernels);
}

bool listTileTunables(Lowering *l, const Function *kernel, Tunables *tunables) {
  if (!isExported(l, kernel))
    return false;
  Frame frame;
  startFrame(l, &frame, kernel);
  FOR_EACH (parameter, kernel->parameters)
    if (isNameExpr(parameter->annotation, "const"))
      VEC_PUSH(l->arena, *tunables,
               {parameter->name, bindConstant(l, parameter)});
  l->frame = &l->file;
  return true;
}

// What those who come from Triton or NumPy are likely to write.
static const char *foreignNameHint(Name name) {
  static const char *const hints[][2] = {
      {"tl", "; write built-ins without 'tl.'"},
      {"np", "; write built-ins without 'np.'"},
      {"math", "; write built-ins without 'math.'"},
      {"float16", "; did you mean 'f16'?"},
      {"bfloat16", "; did you mean 'bf16'?"},
      {"float32", "; did you mean 'f32'?"},
      {"float64", "; did you mean 'f64'?"},
      {"int8", "; did you mean 'i8'?"},
      {"uint8", "; did you mean 'u8'?"},
      {"int32", "; did you mean 'i32'?"},
      {"int64", "; did you mean 'i64'?"},
      {"constexpr", "; did you mean 'const'?"},
      {"tune", "; tune(...) may only be the default of a kernel's constant"}};
  for (int i = 0; i < COUNT_OF(hints); i++)
    if (!strcmp(name, hints[i][0]))
      return hints[i][1];
  return NULL;
}

static bool isInSignature(const Lowering *l) {
  return l->frame->function && !l->frame->inlineDepth && !l->kernel.grid[0];
}

// Python evaluates a signature where it stands, and tilec when it is used.
static void refuseLaterValue(Lowering *l, const Variable *variable) {
  bool isInDefault = l->frame == fileFrame(l) && !l->frame->loop;
  if ((isInDefault || isInSignature(l)) &&
      variable->firstLine < l->position.line &&
      l->position.line < variable->lastLine)
    fail(l,
         "a signature cannot use '%s', since line %d changes it; give that "
         "value another name",
         variable->name, variable->lastLine);
}

const Value *lookUpInTile(Lowering *l, Name name) {
  const Frame *frames[] = {l->frame, fileFrame(l), &l->builtins};
  for (int i = 0; i < COUNT_OF(frames); i++) {
    const Variable *variable = mapGet(&frames[i]->byName, name);
    if (!variable || !variable->value)
      continue;
    if (variable->value->kind == ValueUndefined)
      fail(l, "'%s' %s", name, variable->value->string);
    refuseLaterValue(l, variable);
    l->hasReadTuned |= variable->isTuned;
    return variable->value;
  }
  Suggestion suggestion = {name};
  for (int i = 0; i < COUNT_OF(frames); i++)
    FOR_EACH (variable, frames[i]->variables)
      if ((*variable)->value)
        suggest(&suggestion, (*variable)->name);
  const char *hint = foreignNameHint(name);
  if (!hint && !suggestion.best && isInSignature(l))
    hint = "; a dimension must stand bare in some view, and constants cannot "
           "depend on it";
  fail(l, "unknown name '%s'%s", name,
       hint ? hint : suggestionText(l, &suggestion));
}
