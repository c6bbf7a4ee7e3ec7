#include "tilec/Analysis/Demand.h"

#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/Kernel.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

enum { MaxMaskDepth = 12 };

static Shape intersect(Shape a, Shape b) {
  for (int axis = 0; axis < a.rank; axis++)
    a.dim[axis] = minInt(a.dim[axis], b.dim[axis]);
  return a;
}

static bool findBoxWithin(MlirValue mask, Shape *box, int depth);

// Through a broadcast, or a reshape that only adds or drops axes of size 1.
static bool findSpreadBox(MlirOperation op, Shape *box, int depth) {
  Shape from = valueShape(operandOf(op, 0)), to = *box, inner;
  if (!findBoxWithin(operandOf(op, 0), &inner, depth))
    return false;
  Shape spread = to;
  for (int i = 0, axis = 0; i < from.rank;
       i++, axis += opKind(op) == OpBroadcast) {
    if (from.dim[i] == 1)
      continue;
    while (opKind(op) == OpReshape && axis < to.rank && to.dim[axis] == 1)
      axis++;
    if (axis == to.rank || to.dim[axis] != from.dim[i])
      return false;
    spread.dim[axis] = inner.dim[i];
    axis += opKind(op) == OpReshape;
  }
  *box = spread;
  return true;
}

static bool findBoxWithin(MlirValue mask, Shape *box, int depth) {
  *box = valueShape(mask);
  MlirOperation op = definingOp(mask);
  int64_t limit;
  switch (depth++ < MaxMaskDepth ? opKind(op) : OpOther) {
  case OpCmpI:
    if (getIntAttr(op, "predicate", 0) != CmpSlt ||
        definingKind(operandOf(op, 0)) != OpArange ||
        elementBits(typeOf(operandOf(op, 0))) < 32 ||
        !constantInt(operandOf(op, 1), &limit) || limit < 1)
      return false;
    box->dim[0] = minInt(box->dim[0], limit);
    return true;
  case OpAndI: {
    Shape other;
    bool isExact = findBoxWithin(operandOf(op, 0), box, depth);
    isExact &= findBoxWithin(operandOf(op, 1), &other, depth);
    *box = intersect(*box, other);
    return isExact;
  }
  case OpBroadcast:
  case OpReshape:
    return findSpreadBox(op, box, depth);
  default:
    return false;
  }
}

bool findBox(MlirValue mask, Shape *box) { return findBoxWithin(mask, box, 0); }

// Whether every element is +0 or -0.
static bool isZeroSplat(MlirValue tile) {
  MlirOperation constant =
      definingKind(tile) == OpSplat ? definingOp(withoutSplat(tile)) : NO_OP;
  return isZero(tile) ||
         (opKind(constant) == OpConstant && isFloat(typeOf(tile)) &&
          mlirFloatAttrGetValueDouble(getAttr(constant, "value")) == 0);
}

// Nothing lies past the edge of a view whose size is a constant.
static Shape withinView(const Access *access, Shape box) {
  Shape view = valueShape(access->memory);
  for (int i = 0; i < view.rank; i++)
    if (access->step[i] >= 0 && view.dim[i] > 0 && isZero(access->index[i]))
      box.dim[access->step[i]] = minInt(box.dim[access->step[i]], view.dim[i]);
  return box;
}

static Shape nonzeroBox(MlirValue tile) {
  MlirOperation op = definingOp(tile);
  Shape box = valueShape(tile);
  if (opKind(op) == OpCast)
    return nonzeroBox(operandOf(op, 0));
  if (opKind(op) == OpSelect && isTile(typeOf(operandOf(op, 0))) &&
      isZeroSplat(operandOf(op, 2)))
    findBox(operandOf(op, 0), &box);
  if (opKind(op) == OpLoad) {
    Access access = accessOf(op);
    if (access.other.ptr && !isZeroSplat(access.other))
      return box;
    if (access.mask.ptr)
      findBox(access.mask, &box);
    return withinView(&access, box);
  }
  return box;
}

int64_t liveDepth(MlirOperation dot) {
  Matmul matmul = matmulOf(dot);
  if (planOf(dot).unit == UnitFma || hasAttr(dot, AttrLive))
    return liveMatmul(dot).k;
  return roundUp(maxInt(nonzeroBox(operandOf(dot, 0)).dim[1],
                        nonzeroBox(operandOf(dot, 1)).dim[0]),
                 instructionDepth(matmul));
}

