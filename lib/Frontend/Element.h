// Element.h: how two element types combine, and the values that they hold.
#ifndef TILEC_FRONTEND_ELEMENT_H
#define TILEC_FRONTEND_ELEMENT_H

#include "tilec/Dialect/Element.h"

// The unsigned integer, or the bool, that has as many bits.
Element bitsElement(Element element);

// The type that run-time values of these two types are brought to.
Element promote(Element a, Element b);

// The values that an integer may have. A u64 is read as signed here.
typedef struct {
  int64_t low, high;
} Interval;

Interval elementInterval(Element element);
static inline Interval intervalUnion(Interval a, Interval b) {
  return (Interval){a.low < b.low ? a.low : b.low,
                    a.high > b.high ? a.high : b.high};
}
static inline bool intervalHolds(Interval outer, Interval inner) {
  return outer.low <= inner.low && inner.high <= outer.high;
}

#endif
