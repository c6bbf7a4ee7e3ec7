// Functions.c: `def` and `lambda`, with their defaults and decorators.
#include "Python.h"

#include <string.h>

Name decoratorName(const Expr *decorator) {
  if (decorator->kind == ExprCall)
    decorator = decorator->call.callee;
  return decorator->kind == ExprName        ? decorator->name
         : decorator->kind == ExprAttribute ? decorator->attribute.name
                                            : "";
}

bool hasDecorator(const Function *function, const char *name) {
  FOR_EACH (decorator, function->decorators)
    if (!strcmp(decoratorName(*decorator), name))
      return true;
  return false;
}

// Source that is made from live functions has its globals at the end, so a
// default that names one is left for the call.
static const Value *evaluateDefault(Lowering *l, const Expr *initial) {
  int64_t unboundReads = l->host->unboundReads;
  const Value *value = valueOrUnknown(l, initial);
  return l->host->unboundReads == unboundReads || value->kind != ValueUnknown ||
                 l->frame->enclosing
             ? value
             : NULL;
}

// A class that has escaped may have a metaclass.
static bool takesSubscripts(Lowering *l, const Value *value) {
  Name hook = internName(l->names, "__class_getitem__");
  for (const Scope *scope = classOf(value) ? value->source : NULL; scope;
       scope = scope->class->base)
    if (scope->names->missing || valueIn(scope->names, hook))
      return true;
  return false;
}

static bool mentionsActor(Lowering *l, Frame *frame, const Expr *expr,
                          bool isSubscripted) {
  const Value *value = expr->kind == ExprName
                           ? outerVariable(l, frame, expr->name)->value
                           : NULL;
  if (value)
    return isMutable(value) || (isSubscripted && takesSubscripts(l, value));
  Exprs parts = partsOf(l->arena, expr);
  FOR_EACH (part, parts)
    if (mentionsActor(l, frame, *part,
                      expr->kind == ExprSubscript &&
                          *part == expr->subscript.base))
      return true;
  return false;
}

bool annotationMayAct(Lowering *l, Frame *frame, const Expr *annotation) {
  return annotation && (holdsCall(l->arena, annotation) ||
                        ((annotation->kind == ExprSubscript ||
                          annotation->kind == ExprChain) &&
                         mentionsActor(l, frame, annotation, false)));
}

// Whether Python evaluates one depends on its release and on `__future__`.
void skipAnnotation(Lowering *l, const Expr *annotation) {
  if (l->host->isImporting && annotationMayAct(l, l->frame, annotation))
    loseExpr(l, annotation, UseAny);
}

const Value *makeFunction(Lowering *l, const Function *function) {
  Frame *enclosing = l->frame->isClass ? l->frame->enclosing : l->frame;
  Parameters parameters = function->parameters;
  Closure *closure = ARENA_NEW(l->arena, Closure);
  *closure = (Closure){function->name, enclosing,
                       ARENA_ARRAY(l->arena, const Value *, parameters.count)};
  spend(l, parameters.count / 8);
  for (intptr_t i = 0; i < parameters.count; i++) {
    if (parameters.at[i].initial)
      closure->defaults[i] = evaluateDefault(l, parameters.at[i].initial);
    skipAnnotation(l, parameters.at[i].annotation);
  }
  skipAnnotation(l, function->returns);
  capture(enclosing);
  if (l->frame->isClass)
    declarationsOf(l, function)->isMethod = true;
  const Value *value = copyValue(
      l, &(Value){ValueHelper, .function = function, .scope = l->frame->scope,
                  .closure = closure, .seesLocals = enclosing->function});
  if (l->host->isImporting && l->frame->scope->kind == ScopeSource &&
      !hasDecorator(function, "jit"))
    VEC_PUSH(l->arena, l->host->everyFunction, value);
  return value;
}

Value *copyFunction(Lowering *l, const Value *function) {
  if (function->kind != ValueHelper)
    fail(l, "expected a function, but got %s", describe(l, function));
  Value *copy = copyValue(l, function);
  copy->closure = ARENA_NEW(l->arena, Closure);
  *copy->closure = *function->closure;
  copy->closure->heuristics.capacity = copy->closure->heuristics.count;
  return copy;
}

//===--- Decorators -------------------------------------------------------===//

