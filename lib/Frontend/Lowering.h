// Lowering.h: the state and the parts of the step from syntax to IR.
//
// Lowering runs the program at compile time. What is constant is computed on
// the spot, helpers are inlined, and the rest emits ops. The first error jumps
// out, which leaks nothing: all memory is the arena's, and every op is in the
// module or in `detached`.
#ifndef TILEC_FRONTEND_LOWERING_H
#define TILEC_FRONTEND_LOWERING_H

#include "Language.h"

#include "tilec/Support/Bits.h"
#include "tilec/Support/Text.h"

#include <setjmp.h>

// docs/language.md lists these.
enum {
  MaxDepth = 600,
  MaxInlineDepth = 64,
  MaxOps = 250000,
  MaxSteps = 3000000,
  MaxParameters = 128,
  MaxTupleItems = 1024,
  MaxHostItems = 1 << 16,
  MaxTileElements = 1 << 28,
};
// No axis of a view or a grid is this long, so sums of sizes cannot overflow.
#define MAX_SIZE ((int64_t)1 << 48)

typedef struct {
  bool isUnrolled, hasBreak;
} Loop;

typedef struct Frame Frame;
typedef struct Host Host;
// Host code that could not be followed, and may run at any time.
typedef struct Task Task;
typedef VEC(Task *) Tasks;

typedef struct {
  Name name;          // Null for a frame's own four.
  const Value *value; // Null until it is assigned.
  const Loop *carriedBy;
  bool isTuned;                // Whether it depends on a choice of tune(...).
  int64_t visit;               // Marks it as seen by one walk.
  intptr_t place;              // Its index among those that a branch merges.
  int32_t firstLine, lastLine; // Where the file gave it a new value.
  Frame *frame;
  // These two are for host code.
  bool mayBeUnbound;
  Tasks watchers;
} Variable;
typedef VEC(Variable *) Variables;

typedef struct {
  Variable *variable;
  const Value *value;
} Binding;
typedef VEC(Binding) Bindings;

// The variables of the file, of a kernel, or of one call of a helper.
struct Frame {
  Map byName;
  Variables variables;
  const Function *function; // Null for the file.
  MlirLocation callSite;    // Null unless it is a helper's.
  int inlineDepth;
  Loop *loop;
  // Early exits are bools that branches merge like any variable. `continue`
  // sets the first, `break` the first two, and `return` all three.
  Variable skips, stops, returned, result;

  Scope *scope; // The module; null in a .tile file, unless it is imported.

  // The rest are for Python source, where classes have frames too.
  Frame *enclosing; // Where its other names are bound; null for a module.
  bool isHost;      // Python's own rules hold, as outside @triton.jit.
  bool isClass, bindsLocals, takesDefinitions;
  bool isCaptured, isOver; // Unless it is captured, it is over once it returns.
  int64_t birth;
  Tasks watchers;
  const Value *missing; // Null, or the unknown value of any name that it lacks.
  bool mayHideBuiltins;
};

// A -D option or, with no name, another option's text.
typedef struct {
  Name name;
  const char *text;
  bool isUsed;
} Definition;

// The kernel that is being lowered.
typedef struct {
  MlirBlock entry;
  Map emitted;                 // From a launch expression to its value.
  const Symbol *programIds[3]; // Made on first use.
  const Symbol *grid[3];       // Null while the signature is lowered.
  int gridRank;
  Formulas asserts;
  Memory anywhere;   // What it does through pointers of unknown origin.
  Name replacedView; // The last one whose name was given to something else.
  Position replacedAt;
} Kernel;

typedef VEC(const Function *) FunctionList;
typedef struct RoundingNotes RoundingNotes;
typedef struct GraphFile GraphFile;
typedef struct GraphBody GraphBody;

struct Lowering {
  Arena *arena;
  Interner *names;
  Symbols symbols;
  MlirContext context;
  MlirStringRef fileName;
  const Language *language;
  TritonCall triton;
  Importing importing;
  bool isBatchInvariant;
  bool skipsAsserts;         // As Triton does, unless it is debugging.
  const Value *dotPrecision; // Null, or Triton's default input_precision.
  jmp_buf failure;
  // While an attempt runs, a failure is kept here and not reported.
  struct Failure *attempt;

