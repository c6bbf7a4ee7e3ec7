// AxisOrders.c: `-D b.order=(1, 0)`, with which a kernel takes the view `b`
// with its axes in that order, and so reads a transposed array where it lies.
//
// An access has an index and a step for each axis of its view, so it only has
// to list them in the new order.
#include "Graph/Graph.h"
#include "Kernel.h"

#include "tilec/Dialect/Access.h"

// Axis i of the argument is axis `from[i]` of the source's view.
typedef struct {
  const char *view;
  int rank, from[MaxViewRank];
} Order;

static Order readOrder(Lowering *l, const Value *value, const Formal *formal) {
  Order order = {formal->name, formal->rank};
  unsigned seen = 0;
  Items axes = itemsOrOne(l, value);
  for (int i = 0; i < order.rank && axes.count == order.rank; i++)
    seen |= 1u << (order.from[i] = axisFrom(l, axes.at[i], order.rank));
  if (seen != (1u << order.rank) - 1)
    fail(l, "the order of '%s' must list each of its %d axes once", order.view,
         order.rank);
  FOR_EACH (kernel, l->kernels)
    if (isGraph(*kernel))
      fail(l,
           "only a kernel's views can have another order, and '%s' is a graph",
           (*kernel)->name);
  return order;
}

static _Noreturn void refuse(Lowering *l, const Order *order, MlirOperation op,
                             const char *reason) {
  failAgain(l, (Failure){arenaFormat(l->arena,
                                     "'%s' cannot have that order, since %s",
                                     order->view, reason),
                         mlirOperationGetLocation(op)});
}

static void reorderUse(Lowering *l, const Order *order, MlirOperation op) {
  if (opKind(op) == OpDim) {
    int axis = 0;
    while (order->from[axis] != getIntAttr(op, "axis", 0))
      axis++;
    setIntAttr(op, "axis", axis);
    return;
  }
  if (!isAccess(opKind(op)))
    refuse(l, order, op, "this makes a smaller view of it");
  Access access = accessOf(op);
  int64_t steps[MaxViewRank];
  for (int axis = 0; axis < order->rank; axis++) {
    mlirOperationSetOperand(op, 1 + axis, access.index[order->from[axis]]);
    steps[axis] = access.step[order->from[axis]];
  }
  // Each element would be a separate 32-byte transaction. Copying the array
  // first is faster than that.
  if (steps[order->rank - 1] < 0)
    refuse(l, order, op, "this takes no slice of its new last axis");
  setIntsAttr(op, "steps", steps, order->rank);
}

static void reorderView(Lowering *l, const Order *order, MlirValue view,
                        Formal *formal) {
  Ops users = {0};
  FOR_EACH_USE (use, view)
    VEC_PUSH(l->arena, users, mlirOpOperandGetOwner(use));
  FOR_EACH (user, users)
    reorderUse(l, order, *user);
  const Formal old = *formal;
  for (int axis = 0; axis < order->rank; axis++)
    formal->size[axis] = old.size[order->from[axis]];
  mlirValueSetType(
      view, viewOfSizes(order->rank, formal->size, elementType(typeOf(view))));
}

void applyAxisOrders(Lowering *l, MlirOperation kernel) {
  Interface interface = interfaceOf(l->arena, kernel);
  FOR_EACH (formal, interface.formals) {
    Name name =
        internName(l->names, arenaFormat(l->arena, "%s.order", formal->name));
    if (formal->rank < 1 || !mapGet(&l->definitionsByName, name))
      continue;
    Order order = readOrder(l, definedValue(l, name, NULL), formal);
    reorderView(
        l, &order,
        mlirBlockGetArgument(blockOf(kernel, 0), formal - interface.formals.at),
        formal);
    declareInterface(l->arena, kernel, &interface);
  }
}
