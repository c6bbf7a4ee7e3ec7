#include "Report.h"

#include <stdio.h>

bool reportError(const char *format, ...) {
  Text message = {0};
  va_list arguments;
  va_start(arguments, format);
  textFormatList(&message, format, arguments);
  va_end(arguments);
  fflush(stdout);
  fprintf(stderr, "tilec: error: %s\n", textString(&message));
  textFree(&message);
  return false;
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
