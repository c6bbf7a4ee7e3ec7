// Python.h: the Python around a Triton kernel: its modules and host code.
//
// Modules are imported as Python would import them, statement by statement, but
// no library runs. A statement is either followed exactly, or everything that
// it could reach becomes unknown (Reach.c). So a value is right, or using it is
// an error, and host code that no kernel depends on may be anything.
#ifndef TILEC_FRONTEND_PYTHON_H
#define TILEC_FRONTEND_PYTHON_H

#include "Lowering.h"

typedef enum {
  ScopeSource,   // The user's code.
  ScopeHost,     // A model of a library; the names that it lacks are opaque.
  ScopeLanguage, // triton.language and its parts.
  ScopeLibdevice,
} ScopeKind;

typedef enum {
  ClassPlain,
  ClassData,
  ClassAggregate, // Triton's, which only its __init__ can change.
  ClassFrozenData,
  ClassNamedTuple,
  ClassEnum,
  ClassFlag,
} ClassKind;

typedef struct {
  const Function *declared;
  ClassKind kind;
  Scope *base;             // Null, or the one base whose source is known.
  bool hasHiddenBase;      // A library's class, whose members are not known.
  bool isAutogradFunction; // That class is torch.autograd.Function.
  const Value *fields; // Null, or a function with a parameter for each field.
  // The rest are an enumeration's.
  ValueKind mixin; // ValueLiteral or ValueString if its members are those too.
  bool printsValue;
  Items members;
} Class;

// A time by the host's clock, which starts after `start`.
typedef struct {
  int64_t start, end;
} Period;

// Something that an outermost statement of a module has read.
typedef struct {
  const Stmt *stmt;
  Tasks *watchers;
} Dependency;

// A module or a class.
struct Scope {
  ScopeKind kind;
  Name name;
  const char *fileName;
  Frame *names; // Null until its body starts to run.
  Class *class;
  // The rest are a module's.
  Name fullName; // Its __name__, where `name` may be relative.
  ModuleSource text;
  Stmts body;
  bool isPerhapsImported;       // So far, only where Python may not have gone.
  VEC(Period) imports;          // When it was waiting for other modules to run.
  const Stmt *current;          // The outermost statement that is running.
  VEC(Dependency) dependencies; // If it is perhaps imported.
  Items stars; // The parts of triton.language from which it imported `*`.
};

// What makes a value the same one under two names. A list is a tuple with a
// mutable object. Only host code sees mutable ones; kernels get frozen copies.
struct Object {
  bool isMutable;
  bool isEnviron;  // A dictionary that asks the host for the keys it lacks.
  int64_t birth;   // By the host's clock.
  MlirBlock block; // After the import, it may change only there.
  Tasks watchers;
  Scope *type; // Null, or the class of an instance or of a member.
  // A member of an enumeration has these two. Combined flags have no name.
  Name name;
  const Value *value;
};

typedef enum { BindsInstance, BindsNothing, BindsClass, BindsProperty } Binds;

// What a function has besides its syntax. A decorator makes a changed copy.
struct Closure {
  Name name;
  Frame *enclosing;
  const Value **defaults; // Null for one that is evaluated at each call.
  const Value *receiver;  // Null unless it is a bound method.
  Binds binds;
  bool isJitted, isConstexpr;
  Items *results; // Null, or the arguments and results that a cache holds.
  // Null, or the unknown result of a decorator that could not be followed.
  const Value *wrapper;
  bool wrapperIsForeign; // Its module was not found.
  // What Triton's decorators were given. The first three may be null.
  const Value *debug, *configs, *pruning;
  Items heuristics; // Innermost first.
};

// A variable's earlier state or, with no variable, a change to an object.
typedef struct {
  Variable *variable;
  const Value *value;
  bool mayBeUnbound;
  const Value *removed; // Null, or what the object lost.
} Change;

// Counts the places where Python may have raised an exception unseen.
typedef struct {
  int64_t anywhere, inThisModule, ofImports;
  const char *latest; // Null, or what the last was.
} Doubts;

struct Host {
  Map modules;      // From a file's name to its scope.
  Map lookups;      // From an importer and a name to the module.
  Map declarations; // From a function to the names that it binds.
  Map functions;    // From a `def` to the last function that it made.
  Map packages;     // From a name to whether some Python has it.
  Map frozen;
  Items everyFunction;
  VEC(Scope *) sources;
  Scope *builtins;
  Name realPath;         // Of the kernel's file; null if there is none.
  Scope *running;        // Null, or the module whose body is being run.
  const Stmt *kernel;    // Null, or a `def` that is known to have run.
  const Value *launched; // The kernel, with all its decorators.

