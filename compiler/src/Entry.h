// Entry.h: what every public function does on its way in and out.
#ifndef TILEC_LIBRARY_ENTRY_H
#define TILEC_LIBRARY_ENTRY_H

#include "tilec/Support/Text.h"
#include "tilec_compiler.h"

// Memory and messages that last for one public call.
typedef struct {
  Arena arena;
  Text messages;
  Text printed; // By kernels.
  bool hasLostPrints;
} Session;

typedef TilecStatus Work(Session *session, void *data);

// Does the work on a stack that is deep enough, whatever the caller's is, and
// leaves its texts for tilecCompilerMessages and tilecHostPrinted.
TilecStatus enterLibrary(Work *work, void *data);

// Both append a line to the messages. The first returns `status`.
TilecStatus failWith(Session *session, TilecStatus status, const char *format,
                     ...) PRINTF_LIKE(3);
void warnOf(Session *session, const char *format, ...) PRINTF_LIKE(2);

// Passes on a status of the runtime, with its message.
TilecStatus fromRuntime(Session *session, TilecStatus status);

#define TRY(expression)                                                        \
  do {                                                                         \
    TilecStatus tried = (expression);                                          \
    if (tried != TILEC_OK)                                                     \
      return tried;                                                            \
  } while (0)

#endif
