// Calls.c: matches arguments to parameters, and inlines helpers.
#include "Builtins/Builtins.h"
#include "Graph/Graph.h"
#include "Python/Python.h"
#include "Syntax/Parser.h"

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
  for (intptr_t i = 0; i < parameters.count; i++) {
    if (parameters.at[i].name != keyword || parameters.at[i].isVariadic)
      continue;
    if (binder->at[i])
      fail(l, "%s is given '%s' twice", binder->callee->name, keyword);
    binder->at[i] = value;
    return;
  }
  if (parameters.count && parameters.at[parameters.count - 1].takesKeywords) {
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

// Defaults see the names round their function, not the caller's.
const Value *lowerDefault(Lowering *l, const Scope *scope,
                          const Value *captured, const Expr *initial) {
  if (scope)
    return lowerInScope(l, scope, initial->position, captured, initial);
  Frame *caller = l->frame;
  l->frame = &l->file;
  const Value *value = lowerExpr(l, initial);
  l->frame = caller;
  return value;
}

// The arguments of a call: first those that have values, then those written.
typedef struct {
  Items values;
  const Expr *written; // May be null.
} Given;

static const Value **bindArguments(Lowering *l, Given given,
                                   const Value *helper, bool takesPlace) {
  const Function *callee = helper->function;
  Parameters parameters = callee->parameters;
  spend(l, parameters.count);
  Binder binder = {callee,
                   ARENA_ARRAY(l->arena, const Value *, parameters.count)};
  FOR_EACH (value, given.values)
    bindPositional(l, &binder, *value);
  if (given.written)
    bindWritten(l, &binder, given.written, takesPlace);
  for (intptr_t i = 0; i < parameters.count; i++) {
    const Parameter *parameter = &parameters.at[i];
    if (parameter->takesKeywords)
      binder.at[i] = compoundValue(l, ValueDict, binder.keywords);
    else if (parameter->isVariadic)
      binder.at[i] = compoundValue(l, ValueTuple, binder.extra);
    else if (!binder.at[i] && parameter->initial)
      binder.at[i] =
          lowerDefault(l, helper->scope, helper->captured, parameter->initial);
    else if (!binder.at[i])
      fail(l, "%s needs the argument '%s'", callee->name, parameter->name);
  }
  return binder.at;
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

static const Value *inlineHelper(Lowering *l, Given given,
                                 const Value *callee) {
  const Function *helper = callee->function;
  const Value **arguments = bindArguments(l, given, callee, false);
  Frame *caller = l->frame, frame;
  if (caller->inlineDepth == MaxInlineDepth)
    fail(l,
         "calls nest more than %d deep; helpers are inlined, so recursion must "
         "end at compile time",
         MaxInlineDepth);
  Position position = l->position;
  MlirLocation callSite = currentLocation(l);
  intptr_t mark = l->trail.count;
  spend(l, 8); // A frame takes as much memory as several values.
  startFrame(l, &frame, helper);
  frame.callSite = callSite;
  frame.inlineDepth = caller->inlineDepth + 1;
  frame.scope = callee->scope;
  frame.isHost = caller->isHost || hasDecorator(helper, "constexpr_function") ||
                 (frame.scope && frame.scope->kind != ScopeSource);
  // Host code sees the globals as they are when it is called.
  if (frame.scope == caller->scope)
    frame.horizon = caller->horizon;
  bindCaptured(l, callee->captured);
  for (intptr_t i = 0; i < helper->parameters.count; i++)
    variableNamed(l, helper->parameters.at[i].name)->value = arguments[i];
  lowerStatements(l, helper->body, EndsFunction);
  l->trail.count = mark;
  l->frame = caller;
  l->position = position;
  if (!frame.result.value)
    return &noneValue;
  if (frame.result.value->kind == ValueUndefined)
    fail(l, "the result of '%s' %s", helper->name, frame.result.value->string);
  return frame.result.value;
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
  const Value **at = bindToSignature(
      l, given, builtin->name, builtin->signature, builtin->flags & TakesPlace);
  const Value *result = builtin->lower(l, (Arguments){builtin, at});
  for (int i = 0; builtin->flags & Rearranges && i < 2; i++)
    result = keepPadding(l, result, at[i]);
  return builtin->fold ? l->language->types.assigned(l, NULL, result) : result;
}

static const Value *callMethod(Lowering *l, const Expr *call) {
  const Expr *attribute = call->call.callee;
  const Expr *base = attribute->attribute.base;
  if (isNameExpr(base, "libdevice") && !valueIn(l->frame, base->name) &&
      !valueIn(&l->file, base->name))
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

static const Value *construct(Lowering *l, Given given, const Scope *scope) {
  const Function *constructor = constructorOf(l, scope->declared);
  const Value **at = bindArguments(
      l, given, &(Value){ValueHelper, .function = constructor, .scope = scope},
      false);
  Items fields = {0};
  FOR_EACH (field, constructor->parameters)
    appendItems(l, &fields,
                ITEMS(stringValue(l, field->name),
                      at[field - constructor->parameters.at]));
  return compoundValue(l, ValueRecord, fields);
}

static const Value *apply(Lowering *l, Given given, const Value *callee) {
  switch (callee->kind) {
  case ValueBuiltin:
    return applyBuiltin(l, given, callee->builtin, callee->receiver);
  case ValueHelper:
    return inlineHelper(l, given, callee);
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
    if (callee->kind == ValueNamespace && callee->source->declared)
      return construct(l, given, callee->source);
    fail(l, "%s cannot be called", describe(l, callee));
  }
}

const Value *lowerCall(Lowering *l, const Expr *call) {
  const Value *view = l->graph ? lowerViewBuiltin(l, call) : NULL;
  if (view)
    return view;
  if (!l->language->syntax.member && call->call.callee->kind == ExprAttribute)
    return callMethod(l, call);
  return apply(l, (Given){.written = call}, lowerExpr(l, call->call.callee));
}

const Value *callValue(Lowering *l, const Value *callee, Items arguments) {
  return apply(l, (Given){arguments}, callee);
}

const Value *callBuiltin(Lowering *l, const char *name, Items arguments) {
  const Builtin *builtin = findBuiltin(name);
  assert(builtin && "only the front end names these");
  return applyBuiltin(l, (Given){arguments}, builtin, NULL);
}
