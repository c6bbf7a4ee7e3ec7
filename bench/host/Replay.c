// Replay.c: the host's time for a call of a graph that makes many launches,
// when it repeats an earlier call and when it does not.
#include "Layers.h"
#include "Support.h"

#include <stdio.h>

enum { Width = 1024, MostLayers = 300, Samples = 101 };

// The stream is idle at each call, so a full queue never holds the host back.
static double timeCalls(TilecStream stream, TilecView rows, float *outputs,
                        bool repeats) {
  double samples[Samples];
  for (int i = 0; i < Samples; i++) {
    TilecView y = tilecView1(outputs + (repeats ? 0 : 4 * (i + 1)), Width);
    double start = secondsNow();
    must(tile_layers(stream, rows, y));
    samples[i] = secondsNow() - start;
    must(tilecSynchronize(stream));
  }
  return 1e6 * median(samples, Samples);
}

int main(void) {
  static const int counts[] = {4, 30, MostLayers};
  useGpu();
  TilecStream stream;
  void *rows, *outputs;
  must(tilecStreamCreate(&stream));
  must(tilecAlloc(sizeof(float) * MostLayers * Width, &rows));
  must(tilecAlloc(sizeof(float) * 2 * Width, &outputs));
  puts("launches  repeated, us  new addresses, us");
  for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
    TilecView view = tilecView2(rows, counts[i], Width);
    double repeated = timeCalls(stream, view, outputs, true);
    printf("%8d  %12.1f  %17.1f\n", counts[i], repeated,
           timeCalls(stream, view, outputs, false));
  }
  must(tilecFree(rows));
  must(tilecFree(outputs));
  must(tilecStreamDestroy(stream));
  return 0;
}
