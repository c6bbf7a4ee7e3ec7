// Compiled.c: calls to what `tilec compile` makes.
#include "Device.h"
#include "Kernels.h"
#include "Offset.h"

#include <dlfcn.h>
#include <tilec_driver.h>

static void testWidths(void) {
  struct {
    int64_t signeds[5];
    uint64_t unsigneds[5];
    double floats[6];
  } got;
  int64_t huge = ((int64_t)1 << 33) + 5;
  int64_t *out = filled(sizeof got + 1, 0xaa), *unread = out + 16;
  CHECK_OK(tile_widths(
      NULL, tilecView1(out, 5), tilecView1(out + 5, 5), tilecView1(out + 10, 6),
      tilecViewStrided2(unread, huge, 1, 0), -128, -32767, INT32_MIN,
      INT64_MIN + 1, true, 255, 65534, UINT32_MAX - 1, UINT64_MAX - 2, -65504,
      0x1.02p100f, 0.1f, 0.1, -448, 0x1p-16f));
  CHECK_OK(tilecCopyToHost(NULL, &got, out, sizeof got));
  const int64_t signeds[] = {-128, -32767, INT32_MIN, INT64_MIN + 1, huge};
  const uint64_t unsigneds[] = {1, 255, 65534, UINT32_MAX - 1, UINT64_MAX - 2};
  const double floats[] = {-65504, 0x1.02p100, 0.1f, 0.1, -448, 0x1p-16};
  for (int i = 0; i < 5; i++)
    CHECK(got.signeds[i] == signeds[i] && got.unsigneds[i] == unsigneds[i]);
  for (int i = 0; i < 6; i++)
    CHECK(got.floats[i] == floats[i]);
  CHECK_OK(tilecFree(out));
}

typedef TilecStatus Numbering(TilecStream, TilecView);

// Every program writes its own number, and nothing else is touched.
static void testGrid(Numbering *launch, int base, int x, int y) {
  size_t bytes = (x * y + 1) * sizeof(int32_t);
  int32_t *out = filled(bytes, 0xff), *got = malloc(bytes);
  CHECK_OK(launch(NULL, tilecView2(out, x, y)));
  CHECK_OK(tilecCopyToHost(NULL, got, out, bytes));
  for (int i = 0; i <= x * y; i++)
    CHECK(got[i] == (i < x * y ? base + i : -1));
  free(got);
  CHECK_OK(tilecFree(out));
}

static bool gpuUsesHostMemory(void) {
  const TilecDriver *driver;
  int uses = 0;
  CHECK_OK(tilecGetDriver(&driver));
  driver->deviceGetAttribute(
      &uses, TILEC_CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 0);
  return uses;
}

static void expectNumbers(TilecStream stream, int32_t *host) {
  host[5] = -1;
  CHECK_OK(tile_double(stream, tilecView2(host, 2, 3)));
  CHECK_OK(tilecSynchronize(stream));
  CHECK(host[5] == 5);
}

// Pinned and managed memory, from CUDA's function of that name, serve on both.
static void testSharedKind(const char *name, unsigned flags) {
  int (*allocate)(int32_t **memory, size_t bytes, unsigned flags);
  void *symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  memcpy((void *)&allocate, (const void *)&symbol, sizeof symbol);
  const TilecDriver *driver;
  TilecCuContext context = NULL;
  int32_t *memory = NULL;
  CHECK_OK(tilecGetDriver(&driver));
  CHECK(symbol && !driver->devicePrimaryCtxRetain(&context, 0));
  CHECK(!driver->ctxPushCurrent(context) && !allocate(&memory, 24, flags));
  expectNumbers(NULL, memory);
  expectNumbers(tilecCpuStream(), memory);
}

static void testKindsOfMemory(void) {
  static int32_t host[6];
  TilecDeviceInfo device;
  CHECK_OK(tilecDeviceInfo(&device));
  expectNumbers(tilecCpuStream(), host);
  if (device.kind == TILEC_DEVICE_CPU || gpuUsesHostMemory())
    expectNumbers(NULL, host);
  else
    CHECK_FAILS(ARGUMENT, "in host memory",
                tile_double(NULL, tilecView2(host, 2, 3)));
  if (device.kind == TILEC_DEVICE_CPU)
    return;
  void *gpus = filled(sizeof host, 0);
  CHECK_FAILS(ARGUMENT, "a GPU's memory",
              tile_double(tilecCpuStream(), tilecView2(gpus, 2, 3)));
  CHECK_OK(tilecFree(gpus));
  if (device.kind == TILEC_DEVICE_GPU) {
    testSharedKind("cuMemHostAlloc", 0);
    testSharedKind("cuMemAllocManaged", 1);
  }
}

int main(void) {
  skipWithoutDevice();

  testWidths();
  testGrid(tile_double, 0, 2, 70000);
  testGrid(tile_double, 0, 0, 70000);
  CHECK_OK(preload_offset(NULL));
  testGrid(offset, 1000, 3, 5); // A second build of the same kernel.
  testKindsOfMemory();
  return 0;
}
