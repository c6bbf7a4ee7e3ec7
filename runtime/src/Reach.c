// Reach.c: see Reach.h. Asking the driver or the system costs as much as a
// launch, so a backend remembers the parts of the address space that passed.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): syscall.
#include "Reach.h"
#include "Recording.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

// CUDA reserves addresses in units of 2 MiB.
enum { PART_BITS = 21 };

// This futex call moves no waiter. It only reads the word, and where the
// process itself would crash, it fails.
static bool hostCanRead(uint64_t address) {
  uint32_t other;
  return syscall(SYS_futex, address & ~(uint64_t)3, FUTEX_CMP_REQUEUE_PRIVATE,
                 0, 0, &other, 0) >= 0 ||
         errno != EFAULT;
}

static bool isBeyondGpu(const Scope *scope, uint64_t address) {
  const TilecDriver *driver = &scope->backend->entries;
  unsigned type;
  if (!driver->pointerGetAttribute ||
      !driver->pointerGetAttribute(
          &type, TILEC_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address))
    return false;
  // Grace Hopper, and Linux with HMM, let a GPU use any memory.
  TilecCuDevice device;
  int usesHostMemory = 0;
  if (!driver->ctxGetDevice(&device))
    driver->deviceGetAttribute(&usesHostMemory,
                               TILEC_CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS,
                               device);
  // The driver may not know memory that a graph has yet to allocate.
  return !usesHostMemory && hostCanRead(address);
}

COLD static TilecStatus ask(const Scope *scope, const char *name,
                            uint64_t address) {
  bool isCpu = scope->backend->kind == TILEC_DEVICE_CPU;
  if (isCpu ? hostCanRead(address) : !isBeyondGpu(scope, address))
    return TILEC_OK;
  return FAIL(TILEC_ERROR_ARGUMENT, "argument '%s' is at 0x%" PRIx64 ", %s",
              name, address,
              isCpu ? "which the CPU cannot read: it is a GPU's memory, or is "
                      "not allocated"
                    : "in host memory, which the GPU cannot reach; copy it to "
                      "memory from tilecAlloc or cudaMalloc");
}

TilecStatus checkReach(const Scope *scope, const char *name, uint64_t address) {
  uint64_t part = (address >> PART_BITS) + 1;
  _Atomic uint64_t *reached = &scope->backend->reached[part % REACHED_COUNT];
  if (address >= TEMPORARY_BASE ||
      atomic_load_explicit(reached, memory_order_relaxed) == part)
    return TILEC_OK;
  TRY(ask(scope, name, address));
  atomic_store_explicit(reached, part, memory_order_relaxed);
  return TILEC_OK;
}

static bool hasElements(const Param *param, const int64_t *slots) {
  for (int axis = 0; axis < param->info.rank; axis++)
    if (!slots[sizeSlot(param, axis)])
      return false;
  return param->info.rank || slots[extentSlot(param)];
}

TilecStatus checkArgumentsReach(const Scope *scope, const Call *call) {
  for (size_t i = 0; i < call->kernel->info.paramCount; i++) {
    const Param *param = call->kernel->params[i];
    if (param->info.kind != TILEC_PARAM_SCALAR && param->info.access &&
        call->slots[param->slot] && hasElements(param, call->slots))
      TRY(checkReach(scope, param->info.name, call->slots[param->slot]));
  }
  return TILEC_OK;
}
