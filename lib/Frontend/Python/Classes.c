// Classes.c: the classes that only hold data: named tuples, dataclasses and
// enumerations.
#include "Python.h"

#include <string.h>

// A class keeps its bases where a function has its decorators.
static bool hasBase(const Function *declared, const char *name) {
  return hasDecorator(declared, name);
}

// The one name that an assignment binds, or null.
static Name assignedName(const Stmt *stmt) {
  if (stmt->kind != StmtAssign || stmt->assign.targets.count != 1)
    return NULL;
  const Expr *target = stmt->assign.targets.at[0];
  return target->kind == ExprName ? target->name : NULL;
}

static bool runsCodeWhenMade(const Function *declared) {
  FOR_EACH (stmt, declared->body) {
    Name name = (*stmt)->kind == StmtDef ? (*stmt)->function->name : "";
    if (!strcmp(name, "__init__") || !strcmp(name, "__new__") ||
        !strcmp(name, "__post_init__"))
      return true;
  }
  return declared->decorators.count && !hasBase(declared, "NamedTuple");
}

const Function *constructorOf(Lowering *l, const Function *declared) {
  if (runsCodeWhenMade(declared))
    fail(l,
         "only running Python can make a '%s', which is no plain dataclass or "
         "NamedTuple",
         declared->name);
  Function *constructor = ARENA_NEW(l->arena, Function);
  *constructor = (Function){declared->name, declared->position};
  spend(l, declared->body.count);
  FOR_EACH (item, declared->body) {
    const Stmt *stmt = *item;
    if (assignedName(stmt) && stmt->assign.annotation)
      VEC_PUSH(l->arena, constructor->parameters,
               {assignedName(stmt), stmt->position, NULL, stmt->assign.value});
  }
  return constructor;
}

const Value *automaticMember(Lowering *l, const Scope *scope,
                             const Stmt *stmt) {
  const Function *declared = scope->declared;
  if (!declared ||
      !(hasBase(declared, "Enum") || hasBase(declared, "IntEnum")) ||
      !assignedName(stmt) || stmt->assign.value->kind != ExprCall ||
      strcmp(decoratorName(stmt->assign.value), "auto") != 0)
    return NULL;
  Name previous = NULL;
  spend(l, declared->body.count);
  for (intptr_t i = 0; i < declared->body.count && declared->body.at[i] != stmt;
       i++)
    if (assignedName(declared->body.at[i]))
      previous = assignedName(declared->body.at[i]);
  const Value *last = previous ? boundIn(l, scope, previous) : intLiteral(l, 0);
  return last && isIntLiteral(last) ? binaryInt(l, OperatorAdd, last, 1) : NULL;
}
