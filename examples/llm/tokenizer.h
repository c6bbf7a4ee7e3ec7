// tokenizer.h: byte-pair encoding, from a tokenizer.json.
//
// It takes both kinds that Llamas use: on bytes (Llama 3, SmolLM), and on
// characters with a fallback to bytes (Llama 2, TinyLlama).
#ifndef LLM_TOKENIZER_H
#define LLM_TOKENIZER_H

#include "support.h"

typedef struct Tokenizer Tokenizer;
Tokenizer *openTokenizer(const char *folder);
void closeTokenizer(Tokenizer *tokenizer);

// Appends the tokens with which the model expects every text to start.
void encodeStart(const Tokenizer *tokenizer, Tokens *tokens);
// Appends those of some UTF-8. Special tokens in it are recognised.
void encode(const Tokenizer *tokenizer, const char *text, Tokens *tokens);

bool hasSpecialToken(const Tokenizer *tokenizer, const char *text);

// Writes the token's bytes, which may be only a part of a character.
void writeToken(const Tokenizer *tokenizer, int32_t token, FILE *file);

#endif
