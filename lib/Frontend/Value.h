// Value.h: what an expression stands for while a kernel is being lowered.
#ifndef TILEC_FRONTEND_VALUE_H
#define TILEC_FRONTEND_VALUE_H

#include "Element.h"
#include "Symbol.h"

#include "tilec/IR/Builder.h"

typedef struct Lowering Lowering;
typedef struct Builtin Builtin;
typedef struct Derivation Derivation;
typedef struct Scope Scope;
typedef struct Object Object;
typedef struct Closure Closure;
typedef struct Iterator Iterator;
typedef struct Value Value;
typedef VEC(const Value *) Items;

// A shape. Each length is a number or, for an axis of run-time length, a
// formula, which counts as 0 where it is negative.
typedef struct {
  int rank;
  const Symbol *at[MaxRank];
} Axes;

// What the kernel does with a view or pointer parameter.
typedef struct {
  Name name;
  bool isRead, isWritten;
  bool isAligned;  // The signature promises 16 bytes.
  bool hasEscaped; // Pointers of unknown origin may point into it.
} Memory;

// One entry of a view's subscript.
typedef struct {
  const Value *start;   // Null for None, which adds an axis.
  const Value *stop;    // Null if the slice runs to the edge.
  const Symbol *length; // Null unless this is a slice.
  int64_t stride;
} Index;
typedef VEC(Index) Indices;

typedef enum {
  // Known at compile time.
  ValueNone,
  ValueEllipsis,
  ValueLiteral, // A bool, an i64, a u64 of 2^63 or more, or a float.
  ValueString,
  ValueType,
  ValuePointerType, // To `element`, or to the block type `inner`.
  ValueBlockType,   // Of a tile whose elements have the type `inner`.
  ValueNamespace,   // A module, a class, or something that only Python knows.
  ValueMember,      // Of an enumeration; its object says which.
  ValueConstexpr,   // tl.constexpr(inner). Only host code has these two.
  ValueIterator,
  ValueHelper,
  ValueKernel,
  ValueBuiltin,
  // Made of other values.
  ValueTuple,
  ValueSlice, // `items` is start, stop and step; each may be None.
  ValueRange, // Likewise, with no None.
  ValueStaticRange,
  ValueDict,         // `items` alternates keys and values.
  ValueRecord,       // Likewise, but its keys are read as attributes.
  ValueBlockPointer, // These two have the items that Blocks.c names.
  ValueDescriptor,
  // Known at run time.
  ValueTile, // A scalar is a tile of rank 0.
  ValuePointer,
  ValueView,
  ValueRegion,    // `x[...]`, before it is read, written or made a view.
  ValueUndefined, // A variable that must not be read; `string` says why.
  ValueUnknown,   // What host code that could not be followed may have set.
} ValueKind;

// A value never changes once it is handed out, unless it is the host's: see
// Python/Python.h.
struct Value {
  ValueKind kind;
  Element element;
  // Whether it takes the type of the other operand, as a literal number does.
  // A tile is weak only while a loop's types are being worked out. A number
  // that Triton has made an i32 or an f32 is a literal that is not weak.
  bool isWeak;
  bool isTyped;      // A bool that Triton has made an i1, as against Python's.
  bool holdsObjects; // Some item needs freezing.
  Object *object;    // Null, or its identity on the host.
  Interval interval;
  const Derivation *derivation; // Mostly null; see Derivation.h.
  union {
    int64_t integer;
    double real;
    struct {
      Name string;        // Also a namespace's dotted name.
      Scope *source;      // Where a namespace's names are bound, if anywhere.
      bool isOutOfScope;  // Why it is undefined, as against a clash of types.
      bool isNameTable;   // It stands for the module's globals().
      bool isForeignType; // A string that names a type of another GPU.
    };
    struct {
      const Function *function;
      Scope *scope; // Its module. These two are null in a .tile file.
      Closure *closure;
      bool seesLocals;
    };
    Iterator *iterator;
    struct {
      const Builtin *builtin;
      const Value *receiver; // Null unless it is a bound method.
    };
    struct {
      const Value *inner, *shape;
    };
    struct {
      Items items;
      intptr_t weight; // Counts nested items too.
      // An unknown value's. They come last, since an object that is lost
      // becomes one in place, and its other fields may still be in use.
      const char *clause, *cause;
      Items candidates; // The known values that it may be, if they can change.
    };
    struct {
      const Value *view;
      Indices indices;
    };
    struct {
      MlirValue ir; // Null in a form (see Forms.c), and see Pointers.c.
      Axes axes;
      union {
        struct {
          const Symbol *symbol; // Null for floats.
          Position padding; // A read that may have padded this tile with zeros.
        };
        struct {
          Memory *memory;
          const Value *offset;  // Of a pointer, in elements,
          const Value *address; // from this i64 scalar, in bytes.
          const Value
              *aligned;     // Null, or the same pointers with hints attached.
          bool mayOverhang; // Whether a view may reach past its parent.
        };
      };
    };
  };
};

