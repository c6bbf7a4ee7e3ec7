// Calls.c: matches arguments to parameters, and inlines helpers.
#include "Builtins/Builtins.h"
#include "Derivation.h"
#include "Graph/Graph.h"
#include "Python/Python.h"
#include "Syntax/Parser.h"
#include "TileRules.h"

#include <assert.h>
#include <string.h>

void checkParameters(Lowering *l, const Function *function) {
  if (function->parameters.count > MaxParameters)
    fail(l, "a function has at most %d parameters", MaxParameters);
  FOR_EACH (parameter, function->parameters) {
    if (parameter->takesKeywords && !l->language->syntax.unpacksWithStars) {
      l->position = parameter->position;
      failUnsupported(l, "a '**' parameter");
    }
  }
}

static const Function *parseSignature(Lowering *l, const char *name,
                                      const char *signature) {
  if (strchr(name, '.')) // As in libdevice.asin.
    name = strchr(name, '.') + 1;
  Name source = internName(
      l->names, arenaFormat(l->arena, "def %s(%s): pass", name, signature));
  const Function *function = mapGet(&l->signatures, source);
  if (function)
    return function;
  Stmts file = {0};
  SyntaxError error;
  parseFile(l->names, source, strlen(source), false, &file, &error);
  assert(file.count == 1 && "built-in signatures are valid");
  mapSet(&l->signatures, source, file.at[0]->function);
  return file.at[0]->function;
}

// The arguments of one call, so far.
typedef struct {
  const Function *callee;
  const Value **at;
  intptr_t next; // The parameter that takes the next positional argument.
  Items extra, keywords; // For a `*` parameter, and a `**` one.
} Binder;

static void bindPositional(Lowering *l, Binder *binder, const Value *value) {
  Parameters parameters = binder->callee->parameters;
  const Parameter *parameter =
      binder->next < parameters.count ? &parameters.at[binder->next] : NULL;
  if (parameter && parameter->isVariadic && !parameter->takesKeywords)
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
  bool takesAny =
      parameters.count && parameters.at[parameters.count - 1].takesKeywords;
  for (intptr_t i = 0; i < parameters.count; i++) {
    if (parameters.at[i].name != keyword || parameters.at[i].isVariadic ||
        (takesAny && parameters.at[i].isPositionalOnly))
      continue;
    if (binder->at[i])
      fail(l, "%s is given '%s' twice", binder->callee->name, keyword);
    binder->at[i] = value;
    return;
  }
  if (takesAny) {
    appendItems(l, &binder->keywords, ITEMS(stringValue(l, keyword), value));
    return;
  }
  Suggestion suggestion = {keyword};
  FOR_EACH (parameter, parameters)
    if (!parameter->isVariadic)
      suggest(&suggestion, parameter->name);
  fail(l, "%s has no parameter '%s'%s", binder->callee->name, keyword,
       suggestionText(l, &suggestion));
}

static void bindUnpacked(Lowering *l, Binder *binder, const Expr *starred) {
  const Value *value = lowerExpr(l, starred->unary.operand);
  bool isDict = starred->unary.op == OperatorPower;
  Items items = isDict ? entriesOf(l, value) : iterate(l, value);
  for (intptr_t i = 0; i < items.count; i += 1 + isDict)
    if (isDict)
      bindKeyword(l, binder, expectString(l, items.at[i], "a keyword"),
                  items.at[i + 1]);
    else
      bindPositional(l, binder, items.at[i]);
}

static void bindWritten(Lowering *l, Binder *binder, const Expr *call,
                        bool takesPlace) {
  FOR_EACH (argument, call->call.arguments) {
    l->position = argument->position;
    if (l->language->syntax.unpacksWithStars &&
        argument->value->kind == ExprStarred) {
      bindUnpacked(l, binder, argument->value);
      continue;
    }
    bool isPlace =
        takesPlace &&
        (argument->keyword
             ? argument->keyword == binder->callee->parameters.at[0].name
             : !binder->next);
    const Value *value = (isPlace ? lowerPlace : lowerExpr)(l, argument->value);
    if (argument->keyword)
      bindKeyword(l, binder, argument->keyword, value);
    else
      bindPositional(l, binder, value);
  }
  l->position = call->position;
}

// Defaults see the file's names, not the caller's.
static const Value *lowerDefault(Lowering *l, const Function *function,
                                 const Expr *initial) {
  Frame *caller = l->frame;
  l->frame = homeFrame(l, function);
  const Value *value = lowerExpr(l, initial);
  l->frame = caller;
  return value;
}