  bool isImporting; // Else a kernel is being lowered, and globals are fixed.
  bool isInHeuristic;
  int guards; // How many `try` and `with` blocks are open.
  int forks;  // How many arms are being run that Python may not take.
  int64_t clock, importedAt, spent, unboundReads;
  Doubts doubts;
  VEC(Change) journal;
  // 0, or when a module was first imported by a name that is not known. The map
  // has each variable and object that has changed since.
  int64_t importedAnyAt;
  Map firstChanges;

  Map tasks;
  Map lostObjects; // The values that have become unknown in place.
  Tasks pending;
  bool everythingLost; // Code that is not followed may hold any module.
  bool hasOtherPaths;  // Such code may have added places to import from.
  bool seesLocals;     // It may look into the frames of its callers.
  bool seesReceivers;  // It may ask a method or an iterator for its list.
  bool seesCells;      // It may read or set a closure's variables.
  Tasks sightWatchers; // They wait for those two.
  // These are Untraced.c's. The maps go from an attribute to its task.
  bool hasLostTrack;
  Map attributeReads, attributeStores;
  Tasks trackWatchers, moduleWatchers, storeWatchers;
  bool losesOnlyWrites;
  bool startsNoModule;  // Importing one of the user's that has not run fails.
  bool setsConstexprs;  // Such code may set the `value` of those that it holds,
  Items heldConstexprs; // which are these.
  bool hasFinalizers;   // Some function may run when a value is dropped.
  bool hasDescriptors;  // Some class has a __set_name__.
};

// Something of a library that only running Python could give, such as
// torch.float16. Unlike an unknown value it has a name, and may be passed on.
static inline bool isOpaque(const Value *v) {
  return v->kind == ValueNamespace && !v->source;
}
static inline Class *classOf(const Value *v) {
  return v->kind == ValueNamespace && v->source ? v->source->class : NULL;
}
static inline bool isList(const Value *v) {
  return v->kind == ValueTuple && isMutable(v);
}
static inline bool isEnumMember(const Value *v) {
  return v->object && v->object->value;
}
// Without tl.constexpr round it.
static inline const Value *unwrapped(const Value *v) {
  return v->kind == ValueConstexpr ? v->inner : v;
}
// Whether `name` is one of the words of `list`, which spaces part.
bool isAmong(const char *name, const char *list);
bool isDunder(const char *name);

//===--- Names.c: what a name means ---------------------------------------===//

// The names that a function's body binds, and those that it declares to be
// outer ones.
typedef struct {
  Map locals;
  VEC(const Stmt *) outer;
  bool wasCalled, isMethod;
  bool isPatched; // Its code or its defaults may have been set.
} Declarations;
Declarations *declarationsOf(Lowering *l, const Function *function);
void collectTargets(const Expr *target, Map *names);
bool bindsName(Lowering *l, Stmts list, Name name);
// The variable that a name means to a function that is defined in `frame`.
Variable *outerVariable(Lowering *l, Frame *frame, Name name);
Frame *moduleFrame(Frame *frame);
// Makes a frame the current one, and returns it. Its other names are those of
// `enclosing` or, if that is a class's, of the frame round it.
Frame *openFrame(Lowering *l, Frame *enclosing, const Function *function);

const Value *lookUpInPython(Lowering *l, Name name);
// Keeps the frame, and those round it, in use after they return.
void capture(Frame *frame);

// Null if the scope does not bind the name.
const Value *boundIn(Lowering *l, const Scope *scope, Name name);
// Null if Python has no such built-in, or it is not modelled.
const Value *pythonBuiltin(Lowering *l, Name name);
// Refuses what an expression may not give here, and freezes what a kernel sees.
const Value *admitResult(Lowering *l, const Expr *expr, const Value *value);
const Value *constexprValue(Lowering *l, const Value *value);
// A copy that holds no mutable object, iterator or tl.constexpr.
const Value *frozen(Lowering *l, const Value *value);

//===--- Unknown.c: values that only running Python can give --------------===//

