// Control.c: branches, calls, and what threads do together. Each kernel leaves
// in %r0 what the C beside it computes.
#include "Harness.h"

enum { Threads = 96, Seeds = 4 };

#define EXPECT(value, ...)                                                     \
  do {                                                                         \
    uint32_t expected[Threads];                                                \
    for (uint32_t t = 0; t < Threads; t++)                                     \
      expected[t] = (value);                                                   \
    expect(expected, (Kernel){__VA_ARGS__});                                   \
  } while (0)

static void expect(const uint32_t *expected, Kernel kernel) {
  uint32_t results[Threads];
  kernel.body = format("%s st.global.b32 [%%myOut], %%r0;", kernel.body);
  kernel.threads = Threads;
  kernel.output = results;
  kernel.outputBytes = sizeof(results);
  for (kernel.options.seed = 0; kernel.options.seed < Seeds;
       kernel.options.seed++) {
    CHECK(run(kernel));
    CHECK(!memcmp(results, expected, sizeof(results)));
  }
}

static uint32_t collatzSteps(uint32_t n) {
  return n == 1 ? 0 : 1 + collatzSteps(n % 2 ? 3 * n + 1 : n / 2);
}

static void testBranches(void) {
  // Lanes part in the loop, through a block after it, and meet at the shuffle.
  EXPECT(collatzSteps((t ^ 1) + 1),
         "add.u32 %r1, %t, 1; mov.b32 %r0, 0;"
         "loop: setp.eq.u32 %p0, %r1, 1; @%p0 bra done;"
         "add.u32 %r0, %r0, 1; and.b32 %r2, %r1, 1;"
         "setp.ne.u32 %p0, %r2, 0; @%p0 bra odd; shr.u32 %r1, %r1, 1;"
         "bra loop; done: shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1; bra end;"
         "odd: mad.lo.u32 %r1, %r1, 3, 1; bra loop; end:");
  EXPECT(t % 3 == 0   ? 111
         : t % 3 == 1 ? 110
                      : 100,
         "mov.b32 %r0, 0; rem.u32 %r1, %t, 3;"
         "table: .branchtargets a, b, c; brx.idx %r1, table;"
         "a: add.u32 %r0, %r0, 1; b: add.u32 %r0, %r0, 10;"
         "c: add.u32 %r0, %r0, 100;");
  EXPECT(t + 7, "{ .reg .b32 x; mov.b32 x, %t; { .reg .b32 x; bra skip; trap;"
                "skip: mov.b32 x, 7; mov.b32 %r0, x; } bra skip; trap;"
                "skip: add.u32 %r0, %r0, x; }");
  // The lanes that spin come first in the code.
  EXPECT(5, "mad.lo.u32 %r1, %warp, 4, %s; setp.eq.u32 %p0, %lane, 9;"
            "@%p0 st.shared.b32 [%r1], 0; bar.warp.sync -1; @%p0 bra set;"
            "spin: ld.volatile.shared.b32 %r0, [%r1];"
            "setp.eq.u32 %p1, %r0, 0; @%p1 bra spin; bra end;"
            "set: mov.b32 %r0, 5; st.volatile.shared.b32 [%r1], 5; end:");
}

static void testCalls(void) {
  EXPECT(
      t % 2 ? (t % 4 + 1) * 11 : 0,
      "mov.b32 %r0, 0; and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 0;"
      "@%p0 bra end; { .param .b32 x; .param .b32 y;"
      "st.param.b32 [x], %t; call (y), lookUp, (x);"
      "ld.param.b32 %r0, [y]; } end:",
      ".const .align 4 .u32 table[4] = {11, 22, 33, 44};"
      ".func (.param .b32 result) lookUp(.param .b32 index) { .reg .b32 %r<2>;"
      ".reg .b64 %d<2>; .local .align 4 .b8 stack[8];"
      "ld.param.b32 %r0, [index]; and.b32 %r0, %r0, 3;"
      "mov.b64 %d0, table; mad.wide.u32 %d0, %r0, 4, %d0;"
      "ld.const.b32 %r1, [%d0]; mov.b64 %d1, stack;"
      "cvta.local.u64 %d1, %d1; st.b32 [%d1+4], %r1;"
      "ld.local.b32 %r0, [stack+4]; st.param.b32 [result], %r0; ret; }");
}

// LLVM gives constant memory 32-bit pointers, as it does shared memory.
static void testShortPointers(void) {
  EXPECT(2 + 3,
         "mov.b32 %r1, second; ld.const.u8 %r0, [%r1];"
         "cvt.u64.u32 %d0, %r1; cvta.const.u64 %d0, %d0;"
         "ld.u8 %r2, [%d0+1]; add.u32 %r0, %r0, %r2;",
         ".const .b8 first = 1; .const .b8 second[2] = {2, 3};");
}

