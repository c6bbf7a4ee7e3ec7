// Elementwise.c: arith and math ops, once for each register.

#include "Lowering.h"

#include <math.h>
#include <string.h>

// x / y in six instructions, given the reciprocal of a y that many share. One
// correction of x * (1 / y) rounds as division does. Scaling y into [0.5, 1)
// first keeps the reciprocal and the residual in range.
static MlirValue buildSharedDivision(Lowering *l, MlirValue x, MlirValue y) {
  enum { ExponentMask = 0x7F800000, Inverse = 0x7E800000, Least = 0x00800000 };
  Builder *b = &l->b;
  MlirType type = typeOf(x);
  MlirValue exponent =
      buildBinaryInt(b, OpAndI, buildBitcast(b, y, l->i32), ExponentMask);
  MlirValue scale = buildBitcast(
      b,
      buildBinaryInt(b, OpMaxSI,
                     buildBinary(b, OpSubI, buildI32(b, Inverse), exponent),
                     Least),
      type);
  x = buildBinary(b, OpMulF, x, scale);
  y = buildBinary(b, OpMulF, y, scale);
  MlirValue reciprocal = buildBinary(b, OpDivF, buildFloat(b, type, 1), y);
  MlirValue estimate = buildBinary(b, OpMulF, x, reciprocal);
  MlirValue residual =
      buildFma(b, buildValue(b, OpNegF, type, VALUES(y)), estimate, x);
  MlirValue corrected = buildFma(b, residual, reciprocal, estimate);
  // Zeros and infinities need no correction, and would not survive it.
  return buildSelect(
      b, buildFloatCompare(b, CmpOne, corrected, buildZero(b, type)), corrected,
      estimate);
}

// Libdevice has f32 and f64 only; other floats go through f32.
static MlirValue callLibdevice(Lowering *l, const char *name, Values operands) {
  MlirType type = typeOf(operands.at[0]);
  bool isDouble = mlirTypeIsAF64(type);
  MlirType wide = isDouble ? type : mlirF32TypeGet(l->b.context);
  MlirValue result = buildCall(
      &l->b, arenaFormat(l->arena, "__nv_%s%s", name, isDouble ? "" : "f"),
      wide, buildCast(l, operands, type, wide, false));
  return buildCast(l, VALUES(result), wide, type, false).at[0];
}

static bool hasFastMath(MlirOperation op, const char *attribute) {
  return getAttr(op, "fastmath").ptr ==
         mlirAttributeParseGet(mlirOperationGetContext(op),
                               stringRef(attribute))
             .ptr;
}

// Whether an approximate instruction will do: for the division inside sigmoid,
// a tanh that asks to be fast, and Triton's square root.
static bool mayApproximate(MlirOperation op) {
  return hasFastMath(op, "#arith.fastmath<afn>");
}

// Triton's division may be two units off, over the whole range of f32.
static bool isRelaxedDivision(MlirOperation op) {
  return hasFastMath(op, "#arith.fastmath<arcp>");
}

// Each of these gives one element of the op's result.
typedef MlirValue Emit(Lowering *l, MlirOperation op, Values operands);

static bool areF32(Values operands) {
  return mlirTypeIsAF32(typeOf(operands.at[0]));
}

// Upstream's passes lower it from here.
static MlirValue emitUnchanged(Lowering *l, MlirOperation op, Values operands) {
  MlirValue result = buildNamed(&l->b, opName(op),
                                registerType(typeOf(resultOf(op))), operands);
  copyAttrs(op, definingOp(result));
  return result;
}

static MlirValue emitBitcast(Lowering *l, MlirOperation op, Values operands) {
  return buildBitcast(&l->b, operands.at[0],
                      registerType(typeOf(resultOf(op))));
}

static MlirValue emitIntrinsic(Lowering *l, MlirOperation op, Values operands) {
  const char *name =
      arenaFormat(l->arena, "llvm.intr%s", strchr(opName(op), '.'));
  return buildNamed(&l->b, name, typeOf(operands.at[0]), operands);
}

static MlirValue emitLibraryCall(Lowering *l, MlirOperation op,
                                 Values operands) {
  OpKind kind = opKind(op);
  return callLibdevice(l,
                       kind == OpRemF   ? "fmod"
                       : kind == OpPowF ? "pow"
                                        : strchr(opName(op), '.') + 1,
                       operands);
}

static MlirValue emitAbsF(Lowering *l, MlirOperation op, Values operands) {
  (void)op;
  return buildAbs(&l->b, operands.at[0]);
}

static MlirValue emitAbsI(Lowering *l, MlirOperation op, Values operands) {
  (void)op;
  Builder *b = &l->b;
  MlirValue x = operands.at[0];
  return buildBinary(b, OpMaxSI, x,
                     buildBinary(b, OpSubI, buildZero(b, typeOf(x)), x));
}

static MlirValue emitDivision(Lowering *l, MlirOperation op, Values operands) {
  Builder *b = &l->b;
  MlirType type = typeOf(operands.at[0]);
  if (areF32(operands) && mayApproximate(op))
    return buildBinary(
        b, OpMulF, operands.at[0],
        buildNamed(b, "nvvm.rcp.approx.ftz.f", type, VALUES(operands.at[1])));
  if (areF32(operands) && isRelaxedDivision(op))
    return buildCall(b, "llvm.nvvm.div.full", type, operands);
  return emitUnchanged(l, op, operands);
}

