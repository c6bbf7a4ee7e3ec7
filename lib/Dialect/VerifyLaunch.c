// VerifyLaunch.c: the rules for interfaces, and for the names in formulas.
#include "Rules.h"

#include "tilec/Dialect/InPlace.h"
#include "tilec/Dialect/Verify.h"
#include "tilec/IR/Diagnostics.h"

#include <ctype.h>

// What a scope maps a name to, if it is no parameter's.
static const Formal dimension = {PassedScalar, .element = ElementI64};
static const Formal letVariable, scratchVariable;

bool isIdentifier(const char *name) {
  if (!name || !*name || isdigit((unsigned char)*name))
    return false;
  while (isalnum((unsigned char)*name) || *name == '_')
    name++;
  return !*name;
}

//===--- Names ------------------------------------------------------------===//

// Returns why the leaf has no value here, or null if it has one.
static const char *checkLeaf(const Scope *scope, Formula leaf) {
  const Formal *named = leaf->name ? mapGet(&scope->names, leaf->name) : NULL;
  if (leaf->name && !named)
    return "is not declared";
  if (leaf->kind == FormulaNumber)
    return NULL;
  if (!named)
    return scope->runtimeLeaves >> leaf->kind & 1 && leaf->number < 3
               ? NULL
               : "has no value here";
  if (leaf->kind == FormulaVariable)
    return named == &scratchVariable && !scope->hasScratch
               ? "is scratch memory, which only a launch's arguments may use"
               : NULL;
  if (leaf->kind == FormulaName)
    return named->kind != PassedScalar || isFloatElement(named->element)
               ? "is not an integer"
               : NULL;
  bool hasAxis = leaf->kind == FormulaSize || leaf->kind == FormulaStride;
  return named->kind == PassedScalar || (hasAxis && leaf->number >= named->rank)
             ? "is not a field of that parameter"
             : NULL;
}

static bool verifyLeaves(const Scope *scope, MlirOperation op, const char *role,
                         Formula formula) {
  for (int i = 0; i < 3 && formula->operands[i]; i++)
    if (!verifyLeaves(scope, op, role, formula->operands[i]))
      return false;
  const char *fault = isLeaf(formula) ? checkLeaf(scope, formula) : NULL;
  return !fault || opError(op, "in %s, '%s' %s", role,
                           formulaText(scope->names.arena, formula), fault);
}

bool verifyFormulas(const Scope *scope, MlirOperation op, const char *role,
                    MlirAttribute attribute) {
  Formula formula = attrFormula(attribute);
  if (formula)
    return fitsLaunch(formula) ? verifyLeaves(scope, op, role, formula)
                               : opError(op, "%s is too long", role);
  for (intptr_t i = 0; (formula = formulaAt(attribute, i)); i++)
    if (!verifyFormulas(scope, op, role, formulaAttr(formula)))
      return false;
  return true;
}

static bool declare(Scope *scope, MlirOperation op, const char *name,
                    const Formal *meaning) {
  if (mapGet(&scope->names, name))
    return opError(op, "'%s' is declared twice", name);
  mapSet(&scope->names, name, meaning);
  return true;
}

bool declareCounter(Scope *scope, MlirOperation op, const char *name) {
  return isIdentifier(name)
             ? declare(scope, op, name, &dimension)
             : opError(op, "a counter's name must be an identifier");
}

//===--- Interfaces -------------------------------------------------------===//

static bool verifyDefault(MlirOperation op, const Formal *formal) {
  if (!formal->initial.ptr)
    return true;
  bool wantsFloat = isFloatElement(formal->element);
  MlirType type = mlirAttributeGetType(formal->initial);
  bool fits = wantsFloat ? mlirAttributeIsAFloat(formal->initial)
                         : mlirAttributeIsAInteger(formal->initial);
  return (fits && elementBits(type) == 64) ||
         opError(op, "the default of '%s' must be an %s", formal->name,
                 wantsFloat ? "f64" : "i64");
}

static bool declareFormals(Scope *scope, MlirOperation op, Formals formals) {
  FOR_EACH (formal, formals) {
    if (!isIdentifier(formal->name))
      return opError(op, "a parameter's name must be an identifier");
    if (!declare(scope, op, formal->name, formal) || !verifyDefault(op, formal))
      return false;
  }
  FOR_EACH (formal, formals)
    for (int axis = 0; axis < formal->rank; axis++)
      if (formal->size[axis]->kind == FormulaName &&
          !mapGet(&scope->names, formal->size[axis]->name))
        mapSet(&scope->names, formal->size[axis]->name, &dimension);
  return true;
}

