#include "Profile.h"

#include "tilec/Explain/Explain.h"
#include "tilec/Simulator/Simulator.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int inSourceOrder(const void *a, const void *b) {
  const LineProfile *x = a, *y = b;
  int files = strcmp(x->file, y->file);
  return files ? files : x->line - y->line;
}

static void printLines(Arena *arena, const LineProfile *lines, intptr_t count) {
  uint64_t total = 0;
  for (intptr_t i = 0; i < count; i++)
    total += lines[i].instructions;
  DiagnosticLog file = {0};
  for (const LineProfile *at = lines; at < lines + count; at++) {
    if (!file.fileName || strcmp(file.fileName, at->file) != 0) {
      file = readSourceFile(arena, at->file);
      printf("instructions by line, in %s:\n",
             *at->file ? at->file : "code with no source");
    }
    MlirStringRef text = file.source && at->line > 0
                             ? sourceLine(&file, at->line)
                             : (MlirStringRef){0};
    printf("%12" PRIu64 " %5.1f%% %5d | %.*s\n", at->instructions,
           100.0 * (double)at->instructions / (double)total, at->line,
           (int)text.length, text.data ? text.data : "");
  }
}

void printProfile(Arena *arena) {
  fputs(simulatorProfile(), stdout);
  intptr_t count;
  const LineProfile *counted = simulatorLines(&count);
  LineProfile *lines = ARENA_ARRAY(arena, LineProfile, count);
  if (count)
    qsort(memcpy(lines, counted, count * sizeof *lines), count, sizeof *lines,
          inSourceOrder);
  printLines(arena, lines, count);
  bool hasConflicts = false;
  for (const LineProfile *at = lines; at < lines + count; at++) {
    hasConflicts |= at->excessWavefronts != 0;
    if (at->excessWavefronts)
      printf("bank conflicts: %" PRIu64 " excess wavefronts at %s:%d\n",
             at->excessWavefronts, at->file, at->line);
  }
  if (!hasConflicts)
    puts("bank conflicts: none");
}
