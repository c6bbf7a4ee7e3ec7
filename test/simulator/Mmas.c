// Mmas.c: mma.sync and wgmma against plain loops, on small integers that
// every type holds exactly. The host lays the operands out by the tables of the
// PTX manual, which the simulator's address formulas must agree with.
#include "Harness.h"

#include "tilec/Numeric/Float.h"

enum { MaxN = 256, MaxK = 256, TileBytes = 32768, ImageBytes = 2 * TileBytes };

typedef struct {
  const char *name;
  int bytes;
  bool isInteger, isUnsigned;
  FloatFormat format;
} Element;

static const Element f16 = {"f16", 2, .format = FormatF16},
                     bf16 = {"bf16", 2, .format = FormatBf16},
                     tf32 = {"tf32", 4, .format = FormatF32},
                     f32 = {"f32", 4, .format = FormatF32},
                     f64 = {"f64", 8, .format = FormatF64},
                     e4m3 = {"e4m3", 1, .format = FormatE4m3},
                     e5m2 = {"e5m2", 1, .format = FormatE5m2},
                     s8 = {"s8", 1, true}, u8 = {"u8", 1, true, true},
                     s32 = {"s32", 4, true};

static int a[64][MaxK], b[MaxN][MaxK];
static uint8_t image[ImageBytes], results[128 * 512];

static void put(uint8_t *at, const Element *type, int value) {
  uint64_t bits =
      type->isInteger ? (uint64_t)value : encodeFloat(type->format, value);
  if (type == &tf32) // These bits must be cut off, not rounded.
    bits |= 0x1fff;
  memcpy(at, &bits, type->bytes);
}

static void randomize(int (*matrix)[MaxK], int rows, const Element *type) {
  for (int i = 0; i < rows * MaxK; i++)
    matrix[i / MaxK][i % MaxK] =
        type->isInteger
            ? (int)(nextRandom() % 256) - (type->isUnsigned ? 0 : 128)
            : (int)(nextRandom() % 7) - 3;
}

static int product(int row, int column, int depth) {
  int sum = 0;
  for (int k = 0; k < depth; k++)
    sum += a[row][k] * b[column][k];
  return sum;
}

static const char *registers(const char *stem, int first, int count) {
  const char *list = format("{%%%s%d", stem, first);
  for (int i = 1; i < count; i++)
    list = format("%s, %%%s%d", list, stem, first + i);
  return format("%s}", list);
}

// Each thread's results take 512 bytes.
static const char *storeAccumulators(int count) {
  const char *code = "mad.wide.u32 %d15, %t, 512, %out;";
  for (int i = 0; i < count; i++)
    code = format("%s st.global.b32 [%%d15+%d], %%acc%d;", code, 4 * i, i);
  return code;
}

static void checkAccumulators(const Element *type, int threads, int n,
                              int depth, int scale, int addend) {
  for (int t = 0; t < threads; t++) {
    for (int i = 0; i < n / 2; i++) {
      int row = t / 32 * 16 + (t % 32 >> 2) + 8 * (i >> 1 & 1);
      int column = 8 * (i >> 2) + 2 * (t & 3) + (i & 1);
      uint64_t bits = 0;
      memcpy(&bits, results + t * 512 + i * type->bytes, type->bytes);
      double value =
          type->isInteger ? (int32_t)bits : decodeFloat(type->format, bits);
      CHECK(value == scale * product(row, column, depth) + addend);
    }
  }
}

// The four A registers of each thread, 16 bytes a thread, for one step along k.
static void layFragments(uint8_t *at, const Element *type, int threads,
                         int step) {
  int perWord = 4 / type->bytes;
  for (int t = 0; t < threads; t++)
    for (int r = 0; r < 4; r++)
      for (int e = 0; e < perWord; e++)
        put(at + t * 16 + r * 4 + e * type->bytes, type,
            a[t / 32 * 16 + (t % 32 >> 2) + 8 * (r & 1)]
             [perWord * (8 * step + (t & 3) + 4 * (r >> 1)) + e]);
}

