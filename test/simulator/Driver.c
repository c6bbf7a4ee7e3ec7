// Driver.c: what the driver table refuses, and why it says it does.
#include "Harness.h"

static void refuse(const char *cause, Kernel kernel) {
  if (!kernel.body)
    kernel.body = "";
  CHECK(!run(kernel));
  CHECK(reportHas(cause));
}

#define REFUSE(cause, ...) refuse(cause, (Kernel){__VA_ARGS__})

static void testLoadErrors(void) {
  REFUSE("PTX line 16: the simulator does not know 'frob.b32'",
         "frob.b32 %r0;");
  REFUSE("does not know 'add.wobble.s32'", "add.wobble.s32 %r0, 1, 2;");
  REFUSE("cannot split its type that way", "mov.b32 {%r0}, %r1;");
  REFUSE("unknown name '%r32'", "mov.b32 %r32, 1;");
  REFUSE("unknown label 'inner'", "{ inner: } bra inner;");
  REFUSE("too few operands", "add.s32 %r0, 1;");
  REFUSE("too many operands", "neg.s32 %r0, 1, 2;");
  REFUSE("must go to a register", "mov.b32 %tid.x, 1;");
  REFUSE("wrong length", "ld.global.v4.b32 {%r0, %r1}, [%in];");
  REFUSE("'malloc', which the module does not define", "call malloc;",
         ".extern .func malloc;");
  REFUSE("does not match the function's parameters", "call vprintf;",
         ".extern .func vprintf;");
  REFUSE("'far' must be in .param", "call f, (far);",
         ".const .b8 near[60000]; .const .b64 far; .func f(.param .b64 x) {}");
  REFUSE("recursion", "call again;", ".func again { call again; }");
  REFUSE("'elect.sync' needs sm_90", "elect.sync _|%p0, -1;",
         .options.capability = 80);
}

static void testLaunchLimits(void) {
  CHECK(run((Kernel){"", .threads = 1024, .sharedBytes = 232448}));
  CHECK(run((Kernel){"", .blocks = 16, .cluster = 8}));
  REFUSE("up to 232448 bytes", .sharedBytes = 232449);
  REFUSE("up to 166912 bytes", .sharedBytes = 166913, .options.capability = 80);
  REFUSE("1 to 1024 threads", .threads = 1025);
  REFUSE("1 to 64 threads", .tuning = ".maxntid 64", .threads = 96);
  REFUSE("needs blocks of 128 x 1 x 1", .tuning = ".reqntid 128",
         .threads = 64);
  REFUSE("do not divide", .blocks = 3, .cluster = 2);
  REFUSE("clusters of 1 to 8", .blocks = 16, .cluster = 16);
  REFUSE("clusters of 1 to 1", .blocks = 2, .cluster = 2,
         .options.capability = 80);
  REFUSE("another size of cluster", .tuning = ".reqnctapercluster 4",
         .blocks = 4, .cluster = 2);
}

static void testTensorMaps(void) {
  CHECK(
      run((Kernel){"", .tensor = {2, 1, 3, {1ull << 32, 1}, {16}, {64, 256}}}));
  REFUSE("sizes are 1 to 2^32", .tensor = {2, 1, 3, {64, 0}, {128}, {64, 8}});
  REFUSE("strides are multiples of 16",
         .tensor = {2, 1, 3, {64, 8}, {136}, {64, 8}});
  REFUSE("sides are 1 to 256", .tensor = {2, 1, 3, {64, 8}, {128}, {64, 257}});
  REFUSE("rows are multiples of 16",
         .tensor = {2, 1, 0, {64, 8}, {128}, {12, 8}});
  REFUSE("exceed its swizzle of 64",
         .tensor = {2, 1, 2, {64, 8}, {128}, {64, 8}});
  REFUSE("rank 1 to 5", .tensor = {6});
  REFUSE("capability 9.0", .tensor = {1, 1, 0, {64}, {0}, {64}},
         .options.capability = 80);
}

