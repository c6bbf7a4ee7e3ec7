#include "Report.h"

#include <stdio.h>

static void report(const char *severity, const char *format,
                   va_list arguments) {
  Text message = {0};
  textFormatList(&message, format, arguments);
  fflush(stdout);
  fprintf(stderr, "tilec: %s: %s\n", severity, textString(&message));
  textFree(&message);
}

bool reportError(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  report("error", format, arguments);
  va_end(arguments);
  return false;
}

void reportWarning(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  report("warning", format, arguments);
  va_end(arguments);
}

bool reportStatus(TilecStatus status) {
  return status == TILEC_OK || reportError("%s", tilecErrorMessage());
}

bool reportUnless(bool ok, Text *error) {
  if (!ok)
    reportError("%s", textString(error));
  textFree(error);
  return ok;
}
