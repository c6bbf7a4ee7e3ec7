// Lowering.h: the state that the parts of --convert-tile-to-llvm share.
#ifndef TILEC_CONVERSION_LOWERING_H
#define TILEC_CONVERSION_LOWERING_H

#include "Instructions.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Description.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

typedef struct {
  LaunchArgument source;
  MlirValue value;
} Parameter;

typedef enum { RoleEveryone, RoleProducer, RoleConsumer } Role;

typedef struct {
  Pass *pass;
  Arena *arena;
  MlirOperation kernel, function;
  Builder b;
  Builder entry;    // For what the whole function may use.
  Builder prefetch; // At the start, for one thread.
  VEC(Parameter) parameters;
  // From each value to the Values that a thread holds of it: a tile's
  // registers, a view's fields, a buffer's address, a ring's counters. From a
  // wgmma's op, to the words of its left operand, if that is in registers.
  Map values;
  MlirType i32, i64;
  MlirValue thread, sharedBase;
  MlirValue warp; // In a form that ptxas knows to be the same for all lanes.
  int warps;
  Role role;
  // In a producer: the one engine whose copies these threads start, or null
  // for both. It is "send" in a sender.
  const char *engine;
  bool usesWgmma, usesTmaStore;
  bool isDependentLaunch, hasEntered;
  // After a prologue: whether the thread has yet to wait, and where it does.
  MlirValue mustWait;
  MlirOperation wait;
  bool hasFailed; // An error is reported, and no more ops are lowered.
} Lowering;

Values lowered(Lowering *l, MlirValue value);
static inline MlirValue loweredScalar(Lowering *l, MlirValue value) {
  return lowered(l, value).at[0];
}
void setLowered(Lowering *l, MlirValue value, Values held);
void setLoweredScalar(Lowering *l, MlirValue value, MlirValue held);
// The type of one register. LLVM has no 8-bit floats, so they travel as i8.
MlirType registerType(MlirType type);
// A scalar is a tile of one element that every thread holds.
Layout heldLayout(Lowering *l, MlirType type);
Values zeros(Lowering *l, MlirType type, intptr_t count);
MlirValue isFirstThread(Lowering *l);
// The address of the shared memory that was allocated to an op.
MlirValue scratchAddress(Lowering *l, MlirOperation op);
void lowerBlock(Lowering *l, MlirBlock block);
// Reports that, and sets `hasFailed`.
void cannotLower(Lowering *l, MlirOperation op);

// Parameters.c
MlirValue parameter(Lowering *l, MlirType type, const LaunchArgument *source);
MlirValue hostValue(Lowering *l, MlirType type, Formula value);
// An i32, which is a constant if the formula has only numbers.
MlirValue hostCount(Lowering *l, Formula count);
void lowerParameters(Lowering *l);

// Whether a launch can pass all the parameters that are used.
bool checkLaunchArguments(Lowering *l);
// Gives the function its signature, and says how to launch it.
Launch finishFunction(Lowering *l, int threads);

// Control.c
void lowerControl(Lowering *l, MlirOperation op);
void lowerSpecialize(Lowering *l, MlirOperation op);
int threadCount(MlirOperation kernel);
MlirValue buildPingPongId(Lowering *l);
MlirValue isFirstProducerWarp(Lowering *l);
// The number of the barrier at which the threads that hold tiles meet.
MlirValue buildBarrierId(Lowering *l);
void buildBarrier(Lowering *l);
void buildJointBarrier(Lowering *l);
void buildClusterBarrier(Lowering *l);
// The same, unless the host has made a multicast cluster a single block.
void meetSharers(Lowering *l);
void buildEntry(Lowering *l);
void admitNextKernel(Lowering *l);
void buildExit(Lowering *l);

// Prologue.c
void lowerPrologue(Lowering *l, MlirOperation op);
// In place of buildEntry, once a prologue has set `mustWait`.
void buildLateEntry(Lowering *l);
// Moves above that wait the arithmetic which need not follow it.
void hoistAboveWait(Lowering *l);
void lowerPrologueLoad(Lowering *l, MlirOperation op);
void lowerPrefetchView(Lowering *l, MlirOperation op);

// Elementwise.c, Sines.c, Casts.c and Shapes.c
void lowerSine(Lowering *l, MlirOperation op);
void lowerElementwise(Lowering *l, MlirOperation op);
// Broadcasts repeat values. Returns an earlier register with the same operands
// as `reg`, or `reg` itself.
int findTwin(const Values *operands, intptr_t count, int reg);
// Converts each register, as tile.cast does.
Values buildCast(Lowering *l, Values source, MlirType from, MlirType to,
                 bool isUnsigned);
void lowerShapeOp(Lowering *l, MlirOperation op);
// A thread's part of its elements' coordinate along an axis.
MlirValue threadCoordinate(Lowering *l, const Layout *layout, MlirValue thread,
                           int axis);
// Whether a register's coordinate along an axis is below an i32, which is not
// negative and lies in `range`. Null if it always is.
MlirValue buildIsBelow(Lowering *l, const Layout *layout, MlirValue thread,
                       int reg, int axis, MlirValue bound, Range range);