static void testMma(const Element *d, const Element *aType,
                    const Element *bType, int bRegisters) {
  randomize(a, 16, aType);
  randomize(b, 8, bType);
  layFragments(image, aType, 32, 0);
  int perWord = 4 / bType->bytes, depth = 4 * perWord * bRegisters;
  for (int t = 0; t < 32; t++)
    for (int e = 0; e < 2 * perWord; e++)
      put(image + 512 + t * 16 + e * bType->bytes, bType,
          b[t >> 2][perWord * ((t & 3) + 4 * (e / perWord)) + e % perWord]);
  const char *five = d == &s32 ? "5" : d == &f16 ? "0x45004500" : "0x40a00000";
  CHECK(run((Kernel){
      format("mad.wide.u32 %%d0, %%t, 16, %%in;"
             "ld.global.v4.b32 {%%r0, %%r1, %%r2, %%r3}, [%%d0];"
             "ld.global.v2.b32 {%%r4, %%r5}, [%%d0+512]; mov.b32 %%r6, %s;"
             "mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s %s, %s, %s, {%%r6, "
             "%%r6%s};"
             "%s",
             five, depth, d->name, aType->name, bType->name, d->name,
             registers("acc", 0, d->bytes), registers("r", 0, 2 * bRegisters),
             registers("r", 4, bRegisters), d == &f16 ? "" : ", %r6, %r6",
             storeAccumulators(d->bytes)),
      .options.capability = 80, .input = image, .output = results,
      .outputBytes = sizeof(results)}));
  checkAccumulators(d, 32, 8, depth, 1, 5);
}

static void testDoubleMma(void) {
  randomize(a, 8, &f64);
  randomize(b, 8, &f64);
  for (int t = 0; t < 32; t++) {
    put(image + t * 16, &f64, a[t >> 2][t & 3]);
    put(image + t * 16 + 8, &f64, b[t >> 2][t & 3]);
  }
  double sums[512];
  CHECK(run((Kernel){"mad.wide.u32 %d0, %t, 16, %in;"
                     "ld.global.v2.b64 {%d1, %d2}, [%d0]; mov.f64 %d3, 0.5;"
                     "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%d4, "
                     "%d5}, {%d1}, {%d2}, {%d3, %d3};"
                     "mad.wide.u32 %d0, %t, 16, %out;"
                     "st.global.v2.b64 [%d0], {%d4, %d5};",
                     .input = image, .output = sums}));
  for (int i = 0; i < 64; i++)
    CHECK(sums[i] == product(i / 8, i % 8, 4) + 0.5);
}

// A tile is panels of `width` bytes. Its rows are k if it is transposed.
typedef struct {
  const Element *type;
  int width; // 16 is no swizzle, and 0 is A in registers.
  bool isTransposed;
} Tile;

enum { Steps = 4 };

static void layTile(uint8_t *at, Tile tile, int (*matrix)[MaxK], int size) {
  int depth = Steps * 32 / tile.type->bytes, width = tile.width;
  int rows = tile.isTransposed ? depth : size;
  for (int i = 0; i < size; i++) {
    for (int k = 0; k < depth; k++) {
      int row = tile.isTransposed ? k : i;
      int byte = (tile.isTransposed ? i : k) * tile.type->bytes;
      int offset = byte / width * rows * width + row * width + byte % width;
      put(at + (offset ^ (offset >> 7 & (width / 16 - 1)) << 4), tile.type,
          matrix[i][k]);
    }
  }
}

// Without the address of the tile.
static unsigned long long descriptor(Tile tile, int size, int step) {
  unsigned long long width = tile.width, start, leading, stride = 8 * width;
  if (tile.isTransposed) {
    start = 16 * width * step;
    leading = width == 16 ? 128 : width * 16 * Steps;
    stride = width == 16 ? 16 * 16 * Steps : stride;
  } else {
    start = step * 32 / width * width * size + step * 32 % width;
    leading = width == 16 ? 16 * size : 16;
  }
  unsigned long long mode = width == 128  ? 1
                            : width == 64 ? 2
                            : width == 32 ? 3
                                          : 0;
  return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | mode << 62;
}