static void testWarps(void) {
  EXPECT(t % 32 < 3 ? t : t - 3, "shfl.sync.up.b32 %r0, %t, 3, 0, -1;");
  EXPECT(t % 8 < 6 ? t + 2 : 0, "shfl.sync.down.b32 %r0|%p0, %t, 2, 0x181f, -1;"
                                "selp.b32 %r0, %r0, 0, %p0;");
  EXPECT(t / 16 * 16 + 5, "shfl.sync.idx.b32 %r0, %t, 21, 0x101f, -1;");
  EXPECT(t < 32   ? 0
         : t < 64 ? 0xffffff00
                  : ~0u,
         "setp.lt.u32 %p0, %t, 40; vote.sync.ballot.b32 %r0, !%p0, -1;");
  EXPECT(t < 64, "setp.lt.u32 %p0, %t, 40; vote.sync.any.pred %p1, %p0, -1;"
                 "selp.b32 %r0, 1, 0, %p1;");
  EXPECT(t / 16 * 256 + 120, "setp.lt.u32 %p0, %lane, 16;"
                             "selp.b32 %r1, 0xffff, 0xffff0000, %p0;"
                             "redux.sync.add.u32 %r0, %t, %r1;");
  EXPECT(t % 32 == 0, "elect.sync _|%p0, -1; selp.b32 %r0, 1, 0, %p0;");
  EXPECT(t ^ 1, "st.shared.b32 [%myS], %t; and.b32 %r1, %t, 1;"
                "setp.eq.u32 %p0, %r1, 0; @%p0 bra even; bar.warp.sync -1;"
                "ld.shared.b32 %r0, [%myS+-4]; bra end; even: bar.warp.sync -1;"
                "ld.shared.b32 %r0, [%myS+4]; end:");
}

static void testBlocks(void) {
  EXPECT(Threads - 1 - t,
         "st.shared.b32 [%myS], %t; bar.sync 0;"
         "mad.lo.s32 %r1, %t, -4, %s; ld.shared.b32 %r0, [%r1+380];");
  EXPECT(40, "setp.lt.u32 %p0, %t, 40; bar.red.popc.u32 %r0, 1, %p0;");
  EXPECT(Threads * (Threads - 1) / 2,
         "@%first st.shared.b32 [counter], 0; barrier.sync 0;"
         "red.shared.add.u32 [counter], %t; barrier.sync 0;"
         "ld.shared.b32 %r0, [counter];",
         ".shared .align 4 .b32 counter;");
  EXPECT(t + 1 + 7,
         "ld.global.b32 %r1, [%myIn];"
         "atom.global.cas.b32 %r2, [%myIn], 0, 99;"
         "atom.global.cas.b32 %r2, [%myIn], %r1, 7;"
         "atom.global.exch.b32 %r3, [%myIn], 0; add.u32 %r0, %r2, %r3;");
  EXPECT(0x40400000,
         "st.global.f32 [%myIn], 1.0; red.global.add.f32 [%myIn], 2.0;"
         "ld.global.b32 %r0, [%myIn];");
  // Half a warp is there while two others meet; it then meets one of them.
  EXPECT(t < 16 ? 7 : 0,
         "mov.b32 %r0, 0; @%first mbarrier.init.shared.b64 [%s+512], 64;"
         "bar.sync 0; setp.eq.u32 %p0, %warp, 0; @%p0 bra split;"
         "barrier.sync 1, 64; mbarrier.arrive.shared.b64 _, [%s+512];"
         "setp.eq.u32 %p0, %warp, 1; @%p0 barrier.sync 1, 64; bra end;"
         "split: setp.lt.u32 %p0, %t, 16; @%p0 bra early;" WAIT(
             "%s+512",
             "0") "barrier.sync 1, 64; bra end; early: st.shared.b32 [%myS], 7;"
                  "barrier.sync 1, 64; ld.shared.b32 %r0, [%s]; end:");
  // A look at an mbarrier that only this thread will complete must come back.
  EXPECT(1, "mad.lo.u32 %r1, %t, 8, %s; mbarrier.init.shared.b64 [%r1], 1;"
            "mbarrier.try_wait.parity.shared.b64 %p0, [%r1], 0; @%p0 trap;"
            "mbarrier.arrive.shared.b64 %d0, [%r1];"
            "mbarrier.test_wait.shared.b64 %p0, [%r1], %d0;"
            "selp.b32 %r0, 1, 0, %p0;");
  // Fresh registers and shared memory are NaNs.
  EXPECT(1, "ld.shared.f32 %r1, [%myS]; setp.nan.f32 %p0, %r1, %r1;"
            "setp.nan.and.f32 %p0, %r9, %r9, %p0; selp.b32 %r0, 1, 0, %p0;");
}

static void testClusters(void) {
  uint32_t results[12];
  CHECK(run((Kernel){
      "mov.u32 %r1, %cluster_ctarank; add.u32 %r1, %r1, 1;"
      "rem.u32 %r1, %r1, 3; mapa.shared::cluster.u32 %r2, %s, %r1;" CLUSTER_SYNC
      "st.shared::cluster.b32 [%r2], %b;" CLUSTER_SYNC
      "ld.shared.b32 %r0, [%s]; mad.wide.u32 %d0, %b, 4, %out;"
      "st.global.b32 [%d0], %r0;",
      .blocks = 12, .cluster = 3, .output = results,
      .outputBytes = sizeof(results)}));
  for (uint32_t block = 0; block < 12; block++)
    CHECK(results[block] == block / 3 * 3 + (block + 2) % 3);
}

// The seed decides who comes first, and the same seed decides the same.
static void testSeeds(void) {
  uint32_t winners[2][16], seen = 0;
  for (int i = 0; i < 32; i++) {
    CHECK(run((Kernel){"atom.global.cas.b32 %r0, [%out], -1, %warp;",
                       .threads = 128, .options.seed = i % 16,
                       .output = &winners[i / 16][i % 16], .outputBytes = 4}));
    seen |= 1u << winners[i / 16][i % 16];
  }
  CHECK(seen == 0xf && !memcmp(winners[0], winners[1], sizeof(winners[0])));
}

void testControl(void) {
  testBranches();
  testCalls();
  testShortPointers();
  testWarps();
  testBlocks();
  testClusters();
  testSeeds();
}