Edge edgeOf(const Access *access, int axis) {
  for (int i = 0; i < access->rank && isViewParameter(access->memory); i++)
    if (access->step[i] == axis && !isTile(typeOf(access->index[i])))
      return (Edge){access->index[i], sizeFormula(access->memory, i)};
  if (definingKind(access->memory) != OpMakeView)
    return (Edge){0};
  MadeView view = madeViewOf(definingOp(access->memory));
  int64_t size;
  for (int i = 0; i < access->rank; i++)
    if (access->step[i] == axis && !isTile(typeOf(access->index[i])) &&
        !(isZero(access->index[i]) && constantInt(view.size[i], &size)))
      return (Edge){access->index[i], .limit = view.size[i]};
  return (Edge){0};
}

bool sameEdge(Edge a, Edge b) {
  return a.index.ptr && sameValue(a.index, b.index) &&
         sameValue(a.limit, b.limit) && a.size == b.size;
}

Demand demandOf(const Map *demands, MlirValue tile) {
  const Demand *demand = mapGet(demands, tile.ptr);
  return demand ? *demand : (Demand){valueShape(tile)};
}

// Demands only grow, so the kernel is swept backwards until none does.
typedef struct {
  Map demands;
  bool changed;
  const Map *writes;
} Sweep;

static void require(Sweep *sweep, MlirValue value, Demand wanted) {
  if (!isTile(typeOf(value)))
    return;
  Demand *demand = mapGet(&sweep->demands, value.ptr);
  if (!demand) {
    demand = ARENA_NEW(sweep->demands.arena, Demand);
    *demand = wanted;
    mapSet(&sweep->demands, value.ptr, demand);
    sweep->changed = true;
  }
  for (int axis = 0; axis < wanted.box.rank; axis++) {
    if (wanted.box.dim[axis] > demand->box.dim[axis]) {
      demand->box.dim[axis] = wanted.box.dim[axis];
      sweep->changed = true;
    }
    if (demand->edge[axis].index.ptr &&
        !sameEdge(demand->edge[axis], wanted.edge[axis])) {
      demand->edge[axis] = (Edge){0};
      sweep->changed = true;
    }
  }
}

static void requireWhole(Sweep *sweep, MlirOperation op, intptr_t count) {
  for (intptr_t i = 0; i < count; i++)
    require(sweep, operandOf(op, i), (Demand){valueShape(operandOf(op, i))});
}

// `source` becomes `target`, perhaps in a later iteration of `loop`, when an
// index that the loop computes means something else.
static void passBack(Sweep *sweep, MlirValue target, MlirValue source,
                     MlirOperation loop) {
  if (!mapGet(&sweep->demands, target.ptr))
    return;
  Demand demand = demandOf(&sweep->demands, target);
  for (int axis = 0; axis < demand.box.rank; axis++)
    if (demand.edge[axis].index.ptr &&
        (isDefinedWithin(demand.edge[axis].index, loop) ||
         (demand.edge[axis].limit.ptr &&
          isDefinedWithin(demand.edge[axis].limit, loop))))
      demand.edge[axis] = (Edge){0};
  require(sweep, source, demand);
}

// Whether each row of the op's result is made of that row of its source, as in
// split and join. Their picks reduce by `or`.
static bool movesWithinRows(MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind != OpReshape && kind != OpBroadcast &&
      !(kind == OpReduce && combinerOf(op) == OpOrI &&
        getIntAttr(op, "axis", 0)))
    return false;
  return valueShape(operandOf(op, 0)).dim[0] == valueShape(resultOf(op)).dim[0];
}

// A scatter drops the rows whose indices were padded with a negative number.
static Edge edgeOfIndices(MlirValue index) {
  MlirOperation op = definingOp(index);
  if (movesWithinRows(op) ? opKind(op) != OpReduce : opKind(op) == OpExtSI)
    return edgeOfIndices(operandOf(op, 0));
  Access load = opKind(op) == OpLoad ? accessOf(op) : (Access){0};
  int64_t padding;
  return load.other.ptr && constantInt(load.other, &padding) && padding < 0
             ? edgeOf(&load, 0)
             : (Edge){0};
}

static void visitStore(Sweep *sweep, MlirOperation op) {
  Access access = accessOf(op);
  Demand demand = {shapeOf(access.type)};
  if (access.mask.ptr)
    findBox(access.mask, &demand.box);
  demand.box = withinView(&access, demand.box);
  for (int axis = 0; axis < demand.box.rank; axis++)
    demand.edge[axis] = edgeOf(&access, axis);
  for (int i = 0; i < access.rank && isViewParameter(access.memory); i++)
    if (!demand.edge[0].index.ptr && access.step[i] < 0 &&
        isTile(typeOf(access.index[i])))
      demand.edge[0] = edgeOfIndices(access.index[i]);
  requireWhole(sweep, op, mlirOperationGetNumOperands(op) - 1);
  require(sweep, access.value, demand);
}

