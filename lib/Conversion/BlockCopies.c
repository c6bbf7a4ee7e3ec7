// BlockCopies.c: the addresses of a block that a loop copies by cp.async.
//
//   for k:
//     copy a[m : m + 128, k : k + 64]
//
// With mma.sync, the threads that multiply also copy, and each instruction that
// they spend on an address delays an MMA. So what the fixed axes add is worked
// out before the loop: one address, and one word with a bit for each vector
// that is inside along them. A vector then costs an addition and a test.

#include "Walk.h"

static bool suits(Lowering *l, const Walk *walk, MlirOperation loop) {
  const Access *access = &walk->access;
  for (int axis = 0; axis < access->rank; axis++)
    if (isTile(typeOf(access->index[axis])))
      return false;
  return loop.ptr && access->ring.ptr && l->role == RoleEveryone &&
         !l->usesWgmma && hasAttr(l->kernel, AttrSmall) &&
         sameValue(walk->thread, l->thread) && isView(typeOf(access->memory)) &&
         !isDefinedWithin(access->memory, loop) &&
         (!access->mask.ptr || definingKind(access->mask) == OpSplat) &&
         registerCount(&walk->layout) <= 32 * walk->length;
}

// The bits of a vector's first register that step along some axes of the view.
static uint32_t registersAlong(const Walk *walk, unsigned axes) {
  uint32_t mask = 0;
  for (int axis = 0; axis < walk->access.rank; axis++)
    if (axes >> axis & 1 && walk->access.step[axis] >= 0)
      mask |= axisMask(walk->layout.shape, (int)walk->access.step[axis]);
  return registerOf(&walk->layout, mask) & ~walk->vectorMask;
}

// The same value, which LLVM would otherwise take apart and work out again.
static MlirValue buildOpaque(Builder *b, MlirValue value) {
  return buildPurePtx(b, typeOf(value), VALUES(value), "mov.b%d $0, $1;",
                      elementBits(typeOf(value)));
}

typedef struct {
  Displacement *byRegister;
  MlirValue start, insideBits;
} Fixed;

static Fixed placeFixedAxes(Lowering *l, const Walk *walk, unsigned axes) {
  Builder *b = &l->b;
  int count = registerCount(&walk->layout);
  uint32_t registers = registersAlong(walk, axes);
  Fixed fixed = {ARENA_ARRAY(l->arena, Displacement, count),
                 .insideBits = buildI32(b, 0)};
  for (int reg = 0; reg < count; reg++) {
    if (reg & ~registers)
      continue;
    Displacement at = fixed.byRegister[reg] =
        displace(l, &walk->access, &walk->layout, walk->thread, reg, axes);
    MlirValue bit = buildI32(b, (int32_t)(1u << gatherBits(reg, registers)));
    fixed.insideBits = buildBinary(
        b, OpOrI, fixed.insideBits,
        at.isValid.ptr ? buildSelect(b, at.isValid, bit, buildI32(b, 0)) : bit);
  }
  fixed.start = buildOpaque(
      b, buildBinary(b, OpAddI, lowered(l, walk->access.memory).at[0],
                     fixed.byRegister->shared));
  return fixed;
}

// Whether nothing reads what lies past the edges of these axes.
static bool areRagged(const Walk *walk, MlirOperation copy, unsigned axes) {
  for (int axis = 0; axis < walk->access.rank; axis++)
    if (axes >> axis & 1 && (walk->access.step[axis] < 0 ||
                             !isRagged(copy, (int)walk->access.step[axis])))
      return false;
  return true;
}

void locateBlock(Lowering *l, Walk *walk, MlirOperation copy) {
  const Access *access = &walk->access;
  MlirOperation loop = enclosingOp(copy, OpFor);
  if (!suits(l, walk, loop))
    return;
  unsigned moving = 0;
  for (int axis = 0; axis < access->rank; axis++)
    moving |= (unsigned)isDefinedWithin(access->index[axis], loop) << axis;
  Builder *b = &l->b, inside = *b;
  MlirValue counter =
      loweredScalar(l, mlirBlockGetArgument(blockOf(loop, 0), 0));
  MlirOperation made =
      mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(counter));
  // A loop with no registers to spare has a thread's number of its own.
  if (isDefinedWithin(l->thread, made))
    return;
  *b = builderBefore(made);
  Fixed fixed = placeFixedAxes(l, walk, ~moving);
  *b = inside;

  // A test that all the vectors share clears the whole word.
  bool movesAsOne = !registersAlong(walk, moving);
  Displacement first =
      displace(l, access, &walk->layout, walk->thread, 0, moving);
  MlirValue isWanted =
      access->mask.ptr ? lowered(l, access->mask).at[0] : NO_VALUE;
  if (movesAsOne)
    isWanted = buildBoth(b, isWanted, first.isValid);
  // Writing zeros takes as long as copying, so unread rows are better left out.
  if (movesAsOne && isWanted.ptr && areRagged(walk, copy, ~moving)) {
    walk->readsSource = isWanted;
    isWanted = NO_VALUE;
  }
  MlirValue bits =
      buildOpaque(b, isWanted.ptr ? buildSelect(b, isWanted, fixed.insideBits,
                                                buildI32(b, 0))
                                  : fixed.insideBits);
  MlirValue start = buildBinary(b, OpAddI, fixed.start, first.shared);

  int count = registerCount(&walk->layout);
  uint32_t registers = registersAlong(walk, ~moving);
  Location *locations = ARENA_ARRAY(l->arena, Location, count);
  for (int reg = 0; reg < count; reg++) {
    if (reg & walk->vectorMask)
      continue;
    Displacement still = fixed.byRegister[reg & registers];
    Displacement moved =
        displace(l, access, &walk->layout, walk->thread, reg, moving);
    MlirValue bit = buildBinaryInt(b, OpAndI, bits,
                                   (int32_t)(1u << gatherBits(reg, registers)));
    locations[reg] = (Location){
        buildBinary(b, OpAddI, start,
                    buildBinary(b, OpAddI, still.apart, moved.apart)),
        still.offset + moved.offset,
        buildBoth(b, buildCompare(b, CmpNe, bit, buildI32(b, 0)),
                  movesAsOne ? NO_VALUE : moved.isValid)};
  }
  walk->locations = locations;
}
