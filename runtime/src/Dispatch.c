// Dispatch.c: pick the variant for a call, and work out its launches.
#include "Dispatch.h"
#include "Precedents.h"

#include <inttypes.h>

enum { SCRATCH_ALIGNMENT = 256, MAX_BLOCKS_YZ = 65535 };

//===--- The variant ------------------------------------------------------===//

static void explainNoVariant(const Dispatch *d, const Variant *first) {
  const Instance *instance = d->instance;
  setMessage("no %s variant takes this call",
             instance->image->description.target.name);
  appendSizes(&d->call);
  for (const Variant *v = first; v; v = v->next)
    if (!fitsDevice(v, instance))
      appendMessage("; '%s' needs %u bytes of shared memory, but %s has %d",
                    v->name, v->sharedBytes, instance->device.name,
                    (int)instance->device.sharedBytes);
}

// Once its lines are evaluated. A size that is out of range is reported later.
static bool hasRoomForClusters(const Dispatch *d, const Variant *variant) {
  for (const Launch *l = variant->launches; l; l = l->next) {
    int64_t size;
    if (evaluate(l->cluster.expression, d->call.slots, &size) && size > 1 &&
        size <= MAX_CLUSTER &&
        size > d->instance->entries[l->index].mostClusterBlocks)
      return false;
  }
  return true;
}

static TilecStatus judgeHere(Dispatch *d, const Variant *variant,
                             const int64_t *settled, Verdict *verdict) {
  TRY(judge(&d->call, variant, settled, verdict));
  if (verdict->passes && !verdict->isEmpty)
    verdict->passes = hasRoomForClusters(d, variant);
  return TILEC_OK;
}

// The first variant that passes; if it has a cost, the cheapest with one.
static TilecStatus judgeAll(Dispatch *d, const Variant *first,
                            bool allowsScratch) {
  const Variant *judged = NULL;
  Verdict verdict, best = {0};
  d->variant = NULL;
  for (const Variant *v = first; v; v = v->next) {
    if (!fitsDevice(v, d->instance) || (best.passes && !v->hasCost) ||
        (v->scratches && !allowsScratch))
      continue;
    TRY(judgeHere(d, judged = v, NULL, &verdict));
    if (!verdict.passes || (best.passes && verdict.cost >= best.cost))
      continue;
    best = verdict;
    d->isEmpty = verdict.isEmpty;
    d->variant = v;
    if (!v->hasCost || d->isEmpty)
      break;
  }
  if (!d->variant && !allowsScratch)
    return TILEC_OK;
  if (!d->variant) {
    explainNoVariant(d, first);
    return TILEC_ERROR_UNSUPPORTED;
  }
  // Variants share their slots, so a later one has overwritten the winner's.
  return judged == d->variant ? TILEC_OK
                              : judge(&d->call, d->variant, NULL, &verdict);
}

static Kernel *kernelOfImage(const Dispatch *d) {
  return d->instance->image->description.kernels[d->call.kernel->index];
}

// Version 1's guards take pointers that differ not to overlap. Its last variant
// has no such guard.
static const Variant *firstCandidate(const Dispatch *d) {
  const Kernel *kernel = kernelOfImage(d);
  const Variant *first = kernel->variants;
  if (kernel->version == 1 && d->call.slots[SLOT_OVERLAPS])
    while (first && first->next)
      first = first->next;
  return first;
}

TilecStatus pickWithoutScratch(Dispatch *d) {
  return judgeAll(d, firstCandidate(d), false);
}

// With no pool, scratch memory makes a launch wait, so it is the last resort.
static TilecStatus pickAnew(Dispatch *d) {
  d->variant = NULL;
  if (!d->instance->pool)
    TRY(pickWithoutScratch(d));
  return d->variant ? TILEC_OK : judgeAll(d, firstCandidate(d), true);
}

static TilecStatus pickByPrecedent(Dispatch *d, Precedent *precedent) {
  d->variant = precedent->variant;
  if (d->variant && fitsDevice(d->variant, d->instance)) {
    Verdict verdict;
    TRY(judgeHere(d, d->variant, settledValues(precedent, &d->call), &verdict));
    if (verdict.passes && !verdict.isEmpty)
      return TILEC_OK;
  }
  TRY(pickAnew(d));
  if (d->variant->hasCost && !d->isEmpty)
    setPrecedent(precedent, &d->call, d->variant);
  return TILEC_OK;
}

TilecStatus pickVariant(Dispatch *d) {
  const Kernel *kernel = kernelOfImage(d);
  d->call.slots[SLOT_SMS] = d->instance->device.multiprocessors;
  d->isEmpty = false;
  Precedent *precedent = firstCandidate(d) == kernel->variants
                             ? takePrecedent(kernel, &d->call)
                             : NULL;
  if (!precedent)
    return pickAnew(d);
  TilecStatus status = pickByPrecedent(d, precedent);
  releasePrecedent(precedent);
  return status;
}

//===--- One launch -------------------------------------------------------===//

static TilecStatus failForRange(const Dispatch *d, const char *text) {
  return withSizes(&d->call, FAIL(TILEC_ERROR_UNSUPPORTED,
                                  "'%s' is out of range in variant '%s'", text,
                                  d->variant->name));
}

