#include "tilec/Pipeline/Callees.h"

#include "tilec/Dialect/Graph.h"
#include "tilec/IR/Diagnostics.h"
#include "tilec/Pipeline/Pipeline.h"

#include <string.h>

const char *calleeName(Arena *arena, MlirOperation kernel) {
  const char *name = interfaceName(kernel), *last = strrchr(name, '_');
  return arenaString(arena, name,
                     last && isPrivate(kernel) ? (size_t)(last - name)
                                               : strlen(name));
}

const char *calleeSignature(Arena *arena, MlirOperation kernel) {
  Formals formals = normalFormals(arena, kernel);
  Text text = {0};
  textFormat(&text, "(");
  FOR_EACH (formal, formals) {
    textFormat(&text, formal->kind == PassedPointer ? "%sptr[%s]" : "%s%s",
               formal == formals.at ? "" : ", ", elementName(formal->element));
    if (!formal->rank)
      continue;
    textFormat(&text, "[");
    printFormulas(&text, formal->size, formal->rank);
    textFormat(&text, "]");
  }
  textFormat(&text, ")");
  return textToArena(&text, arena);
}

static bool leavesOpen(const KernelSummary *summary, const char *definition) {
  size_t length = strcspn(definition, "=");
  FOR_EACH (constant, summary->tuned)
    if (strlen(constant->name) == length &&
        !strncmp(constant->name, definition, length))
      return true;
  return false;
}

bool isForCallee(Arena *arena, const Configuration *tuned, MlirOperation kernel,
                 const KernelSummary *summary) {
  // Another call may have fixed a constant, which then must stay.
  FOR_EACH (definition, tuned->definitions)
    if (!leavesOpen(summary, *definition))
      return false;
  return !strcmp(tuned->kernel, calleeName(arena, kernel)) &&
         sameSignature(tuned->signature, calleeSignature(arena, kernel));
}

// Its tile.choices has NAME=VALUE for each choice, a constant at a time.
KernelSummary summarizeCallee(Arena *arena, MlirOperation kernel) {
  KernelSummary summary = {interfaceName(kernel)};
  MlirAttribute choices = getAttr(kernel, AttrChoices);
  for (intptr_t i = 0; stringAt(choices, i); i++) {
    const char *choice = stringAt(choices, i),
               *name = arenaString(arena, choice, strcspn(choice, "="));
    if (!i || strcmp(summary.tuned.at[summary.tuned.count - 1].name, name) != 0)
      VEC_PUSH(arena, summary.tuned, {name});
    VEC_PUSH(arena, summary.tuned.at[summary.tuned.count - 1].choices,
             choice + strlen(name) + 1);
  }
  return summary;
}

bool isolateCallee(Arena *arena, MlirModule module, const char *name) {
  MlirOperation op = mlirModuleGetOperation(module);
  if (!hasAttr(op, AttrLastPass) && !runPasses(module, "tile-fuse", NULL))
    return false;
  if (!findKernel(op, name).ptr)
    return opError(op, "the graph calls no kernel '%s'", name);
  Ops calls = graphCalls(arena, op);
  FOR_EACH (call, calls)
    if (!stringAttrIs(*call, "callee", name))
      mlirOperationDestroy(*call);
  FOR_EACH_OP (kernel, mlirModuleGetBody(module))
    if (opKind(kernel) == OpFunc && !isVariantOf(kernel, name))
      mlirOperationDestroy(kernel);
  // Its parts cannot stand in for it.
  removeAttr(op, AttrHasFused);
  return true;
}

void exportCallee(MlirModule module) {
  FOR_EACH_OP (op, mlirModuleGetBody(module)) {
    if (opKind(op) == OpGraph)
      mlirOperationDestroy(op);
    else
      removeAttr(op, AttrPrivate);
  }
}
