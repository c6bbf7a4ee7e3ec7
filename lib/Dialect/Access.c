#include "tilec/Dialect/Access.h"

#include <string.h>

// Walks the groups of operands in the order that TableGen declares them.
typedef struct {
  MlirOperation op;
  MlirAttribute sizes;
  intptr_t group, operand;
} GroupReader;

static int readGroup(GroupReader *reader, MlirValue *values, int capacity) {
  int count = mlirDenseI32ArrayGetElement(reader->sizes, reader->group++);
  for (int i = 0; i < count && i < capacity; i++)
    values[i] = operandOf(reader->op, reader->operand + i);
  reader->operand += count;
  return count;
}

Access accessOf(MlirOperation op) {
  GroupReader reader = {op, getAttr(op, "operandSegmentSizes")};
  Access access = {0};
  readGroup(&reader, &access.memory, 1);
  access.rank = readGroup(&reader, access.index, MaxRank);
  readGroup(&reader, &access.mask, 1);
  getIntsAttr(op, "steps", access.step, MaxRank);
  access.cache = getStringAttr(op, "cache");
  access.eviction = getStringAttr(op, "eviction");
  OpKind kind = opKind(op);
  if (kind == OpLoad) {
    readGroup(&reader, &access.other, 1);
    access.sizeCount = readGroup(&reader, access.size, MaxRank);
    access.type = typeOf(resultOf(op));
  } else if (kind == OpStore) {
    readGroup(&reader, &access.value, 1);
    access.type = typeOf(access.value);
  } else if (kind == OpAtomic) {
    readGroup(&reader, &access.expected, 1);
    readGroup(&reader, &access.value, 1);
    access.type = typeOf(access.value);
    access.update = getStringAttr(op, "update");
    access.order = getStringAttr(op, "order");
    access.scope = getStringAttr(op, "scope");
  } else if (kind == OpPrefetch) {
    access.type = mlirTypeAttrGetValue(getAttr(op, "tile"));
  } else {
    readGroup(&reader, &access.buffer, 1);
    readGroup(&reader, &access.ring, 1);
    Shape shape = valueShape(access.buffer);
    access.type = mlirRankedTensorTypeGet(shape.rank, shape.dim,
                                          elementType(typeOf(access.buffer)),
                                          getAttr(op, "layout"));
  }
  return access;
}

bool isBlockAccess(const Access *access) {
  for (int axis = 0; axis < access->rank; axis++)
    if (isTile(typeOf(access->index[axis])))
      return false;
  return !access->mask.ptr;
}

typedef struct {
  MlirValue operands[2 * MaxRank + 4];
  int32_t sizes[5];
  intptr_t operandCount, groupCount;
} GroupWriter;

static void writeGroup(GroupWriter *writer, const MlirValue *values,
                       int count) {
  for (int i = 0; i < count; i++)
    writer->operands[writer->operandCount++] = values[i];
  writer->sizes[writer->groupCount++] = count;
}

static void writeOptional(GroupWriter *writer, MlirValue value) {
  writeGroup(writer, &value, value.ptr != NULL);
}

static GroupWriter writeAddress(const Access *access) {
  GroupWriter writer = {0};
  writeOptional(&writer, access->memory);
  writeGroup(&writer, access->index, access->rank);
  writeOptional(&writer, access->mask);
  return writer;
}

static MlirOperation finish(Builder *b, OpKind kind, const Access *access,
                            GroupWriter *writer) {
  MlirOperation op = buildOp(
      b, opKindName(kind), (Values){writer->operands, writer->operandCount},
      &access->type, kind == OpLoad || kind == OpAtomic, 0);
  setSegments(op, writer->sizes, writer->groupCount);
  setIntsAttr(op, "steps", access->step, access->rank);
  const char *const words[][2] = {{"cache", access->cache},
                                  {"eviction", access->eviction},
                                  {"update", access->update},
                                  {"order", access->order},
                                  {"scope", access->scope}};
  for (int i = 0; i < COUNT_OF(words) && kind != OpCopy && kind != OpPrefetch;
       i++)
    if (words[i][1])
      setStringAttr(op, words[i][0], words[i][1]);
  return op;
}

MlirValue buildLoad(Builder *b, const Access *access) {
  GroupWriter writer = writeAddress(access);
  writeOptional(&writer, access->other);
  writeGroup(&writer, access->size, access->sizeCount);
  return resultOf(finish(b, OpLoad, access, &writer));
}

MlirOperation buildStore(Builder *b, const Access *access) {
  GroupWriter writer = writeAddress(access);
  writeOptional(&writer, access->value);
  return finish(b, OpStore, access, &writer);
}

MlirOperation buildAccessOp(Builder *b, const Access *access) {
  if (!access->update)
    return access->value.ptr ? buildStore(b, access)
                             : definingOp(buildLoad(b, access));
  GroupWriter writer = writeAddress(access);
  writeOptional(&writer, access->expected);
  writeOptional(&writer, access->value);
  return finish(b, OpAtomic, access, &writer);
}

MlirOperation buildPrefetchOp(Builder *b, const Access *access) {
  GroupWriter writer = writeAddress(access);
  MlirOperation op = finish(b, OpPrefetch, access, &writer);
  setAttr(op, "tile", mlirTypeAttrGet(access->type));
  return op;
}

MlirOperation buildCopy(Builder *b, const Access *access, const char *engine) {
  GroupWriter writer = writeAddress(access);
  writeOptional(&writer, access->buffer);
  writeOptional(&writer, access->ring);
  MlirOperation op = finish(b, OpCopy, access, &writer);
  setStringAttr(op, "engine", engine);
  setAttr(op, "layout", mlirRankedTensorTypeGetEncoding(access->type));
  return op;
}

