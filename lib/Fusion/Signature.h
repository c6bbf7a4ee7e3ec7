// Signature.h: the parameters of a kernel that is being merged, and the
// arguments of its call.
#ifndef TILEC_FUSION_SIGNATURE_H
#define TILEC_FUSION_SIGNATURE_H

#include "CallSite.h"

typedef struct {
  Arena *arena;
  const Graph *graph;
  MlirOperation kernel;
  Formals formals;
  CallArguments arguments;
  Formulas assertions;
} Signature;

// For `kernel`, which is a copy of the site's.
Signature copySignature(const CallSite *site, MlirOperation kernel);

// The parameter that takes the argument, which is added if there is none. It is
// then named and typed after `model`.
MlirValue parameterFor(Signature *signature, const Formal *model,
                       MlirType element, const CallArgument *argument);
// A formula of the graph's, as an i64 of the kernel's.
MlirValue buildSize(Signature *signature, Builder *b, Formula size);

// Drops the views that nothing touches, and rewrites the kernel's interface.
void finishSignature(Signature *signature);

#endif
