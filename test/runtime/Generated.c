// Generated.c: three generated files in one program, as C99 and again as C++.
#include "Check.h"
#include "StandIn.h"

// Awkward.h has parameters with these names.
#include <errno.h>
#define I 1.0fi
#define stream "a macro"

#include "Awkward.h"
#include "Renamed.h"
#include "Widths.h"

#define SCALARS                                                                \
  true, -2, -3, -4, -5, 250, 65000, 4000000000u, UINT64_MAX - 1, 1.5f,         \
      1.00390625f, -2.5f, 0.1, 1000.0f, -0.25f

static void checkScalars(const RecordedLaunch *launch, const char *code) {
  // The bf16 is a tie that rounds to even, and the f8e4m3 saturates.
  static const uint64_t expected[] = {1,
                                      0xfe,
                                      0xfffd,
                                      0xfffffffc,
                                      UINT64_MAX - 4,
                                      250,
                                      65000,
                                      4000000000u,
                                      UINT64_MAX - 1,
                                      0x3e00,
                                      0x3f80,
                                      0xc0200000,
                                      0x3fb999999999999a,
                                      0x7e,
                                      0xb4};
  CHECK(memcmp(launch->args, expected, sizeof expected) == 0);
  CHECK_TEXT(launch->code, code);
}

int main(void) {
  static float memory[8];
  unsetenv("TILEC_TARGET");
  installStandIn();
  CHECK_OK(preload_tile_widths(NULL));
  CHECK(standIn.loads == 1);
  CHECK_OK(tile_widths(NULL, SCALARS));
  CHECK_OK(status(NULL, SCALARS));
  checkScalars(&standIn.launches[0], "Widths");
  checkScalars(&standIn.launches[1], "Renamed");

  int64_t huge = ((int64_t)1 << 33) + 1;
  TilecView rows = tilecViewStrided2(memory, huge, 4, 0);
  CHECK_OK(tile_int(NULL, rows, tilecView1(memory + 4, 4), "read", memory, 7));
  const uint64_t *args = standIn.launches[2].args;
  CHECK(args[0] == (uint64_t)huge && args[2] == (uintptr_t)memory);
  CHECK(args[3] == 7);
  CHECK_OK(tile_nothing(NULL));
  CHECK_TEXT(standIn.launches[3].entry, "nothing:");
  CHECK(standIn.loads == 3);
  CHECK_FAILS(ARGUMENT, "int: argument 'stream' has size 4 on axis 1",
              tile_int(NULL, rows, tilecView1(memory, 3), "read", memory, 7));
  return 0;
}
