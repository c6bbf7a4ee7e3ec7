// Module.c: the top level of a PTX module. Bodies are skipped at first, and
// decoded once every function, variable and file name is known.
#include "Parser.h"

#include "tilec/Support/Bits.h"

#include <stdlib.h>
#include <string.h>

enum { MaxVariableBytes = 1 << 30, MaxConstBytes = 1 << 16 };

typedef VEC(PtxSymbol *) Entries;

static PtxSymbol **bindingOf(const PtxSymbol *symbol) {
  return symbol->kind == PtxRegisterRange ? &symbol->name->range
                                          : &symbol->name->symbol;
}

PtxSymbol *ptxDeclare(PtxParser *p, PtxName *name, PtxSymbolKind kind) {
  PtxSymbol *symbol = ARENA_NEW(&p->scratch, PtxSymbol);
  *symbol = (PtxSymbol){kind, name};
  symbol->shadowed = *bindingOf(symbol);
  *bindingOf(symbol) = symbol;
  VEC_PUSH(&p->scratch, p->symbols, symbol);
  return symbol;
}

void ptxLeaveScope(PtxParser *p, intptr_t symbolCount) {
  while (p->symbols.count > symbolCount) {
    PtxSymbol *symbol = p->symbols.at[--p->symbols.count];
    *bindingOf(symbol) = symbol->shadowed;
  }
}

static uint64_t parseAlignment(PtxParser *p) {
  uint64_t align = ptxExpectInteger(p, 1 << 16);
  if (!isPowerOfTwo((int64_t)align))
    ptxFail(p, "an alignment must be a power of two");
  return align;
}

PtxElement ptxParseElement(PtxParser *p) {
  uint64_t align = ptxAcceptWord(p, ".align") ? parseAlignment(p) : 1;
  const char *word = ptxExpectName(p)->text;
  PtxType type = word[0] == '.' ? ptxTypeNamed(word + 1) : PtxNone;
  if (!type)
    ptxFail(p, "expected a type, but got '%s'", word);
  // What follows .ptr describes the memory pointed to.
  if (ptxAcceptWord(p, ".ptr")) {
    while (p->token->kind == PtxWord && p->token->name->text[0] == '.') {
      p->token++;
      ptxAccept(p, PtxInteger);
    }
  }
  int bytes = (int)maxInt(ptxTypeBytes(type), 1);
  return (PtxElement){type, maxInt((int64_t)align, bytes), bytes};
}

// NAME or NAME[N]...; an empty [] gives no bytes.
PtxSymbol *ptxParseVariable(PtxParser *p, PtxElement element) {
  PtxSymbol *symbol = ptxDeclare(p, ptxExpectName(p), PtxVariable);
  symbol->type = element.type;
  symbol->align = element.align;
  symbol->bytes = element.elementBytes;
  while (ptxAccept(p, '[')) {
    uint64_t limit = MaxVariableBytes / maxInt((int64_t)symbol->bytes, 1);
    symbol->bytes *= p->token->kind == ']' ? 0 : ptxExpectInteger(p, limit);
    ptxExpect(p, ']');
  }
  return symbol;
}

uint64_t ptxParseLiteral(PtxParser *p, PtxType type) {
  bool negative = ptxAccept(p, '-');
  int kind = p->token->kind;
  if (kind != PtxFloat32 && kind != PtxFloat64) {
    uint64_t value = ptxExpectInteger(p, UINT64_MAX);
    return negative ? -value : value;
  }
  FloatFormat written = kind == PtxFloat32 ? FormatF32 : FormatF64;
  FloatFormat wanted = type == PtxF32 || type == PtxB32 ? FormatF32
                       : type == PtxF64                 ? FormatF64
                                                        : written;
  uint64_t bits = p->token++->bits;
  if (!negative && wanted == written)
    return bits;
  double value = decodeFloat(written, bits);
  return encodeFloat(wanted, negative ? -value : value);
}

static uint64_t parseInitialValue(PtxParser *p, PtxType type) {
  if (p->token->kind != PtxWord)
    return ptxParseLiteral(p, type);
  bool wrapped = ptxAcceptWord(p, "generic") && ptxAccept(p, '(');
  const PtxName *name = ptxExpectName(p);
  if (!name->symbol || name->symbol->kind != PtxVariable ||
      name->symbol->address < MaxConstBytes)
    ptxFail(p, "'%s' is no global variable", name->text);
  if (wrapped)
    ptxExpect(p, ')');
  return name->symbol->address +
         (ptxAccept(p, '+') ? ptxParseLiteral(p, PtxU64) : 0);
}

static uint64_t allocateVariable(PtxParser *p, uint64_t bytes) {
  Allocation *allocation = heapAllocate(p->heap, bytes);
  if (!allocation)
    ptxFail(p, "no memory for a variable");
  allocation->isVariable = true;
  memset(allocation->host, 0, bytes);
  VEC_PUSH(&p->module->arena, p->module->variables, allocation->address);
  return allocation->address;
}

// Gives the variable its address, and returns its bytes.
static uint8_t *placeVariable(PtxParser *p, PtxSymbol *symbol, bool isConst) {
  PtxModule *module = p->module;
  if (!isConst) {
    symbol->address = allocateVariable(p, symbol->bytes);
    return heapBytes(p->heap, symbol->address, symbol->bytes);
  }
  if (!module->constBase)
    module->constBase = allocateVariable(p, MaxConstBytes);
  symbol->address =
      roundUp((int64_t)module->constBytes, (int64_t)symbol->align);
  module->constBytes = symbol->address + symbol->bytes;
  if (module->constBytes > MaxConstBytes)
    ptxFail(p, "constants take more than %d bytes", MaxConstBytes);
  return heapBytes(p->heap, module->constBase + symbol->address, symbol->bytes);
}

