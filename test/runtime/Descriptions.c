// Descriptions.c: what a description tells a caller, and what is refused.
#include "Fixtures.h"

#include <math.h>

#define HEAD "tilec-launch 1\nkernel k\n"
#define VARIANT HEAD "view x f32 read [N]\nscalar e f32\nvariant v\ngrid N\n"
#define LAUNCH VARIANT "launch k\nblocks 1\nthreads 32\n"

static void testIntrospection(void) {
  TilecModule *module;
  const TilecKernel *kernel;
  CHECK_OK(tilecModuleDescribe(
      "\r\n tilec-launch 1\r\nkernel first\r\ngrid 1\r\n\r\nkernel grid\n"
      "\tview view f8e4m3 readwrite [ min(max, 3) , max,min , 2, notes]\n"
      "pointer p u64 none\n"
      "scalar eps f32 = 1e-05\nscalar low bf16 = -inf\nscalar n i8 = -128\n"
      "scalar all u64 = 18446744073709551615\nscalar on bool = True\n"
      "scalar plain f64\ngrid notes",
      &module));
  CHECK(tilecModuleKernelCount(module) == 2 && !tilecModuleKernel(module, 2));
  CHECK_FAILS(ARGUMENT, "no kernel 'third'; it has 'first', 'grid'",
              tilecModuleFind(module, "third", &kernel));
  CHECK_FAILS(ARGUMENT, "name one of", tilecModuleFind(module, NULL, &kernel));
  CHECK_OK(tilecModuleFind(module, "grid", &kernel));
  CHECK(kernel->paramCount == 8 && kernel->dimensionCount == 3);
  CHECK_TEXT(kernel->dimensions[0], "max");
  CHECK_TEXT(kernel->dimensions[2], "notes");

  const TilecParam *const *p = kernel->params;
  CHECK(p[0]->kind == TILEC_PARAM_VIEW && p[0]->type == TILEC_F8E4M3);
  CHECK(p[0]->rank == 5 && p[0]->access == TILEC_ACCESS_READ_WRITE);
  CHECK_TEXT(p[0]->sizes[0], "min(max, 3)");
  CHECK(p[1]->kind == TILEC_PARAM_POINTER && p[1]->access == TILEC_ACCESS_NONE);
  CHECK_TEXT(p[2]->name, "eps");
  CHECK(*(const float *)p[2]->defaultValue == 1e-5f);
  CHECK(tilecLoadFloat(TILEC_BF16, p[3]->defaultValue) == -INFINITY);
  CHECK(*(const int8_t *)p[4]->defaultValue == -128);
  CHECK(*(const uint64_t *)p[5]->defaultValue == UINT64_MAX);
  CHECK(*(const bool *)p[6]->defaultValue && !p[7]->defaultValue);
  tilecModuleUnload(module);
}

static void refused(const char *text, const char *message) {
  TilecModule *module;
  TilecStatus status = tilecModuleDescribe(text, &module);
  check(status == TILEC_ERROR_MODULE && !module &&
            strstr(tilecErrorMessage(), message),
        __FILE__, __LINE__, message);
}

