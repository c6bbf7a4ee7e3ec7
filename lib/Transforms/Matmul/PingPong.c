// PingPong.c: hide one program's epilogue behind the next program's MMAs.
//
//   for each program:        for every other program:
//     for k: use a slot        wait for the turn
//     epilogue           ->    for k: use a slot
//                              pass the turn
//                              epilogue
//                              skip the other warpgroup's slots
//
// A program that needs one warpgroup leaves room for a second. The two share a
// ring, and take turns at its loop. Without turns, one could wait on a slot
// that is a whole lap ahead, and an mbarrier's parity cannot tell laps apart.

#include "PingPong.h"
#include "Nests.h"

// Ping-pong is chosen only if all programs do equal work, so the loop's bounds
// can be computed once, outside the loop over programs.
static void hoistBounds(Pass *pass, MlirOperation loop,
                        MlirOperation programs) {
  Slice slice = {pass->arena, programs, false, {pass->arena}};
  for (; !sameOp(loop, programs); loop = parentOf(loop))
    for (int i = 0; i < 3; i++)
      addToSlice(&slice, operandOf(loop, i));
  Ops ops = opsOfSlice(&slice, blockOf(programs, 0));
  FOR_EACH (op, ops)
    mlirOperationMoveBefore(*op, programs);
}

void buildPingPong(Pass *pass, const Pipeline *pipeline) {
  MlirOperation loop = nestOf(pipeline->loop), programs = parentOf(loop);
  hoistBounds(pass, pipeline->loop, programs);
  Builder b = builderBefore(programs);
  MlirValue trips = buildNestTrips(&b, pipeline->loop);
  MlirValue group =
      buildValue(&b, OpPingPongId, intType(b.context, 32), NO_VALUES);
  buildEffect(
      &b, OpRingSkip,
      VALUES(pipeline->ring, buildBinary(&b, OpMulI, trips,
                                         buildResize(&b, group, 64, false))));
  MlirValue step = operandOf(programs, 2);
  mlirOperationSetOperand(programs, 0,
                          buildBinary(&b, OpAddI, operandOf(programs, 0),
                                      buildBinary(&b, OpMulI, group, step)));
  mlirOperationSetOperand(programs, 2, buildBinaryInt(&b, OpMulI, step, 2));

  b = builderBefore(loop);
  buildEffect(&b, OpTurnWait, VALUES(pipeline->ring));
  b = builderAfter(loop);
  buildEffect(&b, OpTurnPass, VALUES(pipeline->ring));
  b = builderBefore(mlirBlockGetTerminator(blockOf(programs, 0)));
  buildEffect(&b, OpRingSkip, VALUES(pipeline->ring, trips));
}