static void visitFlow(Sweep *sweep, MlirOperation op) {
  bool isYield = opKind(op) == OpYield;
  MlirOperation owner = isYield ? parentOf(op) : op;
  for (intptr_t i = 0; i < mlirOperationGetNumResults(owner); i++) {
    MlirValue source = operandOf(op, isYield ? i : 3 + i);
    passBack(sweep, mlirOperationGetResult(owner, i), source, NO_OP);
    if (opKind(owner) == OpFor)
      passBack(sweep, mlirBlockGetArgument(blockOf(owner, 0), i + 1), source,
               owner);
  }
}

static void visitValue(Sweep *sweep, MlirOperation op, Demand demand) {
  if (opKind(op) == OpDot) {
    int64_t depth = liveDepth(op);
    require(sweep, operandOf(op, 0),
            (Demand){{2, {demand.box.dim[0], depth}}, {demand.edge[0]}});
    require(sweep, operandOf(op, 1),
            (Demand){{2, {depth, demand.box.dim[1]}}, {{{0}}, demand.edge[1]}});
    require(sweep, operandOf(op, 2), demand);
    return;
  }
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    Demand own = demand;
    if (opKind(op) == OpSelect && i == 1 && isTile(typeOf(operandOf(op, 0)))) {
      findBox(operandOf(op, 0), &own.box);
      own.box = intersect(own.box, demand.box);
    }
    require(sweep, operandOf(op, i), own);
  }
}

// Only the value's own place among the operands takes the given demand.
static void visitWrite(Sweep *sweep, MlirOperation op, Demand demand) {
  MlirValue value = accessOf(op).value;
  bool isSeen = false;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue operand = operandOf(op, i);
    bool isValue = sameValue(operand, value) && !isSeen;
    isSeen |= isValue;
    require(sweep, operand, isValue ? demand : (Demand){valueShape(operand)});
  }
}

static void visitTranspose(Sweep *sweep, MlirOperation op) {
  if (!mapGet(&sweep->demands, resultOf(op).ptr))
    return;
  Demand result = demandOf(&sweep->demands, resultOf(op)), source = result;
  int64_t order[MaxRank];
  getIntsAttr(op, "order", order, MaxRank);
  for (int axis = 0; axis < result.box.rank; axis++) {
    source.box.dim[order[axis]] = result.box.dim[axis];
    source.edge[order[axis]] = result.edge[axis];
  }
  require(sweep, operandOf(op, 0), source);
}

static void visitRows(Sweep *sweep, MlirOperation op) {
  if (mapGet(&sweep->demands, resultOf(op).ptr))
    require(sweep, operandOf(op, 0),
            (Demand){valueShape(operandOf(op, 0)),
                     {demandOf(&sweep->demands, resultOf(op)).edge[0]}});
}

static void visit(Sweep *sweep, MlirOperation op) {
  OpKind kind = opKind(op);
  const Demand *given = mapGet(sweep->writes, op.ptr);
  if (given)
    visitWrite(sweep, op, *given);
  else if (kind == OpTranspose)
    visitTranspose(sweep, op);
  else if (movesWithinRows(op))
    visitRows(sweep, op);
  else if (kind == OpStore)
    visitStore(sweep, op);
  else if (kind == OpFor ||
           (kind == OpYield && opKind(parentOf(op)) != OpWhile))
    visitFlow(sweep, op);
  else if (kind != OpDot &&
           !(isElementwise(op) && mlirOperationGetNumResults(op) == 1))
    requireWhole(sweep, op, mlirOperationGetNumOperands(op));
  else if (mapGet(&sweep->demands, resultOf(op).ptr))
    visitValue(sweep, op, demandOf(&sweep->demands, resultOf(op)));
}

Map analyzeDemand(Arena *arena, MlirOperation kernel) {
  return analyzeDemandFrom(arena, kernel, &(Map){arena});
}

Map analyzeDemandFrom(Arena *arena, MlirOperation kernel, const Map *writes) {
  enum { MaxSweeps = 16 };
  Ops ops = nestedOps(arena, kernel);
  Sweep sweep = {{arena}, true, writes};
  for (int i = 0; sweep.changed && i < MaxSweeps; i++) {
    sweep.changed = false;
    for (intptr_t j = ops.count - 1; j >= 0; j--)
      visit(&sweep, ops.at[j]);
  }
  return sweep.changed ? (Map){arena} : sweep.demands;
}
