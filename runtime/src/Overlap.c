// Overlap.c: see Overlap.h.
//
// Most pairs are settled by their address ranges, and blocks of one matrix by
// their footprints. The rest get an exact search, so that interleaved views are
// never refused.
#include "Overlap.h"
#include "Footprint.h"

#include <stdlib.h>
#include <string.h>

// The elements of a view, or of the array behind a pointer. A pointer with no
// array has rank 0, and stands for the element that it points to.
typedef struct {
  const Param *param;
  uint64_t first, end; // Its bytes lie between these addresses.
  int rank;
  const int64_t *sizes, *strides;
} Array;

// Returns false if it has no elements.
static bool measure(Array *array, uint64_t address) {
  uint64_t width = array->param->elementBytes;
  array->first = address;
  array->end = address + width;
  for (int axis = 0; axis < array->rank; axis++) {
    if (array->sizes[axis] <= 0)
      return false;
    uint64_t reach = (array->sizes[axis] - 1) * width * array->strides[axis];
    *(array->strides[axis] < 0 ? &array->first : &array->end) += reach;
  }
  return true;
}

//===--- Whether two arrays share a byte ----------------------------------===//

// Stands for `stride` times any number from 0 to `last`.
typedef struct {
  uint64_t stride, last;
  uint64_t below; // The greatest sum of the terms with smaller strides.
} Term;

// Whether the terms can add up to `sum`. The problem is NP-hard, so true is
// also the answer once the budget is spent.
static bool canAddUp(const Term *term, uint64_t sum, int *budget) {
  if (term->stride == 1)
    return sum <= term->last;
  uint64_t count = sum / term->stride;
  for (count = count < term->last ? count : term->last;
       sum - count * term->stride <= term->below; count--) {
    if (--*budget < 0 || canAddUp(term - 1, sum - count * term->stride, budget))
      return true;
    if (!count)
      break;
  }
  return false;
}

static int byStride(const void *a, const void *b) {
  uint64_t x = ((const Term *)a)->stride, y = ((const Term *)b)->stride;
  return (x > y) - (x < y);
}

// Counting up from the first byte of `a` and down from the last of `b`, the two
// meet if their offsets add up to the distance between those bytes.
COLD static bool searchForSharedByte(const Array *a, const Array *b) {
  Term terms[1 + 2 * TILEC_MAX_RANK] = {
      {1, a->param->elementBytes + b->param->elementBytes - 2}};
  Band bands[2][TILEC_MAX_RANK];
  Footprint footprints[2];
  int count = 1, budget = 1 << 22;
  for (int i = 0; i < 2; i++) {
    const Array *array = i ? b : a;
    int width = array->param->elementBytes;
    int64_t strides[TILEC_MAX_RANK];
    for (int axis = 0; axis < array->rank; axis++) {
      strides[axis] = llabs(array->strides[axis]);
      if (array->sizes[axis] > 1 && strides[axis])
        terms[count++] =
            (Term){(uint64_t)strides[axis] * width, array->sizes[axis] - 1};
    }
    footprints[i] =
        (Footprint){bands[i], bandsOfView(array->first, width, array->rank,
                                          array->sizes, strides, bands[i])};
  }
  if (areApart(footprints[0], footprints[1]))
    return false;

  qsort(terms, count, sizeof *terms, byStride);
  Term *top = terms;
  for (const Term *next = terms + 1; next < terms + count; next++) {
    uint64_t ratio = next->stride / top->stride;
    if (next->stride % top->stride == 0 && ratio - 1 <= top->last) {
      top->last += ratio * next->last; // Together they leave no gap.
    } else {
      uint64_t below = top->below + top->stride * top->last;
      *++top = (Term){next->stride, next->last, below};
    }
  }
  return canAddUp(top, b->end - 1 - a->first, &budget);
}

static bool shareByte(const Array *a, const Array *b) {
  return a->first < b->end && b->first < a->end && searchForSharedByte(a, b);
}

// Two elements differ first along some axis. So compare, for each, its first
// slice with the others.
static bool overlapsItself(const Array *view) {
  for (int axis = 0; axis < view->rank - 1; axis++) {
    Array slice = {view->param, .rank = view->rank - axis - 1,
                   view->sizes + axis + 1, view->strides + axis + 1};
    measure(&slice, view->first);
    uint64_t next =
        view->first + (uint64_t)view->strides[axis] * view->param->elementBytes;
    if (view->sizes[axis] == 1 || next >= slice.end)
      continue;
    int64_t sizes[TILEC_MAX_RANK];
    memcpy(sizes, view->sizes, view->rank * sizeof *sizes);
    sizes[axis]--;
    Array others = {view->param, .rank = slice.rank + 1, sizes + axis,
                    view->strides + axis};
    if (measure(&others, next) && shareByte(&slice, &others))
      return true;
  }
  return false;
}

//===--- A call's arguments -----------------------------------------------===//

static bool areIdentical(const int64_t *slots, const Param *a, const Param *b) {
  bool isSame = slots[a->slot] == slots[b->slot] &&
                a->elementBytes == b->elementBytes &&
                a->info.rank == b->info.rank;
  for (int axis = 0; isSame && axis < a->info.rank; axis++)
    isSame = slots[sizeSlot(a, axis)] == slots[sizeSlot(b, axis)] &&
             (slots[sizeSlot(a, axis)] == 1 ||
              slots[strideSlot(a, axis)] == slots[strideSlot(b, axis)]);
  return isSame;
}

