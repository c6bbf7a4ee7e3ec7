// Derivation.h: the arithmetic that gave a scalar, with no constant folded.
//
// A symbol forgets that the 5 in a grid was `160 // BN`. Roundings.c needs to
// know, so scalars carry this record while a kernel's roundings are wanted.
#ifndef TILEC_FRONTEND_DERIVATION_H
#define TILEC_FRONTEND_DERIVATION_H

#include "Value.h"

typedef enum {
  ByOperator,
  ByRoundingUp, // cdiv or ceil.
  ByFunction,   // Any other function of the operands, or a choice among them.
  ByCounting,   // A program's id or a loop's variable, from its first value.
} DerivationKind;

struct Derivation {
  DerivationKind kind;
  Operator op;
  Items operands;
  uint64_t fingerprint;
};

// Each returns `result`, with the record if it is a scalar that needs one.
const Value *derive(Lowering *l, const Value *result, DerivationKind kind,
                    Items operands);
const Value *deriveByOperator(Lowering *l, const Value *result, Operator op,
                              const Value *a, const Value *b);
const Value *deriveByBuiltin(Lowering *l, const Value *result, const char *name,
                             Items arguments);
// For the same number as `source`, in another type.
const Value *keepDerivation(Lowering *l, const Value *result,
                            const Value *source);

// Two builds of a kernel, in one context, give one fingerprint to the scalars
// that they compute alike, from the same constants.
uint64_t fingerprintOf(Lowering *l, const Value *scalar);
uint64_t mixFingerprints(uint64_t a, uint64_t b);

static inline bool isDerivedBy(const Value *value, Operator op) {
  const Derivation *how = value->derivation;
  return how && how->kind == ByOperator && how->op == op;
}

#endif
