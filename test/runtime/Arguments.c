// Arguments.c: every rule on a call's arguments, and shapes with no driver.
#include "Fixtures.h"

static const char pack[] = "kernel pack\n"
                           "  view packed u8 write [M, N // 2]\n"
                           "  view x f32 read [M, N]\n"
                           "  view scale f32 read [groups, 4]\n"
                           "  pointer counter i32 readwrite\n"
                           "  scalar groups i16 = 3\n"
                           "  assert N % 2 == 0\n"
                           "  variant only\n"
                           "    grid M, 5 - groups\n"
                           "    launch pack:8\n"
                           "      blocks $grid0\n"
                           "      threads 32\n"
                           "      arg i64 x.stride1\n";

typedef struct {
  TilecView packed, x, scale;
  void *counter;
  int16_t groups;
} PackArgs;

static PackArgs validArgs(void) {
  return (PackArgs){tilecView2(ELSEWHERE + 1, 7, 5), tilecView2(MEMORY, 7, 10),
                    tilecView2(MEMORY, 3, 4), MEMORY, 3};
}

static TilecStatus launch(const TilecKernel *kernel, const PackArgs *a) {
  forgetLaunches();
  return tilecLaunch(
      kernel, NULL,
      ARGS(&a->packed, &a->x, &a->scale, &a->counter, &a->groups));
}

// Each applies one change to valid arguments.
#define REFUSED(message, ...)                                                  \
  do {                                                                         \
    PackArgs a = validArgs();                                                  \
    __VA_ARGS__;                                                               \
    CHECK_FAILS(ARGUMENT, "pack: " message, launch(kernel, &a));               \
    CHECK(standIn.launchCount == 0);                                           \
  } while (0)

#define ACCEPTED(launches, ...)                                                \
  do {                                                                         \
    PackArgs a = validArgs();                                                  \
    __VA_ARGS__;                                                               \
    CHECK_OK(launch(kernel, &a));                                              \
    CHECK(standIn.launchCount == (launches));                                  \
  } while (0)

static void testRefusals(const TilecKernel *kernel) {
  REFUSED("argument 'x' has rank 1, but needs rank 2", a.x.rank = 1);
  REFUSED("argument 'x' has rank 1000,", a.x.rank = 1000);
  REFUSED("argument 'x' has rank 0, but needs rank 2 (a view helper",
          a.x = tilecViewSlice(a.x, 0, 0, 7));
  REFUSED("argument 'x' holds f16, but needs f32", a.x.type = TILEC_F16);
  REFUSED("argument 'x' holds an unknown type", a.x.type = -4);
  REFUSED("argument 'x' is a null pointer", a.x.data = NULL);
  REFUSED("argument 'counter' is a null pointer", a.counter = NULL);
  REFUSED("argument 'x' is at 0x7f0000100002, which is not aligned for f32",
          a.x.data = MEMORY + 2);
  REFUSED("argument 'counter' is at", a.counter = MEMORY + 1);
  REFUSED("argument 'x' has the last stride 2", a.x.strides[1] = 2);
  REFUSED("argument 'x' has the last stride 0", a.x.strides[1] = 0);
  REFUSED("argument 'x' has the negative size -1 on axis 1", a.x.sizes[1] = -1);
  REFUSED("argument 'x' has the negative stride -10 on axis 0",
          a.x.strides[0] = -10);
  REFUSED("argument 'packed' is written, so its stride on axis 0 cannot be 0",
          a.packed.strides[0] = 0);
  REFUSED("argument 'x' spans more bytes", a.x.strides[0] = INT64_MAX / 20);
  REFUSED("argument 'x' has size 8 on axis 0, but M is 7 (from axis 0 of "
          "'packed')",
          a.x.sizes[0] = 8);
  REFUSED("argument 'packed' has size 5 on axis 1, but N // 2 is 6",
          a.x.sizes[1] = 12);
  REFUSED("argument 'scale' has size 3 on axis 1, but needs 4",
          a.scale.sizes[1] = 3);
  REFUSED("argument 'scale' has size 3 on axis 0, but groups is 2",
          a.groups = 2);
  REFUSED("argument 'scale' has the size groups, which is out of range",
          a.groups = -3);
  REFUSED("'assert N % 2 == 0' fails (M = 7, N = 11, groups = 3)",
          a.x.sizes[1] = 11);
  REFUSED("the grid size 5 - groups is negative", a.groups = 6,
          a.scale.sizes[0] = 6);
  REFUSED("the grid needs 2147483648 blocks along x",
          a.x.sizes[0] = a.packed.sizes[0] = 1LL << 31);

  PackArgs a = validArgs();
  CHECK_FAILS(ARGUMENT, "takes 5 arguments, but got 1",
              tilecLaunch(kernel, NULL, ARGS(&a.x)));
  CHECK_FAILS(ARGUMENT, "but got 0", tilecLaunch(kernel, NULL, 5, NULL));
  CHECK_FAILS(ARGUMENT, "argument 'x' is missing",
              tilecLaunch(kernel, NULL,
                          ARGS(&a.packed, NULL, &a.scale, &a.counter, NULL)));
  CHECK_FAILS(ARGUMENT, "'kernel' is null", tilecLaunch(NULL, NULL, 0, NULL));
}

