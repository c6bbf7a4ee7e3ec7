// Space.c: the constants and switches that the tuner varies.
#include "Tuner.h"

#include "../Report.h"
#include "tilec/Frontend/Frontend.h"
#include "tilec/Hardware/Targets.h"
#include "tilec/IR/Ops.h"
#include "tilec/Pipeline/Callees.h"

#include <string.h>

// The values to search, besides leaving each switch unset. So a switch that is
// on by default lists only 0.
static const struct {
  const char *choices;
  bool isForDots;
  unsigned features;
} searchedSwitches[] = {
    {"warps=1,2,4,8,16,32", false},
    {"warps=4,8", true},
    {"stages=2,3,4,5,6,8", true},
    {"group=1,2,4,8,16,32", true},
    {"persistent=0", true},
    {"split=1,2,4,8", true},
    {"specialize=0", true, FeatureTma},
    {"overlap=0", true, FeatureWgmma},
    {"tma_store=0", true, FeatureTma},
    {"multicast=0,1", true, FeatureMulticast},
    {"teams=0,1", true, FeatureTma},
    {"early=0", true, FeatureDependentLaunch},
};

static const char *const searchedOnCpus[] = {"depth=32,64,128,256,512,1024",
                                             "regroup=0"};

static bool assigns(const char *assignment, const char *name) {
  size_t length = strlen(name);
  return strncmp(assignment, name, length) == 0 && assignment[length] == '=';
}

static bool isSettled(const Tuner *t, const char *name) {
  FOR_EACH (setting, t->line->switches)
    if (assigns(*setting, name))
      return true;
  FOR_EACH (axis, t->space.axes)
    if (axis->isSwitch && strcmp(axis->name, name) == 0)
      return true;
  return false;
}

// `choices` is NAME=A,B,C.
static bool addSwitch(Tuner *t, const char *choices) {
  size_t length = strcspn(choices, "=");
  Axis axis = {arenaString(t->arena, choices, length), true};
  if (isSettled(t, axis.name))
    return true;
  VEC_PUSH(t->arena, axis.choices, NULL);
  for (const char *rest = choices + length; *rest++; rest += length) {
    length = strcspn(rest, ",");
    const char *setting =
        arenaFormat(t->arena, "%s=%.*s", axis.name, (int)length, rest);
    if (!checkSwitchOption(t->arena, &t->reference.program, setting))
      return false;
    VEC_PUSH(t->arena, axis.choices, setting);
  }
  VEC_PUSH(t->arena, t->space.axes, axis);
  return true;
}

static bool addConstants(Tuner *t) {
  FrontendOptions options = frontendOptions(&t->input);
  Program *program = &t->reference.program;
  KernelSummaries kernels = {0};
  if (t->input.callee)
    VEC_PUSH(t->arena, kernels,
             summarizeCallee(t->arena, t->reference.function));
  else if (!showMessages(
               &program->messages,
               listKernels(program->context, &options, t->arena, &kernels)))
    return false;
  FOR_EACH (constant, kernels.at[0].tuned) {
    Axis axis = {constant->name};
    FOR_EACH (choice, constant->choices)
      VEC_PUSH(t->arena, axis.choices,
               arenaFormat(t->arena, "%s=%s", axis.name, *choice));
    VEC_PUSH(t->arena, t->space.axes, axis);
    t->space.constantCount++;
  }
  return true;
}

bool makeSpace(Tuner *t, const char *target) {
  if (!addConstants(t))
    return false;
  // Switches are searched for each of a graph's kernels in its turn.
  if (isOnGraph(t))
    return true;
  FOR_EACH (choices, t->line->searches)
    if (!addSwitch(t, *choices))
      return false;
  bool hasDots = nestedOpsOfKind(t->arena, t->reference.function, OpDot).count;

  for (intptr_t i = 0; isOnCpu(t) && hasDots && i < COUNT_OF(searchedOnCpus);
       i++)
    if (!addSwitch(t, searchedOnCpus[i]))
      return false;
  for (intptr_t i = 0; !isOnCpu(t) && i < COUNT_OF(searchedSwitches); i++)
    if (searchedSwitches[i].isForDots == hasDots &&
        hasFeature(findTarget(target), searchedSwitches[i].features) &&
        !addSwitch(t, searchedSwitches[i].choices))
      return false;
  return true;
}

Candidate *candidateAt(Tuner *t, Point point) {
  Candidate *c = ARENA_NEW(t->arena, Candidate);
  *c = (Candidate){.source = &t->input, .point = point};
  Text name = {0};
  FOR_EACH (axis, t->space.axes) {
    const char *choice = axis->choices.at[*point++];
    if (!choice)
      continue;
    Assignments *list = axis->isSwitch ? &c->switches : &c->constants;
    VEC_PUSH(t->arena, *list, choice);
    textFormat(&name, "%s%s", name.length ? " " : "", choice);
  }
  c->name = name.length ? textToArena(&name, t->arena) : "the defaults";
  return c;
}

// -1 if the list gives the axis a value that is not among its choices.
static int choiceIn(Assignments list, const Axis *axis) {
  FOR_EACH (setting, list) {
    if (!assigns(*setting, axis->name))
      continue;
    FOR_EACH (choice, axis->choices)
      if (*choice && strcmp(*choice, *setting) == 0)
        return (int)(choice - axis->choices.at);
    return -1;
  }
  return 0;
}

Point pointOfEntry(const Tuner *t, const TuningEntry *entry) {
  int *point = ARENA_ARRAY(t->arena, int, t->space.axes.count + 1);
  for (intptr_t i = 0; i < t->space.axes.count; i++) {
    const Axis *axis = &t->space.axes.at[i];
    point[i] =
        choiceIn(axis->isSwitch ? entry->switches : entry->constants, axis);
    if (point[i] < 0)
      return NULL;
  }
  return point;
}
