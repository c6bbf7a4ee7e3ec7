// Overlaps.c: guards on overlap, and the facts that they give later passes.
//
//   tile.distinct    memory that meets no other, where either is written
//   tile.separate    a written pointer that meets no other written one
//   tile.read_first  a pointer that no program reads after it has written
//
// Two views are identical or disjoint, so their addresses decide. Pointers need
// their allocations, or else their footprints, and a launch may know neither:
// such calls get an `ordered` copy of the variant, which lacks the fact. In a
// kernel with tile.loose_order, the operands of a loop of matmuls keep the fact
// unless the launch knows that they may overlap.

#include "Overlaps.h"
#include "Variants.h"

#include "tilec/Analysis/Memory.h"

typedef struct {
  Arena *arena;
  MlirOperation kernel;
  bool isLoose;
  Values used, written; // Each once.
  // These get their fact only where the launch can prove it.
  Values distinct, separate;
  Values operands; // These keep theirs where it knows nothing.
} Guards;

static bool holds(Values values, MlirValue value) {
  FOR_EACH (held, values)
    if (sameValue(*held, value))
      return true;
  return false;
}

static void addFact(MlirValue memory, FlagKey fact) {
  setArgumentAttr(memory, fact, mlirUnitAttrGet(mlirValueGetContext(memory)));
}

static Guards listMemory(Arena *arena, MlirOperation kernel) {
  Guards guards = {arena, kernel, hasLooseOrder(arena, kernel)};
  Ops accesses = nestedAccesses(arena, kernel);
  FOR_EACH (op, accesses) {
    MlirValue memory = rootMemory(operandOf(*op, 0));
    if (!holds(guards.used, memory))
      VEC_PUSH(arena, guards.used, memory);
    if (isWrite(opKind(*op)) && !holds(guards.written, memory))
      VEC_PUSH(arena, guards.written, memory);
  }
  return guards;
}

static bool areParameters(Values memories) {
  FOR_EACH (memory, memories)
    if (!isMemoryParameter(*memory))
      return false;
  return true;
}

static Ops loadsOf(const Guards *guards, MlirValue memory) {
  Ops loads = {0}, all = nestedOpsOfKind(guards->arena, guards->kernel, OpLoad);
  FOR_EACH (load, all)
    if (sameValue(rootMemory(operandOf(*load, 0)), memory))
      VEC_PUSH(guards->arena, loads, *load);
  return loads;
}

//===--- Views ------------------------------------------------------------===//

static bool separateView(const Guards *guards, MlirValue view) {
  FOR_EACH (written, guards->written)
    if (mayAlias(view, *written) &&
        (sameValue(*written, view) || !isViewParameter(view) ||
         !isViewParameter(*written)))
      return false;
  FOR_EACH (written, guards->written)
    if (mayAlias(view, *written))
      addGuard(guards->kernel,
               differs(addressFormula(view), addressFormula(*written)));
  addFact(view, AttrDistinct);
  return true;
}

bool requireDistinctView(Pass *pass, MlirOperation kernel, MlirValue view) {
  Guards guards = listMemory(pass->arena, kernel);
  return separateView(&guards, view);
}

//===--- Kernels with matmuls ---------------------------------------------===//

static MlirOperation outermostLoop(MlirOperation op) {
  MlirOperation loop = op;
  for (; opKind(op) != OpFunc; op = parentOf(op))
    if (opKind(op) == OpFor || opKind(op) == OpWhile)
      loop = op;
  return loop;
}

// Whether every load of the memory comes before the first write or barrier.
static bool isReadFirst(const Guards *guards, MlirValue memory) {
  bool hasWritten = false;
  MlirOperation lastRead = NO_OP;
  Ops ops = nestedOps(guards->arena, guards->kernel);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (kind == OpLoad && sameValue(rootMemory(operandOf(*op, 0)), memory)) {
      if (hasWritten)
        return false;
      lastRead = outermostLoop(*op);
    } else if (kind == OpBarrier || isWrite(kind) || actsOnce(kind)) {
      if (lastRead.ptr && isWithin(*op, lastRead))
        return false;
      hasWritten = true;
    }
  }
  return true;
}

static bool isLoopOperand(MlirOpOperand use) {
  MlirOperation user = mlirOpOperandGetOwner(use);
  return opKind(user) == OpDot && enclosingOp(user, OpFor).ptr &&
         mlirOpOperandGetOperandNumber(use) < 2;
}

