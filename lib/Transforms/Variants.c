#include "Variants.h"

void addSuffix(Pass *pass, MlirOperation kernel, const char *suffix) {
  // A raised copy's variants must differ in name from the original's.
  const char *variant = getStringAttr(
      kernel, hasAttr(kernel, AttrVariant) ? AttrVariant : AttrRaised);
  setStringAttr(kernel, AttrVariant,
                variant ? arenaFormat(pass->arena, "%s_%s", variant, suffix)
                        : suffix);
  setStringAttr(kernel, "sym_name",
                arenaFormat(pass->arena, "%s_%s",
                            getStringAttr(kernel, "sym_name"), suffix));
  makeSymbolUnique(pass->arena, kernel);
}

MlirOperation addVariant(Pass *pass, MlirOperation kernel, const char *suffix) {
  MlirOperation copy = mlirOperationClone(kernel);
  mlirBlockInsertOwnedOperationBefore(mlirOperationGetBlock(kernel), kernel,
                                      copy);
  addSuffix(pass, copy, suffix);
  return copy;
}

MlirOperation alternativeTo(Pass *pass, MlirOperation kernel,
                            const char *suffix, const char *switchName) {
  if (!switchValue(kernel, switchName, 0))
    return addVariant(pass, kernel, suffix);
  addSuffix(pass, kernel, suffix);
  return kernel;
}

void makeGeneral(Pass *pass, MlirOperation kernel) {
  addSuffix(pass, kernel, "general");
  setUnitAttr(kernel, AttrFallback);
}
