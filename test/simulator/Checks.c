// Checks.c: each check stays quiet on a right kernel, and fires on one that
// differs in a single place. <<RIGHT##WRONG>> marks it; WRONG may be left out.
#include "Harness.h"

enum { Seeds = 8 };

typedef struct {
  const char *fault;
  Kernel kernel;
} Pair;

// clang-format off
#define ONE_MBARRIER(count)                                                    \
  "@%first mbarrier.init.shared.b64 [%s+4088], " count "; bar.sync 0;"
#define EXPECT(bytes)                                                          \
  "@%first mbarrier.arrive.expect_tx.shared.b64 _, [%s+4088], " bytes ";"
#define LOAD(to, from)                                                         \
  "@%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes "     \
  "[" to "], [" from "], 128, [%s+4088];"
#define LOADED(parity) WAIT("%s+4088", parity)
#define STORE                                                                  \
  "@%first cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 128;"     \
  "cp.async.bulk.commit_group;"
#define FILL "st.shared.b32 [%myS], %t;"
#define PUBLISH "fence.proxy.async; bar.sync 0;"
// Thread 0 goes on to set a flag, which the others wait for at `take`.
#define GIVE "@%first st.shared.b32 [%s+512], 0; bar.sync 0; @!%first bra take;"
#define TAKE                                                                   \
  "take: ld.relaxed.cta.shared.b32 %r0, [%s+512]; setp.eq.u32 %p0, %r0, 0;"    \
  "@%p0 bra take;"
// Each block writes a word and counts itself, from -1. The last reads them all.
#define COUNT(order)                                                           \
  "@!%first ret; mad.wide.u32 %d0, %b, 4, %out; st.global.b32 [%d0+16], %b;"   \
  "atom." order ".gpu.global.add.u32 %r0, [%out], 1; setp.ne.u32 %p0, %r0, 7; @%p0 ret;"
#define SUM                                                                    \
  "ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%out+16]; ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%out+32];"
#define COPY(to) "cp.async.ca.shared.global [" to "], [%myIn], 4;"
// B is the first 256 bytes of shared memory.
#define WGMMA_ISSUE                                                            \
  "shr.u32 %r0, %s, 4; cvt.u64.u32 %d0, %r0; or.b64 %d0, %d0, 0x80000;"        \
  "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%acc0, %acc1, %acc2, "   \
  "%acc3}, {%r4, %r5, %r6, %r7}, %d0, 1, 1, 1, 0;"                             \
  "wgmma.commit_group.sync.aligned;"
#define WGMMA "wgmma.fence.sync.aligned;" WGMMA_ISSUE
#define WGMMA_WAIT(groups) "wgmma.wait_group.sync.aligned " groups ";"
#define OTHER_BLOCK "xor.b32 %r1, %b, 1; mapa.shared::cluster.u32 %r1, %s, %r1;"
#define TWO_BLOCKS .blocks = 2, .cluster = 2
#define ROWS .tensor = {2, 2, .sizes = {32, 8}, .strides = {128}, .box = {32, 1}}
#define LOAD_BOX(to, at)                                                       \
  ONE_MBARRIER("1") EXPECT("128")                                              \
  "@%first cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes " \
  "[" to "], [%map, {" at "}], [%s+4088];" LOADED("0")