// The arguments of a call: first those that have values, then those written.
typedef struct {
  Items values;
  const Expr *written; // May be null.
  Items keywords;
} Given;

static const Value **bindArguments(Lowering *l, Given given,
                                   const Value *helper, bool takesPlace) {
  const Value held = *helper; // An argument may cause it to be lost.
  helper = &held;
  const Function *callee = helper->function;
  Parameters parameters = callee->parameters;
  spend(l, parameters.count);
  Binder binder = {callee,
                   ARENA_ARRAY(l->arena, const Value *, parameters.count)};
  if (helper->closure && helper->closure->receiver)
    bindPositional(l, &binder, helper->closure->receiver);
  FOR_EACH (value, given.values)
    bindPositional(l, &binder, *value);
  for (intptr_t i = 0; i < given.keywords.count; i += 2)
    bindKeyword(l, &binder, given.keywords.at[i]->string,
                given.keywords.at[i + 1]);
  if (given.written)
    bindWritten(l, &binder, given.written, takesPlace);
  for (intptr_t i = 0; i < parameters.count; i++) {
    const Parameter *parameter = &parameters.at[i];
    if (parameter->takesKeywords)
      binder.at[i] = newContainer(l, ValueDict, binder.keywords);
    else if (parameter->isVariadic)
      binder.at[i] = compoundValue(l, ValueTuple, binder.extra);
    else if (!binder.at[i] && parameter->initial)
      binder.at[i] = helper->closure
                         ? defaultOf(l, helper, i)
                         : lowerDefault(l, callee, parameter->initial);
    else if (!binder.at[i])
      fail(l, "%s needs the argument '%s'", callee->name, parameter->name);
  }
  return binder.at;
}

const Value **bindValues(Lowering *l, const Value *helper, Items arguments,
                         Items keywords) {
  return bindArguments(l, (Given){arguments, .keywords = keywords}, helper,
                       false);
}

static const Value **bindToSignature(Lowering *l, Given given, const char *name,
                                     const char *signature, bool takesPlace) {
  Value helper = {ValueHelper, .function = parseSignature(l, name, signature)};
  return bindArguments(l, given, &helper, takesPlace);
}

const Value **lowerArguments(Lowering *l, const Expr *call, const char *name,
                             const char *signature) {
  return bindToSignature(l, (Given){.written = call}, name, signature, false);
}

const Value *inlineHelper(Lowering *l, const Value *helper,
                          const Value **arguments) {
  const Function *function = helper->function;
  Frame *caller = l->frame, own, *frame = &own;
  if (caller->inlineDepth == MaxInlineDepth)
    fail(l,
         "calls nest more than %d deep; helpers are inlined, so recursion must "
         "end at compile time",
         MaxInlineDepth);
  Position position = l->position;
  MlirLocation callSite = currentLocation(l);
  intptr_t mark = l->trail.count;
  spend(l, 8); // A frame takes as much memory as several values.
  if (helper->closure)
    frame = enterFunction(l, helper);
  else
    startFrame(l, frame, function);
  frame->callSite = callSite;
  frame->inlineDepth = caller->inlineDepth + 1;
  for (intptr_t i = 0; i < function->parameters.count; i++)
    variableNamed(l, function->parameters.at[i].name)->value = arguments[i];
  lowerStatements(l, function->body, EndsFunction);
  frame->isOver = !frame->isCaptured;
  l->trail.count = mark;
  l->frame = caller;
  l->position = position;
  const Value *result = frame->result.value;
  if (result && result->kind == ValueUndefined)
    fail(l, "the result of '%s' %s", function->name, result->string);
  return result ? result : &noneValue;
}

static const Value *applyBuiltin(Lowering *l, Given given,
                                 const Builtin *builtin,
                                 const Value *receiver) {
  if (receiver) {
    Items values = {0};
    VEC_PUSH(l->arena, values, receiver);
    appendItems(l, &values, given.values);
    given.values = values;
  }
  Value helper = {ValueHelper, .function = parseSignature(l, builtin->name,
                                                          builtin->signature)};
  const Value **at =
      bindArguments(l, given, &helper, builtin->flags & TakesPlace);
  if (receiver)
    expectKnown(l, NULL, receiver);
  for (intptr_t i = 0; i < helper.function->parameters.count &&
                       !(builtin->flags & TakesObjects);
       i++)
    at[i] = frozen(l, at[i]);
  const Value *result = builtin->lower(l, (Arguments){builtin, at});
  for (int i = 0; builtin->flags & Rearranges && i < 2; i++)
    result = keepPadding(l, result, at[i]);
  result =
      builtin->fold ? l->language->types.assigned(l, NULL, result) : result;
  return deriveByBuiltin(l, result, builtin->name,
                         (Items){at, helper.function->parameters.count});
}

