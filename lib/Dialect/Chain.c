#include "tilec/Dialect/Chain.h"

bool isInput(MlirValue memory, unsigned properties) {
  MlirValue root = rootMemory(memory);
  if (definingOp(root).ptr || hasArgumentAttr(root, AttrAddress))
    return false;
  MlirOperation kernel =
      mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(root));
  int64_t inputs[MostSteadyParameters];
  intptr_t i = mlirBlockArgumentGetArgNumber(root);
  return i < MostSteadyParameters &&
         i < getIntsAttr(kernel, AttrChained, inputs, MostSteadyParameters) &&
         (inputs[i] & properties) == properties;
}
