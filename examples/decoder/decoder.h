// decoder.h: one layer of a Llama-style decoder, with its cache.
#ifndef DECODER_H
#define DECODER_H

#include <tilec.h>

// WIDTH, HIDDEN, HEADS, GROUPS and HEAD come from the build, which gives
// layer.tile the same.

typedef uint16_t Bf16;

typedef enum {
  ATTENTION_NORM,
  W_QKV,
  W_OUT,
  MLP_NORM,
  W_GATE_UP,
  W_DOWN,
  WEIGHT_COUNT
} Weight;

typedef struct {
  TilecView weights[WEIGHT_COUNT]; // A matrix has a row for each output.
  TilecView angles, keys, values;
  int64_t position; // How many tokens the cache holds.
} Decoder;

// Makes room for the weights, which the caller then fills, and for `capacity`
// tokens. Destroy it even after a failure.
TilecStatus decoderCreate(Decoder *decoder, int64_t capacity);
void decoderDestroy(Decoder *decoder);

// Queues the layer for the next `count` tokens: a prompt, or one at a time. x
// and y are device memory of count * WIDTH elements, and may be the same.
TilecStatus decoderStep(Decoder *decoder, TilecStream stream, const Bf16 *x,
                        Bf16 *y, int64_t count);

int64_t elementsOf(TilecView view);

#endif
