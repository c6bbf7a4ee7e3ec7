// Scalars.c: single instructions, against values worked out from the PTX
// manual.
#include "Harness.h"

typedef struct {
  const char *code; // Leaves its result in %h0, %r0, %d0 or %p0.
  uint64_t expected;
} Case;

// clang-format off
static const Case words[] = {
    {"add.s32 %r0, 0x7fffffff, 2;", 0x80000001},
    {"add.sat.s32 %r0, 0x7fffffff, 2;", 0x7fffffff},
    {"sub.sat.s32 %r0, -2147483647, 5;", 0x80000000},
    {"mov.b32 %r1, 0x1ffff; add.s16x2 %r0, %r1, %r1;", 0x2fffe},
    {"mul.hi.s32 %r0, -2, 3;", 0xffffffff},
    {"mul.hi.u32 %r0, -2, 3;", 2},
    {"mul.wide.s16 %r0, -2, 300;", (uint32_t)-600},
    {"mad.lo.s32 %r0, -7, 3, 100;", 79},
    {"div.s32 %r0, -7, 2;", (uint32_t)-3},
    {"rem.s32 %r0, -7, 2;", (uint32_t)-1},
    {"div.u32 %r0, -7, 2;", 0x7ffffffc},
    {"div.s32 %r0, 0x80000000, -1;", 0x80000000},
    // What overflows a register must not show in the next instruction.
    {"add.u32 %r1, -1, 9; shr.u32 %r0, %r1, 1;", 4},
    {"shl.b32 %r1, 3, 31; div.u32 %r0, %r1, 2;", 0x40000000},
    {"abs.s32 %r0, -5;", 5},
    {"min.s32 %r0, -1, 1;", 0xffffffff},
    {"min.u32 %r0, -1, 1;", 1},
    {"max.relu.s32 %r0, -4, -9;", 0},
    {"sad.s32 %r0, -4, 9, 100;", 113},
    {"shl.b32 %r0, 1, 32;", 0},
    {"shr.s32 %r0, -8, 200;", 0xffffffff},
    {"shr.u32 %r0, -8, 32;", 0},
    {"shf.l.wrap.b32 %r0, 0xf0000000, 1, 36;", 0x1f},
    {"shf.r.clamp.b32 %r0, 5, 9, 36;", 9},
    {"bfe.u32 %r0, 0xabcd, 4, 8;", 0xbc},
    {"bfe.s32 %r0, 0xabcd, 4, 8;", 0xffffffbc},
    {"bfe.s32 %r0, 0x80000000, 28, 8;", 0xfffffff8},
    {"bfe.s32 %r0, -1, 4, 0;", 0},
    {"bfi.b32 %r0, 0x12, 0xffff, 4, 8;", 0xf12f},
    {"szext.clamp.s32 %r0, 0x1f, 5;", 0xffffffff},
    {"bmsk.clamp.b32 %r0, 4, 8;", 0xff0},
    {"popc.b64 %r0, -2;", 63},
    {"clz.b32 %r0, 0;", 32},
    {"clz.b64 %r0, 256;", 55},
    {"bfind.s32 %r0, -5;", 2},
    {"bfind.u32 %r0, 0;", 0xffffffff},
    {"bfind.shiftamt.u32 %r0, 16;", 27},
    {"brev.b32 %r0, 6;", 0x60000000},
    {"prmt.b32 %r0, 0x33221100, 0x77665584, 0x7c41U;", 0x77ff8411},
    {"prmt.b32.f4e %r0, 0x33221100, 0x77665544, 1;", 0x44332211},
    {"lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x6a;", 0x6a},
    {"dp4a.s32.u32 %r0, 0xff02, 0xff03, 1;", (uint32_t)-248},
    {"add.cc.u32 %r1, -1, 1; addc.u32 %r0, 4, 5;", 10},
    {"sub.cc.u32 %r1, 0, 1; subc.cc.u32 %r1, 0, 0; subc.u32 %r0, 9, 2;", 6},
    {"mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0;", 0xffffffff},
    {"mov.b16 %h1, -2; mov.b16 %h2, 7; mov.b32 %r0, {%h1, %h2};", 0x7fffe},
    {"mov.b64 %d1, 0x500000006; mov.b64 {_, %r0}, %d1;", 5},
    {"mov.b32 %r1, 0x180; cvt.s32.s8 %r0, %r1;", 0xffffff80},
    {"mov.b32 %r1, 300; cvt.sat.u8.s32 %r0, %r1;", 255},
    {"cvt.pack.sat.s8.s32.b32 %r0, -200, 5, 0x1234;", 0x12348005},
    {"st.shared.b8 [%myS], 0x80; ld.shared.s8 %r0, [%myS];", 0xffffff80},

    {"add.rn.f32 %r0, 0f3F800000, 0f33800000;", 0x3f800000},
    {"add.rp.f32 %r0, 0f3F800000, 0f00000001;", 0x3f800001},
    {"sub.rz.f32 %r0, 0f3F800000, 0f00000001;", 0x3f7fffff},
    {"sub.rm.f32 %r0, 1.0, 1.0;", 0x80000000},
    {"add.f32 %r0, 0f00000001, 0f00000001;", 2},
    {"add.ftz.f32 %r0, 0f00400000, 0f00400000;", 0},
    {"mul.ftz.f32 %r0, 0f80800000, 0.5;", 0x80000000},
    {"mul.rz.f32 %r0, 0f7F000000, 4.0;", 0x7f7fffff},
    {"add.sat.f32 %r0, 0.75, 0.75;", 0x3f800000},
    {"sub.f32 %r0, 0f7F800000, 0f7F800000;", 0x7fffffff},
    {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002;", 0x28800000},
    {"fma.rp.f32 %r0, 0f3F800001, 0f3F800001, 0.0;", 0x3f800003},
    {"div.rn.f32 %r0, 1.0, 3.0;", 0x3eaaaaab},
    {"div.rz.f32 %r0, 1.0, 3.0;", 0x3eaaaaaa},
    {"div.full.f32 %r0, 0f7F000000, 0f7F000000;", 0x3f800000},
    {"div.approx.f32 %r0, 0f7F000000, 0f7F000000;", 0},
    {"sqrt.rn.f32 %r0, 2.0;", 0x3fb504f3},
    {"rsqrt.approx.f32 %r0, 16.0;", 0x3e800000},
    {"rcp.approx.ftz.f32 %r0, 0f80000001;", 0xff800000},
    {"ex2.approx.ftz.f32 %r0, -130.0;", 0},
    {"ex2.approx.f32 %r0, -130.0;", 0x80000},
    {"lg2.approx.f32 %r0, 8.0;", 0x40400000},
    {"sin.approx.f32 %r0, 1.0;", 0x3f576aa4},
    {"cos.approx.f32 %r0, 1.0;", 0x3f0a5140},
    {"tanh.approx.f32 %r0, 1.0;", 0x3f42f7d6},
    {"max.f32 %r0, 0f7FC00000, -1.0;", 0xbf800000},
    {"max.NaN.f32 %r0, 0f7FC00000, -1.0;", 0x7fffffff},
    {"min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000},
    {"max.f32 %r0, 0f80000000, 0f00000000;", 0},
    {"max.xorsign.abs.f32 %r0, -2.0, 1.0;", 0xc0000000},
    {"copysign.f32 %r0, -1.0, 2.0;", 0xc0000000},
    {"neg.f32 %r0, 0f00000000;", 0x80000000},
    {"mov.b32 %r1, 0x40003c00; fma.rn.f16x2 %r0, %r1, %r1, %r1;", 0x46004000},
    {"mov.b32 %r1, 0xc0403f80; mul.bf16x2 %r0, %r1, %r1;", 0x41103f80},

    {"cvt.rni.s32.f32 %r0, 2.5;", 2},
    {"cvt.rmi.s32.f32 %r0, -2.5;", (uint32_t)-3},
    {"cvt.rzi.u32.f32 %r0, -2.5;", 0},
    {"cvt.rzi.s32.f32 %r0, 1e20;", 0x7fffffff},
    {"cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0},
    {"cvt.rzi.s32.f64 %r0, 0d7FF8000000000000;", 0x80000000},
    {"cvt.rpi.f32.f32 %r0, -0.5;", 0x80000000},
    {"cvt.sat.f32.f32 %r0, 0f7FC00000;", 0},
    {"cvt.rn.f32.s32 %r0, 16777217;", 0x4b800000},
    {"cvt.rp.f32.s32 %r0, 16777217;", 0x4b800001},
    {"cvt.rn.f32.u64 %r0, 0x8000008000000001;", 0x5f000001},
    {"cvt.rm.f32.f64 %r0, 0.1;", 0x3dcccccc},
    {"mov.b16 %h1, 1; cvt.f32.f16 %r0, %h1;", 0x33800000},
    {"cvt.rn.bf16x2.f32 %r0, 1.0, 0f40018000;", 0x3f804002},
    {"cvt.rn.relu.f16x2.f32 %r0, -1.0, 1e9;", 0x7c00},
    {"cvt.rna.tf32.f32 %r0, 0f3F801000;", 0x3f802000},
    {"cvt.rn.tf32.f32 %r0, 0f3F801000;", 0x3f800000},
    {"mov.b16 %h1, 0x7eb8; cvt.rn.f16x2.e4m3x2 %r0, %h1;", 0x5f00bc00},
};

static const Case halves[] = {
    {"mov.b16 %h1, 0x8000; shr.s16 %h0, %h1, 4;", 0xf800},
    {"mov.b16 %h1, 0x3c01; mul.f16 %h0, %h1, %h1;", 0x3c02},
    {"mov.b16 %h1, 0x0200; add.ftz.f16 %h0, %h1, %h1;", 0},
    {"mov.b16 %h1, 0xbf80; fma.rn.relu.bf16 %h0, %h1, %h1, %h1;", 0},
    {"cvt.rn.f16.f32 %h0, 65520.0;", 0x7c00},
    {"cvt.rz.f16.f32 %h0, 1e9;", 0x7bff},
    {"cvt.rn.satfinite.f16.f32 %h0, -1e9;", 0xfbff},
    {"cvt.rm.f16.f32 %h0, -1e-20;", 0x8001},
    {"cvt.rp.f16.f32 %h0, -1e-20;", 0x8000},
    {"cvt.rn.f16.f64 %h0, 0d3FF0020000000001;", 0x3c01},
    {"cvt.rz.bf16.f32 %h0, 0f3F81FFFF;", 0x3f81},
    {"cvt.rn.f16.s32 %h0, -2049;", 0xe800},
    {"cvt.rm.f16.s32 %h0, -2049;", 0xe801},
    {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1000.0, -1.0;", 0x7eb8},
    {"cvt.rn.satfinite.e5m2x2.f32 %h0, 0f7F800000, 0f7FC00000;", 0x7b7f},
    {"mov.b32 %r1, 0x40003c00; cvt.rn.satfinite.e4m3x2.f16x2 %h0, %r1;", 0x4038},
};

static const Case doubles[] = {
    {"mul.hi.u64 %d0, -1, -1;", 0xfffffffffffffffe},
    {"mul.hi.s64 %d0, -1, 5;", UINT64_MAX},
    {"mad.wide.s32 %d0, -2, 0x40000000, -1;", 0xffffffff7fffffff},
    {"mul.wide.u32 %d0, -2, 2;", 0x1fffffffc},
    {"rem.s64 %d0, 0x8000000000000000, -1;", 0},
    {"shl.b64 %d0, 1, 64;", 0},
    {"add.u32 %r1, -1, 3; cvt.u64.u32 %d0, %r1;", 2},
    {"add.rp.f64 %d0, 1.0, 1e-300;", 0x3ff0000000000001},
    {"fma.rz.f64 %d0, 1.0, 1.0, -1e-300;", 0x3fefffffffffffff},
    {"rcp.approx.ftz.f64 %d0, 3.0;", 0x3fd5555500000000},
    {"cvt.rm.f64.u64 %d0, 0;", 0},
    {"cvt.rz.f64.u64 %d0, -1;", 0x43efffffffffffff},
    {"cvt.rzi.s64.f32 %d0, -1e30;", 0x8000000000000000},
};

static const Case predicates[] = {
    {"setp.lt.s32 %p0, -1, 1;", 1},
    {"setp.lt.u32 %p0, -1, 1;", 0},
    {"setp.hs.u64 %p0, -1, 1;", 1},
    {"add.u16 %h1, 0xffff, 1; setp.eq.b16 %p0, %h1, 0;", 1},
    {"setp.ne.f32 %p0, 0f7FC00000, 1.0;", 0},
    {"setp.neu.f32 %p0, 0f7FC00000, 1.0;", 1},
    {"setp.eq.ftz.f32 %p0, 0f00000001, 0f80000000;", 1},
    {"mov.pred %p1, -1; not.pred %p0, %p1;", 0},
    {"mov.pred %p1, 0; setp.gt.and.s32 %p2|%p0, 1, 2, !%p1;", 1},
    {"mov.pred %p1, 0; mov.pred %p2, !%p1; and.pred %p0, %p2, !%p1;", 1},
    {"mov.b32 %r1, 0x7e000000; setp.nan.f16x2 %p1|%p0, %r1, %r1;", 1},
    {"testp.subnormal.f32 %p0, 0f00000001;", 1},
    {"testp.finite.f64 %p0, 0d7FF0000000000000;", 0},
    {"cvt.u64.u32 %d1, %s; cvta.shared.u64 %d1, %d1; isspacep.shared %p0, %d1;", 1},
};
// clang-format on

static void checkCases(const Case *cases, intptr_t count, const char *widen) {
  for (intptr_t i = 0; i < count; i++) {
    uint64_t result;
    CHECK(run((Kernel){
        format("%s %s st.global.b64 [%%out], %%d0;", cases[i].code, widen),
        .output = &result, .outputBytes = sizeof(result)}));
    CHECK(result == cases[i].expected);
  }
}

void testScalars(void) {
  checkCases(words, COUNT_OF(words), "cvt.u64.u32 %d0, %r0;");
  checkCases(halves, COUNT_OF(halves), "cvt.u64.u16 %d0, %h0;");
  checkCases(doubles, COUNT_OF(doubles), "");
  checkCases(predicates, COUNT_OF(predicates), "selp.b64 %d0, 1, 0, %p0;");
}
