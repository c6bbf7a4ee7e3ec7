// Decode.c: from a kernel's IR to instructions on slots.
//
// A slot is used again once its value is dead, so that a long unrolled kernel
// needs memory only for the tiles that are alive together.
#include "Program.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Combiner.h"
#include "tilec/IR/Diagnostics.h"

#include <string.h>

typedef struct {
  SlotRef ref;
  MlirBlock block; // Null for a value that keeps its slot.
  intptr_t usesLeft;
} Binding;

typedef struct {
  Arena *arena;
  Map bindings;
  bool guessesPtx;
  VEC(intptr_t) freeSlots;
  intptr_t slotCount;
} Decoder;

bool cannotRun(Machine *m, const Instruction *in) {
  return machineFault(m, in, "the interpreter cannot run '%s'", opName(in->op));
}

static const Meaning *meaningOf(MlirOperation op) {
  static const Meaning meanings[OpKindCount] = {
#define ARITH(kind, ...) [kind] = {cannotRun},
#define OP(kind, name, traits, verify, run, ...) [kind] = {run},
#include "tilec/IR/Ops.def"
  };
  const Meaning *meaning = arithmeticNamed(opName(op));
  return meaning ? meaning : &meanings[opKind(op)];
}

static bool cellTypeOf(MlirType element, CellType *cell) {
  static const struct {
    bool (*matches)(MlirType);
    FloatFormat format;
  } floats[] = {{mlirTypeIsAF16, FormatF16},
                {mlirTypeIsABF16, FormatBf16},
                {mlirTypeIsAF32, FormatF32},
                {mlirTypeIsAF64, FormatF64},
                {mlirTypeIsAFloat8E4M3FN, FormatE4m3},
                {mlirTypeIsAFloat8E5M2, FormatE5m2}};
  for (int i = 0; i < COUNT_OF(floats); i++) {
    if (floats[i].matches(element)) {
      *cell = (CellType){elementBits(element), true, floats[i].format};
      return true;
    }
  }
  *cell = (CellType){mlirTypeIsAIndex(element)     ? 64
                     : mlirTypeIsAInteger(element) ? elementBits(element)
                                                   : 0};
  return cell->width >= 1 && cell->width <= 64;
}

static bool decodeType(Decoder *d, MlirValue value, CellType *cell) {
  MlirType type = typeOf(value);
  const int64_t *sizes;
  if (isShared(type) || typeSizes(type, &sizes) > MaxRank ||
      !cellTypeOf(elementType(type), cell))
    return errorAt(mlirValueGetLocation(value),
                   "the interpreter has no values of type %s",
                   typeText(d->arena, type));
  if (isView(type) || isPointer(type))
    *cell = (CellType){0};
  return true;
}

// With a null block the value gets a slot of its own.
static bool bind(Decoder *d, MlirValue value, MlirBlock block, SlotRefs *refs) {
  Binding *binding = ARENA_NEW(d->arena, Binding);
  binding->block = block;
  binding->ref.slot = block.ptr && d->freeSlots.count
                          ? d->freeSlots.at[--d->freeSlots.count]
                          : d->slotCount++;
  FOR_EACH_USE (use, value)
    binding->usesLeft++;
  if (!decodeType(d, value, &binding->ref.type))
    return false;
  mapSet(&d->bindings, value.ptr, binding);
  VEC_PUSH(d->arena, *refs, binding->ref);
  return true;
}

// Frees the slots of the block's values that `op` was the last to use.
static void retireOperands(Decoder *d, MlirOperation op, MlirBlock block) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    Binding *binding = mapGet(&d->bindings, operandOf(op, i).ptr);
    if (binding->block.ptr == block.ptr && --binding->usesLeft == 0)
      VEC_PUSH(d->arena, d->freeSlots, binding->ref.slot);
  }
  for (intptr_t i = 0; i < mlirOperationGetNumRegions(op); i++)
    FOR_EACH_OP (nested, blockOf(op, i))
      retireOperands(d, nested, block);
}

// Reads raw bits, since the C API gives floats only as doubles.
static bool decodeConstant(Decoder *d, Instruction *in) {
  MlirAttribute value = getAttr(in->op, "value");
  MlirType type = typeOf(resultOf(in->op));
  if (!isTile(type))
    value =
        mlirDenseElementsAttrSplatGet(tileType((Shape){1, {1}}, type), value);
  if (!mlirAttributeIsADenseIntElements(value) &&
      !mlirAttributeIsADenseFPElements(value))
    return opError(in->op, "the interpreter reads only dense constants");
  CellType cell;
  cellTypeOf(elementType(type), &cell);
  const char *raw = mlirDenseElementsAttrGetRawData(value);
  int64_t count = mlirElementsAttrGetNumElements(value);
  if (count && mlirDenseElementsAttrIsSplat(value))
    count = 1;
  for (int64_t i = 0; i < count; i++) {
    Cell bits = 0;
    if (cell.width == 1)
      bits = mlirDenseElementsAttrGetBoolValue(value, i);
    else
      memcpy(&bits, raw + i * cellBytes(cell), cellBytes(cell));
    VEC_PUSH(d->arena, in->constant, wrapCell(bits, cell.width));
  }
  return true;
}

// A mask, and then `other` or `expected`, follow the memory and its indices.
static void decodeAccess(Instruction *in) {
  Access access = accessOf(in->op);
  intptr_t next = 1 + access.rank;
  in->mask = access.mask.ptr ? next++ : 0;
  in->other = access.other.ptr || access.expected.ptr ? next : 0;
}

