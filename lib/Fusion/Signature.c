#include "Signature.h"

Signature copySignature(const Stage *stage, MlirOperation kernel) {
  Signature signature = {stage->arena, kernel};
  for (intptr_t i = 0; i < stage->formals.count; i++) {
    VEC_PUSH(stage->arena, signature.formals, stage->formals.at[i]);
    VEC_PUSH(stage->arena, signature.arguments, stage->arguments.at[i]);
  }
  return signature;
}

static MlirValue parameterAt(const Signature *s, intptr_t i) {
  return mlirBlockGetArgument(blockOf(s->kernel, 0), i);
}

static bool isName(const char *text) {
  return !strpbrk(text, " (.$-") && !strchr("0123456789", *text);
}

static bool isTaken(const Signature *s, const char *name) {
  FOR_EACH (formal, s->formals) {
    if (sameFormula(formal->name, name))
      return true;
    for (int axis = 0; axis < formal->rank; axis++)
      if (sameFormula(formal->size[axis], name))
        return true;
  }
  return false;
}

static const char *freshName(const Signature *s, const char *stem) {
  const char *name = stem = isName(stem) ? stem : "size";
  for (int number = 2; isTaken(s, name); number++)
    name = arenaFormat(s->arena, "%s%d", stem, number);
  return name;
}

// The first view, other than `except`, with an axis of this size.
static intptr_t findAxis(const Signature *s, const char *size, intptr_t except,
                         int *axis) {
  for (intptr_t i = 0; i < s->formals.count; i++)
    for (*axis = 0; i != except && *axis < s->formals.at[i].rank; ++*axis)
      if (sameFormula(s->arguments.at[i].window.size[*axis], size))
        return i;
  return -1;
}

static MlirValue addParameter(Signature *s, Formal formal, MlirType type,
                              CallArgument argument) {
  VEC_PUSH(s->arena, s->formals, formal);
  VEC_PUSH(s->arena, s->arguments, argument);
  return mlirBlockAddArgument(blockOf(s->kernel, 0), type,
                              mlirOperationGetLocation(s->kernel));
}

static MlirValue addView(Signature *s, const Formal *model, MlirType element,
                         const CallArgument *argument) {
  const Window *window = &argument->window;
  Shape shape = {window->rank};
  for (int axis = 0; axis < shape.rank; axis++)
    if (!formulaNumber(window->size[axis], &shape.dim[axis]))
      shape.dim[axis] = DYNAMIC_SIZE;
  MlirValue view = addParameter(
      s, (Formal){PassedView, freshName(s, model->name), model->type},
      viewType(shape.rank, shape.dim, element), *argument);
  Formal *formal = &s->formals.at[s->formals.count - 1];
  for (; formal->rank < shape.rank; formal->rank++) {
    const char *size = window->size[formal->rank];
    int axis;
    intptr_t other = findAxis(s, size, -1, &axis);
    formal->size[formal->rank] = shape.dim[formal->rank] != DYNAMIC_SIZE ? size
                                 : other >= 0 ? s->formals.at[other].size[axis]
                                              : freshName(s, size);
  }
  return view;
}

MlirValue parameterFor(Signature *s, const Formal *model, MlirType element,
                       const CallArgument *argument) {
  bool wantsView = model->kind == PassedView;
  for (intptr_t i = 0; i < s->formals.count; i++)
    if (s->formals.at[i].kind == model->kind &&
        sameFormula(s->formals.at[i].type, model->type) &&
        (wantsView ? sameWindow(&s->arguments.at[i].window, &argument->window)
                   : sameFormula(s->arguments.at[i].text, argument->text)))
      return parameterAt(s, i);
  if (wantsView)
    return addView(s, model, element, argument);
  return addParameter(
      s, (Formal){PassedScalar, freshName(s, model->name), model->type},
      element, *argument);
}

static MlirValue buildSizeWithout(Signature *s, Builder *b, const char *size,
                                  intptr_t except) {
  MlirType i64 = intType(b->context, 64);
  int64_t number;
  if (formulaNumber(size, &number))
    return buildI64(b, number);
  int axis;
  intptr_t view = findAxis(s, size, except, &axis);
  if (view < 0)
    return parameterFor(s, &(Formal){PassedScalar, size, "i64"}, i64,
                        &(CallArgument){.text = size});
  MlirValue value = buildValue(b, OpDim, i64, VALUES(parameterAt(s, view)));
  setIntAttr(definingOp(value), "axis", axis);
  return value;
}

MlirValue buildSize(Signature *signature, Builder *b, const char *size) {
  return buildSizeWithout(signature, b, size, -1);
}

