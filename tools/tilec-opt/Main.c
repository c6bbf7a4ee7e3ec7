// tilec-opt: runs passes on IR, with mlir-opt's flags.

#include "../Mains.h"
#include "Outputs.h"
#include "tilec/Bindings/PassManager.h"
#include "tilec/Pipeline/Pipeline.h"

#include <stdio.h>

int tilecOptMain(int argc, char **argv) {
  const char *clash = findOutputThatIsInput(argc, argv);
  if (clash) {
    fprintf(
        stderr,
        "tilec-opt: error: '%s' is an input, so it cannot be an output too\n",
        clash);
    return 2;
  }
  registerPasses();
  return runMlirOpt(argc, argv);
}
