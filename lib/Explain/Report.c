// Report.c: an explanation as text.
#include "Advice.h"

#include "tilec/Frontend/Frontend.h"
#include "tilec/Support/Bits.h"
#include "tilec/Support/File.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
  const Explanation *explanation;
  Text *text;
  VEC(DiagnosticLog) files;
} Report;

DiagnosticLog readSourceFile(Arena *arena, const char *path) {
  enum { MaxBytes = 16 << 20 };
  Text source = {0}, ignored = {0};
  struct stat status;
  ModuleSource embedded = libraryFile(arena, path);
  DiagnosticLog file = {path, embedded.source, embedded.sourceLength};
  if (!file.source && !stat(path, &status) && S_ISREG(status.st_mode) &&
      readFile(path, MaxBytes, &source, &ignored)) {
    file.sourceLength = source.length;
    file.source = textToArena(&source, arena);
  }
  textFree(&source);
  textFree(&ignored);
  return file;
}

static const DiagnosticLog *fileNamed(Report *r, const char *name) {
  Arena *arena = r->explanation->arena;
  FOR_EACH (file, r->files)
    if (!strcmp(file->fileName, name))
      return file;
  VEC_PUSH(arena, r->files, readSourceFile(arena, name));
  return &r->files.at[r->files.count - 1];
}

static void writeSourceLine(Report *r, const Finding *finding) {
  SourcePlace place = finding->place;
  const DiagnosticLog *file = fileNamed(r, place.file);
  MlirStringRef line =
      file->source ? sourceLine(file, place.line) : (MlirStringRef){0};
  if (!strcmp(place.file, r->explanation->source.fileName) || !*place.file)
    textFormat(r->text, "  %4d | ", place.line);
  else
    textFormat(r->text, "  %s:%d | ", place.file, place.line);
  bool isIndent = true;
  for (size_t i = 0; i < line.length; i++) {
    bool isBlank = (unsigned char)line.data[i] <= ' ';
    isIndent &= isBlank;
    if (!isIndent)
      textAppend(r->text, isBlank ? " " : line.data + i, 1);
  }
  if (finding->callerLine)
    textFormat(r->text, "  (called from line %d)", finding->callerLine);
  textFormat(r->text, "\n");
}

static bool sharesLine(const Finding *a, const Finding *b) {
  return a->place.line == b->place.line && a->callerLine == b->callerLine &&
         !strcmp(a->place.file, b->place.file);
}

static void writeFindings(Report *r, const EntryReport *entry) {
  FOR_EACH (finding, entry->findings) {
    if (finding == entry->findings.at || !sharesLine(finding, finding - 1))
      writeSourceLine(r, finding);
    if (!finding->outcomes.count)
      textFormat(r->text, "%9s%s:\n", "", finding->subject);
    FOR_EACH (outcome, finding->outcomes)
      textFormat(r->text, "%9s%s: %s\n", "", finding->subject, *outcome);
    FOR_EACH (remark, finding->remarks)
      textFormat(r->text, "%11s%s\n", "", *remark);
  }
}

static void writeShared(Text *text, const EntryReport *entry) {
  if (entry->shared.count)
    textFormat(text, "\n  %8s %8s  %4s  shared memory for\n", "offset", "bytes",
               "line");
  FOR_EACH (use, entry->shared) {
    textFormat(text, "  %8" PRId64 " %8" PRId64 "  %4d  %s", use->offset,
               use->bytes, use->line, use->purpose);
    textFormat(text, use->slots > 1 ? ", %d slots\n" : "\n", (int)use->slots);
  }
}

static void writeEntry(Report *r, const EntryReport *entry) {
  const Occupancy *occupancy = &entry->occupancy;
  if (r->explanation->cpu)
    textFormat(r->text,
               "  %s\n  %" PRId64 " bytes of workspace for each thread, and "
               "any buffers of run-time length\n",
               entry->shape, entry->workspaceBytes);
  else
    textFormat(r->text,
               "  %d threads: %s\n  %d registers, %d bytes spilled, %" PRId64
               " bytes of shared memory\n  occupancy: %d block%s, %d of %d "
               "warps, limited by %s\n",
               entry->threads, entry->shape, entry->registers,
               entry->spilledBytes, entry->sharedBytes, occupancy->blocks,
               occupancy->blocks == 1 ? "" : "s", occupancy->warps,
               occupancy->mostWarps, occupancy->limit);
  FOR_EACH (remark, entry->remarks)
    textFormat(r->text, "  %s\n", *remark);
  textFormat(r->text, "\n");
  writeFindings(r, entry);
  writeShared(r->text, entry);
}

static void writeVariant(Report *r, const VariantReport *variant,
                         bool listsGuards) {
  textFormat(r->text, "\nvariant %s\n", variant->name);
  FOR_EACH (line, variant->lines)
    if (listsGuards)
      textFormat(r->text, "  %s\n", *line);
  FOR_EACH (entry, variant->entries) {
    if (variant->entries.count > 1)
      textFormat(r->text, "\n  launch %d of %d, %s\n",
                 (int)(entry - variant->entries.at) + 1,
                 (int)variant->entries.count, (*entry)->name);
    writeEntry(r, *entry);
  }
}

