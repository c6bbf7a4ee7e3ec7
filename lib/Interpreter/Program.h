// Program.h: a kernel decoded for execution, and the machine that runs it.
//
// Decoding resolves each op to a function and each value to a slot, so running
// touches no IR and many machines can share one program.
#ifndef TILEC_INTERPRETER_PROGRAM_H
#define TILEC_INTERPRETER_PROGRAM_H

#include "tilec/IR/Ops.h"
#include "tilec/Interpreter/Interpreter.h"
#include "tilec/Numeric/Libdevice.h"
#include "tilec/Races/Races.h"
#include "tilec/Support/Map.h"
#include "tilec/Support/Print.h"

#include <pthread.h>
#include <stdatomic.h>

// An element's bits, zero-extended. Keeping bits rather than values lets
// copies and bitcasts preserve every NaN.
typedef uint64_t Cell;

typedef struct {
  int width; // 0 for a slot that holds memory.
  bool isFloat;
  FloatFormat format;
} CellType;

// A view or a pointer. Coordinates from `low` up to `high` are inside it.
typedef struct {
  uintptr_t origin; // The address of coordinate 0, which may be outside.
  Shape sizes;
  int64_t byteStrides[MaxRank];
  int64_t low[MaxRank], high[MaxRank];
  bool isEmpty, isPointer;
  bool isLoose; // Made from an address, so it may reach any pointer's buffer.
  // For a view made from a pointer: the buffer that its accesses must stay in.
  bool isMade;
  uintptr_t buffer;
  int64_t bufferLength, elementBytes;
} Window;

// Holds a tile in row-major order, a scalar as a tile of rank 0, or memory.
typedef struct {
  Shape shape;
  int64_t count, capacity;
  Cell *cells;
  Window window;
} Slot;

typedef struct {
  intptr_t slot;
  CellType type;
} SlotRef;

typedef VEC(SlotRef) SlotRefs;
typedef struct Instruction Instruction;
typedef struct Machine Machine;

// Returns false once it has set the machine's fault, or another has failed.
typedef bool Execute(Machine *m, const Instruction *in);

// The last instruction copies its operands to its results, from where the
// region's owner takes them.
typedef struct {
  SlotRefs arguments;
  VEC(Instruction) instructions;
} Sequence;

// What an op means. Arithmetic also has the function for one element.
typedef struct {
  Execute *execute;
  Cell (*integer)(Cell a, Cell b, int width);
  double (*unary)(double a);
  double (*binary)(double a, double b);
  bool isUnsigned;
  bool combines; // tile.reduce may use it, starting from `identity`.
  double identity;
} Meaning;

struct Instruction {
  MlirOperation op;
  const Meaning *meaning;
  SlotRefs operands, results;
  // The result's shape; a negative size comes from the last operands.
  Shape shape;
  Shape list;     // `steps`, `order` or `axes`.
  int64_t number; // `axis` or `predicate`.
  bool isUnsigned;
  const Meaning *combiner;
  const char *text; // `update`, `format` or `message`.
  int64_t bits;
  bool isReversed, maySpin;
  const LibdeviceFunction *function;
  intptr_t mask, other; // Operands, or 0 if absent.
  VEC(Cell) constant;   // One cell for a splat.
  Sequence regions[2];
};

typedef struct {
  Sequence body;
  intptr_t slotCount;
} DecodedKernel;

typedef struct {
  uintptr_t start;
  int64_t span, bytes; // With the gaps between its rows, and without.
  int64_t moved[2];    // Bytes read and written.
} CountedBuffer;

// One machine's share of a tally.
typedef struct {
  int64_t operations[WorkKindCount];
  VEC(CountedBuffer) buffers;
} Counter;

Counter *makeCounter(Arena *arena, const InterpreterArgument *arguments,
                     intptr_t count);
// After the instruction has run.
void countInstruction(Machine *m, const Instruction *in);
void addCounter(Counter *total, const Counter *part);
void addToTally(Tally *tally, const Counter *counter, int64_t counted,
                int64_t programs);

// The search for races in one launch.
typedef struct Watch Watch;

// Moves the elements of an access, whose addresses are in the scratch slot.
typedef void MoveData(Machine *m, const Instruction *in);

// Null if the kernel has inline PTX that cannot be guessed.
Watch *watchStart(Arena *arena, MlirOperation kernel,
                  const InterpreterArgument *arguments, const int64_t grid[3]);
void watchStartProgram(Machine *m);
// Checks the access and makes it, in one step. False once there is a race.
bool watchAccess(Machine *m, const Instruction *in, MoveData *move);
void watchFinishProgram(Machine *m);
// Emits a diagnostic and returns false if there was a race.
bool watchStop(Watch *watch, RaceSearch *search);

static inline bool isInlinePtx(MlirOperation op) {
  return opKind(op) == OpAsm || opKind(op) == OpVolatileAsm;
}
extern const Meaning guessMeaning;
// The map's keys are the accesses to memory that the kernel may write.
bool canGuessInlinePtx(Arena *arena, MlirOperation kernel,
                       const Map *writtenAccesses);

