#include "tilec/IR/Ops.h"

#include "tilec/IR/Attributes.h"
#include "tilec/IR/Types.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

static const char *const names[] = {
#define OP(kind, name, ...) name,
#include "tilec/IR/Ops.def"
};

bool hasTrait(OpKind kind, unsigned traits) {
  static const unsigned all[] = {
#define OP(kind, name, own, ...) own,
#include "tilec/IR/Ops.def"
  };
  return all[kind] & traits;
}

// An open hash table from names to kinds, since every pass asks about every op.
enum { TableSize = 512 };
static OpKind table[TableSize];

static OpKind *tableEntry(const char *name) {
  unsigned hash = 0;
  for (const char *c = name; *c; c++)
    hash = hash * 31 + (unsigned char)*c;
  while (table[hash % TableSize] &&
         strcmp(names[table[hash % TableSize]], name) != 0)
    hash++;
  return &table[hash % TableSize];
}

static void fillTable(void) {
  for (OpKind kind = OpOther + 1; kind < OpKindCount; kind++)
    *tableEntry(names[kind]) = kind;
}

OpKind opKindNamed(const char *name) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fillTable);
  return *tableEntry(name);
}

// A type id is one address in every context, so it can stand for the name.
OpKind opKind(MlirOperation op) {
  enum { Remembered = 256 };
  static _Thread_local struct {
    const void *id;
    OpKind kind;
  } recent[Remembered];
  const void *id = op.ptr ? mlirOperationGetTypeID(op).ptr : NULL;
  if (!id)
    return OpOther;
  size_t i = (uintptr_t)id / sizeof(void *) % Remembered;
  if (recent[i].id != id) {
    recent[i].id = id;
    recent[i].kind = opKindNamed(opName(op));
  }
  return recent[i].kind;
}

const char *opKindName(OpKind kind) { return names[kind]; }

const char *opName(MlirOperation op) {
  return mlirIdentifierStr(mlirOperationGetName(op)).data;
}

Values allocValues(Arena *arena, intptr_t count) {
  return (Values){ARENA_ARRAY(arena, MlirValue, count), count, count};
}

void appendValues(Arena *arena, Values *list, Values more) {
  FOR_EACH (value, more)
    VEC_PUSH(arena, *list, *value);
}

Values operandsOf(Arena *arena, MlirOperation op) {
  Values values = allocValues(arena, mlirOperationGetNumOperands(op));
  for (intptr_t i = 0; i < values.count; i++)
    values.at[i] = operandOf(op, i);
  return values;
}

Values resultsOf(Arena *arena, MlirOperation op) {
  Values values = allocValues(arena, mlirOperationGetNumResults(op));
  for (intptr_t i = 0; i < values.count; i++)
    values.at[i] = mlirOperationGetResult(op, i);
  return values;
}

Values argumentsOf(Arena *arena, MlirBlock block) {
  Values values = allocValues(arena, mlirBlockGetNumArguments(block));
  for (intptr_t i = 0; i < values.count; i++)
    values.at[i] = mlirBlockGetArgument(block, i);
  return values;
}

Values flowTargets(Arena *arena, MlirOperation terminator) {
  MlirOperation parent = parentOf(terminator);
  return opKind(parent) == OpWhile && opKind(terminator) == OpYield
             ? argumentsOf(arena, blockOf(parent, 0))
             : resultsOf(arena, parent);
}

MlirOperation definingOp(MlirValue value) {
  return mlirValueIsAOpResult(value) ? mlirOpResultGetOwner(value) : NO_OP;
}

bool isWithin(MlirOperation op, MlirOperation ancestor) {
  while (op.ptr && !sameOp(op, ancestor))
    op = parentOf(op);
  return op.ptr;
}

bool isDefinedWithin(MlirValue value, MlirOperation ancestor) {
  MlirOperation op = definingOp(value);
  return isWithin(
      op.ptr ? parentOf(op)
             : mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value)),
      ancestor);
}

