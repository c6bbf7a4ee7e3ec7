// Waves.c: a model of a whole call, and the choices that the host makes by it.
//
// A call has four bottlenecks. The slowest counts most, but they overlap
// imperfectly, so each counts for more the nearer it is to that one:
//
// - Waves of programs, each as long as Cost.c says.
// - Power. A card that runs MMAs on every multiprocessor lowers its clock, the
//   more so the more bytes it moves.
// - L2 itself, which serves every multiprocessor's requests. It merges those
//   that neighbours make together, but a split-K cluster's all differ.
// - Reading each operand from memory once, and writing the results.
//
// To choose among a few numbers, the host packs each below its time, and takes
// the least.

#include "Waves.h"

#include "tilec/Dialect/Multicast.h"

// A part of a split loop is never so short that it mostly fills its pipeline.
enum { LeastTripsOfPart = 4, Choices = 64 };

static Formula withChoice(Formula best, Formula clocks, Formula choice) {
  Formula packed = plus(times(clocks, Choices), choice);
  return best ? smaller(best, packed) : packed;
}

// A cluster lies within one group of multiprocessors, and a card's groups leave
// some over for any cluster but a pair.
static Formula groupedMultiprocessors(MlirOperation op) {
  return nameValue(
      kernelOf(op),
      over(times(multiprocessors(op), targetOf(op)->costs->groupedPercent),
           100));
}

static Formula roomFor(MlirOperation kernel, Formula blocks) {
  Formula all = times(multiprocessors(kernel), plannedOccupancy(kernel));
  if (formulaIs(blocks, 1))
    return all;
  int64_t count;
  Formula grouped = groupedMultiprocessors(kernel);
  Formula usable = !formulaNumber(blocks, &count)
                       ? ifElse(above(blocks, 2), grouped, all)
                   : count > 2 ? grouped
                               : all;
  return larger(over(usable, blocks), 1);
}

static Formula unitsFor(const Waves *waves, const Formula side[2]) {
  Formula units = programsAlong(waves->kernel, waves->axes[2]);
  for (int i = 0; i < 2; i++) {
    Formula size = programsAlong(waves->kernel, waves->axes[i]);
    units = times(units, formulaIs(side[i], 1) ? size : cdiv(size, side[i]));
  }
  return units;
}

// With multicast, each block asks for its share of the rows.
static Formula requestClocks(const Work *work, const Formula side[2]) {
  Formula clocks = work->requests[Unshared];
  for (int i = 0; i < 2; i++)
    clocks = addTerm(clocks, formulaIs(side[i], 1)
                                 ? work->requests[i]
                                 : over(work->requests[i], side[i]));
  return clocks ? clocks : times(work->steps, 0);
}

// Of a whole program. The blocks of a cluster wait for each other at each step.
static Formula loopClocks(const Waves *waves, Formula requests,
                          Formula blocks) {
  Formula clocks = larger(waves->work.clocks, requests);
  Formula waiting =
      times(waves->work.steps, FITTED(waves->kernel, multicastStep));
  if (blocks->kind == FormulaNumber)
    return formulaIs(blocks, 1) ? clocks : plus(clocks, waiting);
  return plus(clocks, ifElse(above(blocks, 1), waiting, 0));
}

// An operand that several clusters read must reach both halves of L2. Returns
// what that adds to the time for memory.
static Formula rereadClocks(const Waves *waves, const Formula side[2]) {
  MlirOperation kernel = waves->kernel;
  Formula clocks = launchNumber(kernel, 0);
  for (int i = 0; i < 2; i++) {
    Formula own =
        over(waves->work.sharedBytes[i], FITTED(kernel, rereadBytesPerClock));
    if (own)
      clocks = plus(
          clocks, ifElse(above(programsAlong(kernel, waves->axes[i]), side[i]),
                         nameValue(kernel, own), 0));
  }
  return clocks;
}

//===--- Multicast --------------------------------------------------------===//

