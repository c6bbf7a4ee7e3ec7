#include "tilec/Dialect/Description.h"

#include "tilec/Dialect/Graph.h"
#include "tilec/Dialect/InPlace.h"
#include "tilec/Dialect/Multicast.h"

#include <inttypes.h>
#include <string.h>

static void printAfter(Text *text, const char *before, Formula formula) {
  textFormat(text, "%s", before);
  printFormula(text, formula);
}

static void printLine(Text *text, const char *start, Formula formula) {
  printAfter(text, start, formula);
  textFormat(text, "\n");
}

static void printList(Text *text, const char *before, const Formula *formulas,
                      intptr_t count) {
  textFormat(text, "%s[", before);
  printFormulas(text, formulas, count);
  textFormat(text, "]");
}

// `sizes` may be null, for one of each.
static void printTriple(Text *text, const char *keyword, MlirAttribute sizes) {
  textFormat(text, "%s ", keyword);
  if (!sizes.ptr)
    textFormat(text, "1");
  for (int axis = 0; axis < formulaCount(sizes); axis++)
    printAfter(text, axis ? ", " : "", formulaAt(sizes, axis));
  textFormat(text, "\n");
}

//===--- Interfaces -------------------------------------------------------===//

static void printDefault(Text *text, const Formal *scalar) {
  textFormat(text, " = ");
  if (isFloatElement(scalar->element))
    textFloat(text, mlirFloatAttrGetValueDouble(scalar->initial));
  else if (isSignedElement(scalar->element))
    textFormat(text, "%" PRId64, attrInt(scalar->initial, 0));
  else
    textFormat(text, "%" PRIu64, (uint64_t)attrInt(scalar->initial, 0));
}

static void printInterface(Text *text, MlirOperation op) {
  static const char *const keywords[] = {[PassedView] = "view",
                                         [PassedPointer] = "pointer",
                                         [PassedScalar] = "scalar"};
  Arena arena = {0};
  Interface interface = interfaceOf(&arena, op);
  if (interface.name)
    textFormat(text, "kernel %s\n", interface.name);
  FOR_EACH (formal, interface.formals) {
    textFormat(text, "%s %s %s", keywords[formal->kind], formal->name,
               elementName(formal->element));
    if (formal->kind != PassedScalar)
      textFormat(text, " %s", accessName(formal));
    if (formal->rank)
      printList(text, " ", formal->size, formal->rank);
    if (formal->initial.ptr)
      printDefault(text, formal);
    textFormat(text, "\n");
  }
  FOR_EACH (assertion, interface.assertions)
    printLine(text, "assert ", *assertion);
  arenaFree(&arena);
}

//===--- Variants ---------------------------------------------------------===//

static void printVariantStart(Text *text, MlirOperation kernel) {
  const char *variant = getStringAttr(kernel, AttrVariant);
  textFormat(text, "variant %s\n", variant ? variant : "only");
  MlirAttribute conditions = getAttr(kernel, AttrApplies);
  for (intptr_t i = 0; i < formulaCount(conditions); i++)
    printLine(text, "guard ", formulaAt(conditions, i));
  printTriple(text, "grid", getAttr(kernel, AttrGrid));
}

// The runtime knows only costs, so a priority becomes a term that outweighs any
// estimate of time.
static Formula weighedCost(MlirOperation kernel) {
  enum { LongestEstimateBits = 44 };
  Formula cost = getFormulaAttr(kernel, AttrCost);
  int64_t priority = getIntAttr(kernel, AttrPriority, 0);
  return priority ? minus(cost, shiftedLeft(launchNumber(kernel, priority),
                                            LongestEstimateBits))
                  : cost;
}

