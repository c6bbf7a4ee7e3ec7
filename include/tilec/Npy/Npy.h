// Npy.h: NumPy's .npy format. Failures append their cause to `error`.
#ifndef TILEC_NPY_NPY_H
#define TILEC_NPY_NPY_H

#include "tilec/Numeric/Host.h"
#include "tilec/Support/Text.h"

enum { NpyMaxRank = 64 };

// An array as a file stores it. It borrows the file's bytes.
typedef struct {
  int rank;
  int64_t sizes[NpyMaxRank];
  int64_t count;
  char kind; // NumPy's letter: b, i, u, f or c.
  int itemBytes;
  bool isBigEndian, isFortranOrder;
  const unsigned char *data;
} NpyArray;

// Reads versions 1 to 3, and checks that the file holds every element.
bool npyParse(const void *file, size_t length, NpyArray *array, Text *error);

// Fills `elements` with the array in C order, converted as by hostStore unless
// it has that type already. Fails on a number that an integer type cannot hold,
// and on an imaginary part that is not zero.
bool npyConvert(const NpyArray *array, HostType type, void *elements,
                Text *error);

// Appends a file that holds `elements`, which are in C order. NumPy has no
// bf16 or fp8, so those are widened to f32.
void npyWrite(Text *file, HostType type, int rank, const int64_t *sizes,
              const void *elements);

#endif
