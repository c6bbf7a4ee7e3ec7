// Device.c: the limits that the CUDA driver puts on launches and tensor maps.
#include "Device.h"

#include "tilec/Support/Bits.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { DefaultShared = 48 * 1024, MaxThreads = 1024, PortableClusterSize = 8 };

#define REFUSE(...)                                                            \
  deviceFail(device, TILEC_CUDA_ERROR_INVALID_VALUE, __VA_ARGS__)

TilecCuResult deviceFail(Device *device, TilecCuResult error,
                         const char *format, ...) {
  textFree(&device->report);
  va_list arguments;
  va_start(arguments, format);
  textFormatList(&device->report, format, arguments);
  va_end(arguments);
  return device->lastError = error;
}

int deviceMaxShared(const Device *device) {
  return (int)device->target->limits.sharedBytes;
}

TilecCuResult deviceTransfer(Device *device, TilecCuAddress address,
                             size_t bytes, void *to, const void *from,
                             int fill) {
  if (!bytes)
    return TILEC_CUDA_SUCCESS;
  uint8_t *memory = heapBytes(&device->heap, address, bytes);
  if (!memory)
    return REFUSE("the %zu bytes at 0x%llx are not in one allocation", bytes,
                  address);
  if (to)
    memcpy(to, memory, bytes);
  else if (from)
    memcpy(memory, from, bytes);
  else
    memset(memory, fill, bytes);
  return TILEC_CUDA_SUCCESS;
}

