// TmaCopy.c: copies through the tensor memory accelerator, which moves a box at
// a time and deals with the view's edges itself.

#include "Lowering.h"

#include "tilec/Dialect/Multicast.h"

enum { LongestBox = 256 };

// A tile is cut into panels, and each panel's live rows into equal runs. With
// multicast, each block that shares the copy fetches a slice of every run.
typedef struct {
  MlirOperation op;
  Access access;
  int along;
  int64_t width, runRows; // In elements.
  int64_t runs, count;    // Runs in a panel, and in all.
  Formula sharers, rows;  // Of a run, and of a box.
  int narrowed;           // The axis that has the kernel's tile.width, or -1.
} Boxes;

static Formula tileWidth(MlirOperation op) {
  return getFormulaAttr(kernelOf(op), AttrWidth);
}

static Boxes cutBoxes(MlirOperation op) {
  Boxes boxes = {op, accessOf(op), .sharers = launchNumber(op, 1)};
  MlirType type = typeOf(boxes.access.buffer);
  Shape live = liveShape(op);
  int along = boxes.along = sharedAlong(type);
  boxes.width = sharedSwizzle(type) / elementBytes(type);
  boxes.runs = ceilPowerOfTwo(ceilDiv(live.dim[1 - along], LongestBox));
  boxes.count = ceilDiv(live.dim[along], boxes.width) * boxes.runs;
  // Each box must start where the swizzle's pattern does.
  bool isShared = hasAttr(op, AttrMulticast);
  boxes.runRows =
      roundUp(ceilDiv(live.dim[1 - along], boxes.runs), isShared         ? 16
                                                        : boxes.runs > 1 ? 8
                                                                         : 1);
  boxes.narrowed = (int)getIntAttr(op, AttrNarrowed, -1);
  if (isShared)
    boxes.sharers = clusterSide(op, (int)getIntAttr(op, AttrMulticast, 0));
  boxes.rows = normalForm(over(boxes.runRows, boxes.sharers));
  if (boxes.narrowed == 1 - along)
    boxes.rows = times(cdiv(tileWidth(op), times(boxes.sharers, 8)), 8);
  return boxes;
}

static int viewAxisOf(const Access *access, int tileAxis) {
  int axis = 0;
  while (access->step[axis] != tileAxis)
    axis++;
  return axis;
}

typedef struct {
  MlirValue shift[2];
  Values coordinates;
  MlirValue isWanted; // Null for always.
  MlirValue map, rows;
} Box;

// How far the view goes on from the box's start, along an axis of the tile.
static MlirValue roomAlong(Lowering *l, const Boxes *boxes, const Box *box,
                           int tileAxis) {
  int axis = viewAxisOf(&boxes->access, tileAxis);
  MlirValue size =
      hasHostSize(&boxes->access, axis)
          ? *viewField(lowered(l, boxes->access.memory), axis, FieldSize)
          : buildI32(&l->b, shapeOf(boxes->access.type).dim[tileAxis]);
  return buildBinary(
      &l->b, OpSubI, buildResize(&l->b, size, 32, true),
      buildBinaryInt(&l->b, OpMaxSI,
                     box->coordinates.at[boxes->access.rank - 1 - axis],
                     -SMALL_LIMIT));
}

static MlirValue mapWithRows(Lowering *l, const Boxes *boxes, Formula rows) {
  Formula lengths[2];
  lengths[boxes->along] = launchNumber(l->kernel, boxes->width);
  lengths[1 - boxes->along] = rows;
  int64_t patch[MaxRank];
  bool isPatch = getIntsAttr(boxes->op, "patch", patch, MaxRank);
  return tensorMap(l, &boxes->access, lengths, isPatch ? patch : NULL,
                   sharedSwizzle(typeOf(boxes->access.buffer)),
                   getFormulaAttr(boxes->op, AttrPromotion));
}

