// tilec-opt: runs passes on IR, with mlir-opt's flags.

#include "../Mains.h"
#include "tilec/Bindings/Bindings.h"
#include "tilec/Pipeline/Pipeline.h"

int tilecOptMain(int argc, char **argv) {
  registerPasses();
  return runMlirOpt(argc, argv);
}
