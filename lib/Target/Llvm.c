#include "Llvm.h"

#include "mlir-c/Target/LLVMIR.h"
#include "llvm-c/Target.h"
#include "llvm-c/TargetMachine.h"
#include "llvm-c/Transforms/PassBuilder.h"

#include <pthread.h>
#include <string.h>

#define INITIALIZE(backEnd)                                                    \
  LLVMInitialize##backEnd##TargetInfo();                                       \
  LLVMInitialize##backEnd##Target();                                           \
  LLVMInitialize##backEnd##TargetMC();                                         \
  LLVMInitialize##backEnd##AsmPrinter()

static void initializeLlvm(void) {
  INITIALIZE(NVPTX);
  INITIALIZE(X86);
  INITIALIZE(AArch64);
  // Strength reduction's search for poison takes most of the time in unrolled
  // code, and has none to find: the only flags such as nsw are LLVM's own
  // proofs.
  const char *options[] = {"tilec", "-nvptx-short-ptr",
                           "-enable-poison-reuse-guard=false"};
  LLVMParseCommandLineOptions(COUNT_OF(options), options, NULL);
}

bool failInLlvm(Text *error, const char *step, char *message) {
  textFormat(error, "%s: %s", step, message);
  LLVMDisposeMessage(message);
  return false;
}

// Without a handler, LLVM prints its errors and exits.
static void recordDiagnostic(LLVMDiagnosticInfoRef diagnostic, void *error) {
  if (LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError)
    failInLlvm(error, "LLVM", LLVMGetDiagInfoDescription(diagnostic));
}

static bool optimize(LLVMModuleRef module, LLVMTargetMachineRef machine,
                     const char *passes, Text *error) {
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
                     LlvmOutput output, Text *code, Text *error) {
  if (output == GiveLlvmIr) {
    char *text = LLVMPrintModuleToString(module);
    textAppend(code, text, strlen(text));
    LLVMDisposeMessage(text);
    return true;
  }
  LLVMMemoryBufferRef buffer;
  char *message;
  if (LLVMTargetMachineEmitToMemoryBuffer(
          machine, module,
          output == GiveObject ? LLVMObjectFile : LLVMAssemblyFile, &message,
          &buffer))
    return failInLlvm(error, "LLVM's back end", message);
  textAppend(code, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
  LLVMDisposeMemoryBuffer(buffer);
  return true;
}

static bool compileModule(LLVMModuleRef module, const LlvmJob *job, Text *code,
                          Text *error) {
  LLVMTargetRef backEnd;
  char *message;
  if (LLVMGetTargetFromTriple(job->triple, &backEnd, &message))
    return failInLlvm(error, job->triple, message);
  LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
      backEnd, job->triple, job->processor, job->features,
      LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelDefault);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
  LLVMSetTarget(module, job->triple);
  LLVMSetModuleDataLayout(module, layout);
  LLVMDisposeTargetData(layout);
  bool ok = (!job->prepare || job->prepare(module, job->data, error)) &&
            optimize(module, machine, job->passes, error) &&
            generate(module, machine, job->output, code, error);
  LLVMDisposeTargetMachine(machine);
  return ok;
}

bool runLlvm(MlirOperation module, const LlvmJob *job, Text *code,
             Text *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initializeLlvm);

  size_t errorsBefore = error->length;
  LLVMContextRef context = LLVMContextCreate();
  LLVMContextSetDiagnosticHandler(context, recordDiagnostic, error);
  LLVMModuleRef translated = mlirTranslateModuleToLLVMIR(module, context);
  bool ok = false;
  if (translated) {
    ok = compileModule(translated, job, code, error);
    LLVMDisposeModule(translated);
  } else {
    textFormat(error, "the module cannot be translated to LLVM IR");
  }
  LLVMContextDispose(context);
  return ok && error->length == errorsBefore;
}