// `clause` follows the name in a message. `cause` is the first failure of those
// that led here, or null if the clause is that.
const Value *unknownValue(Lowering *l, const char *clause, const char *cause);
const Value *unknownAfter(Lowering *l, Failure failure);
const char *causeOf(Lowering *l, Failure failure);
// A copy of `unknown` that may also be `candidate`, which may be null.
const Value *orElse(Lowering *l, const Value *unknown, const Value *candidate);
// Fails if the value is unknown. `name` may be null.
const Value *expectKnown(Lowering *l, Name name, const Value *value);
// The expression's value or, if it cannot be followed, an unknown one.
const Value *valueOrUnknown(Lowering *l, const Expr *expr);

//===--- Reach.c: what code that is not followed can change ---------------===//

// The most that some code does with a value.
typedef enum {
  UseTest,     // Takes its truth, length, text or identity.
  UseContents, // Takes its items, and may do anything with those.
  UseCall,
  UseAny,
  UseUnseen, // Like UseAny, by a library.
  UseChange, // Like UseAny, where the change is written out.
} Use;

// Each makes unknown all that the code could change, in the current frame.
void loseStatement(Lowering *l, const Stmt *stmt, const Value *unknown);
void loseExpr(Lowering *l, const Expr *expr, Use use);
void loseValue(Lowering *l, const Value *value, Use use);
// Whether such code may have called a cached function, and then either its
// globals have changed or its result `isMutable`.
bool mayHaveStaleResults(Lowering *l, const Value *function, bool isMutable);
// Something has changed that escaped code reads, so that is read again.
void wake(Lowering *l, Tasks *watchers);
void wakeUsersOf(Lowering *l, Variable *variable);
// Code that is not followed may run now.
void runEscapedCode(Lowering *l);
// Makes unknown what functions that the import never called assign to, since
// the user may call them before a launch.
void loseLaterWrites(Lowering *l);

//===--- ImportOrder.c: modules that Python may run at another time -------===//

// Whether the module, which has started, made what was made at `birth`.
bool isOwnOf(const Scope *module, int64_t birth);
// The module's current statement depends on what has these watchers.
void noteDependency(Lowering *l, Scope *module, Tasks *watchers);
// The module that is running reads a variable.
void noteImportsRead(Lowering *l, Variable *variable);
// `place` is a variable that holds `before`, or an object with null for that.
void noteForeignChange(Lowering *l, const void *place, const Value *before,
                       int64_t birth);
// The module has run, and made the journal's changes from `mark` on to others.
void watchForLateRun(Lowering *l, Scope *module, intptr_t mark);

//===--- Importing.c, Forks.c and Exceptions.c: running a module ----------===//

// These note what is about to change. They fail where nothing may.
void noteAssignment(Lowering *l, Variable *variable);
Value *changeObject(Lowering *l, const Value *value, const Value *removed);
// Whether anything older than `birth` has changed since the journal's `mark`.
bool hasChangedSince(const Lowering *l, intptr_t mark, int64_t birth);
void addDoubt(Lowering *l, bool isOfImport);
// Only Python can tell whether importing this succeeds.
void doubtImport(Lowering *l, Name name);
// Starts to give up on code that stopped midway: what it has taken out of
// variables and objects since `mark` may still be in its hands.
void giveUpSince(Lowering *l, intptr_t mark);

void runModule(Lowering *l, Scope *module);
// Runs a function that holds the kernel, with arguments that are unknown.
// Returns its frame.
Frame *runOwner(Lowering *l, const Value *function);
// Runs the kernel's `def` after all, in a frame that never got to it.
void runUnreached(Lowering *l, Frame *frame, const Stmt *def);
// Follows a statement during an import, or else loses what it reaches.
void importStatement(Lowering *l, const Stmt *stmt);
bool holdsKernel(const Lowering *l, Stmts list);

void runPythonIf(Lowering *l, const Stmt *stmt);
void runPythonTry(Lowering *l, const Stmt *stmt);
void runPythonWith(Lowering *l, const Stmt *stmt);
_Noreturn void runPythonRaise(Lowering *l, const Stmt *stmt);
// Runs a task that Python may or may not run. Returns its failure, if any.
Failure runPerhaps(Lowering *l, void (*task)(Lowering *, void *), void *data);

//===--- Functions.c, Classes.c and Enums.c -------------------------------===//

