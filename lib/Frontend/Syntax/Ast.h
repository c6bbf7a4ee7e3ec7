// Ast.h: the syntax tree of a Python file.
//
// The parser accepts all of Python. What lowering never needs is kept only as
// an "other" node that names the construct, to be refused or skipped.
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
typedef struct Function Function;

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

// One `for` of a comprehension, with the `if`s after it.
typedef struct {
  Expr *target, *subject;
  Exprs conditions;
} Generator;

typedef enum {
  ExprName,
  ExprInteger,
  ExprFloat,
  ExprString,
  ExprBool,
  ExprNone,
  ExprEllipsis,
  ExprTuple, // Lists too.
  ExprDict,  // `items` alternates keys and values. `**value` has no key.
  ExprUnary,
  ExprChain, // Operators of one precedence, flat so that depth stays small.
  ExprConditional,
  ExprCall,
  ExprAttribute,
  ExprSubscript,
  ExprSlice,
  ExprStarred, // `*operand`, or for OperatorPower `**operand`, in `unary`.
  ExprComprehension,
  ExprLambda,
  ExprFormat, // An f-string; `string` is as str.format takes it.
  ExprOther,
} ExprKind;

struct Expr {
  ExprKind kind;
  Position position;
  bool isList; // A tuple that is written in square brackets.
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
    struct {
      Expr *key, *element; // Only a dictionary's has a key.
      VEC(Generator) generators;
    } comprehension;
    Function *lambda;
    const char *construct;
  };
};

// How a message names an expression that only Python source may hold.
const char *constructName(const Expr *expr);
// The list or dictionary that a call such as `items.pop()` changes, or null.
Expr *changedByCall(const Expr *expr);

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

// A class is one too, with its bases as the decorators.
struct Function {
  Name name;
  Position position;
  Exprs decorators;
  Parameters parameters;
  Stmts body;
};

// `from module import member as name`. `import a.b` binds `a` to the module
// "a", with no member, and `from a import *` has no name.
typedef struct {
  Name module, member, name;
  Position position;
} Import;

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
  // The rest are refused in kernels; `construct` names them.
  StmtImport,
  StmtClass,
  StmtTry,    // `body` includes `else`. With `finally`, one holds another.
  StmtExcept, // The `otherwise` of a `try`, or of the `except` before it.
  StmtWith,   // These two have only a `body`; a match's joins its cases.
  StmtMatch,
  StmtRaise,
  StmtGlobal, // `value` has the names.
  StmtOther,
} StmtKind;

struct Stmt {
  StmtKind kind;
  Position position;
  const char *construct;
  Exprs sideTargets; // Changed by its `as`, `:=`, `del`, patterns and calls.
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
    VEC(Import) imports;
  };
};

#endif
