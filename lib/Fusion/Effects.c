#include "Effects.h"

#include "tilec/Analysis/Memory.h"

bool hasRoot(Roots roots, MlirValue root) {
  FOR_EACH (other, roots)
    if (sameValue(*other, root))
      return true;
  return false;
}

bool shareRoot(Roots a, Roots b) {
  FOR_EACH (root, a)
    if (hasRoot(b, *root))
      return true;
  return false;
}

Roots joinRoots(Arena *arena, Roots a, Roots b) {
  // With no spare room, the first push copies the list.
  a.capacity = 0;
  FOR_EACH (root, b)
    if (!hasRoot(a, *root))
      VEC_PUSH(arena, a, *root);
  return a;
}

Effects joinEffects(Arena *arena, Effects a, Effects b) {
  return (Effects){joinRoots(arena, a.reads, b.reads),
                   joinRoots(arena, a.writes, b.writes)};
}

Effects effectsOfCall(Arena *arena, Formals callee, CallArguments arguments) {
  Effects effects = {0};
  for (intptr_t i = 0; i < callee.count; i++) {
    Roots root = VALUES(arguments.at[i].window.root);
    if (callee.at[i].isRead)
      effects.reads = joinRoots(arena, effects.reads, root);
    if (callee.at[i].isWritten)
      effects.writes = joinRoots(arena, effects.writes, root);
  }
  return effects;
}

// Whether the op may tell another kernel that earlier calls are done. An atomic
// with the default order that updates a tile or a float only accumulates, and
// is no signal.
static bool signals(MlirOperation op) {
  return releases(op) &&
         (hasAttr(op, "order") || mlirTypeIsAInteger(typeOf(resultOf(op))));
}

bool reachesAnything(Arena *arena, MlirOperation kernel) {
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    if (opKind(*op) == OpPointer || opKind(*op) == OpVolatileAsm ||
        bringsInWrites(*op) || signals(*op))
      return true;
  return false;
}

Effects everyEffect(const Graph *graph) {
  MlirBlock body = blockOf(graph->op, 0);
  Roots all = {0};
  for (intptr_t i = 0; i < graph->formals.count; i++)
    if (graph->formals.at[i].kind != PassedScalar)
      VEC_PUSH(graph->arena, all, mlirBlockGetArgument(body, i));
  appendValues(graph->arena, &all, graph->temporaries);
  return (Effects){all, all};
}

//===--- Aliasing ---------------------------------------------------------===//

static int bytesOf(Element element) { return (elementWidth(element) + 7) / 8; }

bool rootsMayMeet(const Graph *graph, MlirValue a, MlirValue b) {
  const Formal *x = formalOfRoot(graph, a), *y = formalOfRoot(graph, b);
  if (!x || !y)
    return sameValue(a, b);
  if (!x->rank || !y->rank)
    return true;
  bool mayMatch =
      x->rank == y->rank && bytesOf(x->element) == bytesOf(y->element);
  for (int axis = 0; mayMatch && axis < x->rank; axis++) {
    int64_t m, n;
    mayMatch = !formulaNumber(x->size[axis], &m) ||
               !formulaNumber(y->size[axis], &n) || m == n;
  }
  return mayMatch;
}

static bool anyMayMeet(const Graph *graph, Roots a, Roots b) {
  FOR_EACH (x, a)
    FOR_EACH (y, b)
      if (rootsMayMeet(graph, *x, *y))
        return true;
  return false;
}

bool mayConflict(const Graph *graph, Effects a, Effects b) {
  return anyMayMeet(graph, a.writes, b.reads) ||
         anyMayMeet(graph, a.writes, b.writes) ||
         anyMayMeet(graph, a.reads, b.writes);
}

static Formula apartCondition(const Graph *graph, MlirValue a, MlirValue b) {
  if (!rootsMayMeet(graph, a, b))
    return launchNumber(graph->op, 1);
  const Formal *x = formalOfRoot(graph, a), *y = formalOfRoot(graph, b);
  if (sameValue(a, b) || !x->rank || !y->rank)
    return launchNumber(graph->op, 0);
  // In the interface's order, so that each pair has one condition.
  MlirContext context = mlirValueGetContext(a);
  return differs(
      leafFormula(context, FormulaAddress, (x < y ? x : y)->name, 0),
      leafFormula(context, FormulaAddress, (x < y ? y : x)->name, 0));
}

Formula areApart(const Graph *graph, Roots a, Roots b) {
  Formula condition = launchNumber(graph->op, 1);
  FOR_EACH (x, a)
    FOR_EACH (y, b)
      condition = both(condition, apartCondition(graph, *x, *y));
  return condition;
}

Formula areIndependent(const Graph *graph, Effects a, Effects b) {
  return both(areApart(graph, a.writes, b.writes),
              both(areApart(graph, a.writes, b.reads),
                   areApart(graph, a.reads, b.writes)));
}

bool mayOverlapInPart(const Graph *graph) {
  int views = 0, highestWritten = 0;
  FOR_EACH (formal, graph->formals) {
    views += formal->kind == PassedView;
    if (formal->isWritten && formal->rank > highestWritten)
      highestWritten = formal->rank;
  }
  // The rows of one view may overlap each other.
  return highestWritten > 1 || (highestWritten && views > 1);
}
