// Selection.c: keep a short list of variants, out of a cross product.
//
// The runtime's own evaluator prices every variant on many made-up calls. The
// variants are then taken greedily, each time the one that most lowers the
// calls' losses against their best variants, for the time that it takes to
// compile, until none helps or the list is full.

#include "Choices.h"

#include "tilec/Dialect/Description.h"
#include "tilec/Dialect/Launch.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"
#include "tilec_inspect.h"

#include <math.h>

enum { Samples = 768 };
// What a large variant's functions take to compile.
enum { FirstLaunch = 12, LaterLaunch = 4 };
// What a launch costs in any case, so that tiny calls do not decide the list.
enum { LaunchClocks = 4000 };
static const double leastGain = 0.0005;

static TilecModule *describe(Ops variants) {
  Text text = {0};
  describeCosts(&text, variants);
  TilecModule *module = NULL;
  tilecModuleDescribe(text.data, &module);
  textFree(&text);
  return module;
}

// A multiple of 8 up to 32768. Large ones are likelier, as in real use.
static int64_t sampleSize(uint64_t *state) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  double uniform = (double)(*state >> 40) / (1 << 24);
  int64_t size = (int64_t)exp2(5 + 10 * pow(uniform, 0.8));
  int64_t round = (int64_t)1 << (floorLog2(size) - 1);
  // Half are round numbers, and half may put rows off their cache lines.
  const int64_t units[] = {8, 16, round, round};
  return roundUp(size, maxInt(units[*state >> 38 & 3], 8));
}

// Whether the variant takes only calls in which the scalar, a stride, is 1.
static bool requiresUnit(Arena *arena, MlirOperation variant,
                         const char *name) {
  Formula wanted =
      equals(nameFormula(mlirOperationGetContext(variant), name), 1);
  Formulas assertions = interfaceOf(arena, variant).assertions;
  FOR_EACH (assertion, assertions)
    if (*assertion == wanted)
      return true;
  return hasGuard(variant, wanted);
}

// For half of the calls that a thin variant is the model of, a size that it
// takes.
static int64_t sampleNamed(uint64_t *state, MlirOperation model,
                           const char *name) {
  int64_t size = sampleSize(state);
  if (!hasAttr(model, AttrThin) || *state >> 37 & 1)
    return size;
  Formula value = nameFormula(mlirOperationGetContext(model), name);
  return minInt(size, guardedRange(model, value).high);
}

// The call has the unit strides that `model` wants. Fails if the sizes break
// one of the kernel's assertions.
static bool priceSample(Arena *arena, const TilecKernel *kernel,
                        MlirOperation model, uint64_t *state, intptr_t count,
                        int64_t *costs) {
  int64_t *dimensions = ARENA_ARRAY(arena, int64_t, kernel->dimensionCount);
  for (size_t i = 0; i < kernel->dimensionCount; i++)
    dimensions[i] = sampleNamed(state, model, kernel->dimensions[i]);
  void **arguments = ARENA_ARRAY(arena, void *, kernel->paramCount);
  for (size_t i = 0; i < kernel->paramCount; i++) {
    // A scalar takes the low bytes; a view or a pointer, an address of its own.
    TilecView *view = arguments[i] = ARENA_NEW(arena, TilecView);
    bool isScalar = kernel->params[i]->kind == TILEC_PARAM_SCALAR;
    view->data =
        (void *)(uintptr_t)(isScalar
                                ? (uint64_t)sampleNamed(state, model,
                                                        kernel->params[i]->name)
                                : (uint64_t)(i + 1) << 48);
    if (isScalar && requiresUnit(arena, model, kernel->params[i]->name))
      view->data = (void *)1;
  }
  return tilecInferShapes(kernel, kernel->paramCount, arguments, dimensions) ==
             TILEC_OK &&
         tilecEstimateCosts(
             kernel, kernel->paramCount, (const void *const *)arguments,
             targetOf(model)->costs->multiprocessors, count, costs) == TILEC_OK;
}