static void printMemoryUse(Text *text, MlirOperation kernel) {
  InPlaceRace race;
  for (intptr_t i = 0; (race = raceAt(kernel, i)).condition; i++) {
    textFormat(text, "race %s %s", race.written, race.read);
    printLine(text, " if ", race.condition);
  }
  if (hasAttr(kernel, AttrAnywhere))
    textFormat(text, "anywhere %s\n", getStringAttr(kernel, AttrAnywhere));
}

// The launches of a variant share steps. `printed` has the last one's.
static void printSteps(Text *text, MlirOperation kernel,
                       MlirAttribute printed) {
  MlirAttribute steps = getAttr(kernel, AttrLaunch);
  for (intptr_t i = 0; i < arrayLength(steps); i++) {
    MlirAttribute entry = mlirArrayAttrGetElement(steps, i);
    LaunchStep step = readLaunchStep(entry);
    bool isLet = step.kind == RecordLet;
    if (arrayHolds(printed, entry))
      continue;
    if (step.variable)
      printAfter(text, isLet ? "let " : "scratch ", step.variable);
    printAfter(text,
               !step.variable ? "guard "
               : isLet        ? " = "
                              : " bytes ",
               step.value);
    textFormat(text, step.kind == RecordZeroed ? " zeroed\n" : "\n");
  }
  printMemoryUse(text, kernel);
  if (hasAttr(kernel, AttrCost))
    printLine(text, "cost ", weighedCost(kernel));
}

//===--- Launches ---------------------------------------------------------===//

bool sameLaunchArgument(const LaunchArgument *a, const LaunchArgument *b) {
  const TensorMap *x = &a->map, *y = &b->map;
  return a->kind == b->kind && a->value == b->value &&
         x->address == y->address && x->elementBytes == y->elementBytes &&
         x->swizzle == y->swizzle && x->promotion == y->promotion &&
         !x->floatType == !y->floatType &&
         (!x->floatType || !strcmp(x->floatType, y->floatType)) &&
         !memcmp(x->size, y->size, sizeof x->size) &&
         !memcmp(x->stride, y->stride, sizeof x->stride) &&
         !memcmp(x->box, y->box, sizeof x->box);
}

static void printLaunchArgument(Text *text, const LaunchArgument *argument) {
  static const char *const starts[] = {[ArgumentI32] = "arg i32 ",
                                       [ArgumentI64] = "arg i64 ",
                                       [ArgumentScalar] = "arg scalar "};
  if (argument->kind != ArgumentTensorMap) {
    printLine(text, starts[argument->kind], argument->value);
    return;
  }
  const TensorMap *map = &argument->map;
  if (map->floatType)
    textFormat(text, "arg tensormap %s", map->floatType);
  else
    textFormat(text, "arg tensormap %d", map->elementBytes);
  printAfter(text, " address ", map->address);
  printList(text, " sizes ", map->size, map->rank);
  printList(text, " strides ", map->stride + 1, map->rank - 1);
  printList(text, " box ", map->box, map->rank);
  textFormat(text, " swizzle %d", map->swizzle);
  if (map->promotion)
    printAfter(text, " promotion ", map->promotion);
  textFormat(text, "\n");
}

static void printGpuShape(Text *text, const Launch *launch) {
  MlirOperation kernel = launch->kernel;
  printTriple(text, "blocks", getAttr(kernel, AttrBlocks));
  textFormat(text, "threads %d\nshared %" PRId64 "\n", launch->threads,
             getIntAttr(kernel, AttrShared, 0));
  if (hasAttr(kernel, AttrSplitK))
    printLine(text, "cluster ", getFormulaAttr(kernel, AttrSplitK));
  else if (hasAttr(kernel, AttrClusterSides))
    printLine(text, "cluster ", clusterBlocks(kernel));
  else if (clusterOf(kernel) > 1)
    textFormat(text, "cluster %d\n", clusterOf(kernel));
  else if (hasAttr(kernel, AttrSpread))
    printLine(text, "cluster ", getFormulaAttr(kernel, AttrSpread));
  if (launch->isDependent)
    textFormat(text, "early\n");
}

