// Passes.cpp: registers dialects and passes, and wraps passes written in C.

#include "tilec/Bindings/PassManager.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;

void insertTileDialect(DialectRegistry &registry);

static void insertDialects(DialectRegistry &registry) {
  insertTileDialect(registry);
  registry
      .insert<arith::ArithDialect, cf::ControlFlowDialect, func::FuncDialect,
              LLVM::LLVMDialect, math::MathDialect, NVVM::NVVMDialect,
              scf::SCFDialect, ub::UBDialect, vector::VectorDialect>();
}

void registerDialects(MlirDialectRegistry registry) {
  insertDialects(*unwrap(registry));
  registerBuiltinDialectTranslation(*unwrap(registry));
  registerLLVMDialectTranslation(*unwrap(registry));
  registerNVVMDialectTranslation(*unwrap(registry));
}

struct PassHandle : OperationPass<ModuleOp> {
  const char *name, *summary;
  PassBody *body;
  const void *data;
  std::string options;

  PassHandle(TypeID id, const char *name, const char *summary, PassBody *body,
             const void *data)
      : OperationPass(id), name(name), summary(summary), body(body),
        data(data) {}
  using OperationPass::runPipeline;

  StringRef getName() const override { return name; }
  StringRef getArgument() const override { return name; }
  StringRef getDescription() const override { return summary; }
  std::unique_ptr<Pass> clonePass() const override {
    auto copy =
        std::make_unique<PassHandle>(getTypeID(), name, summary, body, data);
    copy->options = options;
    return copy;
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    insertDialects(registry);
  }
  LogicalResult
  initializeOptions(StringRef text,
                    function_ref<LogicalResult(const Twine &)>) override {
    options = text.str();
    return success();
  }
  void runOnOperation() override {
    if (!body(this, wrap(getOperation().getOperation()), options.c_str(), data))
      signalPassFailure();
  }
};

void registerModulePass(const char *name, const char *summary, PassBody *body,
                        const void *data) {
  static TypeIDAllocator ids;
  registerPass([=, id = ids.allocate()] {
    return std::make_unique<PassHandle>(id, name, summary, body, data);
  });
}

void registerSequence(const char *name, const char *summary,
                      SequenceMember *member) {
  PassPipelineRegistration<>(name, summary, [=](OpPassManager &manager) {
    for (intptr_t i = 0; member(name, i); i++)
      (void)parsePassPipeline(member(name, i), manager);
  });
}

void registerUpstreamPasses(void) {
  registerCanonicalizerPass();
  registerCSEPass();
  registerLoopInvariantCodeMotionPass();
  registerSCCPPass();
  registerStripDebugInfoPass();
  LLVM::registerDIScopeForLLVMFuncOpPass();
  registerPass([] { return createArithToLLVMConversionPass(); });
  registerPass([] { return createConvertControlFlowToLLVMPass(); });
  registerPass([] { return createConvertNVVMToLLVMPass(); });
  registerPass([] { return createReconcileUnrealizedCastsPass(); });
  registerPass([] { return createSCFToControlFlowPass(); });
}

bool isRegistered(const char *name) {
  return PassInfo::lookup(name) || PassPipelineInfo::lookup(name);
}

bool runNestedPipeline(PassHandle *handle, MlirOperation op,
                       const char *passes) {
  OpPassManager manager(unwrap(op)->getName());
  return succeeded(parsePassPipeline(passes, manager)) &&
         succeeded(handle->runPipeline(manager, unwrap(op)));
}

// Upstream's pass would link the dialects of five instruction sets.
bool convertVectorDialect(MlirOperation module) {
  MLIRContext *context = unwrap(module)->getContext();
  LLVMTypeConverter converter(context);
  RewritePatternSet patterns(context);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  ConversionTarget target(*context);
  target.addLegalDialect<LLVM::LLVMDialect>();
  target.addIllegalDialect<vector::VectorDialect>();
  return succeeded(
      applyPartialConversion(unwrap(module), target, std::move(patterns)));
}

void watchPasses(MlirPassManager manager) {
  struct Watcher : PassInstrumentation {
    void runAfterPass(Pass *pass, Operation *op) override {
      // What runs a nested pipeline is a pass too, with no name.
      if (!pass->getArgument().empty())
        afterPass(pass->getArgument().str().c_str(), wrap(op));
    }
  };
  unwrap(manager)->addInstrumentation(std::make_unique<Watcher>());
}

int runMlirOpt(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  DialectRegistry registry;
  registerDialects(wrap(&registry));
  std::string help =
      registerCLIOptions("Runs passes on the tile dialect\n", registry);
  // A dialect would be in C++, of which tilec exports nothing.
  llvm::cl::getRegisteredOptions()["load-dialect-plugin"]->removeArgument();
  auto [inputName, outputName] = parseCLIOptions(argc, argv, help);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  config.setPassPipelineSetupFn([given = config](PassManager &manager) {
    watchPasses(wrap(&manager));
    return given.setupPassPipeline(manager);
  });

  // What only prints a list must not wait for standard input.
  bool onlyLists = config.shouldShowDialects() || config.shouldListPasses();
  std::string error;
  auto input = onlyLists ? llvm::MemoryBuffer::getMemBuffer("")
                         : openInputFile(inputName, &error);
  auto output = input ? openOutputFile(outputName, &error) : nullptr;
  if (!output) {
    llvm::errs() << error << "\n";
    return EXIT_FAILURE;
  }
  if (failed(MlirOptMain(output->os(), std::move(input), registry, config)))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}
