// Reach.h: what the parts of the analysis share. Scan.c and ScanCalls.c read
// code that is not followed, Paths.c traces what it takes from values, and
// Reach.c and Untraced.c lose those. docs/internals/host-code.md says why that
// is enough.
#ifndef TILEC_FRONTEND_REACH_H
#define TILEC_FRONTEND_REACH_H

#include "Python.h"

// The names of a function, class or comprehension that is being scanned.
typedef struct Locals {
  const struct Locals *outer;
  const Function *function; // Null unless they are a function's.
  const Declarations *declared;
  bool isClass;
  Map values;    // From a name to an unknown value, with its candidates.
  Map wasRead;   // By name.
  Items traced;  // All those candidates.
  bool isStale;  // A name got another after it was read.
  bool isRepeat; // So the body is being scanned again.
} Locals;

typedef struct {
  Lowering *l;
  Frame *frame;         // Where the code's other names are bound.
  const Locals *locals; // May be null.
  int32_t line;
  Task *task;           // Null, or what to run again if what it reads changes.
  const Value *unknown; // Null, or what the names that it binds become.
  const Stmt *loop;     // Null, or the innermost `for`.
  const Expr *guard;    // Null, or the condition that the code is under there.
  bool isRepeat;
  bool isBrief; // The code runs now, and not at any later time.
  // Only a computed name leads to the code, as it does to all of a package. It
  // then imports nothing new, and loses no module or function as a whole.
  bool isGuessed;
} Scan;

// What is known of something that is not traced.
typedef enum { HoldsInstance, HoldsClass, HoldsAnything, HoldsModule } Holds;

// Something that escaped code may do at any time from now on.
struct Task {
  void (*run)(Scan *s, const Task *task);
  const Value *value; // Each `run` reads those of these that it needs.
  Frame *names;
  Variable *variable;
  const Function *function;
  const Stmt *stmt;
  const Expr *code;
  Use use;
  Items cursors;
  Name attribute;
  Holds holds;
  Scan scan;
  bool isQueued;
  int runs;
};

//===--- Reach.c ----------------------------------------------------------===//

// Queues the task, and returns it; or null if `key`, unless null, has one.
Task *addTask(const Scan *s, const void *key, Task task);
void enqueue(Lowering *l, Task *task);

void reach(const Scan *s, const Value *value, Use use);
void reachAll(const Scan *s, Items items, Use use);
// An unknown value that blames the scan's line.
const Value *changedHere(const Scan *s);
// Every name for the object sees that it is lost.
void loseObject(const Scan *s, const Value *value);
// The scan's code is to be read again when this changes.
void watch(const Scan *s, Tasks *watchers);
// Adds the value or, for an unknown one, all that it may be.
void addCandidates(const Scan *s, Items *candidates, const Value *value);
// What the variable holds is replaced by the unknown. `candidate` may be null.
void loseVariable(const Scan *s, Variable *variable, const Value *candidate);
// Any of the names may be bound anew. With loseFrame, their values escape too.
void loseBindings(const Scan *s, Frame *names);
void loseFrame(const Scan *s, Frame *frame);
void loseEverything(const Scan *s);
// Loses each tl.constexpr that has escaped, or will.
void loseConstexprs(const Scan *s);
// Scans code that may run at any time from now on. One of the two is null.
void keepCode(const Scan *s, const Function *function, const Expr *expr);
// Gives that value to the names that the frame lacks.
void setMissing(const Scan *s, Frame *frame, const Value *unknown);
// The tasks behind loseFrame and loseBindings.
void escapeNames(Scan *s, const Task *task);
void rebindNames(Scan *s, const Task *task);
// Hands on a module's global.
void reachGlobal(const Scan *s, const Value *value, Use use);

//===--- Untraced.c -------------------------------------------------------===//

// These stand among candidates: anything that has escaped; the result of an
// import whose name is not known; the globals of a function or a frame that is
// not traced; and any global of any module.
extern const Value anyEscaped, anyModule, anyNameTable, anyMember;

// Returns false, having done nothing, unless the value is one of those four.
bool reachStandIn(const Scan *s, const Value *value, Use use);
void loseTrackOfModules(const Scan *s);
void noteUnknownImport(const Scan *s);
// The code takes or sets an attribute of such a thing. A null one may be any.
void noteRead(const Scan *s, Holds holds, Name attribute);
void noteStore(const Scan *s, Holds holds, Name attribute);
// It may run a module's `__getattr__`.
void noteMissingAttribute(const Scan *s, Holds holds);
// The code may use a function or an attribute of this name, of any module.
void noteReflection(const Scan *s, Holds holds, Name name);
// The same for those that lead anywhere, whatever they are taken of.
void noteIntrospection(const Scan *s, Name name);
// The code has this string, which it may use as an attribute's name.
void noteSpeltOut(const Scan *s, Name text);
// The class is lost only by the attributes that code sets.
void holdClass(const Scan *s, const Scope *scope);
// Any name of the module may be bound to some module's global of that name.
void loseToExports(const Scan *s, Frame *names);

//===--- Discovery.c ------------------------------------------------------===//

// Whether the module is in no package.
bool isScript(const Scope *module);
// Perhaps imports each file of the program that the name may stand for.
// `package` is what a relative name starts from. Either may be null.
void importPlugins(Scan *s, const Expr *name, const Expr *package);

//===--- Paths.c ----------------------------------------------------------===//

// What `base.name` or `base[key]` may be. A null key may be anything.
void attributeOf(const Scan *s, const Value *base, Name name, Items *found);
void itemOf(const Scan *s, const Value *base, const Value *key, Items *found);
void loseAttribute(const Scan *s, const Value *base, Name name);
void loseItem(const Scan *s, const Value *base, const Value *key);
bool isNameTable(const Value *value);
// Adds what globals() gives in the module.
void addNameTable(const Scan *s, Scope *module, Items *found);
// Adds the module, having imported it. A null name stands for any module.
void addModule(const Scan *s, Name name, Items *found);

//===--- Scan.c -----------------------------------------------------------===//

// Either a variable, or the locals that have the name.
typedef struct {
  Variable *variable;
  Locals *locals;
} NamePlace;

NamePlace placeOfName(const Scan *s, Name name, bool isStore);
// The value of a literal or of `__name__`; otherwise null.
const Value *literalOf(const Scan *s, const Expr *expr);
// What the expression is known to hold, if it gives anyEscaped.
Holds holdsOf(const Scan *s, const Expr *expr);
// The values that the expression may give. Those that have escaped are one
// candidate, anyEscaped.
Items resolvePath(Scan *s, const Expr *expr);
Items resolveAttribute(Scan *s, const Expr *base, Name name);
void storeAttribute(Scan *s, const Expr *base, Name name);

void scanExpr(Scan *s, const Expr *expr, Use use);
void scanStatement(Scan *s, const Stmt *stmt);
void scanBlock(Scan *s, Stmts list);
void scanFunction(const Scan *s, const Function *function);

//===--- ScanCalls.c ------------------------------------------------------===//

void scanArguments(Scan *s, const Expr *call, intptr_t first, Use use);
Items resolveCall(Scan *s, const Expr *call);
// Scans `globals()[name] = getattr(module, name)`. Returns false, having done
// nothing, for any other assignment.
bool scanExport(Scan *s, const Expr *target, const Expr *value);

#endif
