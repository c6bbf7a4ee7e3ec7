// Packing.c: run several small programs in one block.
//
//   Before                              After, with tile.pack = 16
//   %i = tile.program_id 0              %i = tile.program_id 0 * 16
//   %x = tile.load x[%i] -> 128xf32     %x = tile.load x[%i:] -> 16x128xf32
//   %m = tile.reduce %x axis 0 -> f32   %m = tile.reduce %x axis 1 -> 16xf32
//
// Every value that depends on the first axis of the grid gains a leading axis,
// of programs. The others stay as they are, and are computed once. Accesses are
// masked for the programs that the last block lacks.
//
// This is for short rows. A kernel that is written for small blocks gets it as
// another variant, for large grids.

#include "Packing.h"
#include "Tiles.h"
#include "Variants.h"

#include "tilec/Analysis/Facts.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Support/Bits.h"

enum {
  LargestPacked = 512,
  PackElements = 2048,
  PackBytes = 8000,
  MostPrograms = 128
};

typedef struct {
  Arena *arena;
  int64_t programs;
  Map varying;
  MlirValue first, ids, exists;
} Packer;

static bool varies(const Packer *p, MlirValue value) {
  return mapGet(&p->varying, value.ptr);
}

static bool usesVarying(const Packer *p, MlirOperation op) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (varies(p, operandOf(op, i)))
      return true;
  return false;
}

static bool isFirstId(MlirOperation op) {
  return opKind(op) == OpProgramId && getIntAttr(op, "axis", 0) == 0;
}

// The programs of a block must all take the same path. One with a loop does
// enough work to fill a block by itself.
static bool markVarying(Packer *p, MlirOperation op) {
  OpKind kind = opKind(op);
  if (hasTrait(kind, TraitLoops) || kind == OpDot)
    return false;
  if (!isFirstId(op) && !usesVarying(p, op))
    return !actsOnce(kind);
  if (kind == OpStore)
    return shapeOf(accessOf(op).type).rank < MaxRank;
  Values values = resultsOf(p->arena, op);
  if (!values.count || kind == OpIf || kind == OpHistogram ||
      kind == OpVolatileAsm)
    return false;
  FOR_EACH (result, values)
    mapValue(&p->varying, *result, *result);
  MlirType type = typeOf(resultOf(op));
  return !isView(type) && !isPointer(type) && shapeOf(type).rank < MaxRank &&
         !(hasAttr(op, "axis") && !isFirstId(op) &&
           valueShape(operandOf(op, 0)).rank == MaxRank);
}

static Shape withPrograms(Shape shape, int64_t programs) {
  Shape packed = {shape.rank + 1, {programs}};
  for (int axis = 0; axis < shape.rank; axis++)
    packed.dim[axis + 1] = shape.dim[axis];
  return packed;
}

// A program's own shape of a value.
static Shape innerShape(const Packer *p, MlirValue value) {
  return varies(p, value) ? dropAxis(valueShape(value), 0) : valueShape(value);
}

// The value for every program, with a scalar repeated over `inner`.
static MlirValue lift(const Packer *p, Builder *b, MlirValue value,
                      Shape inner) {
  Shape shape = withPrograms(inner, p->programs);
  MlirType element = elementType(typeOf(value));
  if (!varies(p, value))
    value = withoutSplat(value);
  if (!isTile(typeOf(value)))
    return buildValue(b, OpSplat, tileType(shape, element), VALUES(value));
  if (varies(p, value))
    return valueShape(value).rank == 1 ? buildAcross(b, value, shape, 0)
                                       : value;
  value = buildValue(b, OpReshape, tileType(withPrograms(inner, 1), element),
                     VALUES(value));
  return buildValue(b, OpBroadcast, tileType(shape, element), VALUES(value));
}

static void markPacked(Packer *p, MlirValue value) {
  mapValue(&p->varying, value, value);
}

bool endsWithGrid(MlirValue memory, int axis) {
  if (!isViewParameter(memory))
    return false;
  MlirOperation kernel =
      mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(memory));
  return sizeFormula(memory, axis) == formulaAt(getAttr(kernel, AttrGrid), 0);
}

static void packAccess(Packer *p, Builder *b, MlirOperation op) {
  Access access = accessOf(op);
  Shape inner =
      access.value.ptr ? innerShape(p, access.value) : shapeOf(access.type);
  access.type =
      tileType(withPrograms(inner, p->programs), elementType(access.type));
  // Staged rows keep to their view.
  bool isBounded = hasAttr(op, AttrStaged);
  for (int i = 0; i < access.rank; i++) {
    // x[program_id(0), :] becomes a plain block of rows.
    bool counts = p->first.ptr && sameValue(access.index[i], p->ids) &&
                  access.step[i] < 0;
    access.step[i] += counts || access.step[i] >= 0;
    isBounded |= counts && endsWithGrid(access.memory, i);
    if (counts)
      access.index[i] = p->first;
    else if (isTile(typeOf(access.index[i])))
      access.index[i] = lift(p, b, access.index[i], inner);
  }
  MlirValue *optional[] = {&access.mask, &access.other, &access.value,
                           &access.expected};
  for (int i = 0; i < COUNT_OF(optional); i++)
    if (optional[i]->ptr)
      *optional[i] = lift(p, b, *optional[i], inner);
  if (!isBounded)
    access.mask = buildBoth(b, access.mask, lift(p, b, p->exists, inner));
  MlirOperation packed = buildAccessOp(b, &access);
  copyAttr(op, packed, AttrStaged);
  if (opKind(op) == OpStore)
    return;
  MlirValue loaded = resultOf(packed);
  markPacked(p, loaded);
  mlirValueReplaceAllUsesOfWith(resultOf(op), loaded);
}

