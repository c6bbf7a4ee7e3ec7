// Child.h: a forked process, and the messages to and from it.
//
// The tuner does all that may crash or hang in children. It starts no thread
// and never opens the GPU itself, so that it can always fork.
#ifndef TILEC_TOOL_CHILD_H
#define TILEC_TOOL_CHILD_H

#include "tilec/Support/Text.h"

#include <stdbool.h>
#include <sys/types.h>

// A zeroed one is not running.
typedef struct {
  pid_t pid;
  int input, output; // This side's ends of two pipes.
} Child;

// Runs `body` in a process group of its own, which ends when `body` returns.
typedef void ChildBody(const Child *parent, const void *data);
bool startChild(Child *child, ChildBody *body, const void *data);

// Waits up to `patience` seconds for it to end, and then kills its group.
// Returns its wait status.
int stopChild(Child *child, double patience);

// "exit status 3", or "signal 11"
const char *describeEnding(Arena *arena, int status);

bool sendBytes(const Child *other, const void *data, size_t bytes);

// Appends to `text` until it has `bytes` bytes. `deadline` is a time of now().
typedef enum { Received, Ended, TimedOut } Receipt;
Receipt receiveBytes(const Child *other, double deadline, size_t bytes,
                     Text *text);

// Fills a structure.
Receipt receiveRecord(const Child *other, double deadline, void *record,
                      size_t bytes);

#endif
