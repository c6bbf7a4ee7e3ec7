// Write.c: a .npy file of version 1.0.
#include "tilec/Npy/Npy.h"

static void writeHeader(Text *file, HostType type, int rank,
                        const int64_t *sizes) {
  static const char letters[] = {[HostBool] = 'b',
                                 [HostSigned] = 'i',
                                 [HostUnsigned] = 'u',
                                 [HostFloat] = 'f'};
  static const char magic[8] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0};
  Text header = {0};
  textFormat(&header, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
             type.bytes == 1 ? '|' : '<', letters[type.kind], type.bytes);
  for (int i = 0; i < rank; i++)
    textFormat(&header, "%s%lld", i ? ", " : "", (long long)sizes[i]);
  textFormat(&header, "%s), }", rank == 1 ? "," : "");

  // The data starts on a multiple of 64 bytes.
  size_t used = sizeof(magic) + sizeof(uint16_t) + header.length + 1;
  textFormat(&header, "%*s\n", (int)(-used % 64), "");
  uint16_t length = (uint16_t)header.length;
  textAppend(file, magic, sizeof(magic));
  textAppend(file, &length, sizeof(length));
  textAppend(file, header.data, header.length);
  textFree(&header);
}

void npyWrite(Text *file, HostType type, int rank, const int64_t *sizes,
              const void *elements) {
  bool widens =
      type.kind == HostFloat && (type.format == FormatBf16 || type.bytes == 1);
  writeHeader(file, widens ? hostFloatType(FormatF32) : type, rank, sizes);
  int64_t count = 1;
  for (int i = 0; i < rank; i++)
    count *= sizes[i];
  if (!widens) {
    textAppend(file, elements, count * type.bytes);
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    float wide =
        (float)hostLoad(type, (const char *)elements + i * type.bytes).real;
    textAppend(file, &wide, sizeof(wide));
  }
}