static void testRefusals(void) {
  refused("", "line 1 of the launch description: expected 'tilec-launch'");
  refused("tilec-launch 3\n", "its version is 3");
  refused("tilec-launch 1\n", "expected 'kernel', but the text ends");
  refused("tilec-launch 1\ntarget gfx90\n", "no target 'gfx90'");
  refused("tilec-launch 1\ntarget sm_90b\n", "but found 'b'");
  refused(HEAD "grid 1\nkernel k\ngrid 1", "two kernels called 'k'");
  refused(HEAD, "expected 'variant'");
  refused(HEAD "view x f33 read [N]", "line 3 of the launch description: there "
                                      "is no type 'f33'");
  refused(HEAD "view x f32 reed [N]", "expected 'none', 'read'");
  refused(HEAD "view x f32 read []\ngrid 1", "expected an expression");
  refused(HEAD "view x f32 read [1,1,1,1,1,1]", "at most 5 sizes");
  refused(HEAD "view x f32 read [N // 2]\ngrid 1",
          "line 3 of the launch description: 'N' is not declared");
  refused(HEAD "view x f32 read [$sms]\ngrid 1", "'$sms' is not declared");
  refused(HEAD "scalar x i8\nscalar x i8", "'x' is declared twice");
  refused(HEAD "scalar x i8 = 128", "a number from 0 to 127");
  refused(HEAD "scalar x f32 = 1,5", "'1,5' is not a number");
  refused(HEAD "scalar \xc3\xa9 i8", "found the byte 0xc3");
  refused(HEAD "grid 1 < 2 < 3", "cannot be chained");
  refused(HEAD "grid 9223372036854775808", "expected a number from 0 to");
  refused(HEAD "grid 1 + not 2", "'not' is not declared");
  refused(HEAD "grid abs(1)", "no function 'abs'");
  refused(HEAD "grid 1, 2, 3, 4", "expected the end of the line");
  refused(VARIANT, "variant 'v' needs a 'grid' and a 'launch'");
  refused(VARIANT "grid 1", "'$grid0' is declared twice");
  refused(VARIANT "guard e > 0", "'e' is not an integer");
  refused(VARIANT "guard x.size1", "'x' has no 'size1'");
  refused(VARIANT "let $a = $a", "'$a' is not declared");
  refused(VARIANT "scratch $s bytes 4\nguard $s", "only a launch's arguments");
  refused(VARIANT "launch k\nblocks 1", "needs 'blocks' and 'threads'");
  refused(LAUNCH "threads 1025", "from 1 to 1024");
  refused(LAUNCH "arg scalar N", "'N' is not a scalar parameter");
  refused(LAUNCH "arg tensormap 3", "1, 2, 4 or 8 bytes");
  refused(LAUNCH "arg tensormap 4 address 0 sizes [N] strides [4] box [8]",
          "N - 1 strides");
  refused(LAUNCH "variant w\nguard $grid0", "'$grid0' is not declared");
}

// `line` may hold one %d, which counts the repeats.
static void refusedRepeated(const char *start, const char *line, int count,
                            const char *message) {
  Text text = {0};
  textFormat(&text, "%s", start);
  for (int i = 0; i < count; i++)
    textFormat(&text, line, i);
  refused(text.data, message);
  textFree(&text);
}

#define GRAPH                                                                  \
  "kernel k\nview x f32 write [N]\ngrid N\n"                                   \
  "kernel g\nview x f32 write [N]\ngraph\n"
#define LOOP "tilec-launch 2\n" GRAPH "for i in range(0, N, 1)\n"

static void testLoops(void) {
  static const char *const cases[][2] = {
      {"tilec-launch 1\n" GRAPH "for i in range(0, N, 1)\n", "expected 'end'"},
      {LOOP "for i in range(0, N, 1)\n", "'i' is declared twice"},
      {LOOP "for j in range(0, j, 1)\n", "'j' is not declared"},
      {LOOP "for j in range(i)\n", "expected ','"},
      {LOOP "end\nrequire i: no\n", "'i' is not declared"},
      {LOOP "temporary $t f32 i\nend\ncall k($t[N] strides [1])\n",
       "'$t' belongs to a loop that has ended"}};
  for (intptr_t i = 0; i < COUNT_OF(cases); i++)
    refused(cases[i][0], cases[i][1]);
}

static void testLimits(void) {
  refusedRepeated(HEAD "grid ", "(", 100000, "nest at most");
  refusedRepeated(HEAD "grid ", "- ", 100000, "nest at most");
  refusedRepeated(HEAD "grid 1", " + 1", 100000, "operations deep");
  refusedRepeated(HEAD, "scalar s%d i8\n", 200, "at most 128 parameters");
  refusedRepeated(VARIANT, "let $v%d = 1\n", 3000, "at most 2048 values");
  refusedRepeated(VARIANT, "scratch $s%d bytes 1\n", 33, "at most 32 scratch");
  refusedRepeated(LAUNCH, "arg i32 1\n", 513, "at most 512 arguments");
  refusedRepeated(
      LAUNCH,
      "arg tensormap 1 address 0 sizes [1] strides [] box [1] swizzle 0\n", 32,
      "31 of them tensor maps");
}

void testDescriptions(void) {
  testIntrospection();
  testRefusals();
  testLoops();
  testLimits();
}
