#include "tilec/Dialect/Interface.h"

#include <string.h>

// Bit 0 of the index is for reading, and bit 1 for writing.
static const char *const accessNames[] = {"none", "read", "write", "readwrite"};

const char *accessName(const Formal *formal) {
  return accessNames[formal->isRead + 2 * formal->isWritten];
}

bool sameFormal(const Formal *a, const Formal *b) {
  return a->kind == b->kind && !strcmp(a->name, b->name) &&
         a->element == b->element && accessName(a) == accessName(b) &&
         a->initial.ptr == b->initial.ptr && a->rank == b->rank &&
         !memcmp(a->size, b->size, a->rank * sizeof(Formula));
}

static MlirAttribute formalAttr(MlirContext context, const Formal *formal) {
  MlirAttribute name = stringAttr(context, formal->name),
                element = stringAttr(context, elementName(formal->element));
  if (formal->kind == PassedScalar)
    return recordAttr(
        &(HostRecord){RecordScalar, {name, element, formal->initial}});
  return recordAttr(
      &(HostRecord){RecordMemory,
                    {name, element, stringAttr(context, accessName(formal)),
                     formulasAttr(context, formal->size, formal->rank)}});
}

static bool readMemory(MlirAttribute access, MlirAttribute sizes,
                       Formal *formal) {
  intptr_t rank = formulaCount(sizes), bits = 0;
  while (bits < COUNT_OF(accessNames) && !isString(access, accessNames[bits]))
    bits++;
  if (rank > MaxViewRank || bits == COUNT_OF(accessNames))
    return false;
  formal->kind = rank ? PassedView : PassedPointer;
  formal->isRead = bits & 1;
  formal->isWritten = bits & 2;
  for (; formal->rank < rank; formal->rank++)
    formal->size[formal->rank] = formulaAt(sizes, formal->rank);
  return true;
}

bool readFormal(MlirAttribute attribute, Formal *formal) {
  HostRecord record = recordOf(attribute);
  if (record.kind != RecordScalar && record.kind != RecordMemory)
    return false;
  *formal = (Formal){PassedScalar, attrString(record.fields[0])};
  if (!findElement(attrString(record.fields[1]), &formal->element))
    return false;
  if (record.kind == RecordMemory)
    return readMemory(record.fields[2], record.fields[3], formal);
  formal->initial = record.fields[2];
  return true;
}

MlirType viewOfSizes(int rank, const Formula *sizes, MlirType element) {
  int64_t shape[MaxRank];
  for (int axis = 0; axis < rank; axis++)
    if (!formulaNumber(sizes[axis], &shape[axis]))
      shape[axis] = DYNAMIC_SIZE;
  return viewType(rank, shape, element);
}

const Formal *formalNamed(const Interface *interface, const char *name) {
  FOR_EACH (formal, interface->formals)
    if (!strcmp(formal->name, name))
      return formal;
  return NULL;
}

static MlirAttribute interfaceAttr(Arena *arena, MlirContext context,
                                   const Interface *interface) {
  Formals formals = interface->formals;
  MlirAttribute *entries = ARENA_ARRAY(arena, MlirAttribute, formals.count);
  for (intptr_t i = 0; i < formals.count; i++)
    entries[i] = formalAttr(context, &formals.at[i]);
  return recordAttr(
      &(HostRecord){RecordInterface,
                    {stringAttr(context, interface->name),
                     mlirArrayAttrGet(context, formals.count, entries),
                     formulasAttr(context, interface->assertions.at,
                                  interface->assertions.count)}});
}

MlirAttribute interfaceAttrOf(MlirOperation op) {
  OpKind kind = opKind(op);
  MlirAttribute attribute = kind == OpGraph  ? getAttr(op, "interface")
                            : kind == OpFunc ? getAttr(op, AttrKernel)
                                             : mlirAttributeGetNull();
  return recordOf(attribute).kind == RecordInterface ? attribute
                                                     : mlirAttributeGetNull();
}

const char *interfaceName(MlirOperation op) {
  return attrString(recordOf(interfaceAttrOf(op)).fields[0]);
}

Interface interfaceOf(Arena *arena, MlirOperation op) {
  HostRecord record = recordOf(interfaceAttrOf(op));
  MlirAttribute formals = record.fields[1];
  Interface interface = {attrString(record.fields[0]),
                         .assertions = formulasIn(arena, record.fields[2])};
  Formal formal;
  for (intptr_t i = 0; i < arrayLength(formals); i++)
    if (readFormal(mlirArrayAttrGetElement(formals, i), &formal))
      VEC_PUSH(arena, interface.formals, formal);
  return interface;
}

void setInterface(Arena *arena, MlirOperation op, const Interface *interface) {
  MlirAttribute attribute =
      interfaceAttr(arena, mlirOperationGetContext(op), interface);
  if (opKind(op) == OpGraph)
    setAttr(op, "interface", attribute);
  else
    setAttr(op, AttrKernel, attribute);
}

void declareInterface(Arena *arena, MlirOperation kernel,
                      const Interface *interface) {
  MlirContext context = mlirOperationGetContext(kernel);
  intptr_t count = interface->formals.count;
  MlirType *types = ARENA_ARRAY(arena, MlirType, count);
  MlirAttribute *attributes = ARENA_ARRAY(arena, MlirAttribute, count);
  for (intptr_t i = 0; i < count; i++) {
    const Formal *formal = &interface->formals.at[i];
    MlirNamedAttribute entries[] = {
        namedAttr(AttrName, stringAttr(context, formal->name)),
        namedAttr(AttrShape,
                  formulasAttr(context, formal->size, formal->rank))};
    attributes[i] =
        mlirDictionaryAttrGet(context, formal->rank ? 2 : 1, entries);
    types[i] = typeOf(mlirBlockGetArgument(blockOf(kernel, 0), i));
  }
  setStringAttr(kernel, "sym_name", interface->name);
  setAttr(kernel, "function_type",
          mlirTypeAttrGet(mlirFunctionTypeGet(context, count, types, 0, NULL)));
  removeAttr(kernel, "arg_attrs");
  if (count)
    setAttr(kernel, "arg_attrs", mlirArrayAttrGet(context, count, attributes));
  setInterface(arena, kernel, interface);
}

bool isVariantOf(MlirOperation op, const char *kernel) {
  const char *name = opKind(op) == OpFunc ? interfaceName(op) : NULL;
  return name && !strcmp(name, kernel);
}

MlirOperation findKernel(MlirOperation module, const char *name) {
  FOR_EACH_OP (op, blockOf(module, 0))
    if (isVariantOf(op, name))
      return op;
  return NO_OP;
}
