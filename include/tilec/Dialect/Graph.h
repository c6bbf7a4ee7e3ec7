// Graph.h: @graph functions, which the host runs.
//
// A graph holds no device code. In the IR it is the lines of its launch
// description, in the module's tile.graphs; this is their parsed form. Its
// sizes and conditions are formulas of its own dimensions and parameters.
#ifndef TILEC_DIALECT_GRAPH_H
#define TILEC_DIALECT_GRAPH_H

#include "tilec/Dialect/Kernel.h"
#include "tilec/Support/Formula.h"

enum { MaxTemporaries = 256, MaxGraphNesting = 32 };

// A strided part of a graph's parameter or temporary, counted in elements.
typedef struct {
  const char *root, *offset;
  int rank;
  const char *size[MaxRank], *stride[MaxRank];
} Window;

// A window or, with rank 0, a formula, a float literal or a parameter's name.
typedef struct {
  Window window;
  const char *text;
} CallArgument;
typedef VEC(CallArgument) CallArguments;

typedef struct GraphStep GraphStep;
typedef VEC(GraphStep) GraphSteps;

struct GraphStep {
  enum { StepRequire, StepCall, StepIf } kind;
  const char *condition, *message;
  const char *callee;
  CallArguments arguments;
  GraphSteps then, otherwise;
};

typedef struct {
  const char *name; // It starts with `$`.
  const char *type, *count;
  bool isZeroed;
} Temporary;

// One parameter's line of a kernel's or a graph's interface.
typedef struct {
  enum { PassedView, PassedPointer, PassedScalar } kind;
  const char *name, *type;
  bool isRead, isWritten;
  int rank;
  const char *size[MaxRank];
} Formal;
typedef VEC(Formal) Formals;

typedef struct {
  MlirAttribute interface; // As a kernel's tile.kernel.
  Formals formals;
  VEC(Temporary) temporaries;
  GraphSteps steps;
} Graph;
typedef VEC(Graph) Graphs;

// Fails if a line is malformed.
bool readFormals(Arena *arena, MlirAttribute interface, Formals *formals);
const char *formalLine(Arena *arena, const Formal *formal);
// The name in the first line of an interface; null if there is none.
const char *interfaceName(MlirAttribute interface);
// The condition of an `assert` line; null for any other line.
const char *assertedBy(const char *line);

// The whole of a graph's view parameter.
Window wholeWindow(Arena *arena, const Formal *view);
// Sets the strides of the sizes, in row-major order.
void makeDense(Arena *arena, Window *window);
const char *windowElements(Arena *arena, const Window *window);
bool sameWindow(const Window *a, const Window *b);
static inline bool isTemporary(const char *root) { return *root == '$'; }

// What the callee's dimensions and scalars are, in the graph's terms.
NamedFormulas bindNames(Arena *arena, Formals callee, CallArguments arguments);

// Reports a malformed line as an error of the module.
bool readGraphs(Arena *arena, MlirOperation module, Graphs *graphs);
// Adds it to the module's graphs, without the temporaries that no call uses.
void appendGraph(Arena *arena, MlirOperation module, const Graph *graph);

// The first function of the named kernel, or null.
MlirOperation findKernel(MlirOperation module, const char *name);
// Only graphs can call such a kernel.
static inline bool isPrivate(MlirOperation kernel) {
  return hasAttr(kernel, AttrPrivate);
}
// The end of a launch description, which follows the kernels.
void describeGraphs(MlirOperation module, Text *description);

#endif
