// Overlaps.c: views and pointers that share memory.
#include "Fixtures.h"

#define ONE_LAUNCH(entry) "launch " entry ":\nblocks 1\nthreads 32\n"

static const char *variantFor(const TilecKernel *kernel, size_t count,
                              const void *const *args) {
  const char *variant;
  CHECK_OK(tilecPickVariantBounded(kernel, NULL, count, args, NULL, &variant));
  return variant;
}

//===--- Against a count of the bytes -------------------------------------===//

enum { SPACE = 4096 };

static TilecView randomView(uint64_t *random, int width, bool isSigned) {
  TilecView view = {MEMORY + SPACE / 2 + width * (nextRandom(random) % 40), 3};
  for (int axis = 0; axis < 3; axis++) {
    view.sizes[axis] = 1 + nextRandom(random) % 4;
    view.strides[axis] = 1 + nextRandom(random) % 40;
    if (isSigned)
      view.strides[axis] -= 20;
    else if (axis == 2)
      view.strides[axis] = 1;
  }
  return view;
}

// Returns whether one of its bytes had the mark `wanted`.
static bool mark(char *bytes, const TilecView *v, int width, int own,
                 int wanted) {
  bool isFound = false;
  for (int64_t i = 0; i < v->sizes[0]; i++)
    for (int64_t j = 0; j < v->sizes[1]; j++)
      for (int64_t k = 0; k < v->sizes[2] * width; k++) {
        char *byte = bytes + ((char *)v->data - MEMORY) + k % width +
                     width * (i * v->strides[0] + j * v->strides[1] +
                              k / width * v->strides[2]);
        isFound |= (*byte & wanted) != 0;
        *byte = (char)(*byte | own);
      }
  return isFound;
}

static void testViewsAreJudgedExactly(void) {
  const TilecKernel *kernel =
      kernelFrom("kernel k\nview x u8 read [A, B, C]\nview y u16 write [D, E, "
                 "F]\nvariant only\ngrid 1\n" ONE_LAUNCH("k"));
  uint64_t random = 1;
  int outcomes[3] = {0};
  for (int i = 0; i < 50000; i++) {
    char bytes[SPACE] = {0};
    TilecView x = randomView(&random, 1, false),
              y = randomView(&random, 2, false);
    int outcome = mark(bytes, &y, 2, 1, 1) ? 2 : mark(bytes, &x, 1, 2, 1);
    TilecStatus status = tilecCheckCall(kernel, ARGS(&x, &y), NULL, NULL);
    if (outcome == 2)
      CHECK_FAILS(ARGUMENT, "'y' is written, but its strides make", status);
    else if (outcome)
      CHECK_FAILS(ARGUMENT, "'y' is written, and partly overlaps 'x'", status);
    else
      CHECK_OK(status);
    outcomes[outcome]++;
  }
  CHECK(outcomes[0] > 5000 && outcomes[1] > 5000 && outcomes[2] > 5000);
}

static const char pointers[] =
    "kernel k\npointer x u8 read\npointer y u16 write\npointer unused u8 none\n"
    "variant proven\ngrid 1\nguard x.disjoint and x.extent < 4096\n" ONE_LAUNCH(
        "proven")                                                       //
    "variant trusted\ngrid 1\nguard x.distinct\n" ONE_LAUNCH("trusted") //
    "variant general\ngrid 1\n" ONE_LAUNCH("general");

static void testArraysAreJudgedExactly(void) {
  const TilecKernel *kernel = kernelFrom(pointers);
  uint64_t random = 2;
  for (int i = 0; i < 50000; i++) {
    char bytes[SPACE] = {0};
    TilecView x = randomView(&random, 1, true),
              y = randomView(&random, 2, true);
    mark(bytes, &y, 2, 1, 0);
    CHECK_TEXT(variantFor(kernel, ARGS(&x, &y, &y)),
               mark(bytes, &x, 1, 2, 1) ? "general" : "proven");
  }
}

//===--- Single cases -----------------------------------------------------===//

static void testPointersWithNoArrays(void) {
  const TilecKernel *kernel = kernelFrom(pointers);
  TilecView x = tilecView1(MEMORY, 64), y = tilecView1(MEMORY + 64, 64);
  TilecView longer = tilecView1(MEMORY, 65), bare = {MEMORY + 64};
  // Each is launched twice, since a launch remembers calls.
  for (int i = 0; i < 2; i++) {
    forgetLaunches();
    CHECK_OK(tilecLaunchBounded(kernel, NULL, ARGS(&x, &y, &x)));
    CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&x.data, &y.data, &x.data)));
    CHECK_OK(tilecLaunchBounded(kernel, NULL, ARGS(&longer, &y, &x)));
    CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&y.data, &y.data, &x.data)));
    static const char *const entries[] = {
        "proven:", "trusted:", "general:", "general:"};
    for (int call = 0; call < 4; call++)
      CHECK_TEXT(standIn.launches[call].entry, entries[call]);
  }
  CHECK_TEXT(variantFor(kernel, ARGS(&x, &bare, &x)), "trusted");
  CHECK_TEXT(variantFor(kernel, ARGS(&longer, &bare, &x)), "general");
  CHECK_TEXT(variantFor(kernel, ARGS(REF(tilecView1(NULL, 0)), &y, &x)),
             "proven");
  CHECK_FAILS(
      ARGUMENT, "'x' is a null pointer",
      tilecLaunchBounded(kernel, NULL, ARGS(REF(tilecView1(NULL, 1)), &y, &x)));
  CHECK_TEXT(variantFor(kernel, ARGS(REF(tilecView1(ELSEWHERE, 4096)), &y, &x)),
             "trusted");
  x.rank = 6;
  CHECK_FAILS(ARGUMENT, "argument 'x' has rank 6",
              tilecLaunchBounded(kernel, NULL, ARGS(&x, &y, &y)));
}

