// Workarounds.c: keeps integer negation away from ptxas 13.0, which gets two
// forms of it wrong.
//
// It negates a 16-bit integer in 32 bits, and then takes the result to be
// sign-extended already. So -(-32768) widens and compares as +32768. That
// befalls neg, abs, and a sub from a register that ptxas finds to be 0. They
// are done in 32 bits here.
//
// It also merges max(max(a, -b), c) into one instruction of three operands, and
// drops the sign on the way. By unrolling a loop it finds negations that LLVM
// does not see, such as i - b. So where an operand may be a negation, a zero
// that ptxas cannot know is added to the result, which prevents the merge.
//
// This works on the text because LLVM's instruction selection makes negations
// of its own, as for a product with -4.
#include "Workarounds.h"

#include "tilec/Support/Arena.h"
#include "tilec/Support/Bits.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MaxLine = 128, MaxSources = 3 };

typedef struct {
  char name[16]; // With its type, as in "mul.lo.s32".
  char result[MaxLine], sources[MaxSources][MaxLine];
  int count; // Of the sources.
} Instruction;

// Of the 32-bit registers of a function, by their numbers.
typedef VEC(bool) Negations;

// False unless the line holds one instruction, with no predicate.
static bool readInstruction(const char *text, size_t length, Instruction *out) {
  char line[MaxLine] = "";
  if (!length || length >= MaxLine ||
      memchr(text, ';', length) != text + length - 1)
    return false;
  memcpy(line, text, length);
  out->count =
      sscanf(line, " %15[a-z0-9.] %[^,], %[^,;], %[^,;], %[^;]", out->name,
             out->result, out->sources[0], out->sources[1], out->sources[2]) -
      2;
  return out->count > 0;
}

static bool isNamed(const Instruction *instruction, const char *name) {
  return !strcmp(instruction->name, name);
}

// 0 for any operand but a 32-bit register, which LLVM numbers from 1.
static intptr_t registerNumber(const char *operand) {
  return strncmp(operand, "%r", 2) ? 0
                                   : maxInt(strtol(operand + 2, NULL, 10), 0);
}

static bool readsNegation(Negations negations, const Instruction *instruction) {
  for (int i = 0; i < instruction->count; i++) {
    intptr_t number = registerNumber(instruction->sources[i]);
    if (number < negations.count && negations.at[number])
      return true;
  }
  return false;
}

static void noteNegation(Arena *arena, Negations *negations,
                         const Instruction *instruction) {
  bool passesOn = isNamed(instruction, "mov.b32") ||
                  isNamed(instruction, "selp.b32") ||
                  isNamed(instruction, "add.s32");
  bool mayNegate =
      isNamed(instruction, "neg.s32") || isNamed(instruction, "sub.s32") ||
      isNamed(instruction, "mul.lo.s32") || isNamed(instruction, "mad.lo.s32");
  intptr_t number = registerNumber(instruction->result);
  if (!number ||
      !(mayNegate || (passesOn && readsNegation(*negations, instruction))))
    return;
  while (negations->count <= number)
    VEC_PUSH(arena, *negations, false);
  negations->at[number] = true;
}

static void appendUnknownZero(Text *code, const char *sum) {
  textFormat(code,
             " { .reg .b32 %%zero; mov.u32 %%zero, %%dynamic_smem_size; "
             "shr.u32 %%zero, %%zero, 31; add.s32 %s, %s, %%zero; }",
             sum, sum);
}

static void appendWidened(Text *code, const Instruction *instruction) {
  textFormat(code, "\t{ .reg .b32 %%wide<2>; ");
  for (int i = 0; i < instruction->count; i++)
    textFormat(code, "cvt.s32.s16 %%wide%d, %s; ", i, instruction->sources[i]);
  textFormat(code, "%.3s.s32 %%wide0, %%wide0%s;", instruction->name,
             instruction->count == 2 ? ", %wide1" : "");
  appendUnknownZero(code, "%wide0");
  textFormat(code, " cvt.u16.u32 %s, %%wide0; }", instruction->result);
}

static void appendLine(Arena *arena, Negations *negations, Text *code,
                       const char *line, size_t length) {
  Instruction instruction;
  if (!readInstruction(line, length, &instruction)) {
    // The end of a function.
    if (*line == '}')
      negations->count = 0;
    textAppend(code, line, length);
    return;
  }
  if (isNamed(&instruction, "neg.s16") || isNamed(&instruction, "abs.s16") ||
      isNamed(&instruction, "sub.s16")) {
    appendWidened(code, &instruction);
    return;
  }
  textAppend(code, line, length);
  // With a constant, which LLVM puts last, the sign is kept.
  if ((isNamed(&instruction, "max.s32") || isNamed(&instruction, "min.s32")) &&
      registerNumber(instruction.sources[1]) &&
      readsNegation(*negations, &instruction))
    appendUnknownZero(code, instruction.result);
  noteNegation(arena, negations, &instruction);
}

void appendSafePtx(Text *code, const char *ptx) {
  Arena arena = {0};
  Negations negations = {0};
  while (*ptx) {
    size_t length = strcspn(ptx, "\n");
    appendLine(&arena, &negations, code, ptx, length);
    ptx += length;
    if (*ptx)
      textAppend(code, ptx++, 1);
  }
  arenaFree(&arena);
}