static const char *wgmmaStep(const Element *d, Tile aTile, Tile bTile, int n,
                             int step) {
  const char *tail = d == &s32 ? "" : ", -1, 1";
  if (aTile.type->bytes == 2 && aTile.width)
    tail = format("%s, %d", tail, aTile.isTransposed);
  if (aTile.type->bytes == 2)
    tail = format("%s, %d", tail, bTile.isTransposed);
  return format(
      "add.u64 %%d1, %%d0, %llu; add.u64 %%d2, %%d0, %llu;"
      "setp.ne.u32 %%p0, %d, 0;"
      "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s %s, %s, %%d2, %%p0%s;",
      aTile.width ? descriptor(aTile, 64, step) : 0,
      descriptor(bTile, n, step) + (TileBytes >> 4), step, n,
      32 / aTile.type->bytes, d->name, aTile.type->name, bTile.type->name,
      registers("acc", 0, n * d->bytes / 8),
      aTile.width ? "%d1" : registers("r", 8 + 4 * step, 4), tail);
}

static void testWgmma(const Element *d, Tile aTile, Tile bTile, int n) {
  randomize(a, 64, aTile.type);
  randomize(b, n, bTile.type);
  layTile(image + TileBytes, bTile, b, n);
  if (aTile.width)
    layTile(image, aTile, a, 64);
  const char *code =
      "@%first mbarrier.init.shared.b64 [%s+65536], 1; bar.sync 0;"
      "@%first mbarrier.arrive.expect_tx.shared.b64 _, [%s+65536], 65536;"
      "@%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes "
      "[%s], [%in], 65536, [%s+65536];" WAIT(
          "%s+65536", "0") "shr.u32 %r0, %s, 4; cvt.u64.u32 %d0, %r0;"
                           "mad.lo.u32 %r1, %t, 16, %s;";
  for (int step = 0; !aTile.width && step < Steps; step++) {
    layFragments(image + step * 2048, aTile.type, 128, step);
    code = format("%s ld.shared.v4.b32 %s, [%%r1+%d];", code,
                  registers("r", 8 + 4 * step, 4), step * 2048);
  }
  code = format("%s wgmma.fence.sync.aligned;", code);
  for (int step = 0; step < Steps; step++)
    code = format("%s%s", code, wgmmaStep(d, aTile, bTile, n, step));
  CHECK(run((Kernel){format("%s wgmma.commit_group.sync.aligned;"
                            "wgmma.wait_group.sync.aligned 0; %s",
                            code, storeAccumulators(n * d->bytes / 8)),
                     .threads = 128, .sharedBytes = ImageBytes + 8,
                     .input = image, .output = results,
                     .inputBytes = sizeof(image),
                     .outputBytes = sizeof(results)}));
  checkAccumulators(d, 128, n, Steps * 32 / aTile.type->bytes,
                    d == &s32 ? 1 : -1, 0);
}

void testMmas(void) {
  for (int bRegisters = 1; bRegisters <= 2; bRegisters++) {
    testMma(&f32, &f16, &f16, bRegisters);
    testMma(&f16, &f16, &f16, bRegisters);
    testMma(&f32, &bf16, &bf16, bRegisters);
    testMma(&f32, &tf32, &tf32, bRegisters);
    testMma(&s32, &s8, &u8, bRegisters);
    testMma(&s32, &u8, &s8, bRegisters);
  }
  testDoubleMma();
  for (int width = 16; width <= 128; width *= 2) {
    for (int majors = 0; majors < 4; majors++)
      testWgmma(&f32, (Tile){&bf16, width, majors & 1},
                (Tile){&bf16, width, majors & 2}, 128);
    testWgmma(&f16, (Tile){&f16}, (Tile){&f16, width, true}, 72);
    testWgmma(&f32, (Tile){&tf32, width}, (Tile){&tf32, 128}, 8);
    testWgmma(&f32, (Tile){&e4m3, 128}, (Tile){&e5m2, width}, 24);
    testWgmma(&s32, (Tile){&s8, width}, (Tile){&u8, width}, 48);
  }
  testWgmma(&f32, (Tile){&f16}, (Tile){&f16, 128}, 256);
  testWgmma(&f32, (Tile){&tf32}, (Tile){&tf32, 128}, 16);
  testWgmma(&f16, (Tile){&e5m2}, (Tile){&e4m3, 128}, 16);
  testWgmma(&s32, (Tile){&u8}, (Tile){&s8, 64}, 16);
}
