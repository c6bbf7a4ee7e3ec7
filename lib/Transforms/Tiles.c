#include "Tiles.h"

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
