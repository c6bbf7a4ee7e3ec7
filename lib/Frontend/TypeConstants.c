// TypeConstants.c: which constant names the type of each view or pointer.
//
// It goes by the syntax alone, since such a constant may have no default.
#include "Syntax/Parser.h"

#include "tilec/Dialect/Element.h"
#include "tilec/Frontend/Frontend.h"

#include <string.h>

static bool isNamed(const Expr *expr, const char *name) {
  return expr && expr->kind == ExprName && !strcmp(expr->name, name);
}

// Only a type that is named directly may be inferred from the arrays. A
// computed one, such as an accumulator's, keeps its default.
static bool isPlainType(const Expr *value) {
  Element element;
  return value->kind == ExprName && findElement(value->name, &element);
}

static void noteAssigned(const Expr *target, const Expr *value, Name name,
                         const Expr **found) {
  if (isNamed(target, name))
    *found = value;
  if (target->kind == ExprTuple && value->kind == ExprTuple &&
      target->items.count == value->items.count)
    for (intptr_t i = 0; i < target->items.count; i++)
      noteAssigned(target->items.at[i], value->items.at[i], name, found);
}

// "open" for a type constant with a default, "unset" for one with none, and
// null for any other name.
static const char *kindOfName(Stmts file, const Function *kernel, Name name) {
  FOR_EACH (parameter, kernel->parameters)
    if (parameter->name == name)
      return !parameter->initial               ? "unset"
             : isPlainType(parameter->initial) ? "open"
                                               : NULL;
  const Expr *value = NULL;
  FOR_EACH (stmt, file)
    if ((*stmt)->kind == StmtAssign && (*stmt)->assign.value)
      FOR_EACH (target, (*stmt)->assign.targets)
        noteAssigned(*target, (*stmt)->assign.value, name, &value);
  return value && isPlainType(value) ? "open" : NULL;
}

static void listKernel(Stmts file, const Function *kernel, Text *lines) {
  FOR_EACH (parameter, kernel->parameters) {
    const Expr *type = parameter->annotation;
    if (!type || type->kind != ExprSubscript)
      continue;
    type = isNamed(type->subscript.base, "ptr") ? type->subscript.index
                                                : type->subscript.base;
    const char *kind =
        type->kind == ExprName ? kindOfName(file, kernel, type->name) : NULL;
    if (kind)
      textFormat(lines, "%s %s %s %s\n", kernel->name, parameter->name, kind,
                 type->name);
  }
}

void listTypeConstants(const char *source, size_t length, Text *lines) {
  Arena arena = {0};
  Interner names = {&arena};
  Stmts file = {0};
  SyntaxError error;
  if (length <= MaxSourceBytes &&
      parseFile(&names, source, length, false, &file, &error))
    FOR_EACH (stmt, file)
      if ((*stmt)->kind == StmtDef && (*stmt)->function->decorators.count)
        listKernel(file, (*stmt)->function, lines);
  arenaFree(&arena);
}
