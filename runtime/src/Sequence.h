// Sequence.h: the body of a @graph function, which calls kernels in order.
#ifndef TILEC_RUNTIME_SEQUENCE_H
#define TILEC_RUNTIME_SEQUENCE_H

#include "Call.h"
#include "Module.h"
#include "Reader.h"

enum { MAX_TEMPORARIES = 512 };

typedef struct {
  const char *name;
  TilecType type;
  bool zeroed;
  Formula count;            // Of elements.
  const struct Order *loop; // That it belongs to; null for the graph's own.
} Temporary;

// What a call passes for one of its callee's parameters.
typedef struct {
  const Param *param; // The caller's own, if it names one.
  int temporary;      // Its index if it names one, or else -1.
  int rank;           // Of a window; 0 for a whole view, and for the rest.
  const Expression *offset, *sizes[TILEC_MAX_RANK], *strides[TILEC_MAX_RANK];
  const Expression *integer; // Null unless a scalar is a formula.
  uint64_t bits;             // Of a float scalar that is a literal.
} Passed;

typedef enum { ORDER_REQUIRE, ORDER_CALL, ORDER_IF, ORDER_FOR } OrderKind;

typedef struct Order {
  struct Order *next;
  OrderKind kind;
  const struct Order *loop; // The innermost one around it, or null.
  // The calls in it, as they are written, counted from 1.
  int firstCall, lastCall;
  Formula condition;
  const char *message;
  const Kernel *callee;
  const Passed *args;
  struct Order *body, *otherwise;
  const char *counter;
  int counterSlot;
  Formula start, stop, step;
} Order;

typedef struct Sequence {
  Temporary *temporaries;
  int temporaryCount, callCount;
  Order *orders;
  bool calleeHasRawPointers;
} Sequence;

// Reads the lines after `graph`. It may call the description's kernels so far.
const Sequence *readSequence(Reader *r, const Description *description)
    PRIVATE(readSequence);

// Checks the arguments of a graph, and every call that it would make.
TilecStatus checkSequence(Call *call) PRIVATE(checkSequence);

// What a launch of a graph did.
typedef struct {
  Scope scope; // It has been left.
  const Instance *instance;
  int64_t callCount;
} Queued;

// Makes the calls one by one.
TilecStatus launchSequence(const Kernel *graph, TilecStream stream,
                           Arguments args, Queued *queued)
    PRIVATE(launchSequence);

#endif
