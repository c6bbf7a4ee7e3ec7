// Python.h: the Python around a Triton kernel: its modules and host code.
//
// A .py file is never run. When a kernel needs one of its names, the statement
// that binds the name is found and evaluated alone, so host code that no kernel
// depends on may be anything.
#ifndef TILEC_FRONTEND_PYTHON_H
#define TILEC_FRONTEND_PYTHON_H

#include "Lowering.h"

typedef enum {
  ScopeSource,   // The user's code.
  ScopeHost,     // A model of a library; the names that it lacks are opaque.
  ScopeLanguage, // triton.language and its parts.
  ScopeLibdevice,
} ScopeKind;

// A module, or the body of a class or of a host function.
struct Scope {
  ScopeKind kind;
  Name name;
  const char *fileName;
  Stmts body;
  const Scope *parent;
  Map *resolved;
  ModuleSource text;        // Only a module has these two.
  Stmts globals;            // The `global` statements of its functions.
  const Function *declared; // Only a class has it,
  Parameters parameters;    // and only a function these.
};

// Something that only running Python could give, such as torch.float16.
static inline bool isOpaque(const Value *v) {
  return v->kind == ValueNamespace && !v->source;
}

//===--- Globals.c: the names that a scope binds --------------------------===//

const Scope *newScope(Lowering *l, Scope scope);
// Null if the scope's own statements leave the name unbound.
const Value *boundIn(Lowering *l, const Scope *scope, Name name);
Stmts globalStatements(Lowering *l, Stmts list);
bool bindsName(Lowering *l, Stmts list, Name name);
const Value *lookUpInPython(Lowering *l, Name name);
// Gives the current frame a closure's locals. `captured` may be null.
void bindCaptured(Lowering *l, const Value *captured);
// Evaluates host code that stands at `horizon`.
const Value *lowerInScope(Lowering *l, const Scope *scope, Position horizon,
                          const Value *captured, const Expr *expr);
// Goes by the decorator's last name, so "jit" matches @triton.jit(debug=True).
bool hasDecorator(const Function *function, const char *name);
Name decoratorName(const Expr *decorator);

//===--- Classes.c --------------------------------------------------------===//

// A function with a parameter for each field, and no body.
const Function *constructorOf(Lowering *l, const Function *declared);
// The value of `NAME = auto()` in an enumeration; null for anything else.
const Value *automaticMember(Lowering *l, const Scope *scope, const Stmt *stmt);

//===--- Imports.c and Libraries.c: modules -------------------------------===//

const Scope *parseModuleScope(Lowering *l, ScopeKind kind, Name name,
                              ModuleSource source);
const Value *namespaceValue(Lowering *l, Name name, const Scope *source);
// A module that cannot be found is opaque.
const Value *importModule(Lowering *l, const Scope *importer, Name name);
const Value *importedValue(Lowering *l, const Scope *importer,
                           const Import *import);
// Null if it has no such member.
const Value *namespaceMember(Lowering *l, const Value *space, Name name);

// The model of a library such as triton.language or math, or null.
const Value *libraryModule(Lowering *l, const char *name);
// The members of triton.language or libdevice that are written in C, or null.
const Value *languageMember(Lowering *l, ScopeKind kind, Name name);
// Triton's name for a type, as in "fp32", and the type for such a name.
const char *tritonTypeName(Element element);
bool findTritonType(const char *name, Element *element);

//===--- HostCode.c, HostBuiltins.c, Strings.c and Members.c --------------===//

// Dictionaries, comprehensions, lambdas and the like.
const Value *lowerPythonExpr(Lowering *l, const Expr *expr);
// Returns false, having done nothing, if the statement has its usual meaning.
bool lowerPythonStatement(Lowering *l, const Stmt *stmt);
// The list or dictionary that a statement changes in place, or null.
const Expr *changedInPlace(const Stmt *stmt);
// The block of the `except` that catches the failure. Fails again if none does.
Stmts handlerOf(Lowering *l, const Stmt *tried, Failure failure);
void assignItem(Lowering *l, const Expr *target, const Value *value);
// Operators on strings, lists and dictionaries. Null for other operands.
const Value *pythonOperation(Lowering *l, Operator op, const Value *a,
                             const Value *b);
Items iterate(Lowering *l, const Value *value);
Items reversedItems(Lowering *l, Items items);
// A dictionary's keys and values, in turn.
Items entriesOf(Lowering *l, const Value *dict);
// Null if the dictionary or record has no such key.
const Value *entryIn(const Value *dict, const Value *key);
const Value *expectEntry(Lowering *l, const Value *dict, const Value *key);
void setEntry(Lowering *l, Items *entries, const Value *key,
              const Value *value);

// What str() gives, which for a tile is its type and shape; or else null.
const char *valueText(Lowering *l, const Value *value);
// Like valueText, but it fails if there is none.
const char *pythonText(Lowering *l, const Value *value);
const Value *lowerFormat(Lowering *l, Name pattern);

extern const Builtin pythonBuiltins[], stringMethods[], dictMethods[];
// The type of a constant, which is a record of its `value`.
const Value *constexprType(Lowering *l, const Value *constant);
// `base.name`, with a method bound to `base`. Null if there is none.
const Value *memberOf(Lowering *l, const Value *base, Name name);
const Value *memberOrRaise(Lowering *l, const Value *base, Name name,
                           const char *exception);
const Value *expectMember(Lowering *l, const Value *base, Name name);

#endif
