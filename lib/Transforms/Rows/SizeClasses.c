// SizeClasses.c: the variants of a kernel whose tiles have long axes.
//
//   func @softmax       ->   func @softmax_aligned64 {tile.window = 64}
//                            ...
//                            func @softmax_general {tile.windowing = "loop"}
//
// An axis is long if its length is known only at run time, or is more than a
// block should hold. There are two ladders of size classes: one for aligned
// views and one for any. A class guards every length alike, so that its tiles
// fit in registers. Each ladder ends in a variant that gives each window a
// block, and one that loops over windows. The last takes any valid input. This
// pass only plans their windows, for --tile-window.

#include "Chunks.h"
#include "Lanes.h"
#include "Peel.h"
#include "Spread.h"
#include "Tiles.h"
#include "Variants.h"

#include "tilec/Analysis/CodeSize.h"
#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

#include <inttypes.h>

// Of a block's 65,536 registers and a thread's 255, those that tiles may fill.
enum { BlockRegisters = 40960, ThreadRegisters = 160 };
enum { LargestDependentLaunch = 4096 };
// A kernel of more ops gets one coarse ladder, to bound the time that it takes.
enum { MostOps = 500, LargeKernelElements = 256 };
// A class is left out if its work for each place, times its elements, passes
// this.
enum { MostWork = 1 << 21 };
enum { ShortestClass = 8 };
// Every class repeats a kernel's matmuls, so lengths beside them get only one.
enum { AsideElements = 256 };
// A sorting network has hundreds of ops, and takes longer than any load. So a
// kernel with one gets small windows, and no aligned variants.
enum { SortedElements = 2048 };
enum { LoopWindowElements = 8192, ChunkElements = 8192 };

typedef enum {
  Plain,
  WithHalf, // It holds half as much again, if the kernel allows that.
  Spread,
  Unspread // Only for a kernel that cannot be spread.
} RungKind;

typedef struct {
  int64_t elements; // Of one block's window on the largest tile.
  RungKind kind;
  bool isFine; // Where compiling it would gain least, it is left out.
} Rung;

// clang-format off
static const Rung ladder[] = {
    {16, Plain, true},   {32, Plain, true},
    {64},                {128, Plain, true},
    {256},               {512, Plain, true},
    {1024},              {2048, Plain, true},
    {4096},              {4096, WithHalf, true},
    {8192},
    {8192, Spread},      {16384, Spread},
    {16384, Unspread},   {32768, Unspread}};
// clang-format on

// The longest window, if any, with which a block's tiles fit its registers.
static int64_t windowFor(const Lengths *lengths, int64_t elements,
                         int64_t registers) {
  int64_t size = elements, warps = chosenWarps(lengths->kernel);
  if (warps)
    registers = minInt(registers, warps * WarpSize * ThreadRegisters);
  while (size && (largestPart(lengths, size) > elements ||
                  liveRegisters(lengths, size) > registers))
    size /= 2;
  return size;
}

static bool sorts(const Lengths *lengths) {
  return nestedOpsOfKind(lengths->arena, lengths->kernel, OpTopK).count;
}

// About the instructions for each place of the long axes. An op counts once at
// least, and a scan runs its function twice.
static int64_t workPerPlace(const Lengths *lengths) {
  int64_t work = lengths->ops.count;
  FOR_EACH (op, lengths->ops) {
    OpKind parent = opKind(parentOf(*op));
    if (isElementwise(*op) &&
        (longTile(lengths, resultOf(*op)) || hasCombinerRegion(parent)))
      work +=
          maxInt(instructionsPerElement(*op) - 1, 0) * (1 + (parent == OpScan));
  }
  return work;
}

// Whether library functions make up most of its code. A thread then holds few
// elements, as each repeats them.
static bool isHeavy(const Lengths *lengths) {
  enum { MostCalled = 64 };
  return workPerPlace(lengths) - lengths->ops.count > MostCalled;
}

// Whether the kernel's code would stay small enough with so large a window.
static bool canAfford(const Lengths *lengths, int64_t elements) {
  return workPerPlace(lengths) * elements <= MostWork &&
         (elements <= SortedElements || !sorts(lengths));
}

static bool isTooShort(const Lengths *lengths, int64_t size) {
  return size < maxInt(ShortestClass, longestTopK(lengths));
}

