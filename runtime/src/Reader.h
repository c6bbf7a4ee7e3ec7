// Reader.h: the words, numbers, names and expressions of a launch description.
//
// A function that meets an error sets the message and jumps to `failed`. All
// memory is the region's, so nothing needs unwinding.
#ifndef TILEC_RUNTIME_READER_H
#define TILEC_RUNTIME_READER_H

#include "Description.h"

#include <setjmp.h>
#include <string.h>

typedef enum {
  SYMBOL_INTEGER,
  SYMBOL_FLOAT,   // Only `arg scalar` may name it.
  SYMBOL_MEMORY,  // A view or a pointer.
  SYMBOL_SCRATCH, // Only a launch's arguments may name it.
} SymbolKind;

typedef struct {
  const char *name;
  SymbolKind kind;
  int slot;
  const Param *param;
} Symbol;

typedef struct {
  Region *region;
  jmp_buf failed; // Receives the status.
  const char *text, *at;
  int version, nesting;
  bool scratchIsKnown;
  int slotCount, symbolCount;
  Symbol symbols[MAX_SLOTS];
} Reader;

MESSAGE_FORMAT(2)
_Noreturn void reject(Reader *r, const char *format, ...) PRIVATE(reject);
void *readerAlloc(Reader *r, size_t bytes) PRIVATE(readerAlloc);
#define NEW(r, Type) ((Type *)readerAlloc(r, sizeof(Type)))

static inline void *copyOf(Reader *r, const void *data, size_t bytes) {
  return memcpy(readerAlloc(r, bytes), data, bytes);
}

// Links `item` at `*tail`, the end of a list.
#define APPEND(tail, item)                                                     \
  do {                                                                         \
    *(tail) = (item);                                                          \
    (tail) = &(*(tail))->next;                                                 \
  } while (0)

// Copies the text from `start` to the cursor, without the blanks around it.
const char *textSince(Reader *r, const char *start) PRIVATE(textSince);

// Takes a word or a sign if it comes next on this line.
bool take(Reader *r, const char *token) PRIVATE(take);
void expect(Reader *r, const char *token) PRIVATE(expect);

// Ends a line, and moves to the first word of the next that has one.
void endLine(Reader *r) PRIVATE(endLine);

// The length of the identifier at `text`; 0 if there is none.
size_t identifierLength(const char *text) PRIVATE(identifierLength);
const char *readIdentifier(Reader *r) PRIVATE(readIdentifier);
const char *readDollarName(Reader *r) PRIVATE(readDollarName);
// Anything up to a blank.
const char *readWord(Reader *r) PRIVATE(readWord);
uint64_t readNumber(Reader *r, uint64_t least, uint64_t most)
    PRIVATE(readNumber);

// Gives the name `slots` new slots.
Symbol *declare(Reader *r, const char *name, SymbolKind kind, int slots)
    PRIVATE(declare);
const Symbol *lookUp(const Reader *r, const char *name) PRIVATE(lookUp);

const Expression *slotExpression(Reader *r, int slot) PRIVATE(slotExpression);
const Expression *readExpression(Reader *r) PRIVATE(readExpression);
Formula readFormula(Reader *r) PRIVATE(readFormula);

// ReadInterface.c
TilecType readType(Reader *r) PRIVATE(readType);
TilecAccess readAccess(Reader *r) PRIVATE(readAccess);
double readFloat(Reader *r) PRIVATE(readFloat);
void readInterface(Reader *r, Kernel *kernel) PRIVATE(readInterface);

// Description.c
// The kernel whose name comes next.
Kernel *findDescribed(Reader *r, const Description *description)
    PRIVATE(findDescribed);

#endif
