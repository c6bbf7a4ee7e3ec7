#include "Streams.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Analysis/Scratch.h"
#include "tilec/Support/Bits.h"

bool addStreamToSlice(Slice *slice, const Stream *stream) {
  FOR_EACH (copy, stream->copies)
    if (isExposedWithin(slice->arena, operandOf(*copy, 0), slice->scope) ||
        !addAddressToSlice(slice, *copy))
      return false;
  for (MlirOperation op = stream->loop; opKind(op) != OpFunc; op = parentOf(op))
    if (!addControlToSlice(slice, op))
      return false;
  return true;
}

static bool canRunAhead(Arena *arena, MlirOperation loop, MlirOperation copy) {
  Access access = accessOf(copy);
  MlirOperation alloc = definingOp(access.buffer);
  Slice slice = {arena, loop, true, {arena}};
  if (access.ring.ptr || opKind(alloc) != OpAlloc ||
      !sameOp(parentOf(alloc), loop))
    return false;
  if (stringAttrIs(copy, "engine", "threads"))
    return refuse(copy, "pipeline", "cp.async moves at least 4 bytes");
  const char *obstacle = earlyReadObstacle(arena, access.memory, loop);
  if (obstacle)
    return refuse(copy, "pipeline", "%s", obstacle);
  return addAddressToSlice(&slice, copy) ||
         refuse(copy, "pipeline",
                "its address needs a value that the loop carries or writes");
}

static void addCopy(Arena *arena, Stream *stream, MlirOperation copy) {
  VEC_PUSH(arena, stream->copies, copy);
  stream->isTma &= stringAttrIs(copy, "engine", "tma");
  stream->slotBytes += slotBytes(typeOf(accessOf(copy).buffer));
}

static Stream streamOf(Arena *arena, MlirOperation loop) {
  Stream stream = {loop, .isTma = true};
  FOR_EACH_OP (op, blockOf(loop, 0))
    if (opKind(op) == OpCopy && canRunAhead(arena, loop, op))
      addCopy(arena, &stream, op);
  return stream;
}

Stream preludeOf(Arena *arena, const Stream *stream) {
  MlirOperation holder = parentOf(stream->loop);
  Stream prelude = {holder, .isTma = true, .slots = 1};
  bool repeats = opKind(holder) == OpFor;
  if (repeats && !hasAttr(holder, AttrPrograms))
    return prelude;
  for (MlirOperation op = firstOp(mlirOperationGetBlock(stream->loop));
       opKind(op) != OpFor && !nestedOpsOfKind(arena, op, OpCopy).count;
       op = nextOp(op))
    if (opKind(op) == OpCopy && stringAttrIs(op, "engine", "tma") &&
        canRunAhead(arena, holder, op))
      addCopy(arena, &prelude, op);
  prelude.slots += repeats && prelude.slotBytes <= stream->spareBytes;
  return prelude;
}

// Its place among the stream's copies, or -1.
static intptr_t findLateCopy(Arena *arena, const Stream *stream) {
  Ops products = nestedOpsOfKind(arena, stream->loop, OpMma);
  if (products.count < 2 || stream->copies.count < 2)
    return -1;
  MlirOperation last = products.at[products.count - 1];
  MlirValue buffer = operandOf(last, 1);
  intptr_t uses = 0;
  FOR_EACH_USE (use, buffer)
    uses++;
  for (intptr_t i = 0; i < stream->copies.count; i++)
    if (sameValue(accessOf(stream->copies.at[i]).buffer, buffer) && uses == 2 &&
        isTile(typeOf(operandOf(last, 0))))
      return i;
  return -1;
}

bool hasLateCopy(Arena *arena, const Stream *stream) {
  return stream->isTma && findLateCopy(arena, stream) >= 0;
}

Stream splitStream(Arena *arena, Stream *stream) {
  intptr_t place = findLateCopy(arena, stream);
  Ops copies = stream->copies;
  stream->copies = (Ops){0};
  stream->slotBytes = 0;
  Stream late = *stream;
  late.isLate = true;
  for (intptr_t i = 0; i < copies.count; i++)
    addCopy(arena, i == place ? &late : stream, copies.at[i]);
  return late;
}

bool straddlesCopies(Arena *arena, const Stream *stream) {
  MlirOperation last = stream->copies.at[stream->copies.count - 1];
  for (MlirOperation op = stream->copies.at[0]; !sameOp(op, last);
       op = nextOp(op))
    if (nestedOpsOfKind(arena, op, OpCopy).count)
      return true;
  return false;
}

// A ring has one filler, so a producer must be able to take each of its loops.
static bool mayShare(Arena *arena, const Stream *stream) {
  Slice slice = producerSlice(arena, kernelOf(stream->loop));
  return stream->isTma && opKind(stream->loop) == OpFor &&
         !nestedOpsOfKind(arena, stream->loop, OpFor).count &&
         !straddlesCopies(arena, stream) && addStreamToSlice(&slice, stream);
}

