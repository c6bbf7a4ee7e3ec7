// Tuner.h: what the parts of `tilec tune` share.
//
// A function that returns false has reported an error that ends the run. A
// candidate's failure is no such error: it goes into the candidate.
#ifndef TILEC_TOOL_TUNER_H
#define TILEC_TOOL_TUNER_H

#include "../Reference.h"
#include "Builds.h"
#include "Worker.h"
#include "tilec/Tuning/Search.h"
#include "tilec/Tuning/TuningFile.h"

typedef struct {
  const char *name;
  bool isSwitch;
  Assignments choices; // A null one leaves the switch to the compiler.
} Axis;

typedef struct {
  VEC(Axis) axes; // The constants come first.
  int constantCount;
} Space;

typedef struct {
  Arena *arena;
  const CommandLine *line;
  const char *output;
  CompileInput input; // Names one kernel.
  Reference reference;
  Space space;
  Builds builds;

  WorkerSetup setup;
  Child worker;
  const char *device;

  TuningFile earlier; // The output, as it was at the start.
  VEC(Point) winners; // Of the shapes so far.
  Assignments saved;  // The constants of the latest entry.
} Tuner;

typedef enum { Untried, Measured, Duplicate, Refused, Rejected } Standing;

typedef struct {
  const char *name;
  const CompileInput *source; // The tuner's input, or a proposal.
  Point point;                // Null if it is not one of the space's.
  Assignments constants, switches;
  const Build *build;
  uint64_t code; // A hash of the variant that runs, or 0.
  Standing standing;
  double cost;
  const char *remark; // The variant that ran, or why it is out.
} Candidate;

typedef VEC(Candidate *) Candidates;

// The tuning of one shape.
typedef struct {
  Tuner *tuner;
  intptr_t shape;
  TuningEntry entry; // The calls that it is for.
  const char *title;
  double began, patience;
  bool isPrepared; // Whether the worker has this shape's buffers.
  bool needsGeneral;

  // The first has each constant's default, as the interpreter does, and gives
  // the expected output. The second is what a compile with no tuning builds.
  Candidate *first, *untuned;
  Search *search;
  Candidates tried, ranking;
} Contest;

static inline bool sameCode(const Candidate *a, const Candidate *b) {
  return a->code && a->code == b->code;
}

static inline bool isSimulated(const Tuner *tuner) {
  return tuner->line->device == DeviceSim;
}

static inline bool isOnCpu(const Tuner *tuner) {
  return tuner->line->device == DeviceCpu;
}

static inline bool isOnGraph(const Tuner *tuner) {
  return tuner->reference.kernel->isGraph;
}

// Tune.c. Whether the user has asked the run to end early.
bool isInterrupted(void);
void closeTuner(Tuner *tuner);

// Graphs.c
// Nothing proves that a graph's choices all do the same work, so its entry
// covers only the integers that were checked. A u64 is taken for a seed.
bool addScalarSizes(Tuner *tuner, Settings values, TuningEntry *calls);
// `calls` has an entry for each shape.
bool tuneGraph(Tuner *tuner, const TuningEntry *calls);

// Space.c
bool makeSpace(Tuner *tuner, const char *target);
Candidate *candidateAt(Tuner *tuner, Point point);
// The point with an entry's settings, or null if the space has none.
Point pointOfEntry(const Tuner *tuner, const TuningEntry *entry);

// Trials.c
bool startWorker(Tuner *tuner, Greeting *greeting);
void requestBuildOf(Contest *contest, Candidate *candidate);
// Runs the first candidate, and fails unless the interpreter agrees with it.
bool openContest(Contest *contest);
// Builds, checks and measures a candidate, and adds it to those tried.
bool tryCandidate(Contest *contest, Candidate *candidate);
// The measured candidates, cheapest first.
Candidates rankCandidates(const Contest *contest);
// Measures the best again, in turn, and leaves them in the ranking.
bool holdFinal(Contest *contest);

// Contest.c
bool tuneShape(Tuner *tuner, const TuningEntry *calls, intptr_t shape);

// Standings.c
const char *costText(const Tuner *tuner, double cost);
void showProgress(const Contest *contest, double share);
void clearProgress(void);
void printStandings(const Contest *contest);

// Propose.c
bool tryProposals(Contest *contest);
bool saveProposal(const Contest *contest, const Candidate *candidate);

#endif
