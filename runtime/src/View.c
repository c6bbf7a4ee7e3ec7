// View.c: making views. Launches do the checking.
#include "tilec.h"

static const TilecView invalidView = {0};

static bool isRank(int rank) { return rank >= 1 && rank <= TILEC_MAX_RANK; }

TilecView tilecView(const void *data, int rank, const int64_t *sizes,
                    const int64_t *strides) {
  if (!isRank(rank) || !sizes)
    return invalidView;
  TilecView view = {.data = (void *)data, .rank = rank};
  int64_t dense = 1;
  for (int axis = rank - 1; axis >= 0; axis--) {
    view.sizes[axis] = sizes[axis];
    view.strides[axis] = strides ? strides[axis] : dense;
    if (sizes[axis] > 1 && __builtin_mul_overflow(dense, sizes[axis], &dense))
      dense = INT64_MAX;
  }
  return view;
}

TilecView tilecView1(const void *data, int64_t size0) {
  return tilecView(data, 1, &size0, NULL);
}

TilecView tilecView2(const void *data, int64_t size0, int64_t size1) {
  return tilecView(data, 2, (int64_t[]){size0, size1}, NULL);
}

TilecView tilecView3(const void *data, int64_t size0, int64_t size1,
                     int64_t size2) {
  return tilecView(data, 3, (int64_t[]){size0, size1, size2}, NULL);
}

TilecView tilecView4(const void *data, int64_t size0, int64_t size1,
                     int64_t size2, int64_t size3) {
  return tilecView(data, 4, (int64_t[]){size0, size1, size2, size3}, NULL);
}

TilecView tilecViewStrided2(const void *data, int64_t rows, int64_t columns,
                            int64_t rowStride) {
  return tilecView(data, 2, (int64_t[]){rows, columns},
                   (int64_t[]){rowStride, 1});
}

TilecView tilecViewTyped(TilecView view, TilecType type) {
  view.type = type;
  return view;
}

TilecView tilecViewSlice(TilecView view, int axis, int64_t start,
                         int64_t length) {
  size_t elementBytes = tilecTypeBytes(view.type);
  if (!isRank(view.rank) || !elementBytes || axis < 0 || axis >= view.rank ||
      start < 0 || length < 0 || view.sizes[axis] < 0)
    return invalidView;
  int64_t left = start < view.sizes[axis] ? view.sizes[axis] - start : 0;
  view.sizes[axis] = length < left ? length : left;
  // A null view stays null, so that a launch still notices it.
  if (left && view.data)
    view.data = (void *)((uintptr_t)view.data +
                         (uintptr_t)start * view.strides[axis] * elementBytes);
  return view;
}

TilecView tilecViewBlock(TilecView view, int64_t row, int64_t column,
                         int64_t rows, int64_t columns) {
  if (!isRank(view.rank))
    return invalidView;
  int last = view.rank - 1;
  return tilecViewSlice(tilecViewSlice(view, last - 1, row, rows), last, column,
                        columns);
}
