// Cholesky.c: examples/cholesky as a recording, beside the same launches
// on one stream and beside cuSOLVER.
//
//   bench-cholesky [SIZE [BLOCK]]
#include "cholesky.h"
#include "Support.h"

#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 7 };

static int64_t n, block;
static void *cuda, *cusolver, *solver, *matrix, *work, *info;
static int solverElements;
static TilecStream stream;
static TilecRecording *recording;

static TilecView view(void) {
  return tilecViewTyped(tilecView2(matrix, n, n), TILEC_F64);
}

static void runGraph(void) { must(tilecRecordingLaunch(recording, stream)); }
static void runOnStream(void) { must(cholesky(stream, view(), work, block)); }

// cuSOLVER's matrices are column-major, so its upper triangle is our lower.
enum { FILL_LOWER, FILL_UPPER };

static void potrf(int fill) {
  CALL(cusolver, cusolverDnDpotrf,
       (void *, int, int, void *, int, void *, int, void *), solver, fill,
       (int)n, matrix, (int)n, work, solverElements, info);
}

static void runUpper(void) { potrf(FILL_UPPER); }
static void runLower(void) { potrf(FILL_LOWER); }

static void openCusolver(void) {
  cusolver = openLibrary("libcusolver.so");
  CALL(cusolver, cusolverDnCreate, (void **), &solver);
  CALL(cusolver, cusolverDnSetStream, (void *, TilecStream), solver, stream);
  for (int fill = FILL_LOWER, elements; fill <= FILL_UPPER; fill++) {
    CALL(cusolver, cusolverDnDpotrf_bufferSize,
         (void *, int, int, void *, int, int *), solver, fill, (int)n, matrix,
         (int)n, &elements);
    solverElements = elements > solverElements ? elements : solverElements;
  }
}

static void mirror(double *m, bool upwards) {
  enum { STRIP = 64 };
  for (int64_t first = 0; first < n; first += STRIP)
    for (int64_t i = first; i < n; i++)
      for (int64_t j = first; j < first + STRIP && j < i; j++)
        m[upwards ? j * n + i : i * n + j] = m[upwards ? i * n + j : j * n + i];
}

typedef struct {
  const char *name;
  void (*run)(void);
  double residual, samples[ROUNDS];
} Candidate;

static double timeOnce(const Candidate *c, const void *original) {
  TilecTimer *timer;
  double seconds;
  CALL(cuda, cuMemcpyDtoDAsync_v2, (void *, const void *, size_t, TilecStream),
       matrix, original, n * n * sizeof(double), stream);
  must(tilecSynchronize(stream));
  must(tilecTimerStart(stream, &timer));
  c->run();
  must(tilecTimerStop(timer, &seconds));
  return seconds;
}

int main(int argc, char **argv) {
  n = argc > 1 ? strtoll(argv[1], NULL, 10) : 8192;
  block = argc > 2 ? strtoll(argv[2], NULL, 10) : 256;
  if (argc > 3 || n < 1 || n > 1 << 15 || block < 1 || block > 1 << 15) {
    fprintf(stderr, "usage: %s [SIZE [BLOCK]], each from 1 to 32768\n",
            argv[0]);
    return 2;
  }
  cuda = useGpu();
  size_t bytes = n * n * sizeof(double);
  double *a = malloc(bytes), *l = malloc(bytes);
  void *original;
  if (!a || !l)
    fail("out of host memory");
  randomPositiveDefinite(a, n);
  mirror(a, true);
  must(tilecStreamCreate(&stream));
  must(tilecAlloc(bytes, &original));
  must(tilecAlloc(bytes, &matrix));
  must(tilecCopyToDevice(stream, original, a, bytes));
  openCusolver();
  must(tilecAlloc((n * CHOLESKY_WORK_COLUMNS + solverElements) * sizeof(double),
                  &work));
  must(tilecAlloc(sizeof(int), &info));
  must(tilecRecordingBegin(stream));
  runOnStream();
  must(tilecRecordingEnd(stream, &recording));

  enum { COUNT = 4 };
  Candidate candidates[COUNT] = {{"recorded graph", runGraph},
                                 {"one stream", runOnStream},
                                 {"cuSOLVER, upper", runUpper},
                                 {"cuSOLVER, lower", runLower}};
  bool isRight = true;
  for (Candidate *c = candidates; c < candidates + COUNT; c++) {
    timeOnce(c, original);
    must(tilecCopyToHost(stream, l, matrix, bytes));
    if (c->run == runLower)
      mirror(l, false);
    isRight &= (c->residual = scaledResidual(a, l, n)) < RESIDUAL_LIMIT;
  }
  for (int round = 0; round < ROUNDS; round++)
    for (Candidate *c = candidates; c < candidates + COUNT; c++)
      c->samples[round] = timeOnce(c, original);
  double ours = median(candidates->samples, ROUNDS), size = (double)n;
  for (Candidate *c = candidates; c < candidates + COUNT; c++) {
    double seconds = median(c->samples, ROUNDS);
    printf("%-16s %8.3f ms %6.1f TFLOP/s  %5.2f x the graph's time  residual "
           "%.2g\n",
           c->name, seconds * 1e3, size * size * size / 3e12 / seconds,
           seconds / ours, c->residual);
  }
  free(a);
  free(l);
  return !isRight;
}