static bool hasWgmma(MlirOperation variant) {
  return hasFeature(targetOf(variant), FeatureWgmma);
}

// For each call, the logarithm of each variant's cost.
typedef VEC(double *) Prices;

static Prices priceSamples(Arena *arena, Ops variants) {
  Prices prices = {0}, tiny = {0};
  TilecModule *module = describe(variants);
  int64_t *costs = ARENA_ARRAY(arena, int64_t, variants.count);
  uint64_t state = 0;
  for (int i = 0; module && i < Samples; i++) {
    if (!priceSample(arena, tilecModuleKernel(module, 0),
                     variants.at[i % variants.count], &state, variants.count,
                     costs))
      continue;
    double *row = ARENA_ARRAY(arena, double, variants.count);
    int64_t least = INT64_MAX;
    for (intptr_t v = 0; v < variants.count; v++) {
      row[v] = log((double)maxInt(costs[v], 0) + LaunchClocks);
      least = minInt(least, costs[v]);
    }
    VEC_PUSH(arena, *(least < LaunchClocks ? &tiny : &prices), row);
  }
  tilecModuleUnload(module);
  // A call that is shorter than its launch would spend the list on small tiles.
  bool dropsTiny = hasWgmma(variants.at[0]) && prices.count > tiny.count;
  for (intptr_t i = 0; !dropsTiny && i < tiny.count; i++)
    VEC_PUSH(arena, prices, tiny.at[i]);
  return prices;
}

// Of a call that is so far from its best cost, in logarithms. One call that is
// much slower matters more than many that are a little.
static double lossAt(double distance) {
  enum { Aversion = 6 };
  return distance * (1 + Aversion * distance);
}

// ptxas's time for wgmmas follows their registers, for each width that they
// have.
static int effortOfWgmmas(MlirOperation variant) {
  enum { LeastEffort = 4, WordsOfEffort = 32 };
  Arena arena = {0};
  int64_t elements = 0;
  Ops mmas = nestedOpsOfKind(&arena, variant, OpMma);
  FOR_EACH (mma, mmas) {
    Matmul live = liveMatmul(*mma);
    elements += live.m * live.n; // For the epilogue.
    for (int64_t width = getIntAttr(variant, AttrLeastWidth, live.n);
         width <= live.n; width += WidthStep)
      elements += live.m * width;
  }
  arenaFree(&arena);
  return LeastEffort +
         (int)(elements / (warpsOf(variant) * WarpSize) / WordsOfEffort);
}

static int effortOf(MlirOperation variant) {
  int effort = (hasWgmma(variant) ? effortOfWgmmas(variant) : FirstLaunch) +
               (nextLaunch(variant).ptr ? LaterLaunch : 0);
  return hasAttr(variant, AttrThin) ? effort / 2 : effort;
}

// The most effort for a whole list. mma.sync's variants differ less in speed,
// and a module has them for several targets.
static int budgetOf(MlirOperation variant) {
  return (hasWgmma(variant) ? 13 : 10) * FirstLaunch;
}

// The variant that would gain most for its effort, beside those that are kept;
// or -1 if none gains enough.
static intptr_t findBest(Arena *arena, Prices prices, Ops variants,
                         const bool *isKept) {
  intptr_t count = variants.count;
  double *gains = ARENA_ARRAY(arena, double, count);
  FOR_EACH (row, prices) {
    double least = INFINITY, now = INFINITY;
    for (intptr_t v = 0; v < count; v++) {
      least = fmin(least, (*row)[v]);
      now = isKept[v] ? fmin(now, (*row)[v]) : now;
    }
    for (intptr_t v = 0; v < count; v++)
      if ((*row)[v] < now)
        gains[v] += lossAt(now - least) - lossAt((*row)[v] - least);
  }
  intptr_t best = 0;
  for (intptr_t v = 0; v < count; v++) {
    gains[v] = gains[v] * FirstLaunch / effortOf(variants.at[v]);
    best = gains[v] > gains[best] ? v : best;
  }
  return gains[best] > leastGain * (double)prices.count ? best : -1;
}

