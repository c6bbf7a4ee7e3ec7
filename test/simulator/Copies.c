// Copies.c: TMA and cp.async, against element-by-element copies on the host.
#include "Harness.h"

enum { TensorBytes = 1 << 17, BoxBytes = 1 << 14, Trials = 120 };

static uint8_t input[TensorBytes], output[TensorBytes], expected[TensorBytes];

typedef struct {
  Tensor tensor;
  int elementBytes, elements, origin[5];
  const char *coordinates;
} Box;

static Box randomBox(int rank, int swizzle, bool isStore) {
  static const int dataTypes[] = {0, 1, 2, 4};
  int size = (int)(nextRandom() % 4);
  Box box = {{rank, dataTypes[size], swizzle, .isOutput = isStore},
             1 << size,
             1,
             .coordinates = ""};
  int perChunk = 16 / box.elementBytes;
  uint64_t stride = box.elementBytes;
  for (int axis = 0; axis < rank; axis++) {
    int step = axis ? 1 : perChunk, most = rank > 2 ? 3 : 12;
    int side = axis || !swizzle ? 1 + (int)(nextRandom() % most) : 1 << swizzle;
    box.tensor.box[axis] = side * step;
    box.tensor.sizes[axis] = 1 + nextRandom() % ((side + 1) * step);
    box.origin[axis] =
        ((int)(nextRandom() % 2) - (!isStore && nextRandom() % 4 == 0)) * step;
    box.elements *= side * step;
    box.coordinates =
        format("%s%s%d", box.coordinates, axis ? ", " : "", box.origin[axis]);
    stride = (stride * box.tensor.sizes[axis] + 31) / 16 * 16;
    if (axis < 4)
      box.tensor.strides[axis] = stride;
  }
  return box;
}

// Returns -1 outside the tensor.
static int64_t globalOffset(const Box *box, int element) {
  int64_t offset = 0;
  for (int axis = 0; axis < box->tensor.rank; axis++) {
    int index = box->origin[axis] + element % (int)box->tensor.box[axis];
    if (index < 0 || index >= (int)box->tensor.sizes[axis])
      return -1;
    offset += index * (axis ? (int64_t)box->tensor.strides[axis - 1]
                            : box->elementBytes);
    element /= (int)box->tensor.box[axis];
  }
  return offset;
}

// A row's chunks are exchanged by its number: all of it modulo 8 for 128 bytes,
// half of it for 64, and a quarter for 32.
static int sharedOffset(const Box *box, int element) {
  int offset = element * box->elementBytes, swizzle = box->tensor.swizzle;
  if (!swizzle)
    return offset;
  int width = 16 << swizzle, row = offset / width, chunk = offset % width / 16;
  return row * width + (chunk ^ (row % 8 / (128 / width))) * 16 + offset % 16;
}

#define EXPECT_BYTES                                                           \
  "mbarrier.init.shared.b64 [%%s+16384], 1;"                                   \
  "mbarrier.arrive.expect_tx.shared.b64 _, [%%s+16384], %d;"
#define FINISH_STORE "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"

static void runBox(const Box *box, const char *body) {
  CHECK(
      run((Kernel){body, .threads = 1, .sharedBytes = BoxBytes + 8,
                   .input = input, .output = output, .inputBytes = TensorBytes,
                   .outputBytes = TensorBytes, .tensor = box->tensor}));
  CHECK(!memcmp(output, expected, TensorBytes));
}

static void testLoad(Box box) {
  memset(expected, 0xff, TensorBytes);
  for (int i = 0; i < box.elements; i++) {
    int64_t from = globalOffset(&box, i);
    for (int byte = 0; byte < box.elementBytes; byte++)
      expected[sharedOffset(&box, i) + byte] =
          from < 0 ? 0 : input[from + byte];
  }
  runBox(
      &box,
      format(EXPECT_BYTES
             "prefetch.tensormap [%%map];"
             "cp.async.bulk.tensor.%dd.shared::cluster.global.tile.mbarrier::"
             "complete_tx::bytes [%%s], [%%map, {%s}], [%%s+16384];" WAIT(
                 "%%s+16384", "0") "cp.async.bulk.global.shared::cta.bulk_"
                                   "group [%%out], [%%s], 16384;" FINISH_STORE,
             box.elements * box.elementBytes, box.tensor.rank,
             box.coordinates));
}

static void testStore(Box box) {
  memset(expected, 0xff, TensorBytes);
  for (int i = 0; i < box.elements; i++)
    if (globalOffset(&box, i) >= 0)
      memcpy(expected + globalOffset(&box, i), input + sharedOffset(&box, i),
             box.elementBytes);
  runBox(&box, format(EXPECT_BYTES
                      "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::"
                      "bytes [%%s], [%%in], 16384, [%%s+16384];" WAIT(
                          "%%s+16384",
                          "0") "cp.async.bulk.tensor.%dd.global.shared::cta."
                               "bulk_group [%%map, {%s}], [%%s];" FINISH_STORE,
                      BoxBytes, box.tensor.rank, box.coordinates));
}