// Returns false, having built nothing, unless the op tests which places of a
// window lie within their row.
bool lowerWindowMask(Lowering *l, MlirOperation op);

// Packed.c. Returns false, having built nothing, unless the op gives a tile of
// floats that is better made from bit fields, or two at a time.
bool lowerPacked(Lowering *l, MlirOperation op);
// The significant bits of f32, f16 or bf16; 0 for any other type.
int precisionOf(MlirType type);
// Applies an op to 16-bit floats, two neighbours at a time. It takes the
// attributes of `model`, unless that is null.
Values buildInPairs(Lowering *l, const char *name, const Values *operands,
                    int count, MlirOperation model);

// Fields.c
// A tile of floats that are exactly a cast's integers, plus a constant.
typedef struct Field Field;
typedef struct {
  MlirOperation cast;
  Field *fields; // For each register.
  intptr_t count;
  int64_t added;
  int64_t largest; // In magnitude, at any step on the way.
} SmallIntegers;

bool findSmallIntegers(Lowering *l, MlirValue tile, SmallIntegers *found);
// The registers as floats of `type`, or none if the fields are too wide. Those
// whose numbers differ in the bit `partner` share a word, if they have 16 bits.
Values unpackFields(Lowering *l, const SmallIntegers *integers, MlirType type,
                    int partner);

// Products.c. The registers of a tile that is to be summed over the index bits
// in `mask`. If it is an exact product, some of that is done, and the layout
// and the mask lose those bits.
Values addExactProducts(Lowering *l, MlirValue tile, Layout *layout,
                        uint32_t *mask);

// Views.c. A view's fields are i64. Along an axis, the `count` indices from
// `first` are inside it.
enum { FieldSize, FieldFirst, FieldCount, FieldStride, FieldsPerAxis };
static inline MlirValue *viewField(Values view, int axis, int field) {
  return &view.at[1 + axis * FieldsPerAxis + field];
}
void lowerMakeView(Lowering *l, MlirOperation op);
void lowerSubview(Lowering *l, MlirOperation op);
// What is known of a parameter's size.
Range sizeRange(Lowering *l, MlirValue view, int axis);
MlirValue buildIsInside(Builder *b, Values view, int axis, MlirValue index);

typedef struct {
  MlirValue address; // i64
  int64_t offset;    // Bytes to add to it.
  MlirValue isValid; // Null for always.
} Location;

// Where a register of the thread numbered `thread` lies in global memory.
Location locate(Lowering *l, const Access *access, const Layout *layout,
                MlirValue thread, int reg);

// Global.c
void lowerLoad(Lowering *l, MlirOperation op);
void lowerStore(Lowering *l, MlirOperation op);
void lowerPrefetch(Lowering *l, MlirOperation op);
void lowerThreadCopy(Lowering *l, MlirOperation op);
// Starts one of so many equal parts of a cp.async copy into a ring.
void copyPart(Lowering *l, MlirOperation copy, int part, int parts);
// The one thread that is running makes the whole copy, and waits for it.
void copyAlone(Lowering *l, MlirOperation op);

// Staged.c
void lowerStagedLoad(Lowering *l, MlirOperation op);
void lowerStagedStore(Lowering *l, MlirOperation op);

// Deferred.c
void lowerDeferredLoad(Lowering *l, MlirOperation op);
void lowerAwait(Lowering *l, MlirOperation op);

// Shared.c. A transfer moves the registers whose index bits under `fixedMask`
// equal `fixed`.
typedef struct {
  Layout layout;
  SharedLayout shared;
  MlirType element;
  MlirValue base, thread;
  uint32_t fixedMask, fixed;
  bool mixesLanes; // `thread` is that of another lane, so matrices will not do.
} Transfer;

Transfer bufferTransfer(Lowering *l, MlirValue buffer, const Layout *layout);
// To or from the op's scratch memory, in row-major order.
Transfer denseTransfer(Lowering *l, MlirOperation op, const Layout *layout,
                       MlirType element);
// Moves the register bits in `mask` to the top of the thread's number,
// so that a loop's counter can run through them. Returns the trip count.
int64_t rollBits(Layout *layout, uint32_t mask);
MlirValue rolledThread(Lowering *l, MlirValue counter);
void readShared(Lowering *l, const Transfer *transfer, Values registers);
void writeShared(Lowering *l, const Transfer *transfer, Values registers);
// As compactOffset, at run time.
MlirValue buildCompactOffset(Lowering *l, const SharedLayout *shared,
                             MlirValue offset);
// The address of an element that the thread holds, less *offset.
MlirValue sharedAddress(Lowering *l, const Transfer *transfer, uint32_t index,
                        int64_t *offset);
// True in one of each set of threads that hold the same elements, or null.
MlirValue isFirstReplica(Lowering *l, const Layout *layout, MlirValue thread);
// Makes ordinary writes to shared memory visible to wgmma, if there is any.
void fenceForWgmma(Lowering *l);

