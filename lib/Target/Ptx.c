// Ptx.c: runs LLVM's optimiser and NVPTX back end.

#include "tilec/Target/Nvptx.h"

#include "Workarounds.h"
#include "tilec/Target/Toolkit.h"

#include "mlir-c/Target/LLVMIR.h"
#include "llvm-c/BitReader.h"
#include "llvm-c/Linker.h"
#include "llvm-c/Target.h"
#include "llvm-c/TargetMachine.h"
#include "llvm-c/Transforms/PassBuilder.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static const char triple[] = "nvptx64-nvidia-cuda";
// Tile passes have done the large-scale work, and ptxas does the small. A full
// -O3 would take several times as long and only hoist addresses into registers.
static const char passes[] =
    "nvvm-reflect,always-inline,globaldce,"
    "function(nvvm-intr-range,sroa,early-cse,instcombine<no-verify-fixpoint>,"
    "simplifycfg,adce)";

static void initializeLlvm(void) {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // Strength reduction's search for poison takes most of the time in unrolled
  // code, and has none to find: the only flags such as nsw are LLVM's own
  // proofs.
  const char *options[] = {"tilec", "-nvptx-short-ptr",
                           "-enable-poison-reuse-guard=false"};
  LLVMParseCommandLineOptions(COUNT_OF(options), options, NULL);
}

static bool fail(Text *error, const char *step, char *message) {
  textFormat(error, "%s: %s", step, message);
  LLVMDisposeMessage(message);
  return false;
}

// Without a handler, LLVM prints its errors and exits.
static void recordDiagnostic(LLVMDiagnosticInfoRef diagnostic, void *error) {
  if (LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError)
    fail(error, "LLVM", LLVMGetDiagInfoDescription(diagnostic));
}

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
                     fail(error, path, message));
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

static bool optimize(LLVMModuleRef module, LLVMTargetMachineRef machine,
                     Text *error) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef failure = LLVMRunPasses(module, passes, machine, options);
  LLVMDisposePassBuilderOptions(options);
  if (failure) {
    char *message = LLVMGetErrorMessage(failure);
    textFormat(error, "LLVM's optimiser: %s", message);
    LLVMDisposeErrorMessage(message);
  }
  return !failure;
}

static bool generate(LLVMModuleRef module, LLVMTargetMachineRef machine,
                     bool stopsAtLlvm, Text *code, Text *error) {
  if (stopsAtLlvm) {
    char *text = LLVMPrintModuleToString(module);
    textAppend(code, text, strlen(text));
    LLVMDisposeMessage(text);
    return true;
  }
  LLVMMemoryBufferRef ptx;
  char *message;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMAssemblyFile,
                                          &message, &ptx))
    return fail(error, "LLVM's back end", message);
  appendSafePtx(code, LLVMGetBufferStart(ptx)); // LLVM ends it with a zero.
  LLVMDisposeMemoryBuffer(ptx);
  return true;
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

static bool compileModule(LLVMModuleRef module, const Target *target,
                          bool stopsAtLlvm, Strings toolkits, Text *code,
                          Text *error) {
  LLVMTargetRef nvptx;
  char *message;
  if (LLVMGetTargetFromTriple(triple, &nvptx, &message))
    return fail(error, triple, message);
  // LLVM would use instructions that only the target's own GPUs have.
  char chip[16], version[16];
  snprintf(chip, sizeof(chip), "sm_%d", target->ptxCapability);
  snprintf(version, sizeof(version), "+ptx%d", target->ptxVersion);
  LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
      nvptx, triple, target->ptxCapability ? chip : target->name, version,
      LLVMCodeGenLevelDefault, LLVMRelocDefault, LLVMCodeModelDefault);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
  LLVMSetTarget(module, triple);
  LLVMSetModuleDataLayout(module, layout);
  LLVMDisposeTargetData(layout);

  bool ok = !callsLibdevice(module) || linkLibdevice(module, toolkits, error);
  prepareFunctions(module);
  ok = ok && optimize(module, machine, error) &&
       generate(module, machine, stopsAtLlvm, code, error);
  LLVMDisposeTargetMachine(machine);
  if (ok && !stopsAtLlvm && target->ptxCapability)
    retargetPtx(code, target->capability);
  return ok;
}

bool emitPtx(MlirOperation module, const char *description, bool stopsAtLlvm,
             Strings toolkits, Text *code, Text *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initializeLlvm);

  size_t errorsBefore = error->length;
  LLVMContextRef context = LLVMContextCreate();
  LLVMContextSetDiagnosticHandler(context, recordDiagnostic, error);
  LLVMModuleRef translated = mlirTranslateModuleToLLVMIR(module, context);
  bool ok = false;
  if (translated) {
    addDescription(translated, description);
    ok = compileModule(translated, targetOf(module), stopsAtLlvm, toolkits,
                       code, error);
    LLVMDisposeModule(translated);
  } else {
    textFormat(error, "the module cannot be translated to LLVM IR");
  }
  LLVMContextDispose(context);
  return ok && error->length == errorsBefore;
}