static TilecStatus countBlocks(const Dispatch *d, const Launch *launch,
                               unsigned blocks[3], unsigned *cluster) {
  int64_t size;
  if (!evaluate(launch->cluster.expression, d->call.slots, &size) || size < 1 ||
      size > mostBlocksInCluster(launch))
    return failForRange(d, launch->cluster.text);
  *cluster = (unsigned)size;
  for (int axis = 0; axis < 3; axis++) {
    const Formula *formula = &launch->blocks[axis];
    int64_t count, most = axis ? MAX_BLOCKS_YZ : INT32_MAX;
    if (!evaluate(formula->expression, d->call.slots, &count) || count < 0 ||
        (!axis && size > 1 && count % size))
      return failForRange(d, formula->text);
    if (count > most)
      return withSizes(&d->call,
                       FAIL(TILEC_ERROR_ARGUMENT,
                            "the grid needs %" PRId64 " blocks along %c, but "
                            "CUDA allows %" PRId64,
                            count, "xyz"[axis], most));
    blocks[axis] = (unsigned)count;
  }
  return TILEC_OK;
}

static TilecStatus encodeTensorMap(const Dispatch *d, const LaunchArg *arg,
                                   TilecCuTensorMap *map) {
  static const uint32_t everyElement[TILEC_MAX_RANK] = {1, 1, 1, 1, 1};
  const TensorMapRecipe *recipe = arg->map;
  const int64_t *slots = d->call.slots;
  int64_t address, sizes[TILEC_MAX_RANK], strides[TILEC_MAX_RANK] = {0}, side;
  uint32_t box[TILEC_MAX_RANK];
  bool fits = evaluate(recipe->address, slots, &address);
  for (int axis = 0; axis < recipe->rank; axis++) {
    fits &= evaluate(recipe->sizes[axis], slots, &sizes[axis]);
    fits &= evaluate(recipe->box[axis], slots, &side) && side == (int32_t)side;
    box[axis] = (uint32_t)side;
    if (axis)
      fits &= evaluate(recipe->strides[axis - 1], slots, &strides[axis - 1]);
  }
  // Widely swizzled boxes are steps along a row: fetch the next one too.
  int64_t promoted =
      recipe->swizzle == TILEC_CU_TENSOR_MAP_SWIZZLE_128B ? 256 : 128;
  if (recipe->promotion)
    fits &= evaluate(recipe->promotion, slots, &promoted) &&
            (promoted == 128 || promoted == 256);
  if (!fits)
    return failForRange(d, arg->value.text);
  TilecStatus status =
      CU(d->scope.driver, "encode it", tensorMapEncodeTiled, map,
         recipe->dataType, recipe->rank, (void *)(uintptr_t)address,
         (const uint64_t *)sizes, (const uint64_t *)strides, box, everyElement,
         TILEC_CU_TENSOR_MAP_INTERLEAVE_NONE, recipe->swizzle,
         promoted == 256 ? TILEC_CU_TENSOR_MAP_L2_PROMOTION_L2_256B
                         : TILEC_CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
         TILEC_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return status == TILEC_OK
             ? TILEC_OK
             : withSizes(&d->call, about(arg->value.text, status));
}

// The driver copies as many bytes from each pointer as the parameter has, so on
// a little-endian host one int64_t serves every width.
static TilecStatus fillArgs(const Dispatch *d, const Launch *launch,
                            TilecCuTensorMap *map, void ***params) {
  int64_t *value = (int64_t *)(map + launch->mapCount);
  void **pointer = (void **)(value + launch->argCount);
  *params = launch->args ? pointer : NULL;
  for (const LaunchArg *arg = launch->args; arg; arg = arg->next) {
    if (arg->kind == ARG_TENSOR_MAP) {
      TRY(encodeTensorMap(d, arg, map));
      *pointer++ = map++;
      continue;
    }
    if (!evaluate(arg->value.expression, d->call.slots, value) ||
        (arg->kind == ARG_I32 && (*value < INT32_MIN || *value > UINT32_MAX)))
      return failForRange(d, arg->value.text);
    *pointer++ = value++;
  }
  return TILEC_OK;
}

TilecStatus prepareLaunch(const Dispatch *d, const Launch *launch, void *space,
                          Prepared *prepared) {
  unsigned blocks[3], cluster = 1, count = 0;
  prepared->function = NULL;
  TRY(countBlocks(d, launch, blocks, &cluster));
  if (!blocks[0] || !blocks[1] || !blocks[2])
    return TILEC_OK;
  TRY(fillArgs(d, launch, space, &prepared->params));
  if (cluster > 1)
    prepared->attributes[count++] =
        (TilecCuLaunchAttribute){TILEC_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 {.clusterDim = {cluster, 1, 1}}};
  if (launch->isDependent)
    prepared->attributes[count++] = (TilecCuLaunchAttribute){
        TILEC_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
        {.programmaticStreamSerializationAllowed = 1}};
  prepared->config =
      (TilecCuLaunchConfig){.gridDimX = blocks[0],
                            .gridDimY = blocks[1],
                            .gridDimZ = blocks[2],
                            .blockDimX = launch->threads,
                            .blockDimY = 1,
                            .blockDimZ = 1,
                            .sharedMemBytes = launch->sharedBytes,
                            .attrs = prepared->attributes,
                            .numAttrs = count};
  prepared->function = d->instance->entries[launch->index].function;
  return TILEC_OK;
}

//===--- All launches -----------------------------------------------------===//

TilecStatus planVariant(Dispatch *d, int64_t *sizes, int64_t *total) {
  for (const Launch *l = d->variant->launches; l; l = l->next)
    TRY(countBlocks(d, l, (unsigned[3]){0}, &(unsigned){0}));
  *total = 0;
  for (const Scratch *s = d->variant->scratches; s; s = s->next, sizes++) {
    d->call.slots[s->slot] = *total;
    if (!evaluate(s->bytes.expression, d->call.slots, sizes) || *sizes < 0 ||
        *sizes > INT64_MAX - SCRATCH_ALIGNMENT - *total)
      return failForRange(d, s->bytes.text);
    *total = (*total + *sizes + SCRATCH_ALIGNMENT - 1) & -SCRATCH_ALIGNMENT;
  }
  return TILEC_OK;
}