// Gives the hint a first axis, if it has a number for each of the others.
static bool packHint(MlirOperation op, IntsKey hint, int rank) {
  int64_t numbers[MaxRank] = {1};
  if (!rank || !getIntsAttr(op, hint, numbers + 1, rank))
    return false;
  setIntsAttr(op, hint, numbers, rank + 1);
  return true;
}

// What divides a scalar divides each element of the tile that it becomes.
static void packHints(MlirOperation op, int rank) {
  packHint(op, AttrDivisibility, rank);
  if (!packHint(op, AttrContiguity, rank))
    removeAttr(op, AttrContiguity);
  if (!packHint(op, AttrConstancy, rank))
    removeAttr(op, AttrConstancy);
}

static void packOp(Packer *p, Builder *b, MlirOperation op) {
  MlirValue result = resultOf(op);
  Shape inner = valueShape(result);
  OpKind kind = opKind(op);
  if (kind == OpSplat) {
    MlirValue lifted = lift(p, b, operandOf(op, 0), inner);
    markPacked(p, lifted);
    mlirValueReplaceAllUsesOfWith(result, lifted);
    return;
  }
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue operand = operandOf(op, i);
    mlirOperationSetOperand(
        op, i,
        lift(p, b, operand,
             isElementwise(op) ? inner : innerShape(p, operand)));
  }
  Values results = resultsOf(p->arena, op);
  FOR_EACH (each, results)
    mlirValueSetType(*each, tileType(withPrograms(inner, p->programs),
                                     elementType(typeOf(*each))));
  packHints(op, inner.rank);
  if (hasAttr(op, "axis"))
    setIntAttr(op, "axis", getIntAttr(op, "axis", 0) + 1);
  if (kind == OpTranspose) {
    int64_t order[MaxRank] = {0};
    intptr_t rank = getIntsAttr(op, "order", order + 1, MaxRank - 1) + 1;
    for (intptr_t i = 1; i < rank; i++)
      order[i]++;
    setIntsAttr(op, "order", order, rank);
  }
}

static void numberPrograms(Packer *p, MlirOperation kernel) {
  Builder b =
      builderAtStart(blockOf(kernel, 0), mlirOperationGetLocation(kernel));
  MlirType i64 = intType(b.context, 64);
  MlirType type = tileType((Shape){1, {p->programs}}, i64);
  MlirValue pack = buildValue(&b, OpProgramId, i64, NO_VALUES);
  MlirValue count = buildValue(&b, OpNumPrograms, i64, NO_VALUES);
  setIntAttr(definingOp(pack), "axis", 0);
  setIntAttr(definingOp(count), "axis", 0);
  p->first = buildBinaryInt(&b, OpMulI, pack, p->programs);
  MlirValue within = buildValue(&b, OpArange, type, NO_VALUES);
  p->ids = buildBinary(&b, OpAddI, within, lift(p, &b, p->first, (Shape){0}));
  p->exists = buildCompare(&b, CmpSlt, p->ids, lift(p, &b, count, (Shape){0}));
  markPacked(p, p->ids);
  markPacked(p, p->exists);
  setIntAttr(kernel, AttrPack, p->programs);
}

static int64_t bytesMoved(Arena *arena, MlirOperation kernel) {
  int64_t bytes = 0;
  Ops accesses = nestedAccesses(arena, kernel);
  FOR_EACH (op, accesses) {
    MlirType type = accessOf(*op).type;
    bytes += elementCount(shapeOf(type)) * elementBytes(type);
  }
  return bytes;
}

static int64_t programsPerBlock(Arena *arena, MlirOperation kernel) {
  int64_t largest = 1;
  Values tiles = tilesOf(arena, kernel);
  FOR_EACH (tile, tiles) {
    Shape shape = valueShape(*tile);
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
      count *= ceilPowerOfTwo(shape.dim[axis]);
    largest = maxInt(largest, count);
  }
  bool isSmall = hasAttr(kernel, AttrSmallBlocks);
  if (largest > (isSmall ? PackElements : LargestPacked) || chosenWarps(kernel))
    return 1;
  int64_t programs = minInt(PackElements / largest, MostPrograms);
  // A program that moves this much already outweighs the cost of starting its
  // block.
  for (int64_t bytes = isSmall ? bytesMoved(arena, kernel) : 0;
       programs > 1 && programs * bytes > PackBytes;)
    programs /= 2;
  return switchValue(kernel, "pack", programs);
}