COLD static TilecStatus meetPartialOverlap(Call *call, const Param *written,
                                           const Param *other) {
  const Kernel *kernel = call->kernel;
  call->slots[SLOT_OVERLAPS] = 1;
  if (kernel->sequence && kernel->version > 1)
    return TILEC_OK;
  if (written == other)
    return FAIL(TILEC_ERROR_ARGUMENT,
                "argument '%s' is written, but its strides make its elements "
                "overlap each other",
                written->info.name);
  return FAIL(TILEC_ERROR_ARGUMENT,
              "argument '%s' is written, and partly overlaps '%s'; they must "
              "be identical views, or share no element",
              written->info.name, other->info.name);
}

// Lists those that the kernel uses, and that have elements.
static Array *listArrays(Call *call, const void *const *arrays, Array *array) {
  for (size_t i = 0; i < call->kernel->info.paramCount; i++) {
    const Param *param = call->kernel->params[i];
    if (param->info.kind == TILEC_PARAM_SCALAR)
      continue;
    const int64_t *sizes = &call->slots[sizeSlot(param, 0)];
    const TilecView *given = arrays && !param->info.rank ? arrays[i] : NULL;
    *array = given ? (Array){param, .rank = given->rank, given->sizes,
                             given->strides}
                   : (Array){param, .rank = param->info.rank, sizes,
                             sizes + param->info.rank};
    uint64_t address = call->slots[param->slot];
    bool hasElements = measure(array, address);
    call->slots[overlapSlot(param)] = OVERLAP_NONE;
    call->slots[extentSlot(param)] =
        !array->rank
            ? INT64_MAX
            : hasElements * (int64_t)((array->end - array->first) >>
                                      __builtin_ctz(param->elementBytes));
    array += hasElements && param->info.access;
  }
  return array;
}

TilecStatus findOverlaps(Call *call, const void *const *arrays,
                         bool *hasIdenticalViews) {
  Array all[MAX_PARAMS], *end = listArrays(call, arrays, all);
  call->slots[SLOT_OVERLAPS] = 0;
  *hasIdenticalViews = false;
  for (const Array *a = all; a < end; a++) {
    const Param *written = a->param;
    if (!(written->info.access & TILEC_ACCESS_WRITE))
      continue;
    if (written->info.rank > 1 && overlapsItself(a))
      TRY(meetPartialOverlap(call, written, written));
    for (const Array *b = all; b < end; b++) {
      if (a == b)
        continue;
      int64_t *slot = &call->slots[overlapSlot(b->param)];
      bool areViews = written->info.rank && b->param->info.rank;
      if (areViews && areIdentical(call->slots, written, b->param)) {
        *slot = OVERLAP_KNOWN;
        *hasIdenticalViews = true;
      } else if (shareByte(a, b)) {
        *slot = OVERLAP_KNOWN;
        if (areViews)
          TRY(meetPartialOverlap(call, written, b->param));
        call->slots[SLOT_OVERLAPS] |=
            call->slots[written->slot] != call->slots[b->param->slot];
      } else if (*slot == OVERLAP_NONE && !(a->rank && b->rank)) {
        *slot = OVERLAP_POSSIBLE;
      }
    }
  }
  return TILEC_OK;
}

//===--- Races ------------------------------------------------------------===//

// The ids that the writer may have, and then the reader.
typedef struct {
  Interval id[6];
} Pairs;

// Halves the pairs until one is left, and drops each half in which the line
// cannot hold. A program surely meets itself, so the halves that pair it only
// with others go first.
static bool searchPairs(int64_t *slots, const Step *race, Pairs pairs,
                        int *budget) {
  int widest = 0;
  for (int i = 1; i < 6; i++)
    if (pairs.id[i].high - pairs.id[i].low >
        pairs.id[widest].high - pairs.id[widest].low)
      widest = i;
  const Expression *line = race->values->expression;
  Interval whole = pairs.id[widest];
  if (whole.low == whole.high) {
    int64_t *ids = &slots[race->slot], holds;
    for (int i = 0; i < 6; i++)
      ids[i] = pairs.id[i].low;
    return memcmp(ids, ids + 3, 3 * sizeof *ids) != 0 &&
           evaluate(line, slots, &holds) && holds;
  }
  if (--*budget < 0 ||
      !mayHold(line, slots, (Unknowns){race->slot, 6, pairs.id}))
    return false;
  int64_t middle = whole.low + (whole.high - whole.low) / 2;
  Interval halves[] = {{whole.low, middle}, {middle + 1, whole.high}};
  bool isUpperFirst = pairs.id[(widest + 3) % 6].high <= middle;
  for (int i = 0; i < 2; i++) {
    pairs.id[widest] = halves[i ^ isUpperFirst];
    if (searchPairs(slots, race, pairs, budget))
      return true;
  }
  return false;
}

COLD bool findRace(Call *call, const Step *grid, const Step *race) {
  // A call with no race takes about four steps for each program.
  int budget = 1 << 12;
  Pairs all;
  for (int i = 0; i < 6; i++)
    all.id[i] = (Interval){0, call->slots[grid->slot + i % 3] - 1};
  return areIdentical(call->slots, race->written, race->read) &&
         searchPairs(call->slots, race, all, &budget);
}
