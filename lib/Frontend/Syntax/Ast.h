// Ast.h: the syntax tree of a Python file.
//
// The parser accepts all of Python. What lowering never needs is kept only as
// an "other" node, which names the construct and lists its parts.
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
  bool isList; // A tuple or a comprehension in square brackets.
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
    struct {
      const char *construct;
      Exprs parts;
      Expr *assigned; // Null, or the target of `:=`.
    };
  };
};

// How a message names an expression that only Python source may hold.
const char *constructName(const Expr *expr);
// The expressions directly inside it; none for a lambda or a comprehension.
Exprs partsOf(Arena *arena, const Expr *expr);
bool holdsCall(Arena *arena, const Expr *expr);

typedef struct Stmt Stmt;
typedef VEC(Stmt *) Stmts;

typedef struct {
  Name name;
  Position position;
  Expr *annotation, *initial; // Each may be null.
  bool isPositionalOnly, isKeywordOnly;
  bool isVariadic, takesKeywords; // `*name`; both for `**name`.
} Parameter;
typedef VEC(Parameter) Parameters;

// A class is one too.
struct Function {
  Name name;
  Position position;
  Exprs decorators;
  Parameters parameters;
  Stmts body;
  const Expr *bases;   // Null, or a class's header, as a call.
  const Expr *returns; // Null, or the annotation of its result.
  bool yields;
  struct Scope *home; // Null, or the imported .tile file that defined it.
};

// `from module import member as name`. `import a.b` binds `a` to the module
// "a", with no member and the path "a.b". `from a import *` has no name.
typedef struct {
  Name module, member, name;
  Position position;
  Name path;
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
  StmtTry,
  StmtExcept,
  StmtWith,  // Its `subject` has the context managers.
  StmtMatch, // Its `body` joins the cases.
  StmtAsync, // Its `body` is the statement after the keyword.
  StmtRaise,
  StmtDelete,
  StmtGlobal,
  StmtNonlocal,
  StmtOther,
} StmtKind;

struct Stmt {
  StmtKind kind;
  Position position;
  const char *construct;
  Exprs sideTargets; // Changed by its `as`, `:=`, `del` and patterns.
  Exprs parts;       // What it raises or declares, or the guards of its cases.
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
      union {
        struct {
          Stmts body, otherwise, handlers, cleanup;
        };
        Stmts blocks[4];
      };
    } control;
    struct {
      Expr *condition, *message;
    } assertion;
    Function *function;
    VEC(Import) imports;
  };
};

// How many of `control.blocks` it has, empty ones included.
int blockCount(const Stmt *stmt);

#endif
