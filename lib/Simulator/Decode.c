// Decode.c: the body of a kernel, followed by those of the functions it calls.
#include "Decoder.h"

#include "tilec/Support/Bits.h"

#include <fenv.h>
#include <string.h>

enum {
  MaxLocalBytes = 512 * 1024,
  MaxParamBytes = 32764,
  MaxNesting = 64,
  MaxDeclaredRegisters = 1 << 22,
};

static uint32_t allocateBytes(PtxDecoder *d, uint32_t *used, uint32_t limit,
                              const PtxSymbol *symbol) {
  uint64_t offset = roundUp(*used, (int64_t)symbol->align);
  if (offset + symbol->bytes > limit)
    ptxFail(d->p, "'%s' takes its state space past %u bytes",
            symbol->name->text, limit);
  *used = offset + symbol->bytes;
  return offset;
}

static PtxSymbol *parseLocal(PtxDecoder *d, PtxElement element) {
  PtxSymbol *symbol = ptxParseVariable(d->p, element);
  symbol->kind = PtxLocalVariable;
  symbol->address =
      allocateBytes(d, &d->kernel->localBytes, MaxLocalBytes, symbol);
  return symbol;
}

static void parseRegisters(PtxDecoder *d) {
  PtxParser *p = d->p;
  PtxType type = ptxParseElement(p).type;
  do {
    PtxName *name = ptxExpectName(p);
    bool isRange = ptxAccept(p, '<');
    PtxSymbol *symbol =
        ptxDeclare(p, name, isRange ? PtxRegisterRange : PtxRegister);
    symbol->type = type;
    if (isRange) {
      symbol->count = ptxExpectInteger(p, MaxDeclaredRegisters);
      symbol->regs = ARENA_ARRAY(&p->scratch, Reg, symbol->count);
      ptxExpect(p, '>');
    }
  } while (ptxAccept(p, ','));
}

// Line 0 marks code that the compiler made up; the line before says more.
static void parseLocation(PtxDecoder *d) {
  PtxParser *p = d->p;
  int64_t number = (int64_t)ptxExpectInteger(p, INT32_MAX);
  int line = (int)ptxExpectInteger(p, INT32_MAX);
  int column = (int)ptxExpectInteger(p, INT32_MAX);
  if (p->token->kind == ',')
    ptxSkipLine(p);
  FOR_EACH (file, p->files)
    if (line && file->number == number) {
      d->origin = (Origin){file->path, line, column};
      d->placeKey = (uint64_t)number << 48 ^ (uint64_t)line << 24 ^ column;
    }
}

// Branches may come before their labels, so a scope declares its own first.
static void declareLabels(PtxParser *p) {
  const PtxToken *start = p->token;
  while (p->token->kind != '}' && p->token->kind != PtxEnd) {
    if (ptxAccept(p, '{')) {
      ptxSkipPast(p, '}');
      continue;
    }
    const PtxToken *token = p->token++;
    if (token->kind != PtxWord || !ptxAccept(p, ':'))
      continue;
    PtxSymbol *label = ptxDeclare(p, token->name, PtxLabel);
    label->pc = ARENA_NEW(&p->module->arena, int32_t);
    label->labels = ARENA_NEW(&p->module->arena, const int32_t *);
    label->labels[0] = label->pc;
    label->count = 1;
  }
  p->token = start;
}

static void parseLabel(PtxDecoder *d) {
  PtxParser *p = d->p;
  const PtxName *name = ptxExpectName(p);
  PtxSymbol *label = name->symbol;
  if (!label || label->kind != PtxLabel)
    ptxFail(p, "'%s' is declared twice", name->text);
  ptxExpect(p, ':');
  *label->pc = (int32_t)d->kernel->code.count;
  if (!ptxAcceptWord(p, ".branchtargets"))
    return;
  VEC(const int32_t *) targets = {0};
  do {
    const PtxName *target = ptxExpectName(p);
    if (!target->symbol || target->symbol->kind != PtxLabel)
      ptxFail(p, "unknown label '%s'", target->text);
    if (targets.count == UINT16_MAX)
      ptxFail(p, "too many branch targets");
    VEC_PUSH(&p->module->arena, targets, target->symbol->pc);
  } while (ptxAccept(p, ','));
  ptxExpect(p, ';');
  label->kind = PtxLabelList;
  label->labels = targets.at;
  label->count = targets.count;
}

