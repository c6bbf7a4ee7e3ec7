// Mnemonic.c: from "ld.global.nc.v4.b32" to an opcode and its settings.
#include "Program.h"

#include <stdlib.h>
#include <string.h>

const PtxTypeInfo ptxTypes[PtxTypeCount] = {
    [PtxNone] = {"", 64, 1},
    [PtxPred] = {"pred", 1, 1},
    [PtxB8] = {"b8", 8, 1},
    [PtxB16] = {"b16", 16, 1},
    [PtxB32] = {"b32", 32, 1},
    [PtxB64] = {"b64", 64, 1},
    [PtxU8] = {"u8", 8, 1},
    [PtxU16] = {"u16", 16, 1},
    [PtxU32] = {"u32", 32, 1},
    [PtxU64] = {"u64", 64, 1},
    [PtxU16x2] = {"u16x2", 16, 2},
    [PtxS8] = {"s8", 8, 1, true},
    [PtxS16] = {"s16", 16, 1, true},
    [PtxS32] = {"s32", 32, 1, true},
    [PtxS64] = {"s64", 64, 1, true},
    [PtxS16x2] = {"s16x2", 16, 2, true},
    [PtxF16] = {"f16", 16, 1, false, true, FormatF16},
    [PtxF16x2] = {"f16x2", 16, 2, false, true, FormatF16},
    [PtxBf16] = {"bf16", 16, 1, false, true, FormatBf16},
    [PtxBf16x2] = {"bf16x2", 16, 2, false, true, FormatBf16},
    [PtxF32] = {"f32", 32, 1, false, true, FormatF32},
    [PtxF64] = {"f64", 64, 1, false, true, FormatF64},
    [PtxTf32] = {"tf32", 32, 1, false, true, FormatF32},
    [PtxE4m3] = {"e4m3", 8, 1, false, true, FormatE4m3},
    [PtxE4m3x2] = {"e4m3x2", 8, 2, false, true, FormatE4m3},
    [PtxE5m2] = {"e5m2", 8, 1, false, true, FormatE5m2},
    [PtxE5m2x2] = {"e5m2x2", 8, 2, false, true, FormatE5m2},
};

typedef enum {
  SetsFlags,
  SetsMode,
  SetsLogic,
  SetsRounding,
  SetsIntegralRounding,
  SetsSpace,
  SetsWidth
} Effect;

// A word that an opcode allows and this table lacks is a hint, with no effect.
static const struct {
  const char *word;
  Effect effect;
  uint32_t value;
} meanings[] = {
    // clang-format off
    {"ftz", SetsFlags, FlagFtz}, {"sat", SetsFlags, FlagSat},
    {"satfinite", SetsFlags, FlagSatFinite}, {"relu", SetsFlags, FlagRelu},
    {"approx", SetsFlags, FlagApprox}, {"cc", SetsFlags, FlagCarry},
    {"NaN", SetsFlags, FlagNan}, {"xorsign", SetsFlags, FlagXorSign},
    {"clamp", SetsFlags, FlagClamp}, {"shiftamt", SetsFlags, FlagShiftAmount},
    {"nc", SetsFlags, FlagNonCoherent}, {"volatile", SetsFlags, FlagRelaxed},
    {"relaxed", SetsFlags, FlagRelaxed}, {"acquire", SetsFlags, FlagAcquire},
    {"release", SetsFlags, FlagRelease},
    {"acq_rel", SetsFlags, FlagAcquire | FlagRelease},
    {"cta", SetsFlags, FlagClusterScope},
    {"cluster", SetsFlags, FlagClusterScope},
    {"trans", SetsFlags, FlagTranspose}, {"read", SetsFlags, FlagRead},
    {"parity", SetsFlags, FlagParity}, {"expect_tx", SetsFlags, FlagExpect},
    {"noinc", SetsFlags, FlagNoIncrement},
    {"multicast::cluster", SetsFlags, FlagMulticast},
    {"L2::cache_hint", SetsFlags, FlagCacheHint},
    {"aligned", SetsFlags, FlagAligned}, {"to", SetsFlags, FlagTo},

    {"eq", SetsMode, ModeEq}, {"ne", SetsMode, ModeNe},
    {"lt", SetsMode, ModeLt}, {"le", SetsMode, ModeLe},
    {"gt", SetsMode, ModeGt}, {"ge", SetsMode, ModeGe},
    {"equ", SetsMode, ModeEqu}, {"neu", SetsMode, ModeNeu},
    {"ltu", SetsMode, ModeLtu}, {"leu", SetsMode, ModeLeu},
    {"gtu", SetsMode, ModeGtu}, {"geu", SetsMode, ModeGeu},
    {"num", SetsMode, ModeNum}, {"nan", SetsMode, ModeNan},
    {"lo", SetsMode, ModeLo}, {"ls", SetsMode, ModeLs},
    {"hi", SetsMode, ModeHi}, {"hs", SetsMode, ModeHs},
    {"wide", SetsMode, ModeWide}, {"add", SetsMode, ModeAdd},
    {"min", SetsMode, ModeMin}, {"max", SetsMode, ModeMax},
    {"inc", SetsMode, ModeInc}, {"dec", SetsMode, ModeDec},
    {"cas", SetsMode, ModeCas}, {"exch", SetsMode, ModeExch},
    {"popc", SetsMode, ModePopc}, {"up", SetsMode, ModeUp},
    {"down", SetsMode, ModeDown}, {"bfly", SetsMode, ModeBfly},
    {"idx", SetsMode, ModeIdx}, {"all", SetsMode, ModeAll},
    {"any", SetsMode, ModeAny}, {"uni", SetsMode, ModeUni},
    {"ballot", SetsMode, ModeBallot}, {"finite", SetsMode, ModeFinite},
    {"infinite", SetsMode, ModeInfinite}, {"number", SetsMode, ModeNumber},
    {"notanumber", SetsMode, ModeNotANumber}, {"normal", SetsMode, ModeNormal},
    {"subnormal", SetsMode, ModeSubnormal}, {"l", SetsMode, ModeLeft},
    {"r", SetsMode, ModeRight}, {"f4e", SetsMode, ModeF4e},
    {"b4e", SetsMode, ModeB4e}, {"rc8", SetsMode, ModeRc8},
    {"ecl", SetsMode, ModeEcl}, {"ecr", SetsMode, ModeEcr},
    {"rc16", SetsMode, ModeRc16},

    {"and", SetsLogic, LogicAnd}, {"or", SetsLogic, LogicOr},
    {"xor", SetsLogic, LogicXor},

    {"rz", SetsRounding, RoundZero}, {"rm", SetsRounding, RoundDown},
    {"rp", SetsRounding, RoundUp}, {"rna", SetsRounding, RoundAway},
    {"rni", SetsIntegralRounding, RoundNearest},
    {"rzi", SetsIntegralRounding, RoundZero},
    {"rmi", SetsIntegralRounding, RoundDown},
    {"rpi", SetsIntegralRounding, RoundUp},

    {"global", SetsSpace, SpaceGlobal}, {"const", SetsSpace, SpaceConst},
    {"shared", SetsSpace, SpaceShared}, {"shared::cta", SetsSpace, SpaceShared},
    {"shared::cluster", SetsSpace, SpaceCluster},
    {"local", SetsSpace, SpaceLocal}, {"param", SetsSpace, SpaceParam},
    {"param::entry", SetsSpace, SpaceParam},
    {"param::func", SetsSpace, SpaceParam},

    {"v2", SetsWidth, 2}, {"v4", SetsWidth, 4}, {"v8", SetsWidth, 8},
    {"x2", SetsWidth, 2}, {"x4", SetsWidth, 4}, {"2d", SetsWidth, 2},
    {"3d", SetsWidth, 3}, {"4d", SetsWidth, 4}, {"5d", SetsWidth, 5},
    // clang-format on
};

