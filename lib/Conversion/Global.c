// Global.c: loads, stores and copies that the threads make themselves. Each
// moves a vector under a predicate, so that no branch parts a run of them.

#include "Walk.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Analysis/Scratch.h"

#include <inttypes.h>

bool isShifted(const Walk *walk) {
  return isShiftedView(walk->access.memory) && walk->length > 1;
}

void narrowWalk(Walk *walk, int length) {
  for (; walk->length > length; walk->length /= 2)
    walk->vectorMask ^= 1u << floorLog2(walk->vectorMask);
  walk->bytes = walk->length * elementBytes(walk->access.type);
}

Walk startWalk(Lowering *l, MlirOperation op) {
  Walk walk = {accessOf(op), .thread = l->thread};
  walk.layout = heldLayout(l, walk.access.type);
  Vector vector = vectorInUse(op);
  walk.length = vector.length;
  if (vector.axis >= 0)
    walk.vectorMask = registerOf(
        &walk.layout, runMask(walk.layout.shape, vector.axis, walk.length));
  walk.bytes = walk.length * elementBytes(walk.access.type);
  return walk;
}

Values vectorAt(Lowering *l, const Walk *walk, Values registers, int reg) {
  Values vector = allocValues(l->arena, walk->length);
  for (int i = 0; i < walk->length; i++)
    vector.at[i] = registers.at[reg | spreadBits(i, walk->vectorMask)];
  return vector;
}

void setVectorAt(Lowering *l, const Walk *walk, Values registers, int reg,
                 Values words) {
  Values vector =
      unpackWords(&l->b, l->arena, words, registerType(walk->access.type));
  for (int i = 0; i < walk->length; i++)
    registers.at[reg | spreadBits(i, walk->vectorMask)] = vector.at[i];
}

// PTX has no 8-bit registers.
static Values toOperands(Lowering *l, Values words) {
  if (elementBits(typeOf(words.at[0])) == 8)
    words.at[0] = buildResize(&l->b, words.at[0], 16, false);
  return words;
}

static const char *suffixFor(int bytes) {
  static const char *const suffixes[] = {"u8", "b16", "b32", "v2.b32",
                                         "v4.b32"};
  return suffixes[floorLog2(bytes)];
}

// The qualifiers of a load or a store, and the operand that they may add.
typedef struct {
  const char *qualifiers, *policy;
} Hints;

static Hints buildHints(Lowering *l, const Access *access, Asm *statement) {
  Hints hints = {access->update ? "volatile.global"
                 : access->cache
                     ? arenaFormat(l->arena, "global.%s", access->cache)
                     : "global",
                 ""};
  if (!access->eviction)
    return hints;
  // PTX takes a cache operator or a priority in L1, but not both.
  if (!access->cache)
    hints.qualifiers = arenaFormat(l->arena, "global.L1::%s", access->eviction);
  MlirValue policy = buildPurePtx(&l->b, l->i64, NO_VALUES,
                                  "createpolicy.fractional.L2::%s.b64 $0, 1.0;",
                                  access->eviction);
  return (Hints){arenaFormat(l->arena, "%s.L2::cache_hint", hints.qualifiers),
                 arenaFormat(l->arena, ", %s", asmInput(statement, policy))};
}

Values loadWords(Lowering *l, const Walk *walk, Location at, Values fallback) {
  Asm load = {l->arena};
  const char *outputs =
      asmUpdates(&load, toOperands(l, packWords(&l->b, l->arena, fallback)));
  const char *address = asmInput(&load, at.address);
  Hints hints = buildHints(l, &walk->access, &load);
  Values words = buildAsm(&l->b, &load, "%sld.%s.%s %s, [%s+%" PRId64 "]%s;",
                          asmGuard(&load, at.isValid), hints.qualifiers,
                          suffixFor(walk->bytes), outputs, address, at.offset,
                          hints.policy);
  if (walk->bytes == 1)
    words.at[0] = buildResize(&l->b, words.at[0], 8, false);
  return words;
}

Values shiftWords(Lowering *l, const Walk *walk, Values words) {
  Builder *b = &l->b;
  MlirValue shift = buildBinaryInt(
      b, OpMulI,
      buildResize(b, lowered(l, walk->access.memory).at[0], 32, false), 8);
  for (intptr_t i = 0; i + 1 < words.count; i++)
    words.at[i] = buildNamed(b, "llvm.intr.fshr", l->i32,
                             VALUES(words.at[i + 1], words.at[i], shift));
  return sliceValues(words, 0, words.count - 1);
}