static void noteAccesses(Formal *formal, MlirValue memory) {
  FOR_EACH_USE (use, memory) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    OpKind kind = opKind(user);
    if (kind == OpSubview)
      noteAccesses(formal, resultOf(user));
    formal->isRead |= kind != OpDim && kind != OpSubview && kind != OpStore;
    formal->isWritten |= kind != OpDim && kind != OpSubview && kind != OpLoad;
  }
}

static bool isOnlyMeasured(MlirValue view) {
  FOR_EACH_USE (use, view)
    if (opKind(mlirOpOperandGetOwner(use)) != OpDim)
      return false;
  return true;
}

// A dimension that no other view has becomes a scalar of the same name.
static void dropView(Signature *s, intptr_t i) {
  Formal dropped = s->formals.at[i];
  Window window = s->arguments.at[i].window;
  MlirValue view = parameterAt(s, i);
  s->formals.at[i].rank = 0;
  for (int axis = 0; axis < dropped.rank; axis++)
    if (isName(dropped.size[axis]) && !isTaken(s, dropped.size[axis]))
      addParameter(s, (Formal){PassedScalar, dropped.size[axis], "i64"},
                   intType(mlirOperationGetContext(s->kernel), 64),
                   (CallArgument){.text = window.size[axis]});
  while (hasUses(view)) {
    MlirOperation dim = mlirOpOperandGetOwner(mlirValueGetFirstUse(view));
    Builder b = builderBefore(dim);
    replaceOp(dim, buildSizeWithout(
                       s, &b, window.size[getIntAttr(dim, "axis", 0)], i));
  }
  mlirBlockEraseArgument(blockOf(s->kernel, 0), i);
  intptr_t after = --s->formals.count - i;
  s->arguments.count--;
  memmove(s->formals.at + i, s->formals.at + i + 1, after * sizeof(Formal));
  memmove(s->arguments.at + i, s->arguments.at + i + 1,
          after * sizeof(CallArgument));
}

static void writeInterface(const Signature *s) {
  MlirOperation kernel = s->kernel;
  MlirContext context = mlirOperationGetContext(kernel);
  MlirAttribute old = getAttr(kernel, AttrKernel);
  MlirType *types = ARENA_ARRAY(s->arena, MlirType, s->formals.count);
  removeAttr(kernel, AttrKernel);
  removeAttr(kernel, "arg_attrs");
  appendStringAttr(kernel, AttrKernel, stringAt(old, 0));
  for (intptr_t i = 0; i < s->formals.count; i++) {
    const Formal *formal = &s->formals.at[i];
    MlirValue parameter = parameterAt(s, i);
    MlirAttribute sizes[MaxRank];
    types[i] = typeOf(parameter);
    appendStringAttr(kernel, AttrKernel, formalLine(s->arena, formal));
    setArgumentAttr(parameter, AttrName, stringAttr(context, formal->name));
    for (int axis = 0; axis < formal->rank; axis++)
      sizes[axis] = stringAttr(context, formal->size[axis]);
    if (formal->rank)
      setArgumentAttr(parameter, AttrShape,
                      mlirArrayAttrGet(context, formal->rank, sizes));
  }
  for (intptr_t i = 0; stringAt(old, i); i++)
    if (assertedBy(stringAt(old, i)))
      appendStringAttr(kernel, AttrKernel, stringAt(old, i));
  setAttr(kernel, "function_type",
          mlirTypeAttrGet(
              mlirFunctionTypeGet(context, s->formals.count, types, 0, NULL)));
}

// Reports then speak of the graph's memory, not of the parts' parameters.
static void nameViewsAfterArguments(Signature *s) {
  FOR_EACH (formal, s->formals)
    if (formal->kind == PassedView)
      formal->name = "";
  for (intptr_t i = 0; i < s->formals.count; i++) {
    const char *root = s->arguments.at[i].window.root;
    if (s->formals.at[i].kind == PassedView)
      s->formals.at[i].name = freshName(s, root + (*root == '$'));
  }
}

void finishSignature(Signature *s) {
  for (intptr_t i = s->formals.count - 1; i >= 0; i--) {
    Formal *formal = &s->formals.at[i];
    if (formal->kind != PassedView)
      continue;
    formal->isRead = formal->isWritten = false;
    noteAccesses(formal, parameterAt(s, i));
    if (isOnlyMeasured(parameterAt(s, i)))
      dropView(s, i);
  }
  nameViewsAfterArguments(s);
  writeInterface(s);
}

void renameKernel(Arena *arena, MlirOperation kernel, const char *name) {
  MlirAttribute old = getAttr(kernel, AttrKernel);
  setStringAttr(kernel, "sym_name", name);
  removeAttr(kernel, AttrKernel);
  for (intptr_t i = 0; stringAt(old, i); i++)
    appendStringAttr(kernel, AttrKernel,
                     i ? stringAt(old, i)
                       : arenaFormat(arena, "kernel %s", name));
}
