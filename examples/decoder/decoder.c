#include "decoder.h"
#include "layer.h"

#include <math.h>
#include <stdlib.h>

static const double ropeBase = 500000;

int64_t elementsOf(TilecView view) { return view.sizes[0] * view.strides[0]; }

static TilecStatus allocate(TilecView *view, size_t elementBytes) {
  return tilecAlloc(elementsOf(*view) * elementBytes, &view->data);
}

// Pair i of a head turns by position / ropeBase^(2i / HEAD).
static TilecStatus fillAngles(TilecView angles) {
  enum { HALF = HEAD / 2 };
  float (*table)[2][HALF] = malloc(angles.sizes[0] * sizeof *table);
  if (!table)
    return TILEC_ERROR_MEMORY;
  for (int64_t position = 0; position < angles.sizes[0]; position++) {
    for (int i = 0; i < HALF; i++) {
      double angle = (double)position * pow(ropeBase, -(double)i / HALF);
      table[position][0][i] = (float)cos(angle);
      table[position][1][i] = (float)sin(angle);
    }
  }
  TilecStatus status = tilecCopyToDevice(NULL, angles.data, table,
                                         angles.sizes[0] * sizeof *table);
  free(table);
  return status;
}

TilecStatus decoderCreate(Decoder *decoder, int64_t capacity) {
  *decoder =
      (Decoder){{[ATTENTION_NORM] = tilecView1(NULL, WIDTH),
                 [W_QKV] = tilecView2(NULL, (HEADS + 2 * GROUPS) * HEAD, WIDTH),
                 [W_OUT] = tilecView2(NULL, WIDTH, HEADS * HEAD),
                 [MLP_NORM] = tilecView1(NULL, WIDTH),
                 [W_GATE_UP] = tilecView2(NULL, 2 * HIDDEN, WIDTH),
                 [W_DOWN] = tilecView2(NULL, WIDTH, HIDDEN)},
                .angles = tilecView3(NULL, capacity, 2, HEAD / 2),
                .keys = tilecView3(NULL, GROUPS, capacity, HEAD),
                .values = tilecView3(NULL, GROUPS, capacity, HEAD)};
  TilecStatus status = allocate(&decoder->angles, sizeof(float));
  for (int i = 0; i < WEIGHT_COUNT && status == TILEC_OK; i++)
    status = allocate(&decoder->weights[i], sizeof(Bf16));
  if (status == TILEC_OK)
    status = allocate(&decoder->keys, sizeof(Bf16));
  if (status == TILEC_OK)
    status = allocate(&decoder->values, sizeof(Bf16));
  return status == TILEC_OK ? fillAngles(decoder->angles) : status;
}

void decoderDestroy(Decoder *decoder) {
  for (int i = 0; i < WEIGHT_COUNT; i++)
    tilecFree(decoder->weights[i].data);
  tilecFree(decoder->angles.data);
  tilecFree(decoder->keys.data);
  tilecFree(decoder->values.data);
}

TilecStatus decoderStep(Decoder *decoder, TilecStream stream, const Bf16 *x,
                        Bf16 *y, int64_t count) {
  const TilecView *w = decoder->weights;
  TilecStatus status =
      tile_layer(stream, tilecView2(x, count, WIDTH), w[ATTENTION_NORM],
                 w[W_QKV], w[W_OUT], w[MLP_NORM], w[W_GATE_UP], w[W_DOWN],
                 decoder->angles, decoder->keys, decoder->values,
                 tilecView2(y, count, WIDTH), decoder->position, 1e-5f);
  if (status == TILEC_OK)
    decoder->position += count;
  return status;
}
