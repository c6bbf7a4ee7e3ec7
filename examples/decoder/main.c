// main.c: runs the layer on random weights: a prompt, and then single tokens.
// It checks those against one pass over them all, which takes other kernels.
//
//   decoder [PROMPT [TOKENS [FILE]]]
//
// FILE receives the weights, the inputs and the outputs, as bare bf16.
#include "decoder.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TOKENS = 1 << 16 };
// Of a result, relative to its size plus 1. Each kernel rounds to bf16.
static const double tolerance = 1.0 / 16;

static void must(TilecStatus status) {
  if (status == TILEC_OK)
    return;
  fprintf(stderr, "error: %s\n", tilecErrorMessage());
  exit(status == TILEC_ERROR_NO_DEVICE ? 77 : 1); // 77 skips a test.
}

static void insist(bool holds, const char *subject) {
  if (holds)
    return;
  perror(subject);
  exit(1);
}

static Bf16 *hostArray(int64_t count) {
  Bf16 *array = calloc(count, sizeof *array);
  insist(array, "calloc");
  return array;
}

static void save(FILE *file, const Bf16 *array, int64_t count) {
  insist(!file || fwrite(array, sizeof *array, count, file) == (size_t)count,
         "fwrite");
}

// Fills device memory with uniform numbers of this mean and deviation.
static void randomize(void *device, int64_t count, double mean,
                      double deviation, FILE *file) {
  static uint64_t state;
  Bf16 *array = hostArray(count);
  for (int64_t i = 0; i < count; i++) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    double uniform = (double)(state >> 40) / (1 << 23) - 1;
    float value = (float)(mean + deviation * sqrt(3) * uniform);
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    array[i] = bits >> 16;
  }
  must(tilecCopyToDevice(NULL, device, array, count * sizeof *array));
  save(file, array, count);
  free(array);
}

// Takes tokens `each` at a time up to `end`, and gives the seconds for a step.
static double runUntil(Decoder *decoder, const Bf16 *x, Bf16 *y, int64_t end,
                       int64_t each) {
  TilecTimer *timer;
  double seconds, steps = 0;
  must(tilecTimerStart(NULL, &timer));
  for (int64_t at; (at = decoder->position) < end; steps++)
    must(decoderStep(decoder, NULL, x + at * WIDTH, y + at * WIDTH, each));
  must(tilecTimerStop(timer, &seconds));
  return seconds / steps;
}

static Bf16 *download(const Bf16 *device, int64_t count) {
  Bf16 *array = hostArray(count);
  must(tilecCopyToHost(NULL, array, device, count * sizeof *array));
  return array;
}

static double largestError(const Bf16 *got, const Bf16 *expected,
                           int64_t count) {
  double largest = 0;
  for (int64_t i = 0; i < count; i++) {
    double wanted = tilecLoadFloat(TILEC_BF16, &expected[i]),
           error = fabs(tilecLoadFloat(TILEC_BF16, &got[i]) - wanted);
    largest =
        fmax(largest, isnan(error) ? INFINITY : error / (fabs(wanted) + 1));
  }
  return largest;
}

static bool run(int64_t prompt, int64_t total, FILE *file) {
  Decoder decoder;
  must(decoderCreate(&decoder, total));
  for (TilecView *w = decoder.weights; w < decoder.weights + WEIGHT_COUNT; w++)
    randomize(w->data, elementsOf(*w), w->rank == 1,
              w->rank == 1 ? 0.1 : 1 / sqrt((double)w->sizes[1]), file);
  int64_t count = total * WIDTH;
  size_t bytes = count * sizeof(Bf16),
         cacheBytes = elementsOf(decoder.keys) * sizeof(Bf16);
  void *x, *y;
  must(tilecAlloc(bytes, &x));
  must(tilecAlloc(bytes, &y));
  randomize(x, count, 0, 1, file);
  runUntil(&decoder, x, y, total, total);
  Bf16 *together = download(y, count);

  // Nothing of the first pass may help the second, so fill it all with NaN.
  decoder.position = 0;
  must(tilecFill(NULL, y, 0xff, bytes));
  must(tilecFill(NULL, decoder.keys.data, 0xff, cacheBytes));
  must(tilecFill(NULL, decoder.values.data, 0xff, cacheBytes));
  printf("prefill of %lld tokens: %.1f us\n", (long long)prompt,
         1e6 * runUntil(&decoder, x, y, prompt, prompt));
  printf("decode: %.1f us a token\n", 1e6 * runUntil(&decoder, x, y, total, 1));
  Bf16 *stepwise = download(y, count);
  save(file, stepwise, count);
  double error = largestError(stepwise, together, count);
  printf("against one pass: error %.3g, tolerance %g\n", error, tolerance);

  free(together);
  free(stepwise);
  must(tilecFree(x));
  must(tilecFree(y));
  decoderDestroy(&decoder);
  return error <= tolerance;
}

static int64_t readCount(const char *text) {
  char *end;
  long long count = strtoll(text, &end, 10);
  return *end || count < 1 || count > MOST_TOKENS ? 0 : count;
}

int main(int argc, char **argv) {
  int64_t prompt = argc > 1 ? readCount(argv[1]) : 2048,
          tokens = argc > 2 ? readCount(argv[2]) : 64;
  if (!prompt || !tokens || argc > 4) {
    fprintf(stderr,
            "usage: %s [PROMPT [TOKENS [FILE]]], with counts from 1 to %d\n",
            argv[0], MOST_TOKENS);
    return 2;
  }
  must(tilecDeviceInfo(&(TilecDeviceInfo){0}));
  FILE *file = argc > 3 ? fopen(argv[3], "wb") : NULL;
  insist(argc <= 3 || file, argv[argc - 1]);
  bool isRight = run(prompt, prompt + tokens, file);
  insist(!file || !fclose(file), "fclose");
  return !isRight;
}
