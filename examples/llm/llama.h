// llama.h: a model on the device, with a cache for each of some sequences.
#ifndef LLM_LLAMA_H
#define LLM_LLAMA_H

#include "checkpoint.h"

typedef struct {
  int64_t sequences, context; // The cache's room.
  bool hasFourBits;
  float temperature, topP;
  int32_t topK; // 0 for every token.
  uint64_t seed;
  FILE *logits; // Null, or gets those of each row that is run, as f32.
} Settings;

typedef struct Llama Llama;
Llama *loadLlama(const char *folder, const Config *config, Settings settings);
void freeLlama(Llama *m);

// Puts the tokens from `start` up to `end` in the sequence's cache.
void readTokens(Llama *m, int32_t sequence, const int32_t *tokens,
                int64_t start, int64_t end);

// Gives each sequence a token to go on from, and that token's position.
void beginWriting(Llama *m, const int32_t *tokens, const int32_t *positions);

// Draws the next token of each sequence.
void writeTokens(Llama *m, int32_t *tokens);

#endif
