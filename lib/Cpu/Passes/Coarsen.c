// Coarsen.c: give a matmul with a few rows a variant with much longer tiles.
//
//   n = program_id(1) * 256                 guard M <= 8
//   acc += a[m : m + BM, ..]          ->    if program_id(1) % share == 0:
//          @ b[.., n : n + 256]               acc += .. @ b[.., n : n + 4096]
//   c[.., n : n + 256] = acc                  view(c[:, : n + share * 256])[..]
//   = acc
//
// Such a matmul only streams b from memory, and a CPU's prefetchers reach their
// full speed on runs of several kilobytes. One program of the variant does the
// work of up to 16 neighbours, as long as each thread gets one. That is exact
// if the program's number only places blocks along that axis, and nothing mixes
// one column with another.
//
// Where b's rows in memory run along the depth, the variant is deep instead.

#include "Deepen.h"
#include "Readers.h"
#include "Variants.h"

#include "tilec/Support/Bits.h"

enum { RunBytes = 16 << 10, MostFactor = 16, MostRows = 8 };

typedef struct {
  Arena *arena;
  MlirOperation kernel;
  MlirValue start; // The program's number times the width.
  int gridAxis;
  int64_t width, factor;
  MlirOperation store;
  int storedAxis; // Of its view.
  Map axes;       // Of each tile that grows, plus 1.
  Values tiles;
  intptr_t uses;     // Of those, by ops that expect them to grow.
  intptr_t accesses; // That `start` places.
} Columns;

// The height of the matrix that the left operand is a block of, or null.
static Formula rowsOf(MlirOperation dot) {
  MlirOperation left = convertedLoad(operandOf(dot, 0));
  Access a = left.ptr ? accessOf(left) : (Access){0};
  for (int axis = 0; axis < a.rank && isViewParameter(a.memory); axis++)
    if (a.step[axis] == 0)
      return sizeFormula(a.memory, axis);
  return NULL;
}

static bool findStart(Columns *c, MlirOperation dot) {
  Access b = accessOf(convertedLoad(operandOf(dot, 1)));
  c->start = b.index[b.rank - 1];
  MlirOperation product = definingOp(c->start);
  if (b.step[b.rank - 1] != 1 || opKind(product) != OpMulI ||
      !constantInt(operandOf(product, 1), &c->width) ||
      c->width != shapeOf(b.type).dim[1] ||
      definingKind(operandOf(product, 0)) != OpProgramId ||
      !onlyUser(operandOf(product, 0)).ptr)
    return false;
  c->gridAxis = getIntAttr(definingOp(operandOf(product, 0)), "axis", 0);
  c->factor = minInt(MostFactor, RunBytes / c->width / elementBytes(b.type));
  return c->factor > 1;
}

// The axis of the access's memory that `start` indexes, if the tile's axis
// walks along that one alone; else -1.
static int placedAxis(const Columns *c, const Access *access, int axis) {
  int placed = -1;
  for (int i = 0; i < access->rank; i++) {
    if (sameValue(access->index[i], c->start) != (access->step[i] == axis) ||
        (placed >= 0 && access->step[i] == axis))
      return -1;
    placed = access->step[i] == axis ? i : placed;
  }
  return isView(typeOf(access->memory)) ? placed : -1;
}

static bool grow(Columns *c, MlirValue tile, int axis);

static bool growOperand(Columns *c, MlirOperation op, intptr_t i, int axis) {
  if (!isTile(typeOf(operandOf(op, i))))
    return true;
  c->uses++;
  return grow(c, operandOf(op, i), axis);
}

static bool growOperands(Columns *c, MlirOperation op, intptr_t first,
                         int axis) {
  for (intptr_t i = first; i < mlirOperationGetNumOperands(op); i++)
    if (!growOperand(c, op, i, axis))
      return false;
  return true;
}

static bool growCarried(Columns *c, MlirValue carried, int axis) {
  MlirBlock body = mlirBlockArgumentGetOwner(carried);
  MlirOperation loop = mlirBlockGetParentOperation(body);
  intptr_t i = mlirBlockArgumentGetArgNumber(carried) - 1;
  return opKind(loop) == OpFor && growOperand(c, loop, 3 + i, axis) &&
         growOperand(c, mlirBlockGetTerminator(body), i, axis) &&
         grow(c, mlirOperationGetResult(loop, i), axis);
}

static bool growSource(Columns *c, MlirOperation op, int axis) {
  if (opKind(op) == OpReshape && !keepsAxes(op))
    return false;
  int axes[MaxRank];
  traceAxes(op, axes);
  for (int from = 0; from < valueShape(operandOf(op, 0)).rank; from++)
    if (axes[from] == axis)
      return growOperand(c, op, 0, from);
  return true;
}

// Whether the tile can hold its neighbours' elements too, along this axis.
static bool grow(Columns *c, MlirValue tile, int axis) {
  intptr_t known = (intptr_t)mapGet(&c->axes, tile.ptr);
  if (known)
    return known == axis + 1;
  mapSet(&c->axes, tile.ptr, (void *)(intptr_t)(axis + 1));
  VEC_PUSH(c->arena, c->tiles, tile);
  MlirOperation op = definingOp(tile);
  OpKind kind = opKind(op);
  if (valueShape(tile).dim[axis] != c->width ||
      dynamicAxisCount(valueShape(tile)))
    return false;
  if (!op.ptr)
    return growCarried(c, tile, axis);
  if (kind == OpFor)
    return grow(c,
                mlirBlockGetArgument(blockOf(op, 0),
                                     1 + mlirOpResultGetResultNumber(tile)),
                axis);
  if (kind == OpLoad) {
    Access access = accessOf(op);
    c->accesses++;
    return placedAxis(c, &access, axis) >= 0 && growOperands(c, op, 0, axis);
  }
  if (isShapeOp(kind))
    return growSource(c, op, axis);
  if (kind == OpDot)
    return axis == 1 && growOperands(c, op, 1, axis);
  return (kind == OpSplat || worksOnElements(op)) &&
         mlirOperationGetNumResults(op) == 1 && growOperands(c, op, 0, axis);
}

