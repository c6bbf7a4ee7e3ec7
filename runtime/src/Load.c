// Load.c: modules that a program reads as it runs, from memory or a file.
#include "Module.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_BYTES = 1 << 30 };

// Such a module may be for any device, so this reference links the CPU's.
__attribute__((used)) static TilecStream (*const linksCpu)(void) =
    tilecCpuStream;

TilecStatus tilecModuleLoad(const void *data, size_t bytes,
                            TilecModule **module) {
  REQUIRE(module);
  *module = NULL;
  if (bytes)
    REQUIRE(data);
  return openModule(data, bytes, true, module);
}

static TilecStatus failToRead(int error) {
  char cause[128];
  if (strerror_r(error, cause, sizeof cause) != 0)
    snprintf(cause, sizeof cause, "error %d", error);
  return FAIL(TILEC_ERROR_FILE, "cannot read it: %s", cause);
}

// Reads to the end, since a pipe has no size. The caller frees *data.
static TilecStatus readAll(FILE *file, char **data, size_t *bytes) {
  for (size_t capacity = 1 << 16; capacity <= MAX_FILE_BYTES; capacity *= 2) {
    char *grown = realloc(*data, capacity);
    if (!grown)
      return FAIL_NO_MEMORY();
    *data = grown;
    *bytes += fread(grown + *bytes, 1, capacity - *bytes, file);
    if (ferror(file))
      return failToRead(errno);
    if (feof(file))
      return TILEC_OK;
    TRY(checkModuleStart(grown, *bytes)); // Give up early on other files.
  }
  return FAIL(TILEC_ERROR_MODULE, "a module must be smaller than 1 GiB");
}

TilecStatus tilecModuleLoadFile(const char *path, TilecModule **module) {
  REQUIRE(module);
  *module = NULL;
  REQUIRE(path);
  FILE *file = fopen(path, "rbe");
  if (!file)
    return about(path, failToRead(errno));
  char *data = NULL;
  size_t bytes = 0;
  TilecStatus status = readAll(file, &data, &bytes);
  fclose(file);
  if (status == TILEC_OK)
    status = tilecModuleLoad(data, bytes, module);
  free(data);
  return about(path, status);
}