// Reads the two aligned pieces that a vector lies in, and picks its words.
static Values loadPieces(Lowering *l, const Walk *walk, Location at) {
  Builder *b = &l->b;
  MlirValue start =
      buildResize(b, lowered(l, walk->access.memory).at[0], 32, false);
  at.address = buildBinaryInt(b, OpAndI, at.address, -WidestAccess);
  Values words = {0};
  for (int i = 0; i < 2; i++, at.offset += WidestAccess)
    appendValues(
        l->arena, &words,
        loadWords(l, walk, at, zeros(l, walk->access.type, walk->length)));
  for (int skip = 2; skip; skip /= 2) {
    MlirValue skips = buildCompare(
        b, CmpNe, buildBinaryInt(b, OpAndI, start, 4 * skip), buildI32(b, 0));
    words.count -= skip;
    for (intptr_t i = 0; i < words.count; i++)
      words.at[i] = buildSelect(b, skips, words.at[i + skip], words.at[i]);
  }
  return words;
}

// Reads the words that a vector lies in, and shifts it out of them. Wide loads
// are faster, but take too many registers if a thread has many.
static Values loadShifted(Lowering *l, const Walk *walk, int reg) {
  enum { Words = 4, FewVectors = 2 };
  Builder *b = &l->b;
  Location at = locate(l, &walk->access, &walk->layout, walk->thread, reg);
  if (walk->bytes == WidestAccess &&
      registerCount(&walk->layout) <= FewVectors * walk->length)
    return shiftWords(l, walk, loadPieces(l, walk, at));

  MlirValue address = buildBinaryInt(b, OpAndI, at.address, -4);
  Values words = {0};
  for (int64_t i = 0; i <= Words; i++) {
    Asm load = {l->arena};
    const char *output = asmUpdates(&load, VALUES(buildI32(b, 0)));
    const char *base = asmInput(&load, address);
    appendValues(l->arena, &words,
                 buildAsm(b, &load, "%sld.global.b32 %s, [%s+%" PRId64 "];",
                          asmGuard(&load, at.isValid), output, base,
                          at.offset + 4 * i));
  }
  return shiftWords(l, walk, words);
}

void lowerLoad(Lowering *l, MlirOperation op) {
  Walk walk = startWalk(l, op);
  MlirType type = walk.access.type;
  Values result = allocValues(l->arena, registerCount(&walk.layout));
  Values other = walk.access.other.ptr ? lowered(l, walk.access.other)
                                       : zeros(l, type, result.count);
  for (int reg = 0; reg < result.count; reg++) {
    if (reg & walk.vectorMask)
      continue;
    Values words =
        isShifted(&walk)
            ? loadShifted(l, &walk, reg)
            : loadWords(l, &walk,
                        locate(l, &walk.access, &walk.layout, walk.thread, reg),
                        vectorAt(l, &walk, other, reg));
    setVectorAt(l, &walk, result, reg, words);
  }
  setLowered(l, resultOf(op), result);
}

void storeWords(Lowering *l, const Walk *walk, Location at, Values words) {
  Asm store = {l->arena};
  const char *address = asmInput(&store, at.address);
  const char *inputs = asmInputs(&store, toOperands(l, words));
  Hints hints = buildHints(l, &walk->access, &store);
  buildAsm(&l->b, &store, "%sst.%s.%s [%s+%" PRId64 "], %s%s;",
           asmGuard(&store, at.isValid), hints.qualifiers,
           suffixFor(walk->bytes), address, at.offset, inputs, hints.policy);
}

void lowerStore(Lowering *l, MlirOperation op) {
  Walk walk = startWalk(l, op);
  Values registers = lowered(l, walk.access.value);
  MlirValue isWriter = isFirstReplica(l, &walk.layout, walk.thread);
  for (int reg = 0; reg < registers.count; reg++) {
    if (reg & walk.vectorMask)
      continue;
    Location at = locate(l, &walk.access, &walk.layout, walk.thread, reg);
    at.isValid = buildBoth(&l->b, at.isValid, isWriter);
    storeWords(l, &walk, at,
               packWords(&l->b, l->arena, vectorAt(l, &walk, registers, reg)));
  }
}

