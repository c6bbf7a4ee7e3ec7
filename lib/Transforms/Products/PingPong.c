// PingPong.c: hide one program's epilogue behind the next program's products.
//
//   for each program:        for every other program:
//     for k: use a slot        wait for the turn
//     epilogue           ->    for k: use a slot
//                              pass the turn
//                              epilogue
//                              skip the other team's slots
//
// A program that needs one warpgroup leaves room for a second. The two share a
// ring, and the turn keeps one from waiting on a slot that is a lap away.

#include "PingPong.h"

// The work is equal, so no program has a say in the loop's bounds.
static void hoistBounds(Pass *pass, MlirOperation loop,
                        MlirOperation programs) {
  Slice slice = {pass->arena, programs, false, {pass->arena}};
  for (int i = 0; i < 3; i++)
    addToSlice(&slice, operandOf(loop, i));
  Ops ops = opsOfSlice(&slice, blockOf(programs, 0));
  FOR_EACH (op, ops)
    mlirOperationMoveBefore(*op, programs);
}

void alternate(Pass *pass, const Pipeline *pipeline) {
  MlirOperation loop = pipeline->loop, programs = parentOf(loop);
  hoistBounds(pass, loop, programs);
  Builder b = builderBefore(programs);
  MlirValue trips = buildResize(&b, buildTripCount(&b, loop), 64, false);
  MlirValue team = buildValue(&b, OpTeamId, intType(b.context, 32), NO_VALUES);
  buildEffect(
      &b, OpRingSkip,
      VALUES(pipeline->ring,
             buildBinary(&b, OpMulI, trips, buildResize(&b, team, 64, false))));
  MlirValue step = operandOf(programs, 2);
  mlirOperationSetOperand(programs, 0,
                          buildBinary(&b, OpAddI, operandOf(programs, 0),
                                      buildBinary(&b, OpMulI, team, step)));
  mlirOperationSetOperand(programs, 2, buildBinaryInt(&b, OpMulI, step, 2));

  b = builderBefore(loop);
  buildEffect(&b, OpTurnWait, VALUES(pipeline->ring));
  b = builderAfter(loop);
  buildEffect(&b, OpTurnPass, VALUES(pipeline->ring));
  b = builderBefore(mlirBlockGetTerminator(blockOf(programs, 0)));
  buildEffect(&b, OpRingSkip, VALUES(pipeline->ring, trips));
}
