// Versions.c: module files of earlier versions still run. Run it from the top
// folder. Never make its files again: files like them must go on working.
#include "Device.h"

// examples/add.tile, as cubins and as PTX.
static void testKernel(const char *path) {
  TilecModule *module;
  CHECK_OK(tilecModuleLoadFile(path, &module));
  float host[] = {1, 2, 3, 10, 20, 30, 0, 0, 0};
  float *device = filled(sizeof host, 0);
  CHECK_OK(tilecCopyToDevice(NULL, device, host, sizeof host));
  TilecView x = tilecView1(device, 3), y = tilecView1(device + 3, 3);
  TilecView sum = tilecView1(device + 6, 3);
  CHECK_OK(tilecLaunch(tilecModuleKernel(module, 0), NULL, 3,
                       (const void *[]){&x, &y, &sum}));
  CHECK_OK(tilecCopyToHost(NULL, host, device, sizeof host));
  CHECK(host[6] == 11 && host[7] == 22 && host[8] == 33);
  CHECK_OK(tilecFree(device));
  tilecModuleUnload(module);
}

typedef struct {
  uint16_t *host;
  TilecView view;
} Matrix;

// Its elements are -1, 0 and 1, so every sum below is exact in f16.
static Matrix randomMatrix(uint64_t *random, int rows, int columns) {
  size_t bytes = sizeof(uint16_t) * rows * columns;
  Matrix x = {malloc(bytes), tilecView2(filled(bytes, 0), rows, columns)};
  for (int i = 0; i < rows * columns; i++)
    tilecStoreFloat(TILEC_F16, &x.host[i], (int)(nextRandom(random) % 3) - 1);
  CHECK_OK(tilecCopyToDevice(NULL, x.view.data, x.host, bytes));
  return x;
}

static double at(Matrix x, int row, int column) {
  return tilecLoadFloat(TILEC_F16, &x.host[row * x.view.sizes[1] + column]);
}

static void freeMatrix(Matrix x) {
  free(x.host);
  CHECK_OK(tilecFree(x.view.data));
}

// The graph is layer(a, b, c, bias, first, scale=2), with an even N:
//   total = 0.5 * (a @ b) + *bias
//   c[first:] += (scale if first > 0 else M) * total[first:] + *bias
static void callLayer(const TilecKernel *layer, int m, int k, int n,
                      int32_t first) {
  uint64_t random = 1;
  Matrix a = randomMatrix(&random, m, k), b = randomMatrix(&random, k, n),
         c = randomMatrix(&random, m, n), bias = randomMatrix(&random, 1, 1);
  tilecStoreFloat(TILEC_F16, bias.host, 3);
  CHECK_OK(tilecCopyToDevice(NULL, bias.view.data, bias.host, 2));
  const void *args[] = {&a.view,         &b.view, &c.view,
                        &bias.view.data, &first,  NULL};
  CHECK_OK(tilecLaunch(layer, NULL, 6, args));

  size_t bytes = sizeof(uint16_t) * m * n;
  Matrix got = {malloc(bytes), c.view};
  CHECK_OK(tilecCopyToHost(NULL, got.host, c.view.data, bytes));
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++) {
      double total = 3;
      for (int p = 0; p < k; p++)
        total += 0.5 * at(a, i, p) * at(b, p, j);
      double added = i < first ? 0 : (first ? 2 : m) * total + 3;
      CHECK(at(got, i, j) == at(c, i, j) + added);
    }
  first = m + 1;
  CHECK_FAILS(ARGUMENT, "outside an axis", tilecLaunch(layer, NULL, 6, args));
  free(got.host);
  freeMatrix(a);
  freeMatrix(b);
  freeMatrix(c);
  freeMatrix(bias);
}

// PTX for sm_90a, whose description has every kind of line: a graph with both
// kinds of temporary and a branch, private kernels, costs, tensor maps,
// clusters, early launches and scratch memory.
static void testGraph(bool runsSm90) {
  TilecModule *module;
  const TilecKernel *layer;
  CHECK_OK(tilecModuleLoadFile("test/runtime/Version1Graph.tmod", &module));
  CHECK(tilecModuleKernelCount(module) == 1);
  CHECK_OK(tilecModuleFind(module, "layer", &layer));
  if (runsSm90) {
    unsetenv("TILEC_TARGET");
    callLayer(layer, 70, 64, 72, 5);
    callLayer(layer, 4, 4096, 24, 0); // A cluster shares the sum.
    callLayer(layer, 70, 515, 66, 1); // The operands are repacked.
  } else {
    puts("the graph was only loaded, since it needs an sm_90 GPU");
  }
  tilecModuleUnload(module);
}

// Version 2 adds unsigned operators, `race` lines and $overlaps. twice(x, y,
// seed) adds seed >> 32 to x two times, and rotate(x, y) reverses the order of
// x's blocks of 64.
static void testOverlappingViews(void) {
  enum { Count = 256, Shift = 64 };
  TilecModule *module;
  const TilecKernel *twice, *rotate;
  CHECK_OK(tilecModuleLoadFile("test/runtime/Version2.tmod", &module));
  CHECK_OK(tilecModuleFind(module, "twice", &twice));
  CHECK_OK(tilecModuleFind(module, "rotate", &rotate));
  uint64_t host[Count + Shift], seed = UINT64_C(3) << 62;
  for (int i = 0; i < Count + Shift; i++)
    host[i] = i;
  uint64_t *device = filled(sizeof host, 0);
  CHECK_OK(tilecCopyToDevice(NULL, device, host, sizeof host));
  TilecView x = tilecView1(device, Count),
            y = tilecView1(device + Shift, Count);
  CHECK_OK(tilecLaunch(twice, NULL, 3, (const void *[]){&x, &y, &seed}));
  CHECK_OK(tilecCopyToHost(NULL, host, device, sizeof host));
  for (int i = 0; i < Count; i++)
    CHECK(host[Shift + i] == i + 2 * (seed >> 32));
  CHECK_FAILS(ARGUMENT, "same view",
              tilecLaunch(rotate, NULL, 2, (const void *[]){&x, &x}));
  CHECK_OK(tilecFree(device));
  tilecModuleUnload(module);
}

