// llama.c: see llama.h. model.tile has the kernels.
//
// Tokens and positions stay in device memory, so one recording of the kernels
// serves every token.
#include "llama.h"
#include "choose.h"
#include "model.h"

#include <stdlib.h>
#include <string.h>

enum { GROUP = 32 };        // As in model.tile.
enum { PROMPT_ROWS = 128 }; // A prompt is read in steps of so many tokens.

typedef struct {
  int64_t rows, columns;
  uint16_t *bf16; // Null if it has four bits, and the rest instead.
  void *codes, *steps, *leasts;
} Matrix;

typedef struct {
  float *attentionNorm, *mlpNorm;
  Matrix qkv, out, gateUp, down;
  void *keys, *values;
} Layer;

struct Llama {
  Config c;
  Settings s;
  Matrix embeddings, output;
  Layer *layers;
  float *finalNorm, *frequencies;

  // These have a row for each token of a step.
  int32_t *tokens, *sequences, *positions;
  float *x, *normed, *qkv, *attended, *gateUp, *hidden, *logits;

  TilecRecording *nextTokens;
  void **allocations;
  size_t allocationCount;
};

static void *allocate(Llama *m, int64_t bytes) {
  m->allocations = (void **)resize((void *)m->allocations,
                                   m->allocationCount + 1, sizeof(void *));
  must(tilecAlloc(bytes, &m->allocations[m->allocationCount]));
  return m->allocations[m->allocationCount++];
}

static float *allocateFloats(Llama *m, int64_t count) {
  return allocate(m, count * (int64_t)sizeof(float));
}

static void upload(void *device, const void *host, size_t bytes) {
  must(tilecCopyToDevice(NULL, device, host, bytes));
}

//===--- Loading ----------------------------------------------------------===//

typedef struct {
  Llama *m;
  const Weights *weights;
  char prefix[32]; // Of the tensors' names.
} Loader;

static Tensor tensorNamed(const Loader *l, const char *name, int64_t rows,
                          int64_t columns) {
  char *whole = formatted("%s%s.weight", l->prefix, name);
  Tensor tensor = findTensor(l->weights, whole, rows, columns);
  free(whole);
  return tensor;
}

static float *loadVector(const Loader *l, const char *name) {
  int64_t count = l->m->c.width;
  Tensor tensor = tensorNamed(l, name, 0, count);
  float *host = resize(NULL, count, sizeof *host),
        *device = allocateFloats(l->m, count);
  for (int64_t i = 0; i < count; i++)
    host[i] =
        (float)tilecLoadFloat(tensor.type, (const char *)tensor.data +
                                               i * tilecTypeBytes(tensor.type));
  upload(device, host, count * sizeof *host);
  free(host);
  return device;
}

static void uploadAsBf16(uint16_t *device, Tensor tensor, int64_t count) {
  size_t bytes = count * tilecTypeBytes(tensor.type);
  if (tensor.type == TILEC_BF16) {
    upload(device, tensor.data, bytes);
    return;
  }
  void *original;
  must(tilecAlloc(bytes, &original));
  upload(original, tensor.data, bytes);
  must((tensor.type == TILEC_F16 ? tile_from_f16 : tile_from_f32)(
      NULL, tilecView1(original, count), tilecView1(device, count)));
  must(tilecSynchronize(NULL));
  must(tilecFree(original));
}

static Matrix quantized(Llama *m, Matrix w) {
  int64_t groups = w.columns / GROUP, count = w.rows * groups;
  Matrix q = {w.rows,
              w.columns,
              NULL,
              allocate(m, count * GROUP / 2),
              allocate(m, count * 2),
              allocate(m, count * 2)};
  must(tile_quantize(NULL, tilecView3(w.bf16, w.rows, groups, GROUP),
                     tilecView3(q.codes, w.rows, groups, GROUP / 2),
                     tilecView2(q.steps, w.rows, groups),
                     tilecView2(q.leasts, w.rows, groups)));
  must(tilecSynchronize(NULL));
  return q;
}

typedef struct {
  const char *name; // Null ends a list.
  int64_t rows;
} Part;

