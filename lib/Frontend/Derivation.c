#include "Derivation.h"
#include "Lowering.h"

#include "tilec/Support/Hash.h"

#include <string.h>

uint64_t mixFingerprints(uint64_t a, uint64_t b) {
  char bytes[sizeof(a) + sizeof(b)];
  memcpy(bytes, &a, sizeof(a));
  memcpy(bytes + sizeof(a), &b, sizeof(b));
  return hashBytes(bytes, sizeof(bytes));
}

uint64_t fingerprintOf(Lowering *l, const Value *scalar) {
  if (scalar->derivation)
    return scalar->derivation->fingerprint;
  if (scalar->kind == ValueLiteral)
    return mixFingerprints(ValueLiteral, scalar->integer);
  const Symbol *symbol = launchSymbolOf(l, scalar);
  return symbol ? (uintptr_t)symbolFormula(&l->symbols, symbol) : 0;
}

// Constant bools are told apart by their addresses, so they cannot be copied.
static bool needsRecord(const Lowering *l, const Value *value) {
  return l->roundings && isScalar(value) &&
         !(value->kind == ValueLiteral && value->element == ElementBool);
}

static const Value *withRecord(Lowering *l, const Value *result,
                               const Derivation *how) {
  Value *copy = copyValue(l, result);
  copy->derivation = how;
  return copy;
}

static const Value *record(Lowering *l, const Value *result,
                           DerivationKind kind, Operator op, Items operands) {
  if (!needsRecord(l, result))
    return result;
  Derivation *how = ARENA_NEW(l->arena, Derivation);
  *how = (Derivation){kind, op, .fingerprint = mixFingerprints(kind, op)};
  FOR_EACH (operand, operands) {
    if (!*operand || !isScalar(*operand)) {
      if (kind == ByOperator)
        return result;
      continue;
    }
    VEC_PUSH(l->arena, how->operands, *operand);
    how->fingerprint =
        mixFingerprints(how->fingerprint, fingerprintOf(l, *operand));
  }
  return withRecord(l, result, how);
}

const Value *derive(Lowering *l, const Value *result, DerivationKind kind,
                    Items operands) {
  return record(l, result, kind, OperatorAdd, operands);
}

const Value *deriveByOperator(Lowering *l, const Value *result, Operator op,
                              const Value *a, const Value *b) {
  return record(l, result, ByOperator, op, ITEMS(a, b));
}

// Most built-ins are made of operators, which have left a record already.
const Value *deriveByBuiltin(Lowering *l, const Value *result, const char *name,
                             Items arguments) {
  if (!needsRecord(l, result))
    return result;
  const char *dot = strrchr(name, '.');
  name = dot ? dot + 1 : name;
  if (!strcmp(name, "ceil"))
    return derive(l, result, ByRoundingUp, arguments);
  if (!strcmp(name, "program_id"))
    return derive(l, result, ByCounting, (Items){0});
  FOR_EACH (argument, arguments)
    if (!result->derivation && *argument && (*argument)->derivation)
      return derive(l, result, ByFunction, arguments);
  return result;
}

const Value *keepDerivation(Lowering *l, const Value *result,
                            const Value *source) {
  return needsRecord(l, result) && source->derivation != result->derivation
             ? withRecord(l, result, source->derivation)
             : result;
}
