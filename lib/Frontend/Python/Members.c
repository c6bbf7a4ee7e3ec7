// Members.c: the attributes and methods of values in Triton source.
#include "Python.h"
#include "Triton/Triton.h"

#include <string.h>

static const Value *blockType(Lowering *l, const Value *inner,
                              const Value *shape) {
  return shape->items.count
             ? copyValue(l, &(Value){ValueBlockType, inner->element,
                                     .inner = inner, .shape = shape})
             : inner;
}

static const Value *productOf(Lowering *l, const Value *shape) {
  const Value *count = intLiteral(l, 1);
  FOR_EACH (length, shape->items)
    count = binary(l, OperatorMultiply, count, *length);
  return count;
}

static const Value *boundMethod(Lowering *l, const Builtin *table,
                                const Value *base, Name name) {
  const Builtin *method = findIn(table, name);
  return method ? builtinValue(l, method, base) : NULL;
}

//===--- Types ------------------------------------------------------------===//

// `name` is what follows "is_". Returns null if there is no such test.
static const Value *testType(const Value *type, const char *name) {
  Element element = type->element, named;
  bool isNumber = type->kind == ValueType,
       isFloat = isNumber && isFloatElement(element);
  const struct {
    const char *name;
    bool holds;
  } tests[] = {
      {"floating", isFloat},
      {"standard_floating", isFloat && !isFloat8Element(element)},
      {"fp8", isNumber && isFloat8Element(element)},
      {"int", isNumber && !isFloat},
      {"int_signed", isNumber && isSignedElement(element)},
      {"int_unsigned", isNumber && !isFloat && !isSignedElement(element)},
      {"bool", isNumber && element == ElementBool},
      {"ptr", type->kind == ValuePointerType},
      {"block", type->kind == ValueBlockType},
      {"const", false},
      {"void", false},
      {"fp8e4b8", false},
      {"fp8e4b15", false},
      {"fp8e5b16", false}};
  for (int i = 0; i < COUNT_OF(tests); i++)
    if (!strcmp(name, tests[i].name))
      return boolLiteral(tests[i].holds);
  return findTritonType(name, &named)
             ? boolLiteral(isNumber && element == named)
             : NULL;
}

static const Value *lowerAnswer(Lowering *l, Arguments a) {
  (void)l;
  return a.at[0];
}

// A method that takes nothing, and whose result is known already.
static const Value *answering(Lowering *l, const Value *result) {
  static const Builtin answer = {"method", "self", lowerAnswer};
  return result ? builtinValue(l, &answer, result) : NULL;
}

static const Value *floatTypeMember(Lowering *l, Element element, Name name) {
  static const int mantissas[ElementCount] = {
      [ElementF8e4m3] = 3, [ElementF8e5m2] = 2, [ElementF16] = 10,
      [ElementBf16] = 7,   [ElementF32] = 23,   [ElementF64] = 52};
  if (!strcmp(name, "fp_mantissa_width"))
    return intLiteral(l, mantissas[element]);
  int exponentBits = elementWidth(element) - 1 - mantissas[element];
  return !strcmp(name, "exponent_bias")
             ? intLiteral(l, (1 << (exponentBits - 1)) - 1)
             : NULL;
}

static const Value *numberTypeMember(Lowering *l, Element element, Name name) {
  int width = elementWidth(element);
  if (!strcmp(name, "name"))
    return textValue(l, tritonTypeName(element));
  if (!strcmp(name, "primitive_bitwidth"))
    return intLiteral(l, width);
  if (!strcmp(name, "itemsize"))
    return intLiteral(l, width / 8);
  if (isFloatElement(element))
    return floatTypeMember(l, element, name);
  bool isSigned = isSignedElement(element);
  if (!strcmp(name, "get_int_max_value"))
    return answering(l,
                     unsignedLiteral(l, UINT64_MAX >> (64 - width + isSigned)));
  if (!strcmp(name, "get_int_min_value"))
    return answering(
        l, intLiteral(l, isSigned ? elementInterval(element).low : 0));
  return !strcmp(name, "int_bitwidth") ? intLiteral(l, width) : NULL;
}

static const Value *typeMember(Lowering *l, const Value *type, Name name) {
  if (!strncmp(name, "is_", 3))
    return answering(l, testType(type, name + 3));
  if (!strcmp(name, "scalar"))
    return type->kind == ValueBlockType ? type->inner : type;
  if (type->kind == ValueType)
    return numberTypeMember(l, type->element, name);
  if (!strcmp(name, "element_ty"))
    return type->inner ? type->inner : typeValue(l, type->element);
  if (type->kind == ValuePointerType)
    return NULL;
  if (!strcmp(name, "get_block_shapes"))
    return answering(l, type->shape);
  return !strcmp(name, "shape")   ? type->shape
         : !strcmp(name, "numel") ? productOf(l, type->shape)
                                  : NULL;
}

