// Values.c: narrow floats against their definition, and the view helpers.
#include "Fixtures.h"

#include <math.h>

typedef struct {
  TilecType type;
  int exponentBits, fractionBits;
  double largest;
} Format;

static double valueOf(const Format *f, int magnitude) {
  int exponent = magnitude >> f->fractionBits;
  double fraction =
      ldexp(magnitude & ((1 << f->fractionBits) - 1), -f->fractionBits);
  int bias = (1 << (f->exponentBits - 1)) - 1;
  return exponent ? ldexp(1 + fraction, exponent - bias)
                  : ldexp(fraction, 1 - bias);
}

static int bitsOf(const Format *f, double value) {
  uint16_t bits = 0;
  tilecStoreFloat(f->type, &bits, value);
  return bits;
}

static double load(const Format *f, int bits) {
  return tilecLoadFloat(f->type, &(uint16_t){bits});
}

// Every finite value, and the doubles around every midpoint.
static void testFormat(const Format *f) {
  int sign = 1 << (f->exponentBits + f->fractionBits), m = 0;
  for (; valueOf(f, m) < f->largest; m++) {
    double value = valueOf(f, m), middle = (value + valueOf(f, m + 1)) / 2;
    CHECK(load(f, m) == value && load(f, sign | m) == -value);
    CHECK(bitsOf(f, value) == m && bitsOf(f, -value) == (sign | m));
    CHECK(bitsOf(f, nextafter(middle, 0)) == m);
    CHECK(bitsOf(f, middle) == m + m % 2);
    CHECK(bitsOf(f, nextafter(middle, INFINITY)) == m + 1);
  }
  double beyond = sign == 0x80 ? f->largest : INFINITY;
  double edge = (f->largest + valueOf(f, m + 1)) / 2;
  CHECK(load(f, m) == f->largest && bitsOf(f, nextafter(edge, 0)) == m);
  CHECK(load(f, bitsOf(f, edge)) == beyond);
  CHECK(load(f, bitsOf(f, 1e300)) == beyond);
  CHECK(load(f, bitsOf(f, -INFINITY)) == -beyond);
  CHECK(bitsOf(f, 1e-300) == 0 && bitsOf(f, -5e-324) == sign);
  CHECK(isnan(load(f, bitsOf(f, NAN))));
}

static void testViews(void) {
  TilecView dense = tilecView4(MEMORY, 2, 3, 0, 5);
  CHECK(dense.rank == 4 && dense.type == TILEC_UNTYPED);
  CHECK(dense.strides[0] == 15 && dense.strides[2] == 5 &&
        dense.strides[3] == 1);
  CHECK(tilecView3(MEMORY, 2, 3, 4).strides[0] == 12);
  CHECK(tilecView1(MEMORY, 9).sizes[0] == 9);
  CHECK(!tilecView(MEMORY, 6, dense.sizes, NULL).rank);

  TilecView matrix =
      tilecViewTyped(tilecViewStrided2(MEMORY, 10, 20, 32), TILEC_F64);
  TilecView block = tilecViewBlock(matrix, 8, 3, 4, 4);
  CHECK(block.data == MEMORY + 8 * (8 * 32 + 3) && block.type == TILEC_F64);
  CHECK(block.sizes[0] == 2 && block.sizes[1] == 4 && block.strides[0] == 32);
  CHECK(tilecViewSlice(matrix, 1, 25, INT64_MAX).sizes[1] == 0);
  CHECK(!tilecViewSlice(matrix, 2, 0, 1).rank);
  CHECK(!tilecViewSlice(matrix, 0, -1, 1).rank);
  matrix.data = NULL;
  CHECK(!tilecViewBlock(matrix, 1, 1, 1, 1).data);
}

void testValues(void) {
  testFormat(&(Format){TILEC_F16, 5, 10, 65504});
  testFormat(&(Format){TILEC_BF16, 8, 7, 0x1.fep127});
  testFormat(&(Format){TILEC_F8E4M3, 4, 3, 448});
  testFormat(&(Format){TILEC_F8E5M2, 5, 2, 57344});
  float single;
  tilecStoreFloat(TILEC_F32, &single, 0.1);
  CHECK(single == 0.1f && tilecLoadFloat(TILEC_F32, &single) == 0.1f);
  CHECK(isnan(tilecLoadFloat(TILEC_I32, &single)));
  CHECK(!tilecTypeName(TILEC_UNTYPED) && !tilecTypeBytes((TilecType)16));
  testViews();
}
