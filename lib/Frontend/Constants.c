// Constants.c: `const` parameters, tune(...) and -D definitions.
#include "Graph/Graph.h"
#include "Lowering.h"
#include "Syntax/Parser.h"

#include <string.h>

void addDefinition(Lowering *l, const char *text) {
  const char *equals = strchr(text, '=');
  if (!equals || equals == text)
    fail(l, "-D needs NAME=VALUE, but got '%s'", text);
  Definition *definition = ARENA_NEW(l->arena, Definition);
  *definition =
      (Definition){internBytes(l->names, text, equals - text), equals + 1};
  mapSet(&l->definitionsByName, definition->name, definition);
  VEC_PUSH(l->arena, l->definitions, definition);
}

Expr *parseOption(Lowering *l, const char *text) {
  Stmts file = {0};
  SyntaxError error;
  text += strspn(text, " \t");
  if (!parseFile(l->names, text, strlen(text),
                 l->language->syntax.takesUnicodeNames, &file, &error))
    fail(l, "%s", error.message);
  if (file.count != 1 || file.at[0]->kind != StmtExpr)
    fail(l, "expected a number, a bool, a string or a type");
  return file.at[0]->value;
}

// Evaluates the value of a -D option, in the file's scope. Shells strip quotes,
// so it needs none if the default is a string.
const Value *lowerDefinition(Lowering *l, const char *text,
                             const Value *initial) {
  if (initial && initial->kind == ValueString && *text != '"' && *text != '\'')
    return stringValue(l, internName(l->names, text));
  if (!strcmp(text, "true") || !strcmp(text, "false"))
    return boolLiteral(*text == 't');
  const Expr *expr = parseOption(l, text);
  Frame *frame = l->frame;
  l->frame = &l->builtins;
  const Value *value = lowerExpr(l, expr);
  l->frame = frame;
  if (!isConstant(value))
    fail(l, "the value must be known at compile time, but got %s",
         describe(l, value));
  return value;
}

const Value *definedValue(Lowering *l, Name name, const Value *initial) {
  const Value *preset;
  if (isPreset(l, name, &preset))
    return preset;
  VEC_PUSH(l->arena, l->definable, name);
  Definition *definition = mapGet(&l->definitionsByName, name);
  if (!definition)
    return NULL;
  definition->isUsed = true;
  const Definition *outer = l->definition;
  l->definition = definition;
  const Value *value = lowerDefinition(l, definition->text, initial);
  l->definition = outer;
  return value;
}

void checkDefinitionsUsed(Lowering *l) {
  FOR_EACH (item, l->definitions) {
    const Definition *definition = mapGet(&l->definitionsByName, (*item)->name);
    if (definition->isUsed)
      continue;
    Suggestion suggestion = {definition->name};
    FOR_EACH (name, l->definable)
      suggest(&suggestion, *name);
    FOR_EACH (name, l->definable) // An imported file's is FILE.NAME.
      if (strchr(*name, '.') &&
          !strcmp(strchr(*name, '.') + 1, definition->name))
        suggestion.best = *name;
    l->definition = definition;
    fail(l, "there is no constant or dimension '%s'%s", definition->name,
         suggestionText(l, &suggestion));
  }
}

bool isNameExpr(const Expr *expr, const char *name) {
  return expr && expr->kind == ExprName && !strcmp(expr->name, name);
}

static Items lowerChoices(Lowering *l, const Expr *call) {
  l->position = call->position;
  Items choices = lowerArguments(l, call, "tune", "*choices")[0]->items;
  if (!choices.count)
    fail(l, "tune needs at least one choice");
  if (l->hasReadTuned)
    fail(l, "the choices of tune must not depend on another tuned constant");
  FOR_EACH (choice, choices) {
    if (!constantText(l, *choice))
      fail(l,
           "a choice must be a number, a bool, a string or a type, but got %s",
           describe(l, *choice));
    if (((*choice)->kind == ValueString) !=
        (choices.at[0]->kind == ValueString))
      fail(l, "either every choice must be a string, or none");
  }
  return choices;
}

static bool isTuneCall(const Lowering *l, const Expr *expr) {
  return expr && expr->kind == ExprCall &&
         isNameExpr(expr->call.callee, "tune") &&
         !valueIn(fileFrame(l), expr->call.callee->name);
}

Items bindConstant(Lowering *l, const Parameter *parameter) {
  l->hasReadTuned = false;
  Items choices = {0};
  const Value *initial = NULL;
  if (isTuneCall(l, parameter->initial)) {
    choices = lowerChoices(l, parameter->initial);
    initial = choices.at[0];
  } else if (parameter->initial) {
    initial = lowerExpr(l, parameter->initial);
  }
  l->position = parameter->position;
  if (initial && !isConstant(initial))
    fail(l, "a constant must be known at compile time, but got %s",
         describe(l, initial));
  const Value *defined = definedValue(l, parameter->name, initial);
  if (!defined && !initial)
    fail(l, "the constant '%s' has no default; give it a value with -D %s=...",
         parameter->name, parameter->name);
  Variable *variable = variableNamed(l, parameter->name);
  variable->value = defined ? defined : initial;
  variable->isTuned = choices.count || (l->hasReadTuned && !defined);
  return defined ? (Items){0} : choices;
}
