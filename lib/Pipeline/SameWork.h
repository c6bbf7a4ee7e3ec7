// SameWork.h: keeps a choice of tune(...) to the calls for which it covers the
// same work as the default.
#ifndef TILEC_PIPELINE_SAMEWORK_H
#define TILEC_PIPELINE_SAMEWORK_H

#include "tilec/Frontend/Frontend.h"
#include "tilec/Support/Map.h"

// Lowers the source with its default constants, and maps the name of each
// kernel to the places where it rounds a size. False after an error.
bool findDefaultRoundings(MlirContext context, FrontendOptions options,
                          Map *defaults);

// As lowerSource, for other constants. Each kernel asserts that neither it nor
// its default loses anything where the two round differently.
MlirModule lowerChoice(MlirContext context, FrontendOptions options,
                       const Map *defaults);

#endif