static MlirOperation addSmallVariant(Pass *pass, MlirOperation kernel,
                                     const char *name, int64_t least,
                                     int64_t most, bool isAligned,
                                     Lengths *lengths) {
  MlirOperation variant = addVariant(pass, kernel, name);
  findLengths(pass, variant, lengths);
  setUnitAttr(variant, AttrSmall);
  FOR_EACH (length, lengths->all) {
    Formula size = (*length)->formula;
    if ((*length)->fixed)
      continue;
    addGuard(variant, atMost(size, most));
    if (least)
      addGuard(variant, atLeast(size, least));
    if (isAligned && (*length)->vector > 1)
      addGuard(variant, divisible(size, (*length)->vector));
  }
  return variant;
}

static void planWindows(const Lengths *lengths, int64_t size,
                        const char *windowing, bool isAligned) {
  MlirOperation variant = lengths->kernel;
  setIntAttr(variant, AttrWindow, size);
  setStringAttr(variant, AttrWindowing, windowing);
  setIntAttr(variant, AttrLongAxis, lengths->longFixedSize);
  if (isAligned)
    setUnitAttr(variant, AttrWantsAligned);
}

// Whether about one large tile is alive at a time.
static bool isLone(const Lengths *lengths, int64_t size) {
  return 2 * liveRegisters(lengths, size) < 3 * largestPart(lengths, size);
}

// Each thread pays for the shuffles of every reduction, so a lone large tile
// goes to few threads. With several, more threads keep more loads in flight.
static void presetWarps(const Lengths *lengths, Holding holding) {
  enum { LeastElements = 4096, FewWarps = 4, MostWarps = 16 };
  MlirOperation kernel = lengths->kernel;
  int64_t elements = largestPart(lengths, holding.size);
  if (chosenWarps(kernel) || elements < LeastElements ||
      nestedOpsOfKind(lengths->arena, kernel, OpDot).count)
    return;
  bool isNarrow = lengths->all.at[0]->vector > 4;
  int64_t each =
      isHeavy(lengths)                ? 16
      : isLone(lengths, holding.size) ? 128
      : holding.mayPeel || ((holding.isSpread || holding.isChunked) && isNarrow)
          ? 32
          : 16;
  setIntAttr(kernel, AttrWarps,
             minInt(maxInt(elements / (WarpSize * each), FewWarps), MostWarps));
}

static void preferSwitch(Pass *pass, MlirOperation variant, const char *name,
                         int64_t value) {
  if (switchValue(variant, name, -1) < 0)
    applySwitch(pass->arena, variant,
                arenaFormat(pass->arena, "%s=%" PRId64, name, value));
}

static void planHolding(Pass *pass, const Lengths *lengths, Holding holding,
                        int64_t longest) {
  MlirOperation variant = lengths->kernel;
  if (holding.warps)
    setIntAttr(variant, AttrWarps, holding.warps);
  presetWarps(lengths, holding);
  if (holding.share)
    setIntAttr(variant, AttrShare, holding.share);
  // Programmatic dependent launch saves under 1% here, and costs large blocks
  // as much as 25%.
  if (largestPart(lengths, longest) > LargestDependentLaunch)
    preferSwitch(pass, variant, "early", 0);
  // The tiles fill the registers already.
  if (!lengths->areAside)
    preferSwitch(pass, variant, "prefetch", 0);
  planWindows(lengths, holding.size,
              holding.isSpread    ? "spread"
              : holding.isChunked ? "chunks"
              : holding.hasHalf   ? "one_and_half"
                                  : "one",
              holding.isAligned);
}

static MlirOperation addClass(Pass *pass, MlirOperation kernel, Holding holding,
                              int64_t shortest, int64_t longest) {
  const char *name =
      arenaFormat(pass->arena, "%s%" PRId64,
                  holding.isAligned ? "aligned" : "unaligned", longest);
  Lengths lengths;
  addSmallVariant(pass, kernel, name, shortest, longest, holding.isAligned,
                  &lengths);
  planHolding(pass, &lengths, holding, longest);
  return lengths.kernel;
}

// Whether a kernel's long axis runs down columns.
static bool isStrided(const Lengths *lengths) {
  return lengths->all.at[0]->vector == 1 && largestPart(lengths, 1) > 1;
}