// It also adds guards on the arrays behind pointers. In each step of
// powers(a, row, next_row, out, steps), 16 more elements of next_row become
// twice those of row.
static void testOverlappingPointers(void) {
  enum { Steps = 4, Row = 16, Count = Steps * Row };
  TilecModule *module;
  CHECK_OK(tilecModuleLoadFile("test/runtime/Version2Pointers.tmod", &module));
  int32_t host[2 * Count], steps = Steps;
  int32_t *rows = filled(sizeof host, 0);
  TilecView a =
      tilecView1(filled(sizeof(uint16_t) * Count * Row, 0), Count * Row);
  TilecView out = tilecView1(filled(sizeof(float) * Row * Row, 0), Row * Row);
  for (int shift = Row; shift <= Count; shift += Count - Row) {
    for (int i = 0; i < 2 * Count; i++)
      host[i] = 1;
    CHECK_OK(tilecCopyToDevice(NULL, rows, host, sizeof host));
    TilecView row = tilecView1(rows, Count),
              next = tilecView1(rows + shift, Count);
    CHECK_OK(
        tilecLaunchBounded(tilecModuleKernel(module, 0), NULL, 5,
                           (const void *[]){&a, &row, &next, &out, &steps}));
    CHECK_OK(tilecCopyToHost(NULL, host, rows, sizeof host));
    for (int i = 0; i < Count; i++)
      CHECK(host[shift + i] == 2 << i / shift);
  }
  CHECK_OK(tilecFree(rows));
  CHECK_OK(tilecFree(a.data));
  CHECK_OK(tilecFree(out.data));
  tilecModuleUnload(module);
}

// And `anywhere` lines. follow(table) stores 7 at the address in table[0].
static void testAddressInMemory(void) {
  TilecModule *module;
  CHECK_OK(tilecModuleLoadFile("test/runtime/Version2Anywhere.tmod", &module));
  int32_t host = 0;
  void *target = filled(sizeof host, 0), *table = filled(sizeof target, 0);
  CHECK_OK(
      tilecCopyToDevice(NULL, table, (const void *)&target, sizeof target));
  CHECK_OK(tilecLaunch(tilecModuleKernel(module, 0), NULL, 1,
                       (const void *[]){(const void *)&table}));
  CHECK_OK(tilecCopyToHost(NULL, &host, target, sizeof host));
  CHECK(host == 7);
  CHECK_OK(tilecFree(target));
  CHECK_OK(tilecFree(table));
  tilecModuleUnload(module);
}

// And tensor maps that name a type, for bulk reductions. Each of the two
// programs of added(a, b, c) adds a @ b to c.
static void testTypedTensorMap(bool runsSm90) {
  enum { Size = 64 };
  TilecModule *module;
  CHECK_OK(tilecModuleLoadFile("test/runtime/Version2Reduction.tmod", &module));
  if (runsSm90) {
    uint64_t random = 1;
    Matrix a = randomMatrix(&random, Size, Size),
           b = randomMatrix(&random, Size, Size);
    float host[Size][Size];
    TilecView c = tilecView2(filled(sizeof host, 0), Size, Size);
    CHECK_OK(tilecLaunch(tilecModuleKernel(module, 0), NULL, 3,
                         (const void *[]){&a.view, &b.view, &c}));
    CHECK_OK(tilecCopyToHost(NULL, host, c.data, sizeof host));
    for (int i = 0; i < Size; i++)
      for (int j = 0; j < Size; j++) {
        double total = 0;
        for (int p = 0; p < Size; p++)
          total += at(a, i, p) * at(b, p, j);
        CHECK(host[i][j] == 2 * total);
      }
    CHECK_OK(tilecFree(c.data));
    freeMatrix(a);
    freeMatrix(b);
  }
  tilecModuleUnload(module);
}

// And loops in graphs. For each of its rows, horner(rows, y) triples y and adds
// that row, by way of a zeroed temporary of the loop's.
static void testLoop(void) {
  TilecModule *module;
  CHECK_OK(tilecModuleLoadFile("test/runtime/Version2Loop.tmod", &module));
  uint32_t host[] = {1, 2, 10, 20, 100, 200, 0, 1};
  uint32_t *device = filled(sizeof host, 0);
  CHECK_OK(tilecCopyToDevice(NULL, device, host, sizeof host));
  TilecView rows = tilecView2(device, 3, 2), y = tilecView1(device + 6, 2);
  CHECK_OK(tilecLaunch(tilecModuleKernel(module, 0), NULL, 2,
                       (const void *[]){&rows, &y}));
  CHECK_OK(tilecCopyToHost(NULL, host, device, sizeof host));
  CHECK(host[6] == 139 && host[7] == 27 + 2 * 139);
  CHECK_OK(tilecFree(device));
  tilecModuleUnload(module);
}

int main(void) {
  TilecDeviceInfo device;
  skipWithoutDevice();
  CHECK_OK(tilecDeviceInfo(&device));
  testKernel("test/runtime/Version1.tmod");
  testKernel("test/runtime/Version2Compressed.tmod");
  testGraph(device.major == 9);
  testOverlappingViews();
  testOverlappingPointers();
  testAddressInMemory();
  testTypedTensorMap(device.major == 9);
  testLoop();
  return 0;
}
