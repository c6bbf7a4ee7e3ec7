#include "Ast.h"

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

static void addPart(Arena *arena, Exprs *parts, Expr *part) {
  if (part)
    VEC_PUSH(arena, *parts, part);
}

Exprs partsOf(Arena *arena, const Expr *expr) {
  Exprs parts = {0};
  switch (expr->kind) {
  case ExprTuple:
  case ExprDict:
    FOR_EACH (item, expr->items)
      addPart(arena, &parts, *item);
    break;
  case ExprUnary:
  case ExprStarred:
    addPart(arena, &parts, expr->unary.operand);
    break;
  case ExprChain:
    addPart(arena, &parts, expr->chain.first);
    FOR_EACH (link, expr->chain.links)
      addPart(arena, &parts, link->operand);
    break;
  case ExprConditional:
    addPart(arena, &parts, expr->conditional.condition);
    addPart(arena, &parts, expr->conditional.then);
    addPart(arena, &parts, expr->conditional.otherwise);
    break;
  case ExprCall:
    addPart(arena, &parts, expr->call.callee);
    FOR_EACH (argument, expr->call.arguments)
      addPart(arena, &parts, argument->value);
    break;
  case ExprAttribute:
    addPart(arena, &parts, expr->attribute.base);
    break;
  case ExprSubscript:
    addPart(arena, &parts, expr->subscript.base);
    addPart(arena, &parts, expr->subscript.index);
    break;
  case ExprSlice:
    addPart(arena, &parts, expr->slice.start);
    addPart(arena, &parts, expr->slice.stop);
    addPart(arena, &parts, expr->slice.step);
    break;
  case ExprOther:
    return expr->parts;
  default:
    break;
  }
  return parts;
}

bool holdsCall(Arena *arena, const Expr *expr) {
  if (expr->kind == ExprCall || expr->kind == ExprComprehension)
    return true;
  Exprs parts = partsOf(arena, expr);
  FOR_EACH (part, parts)
    if (holdsCall(arena, *part))
      return true;
  return false;
}

int blockCount(const Stmt *stmt) {
  StmtKind kind = stmt->kind;
  bool hasBlocks = kind == StmtIf || kind == StmtWhile || kind == StmtFor ||
                   (kind >= StmtTry && kind <= StmtAsync);
  return hasBlocks ? COUNT_OF(stmt->control.blocks) : 0;
}