static bool holdsMatmul(Arena *arena, MlirOperation op) {
  return nestedOpsOfKind(arena, op, OpDot).count;
}

// Whether the value goes into an operand of a matmul in a loop: into its
// elements, its address, or the bounds of the loop.
static bool reachesOperand(Map *visited, MlirValue value) {
  Arena *arena = visited->arena;
  if (mapGet(visited, value.ptr))
    return false;
  mapValue(visited, value, value);
  bool isScalar = !isTile(typeOf(value));
  FOR_EACH_USE (use, value) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    OpKind kind = opKind(user);
    if (isLoopOperand(use) ||
        (isScalar && isControlFlow(kind) && holdsMatmul(arena, user)))
      return true;
    Values next = isControlFlow(kind) ? NO_VALUES : resultsOf(arena, user);
    if (isScalar && (kind == OpYield || kind == OpCondition))
      next = flowTargets(arena, user);
    FOR_EACH (result, next)
      if (reachesOperand(visited, *result))
        return true;
  }
  return false;
}

static bool feedsOperands(const Guards *guards, MlirOperation load) {
  return reachesOperand(&(Map){guards->arena}, resultOf(load));
}

// Whether the only thing that would move the loads past a store is the software
// pipelining of a matmul's operands.
static bool areOnlyPipelined(const Guards *guards, Ops loads) {
  FOR_EACH (load, loads) {
    MlirOperation loop = enclosingOp(*load, OpFor);
    if ((loop.ptr && !holdsMatmul(guards->arena, loop)) ||
        !feedsOperands(guards, *load))
      return false;
  }
  return true;
}

static bool gainsByReadingEarly(const Guards *guards, Ops loads,
                                MlirValue memory) {
  if (isPointer(typeOf(memory)) && !isReadFirst(guards, memory))
    return true;
  FOR_EACH (load, loads) {
    // A producer warp reads the scalars that its addresses come from.
    if (enclosingOp(*load, OpFor).ptr ||
        (isPointer(typeOf(memory)) && !isTile(typeOf(resultOf(*load)))))
      return true;
    FOR_EACH_USE (use, resultOf(*load))
      if (isLoopOperand(use))
        return true;
  }
  return false;
}

static bool areMatrices(Ops loads) {
  FOR_EACH (load, loads)
    if (valueShape(resultOf(*load)).rank != 2)
      return false;
  return true;
}

// TMA is not ordered with the threads' accesses, and software pipelines read
// ahead, so both need memory that the kernel cannot write under another name.
static void separateOperand(Guards *guards, MlirValue memory) {
  Ops loads = loadsOf(guards, memory);
  if (!isMemoryParameter(memory) ||
      !gainsByReadingEarly(guards, loads, memory) ||
      separateView(guards, memory))
    return;
  bool canBeDistinct = guards->isLoose && !holds(guards->written, memory) &&
                       areParameters(guards->written);
  if (canBeDistinct && areOnlyPipelined(guards, loads)) {
    VEC_PUSH(guards->arena, guards->operands, memory);
    return;
  }
  if (canBeDistinct)
    VEC_PUSH(guards->arena, guards->distinct, memory);
  // Each matrix is waited for before its use, and programs may not race, so
  // these are safe to read early whatever they overlap.
  if (isPointer(typeOf(memory)) && areMatrices(loads) &&
      isReadFirst(guards, memory))
    addFact(memory, AttrReadFirst);
}

// TMA stores are not ordered with each other, so each needs memory that no
// other store writes.
static void separateResults(Guards *guards) {
  if (guards->isLoose && guards->written.count > 1 &&
      areParameters(guards->written))
    guards->separate = guards->written;
}

//===--- What needs the pointers' allocations or footprints ---------------===//

static void addOrderedVariant(Pass *pass, MlirOperation kernel) {
  MlirOperation copy = mlirOperationClone(kernel);
  mlirBlockInsertOwnedOperationAfter(mlirOperationGetBlock(kernel), kernel,
                                     copy);
  addSuffix(pass, copy, "ordered");
  // If the ordered copy had a cost, it would compete for the calls that the
  // original variant takes.
  if (holdsMatmul(pass->arena, kernel))
    setUnitAttr(copy, AttrFallback);
}

