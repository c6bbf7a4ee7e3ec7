// Kernel.h: the attributes through which passes describe a kernel's launch.
#ifndef TILEC_DIALECT_KERNEL_H
#define TILEC_DIALECT_KERNEL_H

#include "tilec/Hardware/Cpus.h"
#include "tilec/Hardware/Targets.h"
#include "tilec/IR/Builder.h"
#include "tilec/Support/Text.h"

// These are of the module that is or holds `op`.
const char *targetNameOf(MlirOperation op);
// Null for an unknown name. A CPU's module gives the default GPU, so that the
// passes which they share make the same kernels for both.
const Target *targetOf(MlirOperation op);
// Null unless the target is a CPU.
static inline const Cpu *cpuOf(MlirOperation op) {
  return findCpu(targetNameOf(op));
}

static inline MlirOperation kernelOf(MlirOperation op) {
  return opKind(op) == OpFunc ? op : enclosingOp(op, OpFunc);
}

// A switch from the kernel's tile.switches, or else from the module's.
int64_t switchValue(MlirOperation op, const char *name, int64_t fallback);
static inline bool switchIsOn(MlirOperation op, const char *name) {
  return switchValue(op, name, 1);
}

enum { GroupWarps = 4 }; // In a warpgroup.

// The warps that hold tiles; a producer's are not among them.
static inline int warpsOf(MlirOperation op) {
  return getIntAttr(kernelOf(op), AttrWarps, 4);
}
// The warpgroups that take a block's programs in turn; 1 without ping-pong.
static inline int pingPongGroups(MlirOperation op) {
  return hasAttr(kernelOf(op), AttrPingPong) ? 2 : 1;
}
// The occupancy: how many blocks must fit a multiprocessor together.
static inline int plannedOccupancy(MlirOperation op) {
  return getIntAttr(kernelOf(op), AttrOccupancy, 1);
}
// The warps of the kernel's producer; 0 if it is one thread, or there is none.
int producerWarpsOf(MlirOperation op);
bool isInProducer(MlirOperation op);
// Whether a producer, if the kernel gets one, is a warpgroup that gives most of
// its registers to the others.
bool movesRegisters(MlirOperation kernel);
// The store or atomic in `op` that a tile.send starts, or null.
MlirOperation sentStoreOf(MlirOperation op);
static inline int clusterOf(MlirOperation op) {
  return getIntAttr(kernelOf(op), AttrCluster, 1);
}

// The most blocks that tile.spread may give a program. They form a cluster.
enum { MaxSpread = 16 };

// In a kernel marked tile.small, no size or stride of a view is above this,
// so that an index, and an index plus a tile's length, fit 32 bits.
#define SMALL_LIMIT ((int64_t)1 << 30)
// How many programs the variant's guards allow along an axis.
int64_t gridLimit(MlirOperation op, int axis);

void makeSymbolUnique(Arena *arena, MlirOperation kernel);

#endif
