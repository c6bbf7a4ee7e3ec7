// Dispatch.h: from a checked call to what the driver needs for its launches.
#ifndef TILEC_RUNTIME_DISPATCH_H
#define TILEC_RUNTIME_DISPATCH_H

#include "Call.h"
#include "Module.h"

typedef struct {
  Scope scope;
  TilecStream stream;
  const Instance *instance;
  const Variant *variant;
  bool isEmpty;   // The grid has no programs.
  bool hasQueued; // A kernel has been launched, or recorded.
  Call call;
} Dispatch;

// Sets `variant` and `isEmpty`, and fills the variant's slots.
TilecStatus pickVariant(Dispatch *d) PRIVATE(pickVariant);
// Picks again, among the variants with no scratch memory. It leaves `variant`
// null if none of those takes the call.
TilecStatus pickWithoutScratch(Dispatch *d) PRIVATE(pickWithoutScratch);

// Checks every launch's grid, so that a bad one is refused before any is
// queued. Gives each scratch buffer's size, and puts in its slot its offset in
// one allocation of `*total` bytes.
TilecStatus planVariant(Dispatch *d, int64_t *sizes, int64_t *total)
    PRIVATE(planVariant);

// A launch that lacks only its stream. It points into itself.
typedef struct {
  TilecCuFunction function; // Null if there are no blocks.
  void **params;
  TilecCuLaunchConfig config;
  TilecCuLaunchAttribute attributes[2];
} Prepared;

enum { MAP_ALIGNMENT = 128 };

#define ARGUMENT_BYTES(maps, args)                                             \
  ((maps) * sizeof(TilecCuTensorMap) +                                         \
   (args) * (sizeof(int64_t) + sizeof(void *)))

// Room for the arguments of any launch.
typedef struct {
  _Alignas(MAP_ALIGNMENT) char bytes[ARGUMENT_BYTES(MAX_TENSOR_MAPS,
                                                    MAX_LAUNCH_ARGS)];
} ArgumentSpace;

// The arguments go into `space`, which is aligned for tensor maps.
TilecStatus prepareLaunch(const Dispatch *d, const Launch *launch, void *space,
                          Prepared *prepared) PRIVATE(prepareLaunch);

// As tilecLaunch, for a call of a graph. It sets `*hasQueued` if a kernel is
// launched or recorded.
TilecStatus launchCall(const Kernel *kernel, TilecStream stream, Arguments args,
                       bool *hasQueued) PRIVATE(launchCall);

#endif
