// RegisterKernel.c: the inner loops of a matmul.
//
//   for each panel of `right`:
//     sums = rows x vectors accumulators
//     for k in depth:
//       for each row: sums[row] += broadcast(left[row, k]) * panel[k]
//
// With 6 rows of 2 vectors, a step makes 8 loads for 12 multiply-adds. The rows
// of `left` stay in L1, and the panels stream from L2.

#include "RegisterKernel.h"

#include "mlir-c/Dialect/LLVM.h"
#include "tilec/Support/Bits.h"

#include <inttypes.h>

enum { MostRows = 8, MostVectors = 4 };

void chooseAccumulators(const Cpu *cpu, int64_t rowLength, KernelShape *shape) {
  shape->lanes =
      (int)minInt(cpu->vectorBytes / elementBytes(shape->element), rowLength);
  shape->vectors = (int)minInt(MostVectors, cpu->vectorRegisters / MostRows);
  while (rowLength % panelWidthOf(shape))
    shape->vectors--;
  shape->steps = 4;
  // A panel's row takes `vectors` registers, a broadcast one, a product one.
  shape->rows = (int)minInt(
      MostRows, (cpu->vectorRegisters - shape->vectors - 2) / shape->vectors);
}

enum {
  ArgumentCount = sizeof(KernelArguments) / sizeof(MlirValue),
  MostSums = MostRows * MostVectors
};

typedef union {
  KernelArguments named;
  MlirValue at[ArgumentCount];
} ArgumentList;

static MlirValue sumAddress(Builder *b, const KernelShape *shape,
                            MlirValue sums, int i) {
  int64_t vectorBytes = (int64_t)shape->lanes * elementBytes(shape->element);
  return buildOffsetBy(b, sums,
                       i / shape->vectors * shape->sumRow +
                           i % shape->vectors * vectorBytes);
}

static MlirValue buildAt(Builder *b, MlirValue address, MlirValue count,
                         int64_t bytes) {
  return buildOffset(b, address, buildBinaryInt(b, OpMulI, count, bytes));
}

static void buildStep(Builder *b, const KernelShape *shape, MlirValue left,
                      MlirValue panel, MlirValue *sums) {
  MlirType type = withLanes(shape->element, shape->lanes);
  int64_t vectorBytes = (int64_t)shape->lanes * elementBytes(type);
  assert(sums);
  MlirValue right[MostVectors];
  for (int i = 0; i < shape->vectors; i++)
    right[i] = buildRead(b, type, buildOffsetBy(b, panel, i * vectorBytes));
  for (int row = 0; row < shape->rows; row++) {
    MlirValue factor =
        buildSpread(b,
                    buildRead(b, shape->element,
                              buildOffsetBy(b, left, row * shape->leftRow)),
                    shape->lanes);
    for (int i = 0; i < shape->vectors; i++, sums++)
      *sums = isFloat(type)
                  ? buildFma(b, factor, right[i], *sums)
                  : buildBinary(b, OpAddI, *sums,
                                buildBinary(b, OpMulI, factor, right[i]));
  }
}

static MlirOperation buildStart(Builder *b, const KernelShape *shape,
                                MlirValue isFresh, MlirValue address) {
  MlirType types[MostSums];
  MlirValue zeros[MostSums], sums[MostSums];
  int count = shape->rows * shape->vectors;
  for (int i = 0; i < count; i++)
    types[i] = withLanes(shape->element, shape->lanes);
  MlirOperation start = buildIf(b, isFresh, types, count, true);
  Builder fresh = builderIn(start, 0), kept = builderIn(start, 1);
  for (int i = 0; i < count; i++) {
    zeros[i] = buildZero(&fresh, types[i]);
    sums[i] = buildRead(&kept, types[i], sumAddress(&kept, shape, address, i));
  }
  buildEffect(&fresh, OpYield, (Values){zeros, count});
  buildEffect(&kept, OpYield, (Values){sums, count});
  return start;
}

