// Libdevice.h: the functions of NVIDIA's libdevice, and their values on the
// host.
#ifndef TILEC_NUMERIC_LIBDEVICE_H
#define TILEC_NUMERIC_LIBDEVICE_H

#include "tilec/Numeric/Host.h"

enum { MaxLibdeviceArguments = 4 };

typedef struct {
  const char *name;   // Triton's. Several functions may share it.
  const char *symbol; // Without "__nv_".
  // A letter for the result, and then for each argument. f and d are f32 and
  // f64; i and l are i32 and i64; u and w are u32 and u64.
  const char *types;
  long double (*compute)(const long double *arguments);
  char rounding; // n, z, d or u: to nearest, to zero, down or up.
} LibdeviceFunction;

// Ends with a null name.
extern const LibdeviceFunction libdeviceFunctions[];

// Null for an unknown symbol.
const LibdeviceFunction *findLibdevice(const char *symbol);
HostType libdeviceType(char letter);
// The arguments and the result are bits, zero-extended.
uint64_t callLibdeviceOnHost(const LibdeviceFunction *function,
                             const uint64_t *arguments);

#endif