static TilecCuResult load(const TilecDriver *driver, const char *text,
                          TilecCuLibrary *library) {
  return driver->libraryLoadData(library, text, NULL, NULL, 0, NULL, NULL, 0);
}

static const char storeModule[] =
    ".version 8.0\n.target sm_80\n.address_size 64\n/* A comment. */\n"
    ".global .b8 table[2] = {1, 2};\n"
    ".entry store(.param .u64 .ptr .align 1 to) .maxntid 32, 1, 1 {\n"
    ".reg .b64 %rd<2>;\n.loc 1 3 1\nld.param.u64 %rd1, [to];\n"
    "{ skip: st.global.v2.b32 [%rd1], {0f3F800000, 7}; }\n}\n"
    ".file 1 \"\\344\\270\\255 a.tile\"\n";

static void testLifetimes(void) {
  CHECK(!simulatorStart(&(SimulatorOptions){.capability = 75}));
  const TilecDriver *driver =
      simulatorStart(&(SimulatorOptions){.capability = 80});
  TilecCuLibrary library;
  CHECK(load(driver, "\177ELF", &library) && reportHas("not cubins"));
  CHECK(load(driver, ".target sm_90a", &library) &&
        reportHas("cannot run on sm_80"));
  TilecCuModule module = NULL;
  TilecCuFunction function;
  CHECK(!load(driver, storeModule, &library) &&
        !driver->libraryGetModule(&module, library));
  CHECK(driver->moduleGetFunction(&function, module, "stor") ==
        TILEC_CUDA_ERROR_NOT_FOUND);
  CHECK(!driver->moduleGetFunction(&function, module, "store"));

  TilecCuAddress address;
  void *params[] = {&address};
  uint32_t words[3];
  CHECK(!driver->memAlloc(&address, 8) && address % 256 == 0);
  CHECK(driver->launchKernelEx(&(TilecCuLaunchConfig){1, 65536, 1, 1, 1, 1},
                               function, params, NULL) &&
        reportHas("grid"));
  TilecCuLaunchConfig config = {1, 1, 1, 1, 1, 1, 48 * 1024 + 1};
  CHECK(driver->launchKernelEx(&config, function, params, NULL) &&
        reportHas("its attribute allows 49152"));
  config.sharedMemBytes--;
  CHECK(!driver->launchKernelEx(&config, function, params, NULL));
  CHECK(driver->memcpyDtoHAsync(words, address, 12, NULL) &&
        reportHas("not in one allocation"));
  CHECK(!driver->memcpyDtoHAsync(words, address, 8, NULL) && words[1] == 7);

  CHECK(!driver->memFree(address));
  CHECK(driver->memFree(address) == TILEC_CUDA_ERROR_INVALID_VALUE);
  const char *text;
  CHECK(!driver->getErrorString(
      driver->launchKernelEx(&config, function, params, NULL), &text));
  CHECK(strstr(text, "\344\270\255 a.tile:3:1: out of bounds") == text &&
        strstr(text, "freed allocation"));
  simulatorStop();
  CHECK(driver->memAlloc(&address, 8) && reportHas("stopped"));
  CHECK(!driver->libraryUnload(library));
}

// Text that is cut or damaged loads, or is refused with its line.
static void testDamagedText(void) {
  const TilecDriver *driver = simulatorStart(&(SimulatorOptions){0});
  for (size_t at = 0; at < sizeof(storeModule) - 1; at++) {
    for (const char *byte = "{}[;,\"x9 -@:<";; byte++) {
      char text[sizeof(storeModule)];
      memcpy(text, storeModule, sizeof(text));
      text[at] = *byte;
      TilecCuLibrary library;
      CHECK(load(driver, text, &library)
                ? reportHas("PTX line") || reportHas("cannot run")
                : !driver->libraryUnload(library));
      if (!*byte)
        break;
    }
  }
}

void testDriver(void) {
  testLoadErrors();
  testLaunchLimits();
  testTensorMaps();
  testLifetimes();
  testDamagedText();
}
