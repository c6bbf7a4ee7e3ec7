// Siblings.h: the targets that a module can do without.
//
// A cubin runs on the later GPUs of its family too: sm_80's on an 8.6 or an
// 8.9. So by default those get code of their own only where it would be better.
// And targets that differ only in their limits, as Blackwell's do, are
// assembled from the PTX of the smaller.
#ifndef TILEC_PIPELINE_SIBLINGS_H
#define TILEC_PIPELINE_SIBLINGS_H

#include "tilec/Hardware/Targets.h"
#include "tilec/Pipeline/Compiler.h"

bool isOptional(const CompileInput *input, const CompileOutput *output);
// Whether `later` is optional, and its GPUs could run `earlier`'s cubin, or a
// cubin from its PTX.
bool maySharePtx(const CompileInput *input, const CompileOutput *earlier,
                 const CompileOutput *later);
bool mayShareCubin(const CompileInput *input, const CompileOutput *earlier,
                   const CompileOutput *later);

// An optional target whose GPUs could run this one's cubin, but have less
// shared memory; or null.
const Target *smallerSibling(const CompileInput *input, const Target *target);

// Twins.c. Runs the tile passes on a module from source. Where it can, it then
// follows each variant that is too large for the sibling by one that is not.
bool runTilePassesForBoth(MlirModule module, const Target *sibling,
                          const Observer *observer);
// The most that a variant needs, of those that a GPU cannot do without.
int64_t neededSharedBytes(MlirModule module);

// What decides whether one target's code serves another as well as its own.
typedef struct {
  const Target *target;
  uint64_t source; // A hash of the IR, since Triton source can ask for the GPU.
  bool usesFloat8;
} Needs;

Needs findNeeds(MlirModule source, const Target *target);
// `built` is the output for `earlier`.
bool servesAsWell(const CompileInput *input, const Needs *earlier,
                  const CompileOutput *built, const Needs *later);

// Fills `later` from the PTX and the description of `built`.
bool assembleAgain(const CompileInput *input, const CompileOutput *built,
                   CompileOutput *later, Text *messages);

#endif