// The steps from `from` to `to`, so many at a time.
static Values buildSteps(Arena *arena, Builder *b, const KernelShape *shape,
                         const KernelArguments *given, MlirValue from,
                         MlirValue to, int count, Values sums) {
  Loop steps = beginLoop(b, from, to, count, sums);
  b = &steps.b;
  sums = sliceValues(argumentsOf(arena, b->block), 1, sums.count);
  MlirValue left = buildAt(b, given->left, steps.counter, shape->leftStep);
  buildCachePrefetch(b, buildOffset(b, given->ahead.first,
                                    buildBinary(b, OpMulI, steps.counter,
                                                given->ahead.stepBytes)));
  for (int i = 0; i < count; i++) {
    MlirValue k = buildBinaryInt(b, OpAddI, steps.counter, i);
    buildStep(b, shape, buildOffsetBy(b, left, i * shape->leftStep),
              buildOffset(b, given->right,
                          buildBinary(b, OpMulI, k, given->rightRow)),
              sums.at);
  }
  endLoop(&steps, sums);
  return resultsOf(arena, steps.op);
}

static void buildPanel(Arena *arena, Builder *b, const KernelShape *shape,
                       KernelArguments given, MlirValue number) {
  int64_t rowBytes = panelWidthOf(shape) * elementBytes(shape->element);
  MlirValue address = buildAt(b, given.sums, number, rowBytes);
  given.right = buildOffset(b, given.right,
                            buildBinary(b, OpMulI, number, given.rightPanel));
  Ahead *ahead = &given.ahead;
  MlirValue row = buildBinary(b, OpMinSI, number,
                              buildBinaryInt(b, OpSubI, ahead->rows, 1));
  ahead->first = buildOffset(b, ahead->first,
                             buildBinary(b, OpMulI, row, ahead->rowBytes));
  Values sums = resultsOf(arena, buildStart(b, shape, given.isFresh, address));
  MlirValue done = buildI64(b, 0);
  if (shape->steps > 1) {
    // The unrolled loop is for deep, packed panels, whose offsets are
    // constants.
    KernelArguments packed = given;
    packed.rightRow = buildI64(b, rowBytes);
    MlirValue suits = buildBoth(
        b, buildCompare(b, CmpEq, given.rightRow, packed.rightRow),
        buildCompare(b, CmpSgt, given.depth, buildI64(b, SliceDepth)));
    MlirValue most = buildSelect(
        b, suits, buildBinaryInt(b, OpAndI, given.depth, -shape->steps), done);
    sums = buildSteps(arena, b, shape, &packed, done, most, shape->steps, sums);
    done = most;
  }
  sums = buildSteps(arena, b, shape, &given, done, given.depth, 1, sums);
  for (int i = 0; i < sums.count; i++)
    buildWrite(b, sums.at[i], sumAddress(b, shape, address, i));
}

static void defineKernel(Arena *arena, Builder *b, const char *name,
                         const KernelShape *shape, ArgumentList arguments) {
  MlirBlock module =
      blockOf(enclosingOp(mlirBlockGetParentOperation(b->block), OpModule), 0);
  FOR_EACH_OP (op, module)
    if (stringAttrIs(op, "sym_name", name))
      return;
  MlirType types[ArgumentCount];
  for (int i = 0; i < ArgumentCount; i++)
    types[i] = typeOf(arguments.at[i]);
  Builder top = builderAtStart(module, b->location);
  // In a function of its own, its loop has every register.
  MlirOperation function = buildLocalFunction(
      &top, name, mlirLLVMVoidTypeGet(b->context), types, ArgumentCount);
  Builder body = builderIn(function, 0);
  for (int i = 0; i < ArgumentCount; i++)
    arguments.at[i] = mlirBlockGetArgument(body.block, i);
  Loop panels = beginLoop(&body, buildI64(&body, 0), arguments.named.panels, 1,
                          NO_VALUES);
  buildPanel(arena, &panels.b, shape, arguments.named, panels.counter);
  endLoop(&panels, NO_VALUES);
  buildOp(&body, "llvm.return", NO_VALUES, NULL, 0, 0);
}

void buildKernelCall(Builder *b, const KernelShape *shape,
                     const KernelArguments *arguments) {
  Arena arena = {0};
  ArgumentList list = {*arguments};
  const char *name =
      arenaFormat(&arena, "matmul.%s.%dx%dx%d.%" PRId64 ".%" PRId64 ".%" PRId64,
                  typeText(&arena, shape->element), shape->rows, shape->vectors,
                  shape->lanes, shape->leftRow, shape->leftStep, shape->sumRow);
  defineKernel(&arena, b, name, shape, list);
  buildCall(b, name, mlirLLVMVoidTypeGet(b->context),
            (Values){list.at, ArgumentCount});
  arenaFree(&arena);
}
