// Dependencies.c: a recording's edges, against sets of bytes.
#include "Fixtures.h"

#define RUNS "variant v\ngrid 1\nlaunch k:\nblocks 1\nthreads 1\n"

// A view of lower rank is given here with axes of size 1.
static const char moveDescription[] = "kernel move\n"
                                      "view from u16 read [A, B, C]\n"
                                      "view to u16 write [D, E, F]\n" RUNS;

static const TilecKernel *moveKernel;

static void move(TilecView from, TilecView to) {
  CHECK_OK(tilecLaunch(moveKernel, NULL, ARGS(&from, &to)));
}

static TilecRecording *finish(void) {
  TilecRecording *recording;
  CHECK_OK(tilecRecordingEnd(NULL, &recording));
  return recording;
}

static TilecView array(int64_t batches, int64_t rows, int64_t columns) {
  return tilecViewTyped(tilecView3(MEMORY, batches, rows, columns), TILEC_U16);
}

#define NOTHING array(0, 0, 0)

//===--- Random regions ---------------------------------------------------===//

enum { CALLS = 150, BATCHES = 4, ROWS = 16, COLUMNS = 24 };
enum { ELEMENTS = BATCHES * ROWS * COLUMNS };

typedef enum { BLOCKS, STRIDES } Pattern;

typedef struct {
  uint64_t words[ELEMENTS / 64];
} Elements;

static Elements elementsOf(TilecView v) {
  Elements set = {0};
  for (int64_t i = 0; i < v.sizes[0]; i++)
    for (int64_t j = 0; j < v.sizes[1]; j++)
      for (int64_t k = 0; k < v.sizes[2]; k++) {
        int64_t at = ((char *)v.data - MEMORY) / 2 + i * v.strides[0] +
                     j * v.strides[1] + k;
        CHECK(at < ELEMENTS);
        set.words[at / 64] |= (uint64_t)1 << at % 64;
      }
  return set;
}

static bool meet(const Elements *a, const Elements *b) {
  for (int i = 0; i < COUNT_OF(a->words); i++)
    if (a->words[i] & b->words[i])
      return true;
  return false;
}

// Mostly small, so that many calls are independent.
static TilecView randomView(uint64_t *random, Pattern pattern, bool isRead) {
  if (pattern == STRIDES && nextRandom(random) % 2) {
    int64_t sizes[3], strides[3] = {[2] = 1};
    for (int axis = 0; axis < 3; axis++)
      sizes[axis] = 1 + nextRandom(random) % 4;
    for (int axis = 0; axis < 2; axis++)
      strides[axis] = (nextRandom(random) % 12 + !isRead) *
                      (nextRandom(random) % 2 ? 12 : 1);
    return tilecView(MEMORY + 2 * (nextRandom(random) % 600), 3, sizes,
                     strides);
  }
  TilecView view = array(BATCHES, ROWS, COLUMNS);
  for (int axis = 0; axis < 3; axis++) {
    uint64_t size = view.sizes[axis], kind = nextRandom(random) % 64;
    if (kind < 54)
      view = tilecViewSlice(view, axis, nextRandom(random) % size,
                            kind ? 1 + nextRandom(random) % (size / 3) : 0);
  }
  return view;
}

// The calls that a task waits for through any chain, and whether it would
// without each of its edges.
typedef struct {
  bool isKnown, hasSpareEdge;
  bool before[4 * CALLS];
} Reach;

static const Reach *reachOf(const TilecRecording *recording, size_t index,
                            Reach *all) {
  Reach *reach = &all[index];
  const TilecTask *task = tilecRecordingTask(recording, index);
  for (size_t i = 0; !reach->isKnown && i < task->dependencyCount; i++) {
    const Reach *earlier = reachOf(recording, task->dependencies[i], all);
    for (int j = 0; j < COUNT_OF(reach->before); j++)
      reach->before[j] |= earlier->before[j];
  }
  for (size_t i = 0; !reach->isKnown && i < task->dependencyCount; i++) {
    reach->hasSpareEdge |= reach->before[task->dependencies[i]];
    reach->before[task->dependencies[i]] = true;
  }
  reach->isKnown = true;
  return reach;
}

