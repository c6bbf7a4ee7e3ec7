// Standings.c: the progress bar, and the report on a shape.
#include "Tuner.h"

#include "../Clock.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BarWidth = 24, ShownWinners = 5, ShownRejections = 10 };

const char *costText(const Tuner *t, double cost) {
  return isSimulated(t) ? arenaFormat(t->arena, "%.0f instructions", cost)
                        : arenaFormat(t->arena, "%.2f us", cost * 1e6);
}

void showProgress(const Contest *c, double share) {
  static double shownAt;
  if (now() - shownAt < 0.1 || !isatty(STDERR_FILENO))
    return;
  shownAt = now();
  char bar[BarWidth + 1] = {0};
  for (int i = 0; i < BarWidth; i++)
    bar[i] = i < share * BarWidth ? '#' : '-';
  double best = INFINITY;
  FOR_EACH (item, c->tried)
    if ((*item)->standing == Measured)
      best = fmin(best, (*item)->cost);
  fprintf(stderr, "\r\033[Kshape %td of %td [%s] %td tried, best %s",
          c->shape + 1, c->tuner->setup.shapes.count, bar, c->tried.count,
          isfinite(best) ? costText(c->tuner, best) : "none");
}

void clearProgress(void) {
  if (isatty(STDERR_FILENO))
    fputs("\r\033[K", stderr);
}

static void printTally(const Contest *c) {
  intptr_t counts[Rejected + 1] = {0};
  FOR_EACH (item, c->tried)
    counts[(*item)->standing] += (*item)->point != NULL;
  printf(
      "  %s search of %.0f candidates, %.1f s: %td measured, %td duplicates, "
      "%td refused by the compiler, %td rejected\n",
      isExhaustive(c->search) ? "exhaustive" : "evolutionary",
      spaceSize(c->search), now() - c->began, counts[Measured],
      counts[Duplicate], counts[Refused], counts[Rejected]);
}

static void printRemark(const char *verb, const Candidate *candidate) {
  printf("  %s %s: %.*s\n", verb, candidate->name,
         (int)strcspn(candidate->remark, "\n"), candidate->remark);
}

static void printLosers(const Contest *c) {
  bool isVerbose = c->tuner->line->verbose;
  intptr_t rejections = 0;
  FOR_EACH (item, c->tried) {
    const Candidate *candidate = *item;
    if (candidate->standing == Rejected) {
      if (isVerbose || !candidate->point || ++rejections <= ShownRejections)
        printRemark("rejected", candidate);
    } else if (isVerbose && candidate->standing == Measured) {
      printf("  measured %s: %s\n", candidate->name,
             costText(c->tuner, candidate->cost));
    } else if (isVerbose) {
      printRemark("skipped", candidate);
    }
  }
  if (rejections > ShownRejections)
    printf("  -v lists the other %td rejections\n",
           rejections - ShownRejections);
}

void printStandings(const Contest *c) {
  printf("%s\n", c->title);
  printTally(c);
  printLosers(c);
  FOR_EACH (item, c->ranking) {
    const Candidate *candidate = *item;
    intptr_t place = item - c->ranking.at + 1;
    if (place > ShownWinners && candidate != c->untuned)
      continue;
    if (place <= ShownWinners)
      printf("  %td.", place);
    else
      printf("    ");
    printf(" %*s", isSimulated(c->tuner) ? 22 : 11,
           costText(c->tuner, candidate->cost));
    if (c->untuned->standing == Measured && candidate->cost > 0)
      printf("  %.3fx", c->untuned->cost / candidate->cost);
    printf("  %s (%s)\n", candidate->name, candidate->remark);
  }
}
