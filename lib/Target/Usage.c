// Usage.c: reads what ptxas says of each function.

#include "tilec/Target/Nvptx.h"

#include <stdlib.h>
#include <string.h>

// The number that stands just before the first `unit` in the text.
static int numberBefore(const char *text, const char *unit) {
  const char *start = text ? strstr(text, unit) : NULL;
  if (!start)
    return 0;
  while (start > text && start[-1] >= '0' && start[-1] <= '9')
    start--;
  return (int)strtol(start, NULL, 10);
}

Usage readUsage(const char *log, const char *function) {
  Arena arena = {0};
  const char *own = strstr(
      log, arenaFormat(&arena, "Function properties for %s\n", function));
  arenaFree(&arena);
  return (Usage){numberBefore(own, " registers"),
                 numberBefore(own, " bytes spill stores")};
}
