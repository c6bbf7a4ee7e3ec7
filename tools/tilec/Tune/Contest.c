// Contest.c: tunes one shape: the search, the final, and the saving of winners.
#include "Tuner.h"

#include "../Clock.h"
#include "../Report.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

// A smaller gain may be noise, and is not worth more code in the module.
static const double leastSpeedUp = 1.005;
// Finalists this close are tied.
static const double tieRatio = 1.002;

// How many candidates to build ahead: enough that the compilers stay busy while
// the worker measures.
static intptr_t windowOf(const Tuner *t) {
  return isSimulated(t) ? 4 : 2 * (intptr_t)t->builds.jobs;
}

static void beginSearch(Contest *c) {
  Tuner *t = c->tuner;
  int axes = (int)t->space.axes.count;
  int *counts = ARENA_ARRAY(t->arena, int, axes + 1);
  for (int i = 0; i < axes; i++)
    counts[i] = (int)t->space.axes.at[i].choices.count;
  c->search = newSearch(
      t->arena, &(SearchOptions){counts, axes, t->space.constantCount,
                                 t->line->trials, t->line->seed + c->shape});
  suggestPoint(c->search, c->first->point);
  FOR_EACH (entry, t->earlier.entries) {
    Point point = sameCalls(entry, &c->entry) ? pointOfEntry(t, entry) : NULL;
    if (point)
      suggestPoint(c->search, point);
  }
  enum { RecentWinners = 12 };
  for (intptr_t i = 1; i <= t->winners.count && i <= RecentWinners; i++)
    suggestPoint(c->search, t->winners.at[t->winners.count - i]);
}

static void fillWindow(Contest *c, Candidates *pending) {
  Point point;
  while (pending->count < windowOf(c->tuner) &&
         (point = nextPoint(c->search))) {
    Candidate *candidate = candidateAt(c->tuner, point);
    requestBuildOf(c, candidate);
    VEC_PUSH(c->tuner->arena, *pending, candidate);
  }
}

// The simulator takes them in order, so that a seed gives one result.
static Candidate *takeBuilt(const Contest *c, Candidates *pending) {
  FOR_EACH (item, *pending) {
    Candidate *candidate = *item;
    if (isFinished(candidate->build)) {
      for (pending->count--; item < pending->at + pending->count; item++)
        item[0] = item[1];
      return candidate;
    }
    if (isSimulated(c->tuner))
      break;
  }
  return NULL;
}

static double shareDone(const Contest *c) {
  const CommandLine *line = c->tuner->line;
  double points = line->trials ? (double)line->trials : INFINITY;
  return fmax((now() - c->began) / line->budget,
              (double)c->tried.count / fmin(points, spaceSize(c->search)));
}

static bool hasMeasured(const Contest *c) {
  FOR_EACH (candidate, c->tried)
    if ((*candidate)->standing == Measured)
      return true;
  return false;
}

static bool search(Contest *c, Candidates *pending) {
  Tuner *t = c->tuner;
  double deadline = c->began + t->line->budget;
  while (pending->count && !isInterrupted() &&
         (now() < deadline || !hasMeasured(c))) {
    Candidate *candidate = takeBuilt(c, pending);
    if (candidate && !tryCandidate(c, candidate))
      return false;
    if (candidate && candidate->standing == Measured)
      reportCost(c->search, candidate->point, candidate->cost);
    fillWindow(c, pending);
    if (!pumpBuilds(&t->builds, !candidate))
      return false;
    showProgress(c, shareDone(c));
  }
  return true;
}