static MlirValue emitExponential(Lowering *l, MlirOperation op,
                                 Values operands) {
  if (!areF32(operands))
    return emitLibraryCall(l, op, operands);
  Builder *b = &l->b;
  MlirValue x = operands.at[0];
  if (opKind(op) == OpExp)
    x = buildBinary(b, OpMulF, x, buildFloat(b, typeOf(x), M_LOG2E));
  return buildCall(b, "llvm.nvvm.ex2.approx.ftz.f32", typeOf(x), VALUES(x));
}

static MlirValue emitSquareRoot(Lowering *l, MlirOperation op,
                                Values operands) {
  return areF32(operands) && mayApproximate(op)
             ? buildCall(&l->b, "llvm.nvvm.sqrt.approx.f",
                         typeOf(operands.at[0]), operands)
             : emitIntrinsic(l, op, operands);
}

static MlirValue emitReciprocalRoot(Lowering *l, MlirOperation op,
                                    Values operands) {
  return areF32(operands) ? buildCall(&l->b, "llvm.nvvm.rsqrt.approx.f",
                                      typeOf(operands.at[0]), operands)
                          : emitLibraryCall(l, op, operands);
}

static MlirValue emitTanh(Lowering *l, MlirOperation op, Values operands) {
  return areF32(operands) && mayApproximate(op)
             ? buildPurePtx(&l->b, typeOf(operands.at[0]), operands,
                            "tanh.approx.f32 $0, $1;")
             : emitLibraryCall(l, op, operands);
}

static Emit *const emitters[OpKindCount] = {
#define ARITH(kind, name, traits, facts, cost, emit) [kind] = (emit),
#define OP(...)
#include "tilec/IR/Ops.def"
};

int findTwin(const Values *operands, intptr_t count, int reg) {
  for (int rest = reg; rest; rest &= rest - 1) {
    int other = reg ^ (int)lowestBit(rest);
    bool isTwin = true;
    for (intptr_t i = 0; i < count; i++)
      isTwin &= operands[i].count == 1 ||
                sameValue(operands[i].at[reg], operands[i].at[other]);
    if (isTwin)
      return other;
  }
  return reg;
}

static bool sharesDivisors(MlirOperation op, const Values *operands) {
  if (opKind(op) != OpDivF || isRelaxedDivision(op) ||
      !mlirTypeIsAF32(elementType(typeOf(resultOf(op)))))
    return false;
  intptr_t distinct = 0;
  for (int reg = 0; reg < operands[1].count; reg++)
    distinct += findTwin(&operands[1], 1, reg) == reg;
  return 2 * distinct <= operands[1].count;
}

// The register bits along which the op's result is known not to change.
static uint32_t constantRegisters(MlirOperation op) {
  MlirType type = typeOf(resultOf(op));
  int64_t runs[MaxRank];
  intptr_t rank = getIntsAttr(op, AttrConstancy, runs, MaxRank);
  if (!isTile(type) || rank != shapeOf(type).rank)
    return 0;
  Layout layout = layoutOf(type);
  uint32_t bits = 0;
  for (int axis = 0; axis < rank; axis++)
    if (runs[axis] > 0)
      bits |= runMask(layout.shape, axis,
                      minInt(lowestBit(runs[axis]), layout.shape.dim[axis]));
  return registerOf(&layout, bits & registerMask(&layout));
}

static bool isLowerable(MlirOperation op) {
  OpKind kind = opKind(op);
  intptr_t count = mlirOperationGetNumOperands(op);
  if (!isElementwise(op) || mlirOperationGetNumResults(op) != 1 || count > 3 ||
      (kind == OpOther && strncmp(opName(op), "arith.", 6) != 0))
    return false;
  bool hasFloat8 =
      isFloat8(typeOf(resultOf(op))) || isFloat8(typeOf(operandOf(op, 0)));
  return !hasFloat8 || hasTrait(kind, TraitTakesFloat8);
}

void lowerElementwise(Lowering *l, MlirOperation op) {
  if (!isLowerable(op)) {
    cannotLower(l, op);
    return;
  }
  if (lowerPacked(l, op) || lowerWindowMask(l, op))
    return;
  intptr_t count = mlirOperationGetNumOperands(op);
  Values operands[3] = {0};
  for (intptr_t i = 0; i < count; i++)
    operands[i] = lowered(l, operandOf(op, i));
  MlirType type = typeOf(resultOf(op));
  if (opKind(op) == OpCast) {
    setLowered(l, resultOf(op),
               buildCast(l, operands[0], elementType(typeOf(operandOf(op, 0))),
                         elementType(type), hasAttr(op, "isUnsigned")));
    return;
  }
  if ((opKind(op) == OpSin || opKind(op) == OpCos) &&
      mlirTypeIsAF32(elementType(type))) {
    lowerSine(l, op);
    return;
  }

  bool divides = sharesDivisors(op, operands);
  uint32_t alike = constantRegisters(op);
  Values results = allocValues(l->arena, operands[count - 1].count);
  for (int reg = 0; reg < results.count; reg++) {
    MlirValue scalars[3] = {0};
    for (intptr_t i = 0; i < count; i++)
      scalars[i] = operands[i].at[operands[i].count > 1 ? reg : 0];
    int twin = reg & alike ? reg & ~(int)alike : findTwin(operands, count, reg);
    if (twin != reg)
      results.at[reg] = results.at[twin];
    else if (divides)
      results.at[reg] = buildSharedDivision(l, scalars[0], scalars[1]);
    else if (isView(type) || isPointer(type))
      results.at[reg] = buildSelect(&l->b, scalars[0], scalars[1], scalars[2]);
    else
      results.at[reg] = emitters[opKind(op)](l, op, (Values){scalars, count});
  }
  setLowered(l, resultOf(op), results);
}
