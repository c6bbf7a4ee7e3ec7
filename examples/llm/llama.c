// llama.c: see llama.h. It loads the weights, and model.tile does the rest.
//
// Tokens and positions stay in device memory, so each token is the same call of
// one graph, which the runtime replays.
#include "llama.h"
#include "model.h"
#include "weights.h"

#include <stdlib.h>

enum { PROMPT_ROWS = 128 }; // A prompt is read in steps of so many tokens.

// The views are those of `step` in model.tile. Each has an allocation of its
// own, but `output` may be `embeddings`.
struct Llama {
  Config c;
  Settings s;
  TilecView tokens, sequences, positions, logits, embeddings, gains,
      frequencies, qkv, out, gateUp, down, output, keys, values;
};

static size_t bytesOf(TilecView view) {
  return view.sizes[0] * view.strides[0] * tilecTypeBytes(view.type);
}

static TilecView allocate(TilecView shape, TilecType type) {
  TilecView view = tilecViewTyped(shape, type);
  int64_t stride = view.sizes[view.rank - 1];
  for (int axis = view.rank - 2; axis >= 0; axis--) {
    view.strides[axis] = stride;
    if (__builtin_mul_overflow(stride, view.sizes[axis], &stride) ||
        stride >> 48)
      die("no device has the memory for this model and context");
  }
  must(tilecAlloc(bytesOf(view), &view.data));
  return view;
}

static void upload(void *device, const void *host, size_t bytes) {
  must(tilecCopyToDevice(NULL, device, host, bytes));
}

//===--- Loading ----------------------------------------------------------===//

// `shape` counts weights, which 4 bits pack as products.tile says.
static TilecView allocateWeights(const Llama *m, TilecView shape) {
  int64_t *columns = &shape.sizes[shape.rank - 1];
  if (!m->s.hasFourBits)
    return allocate(shape, TILEC_BF16);
  if (*columns % 32)
    die("four bits need the model's sizes to be multiples of 32");
  int64_t groups = *columns / (*columns % 128 || *columns < 2048 ? 32 : 128);
  *columns = (*columns / 8 + groups + 3) / 4 * 4;
  return allocate(shape, TILEC_U32);
}

static void uploadAsBf16(void *device, Tensor tensor, int64_t count) {
  if (tensor.type == TILEC_BF16) {
    upload(device, tensor.data, count * 2);
    return;
  }
  TilecView original = allocate(tilecView1(NULL, count), tensor.type);
  upload(original.data, tensor.data, bytesOf(original));
  must((tensor.type == TILEC_F16 ? tile_from_f16 : tile_from_f32)(
      NULL, original, tilecView1(device, count)));
  must(tilecSynchronize(NULL));
  must(tilecFree(original.data));
}

typedef struct {
  const Weights *weights;
  char prefix[32]; // Of the tensors' names.
} Loader;

// Every `step`-th row of `stack` from row `first` on, counting through all its
// axes.
static TilecView rowsOf(TilecView stack, int64_t first, int64_t count,
                        int64_t step) {
  int64_t columns = stack.sizes[stack.rank - 1];
  TilecView rows = tilecView2((char *)stack.data +
                                  first * columns * tilecTypeBytes(stack.type),
                              count, columns);
  rows.strides[0] *= step;
  return rows;
}

// Fills the rows of `stack` from row `first` on. Unless `apart` is 0, those
// that are so far apart in the checkpoint become a pair of neighbours.
static void loadMatrix(const Loader *l, const char *name, TilecView stack,
                       int64_t first, int64_t rows, int64_t columns,
                       int64_t apart) {
  Tensor tensor = findTensor(l->weights, l->prefix, name, rows, columns);
  if (stack.type == TILEC_BF16 && !apart) {
    uploadAsBf16(rowsOf(stack, first, rows, 1).data, tensor, rows * columns);
    return;
  }
  TilecView whole = allocate(tilecView2(NULL, rows, columns), TILEC_BF16);
  uploadAsBf16(whole.data, tensor, rows * columns);
  int64_t run = apart ? apart : rows;
  for (int64_t i = 0; i * run < rows; i++)
    must((stack.type == TILEC_BF16 ? tile_copy : tile_quantize)(
        NULL, tilecViewSlice(whole, 0, i * run, run),
        rowsOf(stack, first + i / 2 * 2 * run + i % 2, run, apart ? 2 : 1)));
  must(tilecSynchronize(NULL));
  must(tilecFree(whole.data));
}

