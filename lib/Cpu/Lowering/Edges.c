#include "Edges.h"

#include "tilec/Dialect/Combiner.h"
#include "tilec/Transforms/Invariance.h"

static MlirOperation ownerOf(MlirValue value) {
  return definingOp(value).ptr
             ? definingOp(value)
             : mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
}

static void hoistScalars(Arena *arena, MlirOperation kernel) {
  Ops ops = nestedOps(arena, kernel);
  Map places = {arena}; // How many ops that stay put come before each op.
  intptr_t count = 0;
  FOR_EACH (op, ops) {
    bool staysPut = mlirOperationGetNumResults(*op) != 1 ||
                    mlirOperationGetNumRegions(*op) || !isEffectFree(*op) ||
                    isTile(typeOf(resultOf(*op)));
    Values operands = operandsOf(arena, *op);
    FOR_EACH (operand, operands)
      staysPut |= isTile(typeOf(*operand));
    if (staysPut) {
      mapSet(&places, op->ptr, (void *)++count);
      continue;
    }
    // The ops with one place are in a run, which this one joins at its end.
    MlirBlock block = mlirOperationGetBlock(*op);
    MlirOperation latest = NO_OP;
    intptr_t place = 0;
    FOR_EACH (operand, operands) {
      MlirOperation source = definingOp(*operand);
      if (source.ptr && mlirBlockEqual(mlirOperationGetBlock(source), block) &&
          (intptr_t)mapGet(&places, source.ptr) >= place) {
        latest = source;
        place = (intptr_t)mapGet(&places, source.ptr);
      }
    }
    MlirOperation next = latest.ptr ? nextOp(latest) : firstOp(block);
    while (!sameOp(next, *op) && (intptr_t)mapGet(&places, next.ptr) == place)
      next = nextOp(next);
    if (!sameOp(next, *op))
      mlirOperationMoveBefore(*op, next);
    mapSet(&places, op->ptr, (void *)place);
  }
}

bool isSum(MlirOperation op) {
  return opKind(op) == OpReduce &&
         (combinerOf(op) == OpAddF || combinerOf(op) == OpAddI);
}

Map prepareEdges(Arena *arena, MlirOperation kernel) {
  Map counts = {arena};
  Ops ops = nestedOps(arena, kernel);
  // Variants may find different counts, and a zero term can change a -0.
  FOR_EACH (op, ops)
    if (isSum(*op) && !isBatchInvariant(kernel))
      mapSet(&counts, op->ptr, buildTermCount(*op).ptr);
  hoistScalars(arena, kernel);
  return counts;
}

Regrouping regroupingOf(MlirOperation reshape, int axis) {
  Shape from = valueShape(operandOf(reshape, 0)),
        to = valueShape(resultOf(reshape));
  int64_t span = 1, unit = 1;
  for (int i = axis; i < to.rank; i++)
    span *= to.dim[i];
  for (int i = from.rank - 1; i >= 0 && to.dim[axis] > 1; unit *= from.dim[i--])
    if (unit * from.dim[i] == span)
      return (Regrouping){i, span / to.dim[axis], unit};
  return (Regrouping){-1};
}

Edge edgeOfAccess(const Access *access, int axis) {
  for (int i = 0; i < access->rank && isView(typeOf(access->memory)); i++)
    if (access->step[i] == axis && !isTile(typeOf(access->index[i])))
      return (Edge){access->memory, access->index[i], i, .per = 1, .times = 1};
  return (Edge){0};
}

Edge edgeOfTile(const Map *edges, MlirValue tile, int axis) {
  const Edge *known = mapGet(edges, tile.ptr);
  return known ? known[axis] : (Edge){0};
}

typedef struct {
  const Timeline *timeline;
  const Map *counts;
  Map edges; // A tile with no entry has no use yet.
  bool hasChanged;
} Search;

static bool sameEdge(Edge a, Edge b) {
  if (a.per != b.per || a.times != b.times || !sameValue(a.count, b.count))
    return false;
  if (!a.view.ptr || !b.view.ptr || !sameValue(a.index, b.index))
    return !a.view.ptr && !b.view.ptr;
  return isViewParameter(a.view) && isViewParameter(b.view)
             ? sizeFormula(a.view, a.axis) == sizeFormula(b.view, b.axis)
             : sameValue(a.view, b.view) && a.axis == b.axis;
}

static bool dominates(const Search *search, MlirValue value, MlirOperation op) {
  if (!value.ptr)
    return true;
  MlirOperation owner = ownerOf(value);
  MlirBlock block = definingOp(value).ptr ? mlirOperationGetBlock(owner)
                                          : mlirBlockArgumentGetOwner(value);
  while (op.ptr && !mlirBlockEqual(mlirOperationGetBlock(op), block))
    op = parentOf(op);
  return op.ptr &&
         startOf(search->timeline, owner) < startOf(search->timeline, op);
}

