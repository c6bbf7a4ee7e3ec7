#include "tilec/IR/Context.h"

#include "tilec/Bindings/Bindings.h"

MlirContext createContext(void) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  registerDialects(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  mlirDialectRegistryDestroy(registry);
  mlirContextLoadAllAvailableDialects(context);
  return context;
}

void appendToText(MlirStringRef piece, void *text) {
  textAppend(text, piece.data, piece.length);
}

void printWithLocations(MlirOperation op, Text *text) {
  MlirOpPrintingFlags flags = mlirOpPrintingFlagsCreate();
  mlirOpPrintingFlagsEnableDebugInfo(flags, true, false);
  mlirOperationPrintWithFlags(op, flags, appendToText, text);
  mlirOpPrintingFlagsDestroy(flags);
}
