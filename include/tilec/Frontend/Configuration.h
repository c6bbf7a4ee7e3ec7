// Configuration.h: constants and switches that were found best for some sizes.
//
// A kernel gets variants for one, which are tried before its usual ones. A
// graph gets a branch, in which its body has those constants.
#ifndef TILEC_FRONTEND_CONFIGURATION_H
#define TILEC_FRONTEND_CONFIGURATION_H

#include "tilec/Dialect/Formula.h"
#include "tilec/Tuning/TuningFile.h"

typedef struct Configuration {
  const char *kernel, *target;
  VEC(SizeRanges) sizes; // A call must lie in one of these, if there are any.
  Strings definitions, switches;
  // It was measured for an earlier GPU, and is left out if it does not fit.
  bool isBorrowed;
  // Null, or it is for the kernels that graphs call, by their calleeName and
  // their calleeSignature.
  const char *signature;
} Configuration;

// The condition that a call has its sizes.
Formula isTunedCall(MlirContext context, const Configuration *tuned);

#endif
