// DeviceScalars.c: a scalar argument that stays in device memory.
//
//   append(cache, x, positions[0])
//
// The kernel gets a view of that one element, and loads it as it starts. So a
// recording of the graph serves every position. That is later than Python would
// read it, so no call in between may write it.
#include "Graph.h"

const Value *deviceScalar(Lowering *l, const Value *view) {
  DeviceScalar *scalar = ARENA_NEW(l->arena, DeviceScalar);
  *scalar = (DeviceScalar){view, l->graph->owner, l->graph->written.count,
                           l->position.line};
  MlirValue ir = mlirBlockAddArgument(l->kernel.entry,
                                      elementIrType(l->context, view->element),
                                      currentLocation(l));
  mapSet(&l->graph->deviceScalars, ir.ptr, scalar);
  return tileValue(l, ir, view->element, (Axes){0});
}

const DeviceScalar *asDeviceScalar(const Lowering *l, const Value *value) {
  return value->kind == ValueTile && value->ir.ptr
             ? mapGet(&l->graph->deviceScalars, value->ir.ptr)
             : NULL;
}

static bool holdsAll(Element wanted, Element given) {
  if (isFloatElement(wanted) || wanted == ElementBool || wanted == given)
    return isFloatElement(wanted) || !isFloatElement(given);
  return !isFloatElement(given) &&
         (isSignedElement(wanted) || !isSignedElement(given)) &&
         elementWidth(wanted) > elementWidth(given);
}

void checkDeviceScalarType(Lowering *l, Name name, Element wanted,
                           Element given) {
  if (!holdsAll(wanted, given))
    fail(l,
         "'%s' has type %s, which cannot hold every %s that device memory may "
         "give it",
         name, elementName(wanted), elementName(given));
}

static void checkUnchanged(Lowering *l, const DeviceScalar *scalar) {
  MlirValue root = partOfView(l, scalar->view).window.root;
  const Formal *formal = formalOfRoot(&l->graph->graph, root);
  const char *message = arenaFormat(
      l->arena,
      "a call may write the element that line %d reads, before a kernel is "
      "given it; index the view in that kernel's call",
      scalar->line);
  for (intptr_t i = scalar->writesBefore; i < l->graph->written.count; i++) {
    MlirValue written = l->graph->written.at[i];
    spend(l, 1);
    if (!written.ptr || sameValue(written, root))
      fail(l, "%s", message);
    if (formal && !isTemporary(written))
      require(l, leafFormula(l->context, FormulaDistinct, formal->name, 0),
              "'%s' overlaps a written argument, so %s", formal->name, message);
  }
}

// Programs start at different times. The launch can tell whether a view that
// they write holds the element, but not what a pointer reaches.
void checkOwnWrites(Lowering *l, intptr_t first, Formals formals,
                    CallArguments arguments) {
  for (intptr_t i = first; i < l->graph->passedScalars.count; i++) {
    const DeviceScalar *scalar = l->graph->passedScalars.at[i];
    MlirValue root = partOfView(l, scalar->view).window.root;
    for (intptr_t j = 0; j < formals.count; j++)
      if (formals.at[j].kind == PassedPointer && formals.at[j].isWritten &&
          sameValue(arguments.at[j].window.root, root))
        fail(l,
             "the pointer '%s' may write the element that line %d reads, "
             "before every program has it; load it in the kernel, or keep it "
             "in another buffer",
             formals.at[j].name, scalar->line);
  }
}

void checkDeviceScalars(Lowering *l) {
  intptr_t kept = 0;
  FOR_EACH (scalar, l->graph->passedScalars) {
    if (sameOp((*scalar)->owner, l->graph->owner))
      checkUnchanged(l, *scalar);
    else
      l->graph->passedScalars.at[kept++] = *scalar;
  }
  l->graph->passedScalars.count = kept;
}
