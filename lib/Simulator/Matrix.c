// Matrix.c: ldmatrix, stmatrix and mma.sync, and the arithmetic that wgmma
// shares. Lane 4g + q holds parts of rows g and g + 8, around column 2q of
// every eight.
#include "Real.h"

#include "tilec/Support/Bits.h"

enum { Rows = 16, MatrixRows = 8, RowBytes = 16 };

// Lane 8j + r gives the address of row r of matrix j.
static void locateRows(Warp *warp, const Instruction *in,
                       const Operand *address, Place *rows) {
  uint32_t addresses[WarpSize];
  LaneMask lanes = ALL_LANES >> (WarpSize - MatrixRows * in->width);
  FOR_EACH_LANE (lane, lanes) {
    rows[lane] = simLocate(warp, lane, in->spaces[0],
                           addressOf(warp, address, lane), RowBytes, RowBytes);
    if (rows[lane].block != warp->block)
      simFault(warp, lane, "a matrix must be in the block's shared memory");
    addresses[lane] = rows[lane].address;
  }
  simCountConflicts(warp, lanes, addresses, RowBytes);
}

// Where one half of a lane's register lies in a matrix.
static Place halfOf(const Instruction *in, const Place *rows, int lane,
                    int half) {
  int g = lane / 4, column = lane % 4 * 2 + half;
  return in->flags & FlagTranspose ? placeAfter(rows[column], 2 * g)
                                   : placeAfter(rows[g], 2 * column);
}

static void runLoadMatrix(Warp *warp, const Instruction *in) {
  Place places[WarpSize];
  locateRows(warp, in, &in->operands[1], places);
  for (int i = 0; i < in->width; i++) {
    const Place *rows = &places[i * MatrixRows];
    uint64_t *results = warp->registers[operandReg(in->operands, i)];
    for (int lane = 0; lane < WarpSize; lane++) {
      Access access = laneAccess(warp, lane, AccessByWarp);
      simRead(&access, placeAfter(rows[lane / 4], lane % 4 * 4), 4);
      uint16_t low, high;
      memcpy(&low, halfOf(in, rows, lane, 0).host, sizeof(low));
      memcpy(&high, halfOf(in, rows, lane, 1).host, sizeof(high));
      results[lane] = (uint32_t)high << 16 | low;
    }
  }
}

static void runStoreMatrix(Warp *warp, const Instruction *in) {
  Place places[WarpSize];
  locateRows(warp, in, in->operands, places);
  int halves = in->flags & FlagTranspose ? 2 : 1;
  for (int i = 0; i < in->width; i++) {
    const uint64_t *values = lanesOf(warp, operandReg(&in->operands[1], i));
    for (int lane = 0; lane < WarpSize; lane++) {
      Access access = laneAccess(warp, lane, AccessWrite);
      for (int half = 0; half < halves; half++)
        simWrite(&access, halfOf(in, &places[i * MatrixRows], lane, half),
                 (const uint8_t *)&values[lane] + 2 * half, 4 / halves);
    }
  }
}

static void runTransposeMatrix(Warp *warp, const Instruction *in) {
  const uint64_t *values = sourceLanes(warp, in, 1);
  Lanes results;
  for (int lane = 0; lane < WarpSize; lane++) {
    int g = lane / 4, source = lane % 4 * 8 + g / 2, shift = g % 2 * 16;
    results[lane] = (values[source] >> shift & 0xffff) |
                    (values[source + 4] >> shift & 0xffff) << 16;
  }
  writeLanes(warp, in->operands[0].reg, results);
}

static double decodeElement(PtxType type, uint32_t bits) {
  const PtxTypeInfo *t = &ptxTypes[type];
  if (!t->isReal)
    return (double)(int64_t)extendBits(bits, t->bits, t->isSigned);
  // Tensor cores cut the low bits of a tf32 off.
  return readReal(t->format, 0, type == PtxTf32 ? bits >> 13 << 13 : bits);
}

