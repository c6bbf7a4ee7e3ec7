#include "Element.h"

Element bitsElement(Element element) {
  int width = elementWidth(element);
  return width == 1 ? ElementBool : ElementU8 + __builtin_ctz(width / 8);
}

Element promote(Element a, Element b) {
  // The enumeration runs from narrow to wide within each family.
  Element first = a < b ? a : b, last = a < b ? b : a;
  if (first == last || first == ElementBool)
    return last;
  if (isFloatElement(last))
    return last == ElementF64 ? ElementF64 : ElementF32;
  if (isSignedElement(first) == isSignedElement(last) || last == ElementU64)
    return last;
  // One is signed and the other is not: take a signed type that holds both.
  Element holdsLast = ElementI16 + (last - ElementU8);
  return first > holdsLast ? first : holdsLast;
}

Interval elementInterval(Element element) {
  int width = elementWidth(element);
  if (width == 64 || isFloatElement(element))
    return (Interval){INT64_MIN, INT64_MAX};
  int64_t count = (int64_t)1 << width;
  return isSignedElement(element) ? (Interval){-count / 2, count / 2 - 1}
                                  : (Interval){0, count - 1};
}
