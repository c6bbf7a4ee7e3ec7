// Widen.c: give matmuls, reductions and scans the types that a CPU adds in.
//
//   dot(bf16, bf16) -> f32   ->  dot(f32, f32), of converted operands
//   reduce(f16)              ->  a reduction in f32, rounded at its end
//   cumsum(f32)              ->  a scan in f64, rounded at each element
//   dot(i8, i8) -> i32       ->  dot(f32, f32), where every sum is exact
//
// An operand is then converted as it is packed. A scan adds one element after
// another, so in its own type its error would grow with the length, which a
// GPU's tree avoids.

#include "tilec/Dialect/Combiner.h"
#include "tilec/Transforms/Passes.h"

static MlirValue buildAs(Builder *b, MlirValue value, MlirType element) {
  return buildValue(b, OpCast, withElement(typeOf(value), element),
                    VALUES(value));
}

// Floats multiply and add in one instruction, and hold integers up to 2^24.
static bool fitsFloats(MlirOperation dot) {
  MlirValue left = operandOf(dot, 0);
  int productBits = hasAttr(dot, "isUnsigned") ? 16 : 14;
  return isInteger(typeOf(left)) && elementBits(typeOf(left)) <= 8 &&
         valueShape(left).dim[1] <= 1 << (24 - productBits);
}

static void multiplyInFloats(MlirOperation dot) {
  Builder b = builderBefore(dot);
  MlirType real = mlirF32TypeGet(b.context), whole = typeOf(resultOf(dot));
  MlirValue factors[2];
  for (int i = 0; i < 2; i++) {
    factors[i] = buildAs(&b, operandOf(dot, i), real);
    copyAttr(dot, definingOp(factors[i]), "isUnsigned");
  }
  MlirValue zero = buildZero(&b, withElement(whole, real));
  MlirValue products =
      buildValue(&b, OpDot, typeOf(zero), VALUES(factors[0], factors[1], zero));
  replaceOp(dot, buildBinary(&b, OpAddI, operandOf(dot, 2),
                             buildAs(&b, products, elementType(whole))));
}

static void widenDot(MlirOperation dot) {
  MlirType sum = elementType(typeOf(resultOf(dot)));
  Builder b = builderBefore(dot);
  for (int i = 0; i < 2; i++) {
    MlirValue operand = operandOf(dot, i);
    int bits = elementBits(typeOf(operand));
    bool isSigned = !hasAttr(dot, "isUnsigned") && bits > 1;
    if (bits != elementBits(sum))
      mlirOperationSetOperand(
          dot, i,
          isFloat(sum) ? buildAs(&b, operand, sum)
                       : buildResize(&b, operand, elementBits(sum), isSigned));
  }
}

static void combineIn(Arena *arena, MlirOperation op, MlirType wide) {
  MlirValue result = resultOf(op);
  MlirType narrow = elementType(typeOf(result));
  if (elementBits(narrow) >= elementBits(wide))
    return;
  Builder b = builderBefore(op);
  mlirOperationSetOperand(op, 0, buildAs(&b, operandOf(op, 0), wide));
  mlirValueSetType(result, withElement(typeOf(result), wide));
  if (hasCombinerRegion(opKind(op))) {
    Values values = argumentsOf(arena, blockOf(op, 0));
    VEC_PUSH(arena, values, resultOf(firstOp(blockOf(op, 0))));
    FOR_EACH (value, values)
      mlirValueSetType(*value, wide);
  }
  b = builderAfter(op);
  MlirOperation rounding = definingOp(buildAs(&b, result, narrow));
  mlirValueReplaceAllUsesExcept(result, resultOf(rounding), 1, &rounding);
}

bool widenSums(Pass *pass, MlirOperation kernel) {
  Ops ops = nestedOps(pass->arena, kernel);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (kind == OpDot && fitsFloats(*op))
      multiplyInFloats(*op);
    else if (kind == OpDot)
      widenDot(*op);
    else if (kind == OpReduce && combinesFloats(combinerOf(*op)))
      combineIn(pass->arena, *op, mlirF32TypeGet(pass->context));
    else if (kind == OpScan &&
             (combinerOf(*op) == OpAddF || combinerOf(*op) == OpMulF))
      combineIn(pass->arena, *op, mlirF64TypeGet(pass->context));
  }
  return true;
}