// Whether blocks that wait for each other beat a loop over windows. They do if
// they can be resident together. If not, they repeat much of their work, so the
// loop must leave most of the GPU idle.
static Formula waitingPays(const Lengths *lengths, Formula chunks,
                           bool isAligned, bool spreads) {
  enum { Slowdown = 4 };
  MlirOperation kernel = lengths->kernel;
  Formula sms = multiprocessors(kernel);
  Formula fit = atMost(chunks, times(sms, spreads ? 1 : 2));
  if (spreads && isStrided(lengths))
    return fit;
  int blocks = (spreads ? mostSpread(kernel) : 1) * (isAligned ? Slowdown : 1);
  return either(fit, atMost(times(gridPrograms(kernel), blocks), sms));
}

// A cluster starts sooner, with no scratch memory to clear, so it gets small
// calls. A loop that reads aligned rows once gets those that fill the GPU.
static Formula chunksPay(const Lengths *lengths, Holding holding) {
  enum { LeastElements = 1 << 20, BlocksPerSm = 4 };
  MlirOperation kernel = lengths->kernel;
  Formula programs = gridPrograms(kernel), sms = multiprocessors(kernel);
  Formula chunks = cdiv(lengths->all.at[0]->formula, placesOfBlock(holding));
  Formula pays = launchNumber(kernel, 1);
  bool spreads = holding.isAligned && canSpread(lengths);
  if (spreads)
    pays =
        atLeast(times(programs, chunks),
                LeastElements / largestPart(lengths, placesOfBlock(holding)));
  if (waitsForLaterChunks(lengths))
    return both(pays, waitingPays(lengths, chunks, holding.isAligned, spreads));
  return !holding.isAligned || (spreads && isStrided(lengths))
             ? pays
             : both(pays, below(programs, times(sms, BlocksPerSm)));
}

// The share of a row that a block can keep, if `occupancy` blocks divide a
// multiprocessor's shared memory between them. Its size is 0 if there is none.
static Holding planShare(const Pass *pass, Lengths *lengths, int occupancy,
                         bool isAligned) {
  enum { ForReductions = 2048, WarpsInAll = 48, ElementsPerThread = 8 };
  int64_t bytes = rereadBytes(lengths);
  if (bytes <= 0 || largestPart(lengths, 1) > 1 ||
      chosenWarps(lengths->kernel) || !switchIsOn(lengths->kernel, "hoist"))
    return (Holding){0};
  int warps = 1 << floorLog2(WarpsInAll / occupancy);
  int64_t size = warps * WarpSize * ElementsPerThread;
  int64_t room = sharedBytesPerBlock(pass->target, occupancy) - ForReductions;
  int64_t share = room / bytes / size * size;
  return share < 2 * size
             ? (Holding){0}
             : (Holding){size, isAligned, .share = share, .warps = warps};
}

static Holding planChunks(const Pass *pass, Lengths *lengths, bool isAligned) {
  // With no clusters every long row is in chunks, which must not be too short.
  enum { SmallBudget = 128 * 1024 };
  bool isCramped = pass->target->limits.sharedBytes < SmallBudget &&
                   !hasFeature(pass->target, FeatureClusters);
  int64_t asked = switchValue(lengths->kernel, "chunk", 0);
  Holding holding = planShare(pass, lengths, isCramped ? 4 : 12, isAligned);
  if (holding.size && !asked)
    return holding;
  // A chunk of columns has many results to exchange, so it is longer.
  int64_t elements =
      asked ? asked : ChunkElements << (isAligned && isStrided(lengths));
  while (!canAfford(lengths, elements))
    elements /= 2;
  int64_t size = windowFor(lengths, elements, BlockRegisters);
  return (Holding){size, isAligned, .mayPeel = mayPeel(size, isAligned)};
}

