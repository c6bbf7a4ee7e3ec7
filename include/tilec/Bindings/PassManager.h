// PassManager.h: registering and running passes, where MLIR's C API cannot.
#ifndef TILEC_BINDINGS_PASSMANAGER_H
#define TILEC_BINDINGS_PASSMANAGER_H

#include "mlir-c/Pass.h"
#include "tilec/Bindings/Bindings.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef bool PassBody(PassHandle *handle, MlirOperation module,
                      const char *options, const void *data);
// The name of a sequence's pass `i`, or null after the last.
typedef const char *SequenceMember(const char *sequence, intptr_t i);

// Names a pass on modules. The strings and `data` must last for ever.
void registerModulePass(const char *name, const char *summary, PassBody *body,
                        const void *data);
void registerSequence(const char *name, const char *summary,
                      SequenceMember *member);
void registerUpstreamPasses(void);
bool isRegistered(const char *passOrSequence);

// Has the manager call afterPass, which lib/Pipeline defines, whenever a pass
// has run. runMlirOpt does so too.
void watchPasses(MlirPassManager manager);
void afterPass(const char *name, MlirOperation op);

int runMlirOpt(int argc, char **argv);

#ifdef __cplusplus
}
#endif

#endif