  Position position;
  const Definition *definition; // Set while its value is lowered.
  MlirBlock block;
  MlirRegion detached; // Owns the blocks that no op has taken yet.
  Builder builder;

  Frame builtins, file, *frame;
  Bindings trail; // Earlier values of the variables set, for undoing.
  VEC(const Definition *) definitions;
  Map definitionsByName;
  VEC(Name) definable; // The names that -D could have set.
  FunctionList kernels;
  Map importedFiles; // The Scopes of .tile files, by their names.
  Text *importedSource;
  Map signatures; // From a built-in's signature to its syntax tree.
  Host *host;     // Null unless the source is Python.
  Kernel kernel;
  RoundingNotes *roundings; // Null unless they are wanted.
  GraphFile *graphFile;
  GraphBody *graph; // Null unless `kernel` is a graph.
  // While a kernel is lowered for a graph: what the call decides, and its
  // place.
  const Map *presets;
  MlirLocation calledFrom;
  // static_print's lines wait here, since a loop may be lowered more than once.
  VEC(const char *) prints;
  Text *printed;

  int depth, trialDepth;
  int64_t steps, ops, visits;
  bool hasReadTuned;
};

//===--- Lowering.c: errors, limits and blocks ----------------------------===//

// Reports an error at `position` and jumps to `failure`.
_Noreturn void fail(Lowering *l, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void failUnsupported(Lowering *l, const char *construct);

typedef struct Failure {
  const char *message; // Null if there was none.
  MlirLocation location;
  // If Python would fail too, the class that it would raise: "" if unknown.
  const char *exception;
  const char *cause; // Null, or the earlier failure that led to this one.
} Failure;
// Like fail, for what Python raises an exception for.
_Noreturn void raiseError(Lowering *l, const char *exception,
                          const char *format, ...) PRINTF_LIKE(3);
_Noreturn void failBecause(Lowering *l, const char *cause, const char *message);
_Noreturn void failAgain(Lowering *l, Failure failure);
// Runs a task and survives its failure. What it set cannot be undone.
Failure attempt(Lowering *l, void (*task)(Lowering *l, void *data), void *data);
MlirLocation currentLocation(Lowering *l);
// Moves `prints` to `printed`.
void flushPrints(Lowering *l);

// Finds the likeliest meaning of a misspelt name. Start with `{name}`.
typedef struct {
  const char *wrong, *best;
  int distance;
} Suggestion;
void suggest(Suggestion *suggestion, const char *candidate);
// "; did you mean 'x'?", or nothing.
const char *suggestionText(Lowering *l, const Suggestion *suggestion);

void spend(Lowering *l, int64_t steps);
// Each call bounds the recursion and is paired with `l->depth--`.
void deepen(Lowering *l);

// A builder for one op, at the end of the current block.
Builder *builder(Lowering *l);
// Makes a detached block the current one and returns the one that was.
MlirBlock beginBlock(Lowering *l);
// Returns the current block and goes back to `outer`.
MlirBlock endBlock(Lowering *l, MlirBlock outer);
void attachBlock(MlirOperation op, int region, MlirBlock block);
// Moves a detached block's ops to the current block.
void spliceBlock(Lowering *l, MlirBlock block);
void discardBlock(MlirBlock block);

//===--- Scope.c: variables -----------------------------------------------===//

void startFrame(Lowering *l, Frame *frame, const Function *function);
// In the tile language, the top level of the file whose code is running.
const Frame *fileFrame(const Lowering *l);
// That of the file which defines the function.
Frame *homeFrame(Lowering *l, const Function *function);
// The frame's variable of that name, which is made if need be.
Variable *variableIn(Lowering *l, Frame *frame, Name name);
// Likewise, in the current frame.
Variable *variableNamed(Lowering *l, Name name);
void setVariable(Lowering *l, Variable *variable, const Value *value);
// Null unless the frame has a value for that name.
const Value *valueIn(const Frame *frame, Name name);
// Undoes what was set since the trail had `mark` entries, and returns the
// last value of each such variable.
Bindings undoSince(Lowering *l, intptr_t mark);

//===--- Shapes.c and Conversions.c ---------------------------------------===//

// Fails unless a tile can have an axis of that length.
const Symbol *tileAxis(Lowering *l, const Symbol *length);
void appendAxis(Lowering *l, Axes *axes, const Symbol *length);
bool sameAxes(Lowering *l, Axes a, Axes b);
Axes broadcastAxes(Lowering *l, Axes a, Axes b);
Shape staticShape(Axes axes);
// Fails if the tile is too large.
MlirType tileIrType(Lowering *l, Element element, Axes axes);
// The launch expression, computed in 64 bits at the top of the kernel.
const Value *emitSymbol(Lowering *l, const Symbol *symbol);
const Value *axisLength(Lowering *l, const Symbol *axis);
// The lengths of the axes that are known only at run time.
Values runTimeSizes(Lowering *l, Axes axes);
const Value *reshapeTo(Lowering *l, const Value *value, Axes axes);
// `role` names the value if it does not fit. The result is never a literal.
const Value *broadcastTo(Lowering *l, const Value *value, Axes axes,
                         const char *role);
// Makes tiles of the numbers, and broadcasts them against each other.
Items broadcastTogether(Lowering *l, Items values, const char *role);
// How many axes of a tile or a view the entries of a subscript leave unnamed.
int spareAxes(Lowering *l, const Value *indexed, Items entries);
const Value *indexTile(Lowering *l, const Value *tile, const Value *index);
// A scalar for a tile of one element; anything else is left as it is.
const Value *onlyElement(Lowering *l, const Value *value);
const Value *arangeTile(Lowering *l, const Symbol *length);
// Like arangeTile, in a type that holds the length.
const Value *arangeOf(Lowering *l, Element element, const Symbol *length);

// The type that both take when one or the other is chosen.
Element commonElement(Lowering *l, const Value *a, const Value *b);
// A tile's type, or the one that a literal takes when it meets no other.
Element ownElement(Lowering *l, const Value *value);
// The result is a tile, even for a literal.
const Value *convert(Lowering *l, const Value *value, Element element);
const Value *bitcast(Lowering *l, const Value *value, Element element);
// A bool, or a tile of them; a literal if the answer is known.
const Value *truth(Lowering *l, const Value *value);

//===--- Fold.c and Arithmetic.c: operators -------------------------------===//

// Whether the operator gives a bool for two bools, rather than an integer.
static inline bool keepsBools(Operator op) {
  return (op >= OperatorBitAnd && op <= OperatorBitXor) ||
         op >= OperatorMinimum;
}
// On two literals.
const Value *foldBinary(Lowering *l, Operator op, const Value *a,
                        const Value *b);
// Like foldBinary for `**`, but an integer must not wrap.
const Value *foldPower(Lowering *l, const Value *base, const Value *exponent);
// What `a op b` can be, for integers of type `element`.
Interval foldIntervals(Operator op, Element element, Interval a, Interval b);

// Broadcasts tiles of the right types against each other and applies an op.
Value *elementwise(Lowering *l, const char *name, Element result,
                   Items operands);
#define ITEMS(...)                                                             \
  ((Items){(const Value *[]){__VA_ARGS__},                                     \
           COUNT_OF(((const Value *[]){__VA_ARGS__}))})
// The float type that arithmetic on a number of this type gives.
Element floatResult(Element element);
// Applies an op that exists for f32 and f64 to numbers of any type.
const Value *floatFunction(Lowering *l, const char *name, Items operands);
const Value *unary(Lowering *l, Operator op, const Value *value);
// Any operator with two operands, both already evaluated.
const Value *binary(Lowering *l, Operator op, const Value *a, const Value *b);
// An operator on two numbers or tiles, computed in the given type.
const Value *operateIn(Lowering *l, Operator op, Element element,
                       const Value *a, const Value *b);
const Value *binaryInt(Lowering *l, Operator op, const Value *a, int64_t b);
const Value *selectValue(Lowering *l, const Value *condition, const Value *a,
                         const Value *b);
const Value *ceilDivide(Lowering *l, const Value *a, const Value *b);
const Value *nextPowerOfTwo(Lowering *l, const Value *value);

//===--- Memory.c: views and pointers -------------------------------------===//

const Value *indexView(Lowering *l, const Value *view, const Value *index);
// Fails on `x[-1]`, which is outside every view. The values are the
// subscript's.
void refuseNegativeLiterals(Lowering *l, const Expr *subscript,
                            const Value *view, const Value *index);
// A place is a region, a view or a pointer. `mask` and `other` may be None.
const Value *loadFrom(Lowering *l, const Value *place, const Value *mask,
                      const Value *other);
MlirOperation storeTo(Lowering *l, const Value *place, const Value *value,
                      const Value *mask);
// Emits a tile.atomic. `expected` is null but for "cas"; `mask` may be None.
const Value *updateMemory(Lowering *l, const Value *place, const char *update,
                          const Value *value, const Value *expected,
                          const Value *mask);
const Value *subviewOf(Lowering *l, const Value *place);
const Value *viewLength(Lowering *l, const Value *view, int axis);

//===--- Pointers.c -------------------------------------------------------===//

// Completes a pointer parameter, whose `ir` is set.
void startPointer(Lowering *l, Value *pointer);
// The !tile.ptr that the pointer's offset counts from.
MlirValue pointerBase(Lowering *l, const Value *pointer);
const Value *withOffset(Lowering *l, const Value *pointer, const Value *offset);
const Value *withAddress(Lowering *l, const Value *pointer,
                         const Value *address);
// Notes that pointers of unknown origin may be made from this one.
void letEscape(const Value *pointer);
const Value *movePointer(Lowering *l, Operator op, const Value *pointer,
                         const Value *distance);
// Addresses in bytes, as i64.
const Value *pointerAsInteger(Lowering *l, const Value *pointer);
// Converts to or from a pointer type.
const Value *castPointer(Lowering *l, const Value *value, const Value *type);
const Value *selectPointer(Lowering *l, const Value *condition, const Value *a,
                           const Value *b);
// The view whose element 0 a scalar pointer points to.
const Value *viewAt(Lowering *l, const Value *pointer, Items sizes,
                    Items strides);

//===--- Expressions.c, Calls.c and the built-ins -------------------------===//

const Value *lowerExpr(Lowering *l, const Expr *expr);
// Like lowerExpr, but `x[...]` on a view gives a region instead of reading it.
const Value *lowerPlace(Lowering *l, const Expr *expr);

const Value *lowerSubscriptOf(Lowering *l, const Value *base,
                              const Value *index);
const Value *shapeTuple(Lowering *l, const Value *value);

const Value *lowerCall(Lowering *l, const Expr *call);
// Calls a helper, a built-in or a type.
const Value *callValue(Lowering *l, const Value *callee, Items arguments);
// The tile language's built-in of that name.
const Value *callBuiltin(Lowering *l, const char *name, Items arguments);
// Lowers a call's arguments, and returns one for each parameter of `signature`,
// which is written as in Python.
const Value **lowerArguments(Lowering *l, const Expr *call, const char *name,
                             const char *signature);
// `keywords` alternates names and values, in these two.
const Value *callWithKeywords(Lowering *l, const Value *callee, Items arguments,
                              Items keywords);
// Returns a value for each parameter of the helper.
const Value **bindValues(Lowering *l, const Value *helper, Items arguments,
                         Items keywords);
const Value *inlineHelper(Lowering *l, const Value *helper,
                          const Value **arguments);
// The default of a parameter of a .tile file's function, or of a built-in.
void checkParameters(Lowering *l, const Function *function);

typedef struct {
  const Builtin *builtin;
  const Value **at; // One for each parameter.
} Arguments;

enum {
  IsMethod = 1,
  IsOnlyMethod = 2,
  TakesPlace = 4,
  Rearranges = 8, // Its result holds its arguments' elements, padding included.
  TakesObjects = 16, // It gets the host's own values, and not frozen copies.
  ChangesReceiver = 32,
};
struct Builtin {
  const char *name, *signature;
  const Value *(*lower)(Lowering *l, Arguments arguments);
  int flags;
  // For the functions that several built-ins share.
  const char *opName;
  double (*fold)(double);
};
void defineBuiltins(Lowering *l);
// Null if there is none. `table` ends with a null name.
const Builtin *findIn(const Builtin *table, const char *name);
const Builtin *findBuiltin(const char *name);
const Value *builtinValue(Lowering *l, const Builtin *builtin,
                          const Value *receiver);
// Null if there is none. `suggestion`, unless null, is offered every method.
const Builtin *findMethod(const char *name, Suggestion *suggestion);
// A negative axis counts from the end.
int axisFrom(Lowering *l, const Value *value, int rank);
const Value *reduceAxis(Lowering *l, Operator op, const Value *tile, int axis);
const Value *transposeTile(Lowering *l, const Value *tile, Items order);
// `acc` and `precision` may be None.
const Value *matmul(Lowering *l, const Value *a, const Value *b,
                    const Value *acc, const Value *precision);

//===--- Statements.c, Forms.c, Branches.c and Loops.c: control flow ------===//

// What it means to reach the end of a list of statements.
typedef enum { EndsNothing, EndsIteration, EndsFunction } Ending;

void lowerStatements(Lowering *l, Stmts list, Ending ending);
// A statement as all languages have it. Returns whether it also lowered `rest`.
bool lowerSharedStatement(Lowering *l, const Stmt *stmt, Stmts rest,
                          Ending ending);
void assignTo(Lowering *l, const Expr *target, const Value *value);
// A bool scalar.
const Value *lowerCondition(Lowering *l, const Expr *expr);

// The items of a tuple or the like, or a pointer's offset and address.
intptr_t partCount(const Value *value);
const Value *partOf(const Value *value, intptr_t i);
const Value *withParts(Lowering *l, const Value *value, Items parts);
// Whether two values have parts, and differ only in those.
bool sameStructure(const Value *a, const Value *b);
// A form with a slot for each tile. If the value is carried into a loop, its
// literals get slots too; if instead it leaves a block, a view makes this null.
const Value *formOf(Lowering *l, const Value *value, bool isCarried);
// A form that both values fit, or null. `condition` chooses `a`.
const Value *joinForms(Lowering *l, const Value *condition, const Value *a,
                       const Value *b);
// Appends what `value` puts in the slots; zeros if it is null.
void fillSlots(Lowering *l, const Value *form, const Value *value, Values *ir);
// Makes a value from the form, consuming the front of `ir`.
const Value *readSlots(Lowering *l, const Value *form, Values *ir);
// Makes a value from the form, with new arguments of the block in its slots.
const Value *asArguments(Lowering *l, const Value *form, MlirBlock block);
MlirOperation buildWithResults(Lowering *l, const char *name, Values operands,
                               Values resultsLike, int regionCount);

// An expression's value, with the detached block that computes it.
typedef struct {
  MlirBlock block;
  const Value *value;
} Deferred;

// Runs only the block that the run-time `condition` chooses.
const Value *choose(Lowering *l, const Value *condition, Deferred then,
                    Deferred otherwise);
// `left and right` or `left or right`, where both are bools.
const Value *shortCircuit(Lowering *l, Operator op, const Value *left,
                          Deferred right);
// Returns whether it also lowered `rest`, the statements after the `if`.
bool lowerIf(Lowering *l, const Stmt *stmt, Stmts rest, Ending ending);
// Lowers statements that a run-time exit may have skipped.
void lowerUnlessSkipped(Lowering *l, Stmts list, Ending ending);
void lowerLoop(Lowering *l, const Stmt *stmt);

//===--- Constants.c and Kernel.c -----------------------------------------===//

void addDefinition(Lowering *l, const char *text);
// The expression that an option holds.
Expr *parseOption(Lowering *l, const char *text);
// What -D gives for a name, or null. `initial` may be null.
const Value *definedValue(Lowering *l, Name name, const Value *initial);
const Value *lowerDefinition(Lowering *l, const char *text,
                             const Value *initial);
void checkDefinitionsUsed(Lowering *l);
// `expr` may be null.
bool isNameExpr(const Expr *expr, const char *name);
// Sets a `const` parameter's variable, and returns its choices if it is tuned
// and no definition fixes it.
Items bindConstant(Lowering *l, const Parameter *parameter);

void defineFunction(Lowering *l, const Function *written);
// Like beginBlock, for a block that also takes the launch expressions.
MlirBlock beginEntry(Lowering *l);
void lowerKernel(Lowering *l, const Function *function, MlirModule module);

#endif
