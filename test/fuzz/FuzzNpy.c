// FuzzNpy.c: any bytes give an error, or an array that survives being written.
#include "Fuzzer.h"

#include "tilec/Npy/Npy.h"

#include <string.h>

static void checkRoundTrip(const NpyArray *array, HostType type) {
  Arena arena = {0};
  Text file = {0}, error = {0};
  size_t bytes = array->count * type.bytes;
  void *first = arenaAlloc(&arena, bytes), *second = arenaAlloc(&arena, bytes);
  if (npyConvert(array, type, first, &error)) {
    NpyArray again;
    npyWrite(&file, type, array->rank, array->sizes, first);
    // Wider elements can take the shape of an empty array past the limit.
    if (npyParse(file.data, file.length, &again, &error))
      require(again.count == array->count &&
                  npyConvert(&again, type, second, &error) &&
                  memcmp(first, second, bytes) == 0,
              "what is written reads back the same");
    else
      require(!array->count, textString(&error));
  } else {
    require(error.length > 0, "a refusal says why");
  }
  textFree(&file);
  textFree(&error);
  arenaFree(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  NpyArray array;
  Text error = {0};
  if (npyParse(data, size, &array, &error)) {
    HostType types[] = {{HostBool, 1},
                        {HostSigned, 2},
                        {HostUnsigned, 8},
                        hostFloatType(FormatE4m3),
                        hostFloatType(FormatF64)};
    for (int i = 0; i < COUNT_OF(types); i++)
      checkRoundTrip(&array, types[i]);
  } else {
    require(error.length > 0, "a refusal says why");
  }
  textFree(&error);
  return 0;
}
