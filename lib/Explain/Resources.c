// Resources.c: reads the launch description and ptxas's log.
#include "tilec/Explain/Explain.h"

#include "tilec/Hardware/Residency.h"
#include "tilec/Support/Bits.h"
#include "tilec/Target/Nvptx.h"

#include <stdlib.h>
#include <string.h>

Occupancy occupancyOf(const Target *target, int threads, int registers,
                      int64_t sharedBytes) {
  Residency most = residencyOf(target, threads, registers, sharedBytes);
  return (Occupancy){most.blocks,
                     most.blocks * ceilDiv(maxInt(threads, 1), WarpSize),
                     target->limits.warps, most.limit};
}

static void readLog(Explanation *e, EntryReport *entry, const char *log) {
  Usage usage = readUsage(log, entry->name);
  entry->spilledBytes = usage.spilledBytes;
  entry->registers = usage.registers;
  entry->occupancy = occupancyOf(e->target, entry->threads, entry->registers,
                                 entry->sharedBytes);
  // ptxas may undo the overlap of wgmmas, and says so.
  const char *quoted = arenaFormat(e->arena, "'%s'", entry->name);
  for (const char *rest = log; (rest = strstr(rest, "Potential Perf"));) {
    const char *line = arenaString(e->arena, rest, strcspn(rest, "\n"));
    if (strstr(line, quoted))
      VEC_PUSH(e->arena, entry->remarks,
               arenaFormat(e->arena, "ptxas: %s", line));
    rest += strlen(line);
  }
}

// What follows the keyword that starts the line, or null.
static const char *after(const char *line, const char *keyword) {
  size_t length = strlen(keyword);
  return !strncmp(line, keyword, length) && line[length] == ' '
             ? line + length + 1
             : NULL;
}

static EntryReport *findEntry(Explanation *e, const char *name) {
  FOR_EACH (entry, e->entries)
    if (!strcmp(entry->name, name))
      return entry;
  return NULL;
}

void addResources(Explanation *e, const char *description,
                  const char *ptxasLog) {
  KernelReport *kernel = NULL;
  VariantReport *variant = NULL;
  EntryReport *entry = NULL;
  for (const char *rest = description; *(rest += strspn(rest, " \n"));) {
    const char *line = arenaString(e->arena, rest, strcspn(rest, "\n"));
    rest += strlen(line);
    if (after(line, "kernel")) {
      VEC_PUSH(e->arena, e->kernels, {after(line, "kernel"), .isShown = true});
      kernel = &e->kernels.at[e->kernels.count - 1];
      variant = NULL;
    }
    if (!kernel || after(line, "private"))
      continue;
    if (kernel->isGraph) {
      VEC_PUSH(e->arena, kernel->steps, line);
    } else if (!strcmp(line, "graph")) {
      kernel->isGraph = true;
    } else if (after(line, "variant")) {
      VEC_PUSH(e->arena, kernel->variants,
               {after(line, "variant"), .isShown = true});
      variant = &kernel->variants.at[kernel->variants.count - 1];
      entry = NULL;
    } else if (!variant) {
      VEC_PUSH(e->arena, kernel->interface, line);
    } else if (after(line, "launch")) {
      if ((entry = findEntry(e, after(line, "launch"))))
        VEC_PUSH(e->arena, variant->entries, entry);
    } else if (!entry) {
      VEC_PUSH(e->arena, variant->lines, line);
    } else if (after(line, "workspace")) {
      entry->workspaceBytes = strtoll(after(line, "workspace"), NULL, 10);
    } else if (after(line, "threads")) {
      entry->threads = (int)strtol(after(line, "threads"), NULL, 10);
    }
  }
  FOR_EACH (each, e->entries)
    if (!e->cpu)
      readLog(e, each, ptxasLog);
}
