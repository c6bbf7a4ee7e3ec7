// MakeSources.c: write the generated files that Generated.c is built with.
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

static void writeSources(const char *stem, const char *headerPath,
                         const char *symbol, const char *kernels) {
  Arena arena = {0};
  Text module = {0}, source = {0}, header = {0}, error = {0};
  ModuleImage image = {
      "sm_80", true, stem, strlen(stem),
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
  writeSources("Widths", "some/folder/Widths.h", NULL, widths.data);
  writeSources("Renamed", "odd \"name\"\n?\?/*.h\\", "status", widths.data);
  writeSources("Awkward", "Awkward.h", NULL, awkward);
  textFree(&widths);
  return 0;
}
