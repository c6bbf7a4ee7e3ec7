// Scope.c: variables, with a trail that lets a branch be undone in time
// proportional to what it set.
#include "Python/Python.h"

void startFrame(Lowering *l, Frame *frame, const Function *function) {
  *frame = (Frame){.byName = {l->arena},
                   .function = function,
                   .scope = function ? function->home : NULL};
  frame->skips.value = frame->stops.value = frame->returned.value = &falseValue;
  frame->skips.frame = frame->stops.frame = frame->returned.frame =
      frame->result.frame = frame;
  l->frame = frame;
}

const Frame *fileFrame(const Lowering *l) {
  return l->frame->scope ? l->frame->scope->names : &l->file;
}

Frame *homeFrame(Lowering *l, const Function *function) {
  return function->home ? function->home->names : &l->file;
}

Variable *variableIn(Lowering *l, Frame *frame, Name name) {
  Variable *variable = mapGet(&frame->byName, name);
  if (!variable) {
    variable = ARENA_NEW(l->arena, Variable);
    variable->name = name;
    variable->frame = frame;
    mapSet(&frame->byName, name, variable);
    VEC_PUSH(l->arena, frame->variables, variable);
  }
  return variable;
}

Variable *variableNamed(Lowering *l, Name name) {
  return variableIn(l, l->frame, name);
}

void setVariable(Lowering *l, Variable *variable, const Value *value) {
  if (l->frame->isHost)
    noteAssignment(l, variable);
  if (variable->value == value)
    return;
  spend(l, 1 + (value && hasItems(value) && !isMutable(value) ? value->weight
                                                              : 0));
  if (!l->frame->function && !l->frame->isHost && value &&
      value->kind != ValueUndefined && !isConstant(value))
    fail(l, "only constants may be set outside a function, but got %s",
         describe(l, value));
  VEC_PUSH(l->arena, l->trail, (Binding){variable, variable->value});
  variable->value = value;
}

const Value *valueIn(const Frame *frame, Name name) {
  const Variable *variable = mapGet(&frame->byName, name);
  return variable ? variable->value : NULL;
}

Bindings undoSince(Lowering *l, intptr_t mark) {
  Bindings changes = {0};
  int64_t visit = ++l->visits;
  for (intptr_t i = mark; i < l->trail.count; i++) {
    Binding old = l->trail.at[i];
    if (old.variable->visit == visit)
      continue;
    old.variable->visit = visit;
    VEC_PUSH(l->arena, changes, (Binding){old.variable, old.variable->value});
    old.variable->value = old.value;
  }
  l->trail.count = mark;
  return changes;
}
