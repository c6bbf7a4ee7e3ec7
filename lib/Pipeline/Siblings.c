#include "Siblings.h"

#include "tilec/IR/Context.h"
#include "tilec/IR/Ops.h"
#include "tilec/IR/Types.h"
#include "tilec/Support/Hash.h"
#include "tilec/Target/Nvptx.h"

#include <string.h>

bool isOptional(const CompileInput *input, const CompileOutput *output) {
  FOR_EACH (name, input->optionalTargets)
    if (!strcmp(*name, output->target))
      return true;
  return false;
}

bool maySharePtx(const CompileInput *input, const CompileOutput *earlier,
                 const CompileOutput *later) {
  const Target *small = findTarget(earlier->target),
               *large = findTarget(later->target);
  return isOptional(input, later) && isOptional(input, earlier) &&
         small->ptxCapability && small->ptxCapability == large->ptxCapability &&
         small->features == large->features &&
         small->limits.sharedBytes < large->limits.sharedBytes;
}

bool mayShareCubin(const CompileInput *input, const CompileOutput *earlier,
                   const CompileOutput *later) {
  const Target *target = findTarget(earlier->target);
  return target && isOptional(input, later) &&
         runsCubinOf(target, findTarget(later->target)->capability);
}

const Target *smallerSibling(const CompileInput *input, const Target *target) {
  FOR_EACH (name, input->optionalTargets) {
    const Target *other = findTarget(*name);
    if (runsCubinOf(target, other->capability) &&
        other->features == target->features &&
        other->limits.sharedBytes < target->limits.sharedBytes)
      return other;
  }
  return NULL;
}

Needs findNeeds(MlirModule source, const Target *target) {
  Arena arena = {0};
  Text text = {0};
  MlirOperation module = mlirModuleGetOperation(source);
  printWithLocations(module, &text);
  Needs needs = {target, hashBytes(text.data, text.length)};
  Ops ops = nestedOps(&arena, module);
  FOR_EACH (op, ops)
    for (intptr_t i = 0; i < mlirOperationGetNumResults(*op); i++)
      needs.usesFloat8 |= isFloat8(typeOf(mlirOperationGetResult(*op, i)));
  textFree(&text);
  arenaFree(&arena);
  return needs;
}

static bool isTunedFor(const CompileInput *input, const Target *target) {
  for (intptr_t i = 0; i < input->configurationCount; i++)
    if (!input->configurations[i].isBorrowed &&
        !strcmp(input->configurations[i].target, target->name))
      return true;
  return false;
}

bool servesAsWell(const CompileInput *input, const Needs *earlier,
                  const CompileOutput *built, const Needs *later) {
  unsigned unused =
      later->usesFloat8 ? 0 : FeatureFp8Conversions | FeatureFp8MmaSync;
  return earlier->source == later->source &&
         hasFeature(earlier->target, later->target->features & ~unused) &&
         built->sharedBytes <= later->target->limits.sharedBytes &&
         !isTunedFor(input, later->target);
}

bool assembleAgain(const CompileInput *input, const CompileOutput *built,
                   CompileOutput *later, Text *messages) {
  const Target *target = findTarget(later->target);
  const char *description = textString(&built->description),
             *name = strstr(description, built->target);
  textFormat(&later->description, "%.*s%s%s", (int)(name - description),
             description, target->name, name + strlen(built->target));
  textAppend(&later->ptx, built->ptx.data, built->ptx.length);
  retargetPtx(&later->ptx, target->capability);
  later->ptxVersion = built->ptxVersion;
  later->ptxasRelease = built->ptxasRelease;
  Arena arena = {0};
  Text error = {0};
  Ptxas ptxas;
  bool ok =
      findPtxas(&arena, input->toolkitFolders, &ptxas, &error) &&
      assemble(&ptxas, target, &later->ptx, &later->code, &later->log, &error);
  if (!ok)
    textFormat(messages, "%s: error: %s\n", input->fileName,
               textToArena(&error, &arena));
  arenaFree(&arena);
  return ok;
}
