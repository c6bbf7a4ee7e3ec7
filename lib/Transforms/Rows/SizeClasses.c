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
// Beyond this, an unaligned row is as fast in shared memory as in registers.
enum { LongestPeeled = 2048 };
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

// Each thread pays for the shuffles of every reduction. So a lone large tile
// goes to few threads, as do the largest of those that are reduced twice.
// Otherwise more threads keep more loads in flight.
static int64_t elementsPerThread(const Lengths *lengths, Holding holding) {
  enum { ManyElements = 8192 };
  int64_t elements = largestPart(lengths, holding.size);
  if (isHeavy(lengths))
    return 16;
  if (isLone(lengths, holding.size))
    return 128;
  if (holding.mayPeel)
    return 32;
  if (holding.isSpread || holding.isChunked)
    return lengths->all.at[0]->vector > 4 ? 32 : 16;
  Ops reductions = nestedOpsOfKind(lengths->arena, lengths->kernel, OpReduce);
  return reductions.count > 1 && elements >= ManyElements &&
                 liveRegisters(lengths, holding.size) <= 2 * elements
             ? 32
             : 16;
}

static void presetWarps(const Lengths *lengths, Holding holding) {
  enum { LeastElements = 4096, FewWarps = 4, MostWarps = 16 };
  MlirOperation kernel = lengths->kernel;
  int64_t elements = largestPart(lengths, holding.size);
  if (chosenWarps(kernel) || elements < LeastElements ||
      nestedOpsOfKind(lengths->arena, kernel, OpDot).count)
    return;
  int64_t warps = elements / (WarpSize * elementsPerThread(lengths, holding));
  setIntAttr(kernel, AttrWarps, minInt(maxInt(warps, FewWarps), MostWarps));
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
                           Holding holding, bool spreads) {
  enum { Slowdown = 4 };
  MlirOperation kernel = lengths->kernel;
  Formula sms = multiprocessors(kernel);
  // A row may take a third of the blocks that shared memory has room for.
  int64_t perSm = maxInt(spreads ? 1 : 2, holding.occupancy / 3);
  Formula fit = atMost(chunks, times(sms, perSm));
  if (spreads && isStrided(lengths))
    return fit;
  int blocks =
      (spreads ? mostSpread(kernel) : 1) * (holding.isAligned ? Slowdown : 1);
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
    return both(pays, waitingPays(lengths, chunks, holding, spreads));
  return !holding.isAligned || (spreads && isStrided(lengths))
             ? pays
             : both(pays, below(programs, times(sms, BlocksPerSm)));
}

// A window twice as long halves a loop's overhead, and its waits for a load
// that is not kept. But it pads a short row more, which chunks never are, and
// several such loads would take too many registers.
static int64_t windowOfShare(const Lengths *lengths, Holding holding,
                             int64_t room) {
  enum { LeastPerThread = 8, LongestDoubled = 2048 };
  int64_t vector = lengths->all.at[0]->vector;
  int64_t size = holding.warps * WarpSize * maxInt(vector, LeastPerThread);
  int unkept = countUnkeptLoads(lengths);
  bool gains = unkept == 1 || (!unkept && holding.isChunked);
  return size << (gains && vector == LeastPerThread &&
                  size <= minInt(room / 4, LongestDoubled));
}

// The share of a row that a block can keep, if `holding.occupancy` blocks
// divide a multiprocessor between them. Its size is 0 if there is none.
static Holding planShare(const Pass *pass, Lengths *lengths, Holding holding) {
  enum { ForReductions = 2048, MostWarps = 16 };
  int64_t bytes = rereadBytes(lengths);
  if (bytes <= 0 || largestPart(lengths, 1) > 1 ||
      chosenWarps(lengths->kernel) || !switchIsOn(lengths->kernel, "hoist"))
    return (Holding){0};
  int warps = pass->target->limits.warps / holding.occupancy;
  int64_t room =
      (sharedBytesPerBlock(pass->target, holding.occupancy) - ForReductions) /
      bytes;
  holding.warps = minInt(1 << floorLog2(warps), MostWarps);
  holding.size = windowOfShare(lengths, holding, room);
  holding.share = room / holding.size * holding.size;
  return holding.share < 2 * holding.size ? (Holding){0} : holding;
}

static Holding planChunks(const Pass *pass, Lengths *lengths, bool isAligned) {
  // With no clusters every long row is in chunks, which must not be too short.
  enum { SmallBudget = 128 * 1024 };
  bool isCramped = pass->target->limits.sharedBytes < SmallBudget &&
                   !hasFeature(pass->target, FeatureClusters);
  int64_t asked = switchValue(lengths->kernel, "chunk", 0);
  Holding holding = planShare(pass, lengths,
                              (Holding){.isAligned = isAligned,
                                        .isChunked = true,
                                        .occupancy = isCramped ? 4 : 12});
  if (holding.size && !asked)
    return holding;
  // A chunk of columns has many results to exchange, so it is longer.
  int64_t elements =
      asked ? asked : ChunkElements << (isAligned && isStrided(lengths));
  while (!canAfford(lengths, elements))
    elements /= 2;
  int64_t size = windowFor(lengths, elements, BlockRegisters);
  return (Holding){size, isAligned, .mayPeel = mayPeel(size, isAligned),
                   .isChunked = true};
}

