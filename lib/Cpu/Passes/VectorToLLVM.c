// VectorToLLVM.c: lower a CPU's loops and vectors to the LLVM dialect.
//
// Upstream's conversions do the work. Once branches are plain, each call of
// `tilec.fail`, which marks a failed assertion, becomes a return.

#include "Vectors.h"

#include "tilec/Transforms/Passes.h"

bool convertVectorsToLlvm(Pass *pass, MlirOperation module) {
  Ops kernels = nestedOpsOfKind(pass->arena, module, OpFunc);
  if (kernels.count)
    return opError(
        kernels.at[0],
        "--%s needs loops on vectors; run --convert-tile-to-vector first",
        pass->info->name);
  if (!runNestedPipeline(pass->handle, module, "cse,convert-scf-to-cf"))
    return false;
  Ops ops = nestedOps(pass->arena, module), marks = {0};
  FOR_EACH (op, ops)
    if (isFailureMark(*op))
      VEC_PUSH(pass->arena, marks, *op);
  FOR_EACH (mark, marks) {
    MlirBlock block = mlirOperationGetBlock(*mark);
    Builder b = builderAtEnd(block, mlirOperationGetLocation(*mark));
    mlirOperationDestroy(mlirBlockGetTerminator(block));
    mlirOperationDestroy(*mark);
    buildOp(&b, "llvm.return", VALUES(buildI32(&b, 1)), NULL, 0, 0);
  }
  return convertVectorDialect(module) &&
         runNestedPipeline(pass->handle, module,
                           "convert-arith-to-llvm,convert-cf-to-llvm");
}
