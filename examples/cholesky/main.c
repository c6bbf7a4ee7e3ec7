// main.c: records a Cholesky factorisation, runs it and checks it.
//
//   cholesky [SIZE [BLOCK]]
#include "cholesky.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST = 1 << 20, RUNS = 2 };

static void must(TilecStatus status) {
  if (status == TILEC_OK)
    return;
  fprintf(stderr, "error: %s\n", tilecErrorMessage());
  exit(status == TILEC_ERROR_NO_DEVICE ? 77 : 1); // 77 skips a test.
}

static int64_t readSize(const char *text) {
  char *end;
  long long size = strtoll(text, &end, 10);
  return *end || size < 1 || size > LARGEST ? 0 : size;
}

static void describe(const TilecRecording *recording) {
  size_t tasks = tilecRecordingTaskCount(recording), edges = 0;
  for (size_t i = 0; i < tasks; i++)
    edges += tilecRecordingTask(recording, i)->dependencyCount;
  printf("%zu tasks, %zu edges\n", tasks, edges);
}

static bool isUpperIntact(const double *l, int64_t n) {
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = i + 1; j < n; j++)
      if (!isnan(l[i * n + j]))
        return false;
  return true;
}

static bool run(int64_t n, int64_t block, double *a, double *l) {
  size_t bytes = n * n * sizeof *a;
  void *matrix, *work;
  must(tilecAlloc(bytes, &matrix));
  must(tilecAlloc(n * CHOLESKY_WORK_COLUMNS * sizeof *a, &work));
  memset(a, 0xff, bytes); // NaN, which stays above the diagonal.
  randomPositiveDefinite(a, n);

  TilecRecording *recording;
  TilecView view = tilecViewTyped(tilecView2(matrix, n, n), TILEC_F64);
  must(tilecRecordingBegin(NULL));
  must(cholesky(NULL, view, work, block));
  must(tilecRecordingEnd(NULL, &recording));
  describe(recording);

  bool isRight = true;
  for (int i = 0; i < RUNS; i++) {
    TilecTimer *timer;
    double seconds;
    must(tilecCopyToDevice(NULL, matrix, a, bytes));
    must(tilecTimerStart(NULL, &timer));
    must(tilecRecordingLaunch(recording, NULL));
    must(tilecTimerStop(timer, &seconds));
    must(tilecCopyToHost(NULL, l, matrix, bytes));
    double residual = scaledResidual(a, l, n);
    isRight &= residual < RESIDUAL_LIMIT && isUpperIntact(l, n);
    printf("%.3f ms, scaled residual %.2g: %s\n", seconds * 1e3, residual,
           isRight ? "right" : "WRONG");
  }
  tilecRecordingDestroy(recording);
  must(tilecFree(work));
  must(tilecFree(matrix));
  return isRight;
}

int main(int argc, char **argv) {
  int64_t n = argc > 1 ? readSize(argv[1]) : 2000;
  int64_t block = argc > 2 ? readSize(argv[2]) : 256;
  if (argc > 3 || !n || !block) {
    fprintf(stderr, "usage: %s [SIZE [BLOCK]], each from 1 to %d\n", argv[0],
            LARGEST);
    return 2;
  }
  double *a = malloc(n * n * sizeof *a), *l = malloc(n * n * sizeof *l);
  if (!a || !l)
    fprintf(stderr, "error: out of host memory\n");
  bool isRight = a && l && run(n, block, a, l);
  free(a);
  free(l);
  return !isRight;
}
