// Scan.c: tile.scan and tile.fold, whose regions combine tuples of elements.
//
// A scan takes the bits of its axis from the lowest, a run of like bits at a
// time. Each run totals its groups of elements, has the higher bits scan those
// totals, and adds what it gets back to each group. Registers need only
// arithmetic, and lanes need shuffles. At the first bit that tells warps apart,
// every warp reads all the totals that are left, so there is one exchange.

#include "Lowering.h"

typedef struct {
  Lowering *l;
  MlirOperation op;
  bool isReversed;
} Scanner;

// One element of each source. Nothing comes before the first of an axis, so an
// item may be missing: always if it has no values, else unless `exists` holds.
typedef struct {
  Values values;
  MlirValue exists;
} Item;

// A thread's items of a flat tile, with the index bits that are yet to scan.
typedef struct {
  Layout layout;
  uint32_t axis;
  Item *items;
} Level;

static Values combine(Scanner *s, Values left, Values right) {
  Lowering *l = s->l;
  MlirBlock region = blockOf(s->op, 0);
  for (intptr_t i = 0; i < left.count; i++) {
    setLoweredScalar(l, mlirBlockGetArgument(region, i), left.at[i]);
    setLoweredScalar(l, mlirBlockGetArgument(region, left.count + i),
                     right.at[i]);
  }
  lowerBlock(l, region);
  if (l->hasFailed)
    return left;
  Values results = operandsOf(l->arena, mlirBlockGetTerminator(region));
  FOR_EACH (result, results)
    *result = loweredScalar(l, *result);
  return results;
}

// A null condition chooses `then`.
static Values choose(Lowering *l, MlirValue condition, Values then,
                     Values otherwise) {
  if (!condition.ptr)
    return then;
  Values chosen = allocValues(l->arena, then.count);
  for (intptr_t i = 0; i < then.count; i++)
    chosen.at[i] = buildSelect(&l->b, condition, then.at[i], otherwise.at[i]);
  return chosen;
}

static Item join(Scanner *s, Item left, Item right) {
  if (!left.values.count || !right.values.count)
    return left.values.count ? left : right;
  Values values = choose(s->l, left.exists,
                         combine(s, left.values, right.values), right.values);
  return (Item){choose(s->l, right.exists, values, left.values),
                left.exists.ptr && right.exists.ptr
                    ? buildBinary(&s->l->b, OpOrI, left.exists, right.exists)
                    : NO_VALUE};
}

static Values shuffleAll(Lowering *l, const char *mode, Values values,
                         MlirValue lane) {
  Values shuffled = allocValues(l->arena, values.count);
  for (intptr_t i = 0; i < values.count; i++)
    shuffled.at[i] = shuffleValue(l, mode, values.at[i], lane);
  return shuffled;
}

static Item *allocItems(Scanner *s, const Layout *layout) {
  return ARENA_ARRAY(s->l->arena, Item, registerCount(layout));
}

// The level of the totals over some of the bits, with its items yet to be set.
static Level withoutBits(Scanner *s, const Level *level, uint32_t bits) {
  Layout layout = withoutIndexBits(&level->layout, bits);
  return (Level){layout, gatherBits(level->axis, ~bits),
                 allocItems(s, &layout)};
}

// For each item, the combination of those before it, and of itself if asked.
static Item *scanLevel(Scanner *s, const Level *level, bool isInclusive);

static Item *scanRegisters(Scanner *s, const Level *level, bool isInclusive) {
  uint32_t held = level->axis & registerMask(&level->layout);
  uint32_t bits = held & ~(held + lowestBit(held));
  uint32_t mask = registerOf(&level->layout, bits);
  int length = 1 << countBits(mask), flip = s->isReversed ? length - 1 : 0;
  Level totals = withoutBits(s, level, bits);
  int groups = registerCount(&totals.layout);
  for (int group = 0; totals.axis && group < groups; group++)
    for (int i = 0; i < length; i++)
      totals.items[group] = join(
          s, totals.items[group],
          level->items[spreadBits(group, ~mask) | spreadBits(i ^ flip, mask)]);
  Item *before = scanLevel(s, &totals, false);
  Item *results = allocItems(s, &level->layout);
  for (int group = 0; group < groups; group++)
    for (int i = 0; i < length; i++) {
      int reg = spreadBits(group, ~mask) | spreadBits(i ^ flip, mask);
      Item next = join(s, before[group], level->items[reg]);
      results[reg] = isInclusive ? next : before[group];
      before[group] = next;
    }
  return results;
}