static void testLargeViews(void) {
  const TilecKernel *kernel =
      kernelFrom("kernel k\nview x f32 read [M, N]\nview y f32 write [P, Q]\n"
                 "variant only\ngrid 1\n" ONE_LAUNCH("k"));
  int64_t rows = (int64_t)1 << 30;
  TilecView even = tilecViewStrided2(MEMORY, rows, 8, 16),
            odd = tilecViewStrided2(MEMORY + 32, rows / 2, 8, 32),
            late = tilecView2(MEMORY + 64 * rows - 36, 1, 8);
  CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&even, &odd)));
  CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&even, &even)));
  CHECK_FAILS(ARGUMENT, "partly overlaps",
              tilecLaunch(kernel, NULL, ARGS(&even, &late)));
  // The same bytes in another shape are not the same view.
  CHECK_FAILS(ARGUMENT, "partly overlaps",
              tilecLaunch(kernel, NULL,
                          ARGS(REF(tilecView2(MEMORY, 4, 6)),
                               REF(tilecView2(MEMORY, 6, 4)))));
  CHECK_OK(tilecLaunch(kernel, NULL,
                       ARGS(REF(tilecViewStrided2(MEMORY, 1, 6, 100)),
                            REF(tilecView2(MEMORY, 1, 6)))));
  CHECK_OK(tilecLaunch(kernel, NULL,
                       ARGS(&even, REF(tilecView2(MEMORY + 4, 0, 6)))));
}

static void testRaces(void) {
  const TilecKernel *kernel = kernelFrom(
      "kernel k\nview x f32 read [N]\nview y f32 write [N]\n"
      "variant narrow\ngrid 1, cdiv(N, 64)\nrace y x if $r1 == $w1 + 1\n" //
      ONE_LAUNCH("narrow")                                                //
      "variant wide\ngrid 1, cdiv(N, 128)\nrace y x if $r1 == $w1 + 1\n"  //
      ONE_LAUNCH("wide"));
  TilecView x = tilecView1(MEMORY, 64), y = tilecView1(MEMORY + 4096, 129);
  CHECK_TEXT(variantFor(kernel, ARGS(&x, &x)), "narrow");
  x.sizes[0] = 128;
  CHECK_TEXT(variantFor(kernel, ARGS(&x, &x)), "wide");
  x.sizes[0] = 129;
  CHECK_TEXT(variantFor(kernel, ARGS(&x, &y)), "narrow");
  CHECK_FAILS(ARGUMENT,
              "k: argument 'y' is the same view as 'x', but program (0, 0, 0) "
              "writes elements that program (0, 1, 0) reads (N = 129)",
              tilecLaunch(kernel, NULL, ARGS(&x, &x)));
}

// Version 1 has no steps for a graph's views that overlap, and its guards
// compare only addresses.
static void testVersions(int version) {
  Arena arena = {0};
  ModuleImage image = fakeImage(&arena, "sm_80", true, "");
  image.description = arenaFormat(
      &arena,
      "tilec-launch %d\ntarget sm_80\n"
      "kernel k\npointer x u8 read\npointer y u8 write\n"
      "variant fast\ngrid 1\nguard x.address != y.address\n" ONE_LAUNCH("a") //
      "variant general\ngrid 1\n" ONE_LAUNCH("b")                            //
      "kernel g\nview x u8 read [N]\nview y u8 write [N]\n"
      "graph\nif $overlaps\ncall k(x, y)\nend\nend\n",
      version);
  TilecModule *module = loadImages(&image, 1);
  TilecView x = tilecView1(MEMORY, 8), y = tilecView1(MEMORY + 1, 8);
  CHECK_TEXT(variantFor(tilecModuleKernel(module, 0), ARGS(&x, &y)),
             version == 1 ? "general" : "fast");
  forgetLaunches();
  const TilecKernel *graph = tilecModuleKernel(module, 1);
  CHECK_OK(tilecLaunch(graph, NULL, ARGS(&x, &x)));
  CHECK(tilecLaunch(graph, NULL, ARGS(&x, &y)) ==
        (version == 1 ? TILEC_ERROR_ARGUMENT : TILEC_OK));
  CHECK(standIn.launchCount == version - 1);
  tilecModuleUnload(module);
  arenaFree(&arena);
}

void testOverlaps(void) {
  testViewsAreJudgedExactly();
  testArraysAreJudgedExactly();
  testPointersWithNoArrays();
  testLargeViews();
  testRaces();
  testVersions(1);
  testVersions(2);
}
