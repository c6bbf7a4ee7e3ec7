// Layouts.c: the layout algebra on random layouts, against element-by-element
// models that use none of its shortcuts.

#include "tilec/Analysis/Scratch.h"
#include "tilec/IR/Context.h"
#include "tilec/Support/Bits.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { Trials = 3000, MostBits = 14, Banks = 32, BankBytes = 4 };

static int trial;

static void check(bool holds, const char *what) {
  if (holds)
    return;
  fprintf(stderr, "trial %d failed: %s\n", trial, what);
  exit(1);
}

static uint32_t randomBelow(uint32_t limit) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 33) % limit;
}

static void shuffle(int64_t *order, int count) {
  for (int i = 0; i < count; i++) {
    int other = randomBelow(i + 1);
    order[i] = i;
    order[i] = order[other];
    order[other] = i;
  }
}

static Shape randomShape(void) {
  Shape shape = {1 + randomBelow(3), {1, 1, 1}};
  for (int bits = randomBelow(MostBits + 1); bits; bits--)
    shape.dim[randomBelow(shape.rank)] *= 2;
  return shape;
}

static Layout randomLayout(Shape shape, int threadBits) {
  Layout layout = {shape, threadBits};
  int64_t bits[MostBits];
  int left = floorLog2(elementCount(shape));
  shuffle(bits, left);
  for (int i = 0; i < threadBits; i++)
    if (left && randomBelow(8))
      layout.thread[i] = 1u << bits[--left];
  return layout;
}

static uint32_t heldBy(const Layout *layout, uint32_t thread, int reg) {
  uint32_t index = registerElement(layout, reg);
  for (int i = 0; i < layout->threadBits; i++)
    if (thread >> i & 1)
      index ^= layout->thread[i];
  return index;
}

static void unravel(Shape shape, uint32_t index, int64_t *place) {
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    place[axis] = index % shape.dim[axis];
    index /= shape.dim[axis];
  }
}

static bool holds(const Layout *layout, uint32_t thread, uint32_t index) {
  return heldBy(layout, thread, registerOf(layout, index)) == index;
}

static void checkCover(const Layout *layout) {
  static bool isSeen[1 << MostBits];
  memset(isSeen, 0, sizeof isSeen);
  int64_t count = 0;
  for (uint32_t thread = 0; thread < 1u << layout->threadBits; thread++) {
    if (thread & replicaMask(layout))
      continue;
    for (int reg = 0; reg < registerCount(layout); reg++, count++) {
      uint32_t index = heldBy(layout, thread, reg);
      check(!isSeen[index], "first replicas hold an element once");
      check(registerOf(layout, index) == reg, "registerOf finds its register");
      isSeen[index] = true;
    }
  }
  check(count == elementCount(layout->shape), "every element is held");
}

// After a transpose or a collapse, a thread still holds what it held.
static void checkShapeOps(const Layout *layout) {
  Shape shape = layout->shape, smaller = shape;
  int64_t order[MaxRank] = {0}, place[MaxRank] = {0};
  shuffle(order, shape.rank);
  smaller.dim[order[0]] = 1;
  Layout turned = transposeLayout(layout, order);
  Layout collapsed = collapseLayout(layout, smaller);
  for (int sample = 0; sample < 32; sample++) {
    uint32_t thread = randomBelow(1u << layout->threadBits);
    unravel(shape, heldBy(layout, thread, randomBelow(registerCount(layout))),
            place);
    uint32_t moved = 0, kept = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
      moved = moved * shape.dim[order[axis]] + place[order[axis]];
      kept = kept * smaller.dim[axis] + (axis == order[0] ? 0 : place[axis]);
    }
    check(holds(&turned, thread, moved), "a transpose moves no data");
    check(holds(&collapsed, thread, kept), "a collapse moves no data");
  }
}

static void checkCoalesced(Shape shape, int warps) {
  int axis = shape.rank - 1, run = minInt(1 << randomBelow(4), shape.dim[axis]);
  Layout layout = coalescedLayout(shape, axis, run, warps);
  checkCover(&layout);
  check(runLength(&layout, axis) >= run, "a thread holds its run");
  for (uint32_t i = 0; i < minInt(WarpSize * run, shape.dim[axis]); i++)
    check(heldBy(&layout, i / run, i % run) == i, "lanes hold runs in order");
}

