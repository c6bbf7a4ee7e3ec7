// Footprint.c: see Footprint.h.
#include "Footprint.h"

#include <string.h>

static uint64_t gcd(uint64_t a, uint64_t b) {
  while (b && a != b) {
    uint64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

static uint64_t greater(uint64_t a, uint64_t b) { return a > b ? a : b; }

// How far `to` is past `from`, modulo `pitch`.
static uint64_t distance(uint64_t from, uint64_t to, uint64_t pitch) {
  return to >= from ? (to - from) % pitch : pitch - 1 - (from - to - 1) % pitch;
}

int bandsOfView(uint64_t address, int elementBytes, int rank,
                const int64_t *sizes, const int64_t *strides,
                Band bands[TILEC_MAX_RANK]) {
  // The axes that move, by rising stride. The launch has checked that their
  // reach fits 63 bits.
  struct {
    uint64_t stride, reach;
  } axes[TILEC_MAX_RANK];
  int axisCount = 0, count = 0;
  for (int axis = 0; axis < rank; axis++) {
    if (!sizes[axis])
      return 0;
    if (sizes[axis] == 1 || !strides[axis])
      continue;
    uint64_t stride = (uint64_t)strides[axis] * elementBytes;
    int place = axisCount++;
    for (; place && axes[place - 1].stride > stride; place--)
      axes[place] = axes[place - 1];
    axes[place].stride = stride;
    axes[place].reach = (sizes[axis] - 1) * stride;
  }
  uint64_t width = elementBytes;
  for (int axis = 0; axis < axisCount; width += axes[axis++].reach) {
    uint64_t pitch = 0;
    for (int outer = axis; outer < axisCount; outer++)
      pitch = gcd(pitch, axes[outer].stride);
    if (width < pitch)
      bands[count++] = (Band){address, 0, pitch, address, width};
  }
  uint64_t end = width < UINT64_MAX - address ? address + width : UINT64_MAX;
  for (int i = 0; i < count; i++)
    bands[i].end = end;
  bands[count] = solidBand(address, end);
  return count + 1;
}

// The longest period that both stripes have, or 0 if one of them fills it.
static uint64_t sharedPitch(const Band *a, const Band *b) {
  uint64_t pitch = gcd(a->pitch, b->pitch);
  return a->width < pitch && b->width < pitch ? pitch : 0;
}

bool areApart(Footprint a, Footprint b) {
  if (a.bands->end <= b.bands->first || b.bands->end <= a.bands->first)
    return true;
  for (const Band *x = a.bands; x < a.bands + a.count; x++)
    for (const Band *y = b.bands; y < b.bands + b.count; y++) {
      uint64_t pitch = sharedPitch(x, y);
      if (!pitch)
        continue;
      uint64_t offset = distance(x->start, y->start, pitch);
      if (offset >= x->width && offset + y->width <= pitch)
        return true;
    }
  return false;
}

static bool stripeCovers(const Band *outer, Footprint inner) {
  for (const Band *y = inner.bands; y < inner.bands + inner.count; y++)
    if (y->width <= outer->width && y->pitch % outer->pitch == 0 &&
        distance(outer->start, y->start, outer->pitch) <=
            outer->width - y->width)
      return true;
  return false;
}

bool covers(Footprint outer, Footprint inner) {
  if (inner.bands->first < outer.bands->first ||
      inner.bands->end > outer.bands->end)
    return false;
  for (const Band *x = outer.bands; x < outer.bands + outer.count; x++)
    if (x->pitch && !stripeCovers(x, inner))
      return false;
  return true;
}

Band enclose(const Band *a, const Band *b) {
  Band both = solidBand(a->first < b->first ? a->first : b->first,
                        greater(a->end, b->end));
  uint64_t pitch = sharedPitch(a, b), narrowest = pitch;
  // The stripes lie on a circle, so either may be the one that leads.
  for (int turn = 0; pitch && turn < 2; turn++) {
    const Band *leader = turn ? b : a, *other = turn ? a : b;
    uint64_t width =
        greater(leader->width,
                distance(leader->start, other->start, pitch) + other->width);
    if (width < narrowest)
      both =
          (Band){both.first, both.end, pitch, leader->start, narrowest = width};
  }
  return both;
}

static int scaleOf(const Band *band) {
  return 63 - __builtin_clzll((band->end - band->first) | 1);
}

#define ORDER_BY(x, y)                                                         \
  if ((x) != (y))                                                              \
  return (x) < (y) ? -1 : 1

int compareFootprints(Footprint a, Footprint b) {
  const Band *x = a.bands, *y = b.bands;
  int scale = scaleOf(x);
  ORDER_BY(scale, scaleOf(y));
  ORDER_BY(x->first >> scale, y->first >> scale);
  ORDER_BY(x->pitch, y->pitch);
  if (x->pitch)
    ORDER_BY(x->first % x->pitch, y->first % x->pitch);
  ORDER_BY(x->first, y->first);
  ORDER_BY(a.count, b.count);
  return memcmp(x, y, a.count * sizeof *x);
}
