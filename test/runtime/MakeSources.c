// MakeSources.c: write generated files from hand-written modules.
#include "Check.h"
#include "tilec/Emit/Emit.h"
#include "tilec/Support/File.h"

#define RUNS(entry) "variant v\ngrid 1\nlaunch " entry "\nblocks 1\nthreads 1\n"

static const char awkward[] = "kernel int\n"
                              "view stream f32 read [class, NULL //\r1]\n"
                              "view errno f32 write [NULL]\n"
                              "pointer args u8 read\n"
                              "pointer module u8 write\n"
                              "scalar I i32 = -2\n" RUNS("int:8884") //
    "arg i64 class\narg i64 args.address\narg i64 module.address\narg scalar "
    "I\n"
    "kernel nothing\n" RUNS("nothing:");

// y += x, by way of zeroed scratch memory.
static const char accumulate[] = "kernel accumulate\n"
                                 "view x u32 read [N]\n"
                                 "view y u32 readwrite [N]\n"
                                 "variant twoSteps\n"
                                 "grid cdiv(N, 128)\n"
                                 "scratch $sum bytes 4 * N zeroed\n"
                                 "launch add\nblocks $grid0\nthreads 128\n"
                                 "shared 65536\n"
                                 "arg i64 $sum\narg i64 x.address\narg i32 N\n"
                                 "launch add\nblocks $grid0\nthreads 128\n"
                                 "arg i64 y.address\narg i64 $sum\narg i32 N\n";

static const char addPtx[] =
    ".version 7.0\n.target sm_80\n.address_size 64\n"
    ".visible .entry add(.param .u64 to, .param .u64 from, .param .u32 n)\n"
    "{\n.reg .pred %p<1>;\n.reg .b32 %r<6>;\n.reg .b64 %rd<3>;\n"
    "mov.u32 %r0, %ctaid.x;\n"
    "mov.u32 %r1, %tid.x;\n"
    "mad.lo.u32 %r2, %r0, 128, %r1;\n"
    "ld.param.u32 %r3, [n];\n"
    "setp.ge.u32 %p0, %r2, %r3;\n"
    "@%p0 bra DONE;\n"
    "mul.wide.u32 %rd2, %r2, 4;\n"
    "ld.param.u64 %rd0, [to];\n"
    "ld.param.u64 %rd1, [from];\n"
    "add.s64 %rd0, %rd0, %rd2;\n"
    "add.s64 %rd1, %rd1, %rd2;\n"
    "ld.global.u32 %r4, [%rd0];\n"
    "ld.global.u32 %r5, [%rd1];\n"
    "add.s32 %r4, %r4, %r5;\n"
    "st.global.u32 [%rd0], %r4;\n"
    "DONE:\nret;\n}\n";

static void writeSources(const char *stem, const char *headerPath,
                         const char *symbol, const char *kernels,
                         const char *code) {
  Arena arena = {0};
  Text module = {0}, source = {0}, header = {0}, error = {0};
  ModuleImage image = {
      "sm_80", true, code, strlen(code),
      arenaFormat(&arena, "tilec-launch 1\ntarget sm_80\n%s", kernels)};
  CHECK(emitModule(&image, 1, &module, &error));
  CHECK(emitCSource(&module, (CSourceOptions){headerPath, symbol}, &source,
                    &header, &error));
  CHECK(writeFile(arenaFormat(&arena, "%s.c", stem), source.data, source.length,
                  &error));
  CHECK(writeFile(arenaFormat(&arena, "%s.h", stem), header.data, header.length,
                  &error));
  textFree(&module);
  textFree(&source);
  textFree(&header);
  arenaFree(&arena);
}

int main(void) {
  Text widths = {0};
  textFormat(&widths, "kernel widths\n");
  for (TilecType type = TILEC_BOOL; tilecTypeName(type); type++)
    textFormat(&widths, "scalar s%d %s\n", type, tilecTypeName(type));
  textFormat(&widths, RUNS("widths:112481248224811"));
  for (TilecType type = TILEC_BOOL; tilecTypeName(type); type++)
    textFormat(&widths, "arg scalar s%d\n", type);
  writeSources("Widths", "some/folder/Widths.h", NULL, widths.data, "Widths");
  writeSources("Renamed", "odd \"name\"\n?\?/*.h\\", "status", widths.data,
               "Renamed");
  writeSources("Awkward", "Awkward.h", NULL, awkward, "Awkward");
  writeSources("Accumulate", "Accumulate.h", NULL, accumulate, addPtx);
  textFree(&widths);
  return 0;
}
