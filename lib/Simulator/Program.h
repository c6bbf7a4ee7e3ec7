// Program.h: PTX, decoded for execution.
#ifndef TILEC_SIMULATOR_PROGRAM_H
#define TILEC_SIMULATOR_PROGRAM_H

#include "Heap.h"
#include "tilec/Numeric/Float.h"
#include "tilec/Support/Text.h"

// clang-format off
typedef enum {
  PtxNone, PtxPred,
  PtxB8, PtxB16, PtxB32, PtxB64,
  PtxU8, PtxU16, PtxU32, PtxU64, PtxU16x2,
  PtxS8, PtxS16, PtxS32, PtxS64, PtxS16x2,
  PtxF16, PtxF16x2, PtxBf16, PtxBf16x2, PtxF32, PtxF64,
  PtxTf32, PtxE4m3, PtxE4m3x2, PtxE5m2, PtxE5m2x2,
  PtxTypeCount
} PtxType;

// Sets of types.
#define TYPE_BIT(type) (1u << (type))
#define TYPE_RANGE(first, last) (2 * TYPE_BIT(last) - TYPE_BIT(first))
enum {
  BitTypes = TYPE_RANGE(PtxB8, PtxB64),
  PackedIntegerTypes = TYPE_BIT(PtxU16x2) | TYPE_BIT(PtxS16x2),
  IntegerTypes = TYPE_RANGE(PtxB8, PtxS64) & ~TYPE_BIT(PtxU16x2),
  RealTypes = TYPE_RANGE(PtxF16, PtxF64),
  AnyType = TYPE_RANGE(PtxPred, PtxE5m2x2),
};

typedef enum {
  SpaceGeneric, SpaceGlobal, SpaceShared, SpaceCluster, SpaceLocal, SpaceParam,
  SpaceConst
} Space;

typedef enum {
  RoundNearest, RoundZero, RoundDown, RoundUp, RoundAway
} Rounding;

// The one word of a mnemonic that picks among an opcode's operations.
typedef enum {
  ModeNone,
  ModeEq, ModeNe, ModeLt, ModeLe, ModeGt, ModeGe,
  ModeEqu, ModeNeu, ModeLtu, ModeLeu, ModeGtu, ModeGeu, ModeNum, ModeNan,
  ModeLo, ModeLs, ModeHi, ModeHs, ModeWide,
  ModeAdd, ModeMin, ModeMax, ModeInc, ModeDec, ModeCas, ModeExch, ModePopc,
  ModeUp, ModeDown, ModeBfly, ModeIdx, ModeAll, ModeAny, ModeUni, ModeBallot,
  ModeFinite, ModeInfinite, ModeNumber, ModeNotANumber, ModeNormal,
  ModeSubnormal, ModeLeft, ModeRight,
  ModeF4e, ModeB4e, ModeRc8, ModeEcl, ModeEcr, ModeRc16,
} Mode;

typedef enum { LogicNone, LogicAnd, LogicOr, LogicXor } Logic;

enum {
  FlagFtz = 1 << 0, FlagSat = 1 << 1, FlagSatFinite = 1 << 2,
  FlagRelu = 1 << 3, FlagApprox = 1 << 4, FlagIntegral = 1 << 5,
  FlagCarry = 1 << 6, FlagNan = 1 << 7, FlagXorSign = 1 << 8,
  FlagClamp = 1 << 9, FlagShiftAmount = 1 << 10, FlagNonCoherent = 1 << 11,
  FlagRelaxed = 1 << 12, FlagAcquire = 1 << 13, FlagRelease = 1 << 14,
  FlagTranspose = 1 << 15, FlagRead = 1 << 16, FlagParity = 1 << 17,
  FlagExpect = 1 << 18, FlagNoIncrement = 1 << 19, FlagMulticast = 1 << 20,
  FlagCacheHint = 1 << 21, FlagAligned = 1 << 22, FlagTo = 1 << 23,
  FlagClusterScope = 1 << 24, // Or a narrower one.
};

// Registers that every kernel has. Those for x are followed by y and z.
enum {
  RegSink, RegCarry,
  RegTid, RegNtid = RegTid + 3, RegCtaid = RegNtid + 3,
  RegNctaid = RegCtaid + 3, RegClusterid = RegNctaid + 3,
  RegNclusterid = RegClusterid + 3, RegClusterCtaid = RegNclusterid + 3,
  RegClusterNctaid = RegClusterCtaid + 3, RegClusterRank = RegClusterNctaid + 3,
  RegClusterSize, RegLane, RegWarp, RegSm, RegSmCount, RegDynamicShared,
  RegLanesEq, RegLanesLt, RegLanesLe, RegLanesGt, RegLanesGe, RegClock,
  RegFirstDeclared
};
// clang-format on

enum {
  WarpSize = 32,
  // Shared addresses start here, as on the GPU, so that a null one faults.
  SharedBase = 1024,
  // Kernel parameters start here. Those of calls live below, in local memory.
  ParamBase = 1 << 24,
};

typedef struct {
  const char *name;
  uint8_t bits;  // Of one element.
  uint8_t count; // Of elements packed together.
  bool isSigned, isReal;
  FloatFormat format;
} PtxTypeInfo;

extern const PtxTypeInfo ptxTypes[PtxTypeCount];

