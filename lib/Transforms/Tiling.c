// Tiling.c: fit a program's tiles to the hardware.
//
// Tiles are padded to powers of two (Padding.c) and shared among warps, each
// product is given its instruction (Warps.c), and the kernel becomes a short
// list of variants, from which the runtime picks at launch (Variants.c).
// A kernel with tiles of run-time length, or very long ones, first gets a
// variant for each size class (SizeClasses.c).

#include "Tiling.h"
#include "Overlaps.h"
#include "Rows/Lengths.h"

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

bool tileKernel(Pass *pass, MlirOperation kernel) {
  if (hasAttr(kernel, AttrVariant))
    return true;
  // A raised copy's variants must differ in name from the original's.
  if (getStringAttr(kernel, AttrRaised))
    setAttr(kernel, AttrVariant, getAttr(kernel, AttrRaised));
  noteCorners(pass->arena, kernel);
  Lengths lengths;
  if (!findLengths(pass, kernel, &lengths))
    return false;
  if (lengths.all.count)
    return tileBySize(pass, &lengths);
  if (movesWholeRows(pass->arena, kernel))
    packPrograms(pass, kernel);
  else if (hasAttr(kernel, AttrTriton) && !addPackedVariant(pass, kernel))
    return false;
  padTiles(pass, kernel);
  if (!planWarps(pass, kernel))
    return false;
  makeVariants(pass, kernel);
  return true;
}
