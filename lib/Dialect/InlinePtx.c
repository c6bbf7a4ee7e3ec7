// InlinePtx.c: LLVM aborts on a bad constraint or operand, so all are checked.
#include "tilec/Dialect/InlinePtx.h"

#include "tilec/IR/Diagnostics.h"
#include "tilec/Support/Bits.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

int elementsPerRegister(MlirOperation op, MlirType tile) {
  int bits = elementBits(tile);
  return bits == 1 ? 1
                   : minInt(maxInt(32 / bits, 1), getIntAttr(op, "pack", 1));
}

static MlirType typeOfLetter(MlirContext context, char letter) {
  switch (letter) {
  case 'b':
    return intType(context, 1);
  case 'c':
  case 'h':
    return intType(context, 16);
  case 'r':
    return intType(context, 32);
  case 'l':
    return intType(context, 64);
  case 'f':
    return mlirF32TypeGet(context);
  case 'd':
    return mlirF64TypeGet(context);
  default:
    return (MlirType){0};
  }
}

static const char *skipSeparators(const char *at) {
  return at + strspn(at, ", \t\n");
}

// Reads the constraints of one tile's registers.
static bool readRegisters(MlirOperation op, MlirType tile, bool isOutput,
                          const char **text, MlirType *types, int *count) {
  int shared = elementsPerRegister(op, tile);
  for (int i = 0; i < getIntAttr(op, "pack", 1); i += shared) {
    const char *at = skipSeparators(*text);
    size_t marks = strspn(at, "=&");
    MlirType type = typeOfLetter(mlirOperationGetContext(op), at[marks]);
    if (*count == MaxPtxRegisters)
      return opError(op, "inline PTX has at most %d registers",
                     MaxPtxRegisters);
    if (!type.ptr || (*at == '=') != isOutput ||
        isalnum((unsigned char)at[marks + 1]))
      return opError(
          op,
          "$%d is an %s, so its constraint must be %sone of b, c, h, "
          "r, l, f and d, but got '%.*s'",
          *count, isOutput ? "output" : "input", isOutput ? "'=' and " : "",
          (int)strcspn(at, ","), at);
    int bits = shared * elementBits(tile);
    if (bits > elementBits(type))
      return opError(op, "$%d holds %d bits, but its constraint '%c' has %d",
                     *count, bits, at[marks], elementBits(type));
    types[(*count)++] = type;
    *text = at + marks + 1;
  }
  return true;
}

static bool checkText(MlirOperation op, int count) {
  const char *at = getStringAttr(op, "text");
  while ((at = strchr(at, '$'))) {
    if (*++at == '$') {
      at++;
      continue;
    }
    bool isBraced = *at == '{';
    char *end;
    unsigned long number = strtoul(at + isBraced, &end, 10);
    if (!isdigit((unsigned char)at[isBraced]) ||
        number >= (unsigned long)count || (isBraced && *end != '}'))
      return opError(op,
                     "this inline PTX has the operands $0 to $%d, but names "
                     "'$%.*s'",
                     count - 1, (int)strcspn(at, ",; \n"), at);
  }
  return true;
}

bool readPtxRegisters(MlirOperation op, MlirType types[MaxPtxRegisters]) {
  const char *at = getStringAttr(op, "constraints");
  int count = 0;
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    if (!readRegisters(op, typeOf(mlirOperationGetResult(op, i)), true, &at,
                       types, &count))
      return false;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (!readRegisters(op, typeOf(operandOf(op, i)), false, &at, types, &count))
      return false;
  // Text with effects is taken to touch all memory, so clobbers add nothing.
  while (*(at = skipSeparators(at)) == '~')
    at += strcspn(at, ",");
  if (*at)
    return opError(op,
                   "the types and `pack` make %d registers, so the constraints "
                   "from '%s' on are spare",
                   count, at);
  return checkText(op, count);
}

bool touchesMemory(MlirOperation op) {
  if (opKind(op) != OpVolatileAsm)
    return false;
  const char *text = getStringAttr(op, "text");
  return strchr(text, '[') || strstr(text, "fence") || strstr(text, "bar") ||
         strstr(text, "call");
}
