// Recorded.c: a recording gives what its launches give on one stream.
//
//   runtime-recorded MODULE.tmod
#include "Device.h"

#include <tilec_driver.h>

enum { ROWS = 192, COLUMNS = 1024, CALLS = 40, RUNS = 3 };
enum { BYTES = ROWS * COLUMNS * sizeof(uint16_t) };

static TilecModule *module;
static TilecStream stream;
static void *memory;
static uint16_t initial[ROWS * COLUMNS], expected[ROWS * COLUMNS];

static void launch(const char *name, TilecView a, TilecView b, TilecView c) {
  const TilecKernel *kernel;
  CHECK_OK(tilecModuleFind(module, name, &kernel));
  CHECK_OK(tilecLaunch(kernel, stream, kernel->paramCount,
                       (const void *[]){&a, &b, &c}));
}

// The matrix has three bands of rows, so a call's views can be kept apart.
static TilecView blockIn(uint64_t *random, int band, int rows, int columns,
                         int shift) {
  TilecView all = tilecViewTyped(tilecView2(memory, ROWS, COLUMNS), TILEC_F16);
  int64_t row = band % 3 * 64 + nextRandom(random) % (65 - rows);
  return tilecViewBlock(
      all, row, nextRandom(random) % ((COLUMNS - columns) / 8) * 8 + shift,
      rows, columns);
}

static void launchAll(void) {
  uint64_t random = 1;
  for (int i = 0; i < CALLS; i++) {
    int band = nextRandom(&random) % 3, m = 1 + nextRandom(&random) % 64;
    int n = 8 + nextRandom(&random) % 12 * 8, shift = i % 8 == 1;
    TilecView c = blockIn(&random, band, m, n, 0);
    if (i % 8 == 7) {
      CHECK_OK(tilecFill(stream, c.data, 0, n * sizeof(uint16_t)));
    } else if (i % 2 == 0) {
      launch(i % 4 ? "mix" : "mix_twice",
             blockIn(&random, band + 1, m, n, i % 3), c, c);
    } else {
      // Its rows overlap, which makes a long sum of a few bytes.
      int k = i % 8 < 4 ? 896 : 256;
      TilecView b =
          tilecViewStrided2(blockIn(&random, band + 2, 16, n, 0).data, k, n, 8);
      launch("multiply", blockIn(&random, band + 1, m, k, shift), b, c);
    }
  }
}

static TilecRecording *record(void) {
  TilecRecording *recording;
  CHECK_OK(tilecRecordingBegin(stream));
  launchAll();
  CHECK_OK(tilecRecordingEnd(stream, &recording));
  return recording;
}

static bool givesExpected(const TilecRecording *recording) {
  static uint16_t got[ROWS * COLUMNS];
  CHECK_OK(tilecCopyToDevice(stream, memory, initial, BYTES));
  CHECK_OK(tilecRecordingLaunch(recording, stream));
  CHECK_OK(tilecCopyToHost(stream, got, memory, BYTES));
  return memcmp(got, expected, BYTES) == 0;
}

static bool usesVariant(const TilecRecording *recording, const char *part) {
  for (size_t i = 0; i < tilecRecordingTaskCount(recording); i++) {
    const char *variant = tilecRecordingTask(recording, i)->variant;
    if (variant && strstr(variant, part))
      return true;
  }
  return false;
}

//===--- Would a missing edge show? ---------------------------------------===//

static const TilecDriver *driver;

static int addWithFewerEdges(TilecCuNode *node, TilecCuGraph graph,
                             const TilecCuNode *waits, size_t count,
                             const TilecCuKernelNode *kernel) {
  return driver->graphAddKernelNode(node, graph, waits, count - (count > 1),
                                    kernel);
}

static void testMissingEdges(void) {
  static TilecDriver careless;
  CHECK_OK(tilecGetDriver(&driver));
  careless = *driver;
  careless.graphAddKernelNode = addWithFewerEdges;
  CHECK_OK(tilecSetDriver(&careless, sizeof careless));
  TilecRecording *recording = record();
  CHECK(!givesExpected(recording));
  tilecRecordingDestroy(recording);
}

int main(int argc, char **argv) {
  TilecDeviceInfo device;
  CHECK(argc == 2);
  skipWithoutDevice();
  CHECK_OK(tilecDeviceInfo(&device));
  bool isSimulated = strstr(device.name, "simulator");
  unsetenv("TILEC_TARGET");
  CHECK_OK(tilecModuleLoadFile(argv[1], &module));

  uint64_t random = 2;
  for (int i = 0; i < ROWS * COLUMNS; i++)
    tilecStoreFloat(TILEC_F16, &initial[i], (int)(nextRandom(&random) % 7) - 3);
  CHECK_OK(tilecStreamCreate(&stream));
  CHECK_OK(tilecAlloc(BYTES, &memory));
  CHECK_OK(tilecCopyToDevice(stream, memory, initial, BYTES));
  launchAll();
  CHECK_OK(tilecCopyToHost(stream, expected, memory, BYTES));

  TilecRecording *recording = record();
  CHECK(usesVariant(recording, "repacked"));
  CHECK(device.major != 9 || usesVariant(recording, "split"));
  for (int run = 0; run < (isSimulated ? RUNS : 100 * RUNS); run++)
    CHECK(givesExpected(recording));
  tilecRecordingDestroy(recording);
  if (isSimulated)
    testMissingEdges();
  CHECK_OK(tilecFree(memory));
  CHECK_OK(tilecStreamDestroy(stream));
  tilecModuleUnload(module);
  return 0;
}
