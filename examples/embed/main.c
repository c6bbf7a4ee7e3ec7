// main.c: calls a kernel that the build has compiled into the program.
#include "row_norms.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { Rows = 3, Columns = 1001 };

static void must(TilecStatus status) {
  if (status == TILEC_OK)
    return;
  fprintf(stderr, "error: %s\n", tilecErrorMessage());
  exit(status == TILEC_ERROR_NO_DEVICE ? 77 : 1);
}

int main(void) {
  if (!getenv("TILEC_DEVICE")) // Take the GPU if there is one, else the CPU.
    must(tilecSetDevice(TILEC_DEVICE_AUTO));

  static float x[Rows][Columns];
  double squares[Rows] = {0};
  for (int i = 0; i < Rows; i++)
    for (int j = 0; j < Columns; j++) {
      x[i][j] = (float)((i + 1) * (j % 7));
      squares[i] += x[i][j] * x[i][j];
    }

  float norms[Rows];
  void *deviceX, *deviceNorms;
  must(tilecAlloc(sizeof(x), &deviceX));
  must(tilecAlloc(sizeof(norms), &deviceNorms));
  must(tilecCopyToDevice(NULL, deviceX, x, sizeof(x)));
  must(tile_row_norms(NULL, tilecView2(deviceX, Rows, Columns),
                      tilecView1(deviceNorms, Rows)));
  must(tilecCopyToHost(NULL, norms, deviceNorms, sizeof(norms)));
  must(tilecFree(deviceX));
  must(tilecFree(deviceNorms));

  int wrong = 0;
  for (int i = 0; i < Rows; i++) {
    printf("row %d: %.3f on the device, %.3f here\n", i, norms[i],
           sqrt(squares[i]));
    wrong += !(fabs(norms[i] / sqrt(squares[i]) - 1) < 1e-5);
  }
  return wrong != 0;
}
