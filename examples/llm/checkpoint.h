// checkpoint.h: a folder as Hugging Face saves it. What is wrong with it ends
// the program, with a message.
#ifndef LLM_CHECKPOINT_H
#define LLM_CHECKPOINT_H

#include "support.h"

enum { MOST_HEAD = 128 };

typedef struct {
  int64_t layers, width, hidden, vocabulary, context;
  int64_t heads, groups, head; // The query heads share `groups` of the cache.
  bool isTied;                 // The output's weights are the embeddings.
  float epsilon, frequencies[MOST_HEAD / 2];
  Tokens ends; // Any of these ends a text.
} Config;

// The caller frees `ends`.
Config readConfig(const char *folder);

typedef struct Weights Weights;
Weights *openWeights(const char *folder);
void closeWeights(Weights *weights);

typedef struct {
  const void *data; // Perhaps not aligned. It lasts as long as the Weights.
  TilecType type;
} Tensor;

// The one called PREFIXNAME.weight. With 0 rows, it is a vector.
Tensor findTensor(const Weights *weights, const char *prefix, const char *name,
                  int64_t rows, int64_t columns);

#endif
