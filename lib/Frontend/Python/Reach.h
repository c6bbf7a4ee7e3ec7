// Reach.h: what the parts of the analysis share. Scan.c and ScanCalls.c read
// code that is not followed, Paths.c traces what it takes from values, and
// Reach.c loses those.
#ifndef TILEC_FRONTEND_REACH_H
#define TILEC_FRONTEND_REACH_H

#include "Python.h"

// The names of a function, class or comprehension that is being scanned. What
// they hold has escaped already, except for modules.
typedef struct Locals {
  const struct Locals *outer;
  const Declarations *declared;
  bool isClass;
  Map modules;  // From a name to an unknown value, with its candidates.
  Items traced; // All those candidates.
} Locals;

typedef struct {
  Lowering *l;
  Frame *frame;         // Where the code's other names are bound.
  const Locals *locals; // May be null.
  int32_t line;
  Task *task;           // Null unless the code may run again later.
  const Value *unknown; // Null, or what the names that it binds become.
  int calls;            // How many calls' arguments it is inside.
} Scan;

//===--- Reach.c ----------------------------------------------------------===//

// Stands for the result of an import whose name is not known.
extern const Value anyModule;
// Stands for the globals of a function or a frame that is not traced.
extern const Value anyNameTable;
// Stands for what a computed name gives of such a module.
extern const Value anyMember;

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
// The code takes or sets an attribute, or a key, of something that is not
// traced. A null attribute may be any.
void noteUntraced(const Scan *s, Name attribute, bool isStore, bool isKey);

//===--- Paths.c ----------------------------------------------------------===//

// What `base.name` or `base[key]` may be. A null key may be anything.
void attributeOf(const Scan *s, const Value *base, Name name, Items *found);
void itemOf(const Scan *s, const Value *base, const Value *key, Items *found);
void loseAttribute(const Scan *s, const Value *base, Name name);
void loseItem(const Scan *s, const Value *base, const Value *key);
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
// Whether it may be a module that has got to code which does not trace it.
bool isUntraced(const Expr *base, Items bases);
// It may be a module's attribute, or a method of a module or of its globals.
void noteUntracedAttribute(const Scan *s, Name name);
Items resolveAttribute(Scan *s, const Expr *base, Name name);
void storeAttribute(Scan *s, const Expr *base, Name name);
// The known values that the expression may give, none of which has escaped yet.
Items resolvePath(Scan *s, const Expr *expr);

// These lead from a function or a frame to the names of its module.
bool givesNameTable(Name attribute);
void scanExpr(Scan *s, const Expr *expr, Use use);
void scanStatement(Scan *s, const Stmt *stmt);
void scanFunction(const Scan *s, const Function *function);

//===--- ScanCalls.c ------------------------------------------------------===//

void scanArguments(Scan *s, const Expr *call, intptr_t first, Use use);
Items resolveCall(Scan *s, const Expr *call);

#endif
