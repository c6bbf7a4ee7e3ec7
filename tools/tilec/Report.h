// Report.h: how the command fails.
#ifndef TILEC_TOOL_REPORT_H
#define TILEC_TOOL_REPORT_H

#include "tilec.h"
#include "tilec/Support/Text.h"

enum { ExitBadInput = 1, ExitBadUsage = 2 };

// Each prints `tilec: error: ...` and returns false when there is an error.
bool reportError(const char *format, ...) PRINTF_LIKE(1);
bool reportStatus(TilecStatus status);
// For a library call that fills `error` when it fails. Frees the text.
bool reportUnless(bool ok, Text *error);

void reportWarning(const char *format, ...) PRINTF_LIKE(1);

#endif
