// Record.c: the time to record launches and make their graph, for several
// patterns of regions. Nothing is run.
#include "Support.h"
#include "cholesky.h"
#include "kernels.h"

#include <math.h>
#include <stdio.h>

enum { SIDE = 1 << 15, BLOCK = 8 };

static TilecView matrix;
static void *work;

// Reads `from`, and reads and writes `to`, which has as many rows.
static void touch(TilecView from, TilecView to) {
  TilecView others = tilecViewStrided2(work, to.sizes[1], from.sizes[1], 0);
  must(tile_update(NULL, from, others, to, false));
}

static void update(TilecView to) {
  touch(tilecViewStrided2(work, to.sizes[0], 2, 0), to);
}

static TilecView blockAt(int index, int perRow) {
  return tilecViewBlock(matrix, index / perRow * BLOCK, index % perRow * BLOCK,
                        BLOCK, BLOCK);
}

static void factorise(int launches) {
  int64_t n = BLOCK * llround(cbrt(6.0 * launches) - 1);
  must(cholesky(NULL, tilecViewBlock(matrix, 0, 0, n, n), work, BLOCK));
}

static void separateBlocks(int launches) {
  for (int i = 0; i < launches; i++)
    update(blockAt(i, 250));
}

static void chain(int launches) {
  for (int i = 0; i < launches; i++)
    touch(blockAt(i, 250), blockAt(i + 1, 250));
}

// Every column meets every row.
static void rowsThenColumns(int launches) {
  TilecView square = tilecViewBlock(matrix, 0, 0, launches / 2, launches / 2);
  for (int axis = 0; axis < 2; axis++)
    for (int i = 0; i < launches / 2; i++)
      update(tilecViewSlice(square, axis, i & ~1, 2));
}

static void randomRectangles(int launches) {
  uint64_t state = 1;
  for (int i = 0; i < launches; i++) {
    int64_t n[4];
    for (int j = 0; j < 4; j++) {
      state = state * 6364136223846793005u + 1442695040888963407u;
      n[j] = 2 * (int64_t)((state >> 40) % (j < 2 ? SIDE / 2 : SIDE / 64));
    }
    update(tilecViewBlock(matrix, n[0], n[1], n[2] + 2, n[3] + 2));
  }
}

static void measure(const char *name, void (*pattern)(int), int launches) {
  TilecRecording *recording;
  double start = secondsNow();
  must(tilecRecordingBegin(NULL));
  pattern(launches);
  double recorded = secondsNow();
  must(tilecRecordingEnd(NULL, &recording));
  double ended = secondsNow();
  size_t calls = 0, joins = 0, edges = 0;
  for (const TilecTask *task;
       (task = tilecRecordingTask(recording, calls + joins));) {
    ++*(task->kind == TILEC_TASK_JOIN ? &joins : &calls);
    edges += task->dependencyCount;
  }
  printf("%-18s %8zu %6zu %7zu %9.1f %9.1f %10.2f\n", name, calls, joins, edges,
         (recorded - start) * 1e3, (ended - recorded) * 1e3,
         (ended - start) * 1e6 / (double)calls);
  fflush(stdout);
  tilecRecordingDestroy(recording);
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*pattern)(int);
  } patterns[] = {{"Cholesky", factorise},
                  {"separate blocks", separateBlocks},
                  {"one chain", chain},
                  {"rows, then columns", rowsThenColumns},
                  {"random rectangles", randomRectangles}};
  useDriver(argc, argv);
  void *memory;
  must(tilecAlloc(sizeof(double) * SIDE * SIDE, &memory));
  must(tilecAlloc(sizeof(double) * SIDE * CHOLESKY_WORK_COLUMNS, &work));
  matrix = tilecViewTyped(tilecView2(memory, SIDE, SIDE), TILEC_F64);
  must(preload_tile_update(NULL));
  printf("%-18s %8s %6s %7s %9s %9s %10s\n", "pattern", "launches", "joins",
         "edges", "calls, ms", "end, ms", "us/launch");
  for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
    for (int launches = 5000; launches <= 50000; launches *= 10)
      measure(patterns[i].name, patterns[i].pattern, launches);
  return 0;
}