// Enough of the model to compare clusters. A split tail evens out the waves.
// Requests cost a little even where they are not the bottleneck.
static Formula clocksWithSides(const Waves *waves, const Formula side[2]) {
  MlirOperation kernel = waves->kernel;
  const Work *work = &waves->work;
  Formula blocks = folded(times(side[0], side[1]));
  Formula units = unitsFor(waves, side), room = roomFor(kernel, blocks);
  Formula requests = nameValue(kernel, requestClocks(work, side));
  Formula program =
      plus(plus(loopClocks(waves, requests, blocks), work->epilogue),
           over(requests, 8));
  Formula clocks = waves->partBytes ? over(times(units, program), room)
                                    : times(cdiv(units, room), program);
  clocks = plus(clocks, rereadClocks(waves, side));
  return formulaIs(blocks, 1) ? clocks
                              : plus(clocks, FITTED(kernel, multicastOverhead));
}

void chooseSides(Waves *waves, SideLimits limits) {
  enum { Base = 8 };
  static const int shapes[][2] = {{1, 1}, {2, 1}, {1, 2}, {2, 2},
                                  {4, 1}, {1, 4}, {4, 2}, {2, 4}};
  MlirOperation kernel = waves->kernel;
  Formula best = NULL;
  for (intptr_t i = 0; i < COUNT_OF(shapes); i++) {
    if (shapes[i][0] > limits.longest[0] || shapes[i][1] > limits.longest[1])
      continue;
    Formula side[2], fits = launchNumber(kernel, 1);
    for (int axis = 0; axis < 2; axis++) {
      side[axis] = launchNumber(kernel, shapes[i][axis]);
      if (limits.mustDivide && shapes[i][axis] > 1)
        fits = both(fits, divisible(programsAlong(kernel, waves->axes[axis]),
                                    side[axis]));
    }
    Formula clocks = clocksWithSides(waves, side);
    best = withChoice(
        best, formulaIs(fits, 1) ? clocks : ifElse(fits, clocks, 1LL << 56),
        launchNumber(kernel, shapes[i][0] * Base + shapes[i][1]));
  }
  Formula sides = addLet(kernel, "$sides", modulo(best, Choices));
  waves->side[0] = addLet(kernel, "$side0", over(sides, Base));
  waves->side[1] = addLet(kernel, "$side1", modulo(sides, Base));
}

void countUnits(Waves *waves) {
  MlirOperation kernel = waves->kernel;
  Formula ways = getFormulaAttr(kernel, AttrSplitK);
  waves->units = addLet(kernel, "$units", unitsFor(waves, waves->side));
  waves->blocks = ways ? ways : folded(times(waves->side[0], waves->side[1]));
  waves->room = addLet(kernel, "$room", roomFor(kernel, waves->blocks));
  if (!waves->work.clocks)
    return;
  waves->requests =
      addLet(kernel, "$requests", requestClocks(&waves->work, waves->side));
  waves->loop =
      addLet(kernel, "$loop",
             loopClocks(waves, waves->requests,
                        ways ? launchNumber(kernel, 1) : waves->blocks));
}

//===--- Split-K ----------------------------------------------------------===//

// As many as run at once.
Formula chooseWays(MlirOperation loop, int most) {
  int group = targetOf(loop)->costs->groupMultiprocessors;
  Formula inGroup = cdiv(times(programsInAll(loop), group),
                         larger(groupedMultiprocessors(loop), 1));
  Formula ways =
      smaller(over(group, inGroup), over(tripsOf(loop), LeastTripsOfPart));
  return larger(smaller(ways, most), 2);
}

// Of a multiprocessor that runs `rounds` blocks, each with one part of a loop
// and so many other clocks. Blocks that it holds together take no longer than
// one would alone, until their work fills it.
static Formula roundClocks(const Waves *waves, Formula rounds, Formula parts,
                           Formula other) {
  const Work *work = &waves->work;
  bool isWhole = formulaIs(parts, 1);
  Formula clocks = times(
      rounds, plus(isWhole ? waves->loop : over(waves->loop, parts), other));
  if (!work->alone)
    return clocks;
  // The first block's wait for its first operands is hidden by nothing.
  Formula start = FITTED(waves->kernel, copyLatency);
  Formula alone = plus(isWhole ? work->alone : over(work->alone, parts),
                       plus(other, start));
  return larger(plus(clocks, times(smaller(rounds, 1), start)),
                times(cdiv(rounds, work->residents), alone));
}

