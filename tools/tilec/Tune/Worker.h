// Worker.h: the process that owns the device, and checks and times candidates.
//
// It first sends a Greeting, and then answers each Request with a Reply. What
// is the user's fault, such as a bad file, it reports itself before it exits.
#ifndef TILEC_TOOL_WORKER_H
#define TILEC_TOOL_WORKER_H

#include "../Input.h"
#include "Child.h"
#include "tilec.h"

typedef struct {
  const CommandLine *line;
  CompileInput input; // What the interpreter runs.
  VEC(Settings) shapes;
} WorkerSetup;

typedef struct {
  TilecDeviceInfo device;
} Greeting;

typedef enum {
  TaskPrepare, // Makes the shape's buffers, and interprets a sample.
  TaskAdopt,   // Checks the module by that sample; its output becomes expected.
  TaskPick,    // Only names the variant that the call takes.
  TaskTry,     // Checks the module's output, and measures it.
  TaskAudit,   // The same after a longer rest, and checks its inputs too.
  TaskRetime,  // Only measures it, after that rest.
} Task;

typedef struct {
  Task task;
  intptr_t shape;
  size_t moduleBytes; // The module follows.
} Request;

typedef enum {
  Passed,
  Unfit,   // It is wrong, or does not take the call.
  Faulted, // The worker must be replaced.
} Verdict;

typedef struct {
  Verdict verdict;
  double cost;     // Seconds, or the simulator's count of instructions.
  char text[1000]; // The variant that passed, or the cause.
} Reply;

// A ChildBody, which takes a WorkerSetup.
void serve(const Child *parent, const void *setup);

#endif