static bool markAllVarying(Packer *p, Ops ops) {
  FOR_EACH (op, ops)
    if (!markVarying(p, *op))
      return false;
  return true;
}

bool canPack(Arena *arena, MlirOperation kernel) {
  return markAllVarying(&(Packer){arena, .varying = {arena}},
                        nestedOps(arena, kernel));
}

static void packOps(Packer *p, Ops ops) {
  Ops replaced = {0};
  FOR_EACH (op, ops) {
    Builder b = builderBefore(*op);
    if (isFirstId(*op))
      mlirValueReplaceAllUsesOfWith(resultOf(*op), p->ids);
    else if (usesVarying(p, *op))
      (isAccess(opKind(*op)) ? packAccess : packOp)(p, &b, *op);
    if (isWrite(opKind(*op)) && usesVarying(p, *op))
      VEC_PUSH(p->arena, replaced, *op);
  }
  FOR_EACH (op, replaced)
    mlirOperationDestroy(*op);
}

void packAlong(Arena *arena, Builder *b, MlirValue ids, const Map *tiles) {
  Packer p = {arena, valueShape(ids).dim[0], {arena}, .ids = ids};
  Ops ops = {0};
  for (MlirOperation op = b->before; op.ptr; op = nextOp(op)) {
    MlirValue tile = mlirOperationGetNumResults(op)
                         ? mappedValue(tiles, resultOf(op))
                         : NO_VALUE;
    if (tile.ptr && !sameValue(tile, resultOf(op))) {
      markPacked(&p, tile);
      mlirValueReplaceAllUsesOfWith(resultOf(op), tile);
    }
    VEC_PUSH(arena, ops, op);
  }
  markAllVarying(&p, ops);
  MlirValue count =
      buildLaunchValue(b, intType(b->context, 32), gridSize(b->before, 0));
  count = lift(&p, b, buildResize(b, count, 64, false), (Shape){0});
  p.exists = buildCompare(b, CmpSlt, ids, count);
  markPacked(&p, p.ids);
  markPacked(&p, p.exists);
  packOps(&p, ops);
}

// Does nothing unless the programs are small, and all take one path.
static void pack(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  Packer p = {arena, programsPerBlock(arena, kernel), {arena}};
  Ops ops = nestedOps(arena, kernel);
  if (!markAllVarying(&p, ops) || p.programs == 1 || !p.varying.count)
    return;
  numberPrograms(&p, kernel);
  packOps(&p, ops);
  eraseDeadOps(arena, kernel);
}

// Packing is a separate variant here: the author's hint of warps suits one
// program, and a small grid needs all its blocks to fill the GPU.
static void addPackedVariant(Pass *pass, MlirOperation kernel) {
  enum { LeastBlocks = 1024 };
  if (!switchIsOn(kernel, "aligned"))
    return;
  MlirOperation variant = addVariant(pass, kernel, "packed");
  removeAttr(variant, AttrWarps);
  pack(pass, variant);
  int programs = getIntAttr(variant, AttrPack, 1);
  if (programs == 1) {
    mlirOperationDestroy(variant);
    return;
  }
  if (!switchValue(kernel, "pack", 0)) {
    Formula width = gridSize(kernel, 0);
    Formula blocks = times(over(width, programs), gridSize(kernel, 1));
    addGuard(variant,
             both(atLeast(width, 4 * programs),
                  atLeast(blocks, cdiv(LeastBlocks, gridSize(kernel, 2)))));
  }
  setUnitAttr(variant, AttrWantsAligned);
}

// Whether some load takes whole rows of a matrix whose width is fixed.
static bool movesWholeRows(Arena *arena, MlirOperation kernel) {
  Ops loads = nestedOpsOfKind(arena, kernel, OpLoad);
  FOR_EACH (load, loads) {
    Access access = accessOf(*load);
    int last = access.rank - 1, axis = access.step[last];
    if (isView(typeOf(access.memory)) && last > 0 && axis >= 0 &&
        isZero(access.index[last]) &&
        valueShape(access.memory).dim[last] == shapeOf(access.type).dim[axis])
      return true;
  }
  return false;
}

bool packPrograms(Pass *pass, MlirOperation kernel) {
  bool isSizeClass = hasAttr(kernel, AttrWindow);
  if (hasAttr(kernel, AttrPack) || hasAttr(kernel, AttrSpread) ||
      (hasAttr(kernel, AttrVariant) && !isSizeClass))
    return true;
  if (isSizeClass || movesWholeRows(pass->arena, kernel))
    pack(pass, kernel);
  else if (hasAttr(kernel, AttrSmallBlocks))
    addPackedVariant(pass, kernel);
  return true;
}
