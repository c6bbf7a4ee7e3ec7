// VerifyGraph.c: the rules for a graph and for the ops in it.
#include "Rules.h"

#include "tilec/Dialect/Graph.h"
#include "tilec/IR/Diagnostics.h"

#include <string.h>

typedef struct {
  Graph graph;
  Scope scope;
  Map kernels; // From each name to the kernel's Interface.
} Checker;

static bool hasTypeOf(MlirValue value, const Formal *formal) {
  MlirType type = typeOf(value);
  Passing kind = isView(type)      ? PassedView
                 : isPointer(type) ? PassedPointer
                                   : PassedScalar;
  return kind == formal->kind && shapeOf(type).rank == formal->rank &&
         mlirTypeEqual(
             elementType(type),
             elementIrType(mlirTypeGetContext(type), formal->element));
}

static bool verifySignature(const Checker *c) {
  MlirOperation graph = c->graph.op;
  Formals formals = c->graph.formals;
  if (mapGet(&c->kernels, interfaceName(graph)))
    return opError(graph, "a kernel is called '%s' too", interfaceName(graph));
  Values parameters = argumentsOf(c->graph.arena, blockOf(graph, 0));
  if (parameters.count != formals.count)
    return opError(graph, "the interface has %td parameters, but the block %td",
                   formals.count, parameters.count);
  for (intptr_t i = 0; i < formals.count; i++)
    if (!hasTypeOf(parameters.at[i], &formals.at[i]))
      return opError(graph, "the type of '%s' is not that of the interface",
                     formals.at[i].name);
  return true;
}

static bool verifyTemporary(MlirOperation op) {
  Formal formal = {PassedPointer};

  return (findElement(getStringAttr(op, "element"), &formal.element) &&
          hasTypeOf(resultOf(op), &formal)) ||
         opError(op,
                 "'%s' is not the language's name for the result's elements",
                 getStringAttr(op, "element"));
}

static bool verifyWindow(MlirOperation op) {
  MlirValue root = operandOf(op, 0);
  MlirType type = typeOf(resultOf(op));
  MlirAttribute strides = getAttr(op, "strides");
  int rank = shapeOf(type).rank;
  if (definingOp(root).ptr && !isTemporary(root))
    return opError(op, "a window is cut from a parameter or a temporary");
  if (!mlirTypeEqual(elementType(type), elementType(typeOf(root))))
    return opError(op, "a window has the element type of its root");
  if (!rank || rank > MaxViewRank || formulaCount(strides) != rank ||
      formulaCount(getAttr(op, "sizes")) != rank)
    return opError(op,
                   "a window has a size and a stride for each of 1 to %d axes",
                   MaxViewRank);
  return formulaIs(formulaAt(strides, rank - 1), 1) ||
         opError(op, "a window's last stride must be 1");
}

// Gives ElementCount if `root` is neither a parameter nor a temporary. That can
// happen, since MLIR checks dominance only after this verifier has run.
static Element elementOfRoot(const Checker *c, MlirValue root) {
  Element element = ElementCount;
  if (isTemporary(root))
    findElement(getStringAttr(definingOp(root), "element"), &element);
  else if (!definingOp(root).ptr)
    element = formalOfRoot(&c->graph, root)->element;
  return element;
}

static bool suits(const Checker *c, MlirValue value, const Formal *wanted) {
  MlirType type = typeOf(value);
  MlirOperation op = definingOp(value);
  bool isMemory = isView(type) || isPointer(type);
  if (wanted->kind == PassedScalar)
    return !isMemory && !isTile(type) && (!op.ptr || elementBits(type) == 64) &&
           (isInteger(type) || isFloatElement(wanted->element));
  if (!isMemory || (op.ptr && opKind(op) != OpWindow))
    return false;
  // A pointer takes any parameter whole, but only a window of one axis.
  int rank = shapeOf(type).rank;
  return elementOfRoot(c, op.ptr ? operandOf(op, 0) : value) ==
             wanted->element &&
         (wanted->rank ? rank == wanted->rank : !op.ptr || rank == 1);
}