// Of a variant's launches, the one that takes most of a multiprocessor.
static const EntryReport *largestEntry(const VariantReport *variant) {
  const EntryReport *largest = variant->entries.at[0];
  FOR_EACH (entry, variant->entries)
    if ((*entry)->sharedBytes >= largest->sharedBytes)
      largest = *entry;
  return largest;
}

static void writeTable(Text *text, const KernelReport *kernel) {
  int width = strlen("variant");
  FOR_EACH (variant, kernel->variants)
    width = maxInt(width, (int64_t)strlen(variant->name));
  textFormat(text, "\n  %-*s threads registers spilled  shared blocks%s\n",
             width, "variant",
             kernel->variants.at->verdict ? "  for this call" : "");
  FOR_EACH (variant, kernel->variants) {
    if (!variant->entries.count)
      continue;
    const EntryReport *entry = largestEntry(variant);
    textFormat(text, "  %-*s %7d %9d %7d %7" PRId64 " %6d%s%s\n", width,
               variant->name, entry->threads, entry->registers,
               entry->spilledBytes, entry->sharedBytes, entry->occupancy.blocks,
               variant->verdict ? "  " : "",
               variant->verdict ? variant->verdict : "");
  }
}

static void writeVerdicts(Text *text, const KernelReport *kernel) {
  FOR_EACH (variant, kernel->variants)
    if (variant->verdict)
      textFormat(text, "  variant %s %s\n", variant->name, variant->verdict);
}

static void writeRoofline(Text *text, const Roofline *roofline) {
  double operations = totalOperations(roofline);
  double memory = memorySeconds(roofline);
  double arithmetic = arithmeticSeconds(roofline);
  double least = fmax(memory, arithmetic);
  bool isCpu = !roofline->card.capability;
  const char *unit = isCpu ? "GFLOP/s" : "TFLOP/s";
  double units = operations * (isCpu ? 1e-9 : 1e-12);
  textFormat(text,
             "\nroofline on %s\n  %.4g operations and %.4g bytes, %.3g "
             "operations a byte\n  loads and stores ask for %.4g bytes in all\n"
             "  counted in %" PRId64 " of %" PRId64 " programs\n"
             "  memory needs %.2f us, at %.0f GB/s\n",
             roofline->card.name, operations, roofline->tally.bytes,
             operations / fmax(roofline->tally.bytes, 1),
             roofline->tally.requestedBytes, roofline->tally.countedPrograms,
             roofline->tally.programs, memory * 1e6,
             roofline->card.bytesPerSecond * 1e-9);
  if (arithmetic > 0)
    textFormat(text, "  arithmetic needs %.2f us, at %.0f %s\n",
               arithmetic * 1e6, units / arithmetic, unit);
  else if (operations > 0)
    textFormat(text, "  this %s's peak arithmetic is not known\n",
               isCpu ? "CPU" : "card");
  const char *roof = arithmetic > memory ? "arithmetic" : "memory";
  if (roofline->seconds <= 0) {
    textFormat(text, "  bound by %s; not timed, for want of a GPU\n", roof);
    return;
  }
  textFormat(text,
             "  measured %.2f us: %.1f %s, %.0f GB/s, %.0f%% of the %s "
             "roof\n",
             roofline->seconds * 1e6, units / roofline->seconds, unit,
             roofline->tally.bytes / roofline->seconds * 1e-9,
             100 * least / roofline->seconds, roof);
  if (roofline->tally.bytes < roofline->card.cacheBytes)
    textFormat(text,
               "  the data fits in L%d, where repeated launches find it\n",
               isCpu ? 3 : 2);
}

static void writeGraph(Text *text, const KernelReport *graph) {
  textFormat(text, "%sgraph %s\n", text->length ? "\n" : "", graph->name);
  int depth = 1;
  FOR_EACH (step, graph->steps) {
    bool isElse = !strcmp(*step, "else");
    depth -= isElse || !strcmp(*step, "end");
    if (depth > 0)
      textFormat(text, "%*s%s\n", 2 * depth, "", *step);
    depth += isElse || !strncmp(*step, "if ", strlen("if ")) ||
             !strncmp(*step, "for ", strlen("for "));
  }
  FOR_EACH (launch, graph->launches)
    textFormat(text, "%s  this call launches %s\n",
               launch == graph->launches.at ? "\n" : "", *launch);
}

void writeReport(const Explanation *explanation, bool listsGuards, Text *text) {
  Report r = {explanation, text};
  VEC_PUSH(explanation->arena, r.files, explanation->source);
  FOR_EACH (kernel, explanation->kernels)
    if (kernel->isShown && kernel->isGraph)
      writeGraph(text, kernel);
  FOR_EACH (kernel, explanation->kernels) {
    if (!kernel->isShown || !kernel->variants.count)
      continue;
    textFormat(text, "%skernel %s, for %s\n", text->length ? "\n" : "",
               kernel->name, targetNameIn(explanation));
    if (!explanation->cpu) {
      writeAdvice(explanation->arena, kernel, text);
      writeTable(text, kernel);
    } else if (kernel->variants.count > 1) {
      writeVerdicts(text, kernel);
    }
    FOR_EACH (variant, kernel->variants)
      if (variant->isShown)
        writeVariant(&r, variant, listsGuards);
  }
  if (explanation->roofline)
    writeRoofline(text, explanation->roofline);
}
