#include "Precedents.h"

#include <string.h>

// A key holds each address modulo this.
enum { KEPT_ALIGNMENT = 256 };

// How much of a value is the same in all calls that have one key.
typedef enum { KNOWN_NOT, KNOWN_LOW_BITS, KNOWN_WHOLLY } Knowledge;

static Knowledge knowledgeOf(const Expression *x, const unsigned char *slots) {
  if (!x || x->op == OP_CONSTANT)
    return KNOWN_WHOLLY;
  if (x->op == OP_SLOT)
    return slots[x->value];
  Knowledge least = KNOWN_WHOLLY;
  const Expression *operands[] = {x->a, x->b, x->c};
  for (int i = 0; i < 3; i++) {
    Knowledge own = knowledgeOf(operands[i], slots);
    least = own < least ? own : least;
  }
  if (least != KNOWN_LOW_BITS || x->op == OP_OR)
    return least;
  bool takesLowBits = x->op == OP_REMAINDER && x->b->op == OP_CONSTANT &&
                      x->b->value > 0 && KEPT_ALIGNMENT % x->b->value == 0;
  return takesLowBits ? KNOWN_WHOLLY : KNOWN_NOT;
}

// Returns how many of its variables are settled.
static size_t settleSteps(Variant *variant, unsigned char *slots) {
  size_t count = 0;
  for (Step *step = variant->steps; step; step = step->next) {
    if (step->kind == STEP_RACE)
      continue;
    for (int axis = 0; step->kind == STEP_GRID && axis < 3; axis++)
      slots[step->slot + axis] =
          knowledgeOf(step->values[axis].expression, slots);
    Knowledge value = knowledgeOf(step->values->expression, slots);
    step->isSettled = step->kind == STEP_COST ||
                      (step->kind != STEP_GRID && value == KNOWN_WHOLLY);
    if (step->kind == STEP_LET) {
      slots[step->slot] = value;
      count += step->isSettled;
    }
  }
  return count;
}

size_t findSettledSteps(Kernel *kernel) {
  size_t most = 0;
  for (Variant *v = kernel->variants; v; v = v->next) {
    unsigned char slots[MAX_SLOTS] = {KNOWN_NOT};
    memset(slots, KNOWN_WHOLLY,
           kernel->firstDimensionSlot + kernel->info.dimensionCount);
    for (size_t i = 0; i < kernel->info.paramCount; i++) {
      const Param *param = kernel->params[i];
      if (param->info.kind == TILEC_PARAM_SCALAR)
        continue;
      slots[param->slot] = KNOWN_LOW_BITS;
      slots[extentSlot(param)] = KNOWN_NOT;
    }
    size_t count = v->hasCost ? settleSteps(v, slots) : 0;
    most = count > most ? count : most;
  }
  return sizeof(Precedent) +
         (kernel->firstDimensionSlot + most) * sizeof(int64_t);
}

static uint64_t keyOf(const Call *call, int64_t *key) {
  const Kernel *kernel = call->kernel;
  memcpy(key, call->slots, kernel->firstDimensionSlot * sizeof *key);
  for (size_t i = 0; i < kernel->info.paramCount; i++) {
    const Param *param = kernel->params[i];
    if (param->info.kind == TILEC_PARAM_SCALAR)
      continue;
    key[param->slot] &= KEPT_ALIGNMENT - 1;
    key[extentSlot(param)] = 0;
  }
  uint64_t hash = 0;
  for (int i = 0; i < kernel->firstDimensionSlot; i++) {
    hash = (hash ^ (uint64_t)key[i]) * 0x9E3779B97F4A7C15u;
    hash ^= hash >> 32;
  }
  return hash;
}

Precedent *takePrecedent(const Kernel *kernel, const Call *call) {
  if (!kernel->precedents)
    return NULL;
  int64_t key[MAX_SLOTS];
  size_t bytes = call->kernel->firstDimensionSlot * sizeof *key;
  Precedent *precedent =
      (Precedent *)(kernel->precedents + keyOf(call, key) % PRECEDENT_COUNT *
                                             kernel->precedentBytes);
  if (atomic_exchange_explicit(&precedent->isTaken, true, memory_order_acquire))
    return NULL;
  if (memcmp(precedent->words, key, bytes) != 0) {
    precedent->variant = NULL;
    memcpy(precedent->words, key, bytes);
  }
  return precedent;
}

void setPrecedent(Precedent *precedent, const Call *call,
                  const Variant *variant) {
  int64_t *value = precedent->words + call->kernel->firstDimensionSlot;
  for (const Step *step = variant->steps; step; step = step->next)
    if (step->kind == STEP_LET && step->isSettled)
      *value++ = call->slots[step->slot];
  precedent->variant = variant;
}
