#include "Reference.h"

#include "Report.h"
#include "tilec/IR/Attributes.h"
#include "tilec/IR/Ops.h"
#include "tilec/Interpreter/Interpreter.h"
#include "tilec_host.h"

#include <string.h>

bool pickKernel(const TilecModule *module, const char *name,
                const TilecKernel **kernel) {
  size_t count = tilecModuleKernelCount(module);
  if (name || count < 2)
    return reportStatus(tilecModuleFind(module, name, kernel));
  Text names = {0};
  for (size_t i = 0; i < count; i++)
    textFormat(&names, "%s%s", i ? ", " : "",
               tilecModuleKernel(module, i)->name);
  reportError("there are %zu kernels (%s); choose one with --kernel", count,
              names.data);
  textFree(&names);
  return false;
}

// Writes a launch description with no variants, and lists its functions.
static Ops describeKernels(Arena *arena, MlirModule module, Text *description) {
  Ops functions = {0};
  textFormat(description, "tilec-launch 1\n");
  FOR_EACH_OP (op, mlirModuleGetBody(module)) {
    MlirAttribute lines = getAttr(op, "tile.kernel");
    MlirAttribute grid = getAttr(op, "tile.grid");
    if (opKind(op) != OpFunc || !stringAt(lines, 0) || !stringAt(grid, 2))
      continue;
    for (intptr_t i = 0; stringAt(lines, i); i++)
      textFormat(description, "%s\n", stringAt(lines, i));
    textFormat(description, "grid %s, %s, %s\n", stringAt(grid, 0),
               stringAt(grid, 1), stringAt(grid, 2));
    VEC_PUSH(arena, functions, op);
  }
  return functions;
}

bool describeProgram(Arena *arena, const Program *program,
                     TilecModule **module) {
  Text description = {0};
  describeKernels(arena, program->module, &description);
  return reportStatus(
      tilecModuleDescribe(textToArena(&description, arena), module));
}

bool openReference(Arena *arena, const CompileInput *input,
                   Reference *reference) {
  if (!openProgram(input, &reference->program))
    return false;
  Text description = {0};
  Ops functions =
      describeKernels(arena, reference->program.module, &description);
  const char *text = textToArena(&description, arena);
  if (!functions.count)
    return reportError("'%s' has no kernel that the interpreter can run; this "
                       "stage of IR needs --device sim or --device gpu, and "
                       "--reference to check it",
                       input->fileName);
  if (!reportStatus(tilecModuleDescribe(text, &reference->module)) ||
      !pickKernel(reference->module, input->kernel, &reference->kernel))
    return false;
  for (intptr_t i = 0; i < functions.count; i++)
    if (tilecModuleKernel(reference->module, i) == reference->kernel)
      reference->function = functions.at[i];
  return reference->function.ptr ||
         reportError("a 'tile.kernel' in '%s' describes several kernels",
                     input->fileName);
}

void closeReference(Reference *reference) {
  tilecModuleUnload(reference->module);
  closeProgram(&reference->program);
}

static bool checkSameParameters(const TilecKernel *reference,
                                const TilecKernel *kernel) {
  bool same = reference->paramCount == kernel->paramCount;
  for (size_t i = 0; same && i < kernel->paramCount; i++) {
    const TilecParam *a = reference->params[i], *b = kernel->params[i];
    same = a->kind == b->kind && a->type == b->type && a->rank == b->rank;
  }
  return same || reportError("kernel '%s' and its reference, '%s', have "
                             "different parameters",
                             kernel->name, reference->name);
}

static InterpreterArgument interpreterArgument(Argument *argument) {
  const TilecParam *param = argument->param;
  int bytes = (int)tilecTypeBytes(param->type);
  if (param->kind == TILEC_PARAM_SCALAR)
    return (InterpreterArgument){&argument->scalar, bytes};
  if (param->kind == TILEC_PARAM_POINTER)
    return (InterpreterArgument){
        argument->pointer, bytes, 1, {argument->buffer->span}, {1}};
  const TilecView *view = &argument->view;
  InterpreterArgument result = {view->data, bytes, view->rank};
  memcpy(result.sizes, view->sizes, sizeof(view->sizes));
  memcpy(result.strides, view->strides, sizeof(view->strides));
  return result;
}

bool interpretCall(Reference *reference, Call *call, Snapshot snapshot) {
  if (!checkSameParameters(reference->kernel, call->kernel))
    return false;
  FOR_EACH (buffer, call->buffers) {
    if (!copyInitial(buffer, snapshot))
      return false;
    bindBuffer(call, buffer, buffer->memory[snapshot]);
  }
  intptr_t count = call->arguments.count;
  int64_t grid[3];
  if (!reportStatus(tilecCheckCall(reference->kernel, count,
                                   launchArguments(call), NULL, grid)))
    return false;
  InterpreterArgument *arguments =
      ARENA_ARRAY(call->arena, InterpreterArgument, count);
  for (intptr_t i = 0; i < count; i++)
    arguments[i] = interpreterArgument(&call->arguments.at[i]);
  return showMessages(&reference->program.messages,
                      interpretKernel(reference->function, arguments, count,
                                      grid, reference->programLimit));
}
