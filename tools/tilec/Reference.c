#include "Reference.h"

#include "Report.h"
#include "tilec/Pipeline/Callees.h"
#include "tilec/Transforms/Passes.h"

bool pickKernel(const TilecModule *module, const char *name,
                const TilecKernel **kernel) {
  size_t count = tilecModuleKernelCount(module);
  if (name || count < 2)
    return reportStatus(tilecModuleFind(module, name, kernel));
  // The other kernels of a file with one graph are that graph's parts.
  *kernel = tilecModuleKernel(module, count - 1);
  if ((*kernel)->isGraph && !tilecModuleKernel(module, count - 2)->isGraph)
    return true;
  Text names = {0};
  for (size_t i = 0; i < count; i++)
    textFormat(&names, "%s%s", i ? ", " : "",
               tilecModuleKernel(module, i)->name);
  reportError("there are %zu kernels (%s); choose one with --kernel", count,
              names.data);
  textFree(&names);
  return false;
}

static MlirOperation functionOf(const Reference *reference, Ops functions) {
  intptr_t i = 0;
  while (tilecModuleKernel(reference->module, i) != reference->kernel)
    i++;
  return functions.at[i];
}

static bool fuse(Arena *arena, const CompileInput *input, MlirModule module) {
  FOR_EACH (setting, input->switches)
    if (!applySwitch(arena, mlirModuleGetOperation(module), *setting))
      return false;
  if (!input->callee)
    return runPasses(module, "tile-fuse", NULL);
  if (!isolateCallee(arena, module, input->callee))
    return false;
  exportCallee(module);
  return true;
}

static bool openAs(Arena *arena, const CompileInput *input, bool fuses,
                   Reference *reference) {
  Program *program = &reference->program;
  Ops functions = {0};
  bool ok = openProgram(input, program) &&
            (!fuses || fuse(arena, input, program->module)) &&
            describeProgram(arena, program, &reference->module, &functions);
  const char *name = input->kernels.count ? input->kernels.at[0] : NULL;
  if (!showMessages(&program->messages, ok) ||
      !pickKernel(reference->module, input->callee ? input->callee : name,
                  &reference->kernel))
    return false;
  reference->function = functionOf(reference, functions);
  return true;
}

bool openReference(Arena *arena, const CompileInput *input,
                   Reference *reference) {
  return openAs(arena, input, input->callee, reference);
}

bool openFusedReference(Arena *arena, const CompileInput *input,
                        Reference *reference) {
  return openAs(arena, input, true, reference);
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

bool bindSnapshot(Call *call, Snapshot snapshot) {
  FOR_EACH (buffer, call->buffers) {
    if (!copyInitial(buffer, snapshot))
      return false;
    bindBuffer(call, buffer, buffer->memory[snapshot]);
  }
  return true;
}

static const int64_t *pointerSpans(const Call *call) {
  int64_t *spans = ARENA_ARRAY(call->arena, int64_t, call->arguments.count);
  for (intptr_t i = 0; i < call->arguments.count; i++)
    if (call->arguments.at[i].param->kind == TILEC_PARAM_POINTER)
      spans[i] = call->arguments.at[i].buffer->span;
  return spans;
}

bool interpretBoundCall(Reference *reference, const Call *call) {
  Program *program = &reference->program;
  return checkSameParameters(reference->kernel, call->kernel) &&
         showMessages(&program->messages,
                      interpretLaunch(program, reference->function,
                                      reference->kernel, launchArguments(call),
                                      pointerSpans(call),
                                      reference->programLimit));
}

bool interpretCall(Reference *reference, Call *call, Snapshot snapshot) {
  return bindSnapshot(call, snapshot) && interpretBoundCall(reference, call);
}

bool checkForRaces(const CompileInput *input, Call *call) {
  Reference r = {0};
  Ops functions = {0};
  bool ok = true;
  if (openProgram(input, &r.program) &&
      describeProgram(call->arena, &r.program, &r.module, &functions) &&
      tilecModuleFind(r.module, call->kernel->name, &r.kernel) == TILEC_OK) {
    textFree(&r.program.messages); // The compiler has said all that.
    ok = bindSnapshot(call, Expected) &&
         showMessages(&r.program.messages,
                      isFreeOfRaces(&r.program, functionOf(&r, functions),
                                    r.kernel, launchArguments(call),
                                    pointerSpans(call)));
  }
  closeReference(&r);
  return ok;
}
