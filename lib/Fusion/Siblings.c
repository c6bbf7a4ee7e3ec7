// Siblings.c: one launch for independent calls of one kernel.
//
//   call linear(x, wq, q)        if program_id(1) < cdiv(N, BN): q's program
//   call linear(x, wk, k)   ->   else:                           k's program
//
// Their grids are laid end to end along one axis. Calls too small to fill the
// GPU then run side by side.
#include "Merge.h"
#include "Signature.h"

#include <string.h>

static const Touch *storeAlong(CallSite *site, int axis, int *viewAxis) {
  Formula id = programIdFormula(site->kernel, axis);
  FOR_EACH (touch, site->touches)
    for (*viewAxis = 0; touch->isWrite && isPartition(site, touch) &&
                        *viewAxis < windowOf(site, touch)->rank;
         ++*viewAxis)
      if (sameFormula(touch->start[*viewAxis],
                      normalForm(times(touch->length[*viewAxis], id))))
        return touch;
  return NULL;
}

// The size of the site's grid along the axis; null if it cannot be built.
static MlirValue buildCount(Signature *signature, Builder *b, CallSite *site,
                            int axis) {
  int64_t number;
  int viewAxis;
  if (formulaNumber(site->grid[axis], &number))
    return buildI64(b, number);
  const Touch *store = storeAlong(site, axis, &viewAxis);
  if (!store || !formulaNumber(store->length[viewAxis], &number))
    return NO_VALUE;
  MlirValue size =
      buildSize(signature, b, windowOf(site, store)->size[viewAxis]);
  return buildBinaryInt(b, OpDivSI, buildBinaryInt(b, OpAddI, size, number - 1),
                        number);
}

// The axis on which the grids differ, or else their last; -1 if there are two.
static int joinedAxis(CallSites sites) {
  int differing = -1, last = 0;
  FOR_EACH (site, sites) {
    for (int axis = 0; axis < 3; axis++) {
      bool differs = !sameFormula((*site)->grid[axis], sites.at[0]->grid[axis]);
      if (differs && differing >= 0 && differing != axis)
        return -1;
      differing = differs ? axis : differing;
      if (axis > last &&
          !formulaIs(formulaAt(getAttr((*site)->kernel, AttrGrid), axis), 1))
        last = axis;
    }
  }
  return differing < 0 ? last : differing;
}

// Gives the merged kernel the site's parameters and assertions. Returns its
// grid along the axis, in the merged kernel's names.
static Formula adoptInterface(Signature *signature, const CallSite *site,
                              int axis, Map *values) {
  Arena *arena = site->arena;
  CallArguments renamed = {0};
  for (intptr_t i = 0; i < site->formals.count; i++) {
    MlirValue own = mlirBlockGetArgument(blockOf(site->kernel, 0), i),
              merged = parameterFor(signature, &site->formals.at[i],
                                    elementType(typeOf(own)),
                                    &site->arguments.at[i]);
    const Formal *formal =
        &signature->formals.at[mlirBlockArgumentGetArgNumber(merged)];
    CallArgument argument = {0};
    if (formal->kind == PassedScalar)
      argument.integer = nameFormula(mlirValueGetContext(own), formal->name);
    memcpy(argument.window.size, formal->size, sizeof formal->size);
    VEC_PUSH(arena, renamed, argument);
    mapValue(values, own, merged);
  }
  Map names = bindNames(arena, site->formals, renamed);
  Formulas assertions = interfaceOf(arena, site->kernel).assertions;
  FOR_EACH (assertion, assertions) {
    if (!(*assertion = substitute(*assertion, &names)))
      return NULL;
    VEC_PUSH(arena, signature->assertions, *assertion);
  }
  return substitute(formulaAt(getAttr(site->kernel, AttrGrid), axis), &names);
}

