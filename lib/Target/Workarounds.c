// Workarounds.c: keeps 16-bit negation away from ptxas.
//
// ptxas 13.0 negates a 16-bit integer in 32 bits, and then takes the result to
// be sign-extended already. So -(-32768) widens and compares as +32768. That
// befalls neg, abs, and a sub from a register that ptxas finds to be 0.
//
//   neg.s16 %rs2, %rs1;   ->   { .reg .b32 %wide<2>;
//                                cvt.s32.s16 %wide0, %rs1;
//                                neg.s32 %wide0, %wide0;
//                                cvt.u16.u32 %rs2, %wide0; }
//
// This works on the text because LLVM's instruction selection makes negations
// of its own, as for a product with -4.
#include "Workarounds.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { MaxLine = 128 };

// False unless the line is one of those instructions, as LLVM prints it.
static bool widenInstruction(Text *code, const char *line) {
  char name[4], result[MaxLine], sources[2][MaxLine];
  int count = sscanf(line, " %3[a-z].s16 %[^,], %[^,;], %[^;]", name, result,
                     sources[0], sources[1]) -
              2;
  bool isUnary = count == 1 && (!strcmp(name, "neg") || !strcmp(name, "abs"));
  bool isBinary = count == 2 && !strcmp(name, "sub");
  if ((!isUnary && !isBinary) || strchr(line, ';') != strchr(line, '\0') - 1)
    return false;
  textFormat(code, "\t{ .reg .b32 %%wide<2>;");
  for (int i = 0; i < count; i++)
    textFormat(code, " cvt.s32.s16 %%wide%d, %s;", i, sources[i]);
  textFormat(code, " %s.s32 %%wide0, %%wide0%s; cvt.u16.u32 %s, %%wide0; }",
             name, isBinary ? ", %wide1" : "", result);
  return true;
}

void appendSafePtx(Text *code, const char *ptx) {
  while (*ptx) {
    size_t length = strcspn(ptx, "\n");
    char line[MaxLine] = "";
    if (length < MaxLine)
      memcpy(line, ptx, length);
    if (!strstr(line, ".s16") || !widenInstruction(code, line))
      textAppend(code, ptx, length);
    ptx += length;
    if (*ptx)
      textAppend(code, ptx++, 1);
  }
}