// Goes by the decorator's last name, so "jit" matches @triton.jit(debug=True).
bool hasDecorator(const Function *function, const char *name);
Name decoratorName(const Expr *decorator);
// Whether it holds a call, or may run the user's operators. It may be null.
bool annotationMayAct(Lowering *l, Frame *frame, const Expr *annotation);
void skipAnnotation(Lowering *l, const Expr *annotation);
// Evaluates the defaults, but no decorator.
const Value *makeFunction(Lowering *l, const Function *function);
// A copy of the function, whose closure the caller may change.
Value *copyFunction(Lowering *l, const Value *function);
// Runs a `def` or a `class`.
void runDefinition(Lowering *l, const Stmt *stmt);
const Value *defaultOf(Lowering *l, const Value *function, intptr_t place);
// Makes the frame of a call the current one.
Frame *enterFunction(Lowering *l, const Value *function);
const Value *callCached(Lowering *l, const Value *function,
                        const Value **arguments);
// The functions of `_tilec`, the module that models are written with.
extern const Builtin modelBuiltins[];

const Value *makeClass(Lowering *l, const Function *declared);
void declareFields(Lowering *l, Scope *scope, ClassKind kind);
const Value *construct(Lowering *l, Scope *scope, Items arguments,
                       Items keywords);
// Null if neither the class nor its bases bind the name.
const Value *inheritedMember(Lowering *l, const Scope *scope, Name name);
// Likewise, with a method bound. `instance` may be null.
const Value *classMember(Lowering *l, Scope *scope, const Value *instance,
                         Name name);
// Null unless the value is an aggregate that has the method.
const Value *aggregateMethod(Lowering *l, const Value *value, const char *name);
bool isSubclass(const Scope *scope, const Scope *base);

// Turns the values of a class's names into its members.
void makeMembers(Lowering *l, Scope *scope);
const Value *memberWithValue(Lowering *l, Scope *scope, const Value *value);
const Value *memberNamed(Lowering *l, const Scope *scope, const Value *name);
const Value *enumAttribute(Lowering *l, const Value *member, Name name);
// Null unless an operand is a flag or an enumeration. `b` may be null.
const Value *enumOperation(Lowering *l, Operator op, const Value *a,
                           const Value *b);
const char *memberText(Lowering *l, const Value *member);

//===--- Imports.c, Libraries.c and Machine.c: modules --------------------===//

void startHost(Lowering *l, const char *fileName);
Scope *parseModuleScope(Lowering *l, ScopeKind kind, Name name,
                        ModuleSource source);
// Runs the module, and the packages round it, unless that has begun.
const Value *startModule(Lowering *l, Scope *module);
const Value *namespaceValue(Lowering *l, Name name, Scope *source);
bool isPackage(const Scope *scope);
// Whether it is an absolute one.
bool isModuleName(const char *text);
// "a" for "a.b.c".
Name packageOf(Lowering *l, Name module);
// A module that cannot be found is opaque.
const Value *importModule(Lowering *l, const Scope *importer, Name name);
const Value *importedValue(Lowering *l, const Import *import);
void runImport(Lowering *l, const Stmt *stmt);
// Null if it has no such member.
const Value *namespaceMember(Lowering *l, const Value *space, Name name);
// Whether it is a library's module, or one of the language's built-ins.
bool isLibrarys(const Value *value);

// The model of a library such as triton.language or math, or null.
const Value *libraryModule(Lowering *l, const char *name);
bool hasModel(const char *name);
// Null, or all the names that the real library has, as words.
const char *exportedNames(Lowering *l, const Scope *library);
// The members of a model that are written in C, or null.
const Value *libraryMember(Lowering *l, const Scope *library, Name name);
// Triton's name for a type, as in "fp32", and the type for such a name.
const char *tritonTypeName(Element element);
bool findTritonType(const char *name, Element *element);

bool isStandardModule(Name package);
typedef enum { Absent, PerhapsInstalled, Installed } Presence;
Presence presenceOf(Lowering *l, const Scope *importer, Name module);
// None if the variable is not set.
const Value *environmentVariable(Lowering *l, Name name);

//===--- Containers.c and Iteration.c -------------------------------------===//

