#include "Signature.h"

#include <string.h>

Signature copySignature(const CallSite *site, MlirOperation kernel) {
  Signature signature = {site->arena, site->graph, kernel,
                         .assertions =
                             interfaceOf(site->arena, kernel).assertions};
  for (intptr_t i = 0; i < site->formals.count; i++) {
    VEC_PUSH(site->arena, signature.formals, site->formals.at[i]);
    VEC_PUSH(site->arena, signature.arguments, site->arguments.at[i]);
  }
  return signature;
}

static MlirValue parameterAt(const Signature *s, intptr_t i) {
  return mlirBlockGetArgument(blockOf(s->kernel, 0), i);
}

// What to name a dimension or a scalar that has this value.
static const char *stemFor(Formula size) {
  return size->kind == FormulaName ? size->name : "size";
}

static bool isTaken(const Signature *s, const char *name) {
  FOR_EACH (formal, s->formals) {
    if (!strcmp(formal->name, name))
      return true;
    for (int axis = 0; axis < formal->rank; axis++)
      if (formal->size[axis]->kind == FormulaName &&
          !strcmp(formal->size[axis]->name, name))
        return true;
  }
  return false;
}

static const char *freshName(const Signature *s, const char *stem) {
  const char *name = stem;
  for (int number = 2; isTaken(s, name); number++)
    name = arenaFormat(s->arena, "%s%d", stem, number);
  return name;
}

// The first view, other than `except`, with an axis of this size.
static intptr_t findAxis(const Signature *s, Formula size, intptr_t except,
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

  MlirValue view = addParameter(
      s, (Formal){PassedView, freshName(s, model->name), model->element},
      viewOfSizes(window->rank, window->size, element), *argument);
  Formal *formal = &s->formals.at[s->formals.count - 1];
  for (; formal->rank < window->rank; formal->rank++) {
    Formula size = window->size[formal->rank];
    int axis;
    intptr_t other = findAxis(s, size, -1, &axis);
    formal->size[formal->rank] =
        size->kind == FormulaNumber ? size
        : other >= 0 ? s->formals.at[other].size[axis]
                     : nameFormula(size->context, freshName(s, stemFor(size)));
  }
  return view;
}

MlirValue parameterFor(Signature *s, const Formal *model, MlirType element,
                       const CallArgument *argument) {

  for (intptr_t i = 0; i < s->formals.count; i++)
    if (s->formals.at[i].kind == model->kind &&
        s->formals.at[i].element == model->element &&
        sameArgument(&s->arguments.at[i], argument))
      return parameterAt(s, i);
  if (model->kind == PassedView)
    return addView(s, model, element, argument);
  return addParameter(
      s, (Formal){PassedScalar, freshName(s, model->name), model->element},
      element, *argument);
}

static MlirValue buildSizeWithout(Signature *s, Builder *b, Formula size,
                                  intptr_t except) {
  MlirType i64 = intType(b->context, 64);
  int64_t number;
  if (formulaNumber(size, &number))
    return buildI64(b, number);
  int axis;
  intptr_t view = findAxis(s, size, except, &axis);
  if (view < 0)
    return parameterFor(s, &(Formal){PassedScalar, stemFor(size), ElementI64},
                        i64, &(CallArgument){.integer = size});
  MlirValue value = buildValue(b, OpDim, i64, VALUES(parameterAt(s, view)));
  setIntAttr(definingOp(value), "axis", axis);
  return value;
}

MlirValue buildSize(Signature *signature, Builder *b, Formula size) {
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
    if (dropped.size[axis]->kind == FormulaName &&
        !isTaken(s, dropped.size[axis]->name))
      addParameter(s,
                   (Formal){PassedScalar, dropped.size[axis]->name, ElementI64},
                   intType(mlirOperationGetContext(s->kernel), 64),
                   (CallArgument){.integer = window.size[axis]});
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

// Reports then speak of the graph's memory, not of the parts' parameters.
static void nameViewsAfterArguments(Signature *s) {
  FOR_EACH (formal, s->formals)
    if (formal->kind == PassedView)
      formal->name = "";
  for (intptr_t i = 0; i < s->formals.count; i++) {
    if (s->formals.at[i].kind != PassedView)
      continue;
    MlirValue root = s->arguments.at[i].window.root;
    // A parameter's name cannot have a temporary's `$`.
    s->formals.at[i].name =
        freshName(s, rootName(s->graph, root) + isTemporary(root));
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
  // Every call gives all of the scalars.
  FOR_EACH (formal, s->formals)
    formal->initial = mlirAttributeGetNull();
  declareInterface(
      s->arena, s->kernel,
      &(Interface){interfaceName(s->kernel), s->formals, s->assertions});
}
