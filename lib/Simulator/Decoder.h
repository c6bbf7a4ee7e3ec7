// Decoder.h: the state of decoding one kernel and the functions it calls.
#ifndef TILEC_SIMULATOR_DECODER_H
#define TILEC_SIMULATOR_DECODER_H

#include "Parser.h"

typedef VEC(PtxSymbol *) PtxSymbols;

// A function has one frame in each thread, so it cannot call itself.
typedef struct {
  const PtxSymbol *symbol;
  PtxSymbols results, params;
  const PtxToken *body;
  int32_t *pc;
  Reg returnAddress;
} PtxCallee;

typedef struct {
  PtxParser *p;
  PtxKernel *kernel;
  VEC(uint64_t) constants;
  Map constantOfValue, addressOfShared;
  Reg dynamicShared; // A constant that is known only at the end.
  uint64_t dynamicAlign;
  VEC(PtxCallee *) callees;
  const PtxCallee *current; // Null in the kernel's own body.
  Origin origin;
  uint64_t placeKey; // Of the origin's file, line and column.
  Map originAtPlace;
} PtxDecoder;

// Operand.c
Reg ptxNewRegister(PtxDecoder *d);
Reg ptxParseRegister(PtxDecoder *d);
void ptxParseOperands(PtxDecoder *d, Instruction *in);

#endif
