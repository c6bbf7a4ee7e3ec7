// Unknown.c: values that only running Python can give.
//
// Using one is a failure. During an import that makes more values unknown, so
// each keeps the first cause, which is what a kernel's error reports.
#include "Python.h"

#include "tilec/IR/Diagnostics.h"

// It spends no steps, since it is made after the steps have run out too.
const Value *unknownValue(Lowering *l, const char *clause, const char *cause) {
  Value *unknown = ARENA_NEW(l->arena, Value);
  *unknown = (Value){ValueUnknown, .clause = clause, .cause = cause};
  return unknown;
}

const char *causeOf(Lowering *l, Failure failure) {
  if (failure.cause)
    return failure.cause;
  // A line of a model would mean nothing to the user.
  MlirLocation location = failure.location;
  SourcePlace place = placeOf(location);
  while (place.file && *place.file == '<' && mlirLocationIsACallSite(location))
    place = placeOf(location = mlirLocationCallSiteGetCaller(location));
  return place.file ? arenaFormat(l->arena, "%s:%d: %s", place.file, place.line,
                                  failure.message)
                    : failure.message;
}

const Value *unknownAfter(Lowering *l, Failure failure) {
  const char *cause = causeOf(l, failure);
  return unknownValue(
      l, arenaFormat(l->arena, "cannot be evaluated (%s)", cause), cause);
}

static bool leadsNowhere(const Value *value) {
  return !value->object && (value->kind < ValueNamespace);
}

static void addCandidate(Lowering *l, Items *candidates, const Value *value) {
  if (value->kind == ValueUnknown) {
    FOR_EACH (inner, value->candidates)
      addCandidate(l, candidates, *inner);
    return;
  }
  FOR_EACH (known, *candidates)
    if (isIdentical(*known, value))
      return;
  if (!leadsNowhere(value))
    VEC_PUSH(l->arena, *candidates, value);
}

const Value *orElse(Lowering *l, const Value *unknown, const Value *candidate) {
  if (!candidate || leadsNowhere(candidate))
    return unknown;
  Value *copy = (Value *)unknownValue(l, unknown->clause, unknown->cause);
  addCandidate(l, &copy->candidates, unknown);
  addCandidate(l, &copy->candidates, candidate);
  return copy;
}

const Value *expectKnown(Lowering *l, Name name, const Value *value) {
  if (value->kind != ValueUnknown)
    return value;
  const char *sentence =
      name ? arenaFormat(l->arena, "'%s' %s", name, value->clause)
           : arenaFormat(l->arena, "this value %s", value->clause);
  const char *message =
      name ? arenaFormat(l->arena, "%s; set it with -D %s=...", sentence, name)
           : arenaFormat(l->arena, "%s; set its name with -D", sentence);
  failBecause(l, value->cause ? value->cause : sentence, message);
}

typedef struct {
  const Expr *expr;
  const Value *value;
} Evaluation;

static void evaluate(Lowering *l, void *data) {
  Evaluation *evaluation = data;
  evaluation->value = lowerExpr(l, evaluation->expr);
}

const Value *valueOrUnknown(Lowering *l, const Expr *expr) {
  Evaluation evaluation = {expr};
  intptr_t mark = l->host->journal.count;
  Failure failure = attempt(l, evaluate, &evaluation);
  if (!failure.message)
    return evaluation.value;
  if (l->host->isImporting) {
    giveUpSince(l, mark);
    loseExpr(l, expr, UseAny);
  }
  // It has no name of its own, so it keeps the advice on the one that it read.
  return failure.cause
             ? unknownValue(l,
                            arenaFormat(l->arena, "cannot be evaluated: %s",
                                        failure.message),
                            failure.cause)
             : unknownAfter(l, failure);
}