// No order may be missing. For blocks of one array, none may be added either.
static void testRandom(uint64_t seed, Pattern pattern) {
  Elements reads[CALLS], writes[CALLS];
  TilecView views[CALLS][2];
  CHECK_OK(tilecRecordingBegin(NULL));
  for (int i = 0; i < CALLS; i++) {
    do // Until the two do not partly overlap.
      for (int j = 0; j < 2; j++)
        views[i][j] = i && nextRandom(&seed) % 3 == 0
                          ? views[nextRandom(&seed) % i][1]
                          : randomView(&seed, pattern, !j);
    while (tilecCheckCall(moveKernel, ARGS(&views[i][0], &views[i][1]), NULL,
                          NULL) != TILEC_OK);
    move(views[i][0], views[i][1]);
    reads[i] = elementsOf(views[i][0]);
    writes[i] = elementsOf(views[i][1]);
  }
  TilecRecording *recording = finish();
  size_t count = tilecRecordingTaskCount(recording);
  CHECK(count >= CALLS && count <= 4 * CALLS);
  Reach *all = calloc(count, sizeof *all);
  for (size_t i = 0; i < count; i++)
    CHECK(!reachOf(recording, i, all)->hasSpareEdge);

  bool needed[CALLS][CALLS] = {0};
  for (int i = 0; i < CALLS; i++) {
    for (int j = 0; j < i; j++)
      if (meet(&writes[i], &writes[j]) || meet(&writes[i], &reads[j]) ||
          meet(&reads[i], &writes[j]))
        for (int k = 0; k <= j; k++)
          needed[i][k] |= k == j || needed[j][k];
    for (int j = 0; j < CALLS; j++)
      CHECK(all[i].before[j] == needed[i][j] ||
            (pattern == STRIDES && !needed[i][j] && j < i));
  }
  free(all);
  tilecRecordingDestroy(recording);
}

//===--- Large patterns ---------------------------------------------------===//

static size_t countEdges(const TilecRecording *recording) {
  size_t edges = 0;
  for (size_t i = 0; i < tilecRecordingTaskCount(recording); i++)
    edges += tilecRecordingTask(recording, i)->dependencyCount;
  return edges;
}

static size_t finishAndCount(void) {
  TilecRecording *recording = finish();
  size_t edges = countEdges(recording);
  tilecRecordingDestroy(recording);
  return edges;
}

static void markAncestors(const TilecRecording *recording, size_t index,
                          bool *marks) {
  const TilecTask *task = tilecRecordingTask(recording, index);
  for (size_t i = 0; i < task->dependencyCount; i++)
    if (!marks[task->dependencies[i]]) {
      marks[task->dependencies[i]] = true;
      markAncestors(recording, task->dependencies[i], marks);
    }
}

// Every column meets every row. Searches run out of credit, and share joins.
static void testRowsThenColumns(bool columnsWrite) {
  enum { N = 3000 };
  TilecView matrix = array(1, N, N);
  CHECK_OK(tilecRecordingBegin(NULL));
  for (int axis = 1; axis <= 2; axis++)
    for (int i = 0; i < N; i++) {
      TilecView line = tilecViewSlice(matrix, axis, i, 1);
      move(line, axis == 1 || columnsWrite ? line : NOTHING);
    }
  move(NOTHING, matrix);
  TilecRecording *recording = finish();
  CHECK(countEdges(recording) < 6 * N);
  for (int call = N; call <= 2 * N; call += N / 10) {
    bool *marks = calloc(tilecRecordingTaskCount(recording), sizeof *marks);
    markAncestors(recording, call, marks);
    for (int i = 0; i < 2 * N; i++)
      CHECK(marks[i] == (i < N || call == 2 * N));
    free(marks);
  }
  tilecRecordingDestroy(recording);
}

static void testFewEdges(void) {
  enum { SIDE = 100, LONG = 10000 };
  TilecView matrix = array(1, 3 * SIDE, 5 * SIDE);

  // Blocks side by side, twice over.
  CHECK_OK(tilecRecordingBegin(NULL));
  for (int i = 0; i < 2 * SIDE * SIDE; i++)
    move(NOTHING,
         tilecViewBlock(matrix, i / SIDE % SIDE * 3, i % SIDE * 5, 3, 5));
  CHECK(finishAndCount() == SIDE * SIDE);

  // A chain that goes on reading what its first call wrote.
  TilecView weights = tilecViewBlock(matrix, 0, 0, 9, 9);
  CHECK_OK(tilecRecordingBegin(NULL));
  move(NOTHING, weights);
  for (int i = 0; i < LONG; i++)
    move(weights, tilecViewBlock(matrix, 0, 9, 9, 9));
  CHECK(finishAndCount() == LONG);

  // A stencil between two rows: each part follows three, or two at the ends.
  CHECK_OK(tilecRecordingBegin(NULL));
  for (int step = 0; step < SIDE; step++)
    for (int i = 0; i < SIDE - 1; i++)
      move(tilecViewBlock(matrix, step % 2, 5 * i, 1, 7),
           tilecViewBlock(matrix, 1 - step % 2, 5 * i + 1, 1, 5));
  CHECK(finishAndCount() == (SIDE - 1) * (3 * (SIDE - 1) - 2));
}

void testDependencies(void) {
  moveKernel = kernelFrom(moveDescription);
  for (uint64_t seed = 0; seed < 400; seed++)
    testRandom(seed, seed % 2 ? STRIDES : BLOCKS);
  testRowsThenColumns(false);
  testRowsThenColumns(true);
  testFewEdges();
}