static bool verifyCall(const Checker *c, MlirOperation op) {
  const char *name = getStringAttr(op, "callee");
  const Interface *callee = mapGet(&c->kernels, name);
  intptr_t count = mlirOperationGetNumOperands(op);
  if (!callee)
    return opError(op, "there is no kernel '%s'", name);
  if (callee->formals.count != count)
    return opError(op, "'%s' takes %td arguments, but is given %td", name,
                   callee->formals.count, count);
  for (intptr_t i = 0; i < count; i++)
    if (!suits(c, operandOf(op, i), &callee->formals.at[i]))
      return opError(op, "this argument does not suit %s's '%s'", name,
                     callee->formals.at[i].name);
  return true;
}

static bool verifyBlock(Checker *c, MlirBlock block, int depth);

static bool verifyLoop(Checker *c, MlirOperation op, int depth) {
  const char *counter = getStringAttr(op, "counter");
  if (formulaCount(getAttr(op, "range")) != 3)
    return opError(op, "a range has a start, a stop and a step");
  bool ok = declareCounter(&c->scope, op, counter) &&
            verifyBlock(c, blockOf(op, 0), depth + 1);
  mapSet(&c->scope.names, counter, NULL);
  return ok;
}

static bool verifyStep(Checker *c, MlirOperation op, int depth) {
  if (mlirOperationGetNumRegions(op) && depth == MaxStepDepth)
    return opError(op, "branches and loops nest at most %d deep", MaxStepDepth);
  for (intptr_t i = 0; i < mlirOperationGetNumAttributes(op); i++)
    if (!verifyFormulas(&c->scope, op, opName(op),
                        mlirOperationGetAttribute(op, i).attribute))
      return false;
  switch (opKind(op)) {
  case OpTemporary:
    return verifyTemporary(op);
  case OpWindow:
    return verifyWindow(op);
  case OpCall:
    return verifyCall(c, op);
  case OpRequire:
    return !strchr(getStringAttr(op, "message"), '\n') ||
           opError(op, "a message is one line");
  case OpGraphIf:
    return verifyBlock(c, blockOf(op, 0), depth + 1) &&
           verifyBlock(c, blockOf(op, 1), depth + 1);
  case OpGraphFor:
    return verifyLoop(c, op, depth);
  case OpLaunchValue:
  case OpConstant:
    return true;
  default:
    return opError(op, "a graph cannot hold '%s'", opName(op));
  }
}

static bool verifyBlock(Checker *c, MlirBlock block, int depth) {
  FOR_EACH_OP (op, block)
    if (!verifyStep(c, op, depth))
      return false;
  return true;
}

static Map listKernels(Arena *arena, MlirOperation module) {
  Map kernels = {arena};
  FOR_EACH_OP (op, blockOf(module, 0)) {
    const char *name = opKind(op) == OpFunc ? interfaceName(op) : NULL;
    if (!name || mapGet(&kernels, name))
      continue;
    Interface *interface = ARENA_NEW(arena, Interface);
    *interface = interfaceOf(arena, op);
    mapSet(&kernels, name, interface);
  }
  return kernels;
}

bool verifyGraph(MlirOperation graph) {
  Arena arena = {0};
  Checker c = {
      graphOf(&arena, graph), {{&arena}}, listKernels(&arena, parentOf(graph))};
  bool ok =
      verifyInterface(&c.scope, graph) && verifySignature(&c) &&
      (c.graph.temporaries.count <= MaxTemporaries ||
       opError(graph, "a graph has at most %d temporaries", MaxTemporaries));
  c.scope.runtimeLeaves = 1u << FormulaOverlaps;
  ok = ok && verifyBlock(&c, blockOf(graph, 0), 0);
  arenaFree(&arena);
  return ok;
}
