// tilec-opt: runs passes on IR, with mlir-opt's flags.

#include "tilec/Bindings/Bindings.h"
#include "tilec/Compiler/Pipeline.h"

int main(int argc, char **argv) {
  registerPasses();
  return runMlirOpt(argc, argv);
}
