// Graph.h: the parts of lowering a @graph function.
//
// A graph's body runs as a kernel's does, into a function that is thrown away.
// Its views are windows on its parameters and temporaries, and its calls,
// branches, loops and checks become the ops of a tile.graph.
#ifndef TILEC_FRONTEND_GRAPH_H
#define TILEC_FRONTEND_GRAPH_H

#include "Lowering.h"

#include "tilec/Dialect/Graph.h"
#include "tilec/Frontend/Frontend.h"
#include "tilec/IR/Diagnostics.h"

// A kernel with the constants and the fixed sizes that some call gives it.
typedef struct {
  const Function *function;
  Map presets;
  MlirOperation op;
} Callee;

// What the graphs of a file share.
struct GraphFile {
  const FrontendOptions *options;
  MlirModule module;
  VEC(const Callee *) callees;
};

// A call's read of an empty temporary that no earlier call writes. In a loop, a
// later call may still write it for the next iteration.
typedef struct {
  const Memory *memory;
  MlirOperation owner; // The graph or the loop that declares the temporary.
  Failure failure;
} EarlyRead;

// An element of a view, which a kernel that is given it will load.
typedef struct {
  const Value *view;     // Of that one element.
  MlirOperation owner;   // The graph or the loop in which it was named.
  intptr_t writesBefore; // How many of the graph's `written` came before that.
  int line;
} DeviceScalar;

struct GraphBody {
  Graph graph;
  MlirBlock block;     // The one that is being filled.
  Map required;        // The conditions that that block checks.
  MlirOperation owner; // Of new temporaries: the innermost loop, or the graph.
  int nesting;
  Map names; // Those that its formulas use.
  VEC(EarlyRead) earlyReads;
  Values written;    // The roots that each call writes in turn; null for any.
  Map deviceScalars; // By their IR.
  VEC(const DeviceScalar *) passedScalars; // Those that are not yet checked.
  bool hasCall;
  Map windows; // By Memory, for all views but the parameters.
};

// What a view stands for.
typedef struct {
  Window window;
  Memory *root;
  bool isDefined; // Of a root: whether reading it makes sense.
} Part;

// GraphViews.c
Part partOfView(Lowering *l, const Value *view);
// Of an integer that the host can compute, in normal form.
Formula hostValueOf(Lowering *l, const Value *value, const char *role);
// The graph's own argument for one of the function's; else null.
MlirValue graphParameter(Lowering *l, MlirValue value);
// Fails now if the condition is known to be false, or else at such a launch.
void require(Lowering *l, Formula condition, const char *format, ...)
    PRINTF_LIKE(3);
// Null unless the call is one of a graph's own built-ins.
const Value *lowerViewBuiltin(Lowering *l, const Expr *call);
// What `view[index]` means in a graph.
const Value *sliceInGraph(Lowering *l, const Value *view, const Value *index);

// DeviceScalars.c
// The scalar that stands for the view's one element.
const Value *deviceScalar(Lowering *l, const Value *view);
// Null for any other value.
const DeviceScalar *asDeviceScalar(const Lowering *l, const Value *value);
void checkDeviceScalarType(Lowering *l, Name name, Element wanted,
                           Element given);
// For the `passedScalars` from `first` on, which are those of this call.
void checkOwnWrites(Lowering *l, intptr_t first, Formals formals,
                    CallArguments arguments);
// One that is passed in a later loop is checked when that loop ends.
void checkDeviceScalars(Lowering *l);

// GraphCalls.c
bool isTunedParameter(const Parameter *parameter);
const Value *callKernel(Lowering *l, const Expr *call, const Function *kernel);
// `given` has a value for each parameter, or null where a call leaves it out.
void inlineGraph(Lowering *l, const Function *graph, const Value **given);
// Whether the call that is being lowered decides a constant or a dimension. A
// dimension that it leaves to the launch has a null value. A scalar in device
// memory has the type of that memory.
bool isPreset(const Lowering *l, Name name, const Value **value);

// Graph.c
bool isGraph(const Function *function);
// A kernel whose constants only a graph's calls can supply is not.
bool isExported(const Lowering *l, const Function *function);
// Is called once the parameters have their values.
void lowerGraphBody(Lowering *l, const Function *graph, Formals formals);
// For the next call, branch, loop or check.
Builder stepBuilder(Lowering *l);
void lowerGraphIf(Lowering *l, const Stmt *stmt, const Value *condition);
void lowerGraphFor(Lowering *l, const Stmt *stmt, Items range);
// Fails for the early reads that no further call can justify.
void checkEarlyReads(Lowering *l);
// Lowers a .tile file's kernels and graphs.
void lowerFile(Lowering *l, const FrontendOptions *options, MlirModule module);

#endif
