// Explain.h: what became of a kernel's source, for a person to read.
//
// Outcomes are read off the IR that is about to be lowered, and off ptxas's
// log. Reasons are the remarks that the deciding passes left.
#ifndef TILEC_EXPLAIN_EXPLAIN_H
#define TILEC_EXPLAIN_EXPLAIN_H

#include "tilec.h"
#include "tilec/Dialect/Kernel.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Explain/Roofline.h"
#include "tilec/IR/Diagnostics.h"

typedef VEC(const char *) Phrases;

// How an op falls short of its fastest form.
typedef struct {
  enum {
    LossUnaligned,
    LossScattered,
    LossWaits,
    LossScalarDot,
    LossExchange,
    LossAtomic
  } kind;
  double slots; // Of a warp's issue, roughly; 0 if it does not.
} Loss;

// One load, store, matmul or exchange of the source.
typedef struct {
  SourcePlace place;
  int callerLine;      // If it is in a helper, the kernel's line; else 0.
  const char *subject; // Such as "load a".
  Phrases outcomes;    // Several if passes made several ops of it.
  Phrases remarks;
  Layout layout; // Of rank 0 if no threads hold its tile.
  Loss loss;     // The greatest of its outcomes'.
} Finding;

typedef struct {
  const char *purpose;
  int line;
  int64_t offset, bytes, slots;
} SharedUse;

typedef struct {
  int blocks, warps, mostWarps; // On one multiprocessor.
  const char *limit;            // What allows no more blocks.
} Occupancy;

// One function of the cubin. A variant launches one or more.
typedef struct {
  const char *name, *shape;
  Phrases remarks;
  VEC(Finding) findings; // In source order.
  VEC(SharedUse) shared; // By offset.
  int64_t sharedBytes, workspaceBytes;
  int threads, registers, spilledBytes;
  Occupancy occupancy;
} EntryReport;

typedef struct {
  const char *name;
  VEC(const EntryReport *) entries;
  Phrases lines;       // Its lines of the launch description, before a launch.
  const char *verdict; // For the given call, if there is one.
  bool isShown;
} VariantReport;

typedef struct {
  const char *name;
  Phrases interface; // Its lines of the launch description.
  VEC(VariantReport) variants;
  // A graph has lines of steps in place of variants, and with a call, the
  // launches that it makes.
  Phrases steps, launches;
  bool isGraph, isShown;
} KernelReport;

// It lives in its arena, and refers to no IR.
typedef struct {
  Arena *arena;
  DiagnosticLog source; // Other files that locations name are read for it.
  const Target *target;
  const Cpu *cpu; // Null for a GPU. Otherwise `target` means nothing.
  VEC(EntryReport) entries;
  VEC(KernelReport) kernels;
  const Roofline *roofline; // Null if there is none.
} Explanation;

static inline const char *targetNameIn(const Explanation *explanation) {
  return explanation->cpu ? explanation->cpu->name : explanation->target->name;
}

// Adds the entries of a module that has had every pass but the last.
void surveyModule(Explanation *explanation, MlirOperation module);

// Then groups them into kernels and variants, and adds what ptxas settled.
void addResources(Explanation *explanation, const char *description,
                  const char *ptxasLog);
Occupancy occupancyOf(const Target *target, int threads, int registers,
                      int64_t sharedBytes);

// Gives each variant a verdict on a call of a kernel or a graph, with the
// runtime's own evaluator. Only what would run stays shown.
TilecStatus judgeCall(Explanation *explanation, const TilecKernel *kernel,
                      const void *const *args, int multiprocessors);

// Its source is null if the file is gone.
DiagnosticLog readSourceFile(Arena *arena, const char *path);

void writeReport(const Explanation *explanation, bool listsGuards, Text *text);
void writeSvg(const Explanation *explanation, Text *svg);

#endif