// Each block loads one half of 32 words for both, then adds them to the output.
static void testMulticastAndReduce(void) {
  uint32_t results[32];
  CHECK(run((Kernel){
      "mbarrier.init.shared.b64 [%s+1024], 1;"
      "fence.mbarrier_init.release.cluster;"
      "barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
      "mbarrier.arrive.expect_tx.shared.b64 _, [%s+1024], 128;"
      "mad.lo.u32 %r0, %b, 128, %s; mul.lo.u32 %r1, %b, 16;"
      "mov.b16 %h0, 3;"
      "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::"
      "bytes.multicast::cluster [%r0], [%map, {%r1}], [%s+1024], %h0;" WAIT(
          "%s+1024", "0") "cp.reduce.async.bulk.global.shared::cta.bulk_group."
                          "add.u32 [%out], [%s], 64;"
                          "cp.reduce.async.bulk.global.shared::cta.bulk_group."
                          "add.u32 [%out+64], [%s+128], 64;" FINISH_STORE,
      .threads = 1, .blocks = 2, .cluster = 2, .output = results,
      .outputBytes = sizeof(results),
      .tensor = {1, 2, .sizes = {32}, .box = {16}}}));
  for (uint32_t i = 0; i < 32; i++)
    CHECK(results[i] == 2 * (i + 1) - 1);
}

// Lane l copies l % 17 bytes of its 16; one that copies none may point
// anywhere.
static void testPartialCopies(void) {
  CHECK(run((Kernel){
      "mad.lo.u32 %r0, %t, 16, %s; mad.wide.u32 %d0, %t, 16, %in;"
      "rem.u32 %r1, %t, 17; setp.eq.u32 %p0, %r1, 0;"
      "selp.b64 %d0, 0, %d0, %p0;"
      "cp.async.cg.shared.global [%r0], [%d0], 16, %r1;"
      "cp.async.wait_all; ld.shared.v4.b32 {%r4, %r5, %r6, %r7}, [%r0];"
      "mad.wide.u32 %d1, %t, 16, %out;"
      "st.global.v4.b32 [%d1], {%r4, %r5, %r6, %r7};",
      .options.capability = 80, .input = input, .output = output}));
  for (int i = 0; i < 512; i++)
    CHECK(output[i] == (i % 16 < i / 16 % 17 ? input[i] : 0));
}

// Rows are 16 bytes apart. A plain load and a transposed store transpose each
// matrix, and so do the opposite pair and movmatrix.
static void testMatrixMoves(const char *load, const char *between,
                            const char *store, int count) {
  const char *regs = count == 1   ? "%r4"
                     : count == 2 ? "%r4, %r5"
                                  : "%r4, %r5, %r6, %r7";
  CHECK(run((Kernel){
      format("mad.lo.u32 %%r0, %%t, 16, %%s; mad.wide.u32 %%d0, %%t, 16, %%in;"
             "cp.async.ca.shared.global [%%r0], [%%d0], 16; cp.async.wait_all;"
             "bar.warp.sync -1;"
             "ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16 {%s}, [%%r0];"
             "%sstmatrix.sync.aligned.m8n8.x%d%s.shared.b16 [%%r0], {%s};"
             "fence.proxy.async; bar.warp.sync -1; @!%%first ret;"
             "cp.async.bulk.global.shared::cta.bulk_group [%%out], [%%s], "
             "512;" FINISH_STORE,
             count, load, regs, between, count, store, regs),
      .input = input, .output = output}));
  for (int i = 0; i < 256; i++) {
    int from = i < 64 * count ? i / 64 * 64 + i % 8 * 8 + i / 8 % 8 : i;
    CHECK(!memcmp(output + 2 * i, input + 2 * from, 2));
  }
  CHECK(!excessWavefronts());
}

void testCopies(void) {
  for (int i = 0; i < TensorBytes; i++)
    input[i] = nextRandom();
  for (int i = 0; i < Trials; i++) {
    testLoad(randomBox(1 + i % 5, i % 4, false));
    testStore(randomBox(1 + i % 5, i % 4, true));
  }
  testMulticastAndReduce();
  testPartialCopies();
  for (int count = 1; count <= 4; count *= 2) {
    testMatrixMoves(".trans", "", "", count);
    testMatrixMoves("", "", ".trans", count);
  }
  testMatrixMoves("", "movmatrix.sync.aligned.m8n8.trans.b16 %r4, %r4;", "", 1);
}
