// FuzzModule.c: any bytes give an error, or a module whose kernels can be used.
#include "Fuzzer.h"

#include "ModuleFormat.h"
#include "tilec_inspect.h"

#include <string.h>

// Evaluates the kernel's shapes, asserts and grid with every size the same.
static void checkCall(const TilecKernel *kernel, int64_t size) {
  size_t count = kernel->paramCount;
  TilecView *values = calloc(count + 1, sizeof(TilecView));
  void **args = calloc(count + 1, sizeof(void *));
  int64_t *dimensions = calloc(kernel->dimensionCount + 1, sizeof(int64_t));
  require(values && args && dimensions, "there is memory");
  for (size_t i = 0; i < count; i++) {
    // The first bytes also serve as a pointer or a scalar.
    values[i].data = (void *)((i + 1) << 40);
    args[i] = &values[i];
  }
  for (size_t i = 0; i < kernel->dimensionCount; i++)
    dimensions[i] = size;
  int64_t grid[3];
  if (tilecInferShapes(kernel, count, args, dimensions) == TILEC_OK &&
      tilecCheckCall(kernel, count, (const void *const *)args, dimensions,
                     grid) == TILEC_OK)
    require(grid[0] >= 0 && grid[1] >= 0 && grid[2] >= 0,
            "a grid is not negative");
  free(values);
  free(args);
  free(dimensions);
}

static void useModule(TilecStatus status, TilecModule *module) {
  if (status != TILEC_OK) {
    require(!module && *tilecErrorMessage(), "a refusal says why");
    return;
  }
  for (size_t i = 0; i < tilecModuleKernelCount(module); i++) {
    checkCall(tilecModuleKernel(module, i), 96);
    checkCall(tilecModuleKernel(module, i), INT64_MAX);
  }
  tilecModuleUnload(module);
}

static void load(const void *data, size_t size) {
  TilecModule *module;
  TilecStatus status = tilecModuleLoad(data, size, &module);
  useModule(status, module);
}

// No mutation would get past the checksum by itself.
static void loadSealed(char *file, size_t size) {
  ModuleHeader header;
  if (size < sizeof(header) ||
      memcmp(file, MODULE_MAGIC, sizeof(header.magic)) != 0)
    return;
  header.bytes = size;
  memcpy(file + offsetof(ModuleHeader, bytes), &header.bytes,
         sizeof(header.bytes));
  header.checksum = moduleChecksum(file, size);
  memcpy(file + offsetof(ModuleHeader, checksum), &header.checksum,
         sizeof(header.checksum));
  load(file, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  load(data, size);
  char *copy = calloc(size + 1, 1);
  require(copy != NULL, "there is memory");
  memcpy(copy, data, size);
  TilecModule *module;
  TilecStatus status = tilecModuleDescribe(copy, &module);
  useModule(status, module);
  loadSealed(copy, size);
  free(copy);
  return 0;
}