static void buildAsyncCopyIf(Lowering *l, MlirValue condition, MlirValue target,
                             int64_t offset, Location at, int bytes) {
  Builder *b = &l->b;
  // A copy that ignores its source fills the destination with zeros.
  MlirValue ignores =
      at.isValid.ptr ? buildBinary(b, OpXorI, at.isValid, buildBool(b, true))
                     : buildBool(b, false);
  Asm copy = {l->arena};
  asmInputs(&copy, VALUES(target, at.address, ignores));
  buildAsm(b, &copy,
           "%scp.async.c%c.shared.global [$0+%" PRId64 "], [$1+%" PRId64
           "], %d, $2;",
           asmGuard(&copy, condition), bytes == 16 ? 'g' : 'a', offset,
           at.offset, bytes);
}

void buildAsyncCopy(Lowering *l, MlirValue target, int64_t offset, Location at,
                    int bytes) {
  buildAsyncCopyIf(l, NO_VALUE, target, offset, at, bytes);
}

void lowerPrefetch(Lowering *l, MlirOperation op) {
  Walk walk = startWalk(l, op);
  for (int reg = 0; reg < registerCount(&walk.layout); reg++) {
    if (reg & walk.vectorMask)
      continue;
    Location at = locate(l, &walk.access, &walk.layout, walk.thread, reg);
    Asm ask = {l->arena};
    const char *address = asmInput(&ask, at.address);
    buildAsm(&l->b, &ask, "%sprefetch.global.L2 [%s+%" PRId64 "];",
             asmGuard(&ask, at.isValid), address, at.offset);
  }
}

// Whether the buffer has a place for the register; null if it keeps everything.
static MlirValue isKept(Lowering *l, const Walk *walk, int reg) {
  MlirType type = typeOf(walk->access.buffer);
  const Layout *layout = &walk->layout;
  MlirValue hasPlace = NO_VALUE;
  for (int axis = 0; axis < 2; axis++) {
    int64_t kept =
        axis == sharedAlong(type)
            ? keptPanels(type) * sharedSwizzle(type) / elementBytes(type)
            : keptRows(type);
    if (!kept)
      continue;
    kept -= coordinate(layout->shape, registerElement(layout, reg), axis);
    hasPlace =
        buildBoth(&l->b, hasPlace,
                  buildCompare(&l->b, CmpSlt,
                               threadCoordinate(l, layout, walk->thread, axis),
                               buildI32(&l->b, kept)));
  }
  return hasPlace;
}

static void copyVector(Lowering *l, const Walk *walk, const Transfer *target,
                       int reg) {
  Location at = walk->locations ? walk->locations[reg]
                                : locate(l, &walk->access, &walk->layout,
                                         walk->thread, reg);
  int64_t offset;
  MlirValue address =
      sharedAddress(l, target, registerElement(&walk->layout, reg), &offset);
  Builder outer = beginWhen(l, isKept(l, walk, reg));
  MlirValue isWanted = NO_VALUE;
  if (walk->readsSource.ptr) {
    isWanted = at.isValid;
    at.isValid = walk->readsSource;
  }
  buildAsyncCopyIf(l, isWanted, address, offset, at, walk->bytes);
  endWhen(l, outer);
}

static void copyAsync(Lowering *l, const Walk *walk, const Transfer *target) {
  for (int reg = 0; reg < registerCount(&walk->layout); reg++)
    if (!(reg & walk->vectorMask))
      copyVector(l, walk, target, reg);
}

void copyPart(Lowering *l, MlirOperation copy, int part, int parts) {
  Walk walk = startWalk(l, copy);
  locateBlock(l, &walk, copy);
  Transfer target = bufferTransfer(l, walk.access.buffer, &walk.layout);
  Builder outer = beginWhen(l, isFirstReplica(l, &walk.layout, walk.thread));
  int count = registerCount(&walk.layout) / walk.length;
  for (int i = 0; i < count; i++)
    if (i * parts / count == part)
      copyVector(l, &walk, &target, (int)spreadBits(i, ~walk.vectorMask));
  endWhen(l, outer);
}

// All the loads go first, so that they are in flight together.
static void copyThroughRegisters(Lowering *l, const Walk *walk,
                                 const Transfer *target) {
  int count = registerCount(&walk->layout);
  Values fallback = zeros(l, walk->access.type, walk->length);
  Values *words = ARENA_ARRAY(l->arena, Values, count);
  for (int reg = 0; reg < count; reg++)
    if (!(reg & walk->vectorMask))
      words[reg] = loadWords(
          l, walk, locate(l, &walk->access, &walk->layout, walk->thread, reg),
          fallback);
  for (int reg = 0; reg < count; reg++)
    if (!(reg & walk->vectorMask)) {
      int64_t offset;
      MlirValue address = sharedAddress(
          l, target, registerElement(&walk->layout, reg), &offset);
      Builder outer = beginWhen(l, isKept(l, walk, reg));
      buildSharedStore(&l->b, address, offset, words[reg]);
      endWhen(l, outer);
    }
}