// The run starts at lane bit `first`, and is as long as lanes and index agree.
static Item *scanLanes(Scanner *s, const Level *level, int first,
                       bool isInclusive) {
  Lowering *l = s->l;
  Builder *b = &l->b;
  const uint32_t *thread = level->layout.thread;
  uint32_t bits = 0, lanes = 0;
  for (int i = first; i < LaneBits && thread[i] & level->axis &&
                      thread[i] == thread[first] << (i - first);
       i++) {
    bits |= thread[i];
    lanes |= 1u << i;
  }
  const char *mode = s->isReversed ? "down" : "up";
  MlirValue place = buildBinaryInt(
      b, OpAndI, buildBinaryInt(b, OpXorI, l->thread, s->isReversed * lanes),
      lanes);
  MlirValue last = buildBinaryInt(
      b, OpOrI, buildBinaryInt(b, OpAndI, l->thread, (WarpSize - 1) & ~lanes),
      !s->isReversed * lanes);
  Level totals = withoutBits(s, level, bits);
  Item *results = allocItems(s, &level->layout);
  int count = registerCount(&level->layout);
  for (int reg = 0; reg < count; reg++) {
    Item item = level->items[reg];
    for (uint32_t rest = lanes; rest; rest &= rest - 1) {
      MlirValue distance = buildI32(b, lowestBit(rest));
      item = join(s,
                  (Item){shuffleAll(l, mode, item.values, distance),
                         buildCompare(b, CmpUge, place, distance)},
                  item);
    }
    if (totals.axis)
      totals.items[reg].values = shuffleAll(l, "idx", item.values, last);
    results[reg] =
        isInclusive
            ? item
            : (Item){shuffleAll(l, mode, item.values, buildI32(b, 1 << first)),
                     buildCompare(b, CmpNe, place, buildI32(b, 0))};
  }
  Item *before = scanLevel(s, &totals, false);
  for (int reg = 0; reg < count; reg++)
    results[reg] = join(s, before[reg], results[reg]);
  return results;
}

static Item *itemsOf(Scanner *s, const Values *tiles) {
  intptr_t sources = mlirOperationGetNumOperands(s->op);
  Item *items = ARENA_ARRAY(s->l->arena, Item, tiles[0].count);
  for (intptr_t reg = 0; reg < tiles[0].count; reg++)
    for (intptr_t i = 0; i < sources; i++)
      VEC_PUSH(s->l->arena, items[reg].values, tiles[i].at[reg]);
  return items;
}

static Values tileOf(Scanner *s, const Item *items, int count,
                     intptr_t source) {
  Values tile = allocValues(s->l->arena, count);
  for (int reg = 0; reg < count; reg++)
    tile.at[reg] = items[reg].values.at[source];
  return tile;
}

// Each source has its own part of the op's scratch memory.
static Item *exchangeItems(Scanner *s, const Item *items) {
  Lowering *l = s->l;
  intptr_t sources = mlirOperationGetNumOperands(s->op);
  Passage *passages = ARENA_ARRAY(l->arena, Passage, sources);
  for (intptr_t i = 0; i < sources; i++) {
    int64_t offset;
    Exchange exchange = planPartials(s->op, i, &offset).exchange;
    passages[i] = (Passage){
        exchange,
        buildBinaryInt(&l->b, OpAddI, scratchAddress(l, s->op), offset),
        tileOf(s, items, registerCount(&exchange.from), i)};
  }
  buildPassages(l, passages, sources);
  Values *tiles = ARENA_ARRAY(l->arena, Values, sources);
  for (intptr_t i = 0; i < sources; i++)
    tiles[i] = passages[i].registers;
  return itemsOf(s, tiles);
}

static MlirValue hasThreadBit(Lowering *l, int bit) {
  return buildCompare(&l->b, CmpNe,
                      buildBinaryInt(&l->b, OpAndI, l->thread, 1 << bit),
                      buildI32(&l->b, 0));
}