static intptr_t cheapestOverall(Prices prices, intptr_t count) {
  intptr_t best = 0;
  for (intptr_t v = 1; v < count; v++) {
    double difference = 0;
    FOR_EACH (row, prices)
      difference += (*row)[v] - (*row)[best];
    best = difference < 0 ? v : best;
  }
  return best;
}

// Another variant takes the calls of a split or a thin variant too.
static bool isOptional(MlirOperation variant) {
  return hasAttr(variant, AttrThin) ||
         (hasAttr(variant, AttrSplitTail) &&
          !switchValue(variant, "tail", 0)) ||
         (hasAttr(variant, AttrSplitK) && !switchValue(variant, "split", 0));
}

static void eraseVariant(MlirOperation first) {
  if (nextLaunch(first).ptr)
    eraseVariant(nextLaunch(first));
  mlirOperationDestroy(first);
}

static bool exceedsSwitch(MlirOperation first) {
  return getIntAttr(first, AttrShared, 0) >
             switchValue(first, "shared", INT64_MAX) ||
         (nextLaunch(first).ptr && exceedsSwitch(nextLaunch(first)));
}

// If the variants that must stay keep within the switch `shared`, so do the
// rest.
static void eraseOversized(Ops *variants, intptr_t *defaults) {
  Arena arena = {0};
  Map mayGo = {&arena};
  for (intptr_t v = *defaults; v < variants->count; v++)
    mapSet(&mayGo, variants->at[v].ptr, variants);
  bool keepsWithin = true, isLater = false;
  FOR_EACH_OP (op, mlirOperationGetBlock(variants->at[0])) {
    keepsWithin &= isLater || mapGet(&mayGo, op.ptr) || isOptional(op) ||
                   !exceedsSwitch(op);
    isLater = nextLaunch(op).ptr;
  }
  arenaFree(&arena);
  intptr_t count = 0, usual = *defaults;
  for (intptr_t v = 0; v < variants->count; v++)
    if (keepsWithin && exceedsSwitch(variants->at[v])) {
      eraseVariant(variants->at[v]);
      *defaults -= v < usual;
    } else {
      variants->at[count++] = variants->at[v];
    }
  variants->count = count;
}

void keepUsefulVariants(Ops variants, intptr_t defaults) {
  eraseOversized(&variants, &defaults);
  if (!variants.count)
    return;
  Arena arena = {0};
  Prices prices = priceSamples(&arena, variants);
  bool *isKept = ARENA_ARRAY(&arena, bool, variants.count);
  int effort = 0;
  for (intptr_t v = 0; v < defaults; v++) {
    isKept[v] = !isOptional(variants.at[v]);
    effort += isKept[v] * effortOf(variants.at[v]);
  }
  if (!effort) {
    intptr_t first = cheapestOverall(prices, variants.count);
    isKept[first] = true;
    effort = effortOf(variants.at[first]);
  }
  VEC(intptr_t) taken = {0};
  for (intptr_t next; effort + FirstLaunch <= budgetOf(variants.at[0]) &&
                      (next = findBest(&arena, prices, variants, isKept)) >= 0;
       effort += effortOf(variants.at[next])) {
    isKept[next] = true;
    VEC_PUSH(&arena, taken, next);
  }
  // The first to be taken are compromises, which later ones may have outdone.
  FOR_EACH (v, taken) {
    isKept[*v] = false;
    intptr_t other = findBest(&arena, prices, variants, isKept);
    if (other >= 0)
      isKept[other] = true;
  }
  for (intptr_t v = 0; v < variants.count; v++)
    if (!isKept[v])
      eraseVariant(variants.at[v]);
  arenaFree(&arena);
}
