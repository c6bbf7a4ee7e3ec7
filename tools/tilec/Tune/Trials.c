// Trials.c: puts candidates to the worker, and replaces a worker that is lost.
#include "Tuner.h"

#include "../Clock.h"
#include "../Median.h"
#include "../Report.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { Finalists = 7, FinalRounds = 5, SetupSeconds = 600 };

// Reports a worker's timeout or crash. One that exited cleanly has already
// printed its own error.
static bool reportLoss(Tuner *t, Receipt receipt, const char *activity) {
  int status = stopChild(&t->worker, receipt == Ended ? 5 : 0);
  if (receipt == TimedOut)
    return reportError("%s took over %d s", activity, SetupSeconds);
  return status && reportError("%s ended with %s", activity,
                               describeEnding(t->arena, status));
}

bool startWorker(Tuner *t, Greeting *greeting) {
  if (!startChild(&t->worker, serve, &t->setup))
    return false;
  Receipt receipt = receiveRecord(&t->worker, now() + SetupSeconds, greeting,
                                  sizeof(*greeting));
  return receipt == Received || reportLoss(t, receipt, "opening the device");
}

static Receipt ask(Contest *c, Task task, const Text *module, double patience,
                   Reply *reply) {
  Request request = {task, c->shape, module->length};
  const Child *worker = &c->tuner->worker;
  return sendBytes(worker, &request, sizeof(request)) &&
                 sendBytes(worker, module->data, module->length)
             ? receiveRecord(worker, now() + patience, reply, sizeof(*reply))
             : Ended;
}

static void runTask(Contest *c, Task task, double patience,
                    Candidate *candidate) {
  Tuner *t = c->tuner;
  Reply reply = {Faulted};
  // On a CPU, running compilers would take cores from the kernel being timed.
  if (isOnCpu(t))
    pauseBuilds(&t->builds);
  Receipt receipt = ask(c, task, &candidate->build->module, patience, &reply);
  if (isOnCpu(t))
    resumeBuilds(&t->builds);
  candidate->standing = reply.verdict == Passed ? Measured : Rejected;
  candidate->cost = reply.cost;
  candidate->remark = arenaFormat(t->arena, "%s", reply.text);
  if (reply.verdict != Faulted)
    return;
  int status = stopChild(&t->worker, receipt == Ended ? 5 : 0);
  c->isPrepared = false;
  if (receipt == TimedOut)
    candidate->remark = arenaFormat(t->arena, "it hung for %.3g s", patience);
  else if (receipt == Ended)
    candidate->remark = arenaFormat(t->arena, "its process ended with %s",
                                    describeEnding(t->arena, status));
}

static bool prepare(Contest *c) {
  Tuner *t = c->tuner;
  if (c->isPrepared)
    return true;
  if (!t->worker.pid && !startWorker(t, &(Greeting){0}))
    return false;
  Receipt receipt = ask(c, TaskPrepare, &(Text){0}, SetupSeconds, &(Reply){0});
  if (receipt != Received)
    return reportLoss(t, receipt, "interpreting the kernel");

  Candidate first = *c->first;
  if (!finishBuild(&t->builds, first.build))
    return false;
  if (first.build->state != BuildDone) {
    fputs(first.build->message, stderr);
    return reportError("the kernel must compile with its default settings");
  }
  double began = now();
  runTask(c, TaskAdopt, fmax(t->line->timeout, SetupSeconds), &first);
  if (first.standing != Measured)
    return reportError(
        "%s fails with its default settings: %s%s", c->title, first.remark,
        strstr(first.remark, "wrong result")
            ? ". If its arithmetic is shorter than its result, give --tolerance"
            : "");
  double least = isSimulated(t) ? 30 : 3;
  c->patience = t->line->timeout > 0 ? t->line->timeout
                                     : fmax(least, 30 * (now() - began));
  c->needsGeneral = isOnCpu(t) || strstr(first.remark, "general");
  c->isPrepared = true;
  return true;
}

static Strings joined(Arena *arena, Strings common, Assignments own,
                      const char *last) {
  Assignments all = {0};
  FOR_EACH (item, common)
    VEC_PUSH(arena, all, *item);
  FOR_EACH (item, own)
    VEC_PUSH(arena, all, *item);
  if (last)
    VEC_PUSH(arena, all, last);
  return (Strings){all.at, all.count};
}

// -D would reach every kernel of a graph. So a graph or its callee is built as
// from a tuning file, with an entry for all sizes.
static void addConfiguration(const Contest *c, const Candidate *candidate,
                             bool isLean, CompileInput *input) {
  Arena *arena = c->tuner->arena;
  intptr_t count = input->configurationCount++;
  Configuration *all = ARENA_ARRAY(arena, Configuration, count + 1);
  for (intptr_t i = 0; i < count; i++)
    all[i] = input->configurations[i];
  all[count] = (Configuration){
      c->entry.kernel, c->entry.target,
      .definitions = {candidate->constants.at, candidate->constants.count},
      .switches = joined(arena, (Strings){0}, candidate->switches,
                         isLean ? NULL : "general=1"),
      .signature = c->entry.signature};
  input->configurations = all;
}

