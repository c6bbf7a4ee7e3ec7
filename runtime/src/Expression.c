// Expression.c: evaluation, with overflow reported and never undefined.
#include "Expression.h"

typedef struct {
  const int64_t *slots;
  bool overflowed;
} Evaluation;

static int64_t overflow(Evaluation *e) {
  e->overflowed = true;
  return 0;
}

static int64_t divide(Evaluation *e, int64_t a, int64_t b) {
  if (a == INT64_MIN && b == -1)
    return overflow(e);
  return b ? a / b : 0;
}

static int64_t shiftLeft(Evaluation *e, int64_t a, int64_t count) {
  if (count < 0 || (a && count > 63))
    return overflow(e);
  int64_t shifted = (int64_t)((uint64_t)a << (count & 63));
  return shifted >> (count & 63) == a ? shifted : overflow(e);
}

static int64_t apply(Evaluation *e, Operation op, int64_t a, int64_t b) {
  int64_t result;
  switch (op) {
  case OP_ADD:
    return __builtin_add_overflow(a, b, &result) ? overflow(e) : result;
  case OP_SUBTRACT:
    return __builtin_sub_overflow(a, b, &result) ? overflow(e) : result;
  case OP_MULTIPLY:
    return __builtin_mul_overflow(a, b, &result) ? overflow(e) : result;
  case OP_DIVIDE:
    return divide(e, a, b);
  case OP_REMAINDER:
    // Alignment guards make this the commonest division by far.
    if (a >= 0 && b > 0 && !(b & (b - 1)))
      return a & (b - 1);
    return b == -1 ? 0 : b ? a % b : a;
  case OP_SHIFT_LEFT:
    return shiftLeft(e, a, b);
  case OP_SHIFT_RIGHT:
    return b < 0 ? overflow(e) : a >> (b < 63 ? b : 63);
  case OP_AND:
    return a & b;
  case OP_OR:
    return a | b;
  case OP_XOR:
    return a ^ b;
  case OP_EQUAL:
    return a == b;
  case OP_NOT_EQUAL:
    return a != b;
  case OP_LESS:
    return a < b;
  case OP_LESS_EQUAL:
    return a <= b;
  case OP_GREATER:
    return a > b;
  case OP_GREATER_EQUAL:
    return a >= b;
  case OP_MIN:
    return a < b ? a : b;
  case OP_MAX:
    return a > b ? a : b;
  case OP_CEIL_DIVIDE:
    if (b == INT64_MIN || __builtin_add_overflow(a, b - 1, &result))
      return overflow(e);
    return divide(e, result, b);
  case OP_NEXT_POWER_OF_2:
    return a <= 1 ? 1 : shiftLeft(e, 1, 64 - __builtin_clzll(a - 1));
  case OP_CONSTANT:
  case OP_SLOT:
  case OP_SELECT:
    break;
  }
  __builtin_unreachable();
}

// As in a kernel, sums, products and left shifts wrap.
static uint64_t applyUnsigned(Evaluation *e, Operation op, uint64_t a,
                              uint64_t b) {
  const uint64_t top = (uint64_t)1 << 63;
  switch (op) {
  case OP_ADD:
    return a + b;
  case OP_SUBTRACT:
    return a - b;
  case OP_MULTIPLY:
    return a * b;
  case OP_DIVIDE:
    return b ? a / b : 0;
  case OP_REMAINDER:
    return b ? a % b : a;
  case OP_SHIFT_LEFT:
    return b < 64 ? a << b : 0;
  case OP_SHIFT_RIGHT:
    return b < 64 ? a >> b : 0;
  case OP_MIN:
    return a < b ? a : b;
  case OP_MAX:
    return a > b ? a : b;
  case OP_CEIL_DIVIDE:
    if (b && __builtin_add_overflow(a, b - 1, &a))
      return overflow(e);
    return b ? a / b : 0;
  case OP_NEXT_POWER_OF_2:
    if (a > top)
      return overflow(e);
    return a <= 1 ? 1 : top >> (__builtin_clzll(a - 1) - 1);
  case OP_LESS:
  case OP_LESS_EQUAL:
  case OP_GREATER:
  case OP_GREATER_EQUAL:
    return apply(e, op, (int64_t)(a ^ top), (int64_t)(b ^ top));
  default:
    return apply(e, op, (int64_t)a, (int64_t)b);
  }
}