// Projects wrap Triton's decorators, and mostly keep their names and keywords.
static bool isArgument(const Expr *decorator, const Argument *argument,
                       const char *ending, const char *keyword) {
  if (argument->keyword)
    return !strcmp(argument->keyword, keyword);
  Name name = decoratorName(decorator);
  size_t length = strlen(name), endingLength = strlen(ending);
  return argument == decorator->call.arguments.at && endingLength &&
         length >= endingLength &&
         !strcmp(name + length - endingLength, ending);
}

typedef struct {
  const Expr *expr;
  const Value *decorator, *subject, *result;
  Failure failure;
  intptr_t mark; // These two are as they were before it was evaluated.
  int64_t birth;
} Decoration;

static void evaluateDecorator(Lowering *l, void *data) {
  Decoration *decoration = data;
  decoration->decorator = lowerExpr(l, decoration->expr);
}

static void applyDecorator(Lowering *l, void *data) {
  Decoration *decoration = data;
  l->position = decoration->expr->position;
  decoration->result =
      callValue(l, decoration->decorator, ITEMS(decoration->subject));
}

// The value of the name that a decorator starts with, or null.
static const Value *rootOf(Lowering *l, const Expr *decorator) {
  while (decorator->kind == ExprCall || decorator->kind == ExprAttribute)
    decorator = decorator->kind == ExprCall ? decorator->call.callee
                                            : decorator->attribute.base;
  return decorator->kind == ExprName
             ? outerVariable(l, l->frame, decorator->name)->value
             : NULL;
}

// Reads a decorator that could not be followed as the one of Triton's that it
// is named for. Returns null if there is none.
static const Value *decorateByName(Lowering *l, const Decoration *decoration) {
  const Expr *expr = decoration->expr;
  Value *result = copyFunction(l, decoration->subject);
  Closure *closure = result->closure;
  bool isJit = !strcmp(decoratorName(expr), "jit");
  if (isJit || !strcmp(decoratorName(expr), "constexpr_function")) {
    *(isJit ? &closure->isJitted : &closure->isConstexpr) = true;
    for (intptr_t i = 0;
         expr->kind == ExprCall && i < expr->call.arguments.count; i++)
      if (isArgument(expr, &expr->call.arguments.at[i], "", "debug"))
        closure->debug = valueOrUnknown(l, expr->call.arguments.at[i].value);
    loseExpr(l, expr, UseCall);
    // It may be another library's `jit`, which runs the function as Python.
    const Value *root = rootOf(l, expr);
    if (isJit && (!root || !isLibrarys(root)))
      loseValue(l, decoration->subject, UseCall);
    return result;
  }
  bool isTritons = false;
  for (intptr_t i = 0; expr->kind == ExprCall && i < expr->call.arguments.count;
       i++) {
    const Argument *argument = &expr->call.arguments.at[i];
    isTritons |= isArgument(expr, argument, "autotune", "configs") ||
                 isArgument(expr, argument, "heuristics", "values");
  }
  // The arguments are evaluated again, which must make no difference.
  if (!isTritons || !closure->isJitted ||
      hasChangedSince(l, decoration->mark, decoration->birth))
    return NULL;
  FOR_EACH (argument, expr->call.arguments) {
    const Value *value = valueOrUnknown(l, argument->value);
    if (isArgument(expr, argument, "autotune", "configs"))
      closure->configs = value;
    else if (isArgument(expr, argument, "", "prune_configs_by"))
      closure->pruning = value;
    else if (isArgument(expr, argument, "heuristics", "values"))
      VEC_PUSH(l->arena, closure->heuristics, value);
  }
  loseExpr(l, expr->call.callee, UseCall);
  return result;
}

// A function stays one, so that it can still be compiled as a kernel.
static const Value *giveUpDecorating(Lowering *l,
                                     const Decoration *decoration) {
  const Value *subject = decoration->subject;
  bool isFunction = subject->kind == ValueHelper;
  const Value *named = isFunction ? decorateByName(l, decoration) : NULL;
  if (named)
    return named;
  const Value *unknown = unknownAfter(l, decoration->failure);
  Value *wrapped = isFunction ? copyFunction(l, subject) : NULL;
  giveUpSince(l, decoration->mark);
  loseExpr(l, decoration->expr, UseCall);
  if (decoration->decorator)
    loseValue(l, decoration->decorator, UseCall);
  loseValue(l, subject, isFunction ? UseCall : UseAny);
  if (!isFunction)
    return unknown;
  Closure *closure = wrapped->closure;
  const Value *root = rootOf(l, decoration->expr);
  closure->wrapperIsForeign =
      (!closure->wrapper || closure->wrapperIsForeign) && root &&
      (isOpaque(root) || isLibrarys(root));
  closure->wrapper = unknown;
  return wrapped;
}

