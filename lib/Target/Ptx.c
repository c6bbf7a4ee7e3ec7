// Ptx.c: runs LLVM's optimiser and NVPTX back end.

#include "tilec/Target/Nvptx.h"

#include "Llvm.h"
#include "Workarounds.h"
#include "tilec/Target/Toolkit.h"

#include "llvm-c/BitReader.h"
#include "llvm-c/Linker.h"

#include <stdio.h>
#include <string.h>

static const char triple[] = "nvptx64-nvidia-cuda";
// Tile passes have done the large-scale work, and ptxas does the small. A full
// -O3 would take several times as long and only hoist addresses into registers.
static const char passes[] =
    "nvvm-reflect,always-inline,globaldce,"
    "function(nvvm-intr-range,sroa,early-cse,instcombine<no-verify-fixpoint>,"
    "simplifycfg,adce)";

static LLVMAttributeRef enumAttribute(LLVMContextRef context,
                                      const char *name) {
  return LLVMCreateEnumAttribute(
      context, LLVMGetEnumAttributeKindForName(name, strlen(name)), 0);
}

static bool callsLibdevice(LLVMModuleRef module) {
  size_t length;
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
       function = LLVMGetNextFunction(function))
    if (!strncmp(LLVMGetValueName2(function, &length), "__nv_", 5) &&
        LLVMIsDeclaration(function))
      return true;
  return false;
}

static bool linkLibdevice(LLVMModuleRef module, Strings toolkits, Text *error) {
  Arena arena = {0};
  const char *path = findInToolkit(&arena, ToolkitLibdevice, toolkits, error);
  LLVMMemoryBufferRef bitcode;
  char *message;
  bool ok = path && (!LLVMCreateMemoryBufferWithContentsOfFile(path, &bitcode,
                                                               &message) ||
                     failInLlvm(error, path, message));
  arenaFree(&arena);
  LLVMContextRef context = LLVMGetModuleContext(module);
  LLVMModuleRef library;
  if (!ok || LLVMGetBitcodeModuleInContext2(context, bitcode, &library))
    return false;

  // The linker then reads only the functions that are called.
  for (LLVMValueRef function = LLVMGetFirstFunction(library); function;
       function = LLVMGetNextFunction(function))
    if (!LLVMIsDeclaration(function) &&
        LLVMGetLinkage(function) == LLVMExternalLinkage)
      LLVMSetLinkage(function, LLVMLinkOnceODRLinkage);
  LLVMSetTarget(library, triple);
  LLVMSetDataLayout(library, LLVMGetDataLayoutStr(module));
  return !LLVMLinkModules2(module, library);
}

// Threads run inline PTX in step, so LLVM must not move it under a new branch.
static void markConvergent(LLVMValueRef function, LLVMAttributeRef convergent) {
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
       block = LLVMGetNextBasicBlock(block))
    for (LLVMValueRef call = LLVMGetFirstInstruction(block); call;
         call = LLVMGetNextInstruction(call))
      if (LLVMIsACallInst(call) && LLVMIsAInlineAsm(LLVMGetCalledValue(call)) &&
          LLVMGetInlineAsmHasSideEffects(LLVMGetCalledValue(call)))
        LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, convergent);
}

// A call would make ptxas serialise wgmma, so everything is inlined.
static void prepareFunctions(LLVMModuleRef module) {
  LLVMContextRef context = LLVMGetModuleContext(module);
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
       function = LLVMGetNextFunction(function)) {
    if (LLVMIsDeclaration(function))
      continue;
    if (LLVMGetFunctionCallConv(function) == LLVMPTXKernelCallConv) {
      markConvergent(function, enumAttribute(context, "convergent"));
    } else {
      LLVMSetLinkage(function, LLVMInternalLinkage);
      LLVMRemoveEnumAttributeAtIndex(
          function, LLVMAttributeFunctionIndex,
          LLVMGetEnumAttributeKind(enumAttribute(context, "noinline")));
      LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                              enumAttribute(context, "alwaysinline"));
    }
  }
}

static void addDescription(LLVMModuleRef module, const char *description) {
  enum { GlobalSpace = 1 };
  LLVMValueRef bytes = LLVMConstStringInContext2(
      LLVMGetModuleContext(module), description, strlen(description), false);
  LLVMSetInitializer(LLVMAddGlobalInAddressSpace(module, LLVMTypeOf(bytes),
                                                 "tilec_launch", GlobalSpace),
                     bytes);
}

void retargetPtx(Text *ptx, int capability) {
  const char *line = strstr(textString(ptx), "\n.target ");
  if (!line)
    return;
  const char *rest = line + 1 + strcspn(line + 1, ",\n");
  Text changed = {0};
  textAppend(&changed, ptx->data, line - ptx->data);
  textFormat(&changed, "\n.target sm_%d%s", capability, rest);
  textFree(ptx);
  *ptx = changed;
}

typedef struct {
  const char *description;
  Strings toolkits;
} Extras;

static bool prepareModule(LLVMModuleRef module, const void *data, Text *error) {
  const Extras *extras = data;
  addDescription(module, extras->description);
  bool ok =
      !callsLibdevice(module) || linkLibdevice(module, extras->toolkits, error);
  prepareFunctions(module);
  return ok;
}

bool emitPtx(MlirOperation module, const char *description, bool stopsAtLlvm,
             Strings toolkits, Text *code, Text *error) {
  const Target *target = targetOf(module);
  // LLVM would use instructions that only the target's own GPUs have.
  char chip[16], version[16];
  snprintf(chip, sizeof(chip), "sm_%d", target->ptxCapability);
  snprintf(version, sizeof(version), "+ptx%d", target->ptxVersion);
  LlvmJob job = {triple,
                 target->ptxCapability ? chip : target->name,
                 version,
                 passes,
                 stopsAtLlvm ? GiveLlvmIr : GiveAssembly,
                 prepareModule,
                 &(Extras){description, toolkits}};
  if (stopsAtLlvm)
    return runLlvm(module, &job, code, error);
  Text ptx = {0};
  bool ok = runLlvm(module, &job, &ptx, error);
  if (ok)
    appendSafePtx(code, textString(&ptx));
  textFree(&ptx);
  if (ok && target->ptxCapability)
    retargetPtx(code, target->capability);
  return ok;
}
