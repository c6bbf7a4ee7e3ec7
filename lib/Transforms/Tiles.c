#include "Tiles.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

static void addTiles(Arena *arena, Values *tiles, Values values) {
  FOR_EACH (value, values)
    if (isTile(typeOf(*value)))
      VEC_PUSH(arena, *tiles, *value);
}

Values tilesOf(Arena *arena, MlirOperation kernel) {
  Values tiles = {0};
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops) {
    addTiles(arena, &tiles, resultsOf(arena, *op));
    for (intptr_t i = 0; i < mlirOperationGetNumRegions(*op); i++)
      if (blockOf(*op, i).ptr)
        addTiles(arena, &tiles, argumentsOf(arena, blockOf(*op, i)));
  }
  return tiles;
}

MlirValue tileOfRunTimeLength(Arena *arena, MlirOperation kernel) {
  Values tiles = tilesOf(arena, kernel);
  FOR_EACH (tile, tiles)
    if (dynamicAxisCount(valueShape(*tile)))
      return *tile;
  return NO_VALUE;
}

void foldTransposedLoad(MlirOperation transpose) {
  MlirOperation load = definingOp(operandOf(transpose, 0));
  if (opKind(load) != OpLoad || !onlyUser(resultOf(load)).ptr)
    return;
  Access access = accessOf(load);
  if (!isBlockAccess(&access) || access.sizeCount ||
      (access.other.ptr && definingKind(access.other) != OpSplat))
    return;

  int64_t inverse[MaxRank];
  inverseOrder(transpose, inverse);
  for (int axis = 0; axis < access.rank; axis++)
    if (access.step[axis] >= 0)
      access.step[axis] = inverse[access.step[axis]];
  Builder b = builderBefore(load);
  access.type = typeOf(resultOf(transpose));
  if (access.other.ptr)
    access.other = buildValue(&b, OpSplat, access.type,
                              VALUES(withoutSplat(access.other)));
  replaceOp(transpose, buildLoad(&b, &access));
}

// The load of integers whose elements a broadcast repeats side by side, or
// null.
static MlirOperation repeatedLoad(MlirOperation broadcast) {
  enum { MostFields = 16 };
  MlirValue tile = operandOf(broadcast, 0);
  Shape to = valueShape(resultOf(broadcast));
  int64_t fields = to.dim[to.rank - 1];
  if (!isInteger(typeOf(tile)) || valueShape(tile).dim[to.rank - 1] != 1 ||
      fields > MostFields ||
      elementCount(valueShape(tile)) * fields != elementCount(to))
    return NO_OP;
  MlirOperation op = definingOp(tile);
  while (op.ptr && (opKind(op) == OpReshape || isElementwise(op)) &&
         mlirOperationGetNumOperands(op))
    op = definingOp(operandOf(op, 0));
  return opKind(op) == OpLoad && isTile(typeOf(resultOf(op))) ? op : NO_OP;
}

Unpacking findUnpacking(Arena *arena, MlirOperation kernel) {
  Unpacking found = {0};
  int64_t unpacked = 0, moved = 0, largest = 0;
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops) {
    if (opKind(*op) == OpDot)
      return (Unpacking){0};
    if (isAccess(opKind(*op)))
      moved = maxInt(moved, elementCount(shapeOf(accessOf(*op).type)));
    if (opKind(*op) != OpBroadcast)
      continue;
    int64_t elements = elementCount(valueShape(resultOf(*op)));
    largest = maxInt(largest, elements);
    if (elements > unpacked && repeatedLoad(*op).ptr) {
      found = (Unpacking){repeatedLoad(*op), *op};
      unpacked = elements;
    }
  }
  return unpacked > moved && unpacked == largest ? found : (Unpacking){0};
}
