// Capture.h: CUDA's stream capture, which lets short kernels be timed without
// the host. The runtime's driver table lacks it, since launches do not need it.
#ifndef TILEC_TOOL_CAPTURE_H
#define TILEC_TOOL_CAPTURE_H

#include "tilec_driver.h"

typedef struct {
  const TilecDriver *driver;
  TilecCuResult (*begin)(TilecStream stream, TilecCuEnum mode);
  TilecCuResult (*end)(TilecStream stream, TilecCuGraph *graph);
} Capture;

// Also makes the GPU's primary context current, as these functions need.
bool openCapture(Capture *capture);

#endif
