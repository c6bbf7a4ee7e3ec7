// Propose.c: asks an outside program for rewrites of the kernel.
//
// The command goes to the shell exactly as the user wrote it. Everything else
// travels on its standard input and output; docs/tuning.md has the protocol.
#include "Tuner.h"

#include "../Clock.h"
#include "../Report.h"
#include "tilec/Frontend/Frontend.h"
#include "tilec/Support/File.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { AnswerSeconds = 600, BriefedCandidates = 5 };

static bool isProposal(const Contest *c, const Candidate *candidate) {
  return candidate->source != &c->tuner->input;
}

static void appendIndented(Text *brief, const char *text) {
  while (*text) {
    int length = (int)strcspn(text, "\n");
    textFormat(brief, "  %.*s\n", length, text);
    text += length + (text[length] == '\n');
  }
}

static void writeBrief(const Contest *c, uint64_t round, Text *brief) {
  const Tuner *t = c->tuner;
  textFormat(brief,
             "tilec-propose 1\nround %llu of %llu\ncall %s\ndevice %s\n"
             "target %s\n",
             (unsigned long long)round, (unsigned long long)t->line->proposals,
             c->title, t->device, c->entry.target);
  FOR_EACH (definition, t->input.definitions) {
    textFormat(brief, "define\n");
    appendIndented(brief, *definition);
  }
  Candidates ranked = rankCandidates(c);
  FOR_EACH (item, ranked)
    if (item - ranked.at < BriefedCandidates || isProposal(c, *item) ||
        *item == c->untuned)
      textFormat(brief, "measured %s: %s\n", (*item)->name,
                 costText(t, (*item)->cost));
  FOR_EACH (item, c->tried) {
    if (isProposal(c, *item) && (*item)->standing != Measured) {
      textFormat(brief, "rejected %s\n", (*item)->name);
      appendIndented(brief, (*item)->remark);
    }
  }
  const CompileInput *best = ranked.count ? ranked.at[0]->source : &t->input;
  textFormat(brief, "source\n");
  textAppend(brief, best->source, best->sourceLength);
}

typedef struct {
  const char *command;
  ScratchFile brief;
} Question;

static void runProposer(const Child *parent, const void *data) {
  const Question *question = data;
  signal(SIGPIPE, SIG_DFL);
  signal(SIGXFSZ, SIG_DFL);
  if (dup2(question->brief.descriptor, STDIN_FILENO) >= 0 &&
      dup2(parent->output, STDOUT_FILENO) >= 0)
    execl("/bin/sh", "sh", "-c", "--", question->command, (char *)NULL);
  reportError("cannot run /bin/sh: %s", strerror(errno));
  _exit(127);
}

// Returns why there is no answer, or null.
static const char *hearAnswer(Arena *arena, Child *proposer, Text *answer) {
  double deadline = now() + AnswerSeconds;
  Receipt receipt = TimedOut;
  while (receipt == TimedOut && now() < deadline && !isInterrupted())
    receipt = receiveBytes(proposer, now() + 0.1, MaxSourceBytes + 1, answer);
  int status = stopChild(proposer, receipt == Ended ? 10 : 0);
  if (receipt == Received)
    return "wrote more than a source file may hold";
  if (receipt == TimedOut)
    return isInterrupted()
               ? "was interrupted"
               : arenaFormat(arena, "gave no answer in %d s", AnswerSeconds);
  return status ? arenaFormat(arena, "ended with %s",
                              describeEnding(arena, status))
                : NULL;
}

// Leaves the answer empty if the command has no more to offer. Its failure
// does not end the run, whose other results are still worth saving.
static bool askProposer(const Contest *c, uint64_t round, Text *answer) {
  const Tuner *t = c->tuner;
  Question question = {t->line->proposer};
  Text brief = {0}, error = {0};
  writeBrief(c, round, &brief);
  Child proposer;
  bool ok =
      reportUnless(openScratchFile(&brief, &question.brief, &error), &error) &&
      startChild(&proposer, runProposer, &question);
  textFree(&brief);
  closeScratchFile(&question.brief);
  if (!ok)
    return false;
  const char *failure = hearAnswer(t->arena, &proposer, answer);
  if (failure)
    reportWarning("the --propose command %s", failure);
  if (failure || strspn(textString(answer), " \t\r\n") == answer->length)
    textFree(answer);
  return true;
}

// As it stands, and then with the settings that suit the user's source best.
static bool tryProposal(Contest *c, const CompileInput *source,
                        const char *name) {
  Arena *arena = c->tuner->arena;
  Candidate *plain = ARENA_NEW(arena, Candidate);
  *plain = (Candidate){name, source};
  requestBuildOf(c, plain);
  if (!tryCandidate(c, plain))
    return false;
  Candidates ranked = rankCandidates(c);
  FOR_EACH (best, ranked) {
    if (plain->standing != Measured || !(*best)->point)
      continue;
    Candidate *tuned = ARENA_NEW(arena, Candidate);
    *tuned = (Candidate){arenaFormat(arena, "%s with %s", name, (*best)->name),
                         source, NULL, (*best)->constants, (*best)->switches};
    requestBuildOf(c, tuned);
    // The rewrite need not have the same constants.
    return finishBuild(&c->tuner->builds, tuned->build) &&
           (tuned->build->state != BuildDone || tryCandidate(c, tuned));
  }
  return true;
}

bool tryProposals(Contest *c) {
  Tuner *t = c->tuner;
  for (uint64_t round = 1;
       t->line->proposer && round <= t->line->proposals && !isInterrupted();
       round++) {
    Text answer = {0};
    if (!askProposer(c, round, &answer))
      return false;
    if (!answer.length)
      break;
    const char *name =
        arenaFormat(t->arena, "proposal %llu", (unsigned long long)round);
    CompileInput *source = ARENA_NEW(t->arena, CompileInput);
    *source = t->input;
    source->fileName = "proposal.tile";
    source->sourceLength = answer.length;
    source->source = textToArena(&answer, t->arena);
    if (!tryProposal(c, source, name))
      return false;
  }
  return true;
}

// Claims the first name that is free, so that no file is ever replaced.
static const char *claimPath(const Contest *c) {
  const char *output = c->tuner->output, *slash = strrchr(output, '/');
  for (int serial = 1;; serial++) {
    const char *path = arenaFormat(c->tuner->arena, "%.*s%s.proposed-%d.tile",
                                   slash ? (int)(slash + 1 - output) : 0,
                                   output, c->entry.kernel, serial);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    if (file >= 0) {
      close(file);
      return path;
    }
    if (errno != EEXIST) {
      reportError("cannot write '%s': %s", path, strerror(errno));
      return NULL;
    }
  }
}

bool saveProposal(const Contest *c, const Candidate *candidate) {
  const char *path = claimPath(c);
  if (!path)
    return false;
  Text error = {0};
  const CompileInput *source = candidate->source;
  if (!writeFile(path, source->source, source->sourceLength, &error)) {
    remove(path);
    return reportUnless(false, &error);
  }
  printf("  saved as %s: %s, checked on this call only\n", path,
         candidate->name);
  return true;
}
