// Tensor.c: TMA, which copies a box of a tensor to or from shared memory.
#include "Machine.h"

#include "tilec/Support/Bits.h"

#include <string.h>

// Swizzles permute chunks, and a box is whole chunks wide.
enum { ChunkBytes = 16, MapAlign = 64, BoxAlign = 128 };

typedef struct {
  Warp *warp;
  int lane;
  TensorMap map;
  int64_t origin[5];
  uint32_t rowBytes, bytes;
} Box;

static TensorMap loadMap(Warp *warp, int lane, Space space,
                         const Operand *address) {
  Place place = simLocate(warp, lane, space, addressOf(warp, address, lane),
                          128, MapAlign);
  if (place.space != SpaceParam && place.space != SpaceGlobal)
    simFault(
        warp, lane,
        "a tensor map must be a grid-constant parameter, or in global memory");
  TensorMap map;
  if (memcmp(place.host, &(uint64_t){TENSOR_MAP_MAGIC}, sizeof(map.magic)) != 0)
    simFault(warp, lane, "the address is not that of a tensor map");
  memcpy(&map, place.host, sizeof(map));
  if (map.checksum != tensorMapChecksum(&map))
    simFault(warp, lane,
             "the tensor map has been changed since it was encoded");
  return map;
}

// `operands` are the map and the coordinates.
static Box readBox(Warp *warp, int lane, const Instruction *in,
                   const Operand *operands) {
  Box box = {warp, lane, loadMap(warp, lane, SpaceGeneric, operands)};
  const TensorMap *map = &box.map;
  if (map->rank != in->width)
    simFault(warp, lane, "a %d-D copy through a %d-D tensor map", in->width,
             map->rank);
  box.bytes = ptxTypeBytes(map->type);
  box.rowBytes = box.bytes * map->box[0];
  for (int axis = 0; axis < map->rank; axis++) {
    box.origin[axis] =
        (int32_t)lanesOf(warp, operandReg(&operands[1], axis))[lane];
    box.bytes *= map->box[axis];
  }
  if (box.origin[0] * ptxTypeBytes(map->type) % ChunkBytes)
    simFault(warp, lane,
             "misaligned: the box starts at element %lld, not on 16 bytes",
             (long long)box.origin[0]);
  if (map->swizzleBytes && box.rowBytes != map->swizzleBytes)
    simFault(warp, lane,
             "rows of %u bytes under a swizzle of %d are not simulated",
             box.rowBytes, map->swizzleBytes);
  return box;
}

// Finds the chunk that is `offset` bytes into the box. Returns how many of its
// bytes are inside the tensor.
static int locateChunk(const Box *box, uint32_t offset, Place *place) {
  const TensorMap *map = &box->map;
  int64_t column =
      box->origin[0] * (int64_t)map->strides[0] + offset % box->rowBytes;
  int64_t inside =
      minInt((int64_t)(map->sizes[0] * map->strides[0]) - column, ChunkBytes);
  if (column < 0 || inside <= 0)
    return 0;
  uint64_t address = map->address + column;
  uint32_t row = offset / box->rowBytes;
  for (int axis = 1; axis < map->rank; row /= map->box[axis++]) {
    uint64_t index = box->origin[axis] + row % map->box[axis];
    if (index >= map->sizes[axis])
      return 0;
    address += index * map->strides[axis];
  }
  *place = simLocate(box->warp, box->lane, SpaceGlobal, address, inside, 1);
  return (int)inside;
}

static Place sharedChunk(const Box *box, Place start, uint32_t offset) {
  uint32_t address = swizzled(start.address + offset, box->map.swizzleBytes, 0);
  if (address + ChunkBytes > box->warp->cluster->machine->sharedEnd)
    simFault(box->warp, box->lane,
             "out of bounds: the swizzled box ends past shared memory");
  return placeAfter(start, address - start.address);
}

static void loadBox(const Box *box, const BulkCopy *copy) {
  for (uint32_t offset = 0; offset < box->bytes; offset += ChunkBytes) {
    uint8_t data[ChunkBytes];
    memset(data, box->map.fillsNan ? PoisonByte : 0, sizeof(data));
    Place from;
    int inside = locateChunk(box, offset, &from);
    if (inside) {
      if (copy->watchesRead)
        simRead(&copy->read, from, inside);
      memcpy(data, from.host, inside);
    }
    simWrite(&copy->write, sharedChunk(box, copy->shared, offset), data,
             ChunkBytes);
  }
}

static void runLoad(Warp *warp, const Instruction *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Box box = readBox(warp, lane, in, &in->operands[1]);
    BulkCopy copies[MaxClusterSize];
    int count = simStartBulkLoad(warp, lane, in, box.bytes, BoxAlign, copies);
    for (int i = 0; i < count; i++)
      loadBox(&box, &copies[i]);
  }
}

static void runStore(Warp *warp, const Instruction *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Box box = readBox(warp, lane, in, in->operands);
    for (int axis = 0; axis < box.map.rank; axis++)
      if (box.origin[axis] < 0)
        simFault(warp, lane, "out of bounds: a TMA store at coordinate %lld",
                 (long long)box.origin[axis]);
    BulkCopy copy =
        simStartBulkStore(warp, lane, &in->operands[2], box.bytes, BoxAlign);
    for (uint32_t offset = 0; offset < box.bytes; offset += ChunkBytes) {
      Place to;
      int inside = locateChunk(&box, offset, &to);
      if (inside)
        simBulkStore(&copy, in, box.map.type, to,
                     sharedChunk(&box, copy.shared, offset), inside);
    }
  }
}

static void runPrefetchMap(Warp *warp, const Instruction *in) {
  FOR_EACH_LANE (lane, warp->active)
    loadMap(warp, lane, in->spaces[0], in->operands);
}

static void runPrefetchBox(Warp *warp, const Instruction *in) {
  FOR_EACH_LANE (lane, warp->active)
    readBox(warp, lane, in, in->operands);
}

static const char *verifyRank(const Instruction *in, int coordinates) {
  return in->operands[coordinates].count == in->width
             ? NULL
             : "has the wrong number of coordinates";
}

static const char *verifyLoad(const Instruction *in) {
  return verifyRank(in, 2) ? verifyRank(in, 2) : simVerifyBulkLoad(in);
}

static const char *verifyStore(const Instruction *in) {
  return verifyRank(in, 1);
}

#define TILED "1d 2d 3d 4d 5d tile global L2::cache_hint "

const Opcode ptxTensorOpcodes[] = {
    // A load has mbarrier::complete_tx::bytes where a store has bulk_group.
    {"cp.async.bulk.tensor", runStore, "aSa?s",
     .words = TILED "shared::cta bulk_group", NeedsSm90, verifyStore},
    {"cp.async.bulk.tensor", runLoad, "aaSa?ss",
     .words = TILED "shared::cta shared::cluster mbarrier::complete_tx::bytes "
                    "multicast::cluster",
     NeedsSm90, verifyLoad},
    {"cp.reduce.async.bulk.tensor", runStore, "aSa?s",
     .words = TILED "shared::cta bulk_group add min max inc dec and or xor",
     NeedsSm90, verifyStore},
    {"cp.async.bulk.prefetch.tensor", runPrefetchBox, "aS?s",
     .words = TILED "L2", NeedsSm90, verifyStore},
    {"prefetch", runPrefetchMap, "a", .words = "const param tensormap",
     NeedsSm90},
    {0},
};