static void loadGain(const Loader *l, const char *name, TilecView gains,
                     int64_t row) {
  int64_t count = gains.sizes[1];
  Tensor tensor = findTensor(l->weights, l->prefix, name, 0, count);
  float *host = resize(NULL, count, sizeof *host);
  for (int64_t i = 0; i < count; i++)
    host[i] =
        (float)tilecLoadFloat(tensor.type, (const char *)tensor.data +
                                               i * tilecTypeBytes(tensor.type));
  upload((float *)gains.data + row * count, host, count * sizeof *host);
  free(host);
}

static void loadLayer(const Loader *l, const Llama *m, int64_t i) {
  int64_t n = m->c.width, f = m->c.hidden, q = m->c.heads * m->c.head,
          k = m->c.groups * m->c.head, first = i * (q + 2 * k),
          half = m->c.head / 2;
  loadGain(l, "input_layernorm", m->gains, 2 * i);
  loadMatrix(l, "self_attn.q_proj", m->qkv, first, q, n, half);
  loadMatrix(l, "self_attn.k_proj", m->qkv, first + q, k, n, half);
  loadMatrix(l, "self_attn.v_proj", m->qkv, first + q + k, k, n, 0);
  loadMatrix(l, "self_attn.o_proj", m->out, i * n, n, q, 0);
  loadGain(l, "post_attention_layernorm", m->gains, 2 * i + 1);
  loadMatrix(l, "mlp.gate_proj", m->gateUp, 2 * i * f, f, n, f);
  loadMatrix(l, "mlp.up_proj", m->gateUp, 2 * i * f + 1, f, n, f);
  loadMatrix(l, "mlp.down_proj", m->down, i * n, n, f, 0);
}

static void loadWeights(Llama *m, const char *folder) {
  const Config *c = &m->c;
  int64_t layers = c->layers, n = c->width, v = c->vocabulary;
  Weights *weights = openWeights(folder);
  m->embeddings = allocate(tilecView2(NULL, v, n), TILEC_BF16);
  m->gains = allocate(tilecView2(NULL, 2 * layers + 1, n), TILEC_F32);
  m->qkv = allocateWeights(
      m, tilecView4(NULL, layers, c->heads + 2 * c->groups, c->head, n));
  m->out = allocateWeights(m, tilecView3(NULL, layers, n, c->heads * c->head));
  m->gateUp = allocateWeights(m, tilecView4(NULL, layers, c->hidden, 2, n));
  m->down = allocateWeights(m, tilecView3(NULL, layers, n, c->hidden));

  Loader l = {weights};
  const char *embeddings = "model.embed_tokens";
  loadMatrix(&l, embeddings, m->embeddings, 0, v, n, 0);
  m->output = m->embeddings;
  if (!c->isTied || m->s.hasFourBits) {
    m->output = allocateWeights(m, tilecView2(NULL, v, n));
    loadMatrix(&l, c->isTied ? embeddings : "lm_head", m->output, 0, v, n, 0);
  }
  loadGain(&l, "model.norm", m->gains, 2 * layers);
  for (int i = 0; i < layers; i++) {
    snprintf(l.prefix, sizeof l.prefix, "model.layers.%d.", i);
    loadLayer(&l, m, i);
  }
  closeWeights(weights);
}

// A weight of 0 hides the positions that are not yet written only if they are
// finite.
static TilecView newCache(const Llama *m) {
  int64_t sizes[] = {m->c.layers, m->s.sequences, m->c.groups, m->s.context,
                     m->c.head <= 64 ? 64 : MOST_HEAD};
  TilecView cache = allocate(tilecView(NULL, 5, sizes, NULL), TILEC_BF16);
  must(tilecFill(NULL, cache.data, 0, bytesOf(cache)));
  return cache;
}

