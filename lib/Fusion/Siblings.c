// Siblings.c: one launch for independent calls of one kernel.
//
//   call linear(x, wq, q)        if program_id(1) < cdiv(N, BN): q's program
//   call linear(x, wk, k)   ->   else:                           k's program
//
// Their grids are laid end to end along one axis. Calls too small to fill the
// GPU then run side by side.
#include "Merge.h"
#include "Signature.h"

static const Touch *storeAlong(Stage *stage, int axis, int *viewAxis) {
  const char *id = programIds[axis];
  FOR_EACH (touch, stage->touches)
    for (*viewAxis = 0; touch->isWrite && isPartition(stage, touch) &&
                        *viewAxis < windowOf(stage, touch)->rank;
         ++*viewAxis)
      if (sameFormula(
              touch->start[*viewAxis],
              formula(stage->arena, "%s * %s", touch->length[*viewAxis], id)))
        return touch;
  return NULL;
}

// The size of the stage's grid along the axis; null if it cannot be built.
static MlirValue buildCount(Signature *signature, Builder *b, Stage *stage,
                            int axis) {
  int64_t number;
  int viewAxis;
  if (formulaNumber(stage->grid[axis], &number))
    return buildI64(b, number);
  const Touch *store = storeAlong(stage, axis, &viewAxis);
  if (!store || !formulaNumber(store->length[viewAxis], &number))
    return NO_VALUE;
  MlirValue size =
      buildSize(signature, b, windowOf(stage, store)->size[viewAxis]);
  return buildBinaryInt(b, OpDivSI, buildBinaryInt(b, OpAddI, size, number - 1),
                        number);
}

// The axis on which the grids differ, or else their last; -1 if there are two.
static int joinedAxis(Stages stages) {
  int differing = -1, last = 0;
  FOR_EACH (stage, stages) {
    for (int axis = 0; axis < 3; axis++) {
      bool differs =
          !sameFormula((*stage)->grid[axis], stages.at[0]->grid[axis]);
      if (differs && differing >= 0 && differing != axis)
        return -1;
      differing = differs ? axis : differing;
      if (axis > last &&
          !sameFormula(stringAt(getAttr((*stage)->kernel, AttrGrid), axis),
                       "1"))
        last = axis;
    }
  }
  return differing < 0 ? last : differing;
}

// Gives the merged kernel the stage's parameters and assertions. Returns its
// grid along the axis, in the merged kernel's names.
static const char *adoptInterface(Signature *signature, const Stage *stage,
                                  int axis, Map *values) {
  Arena *arena = stage->arena;
  CallArguments renamed = {0};
  for (intptr_t i = 0; i < stage->formals.count; i++) {
    MlirValue own = mlirBlockGetArgument(blockOf(stage->kernel, 0), i),
              merged = parameterFor(signature, &stage->formals.at[i],
                                    elementType(typeOf(own)),
                                    &stage->arguments.at[i]);
    const Formal *formal =
        &signature->formals.at[mlirBlockArgumentGetArgNumber(merged)];
    CallArgument argument = {.text = formal->name};
    memcpy(argument.window.size, formal->size, sizeof formal->size);
    VEC_PUSH(arena, renamed, argument);
    mapValue(values, own, merged);
  }
  NamedFormulas names = bindNames(arena, stage->formals, renamed);
  MlirAttribute lines = getAttr(stage->kernel, AttrKernel);
  for (intptr_t i = 0; stringAt(lines, i); i++) {
    const char *asserted = assertedBy(stringAt(lines, i));
    if (asserted && !(asserted = substitute(arena, asserted, names)))
      return NULL;
    if (asserted)
      appendStringAttr(signature->kernel, AttrKernel,
                       arenaFormat(arena, "assert %s", asserted));
  }
  return substitute(arena, stringAt(getAttr(stage->kernel, AttrGrid), axis),
                    names);
}

static void buildBody(Builder *b, const Stage *stage, int axis, MlirValue id,
                      Map *values) {
  FOR_EACH_OP (op, blockOf(stage->kernel, 0)) {
    if (opKind(op) == OpReturn)
      continue;
    MlirOperation copy = buildClone(b, op, values);
    Ops ids = nestedOpsOfKind(stage->arena, copy, OpProgramId);
    FOR_EACH (nested, ids)
      if (getIntAttr(*nested, "axis", 0) == axis)
        replaceOp(*nested, id);
    if (opKind(op) == OpProgramId && getIntAttr(op, "axis", 0) == axis)
      mapValue(values, resultOf(op), id);
  }
}

static bool buildBranches(Signature *signature, Stages stages, int axis) {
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
  const char *total = "0";
  FOR_EACH (stage, stages) {
    Map values = {arena};
    total = formula(arena, "%s + %s", total,
                    adoptInterface(signature, *stage, axis, &values));
    if (stage == stages.at + stages.count - 1) {
      buildBody(&b, *stage, axis, id, &values);
      break;
    }
    MlirValue count = buildCount(signature, &b, *stage, axis);
    if (!count.ptr)
      return false;
    MlirOperation branch =
        buildIf(&b, buildCompare(&b, CmpSlt, id, count), NULL, 0, true);
    for (int arm = 0; arm < 2; arm++) {
      b = builderAtEnd(blockOf(branch, arm), b.location);
      b = builderBefore(buildEffect(&b, OpYield, NO_VALUES));
      if (!arm)
        buildBody(&b, *stage, axis, id, &values);
    }
    id = buildBinary(&b, OpSubI, id, count);
  }
  MlirAttribute grid = getAttr(kernel, AttrGrid);
  removeAttr(kernel, AttrGrid);
  for (int i = 0; i < 3; i++)
    appendStringAttr(kernel, AttrGrid,
                     i == axis && total ? total : stringAt(grid, i));
  return total;
}

bool areSiblings(const Stage *a, const Stage *b) {
  if (!sameAttr(a->kernel, b->kernel, AttrOrigin) ||
      !sameAttr(a->kernel, b->kernel, AttrChoices) ||
      !sameAttr(a->kernel, b->kernel, AttrWarps) ||
      !sameAttr(a->kernel, b->kernel, AttrStages))
    return false;
  // A branch would cost other kernels their packing and their clusters.
  for (int i = 0; i < 2; i++) {
    MlirOperation kernel = (i ? a : b)->kernel;
    if (!nestedOpsOfKind(a->arena, kernel, OpDot).count ||
        nestedOpsOfKind(a->arena, kernel, OpNumPrograms).count)
      return false;
  }
  return hasAttr(a->kernel, AttrOrigin);
}

Stage *mergeSiblings(Stages stages) {
  const Stage *first = stages.at[0];
  Arena *arena = first->arena;
  int axis = joinedAxis(stages);
  if (axis < 0)
    return NULL;
  MlirOperation kernel = mlirOperationClone(first->kernel);
  mlirBlockAppendOwnedOperation(mlirOperationGetBlock(first->kernel), kernel);
  Signature signature = copySignature(first, kernel);
  if (!buildBranches(&signature, stages, axis) ||
      signature.formals.count > MaxMergedParameters) {
    mlirOperationDestroy(kernel);
    return NULL;
  }
  const char *forms = "";
  FOR_EACH (stage, stages)
    forms = arenaFormat(arena, "%s%s%s", forms, *forms ? " " : "",
                        getStringAttr((*stage)->kernel, AttrForm));
  setStringAttr(kernel, AttrForm, forms);
  eraseDeadOps(arena, kernel);
  finishSignature(&signature);
  return analyzeStage(arena, kernel, signature.formals, signature.arguments);
}