//===--- Tensors ----------------------------------------------------------===//

static const Value *blockTypeOf(Lowering *l, const Value *block) {
  return blockType(l, typeValue(l, block->items.at[BlockBase]->element),
                   block->items.at[BlockLengths]);
}

static const Value *dtypeOf(Lowering *l, const Value *tensor) {
  if (tensor->kind == ValuePointer)
    return pointerTypeValue(l, tensor->element);
  if (tensor->kind != ValueBlockPointer)
    return typeValue(l, ownElement(l, tensor));
  const Value *inner = blockTypeOf(l, tensor);
  return copyValue(l,
                   &(Value){ValuePointerType, inner->element, .inner = inner});
}

static const Value *tensorMember(Lowering *l, const Value *tensor, Name name) {
  if (!strcmp(name, "dtype"))
    return dtypeOf(l, tensor);
  if (!strcmp(name, "type"))
    return blockType(l, dtypeOf(l, tensor), shapeTuple(l, tensor));
  if (!strcmp(name, "shape"))
    return shapeTuple(l, tensor);
  if (!strcmp(name, "numel"))
    return productOf(l, shapeTuple(l, tensor));
  if (!strcmp(name, "T"))
    return callValue(l, builtinValue(l, findTritonBuiltin("trans"), NULL),
                     ITEMS(tensor));
  if (isIntLiteral(tensor) && !strcmp(name, "bit_length")) {
    uint64_t size = tensor->integer < 0 ? -(uint64_t)tensor->integer
                                        : (uint64_t)tensor->integer;
    return answering(l, intLiteral(l, size ? 64 - __builtin_clzll(size) : 0));
  }
  if (!strcmp(name, "atomic_poll")) {
    Value *bound = copyFunction(
        l, expectMember(l, libraryModule(l, "triton.language"), name));
    bound->closure->receiver = tensor;
    return bound;
  }
  const Builtin *method = findTritonBuiltin(name);
  return method && method->flags & IsMethod ? builtinValue(l, method, tensor)
                                            : NULL;
}

static const Value *descriptorMember(Lowering *l, const Value *descriptor,
                                     Name name) {
  const Value *const *parts = descriptor->items.at;
  return !strcmp(name, "dtype")        ? typeValue(l, parts[BlockBase]->element)
         : !strcmp(name, "block_type") ? blockTypeOf(l, descriptor)
         : !strcmp(name, "block_shape") ? parts[BlockLengths]
         : !strcmp(name, "shape")       ? parts[BlockShape]
         : !strcmp(name, "strides") && parts[BlockStrides] != &noneValue
             ? parts[BlockStrides]
             : boundMethod(l, descriptorMethods, descriptor, name);
}

static const Value *ownMember(Lowering *l, const Value *base, Name name) {
  if (isType(base))
    return typeMember(l, base, name);
  const Value *own = isEnumMember(base) ? enumAttribute(l, base, name) : NULL;
  if (own)
    return own;
  switch (base->kind) {
  case ValueNamespace:
    return namespaceMember(l, base, name);
  case ValueLiteral:
  case ValueTile:
  case ValuePointer:
  case ValueBlockPointer:
    return tensorMember(l, base, name);
  case ValueDescriptor:
    return descriptorMember(l, base, name);
  case ValueRecord:
    own = entryIn(base, stringValue(l, name));
    return own || !base->object || !base->object->type
               ? own
               : classMember(l, base->object->type, base, name);
  case ValueConstexpr:
    return !strcmp(name, "value") ? base->inner
                                  : memberOf(l, base->inner, name);
  case ValueString:
    return boundMethod(l, stringMethods, base, name);
  case ValueDict:
    return boundMethod(l, dictMethods, base, name);
  case ValueHelper:
    return !strcmp(name, "__name__") && !base->closure->wrapper
               ? textValue(l, base->closure->name)
               : NULL;
  case ValueSlice:
    return !strcmp(name, "start")  ? base->items.at[0]
           : !strcmp(name, "stop") ? base->items.at[1]
           : !strcmp(name, "step") ? base->items.at[2]
                                   : NULL;
  case ValueTuple:
    return !strcmp(name, "values") ? base
                                   : boundMethod(l, listMethods, base, name);
  default:
    return NULL;
  }
}

const Value *constexprType(Lowering *l, const Value *constant) {
  Items fields = {0};
  appendItems(l, &fields, ITEMS(textValue(l, "value"), constant));
  return compoundValue(l, ValueRecord, fields);
}