// Exchange.c
void lowerConvertLayout(Lowering *l, MlirOperation op);
void lowerReduce(Lowering *l, MlirOperation op);
void lowerGather(Lowering *l, MlirOperation op);
// A tile on its way through the scratch memory at `base`.
typedef struct {
  Exchange exchange;
  MlirValue base;
  Values registers;
} Passage;

// Replaces the registers of tiles that go between the same two layouts. They
// share their barriers.
void buildPassages(Lowering *l, Passage *passages, intptr_t count);
// As buildShuffle, for a value of any type.
MlirValue shuffleValue(Lowering *l, const char *mode, MlirValue value,
                       MlirValue lane);
// The value of the lane that differs from this one in one bit.
MlirValue fromPartner(Lowering *l, MlirValue value, int laneBit);

// Pick.c. Returns false, having built nothing, unless the reduction only picks
// one position of its axis.
bool lowerPick(Lowering *l, MlirOperation reduce);

// Atomics.c, Scan.c, Sorting.c and Foreign.c
void lowerAtomic(Lowering *l, MlirOperation op);
void lowerCombining(Lowering *l, MlirOperation op);
void lowerSwap(Lowering *l, MlirOperation op);
void lowerHistogram(Lowering *l, MlirOperation op);
void lowerLibdevice(Lowering *l, MlirOperation op);
void lowerInlinePtx(Lowering *l, MlirOperation op);
void lowerPrint(Lowering *l, MlirOperation op);
void lowerAssert(Lowering *l, MlirOperation op);

// Cluster.c
void lowerClusterReduce(Lowering *l, MlirOperation op);

// Mma.c and Wgmma.c
void lowerMma(Lowering *l, MlirOperation op);
void lowerWgmma(Lowering *l, MlirOperation op);
void lowerMmaWait(Lowering *l, MlirOperation op);
// False unless the wait is for a loop's mma.sync ops.
bool finishMmaSync(Lowering *l, MlirOperation wait);
// A cp.async copy may start at any time before its commit. If an mma.sync lies
// between the two, that starts it, among its own instructions. Else null.
MlirOperation mmaThatStarts(MlirOperation copy);
// The PTX name of an MMA's operand type.
const char *operandTypeName(MlirOperation mma);
// The words of a left fragment, from row `row` and depth `depth`.
Values leftFragment(Lowering *l, const Layout *layout, Values registers,
                    int64_t row, int64_t depth);

// SplitKReduce.c
void lowerSplitKReduce(Lowering *l, MlirOperation op);

// Ring.c, TmaCopy.c and TmaStore.c
void lowerRing(Lowering *l, MlirOperation op);
void lowerRingAcquire(Lowering *l, MlirOperation op);
void lowerRingCommit(Lowering *l, MlirOperation op);
void lowerRingWait(Lowering *l, MlirOperation op);
void lowerRingRelease(Lowering *l, MlirOperation op);
void lowerRingSkip(Lowering *l, MlirOperation op);
void lowerTurnWait(Lowering *l, MlirOperation op);
void lowerTurnPass(Lowering *l, MlirOperation op);
// Whether the threads that are running start copies with this engine.
bool startsCopies(const Lowering *l, const char *engine);
// The mbarrier that counts the bytes of the slot acquired last.
MlirValue fillingBarrier(Lowering *l, MlirValue ring);
void expectBytes(Lowering *l, MlirValue ring, MlirValue bytes);
// What follows, until endWhen, runs in one thread of those that fill a ring.
Builder beginFiller(Lowering *l);
void lowerTmaCopy(Lowering *l, MlirOperation op);
void lowerTmaStore(Lowering *l, MlirOperation op);
// The producer's last two warps are the senders.
enum { FirstSender = 2 };
void lowerSend(Lowering *l, MlirOperation op);
// TensorMaps.c
// The address of a tensor map whose box is `box` along the tile's axes. Along
// the view's others it is `patch`, or with null, 1.
MlirValue tensorMap(Lowering *l, const Access *access, const Formula box[2],
                    const int64_t *patch, int swizzle, Formula promotion);
// The map's size along an axis of the view.
Formula mapSize(Lowering *l, const Access *access, int axis);
// Whether that is the view's own size, rather than the tile's length.
bool hasHostSize(const Access *access, int axis);
// Whether the block starts past its view's near edges, which a subview's map
// lacks. Null for always.
MlirValue isWithinMap(Lowering *l, const Access *access);
// A box's coordinates, innermost first. `shift` is its place in the tile. There
// may be more than the view has axes.
Values tmaCoordinates(Lowering *l, const Access *access,
                      const MlirValue shift[2]);

// Emits under a condition, which may be null for always. endWhen takes what
// beginWhen returned.
static inline Builder beginWhen(Lowering *l, MlirValue condition) {
  Builder outer = l->b;
  if (condition.ptr)
    l->b = buildWhen(&outer, condition);
  return outer;
}
static inline void endWhen(Lowering *l, Builder outer) { l->b = outer; }

#endif
