// Forks.h: runs each way that Python may take, and joins what they leave.
#ifndef TILEC_FRONTEND_FORKS_H
#define TILEC_FRONTEND_FORKS_H

#include "Python.h"

typedef struct {
  const Value *value;
  bool mayBeUnbound;
} State;

typedef struct {
  Variable *variable;
  State before, joined;
} Merge;

typedef struct {
  const Value *unknown; // What the arms give where they differ.
  intptr_t mark;        // Where in the journal the current arm starts.
  int arms;             // How many have reached their end.
  VEC(Merge) merges;
  Map seen;
  Failure failure; // Of an arm that could not be followed.
} Fork;

// `what` names the construct for messages. `cause` may be null.
Fork startFork(Lowering *l, intptr_t mark, const char *what, Position position,
               const char *cause);
// Runs an arm, and undoes it.
void runForkArm(Lowering *l, Fork *fork, void (*task)(Lowering *, void *),
                void *data);
// Undoes what has run since the last arm. If that raised, it does not `count`.
void endForkArm(Lowering *l, Fork *fork, bool counts);
// Fails if the arms leave by different exits.
void finishFork(Lowering *l, const Fork *fork);
// The task for an arm that is a `Stmts`.
void runHostBlock(Lowering *l, void *block);

State variableState(const Variable *variable);
void setVariableState(Lowering *l, Variable *variable, State state);
State joinStates(Lowering *l, const Fork *fork, State a, State b);

#endif
