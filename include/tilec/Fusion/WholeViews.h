// WholeViews.h: the views of which every call surely writes every element.
#ifndef TILEC_FUSION_WHOLEVIEWS_H
#define TILEC_FUSION_WHOLEVIEWS_H

#include "tilec/IR/Ops.h"
#include "tilec/Support/Text.h"

// Appends a line `KERNEL VIEW whole` for each. The module is as the front end
// left it, and its gathers and scatters may become blocks.
void listWholeViews(Arena *arena, MlirOperation module, Text *lines);

#endif