void simUnpack(PtxType type, const void *bytes, int count, double *to,
               int stride) {
  int bits = ptxTypes[type].bits, perWord = 32 / bits;
  for (int i = 0; i < count; i += perWord) {
    uint32_t word;
    memcpy(&word, (const uint8_t *)bytes + i * bits / 8, sizeof(word));
    for (int j = 0; j < perWord; j++)
      to[(i + j) * stride] = decodeElement(type, word >> j * bits);
  }
}

void simReadFragments(const Warp *warp, const Operand *operand, PtxType type,
                      double a[][MaxDepth]) {
  int perWord = 32 / ptxTypes[type].bits;
  for (int i = 0; i < operand->count; i++) {
    const uint64_t *values = lanesOf(warp, operandReg(operand, i));
    for (int lane = 0; lane < WarpSize; lane++)
      simUnpack(type, &values[lane], perWord,
                &a[lane / 4 + i % 2 * 8][perWord * (lane % 4 + i / 2 * 4)], 1);
  }
}

typedef double Accumulator[Rows][MaxColumns];

// Element i of a lane's accumulator.
static double *accumulatorAt(Accumulator acc, int lane, int i) {
  return &acc[lane / 4 + i / 2 % 2 * 8][i / 4 * 8 + lane % 4 * 2 + i % 2];
}

static void readAccumulator(const Warp *warp, const Operand *operand,
                            PtxType type, Accumulator acc) {
  int perWord = 32 / ptxTypes[type].bits;
  for (int i = 0; i < operand->count; i++) {
    const uint64_t *values = lanesOf(warp, operandReg(operand, i));
    for (int lane = 0; lane < WarpSize; lane++)
      simUnpack(type, &values[lane], perWord,
                accumulatorAt(acc, lane, i * perWord), 1);
  }
}

static uint64_t encodeAccumulator(const Instruction *in, const double *sum) {
  if (in->types[0] == PtxF32)
    return writeReal(FormatF32, 0, *sum);
  if (in->types[0] == PtxF16)
    return encodeFloat(FormatF16, sum[1]) << 16 |
           encodeFloat(FormatF16, sum[0]);
  return in->flags & FlagSatFinite ? truncateToSigned(*sum, 32) : (int64_t)*sum;
}

// Accumulators are kept in double, and rounded once for each instruction.
void simMultiply(Warp *warp, const Instruction *in, double a[][MaxDepth],
                 const double *b, const Operand *addend, PtxType addendType) {
  Accumulator acc;
  int n = in->n;
  for (int row = 0; row < Rows; row++)
    memset(acc[row], 0, n * sizeof(double));
  if (addend)
    readAccumulator(warp, addend, addendType, acc);
  for (int row = 0; row < Rows; row++) {
    double *restrict sum = acc[row];
    for (int k = 0; k < in->k; k += 4) {
      const double *x = &a[row][k], *y = b + k * n;
      for (int j = 0; j < n; j++)
        sum[j] += x[0] * y[j] + x[1] * y[n + j] + x[2] * y[2 * n + j] +
                  x[3] * y[3 * n + j];
    }
  }
  int perWord = 32 / ptxTypes[in->types[0]].bits;
  for (int i = 0; i < in->operands[0].count; i++) {
    uint64_t *results = warp->registers[operandReg(in->operands, i)];
    for (int lane = 0; lane < WarpSize; lane++)
      results[lane] =
          encodeAccumulator(in, accumulatorAt(acc, lane, i * perWord));
  }
}

static void runMma(Warp *warp, const Instruction *in) {
  double a[Rows][MaxDepth] = {0}, b[MaxDepth * 8] = {0};
  simReadFragments(warp, &in->operands[1], in->types[1], a);
  int perWord = 32 / ptxTypes[in->types[2]].bits;
  for (int i = 0; i < in->operands[2].count; i++) {
    const uint64_t *values = lanesOf(warp, operandReg(&in->operands[2], i));
    for (int lane = 0; lane < WarpSize; lane++)
      simUnpack(in->types[2], &values[lane], perWord,
                &b[perWord * (lane % 4 + 4 * i) * 8 + lane / 4], 8);
  }
  simMultiply(warp, in, a, b, &in->operands[3], in->types[3]);
}

