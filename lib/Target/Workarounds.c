// Workarounds.c: keeps integer negation away from ptxas 13.0, which gets two
// forms of it wrong.
//
// It negates a 16-bit integer in 32 bits, and then takes the result to be
// sign-extended already. So -(-32768) widens and compares as +32768. That
// befalls neg, abs, and a sub from a register that ptxas finds to be 0. They
// are done in 32 bits here.
//
// It also merges max(max(-a, -b), c) into one instruction of three operands,
// and drops a sign on the way. So a negation becomes a subtraction from a zero
// that ptxas cannot know, which costs no more instructions.
//
// This works on the text because LLVM's instruction selection makes negations
// of its own, as for a product with -4.
#include "Workarounds.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { MaxLine = 128 };

static void appendNegation(Text *code, const char *result, const char *source) {
  textFormat(code,
             "{ .reg .b32 %%zero; mov.u32 %%zero, %%dynamic_smem_size; "
             "shr.u32 %%zero, %%zero, 31; sub.s32 %s, %%zero, %s; }",
             result, source);
}

// False unless the line is one of those instructions, as LLVM prints it.
static bool replaceInstruction(Text *code, const char *line) {
  char name[4], bits[3], result[MaxLine], sources[2][MaxLine];
  int count = sscanf(line, " %3[a-z].s%2[0-9] %[^,], %[^,;], %[^;]", name, bits,
                     result, sources[0], sources[1]) -
              3;
  if (count < 1 || strchr(line, ';') != strchr(line, '\0') - 1)
    return false;
  bool negates = count == 1 && !strcmp(name, "neg");
  bool subtracts = count == 2 && !strcmp(name, "sub");
  if (negates && !strcmp(bits, "32")) {
    textFormat(code, "\t");
    appendNegation(code, result, sources[0]);
    return true;
  }
  if (strcmp(bits, "16") != 0 ||
      !(negates || subtracts || !strcmp(name, "abs")))
    return false;
  textFormat(code, "\t{ .reg .b32 %%wide<2>; ");
  for (int i = 0; i < count; i++)
    textFormat(code, "cvt.s32.s16 %%wide%d, %s; ", i, sources[i]);
  if (negates)
    appendNegation(code, "%wide0", "%wide0");
  else
    textFormat(code, "%s.s32 %%wide0, %%wide0%s;", name,
               subtracts ? ", %wide1" : "");
  textFormat(code, " cvt.u16.u32 %s, %%wide0; }", result);
  return true;
}

void appendSafePtx(Text *code, const char *ptx) {
  while (*ptx) {
    size_t length = strcspn(ptx, "\n");
    char line[MaxLine] = "";
    if (length < MaxLine)
      memcpy(line, ptx, length);
    if (!(strstr(line, ".s16") || strstr(line, "neg.s32")) ||
        !replaceInstruction(code, line))
      textAppend(code, ptx, length);
    ptx += length;
    if (*ptx)
      textAppend(code, ptx++, 1);
  }
}
