// Survey.c: groups a module's ops and remarks by their place in the source.
#include "Advice.h"
#include "Outcomes.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Remarks.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  MlirLocation location;
  OpKind kind;
} Origin;

typedef struct {
  Arena *arena;
  EntryReport *entry;
  VEC(Origin) origins; // One for each finding.
} Survey;

static const char *keep(Arena *arena, const char *text) {
  return arenaFormat(arena, "%s", text ? text : "");
}

static void addOnce(Arena *arena, Phrases *phrases, const char *phrase) {
  FOR_EACH (known, *phrases)
    if (!strcmp(*known, phrase))
      return;
  VEC_PUSH(arena, *phrases, phrase);
}

static bool hasOrigin(const Survey *s, intptr_t i, MlirLocation location,
                      OpKind kind) {
  return s->origins.at[i].kind == sourceKind(kind) &&
         mlirLocationEqual(s->origins.at[i].location, location);
}

static Finding *findingFor(Survey *s, MlirLocation location, OpKind kind,
                           const char *subject) {
  for (intptr_t i = 0; i < s->origins.count; i++)
    if (hasOrigin(s, i, location, kind) &&
        !strcmp(s->entry->findings.at[i].subject, subject))
      return &s->entry->findings.at[i];
  VEC_PUSH(s->arena, s->origins, {location, sourceKind(kind)});
  Finding finding = {placeOf(location), .subject = subject};
  finding.place.file = keep(s->arena, finding.place.file);
  while (mlirLocationIsACallSite(location)) {
    location = mlirLocationCallSiteGetCaller(location);
    finding.callerLine = placeOf(location).line;
  }
  VEC_PUSH(s->arena, s->entry->findings, finding);
  return &s->entry->findings.at[s->origins.count - 1];
}

static void addSharedUse(Survey *s, MlirOperation op) {
  SharedUse use = {purposeOf(s->arena, op),
                   placeOf(mlirOperationGetLocation(op)).line,
                   getIntAttr(op, AttrOffset, 0), scratchOf(op).bytes,
                   opKind(op) == OpAlloc ? getIntAttr(op, "slots", 1) : 1};
  FOR_EACH (known, s->entry->shared)
    if (known->offset == use.offset && known->bytes == use.bytes &&
        known->line == use.line && !strcmp(known->purpose, use.purpose))
      return;
  VEC_PUSH(s->arena, s->entry->shared, use);
}

static void addOp(Survey *s, MlirOperation op) {
  MlirLocation location = mlirOperationGetLocation(op);
  bool isForCpu = cpuOf(op);
  const char *outcome = (isForCpu ? cpuOutcomeOf : outcomeOf)(s->arena, op);
  if (outcome) {
    Finding *finding =
        findingFor(s, location, opKind(op), subjectOf(s->arena, op));
    addOnce(s->arena, &finding->outcomes, outcome);
    Loss loss = isForCpu ? (Loss){0} : lossOf(op);
    if (loss.slots > finding->loss.slots)
      finding->loss = loss;
    Layout layout = layoutShown(op);
    if (layout.shape.rank &&
        indexBits(layout.shape) > indexBits(finding->layout.shape))
      finding->layout = layout;
  }
  if (!isForCpu && scratchOf(op).bytes)
    addSharedUse(s, op);
}

static void addRemark(Survey *s, const Remark *remark) {
  const char *phrase = remark->form ? arenaFormat(s->arena, "no %s: %s",
                                                  remark->form, remark->text)
                                    : keep(s->arena, remark->text);
  if (remark->subject == OpFunc) {
    addOnce(s->arena, &s->entry->remarks, phrase);
    return;
  }
  bool isPlaced = false;
  for (intptr_t i = 0; i < s->origins.count; i++)
    if (hasOrigin(s, i, remark->location, remark->subject)) {
      addOnce(s->arena, &s->entry->findings.at[i].remarks, phrase);
      isPlaced = true;
    }
  // An access or a matmul with no finding has been removed since.
  OpKind kind = sourceKind(remark->subject);
  if (isPlaced || kind == OpLoad || kind == OpStore || kind == OpDot)
    return;
  const char *name = kind == OpOther ? "op" : strchr(opKindName(kind), '.') + 1;
  addOnce(s->arena, &findingFor(s, remark->location, kind, name)->remarks,
          phrase);
}

static int inSourceOrder(const void *a, const void *b) {
  const Finding *x = a, *y = b;
  // A helper's lines go where the kernel calls it.
  int orders[] = {
      (x->callerLine ? x->callerLine : x->place.line) -
          (y->callerLine ? y->callerLine : y->place.line),
      x->callerLine - y->callerLine, strcmp(x->place.file, y->place.file),
      x->place.line - y->place.line, x->place.column - y->place.column};
  for (intptr_t i = 0; i < COUNT_OF(orders); i++)
    if (orders[i])
      return orders[i];
  return strcmp(x->subject, y->subject);
}

static int byOffset(const void *a, const void *b) {
  const SharedUse *x = a, *y = b;
  return x->offset != y->offset ? (int)(x->offset - y->offset)
                                : x->line - y->line;
}

static EntryReport surveyEntry(Arena *arena, MlirOperation kernel) {
  EntryReport entry = {
      keep(arena, getStringAttr(kernel, "sym_name")),
      (cpuOf(kernel) ? cpuShapeOf : launchShapeOf)(arena, kernel),
      .sharedBytes = getIntAttr(kernel, AttrShared, 0)};
  Survey s = {arena, &entry};
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    addOp(&s, *op);
  Remarks remarks = remarksOf(arena, kernel);
  FOR_EACH (remark, remarks)
    addRemark(&s, remark);
  if (entry.findings.count)
    qsort(entry.findings.at, entry.findings.count, sizeof(Finding),
          inSourceOrder);
  if (entry.shared.count)
    qsort(entry.shared.at, entry.shared.count, sizeof(SharedUse), byOffset);
  return entry;
}

void surveyModule(Explanation *explanation, MlirOperation module) {
  explanation->target = targetOf(module);
  explanation->cpu = cpuOf(module);
  // A second build takes the place of the first.
  explanation->entries.count = 0;
  FOR_EACH_OP (op, blockOf(module, 0))
    if (opKind(op) == OpFunc)
      VEC_PUSH(explanation->arena, explanation->entries,
               surveyEntry(explanation->arena, op));
}