MlirOperation enclosingOp(MlirOperation op, OpKind kind) {
  do
    op = parentOf(op);
  while (op.ptr && opKind(op) != kind);
  return op;
}

bool hasUses(MlirValue value) {
  return !mlirOpOperandIsNull(mlirValueGetFirstUse(value));
}

MlirOperation onlyUser(MlirValue value) {
  MlirOpOperand use = mlirValueGetFirstUse(value);
  if (mlirOpOperandIsNull(use) ||
      !mlirOpOperandIsNull(mlirOpOperandGetNextUse(use)))
    return NO_OP;
  return mlirOpOperandGetOwner(use);
}

// OpKindCount stands for any kind.
static void collect(Arena *arena, MlirOperation root, OpKind kind, Ops *ops) {
  for (intptr_t i = 0; i < mlirOperationGetNumRegions(root); i++)
    for (MlirBlock block = blockOf(root, i); block.ptr;
         block = mlirBlockGetNextInRegion(block))
      FOR_EACH_OP (op, block) {
        if (kind == OpKindCount || opKind(op) == kind)
          VEC_PUSH(arena, *ops, op);
        collect(arena, op, kind, ops);
      }
}

Ops nestedOpsOfKind(Arena *arena, MlirOperation root, OpKind kind) {
  Ops ops = {0};
  collect(arena, root, kind, &ops);
  return ops;
}

Ops nestedOps(Arena *arena, MlirOperation root) {
  return nestedOpsOfKind(arena, root, OpKindCount);
}

void replaceOp(MlirOperation op, MlirValue value) {
  mlirValueReplaceAllUsesOfWith(resultOf(op), value);
  mlirOperationDestroy(op);
}

void moveToEnd(MlirOperation op, MlirBlock block) {
  mlirOperationRemoveFromParent(op);
  mlirBlockAppendOwnedOperation(block, op);
}

static bool isDead(MlirOperation op) {
  intptr_t results = mlirOperationGetNumResults(op);
  for (intptr_t i = 0; i < results; i++)
    if (hasUses(mlirOperationGetResult(op, i)))
      return false;
  OpKind kind = opKind(op);
  return results && (kind == OpLoad || kind == OpAlloc || isEffectFree(op));
}

void eraseDeadOps(Arena *arena, MlirOperation root) {
  // Backwards, so users go before what they use, and bodies before their op.
  Ops ops = nestedOps(arena, root);
  for (intptr_t i = ops.count - 1; i >= 0; i--)
    if (isDead(ops.at[i]))
      mlirOperationDestroy(ops.at[i]);
}

MlirValue mappedValue(const Map *map, MlirValue value) {
  const void *found = mapGet(map, value.ptr);
  return found ? (MlirValue){found} : value;
}

// The scalar attribute that a value holds everywhere, or null.
static MlirAttribute uniformConstant(MlirValue value) {
  MlirOperation op = definingOp(value);
  OpKind kind = opKind(op);
  if (kind == OpSplat)
    return uniformConstant(operandOf(op, 0));
  if (kind != OpConstant)
    return mlirAttributeGetNull();
  MlirAttribute attribute = getAttr(op, "value");
  if (mlirAttributeIsADenseElements(attribute) &&
      mlirDenseElementsAttrIsSplat(attribute))
    return mlirDenseElementsAttrGetSplatValue(attribute);
  return attribute;
}

bool constantInt(MlirValue value, int64_t *result) {
  MlirAttribute attribute = uniformConstant(value);
  if (!attribute.ptr || !mlirAttributeIsAInteger(attribute))
    return false;
  *result = mlirIntegerAttrGetValueInt(attribute);
  if (elementBits(typeOf(value)) == 1)
    *result &= 1;
  return true;
}

bool isZero(MlirValue value) {
  MlirAttribute attribute = uniformConstant(value);
  if (attribute.ptr && mlirAttributeIsAFloat(attribute)) {
    double number = mlirFloatAttrGetValueDouble(attribute);
    return number == 0 && !signbit(number);
  }
  return attrInt(attribute, 1) == 0;
}