static void checkAttribute(MlirContext context, const Layout *layout) {
  Layout read;
  check(!readLayout(layoutAttr(context, layout), layout->shape, &read) &&
            sameLayout(&read, layout),
        "a layout is read back from its attribute");
}

// The hardware's pattern: row r's 16-byte pieces are XORed with bits of r.
static void checkPanels(MlirContext context) {
  int along = randomBelow(2), size = 1 << randomBelow(3);
  int64_t width = 16 << randomBelow(4), rows = 8 << randomBelow(2), place[2];
  Shape shape = {2};
  shape.dim[along] = (width << randomBelow(2)) / size;
  shape.dim[1 - along] = rows;
  SharedLayout panels = panelLayout(
      sharedType(shape.dim, intType(context, 8 * size), along, width));
  for (uint32_t index = 0; index < elementCount(shape); index++) {
    unravel(shape, index, place);
    int64_t row = place[1 - along], byte = place[along] * size;
    int64_t twist = row / (128 / width) % (width / 16) * 16;
    check(sharedOffset(&panels, index) ==
              (byte / width * rows + row) * width + (byte % width ^ twist),
          "panels are swizzled as TMA does it");
  }
}

static void checkOneToOne(const Exchange *exchange, int size) {
  bool *isTaken = calloc(exchange->bytes, 1);
  for (uint32_t i = 0; i < elementCount(exchange->from.shape); i++) {
    if (i & exchange->roundMask)
      continue;
    uint32_t offset = sharedOffset(&exchange->shared, i);
    check(offset % size == 0 && offset + size <= exchange->bytes,
          "an element is aligned, and inside the scratch");
    check(!isTaken[offset], "each element of a round has bytes of its own");
    isTaken[offset] = true;
  }
  free(isTaken);
}

// The bytes that a thread finds side by side in both layouts, up to 16.
static int vectorBytes(const Exchange *exchange, int size) {
  uint32_t common = registerMask(&exchange->from) &
                    registerMask(&exchange->to) & ~exchange->roundMask;
  int bytes = size;
  for (; common && bytes < 16; common &= common - 1, bytes *= 2)
    check(sharedOffset(&exchange->shared, lowestBit(common)) == (uint32_t)bytes,
          "registers that both layouts have form a vector");
  return bytes;
}

// The lanes that are served together may share a word, but not a bank.
static void checkBanks(const Exchange *exchange, const Layout *layout,
                       int bytes) {
  int lanes = Banks * BankBytes / maxInt(bytes, BankBytes);
  for (int first = 0; first < WarpSize; first += lanes) {
    uint32_t ends[Banks] = {0};
    for (int lane = first; lane < first + lanes; lane++) {
      uint32_t word =
          sharedOffset(&exchange->shared, heldBy(layout, lane, 0)) / BankBytes;
      for (uint32_t end = word + ceilDiv(bytes, BankBytes); word < end;
           word++) {
        check(!ends[word % Banks] || ends[word % Banks] == word + 1,
              "an exchange has no bank conflict");
        ends[word % Banks] = word + 1;
      }
    }
  }
}

static void checkExchange(const Layout *from, const Layout *to, int size) {
  Exchange exchange = planExchange(from, to, size);
  check(!exchange.bytes == sameLayout(from, to), "only equal layouts are free");
  if (!exchange.bytes)
    return;
  check(!(exchange.roundMask & ~(registerMask(from) & registerMask(to))),
        "every thread takes part in every round");
  checkOneToOne(&exchange, size);
  checkBanks(&exchange, from, vectorBytes(&exchange, size));
  checkBanks(&exchange, to, vectorBytes(&exchange, size));
}

int main(void) {
  MlirContext context = createContext();
  for (trial = 0; trial < Trials; trial++) {
    Shape shape = randomShape();
    int warpBits = randomBelow(4);
    Layout from = randomLayout(shape, LaneBits + warpBits);
    Layout to = randomLayout(shape, LaneBits + warpBits);
    checkCover(&from);
    checkShapeOps(&from);
    checkCoalesced(shape, 1 << warpBits);
    checkAttribute(context, &from);
    checkPanels(context);
    checkExchange(&from, &to, 1 << randomBelow(4));
  }
  mlirContextDestroy(context);
  return 0;
}
