// Scope.c: variables, with a trail that lets a branch be undone in time
// proportional to what it set.
#include "Python/Python.h"

#include <string.h>

void startFrame(Lowering *l, Frame *frame, const Function *function) {
  *frame = (Frame){.byName = {l->arena}, .function = function};
  frame->skips.value = frame->stops.value = frame->returned.value = &falseValue;
  l->frame = frame;
}

Variable *variableNamed(Lowering *l, Name name) {
  Variable *variable = mapGet(&l->frame->byName, name);
  if (!variable) {
    variable = ARENA_NEW(l->arena, Variable);
    variable->name = name;
    mapSet(&l->frame->byName, name, variable);
    VEC_PUSH(l->arena, l->frame->variables, variable);
  }
  return variable;
}

void setVariable(Lowering *l, Variable *variable, const Value *value) {
  if (variable->value == value)
    return;
  spend(l, 1 + (value && hasItems(value) ? value->weight : 0));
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

// What those who come from Triton or NumPy are likely to write.
static const char *foreignNameHint(Name name) {
  static const char *const hints[][2] = {
      {"tl", "; write built-ins without 'tl.'"},
      {"np", "; write built-ins without 'np.'"},
      {"math", "; write built-ins without 'math.'"},
      {"float16", "; did you mean 'f16'?"},
      {"bfloat16", "; did you mean 'bf16'?"},
      {"float32", "; did you mean 'f32'?"},
      {"float64", "; did you mean 'f64'?"},
      {"int8", "; did you mean 'i8'?"},
      {"uint8", "; did you mean 'u8'?"},
      {"int32", "; did you mean 'i32'?"},
      {"int64", "; did you mean 'i64'?"},
      {"constexpr", "; did you mean 'const'?"},
      {"tune", "; tune(...) may only be the default of a kernel's constant"}};
  for (int i = 0; i < COUNT_OF(hints); i++)
    if (!strcmp(name, hints[i][0]))
      return hints[i][1];
  return NULL;
}

static bool isInSignature(const Lowering *l) {
  return l->frame->function && !l->frame->inlineDepth && !l->kernel.grid[0];
}

// Python evaluates a signature where it stands, and tilec when it is used.
static void refuseLaterValue(Lowering *l, const Variable *variable) {
  bool isInDefault = l->frame == &l->file && !l->frame->loop;
  if ((isInDefault || isInSignature(l)) &&
      variable->firstLine < l->position.line &&
      l->position.line < variable->lastLine)
    fail(l,
         "a signature cannot use '%s', since line %d changes it; give that "
         "value another name",
         variable->name, variable->lastLine);
}

const Value *lookUp(Lowering *l, Name name) {
  if (l->isTriton)
    return lookUpInPython(l, name);
  const Frame *frames[] = {l->frame, &l->file, &l->builtins};
  for (int i = 0; i < COUNT_OF(frames); i++) {
    const Variable *variable = mapGet(&frames[i]->byName, name);
    if (!variable || !variable->value)
      continue;
    if (variable->value->kind == ValueUndefined)
      fail(l, "'%s' %s", name, variable->value->string);
    refuseLaterValue(l, variable);
    l->hasReadTuned |= variable->isTuned;
    return variable->value;
  }
  Suggestion suggestion = {name};
  for (int i = 0; i < COUNT_OF(frames); i++)
    FOR_EACH (variable, frames[i]->variables)
      if ((*variable)->value)
        suggest(&suggestion, (*variable)->name);
  const char *hint = foreignNameHint(name);
  if (!hint && !suggestion.best && isInSignature(l))
    hint = "; a dimension must stand bare in some view, and constants cannot "
           "depend on it";
  fail(l, "unknown name '%s'%s", name,
       hint ? hint : suggestionText(l, &suggestion));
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