static const Value *callMethod(Lowering *l, const Expr *call) {
  const Expr *attribute = call->call.callee;
  const Expr *base = attribute->attribute.base;
  if (isNameExpr(base, "libdevice") && !valueIn(l->frame, base->name) &&
      !valueIn(fileFrame(l), base->name))
    return applyBuiltin(l, (Given){.written = call},
                        libdeviceNamed(l, attribute->attribute.name), NULL);
  const Value *receiver = lowerExpr(l, base);
  Suggestion suggestion = {attribute->attribute.name};
  bool hasMethods = isNumeric(receiver) || (receiver->kind == ValuePointer &&
                                            !strcmp(suggestion.wrong, "to"));
  const Builtin *method =
      hasMethods ? findMethod(suggestion.wrong, NULL) : NULL;
  if (method)
    return applyBuiltin(l, (Given){.written = call}, method, receiver);
  if (hasMethods)
    findMethod(suggestion.wrong, &suggestion);
  fail(l, "%s has no method '%s'%s", describe(l, receiver), suggestion.wrong,
       receiver->kind == ValueView ? "; index a view to read it"
                                   : suggestionText(l, &suggestion));
}

static const Value *callHelper(Lowering *l, Given given, const Value *helper) {
  const Value **arguments = bindArguments(l, given, helper, false);
  expectKnown(l, NULL, helper);
  return (helper->closure && helper->closure->results
              ? callCached
              : inlineHelper)(l, helper, arguments);
}

static const Value *callClass(Lowering *l, Given given, Scope *scope) {
  const Value **at =
      bindToSignature(l, given, "call", "*arguments, **keywords", false);
  return construct(l, scope, at[0]->items, at[1]->items);
}

static const Value *apply(Lowering *l, Given given, const Value *callee) {
  switch (callee->kind) {
  case ValueBuiltin:
    return applyBuiltin(l, given, callee->builtin, callee->receiver);
  case ValueHelper:
    return callHelper(l, given, callee);
  case ValueConstexpr:
    return apply(l, given, callee->inner);
  case ValueType: {
    const Value *value =
        bindToSignature(l, given, elementName(callee->element), "x", false)[0];
    return convert(l, expectNumeric(l, value, "the argument"), callee->element);
  }
  case ValueKernel:
    if (l->graph && given.written)
      return callKernel(l, given.written, callee->function);
    fail(l, "'%s' is a kernel, which only a @graph function can call",
         callee->function->name);
  default:
    if (isOpaque(callee))
      fail(l, "only running Python can call '%s'", callee->string);
    if (classOf(callee))
      return callClass(l, given, callee->source);
    fail(l, "%s cannot be called", describe(l, callee));
  }
}

const Value *lowerCall(Lowering *l, const Expr *call) {
  const Expr *callee = call->call.callee;
  bool isMethod = !l->language->syntax.member && callee->kind == ExprAttribute;
  if (isMethod && moduleNamedBy(l, callee->attribute.base))
    return apply(l, (Given){.written = call}, lowerExpr(l, callee));
  const Value *view = l->graph ? lowerViewBuiltin(l, call) : NULL;
  if (view)
    return view;
  return isMethod ? callMethod(l, call)
                  : apply(l, (Given){.written = call}, lowerExpr(l, callee));
}

const Value *callValue(Lowering *l, const Value *callee, Items arguments) {
  return apply(l, (Given){arguments}, callee);
}

const Value *callWithKeywords(Lowering *l, const Value *callee, Items arguments,
                              Items keywords) {
  return apply(l, (Given){arguments, .keywords = keywords}, callee);
}

const Value *callBuiltin(Lowering *l, const char *name, Items arguments) {
  const Builtin *builtin = findBuiltin(name);
  assert(builtin && "only the front end names these");
  return applyBuiltin(l, (Given){arguments}, builtin, NULL);
}