static void addChunkedVariant(Pass *pass, Lengths *lengths, bool isAligned) {
  int64_t asked = switchValue(lengths->kernel, "chunk", 0);
  Holding holding = planChunks(pass, lengths, isAligned);
  holding.isChunked = true;
  int64_t size = placesOfBlock(holding);
  if (!canChunk(lengths) || isTooShort(lengths, size))
    return;
  Lengths own;
  MlirOperation variant =
      addSmallVariant(pass, lengths->kernel,
                      isAligned ? "aligned_chunked" : "unaligned_chunked",
                      asked ? 1 : size + 1, SMALL_LIMIT - 1, isAligned, &own);
  Formula pays = chunksPay(&own, holding);
  if (!asked && !formulaIs(pays, 1))
    addGuard(variant, pays);
  planHolding(pass, &own, holding, size);
  enum { MostRegisters = 255 };
  if (pass->target->spillsSmallBlocks && hasAttr(variant, AttrWarps) &&
      !waitsForLaterChunks(&own))
    preferSwitch(
        pass, variant, "registers",
        minInt(pass->target->limits.registers / (warpsOf(variant) * WarpSize),
               MostRegisters));
}

// Each of these adds classes above `reached`, and returns the length that the
// last takes. A fixed length needs only one.
static bool isWanted(const Lengths *lengths, int64_t reached, int64_t longest) {
  int64_t fixed = lengths->all.at[0]->fixed;
  return longest > reached && longest >= fixed && !(fixed && reached);
}

// Padding costs as many instructions as elements do, so each class is for lanes
// that are mostly full. Between them, the last two take every length above the
// others', up to a warp's worth.
static int64_t addLaneClasses(Pass *pass, const Lengths *lengths) {
  enum { Registers = 112 };
  static const struct {
    int least, most, lanes;
  } classes[] = {
      {0, 14, 1}, {15, 24, 1}, {24, 32, WarpSize}, {32, 48, WarpSize}};
  MlirOperation kernel = lengths->kernel;
  int most = classes[COUNT_OF(classes) - 1].most;
  if (chosenWarps(kernel) || switchValue(kernel, "pack", 0) ||
      lengths->all.at[0]->fixed || liveRegisters(lengths, most) > Registers ||
      !canAfford(lengths, LaneWarps * WarpSize * most) ||
      !canShareAmongLanes(lengths))
    return 0;
  for (int i = 0; i < COUNT_OF(classes); i++) {
    int each = classes[i].most;
    Holding holding = {ceilPowerOfTwo(each), .share = each, .warps = LaneWarps};
    MlirOperation variant =
        addClass(pass, kernel, holding, 1, each * classes[i].lanes);
    setStringAttr(variant, AttrWindowing, "lanes");
    if (classes[i].least)
      addGuard(variant, fillsLanes(lengths, each, classes[i].least));
  }
  return most * WarpSize;
}

// Where a window would be half empty. From four blocks on, a cluster is not.
static int64_t addSharedClasses(Pass *pass, Lengths *lengths, bool isAligned,
                                int64_t reached) {
  static const int occupancies[] = {12, 6, 4, 2};
  for (int i = 0; i < COUNT_OF(occupancies) - canSpread(lengths); i++) {
    Holding holding = planShare(pass, lengths, occupancies[i], isAligned);
    if (holding.size && isWanted(lengths, reached, holding.share)) {
      addClass(pass, lengths->kernel, holding, 1, holding.share);
      reached = holding.share;
    }
  }
  return reached;
}

// For the calls that chunks refuse, as those in place. Aligned ones have a loop
// over windows that is nearly as fast.
static void addSharedCluster(Pass *pass, Lengths *lengths, int64_t reached) {
  enum { Occupancy = 6 };
  Holding holding = planShare(pass, lengths, Occupancy, false);
  holding.isSpread = true;
  int64_t longest = holding.share * mostSpread(lengths->kernel);
  if (isWanted(lengths, reached, longest))
    addClass(pass, lengths->kernel, holding, 1, longest);
}

