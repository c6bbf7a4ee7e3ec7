// Statements.c: lists of statements, and those that hold no block.
#include "Python/Python.h"

// An imported file's constants are its own, so -D must say whose it means.
static Name definableName(Lowering *l, Name name) {
  const Scope *module = l->frame->scope;
  return module ? internName(l->names,
                             arenaFormat(l->arena, "%s.%s", module->name, name))
                : name;
}

static void assignName(Lowering *l, Name name, const Value *value) {
  bool isFiles =
      l->language->syntax.topLevelSetsConstants && !l->frame->function;
  const Value *defined = isFiles && !l->frame->loop
                             ? definedValue(l, definableName(l, name), value)
                             : NULL;
  value = defined ? defined : value;
  Variable *variable = variableNamed(l, name);
  const Value *old = variable->value;
  if (isFiles && !old)
    variable->firstLine = l->position.line;
  else if (isFiles && !isIdentical(old, value))
    variable->lastLine = l->position.line;
  if (old && old->kind == ValueView && !l->frame->inlineDepth &&
      (value->kind != ValueView || value->memory != old->memory)) {
    l->kernel.replacedView = name;
    l->kernel.replacedAt = l->position;
  }
  setVariable(l, variable, value);
}

static const Value *lowerWritten(Lowering *l, const Expr *target) {
  if (constructName(target))
    failUnsupported(l, constructName(target));
  if (l->graph)
    fail(l, "a graph runs on the host, so only the kernels that it calls can "
            "store");
  if (target->kind != ExprSubscript)
    fail(l, "only a name or a part of a view can be assigned to here");
  const Value *place = lowerPlace(l, target);
  if (place->kind != ValueRegion)
    fail(l, "only a part of a view can be assigned to; tiles and tuples never "
            "change");
  return place;
}

void assignTo(Lowering *l, const Expr *target, const Value *value) {
  l->position = target->position;
  if (l->frame->isHost) {
    assignInHost(l, target, value);
  } else if (target->kind == ExprName) {
    assignName(l, target->name, value);
  } else if (target->kind == ExprTuple) {
    FOR_EACH (item, target->items)
      if (constructName(*item))
        failUnsupported(l, constructName(*item));
    if (value->kind == ValueRecord)
      value = compoundValue(l, ValueTuple, iterate(l, value));
    if (value->kind != ValueTuple || value->items.count < target->items.count ||
        (value->items.count > target->items.count &&
         !l->language->syntax.unpackingDropsRest))
      fail(l, "%s cannot be unpacked into %d targets", describe(l, value),
           (int)target->items.count);
    for (intptr_t i = 0; i < target->items.count; i++)
      assignTo(l, target->items.at[i], value->items.at[i]);
  } else {
    storeTo(l, lowerWritten(l, target), value, &noneValue);
  }
}

static void lowerAssign(Lowering *l, const Stmt *stmt) {
  if (!stmt->assign.value)
    failUnsupported(l, "a declaration with no value");
  const Value *value = lowerExpr(l, stmt->assign.value);
  value = l->language->types.assigned(l, stmt->assign.annotation, value);
  FOR_EACH (target, stmt->assign.targets)
    assignTo(l, *target, value);
}

static void lowerUpdate(Lowering *l, const Stmt *stmt) {
  const Expr *target = stmt->update.target;
  const Value *place =
      target->kind == ExprName ? NULL : lowerWritten(l, target);
  const Value *old =
      place ? loadFrom(l, place, &noneValue, &noneValue) : lowerExpr(l, target);
  l->position = stmt->update.link.position;
  const Value *value = binary(l, stmt->update.link.op, old,
                              lowerExpr(l, stmt->update.link.operand));
  l->position = target->position;
  if (place)
    storeTo(l, place, value, &noneValue);
  else
    assignTo(l, target, l->language->types.assigned(l, NULL, value));
}

// Whether the statement is at the kernel's top level in the source. It may
// still be in a branch of the IR, after a conditional `return`.
static bool isInKernelBody(Lowering *l, const Stmt *stmt) {
  const Frame *frame = l->frame;
  if (!frame->function || frame->inlineDepth)
    return false;
  spend(l, frame->function->body.count / 64);
  FOR_EACH (other, frame->function->body)
    if (*other == stmt)
      return true;
  return false;
}

static void assumeAtLaunch(Lowering *l, const Symbol *condition) {
  VEC_PUSH(l->arena, l->kernel.asserts, symbolFormula(&l->symbols, condition));
  spend(l, condition->launchSize);
  assumeSymbol(&l->symbols, condition);
  MlirBlock block = l->block;
  l->block = l->kernel.entry;
  MlirValue holds = convert(l, emitSymbol(l, condition), ElementBool)->ir;
  buildEffect(builder(l), OpAssume, VALUES(holds));
  l->block = block;
}

