#include "Harness.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

enum { DefaultBytes = 4096 };

static Arena arena;
static const char *lastBody = "";

void check(bool holds, const char *file, int line, const char *text) {
  if (holds)
    return;
  fprintf(stderr, "%s:%d: failed: %s\nlatest kernel: %s\nlatest report: %s\n",
          file, line, text, lastBody, simulatorReport());
  exit(1);
}

const char *format(const char *pattern, ...) {
  Text text = {0};
  va_list arguments;
  va_start(arguments, pattern);
  textFormatList(&text, pattern, arguments);
  va_end(arguments);
  return textToArena(&text, &arena);
}

uint32_t nextRandom(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return state >> 32;
}

static const char prologue[] =
    ".reg .pred %first, %p<8>; .reg .b16 %h<8>;\n"
    ".reg .b32 %s, %t, %lane, %warp, %b, %myS, %r<32>, %acc<128>;\n"
    ".reg .b64 %in, %out, %map, %myIn, %myOut, %d<16>;\n"
    "ld.param.u64 %in, [in]; ld.param.u64 %out, [out];\n"
    "mov.b64 %map, map; cvta.param.u64 %map, %map; mov.b32 %s, shared;\n"
    "mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; setp.eq.u32 %first, %t, 0;\n"
    "and.b32 %lane, %t, 31; shr.u32 %warp, %t, 5; mad.lo.u32 %myS, %t, 4, %s;\n"
    "mad.wide.u32 %myIn, %t, 4, %in; mad.wide.u32 %myOut, %t, 4, %out;\n";

static const char *moduleOf(const Kernel *kernel) {
  return format(".version 8.8\n.target %s\n.address_size 64\n"
                ".extern .shared .align 1024 .b8 shared[];\n%s\n"
                ".visible .entry test(.param .u64 in, .param .u64 out,\n"
                "  .param .align 64 .b8 map[128]) %s {\n%s%s\n}\n"
                ".file 1 \"test.tile\"\n",
                kernel->options.capability == 80 ? "sm_80" : "sm_90a",
                kernel->globals ? kernel->globals : "",
                kernel->tuning ? kernel->tuning : "", prologue, kernel->body);
}

static TilecCuAddress upload(const TilecDriver *driver, const Kernel *kernel) {
  uint32_t counting[DefaultBytes / 4];
  for (intptr_t i = 0; i < COUNT_OF(counting); i++)
    counting[i] = i + 1;
  size_t bytes = kernel->inputBytes ? kernel->inputBytes : DefaultBytes;
  TilecCuAddress address;
  CHECK(!driver->memAlloc(&address, bytes));
  CHECK(!driver->memcpyHtoDAsync(
      address, kernel->input ? kernel->input : counting, bytes, NULL));
  return address;
}

static bool launch(const TilecDriver *driver, TilecCuFunction function,
                   const Kernel *kernel) {
  size_t outputBytes = kernel->outputBytes ? kernel->outputBytes : DefaultBytes;
  TilecCuAddress in = upload(driver, kernel), out;
  CHECK(!driver->memAlloc(&out, outputBytes));
  alignas(64) TilecCuTensorMap map = {0};
  const Tensor *tensor = &kernel->tensor;
  if (tensor->rank &&
      driver->tensorMapEncodeTiled(
          &map, tensor->dataType, tensor->rank,
          (void *)(uintptr_t)(tensor->isOutput ? out : in), tensor->sizes,
          tensor->strides, tensor->box, (uint32_t[]){1, 1, 1, 1, 1}, 0,
          tensor->swizzle, 0, 0))
    return false;

  int sharedBytes = kernel->sharedBytes ? kernel->sharedBytes : DefaultBytes;
  TilecCuLaunchAttribute attributes[] = {
      {TILEC_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
       {.programmaticStreamSerializationAllowed = kernel->isDependent}},
      {TILEC_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
       {.clusterDim = {kernel->cluster, 1, 1}}}};
  TilecCuLaunchConfig config = {kernel->blocks ? kernel->blocks : 1,
                                1,
                                1,
                                kernel->threads ? kernel->threads : 32,
                                1,
                                1,
                                sharedBytes,
                                NULL,
                                attributes,
                                1 + (kernel->cluster != 0)};
  if (driver->funcSetAttribute(
          function, TILEC_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
          sharedBytes) ||
      driver->launchKernelEx(&config, function, (void *[]){&in, &out, &map},
                             NULL))
    return false;
  if (kernel->output)
    CHECK(!driver->memcpyDtoHAsync(kernel->output, out, outputBytes, NULL));
  return true;
}

bool run(Kernel kernel) {
  lastBody = kernel.body;
  const TilecDriver *driver = simulatorStart(&kernel.options);
  TilecCuLibrary library;
  if (driver->libraryLoadData(&library, moduleOf(&kernel), NULL, NULL, 0, NULL,
                              NULL, 0))
    return false;
  TilecCuModule module;
  TilecCuFunction function;
  CHECK(!driver->libraryGetModule(&module, library));
  CHECK(!driver->moduleGetFunction(&function, module, "test"));
  bool ran = launch(driver, function, &kernel);
  CHECK(!driver->libraryUnload(library));
  return ran;
}

bool reportHas(const char *part) { return strstr(simulatorReport(), part); }

uint64_t excessWavefronts(void) {
  intptr_t count;
  const LineProfile *lines = simulatorLines(&count);
  uint64_t total = 0;
  for (intptr_t i = 0; i < count; i++)
    total += lines[i].excessWavefronts;
  return total;
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*test)(void);
  } groups[] = {{"checks", testChecks}, {"control", testControl},
                {"copies", testCopies}, {"driver", testDriver},
                {"mmas", testMmas},     {"scalars", testScalars}};
  for (intptr_t i = 0; argc == 2 && i < COUNT_OF(groups); i++) {
    if (!strcmp(argv[1], groups[i].name)) {
      groups[i].test();
      return 0;
    }
  }
  fprintf(stderr, "usage: simulator-test GROUP\n");
  return 2;
}