// Adds a use of the tile that needs it up to these edges, or all of it if null.
static void need(Search *search, MlirValue tile, const Edge *wanted) {
  int rank = isTile(typeOf(tile)) ? valueShape(tile).rank : 0;
  Edge *edges = mapGet(&search->edges, tile.ptr);
  bool isFirst = !edges;
  if (isFirst && rank) {
    edges = ARENA_ARRAY(search->edges.arena, Edge, rank);
    mapSet(&search->edges, tile.ptr, edges);
    search->hasChanged = true;
  }
  for (int axis = 0; axis < rank; axis++) {
    Edge edge = wanted ? wanted[axis] : (Edge){0};
    if (isFirst && isEdge(edge) && valueShape(tile).dim[axis] != 1 &&
        dominates(search, edge.view, ownerOf(tile)) &&
        dominates(search, edge.index, ownerOf(tile)) &&
        dominates(search, edge.count, ownerOf(tile))) {
      edges[axis] = edge;
    } else if (isEdge(edges[axis]) && !sameEdge(edges[axis], edge)) {
      edges[axis] = (Edge){0};
      search->hasChanged = true;
    }
  }
}

// A loop's operand, argument, yielded value and result are one buffer.
static void visitLoop(Search *search, MlirOperation loop) {
  MlirBlock body = blockOf(loop, 0);
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++) {
    MlirValue carried = mlirBlockGetArgument(body, i + 1);
    const Edge *after =
        mapGet(&search->edges, mlirOperationGetResult(loop, i).ptr);
    if (after)
      need(search, carried, after);
    const Edge *edges = mapGet(&search->edges, carried.ptr);
    if (edges) {
      need(search, operandOf(loop, 3 + i), edges);
      need(search, operandOf(mlirBlockGetTerminator(body), i), edges);
    }
  }
}

static void passThroughRegrouping(MlirOperation reshape, const Edge *result,
                                  Edge *edges) {
  for (int axis = 0; axis < valueShape(resultOf(reshape)).rank; axis++) {
    Regrouping group = regroupingOf(reshape, axis);
    Edge edge = result[axis];
    if (!isEdge(edge) || group.sourceAxis < 0)
      continue;
    int64_t elements = edge.times * group.unit;
    if (elements % group.sourceUnit == 0) {
      edge.times = elements / group.sourceUnit;
    } else if (group.sourceUnit % elements == 0) {
      edge.per *= group.sourceUnit / elements;
      edge.times = 1;
    } else {
      continue;
    }
    edges[group.sourceAxis] = edge;
  }
}

// Sets the edges of the op's operand from those of its result, where it can.
static void passBack(MlirOperation op, intptr_t operand, const Edge *result,
                     Edge *edges) {
  OpKind kind = opKind(op);
  int rank = valueShape(operandOf(op, operand)).rank, axes[MaxRank];
  if (isRegrouping(op)) {
    passThroughRegrouping(op, result, edges);
    return;
  }
  int reduced = getIntAttr(op, "axis", 0);
  if (isShapeOp(kind))
    traceAxes(op, axes);
  else if (kind == OpReduce || kind == OpDot || kind == OpLoad ||
           worksOnElements(op))
    for (int axis = 0; axis < rank; axis++)
      axes[axis] = kind == OpReduce && axis >= reduced
                       ? (axis == reduced ? -1 : axis - 1)
                   : kind == OpDot && operand == 1 - axis ? -1
                                                          : axis;
  else
    return;
  for (int axis = 0; axis < rank; axis++)
    edges[axis] = axes[axis] < 0 ? (Edge){0} : result[axes[axis]];
}

static void visit(Search *search, MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind == OpFor || (kind == OpYield && opKind(parentOf(op)) == OpFor)) {
    visitLoop(search, kind == OpFor ? op : parentOf(op));
    return;
  }
  bool givesTile =
      mlirOperationGetNumResults(op) == 1 && isTile(typeOf(resultOf(op)));
  const Edge *result =
      givesTile ? mapGet(&search->edges, resultOf(op).ptr) : NULL;
  if (givesTile && !result && (isEffectFree(op) || kind == OpLoad))
    return;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue operand = operandOf(op, i);
    if (!isTile(typeOf(operand)))
      continue;
    Edge edges[MaxRank] = {0};
    if (kind == OpStore) {
      Access access = accessOf(op);
      for (int axis = 0; axis < valueShape(operand).rank; axis++)
        edges[axis] = edgeOfAccess(&access, axis);
    } else if (result) {
      passBack(op, i, result, edges);
    }
    MlirValue count = {mapGet(search->counts, op.ptr)};
    if (count.ptr)
      edges[getIntAttr(op, "axis", 0)] =
          (Edge){.count = count, .per = 1, .times = 1};
    need(search, operand, edges);
  }
}

// A tile that only goes round a loop has no use, and is computed in full.
static void needUnused(Search *search, Values tiles) {
  FOR_EACH (tile, tiles)
    if (!mapGet(&search->edges, tile->ptr))
      need(search, *tile, NULL);
}

Map findEdges(const Timeline *timeline, MlirOperation kernel,
              const Map *counts) {
  Arena *arena = timeline->arena;
  Search search = {timeline, counts, {arena}};
  Ops ops = nestedOps(arena, kernel);
  do {
    search.hasChanged = false;
    for (intptr_t i = ops.count - 1; i >= 0; i--)
      visit(&search, ops.at[i]);
    FOR_EACH (op, ops)
      if (!search.hasChanged && opKind(*op) == OpFor)
        needUnused(&search, argumentsOf(arena, blockOf(*op, 0)));
  } while (search.hasChanged);
  return search.edges;
}