static void buildBody(Builder *b, const CallSite *site, int axis, MlirValue id,
                      Map *values) {
  FOR_EACH_OP (op, blockOf(site->kernel, 0)) {
    if (opKind(op) == OpReturn)
      continue;
    MlirOperation copy = buildClone(b, op, values);
    Ops ids = nestedOpsOfKind(site->arena, copy, OpProgramId);
    FOR_EACH (nested, ids)
      if (getIntAttr(*nested, "axis", 0) == axis)
        replaceOp(*nested, id);
    if (opKind(op) == OpProgramId && getIntAttr(op, "axis", 0) == axis)
      mapValue(values, resultOf(op), id);
  }
}

static bool buildBranches(Signature *signature, CallSites sites, int axis) {
  Arena *arena = signature->arena;
  MlirOperation kernel = signature->kernel,
                end = mlirBlockGetTerminator(blockOf(kernel, 0));
  Ops old = {0};
  FOR_EACH_OP (op, blockOf(kernel, 0))
    VEC_PUSH(arena, old, op);
  for (intptr_t i = old.count - 2; i >= 0; i--)
    mlirOperationDestroy(old.at[i]);
  Builder b = builderBefore(end);
  MlirValue id = buildValue(&b, OpProgramId, intType(b.context, 64), NO_VALUES);
  setIntAttr(definingOp(id), "axis", axis);
  Formula total = launchNumber(kernel, 0);
  FOR_EACH (site, sites) {
    Map values = {arena};
    total = plus(total, adoptInterface(signature, *site, axis, &values));
    if (site == sites.at + sites.count - 1) {
      buildBody(&b, *site, axis, id, &values);
      break;
    }
    MlirValue count = buildCount(signature, &b, *site, axis);
    if (!count.ptr)
      return false;
    MlirOperation branch =
        buildIf(&b, buildCompare(&b, CmpSlt, id, count), NULL, 0, true);
    for (int arm = 0; arm < 2; arm++) {
      b = builderAtEnd(blockOf(branch, arm), b.location);
      b = builderBefore(buildEffect(&b, OpYield, NO_VALUES));
      if (!arm)
        buildBody(&b, *site, axis, id, &values);
    }
    id = buildBinary(&b, OpSubI, id, count);
  }
  Formulas grid = formulasIn(arena, getAttr(kernel, AttrGrid));
  if (!(grid.at[axis] = normalForm(total)))
    return false;
  setFormulasAttr(kernel, AttrGrid, grid.at, grid.count);
  return true;
}

bool areSiblings(const CallSite *a, const CallSite *b) {
  if (!sameAttr(a->kernel, b->kernel, AttrOrigin) ||
      !sameAttr(a->kernel, b->kernel, AttrChoices) ||
      !sameAttr(a->kernel, b->kernel, AttrWarps) ||
      !sameAttr(a->kernel, b->kernel, AttrStages))
    return false;
  // Other kernels are not joined: the branch would rule out their packing and
  // their clusters.
  for (int i = 0; i < 2; i++) {
    MlirOperation kernel = (i ? a : b)->kernel;
    if (!nestedOpsOfKind(a->arena, kernel, OpDot).count ||
        nestedOpsOfKind(a->arena, kernel, OpNumPrograms).count)
      return false;
  }
  return hasAttr(a->kernel, AttrOrigin);
}

CallSite *mergeSiblings(CallSites sites) {
  const CallSite *first = sites.at[0];
  Arena *arena = first->arena;
  int axis = joinedAxis(sites);
  if (axis < 0)
    return NULL;
  MlirOperation kernel = mlirOperationClone(first->kernel);
  mlirBlockAppendOwnedOperation(mlirOperationGetBlock(first->kernel), kernel);
  Signature signature = copySignature(first, kernel);
  if (!buildBranches(&signature, sites, axis) ||
      signature.formals.count > MaxMergedParameters) {
    mlirOperationDestroy(kernel);
    return NULL;
  }
  const char *forms = "";
  FOR_EACH (site, sites)
    forms = arenaFormat(arena, "%s%s%s", forms, *forms ? " " : "",
                        getStringAttr((*site)->kernel, AttrForm));
  setStringAttr(kernel, AttrForm, forms);
  eraseDeadOps(arena, kernel);
  finishSignature(&signature);
  return analyzeCall(first->graph, kernel, signature.formals,
                     signature.arguments);
}
