// TmaCopy.c: copies through the tensor memory accelerator, which moves a box at
// a time and deals with the view's edges itself.

#include "Lowering.h"

enum { LongestBox = 256 };

// A tile is cut into panels, and each panel's live rows into equal runs.
typedef struct {
  MlirOperation op;
  Access access;
  int along, sharers;
  int64_t width, rows; // Of a box, in elements.
  int64_t runs, count; // Boxes in a panel, and in all.
} Boxes;

static Boxes cutBoxes(MlirOperation op) {
  Boxes boxes = {op, accessOf(op)};
  MlirType type = typeOf(boxes.access.buffer);
  Shape live = liveShape(op);
  int along = boxes.along = sharedAlong(type);
  boxes.sharers = hasAttr(op, "multicast") ? clusterOf(op) : 1;
  boxes.width = sharedSwizzle(type) / elementBytes(type);
  int64_t panels = ceilDiv(live.dim[along], boxes.width);
  boxes.runs = ceilPowerOfTwo(ceilDiv(live.dim[1 - along], LongestBox));
  while (panels * boxes.runs % boxes.sharers)
    boxes.runs *= 2;
  // Each box must start where the swizzle's pattern does.
  boxes.rows =
      roundUp(ceilDiv(live.dim[1 - along], boxes.runs), boxes.runs > 1 ? 8 : 1);
  boxes.count = panels * boxes.runs;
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
  return tensorMap(l, &boxes->access, lengths,
                   sharedSwizzle(typeOf(boxes->access.buffer)));
}

// Where rows past the edge do not matter, a box wholly past it is left out, and
// the view's last, short box has a tensor map of its own.
static Box placeBox(Lowering *l, const Boxes *boxes, MlirValue number) {
  Builder *b = &l->b;
  int across = 1 - boxes->along;
  Box box = {.map = mapWithRows(l, boxes, launchNumber(l->kernel, boxes->rows)),
             .rows = buildI32(b, boxes->rows)};
  box.shift[boxes->along] = buildBinaryInt(
      b, OpMulI, buildBinaryInt(b, OpDivUI, number, boxes->runs), boxes->width);
  box.shift[across] = buildBinaryInt(
      b, OpMulI, buildBinaryInt(b, OpRemUI, number, boxes->runs), boxes->rows);
  box.coordinates = tmaCoordinates(l, &boxes->access, box.shift);
  for (int axis = 0; axis < 2; axis++)
    if (isRagged(boxes->op, axis))
      box.isWanted =
          buildBoth(b, box.isWanted,
                    buildCompare(b, CmpSgt, roomAlong(l, boxes, &box, axis),
                                 buildI32(b, 0)));
  int rowAxis = viewAxisOf(&boxes->access, across);
  if (!isRagged(boxes->op, across) || !hasHostSize(&boxes->access, rowAxis))
    return box;

  Formula size = mapSize(l, &boxes->access, rowAxis);
  Formula tail = plus(modulo(minus(size, 1), boxes->rows), 1);
  MlirValue tailRows = hostValue(l, l->i32, tail);
  MlirValue isTail =
      buildCompare(b, CmpEq, roomAlong(l, boxes, &box, across), tailRows);
  isTail = buildBoth(b, isTail, buildCompare(b, CmpNe, tailRows, box.rows));
  box.map = buildSelect(b, isTail, mapWithRows(l, boxes, tail), box.map);
  box.rows = buildSelect(b, isTail, tailRows, box.rows);
  return box;
}

// Every block expects all the boxes, whichever block asks for them.
static void expectBoxes(Lowering *l, const Boxes *boxes, MlirValue barrier) {
  Builder *b = &l->b;
  MlirValue rows = buildI32(b, 0);
  for (int64_t i = 0; i < boxes->count; i++) {
    Box box = placeBox(l, boxes, buildI32(b, i));
    rows = buildBinary(b, OpAddI, rows,
                       box.isWanted.ptr ? buildSelect(b, box.isWanted, box.rows,
                                                      buildI32(b, 0))
                                        : box.rows);
  }
  buildPtx(b, "mbarrier.expect_tx.shared::cta.b64 [$0], $1;",
           VALUES(barrier,
                  buildBinaryInt(b, OpMulI, rows,
                                 sharedSwizzle(typeOf(boxes->access.buffer)))));
}

static void loadBox(Lowering *l, const Boxes *boxes, MlirValue number,
                    MlirValue barrier) {
  Builder *b = &l->b;
  Box box = placeBox(l, boxes, number);
  MlirType type = typeOf(boxes->access.buffer);
  int across = 1 - boxes->along;
  MlirValue panel = buildBinaryInt(b, OpMulI, box.shift[boxes->along],
                                   panelRows(type) * elementBytes(type));
  MlirValue offset = buildBinary(
      b, OpAddI, panel,
      buildBinaryInt(b, OpMulI, box.shift[across], sharedSwizzle(type)));
  MlirValue target =
      buildBinary(b, OpAddI, loweredScalar(l, boxes->access.buffer), offset);

  Builder outer = beginWhen(l, box.isWanted);
  bool isShared = boxes->sharers > 1;
  // On some GPUs, a copy that may be for another block calls the driver.
  bool isLocal = !isShared && hasFeature(l->pass->target, FeatureCtaTma);
  Asm load = {l->arena};
  asmInputs(&load, VALUES(target, box.map, barrier));
  buildAsm(
      b, &load,
      "cp.async.bulk.tensor.%dd.shared::%s.global.mbarrier::complete_"
      "tx::bytes%s "
      "[$0], [$1, %s], [$2]%s;",
      (int)box.coordinates.count, isLocal ? "cta" : "cluster",
      isShared ? ".multicast::cluster" : "", asmInputs(&load, box.coordinates),
      isShared ? arenaFormat(l->arena, ", %d", (1 << boxes->sharers) - 1) : "");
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
  expectBoxes(l, &boxes, barrier);
  MlirValue rank = buildBinaryInt(
      b, OpRemUI, buildSpecialRegister(b, "ctaid.x"), boxes.sharers);
  for (int64_t i = 0; i < boxes.count; i += boxes.sharers)
    loadBox(l, &boxes, buildBinaryInt(b, OpAddI, rank, i), barrier);
  endWhen(l, outer);
}
