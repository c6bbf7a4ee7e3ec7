// Edges.c: the edges of a peeled row whose body is looped over (Peel.h).
//
// They are loaded before the loops, and computed on after them, so that nothing
// waits for those loads.

#include "Looper.h"

static Frame frameOfEdges(const Looper *l, const LongTile *tile) {
  Frame frame = {0};
  for (int axis = 0; axis < tile->shape.rank; axis++)
    frame.at[axis] = tile->length[axis] ? l->edges : NULL;
  return frame;
}

static MlirValue edgesOf(Looper *l, Builder *b, Map *built, MlirValue value);

static MlirValue computeEdges(Looper *l, Builder *b, Map *built,
                              MlirOperation op, const LongTile *tile) {
  Values operands = operandsOf(l->arena, op);
  FOR_EACH (operand, operands)
    if (longTile(l->lengths, *operand))
      edgesOf(l, b, built, *operand);
  Frame frame = frameOfEdges(l, tile);
  return buildPart(b, l->lengths, op, &frame, built);
}

static MlirValue edgesOf(Looper *l, Builder *b, Map *built, MlirValue value) {
  MlirValue part = mappedValue(&l->loadedEdges, value);
  if (mapGet(built, value.ptr))
    return mappedValue(built, value);
  if (sameValue(part, value))
    part = siblingOf(computeEdges(l, b, built, definingOp(value),
                                  longTile(l->lengths, value)),
                     value);
  mapValue(built, value, part);
  return part;
}

void accessEdges(Looper *l, MlirOperation op, const LongTile *tile) {
  // A store goes last, where it cannot seem to change what its loop reads.
  Builder b = builderAfter(op);
  MlirValue part = computeEdges(l, &b, &(Map){l->arena}, op, tile);
  if (part.ptr)
    mapValue(&l->loadedEdges, resultOf(op), part);
}

MlirValue reduceEdges(Looper *l, Builder *b, MlirOperation op) {
  MlirValue part = edgesOf(l, b, &(Map){l->arena}, operandOf(op, 0));
  return buildReduceLike(b, op, buildCounted(b, op, part, l->edges));
}