static const Pair pairs[] = {
    {"out of bounds: 4 bytes at byte 4096 of a global allocation of 4096 (kernel parameter 1)",
     {"st.global.b32 [%myOut+<<3968##3972>>], 0;"}},
    {"at byte -4 of a global", {"ld.global.b32 %r0, [%myIn+<<0##-4>>];"}},
    {"in no allocation", {"ld.b32 %r0, [<<%in##%d9>>];"}},
    {"at byte 4096 of shared memory", {"ld.shared.b8 %h0, [%s+<<4095##4096>>];"}},
    {"at byte -1024 of shared", {"mov.b32 %r1, <<%s##0>>; ld.shared.b32 %r0, [%r1];"}},
    {"of local memory", {".local .b32 x[2]; st.local.b32 [x+<<4##8>>], 0;"}},
    {"misaligned", {"ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%in+<<16##8>>];"}},
    {"misaligned", {"st.shared.b64 [%s+<<8##4>>], 0;"}},
    {"misaligned", {"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s+<<16##8>>];"}},
    {"multiple of 128", {LOAD_BOX("%s+<<128##64>>", "0, 0"), ROWS}},
    {"not on 16 bytes", {LOAD_BOX("%s", "<<4##2>>, 0"), ROWS}},
    {"not that of a tensor map", {"prefetch.tensormap [<<%map##%in>>];", ROWS}},
    {"at coordinate -1", {"@%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {0, <<9##-1>>}], [%s];"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;", ROWS}},

    // Threads.
    {"race", {FILL "<<bar.sync 0;>> xor.b32 %r1, %myS, 128; ld.shared.b32 %r0, [%r1];", .threads = 64}},
    {"race", {FILL "<<bar.sync 0##bar.warp.sync -1>>; xor.b32 %r1, %myS, 128; ld.shared.b32 %r0, [%r1];", .threads = 64}},
    {"this read follows a write", {FILL "<<bar.warp.sync -1##shfl.sync.idx.b32 %r0, %t, 0, 31, -1>>;"
      "xor.b32 %r1, %myS, 4; ld.shared.b32 %r0, [%r1];"}},
    {"this write follows a read", {"ld.shared.b32 %r0, [%s]; <<bar.warp.sync -1;>> @%first st.shared.b32 [%s], 1;"}},
    {"this write follows a write", {"st.shared.b32 [%s], <<7##%t>>; ld.shared.b32 %r0, [%s];", .threads = 64}},
    {"race", {"add.u32 %r1, %s, %t; st.shared.b8 [%r1], %t; ld.shared.b8 %r0, [%r1+<<0##1>>];"}},
    {"race", {"setp.eq.u32 %p0, %warp, 0; setp.eq.u32 %p1, %warp, 2; @%p1 ret; @%p0 bra give;"
      "<<bar.sync 1, 64;>> ld.shared.b32 %r0, [%s]; ret; give:" FILL "bar.arrive 1, 64;", .threads = 96}},
    // A barrier orders only those who meet at it.
    {"race", {FILL "shr.u32 %r2, %t, 6; bar.sync %r2, 64; xor.b32 %r1, %myS, <<128##256>>;"
      "ld.shared.b32 %r0, [%r1];", .threads = 128}},
    {"race", {"red.shared.add.u32 [%s], 1; <<bar.sync 0;>> ld.shared.b32 %r0, [%s];", .threads = 64}},
    {"race", {ONE_MBARRIER("<<64##32>>") FILL "mbarrier.arrive.shared.b64 _, [%s+4088];" LOADED("0")
      "xor.b32 %r1, %myS, 128; ld.shared.b32 %r0, [%r1];", .threads = 64}},
    {"race", {GIVE FILL "st.<<release##relaxed>>.cta.shared.b32 [%s+512], 1; ret;"
      "take: ld.acquire.cta.shared.b32 %r0, [%s+512]; setp.eq.u32 %p0, %r0, 0; @%p0 bra take;"
      "ld.shared.b32 %r0, [%s];"}},
    // A fence releases only what came before it, and acquires only what was read before it.
    {"race", {GIVE "<<" FILL "fence.acq_rel.cta;##fence.acq_rel.cta;" FILL ">> st.relaxed.cta.shared.b32 [%s+512], 1; ret;"
      TAKE "fence.acq_rel.cta; ld.shared.b32 %r0, [%s];"}},
    {"race", {GIVE FILL "st.release.cta.shared.b32 [%s+512], 1; ret; take: <<atom.shared.or.b32 %r0,##red.shared.or.b32>> [%s+512], 0;"
      "<<##mov.b32 %r0, 1;>> setp.eq.u32 %p0, %r0, 0; @%p0 bra take; fence.acq_rel.cta; ld.shared.b32 %r0, [%s];"}},
    {"race", {ONE_MBARRIER("32") FILL "mbarrier.arrive.<<release##relaxed>>.cta.shared.b64 _, [%s+4088];" LOADED("0")
      "ld.shared.b32 %r0, [%s];"}},
    {"race", {ONE_MBARRIER("32") FILL "mbarrier.arrive.shared.b64 _, [%s+4088];"
      "again: mbarrier.try_wait.parity.relaxed.cta.shared.b64 %p0, [%s+4088], 0; @!%p0 bra again;"
      "<<fence.acq_rel.cta;>> ld.shared.b32 %r0, [%s];"}},
    {"of a global allocation", {"st.global.b32 [%myOut], %t; <<bar.sync 0;>> ld.global.b32 %r0, [%out];", .threads = 64}},
    // One store may scatter to an element twice; two stores need an order.
    {"of a global allocation", {"st.global.b32 [%out], %t; <<bar.sync 0;>> st.global.b32 [%out], 99;", .threads = 64}},
    // Only one of them wins, so none may rely on its own.
    {"this read follows a write", {"st.global.b32 [%out], %t; <<bar.warp.sync -1;>> ld.global.b32 %r0, [%out];"}},
    {"stale read", {"st.global.b32 [%myOut], %t; ld.global<<##.nc>>.b32 %r0, [%myOut];"}},

    // Blocks. There are more than run at once.
    {"by another block", {"mad.wide.u32 %d0, %b, <<128##124>>, %myOut; ld.global.b32 %r0, [%d0]; st.global.b32 [%d0], %r0;", .blocks = 9}},
    {"earlier read in block (0, 0, 0)", {"setp.eq.u32 %p0, %b, 0; @%p0 ld.global.b8 %h0, [%out+<<2##3>>];"
      "setp.eq.u32 %p0, %b, 30; @%p0 st.global.b8 [%out+3], 1;", .blocks = 31}},
    {"in the cluster of block (0, 0, 0)", {"setp.eq.u32 %p0, %b, 1; @%p0 st.global.b32 [%out], 1;"
      "setp.eq.u32 %p0, %b, 31; @%p0 st.global.b32 [%out], <<1##2>>;", .blocks = 32, .cluster = 2}},
    {"by another block", {"red.relaxed.<<gpu##cta>>.global.add.u32 [%out], 1;", .blocks = 2}},
    {"by another block", {COUNT("<<acq_rel##acquire>>") SUM, .blocks = 9}},
    {"by another block", {COUNT("<<acq_rel##release>>") SUM, .blocks = 9}},
    {"by another block", {COUNT("release") "fence.acq_rel.<<gpu##cta>>;" SUM, .blocks = 9}},

    // cp.async.
    {"no wait has covered", {COPY("%myS") "<<cp.async.commit_group;>> cp.async.wait_group 0; ld.shared.b32 %r0, [%myS];"}},
    {"no wait has covered", {COPY("%myS") "cp.async.commit_group;" COPY("%myS+128") "cp.async.commit_group;"
      "cp.async.wait_group 1; ld.shared.b32 %r0, [%myS+<<0##128>>];"}},
    {"race", {COPY("%myS") "<<cp.async.wait_all; bar.sync 0##bar.sync 0; cp.async.wait_all>>; ld.shared.b32 %r0, [%s];"}},
    {"race", {ONE_MBARRIER("32") COPY("%myS") "<<cp.async.mbarrier.arrive.noinc.shared.b64##mbarrier.arrive.shared.b64 _,>>"
      " [%s+4088];" LOADED("0") "ld.shared.b32 %r0, [%s];"}},

    // Bulk copies.
    {"no wait has covered", {ONE_MBARRIER("1") EXPECT("128") LOAD("%s", "%in") LOADED("<<0##1>>")
      "bar.sync 0; ld.shared.b32 %r0, [%myS];"}},
    {"no wait has covered", {ONE_MBARRIER("1") EXPECT("<<256##128>>") LOAD("%s", "%in") LOAD("%s+128", "%in")
      LOADED("0") "ld.shared.b32 %r0, [%myS]; ld.shared.b32 %r0, [%myS+128];"}},
    {"this write follows a read", {ONE_MBARRIER("1") "ld.shared.b32 %r0, [%myS]; fence.proxy.async; <<bar.sync 0;>>"
      EXPECT("128") LOAD("%s", "%in") LOADED("0")}},
    {"missing proxy fence", {ONE_MBARRIER("1") "ld.shared.b32 %r0, [%myS]; <<fence.proxy.async;>> bar.sync 0;"
      EXPECT("128") LOAD("%s", "%in") LOADED("0")}},
    {"missing proxy fence", {FILL "<<fence.proxy.async;>> bar.sync 0;" STORE "cp.async.bulk.wait_group 0;"}},
    {"missing proxy fence", {FILL "<<bar.sync 0; @%first fence.proxy.async##@%first fence.proxy.async; bar.sync 0>>;"
      STORE "cp.async.bulk.wait_group 0;"}},
    {"this write follows a read", {FILL PUBLISH STORE "cp.async.bulk.wait_group.read <<0##1>>; bar.sync 0;" FILL}},
    {"of a global allocation", {FILL PUBLISH STORE "cp.async.bulk.wait_group<<##.read>> 0; bar.sync 0; ld.global.b32 %r0, [%myOut];"}},
    {"while a bulk store is reading", {FILL PUBLISH STORE "<<cp.async.bulk.wait_group.read 0;>>"}},
    {"while a copy to its shared memory", {ONE_MBARRIER("1") EXPECT("128") LOAD("%s", "%in") "<<" LOADED("0") ">>"}},

    // mbarriers.
    {"no mbarrier at byte 4088", {ONE_MBARRIER("1") "@%first st.shared.b32 [%s+<<4080##4088>>], 0; bar.sync 0;" LOADED("1")}},
    {"race", {"@%first mbarrier.init.shared.b64 [%s+4088], 1; <<bar.sync 0;>>" LOADED("1")}},
    {"too many arrivals", {ONE_MBARRIER("<<2##1>>") EXPECT("128") EXPECT("0") LOAD("%s", "%in") LOADED("0")}},

    // wgmma.
    {"missing proxy fence", {FILL "<<fence.proxy.async;>> bar.sync 0;" WGMMA WGMMA_WAIT("0"), .threads = 128}},
    {"missing proxy fence", {COPY("%myS") "<<cp.async.wait_all; fence.proxy.async##fence.proxy.async; cp.async.wait_all>>;"
      "bar.sync 0;" WGMMA WGMMA_WAIT("0"), .threads = 128}},
    {"race", {FILL "fence.proxy.async; <<bar.sync 0;>>" WGMMA WGMMA_WAIT("0"), .threads = 128}},
    // One thread's wait covers the reads of the whole warpgroup.
    {"this write follows a read", {WGMMA WGMMA_WAIT("<<0##1>>") "@%first " FILL, .threads = 128}},
    {"race", {WGMMA WGMMA_WAIT("0") "<<bar.sync 0;>> @%first " FILL, .threads = 256}},
    {"reads an accumulator", {WGMMA WGMMA WGMMA_WAIT("<<0##1>>") "add.f32 %r9, %acc0, %acc0;", .threads = 128}},
    {"reads an accumulator", {WGMMA "mov.b32 %r8, %acc1; mov.b32 %r9, %r8; <<" WGMMA_WAIT("0") ">> st.global.b32 [%myOut], %r9;", .threads = 128}},
    {"writes an accumulator", {WGMMA "<<" WGMMA_WAIT("0") ">> add.f32 %acc2, 1.0, 1.0;", .threads = 128}},
    {"writes an A fragment", {WGMMA "add.u32 <<%r9##%r5>>, %r5, 1;", .threads = 128}},
    {"no wgmma.fence", {"<<wgmma.fence.sync.aligned;>>" WGMMA_ISSUE, .threads = 128}},
    {"whole warpgroup", {"setp.ge.u32 %p0, %t, <<128##160>>; @%p0 ret;" WGMMA, .threads = 160}},

    // Programmatic dependent launch.
    {"early access", {"<<griddepcontrol.wait;>> st.global.b32 [%myOut], %t;", .isDependent = true}},
    {"early access", {"<<ld.global.b32 %r0, [%myIn]##atom.global.exch.b32 %r0, [%myIn], 0>>; griddepcontrol.wait;", .isDependent = true}},
    {"early access", {"<<##@%first>> griddepcontrol.wait; red.relaxed.gpu.global.add.u32 [%out], 1;", .isDependent = true}},
    {"early exit", {"griddepcontrol.launch_dependents; <<griddepcontrol.wait;>>", .isDependent = true}},

    // Clusters.
    {"early exit", {OTHER_BLOCK CLUSTER_SYNC "ld.shared::cluster.b32 %r0, [%r1]; <<" CLUSTER_SYNC ">>", TWO_BLOCKS}},
    {"early exit", {OTHER_BLOCK "<<ld.shared::cluster.b32 %r0, [%r1];>> barrier.cluster.arrive.relaxed;"
      "<<##ld.shared::cluster.b32 %r0, [%r1];>> barrier.cluster.wait;", TWO_BLOCKS}},
    {"early exit", {ONE_MBARRIER("1") OTHER_BLOCK CLUSTER_SYNC
      "@%first mbarrier.arrive.shared::cluster.b64 _, [%r1+4088]; <<" LOADED("0") ">>", TWO_BLOCKS}},
    {"race", {OTHER_BLOCK "<<" FILL "fence.acq_rel.cluster;##fence.acq_rel.cluster;" FILL ">>"
      "barrier.cluster.arrive.relaxed; barrier.cluster.wait; ld.shared::cluster.b32 %r0, [%r1];" CLUSTER_SYNC, TWO_BLOCKS}},
    {"race", {OTHER_BLOCK FILL "barrier.cluster.arrive<<##.relaxed>>; barrier.cluster.wait;"
      "ld.shared::cluster.b32 %r0, [%r1];" CLUSTER_SYNC, TWO_BLOCKS}},
    {"race", {ONE_MBARRIER("1") OTHER_BLOCK EXPECT("4") CLUSTER_SYNC
      "@%first st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r1], %b, [%r1+4088];"
      LOADED("<<0##1>>") "ld.shared.b32 %r0, [%s];" CLUSTER_SYNC, TWO_BLOCKS}},
    {"block 2 of a cluster of 2", {"mapa.shared::cluster.u32 %r1, %s, <<1##2>>; ld.shared::cluster.b32 %r0, [%r1];" CLUSTER_SYNC, TWO_BLOCKS}},

    // Hangs.
    {"warp 0 1: waiting for the mbarrier at byte 4088, whose phase 0 lacks 0 of 1 arrivals and 16 bytes",
     {ONE_MBARRIER("1") EXPECT("<<128##144>>") LOAD("%s", "%in") LOADED("0"), .threads = 64}},
    {"waiting for barrier 1, where 1 of 2 warps have arrived", {"bar.sync <<0##%warp>>;", .threads = 64}},
    {"lanes 0x00000001: waiting for other lanes", {"@<<!%first ret;##%first>> bar.sync 0; bar.warp.sync -1;"}},
    {"waiting for the cluster barrier", {"setp.eq.u32 %p0, %b, <<2##1>>;" ONE_MBARRIER("1") "@!%p0 bra go;" LOADED("0") "go:" CLUSTER_SYNC, TWO_BLOCKS}},
    {"waiting for registers", {"setp.lt.u32 %p0, %t, 128; @%p0 setmaxnreg.dec.sync.aligned.u32 <<24##56>>;"
      "@!%p0 setmaxnreg.inc.sync.aligned.u32 240; bar.sync 0;", .tuning = ".reqntid 384 .minnctapersm 1", .threads = 384}},
    {"endless loop", {"mov.b32 %r0, 0; loop: add.u32 %r0, %r0, 2; setp.ne.u32 %p0, %r0, <<1000##1001>>; @%p0 bra loop;",
      .options.instructionBudget = 100000}},
    {"copies of one word with no wait", {"mov.b32 %r0, 0; loop:" COPY("%myS") "cp.async.commit_group; <<cp.async.wait_group 8;>>"
      "add.u32 %r0, %r0, 1; setp.ne.u32 %p0, %r0, 300; @%p0 bra loop;"}},
    {"needs all 32 lanes", {"<<##@%first ret;>> ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s];"}},
    {"trapped", {"setp.eq.u32 %p0, %t, <<32##31>>; @%p0 trap;"}},
};
// clang-format on

static const char *variantOf(const char *body, bool isWrong) {
  const char *open = strstr(body, "<<");
  if (!open)
    return body;
  const char *close = strstr(open, ">>"), *middle = strstr(open, "##");
  bool hasWrong = middle && middle < close;
  const char *start = !isWrong ? open + 2 : hasWrong ? middle + 2 : close;
  const char *end = !isWrong && hasWrong ? middle : close;
  return format("%.*s%.*s%s", (int)(open - body), body, (int)(end - start),
                start, variantOf(close + 2, isWrong));
}

static void testPair(const Pair *pair) {
  Kernel kernel = pair->kernel;
  for (kernel.options.seed = 0; kernel.options.seed < Seeds;
       kernel.options.seed++) {
    kernel.body = variantOf(pair->kernel.body, false);
    CHECK(run(kernel));
    kernel.body = variantOf(pair->kernel.body, true);
    CHECK(!run(kernel));
    CHECK(reportHas(pair->fault));
  }
}

static void testPlaces(void) {
  CHECK(!run((Kernel){"setp.eq.u32 %p0, %b, 2; @!%p0 ret;\n.loc 1 7 3\n" FILL
                      "\n.loc 1 9 5\n"
                      ".loc 1 0 5\nld.shared.b32 \t%r0, [%s+12];",
                      .blocks = 3, .options.seed = 6}));
  CHECK(!strcmp(
      simulatorReport(),
      "test.tile:9:5: race at byte 12 of shared memory: this read follows a "
      "write by another thread, with no barrier between them\n"
      "  test.tile:9:5: read in block (2, 0, 0), warp 0, lane 0\n"
      "    PTX line 21: ld.shared.b32 %r0, [%s+12]\n"
      "  test.tile:7:3: earlier write in block (2, 0, 0), warp 0, lane 3\n"
      "    PTX line 18: st.shared.b32 [%myS], %t\n"
      "  kernel test, seed 6"));
}

static void testBankConflicts(void) {
  static const struct {
    const char *access;
    int stride, excess;
  } cases[] = {
      {"ld.shared.b32 %r0, [%r1]", 0, 0},
      {"ld.shared.b32 %r0, [%r1]", 4, 0},
      {"ld.shared.b32 %r0, [%r1]", 8, 1},
      {"ld.shared.b32 %r0, [%r1]", 128, 31},
      {"ld.shared.b32 %r0, [%r1]", 124, 0},
      {"st.shared.b8 [%r1], 0", 1, 0},
      {"st.shared.b64 [%r1], 0", 8, 0},
      {"st.shared.b64 [%r1], 0", 16, 2},
      {"st.shared.v2.b64 [%r1], {%d0, %d0}", 16, 0},
      {"cp.async.cg.shared.global [%r1], [%in], 16", 32, 4},
      {"ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r2, %r3}, [%r1]", 128, 14},
      {"ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r2, %r3}, [%r1]", 144, 0},
  };
  for (intptr_t i = 0; i < COUNT_OF(cases); i++) {
    CHECK(run((Kernel){format("mad.lo.u32 %%r1, %%t, %d, %%s;\n.loc 1 5 1\n%s;",
                              cases[i].stride, cases[i].access)}));
    CHECK(excessWavefronts() == (uint64_t)cases[i].excess);
    intptr_t count;
    const LineProfile *lines = simulatorLines(&count);
    for (const LineProfile *at = lines; at < lines + count; at++)
      CHECK(!at->excessWavefronts ||
            (at->line == 5 && !strcmp(at->file, "test.tile")));
  }
}

void testChecks(void) {
  for (intptr_t i = 0; i < COUNT_OF(pairs); i++)
    testPair(&pairs[i]);
  testPlaces();
  testBankConflicts();
}