static void lowerAssert(Lowering *l, const Stmt *stmt) {
  if (stmt->assertion.condition->kind == ExprTuple)
    fail(l, "this assert tests a tuple; leave out the brackets");
  // A launch checks in 64 bits, so a run-time condition is emitted anew.
  MlirBlock outer = beginBlock(l);
  const Value *condition = lowerCondition(l, stmt->assertion.condition);
  discardBlock(endBlock(l, outer));
  if (condition == &trueValue)
    return;
  if (condition == &falseValue) {
    const Expr *message = stmt->assertion.message;
    if (message && message->kind == ExprString)
      fail(l, "this assert fails: %s", message->string);
    fail(l, "this assert fails");
  }
  const Symbol *symbol = launchSymbolOf(l, condition);
  if (!symbol)
    fail(
        l,
        "an assert may only test constants, dimensions and integer parameters");
  if (!l->kernel.grid[0] ||
      (l->block.ptr != l->kernel.entry.ptr && !isInKernelBody(l, stmt)))
    fail(l, "an assert on sizes is checked at launch, so it cannot be in a "
            "run-time branch or loop");
  assumeAtLaunch(l, symbol);
}

// Takes the exit that `kind` names. `result` is only for a return.
static void exitWith(Lowering *l, StmtKind kind, const Value *result) {
  Frame *frame = l->frame;
  if (kind == StmtReturn ? !frame->function : !frame->loop)
    fail(l, "%s",
         kind == StmtReturn  ? "'return' must be in a function"
         : kind == StmtBreak ? "'break' must be in a loop"
                             : "'continue' must be in a loop");
  setVariable(l, &frame->skips, &trueValue);
  if (kind != StmtContinue)
    setVariable(l, &frame->stops, &trueValue);
  if (kind == StmtBreak)
    frame->loop->hasBreak = true;
  if (kind != StmtReturn)
    return;
  if (result && frame->inlineDepth)
    result = l->language->types.assigned(l, NULL, result);
  else if (result && l->language->syntax.ignoresKernelResult)
    result = &noneValue;
  else if (result && result != &noneValue)
    fail(l, "a kernel returns nothing; it stores its results through views and "
            "pointers");
  setVariable(l, &frame->returned, &trueValue);
  setVariable(l, &frame->result, result);
}

bool lowerSharedStatement(Lowering *l, const Stmt *stmt, Stmts rest,
                          Ending ending) {
  switch (stmt->kind) {
  case StmtIf:
    return lowerIf(l, stmt, rest, ending);
  case StmtFor:
  case StmtWhile:
    lowerLoop(l, stmt);
    break;
  case StmtExpr:
    lowerExpr(l, stmt->value);
    break;
  case StmtAssign:
    lowerAssign(l, stmt);
    break;
  case StmtUpdate:
    lowerUpdate(l, stmt);
    break;
  case StmtReturn:
  case StmtBreak:
  case StmtContinue:
    exitWith(l, stmt->kind,
             stmt->value ? lowerExpr(l, stmt->value) : &noneValue);
    break;
  case StmtAssert:
    lowerAssert(l, stmt);
    break;
  case StmtDef:
    defineFunction(l, stmt->function);
    break;
  case StmtPass:
    break;
  default:
    failUnsupported(l, stmt->construct);
  }
  return false;
}

// Returns whether it also lowered `rest`.
static bool lowerStatement(Lowering *l, const Stmt *stmt, Stmts rest,
                           Ending ending) {
  l->position = stmt->position;
  spend(l, 1);
  const SyntaxRules *syntax = &l->language->syntax;
  return !(syntax->otherStatement && syntax->otherStatement(l, stmt)) &&
         lowerSharedStatement(l, stmt, rest, ending);
}

void lowerStatements(Lowering *l, Stmts list, Ending ending) {
  deepen(l);
  while (l->frame->skips.value != &trueValue &&
         (list.count || ending != EndsNothing)) {
    if (l->frame->skips.value != &falseValue) {
      lowerUnlessSkipped(l, list, ending);
      break;
    }
    if (!list.count) {
      exitWith(l, ending == EndsFunction ? StmtReturn : StmtContinue,
               l->language->syntax.missingResultIsUndefined ? NULL
                                                            : &noneValue);
      break;
    }
    const Stmt *stmt = list.at[0];
    list = (Stmts){list.at + 1, list.count - 1};
    if (lowerStatement(l, stmt, list, ending))
      break;
  }
  l->depth--;
}
