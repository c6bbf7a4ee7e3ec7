#include "Ast.h"

#include <string.h>

static const struct {
  const char *spelling;
  Precedence precedence;
} operators[OperatorCount] = {
    [OperatorAdd] = {"+", PrecedenceSum},
    [OperatorSubtract] = {"-", PrecedenceSum},
    [OperatorMultiply] = {"*", PrecedenceProduct},
    [OperatorDivide] = {"/", PrecedenceProduct},
    [OperatorQuotient] = {"//", PrecedenceProduct},
    [OperatorRemainder] = {"%", PrecedenceProduct},
    [OperatorPower] = {"**", PrecedencePower},
    [OperatorMatmul] = {"@", PrecedenceProduct},
    [OperatorShiftLeft] = {"<<", PrecedenceShift},
    [OperatorShiftRight] = {">>", PrecedenceShift},
    [OperatorBitAnd] = {"&", PrecedenceBitAnd},
    [OperatorBitOr] = {"|", PrecedenceBitOr},
    [OperatorBitXor] = {"^", PrecedenceBitXor},
    [OperatorEqual] = {"==", PrecedenceComparison},
    [OperatorNotEqual] = {"!=", PrecedenceComparison},
    [OperatorLess] = {"<", PrecedenceComparison},
    [OperatorLessEqual] = {"<=", PrecedenceComparison},
    [OperatorGreater] = {">", PrecedenceComparison},
    [OperatorGreaterEqual] = {">=", PrecedenceComparison},
    [OperatorIs] = {"is", PrecedenceComparison},
    [OperatorIsNot] = {"is not", PrecedenceComparison},
    [OperatorIn] = {"in", PrecedenceComparison},
    [OperatorNotIn] = {"not in", PrecedenceComparison},
    [OperatorAnd] = {"and", PrecedenceAnd},
    [OperatorOr] = {"or", PrecedenceOr},
    [OperatorNot] = {"not", PrecedenceNot},
    [OperatorNegate] = {"-", PrecedenceUnary},
    [OperatorPlus] = {"+", PrecedenceUnary},
    [OperatorInvert] = {"~", PrecedenceUnary},
    [OperatorMinimum] = {"min", PrecedenceAtom},
    [OperatorMaximum] = {"max", PrecedenceAtom},
};

const char *operatorSpelling(Operator op) { return operators[op].spelling; }
Precedence operatorPrecedence(Operator op) { return operators[op].precedence; }

const char *constructName(const Expr *expr) {
  switch (expr->kind) {
  case ExprDict:
    return "a dictionary";
  case ExprStarred:
    return expr->unary.op == OperatorPower ? "unpacking with '**'"
                                           : "unpacking with '*'";
  case ExprComprehension:
    return "a comprehension";
  case ExprFormat:
    return "an f-string";
  case ExprLambda:
    return "'lambda'";
  default:
    return expr->kind == ExprOther ? expr->construct : NULL;
  }
}

Expr *changedByCall(const Expr *expr) {
  static const char *const methods[] = {
      "append", "extend", "update", "insert",  "pop",       "popitem",
      "remove", "clear",  "sort",   "reverse", "setdefault"};
  const Expr *callee = expr->kind == ExprCall ? expr->call.callee : NULL;
  if (!callee || callee->kind != ExprAttribute ||
      (callee->attribute.base->kind != ExprName &&
       callee->attribute.base->kind != ExprSubscript))
    return NULL;
  for (int i = 0; i < COUNT_OF(methods); i++)
    if (!strcmp(callee->attribute.name, methods[i]))
      return callee->attribute.base;
  return NULL;
}