static inline int ptxTypeBytes(PtxType type) {
  return ptxTypes[type].bits * ptxTypes[type].count / 8;
}

// A register for a whole warp. Bits above a value's type mean nothing.
typedef uint64_t Lanes[WarpSize];

// A register's index, or the complement of a constant's.
typedef int32_t Reg;

typedef enum {
  OperandValue,
  OperandVector, // {a, b, ...}
  OperandPair,   // a|b
  OperandAddress,
  OperandLabels,
} OperandKind;

typedef struct {
  Reg reg;        // The first of them.
  uint16_t count; // Of registers; 0 if the operand was left out.
  uint8_t kind;
  bool negated : 1; // Only while it is decoded.
  bool isPredicate : 1;
  bool narrow : 1; // It has fewer than 64 bits.
  union {
    int64_t offset;
    const Reg *regs;
    const int32_t **labels;
  };
} Operand;

static inline Reg operandReg(const Operand *operand, int index) {
  return index ? operand->regs[index] : operand->reg;
}

typedef struct Instruction Instruction;
typedef struct Warp Warp;
typedef void Handler(Warp *warp, const Instruction *in);

enum {
  NeedsSm90 = 1 << 0,
  NeedsWholeWarp = 1 << 1, // All 32 lanes run it together.
  NeedsLiveLanes = 1 << 2, // All lanes that have not exited do.
  NeedsMembers = 1 << 3,   // The lanes named by its last operand do.
  MeetsAnywhere = 1 << 4,  // Those lanes may be at another like instruction.
  CopiesRegisters = 1 << 5,
  IsWgmma = 1 << 6,
  RoundsOnHost = 1 << 7, // It runs under the host's matching rounding mode.
};

// One form of an instruction. A mnemonic is its name, then words and types.
typedef struct {
  const char *name;
  Handler *run;
  // A letter for each operand. Written: d a register, p that or a pair, D that
  // or a vector. Read: s a value, S that or a vector, a an address, l a label.
  // Those after a ? may be left out.
  const char *operands;
  uint8_t typeCount;
  uint32_t types;
  const char *words; // Those allowed, with spaces between.
  unsigned traits;
  // Returns what is wrong, or null. Handlers rely on what it has checked.
  const char *(*verify)(const Instruction *in);
} Opcode;

// Each of these ends with an entry that has no name.
extern const Opcode ptxIntegerOpcodes[], ptxRealOpcodes[], ptxConvertOpcodes[],
    ptxControlOpcodes[], ptxMemoryOpcodes[], ptxCollectiveOpcodes[],
    ptxBarrierOpcodes[], ptxMbarrierOpcodes[], ptxCopyOpcodes[],
    ptxTensorOpcodes[], ptxMatrixOpcodes[], ptxWgmmaOpcodes[];

typedef struct {
  const char *file; // Null without line information.
  int line, column, ptxLine;
  uint32_t placeNumber; // From 1; shared by what one place in the source made.
  const char *text;     // The instruction, up to a semicolon.
} Origin;

struct Instruction {
  Handler *run;
  const Opcode *opcode;
  Operand *operands; // At least MinOperands, the missing ones zeroed.
  const Origin *origin;
  Reg guard; // RegSink for none.
  uint32_t flags;
  uint16_t m, n, k;
  uint8_t types[4], spaces[2];
  uint8_t mode, logic, rounding;
  uint8_t width; // From .v4, .x4 or .4d; else 1.
  uint8_t operandCount, resultCount;
  bool guardNegated;
};

enum { MinOperands = 5, MaxOperands = 12 };

// Fills in what the mnemonic says. Returns false if no opcode has that form.
bool ptxDecodeMnemonic(const char *mnemonic, Instruction *in);
PtxType ptxTypeNamed(const char *name);

// What the decoder makes of calls: copies within local memory, and jumps.
extern const Opcode ptxCopyParamOpcode, ptxCallOpcode, ptxReturnOpcode,
    ptxExitOpcode;

// The driver's functions, by name. `operands` counts the arguments that are
// read.
extern const Opcode ptxSystemOpcodes[];

typedef struct {
  uint32_t offset, bytes;
} ParamSlot;

// An entry, with its own copy of every function that it calls.
typedef struct {
  const char *name;
  VEC(Instruction) code;
  VEC(ParamSlot) params;
  Lanes *constants;
  uint64_t constBase; // The module's.
  int registerCount;
  uint32_t paramBytes, localBytes, staticSharedBytes, dynamicSharedBase;
  // From directives; 0 if there was none.
  uint32_t requiredThreads[3], requiredCluster[3];
  uint32_t maxThreads, minBlocks, maxRegisters;
  // From cuFuncSetAttribute; -1 for the default limit.
  int maxDynamicShared;
  bool allowsLargeClusters;
} PtxKernel;

typedef struct {
  Arena arena;
  int capability;
  // .const addresses may have 32 bits, so they are offsets into one allocation.
  uint64_t constBase, constBytes;
  VEC(PtxKernel *) kernels;
  VEC(uint64_t) variables; // Their addresses in the heap.
} PtxModule;

// Returns null after appending the cause to `error`.
PtxModule *ptxLoad(const char *text, Heap *heap, Text *error);
void ptxUnload(PtxModule *module, Heap *heap);

#endif