// Matrices that multiply the same input are stacked, so one kernel serves them.
static Matrix loadParts(const Loader *l, int64_t columns, const Part *parts,
                        bool hasFourBits) {
  Matrix w = {.columns = columns};
  for (const Part *part = parts; part->name; part++)
    w.rows += part->rows;
  if (hasFourBits)
    must(tilecAlloc(w.rows * columns * 2, (void **)&w.bf16));
  else
    w.bf16 = allocate(l->m, w.rows * columns * 2);
  for (uint16_t *next = w.bf16; parts->name; next += parts++->rows * columns)
    uploadAsBf16(next, tensorNamed(l, parts->name, parts->rows, columns),
                 parts->rows * columns);
  if (!hasFourBits)
    return w;
  Matrix q = quantized(l->m, w);
  must(tilecFree(w.bf16));
  return q;
}

#define LOAD(l, columns, ...)                                                  \
  loadParts(l, columns, (Part[]){__VA_ARGS__, {0}}, (l)->m->s.hasFourBits)

// A weight of 0 hides the positions that are not yet written only if they are
// finite.
static void *newCache(Llama *m) {
  int64_t bytes = m->s.sequences * m->c.groups * m->s.context * m->c.head * 2;
  void *cache = allocate(m, bytes);
  must(tilecFill(NULL, cache, 0, bytes));
  return cache;
}

static void loadLayer(const Loader *l, Layer *layer) {
  const Config *c = &l->m->c;
  int64_t queries = c->heads * c->head, keys = c->groups * c->head;
  layer->attentionNorm = loadVector(l, "input_layernorm");
  layer->mlpNorm = loadVector(l, "post_attention_layernorm");
  layer->qkv = LOAD(l, c->width, {"self_attn.q_proj", queries},
                    {"self_attn.k_proj", keys}, {"self_attn.v_proj", keys});
  layer->out = LOAD(l, queries, {"self_attn.o_proj", c->width});
  layer->gateUp = LOAD(l, c->width, {"mlp.gate_proj", c->hidden},
                       {"mlp.up_proj", c->hidden});
  layer->down = LOAD(l, c->hidden, {"mlp.down_proj", c->width});
  layer->keys = newCache(l->m);
  layer->values = newCache(l->m);
}

static void loadWeights(Llama *m, const char *folder) {
  const Config *c = &m->c;
  if (m->s.hasFourBits && (c->width % GROUP || c->hidden % GROUP))
    die("four bits need the model's sizes to be multiples of %d", GROUP);
  Weights *weights = openWeights(folder);
  Loader l = {m, weights};
  m->embeddings =
      loadParts(&l, c->width,
                (Part[]){{"model.embed_tokens", c->vocabulary}, {0}}, false);
  // Tied weights are in memory anyway, and four bits would spoil them most.
  m->output = c->isTied ? m->embeddings
                        : LOAD(&l, c->width, {"lm_head", c->vocabulary});
  m->finalNorm = loadVector(&l, "model.norm");
  m->layers = resize(NULL, c->layers, sizeof *m->layers);
  for (int i = 0; i < c->layers; i++) {
    snprintf(l.prefix, sizeof l.prefix, "model.layers.%d.", i);
    loadLayer(&l, &m->layers[i]);
  }
  closeWeights(weights);
}

//===--- One step ---------------------------------------------------------===//

static void project(int64_t rows, const float *x, Matrix w, float *y,
                    bool adds) {
  TilecView in = tilecView2(x, rows, w.columns),
            out = tilecView2(y, rows, w.rows);
  int64_t groups = w.columns / GROUP;
  must(w.bf16 ? tile_project(NULL, in, tilecView2(w.bf16, w.rows, w.columns),
                             out, adds)
              : tile_project4(NULL, in,
                              tilecView3(w.codes, w.rows, groups, GROUP / 2),
                              tilecView2(w.steps, w.rows, groups),
                              tilecView2(w.leasts, w.rows, groups), out, adds));
}

static void normalize(const Llama *m, int64_t rows, const float *w) {
  int64_t width = m->c.width;
  must(tile_normalize(NULL, tilecView2(m->x, rows, width), tilecView1(w, width),
                      tilecView2(m->normed, rows, width), m->c.epsilon));
}

static TilecView viewOfCache(const Llama *m, const void *cache) {
  return tilecView4(cache, m->s.sequences, m->c.groups, m->s.context,
                    m->c.head);
}