// From each store that is a scatter to a number, from 1.
Map numberScatters(Arena *arena, MlirOperation kernel);

struct Machine {
  Watch *watch; // Null unless races are looked for.
  RaceActor *actor;
  Counter *counter; // Null unless work is counted.
  Slot *slots;
  Slot scratch;
  SlotRefs parameters;
  const int64_t *grid;
  int64_t programId[3];
  Printer printer;
  pthread_mutex_t *printing; // The machines take turns with the printer.
  StopFlag stop;
  const atomic_bool *hasFailed; // Any program of the grid.
  MlirOperation faultOp;
  Text fault;
};

// Emits a diagnostic and returns false on an op or a type with no meaning here.
bool interpreterDecode(MlirOperation kernel, bool guessesPtx, Arena *arena,
                       DecodedKernel *decoded);
// The same for a block that uses no value from outside.
bool interpreterDecodeBlock(MlirBlock block, bool guessesPtx, Arena *arena,
                            DecodedKernel *decoded);

// The meaning of an op of arith or math; null for one of another dialect.
const Meaning *arithmeticNamed(const char *name);

// The meanings that Ops.def names, by the file that has them.
Execute runCast;   // Arithmetic.c
Execute cannotRun; // Decode.c
Execute runAtomic; // Atomics.c
Execute runFold, runScan, runSwap, runTopK, runHistogram, runLibdevice,
    runPrint, runAssert, runBarrier; // Builtins.c
Execute runYield, runIf, runFor, runWhile, runProgramId, runNumPrograms,
    runAssume; // Machine.c
Execute runDim, runSubview, runAddress, runPointer, runMakeView, runLoad,
    runStore;              // Memory.c
Execute runReduce, runDot; // Reductions.c
Execute runConstant, runArange, runSplat, runBroadcast, runTranspose, runGather,
    runReshape, runCopy; // Shapes.c

bool machineRun(Machine *m, const Sequence *sequence);

// Always returns false.
bool machineFault(Machine *m, const Instruction *in, const char *format, ...)
    PRINTF_LIKE(3);

// Gives the slot this shape, with undefined cells.
bool machineResize(Machine *m, const Instruction *in, Slot *slot,
                   const Shape *shape);

bool machineCopy(Machine *m, const Instruction *in, const SlotRef *from,
                 const SlotRef *to);

// Gives the first result the shape that the instruction declares.
bool machineShapeResult(Machine *m, const Instruction *in);

// Faults unless the shapes are equal, which types cannot promise for `?` axes.
bool machineSameShape(Machine *m, const Instruction *in, const Shape *a,
                      const Shape *b);

// Fills the scratch slot with the address of each element of an access, or 0 to
// skip it, and calls `move`.
bool machineAccess(Machine *m, const Instruction *in, const Shape *shape,
                   MoveData *move);

static inline Slot *operandSlot(Machine *m, const Instruction *in, intptr_t i) {
  return &m->slots[in->operands.at[i].slot];
}

static inline Slot *resultSlot(Machine *m, const Instruction *in, intptr_t i) {
  return &m->slots[in->results.at[i].slot];
}

static inline int64_t integerOperand(Machine *m, const Instruction *in,
                                     intptr_t i) {
  return extendSign(operandSlot(m, in, i)->cells[0],
                    in->operands.at[i].type.width);
}

static inline bool setScalarResult(Machine *m, const Instruction *in,
                                   Cell value) {
  if (!machineShapeResult(m, in))
    return false;
  resultSlot(m, in, 0)->cells[0] = value;
  return true;
}

static inline Cell wrapCell(uint64_t bits, int width) {
  return bits & (UINT64_MAX >> (64 - width));
}

static inline int cellBytes(CellType type) { return (type.width + 7) / 8; }

// The lines of a tile along the instruction's axis.
typedef struct {
  int64_t count, length, stride;
} Lines;

static inline Lines linesOf(const Instruction *in, const Shape *shape) {
  Lines lines = {1, shape->dim[in->number], 1};
  for (int axis = 0; axis < shape->rank; axis++) {
    lines.count *= axis == in->number ? 1 : shape->dim[axis];
    // It wraps only for a tile with no elements.
    lines.stride *= axis > in->number ? (uint64_t)shape->dim[axis] : 1;
  }
  return lines;
}

static inline int64_t elementOf(Lines lines, int64_t line, int64_t place) {
  return (line / lines.stride * lines.length + place) * lines.stride +
         line % lines.stride;
}

// Steps to the next coordinates in row-major order.
static inline void nextCoordinates(int64_t *coordinates, const Shape *shape) {
  for (int axis = shape->rank - 1;
       axis >= 0 && ++coordinates[axis] == shape->dim[axis]; axis--)
    coordinates[axis] = 0;
}

#endif
