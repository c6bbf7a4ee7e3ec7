// Builds.h: compiles candidates in parallel, each once and in its own process.
#ifndef TILEC_TOOL_BUILDS_H
#define TILEC_TOOL_BUILDS_H

#include "../Input.h"
#include "Child.h"
#include "Signature.h"

typedef enum {
  BuildWaiting,
  BuildRunning,
  BuildDone,
  BuildRefused, // As when tiles do not fit shared memory.
  BuildCrashed,
} BuildState;

typedef struct {
  CompileInput input;
  uint64_t key;
  BuildState state;
  Text module;
  Signature signature;
  const char *message; // Why it failed.
  Child child;
  double deadline;
} Build;

typedef struct {
  Arena *arena;
  CompileOutput output; // The target and the goal.
  int jobs;
  VEC(Build *) all;
  double pausedAt;
} Builds;

// Queues the input, unless it has been before. Its strings must last.
Build *requestBuild(Builds *builds, const CompileInput *input);

// Collects what has finished, waiting a moment for it if asked to, and starts
// what is queued. Returns false if a process cannot be started.
bool pumpBuilds(Builds *builds, bool waits);

bool finishBuild(Builds *builds, const Build *build);

static inline bool isFinished(const Build *build) {
  return build->state >= BuildDone;
}

// Forgets the builds that have not started.
void dropWaitingBuilds(Builds *builds);
void pauseBuilds(Builds *builds);
void resumeBuilds(Builds *builds);
void stopBuilds(Builds *builds);

#endif