// Loops that run one after another, and copy alike, can go round one ring.
static bool canShareRing(Arena *arena, const Stream *a, const Stream *b) {
  if (sameOp(a->loop, b->loop) || a->copies.count != b->copies.count)
    return false;
  for (intptr_t i = 0; i < a->copies.count; i++)
    if (!mlirTypeEqual(typeOf(accessOf(a->copies.at[i]).buffer),
                       typeOf(accessOf(b->copies.at[i]).buffer)))
      return false;
  return mayShare(arena, a) && mayShare(arena, b) &&
         findLateCopy(arena, a) == findLateCopy(arena, b);
}

static void findTwin(Arena *arena, const Streams *earlier, Stream *stream) {
  FOR_EACH (other, *earlier)
    if (!stream->twin.ptr && canShareRing(arena, other, stream))
      stream->twin = other->loop;
}

// An upper bound on the shared memory that the ops in `scope` use: in buffers,
// and in scratch that one op needs for a moment.
typedef struct {
  int64_t lasting, passing;
} Usage;

static Usage usageOf(Arena *arena, MlirOperation scope) {
  Usage usage = {0};
  Ops ops = nestedOps(arena, scope);
  FOR_EACH (op, ops) {
    Scratch scratch = scratchOf(*op);
    if (opKind(*op) == OpAlloc || scratch.isExclusive)
      usage.lasting += scratch.bytes;
    else
      usage.passing = maxInt(usage.passing, scratch.bytes);
  }
  return usage;
}

// What is in use alongside a stream, its own single buffers included. A
// cp.async ring lends its space when it is idle.
static int64_t bytesBeside(Arena *arena, const Stream *stream, Usage all) {
  // For alignment and mbarriers. Blocks that share still run if it is too
  // little.
  int64_t slack = residentsOf(stream->loop) > 1 ? 1024 : 2048;
  return slack + all.lasting +
         (stream->isTma ? all : usageOf(arena, stream->loop)).passing;
}

static bool readsAddresses(Arena *arena, const Stream *stream) {
  Slice slice = {arena, stream->loop, true, {arena}};
  FOR_EACH (copy, stream->copies)
    addAddressToSlice(&slice, *copy);
  Ops ops = opsOfSlice(&slice, blockOf(stream->loop, 0));
  FOR_EACH (op, ops)
    if (opKind(*op) == OpLoad)
      return true;
  return false;
}

// Triton's authors chose num_stages, and tiles that suit its default, for
// cp.async. It spends one of the stages on reading addresses.
static int64_t slotsAsInTriton(Arena *arena, const Stream *stream,
                               int64_t usual) {
  enum { DefaultStages = 3 };
  int64_t stages = getIntAttr(kernelOf(stream->loop), AttrStages, 0);
  if (stream->isTma)
    return usual;
  int64_t slots = stages ? stages : usual;
  slots -= slots > 2 && readsAddresses(arena, stream);
  return stages ? slots : minInt(slots, DefaultStages);
}

static int64_t slotsWanted(Arena *arena, const Stream *stream, int64_t usual) {
  MlirOperation kernel = kernelOf(stream->loop);
  // Iterations of chained products are long, and their prelude wants room.
  if (hasLateCopy(arena, stream))
    usual = minInt(usual, 3);
  return switchValue(kernel, "stages",
                     hasAttr(kernel, AttrTriton)
                         ? slotsAsInTriton(arena, stream, usual)
                         : getIntAttr(kernel, AttrStages, usual));
}

Streams findStreams(Pass *pass, MlirOperation kernel, int wantedSlots) {
  Streams found = {0}, kept = {0};
  int64_t allSlotBytes = 0, twinBytes = 0;
  Ops loops = nestedOpsOfKind(pass->arena, kernel, OpFor);
  FOR_EACH (loop, loops) {
    Stream stream = streamOf(pass->arena, *loop);
    if (stream.copies.count && !hasAttr(*loop, AttrPrograms) &&
        !hasAttr(*loop, "unsignedCmp")) {
      findTwin(pass->arena, &found, &stream);
      VEC_PUSH(pass->arena, found, stream);
      *(stream.twin.ptr ? &twinBytes : &allSlotBytes) += stream.slotBytes;
    }
  }

  Usage all = usageOf(pass->arena, kernel);
  all.lasting -= twinBytes;
  FOR_EACH (stream, found) {
    int64_t wanted = slotsWanted(pass->arena, stream, wantedSlots);
    int64_t room = sharedBytesPerBlock(targetOf(kernel), residentsOf(kernel)) -
                   bytesBeside(pass->arena, stream, all);
    stream->roomySlots = 1 + room / maxInt(allSlotBytes, 1);
    stream->slots = minInt(wanted, stream->roomySlots);
    stream->spareBytes = room - (stream->slots - 1) * allSlotBytes;
    if (stream->slots >= 2)
      VEC_PUSH(pass->arena, kept, *stream);
    else
      FOR_EACH (copy, stream->copies)
        refuse(*copy, "pipeline",
               wanted < 2 ? "one stage was asked for"
                          : "two stages do not fit in shared memory");
  }
  return kept;
}