bool verifyInterface(Scope *scope, MlirOperation op) {
  Interface interface = interfaceOf(scope->names.arena, op);
  HostRecord record = recordOf(interfaceAttrOf(op));
  MlirAttribute formals = record.fields[1];
  if (!isIdentifier(interface.name))
    return opError(op, "an interface's name must be an identifier");
  if (!mlirAttributeIsAArray(formals) ||
      interface.formals.count != arrayLength(formals))
    return opError(op,
                   "an interface needs an array of #tile.memory and "
                   "#tile.scalar, each with a type of the language, a known "
                   "access and at most %d sizes",
                   MaxViewRank);
  if (!declareFormals(scope, op, interface.formals))
    return false;
  for (intptr_t i = 0; i < arrayLength(formals); i++)
    if (!verifyFormulas(
            scope, op, "a view's size",
            recordOf(mlirArrayAttrGetElement(formals, i)).fields[3]))
      return false;
  return verifyFormulas(scope, op, "an assertion", record.fields[2]);
}

//===--- Kernels ----------------------------------------------------------===//

static bool verifySteps(Scope *scope, MlirOperation kernel) {
  MlirAttribute steps = getAttr(kernel, AttrLaunch);
  for (intptr_t i = 0; i < arrayLength(steps); i++) {
    LaunchStep step = readLaunchStep(mlirArrayAttrGetElement(steps, i));
    // The attribute's own rule reports any other entry.
    if (!step.value)
      continue;
    if (!verifyFormulas(scope, kernel, step.variable ? "a step" : "a guard",
                        formulaAttr(step.value)))
      return false;
    if (!step.variable)
      continue;
    if (step.variable->kind != FormulaVariable)
      return opError(kernel, "a step cannot define '%s'; use a new $name",
                     formulaText(scope->names.arena, step.variable));
    if (!declare(scope, kernel, step.variable->name,
                 step.kind == RecordLet ? &letVariable : &scratchVariable))
      return false;
  }
  return true;
}

#define VERIFY_ATTR(scope, op, key)                                            \
  verifyFormulas(scope, op, (key).name, getAttr(op, key))
#define VERIFY_ARGUMENT_ATTR(scope, op, argument, key)                         \
  verifyFormulas(scope, op, (key).name, getArgumentAttr(argument, key))

static bool verifyBodyFormulas(const Scope *scope, MlirOperation kernel) {
  Arena *arena = scope->names.arena;
  if (!blockOf(kernel, 0).ptr)
    return true;
  Values parameters = argumentsOf(arena, blockOf(kernel, 0));
  FOR_EACH (parameter, parameters)
    if (!VERIFY_ARGUMENT_ATTR(scope, kernel, *parameter, AttrAddress) ||
        !VERIFY_ARGUMENT_ATTR(scope, kernel, *parameter, AttrFootprint) ||
        !VERIFY_ARGUMENT_ATTR(scope, kernel, *parameter, AttrShape) ||
        !VERIFY_ARGUMENT_ATTR(scope, kernel, *parameter, AttrStrides))
      return false;
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if ((kind == OpFor && !VERIFY_ATTR(scope, *op, AttrTrips)) ||
        (kind == OpCopy && !VERIFY_ATTR(scope, *op, AttrPromotion)) ||
        (kind == OpLaunchValue &&
         !verifyFormulas(scope, *op, "a launch value", getAttr(*op, "value"))))
      return false;
  }
  return true;
}

static bool verifyRaces(Arena *arena, MlirOperation kernel) {
  intptr_t count = formulaCount(getAttr(kernel, AttrRaces));
  if (!count)
    return true;
  Scope scope = {{arena}, 1u << FormulaGrid};
  if (!verifyInterface(&scope, kernel))
    return false;
  for (int axis = 0; axis < 3; axis++)
    for (const char *role = "wr"; *role; role++)
      mapSet(&scope.names, racerId(kernel, *role, axis)->name, &letVariable);
  for (intptr_t i = 0; i < count; i++)
    if (!raceAt(kernel, i).condition)
      return opError(kernel, "an entry of tile.races must be 'CONDITION if "
                             "WRITTEN.address == READ.address else 0'");
  return VERIFY_ATTR(&scope, kernel, AttrRaces);
}

// Names come into scope in the order in which the runtime evaluates them.
bool verifyKernelFormulas(Arena *arena, MlirOperation kernel) {
  Scope scope = {{arena}};
  if (!verifyInterface(&scope, kernel) ||
      !VERIFY_ATTR(&scope, kernel, AttrGrid))
    return false;
  scope.runtimeLeaves = 1u << FormulaMultiprocessors;
  if (!VERIFY_ATTR(&scope, kernel, AttrApplies))
    return false;
  scope.runtimeLeaves |= 1u << FormulaGrid;
  if (!verifySteps(&scope, kernel) || !VERIFY_ATTR(&scope, kernel, AttrCost) ||
      !VERIFY_ATTR(&scope, kernel, AttrBlocks) ||
      !VERIFY_ATTR(&scope, kernel, AttrSplitK) ||
      !VERIFY_ATTR(&scope, kernel, AttrWidth) ||
      !VERIFY_ATTR(&scope, kernel, AttrAdmitsNext) ||
      !VERIFY_ATTR(&scope, kernel, AttrClusterSides) ||
      !VERIFY_ATTR(&scope, kernel, AttrSpread))
    return false;
  scope.hasScratch = true;
  return verifyBodyFormulas(&scope, kernel) && verifyRaces(arena, kernel);
}