TilecCuResult deviceSetAttribute(Device *device, PtxKernel *kernel,
                                 int attribute, int value) {
  if (attribute == TILEC_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    kernel->allowsLargeClusters = value;
    return TILEC_CUDA_SUCCESS;
  }
  if (attribute != TILEC_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    return REFUSE("function attribute %d is not simulated", attribute);
  int most = deviceMaxShared(device) - (int)kernel->staticSharedBytes;
  if (value < 0 || value > most)
    return REFUSE("%s may have up to %d bytes of dynamic shared memory, not %d",
                  kernel->name, most, value);
  kernel->maxDynamicShared = value;
  return TILEC_CUDA_SUCCESS;
}

static bool areWithin(const uint32_t sizes[3], uint32_t x, uint32_t y,
                      uint32_t z) {
  return sizes[0] - 1 < x && sizes[1] - 1 < y && sizes[2] - 1 < z;
}

static bool breaksRequirement(const uint32_t sizes[3],
                              const uint32_t required[3]) {
  return required[0] && memcmp(sizes, required, 3 * sizeof(uint32_t)) != 0;
}

static TilecCuResult checkBlock(Device *device, const Launch *launch) {
  const PtxKernel *kernel = launch->kernel;
  const uint32_t *sizes = launch->threads, *required = kernel->requiredThreads;
  uint32_t most =
      kernel->maxThreads ? minInt(kernel->maxThreads, MaxThreads) : MaxThreads;
  if (breaksRequirement(sizes, required))
    return REFUSE("%s needs blocks of %u x %u x %u threads, not %u x %u x %u",
                  kernel->name, required[0], required[1], required[2], sizes[0],
                  sizes[1], sizes[2]);
  if (!areWithin(sizes, MaxThreads, MaxThreads, 64) ||
      sizes[0] * sizes[1] * sizes[2] > most)
    return REFUSE("%s takes blocks of 1 to %u threads, not %u x %u x %u",
                  kernel->name, most, sizes[0], sizes[1], sizes[2]);
  uint32_t mostShared = kernel->maxDynamicShared >= 0
                            ? (uint32_t)kernel->maxDynamicShared
                            : DefaultShared - kernel->staticSharedBytes;
  if (launch->dynamicShared > mostShared)
    return REFUSE("%s is launched with %u bytes of dynamic shared memory, but "
                  "its attribute allows %u",
                  kernel->name, launch->dynamicShared, mostShared);
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult checkGrid(Device *device, const Launch *launch) {
  const uint32_t *grid = launch->grid, *sizes = launch->cluster;
  const char *name = launch->kernel->name;
  if (!areWithin(grid, INT32_MAX, UINT16_MAX, UINT16_MAX))
    return REFUSE("%s cannot have a grid of %u x %u x %u blocks", name, grid[0],
                  grid[1], grid[2]);
  uint32_t most = device->target->limits.clusterBlocks;
  if (!launch->kernel->allowsLargeClusters && most > PortableClusterSize)
    most = PortableClusterSize;
  if (!areWithin(sizes, most, most, most) ||
      sizes[0] * sizes[1] * sizes[2] > most)
    return REFUSE("%s takes clusters of 1 to %u blocks, not %u x %u x %u", name,
                  most, sizes[0], sizes[1], sizes[2]);
  if (breaksRequirement(sizes, launch->kernel->requiredCluster))
    return REFUSE("%s was compiled for another size of cluster", name);
  for (int axis = 0; axis < 3; axis++)
    if (grid[axis] % sizes[axis])
      return REFUSE("%s has %u blocks, which clusters of %u do not divide",
                    name, grid[axis], sizes[axis]);
  return TILEC_CUDA_SUCCESS;
}

static LineProfile *lineOf(Device *device, const Origin *origin) {
  const char *file = origin->file ? origin->file : "";
  FOR_EACH (known, device->lines)
    if (known->line == origin->line && !strcmp(known->file, file))
      return known;
  file = arenaString(&device->arena, file, strlen(file));
  VEC_PUSH(&device->arena, device->lines, (LineProfile){file, origin->line});
  return &device->lines.at[device->lines.count - 1];
}

typedef struct {
  const char *name;
  uint64_t runs;
} Tally;

static int mostRunFirst(const void *a, const void *b) {
  const Tally *x = a, *y = b;
  if (x->runs != y->runs)
    return x->runs > y->runs ? -1 : 1;
  return strcmp(x->name, y->name);
}

static void addToProfile(Arena *arena, Text *profile, const Launch *launch) {
  VEC(Tally) tallies = {0};
  for (intptr_t pc = 0; pc < launch->kernel->code.count; pc++) {
    if (!launch->runs[pc])
      continue;
    const char *name = launch->kernel->code.at[pc].opcode->name;
    intptr_t i = 0;
    while (i < tallies.count && strcmp(tallies.at[i].name, name) != 0)
      i++;
    if (i == tallies.count)
      VEC_PUSH(arena, tallies, (Tally){name});
    tallies.at[i].runs += launch->runs[pc];
  }
  if (tallies.count)
    qsort(tallies.at, tallies.count, sizeof(Tally), mostRunFirst);
  const uint32_t *grid = launch->grid, *threads = launch->threads;
  textFormat(profile,
             "launch %s: %" PRIu64 " blocks of %u threads, in clusters of %u, "
             "with %u bytes of shared memory\n",
             launch->kernel->name, (uint64_t)grid[0] * grid[1] * grid[2],
             threads[0] * threads[1] * threads[2],
             launch->cluster[0] * launch->cluster[1] * launch->cluster[2],
             launch->dynamicShared + launch->kernel->staticSharedBytes);
  FOR_EACH (tally, tallies)
    textFormat(profile, "%12" PRIu64 " %s\n", tally->runs, tally->name);
}

static TilecCuResult run(Device *device, Launch launch, void **params) {
  const PtxKernel *kernel = launch.kernel;
  Arena arena = {0};
  Text fault = {0};
  launch.report = &fault;
  launch.foundGlobalRace = &device->foundGlobalRace;
  device->foundGlobalRace = false;
  launch.instructionCount = &device->instructionCount;
  launch.printer = device->options.printer;
  launch.params = arenaAlloc(&arena, kernel->paramBytes);
  for (intptr_t i = 0; i < kernel->params.count; i++)
    memcpy(launch.params + kernel->params.at[i].offset, params[i],
           kernel->params.at[i].bytes);
  launch.runs = ARENA_ARRAY(&arena, uint64_t, kernel->code.count);
  launch.excessWavefronts = ARENA_ARRAY(&arena, uint64_t, kernel->code.count);
  TilecCuResult result = TILEC_CUDA_SUCCESS;
  bool admitsEarly = false;
  launch.admitsEarly = &admitsEarly;
  device->heap.launch++;
  if (!simLaunch(&launch))
    result = deviceFail(device, TILEC_CUDA_ERROR_LAUNCH_FAILED, "%s",
                        textString(&fault));
  if (!admitsEarly)
    device->heap.oldestLaunch = device->heap.launch;
  for (intptr_t pc = 0; pc < kernel->code.count; pc++) {
    if (!launch.runs[pc])
      continue;
    LineProfile *line = lineOf(device, kernel->code.at[pc].origin);
    line->instructions += launch.runs[pc];
    line->excessWavefronts += launch.excessWavefronts[pc];
  }
  addToProfile(&arena, &device->profile, &launch);
  textFree(&fault);
  arenaFree(&arena);
  return result;
}

TilecCuResult deviceLaunch(Device *device, const TilecCuLaunchConfig *config,
                           const PtxKernel *kernel, void **params) {
  Launch launch = {
      kernel,
      &device->heap,
      .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
      .threads = {config->blockDimX, config->blockDimY, config->blockDimZ},
      .cluster = {1, 1, 1},
      .dynamicShared = config->sharedMemBytes,
      .multiprocessors = device->options.multiprocessors,
      .seed = device->options.seed,
      .instructionBudget = device->options.instructionBudget,
      .stop = device->options.stop};
  if (kernel->requiredCluster[0])
    memcpy(launch.cluster, kernel->requiredCluster, sizeof(launch.cluster));
  for (unsigned i = 0; i < config->numAttrs; i++)
    if (config->attrs[i].id == TILEC_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      memcpy(launch.cluster, &config->attrs[i].value.clusterDim,
             sizeof(launch.cluster));
    else if (config->attrs[i].id ==
             TILEC_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      launch.isDependent =
          config->attrs[i].value.programmaticStreamSerializationAllowed;
  for (intptr_t i = 0; i < kernel->params.count; i++)
    if (!params || !params[i])
      return REFUSE("%s is given no parameter %d", kernel->name, (int)i);
  TilecCuResult result = checkBlock(device, &launch);
  if (!result)
    result = checkGrid(device, &launch);
  return result ? result : run(device, launch, params);
}

static TilecCuResult encodeAxes(Device *device, TensorMap *map,
                                const TensorMapRequest *request) {
  uint64_t boxBytes = map->strides[0] = ptxTypeBytes(map->type);
  for (int axis = 0; axis < map->rank; axis++) {
    unsigned long long size = request->sizes[axis];
    if (!size || size > 1ull << 32)
      return REFUSE("a tensor map's sizes are 1 to 2^32, not %llu", size);
    if (!request->box[axis] || request->box[axis] > 256)
      return REFUSE("a box's sides are 1 to 256, not %u", request->box[axis]);
    if (request->elementStrides[axis] != 1)
      return REFUSE("only element strides of 1 are simulated");
    map->sizes[axis] = size;
    map->box[axis] = request->box[axis];
    boxBytes *= map->box[axis];
    if (!axis)
      continue;
    unsigned long long stride = map->strides[axis] = request->strides[axis - 1];
    if (stride % 16 || stride >> 40)
      return REFUSE(
          "a tensor map's strides are multiples of 16 below 2^40, not %llu",
          stride);
  }
  int rowBytes = map->box[0] * ptxTypeBytes(map->type);
  if (rowBytes % 16)
    return REFUSE("a box's rows are multiples of 16 bytes, not %d", rowBytes);
  if (map->swizzleBytes && rowBytes > map->swizzleBytes)
    return REFUSE("a box's rows of %d bytes exceed its swizzle of %d", rowBytes,
                  map->swizzleBytes);
  if (boxBytes > (uint64_t)deviceMaxShared(device))
    return REFUSE("a box of %llu bytes exceeds shared memory",
                  (unsigned long long)boxBytes);
  return TILEC_CUDA_SUCCESS;
}

TilecCuResult deviceEncodeTensorMap(Device *device, TilecCuTensorMap *encoded,
                                    const TensorMapRequest *request) {
  // In the order of CUtensorMapDataType.
  static const PtxType types[] = {PtxU8,  PtxU16, PtxU32, PtxS32, PtxU64,
                                  PtxS64, PtxF16, PtxF32, PtxF64, PtxBf16};
  _Static_assert(sizeof(TensorMap) <= sizeof(*encoded), "a map has 128 bytes");
  if (!hasFeature(device->target, FeatureTma))
    return REFUSE("tensor maps need compute capability 9.0");
  if (!encoded || (uintptr_t)encoded % 64)
    return REFUSE("a tensor map must be aligned to 64 bytes");
  if (request->rank < 1 || request->rank > 5)
    return REFUSE("a tensor map has rank 1 to 5, not %u", request->rank);
  if (!request->sizes || !request->box || !request->elementStrides ||
      (request->rank > 1 && !request->strides))
    return REFUSE("an array that describes the tensor map is null");
  if (!request->address || request->address % 16)
    return REFUSE("a tensor's address must be a multiple of 16, and not null");
  if ((unsigned)request->dataType >= COUNT_OF(types) || request->interleave ||
      (unsigned)request->swizzle > 3 || (unsigned)request->l2Promotion > 3 ||
      (unsigned)request->fill > ptxTypes[types[request->dataType]].isReal)
    return REFUSE("a tensor map's type, interleave, swizzle, promotion or fill "
                  "is invalid, or not simulated");
  TensorMap map = {TENSOR_MAP_MAGIC,
                   .address = request->address,
                   .rank = request->rank,
                   .type = types[request->dataType],
                   .swizzleBytes =
                       request->swizzle ? 16 << request->swizzle : 0,
                   .fillsNan = request->fill};
  TilecCuResult result = encodeAxes(device, &map, request);
  if (result)
    return result;
  map.checksum = tensorMapChecksum(&map);
  memset(encoded, 0, sizeof(*encoded));
  memcpy(encoded, &map, sizeof(map));
  return TILEC_CUDA_SUCCESS;
}