static const Origin *originHere(PtxDecoder *d) {
  Origin *origin = ARENA_NEW(&d->p->module->arena, Origin);
  *origin = d->origin;
  origin->ptxLine = d->p->token->line;
  origin->text = d->p->token->text;
  const void *key = origin->file ? (const void *)d->placeKey : NULL;
  const Origin *first = mapGet(&d->originAtPlace, key);
  origin->placeNumber = first ? first->placeNumber : d->kernel->code.count + 1;
  if (key && !first)
    mapSet(&d->originAtPlace, key, origin);
  return origin;
}

// Appends an instruction of the decoder's own, under the guard of `model`.
// Returns its operands, to be filled in.
static Operand *emit(PtxDecoder *d, const Instruction *model,
                     const Opcode *opcode) {
  Arena *arena = &d->p->module->arena;
  Instruction in = *model;
  in.opcode = opcode;
  in.run = opcode->run;
  in.operands = ARENA_ARRAY(arena, Operand, MinOperands);
  VEC_PUSH(arena, d->kernel->code, in);
  return in.operands;
}

static void emitReturn(PtxDecoder *d, const Instruction *model) {
  if (d->current)
    emit(d, model, &ptxReturnOpcode)[0].reg = d->current->returnAddress;
  else
    emit(d, model, &ptxExitOpcode);
}

static PtxSymbols parseFunctionParams(PtxDecoder *d) {
  PtxParser *p = d->p;
  PtxSymbols params = {0};
  if (!ptxAccept(p, '(') || ptxAccept(p, ')'))
    return params;
  do {
    if (!ptxAcceptWord(p, ".param"))
      ptxFail(p, "a function's parameters must be in .param");
    VEC_PUSH(&p->scratch, params, parseLocal(d, ptxParseElement(p)));
  } while (ptxAccept(p, ','));
  ptxExpect(p, ')');
  return params;
}

static const PtxCallee *calleeNamed(PtxDecoder *d, const PtxName *name) {
  PtxParser *p = d->p;
  const PtxSymbol *symbol = name->symbol;
  if (!symbol || symbol->kind != PtxFunction || !symbol->header)
    ptxFail(p, "call of '%s', which the module does not define", name->text);
  FOR_EACH (callee, d->callees)
    if ((*callee)->symbol == symbol)
      return *callee;

  const PtxToken *resume = p->token;
  intptr_t scope = p->symbols.count;
  PtxCallee *callee = ARENA_NEW(&p->scratch, PtxCallee);
  p->token = symbol->header;
  callee->symbol = symbol;
  callee->results = parseFunctionParams(d);
  ptxExpectName(p);
  callee->params = parseFunctionParams(d);
  ptxAcceptWord(p, ".noreturn");
  callee->body = p->token;
  callee->pc = ARENA_NEW(&p->module->arena, int32_t);
  callee->returnAddress = ptxNewRegister(d);
  VEC_PUSH(&p->scratch, d->callees, callee);
  ptxLeaveScope(p, scope);
  p->token = resume;
  return callee;
}

static PtxSymbols parseArguments(PtxParser *p) {
  PtxSymbols arguments = {0};
  if (!ptxAccept(p, '(') || ptxAccept(p, ')'))
    return arguments;
  do {
    const PtxName *name = ptxExpectName(p);
    if (!name->symbol || name->symbol->kind != PtxLocalVariable)
      ptxFail(p, "the argument '%s' must be in .param", name->text);
    VEC_PUSH(&p->scratch, arguments, name->symbol);
  } while (ptxAccept(p, ','));
  ptxExpect(p, ')');
  return arguments;
}