// The compilers start on the first candidates while the worker gets ready.
static bool explore(Contest *c) {
  Tuner *t = c->tuner;
  c->first =
      candidateAt(t, ARENA_ARRAY(t->arena, int, t->space.axes.count + 1));
  c->untuned = ARENA_NEW(t->arena, Candidate);
  *c->untuned = (Candidate){"untuned", &t->input};
  requestBuildOf(c, c->first);
  requestBuildOf(c, c->untuned);
  beginSearch(c);
  Candidates pending = {0};
  fillWindow(c, &pending);
  if (!openContest(c))
    return false;
  if (c->needsGeneral) {
    dropWaitingBuilds(&t->builds);
    requestBuildOf(c, c->untuned);
    FOR_EACH (candidate, pending)
      requestBuildOf(c, *candidate);
  }
  bool ok = search(c, &pending);
  clearProgress();
  ok = ok && tryCandidate(c, c->untuned);
  dropWaitingBuilds(&t->builds);
  return ok;
}

static bool beats(const Candidate *a, const Candidate *b) {
  return b->standing != Measured ||
         (!sameCode(a, b) && a->cost * leastSpeedUp < b->cost);
}

static bool saveEntry(Contest *c, const Candidate *winner) {
  Tuner *t = c->tuner;
  TuningEntry entry = c->entry;
  entry.constants = winner->constants;
  FOR_EACH (setting, t->input.switches)
    if (!isOnGraph(t))
      VEC_PUSH(t->arena, entry.switches, *setting);
  FOR_EACH (setting, winner->switches)
    VEC_PUSH(t->arena, entry.switches, *setting);
  // A tuning entry is built without a general variant, unless it sets this.
  if (strstr(winner->remark, "general"))
    VEC_PUSH(t->arena, entry.switches, "general=1");
  entry.note =
      arenaFormat(t->arena, "%s on %s", costText(t, winner->cost), t->device);
  if (c->untuned->standing == Measured)
    entry.note = arenaFormat(t->arena, "%s; untuned, %s", entry.note,
                             costText(t, c->untuned->cost));
  bool isWanted = beats(winner, c->untuned);
  Text error = {0};
  if (!reportUnless(updateTuningFile(t->output, &entry, isWanted, &error),
                    &error))
    return false;
  t->saved = isWanted ? winner->constants : (Assignments){0};
  if (isWanted)
    printf("  saved in %s: %s\n", t->output, winner->name);
  else
    printf("  no settings beat the untuned build, so %s has no entry for this "
           "shape\n",
           t->output);
  return true;
}

// The best from the user's source. A tie goes to the fewest switches, so that
// shapes tend to share their code.
static const Candidate *pickWinner(const Contest *c) {
  const Candidate *fastest = NULL, *winner = NULL;
  FOR_EACH (item, c->ranking) {
    if ((*item)->source != &c->tuner->input)
      continue;
    if (!fastest)
      fastest = winner = *item;
    if ((*item)->cost <= fastest->cost * tieRatio &&
        (*item)->switches.count < winner->switches.count)
      winner = *item;
  }
  return winner;
}

static bool saveWinners(Contest *c) {
  Tuner *t = c->tuner;
  const Candidate *own = pickWinner(c);
  if (!own)
    return reportError("no candidate passed for %s", c->title);
  if (own->point)
    VEC_PUSH(t->arena, t->winners, own->point);
  return saveEntry(c, own) &&
         (c->ranking.at[0]->source == &t->input ||
          !beats(c->ranking.at[0], own) || saveProposal(c, c->ranking.at[0]));
}

bool tuneShape(Tuner *t, const TuningEntry *calls, intptr_t shape) {
  Contest c = {t, shape, *calls, calls->kernel, now()};
  FOR_EACH (size, calls->sizes)
    c.title = arenaFormat(t->arena, "%s %s=%lld", c.title, size->dimension,
                          (long long)size->least);
  if (!explore(&c) || !tryProposals(&c) || !holdFinal(&c))
    return false;
  printStandings(&c);
  // A search that was cut short must not displace the result of a whole one.
  bool isKept = false;
  FOR_EACH (entry, t->earlier.entries)
    isKept |= isInterrupted() && sameCalls(entry, calls);
  return isKept || saveWinners(&c);
}