PtxType ptxTypeNamed(const char *name) {
  for (PtxType type = PtxPred; type < PtxTypeCount; type++)
    if (!strcmp(name, ptxTypes[type].name))
      return type;
  return PtxNone;
}

static bool isListed(const char *list, const char *word) {
  size_t length = strlen(word);
  for (const char *at = list; at && (at = strstr(at, word)); at++)
    if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' '))
      return true;
  return false;
}

static void applyWord(const char *word, Instruction *in) {
  for (intptr_t i = 0; i < COUNT_OF(meanings); i++) {
    if (strcmp(word, meanings[i].word) != 0)
      continue;
    uint32_t value = meanings[i].value;
    switch (meanings[i].effect) {
    case SetsFlags:
      in->flags |= value;
      return;
    case SetsMode:
      in->mode = value;
      return;
    case SetsLogic:
      in->logic = value;
      return;
    case SetsIntegralRounding:
      in->flags |= FlagIntegral;
      in->rounding = value;
      return;
    case SetsRounding:
      in->rounding = value;
      return;
    case SetsSpace:
      in->spaces[in->spaces[0] != SpaceGeneric] = value;
      return;
    case SetsWidth:
      in->width = value;
      return;
    }
  }
}

// Reads a word such as m64n128k16.
static bool applyShape(const char *word, Instruction *in) {
  uint16_t *sizes[] = {&in->m, &in->n, &in->k};
  for (int i = 0; i < 3; i++) {
    if (*word != "mnk"[i])
      return false;
    char *end;
    unsigned long size = strtoul(word + 1, &end, 10);
    if (!size || size > 256)
      return false;
    *sizes[i] = size;
    word = end;
  }
  return !*word;
}

static bool matchOpcode(const Opcode *opcode, const char *mnemonic,
                        Instruction *in) {
  size_t nameLength = strlen(opcode->name);
  if (strncmp(mnemonic, opcode->name, nameLength) != 0)
    return false;
  *in = (Instruction){.run = opcode->run, .opcode = opcode, .width = 1};
  int typeCount = 0;
  const char *at = mnemonic + nameLength;
  while (*at == '.') {
    char word[40] = {0};
    size_t length = strcspn(++at, ".");
    if (!length || length >= sizeof(word))
      return false;
    memcpy(word, at, length);
    at += length;
    PtxType type = ptxTypeNamed(word);
    if (isListed(opcode->words, word))
      applyWord(word, in);
    else if (opcode->types & TYPE_BIT(type) && typeCount < opcode->typeCount)
      in->types[typeCount++] = type;
    else if (!isListed(opcode->words, "<shape>") || !applyShape(word, in))
      return false;
  }
  return !*at && typeCount == opcode->typeCount;
}

bool ptxDecodeMnemonic(const char *mnemonic, Instruction *in) {
  static const Opcode *const tables[] = {
      ptxIntegerOpcodes, ptxRealOpcodes,     ptxConvertOpcodes,
      ptxControlOpcodes, ptxMemoryOpcodes,   ptxCollectiveOpcodes,
      ptxBarrierOpcodes, ptxMbarrierOpcodes, ptxCopyOpcodes,
      ptxTensorOpcodes,  ptxMatrixOpcodes,   ptxWgmmaOpcodes};
  for (intptr_t i = 0; i < COUNT_OF(tables); i++)
    for (const Opcode *opcode = tables[i]; opcode->name; opcode++)
      if (matchOpcode(opcode, mnemonic, in))
        return true;
  return false;
}