// There is one store, whose view is cut to the columns of the program's share.
// The lowering then computes no others.
static bool growStore(Columns *c, MlirOperation store) {
  Access access = accessOf(store);
  for (int axis = 0; !c->store.ptr && axis < shapeOf(access.type).rank;
       axis++) {
    c->storedAxis = placedAxis(c, &access, axis);
    if (c->storedAxis < 0 || !isViewParameter(access.memory))
      continue;
    c->store = store;
    c->accesses++;
    return growOperands(c, store, 0, axis);
  }
  return false;
}

static bool areIndependent(Columns *c) {
  Ops ops = nestedOps(c->arena, c->kernel);
  intptr_t readsOfAxis = 0, uses = 0;
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (kind == OpProgramId || kind == OpNumPrograms)
      readsOfAxis += getIntAttr(*op, "axis", 0) == c->gridAxis;
    if (actsOnce(kind) || kind == OpAssert ||
        (kind == OpStore && !growStore(c, *op)))
      return false;
  }
  FOR_EACH (tile, c->tiles)
    uses += countUses(*tile);
  return c->store.ptr && readsOfAxis == 1 && uses == c->uses &&
         countUses(c->start) == c->accesses;
}

static void coarsen(Columns *c) {
  FOR_EACH (tile, c->tiles) {
    Shape shape = valueShape(*tile);
    shape.dim[(intptr_t)mapGet(&c->axes, tile->ptr) - 1] *= c->factor;
    mlirValueSetType(*tile, tileType(shape, elementType(typeOf(*tile))));
  }
  MlirOperation kernel = c->kernel;
  Formula along = gridSize(kernel, c->gridAxis);

  Formula shared =
      addLet(kernel, "$share",
             smaller(smaller(along, c->factor),
                     cdiv(gridPrograms(kernel), multiprocessors(kernel))));
  addGuard(kernel, above(shared, 1));

  MlirBlock body = blockOf(kernel, 0);
  MlirValue number = operandOf(definingOp(c->start), 0);
  if (!sameOp(definingOp(number), firstOp(body)))
    mlirOperationMoveBefore(definingOp(number), firstOp(body));
  Builder b = builderAfterValue(number);
  MlirValue share = buildLaunchValue(&b, typeOf(number), shared);
  MlirValue end =
      buildBinary(&b, OpMinSI, buildBinary(&b, OpAddI, number, share),
                  buildLaunchValue(&b, typeOf(number), along));
  end = buildBinaryInt(&b, OpMulI, end, c->width);
  Builder leading = buildWhen(
      &b, buildCompare(&b, CmpEq, buildBinary(&b, OpRemUI, number, share),
                       buildI64(&b, 0)));
  MlirOperation branch = parentOf(leading.before);
  while (opKind(nextOp(branch)) != OpReturn)
    mlirOperationMoveBefore(nextOp(branch), leading.before);
  b = builderBefore(c->store);
  mlirOperationSetOperand(
      c->store, 0,
      buildCutView(&b, c->arena, operandOf(c->store, 0), c->storedAxis, end));
}

static void addWideVariant(Pass *pass, MlirOperation kernel, Formula rows) {
  Arena *arena = pass->arena;
  MlirOperation wide = addVariant(pass, kernel, "wide");
  separateSplats(arena, wide);
  Columns c = {arena, wide, .axes = {arena}};
  if (!findStart(&c, nestedOpsOfKind(arena, wide, OpDot).at[0]) ||
      !areIndependent(&c)) {
    mlirOperationDestroy(wide);
    refuse(kernel, "wide variant",
           "its programs do not each store their own columns");
    return;
  }
  addGuard(wide, atMost(rows, MostRows));
  coarsen(&c);
}

bool coarsenPrograms(Pass *pass, MlirOperation kernel) {
  Ops dots = nestedOpsOfKind(pass->arena, kernel, OpDot);
  MlirOperation dot = dots.count ? dots.at[0] : NO_OP;
  if (!dot.ptr || !rowsOf(dot) || !convertedLoad(operandOf(dot, 1)).ptr ||
      !switchAllows(kernel, "variant for few rows", "regroup"))
    return true;
  Formula rows = rowsOf(dot);
  int64_t fixed;
  if (formulaNumber(rows, &fixed) && fixed > MostRows)
    return true;
  Access right = accessOf(convertedLoad(operandOf(dot, 1)));
  if (right.step[right.rank - 1]) {
    addWideVariant(pass, kernel, rows);
    return true;
  }
  if (dots.count > 1 || !canDeepen(pass->arena, parentOf(dot)) ||
      switchValue(kernel, "depth", 0))
    return true;
  MlirOperation deep = addVariant(pass, kernel, "deep");
  addGuard(deep, atMost(rows, MostInnerProductRows));

  return applySwitch(pass->arena, deep, "depth=4096");
}