static void runLayer(const Llama *m, int64_t rows, const Layer *layer) {
  const Config *c = &m->c;
  normalize(m, rows, layer->attentionNorm);
  project(rows, m->normed, layer->qkv, m->qkv, false);
  must(tile_attend(
      NULL, tilecView3(m->qkv, rows, c->heads + 2 * c->groups, c->head),
      tilecView1(m->sequences, rows), tilecView1(m->positions, rows),
      tilecView1(m->frequencies, c->head / 2), viewOfCache(m, layer->keys),
      viewOfCache(m, layer->values),
      tilecView3(m->attended, rows, c->heads, c->head)));
  project(rows, m->attended, layer->out, m->x, true);

  normalize(m, rows, layer->mlpNorm);
  project(rows, m->normed, layer->gateUp, m->gateUp, false);
  must(tile_gate(NULL, tilecView2(m->gateUp, rows, 2 * c->hidden),
                 tilecView2(m->hidden, rows, c->hidden)));
  project(rows, m->hidden, layer->down, m->x, true);
}

static void runRows(const Llama *m, int64_t rows, bool needsLogits) {
  const Config *c = &m->c;
  must(tile_embed(NULL, tilecView1(m->tokens, rows),
                  tilecView2(m->embeddings.bf16, c->vocabulary, c->width),
                  tilecView2(m->x, rows, c->width)));
  for (int i = 0; i < c->layers; i++)
    runLayer(m, rows, &m->layers[i]);
  if (needsLogits) {
    normalize(m, rows, m->finalNorm);
    project(rows, m->normed, m->output, m->logits, false);
  }
}

static void recordNextTokens(Llama *m) {
  const Settings *s = &m->s;
  int64_t rows = s->sequences;
  must(tilecRecordingBegin(NULL));
  runRows(m, rows, true);
  must(tile_choose(NULL, tilecView2(m->logits, rows, m->c.vocabulary),
                   tilecView1(m->tokens, rows), tilecView1(m->positions, rows),
                   s->temperature, s->seed, s->topK, s->topP));
  must(tilecRecordingEnd(NULL, &m->nextTokens));
}

static void saveLogits(const Llama *m, int64_t rows) {
  if (!m->s.logits)
    return;
  size_t count = rows * m->c.vocabulary;
  float *host = resize(NULL, count, sizeof *host);
  must(tilecCopyToHost(NULL, host, m->logits, count * sizeof *host));
  if (fwrite(host, sizeof *host, count, m->s.logits) != count)
    die("cannot write the logits");
  free(host);
}

//===--- The interface ----------------------------------------------------===//

Llama *loadLlama(const char *folder, const Config *c, Settings settings) {
  Llama *m = resize(NULL, 1, sizeof *m);
  *m = (Llama){*c, settings};
  loadWeights(m, folder);
  m->frequencies = allocate(m, sizeof c->frequencies);
  upload(m->frequencies, c->frequencies, sizeof c->frequencies);
  int64_t rows =
      settings.sequences > PROMPT_ROWS ? settings.sequences : PROMPT_ROWS;
  m->tokens = allocate(m, rows * 4);
  m->sequences = allocate(m, rows * 4);
  m->positions = allocate(m, rows * 4);
  m->x = allocateFloats(m, rows * c->width);
  m->normed = allocateFloats(m, rows * c->width);
  m->qkv = allocateFloats(m, rows * (c->heads + 2 * c->groups) * c->head);
  m->attended = allocateFloats(m, rows * c->heads * c->head);
  m->gateUp = allocateFloats(m, rows * 2 * c->hidden);
  m->hidden = allocateFloats(m, rows * c->hidden);
  m->logits = allocateFloats(m, (settings.logits ? rows : settings.sequences) *
                                    c->vocabulary);
  recordNextTokens(m);
  return m;
}

void freeLlama(Llama *m) {
  tilecRecordingDestroy(m->nextTokens);
  while (m->allocationCount)
    must(tilecFree(m->allocations[--m->allocationCount]));
  free((void *)m->allocations);
  free(m->layers);
  free(m);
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
    upload(m->tokens, tokens + start, rows * sizeof *tokens);
    upload(m->sequences, sequences, rows * sizeof *sequences);
    upload(m->positions, positions, rows * sizeof *positions);
    runRows(m, rows, m->s.logits);
    saveLogits(m, rows);
  }
}

void beginWriting(Llama *m, const int32_t *tokens, const int32_t *positions) {
  for (int32_t i = 0; i < m->s.sequences; i++)
    upload(m->sequences + i, &i, sizeof i);
  upload(m->tokens, tokens, m->s.sequences * sizeof *tokens);
  upload(m->positions, positions, m->s.sequences * sizeof *positions);
}

void writeTokens(Llama *m, int32_t *tokens) {
  must(tilecRecordingLaunch(m->nextTokens, NULL));
  must(tilecCopyToHost(NULL, tokens, m->tokens,
                       m->s.sequences * sizeof *tokens));
  saveLogits(m, m->s.sequences);
}
