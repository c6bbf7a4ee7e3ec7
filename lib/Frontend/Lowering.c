// Lowering.c: errors, limits and blocks, which every part of lowering uses.
#include "Python/Python.h"

#include "tilec/IR/Diagnostics.h"

#include <string.h>

MlirLocation currentLocation(Lowering *l) {
  if (!l->position.line || l->definition)
    return mlirLocationUnknownGet(l->context);
  MlirLocation location = mlirLocationFileLineColGet(
      l->context,
      l->frame->scope ? stringRef(l->frame->scope->fileName) : l->fileName,
      l->position.line, l->position.column);
  MlirLocation caller =
      l->frame->callSite.ptr ? l->frame->callSite : l->calledFrom;
  return caller.ptr ? mlirLocationCallSiteGet(location, caller) : location;
}

void flushPrints(Lowering *l) {
  for (intptr_t i = 0; l->printed && i < l->prints.count; i++)
    textFormat(l->printed, "%s\n", l->prints.at[i]);
  l->prints.count = 0;
}

// The caller can quote only the file that it passed, so an imported module's
// line goes with the message.
static void report(Lowering *l, Failure failure) {
  flushPrints(l);
  SourcePlace place = placeOf(failure.location);
  const Scope *module =
      place.file && strcmp(place.file, l->fileName.data) != 0
          ? mapGet(l->host ? &l->host->modules : &l->importedFiles,
                   internName(l->names, place.file))
          : NULL;
  Text quote = {0};
  if (module)
    showSource(&(DiagnosticLog){place.file, module->text.source,
                                module->text.sourceLength, &quote},
               place);
  errorAt(failure.location, "%s%s%.*s", failure.message,
          quote.length ? "\n" : "", (int)quote.length - 1, textString(&quote));
  textFree(&quote);
}

void failAgain(Lowering *l, Failure failure) {
  if (l->attempt)
    *l->attempt = failure;
  else
    report(l, failure);
  longjmp(l->failure, 1);
}

// Says which option the error is in, if it is in one.
static const char *withOption(Lowering *l, const char *message) {
  const Definition *option = l->definition;
  return !option ? message
         : option->name
             ? arenaFormat(l->arena, "-D %s=%s: %s", option->name, option->text,
                           message)
             : arenaFormat(l->arena, "%s: %s", option->text, message);
}

static Failure describeFailure(Lowering *l, const char *format,
                               va_list arguments) {
  Text message = {0};
  textFormatList(&message, format, arguments);
  return (Failure){withOption(l, textToArena(&message, l->arena)),
                   currentLocation(l)};
}

void fail(Lowering *l, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Failure failure = describeFailure(l, format, arguments);
  va_end(arguments);
  failAgain(l, failure);
}

void raiseError(Lowering *l, const char *exception, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Failure failure = describeFailure(l, format, arguments);
  va_end(arguments);
  // An error inside tilec's model of a library is not an exception that the
  // real library would raise, so no `except` may catch it.
  const Scope *module = l->frame->scope;
  failure.exception = module && module->kind != ScopeSource ? NULL : exception;
  failAgain(l, failure);
}

void failBecause(Lowering *l, const char *cause, const char *message) {
  failAgain(
      l, (Failure){withOption(l, message), currentLocation(l), .cause = cause});
}

void failUnsupported(Lowering *l, const char *construct) {
  fail(l, "%s %s", construct, l->language->wording.unsupported);
}

// This is a function of its own, since longjmp may clobber its locals.
static void runUntilFailure(Lowering *l, void (*task)(Lowering *, void *),
                            void *data) {
  if (!setjmp(l->failure))
    task(l, data);
}

static intptr_t countDetached(const Lowering *l) {
  intptr_t count = 0;
  for (MlirBlock block = mlirRegionGetFirstBlock(l->detached); block.ptr;
       block = mlirBlockGetNextInRegion(block))
    count++;
  return count;
}

// Later blocks may use the values of earlier ones, so they go first.
static void discardDetached(MlirBlock block, intptr_t kept) {
  if (!block.ptr)
    return;
  discardDetached(mlirBlockGetNextInRegion(block), kept - 1);
  if (kept <= 0)
    discardBlock(block);
}

