// Separable.c: prove that a kernel's results do not depend on a tile's length.
//
//   grid = (.., cdiv(N, 256))
//   n = program_id(1) * 256
//   acc += a[..] @ b[.., n : n + 256]
//   c[.., n : n + 256] = f(acc, bias[n : n + 256])
//
// Here each column of c is computed from that column of b and of bias alone, in
// whichever program has it. So any other length would store the same bits.
// That holds if the program's number only places blocks, no op mixes or numbers
// the places along the axis, and the grid covers the views that are written.

#include "Separable.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Access.h"

// No view that takes 32-bit indices is long enough to lose by it.
static bool keepsIndex(MlirOperation op) {
  return hasTrait(opKind(op), TraitResizes) &&
         elementBits(typeOf(resultOf(op))) >= 32;
}

static bool addPlacement(Arena *arena, Cut *cut, MlirOpOperand use) {
  MlirOperation op = mlirOpOperandGetOwner(use);
  Access access = accessOf(op);
  int axis = (int)mlirOpOperandGetOperandNumber(use) - 1;
  if (axis >= access.rank || access.step[axis] < 0 ||
      !isViewParameter(access.memory))
    return false;
  VEC_PUSH(arena, cut->placements, {op, axis, (int)access.step[axis]});
  if (!isWrite(opKind(op)))
    return true;
  Formula size = sizeFormula(access.memory, axis);
  cut->size = cut->size ? cut->size : size;
  return cut->size == size;
}

// An addition that is met twice has the start on both sides.
static bool addPlacements(Arena *arena, Cut *cut, MlirValue index,
                          bool isShifted, Map *sums) {
  FOR_EACH_USE (use, index) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    OpKind kind = opKind(user);
    bool isPlain = false;
    if (keepsIndex(user)) {
      isPlain = addPlacements(arena, cut, resultOf(user), isShifted, sums);
    } else if (kind == OpAddI && !mapGet(sums, user.ptr)) {
      mapSet(sums, user.ptr, user.ptr);
      isPlain = addPlacements(arena, cut, resultOf(user), true, sums);
    } else if (kind == OpLoad || kind == OpCopy ||
               (kind == OpStore && !isShifted)) {
      isPlain = addPlacement(arena, cut, use);
    }
    if (!isPlain)
      return false;
  }
  return true;
}

bool findCut(Arena *arena, MlirOperation kernel, int axis, Cut *cut) {
  *cut = (Cut){axis};
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if ((kind != OpProgramId && kind != OpNumPrograms) ||
        getIntAttr(*op, "axis", 0) != axis)
      continue;
    if (kind == OpNumPrograms || cut->start.ptr)
      return false;
    cut->start = onlyUser(resultOf(*op));
    if (keepsIndex(cut->start))
      cut->start = onlyUser(resultOf(cut->start));
    if (opKind(cut->start) != OpMulI ||
        !constantInt(operandOf(cut->start, 1), &cut->length))
      return false;
  }
  return cut->start.ptr && cut->length > 1 &&
         addPlacements(arena, cut, resultOf(cut->start), false,
                       &(Map){arena}) &&
         sameFormula(normalForm(cdiv(cut->size, cut->length)),
                     normalForm(formulaAt(getAttr(kernel, AttrGrid), axis)));
}

static MlirValue tileOf(MlirOperation access) {
  return isWrite(opKind(access)) ? accessOf(access).value : resultOf(access);
}

// Whether the axes of its view that it walks along the cut are just those that
// the program's number places. A store must have one.
static bool walksAsPlaced(const Cut *cut, const TileAxes *axes,
                          MlirOperation op) {
  Access access = accessOf(op);
  int walked = 0, placed = 0;
  for (int i = 0; i < access.rank; i++)
    walked +=
        access.step[i] >= 0 && runsAlong(axes, tileOf(op), (int)access.step[i]);
  FOR_EACH (placement, cut->placements)
    if (sameOp(placement->access, op)) {
      placed++;
      if (shapeOf(access.type).dim[placement->tileAxis] != cut->length)
        return false;
    }
  return walked == placed && placed <= 1 && (placed || opKind(op) == OpLoad);
}

