// Cost.h: what one program of a matmul costs, as formulas, so that the runtime
// can pick among variants by the sizes of a call.
#ifndef TILEC_TRANSFORMS_COST_H
#define TILEC_TRANSFORMS_COST_H

#include "LoopPlan.h"
#include "Widths.h"

#include "tilec/Dialect/Access.h"

// A constant of the target's MatmulCosts. With the switch `fit`, it is a
// variable of the launch description, so that a script can try other values.
#define FITTED(op, name)                                                       \
  fittedConstant(op, "$fit_" #name, targetOf(op)->costs->matmul.name)
Formula fittedConstant(MlirOperation op, const char *variable, int value);

// Spares the runtime a formula that has only numbers.
Formula folded(Formula formula);
// A sum, in which a null formula stands for nothing.
Formula addTerm(Formula sum, Formula term);

// About how often the loops round `op` run it in one program.
Formula repeatsOf(MlirOperation op);
// About how many iterations a loop has. tile.trips overrides it.
Formula tripsOf(MlirOperation loop);

enum { SectorBytes = 32, LineBytes = 128 };
// A number whose lowest set bit tells how an access's rows are aligned. It is
// null if the host cannot tell.
Formula rowStarts(MlirOperation op);

// A copy's sharers are the blocks along one axis of a cluster, or none.
enum { Unshared = 2, SharerKinds };

// What one block does for one program. Null formulas if it has no pipeline.
typedef struct {
  Formula clocks; // On a card that is otherwise idle, if TMA keeps up.
  // Where so many blocks may share a multiprocessor and hide each other's
  // waits, `clocks` has none, and `alone` has them all. Else 0 and null.
  int residents;
  Formula alone;
  Formula steps;
  Formula energy; // In clocks of a card that is fully busy.
  Formula bytes;  // That all the programs read from memory, and write to it.
  Formula sharedBytes[2]; // Of those, what each side of a cluster shares.
  // The clocks that TMA takes to ask for all the rows, with no multicast. Any
  // may be null.
  Formula requests[SharerKinds];
  Formula epilogue;
  int64_t start; // The prologue, until the first operands arrive.
  // The time that operands take from L2, as a percentage of the MMAs' time.
  int64_t traffic;
  bool worksBetweenMmas;
  bool sharesLines; // Neighbouring programs read halves of the same lines.
} Work;

Work measureWork(Pass *pass, MlirOperation kernel);

#endif