static void testAcceptances(const TilecKernel *kernel) {
  ACCEPTED(1, a.x.type = TILEC_F32);
  ACCEPTED(1, a.x.strides[0] = 0);
  ACCEPTED(1, a.x.sizes[0] = a.packed.sizes[0] = 1, a.packed.strides[0] = 0);
  ACCEPTED(1, a.x.sizes[0] = a.packed.sizes[0] = INT32_MAX);
  ACCEPTED(0, a.x = tilecView2(NULL, 0, 10), a.packed = tilecView2(NULL, 0, 5),
           a.counter = NULL);
  ACCEPTED(1, a.x = tilecView2(NULL, 7, 0), a.packed = tilecView2(NULL, 7, 0),
           a.x.strides[1] = 9);
  CHECK(standIn.launches[0].args[0] == 1); // The last stride, whatever it was.
}

static void testWithNoDriver(void) {
  TilecModule *module;
  CHECK_OK(tilecModuleDescribe("tilec-launch 1\nkernel pack\n"
                               "view packed u8 write [M, N // 2]\n"
                               "view x f32 read [M, N]\n"
                               "scalar step i32\n"
                               "grid cdiv(M, step), N",
                               &module));
  const TilecKernel *kernel = tilecModuleKernel(module, 0);
  TilecView packed = {0}, x = {0};
  int32_t step = 4;
  void *args[] = {&packed, &x, &step};
  int64_t dimensions[] = {9, TILEC_UNKNOWN_SIZE}, grid[3];
  int callsBefore = standIn.calls;
  CHECK_FAILS(ARGUMENT, "dimension 'N' has no value",
              tilecInferShapes(kernel, 3, args, dimensions));
  x = tilecView2(NULL, 8, 20);
  CHECK_FAILS(ARGUMENT, "argument 'x' has size 8 on axis 0, but M is 9",
              tilecInferShapes(kernel, 3, args, dimensions));
  packed.rank = 0;
  x = tilecView2(NULL, 9, 20);
  CHECK_OK(tilecInferShapes(kernel, 3, args, dimensions));
  CHECK(dimensions[1] == 20 && packed.rank == 2 && packed.type == TILEC_U8);
  CHECK(packed.sizes[0] == 9 && packed.sizes[1] == 10);
  CHECK(packed.strides[0] == 10 && packed.strides[1] == 1);

  packed.data = ELSEWHERE;
  x.data = MEMORY;
  dimensions[0] = 0;
  CHECK_OK(tilecCheckCall(kernel, ARGS(&packed, &x, &step), dimensions, grid));
  CHECK(dimensions[0] == 9 && grid[0] == 3 && grid[1] == 20 && grid[2] == 1);
  CHECK_FAILS(ARGUMENT, "argument 'step' is missing and has no default",
              tilecCheckCall(kernel, ARGS(&packed, &x, NULL), NULL, NULL));

  packed.rank = x.rank = 0;
  dimensions[0] = dimensions[1] = 1LL << 40;
  CHECK_FAILS(ARGUMENT, "argument 'packed' spans more bytes",
              tilecInferShapes(kernel, 3, args, dimensions));
  CHECK(standIn.calls == callsBefore);
  CHECK_FAILS(UNSUPPORTED, "holds no code", tilecPreload(module, NULL));
  tilecModuleUnload(module);
}

void testArguments(void) {
  const TilecKernel *kernel = kernelFrom(pack);
  testRefusals(kernel);
  testAcceptances(kernel);
  testWithNoDriver();
}
