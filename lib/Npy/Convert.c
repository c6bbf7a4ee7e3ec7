// Convert.c: the elements of a parsed .npy file, in C order and another type.
#include "tilec/Npy/Npy.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static void copyNative(const NpyArray *array, const unsigned char *data,
                       int bytes, unsigned char *native) {
  for (int i = 0; i < bytes; i++)
    native[i] = data[array->isBigEndian ? bytes - 1 - i : i];
}

// Of a number, or of one part of a complex number, of at most 8 bytes.
static HostType partType(const NpyArray *array, int bytes) {
  HostKind kind = array->kind == 'b'   ? HostBool
                  : array->kind == 'i' ? HostSigned
                  : array->kind == 'u' ? HostUnsigned
                                       : HostFloat;
  FloatFormat format = bytes == 2   ? FormatF16
                       : bytes == 4 ? FormatF32
                                    : FormatF64;
  return (HostType){kind, bytes, format};
}

// A long double is taken to be the host's kind. It is read as the nearest
// double, unless it is a 64-bit integer that no double equals.
static HostValue readPart(const NpyArray *array, const unsigned char *data,
                          int bytes) {
  unsigned char native[sizeof(long double)];
  copyNative(array, data, bytes, native);
  if (bytes <= 8)
    return hostLoad(partType(array, bytes), native);
  long double wide;
  memcpy(&wide, native, sizeof(wide));
  if (wide == (double)wide || wide != truncl(wide) || wide < -0x1p63 ||
      wide >= 0x1p64)
    return hostReal((double)wide);
  return wide < 0 ? (HostValue){HostSigned, .integer = (int64_t)wide}
                  : (HostValue){HostUnsigned, .integer = (uint64_t)wide};
}

// Where the file keeps the element that is `index`-th in C order.
static int64_t storedIndex(const NpyArray *array, int64_t index) {
  if (!array->isFortranOrder)
    return index;
  int64_t stored = 0;
  for (int axis = array->rank - 1; axis >= 0; axis--) {
    stored = stored * array->sizes[axis] + index % array->sizes[axis];
    index /= array->sizes[axis];
  }
  return stored;
}

static void reportMisfit(Text *error, int64_t index, HostValue value,
                         HostType type) {
  textFormat(error, "element %" PRId64 " is ", index);
  if (value.kind == HostFloat)
    textFormat(error, "%.17g", value.real);
  else
    textFormat(error, value.kind == HostSigned ? "%" PRId64 : "%" PRIu64,
               value.integer);
  textFormat(error, ", which does not fit %c%d",
             type.kind == HostSigned ? 'i' : 'u', 8 * type.bytes);
}

bool npyConvert(const NpyArray *array, HostType type, void *elements,
                Text *error) {
  bool isComplex = array->kind == 'c';
  int partBytes = isComplex ? array->itemBytes / 2 : array->itemBytes;
  // A conversion would lose a NaN's sign and payload.
  bool keepsBits = array->kind == 'f' && type.kind == HostFloat &&
                   type.bytes == partBytes &&
                   type.format == partType(array, partBytes).format;
  for (int64_t i = 0; i < array->count; i++) {
    unsigned char *element = (unsigned char *)elements + i * type.bytes;
    const unsigned char *item =
        array->data + storedIndex(array, i) * array->itemBytes;
    if (keepsBits) {
      copyNative(array, item, partBytes, element);
      continue;
    }
    if (isComplex && readPart(array, item + partBytes, partBytes).real != 0) {
      textFormat(error, "element %lld has an imaginary part", (long long)i);
      return false;
    }
    HostValue value = readPart(array, item, partBytes);
    if (!hostFits(type, value)) {
      reportMisfit(error, i, value, type);
      return false;
    }
    hostStore(type, element, value);
  }
  return true;
}
