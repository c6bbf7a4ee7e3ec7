// Expression.h: integer expressions of a launch description, names resolved.
#ifndef TILEC_RUNTIME_EXPRESSION_H
#define TILEC_RUNTIME_EXPRESSION_H

#include "Common.h"

typedef enum {
  OP_CONSTANT,
  OP_SLOT,
  OP_SELECT, // a ? b : c, which also serves `and` and `or`.
  OP_ADD,
  OP_SUBTRACT,
  OP_MULTIPLY,
  OP_DIVIDE,
  OP_REMAINDER,
  OP_SHIFT_LEFT,
  OP_SHIFT_RIGHT,
  OP_AND,
  OP_OR,
  OP_XOR,
  OP_EQUAL,
  OP_NOT_EQUAL,
  OP_LESS,
  OP_LESS_EQUAL,
  OP_GREATER,
  OP_GREATER_EQUAL,
  OP_MIN,
  OP_MAX,
  OP_CEIL_DIVIDE,
  OP_NEXT_POWER_OF_2
} Operation;

typedef struct Expression {
  Operation op;
  bool isUnsigned; // Its operands and its result are read as u64.
  short depth;     // Bounded by the parser, since evaluation recurses.
  int64_t value;   // The constant, or the index of the slot.
  const struct Expression *a, *b, *c;
} Expression;

// `slots` holds the value of every name. Returns false on overflow.
bool evaluate(const Expression *expression, const int64_t *slots,
              int64_t *result) PRIVATE(evaluate);

// Both ends are included.
typedef struct {
  int64_t low, high;
} Interval;

// Slots from `first` on that may each have any value of an interval.
typedef struct {
  int first, count;
  const Interval *intervals;
} Unknowns;

// False only if the expression is 0 whatever values the unknowns have.
COLD bool mayHold(const Expression *expression, const int64_t *slots,
                  Unknowns unknowns) PRIVATE(mayHold);

#endif