static void parseGlobal(PtxParser *p, bool isConst) {
  PtxElement element = ptxParseElement(p);
  PtxSymbol *symbol = ptxParseVariable(p, element);
  uint8_t *bytes = placeVariable(p, symbol, isConst);
  if (ptxAccept(p, '=')) {
    bool isList = ptxAccept(p, '{');
    uint64_t offset = 0;
    do {
      if (offset == symbol->bytes)
        ptxFail(p, "too many values for '%s'", symbol->name->text);
      uint64_t value = parseInitialValue(p, element.type);
      memcpy(bytes + offset, &value, element.elementBytes);
      offset += element.elementBytes;
    } while (isList && ptxAccept(p, ','));
    if (isList)
      ptxExpect(p, '}');
  }
  ptxExpect(p, ';');
}

static void parseShared(PtxParser *p, bool isExternal) {
  PtxSymbol *symbol = ptxParseVariable(p, ptxParseElement(p));
  symbol->kind = isExternal ? PtxDynamicShared : PtxSharedVariable;
  ptxExpect(p, ';');
}

static PtxSymbol *skipFunction(PtxParser *p) {
  const PtxToken *header = p->token;
  if (ptxAccept(p, '('))
    ptxSkipPast(p, ')');
  PtxName *name = ptxExpectName(p);
  PtxSymbol *symbol = name->symbol && name->symbol->kind == PtxFunction
                          ? name->symbol
                          : ptxDeclare(p, name, PtxFunction);
  while (!ptxAccept(p, '{')) {
    if (ptxAcceptWord(p, ".pragma"))
      ptxSkipPast(p, ';');
    else if (ptxAccept(p, ';'))
      return symbol;
    else if (p->token->kind == PtxEnd)
      ptxExpect(p, '{');
    else
      p->token++;
  }
  ptxSkipPast(p, '}');
  symbol->header = header;
  return symbol;
}

static void parseTarget(PtxParser *p) {
  const char *target = ptxExpectName(p)->text;
  long capability =
      strncmp(target, "sm_", 3) ? 0 : strtol(target + 3, NULL, 10);
  if (capability <= 0 || capability > INT16_MAX)
    ptxFail(p, "'%s' is not the name of a target", target);
  p->module->capability = (int)capability;
  ptxSkipLine(p);
}

// .file NUMBER ["FOLDER"] "PATH"
static void parseFile(PtxParser *p) {
  PtxFile file = {(int64_t)ptxExpectInteger(p, INT32_MAX)};
  for (; p->token->kind == PtxString; p->token++)
    file.path = arenaString(&p->module->arena, p->token->name->text,
                            p->token->name->length);
  VEC_PUSH(&p->scratch, p->files, file);
  ptxSkipLine(p);
}

static void parseDirective(PtxParser *p, Entries *entries) {
  bool isExternal = ptxAcceptWord(p, ".extern");
  if (ptxAcceptWord(p, ".visible") || ptxAcceptWord(p, ".weak") ||
      ptxAcceptWord(p, ".common"))
    return;
  if (ptxAcceptWord(p, ".version")) {
    ptxSkipLine(p);
  } else if (ptxAcceptWord(p, ".address_size")) {
    if (ptxExpectInteger(p, 64) != 64)
      ptxFail(p, "only 64-bit addresses are simulated");
  } else if (ptxAcceptWord(p, ".target")) {
    parseTarget(p);
  } else if (ptxAcceptWord(p, ".file")) {
    parseFile(p);
  } else if (ptxAcceptWord(p, ".section")) {
    ptxExpectName(p);
    ptxExpect(p, '{');
    ptxSkipPast(p, '}');
  } else if (ptxAcceptWord(p, ".pragma")) {
    ptxSkipPast(p, ';');
  } else if (ptxAcceptWord(p, ".global")) {
    parseGlobal(p, false);
  } else if (ptxAcceptWord(p, ".const")) {
    parseGlobal(p, true);
  } else if (ptxAcceptWord(p, ".shared")) {
    parseShared(p, isExternal);
  } else if (ptxAcceptWord(p, ".func")) {
    skipFunction(p);
  } else if (ptxAcceptWord(p, ".entry")) {
    VEC_PUSH(&p->scratch, *entries, skipFunction(p));
  } else {
    const char *word = ptxExpectName(p)->text;
    p->token--;
    ptxFail(p, "unknown directive '%s'", word);
  }
}

static bool parseModule(PtxParser *p, const char *text) {
  if (setjmp(p->onError))
    return false;
  PtxModule *module = p->module;
  ptxTokenize(p, arenaString(&module->arena, text, strlen(text)));
  Entries entries = {0};
  while (p->token->kind != PtxEnd)
    parseDirective(p, &entries);
  if (!module->capability)
    ptxFail(p, "the module has no .target");
  FOR_EACH (entry, entries)
    if ((*entry)->header)
      VEC_PUSH(&module->arena, module->kernels, ptxDecodeKernel(p, *entry));
  return true;
}

PtxModule *ptxLoad(const char *text, Heap *heap, Text *error) {
  Arena arena = {0};
  PtxModule *module = ARENA_NEW(&arena, PtxModule);
  module->arena = arena;
  PtxParser parser = {.module = module, .heap = heap, .error = error};
  bool parsed = parseModule(&parser, text);
  arenaFree(&parser.scratch);
  if (parsed)
    return module;
  ptxUnload(module, heap);
  return NULL;
}

void ptxUnload(PtxModule *module, Heap *heap) {
  FOR_EACH (address, module->variables)
    heapRelease(heapNearest(heap, *address));
  Arena arena = module->arena;
  arenaFree(&arena);
}
