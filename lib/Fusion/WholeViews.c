#include "tilec/Fusion/WholeViews.h"

#include "CallSite.h"

// Adds to `whole` each root that the call takes whole and writes whole.
static void noteCall(const Graph *graph, MlirOperation kernel,
                     CallArguments arguments, Map *whole) {
  CallSite *site = analyzeCall(graph, kernel,
                               normalFormals(graph->arena, kernel), arguments);
  if (!site)
    return;
  FOR_EACH (touch, site->touches) {
    const Window *window = windowOf(site, touch);
    if (!touch->isWrite || isTemporary(window->root))
      continue;
    const Formal *formal = formalOfRoot(graph, window->root);
    Window all = wholeWindow(window->root, formal);
    if (sameWindow(window, &all) && isPartition(site, touch))
      mapSet(whole, formal, formal);
  }
}

// A kernel is taken for a graph that calls it with its own parameters.
static void noteKernel(const Graph *graph, Map *whole) {
  CallArguments own = {0};
  FOR_EACH (formal, graph->formals) {
    MlirValue value =
        mlirBlockGetArgument(blockOf(graph->op, 0), formal - graph->formals.at);
    CallArgument argument = {0};
    if (formal->kind != PassedScalar)
      argument.window = wholeWindow(value, formal);
    else if (isInteger(typeOf(value)))
      argument.integer = scalarFormula(value);
    else
      argument.parameter = value;
    VEC_PUSH(graph->arena, own, argument);
  }
  noteCall(graph, graph->op, own, whole);
}

static void noteGraph(const Graph *graph, MlirOperation module, Map *whole) {
  FOR_EACH_OP (op, blockOf(graph->op, 0)) {
    if (opKind(op) != OpCall)
      continue;
    KernelCall call = callOf(graph, op);
    noteCall(graph, findKernel(module, call.callee), call.arguments, whole);
  }
}

void listWholeViews(Arena *arena, MlirOperation module, Text *lines) {
  FOR_EACH_OP (op, blockOf(module, 0))
    if (opKind(op) == OpFunc)
      findBlocks(arena, op);
  FOR_EACH_OP (op, blockOf(module, 0)) {
    if (!interfaceName(op) || isPrivate(op))
      continue;
    Graph graph = {arena, op, normalFormals(arena, op)};
    Map whole = {arena};
    if (opKind(op) == OpGraph) {
      graph = graphOf(arena, op);
      noteGraph(&graph, module, &whole);
    } else {
      noteKernel(&graph, &whole);
    }
    FOR_EACH (formal, graph.formals)
      if (mapGet(&whole, formal))
        textFormat(lines, "%s %s whole\n", interfaceName(op), formal->name);
  }
}
