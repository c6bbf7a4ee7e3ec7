// Calls.c: matches arguments to parameters, and inlines helpers.
#include "Lowering.h"
#include "Parser.h"

#include <assert.h>
#include <string.h>

void checkParameters(Lowering *l, const Function *function) {
  if (function->parameters.count > MaxParameters)
    fail(l, "a function has at most %d parameters", MaxParameters);
  FOR_EACH (parameter, function->parameters) {
    if (parameter->takesKeywords) {
      l->position = parameter->position;
      failUnsupported(l, "a '**' parameter");
    }
  }
}

static const Function *parseSignature(Lowering *l, const char *name,
                                      const char *signature) {
  Name source = internName(
      l->names, arenaFormat(l->arena, "def %s(%s): pass", name, signature));
  const Function *function = mapGet(&l->signatures, source);
  if (function)
    return function;
  Stmts file = {0};
  SyntaxError error;
  parseFile(l->names, source, strlen(source), &file, &error);
  assert(file.count == 1 && "built-in signatures are valid");
  mapSet(&l->signatures, source, file.at[0]->function);
  return file.at[0]->function;
}

// The arguments of one call, so far.
typedef struct {
  const Function *callee;
  const Value **at;
  intptr_t next; // The parameter that takes the next positional argument.
  Items extra;   // For a `*` parameter.
} Binder;

static void bindPositional(Lowering *l, Binder *binder, const Value *value) {
  Parameters parameters = binder->callee->parameters;
  const Parameter *parameter =
      binder->next < parameters.count ? &parameters.at[binder->next] : NULL;
  if (parameter && parameter->isVariadic)
    VEC_PUSH(l->arena, binder->extra, value);
  else if (parameter && !parameter->isKeywordOnly)
    binder->at[binder->next++] = value;
  else
    fail(l, "%s takes at most %d positional argument%s", binder->callee->name,
         (int)binder->next, binder->next == 1 ? "" : "s");
}

static void bindKeyword(Lowering *l, Binder *binder, Name keyword,
                        const Value *value) {
  Parameters parameters = binder->callee->parameters;
  for (intptr_t i = 0; i < parameters.count; i++) {
    if (parameters.at[i].name != keyword || parameters.at[i].isVariadic)
      continue;
    if (binder->at[i])
      fail(l, "%s is given '%s' twice", binder->callee->name, keyword);
    binder->at[i] = value;
    return;
  }
  Suggestion suggestion = {keyword};
  FOR_EACH (parameter, parameters)
    if (!parameter->isVariadic)
      suggest(&suggestion, parameter->name);
  fail(l, "%s has no parameter '%s'%s", binder->callee->name, keyword,
       suggestionText(l, &suggestion));
}

// Defaults see the file's names, not the caller's.
static const Value *lowerDefault(Lowering *l, const Expr *initial) {
  Frame *caller = l->frame;
  l->frame = &l->file;
  const Value *value = lowerExpr(l, initial);
  l->frame = caller;
  return value;
}

// `receiver`, if not null, is the object of a method.
static const Value **bindArguments(Lowering *l, const Expr *call,
                                   const Function *callee,
                                   const Value *receiver, bool takesPlace) {
  Parameters parameters = callee->parameters;
  spend(l, parameters.count);
  Binder binder = {callee,
                   ARENA_ARRAY(l->arena, const Value *, parameters.count)};
  if (receiver)
    bindPositional(l, &binder, receiver);
  FOR_EACH (argument, call->call.arguments) {
    l->position = argument->position;
    bool isPlace = takesPlace && (argument->keyword ? argument->keyword ==
                                                          parameters.at[0].name
                                                    : !binder.next);
    const Value *value = (isPlace ? lowerPlace : lowerExpr)(l, argument->value);
    if (argument->keyword)
      bindKeyword(l, &binder, argument->keyword, value);
    else
      bindPositional(l, &binder, value);
  }
  l->position = call->position;
  for (intptr_t i = 0; i < parameters.count; i++) {
    const Parameter *parameter = &parameters.at[i];
    if (parameter->isVariadic)
      binder.at[i] = compoundValue(l, ValueTuple, binder.extra);
    else if (!binder.at[i] && parameter->initial)
      binder.at[i] = lowerDefault(l, parameter->initial);
    else if (!binder.at[i])
      fail(l, "%s needs the argument '%s'", callee->name, parameter->name);
  }
  return binder.at;
}

const Value **lowerArguments(Lowering *l, const Expr *call, const char *name,
                             const char *signature) {
  return bindArguments(l, call, parseSignature(l, name, signature), NULL,
                       false);
}

static const Value *inlineHelper(Lowering *l, const Expr *call,
                                 const Function *helper) {
  const Value **arguments = bindArguments(l, call, helper, NULL, false);
  Frame *caller = l->frame, frame;
  if (caller->inlineDepth == MaxInlineDepth)
    fail(l,
         "calls nest more than %d deep; helpers are inlined, so recursion must "
         "end at compile time",
         MaxInlineDepth);
  MlirLocation callSite = currentLocation(l);
  intptr_t mark = l->trail.count;
  spend(l, 8); // A frame takes as much memory as several values.
  startFrame(l, &frame, helper);
  frame.callSite = callSite;
  frame.inlineDepth = caller->inlineDepth + 1;
  for (intptr_t i = 0; i < helper->parameters.count; i++)
    variableNamed(l, helper->parameters.at[i].name)->value = arguments[i];
  lowerStatements(l, helper->body, EndsFunction);
  l->trail.count = mark;
  l->frame = caller;
  l->position = call->position;
  if (frame.result.value->kind == ValueUndefined)
    fail(l, "the result of '%s' %s", helper->name, frame.result.value->string);
  return frame.result.value;
}

static const Value *callBuiltin(Lowering *l, const Expr *call,
                                const Builtin *builtin, const Value *receiver) {
  const Function *signature =
      parseSignature(l, builtin->name, builtin->signature);
  const Value **at =
      bindArguments(l, call, signature, receiver, builtin->flags & TakesPlace);
  return builtin->lower(l, (Arguments){builtin, at});
}

static const Value *callMethod(Lowering *l, const Expr *call) {
  const Expr *attribute = call->call.callee;
  const Value *receiver = lowerExpr(l, attribute->attribute.base);
  Suggestion suggestion = {attribute->attribute.name};
  const Builtin *method =
      isNumeric(receiver) ? findMethod(suggestion.wrong, NULL) : NULL;
  if (method)
    return callBuiltin(l, call, method, receiver);
  if (isNumeric(receiver))
    findMethod(suggestion.wrong, &suggestion);
  fail(l, "%s has no method '%s'%s", describe(l, receiver), suggestion.wrong,
       receiver->kind == ValueView ? "; index a view to read it"
                                   : suggestionText(l, &suggestion));
}

const Value *lowerCall(Lowering *l, const Expr *call) {
  if (call->call.callee->kind == ExprAttribute)
    return callMethod(l, call);
  const Value *callee = lowerExpr(l, call->call.callee);
  switch (callee->kind) {
  case ValueBuiltin:
    return callBuiltin(l, call, callee->builtin, NULL);
  case ValueHelper:
    return inlineHelper(l, call, callee->function);
  case ValueType: {
    const Value *value =
        lowerArguments(l, call, elementName(callee->element), "x")[0];
    return convert(l, expectNumeric(l, value, "the argument"), callee->element);
  }
  case ValueKernel:
    fail(l, "'%s' is a kernel, and only helpers can be called",
         callee->function->name);
  default:
    fail(l, "%s cannot be called", describe(l, callee));
  }
}