static void addLadder(Pass *pass, Lengths *lengths, bool isAligned) {
  int64_t fixed = 0, reached = 0;
  bool isAllFixed = true, hasChunks = false, spreads = canSpread(lengths);
  bool isLarge = lengths->ops.count > MostOps;
  bool isCoarse =
      isLarge || sorts(lengths) || (!isAligned && isStrided(lengths));
  if ((isLarge || lengths->areAside) && !isAligned)
    return;
  if (switchValue(lengths->kernel, "chunk", 0) > 1 && canChunk(lengths)) {
    addChunkedVariant(pass, lengths, isAligned);
    return;
  }
  FOR_EACH (length, lengths->all) {
    fixed = maxInt(fixed, (*length)->fixed);
    isAllFixed &= (*length)->fixed != 0;
  }
  if (!isAligned && !isCoarse)
    reached = addLaneClasses(pass, lengths);
  bool hasShares = planShare(pass, lengths, 2, isAligned).size;
  for (const Rung *rung = ladder;
       rung < ladder + COUNT_OF(ladder) && !(isAllFixed && reached); rung++) {
    bool hasHalf = rung->kind == WithHalf;
    if (hasShares && rung->elements == ChunkElements &&
        rung->kind == (isAligned ? Spread : Plain))
      reached = addSharedClasses(pass, lengths, isAligned, reached);
    // Chunks beat blocks that would take more registers, or much more code.
    if ((isAllFixed && reached) ||
        ((hasShares || isHeavy(lengths)) && rung->elements > ChunkElements &&
         canChunk(lengths)))
      break;
    if (rung->kind == (spreads ? Unspread : Spread) ||
        (rung->isFine && isCoarse) ||
        (hasHalf && !(isAligned && canHoldInTwo(lengths))))
      continue;
    if (lengths->areAside && !isAllFixed && rung->elements != AsideElements)
      continue;
    if (!canAfford(lengths, rung->elements))
      break;
    int64_t size =
        windowFor(lengths, rung->elements, BlockRegisters / (1 + hasHalf));
    int64_t longest = rung->kind == Spread ? size * mostSpread(lengths->kernel)
                                           : size + hasHalf * size / 2;
    if (hasHalf && size < 2 * WidestAccess)
      continue;
    if (isTooShort(lengths, size) || longest <= reached || longest < fixed)
      continue;
    // On large calls, chunks beat a cluster of large blocks, or one of columns.
    if (rung->kind == Spread && isAligned && !hasChunks &&
        (isStrided(lengths) || rung->elements > ChunkElements)) {
      addChunkedVariant(pass, lengths, isAligned);
      hasChunks = true;
    }
    // The shorter classes have taken what they can.
    int64_t shortest =
        isAligned || rung->kind == Spread || lengths->all.count > 1
            ? 1
            : reached + 1;
    reached = longest;
    Holding holding = {size, isAligned, rung->kind == Spread,
                       mayPeel(size, isAligned), hasHalf};
    addClass(pass, lengths->kernel, holding, shortest, longest);
  }
  if (!hasChunks && !(isAllFixed && reached))
    addChunkedVariant(pass, lengths, isAligned);
  if (hasShares && spreads && !isAligned)
    addSharedCluster(pass, lengths, reached);
}

// The window of the variant that loops over windows. It is smaller, since the
// loops also hold partial results, and perhaps 64-bit addresses.
static int64_t loopWindow(const Lengths *lengths, bool isAligned) {
  int64_t elements = isAligned ? LoopWindowElements : LoopWindowElements / 4;
  if (lengths->ops.count > MostOps)
    elements = LargeKernelElements;
  return maxInt(windowFor(lengths, elements, 2 * elements),
                maxInt(longestTopK(lengths), 1));
}

static void addAlignedVariants(Pass *pass, Lengths *lengths) {
  FOR_EACH (length, lengths->all)
    if ((*length)->fixed % (*length)->vector)
      return;
  addLadder(pass, lengths, true);
  Lengths own;
  MlirOperation variant = addSmallVariant(pass, lengths->kernel, "aligned", 0,
                                          SMALL_LIMIT - 1, true, &own);
  if (!lengths->areAside)
    preferSwitch(pass, variant, "prefetch", 0);
  planWindows(&own, loopWindow(lengths, true), "loop", true);
}

bool makeSizeClasses(Pass *pass, MlirOperation kernel) {
  Lengths lengths;
  if (hasAttr(kernel, AttrVariant))
    return true;
  if (!findLengths(pass, kernel, &lengths))
    return false;
  if (!lengths.all.count)
    return true;
  if (switchIsOn(kernel, "aligned")) {
    if (!sorts(&lengths))
      addAlignedVariants(pass, &lengths);
    addLadder(pass, &lengths, false);
  }
  planWindows(&lengths, loopWindow(&lengths, false), "loop", false);
  makeGeneral(pass, kernel);
  return true;
}
