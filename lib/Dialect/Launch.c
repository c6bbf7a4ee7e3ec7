#include "tilec/Dialect/Launch.h"

#include <stdio.h>

//===--- What formulas can name -------------------------------------------===//

const char *parameterName(MlirValue argument) {
  const char *name = attrString(getArgumentAttr(argument, AttrName));
  if (name)
    return name;
  char made[32];
  snprintf(made, sizeof made, "arg%td",
           mlirBlockArgumentGetArgNumber(argument));
  return attrString(stringAttr(mlirValueGetContext(argument), made));
}

// A size or stride of an argument: `own`, from its attributes, or else the
// launch's value.
static Formula fieldOf(MlirValue argument, FormulaKind kind, int axis,
                       Formula own) {
  return own ? own
             : leafFormula(mlirValueGetContext(argument), kind,
                           parameterName(argument), axis);
}

Formula scalarFormula(MlirValue scalar) {
  return fieldOf(scalar, FormulaName, 0, NULL);
}

Formula addressFormula(MlirValue memory) {
  return fieldOf(memory, FormulaAddress, 0,
                 attrFormula(getArgumentAttr(memory, AttrAddress)));
}

Formula sizeFormula(MlirValue view, int axis) {
  return fieldOf(view, FormulaSize, axis,
                 formulaAt(getArgumentAttr(view, AttrShape), axis));
}

Formula strideFormula(MlirValue view, int axis) {
  return fieldOf(view, FormulaStride, axis,
                 formulaAt(getArgumentAttr(view, AttrStrides), axis));
}

Formula elementsOf(MlirValue view) {
  Formula count = sizeFormula(view, 0);
  for (int axis = 1; axis < valueShape(view).rank; axis++)
    count = times(count, sizeFormula(view, axis));
  return count;
}

Formula arrayFormula(MlirValue memory, FormulaKind field) {
  return fieldOf(memory, field, 0, NULL);
}

Formula launchNumber(MlirOperation op, int64_t number) {
  return numberFormula(mlirOperationGetContext(op), number);
}

Formula launchVariable(MlirOperation op, const char *name) {
  return leafFormula(mlirOperationGetContext(op), FormulaVariable, name, 0);
}

Formula gridSize(MlirOperation op, int axis) {
  return leafFormula(mlirOperationGetContext(op), FormulaGrid, NULL, axis);
}

Formula gridPrograms(MlirOperation op) {
  return times(times(gridSize(op, 0), gridSize(op, 1)), gridSize(op, 2));
}

Formula multiprocessors(MlirOperation op) {
  return leafFormula(mlirOperationGetContext(op), FormulaMultiprocessors, NULL,
                     0);
}

//===--- A variant's steps ------------------------------------------------===//

LaunchStep readLaunchStep(MlirAttribute attribute) {
  HostRecord record = recordOf(attribute);
  if (record.kind == RecordGuard)
    return (LaunchStep){record.kind, NULL, attrFormula(record.fields[0])};
  if (record.kind != RecordLet && record.kind != RecordScratch &&
      record.kind != RecordZeroed)
    return (LaunchStep){RecordNone};
  return (LaunchStep){record.kind, attrFormula(record.fields[0]),
                      attrFormula(record.fields[1])};
}

static LaunchStep stepAt(MlirAttribute steps, intptr_t i) {
  return readLaunchStep(mlirArrayAttrGetElement(steps, i));
}

static MlirAttribute stepAttr(LaunchStep step) {
  assert(step.value && "a step's formula is known");
  MlirAttribute value = formulaAttr(step.value);
  return recordAttr(
      step.variable
          ? &(HostRecord){step.kind, {formulaAttr(step.variable), value}}
          : &(HostRecord){step.kind, {value}});
}

bool hasGuard(MlirOperation kernel, Formula condition) {
  return arrayHolds(getAttr(kernel, AttrLaunch),
                    stepAttr((LaunchStep){RecordGuard, NULL, condition}));
}