extern const Value noneValue, ellipsisValue, trueValue, falseValue;

Value *copyValue(Lowering *l, const Value *value);
static inline const Value *boolLiteral(bool value) {
  return value ? &trueValue : &falseValue;
}
const Value *intLiteral(Lowering *l, int64_t value);
const Value *unsignedLiteral(Lowering *l, uint64_t value);
const Value *floatLiteral(Lowering *l, double value);
const Value *stringValue(Lowering *l, Name string);
// Like stringValue, for text that is not interned yet.
const Value *textValue(Lowering *l, const char *text);
const Value *typeValue(Lowering *l, Element element);
const Value *pointerTypeValue(Lowering *l, Element element);
const Value *undefinedValue(Lowering *l, const char *reason);
const Value *outOfScopeValue(Lowering *l, const char *reason);
void appendItems(Lowering *l, Items *items, Items more);
// `kind` is one of those that have items.
const Value *compoundValue(Lowering *l, ValueKind kind, Items items);
// Copies the list, which may then be on the stack.
const Value *tupleOf(Lowering *l, Items items);
// The items of a tuple; any other value counts as a tuple of one.
Items itemsOrOne(Lowering *l, const Value *value);
// A tile about which nothing more is known.
Value *tileValue(Lowering *l, MlirValue ir, Element element, Axes axes);

static inline bool isNumeric(const Value *v) {
  return v->kind == ValueLiteral || v->kind == ValueTile;
}
static inline bool isIntLiteral(const Value *v) {
  return v->kind == ValueLiteral && v->element == ElementI64;
}
static inline bool hasItems(const Value *v) {
  return v->kind >= ValueTuple && v->kind <= ValueDescriptor;
}
static inline bool isType(const Value *v) {
  return v->kind >= ValueType && v->kind <= ValueBlockType;
}
static inline Axes axesOf(const Value *v) {
  return v->kind == ValueTile || v->kind == ValueView ? v->axes : (Axes){0};
}
static inline bool isScalar(const Value *v) {
  return isNumeric(v) && !axesOf(v).rank;
}
static inline Position paddingOf(const Value *v) {
  return v->kind == ValueTile ? v->padding : (Position){0};
}

bool isMutable(const Value *value);
// Whether it is or holds something that only host code may see.
bool needsFreezing(const Value *value);
bool isConstant(const Value *value);
// Whether they are one run-time value or the same constant.
bool isIdentical(const Value *a, const Value *b);
double literalAsFloat(const Value *literal);
// Of an integer or a bool.
const Symbol *symbolOf(Lowering *l, const Value *value);
// Null unless it is an integer or bool scalar that the launch can compute.
const Symbol *launchSymbolOf(Lowering *l, const Value *value);

// "[64, N]"
const char *axesText(Lowering *l, Axes axes);
// For messages: "a tile f32[64, N]", "the integer 3" and so on.
const char *describe(Lowering *l, const Value *value);
// A literal, string, type or None as source text; null for anything else.
const char *constantText(Lowering *l, const Value *value);

// These fail unless the value is what they name. `role` is its part in the
// message, as in "ROLE must be a number".
const Value *expectNumeric(Lowering *l, const Value *value, const char *role);
const Value *expectInteger(Lowering *l, const Value *value, const char *role);
const Value *expectIntegerScalar(Lowering *l, const Value *value,
                                 const char *role);
int64_t expectConstantInt(Lowering *l, const Value *value, const char *role);
// A constant bound as Python reads it, within 0 to `length`; None is
// `fallback`.
int64_t expectSliceBound(Lowering *l, const Value *bound, int64_t length,
                         int64_t fallback, const char *role);
bool expectConstantBool(Lowering *l, const Value *value, const char *role);
Element expectType(Lowering *l, const Value *value, const char *role);
Name expectString(Lowering *l, const Value *value, const char *role);
const Value *expectPointer(Lowering *l, const Value *value, const char *role);

#endif