MadeView madeViewOf(MlirOperation op) {
  MadeView view = {operandOf(op, 0), operandOf(op, 1),
                   valueShape(resultOf(op)).rank};
  for (int axis = 0; axis < view.rank; axis++) {
    view.size[axis] = operandOf(op, 2 + axis);
    view.stride[axis] = operandOf(op, 2 + view.rank + axis);
  }
  return view;
}

MlirValue buildSubview(Builder *b, MlirValue view, Values offsets,
                       const int64_t *axes, Values sizes) {
  MlirValue operands[1 + 2 * MaxRank] = {view};
  int64_t shape[MaxRank];
  intptr_t count = 1;
  FOR_EACH (offset, offsets)
    operands[count++] = *offset;
  for (intptr_t axis = 0; axis < sizes.count; axis++) {
    shape[axis] = DYNAMIC_SIZE;
    operands[count++] = sizes.at[axis];
  }
  MlirValue part = buildValue(
      b, OpSubview, viewType(sizes.count, shape, elementType(typeOf(view))),
      (Values){operands, count});
  setSegments(definingOp(part), (int32_t[]){1, offsets.count, sizes.count}, 3);
  setIntsAttr(definingOp(part), "axes", axes, sizes.count);
  return part;
}

MlirValue buildMakeView(Builder *b, MlirValue pointer, MlirValue offset,
                        Values sizes, Values strides) {
  MlirValue operands[2 + 2 * MaxRank] = {pointer, offset};
  int64_t shape[MaxRank];
  for (intptr_t axis = 0; axis < sizes.count; axis++) {
    shape[axis] = DYNAMIC_SIZE;
    operands[2 + axis] = sizes.at[axis];
    operands[2 + sizes.count + axis] = strides.at[axis];
  }
  return buildValue(b, OpMakeView,
                    viewType(sizes.count, shape, elementType(typeOf(pointer))),
                    (Values){operands, 2 + 2 * sizes.count});
}

static Ops nestedOpsWhere(Arena *arena, MlirOperation root,
                          bool (*test)(OpKind)) {
  Ops ops = nestedOps(arena, root), found = {0};
  FOR_EACH (op, ops)
    if (test(opKind(*op)))
      VEC_PUSH(arena, found, *op);
  return found;
}

Ops nestedAccesses(Arena *arena, MlirOperation root) {
  return nestedOpsWhere(arena, root, isAccess);
}

Ops nestedWrites(Arena *arena, MlirOperation root) {
  return nestedOpsWhere(arena, root, isWrite);
}

bool isUpdate(const Access *access, const char *update) {
  return access->update && !strcmp(access->update, update);
}

bool releases(MlirOperation op) {
  return opKind(op) == OpAtomic && !stringAttrIs(op, "order", "relaxed") &&
         !stringAttrIs(op, "order", "acquire");
}

// A program that ignores what it read cannot know whose writes it has acquired.
bool acquires(MlirOperation op) {
  return opKind(op) == OpAtomic &&
         (hasAttr(op, "order") ? !strncmp(getStringAttr(op, "order"), "acq", 3)
                               : hasUses(resultOf(op)));
}

bool isBulkReduction(MlirOperation op) {
  if (opKind(op) != OpAtomic)
    return false;
  Access access = accessOf(op);
  return isUpdate(&access, "addf") && elementBits(access.type) <= 32 &&
         !hasUses(resultOf(op)) && stringAttrIs(op, "order", "relaxed") &&
         !stringAttrIs(op, "scope", "sys");
}

int atomicVectorLength(const Access *access, const Target *target) {
  int bytes = elementBytes(access->type);
  bool addsFloats = isUpdate(access, "addf") && bytes < 8;
  if (isUpdate(access, "load") ||
      (addsFloats && hasFeature(target, FeatureVectorAtomics)))
    return 16 / bytes;
  return addsFloats && mlirTypeIsAF16(elementType(access->type)) ? 2 : 1;
}

bool isShiftedView(MlirValue memory) {
  MlirOperation view = definingOp(memory);
  return view.ptr && hasAttr(view, AttrShifted);
}

MlirValue rootMemory(MlirValue memory) {
  while (definingKind(memory) == OpSubview ||
         definingKind(memory) == OpMakeView)
    memory = operandOf(definingOp(memory), 0);
  return memory;
}

bool isViewParameter(MlirValue memory) {
  if (!isView(typeOf(memory)) || !mlirValueIsABlockArgument(memory))
    return false;
  MlirBlock block = mlirBlockArgumentGetOwner(memory);
  return opKind(mlirBlockGetParentOperation(block)) == OpFunc;
}

Vector vectorOf(MlirOperation op) {
  int64_t fields[] = {-1, 1};
  getIntsAttr(op, AttrVector, fields, 2);
  return (Vector){fields[0], fields[1]};
}

void setVector(MlirOperation op, Vector vector) {
  setIntsAttr(op, AttrVector, (int64_t[]){vector.axis, vector.length}, 2);
}

Shape liveShape(MlirOperation op) {
  Shape shape = shapeOf(accessOf(op).type);
  getIntsAttr(op, AttrLive, shape.dim, shape.rank);
  return shape;
}

void copyAccessHints(MlirOperation from, MlirOperation to) {
  copyAttr(from, to, AttrVector);
  copyAttr(from, to, AttrLive);
  copyAttr(from, to, AttrRagged);
}