static const Value *decorate(Lowering *l, Decoration *decoration) {
  if (!decoration->failure.message)
    decoration->failure = attempt(l, applyDecorator, decoration);
  if (!decoration->failure.message)
    return decoration->result;
  if (!l->host->isImporting)
    failAgain(l, decoration->failure);
  addDoubt(l, false);
  return giveUpDecorating(l, decoration);
}

void runDefinition(Lowering *l, const Stmt *stmt) {
  const Function *function = stmt->function;
  intptr_t count = function->decorators.count;
  Decoration *decorations = ARENA_ARRAY(l->arena, Decoration, count);
  for (intptr_t i = 0; i < count; i++) {
    decorations[i] =
        (Decoration){function->decorators.at[i], .mark = l->host->journal.count,
                     .birth = l->host->clock};
    decorations[i].failure = attempt(l, evaluateDecorator, &decorations[i]);
  }
  const Value *value = stmt->kind == StmtClass ? makeClass(l, function)
                                               : makeFunction(l, function);
  for (intptr_t i = count;; value = decorate(l, &decorations[i])) {
    if (value->kind == ValueHelper && value->function == function)
      mapSet(&l->host->functions, function,
             value->closure->isJitted ? value : copyValue(l, value));
    if (--i < 0)
      break;
    decorations[i].subject = value;
  }
  assignInHost(l, &(Expr){ExprName, stmt->position, .name = function->name},
               value);
}

//===--- Calls ------------------------------------------------------------===//

const Value *defaultOf(Lowering *l, const Value *function, intptr_t place) {
  const Parameter *parameter = &function->function->parameters.at[place];
  const Value *value = function->closure->defaults[place];
  if (value)
    return value;
  Frame *caller = l->frame;
  const Definition *definition = l->definition;
  l->frame = function->closure->enclosing;
  l->definition = NULL;
  value = lowerExpr(l, parameter->initial);
  l->frame = caller;
  l->definition = definition;
  return value;
}

// A kernel can only call a jitted function, so there a library's decorator is
// taken to have left one.
Frame *enterFunction(Lowering *l, const Value *function) {
  const Closure *closure = function->closure;
  bool isHost = l->frame->isHost || closure->isConstexpr ||
                (function->scope->kind != ScopeSource && !closure->isJitted);
  if (closure->wrapper && (isHost || !closure->wrapperIsForeign))
    expectKnown(l, closure->name, closure->wrapper);
  if (function->function->yields)
    fail(l, "only running Python can call the generator '%s'", closure->name);
  Declarations *declarations = declarationsOf(l, function->function);
  if (declarations->isPatched)
    fail(l, "only running Python can tell what '%s' does now", closure->name);
  Frame *frame = openFrame(l, closure->enclosing, function->function);
  frame->isHost = isHost;
  frame->bindsLocals = true;
  declarations->wasCalled = true;
  FOR_EACH (stmt, declarations->outer)
    FOR_EACH (name, (*stmt)->parts)
      mapSet(&frame->byName, (*name)->name,
             outerVariable(l,
                           (*stmt)->kind == StmtGlobal ? moduleFrame(frame)
                                                       : frame->enclosing,
                           (*name)->name));
  return frame;
}

// A cache may or may not still hold a result, so the function is called anyway,
// and must do as it did before.
const Value *callCached(Lowering *l, const Value *function,
                        const Value **arguments) {
  Items *results = function->closure->results;
  const Value *key =
      tupleOf(l, (Items){arguments, function->function->parameters.count});
  intptr_t mark = l->host->journal.count;
  int64_t birth = l->host->clock;
  const Value *result = inlineHelper(l, function, arguments);
  spend(l, results->count / 16);
  const Value *kept = entryIn(&(Value){ValueDict, .items = *results}, key);
  if (mayHaveStaleResults(l, function, needsFreezing(result)) ||
      (kept && (hasChangedSince(l, mark, birth) ||
                !isSameKey(frozen(l, kept), frozen(l, result)))))
    fail(l, "only running Python can tell what the cache of '%s' holds",
         function->closure->name);
  if (!kept && isConstant(key) && isConstant(result))
    appendItems(l, results, ITEMS(key, result));
  return kept ? kept : result;
}