static Formula programClocks(const Waves *waves, Formula rounds,
                             Formula other) {
  return roundClocks(waves, rounds, launchNumber(waves->kernel, 1), other);
}

static Formula partClocks(const Waves *waves, Formula parts, Formula rounds) {
  return roundClocks(waves, rounds, parts, FITTED(waves->kernel, partOverhead));
}

// Writing them all, and the second launch, which reads them back.
static Formula sumClocks(const Waves *waves, Formula parts) {
  Formula slots = times(times(waves->tail, waves->blocks), parts);
  MlirOperation kernel = waves->kernel;
  // However few the programs, a block reads all the parts of at least one warp.
  Formula ofBlock = over(times(parts, waves->partBytes / warpsOf(kernel)),
                         FITTED(kernel, sumBlockBytesPerClock));
  return plus(plus(over(times(slots, waves->partBytes),
                        FITTED(kernel, sumBytesPerClock)),
                   ofBlock),
              FITTED(kernel, sumOverhead));
}

// Tries the most parts that fit in one wave, in two, and so on.
void chooseParts(Waves *waves, MlirOperation loop) {
  enum { MostRounds = 3 };
  MlirOperation kernel = waves->kernel;
  waves->tail = addLet(kernel, "$tail", modulo(waves->units, waves->room));
  Formula most = nameValue(
      kernel,
      larger(smaller(over(tripsOf(loop), LeastTripsOfPart), Choices - 1), 1));
  // The switch asks for parts even where they do not pay.
  Formula one = launchNumber(kernel, 1);
  Formula whole = programClocks(waves, one, launchNumber(kernel, 0));
  Formula best =
      switchValue(kernel, "tail", 0) ? NULL : withChoice(NULL, whole, one);
  for (int rounds = 1; rounds <= MostRounds; rounds++) {
    Formula parts = nameValue(kernel, smaller(over(times(waves->room, rounds),
                                                   larger(waves->tail, 1)),
                                              most));
    best =
        withChoice(best,
                   plus(partClocks(waves, parts, launchNumber(kernel, rounds)),
                        sumClocks(waves, parts)),
                   parts);
  }
  waves->parts =
      addLet(kernel, "$parts", ifElse(waves->tail, modulo(best, Choices), 1));
}

//===--- The cost ---------------------------------------------------------===//

static Formula spanClocks(const Waves *waves) {
  const Work *work = &waves->work;
  Formula program = plus(waves->loop, work->epilogue);
  Formula rounds =
      cdiv(times(waves->units, waves->blocks), multiprocessors(waves->kernel));
  if (hasAttr(waves->kernel, AttrClusterSides))
    rounds = cdiv(waves->units, waves->room);
  // With ping-pong, MMAs hide part of every epilogue but the last.
  if (pingPongGroups(waves->kernel) > 1)
    return minus(times(rounds, program),
                 over(times(times(minus(rounds, 1), work->epilogue),
                            FITTED(waves->kernel, hiddenPercent)),
                      100));
  Formula unsplit = programClocks(waves, rounds, work->epilogue);
  if (!waves->parts)
    return unsplit;
  // Blocks that share a multiprocessor take turns.
  int sharing = plannedOccupancy(waves->kernel);
  Formula whole = over(waves->units, waves->room),
          blocks = times(waves->tail, waves->parts);
  if (sharing > 1) {
    whole = times(whole, sharing);
    blocks = times(blocks, sharing);
  }
  Formula parts = partClocks(waves, waves->parts, cdiv(blocks, waves->room));
  return ifElse(above(waves->parts, 1),
                plus(programClocks(waves, whole, work->epilogue), parts),
                unsplit);
}