static void decodeList(Instruction *in, const char *name) {
  in->list.rank = (int)getIntsAttr(in->op, name, in->list.dim, MaxRank);
}

static void listDynamicAxes(Instruction *in) {
  Shape source = valueShape(operandOf(in->op, 0));
  for (int axis = 0; axis < source.rank; axis++)
    if (source.dim[axis] == DYNAMIC_SIZE)
      in->list.dim[in->list.rank++] = axis;
}

static bool decodeCombiner(Decoder *d, Instruction *in) {
  const char *name = getStringAttr(in->op, "combiner");
  in->combiner = arithmeticNamed(arenaFormat(d->arena, "arith.%s", name));
  return (in->combiner && in->combiner->combines) ||
         opError(in->op, "the interpreter cannot reduce with '%s'", name);
}

static bool decodeAttributes(Decoder *d, Instruction *in) {
  MlirOperation op = in->op;
  in->number = getIntAttr(op, "axis", getIntAttr(op, "predicate", 0));
  in->isUnsigned = hasAttr(op, "isUnsigned") || hasAttr(op, "unsignedCmp");
  switch (opKind(op)) {
  case OpConstant:
    return decodeConstant(d, in);
  case OpReduce:
    return decodeCombiner(d, in);
  case OpScan:
    in->combiner = arithmeticNamed(opKindName(combinerOf(op)));
    in->isReversed = hasAttr(op, "reverse");
    return true;
  case OpSwap:
    in->bits = getIntAttr(op, "bits", 0);
    return true;
  case OpLibdevice:
    in->function = findLibdevice(getStringAttr(op, "symbol"));
    return true;
  case OpPrint:
  case OpAssert:
    in->text = getStringAttr(op, opKind(op) == OpPrint ? "format" : "message");
    return true;
  case OpAtomic:
    in->text = getStringAttr(op, "update");
    in->combiner = arithmeticNamed(arenaFormat(d->arena, "arith.%s", in->text));
    in->maySpin = enclosingOp(op, OpWhile).ptr;
    __attribute__((fallthrough));
  case OpLoad:
  case OpStore:
    decodeAccess(in);
    decodeList(in, "steps");
    return true;
  case OpSubview:
    decodeList(in, "axes");
    return true;
  case OpTranspose:
    decodeList(in, "order");
    return true;
  case OpReshape:
    listDynamicAxes(in);
    return true;
  default:
    return true;
  }
}

static bool decodeBlock(Decoder *d, MlirBlock block, Sequence *sequence);

static bool decodeOp(Decoder *d, MlirOperation op, Instruction *in) {
  *in = (Instruction){op, isInlinePtx(op) ? &guessMeaning : meaningOf(op)};
  if (isInlinePtx(op) && !d->guessesPtx)
    return opError(op, "the interpreter cannot run inline PTX; use --device "
                       "sim or --device gpu");
  if (in->meaning->execute == cannotRun)
    return opError(op,
                   "the interpreter cannot run '%s'; IR this far lowered needs "
                   "--device sim or --device gpu",
                   opName(op));
  bool isTerminator = !nextOp(op).ptr;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    const Binding *binding = mapGet(&d->bindings, operandOf(op, i).ptr);
    VEC_PUSH(d->arena, in->operands, binding->ref);
    if (isTerminator)
      VEC_PUSH(d->arena, in->results, {d->slotCount++, binding->ref.type});
  }
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    if (!bind(d, mlirOperationGetResult(op, i), mlirOperationGetBlock(op),
              &in->results))
      return false;
  if (mlirOperationGetNumResults(op) && isTile(typeOf(resultOf(op))))
    in->shape = valueShape(resultOf(op));
  for (intptr_t i = 0; i < mlirOperationGetNumRegions(op); i++)
    if (!decodeBlock(d, blockOf(op, i), &in->regions[i]))
      return false;
  return decodeAttributes(d, in);
}

static bool decodeBlock(Decoder *d, MlirBlock block, Sequence *sequence) {
  for (intptr_t i = 0; block.ptr && i < mlirBlockGetNumArguments(block); i++)
    if (!bind(d, mlirBlockGetArgument(block, i), (MlirBlock){0},
              &sequence->arguments))
      return false;
  FOR_EACH_OP (op, block) {
    Instruction instruction;
    if (!decodeOp(d, op, &instruction))
      return false;
    VEC_PUSH(d->arena, sequence->instructions, instruction);
    retireOperands(d, op, block);
  }
  return true;
}

bool interpreterDecodeBlock(MlirBlock block, bool guessesPtx, Arena *arena,
                            DecodedKernel *decoded) {
  Decoder decoder = {arena, {arena}, guessesPtx};
  *decoded = (DecodedKernel){0};
  bool ok = decodeBlock(&decoder, block, &decoded->body);
  decoded->slotCount = decoder.slotCount;
  return ok;
}

bool interpreterDecode(MlirOperation kernel, bool guessesPtx, Arena *arena,
                       DecodedKernel *decoded) {
  if (opKind(kernel) != OpFunc || !blockOf(kernel, 0).ptr)
    return opError(kernel,
                   "the interpreter needs a func.func with a body; "
                   "IR this far lowered needs --device sim or --device gpu");
  return interpreterDecodeBlock(blockOf(kernel, 0), guessesPtx, arena, decoded);
}