static bool haveSamePlaces(const Access *a, const Access *b) {
  bool isSame = a->rank == b->rank;
  for (int i = 0; isSame && i < a->rank; i++)
    isSame = sameValue(a->index[i], b->index[i]) && a->step[i] == b->step[i];
  return isSame;
}

typedef struct {
  MlirValue written, accessed;
} Meeting;
typedef VEC(Meeting) Meetings;

// The memories of each write, and of each access at other places that may meet
// it.
static Meetings findMeetings(Arena *arena, MlirOperation kernel,
                             bool (*mayMeet)(MlirValue a, MlirValue b)) {
  Meetings meetings = {0};
  Ops accesses = nestedAccesses(arena, kernel),
      writes = nestedWrites(arena, kernel);
  FOR_EACH (write, writes)
    FOR_EACH (op, accesses) {
      Access a = accessOf(*write), b = accessOf(*op);
      if (!haveSamePlaces(&a, &b) && mayMeet(a.memory, b.memory))
        VEC_PUSH(arena, meetings, {a.memory, b.memory});
    }
  return meetings;
}

bool meetsStoresInPlace(Arena *arena, MlirOperation kernel,
                        bool (*mayMeet)(MlirValue a, MlirValue b)) {
  return !findMeetings(arena, kernel, mayMeet).count;
}

static bool eitherIsNoView(MlirValue a, MlirValue b) {
  return !isViewParameter(rootMemory(a)) || !isViewParameter(rootMemory(b));
}

bool guardStores(Arena *arena, MlirOperation kernel) {
  if (!meetsStoresInPlace(arena, kernel, eitherIsNoView))
    return false;
  Meetings meetings = findMeetings(arena, kernel, mayAlias);
  FOR_EACH (meeting, meetings)
    addGuard(kernel, differs(addressFormula(rootMemory(meeting->accessed)),
                             addressFormula(meeting->written)));
  // Those were found for the author's tiles, and the guards cover them.
  removeAttr(kernel, AttrRaces);
  return true;
}

static bool haveOneRoot(MlirValue a, MlirValue b) {
  return sameValue(rootMemory(a), rootMemory(b));
}

static bool isSeparable(MlirOperation kernel, const Cut *cut, TileAxes *axes) {
  Arena *arena = axes->marks.arena;
  FOR_EACH (placement, cut->placements)
    markAxis(axes, tileOf(placement->access), placement->tileAxis);
  Ops ops = nestedOps(arena, kernel);
  if (!spreadMarks(axes, ops))
    return false;
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (actsOnce(kind) || kind == OpAssert || kind == OpAsm ||
        (kind == OpArange && runsAlong(axes, resultOf(*op), 0)) ||
        (isAccess(kind) && !walksAsPlaced(cut, axes, *op)))
      return false;
  }
  return meetsStoresInPlace(arena, kernel, haveOneRoot);
}

bool findSeparableCut(MlirOperation kernel, int dotAxis, Cut *cut,
                      TileAxes *axes) {
  Arena *arena = axes->marks.arena;
  Ops dots = nestedOpsOfKind(arena, kernel, OpDot);
  for (int axis = 0; axis < 3; axis++) {
    *axes = (TileAxes){{arena}};
    bool isFound = dots.count && findCut(arena, kernel, axis, cut) &&
                   isSeparable(kernel, cut, axes);
    FOR_EACH (dot, dots)
      isFound = isFound && markedAxes(axes, resultOf(*dot)) == 1u << dotAxis;
    if (isFound)
      return true;
  }
  return false;
}

void recut(MlirOperation kernel, const Cut *cut, const TileAxes *axes,
           int64_t length) {
  resizeAxes(axes, kernel, length);
  Builder b = builderBefore(cut->start);
  mlirOperationSetOperand(cut->start, 1,
                          buildInt(&b, typeOf(resultOf(cut->start)), length));
  Formulas grid = formulasIn(axes->marks.arena, getAttr(kernel, AttrGrid));
  grid.at[cut->axis] = normalForm(cdiv(cut->size, length));
  setFormulasAttr(kernel, AttrGrid, grid.at, grid.count);
}
