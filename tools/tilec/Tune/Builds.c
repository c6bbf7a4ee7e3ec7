#include "Builds.h"

#include "../Clock.h"
#include "tilec/Hardware/Cpus.h"
#include "tilec/Support/Hash.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CompileSeconds = 120 };

typedef struct {
  const Builds *builds;
  const Build *build;
} Order;

// What a compiler process writes to its pipe, followed by the module's bytes.
typedef struct {
  bool ok;
  size_t moduleBytes;
  Signature signature;
  char message[3000];
} Outcome;

// The process ends here, so nothing is freed.
static void compileInChild(const Child *parent, const void *data) {
  const Order *order = data;
  int nowhere = open("/dev/null", O_WRONLY);
  if (nowhere >= 0)
    dup2(nowhere, STDERR_FILENO);
  CompileOutput output = order->builds->output;
  Text messages = {0}, module = {0};
  Outcome outcome = {compile(&order->build->input, &output, 1, &messages) &&
                     packModule(&output, 1, false, &module, &messages)};
  outcome.moduleBytes = module.length;
  const Text *ptx = output.goal == ProducePtx ? &output.code : &output.ptx;
  // A CPU's functions cannot be told apart, so its whole image stands for each.
  if (findCpu(output.target))
    textFormat(&output.ptx, "%" PRIx64,
               hashBytes(output.code.data, output.code.length));
  outcome.signature =
      signBuild(textString(&output.description), textString(ptx));
  snprintf(outcome.message, sizeof(outcome.message), "%s",
           textString(&messages));
  sendBytes(parent, &outcome, sizeof(outcome));
  sendBytes(parent, module.data, module.length);
}

static uint64_t keyOf(const CompileInput *input) {
  Text key = {0};
  textAppend(&key, input->source, input->sourceLength);
  FOR_EACH (definition, input->definitions)
    textFormat(&key, "%c-D%s", 0, *definition);
  FOR_EACH (setting, input->switches)
    textFormat(&key, "%c--%s", 0, *setting);
  for (intptr_t i = 0; i < input->configurationCount; i++) {
    const Configuration *tuned = &input->configurations[i];
    textFormat(&key, "%c%s", 0, tuned->kernel);
    FOR_EACH (definition, tuned->definitions)
      textFormat(&key, "%c-D%s", 0, *definition);
    FOR_EACH (setting, tuned->switches)
      textFormat(&key, "%c--%s", 0, *setting);
  }
  uint64_t hash = hashBytes(key.data, key.length);
  textFree(&key);
  return hash;
}

Build *requestBuild(Builds *builds, const CompileInput *input) {
  uint64_t key = keyOf(input);
  FOR_EACH (old, builds->all)
    if ((*old)->key == key)
      return *old;
  Build *build = ARENA_NEW(builds->arena, Build);
  *build = (Build){*input, key};
  VEC_PUSH(builds->arena, builds->all, build);
  return build;
}

static void collect(Arena *arena, Build *build) {
  Outcome outcome;
  Receipt receipt =
      receiveRecord(&build->child, build->deadline, &outcome, sizeof(outcome));
  if (receipt == Received)
    receipt = receiveBytes(&build->child, now() + CompileSeconds,
                           outcome.moduleBytes, &build->module);
  int status = stopChild(&build->child, receipt == Ended ? 1 : 0);
  if (receipt != Received) {
    build->state = BuildCrashed;
    build->message =
        receipt == Ended
            ? arenaFormat(arena, "the compiler ended with %s",
                          describeEnding(arena, status))
            : arenaFormat(arena, "the compiler took over %d s", CompileSeconds);
    return;
  }
  build->state = outcome.ok ? BuildDone : BuildRefused;
  build->signature = outcome.signature;
  build->message =
      outcome.ok ? NULL : arenaFormat(arena, "%s", outcome.message);
}

static bool hasNews(const Build *build) {
  return poll(&(struct pollfd){build->child.input, POLLIN}, 1, 0) > 0 ||
         now() >= build->deadline;
}

bool pumpBuilds(Builds *builds, bool waits) {
  if (waits)
    rest(2e-3);
  int running = 0;
  FOR_EACH (item, builds->all) {
    if ((*item)->state == BuildRunning && hasNews(*item))
      collect(builds->arena, *item);
    running += (*item)->state == BuildRunning;
  }
  FOR_EACH (item, builds->all) {
    Build *build = *item;
    if (build->state != BuildWaiting || running >= builds->jobs)
      continue;
    if (!startChild(&build->child, compileInChild, &(Order){builds, build}))
      return false;
    build->state = BuildRunning;
    build->deadline = now() + CompileSeconds;
    running++;
  }
  return true;
}

void pauseBuilds(Builds *builds) {
  builds->pausedAt = now();
  FOR_EACH (item, builds->all)
    if ((*item)->state == BuildRunning)
      kill((*item)->child.pid, SIGSTOP);
}

void resumeBuilds(Builds *builds) {
  FOR_EACH (item, builds->all)
    if ((*item)->state == BuildRunning) {
      kill((*item)->child.pid, SIGCONT);
      (*item)->deadline += now() - builds->pausedAt;
    }
}

bool finishBuild(Builds *builds, const Build *build) {
  while (!isFinished(build))
    if (!pumpBuilds(builds, true))
      return false;
  return true;
}

void dropWaitingBuilds(Builds *builds) {
  intptr_t kept = 0;
  FOR_EACH (item, builds->all)
    if ((*item)->state != BuildWaiting)
      builds->all.at[kept++] = *item;
  builds->all.count = kept;
}

void stopBuilds(Builds *builds) {
  FOR_EACH (item, builds->all) {
    stopChild(&(*item)->child, 0);
    textFree(&(*item)->module);
  }
}
