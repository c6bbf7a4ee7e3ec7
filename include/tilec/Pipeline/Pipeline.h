// Pipeline.h: the passes, by name and in order.
#ifndef TILEC_PIPELINE_PIPELINE_H
#define TILEC_PIPELINE_PIPELINE_H

#include "mlir-c/IR.h"
#include "tilec/Support/Text.h"

struct PassInfo;

// Makes tilec's passes, and the upstream ones in use, known by name.
void registerPasses(void);
// Registers one more pass, which must last for ever, and gives it its place
// among the usual ones. Otherwise appends to `error` why it cannot have it.
bool addPass(const struct PassInfo *pass, Text *error);

// Is shown the module at each checkpoint, such as after a pass. A function that
// takes one also takes null.
typedef struct {
  void (*see)(void *data, const char *checkpoint, MlirOperation module);
  void *data;
  bool wantsLlvmIr; // In the output, whatever its goal.
} Observer;

static inline void observe(const Observer *observer, const char *checkpoint,
                           MlirModule module) {
  if (observer)
    observer->see(observer->data, checkpoint, mlirModuleGetOperation(module));
}

// Runs passes given as to --pass-pipeline, where `...` stands for the usual
// ones up to the next. Errors go to the context.
bool runPasses(MlirModule module, const char *passes, const Observer *observer);
// Runs the passes that follow the one named by the module's tile.last_pass,
// down to what LLVM takes. IR that a user wrote or transformed is checked more
// often.
bool runRemainingPasses(MlirModule module, bool isHandMade,
                        const Observer *observer);
// The usual passes of a module that came from source, up to the named one.
bool runTilePassesThrough(MlirModule module, const char *last);
// As runRemainingPasses, but stops before the conversion to LLVM.
bool runTilePasses(MlirModule module, bool isHandMade,
                   const Observer *observer);

#endif