static void printCpuShape(Text *text, const Launch *launch) {
  MlirOperation kernel = launch->kernel;
  printLine(text, "blocks ", gridPrograms(kernel));
  textFormat(text, "workspace %" PRId64 "\n", launch->workspaceBytes);
  if (hasAttr(kernel, AttrWork))
    printLine(text, "work ", getFormulaAttr(kernel, AttrWork));
}

static void printLaunch(Text *text, const Launch *launch) {
  MlirOperation kernel = launch->kernel;
  textFormat(text, "launch %s\n", getStringAttr(kernel, "sym_name"));
  if (cpuOf(kernel))
    printCpuShape(text, launch);
  else
    printGpuShape(text, launch);
  FOR_EACH (argument, launch->arguments)
    printLaunchArgument(text, argument);
}

static bool shareKernel(MlirOperation a, MlirOperation b) {
  return interfaceAttrOf(a).ptr &&
         interfaceAttrOf(a).ptr == interfaceAttrOf(b).ptr;
}

// A variant's launches come after the steps of all of them. Returns the first
// launch of the next variant.
static const Launch *printVariant(Text *text, const Launch *first,
                                  const Launch *end) {
  printVariantStart(text, first->kernel);
  printSteps(text, first->kernel, mlirAttributeGetNull());
  const Launch *next = first + 1;
  for (; next < end && nextLaunch(next[-1].kernel).ptr; next++)
    printSteps(text, next->kernel, getAttr(next[-1].kernel, AttrLaunch));
  for (; first < next; first++)
    printLaunch(text, first);
  return next;
}

//===--- Graphs -----------------------------------------------------------===//

static void printCallArgument(Text *text, const Graph *graph, MlirValue operand,
                              const CallArgument *argument) {

  const Window *window = &argument->window;
  if (mlirValueIsABlockArgument(operand)) {
    textFormat(text, "%s", formalOfRoot(graph, operand)->name);
  } else if (argument->integer) {
    printFormula(text, argument->integer);
  } else if (argument->real.ptr) {
    textFormat(text, "float(");
    textFloat(text, mlirFloatAttrGetValueDouble(argument->real));
    textFormat(text, ")");
  } else {
    printList(text, rootName(graph, window->root), window->size, window->rank);
    printList(text, " strides ", window->stride, window->rank);
    if (!formulaIs(window->offset, 0))
      printAfter(text, " at ", window->offset);
  }
}

static void printCall(Text *text, const Graph *graph, MlirOperation op) {
  KernelCall call = callOf(graph, op);
  textFormat(text, "call %s(", call.callee);
  for (intptr_t i = 0; i < call.arguments.count; i++) {
    textFormat(text, "%s", i ? ", " : "");
    printCallArgument(text, graph, operandOf(op, i), &call.arguments.at[i]);
  }
  textFormat(text, ")\n");
}

static void printTemporary(Text *text, const Graph *graph, MlirOperation op) {
  textFormat(text, "temporary %s%s %s", hasAttr(op, "zeroed") ? "zeroed " : "",
             rootName(graph, resultOf(op)), getStringAttr(op, "element"));
  printLine(text, " ", getFormulaAttr(op, "count"));
}

static void printGraphSteps(Text *text, const Graph *graph, MlirBlock block) {
  FOR_EACH_OP (op, block)
    if (opKind(op) == OpTemporary)
      printTemporary(text, graph, op);
  FOR_EACH_OP (op, block) {
    if (opKind(op) == OpCall) {
      printCall(text, graph, op);
    } else if (opKind(op) == OpRequire) {
      printAfter(text, "require ", getFormulaAttr(op, "condition"));
      textFormat(text, ": %s\n", getStringAttr(op, "message"));
    } else if (opKind(op) == OpGraphIf) {
      printLine(text, "if ", getFormulaAttr(op, "condition"));
      printGraphSteps(text, graph, blockOf(op, 0));
      if (firstOp(blockOf(op, 1)).ptr)
        textFormat(text, "else\n");
      printGraphSteps(text, graph, blockOf(op, 1));
      textFormat(text, "end\n");
    } else if (opKind(op) == OpGraphFor) {
      textFormat(text, "for %s in range(", getStringAttr(op, "counter"));
      printFormulas(text, formulasIn(graph->arena, getAttr(op, "range")).at, 3);
      textFormat(text, ")\n");
      printGraphSteps(text, graph, blockOf(op, 0));
      textFormat(text, "end\n");
    }
  }
}