Llama *loadLlama(const char *folder, const Config *c, Settings s) {
  Llama *m = resize(NULL, 1, sizeof *m);
  *m = (Llama){*c, s};
  loadWeights(m, folder);
  m->frequencies = allocate(tilecView1(NULL, c->head / 2), TILEC_F32);
  upload(m->frequencies.data, c->frequencies, bytesOf(m->frequencies));
  m->keys = newCache(m);
  m->values = newCache(m);
  int64_t rows = s.sequences > PROMPT_ROWS ? s.sequences : PROMPT_ROWS;
  m->tokens = allocate(tilecView1(NULL, rows), TILEC_I32);
  m->sequences = allocate(m->tokens, TILEC_I32);
  m->positions = allocate(m->tokens, TILEC_I32);
  m->logits =
      allocate(tilecView2(NULL, s.logits ? rows : s.sequences, c->vocabulary),
               TILEC_F32);
  return m;
}

void freeLlama(Llama *m) {
  const TilecView views[] = {
      m->tokens, m->sequences, m->positions,   m->logits, m->embeddings,
      m->gains,  m->qkv,       m->frequencies, m->out,    m->gateUp,
      m->down,   m->keys,      m->values};
  if (m->output.data != m->embeddings.data)
    must(tilecFree(m->output.data));
  for (size_t i = 0; i < sizeof views / sizeof *views; i++)
    must(tilecFree(views[i].data));
  free(m);
}

//===--- Running ----------------------------------------------------------===//

static TilecView firstRows(TilecView view, int64_t rows) {
  return tilecViewSlice(view, 0, 0, rows);
}

static void saveLogits(const Llama *m, TilecView logits) {
  void *host = resize(NULL, bytesOf(logits), 1);
  must(tilecCopyToHost(NULL, host, logits.data, bytesOf(logits)));
  if (fwrite(host, 1, bytesOf(logits), m->s.logits) != bytesOf(logits))
    die("cannot write the logits");
  free(host);
}

static void step(const Llama *m, int64_t rows, bool draws) {
  const Settings *s = &m->s;
  TilecView logits = firstRows(m->logits, draws || s->logits ? rows : 0);
  must((s->hasFourBits ? tile_step4 : tile_step)(
      NULL, firstRows(m->tokens, rows), firstRows(m->sequences, rows),
      firstRows(m->positions, rows), logits, m->embeddings, m->gains,
      m->frequencies, m->qkv, m->out, m->gateUp, m->down, m->output, m->keys,
      m->values, m->c.epsilon, s->temperature, s->seed, s->topK, s->topP));
  if (s->logits)
    saveLogits(m, logits);
}

void readTokens(Llama *m, int32_t sequence, const int32_t *tokens,
                int64_t start, int64_t end) {
  for (; start < end; start += PROMPT_ROWS) {
    int32_t sequences[PROMPT_ROWS], positions[PROMPT_ROWS];
    int64_t rows = end - start < PROMPT_ROWS ? end - start : PROMPT_ROWS;
    for (int64_t r = 0; r < rows; r++) {
      sequences[r] = sequence;
      positions[r] = (int32_t)(start + r);
    }
    upload(m->tokens.data, tokens + start, rows * sizeof *tokens);
    upload(m->sequences.data, sequences, rows * sizeof *sequences);
    upload(m->positions.data, positions, rows * sizeof *positions);
    step(m, rows, false);
  }
}

void beginWriting(Llama *m, const int32_t *tokens, const int32_t *positions) {
  for (int32_t i = 0; i < m->s.sequences; i++)
    upload((int32_t *)m->sequences.data + i, &i, sizeof i);
  upload(m->tokens.data, tokens, m->s.sequences * sizeof *tokens);
  upload(m->positions.data, positions, m->s.sequences * sizeof *positions);
}

void writeTokens(Llama *m, int32_t *tokens) {
  step(m, m->s.sequences, true);
  must(tilecCopyToHost(NULL, tokens, m->tokens.data,
                       m->s.sequences * sizeof *tokens));
}