// The bytes that a pointer can reach, if the condition holds.
typedef struct {
  Formula condition, first, end;
} Footprint;

// A call for which `isSettled` does not spend the time to work it out.
static Footprint footprintOf(const Guards *guards, MlirValue memory,
                             Formula isSettled) {
  MlirAttribute noted = getArgumentAttr(memory, AttrFootprint);
  Formula address = addressFormula(memory);
  int width = elementBytes(typeOf(memory));
  Formula parts[] = {formulaAt(noted, 0),
                     plus(address, times(formulaAt(noted, 1), width)),
                     plus(address, times(plus(formulaAt(noted, 2), 1), width))};
  for (int i = 0; i < COUNT_OF(parts); i++)
    if (!isLeaf(parts[i] = normalForm(parts[i])))
      parts[i] = nameValue(guards->kernel, ifElse(isSettled, 0, parts[i]));
  return (Footprint){parts[0], parts[1], parts[2]};
}

// Null unless the memory, and all that is written, have footprints.
static Formula avoidsWrites(const Guards *guards, MlirValue memory,
                            Formula isSettled) {
  bool areKnown = hasArgumentAttr(memory, AttrFootprint);
  FOR_EACH (written, guards->written)
    areKnown &= hasArgumentAttr(*written, AttrFootprint);
  if (!areKnown)
    return NULL;
  Footprint own = footprintOf(guards, memory, isSettled);
  Formula avoids = own.condition;
  FOR_EACH (written, guards->written) {
    if (sameValue(*written, memory))
      continue;
    Footprint other = footprintOf(guards, *written, isSettled);
    avoids = both(
        both(avoids, other.condition),
        either(atMost(own.end, other.first), atMost(other.end, own.first)));
  }
  return avoids;
}

// Guards that none of the memories meets another that is written. `test` says
// so of a memory by its allocation.
static void requireApart(const Guards *guards, Values memories,
                         FormulaKind test) {
  Formula isSettled = launchNumber(guards->kernel, 1);
  FOR_EACH (memory, memories)
    isSettled = both(isSettled, arrayFormula(*memory, test));
  if (memories.count > 1)
    isSettled = nameValue(guards->kernel, isSettled);
  FOR_EACH (memory, memories) {
    if (guards->written.count == holds(guards->written, *memory))
      continue;
    Formula known = arrayFormula(*memory, test);
    Formula avoids = avoidsWrites(guards, *memory, isSettled);
    addGuard(guards->kernel, avoids ? either(known, avoids) : known);
  }
}

static void addFacts(Values memories, FlagKey fact) {
  FOR_EACH (memory, memories)
    addFact(*memory, fact);
}

static bool canAllBeDistinct(const Guards *guards) {
  return guards->isLoose && areParameters(guards->used) &&
         guards->written.count && guards->used.count > 1;
}

bool requireAllDisjoint(Pass *pass, MlirOperation kernel) {
  Guards guards = listMemory(pass->arena, kernel);
  if (!canAllBeDistinct(&guards))
    return false;
  requireApart(&guards, guards.used, FormulaDisjoint);
  addFacts(guards.used, AttrDistinct);
  return true;
}

void requireDisjointMemory(Pass *pass, MlirOperation kernel) {
  Guards guards = listMemory(pass->arena, kernel);
  if (holdsMatmul(pass->arena, kernel)) {
    FOR_EACH (memory, guards.used)
      separateOperand(&guards, *memory);
    separateResults(&guards);
  } else if (canAllBeDistinct(&guards)) {
    // With no barrier needed between two pointers' accesses, warps run freely,
    // and loads may pass stores.
    guards.distinct = guards.used;
  }
  requireApart(&guards, guards.operands, FormulaDistinct);
  addFacts(guards.operands, AttrDistinct);
  if (!guards.distinct.count && !guards.separate.count)
    return;
  addOrderedVariant(pass, kernel);
  Values needy = {0};
  FOR_EACH (memory, guards.used)
    if (holds(guards.distinct, *memory) || holds(guards.separate, *memory))
      VEC_PUSH(pass->arena, needy, *memory);
  requireApart(&guards, needy, FormulaDisjoint);
  addFacts(guards.distinct, AttrDistinct);
  addFacts(guards.separate, AttrSeparate);
}
