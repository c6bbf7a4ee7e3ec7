// Language.h: every rule in which the source languages differ.
//
// Languages.c has a row for each language. The rest of the front end asks
// `l->language` for a rule, and never which language it is.
#ifndef TILEC_FRONTEND_LANGUAGE_H
#define TILEC_FRONTEND_LANGUAGE_H

#include "Value.h"

#include "tilec/Frontend/Frontend.h"

// A constant that may be tuned, with its choices. The first is the default.
typedef struct {
  const char *name;
  Items choices;
} Tunable;
typedef VEC(Tunable) Tunables;

// How a file becomes kernels.
typedef struct {
  // Leaves the chosen kernels in `l->kernels`.
  void (*open)(Lowering *l, const FrontendOptions *options);
  void (*lower)(Lowering *l, const FrontendOptions *options, MlirModule module);
  // Returns false for a function that callers cannot launch as a kernel.
  bool (*listTunables)(Lowering *l, const Function *kernel, Tunables *tunables);
} FileRules;

// What the source may hold, and what its names mean.
typedef struct {
  const Value *(*lookUp)(Lowering *l, Name name);
  // `base.name`. If it is null, only built-ins are methods.
  const Value *(*member)(Lowering *l, const Value *base, Name name);
  // These three extend the shared forms; each may be null. The last two return
  // null or false to leave the usual meaning. A unary operator has no `b`.
  const Value *(*otherExpr)(Lowering *l, const Expr *expr);
  const Value *(*otherOperation)(Lowering *l, Operator op, const Value *a,
                                 const Value *b);
  bool (*otherStatement)(Lowering *l, const Stmt *stmt);
  // Null, or checks and adjusts the value of each expression.
  const Value *(*admit)(Lowering *l, const Expr *expr, const Value *value);
  // Null, or `base[index]`, unless it returns null.
  const Value *(*otherSubscript)(Lowering *l, const Value *base,
                                 const Value *index);
  bool takesUnicodeNames;
  bool unpacksWithStars;      // `*items` and `**entries`.
  bool unpackingDropsRest;    // `a, b = 1, 2, 3`.
  bool ignoresSpareColons;    // A subscript may have more `:` than axes.
  bool topLevelSetsConstants; // Which -D replaces as they are assigned.
  bool keepsUnrolledTargets;  // The variable of a static loop outlives it.
  bool ignoresKernelResult;
  bool missingResultIsUndefined; // Else it is None.
} SyntaxRules;

// What type a value has.
typedef struct {
  // A tile's type, or the one that a literal takes when it meets no other.
  Element (*ownElement)(const Value *value);
  Element (*commonElement)(const Value *a, const Value *b);
  Element (*counterElement)(Items range);
  Element (*scanElement)(Operator op, Element element);
  Element positionElement; // Of argmax and argmin.
  // What a variable or a call's result holds. `annotation` may be null.
  const Value *(*assigned)(Lowering *l, const Expr *annotation,
                           const Value *value);
  bool negationKeepsNarrowType; // Of 8 bits or fewer.
  bool topkWidensNarrowType;    // If it drops elements, as a maximum would.
  bool libdeviceGivesSigned;    // Even where a float converts to unsigned.
  bool boolMovesPointer;
} TypeRules;

typedef struct {
  // An operator on two numbers or tiles.
  const Value *(*operate)(Lowering *l, Operator op, const Value *a,
                          const Value *b);
  // Null, or a unary operator on a literal, unless it returns null.
  const Value *(*foldUnary)(Lowering *l, Operator op, const Value *literal);
  // Null, or lets the float operation that gave `result` be less exact.
  void (*relaxRounding)(const Lowering *l, Operator op, const Value *result);
  bool definesDivisionByZero;
  bool definesLongShifts;    // By a run-time count; constants always are.
  bool definesCounterLimits; // A run-time step may be negative, and none wraps.
  bool refusesPaddedScatter;
  bool refusesMissingGridAxis; // In program_id; else that gives 0.
} ArithmeticRules;

// What counts as true, and what `and` and `or` do.
typedef struct {
  bool logicGivesOperand; // Where a constant decides; else it gives a bool.
  bool logicComputesBothSides;
  bool oneElementIsScalar; // In a condition.
  bool objectsAreTrue;     // Types, functions and records.
  bool numberMasksAtomic;
} TruthRules;

// How messages and static_print put things.
typedef struct {
  const char *(*typeName)(Element element);
  const char *pointerFormat, *typeExample;
  const char *unsupported; // Follows the name of a construct.
} Wording;

typedef struct {
  const char *fileEnding;
  FileRules file;
  SyntaxRules syntax;
  TypeRules types;
  ArithmeticRules arithmetic;
  TruthRules truth;
  Wording wording;
} Language;

// A name with no known ending holds the tile language.
const Language *languageOf(const char *fileName);

#endif