void requestBuildOf(Contest *c, Candidate *candidate) {
  Arena *arena = c->tuner->arena;
  // A variant that this call would not take is not worth compiling.
  bool isLean = candidate->point && candidate != c->first && !c->needsGeneral;
  CompileInput input = *candidate->source;
  if (isOnGraph(c->tuner)) {
    if (candidate->point &&
        !sameAssignments(candidate->constants, c->first->constants))
      addConfiguration(c, candidate, true, &input);
  } else if (input.callee) {
    if (candidate->point)
      addConfiguration(c, candidate, isLean, &input);
  } else {
    input.definitions =
        joined(arena, input.definitions, candidate->constants, NULL);
    if (candidate->source == &c->tuner->input)
      input.choiceCount = candidate->constants.count;
    input.switches = joined(arena, input.switches, candidate->switches,
                            isLean ? "general=0" : NULL);
  }
  candidate->build = requestBuild(&c->tuner->builds, &input);
}

bool openContest(Contest *c) {
  return pumpBuilds(&c->tuner->builds, false) && prepare(c);
}

// Records the outcome of a candidate that need not be run, such as one that did
// not compile.
static bool isDismissed(const Contest *c, Candidate *candidate) {
  const Build *build = candidate->build;
  if (build->state != BuildDone) {
    bool isExpected = build->state == BuildRefused && candidate->point;
    candidate->standing = isExpected ? Refused : Rejected;
    candidate->remark = build->message;
    return true;
  }
  if (candidate->source != &c->tuner->input &&
      build->signature.interface != c->first->build->signature.interface) {
    candidate->standing = Rejected;
    candidate->remark = "its parameters or assertions differ from the kernel's";
    return true;
  }
  return false;
}

static void runUnlessDuplicate(Contest *c, Candidate *candidate) {
  runTask(c, TaskPick, c->patience, candidate);
  if (candidate->standing != Measured)
    return;
  candidate->code =
      isOnGraph(c->tuner)
          ? candidate->build->key
          : codeOfVariant(&candidate->build->signature, candidate->remark);
  FOR_EACH (other, c->tried) {
    if (candidate != c->untuned && sameCode(candidate, *other)) {
      candidate->standing = Duplicate;
      candidate->remark = arenaFormat(c->tuner->arena, "its code is that of %s",
                                      (*other)->name);
      return;
    }
  }
  runTask(c, TaskTry, c->patience, candidate);
}

bool tryCandidate(Contest *c, Candidate *candidate) {
  if (!finishBuild(&c->tuner->builds, candidate->build))
    return false;
  if (!isDismissed(c, candidate)) {
    if (!prepare(c))
      return false;
    runUnlessDuplicate(c, candidate);
  }
  VEC_PUSH(c->tuner->arena, c->tried, candidate);
  return true;
}

// The earlier wins a tie, since it tends to have fewer settings.
static Candidates sortMeasured(Arena *arena, Candidates candidates) {
  Candidates sorted = {0};
  FOR_EACH (item, candidates) {
    if ((*item)->standing != Measured)
      continue;
    VEC_PUSH(arena, sorted, *item);
    intptr_t place = sorted.count - 1;
    for (; place > 0 && (*item)->cost < sorted.at[place - 1]->cost; place--)
      sorted.at[place] = sorted.at[place - 1];
    sorted.at[place] = *item;
  }
  return sorted;
}

Candidates rankCandidates(const Contest *c) {
  return sortMeasured(c->tuner->arena, c->tried);
}

// The cheapest, and whatever they are to be compared with: the untuned build,
// and the best from the user's own source.
static Candidates chooseFinalists(const Contest *c) {
  Candidates ranked = rankCandidates(c), finalists = {0};
  bool hasOwn = false;
  FOR_EACH (item, ranked) {
    bool isOwn = (*item)->source == &c->tuner->input;
    if (finalists.count < Finalists || *item == c->untuned ||
        (isOwn && !hasOwn))
      VEC_PUSH(c->tuner->arena, finalists, *item);
    hasOwn |= isOwn;
  }
  return finalists;
}

bool holdFinal(Contest *c) {
  Arena *arena = c->tuner->arena;
  Candidates finalists = chooseFinalists(c);
  int rounds = isSimulated(c->tuner) ? 1 : FinalRounds;
  double *costs = ARENA_ARRAY(arena, double, finalists.count *rounds);
  for (int round = 0; round < rounds; round++) {
    for (intptr_t i = 0; i < finalists.count; i++) {
      Candidate *finalist = finalists.at[i];
      if (finalist->standing != Measured)
        continue;
      if (!prepare(c))
        return false;
      runTask(c, round ? TaskRetime : TaskAudit, c->patience, finalist);
      costs[i * rounds + round] = finalist->cost;
    }
  }
  for (intptr_t i = 0; i < finalists.count; i++)
    finalists.at[i]->cost = median(costs + i * rounds, rounds);
  c->ranking = sortMeasured(arena, finalists);
  return true;
}
