// Tma.c: copies and stores through the tensor memory accelerator, which moves a
// box at a time and deals with the view's edges itself.

#include "Lowering.h"

#include "tilec/Analysis/Scratch.h"

enum { LongestBox = 256 };

// The box's coordinates, innermost first. `shift` is its place in the tile.
static Values coordinatesOf(Lowering *l, const Access *access,
                            const MlirValue shift[2]) {
  Builder *b = &l->b;
  Values coordinates = allocValues(l->arena, access->rank);
  for (int axis = 0; axis < access->rank; axis++) {
    MlirValue index = loweredScalar(l, access->index[axis]);
    // Whatever lies this far out is outside a small view all the same.
    if (elementBits(typeOf(index)) > 32)
      index = buildBinaryInt(b, OpMaxSI,
                             buildBinaryInt(b, OpMinSI, index, SMALL_LIMIT),
                             -SMALL_LIMIT);
    index = buildResize(b, index, 32, true);
    if (access->value.ptr)
      index = buildBinaryInt(b, OpMinSI, index, SMALL_LIMIT);
    if (access->step[axis] >= 0)
      index = buildBinary(b, OpAddI, index, shift[access->step[axis]]);
    coordinates.at[access->rank - 1 - axis] = index;
  }
  return coordinates;
}

static void buildBoxLoad(Lowering *l, const Access *access, MlirValue map,
                         MlirValue index, int sharers) {
  Builder *b = &l->b;
  MlirType type = typeOf(access->buffer);
  SharedLayout shared = panelLayout(type);
  Shape shape = shapeOf(type);
  MlirValue shift[] = {buildBinaryInt(b, OpShrUI, index, axisShift(shape, 0)),
                       buildBinaryInt(b, OpAndI, index, axisMask(shape, 1))};
  // A box starts where the swizzle's pattern does, so its offset is plain.
  MlirValue target =
      buildBinary(b, OpAddI, loweredScalar(l, access->buffer),
                  buildLinearMap(b, index, shared.offset, shared.bits));
  Asm load = {l->arena};
  asmInputs(&load, VALUES(target, map, fillingBarrier(l, access->ring)));
  buildAsm(b, &load,
           "cp.async.bulk.tensor.%dd.shared::cluster.global.mbarrier::complete_"
           "tx::bytes%s "
           "[$0], [$1, %s], [$2]%s;",
           access->rank, sharers > 1 ? ".multicast::cluster" : "",
           asmInputs(&load, coordinatesOf(l, access, shift)),
           sharers > 1 ? arenaFormat(l->arena, ", %d", (1 << sharers) - 1)
                       : "");
}

void lowerTmaCopy(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Access access = accessOf(op);
  MlirType type = typeOf(access.buffer);
  Shape shape = shapeOf(type), box = shape;
  int along = sharedAlong(type);
  int sharers = hasAttr(op, "multicast") ? clusterOf(op) : 1;
  box.dim[along] = sharedSwizzle(type) / elementBytes(type);
  box.dim[1 - along] = minInt(box.dim[1 - along], LongestBox);
  while (elementCount(shape) / elementCount(box) < sharers)
    box.dim[1 - along] /= 2;
  MlirValue map = tensorMap(
      l, &access,
      sharedType(box.dim, elementType(type), along, sharedSwizzle(type)));

  // These index bits number the boxes. A block's rank supplies the lowest.
  uint32_t boxBits =
      (elementCount(shape) - 1) &
      ~(runMask(shape, 0, box.dim[0]) | runMask(shape, 1, box.dim[1]));
  Builder outer = beginFiller(l);
  uint32_t ofRank[LaneBits];
  for (int i = 0; i < floorLog2(sharers); i++)
    boxBits &= ~(ofRank[i] = lowestBit(boxBits));
  MlirValue first = buildLinearMap(b, buildSpecialRegister(b, "ctaid.x"),
                                   ofRank, floorLog2(sharers));
  for (uint32_t i = 0; i < 1u << countBits(boxBits); i++)
    buildBoxLoad(l, &access, map,
                 buildBinaryInt(b, OpOrI, first, spreadBits(i, boxBits)),
                 sharers);
  endWhen(l, outer);
}

// The part of a coordinate that a warp's number gives.
static MlirValue warpCoordinate(Lowering *l, const Layout *layout, int axis) {
  return threadCoordinate(
      l, layout, buildBinaryInt(&l->b, OpShlI, l->warp, LaneBits), axis);
}

// Each warp stores its own boxes, so none waits for another. It fills one
// buffer while TMA drains the other.
void lowerTmaStore(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Access access = accessOf(op);
  Staging staging = planStaging(access.type, access.step[access.rank - 1]);
  MlirValue map = tensorMap(l, &access, staging.box);
  Layout layout = layoutOf(access.type);
  SharedLayout inBox = panelLayout(staging.box);
  Transfer transfer = {layout,
                       {indexBits(layout.shape)},
                       registerType(access.type),
                       .thread = l->thread,
                       .fixedMask = registerMask(&layout) & ~staging.boxMask};
  for (int i = 0; i < transfer.shared.bits; i++)
    transfer.shared.offset[i] =
        sharedOffset(&inBox, gatherBits(1u << i, staging.boxMask));

  int64_t boxBytes = sharedBytes(staging.box);
  MlirValue buffers = buildBinary(
      b, OpAddI, scratchAddress(l, op),
      buildBinaryInt(b, OpMulI, l->warp, staging.buffers * boxBytes));
  for (uint32_t i = 0; i < 1u << countBits(transfer.fixedMask); i++) {
    transfer.fixed = spreadBits(i, transfer.fixedMask);
    transfer.base =
        buildBinaryInt(b, OpAddI, buffers, i % staging.buffers * boxBytes);
    buildPtx(b,
             arenaFormat(l->arena, "cp.async.bulk.wait_group.read %d;",
                         staging.buffers - 1),
             NO_VALUES);
    buildWarpSync(b);
    writeShared(l, &transfer, lowered(l, access.value));
    buildProxyFence(b);
    buildWarpSync(b);

    Builder outer = beginWhen(l, buildElect(b));
    MlirValue shift[2];
    for (int axis = 0; axis < 2; axis++)
      shift[axis] =
          buildBinaryInt(b, OpAddI, warpCoordinate(l, &layout, axis),
                         coordinate(layout.shape, transfer.fixed, axis));
    Asm store = {l->arena};
    asmInputs(&store, VALUES(map, transfer.base));
    buildAsm(b, &store,
             "cp.async.bulk.tensor.%dd.global.shared::cta.bulk_group [$0, %s], "
             "[$1];",
             access.rank, asmInputs(&store, coordinatesOf(l, &access, shift)));
    buildPtx(b, "cp.async.bulk.commit_group;", NO_VALUES);
    endWhen(l, outer);
  }
}