static void addChunkedVariant(Pass *pass, Lengths *lengths, bool isAligned) {
  int64_t asked = switchValue(lengths->kernel, "chunk", 0);
  Holding holding = planChunks(pass, lengths, isAligned);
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

static int countOwnRows(const Lengths *lengths) {
  int count = 0;
  FOR_EACH (op, lengths->ops)
    count += movesOwnRow(lengths, *op);
  return count;
}

// Padding costs as many instructions as elements do, so each class is for lanes
// that are mostly full. A kernel that moves more rows has more time for
// padding, and more code in each class, so it gets every other one.
static int64_t addLaneClasses(Pass *pass, const Lengths *lengths) {
  enum { Registers = 112, FewRows = 2 };
  static const struct {
    int most, lanes;
  } classes[] = {{10, 1}, {18, 1}, {27, WarpSize}, {36, WarpSize}};
  MlirOperation kernel = lengths->kernel;
  int most = classes[COUNT_OF(classes) - 1].most;
  if (chosenWarps(kernel) || switchValue(kernel, "pack", 0) ||
      lengths->all.at[0]->fixed || liveRegisters(lengths, most) > Registers ||
      !canAfford(lengths, LaneWarps * WarpSize * most) ||
      !canShareAmongLanes(lengths))
    return 0;
  int step = countOwnRows(lengths) <= FewRows ? 1 : 2;
  for (int i = step - 1; i < COUNT_OF(classes); i += step) {
    int each = classes[i].most;
    Holding holding = {ceilPowerOfTwo(each), .share = each, .warps = LaneWarps};
    MlirOperation variant =
        addClass(pass, kernel, holding, 1, each * classes[i].lanes);
    setStringAttr(variant, AttrWindowing, "lanes");
    // The class before has taken emptier lanes, so most places need no mask.
    if (i >= step)
      addGuard(variant,
               fillsLanes(lengths, each,
                          classes[i - step].most + (classes[i].lanes == 1)));
  }
  return most * WarpSize;
}

// Whether clusters should keep all their rows in shared memory. Misaligned
// weights would take too many registers beside a row.
static bool spreadsShares(const Lengths *lengths, bool isAligned) {
  return !isAligned && canSpread(lengths) && countUnkeptLoads(lengths);
}

// Where a window would be half empty. A cluster of three blocks or more is not.
static int64_t addSharedClasses(Pass *pass, Lengths *lengths, bool isAligned,
                                int64_t reached) {
  static const int occupancies[] = {12, 6, 4, 2};
  int count = canSpread(lengths) ? 2 : COUNT_OF(occupancies);
  // The shares of a cluster are as long as the second's, so it stands in.
  count -= spreadsShares(lengths, isAligned) && !lengths->all.at[0]->fixed;
  for (int i = 0; i < count; i++) {
    Holding holding = planShare(
        pass, lengths,
        (Holding){.isAligned = isAligned, .occupancy = occupancies[i]});
    if (holding.size && isWanted(lengths, reached, holding.share)) {
      addClass(pass, lengths->kernel, holding, 1, holding.share);
      reached = holding.share;
    }
  }
  return reached;
}

// Aligned rows need none: they have chunks, and for calls in place a loop over
// windows that is nearly as fast.
static int64_t addSharedCluster(Pass *pass, Lengths *lengths, int64_t reached) {
  Holding holding =
      planShare(pass, lengths, (Holding){.isSpread = true, .occupancy = 6});
  int64_t longest = holding.share * mostSpread(lengths->kernel);
  if (!isWanted(lengths, reached, longest))
    return reached;
  addClass(pass, lengths->kernel, holding, 1, longest);
  return longest;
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
  bool hasShares = planShare(pass, lengths, (Holding){.occupancy = 2}).size;
  for (const Rung *rung = ladder;
       rung < ladder + COUNT_OF(ladder) && !(isAllFixed && reached); rung++) {
    bool hasHalf = rung->kind == WithHalf;
    if (hasShares &&
        (isAligned ? rung->kind == Spread : rung->elements > LongestPeeled))
      reached = addSharedClasses(pass, lengths, isAligned, reached);
    if (hasShares && rung->kind == Spread && spreadsShares(lengths, isAligned))
      reached = addSharedCluster(pass, lengths, reached);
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
    if (rung->kind == Spread && !hasChunks &&
        ((isAligned && isStrided(lengths)) || rung->elements > ChunkElements)) {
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
  if (hasShares && spreads && !isAligned)
    reached = addSharedCluster(pass, lengths, reached);
  if (!hasChunks && !(isAllFixed && reached))
    addChunkedVariant(pass, lengths, isAligned);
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