// Returns its counter.
static MlirValue beginRolledLoop(Lowering *l, int64_t trips) {
  Builder *b = &l->b;
  MlirOperation loop = buildFor(b, buildI32(b, 0), buildI32(b, trips),
                                buildI32(b, 1), NO_VALUES);
  *b = builderAtEnd(blockOf(loop, 0), b->location);
  keepRolled(loop);
  b->before = buildEffect(b, OpYield, NO_VALUES);
  return mlirBlockGetArgument(b->block, 0);
}

// A long run of narrow copies becomes a loop, or its addresses would take all
// the registers.
static void rollCopy(Lowering *l, Walk *walk) {
  enum { UnrolledBits = 4 };
  uint32_t inVector = registerElement(&walk->layout, walk->vectorMask);
  uint32_t rolled = registerMask(&walk->layout) & ~inVector;
  // Neighbours stay unrolled first: they share an address, and rows do not.
  uint32_t along =
      axisMask(walk->layout.shape, sharedAlong(typeOf(walk->access.buffer)));
  for (int i = 0; i < UnrolledBits; i++)
    rolled &= ~lowestBit(rolled & along ? rolled & along : rolled);
  if (!rolled || !isBlockAccess(&walk->access))
    return;
  walk->thread =
      rolledThread(l, beginRolledLoop(l, rollBits(&walk->layout, rolled)));
  walk->vectorMask = registerOf(&walk->layout, inVector);
}

// Whether another copy follows before anything could need this one's data. The
// wait for that one then serves both.
static bool isWaitedForLater(MlirOperation copy) {
  for (MlirOperation op = nextOp(copy); op.ptr; op = nextOp(op)) {
    OpKind kind = opKind(op);
    if (kind == OpCopy)
      return stringAttrIs(op, "engine", "async") && !accessOf(op).ring.ptr &&
             vectorInUse(op).length * elementBytes(accessOf(op).type) >= 4;
    if (kind != OpAlloc && kind != OpLoad &&
        !(isPure(op) && !mlirOperationGetNumRegions(op) &&
          !scratchOf(op).bytes && kind != OpMma && kind != OpReadShared))
      return false;
  }
  return false;
}

void lowerThreadCopy(Lowering *l, MlirOperation op) {
  if (!startsCopies(l, "async") || mmaThatStarts(op).ptr)
    return;
  Walk walk = startWalk(l, op);
  bool isAsync = !stringAttrIs(op, "engine", "threads") && walk.bytes >= 4;
  Builder outer = beginWhen(l, isFirstReplica(l, &walk.layout, walk.thread));
  rollCopy(l, &walk);
  walk.locations = locateGather(l, &walk, op);
  locateBlock(l, &walk, op);
  Transfer target = bufferTransfer(l, walk.access.buffer, &walk.layout);
  target.thread = walk.thread;
  (isAsync ? copyAsync : copyThroughRegisters)(l, &walk, &target);
  endWhen(l, outer);
  if (walk.access.ring.ptr || isWaitedForLater(op))
    return;
  if (isAsync)
    buildPtx(&l->b, "cp.async.wait_all;", NO_VALUES);
  fenceForWgmma(l);
}

// A loop's counter stands for the number of a thread that holds one vector.
void copyAlone(Lowering *l, MlirOperation op) {
  Walk walk = startWalk(l, op);
  uint32_t inVector = registerElement(&walk.layout, walk.vectorMask);
  walk.layout.threadBits = 0;
  Builder outer = l->b;
  walk.thread = beginRolledLoop(
      l, rollBits(&walk.layout, registerMask(&walk.layout) & ~inVector));
  walk.vectorMask = registerOf(&walk.layout, inVector);
  Transfer target = bufferTransfer(l, walk.access.buffer, &walk.layout);
  target.thread = walk.thread;
  copyAsync(l, &walk, &target);
  l->b = outer;
  buildPtx(&l->b, "cp.async.wait_all;", NO_VALUES);
  buildProxyFence(&l->b);
}