static void printGraph(Text *text, MlirOperation op) {
  Arena arena = {0};
  Graph graph = graphOf(&arena, op);
  printInterface(text, op);
  textFormat(text, "graph\n");
  printGraphSteps(text, &graph, blockOf(op, 0));
  textFormat(text, "end\n");
  arenaFree(&arena);
}

// Prints what follows the kernels in a description: which are private, and the
// graphs.
static void printGraphs(Text *text, MlirOperation module) {
  const char *previous = NULL;
  FOR_EACH_OP (op, blockOf(module, 0)) {
    const char *name = interfaceName(op);
    if (name && name != previous && isPrivate(op))
      textFormat(text, "private %s\n", previous = name);
  }
  FOR_EACH_OP (op, blockOf(module, 0))
    if (opKind(op) == OpGraph)
      printGraph(text, op);
}

//===--- Whole descriptions -----------------------------------------------===//

static void describeModule(Text *text, MlirOperation module,
                           Launches launches) {
  textFormat(text, DESCRIPTION_HEADER);
  textFormat(text, "target %s\n", targetNameOf(module));
  const Launch *end = launches.at + launches.count;
  for (const Launch *at = launches.at; at < end;
       at = printVariant(text, at, end))
    if (at == launches.at || !shareKernel(at->kernel, at[-1].kernel))
      printInterface(text, at->kernel);
  printGraphs(text, module);
}

void replaceByDescription(MlirOperation module, Launches launches) {
  MlirContext context = mlirOperationGetContext(module);
  Arena arena = {0};
  Text description = {0};
  describeModule(&description, module, launches);
  VEC(MlirAttribute) lines = {0};
  for (const char *line = textString(&description); *line;) {
    size_t length = strcspn(line, "\n");
    VEC_PUSH(&arena, lines,
             mlirStringAttrGet(context, (MlirStringRef){line, length}));
    line += length + 1;
  }
  setAttr(module, AttrDescription,
          mlirArrayAttrGet(context, lines.count, lines.at));
  textFree(&description);
  arenaFree(&arena);
  FOR_EACH_OP (op, blockOf(module, 0))
    if (opKind(op) == OpFunc || opKind(op) == OpGraph)
      mlirOperationDestroy(op);
}

Ops describeInterfaces(Arena *arena, Text *text, MlirOperation module) {
  Ops exported = {0};
  textFormat(text, DESCRIPTION_HEADER);
  FOR_EACH_OP (op, blockOf(module, 0)) {
    if (!interfaceName(op) || !hasAttr(op, AttrGrid))
      continue;
    printInterface(text, op);
    printTriple(text, "grid", getAttr(op, AttrGrid));
    printMemoryUse(text, op);
    if (!isPrivate(op))
      VEC_PUSH(arena, exported, op);
  }
  FOR_EACH_OP (op, blockOf(module, 0))
    if (opKind(op) == OpGraph)
      VEC_PUSH(arena, exported, op);
  printGraphs(text, module);
  return exported;
}

void describeCosts(Text *text, Ops variants) {
  textFormat(text, DESCRIPTION_HEADER);
  printInterface(text, variants.at[0]);
  FOR_EACH (variant, variants) {
    Launch launch = {*variant, .threads = 1};
    printVariant(text, &launch, &launch + 1);
  }
}