static double doubleIn(const Warp *warp, const Operand *operand, int i,
                       int lane) {
  return decodeFloat(FormatF64, lanesOf(warp, operandReg(operand, i))[lane]);
}

// A chain of fused multiply-adds, as on the GPU.
static void runDoubleMma(Warp *warp, const Instruction *in) {
  Lanes results[4];
  int rowBlocks = in->m / 8;
  for (int i = 0; i < 2 * rowBlocks; i++) {
    for (int lane = 0; lane < WarpSize; lane++) {
      int column = lane % 4 * 2 + i % 2;
      double sum = doubleIn(warp, &in->operands[3], i, lane);
      for (int k = 0; k < in->k; k++)
        sum = fma(doubleIn(warp, &in->operands[1], k / 4 * rowBlocks + i / 2,
                           lane / 4 * 4 + k % 4),
                  doubleIn(warp, &in->operands[2], k / 4, column * 4 + k % 4),
                  sum);
      results[i][lane] = encodeFloat(FormatF64, sum);
    }
  }
  for (int i = 0; i < 2 * rowBlocks; i++)
    writeLanes(warp, operandReg(in->operands, i), results[i]);
}

static const char *verifyMatrixCount(const Instruction *in) {
  return in->operands[in->resultCount ? 0 : 1].count == in->width
             ? NULL
             : "needs one register for each matrix";
}

bool simTypesMultiply(PtxType result, PtxType a, PtxType b) {
  const PtxTypeInfo *t = &ptxTypes[a];
  if (t->bits == 8 ? ptxTypes[b].bits != 8 || ptxTypes[b].isReal != t->isReal
                   : a != b)
    return false;
  if (!t->isReal)
    return t->bits == 8 && result == PtxS32;
  if (result == PtxF16)
    return a == PtxF16 || t->bits == 8;
  return result == PtxF32 && a != PtxF32;
}

static const char *verifyFragments(const Instruction *in) {
  int elements[] = {in->m * in->n, in->m * in->k, in->k * in->n, in->m * in->n};
  for (int i = 0; i < 4; i++) {
    int bits = ptxTypes[in->types[i]].bits;
    if (elements[i] * bits !=
        in->operands[i].count * WarpSize * maxInt(bits, 32))
      return "has a fragment of the wrong length";
  }
  return NULL;
}

static const char *verifyMma(const Instruction *in) {
  if (!simTypesMultiply(in->types[0], in->types[1], in->types[2]) ||
      !simTypesMultiply(in->types[3], in->types[1], in->types[2]))
    return "has types that do not go together";
  int depthBits = in->k * ptxTypes[in->types[1]].bits;
  if (in->m != 16 || in->n != 8 || (depthBits != 128 && depthBits != 256))
    return "has a shape that is not simulated";
  return verifyFragments(in);
}

static const char *verifyDoubleMma(const Instruction *in) {
  if ((in->m != 8 && in->m != 16) || in->n != 8 || in->k % 4 || !in->k ||
      in->k > 16)
    return "has a shape that is not simulated";
  return verifyFragments(in);
}

#define MATRIX_WORDS "sync aligned m8n8 x1 x2 x4 trans shared shared::cta b16"

const Opcode ptxMatrixOpcodes[] = {
    {"ldmatrix", runLoadMatrix, "Da", .words = MATRIX_WORDS, NeedsWholeWarp,
     verifyMatrixCount},
    {"stmatrix", runStoreMatrix, "aS", .words = MATRIX_WORDS,
     NeedsWholeWarp | NeedsSm90, verifyMatrixCount},
    {"movmatrix.sync.aligned.m8n8.trans.b16", runTransposeMatrix, "ds",
     .traits = NeedsWholeWarp},
    {"mma.sync.aligned", runMma, "DSSS", 4, TensorCoreTypes,
     "<shape> row col satfinite", NeedsWholeWarp, verifyMma},
    {"mma.sync.aligned", runDoubleMma, "DSSS", 4, TYPE_BIT(PtxF64),
     "<shape> row col rn", NeedsWholeWarp, verifyDoubleMma},
    {0},
};