static int64_t innerValue(Evaluation *e, const Expression *x);

// Most operands are leaves, which need no call.
static inline int64_t valueOf(Evaluation *e, const Expression *x) {
  if (x->op == OP_CONSTANT)
    return x->value;
  return x->op == OP_SLOT ? e->slots[x->value] : innerValue(e, x);
}

static int64_t innerValue(Evaluation *e, const Expression *x) {
  int64_t a = valueOf(e, x->a);
  if (x->op == OP_SELECT)
    return valueOf(e, a ? x->b : x->c);
  int64_t b = x->b ? valueOf(e, x->b) : 0;
  return x->isUnsigned ? (int64_t)applyUnsigned(e, x->op, a, b)
                       : apply(e, x->op, a, b);
}

bool evaluate(const Expression *expression, const int64_t *slots,
              int64_t *result) {
  Evaluation e = {slots};
  *result = valueOf(&e, expression);
  return !e.overflowed;
}

//===--- Intervals --------------------------------------------------------===//

static Interval hull(Interval a, Interval b) {
  return (Interval){a.low < b.low ? a.low : b.low,
                    a.high > b.high ? a.high : b.high};
}

// Whether the operator has its extremes at the ends of its operands.
static bool isMonotonic(Operation op, Interval a, Interval b) {
  switch (op) {
  case OP_REMAINDER:
    return a.low >= 0 && b.low > 0 && b.low == b.high &&
           a.low / b.low == a.high / b.low;
  case OP_DIVIDE:
  case OP_CEIL_DIVIDE:
    return b.low > 0;
  case OP_EQUAL:
  case OP_NOT_EQUAL:
    return a.high < b.low || b.high < a.low;
  default:
    return op != OP_AND && op != OP_OR && op != OP_XOR;
  }
}

static Interval intervalOf(const Expression *x, const int64_t *slots,
                           Unknowns unknowns) {
  static const Interval any = {INT64_MIN, INT64_MAX};
  Evaluation e = {slots};
  if (x->op == OP_SLOT && x->value >= unknowns.first &&
      x->value < unknowns.first + unknowns.count)
    return unknowns.intervals[x->value - unknowns.first];
  if (x->op == OP_SLOT || x->op == OP_CONSTANT)
    return (Interval){valueOf(&e, x), valueOf(&e, x)};
  Interval a = intervalOf(x->a, slots, unknowns);
  if (x->op == OP_SELECT && !a.low && !a.high)
    return intervalOf(x->c, slots, unknowns);
  Interval b = x->b ? intervalOf(x->b, slots, unknowns) : (Interval){0};
  if (x->op == OP_SELECT)
    return a.low > 0 || a.high < 0 ? b
                                   : hull(b, intervalOf(x->c, slots, unknowns));
  bool isKnown = a.low == a.high && b.low == b.high;
  if (x->op == OP_REMAINDER && a.low >= 0 && b.low > 0 && !isKnown &&
      !isMonotonic(x->op, a, b))
    return (Interval){0, b.high - 1};
  if (x->isUnsigned || !(isKnown || isMonotonic(x->op, a, b)))
    return any;
  Interval all = {INT64_MAX, INT64_MIN};
  for (int corner = 0; corner < 4; corner++) {
    int64_t value = apply(&e, x->op, corner & 1 ? a.high : a.low,
                          corner & 2 ? b.high : b.low);
    all = hull(all, (Interval){value, value});
  }
  return e.overflowed ? any : all;
}

bool mayHold(const Expression *expression, const int64_t *slots,
             Unknowns unknowns) {
  Interval value = intervalOf(expression, slots, unknowns);
  return value.low || value.high;
}