// Where rows past the edge do not matter, a box wholly past it is left out, and
// the view's last, short box has a tensor map of its own.
static Box placeBox(Lowering *l, const Boxes *boxes, int64_t run,
                    MlirValue slice) {
  Builder *b = &l->b;
  int across = 1 - boxes->along;
  Box box = {.map = mapWithRows(l, boxes, boxes->rows),
             .rows = hostCount(l, boxes->rows)};
  box.shift[boxes->along] = buildI32(b, run / boxes->runs * boxes->width);
  box.shift[across] =
      buildBinaryInt(b, OpAddI, buildBinary(b, OpMulI, slice, box.rows),
                     run % boxes->runs * boxes->runRows);
  box.coordinates = tmaCoordinates(l, &boxes->access, box.shift);
  if (boxes->narrowed == boxes->along)
    box.isWanted = buildCompare(b, CmpUlt, box.shift[boxes->along],
                                hostCount(l, tileWidth(boxes->op)));
  for (int axis = 0; axis < 2; axis++)
    if (isRagged(boxes->op, axis))
      box.isWanted =
          buildBoth(b, box.isWanted,
                    buildCompare(b, CmpSgt, roomAlong(l, boxes, &box, axis),
                                 buildI32(b, 0)));
  if (!isRagged(boxes->op, across))
    return box;
  int rowAxis = viewAxisOf(&boxes->access, across);
  if (!hasHostSize(&boxes->access, rowAxis))
    return box;

  Formula last = minus(mapSize(l, &boxes->access, rowAxis), 1);
  if (boxes->narrowed == across)
    last = modulo(last, tileWidth(boxes->op));
  Formula tail = plus(modulo(last, boxes->rows), 1);
  MlirValue tailRows = hostValue(l, l->i32, tail);
  MlirValue isTail =
      buildCompare(b, CmpEq, roomAlong(l, boxes, &box, across), tailRows);
  isTail = buildBoth(b, isTail, buildCompare(b, CmpNe, tailRows, box.rows));
  box.map = buildSelect(b, isTail, mapWithRows(l, boxes, tail), box.map);
  box.rows = buildSelect(b, isTail, tailRows, box.rows);
  return box;
}

// Every block expects all the boxes, whichever block asks for them.
static MlirValue bytesExpected(Lowering *l, const Boxes *boxes) {
  Builder *b = &l->b;
  // Unless the view's edge may cut a run short, its slices are alike.
  bool isCut = hasAttr(boxes->op, AttrMulticast) &&
               isRagged(boxes->op, 1 - boxes->along);
  MlirValue rows = buildI32(b, 0), sharers = hostCount(l, boxes->sharers);
  for (int64_t run = 0; run < boxes->count; run++)
    for (int i = 0; i < (isCut ? mostSharers(boxes->op) : 1); i++) {
      MlirValue slice = buildI32(b, i);
      Box box = placeBox(l, boxes, run, slice);
      if (i)
        box.isWanted =
            buildBoth(b, box.isWanted, buildCompare(b, CmpUlt, slice, sharers));
      if (!isCut)
        box.rows = buildBinary(b, OpMulI, box.rows, sharers);
      rows =
          buildBinary(b, OpAddI, rows,
                      box.isWanted.ptr ? buildSelect(b, box.isWanted, box.rows,
                                                     buildI32(b, 0))
                                       : box.rows);
    }
  return buildBinaryInt(b, OpMulI, rows,
                        sharedSwizzle(typeOf(boxes->access.buffer)));
}

// A block's part in a copy.
typedef struct {
  MlirValue slice;
  MlirValue receivers; // A bit for each block, or null without multicast.
} Share;