static void emitCopies(PtxDecoder *d, const Instruction *model, PtxSymbols to,
                       PtxSymbols from) {
  if (to.count != from.count)
    ptxFail(d->p, "the call does not match the function's parameters");
  for (intptr_t i = 0; i < to.count; i++) {
    Operand *operands = emit(d, model, &ptxCopyParamOpcode);
    operands[0].offset = (int64_t)to.at[i]->address;
    operands[1].offset = (int64_t)from.at[i]->address;
    operands[2].offset =
        minInt((int64_t)to.at[i]->bytes, (int64_t)from.at[i]->bytes);
  }
}

// False if the name is none of the driver's functions.
static bool parseSystemCall(PtxDecoder *d, const Instruction *model,
                            const PtxName *name) {
  const Opcode *opcode = ptxSystemOpcodes;
  while (opcode->name && strcmp(opcode->name, name->text) != 0)
    opcode++;
  if (!opcode->name)
    return false;
  PtxSymbols arguments = parseArguments(d->p);
  Operand *operands = emit(d, model, opcode);
  for (intptr_t i = 0; opcode->operands[i]; i++) {
    if (i == arguments.count || arguments.at[i]->bytes != sizeof(uint64_t))
      ptxFail(d->p, "the call does not match the function's parameters");
    operands[i].offset = (int64_t)arguments.at[i]->address;
  }
  return true;
}

// call [(RESULTS),] NAME [, (ARGUMENTS)]
static void parseCall(PtxDecoder *d, const Instruction *model) {
  PtxParser *p = d->p;
  PtxSymbols results = parseArguments(p);
  ptxAccept(p, ',');
  const PtxName *name = ptxExpectName(p);
  ptxAccept(p, ',');
  if (parseSystemCall(d, model, name))
    return;
  const PtxCallee *callee = calleeNamed(d, name);
  emitCopies(d, model, callee->params, parseArguments(p));
  Operand *operands = emit(d, model, &ptxCallOpcode);
  operands[0].reg = callee->returnAddress;
  operands[1].labels = ARENA_NEW(&p->module->arena, const int32_t *);
  operands[1].labels[0] = callee->pc;
  emitCopies(d, model, results, callee->results);
}

static void runRounded(Warp *warp, const Instruction *in) {
  fesetround(in->rounding == RoundZero ? FE_TOWARDZERO
             : in->rounding == RoundUp ? FE_UPWARD
                                       : FE_DOWNWARD);
  in->opcode->run(warp, in);
  fesetround(FE_TONEAREST);
}

static Instruction decodeMnemonic(PtxParser *p) {
  PtxName *name = ptxExpectName(p);
  if (name->decoded)
    return *name->decoded;
  Instruction *in = ARENA_NEW(&p->scratch, Instruction);
  p->token--;
  if (!ptxDecodeMnemonic(name->text, in))
    ptxFail(p, "the simulator does not know '%s'", name->text);
  bool usesClusters = in->spaces[0] == SpaceCluster;
  if ((in->opcode->traits & NeedsSm90 || usesClusters) &&
      p->module->capability < 90)
    ptxFail(p, "'%s' needs sm_90", name->text);
  for (int i = 0; i < in->opcode->typeCount; i++)
    if (ptxTypes[in->types[i]].isReal && ptxTypes[in->types[i]].bits == 8 &&
        p->module->capability < 89)
      ptxFail(p, "'%s' needs sm_89", name->text);
  p->token++;
  if (in->opcode->traits & RoundsOnHost && in->rounding != RoundNearest &&
      in->rounding != RoundAway)
    in->run = runRounded;
  name->decoded = in;
  return *in;
}

static void parseGuard(PtxDecoder *d, Instruction *in) {
  in->guardNegated = ptxAccept(d->p, '!');
  in->guard = ptxParseRegister(d);
}