Range guardedRange(MlirOperation kernel, Formula value) {
  Range range = {INT64_MIN, INT64_MAX};
  MlirAttribute steps = getAttr(kernel, AttrLaunch);
  for (intptr_t i = 0; i < arrayLength(steps); i++) {
    LaunchStep step = stepAt(steps, i);
    if (step.kind != RecordGuard || step.value->operands[0] != value)
      continue;
    Formula bound = step.value->operands[1];
    if (!bound || bound->kind != FormulaNumber)
      continue;
    if (step.value->kind == FormulaLessEqual && bound->number < range.high)
      range.high = bound->number;
    if (step.value->kind == FormulaGreaterEqual && bound->number > range.low)
      range.low = bound->number;
  }
  return range;
}

static Formula addStep(MlirOperation kernel, LaunchStep step) {
  MlirAttribute steps = getAttr(kernel, AttrLaunch), added = stepAttr(step);
  if (!arrayHolds(steps, added))
    setAttr(kernel, AttrLaunch, withAppended(steps, added));
  return step.variable;
}

void addGuard(MlirOperation kernel, Formula condition) {
  addStep(kernel, (LaunchStep){RecordGuard, NULL, condition});
}

Formula addLet(MlirOperation kernel, const char *name, Formula value) {
  return addStep(kernel,
                 (LaunchStep){RecordLet, launchVariable(kernel, name), value});
}

Formula addScratch(MlirOperation kernel, const char *name, Formula bytes) {
  return addStep(
      kernel, (LaunchStep){RecordScratch, launchVariable(kernel, name), bytes});
}

Formula addZeroedScratch(MlirOperation kernel, const char *name,
                         Formula bytes) {
  return addStep(
      kernel, (LaunchStep){RecordZeroed, launchVariable(kernel, name), bytes});
}

static bool defines(MlirAttribute steps, Formula variable) {
  for (intptr_t i = 0; i < arrayLength(steps); i++)
    if (stepAt(steps, i).variable == variable)
      return true;
  return false;
}

Formula nameValue(MlirOperation kernel, Formula value) {
  MlirAttribute steps = getAttr(kernel, AttrLaunch);
  int number = 0;
  for (intptr_t i = 0; i < arrayLength(steps); i++) {
    LaunchStep step = stepAt(steps, i);
    if (step.kind == RecordLet && step.value == value)
      return step.variable;
    number += step.kind == RecordLet;
  }
  // A variant's launches share their variables, so each has names of its own.
  int later = 0;
  for (MlirOperation op = nextLaunch(kernel); op.ptr; op = nextLaunch(op))
    later++;
  char name[32];
  do
    snprintf(name, sizeof name, later ? "$n%d_%d" : "$n%d", number++, later);
  while (defines(steps, launchVariable(kernel, name)));
  return addLet(kernel, name, value);
}

void addEarlyGuard(MlirOperation kernel, Formula condition) {
  Arena arena = {0};
  Formulas all = formulasIn(&arena, getAttr(kernel, AttrApplies));
  VEC_PUSH(&arena, all, condition);
  setFormulasAttr(kernel, AttrApplies, all.at, all.count);
  arenaFree(&arena);
}

//===--- The launch -------------------------------------------------------===//

MlirOperation nextLaunch(MlirOperation kernel) {
  MlirOperation next = nextOp(kernel);
  while (next.ptr && opKind(next) != OpFunc)
    next = nextOp(next);
  return next.ptr && interfaceAttrOf(kernel).ptr &&
                 hasAttr(kernel, AttrVariant) &&
                 sameAttr(kernel, next, AttrKernel) &&
                 sameAttr(kernel, next, AttrVariant)
             ? next
             : NO_OP;
}

MlirValue buildLaunchValue(Builder *b, MlirType type, Formula value) {
  MlirValue result = buildValue(b, OpLaunchValue, type, NO_VALUES);
  setFormulaAttr(definingOp(result), "value", value);
  return result;
}

MlirValue buildBlockId(Builder *b) {
  MlirValue id = buildValue(b, OpBlockId, intType(b->context, 32), NO_VALUES);
  setIntAttr(definingOp(id), "axis", 0);
  return id;
}

void setBlocks(MlirOperation kernel, Formula count) {
  Formula one = launchNumber(kernel, 1), sizes[] = {count, one, one};
  setFormulasAttr(kernel, AttrBlocks, sizes, 3);
}
