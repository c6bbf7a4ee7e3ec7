// Graph.h: reading and building the ops of a graph, which the host runs.
//
// A graph's memory is its parameters and its temporaries, which are the roots
// of its windows. Its formulas name its own dimensions, parameters and loop
// counters, and those that are read here are in normal form.
#ifndef TILEC_DIALECT_GRAPH_H
#define TILEC_DIALECT_GRAPH_H

#include "tilec/Dialect/Launch.h"

// The runtime's limits.
enum { MaxTemporaries = 512, MaxStepDepth = 64 };

typedef struct {
  Arena *arena;
  MlirOperation op;
  Formals formals;
  Values temporaries; // Those of its loops too.
} Graph;
Graph graphOf(Arena *arena, MlirOperation op);
// Those of a kernel or a graph, with their sizes in normal form.
Formals normalFormals(Arena *arena, MlirOperation op);

static inline bool isTemporary(MlirValue root) {
  return definingKind(root) == OpTemporary;
}
// Null for a temporary.
const Formal *formalOfRoot(const Graph *graph, MlirValue root);
// A temporary is `$t` and its number.
const char *rootName(const Graph *graph, MlirValue root);

// A strided part of a root, counted in elements. With rank 0 it is a pointer
// parameter.
typedef struct {
  MlirValue root;
  Formula offset;
  int rank;
  Formula size[MaxRank], stride[MaxRank];
} Window;

// The whole of a parameter.
Window wholeWindow(MlirValue root, const Formal *formal);
// Sets the strides of the sizes, in row-major order.
void makeDense(Window *window);
Formula windowElements(const Window *window);
bool sameWindow(const Window *a, const Window *b);

// One of these is set.
typedef struct {
  Window window;
  Formula integer;
  MlirAttribute real;  // A constant f64.
  MlirValue parameter; // A float parameter of the graph.
} CallArgument;
typedef VEC(CallArgument) CallArguments;
bool sameArgument(const CallArgument *a, const CallArgument *b);

typedef struct {
  const char *callee;
  CallArguments arguments;
} KernelCall;
KernelCall callOf(const Graph *graph, MlirOperation op);
// Those of all the module's graphs, in order.
Ops graphCalls(Arena *arena, MlirOperation module);
// From the callee's dimensions and scalars to their values, for substitute().
Map bindNames(Arena *arena, Formals callee, CallArguments arguments);

// Its arguments have the types of `like`. It has no interface yet.
MlirOperation buildGraph(Builder *b, Values like);
// It goes after the other temporaries at the start of `owner`, which is the
// graph or one of its loops.
MlirValue addTemporary(Graph *graph, MlirOperation owner, MlirLocation location,
                       Element element, Formula count, bool isZeroed);
void buildRequire(Builder *b, Formula condition, const char *message);
// The `else` region is empty until elseBlock is asked for.
MlirOperation buildGraphIf(Builder *b, Formula condition);
MlirBlock elseBlock(MlirOperation branch);
MlirOperation buildGraphFor(Builder *b, const char *counter,
                            const Formula range[3]);
// Builds the windows and the scalars that it takes, too.
MlirOperation buildGraphCall(Builder *b, const Graph *graph,
                             const KernelCall *call);

// Erases the windows, scalars and temporaries that no call uses.
void pruneGraph(Arena *arena, MlirOperation graph);

#endif
