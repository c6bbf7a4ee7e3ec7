// Threads.h: what threads share, in a process that may fork at any time.
#ifndef TILEC_LIBRARY_THREADS_H
#define TILEC_LIBRARY_THREADS_H

#include "Entry.h"
#include "tilec/Support/Stop.h"

// A mutex that may be held for as long as a kernel runs. Waiting for it can be
// stopped, and a forked child finds it free. A zeroed one is free.
typedef struct {
  unsigned takenIn; // The generation of the process that holds it, or 0.
} Turn;

// Fails, with a message, only if it is stopped.
TilecStatus takeTurn(Session *session, Turn *turn, StopFlag stop);
void endTurn(Turn *turn);

// enterLibrary, for work that takes locks of LLVM's or of the cache's. A fork
// waits for it to end, since the child could never release those.
TilecStatus enterCompiler(Work *work, void *data);

#endif
