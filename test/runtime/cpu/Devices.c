// Devices.c: choosing the CPU, loading its code, and its memory and timers.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): MAP_ANONYMOUS.
#include "Native.h"

#include <sys/mman.h>
#include <time.h>

static void testChoice(void) {
  TilecDeviceInfo info;
  setenv("TILEC_DEVICE", "tpu", 1);
  CHECK_FAILS(ARGUMENT, "gpu, cpu, sim or auto, but is 'tpu'",
              tilecDeviceInfo(&info));
  CHECK_FAILS(ARGUMENT, "no device 9", tilecSetDevice((TilecDevice)9));

  // The call overrides the variable, and the CPU's stream overrides both.
  CHECK_OK(tilecSetDevice(TILEC_DEVICE_GPU));
  TilecStatus gpu = tilecDeviceInfo(&info);
  CHECK(gpu == TILEC_ERROR_NO_DEVICE || info.kind == TILEC_DEVICE_GPU);
  int64_t out = 0;
  CHECK_OK(runBlocks((Blocks){increment, 1, .out = tilecView1(&out, 1),
                              .stream = tilecCpuStream()}));
  CHECK(out == 1);

  CHECK_OK(tilecSetDevice(TILEC_DEVICE_AUTO));
  CHECK_OK(tilecDeviceInfo(&info));
  CHECK(info.kind == (gpu == TILEC_OK ? TILEC_DEVICE_GPU : TILEC_DEVICE_CPU));
  CHECK_OK(tilecSetDevice(TILEC_DEVICE_CPU));
  CHECK_OK(tilecDeviceInfo(&info));
  CHECK(info.kind == TILEC_DEVICE_CPU && *info.name && !info.major);
  CHECK(info.multiprocessors >= 1);
}

static TilecStatus preload(NativeImage image, const char *target) {
  TilecModule *module;
  TilecStatus status = loadNative(image, target, &module);
  if (status == TILEC_OK)
    status = tilecPreload(module, NULL);
  tilecModuleUnload(module);
  return status;
}

static void testImages(void) {
  const char *own = tilecCpuTarget();
  const char *other = *own == 'x' ? "aarch64" : "x86-64-v3";
  NativeImage good = nativeImage(), bad;
  CHECK_FAILS(UNSUPPORTED, other, preload(good, other));
  CHECK_FAILS(UNSUPPORTED, "--target cpu", preload(good, "x86-64-v9"));
  setenv("TILEC_TARGET", other, 1);
  CHECK_FAILS(UNSUPPORTED, "TILEC_TARGET", preload(good, own));
  setenv("TILEC_TARGET", "sm_80", 1); // That is a wish about GPUs.
  CHECK_OK(preload(good, own));
  unsetenv("TILEC_TARGET");

#define SPOILT(change) (bad = good, change, preload(bad, own))
  CHECK_FAILS(MODULE, "image 0 is not valid", SPOILT(bad.header.bytes++));
  CHECK_FAILS(DRIVER, "corrupt", SPOILT(bad.header.magic[1]++));
  CHECK_FAILS(DRIVER, "corrupt", SPOILT(bad.header.entryCount = UINT32_MAX));
  CHECK_FAILS(DRIVER, "corrupt", SPOILT(bad.entry.code = sizeof bad));
  CHECK_FAILS(DRIVER, "corrupt", SPOILT(bad.import.name = sizeof bad));
  CHECK_FAILS(DRIVER, "jump: cannot find", SPOILT(bad.entryName[0]++));
  CHECK_FAILS(DRIVER, "lacks 'dbrt'", SPOILT(bad.importName[0]++));
}

static void testMemory(void) {
  enum { BYTES = (3 << 20) + 17 };
  static uint8_t sent[BYTES], got[BYTES];
  uint64_t seed = 1;
  for (size_t i = 0; i < BYTES; i++)
    sent[i] = (uint8_t)nextRandom(&seed);
  char *memory;
  CHECK_OK(tilecSetThreads(3));
  CHECK_OK(tilecAlloc(BYTES, (void **)&memory));
  CHECK((uintptr_t)memory % 256 == 0);
  CHECK_OK(tilecCopyToDevice(NULL, memory, sent, BYTES));
  CHECK_OK(tilecFill(NULL, memory + 5, 0xAB, BYTES / 2));
  memset(sent + 5, 0xAB, BYTES / 2);
  CHECK_OK(tilecCopyToDevice(NULL, memory + 3, memory, BYTES - 3));
  memmove(sent + 3, sent, BYTES - 3);
  CHECK_OK(tilecCopyToHost(NULL, got, memory, BYTES));
  CHECK(memcmp(got, sent, BYTES) == 0);
  CHECK_FAILS(DRIVER, "did not come from tilecAlloc", tilecFree(sent));
  CHECK_OK(tilecFree(memory));
  CHECK_FAILS(DRIVER, "freed already", tilecFree(memory));
  CHECK_FAILS(MEMORY, "out of memory", tilecAlloc(SIZE_MAX, (void **)&memory));
}

// CUDA reserves the addresses of a GPU's memory in this way.
static void testForeignMemory(void) {
  enum { BYTES = 64 << 20 };
  char *pages =
      mmap(NULL, BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(pages != MAP_FAILED);
  char *gpus = pages + BYTES / 2, host[8];
  CHECK_FAILS(ARGUMENT, "k: argument 'out' is at",
              runBlocks((Blocks){increment, 1, .out = tilecView1(gpus, 1)}));
  CHECK_FAILS(ARGUMENT, "a GPU's memory", tilecFill(NULL, gpus, 0, 8));
  CHECK_FAILS(ARGUMENT, "'device'", tilecCopyToHost(NULL, host, gpus, 8));
  CHECK_FAILS(ARGUMENT, "'host'", tilecCopyToDevice(NULL, host, gpus, 8));
  int64_t out = 0;
  CHECK_OK(runBlocks((Blocks){increment, 1, .out = tilecView1(&out, 1),
                              .in = tilecView1(gpus, 0)}));
  munmap(pages, BYTES);
}

static void testTimer(void) {
  TilecStream stream;
  TilecTimer *timer;
  double seconds;
  CHECK_OK(tilecStreamCreate(&stream));
  CHECK_OK(tilecTimerStart(stream, &timer));
  CHECK(!nanosleep(&(struct timespec){0, 2000000}, NULL));
  CHECK_OK(tilecTimerStop(timer, &seconds));
  CHECK(seconds >= 0.002 && seconds < 1000);
  CHECK_OK(tilecSynchronize(stream));
  CHECK_OK(tilecStreamDestroy(stream));
  CHECK_OK(tilecStreamDestroy(tilecCpuStream()));
}

void testDevices(void) {
  testChoice();
  testImages();
  testMemory();
  testForeignMemory();
  testTimer();
}