// A constant stands for its own tl.constexpr.
const Value *memberOf(Lowering *l, const Value *base, Name name) {
  if (!strcmp(name, "type") &&
      (base->kind == ValueString || base->kind == ValueNone ||
       (base->kind == ValueLiteral && base->isWeak)))
    return constexprType(l, base);
  const Value *member = ownMember(l, base, name);
  return member || strcmp(name, "value") != 0 || !isConstant(base) ? member
                                                                   : base;
}

// Null, or the names that Triton itself has in this module.
static const char *tritonsNames(Lowering *l, const Value *base) {
  const Scope *scope = base->kind == ValueNamespace ? base->source : NULL;
  return scope ? exportedNames(l, scope) : NULL;
}

// Whether it is one of the built-ins that tilec adds. Host code that tests for
// one must not find it.
static bool isAddition(Lowering *l, const Value *base, Name name,
                       const Value *member) {
  const char *names = tritonsNames(l, base);
  return names && member && member->kind == ValueBuiltin &&
         l->host->isImporting && !isAmong(name, names) &&
         !valueIn(base->source->names, name);
}

// Python gives modules and classes names of its own, and a model is partial.
static bool isSureToLack(Lowering *l, const Value *base, Name name) {
  assert(base);
  const char *names = tritonsNames(l, base);
  if (names && isAmong(name, names))
    return false;
  const Scope *scope = base->kind == ValueNamespace ? base->source
                       : base->object               ? base->object->type
                                                    : NULL;
  if (*name == '_' && (isDunder(name) || (scope && scope->class)))
    return false;
  if (!scope || !scope->class)
    return base == &noneValue || (scope && scope->kind != ScopeHost);
  return scope->kind == ScopeSource && !scope->class->hasHiddenBase &&
         scope->class->kind <= ClassFrozenData;
}

const Value *memberIfAny(Lowering *l, const Value *base, Name name) {
  bool isStrict = l->host->isImporting || base->kind == ValueNamespace ||
                  (base->kind == ValueRecord && l->frame->isHost);
  const Value *member =
      (isStrict ? ownMember : memberOf)(l, expectKnown(l, NULL, base), name);
  const Variable *variable =
      base->kind == ValueNamespace && base->source && base->source->names
          ? mapGet(&base->source->names->byName, name)
          : NULL;
  bool isNumbers = base->kind == ValueLiteral && !isEnumMember(base);
  if (member ? (variable && variable->mayBeUnbound) || (isStrict && isNumbers)
             : isStrict && !isSureToLack(l, base, name))
    fail(l, "only running Python can tell whether %s has a '%s'",
         describe(l, base), name);
  return member && !isAddition(l, base, name, member)
             ? expectKnown(l, name, member)
             : NULL;
}

const Value *memberOrRaise(Lowering *l, const Value *base, Name name,
                           const char *exception) {
  bool isStrict = l->host->isImporting &&
                  (base->object || classOf(base) || l->host->guards);
  const Value *member = (isStrict ? ownMember : memberOf)(l, base, name);
  if (member && !(l->host->guards && isAddition(l, base, name, member)))
    return member;
  exception = isSureToLack(l, base, name) ? exception : NULL;
  if (base->kind != ValueNamespace)
    raiseError(l, exception, "%s has no attribute '%s'", describe(l, base),
               name);
  if (base->source->kind == ScopeSource)
    raiseError(l, exception, "'%s' has no member '%s'", base->string, name);
  raiseError(l, exception, "%s.%s is not supported", base->string, name);
}

const Value *expectMember(Lowering *l, const Value *base, Name name) {
  return memberOrRaise(l, base, name, "AttributeError");
}

void storeMember(Lowering *l, const Value *base, Name name,
                 const Value *value) {
  Scope *scope = base->kind == ValueNamespace ? base->source : NULL;
  const Scope *type = base->object ? base->object->type : NULL;
  if (isAmong(name, "__doc__ __module__") &&
      (scope || base->kind == ValueHelper))
    return;
  // A property, or something unknown, in the class may take the assignment.
  const Value *inherited = type ? inheritedMember(l, type, name) : NULL;
  bool isPlain =
      !isDunder(name) && (!inherited || (inherited->kind != ValueHelper &&
                                         inherited->kind != ValueUnknown));
  if (isPlain && base->kind == ValueRecord &&
      (!type || type->class->kind <= ClassAggregate))
    storeEntry(l, base, stringValue(l, name), value);
  else if (isPlain && scope && scope->names && l->host->isImporting &&
           (!scope->class || scope->class->kind < ClassNamedTuple))
    setVariable(l, variableIn(l, scope->names, name), value);
  else
    fail(l, "only running Python can set the '%s' of %s", name,
         describe(l, base));
}
