// Library.c: the compiler library as a C program uses it. Its cache is tested
// across processes, in test/python.
#include "Check.h"

#include <tilec_compiler.h>

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#define REFUSED(kind, part, ...)                                               \
  CHECK((__VA_ARGS__) == TILEC_ERROR_##kind &&                                 \
        strstr(tilecCompilerMessages(), part))

static const TilecSource scale = {
    "scale.tile", "@kernel(grid=(cdiv(N, 32),))\n"
                  "def scale(x: i32[N], y: ptr[i32], add: i32 = 7, "
                  "BY: const = 2):\n"
                  "    i = program_id(0) * 32 + arange(0, 32)\n"
                  "    store(y + i, x[i] * BY + add, mask=i < N)\n"};

enum { Count = 45, Threads = 6 };

static void runOn(const char *device, int factor) {
  char definition[16];
  snprintf(definition, sizeof(definition), "BY=%d", factor);
  TilecOption options[] = {{"device", device}, {"define", definition}};
  TilecHostModule *module;
  CHECK_OK(tilecHostCompile(1, &scale, 2, options, &module));
  int32_t x[Count], y[Count + 1];
  uint64_t state = factor;
  for (int i = 0; i < Count; i++)
    x[i] = (int32_t)(nextRandom(&state) % 1000);
  memset(y, 0xff, sizeof(y));
  TilecView in = tilecView1(x, Count), out = tilecView1(y, Count);
  const void *args[] = {&in, &out, NULL};
  CHECK_OK(tilecHostRun(module, NULL, 3, args));
  for (int i = 0; i < Count; i++)
    CHECK(y[i] == x[i] * factor + 7);

  y[Count - 1] = -1;
  out.sizes[0] = Count - 1;
  REFUSED(FAULT, "scale.tile:4", tilecHostRun(module, "scale", 3, args));
  CHECK(y[Count - 1] == -1 && y[Count] == -1);
  out = tilecViewTyped(out, TILEC_F32);
  REFUSED(ARGUMENT, "holds f32", tilecHostRun(module, NULL, 3, args));
  out = tilecView2(y, 5, 9);
  REFUSED(ARGUMENT, "rank 1", tilecHostRun(module, NULL, 3, args));
  REFUSED(ARGUMENT, "takes 3", tilecHostRun(module, NULL, 2, args));
  REFUSED(ARGUMENT, "no kernel 'f'", tilecHostRun(module, "f", 3, args));
  tilecHostModuleFree(module);
}

static void *work(void *data) {
  int number = *(int *)data;
  runOn(number % 2 ? "sim" : "cpu", number + 2);

  char text[32];
  snprintf(text, sizeof(text), "x = unknown%d\n", number);
  TilecCode *code;
  CHECK(tilecCompile(1, &(TilecSource){"bad.tile", text}, 0, NULL, &code) ==
        TILEC_ERROR_COMPILE);
  CHECK(!code && strstr(tilecCompilerMessages(), "bad.tile:1:5: error") &&
        strstr(tilecCompilerMessages(), text));

  CHECK_OK(
      tilecCompile(1, &scale, 1, &(TilecOption){"target", "sm_80"}, &code));
  CHECK_TEXT(tilecCompilerMessages(), "");
  TilecModule *module;
  CHECK_OK(tilecModuleLoad(code->data, code->bytes, &module));
  CHECK_TEXT(tilecModuleKernel(module, 0)->params[2]->name, "add");
  tilecModuleUnload(module);
  tilecCodeFree(code);
  return NULL;
}

static void testThreadsWithSmallStacks(void) {
  pthread_t threads[Threads];
  int numbers[Threads];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 << 10);
  for (int i = 0; i < Threads; i++) {
    numbers[i] = i;
    CHECK(!pthread_create(&threads[i], &attributes, work, &numbers[i]));
  }
  for (int i = 0; i < Threads; i++)
    pthread_join(threads[i], NULL);
  pthread_attr_destroy(&attributes);
}