// What nothing overlaps.
static Formula launchClocks(const Waves *waves) {
  MlirOperation kernel = waves->kernel;
  // The model is least sure of swapped tiles, so they must win by so much.
  enum { SwapMargin = 1300 };
  bool isSwapped = switchValue(kernel, "swapped_width", 0);
  Formula clocks =
      launchNumber(kernel, waves->work.start + (isSwapped ? SwapMargin : 0));
  if (hasAttr(kernel, AttrSplitK))
    return folded(plus(clocks, FITTED(kernel, splitOverhead)));
  if (hasAttr(kernel, AttrClusterSides))
    clocks = plus(clocks, ifElse(above(waves->blocks, 1),
                                 FITTED(kernel, multicastOverhead), 0));
  return waves->parts ? plus(clocks, ifElse(above(waves->parts, 1),
                                            sumClocks(waves, waves->parts), 0))
                      : clocks;
}

// The cards of one target differ several times over in size, and their memory
// goes roughly with their multiprocessors. Hopper's cards do not differ so.
static Formula memoryRate(MlirOperation kernel) {
  const Target *target = targetOf(kernel);
  Formula rate = FITTED(kernel, streamBytesPerClock);
  return hasFeature(target, FeatureWgmma)
             ? rate
             : cdiv(times(rate, multiprocessors(kernel)),
                    target->costs->multiprocessors);
}

// A group of multiprocessors has one path to L2. A cluster that takes most of a
// group gains nothing from the groups that stay idle.
static Formula l2Clocks(const Waves *waves, Formula blocks) {
  MlirOperation kernel = waves->kernel;
  if (!hasAttr(kernel, AttrSplitK))
    return over(times(blocks, waves->requests), FITTED(kernel, requesters));
  int group = targetOf(kernel)->costs->groupMultiprocessors;
  Formula clusters =
      larger(waves->units, ifElse(above(waves->blocks, group / 2),
                                  over(multiprocessors(kernel), group), 0));
  return over(times(times(clusters, waves->blocks), waves->requests),
              FITTED(kernel, splitRequesters));
}

void setCost(const Waves *waves) {
  MlirOperation kernel = waves->kernel;
  const Work *work = &waves->work;
  if (!work->clocks)
    return;
  Formula blocks = times(waves->units, waves->blocks);
  const struct {
    const char *name;
    Formula clocks;
  } bottlenecks[] = {
      {"$span", spanClocks(waves)},
      {"$power", over(times(blocks, work->energy), multiprocessors(kernel))},
      {"$l2", l2Clocks(waves, blocks)},
      {"$memory", plus(over(work->bytes, memoryRate(kernel)),
                       rereadClocks(waves, waves->side))},
  };
  Formula clocks[COUNT_OF(bottlenecks)], slowest = launchNumber(kernel, 1);
  for (intptr_t i = 0; i < COUNT_OF(bottlenecks); i++) {
    clocks[i] = addLet(kernel, bottlenecks[i].name, bottlenecks[i].clocks);
    slowest = larger(slowest, clocks[i]);
  }
  slowest = addLet(kernel, "$slowest", slowest);
  Formula weighed = times(slowest, FITTED(kernel, slowestPercent));
  for (intptr_t i = 0; i < COUNT_OF(bottlenecks); i++)
    weighed = plus(
        weighed,
        times(clocks[i],
              over(times(clocks[i], FITTED(kernel, everyPercent)), slowest)));
  Formula cost =
      addLet(kernel, "$cost", plus(over(weighed, 100), launchClocks(waves)));
  setFormulaAttr(kernel, AttrCost, cost);
  // The next kernel's blocks then land wherever there is room, away from the
  // neighbours whose reads L2 would merge. Only a short call gains more.
  // The checks for that slowed attention's loop by up to 10%.
  if (!work->sharesLines && !work->worksBetweenMmas &&
      (hasAttr(kernel, AttrPersistent) || hasAttr(kernel, AttrSplitK)))
    setFormulaAttr(kernel, AttrAdmitsNext,
                   below(cost, targetOf(kernel)->costs->shortCallClocks));
}
