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

// Its least result decides, since another may be a cache that it adds a row to.
Formula isSmallCall(Arena *arena, MlirOperation kernel) {
  enum { MostBytes = 1 << 20 };
  Interface interface = interfaceOf(arena, kernel);
  Values parameters = argumentsOf(arena, blockOf(kernel, 0));
  Formula isSmall = launchNumber(kernel, 0);
  FOR_EACH (view, parameters) {
    const Formal *formal = isView(typeOf(*view))
                               ? formalNamed(&interface, parameterName(*view))
                               : NULL;
    if (formal && formal->isWritten)
      isSmall =
          either(isSmall, atMost(elementsOf(*view),
                                 MostBytes / elementBytes(typeOf(*view))));
  }
  return isSmall;
}