// A list, a dictionary or an instance, which in a kernel cannot change.
Value *newContainer(Lowering *l, ValueKind kind, Items items);
Object *newObject(Lowering *l, bool isMutable);
bool isSameKey(const Value *a, const Value *b);
// A dictionary's keys and values, in turn.
Items entriesOf(Lowering *l, const Value *dict);
// Null if the dictionary or record has no such key.
const Value *entryIn(const Value *dict, const Value *key);
// Like entryIn, for any key that host code may give.
const Value *findEntry(Lowering *l, const Value *dict, const Value *key);
const Value *expectEntry(Lowering *l, const Value *dict, const Value *key);
void setEntry(Lowering *l, Items *entries, const Value *key,
              const Value *value);
const Value *withEntries(Lowering *l, const Value *dict, Items more);
// What dict(source, **keywords) holds.
Items entriesFrom(Lowering *l, const Value *source, const Value *keywords);
void storeEntry(Lowering *l, const Value *dict, const Value *key,
                const Value *value);
// A negative index counts from the end.
intptr_t placeInList(Lowering *l, Items items, const Value *index);
void storeItem(Lowering *l, const Value *base, const Value *key,
               const Value *value);
void deleteItem(Lowering *l, const Value *base, const Value *key);
// `a op= b`
const Value *updateInPlace(Lowering *l, Operator op, const Value *a,
                           const Value *b);
extern const Builtin listMethods[], dictMethods[];

typedef enum { ViewKeys, ViewValues, ViewItems } ViewKind;
// A place in a value that is being iterated over.
typedef struct {
  const Value *subject;
  ViewKind part;
  int64_t next, length;
} Cursor;

// A generator expression, a zip, or a view of a dictionary.
struct Iterator {
  VEC(Cursor) cursors;
  const Expr *generator; // These two may be null.
  Frame *frame;
  bool isView;
  bool isRunning; // It stays set if a failure ends the run.
};

Cursor cursorOver(Lowering *l, const Value *subject);
// Null at the end.
const Value *nextItem(Lowering *l, Cursor *cursor);
Items iterate(Lowering *l, const Value *value);
Items reversedItems(Lowering *l, Items items);
const Value *dictView(Lowering *l, const Value *dict, ViewKind part);
const Value *zipOf(Lowering *l, Items subjects);
const Value *lowerComprehension(Lowering *l, const Expr *expr);

//===--- HostCode.c, Operators.c, HostBuiltins.c, Strings.c, Members.c ----===//

// Lists, dictionaries, lambdas and the like; null for any other expression.
const Value *lowerPythonExpr(Lowering *l, const Expr *expr);
// Returns false, having done nothing, if the statement has its usual meaning.
bool lowerPythonStatement(Lowering *l, const Stmt *stmt);
void runHostStatement(Lowering *l, const Stmt *stmt);
void assignInHost(Lowering *l, const Expr *target, const Value *value);

// Null if the operator has its usual meaning. `b` is null for a unary one.
const Value *pythonOperation(Lowering *l, Operator op, const Value *a,
                             const Value *b);
// Python's arithmetic on two literals, or on one if `b` is null.
const Value *foldAsPython(Lowering *l, Operator op, const Value *a,
                          const Value *b);
// Whether it is one of PyTorch's types, which go by their names.
bool isTorchType(const Value *value);
// Null unless the base is one of Python's own values.
const Value *pythonSubscript(Lowering *l, const Value *base,
                             const Value *index);

// What str() gives, which for a tile is its type and shape; or else null.
const char *valueText(Lowering *l, const Value *value);
// Like valueText, but it fails if there is none.
const char *pythonText(Lowering *l, const Value *value);
// Fails unless each byte of the string is a character.
Name expectAscii(Lowering *l, const Value *string);
const Value *joinTexts(Lowering *l, Name separator, Items parts);
const Value *lowerFormat(Lowering *l, const Expr *expr);
// The expressions of an f-string's fields. A null one could not be parsed.
Exprs formatFields(Lowering *l, Name pattern);

extern const Builtin pythonBuiltins[], stringMethods[];
// The type of a constant, which is a record of its `value`.
const Value *constexprType(Lowering *l, const Value *constant);
// `base.name`, with a method bound to `base`. Null if there is none.
const Value *memberOf(Lowering *l, const Value *base, Name name);
// Like memberOf, but it fails unless Python is sure to lack a missing one.
const Value *memberIfAny(Lowering *l, const Value *base, Name name);
const Value *memberOrRaise(Lowering *l, const Value *base, Name name,
                           const char *exception);
const Value *expectMember(Lowering *l, const Value *base, Name name);
void storeMember(Lowering *l, const Value *base, Name name, const Value *value);

#endif
