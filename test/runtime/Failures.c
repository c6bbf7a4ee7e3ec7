// Failures.c: each driver call and host allocation fails in turn.
#include "Fixtures.h"

typedef struct {
  const Text *file;
  TilecModule *module;
  TilecStream stream;
  TilecTimer *timer;
  void *memory;
  TilecRecording *recording;
} Session;

#define TRY(call)                                                              \
  do {                                                                         \
    TilecStatus tried = (call);                                                \
    if (tried != TILEC_OK)                                                     \
      return tried;                                                            \
  } while (0)

// Has every kind of node, edge and attribute: a join stands between the fills.
static TilecStatus recordCalls(const Session *s) {
  const TilecKernel *gemm = tilecModuleKernel(s->module, 0);
  for (int i = 0; i < 8; i++)
    TRY(tilecFill(s->stream, MEMORY + 64 * i, 0, 64));
  for (int i = 0; i < 8; i++) {
    TilecView a = tilecView2(MEMORY, 1, 256 - i),
              b = tilecView2(MEMORY, 256 - i, 1);
    TilecView c = tilecView2(MEMORY + 1024 * (i + 1), 1, 1);
    TRY(tilecLaunch(gemm, s->stream, ARGS(&a, &b, &c, NULL)));
  }
  return tilecFill(s->stream, MEMORY - 64, 0, 64);
}

static TilecStatus useGraph(Session *s) {
  TRY(tilecRecordingBegin(s->stream));
  TilecStatus recorded = recordCalls(s);
  TRY(tilecRecordingEnd(s->stream,
                        recorded == TILEC_OK ? &s->recording : NULL));
  TRY(recorded);
  CHECK(tilecRecordingTaskCount(s->recording) == 18);
  return tilecRecordingLaunch(s->recording, s->stream);
}

// Calls every function that reaches the driver, and checks what they give.
static TilecStatus useEverything(Session *s) {
  TilecDeviceInfo device;
  char bytes[] = "abcd";
  double seconds;
  TRY(tilecModuleLoad(s->file->data, s->file->length, &s->module));
  TRY(tilecDeviceInfo(&device));
  CHECK(device.major == 9 && device.multiprocessors == 132);
  TRY(tilecStreamCreate(&s->stream));
  TRY(tilecAlloc(4, &s->memory));
  TRY(tilecCopyToDevice(s->stream, s->memory, "wxyz", 4));
  TRY(tilecFill(s->stream, s->memory, '-', 2));
  TRY(tilecCopyToHost(s->stream, bytes, s->memory, 3));
  CHECK_TEXT(bytes, "--yd");
  TRY(tilecTimerStart(s->stream, &s->timer));
  TRY(launchGemm(tilecModuleKernel(s->module, 0), s->stream, 128, 256, 64));
  TilecTimer *timer = s->timer;
  s->timer = NULL;
  TRY(tilecTimerStop(timer, &seconds));
  CHECK(seconds == 2e-3);
  for (int again = 0; again < 2; again++)
    TRY(launchGemm(tilecModuleKernel(s->module, 0), s->stream, 64, 64, 63));
  TRY(useGraph(s));
  TRY(tilecReleaseScratch());
  return tilecSynchronize(s->stream);
}

// After a failure the same module must work, and nothing may be left behind.
static void recoverAndClose(Session *s) {
  standIn.failAt = failAllocationAt = 0;
  if (s->module)
    CHECK_OK(launchGemm(tilecModuleKernel(s->module, 0), NULL, 128, 256, 64));
  if (s->timer)
    CHECK_OK(tilecTimerStop(s->timer, NULL));
  tilecRecordingDestroy(s->recording);
  CHECK_OK(tilecFree(s->memory));
  CHECK_OK(tilecStreamDestroy(s->stream));
  tilecModuleUnload(s->module);
  CHECK(standIn.liveHandles == 0 && standIn.pools <= 1 && !currentContext());
}

// Cleaning up cannot undo finished work, and a failure to identify the primary
// context only means that it is retained again.
static bool mayBeAbsorbed(const char *call) {
  return strcmp(call, "ctxPopCurrent") == 0 ||
         strcmp(call, "eventDestroy") == 0 ||
         strcmp(call, "graphDestroy") == 0 ||
         (strcmp(call, "ctxGetId") == 0 && standIn.retains == 2);
}

static void testDriverFailures(const Text *file) {
  for (int turn = 1;; turn++) {
    Session session = {file};
    installStandIn();
    standIn.failAt = turn;
    TilecStatus status = useEverything(&session);
    const char *failed = standIn.failedCall;
    if (!failed)
      CHECK(status == TILEC_OK && turn > 50);
    else if (strcmp(failed, "deviceGet") == 0)
      CHECK_FAILS(NO_DEVICE, "cannot find a GPU", status);
    else if (!mayBeAbsorbed(failed))
      CHECK_FAILS(DRIVER, "failed on request (CUDA error 1)", status);
    recoverAndClose(&session);
    if (!failed)
      return;
  }
}

static void testHostFailures(const Text *file) {
  for (int turn = 1;; turn++) {
    Session session = {file};
    installStandIn();
    allocationCount = 0;
    failAllocationAt = turn;
    TilecStatus status = useEverything(&session);
    bool failed = allocationCount >= turn;
    if (failed)
      CHECK_FAILS(MEMORY, "out of host memory", status);
    else
      CHECK(status == TILEC_OK && turn > 4);
    recoverAndClose(&session);
    if (!failed)
      return;
  }
}

static TilecCuResult findNoGpu(unsigned flags) {
  (void)flags;
  return TILEC_CUDA_ERROR_NO_DEVICE;
}

static void testTables(void) {
  const TilecDriver *installed;
  CHECK_OK(tilecGetDriver(&installed));
  TilecDriver table = *installed;
  CHECK_FAILS(ARGUMENT, "lacks cuGraphLaunch",
              tilecSetDriver(&table, offsetof(TilecDriver, graphLaunch)));
  table.init = findNoGpu;
  CHECK_FAILS(NO_DEVICE, "did not start", tilecSetDriver(&table, sizeof table));
  table.memFree = NULL;
  CHECK_FAILS(ARGUMENT, "lacks cuMemFree",
              tilecSetDriver(&table, sizeof table));
  void *memory = &table; // The old table is still in use.
  CHECK_FAILS(MEMORY, "2147483648 bytes", tilecAlloc(1U << 31, &memory));
  CHECK(!memory);
}

void testFailures(void) {
  Arena arena = {0};
  Text file = {0}, error = {0};
  ModuleImage image = fakeImage(&arena, "sm_90a", false, gemmDescription);
  CHECK(emitModule(&image, 1, &file, &error));
  testDriverFailures(&file);
  testHostFailures(&file);
  testTables();
  textFree(&file);
  arenaFree(&arena);
}
