// Memory.h: how wide a global access can be, and which accesses can meet.
#ifndef TILEC_ANALYSIS_MEMORY_H
#define TILEC_ANALYSIS_MEMORY_H

#include "tilec/Analysis/Facts.h"
#include "tilec/Dialect/Access.h"

enum { WidestAccess = 16 };

// Each vector is aligned, and is wholly inside or wholly outside both the
// view and the mask.
Vector widestVector(const Facts *facts, const Access *access);
// The same, were the memory as aligned as can be.
Vector vectorIfAligned(const Facts *facts, const Access *access);
// Why the widest vector has under WidestAccess bytes; null if it has them.
const char *vectorObstacle(const Facts *facts, const Access *access);

// What each instruction moves, once the access has its layout.
Vector vectorInUse(MlirOperation op);

// Whether it is a view or a pointer that the kernel is given.
bool isMemoryParameter(MlirValue memory);
// Whether it has tile.loose_order, no barrier, and no atomic whose result is
// used. Then nothing orders the accesses of a program's threads.
bool hasLooseOrder(Arena *arena, MlirOperation kernel);
// Whether two views or pointers may share an element.
bool mayAlias(MlirValue a, MlirValue b);
// Whether the op's program may go on to use the memory.
bool mayPrecede(Arena *arena, MlirOperation op, MlirValue memory);
// Whether a program may, after the op, see writes that it did not see before:
// it is an acquire, a volatile load, or inline PTX that touches memory.
bool bringsInWrites(MlirOperation op);
// Whether such an op in `scope` may show it another kernel's writes to the
// memory.
bool isExposedWithin(Arena *arena, MlirValue memory, MlirOperation scope);
// Whether the memory may change, in that way or by a store, while the ops
// nested in `scope` run.
bool isWrittenWithin(Arena *arena, MlirValue memory, MlirOperation scope);
// Why a read of the memory cannot start before the other ops in `scope`, a loop
// or the kernel; null if it can.
const char *earlyReadObstacle(Arena *arena, MlirValue memory,
                              MlirOperation scope);
// Why TMA, which is not ordered with the threads' accesses, cannot read the
// memory even at the load's own place in the program; null if it can.
const char *tmaReadObstacle(Arena *arena, MlirValue memory,
                            MlirOperation kernel);

// Why TMA cannot move the block, as a matrix with neighbours along `along`;
// null if it can.
const char *tensorMapObstacle(const Facts *facts, const Access *access,
                              int along);

#endif