static Share shareOf(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  if (!hasAttr(op, AttrMulticast))
    return (Share){buildI32(b, 0)};
  Formula side = clusterSide(op, 0), blocks = clusterBlocks(op);
  Formula column = minus(shiftedLeft(1, side), 1);
  MlirValue rank = buildBinary(b, OpAndI, buildSpecialRegister(b, "ctaid.x"),
                               hostCount(l, minus(blocks, 1)));
  MlirValue first = buildBinary(b, OpAndI, rank, hostCount(l, minus(side, 1)));
  if (getIntAttr(op, AttrMulticast, 0) == 0)
    return (Share){first, buildBinary(b, OpShlI, hostCount(l, column),
                                      buildBinary(b, OpSubI, rank, first))};
  Formula row = over(minus(shiftedLeft(1, blocks), 1), column);
  return (Share){buildBinary(b, OpShrUI, rank, hostCount(l, sideBits(side))),
                 buildBinary(b, OpShlI, hostCount(l, row), first)};
}

// `receivers` is null for this block alone.
static void startBox(Lowering *l, const Box *box, MlirValue target,
                     MlirValue barrier, MlirValue receivers) {
  Asm load = {l->arena};
  asmInputs(&load, VALUES(target, box->map, barrier));
  const char *coordinates = asmInputs(&load, box->coordinates);
  buildAsm(
      &l->b, &load,
      "cp.async.bulk.tensor.%dd.shared::cluster.global.mbarrier::complete_"
      "tx::bytes%s [$0], [$1, %s], [$2]%s%s;",
      (int)box->coordinates.count, receivers.ptr ? ".multicast::cluster" : "",
      coordinates, receivers.ptr ? ", " : "",
      receivers.ptr ? asmInput(&load, buildResize(&l->b, receivers, 16, false))
                    : "");
}

static void loadBox(Lowering *l, const Boxes *boxes, int64_t run, Share share,
                    MlirValue barrier) {
  Builder *b = &l->b;
  Box box = placeBox(l, boxes, run, share.slice);
  MlirType type = typeOf(boxes->access.buffer);
  int across = 1 - boxes->along;
  MlirValue panel = buildBinaryInt(b, OpMulI, box.shift[boxes->along],
                                   panelRows(type) * elementBytes(type));
  MlirValue offset = buildBinary(
      b, OpAddI, panel,
      buildBinaryInt(b, OpMulI, box.shift[across], sharedSwizzle(type)));
  MlirValue target =
      buildBinary(b, OpAddI, loweredScalar(l, boxes->access.buffer), offset);

  MlirValue isAlone = NO_VALUE;
  if (share.receivers.ptr) {
    MlirValue sharers = hostCount(l, boxes->sharers), one = buildI32(b, 1);
    isAlone = buildCompare(b, CmpEq, sharers, one);
    Builder outer = beginWhen(
        l, buildBoth(b, box.isWanted, buildCompare(b, CmpNe, sharers, one)));
    startBox(l, &box, target, barrier, share.receivers);
    endWhen(l, outer);
  }
  Builder outer = beginWhen(l, buildBoth(b, box.isWanted, isAlone));
  startBox(l, &box, target, barrier, NO_VALUE);
  endWhen(l, outer);
}

void lowerTmaCopy(Lowering *l, MlirOperation op) {
  if (!startsCopies(l, "tma"))
    return;
  Builder *b = &l->b;
  Boxes boxes = cutBoxes(op);
  Builder outer = beginFiller(l);
  MlirValue isMapped = isWithinMap(l, &boxes.access);
  if (isMapped.ptr) {
    Builder filler =
        beginWhen(l, buildBinary(b, OpXorI, isMapped, buildBool(b, true)));
    copyAlone(l, op);
    endWhen(l, filler);
    beginWhen(l, isMapped);
  }
  MlirValue barrier = fillingBarrier(l, boxes.access.ring);
  Share share = shareOf(l, op);
  for (int64_t run = 0; run < boxes.count; run++)
    loadBox(l, &boxes, run, share, barrier);
  expectBytes(l, boxes.access.ring, bytesExpected(l, &boxes));
  endWhen(l, outer);
}
