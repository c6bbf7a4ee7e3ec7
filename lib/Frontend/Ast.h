// Ast.h: the syntax tree of a Python file.
//
// The parser accepts all of Python. What no kernel can contain is kept only as
// an "other" node that names the construct, for lowering to refuse or skip.
#ifndef TILEC_FRONTEND_AST_H
#define TILEC_FRONTEND_AST_H

#include "Interner.h"

#include <stdbool.h>

// Both count from 1; columns count bytes. Line 0 means no place in the file.
typedef struct {
  int32_t line, column;
} Position;

typedef enum {
  OperatorAdd,
  OperatorSubtract,
  OperatorMultiply,
  OperatorDivide,
  OperatorQuotient,
  OperatorRemainder,
  OperatorPower,
  OperatorMatmul,
  OperatorShiftLeft,
  OperatorShiftRight,
  OperatorBitAnd,
  OperatorBitOr,
  OperatorBitXor,
  OperatorEqual,
  OperatorNotEqual,
  OperatorLess,
  OperatorLessEqual,
  OperatorGreater,
  OperatorGreaterEqual,
  OperatorIs,
  OperatorIsNot,
  OperatorIn,
  OperatorNotIn,
  OperatorAnd,
  OperatorOr,
  OperatorNot,
  OperatorNegate,
  OperatorPlus,
  OperatorInvert,
  // These two are written as calls.
  OperatorMinimum,
  OperatorMaximum,
  OperatorCount,
} Operator;

// How tightly each form binds, loosest first.
typedef enum {
  PrecedenceConditional,
  PrecedenceOr,
  PrecedenceAnd,
  PrecedenceNot,
  PrecedenceComparison,
  PrecedenceBitOr,
  PrecedenceBitXor,
  PrecedenceBitAnd,
  PrecedenceShift,
  PrecedenceSum,
  PrecedenceProduct,
  PrecedenceUnary,
  PrecedencePower,
  PrecedenceAtom,
} Precedence;

const char *operatorSpelling(Operator op);
Precedence operatorPrecedence(Operator op);

typedef struct Expr Expr;
typedef VEC(Expr *) Exprs;

// One operator of a chain, with the operand to its right.
typedef struct {
  Operator op;
  Position position;
  Expr *operand;
} Link;

typedef struct {
  Name keyword; // Null for a positional argument.
  Position position;
  Expr *value;
} Argument;

typedef enum {
  ExprName,
  ExprInteger,
  ExprFloat,
  ExprString,
  ExprBool,
  ExprNone,
  ExprEllipsis,
  ExprTuple, // Lists too.
  ExprDict,  // `items` alternates keys and values.
  ExprUnary,
  ExprChain, // Operators of one precedence, flat so that depth stays small.
  ExprConditional,
  ExprCall,
  ExprAttribute,
  ExprSubscript,
  ExprSlice,
  ExprOther,
} ExprKind;

struct Expr {
  ExprKind kind;
  Position position;
  union {
    Name name, string;
    uint64_t integer; // Bools too.
    double real;
    Exprs items;
    struct {
      Operator op;
      Expr *operand;
    } unary;
    struct {
      Expr *first;
      VEC(Link) links;
    } chain;
    struct {
      Expr *condition, *then, *otherwise;
    } conditional;
    struct {
      Expr *callee;
      VEC(Argument) arguments;
    } call;
    struct {
      Expr *base;
      Name name;
    } attribute;
    struct {
      Expr *base, *index;
    } subscript;
    struct {
      Expr *start, *stop, *step; // Each may be null.
    } slice;
    const char *construct;
  };
};

typedef struct Stmt Stmt;
typedef VEC(Stmt *) Stmts;

typedef struct {
  Name name;
  Position position;
  Expr *annotation, *initial; // Each may be null.
  bool isKeywordOnly;
  bool isVariadic, takesKeywords; // `*name`; both for `**name`.
} Parameter;
typedef VEC(Parameter) Parameters;

typedef struct {
  Name name;
  Position position;
  Exprs decorators;
  Parameters parameters;
  Stmts body;
} Function;

typedef enum {
  StmtExpr,
  StmtAssign,
  StmtUpdate, // Such as `x += 1`.
  StmtIf,
  StmtWhile,
  StmtFor,
  StmtReturn,
  StmtBreak,
  StmtContinue,
  StmtPass,
  StmtAssert,
  StmtDef,
  StmtOther,
} StmtKind;

struct Stmt {
  StmtKind kind;
  Position position;
  union {
    Expr *value; // Null for a bare `return`.
    struct {
      Exprs targets;
      Expr *annotation, *value; // One of them may be null.
    } assign;
    struct {
      Expr *target;
      Link link;
    } update;
    struct {
      Expr *target; // Only in a `for`, whose `subject` is what it runs over.
      Expr *subject;
      Stmts body, otherwise;
    } control;
    struct {
      Expr *condition, *message;
    } assertion;
    Function *function;
    const char *construct;
  };
};

#endif