// `!p` becomes an instruction of its own, so that no handler need look for it.
static void emitNegations(PtxDecoder *d, Instruction *in) {
  for (int i = in->resultCount; i < in->operandCount; i++) {
    Operand *source = &in->operands[i];
    if (!source->negated)
      continue;
    Instruction negation;
    ptxDecodeMnemonic("not.pred", &negation);
    negation.origin = in->origin;
    Operand *operands = emit(d, &negation, negation.opcode);
    operands[1].reg = source->reg;
    operands[0].reg = source->reg = ptxNewRegister(d);
  }
}

static void parseInstruction(PtxDecoder *d) {
  PtxParser *p = d->p;
  Instruction head = {.origin = originHere(d)};
  if (ptxAccept(p, '@'))
    parseGuard(d, &head);
  if (ptxAcceptWord(p, "ret") || ptxAcceptWord(p, "ret.uni")) {
    emitReturn(d, &head);
  } else if (ptxAcceptWord(p, "call") || ptxAcceptWord(p, "call.uni")) {
    parseCall(d, &head);
  } else {
    const PtxToken *mnemonic = p->token;
    Instruction in = decodeMnemonic(p);
    in.origin = head.origin;
    in.guard = head.guard;
    in.guardNegated = head.guardNegated;
    ptxParseOperands(d, &in);
    const char *problem = in.opcode->verify ? in.opcode->verify(&in) : NULL;
    if (problem)
      ptxFail(p, "'%s' %s", mnemonic->name->text, problem);
    emitNegations(d, &in);
    VEC_PUSH(&p->module->arena, d->kernel->code, in);
  }
  ptxExpect(p, ';');
}

static void parseDirective(PtxDecoder *d) {
  PtxParser *p = d->p;
  if (ptxAcceptWord(p, ".loc")) {
    parseLocation(d);
    return;
  }
  if (ptxAcceptWord(p, ".reg"))
    parseRegisters(d);
  else if (ptxAcceptWord(p, ".local") || ptxAcceptWord(p, ".param"))
    parseLocal(d, ptxParseElement(p));
  else if (ptxAcceptWord(p, ".shared"))
    ptxParseVariable(p, ptxParseElement(p))->kind = PtxSharedVariable;
  else if (ptxAcceptWord(p, ".pragma"))
    ptxAccept(p, PtxString);
  else
    ptxFail(p, "unknown directive '%s'", p->token->name->text);
  ptxExpect(p, ';');
}

static void parseScope(PtxDecoder *d, int depth) {
  PtxParser *p = d->p;
  if (depth == MaxNesting)
    ptxFail(p, "scopes nest more than %d deep", MaxNesting);
  intptr_t scope = p->symbols.count;
  ptxExpect(p, '{');
  declareLabels(p);
  while (!ptxAccept(p, '}')) {
    bool isWord = p->token->kind == PtxWord;
    if (p->token->kind == '{')
      parseScope(d, depth + 1);
    else if (isWord && p->token[1].kind == ':')
      parseLabel(d);
    else if (isWord && p->token->name->text[0] == '.')
      parseDirective(d);
    else if (!ptxAccept(p, ';'))
      parseInstruction(d);
  }
  ptxLeaveScope(p, scope);
}

static void parseBody(PtxDecoder *d) {
  parseScope(d, 0);
  d->p->token--;
  emitReturn(d, &(Instruction){.origin = originHere(d)});
}

static void redeclare(PtxParser *p, PtxSymbols symbols) {
  FOR_EACH (symbol, symbols) {
    PtxSymbol *again = ptxDeclare(p, (*symbol)->name, PtxLocalVariable);
    again->address = (*symbol)->address;
    again->bytes = (*symbol)->bytes;
  }
}

static void parseCallee(PtxDecoder *d, const PtxCallee *callee) {
  intptr_t scope = d->p->symbols.count;
  redeclare(d->p, callee->results);
  redeclare(d->p, callee->params);
  *callee->pc = (int32_t)d->kernel->code.count;
  d->current = callee;
  d->origin = (Origin){0};
  d->p->token = callee->body;
  parseBody(d);
  ptxLeaveScope(d->p, scope);
}