Failure attempt(Lowering *l, void (*task)(Lowering *l, void *data),
                void *data) {
  const Lowering before = *l;
  Loop *loop = l->frame->loop;
  Failure *failure = l->attempt = ARENA_NEW(l->arena, Failure);
  intptr_t blockCount = countDetached(l);
  runUntilFailure(l, task, data);
  if (failure->message)
    discardDetached(mlirRegionGetFirstBlock(l->detached), blockCount);
  memcpy(l->failure, before.failure, sizeof(jmp_buf));
  l->attempt = before.attempt;
  l->position = before.position;
  l->definition = before.definition;
  l->block = before.block;
  l->frame = before.frame;
  l->frame->loop = loop;
  l->trail.count = before.trail.count;
  l->depth = before.depth;
  l->trialDepth = before.trialDepth;
  return *failure;
}

enum { MaxSuggestedLength = 40 };

static int foldCase(int c) { return c >= 'A' && c <= 'Z' ? c + 32 : c; }

// Counts edits and swaps of neighbours as 2 each, and changes of case as 1.
static int editDistance(const char *a, int m, const char *b, int n) {
  int cost[MaxSuggestedLength + 1][MaxSuggestedLength + 1];
  for (int i = 0; i <= m; i++) {
    for (int j = 0; j <= n; j++) {
      if (!i || !j) {
        cost[i][j] = 2 * (i + j);
        continue;
      }
      int change =
          (a[i - 1] != b[j - 1]) + (foldCase(a[i - 1]) != foldCase(b[j - 1]));
      cost[i][j] = minInt(cost[i - 1][j - 1] + change,
                          minInt(cost[i - 1][j], cost[i][j - 1]) + 2);
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = minInt(cost[i][j], cost[i - 2][j - 2] + 2);
    }
  }
  return cost[m][n];
}

void suggest(Suggestion *suggestion, const char *candidate) {
  int m = strlen(suggestion->wrong), n = strlen(candidate);
  if (maxInt(m, n) > MaxSuggestedLength)
    return;
  int distance = editDistance(suggestion->wrong, m, candidate, n);
  // Any two short names are a few edits apart, so the limit shrinks with
  // length.
  int limit = m < 2 ? 1 : maxInt(2, (2 * m + 2) / 3 + (m > 4));
  if (distance <= limit &&
      (!suggestion->best || distance < suggestion->distance))
    *suggestion = (Suggestion){suggestion->wrong, candidate, distance};
}

const char *suggestionText(Lowering *l, const Suggestion *suggestion) {
  return suggestion->best
             ? arenaFormat(l->arena, "; did you mean '%s'?", suggestion->best)
             : "";
}

void spend(Lowering *l, int64_t steps) {
  l->steps += steps;
  if (l->steps + l->symbols.work / 4 > MaxSteps)
    fail(l,
         "unrolling and inlining take more than %d steps; use range for long "
         "loops",
         MaxSteps);
}

void deepen(Lowering *l) {
  spend(l, 1);
  if (++l->depth > MaxDepth)
    fail(l, "expressions, blocks, calls and early exits nest more than %d deep",
         MaxDepth);
}

Builder *builder(Lowering *l) {
  if (++l->ops > MaxOps)
    fail(l,
         "the file grows to more than %d operations; use range for long loops",
         MaxOps);
  l->builder = builderAtEnd(l->block, currentLocation(l));
  return &l->builder;
}

MlirBlock beginBlock(Lowering *l) {
  deepen(l);
  MlirBlock outer = l->block;
  l->block = mlirBlockCreate(0, NULL, NULL);
  mlirRegionAppendOwnedBlock(l->detached, l->block);
  return outer;
}

MlirBlock endBlock(Lowering *l, MlirBlock outer) {
  l->depth--;
  MlirBlock block = l->block;
  l->block = outer;
  return block;
}

void attachBlock(MlirOperation op, int region, MlirBlock block) {
  mlirBlockDetach(block);
  mlirRegionAppendOwnedBlock(mlirOperationGetRegion(op, region), block);
}

void spliceBlock(Lowering *l, MlirBlock block) {
  FOR_EACH_OP (op, block) {
    mlirOperationRemoveFromParent(op);
    mlirBlockAppendOwnedOperation(l->block, op);
  }
  discardBlock(block);
}

void discardBlock(MlirBlock block) {
  mlirBlockDetach(block);
  mlirBlockDestroy(block);
}