static TilecStatus compileWith(const char *name, const char *value) {
  TilecOption options[] = {
      {"output", "ptx"}, {"target", "sm_80"}, {name, value}};
  TilecCode *code;
  TilecStatus status = tilecCompile(1, &scale, 3, options, &code);
  CHECK(status ? !code : strlen(code->data) == code->bytes);
  tilecCodeFree(code);
  return status;
}

// A write to the page between the rows would fault.
static void testRowsAlone(void) {
  static const TilecSource mark = {
      "mark.tile", "@kernel(grid=(M,))\n"
                   "def mark(y: i32[M, 4]):\n"
                   "    y[program_id(0), 0:4] = program_id(0) + 1\n"};
  size_t page = sysconf(_SC_PAGESIZE), stride = 2 * page / sizeof(int32_t);
  void *memory;
  CHECK(!posix_memalign(&memory, page, 3 * page));
  int32_t *y = memset(memory, 0, 3 * page);
  CHECK(!mprotect((char *)memory + page, page, PROT_READ));
  TilecHostModule *module;
  CHECK_OK(
      tilecHostCompile(1, &mark, 1, &(TilecOption){"device", "sim"}, &module));
  TilecView rows = tilecViewStrided2(y, 2, 4, (int64_t)stride);
  CHECK_OK(tilecHostRun(module, NULL, 1, (const void *[]){&rows}));
  CHECK(y[3] == 1 && y[4] == 0 && y[stride] == 2 && y[stride + 3] == 2);
  tilecHostModuleFree(module);
  CHECK(!mprotect(memory, 3 * page, PROT_READ | PROT_WRITE));
  free(memory);
}

static void testMisuse(void) {
  CHECK_OK(compileWith("kernel", NULL));
  REFUSED(ARGUMENT, "no option 'optimise'", compileWith("optimise", "3"));
  REFUSED(ARGUMENT, "no option 'device'", compileWith("device", "cpu"));
  REFUSED(ARGUMENT, "name is null", compileWith(NULL, "x"));
  REFUSED(ARGUMENT, "is 'exe'", compileWith("output", "exe"));
  REFUSED(ARGUMENT, "several targets", compileWith("target", "sm_90a"));
  REFUSED(ARGUMENT, "needs a .py", compileWith("num-warps", "4"));
  REFUSED(ARGUMENT, "is empty", compileWith("cache-folder", ""));
  const char *sizes[] = {"", "-1", "1T", "1KK", "K", "99999999999G"};
  for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
    REFUSED(ARGUMENT, "whole number", compileWith("cache-size", sizes[i]));
  REFUSED(COMPILE, "no constant or dimension 'Q'",
          compileWith("define", "Q=1"));
  REFUSED(COMPILE, "'warps' takes", compileWith("switch", "warps=3"));
  REFUSED(COMPILE, "none.tuning", compileWith("tuning", "none.tuning"));

  TilecCode *code;
  TilecSource two[] = {scale, scale};
  REFUSED(COMPILE, "sm_70",
          tilecCompile(1, two, 1, &(TilecOption){"target", "sm_70"}, &code));
  REFUSED(ARGUMENT, "module name", tilecCompile(2, two, 0, NULL, &code));
  REFUSED(ARGUMENT, "no source", tilecCompile(0, NULL, 0, NULL, &code));
  REFUSED(ARGUMENT, "are null", tilecCompile(1, two, 1, NULL, &code));
  REFUSED(ARGUMENT, "'code'", tilecCompile(1, two, 0, NULL, NULL));
  REFUSED(ARGUMENT, "path", tilecCompile(1, &(TilecSource){0}, 0, NULL, &code));
  REFUSED(FILE, "none.tile",
          tilecCompile(1, &(TilecSource){"none.tile"}, 0, NULL, &code));
  TilecHostModule *module;
  REFUSED(
      ARGUMENT, "interpreter or sim",
      tilecHostCompile(1, two, 1, &(TilecOption){"device", "gpu"}, &module));
  REFUSED(ARGUMENT, "'module'", tilecHostRun(module, NULL, 0, NULL));
}

int main(void) {
  testThreadsWithSmallStacks();
  testRowsAlone();
  testMisuse();
  return 0;
}