static void parseKernelParams(PtxDecoder *d) {
  PtxParser *p = d->p;
  PtxKernel *kernel = d->kernel;
  if (!ptxAccept(p, '(') || ptxAccept(p, ')'))
    return;
  do {
    if (!ptxAcceptWord(p, ".param"))
      ptxFail(p, "a kernel's parameters must be in .param");
    PtxSymbol *symbol = ptxParseVariable(p, ptxParseElement(p));
    uint32_t offset =
        allocateBytes(d, &kernel->paramBytes, MaxParamBytes, symbol);
    symbol->address = ParamBase + offset;
    VEC_PUSH(&p->module->arena, kernel->params,
             (ParamSlot){offset, symbol->bytes});
  } while (ptxAccept(p, ','));
  ptxExpect(p, ')');
}

static uint32_t parseSizes(PtxParser *p, uint32_t sizes[3]) {
  for (int i = 0; i < 3; i++)
    sizes[i] = !i || ptxAccept(p, ',') ? ptxExpectInteger(p, 1024) : 1;
  return sizes[0] * sizes[1] * sizes[2];
}

static void parseTuning(PtxParser *p, PtxKernel *kernel) {
  while (p->token->kind != '{') {
    if (ptxAcceptWord(p, ".reqntid"))
      kernel->maxThreads = parseSizes(p, kernel->requiredThreads);
    else if (ptxAcceptWord(p, ".maxntid"))
      kernel->maxThreads = parseSizes(p, (uint32_t[3]){0});
    else if (ptxAcceptWord(p, ".reqnctapercluster"))
      parseSizes(p, kernel->requiredCluster);
    else if (ptxAcceptWord(p, ".minnctapersm"))
      kernel->minBlocks = ptxExpectInteger(p, 1024);
    else if (ptxAcceptWord(p, ".maxnreg"))
      kernel->maxRegisters = ptxExpectInteger(p, 256);
    else if (ptxAcceptWord(p, ".maxclusterrank"))
      ptxExpectInteger(p, 1024);
    else if (ptxAcceptWord(p, ".pragma"))
      ptxSkipPast(p, ';');
    else if (!ptxAcceptWord(p, ".explicitcluster"))
      ptxFail(p, "unknown directive '%s'", ptxExpectName(p)->text);
  }
}

static void finishConstants(PtxDecoder *d) {
  PtxKernel *kernel = d->kernel;
  kernel->dynamicSharedBase =
      roundUp(SharedBase + kernel->staticSharedBytes, (int64_t)d->dynamicAlign);
  kernel->constants =
      ARENA_ARRAY(&d->p->module->arena, Lanes, d->constants.count);
  for (intptr_t i = 0; i < d->constants.count; i++)
    for (int lane = 0; lane < WarpSize; lane++)
      kernel->constants[i][lane] = i == ~d->dynamicShared
                                       ? kernel->dynamicSharedBase
                                       : d->constants.at[i];
}

PtxKernel *ptxDecodeKernel(PtxParser *p, const PtxSymbol *entry) {
  PtxKernel *kernel = ARENA_NEW(&p->module->arena, PtxKernel);
  PtxDecoder d = {p,
                  kernel,
                  .constantOfValue = {&p->scratch},
                  .addressOfShared = {&p->scratch},
                  .dynamicAlign = 16,
                  .originAtPlace = {&p->scratch}};
  p->token = entry->header;
  const PtxName *name = ptxExpectName(p);
  kernel->name = arenaString(&p->module->arena, name->text, name->length);
  kernel->registerCount = RegFirstDeclared;
  kernel->maxDynamicShared = -1;
  kernel->constBase = p->module->constBase;

  intptr_t scope = p->symbols.count;
  parseKernelParams(&d);
  parseTuning(p, kernel);
  parseBody(&d);
  ptxLeaveScope(p, scope);
  for (intptr_t i = 0; i < d.callees.count; i++)
    parseCallee(&d, d.callees.at[i]);
  finishConstants(&d);
  return kernel;
}
