#include "Kept.h"

#include "tilec/Analysis/Memory.h"

enum { WorkersPerSm = 4 };

static const char bufferName[] = "$kept";

// The blocks that loop over the programs.
static Formula workersOf(MlirOperation kernel) {
  return addLet(kernel, "$workers",
                smaller(gridPrograms(kernel),
                        times(multiprocessors(kernel), WorkersPerSm)));
}

Kept *reserveKept(Keeper *k, const LongTile *tile, int copies) {
  MlirOperation kernel = k->kernel;
  Formula bytes = launchNumber(kernel, copies * elementBytes(tile->element));
  for (int axis = 0; axis < tile->shape.rank; axis++) {
    const Length *length = tile->length[axis];
    bytes = length
                ? times(times(bytes, cdiv(larger(length->formula, 1), k->size)),
                        k->size)
                : times(bytes, tile->shape.dim[axis]);
  }
  // All share one buffer, in which each starts where the last one ends.
  Formula start = k->count ? k->end : launchNumber(kernel, 0);
  Formula pieces = cdiv(times(workersOf(kernel), bytes), WidestAccess);
  k->end = addLet(kernel, arenaFormat(k->arena, "$end%d", ++k->count),
                  plus(start, times(pieces, WidestAccess)));
  Builder b =
      builderAtStart(blockOf(kernel, 0), mlirOperationGetLocation(kernel));
  Kept *kept = ARENA_NEW(k->arena, Kept);
  *kept =
      (Kept){tile,
             buildLaunchValue(&b, pointerType(tile->element),
                              plus(launchVariable(kernel, bufferName), start)),
             copies};
  setIntAttr(definingOp(kept->memory), AttrAlignment, WidestAccess);
  return kept;
}

static Access keptAccess(const Keeper *k, Builder *b, const Kept *kept,
                         const Frame *frame) {
  const LongTile *tile = kept->tile;
  Access access = {kept->memory, 1, .step = {-1},
                   .type = partType(tile, frame)};
  Shape shape = shapeOf(access.type);
  MlirType i64 = intType(b->context, 64), indices = tileType(shape, i64);
  MlirValue first = buildBinaryInt(
      b, OpMulI, buildResize(b, buildBlockId(b), 64, false), kept->copies);
  if (kept->copy.ptr)
    first = buildBinary(b, OpAddI, first, kept->copy);
  MlirValue index = buildValue(b, OpSplat, indices, VALUES(first));
  for (int axis = 0; axis < shape.rank; axis++) {
    MlirValue extent = buildI64(b, shape.dim[axis]), start = buildI64(b, 0);
    if (frame->at[axis]) {
      extent = buildBinaryInt(
          b, OpAndI,
          buildBinaryInt(b, OpAddI, tile->length[axis]->value, k->size - 1),
          -k->size);
      start = frame->at[axis]->start;
    }
    MlirValue places = buildValue(
        b, OpArange, tileType((Shape){1, {shape.dim[axis]}}, i64), NO_VALUES);
    places = buildBinary(b, OpAddI, places,
                         buildValue(b, OpSplat, typeOf(places), VALUES(start)));
    index = buildBinary(b, OpMulI, index,
                        buildValue(b, OpSplat, indices, VALUES(extent)));
    index = buildBinary(b, OpAddI, index, buildAcross(b, places, shape, axis));
  }
  access.index[0] = index;
  return access;
}

MlirValue readKept(const Keeper *k, Builder *b, const Kept *kept,
                   const Frame *frame) {
  Access access = keptAccess(k, b, kept, frame);
  return buildLoad(b, &access);
}

void writeKept(const Keeper *k, Builder *b, const Kept *kept,
               const Frame *frame, MlirValue part) {
  Access access = keptAccess(k, b, kept, frame);
  access.value = part;
  buildStore(b, &access);
}

void loopOverPrograms(const Keeper *k) {
  MlirOperation kernel = k->kernel;
  Builder b =
      builderAtStart(blockOf(kernel, 0), mlirOperationGetLocation(kernel));
  MlirType i64 = intType(b.context, 64);
  MlirValue first = buildResize(&b, buildBlockId(&b), 64, false);
  MlirValue count = buildLaunchValue(&b, i64, gridPrograms(kernel));
  MlirOperation loop =
      buildFor(&b, first, count, buildLaunchValue(&b, i64, workersOf(kernel)),
               NO_VALUES);
  b = builderAtEnd(blockOf(loop, 0), b.location);
  replaceProgramIds(&b, k->arena, mlirBlockGetArgument(b.block, 0));
  MlirOperation yield = buildEffect(&b, OpYield, NO_VALUES);
  while (opKind(nextOp(loop)) != OpReturn)
    mlirOperationMoveBefore(nextOp(loop), yield);
  setBlocks(kernel, workersOf(kernel));
  addScratch(kernel, bufferName, k->end);
}
