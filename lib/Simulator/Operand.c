// Operand.c: the operands of an instruction. Literals and the addresses of
// variables become constant registers, so that handlers see registers alone.
#include "Decoder.h"

#include "tilec/Support/Bits.h"

#include <stdlib.h>
#include <string.h>

enum { MaxRegisters = 1 << 20, MaxVector = 256, MaxStaticShared = 48 * 1024 };

static const struct {
  const char *name;
  Reg reg;
  bool hasAxes;
} specialRegisters[] = {
    {"_", RegSink},
    {"%tid", RegTid, true},
    {"%ntid", RegNtid, true},
    {"%ctaid", RegCtaid, true},
    {"%nctaid", RegNctaid, true},
    {"%clusterid", RegClusterid, true},
    {"%nclusterid", RegNclusterid, true},
    {"%cluster_ctaid", RegClusterCtaid, true},
    {"%cluster_nctaid", RegClusterNctaid, true},
    {"%cluster_ctarank", RegClusterRank},
    {"%cluster_nctarank", RegClusterSize},
    {"%laneid", RegLane},
    {"%warpid", RegWarp},
    {"%smid", RegSm},
    {"%nsmid", RegSmCount},
    {"%dynamic_smem_size", RegDynamicShared},
    {"%lanemask_eq", RegLanesEq},
    {"%lanemask_lt", RegLanesLt},
    {"%lanemask_le", RegLanesLe},
    {"%lanemask_gt", RegLanesGt},
    {"%lanemask_ge", RegLanesGe},
    {"%clock", RegClock},
    {"%clock64", RegClock},
    {"%globaltimer", RegClock},
};

static Reg addConstant(PtxDecoder *d, uint64_t value) {
  VEC_PUSH(&d->p->scratch, d->constants, value);
  return (Reg)-d->constants.count;
}

static Reg ptxConstant(PtxDecoder *d, uint64_t value) {
  // Keys may not be null, so one rare value goes unshared.
  const void *key = (const void *)(uintptr_t)(value ^ 0x5bd1e9955bd1e995);
  if (!key)
    return addConstant(d, value);
  Reg reg = (Reg)(intptr_t)mapGet(&d->constantOfValue, key);
  if (!reg) {
    reg = addConstant(d, value);
    mapSet(&d->constantOfValue, key, (const void *)(intptr_t)reg);
  }
  return reg;
}

Reg ptxNewRegister(PtxDecoder *d) {
  if (d->kernel->registerCount == MaxRegisters)
    ptxFail(d->p, "the kernel uses more than %d registers", MaxRegisters);
  return d->kernel->registerCount++;
}

// Static shared memory is laid out in order of first use.
static uint64_t addressOfShared(PtxDecoder *d, const PtxSymbol *symbol) {
  uintptr_t address = (uintptr_t)mapGet(&d->addressOfShared, symbol);
  if (address)
    return address;
  address = roundUp(SharedBase + d->kernel->staticSharedBytes,
                    (int64_t)symbol->align);
  if (address + symbol->bytes > SharedBase + MaxStaticShared)
    ptxFail(d->p, "'%s' takes static shared memory past %d bytes",
            symbol->name->text, MaxStaticShared);
  d->kernel->staticSharedBytes = address + symbol->bytes - SharedBase;
  mapSet(&d->addressOfShared, symbol, (const void *)address);
  return address;
}

static Operand valueOperand(Reg reg, PtxType type) {
  return (Operand){reg, 1, OperandValue, .isPredicate = type == PtxPred,
                   .narrow = ptxTypes[type].bits < 64};
}

static Operand symbolOperand(PtxDecoder *d, PtxSymbol *symbol) {
  switch (symbol->kind) {
  case PtxRegister:
    if (!symbol->reg)
      symbol->reg = ptxNewRegister(d);
    return valueOperand(symbol->reg, symbol->type);
  case PtxVariable:
  case PtxLocalVariable:
    return valueOperand(ptxConstant(d, symbol->address), PtxB64);
  case PtxSharedVariable:
    return valueOperand(ptxConstant(d, addressOfShared(d, symbol)), PtxB64);
  case PtxDynamicShared:
    if (!d->dynamicShared)
      d->dynamicShared = addConstant(d, 0);
    d->dynamicAlign = maxInt((int64_t)d->dynamicAlign, (int64_t)symbol->align);
    return valueOperand(d->dynamicShared, PtxB64);
  default:
    ptxFail(d->p, "'%s' is no value", symbol->name->text);
  }
}

// Looks for %r12 among the registers of %r<N>.
static bool findInRange(PtxDecoder *d, const PtxName *name, Operand *operand) {
  size_t stem = name->length;
  while (stem && name->text[stem - 1] >= '0' && name->text[stem - 1] <= '9')
    stem--;
  const PtxSymbol *range = ptxIntern(d->p, name->text, stem)->range;
  unsigned long index = strtoul(name->text + stem, NULL, 10);
  while (range && index >= range->count)
    range = range->shadowed;
  if (!range || stem == name->length)
    return false;
  if (!range->regs[index])
    range->regs[index] = ptxNewRegister(d);
  *operand = valueOperand(range->regs[index], range->type);
  return true;
}

