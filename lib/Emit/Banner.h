// Banner.h: the first line of a generated file, with a checksum of the rest.
#ifndef TILEC_EMIT_BANNER_H
#define TILEC_EMIT_BANNER_H

#include "tilec/Support/Text.h"

// Appends the banner and the body to `file`, and frees the body.
void writeWithBanner(Text *file, Text *body);

#endif