static Item chooseItem(Lowering *l, MlirValue condition, Item then,
                       Item otherwise) {
  Item chosen = {choose(l, condition,
                        (then.values.count ? then : otherwise).values,
                        (otherwise.values.count ? otherwise : then).values)};
  MlirValue exists[2] = {then.exists, otherwise.exists};
  if (!exists[0].ptr && !exists[1].ptr && then.values.count &&
      otherwise.values.count)
    return chosen;
  for (int i = 0; i < 2; i++)
    if (!exists[i].ptr)
      exists[i] = buildBool(&l->b, (i ? otherwise : then).values.count);
  chosen.exists = buildSelect(&l->b, condition, exists[0], exists[1]);
  return chosen;
}

// Of the results for all warps, this warp's, over thread bits from `bit` up.
static Item ownItem(Scanner *s, const Level *level, const Level *all,
                    uint32_t index, int bit) {
  if (bit == level->layout.threadBits)
    return all->items[registerOf(&all->layout, index)];
  Item clear = ownItem(s, level, all, index, bit + 1);
  uint32_t own = level->layout.thread[bit] & level->axis;
  if (!own)
    return clear;
  Item set = ownItem(s, level, all, index | own, bit + 1);
  return chooseItem(s->l, hasThreadBit(s->l, bit), set, clear);
}

static Item *scanWarps(Scanner *s, const Level *level, bool isInclusive) {
  Level all = {planPartials(s->op, 0, &(int64_t){0}).exchange.to, level->axis,
               exchangeItems(s, level->items)};
  all.items = scanLevel(s, &all, isInclusive);
  Item *results = allocItems(s, &level->layout);
  for (int reg = 0; reg < registerCount(&level->layout); reg++)
    results[reg] =
        ownItem(s, level, &all, registerElement(&level->layout, reg), LaneBits);
  return results;
}

static Item *scanLevel(Scanner *s, const Level *level, bool isInclusive) {
  if (!level->axis)
    return isInclusive ? level->items : allocItems(s, &level->layout);
  for (int i = 0; i < level->layout.threadBits; i++)
    if (level->layout.thread[i] == lowestBit(level->axis))
      return i < LaneBits ? scanLanes(s, level, i, isInclusive)
                          : scanWarps(s, level, isInclusive);
  return scanRegisters(s, level, isInclusive);
}

// Both partners of a shuffle combine in one order, so that they agree.
static Item *foldInWarp(Scanner *s, const Layout *layout, uint32_t axis,
                        const Item *items) {
  Lowering *l = s->l;
  uint32_t mask = registerOf(layout, axis);
  Item *totals = allocItems(s, layout);
  for (int reg = 0; reg < registerCount(layout); reg++) {
    Item *total = &totals[gatherBits(reg, ~mask)];
    *total = join(s, *total, items[reg]);
  }
  for (int lane = 0; lane < LaneBits; lane++)
    for (int i = 0; layout->thread[lane] & axis &&
                    i < registerCount(layout) >> countBits(mask);
         i++) {
      Values own = totals[i].values;
      Values other = shuffleAll(l, "bfly", own, buildI32(&l->b, 1 << lane));
      MlirValue isLater = hasThreadBit(l, lane);
      Values left = choose(l, isLater, other, own);
      totals[i].values = combine(s, left, choose(l, isLater, own, other));
    }
  return totals;
}

void lowerCombining(Lowering *l, MlirOperation op) {
  Scanner s = {l, op, hasAttr(op, "reverse")};
  intptr_t sources = mlirOperationGetNumOperands(op);
  Values *tiles = ARENA_ARRAY(l->arena, Values, sources);
  for (intptr_t i = 0; i < sources; i++)
    tiles[i] = lowered(l, operandOf(op, i));
  Layout layout = valueLayout(operandOf(op, 0));
  Level level = {layout, axisMask(layout.shape, getIntAttr(op, "axis", 0)),
                 itemsOf(&s, tiles)};
  Item *items;
  int count = registerCount(&layout);
  if (opKind(op) == OpScan) {
    items = scanLevel(&s, &level, true);
  } else {
    Reduction plan = planReduction(op);
    items = exchangeItems(&s, foldInWarp(&s, &layout, level.axis, level.items));
    items = foldInWarp(&s, &plan.exchange.to, plan.partialMask, items);
    count >>= countBits(registerOf(&layout, level.axis));
  }
  for (intptr_t i = 0; i < sources; i++)
    setLowered(l, mlirOperationGetResult(op, i), tileOf(&s, items, count, i));
}