static bool findSpecial(const PtxName *name, Operand *operand) {
  for (intptr_t i = 0; i < COUNT_OF(specialRegisters); i++) {
    size_t length = strlen(specialRegisters[i].name);
    if (strncmp(name->text, specialRegisters[i].name, length) != 0)
      continue;
    const char *rest = name->text + length;
    bool isAxis =
        rest[0] == '.' && rest[1] >= 'x' && rest[1] <= 'z' && !rest[2];
    if (specialRegisters[i].hasAxes ? !isAxis : *rest != 0)
      continue;
    Reg reg = specialRegisters[i].reg + (isAxis ? rest[1] - 'x' : 0);
    *operand = valueOperand(reg, PtxB64);
    return true;
  }
  return false;
}

static Operand parseValue(PtxDecoder *d, PtxType literalType) {
  PtxParser *p = d->p;
  if (ptxAcceptWord(p, "WARP_SZ"))
    return valueOperand(ptxConstant(d, WarpSize), PtxB64);
  bool negated = ptxAccept(p, '!');
  Operand operand;
  if (p->token->kind != PtxWord) {
    operand =
        valueOperand(ptxConstant(d, ptxParseLiteral(p, literalType)), PtxB64);
  } else {
    const PtxName *name = ptxExpectName(p);
    if (name->symbol)
      operand = symbolOperand(d, name->symbol);
    else if (!findInRange(d, name, &operand) && !findSpecial(name, &operand))
      ptxFail(p, "unknown name '%s'", name->text);
  }
  operand.negated = negated;
  return operand;
}

Reg ptxParseRegister(PtxDecoder *d) { return parseValue(d, PtxNone).reg; }

static Operand listOperand(PtxDecoder *d, OperandKind kind, const Reg *regs,
                           int count) {
  Reg *kept = ARENA_ARRAY(&d->p->module->arena, Reg, count);
  memcpy(kept, regs, count * sizeof(Reg));
  return (Operand){regs[0], count, kind, .regs = kept};
}

static Operand parseVector(PtxDecoder *d, PtxType literalType) {
  Reg regs[MaxVector];
  int count = 0;
  do {
    if (count == MaxVector)
      ptxFail(d->p, "a vector has more than %d elements", MaxVector);
    regs[count++] = parseValue(d, literalType).reg;
  } while (ptxAccept(d->p, ','));
  ptxExpect(d->p, '}');
  return listOperand(d, OperandVector, regs, count);
}

// Stops before the ], since a tensor's coordinates may come first.
static Operand parseAddress(PtxDecoder *d) {
  ptxExpect(d->p, '[');
  Operand operand = parseValue(d, PtxU64);
  operand.kind = OperandAddress;
  uint64_t offset = 0;
  while (ptxAccept(d->p, '+') || d->p->token->kind == '-')
    offset += ptxParseLiteral(d->p, PtxS64);
  operand.offset = (int64_t)offset;
  return operand;
}

static Operand parseLabels(PtxDecoder *d) {
  const PtxName *name = ptxExpectName(d->p);
  const PtxSymbol *symbol = name->symbol;
  if (!symbol || (symbol->kind != PtxLabel && symbol->kind != PtxLabelList))
    ptxFail(d->p, "unknown label '%s'", name->text);
  return (Operand){RegSink, symbol->count, OperandLabels,
                   .labels = symbol->labels};
}

static Operand parseOperand(PtxDecoder *d, char letter, PtxType literalType) {
  if (letter == 'a')
    return parseAddress(d);
  if (letter == 'l')
    return parseLabels(d);
  if ((letter == 'D' || letter == 'S') && ptxAccept(d->p, '{'))
    return parseVector(d, literalType);
  Operand operand = parseValue(d, literalType);
  if (letter != 'p' || !ptxAccept(d->p, '|'))
    return operand;
  Reg pair[] = {operand.reg, parseValue(d, literalType).reg};
  return listOperand(d, OperandPair, pair, 2);
}

static void checkWritable(PtxDecoder *d, const Operand *operand) {
  for (int i = 0; i < operand->count; i++) {
    Reg reg = operandReg(operand, i);
    if (reg != RegSink && reg < RegFirstDeclared)
      ptxFail(d->p, "the result must go to a register");
  }
}

void ptxParseOperands(PtxDecoder *d, Instruction *in) {
  PtxParser *p = d->p;
  const Opcode *opcode = in->opcode;
  PtxType literalType =
      in->types[opcode->typeCount ? opcode->typeCount - 1 : 0];
  Operand operands[MaxOperands] = {0};
  const char *letter = opcode->operands;
  bool mayStop = false, inBrackets = false;
  for (; p->token->kind != ';'; letter++) {
    if (*letter == '?') {
      mayStop = true;
      letter++;
    }
    if (!*letter)
      ptxFail(p, "too many operands for '%s'", opcode->name);
    if (in->operandCount)
      ptxExpect(p, ',');
    Operand *operand = &operands[in->operandCount++];
    *operand = parseOperand(d, *letter, literalType);
    if (inBrackets)
      ptxExpect(p, ']');
    inBrackets = *letter == 'a' && !ptxAccept(p, ']');
    if (strchr("dpD", *letter)) {
      checkWritable(d, operand);
      in->resultCount++;
    }
  }
  if (inBrackets)
    ptxExpect(p, ']');
  if (*letter && *letter != '?' && !mayStop)
    ptxFail(p, "too few operands for '%s'", opcode->name);
  int64_t kept = maxInt(in->operandCount, MinOperands);
  in->operands = ARENA_ARRAY(&p->module->arena, Operand, kept);
  memcpy(in->operands, operands, kept * sizeof(Operand));
}
