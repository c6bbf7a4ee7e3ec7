// Parser.h: what the lexer, the module parser and the body decoder share.
#ifndef TILEC_SIMULATOR_PARSER_H
#define TILEC_SIMULATOR_PARSER_H

#include "Program.h"
#include "tilec/Support/Map.h"

#include <setjmp.h>

// One for each distinct word of the text.
typedef struct PtxName {
  const char *text;
  size_t length;
  struct PtxName *nextInBucket;
  struct PtxSymbol *symbol; // Its innermost meaning.
  struct PtxSymbol *range;  // That of NAME<N>.
  Instruction *decoded;     // Its meaning as a mnemonic, once it is needed.
} PtxName;

// Punctuation is its own character.
enum { PtxEnd, PtxWord, PtxInteger, PtxFloat32, PtxFloat64, PtxString };

typedef struct {
  int kind, line;
  const char *text;
  union {
    PtxName *name; // Of a word or a string.
    uint64_t bits;
  };
} PtxToken;

typedef enum {
  PtxRegister,
  PtxRegisterRange,
  PtxVariable,      // One whose address is known.
  PtxLocalVariable, // Likewise, in local memory, as are the parameters of
                    // calls.
  PtxSharedVariable,
  PtxDynamicShared,
  PtxLabel,
  PtxLabelList,
  PtxFunction,
} PtxSymbolKind;

typedef struct PtxSymbol {
  PtxSymbolKind kind;
  PtxName *name;
  struct PtxSymbol *shadowed;
  PtxType type;
  uint64_t address, bytes, align;
  uint32_t count; // Of the registers in a range, or the labels in a list.
  Reg reg;
  Reg *regs;              // A range's, each given out when first used.
  int32_t *pc;            // A label's; it outlives the parser.
  const int32_t **labels; // A list's.
  const PtxToken *header; // A defined function's, after .func or .entry.
} PtxSymbol;

typedef struct {
  int64_t number;
  const char *path;
} PtxFile;

typedef struct {
  Arena scratch;
  PtxModule *module;
  Heap *heap;
  Text *error;
  jmp_buf onError;
  PtxName **buckets;
  size_t bucketCount;
  const PtxToken *token;
  VEC(PtxSymbol *) symbols; // In scope, innermost last.
  VEC(PtxFile) files;
} PtxParser;

// The part of a declaration between its state space and its name.
typedef struct {
  PtxType type;
  uint64_t align, elementBytes;
} PtxElement;

// Lexer.c
void ptxTokenize(PtxParser *p, const char *text);
PtxName *ptxIntern(PtxParser *p, const char *text, size_t length);
_Noreturn void ptxFail(PtxParser *p, const char *format, ...) PRINTF_LIKE(2);
bool ptxAccept(PtxParser *p, int kind);
bool ptxAcceptWord(PtxParser *p, const char *word);
void ptxExpect(PtxParser *p, char punctuation);
PtxName *ptxExpectName(PtxParser *p);
uint64_t ptxExpectInteger(PtxParser *p, uint64_t limit);
void ptxSkipLine(PtxParser *p);
void ptxSkipPast(PtxParser *p, char punctuation);

// Module.c
PtxSymbol *ptxDeclare(PtxParser *p, PtxName *name, PtxSymbolKind kind);
void ptxLeaveScope(PtxParser *p, intptr_t symbolCount);
PtxElement ptxParseElement(PtxParser *p);
PtxSymbol *ptxParseVariable(PtxParser *p, PtxElement element);
uint64_t ptxParseLiteral(PtxParser *p, PtxType type);

// Decode.c
PtxKernel *ptxDecodeKernel(PtxParser *p, const PtxSymbol *entry);

#endif
