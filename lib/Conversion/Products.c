// Products.c: sums of products, at one fma for each.
//
//   sum(codes.to(f32) * x.to(f32))
//
// Where the factors have at most 24 significant bits between them, as small
// integers and 16-bit floats do, f32 has room for the product, so there is no
// rounding for an fma to leave out, short of the ends of its range. Triton's
// rules allow the fma for any product.

#include "Lowering.h"

// Longer chains would save little, and wait on each other's results.
enum { ChainBits = 4 };

// The most significant bits that any of the tile's elements has.
static int significantBits(MlirValue tile) {
  MlirOperation op = definingOp(tile);
  OpKind kind = opKind(op);
  if (isShapeOp(kind) || kind == OpConvertLayout)
    return significantBits(operandOf(op, 0));
  int own = precisionOf(typeOf(tile));
  if (kind != OpCast)
    return own;
  MlirType source = typeOf(operandOf(op, 0));
  return (int)minInt(own, precisionOf(source) ? precisionOf(source)
                                              : elementBits(source));
}

static bool isExact(Lowering *l, MlirOperation product) {
  if (significantBits(operandOf(product, 0)) +
          significantBits(operandOf(product, 1)) <=
      precisionOf(typeOf(resultOf(product))))
    return true;
  SmallIntegers integers;
  for (int i = 0; i < 2; i++)
    if (findSmallIntegers(l, operandOf(product, i), &integers) &&
        floorLog2(ceilPowerOfTwo(integers.largest)) +
                significantBits(operandOf(product, !i)) <=
            precisionOf(typeOf(resultOf(product))))
      return true;
  return false;
}

// Triton's rules let a product and a sum be rounded once.
static bool mayContract(MlirOperation product) {
  return getAttr(product, "fastmath").ptr ==
         mlirAttributeParseGet(mlirOperationGetContext(product),
                               stringRef("#arith.fastmath<contract>"))
             .ptr;
}

Values addExactProducts(Lowering *l, MlirValue tile, Layout *layout,
                        uint32_t *mask) {
  // A reshape leaves each element in its register.
  MlirValue source = tile;
  while (definingKind(source) == OpReshape && onlyUser(source).ptr)
    source = operandOf(definingOp(source), 0);
  MlirOperation product = definingOp(source);
  uint32_t chain = *mask & registerMask(layout);
  if (opKind(product) != OpMulF || !onlyUser(source).ptr || !chain ||
      !mlirTypeIsAF32(elementType(typeOf(tile))) ||
      !(mayContract(product) || isExact(l, product)))
    return lowered(l, tile);
  while (countBits(chain) > ChainBits)
    chain ^= 1u << floorLog2(chain);

  Values x = lowered(l, operandOf(product, 0)),
         y = lowered(l, operandOf(product, 1));
  Values sums = allocValues(l->arena, x.count >> countBits(chain));
  uint32_t within = registerOf(layout, chain);
  for (int reg = 0; reg < x.count; reg++) {
    MlirValue *sum = &sums.at[gatherBits(reg, ~within)];
    *sum = reg & within ? buildFma(&l->b, x.at[reg], y.at[reg], *sum)
                        : buildBinary(&l->b, OpMulF, x.at[reg], y.at[reg]);
  }
  *layout = withoutIndexBits(layout, chain);
  *mask = gatherBits(*mask, ~chain);
  return sums;
}
