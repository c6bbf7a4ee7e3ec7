// run.c: runs the example kernels on any device and checks them against double
// precision. The four headers come from `tilec compile NAME.tile -o NAME.c`.
#include "add.h"
#include "gemm.h"
#include "rmsnorm.h"
#include "softmax.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void must(TilecStatus status) {
  if (status == TILEC_OK)
    return;
  fprintf(stderr, "error: %s\n", tilecErrorMessage());
  exit(status == TILEC_ERROR_NO_DEVICE ? 77 : 1); // 77 skips a test.
}

// A dense matrix, on the host and on the device.
typedef struct {
  TilecType type;
  int rows, columns;
  size_t bytes;
  char *host;
  void *device;
} Matrix;

static TilecView viewOf(Matrix m) {
  return tilecViewTyped(tilecView2(m.device, m.rows, m.columns), m.type);
}

static TilecView rowOf(Matrix m) {
  return tilecViewTyped(tilecView1(m.device, m.columns), m.type);
}

static double at(Matrix m, int row, int column) {
  size_t index = (size_t)row * m.columns + column;
  return tilecLoadFloat(m.type, m.host + index * tilecTypeBytes(m.type));
}

// Starts as NaN, so that an element that no program writes is noticed.
static Matrix output(TilecType type, int rows, int columns) {
  Matrix m = {type, rows, columns, tilecTypeBytes(type) * rows * columns};
  if (!(m.host = malloc(m.bytes)))
    abort();
  must(tilecAlloc(m.bytes, &m.device));
  must(tilecFill(NULL, m.device, 0xff, m.bytes));
  return m;
}

static Matrix input(TilecType type, int rows, int columns) {
  Matrix m = output(type, rows, columns);
  for (size_t i = 0; i < m.bytes; i += tilecTypeBytes(type))
    tilecStoreFloat(type, m.host + i, 4.0 * rand() / RAND_MAX - 2);
  must(tilecCopyToDevice(NULL, m.device, m.host, m.bytes));
  return m;
}

//===--- References: one element of the result, from the inputs -----------===//

typedef double Reference(const Matrix *in, int row, int column);

static double add(const Matrix *in, int row, int column) {
  return at(in[0], row, column) + at(in[1], row, column);
}

static double gemm(const Matrix *in, int row, int column) {
  double sum = 0;
  for (int k = 0; k < in[0].columns; k++)
    sum += at(in[0], row, k) * at(in[1], k, column);
  return sum;
}

static double softmax(const Matrix *in, int row, int column) {
  double sum = 0;
  for (int j = 0; j < in[0].columns; j++)
    sum += exp(at(in[0], row, j));
  return exp(at(in[0], row, column)) / sum;
}

static const float eps = 1e-5f;

static double rmsnorm(const Matrix *in, int row, int column) {
  double sum = 0;
  for (int j = 0; j < in[0].columns; j++)
    sum += at(in[0], row, j) * at(in[0], row, j);
  return at(in[0], row, column) / sqrt(sum / in[0].columns + eps) *
         at(in[1], 0, column);
}

// Compares the last of `count` matrices with the reference, then frees them
// all. An error counts relative to the element, or to `floor` if that is more.
static bool check(const char *name, Reference *reference, double floor,
                  Matrix *matrices, int count) {
  Matrix out = matrices[count - 1];
  must(tilecCopyToHost(NULL, out.host, out.device, out.bytes));
  double worst = 0, tolerance = out.type == TILEC_F32 ? 0x1p-23 : 0x1p-7;
  for (int row = 0; row < out.rows; row++)
    for (int column = 0; column < out.columns; column++) {
      double exact = reference(matrices, row, column);
      double error = fabs(at(out, row, column) - exact);
      worst = fmax(worst,
                   isnan(error) ? INFINITY : error / fmax(fabs(exact), floor));
    }
  printf("%-8s %4d x %-4d error %.2g: %s\n", name, out.rows, out.columns, worst,
         worst <= tolerance ? "ok" : "WRONG");
  for (int i = 0; i < count; i++) {
    free(matrices[i].host);
    must(tilecFree(matrices[i].device));
  }
  return worst <= tolerance;
}

//===--- The calls --------------------------------------------------------===//

static bool runAdd(int n) {
  Matrix x = input(TILEC_F32, 1, n), y = input(TILEC_F32, 1, n);
  Matrix out = output(TILEC_F32, 1, n);
  must(tile_add(NULL, rowOf(x), rowOf(y), rowOf(out)));
  return check("add", add, 1e-9, (Matrix[]){x, y, out}, 3);
}

static bool runGemm(int m, int n, int k) {
  Matrix a = input(TILEC_BF16, m, k), b = input(TILEC_BF16, k, n);
  Matrix c = output(TILEC_BF16, m, n);
  must(tile_gemm(NULL, viewOf(a), viewOf(b), viewOf(c)));
  return check("gemm", gemm, 1, (Matrix[]){a, b, c}, 3);
}

static bool runSoftmax(int m, int n) {
  Matrix x = input(TILEC_BF16, m, n), y = output(TILEC_BF16, m, n);
  must(tile_softmax(NULL, viewOf(x), viewOf(y)));
  return check("softmax", softmax, 1e-9, (Matrix[]){x, y}, 2);
}

static bool runRmsnorm(int m, int n) {
  Matrix x = input(TILEC_BF16, m, n), w = input(TILEC_BF16, 1, n);
  Matrix y = output(TILEC_BF16, m, n);
  must(tile_rmsnorm(NULL, viewOf(x), rowOf(w), viewOf(y), eps));
  return check("rmsnorm", rmsnorm, 1e-9, (Matrix[]){x, w, y}, 3);
}

int main(void) {
  TilecDeviceInfo device;
  must(tilecDeviceInfo(&device));
  printf("on %s\n", device.name);
  // Aligned sizes, which take the fast variants, and then odd ones.
  bool right = runAdd(4096);
  right &= runGemm(200, 264, 136);
  right &= runSoftmax(5, 1000);
  right &= runRmsnorm(5, 1000);
  right &= runAdd(4099);
  right &= runGemm(127, 131, 67);
  right &= runSoftmax(3, 127);
  right &= runRmsnorm(3, 127);
  return right ? 0 : 1;
}
