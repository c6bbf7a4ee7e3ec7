#include "Peel.h"

#include "tilec/Analysis/Memory.h"

enum { SectorBytes = 32 };

static bool hasLongValue(const Lengths *lengths, Values values) {
  FOR_EACH (value, values)
    if (longTile(lengths, *value))
      return true;
  return false;
}

MlirOperation firstLongOp(const Lengths *lengths) {
  MlirOperation op = NO_OP;
  for (intptr_t i = 0; !op.ptr; i++)
    if (hasLongValue(lengths, resultsOf(lengths->arena, lengths->ops.at[i])))
      op = lengths->ops.at[i];
  while (opKind(parentOf(op)) != OpFunc)
    op = parentOf(op);
  return op;
}

bool canHoldInTwo(const Lengths *lengths) {
  FOR_EACH (op, lengths->ops) {
    // A loop or a branch would have to carry both parts.
    bool flows = hasTrait(opKind(*op), TraitYields) || opKind(*op) == OpWhile;
    if ((flows && hasLongValue(lengths, operandsOf(lengths->arena, *op))) ||
        combinesLongAxis(lengths, *op) ||
        (reducesLongAxis(lengths, *op) &&
         valueShape(operandOf(*op, 0)).rank == MaxRank))
      return false;
  }
  return lengths->all.count == 1 && lengths->isFlat;
}

static bool isKnownBefore(const Lengths *lengths, MlirValue value,
                          MlirOperation op) {
  MlirOperation source = definingOp(value);
  if (!source.ptr)
    return mlirBlockEqual(mlirBlockArgumentGetOwner(value),
                          mlirOperationGetBlock(op));
  return positionOf(lengths, source) < positionOf(lengths, op);
}

// Which access is best to align: a matrix's rows before a vector, and narrow
// elements before wide.
static int meritOf(MlirOperation op) {
  Access access = accessOf(op);
  return access.rank * WidestAccess - elementBytes(access.type);
}

static MlirOperation chooseLeader(const Lengths *lengths) {
  MlirOperation first = firstLongOp(lengths);
  MlirOperation leader = NO_OP;
  FOR_EACH (op, lengths->ops) {
    bool leads = movesRow(lengths, *op) &&
                 (!leader.ptr || meritOf(*op) > meritOf(leader));
    for (int i = 0; leads && i < accessOf(*op).rank - 1; i++)
      leads = isKnownBefore(lengths, accessOf(*op).index[i], first);
    if (leads)
      leader = *op;
  }
  return leader;
}

static int64_t vectorOfRow(MlirOperation op) {
  return WidestAccess / elementBytes(accessOf(op).type);
}

// A vector that every row shares, such as a weight, is misaligned against most
// of them. So its loads fetch the two aligned pieces that each vector lies in.
// Beside a row in registers, that pays only for elements narrower than a word.
static bool canShift(const Peel *p, MlirOperation op) {
  MlirOperation kernel = p->lengths->kernel;
  if (opKind(op) != OpLoad || !movesRow(p->lengths, op))
    return false;
  Access access = accessOf(op);
  return (elementBytes(access.type) < 4 || hasAttr(kernel, AttrShare)) &&
         access.rank == 1 && !access.mask.ptr &&
         vectorOfRow(op) <= vectorOfRow(p->leader) &&
         !isWrittenWithin(p->lengths->arena, access.memory, kernel);
}

Peel planPeel(const Lengths *lengths, bool isWanted) {
  bool peels =
      isWanted && switchIsOn(lengths->kernel, "peel") && canHoldInTwo(lengths);
  Peel peel = {
      lengths, peels ? chooseLeader(lengths) : NO_OP, {lengths->arena}};
  // Later, an exchange between chunks would seem to bring in others' writes.
  FOR_EACH (op, lengths->ops)
    if (peel.leader.ptr && canShift(&peel, *op))
      mapSet(&peel.shifted, op->ptr, op->ptr);
  return peel;
}

static Formula elementAddress(MlirValue view) {
  return over(addressFormula(view), elementBytes(typeOf(view)));
}

// How many elements of the leader's row come before a multiple of `period`.
static MlirValue buildHead(const Peel *p, Builder *b, int64_t period) {
  Access access = accessOf(p->leader);
  MlirType i32 = intType(b->context, 32);
  MlirValue place =
      buildLaunchValue(b, i32, modulo(elementAddress(access.memory), period));
  for (int i = 0; i < access.rank - 1; i++) {
    MlirValue stride =
        buildLaunchValue(b, i32, strideFormula(access.memory, i));
    MlirValue index = buildResize(b, access.index[i], 32, true);
    place =
        buildBinary(b, OpAddI, place, buildBinary(b, OpMulI, index, stride));
  }
  MlirValue head = buildBinaryInt(
      b, OpAndI, buildBinary(b, OpSubI, buildI32(b, 0), place), period - 1);
  return buildResize(b, head, 64, true);
}

static void findBody(Peel *p, Builder *b, int64_t period) {
  int64_t vector = vectorOfRow(p->leader);
  p->head = buildHead(p, b, period);
  MlirValue rest =
      buildBinary(b, OpSubI, p->lengths->all.at[0]->value, p->head);
  // The tail gets a whole vector more, which a shifted load may overlap.
  rest = buildBinaryInt(b, OpSubI, rest, vector);
  p->bodyLength =
      buildBinaryInt(b, OpAndI, buildBinaryInt(b, OpMaxSI, rest, 0), -vector);
}

// The first half of the window is for the head, and the second for the tail.
Window *buildEdges(Peel *p, Builder *b, MlirValue rank) {
  int64_t period = vectorOfRow(p->leader) * SectorBytes / WidestAccess;
  findBody(p, b, period);
  MlirType type = tileType((Shape){1, {2 * period}}, typeOf(p->head));
  MlirValue length = p->lengths->all.at[0]->value;
  if (rank.ptr)
    length = buildSelect(b, buildCompare(b, CmpEq, rank, buildI64(b, 0)),
                         length, buildI64(b, 0));
  MlirValue skip = buildBinaryInt(
      b, OpSubI, buildBinary(b, OpAddI, p->head, p->bodyLength), period);
  MlirValue slots = buildValue(b, OpArange, type, NO_VALUES);
  MlirValue isHead = buildCompare(b, CmpSlt, slots, buildInt(b, type, period));
  MlirValue tail =
      buildBinary(b, OpAddI, slots, buildValue(b, OpSplat, type, VALUES(skip)));
  MlirValue headEnd = buildBinary(b, OpMinSI, p->head, length);
  MlirValue end =
      buildSelect(b, isHead, buildValue(b, OpSplat, type, VALUES(headEnd)),
                  buildValue(b, OpSplat, type, VALUES(length)));
  Window *edges = ARENA_NEW(p->lengths->arena, Window);
  edges->size = 2 * period;
  edges->places = buildSelect(b, isHead, slots, tail);
  edges->inside = buildCompare(b, CmpSlt, edges->places, end);
  return edges;
}

Window *buildBodyWindow(const Peel *p, Builder *b, int64_t size,
                        MlirValue offset) {
  Window *body = buildWindow(b, p->lengths->arena, size, offset, p->bodyLength,
                             vectorOfRow(p->leader));
  body->start = offset.ptr ? buildBinary(b, OpAddI, p->head, offset) : p->head;
  body->inBody = offset.ptr ? offset : buildI64(b, 0);
  body->endsWithAxis = false;
  return body;
}

// The same row of another view is aligned where the leader's is, if the two
// views agree in address and strides.
static bool followsLeader(const Peel *p, MlirOperation op) {
  if (!movesRow(p->lengths, op) || vectorOfRow(op) > vectorOfRow(p->leader))
    return false;
  Access leader = accessOf(p->leader), access = accessOf(op);
  if (access.rank != leader.rank)
    return false;
  Formula differences =
      bitXor(elementAddress(leader.memory), elementAddress(access.memory));
  for (int i = 0; i < access.rank - 1; i++) {
    if (!sameValue(access.index[i], leader.index[i]))
      return false;
    differences = bitOr(differences, bitXor(strideFormula(leader.memory, i),
                                            strideFormula(access.memory, i)));
  }
  if (!sameValue(access.memory, leader.memory))
    addGuard(p->lengths->kernel, divisible(differences, vectorOfRow(op)));
  return true;
}

static bool loadsShifted(const Peel *p, MlirOperation op) {
  if (!mapGet(&p->shifted, op.ptr))
    return false;
  addGuard(p->lengths->kernel,
           divisible(addressFormula(operandOf(op, 0)), WidestAccess));
  return true;
}

// Goes through a view of the body alone, whose vectors are whole.
static MlirValue accessBody(const Peel *p, Builder *b, MlirOperation op,
                            const Window *window, const Map *parts,
                            bool isShifted) {
  Access access = partOfAccess(b, p->lengths, op,
                               &(Frame){{&(Window){window->size}}}, parts);
  int64_t last = access.rank - 1;
  Values offsets = allocValues(p->lengths->arena, access.rank);
  for (int i = 0; i < last; i++)
    offsets.at[i] = buildResize(b, access.index[i], 64, true);
  offsets.at[last] = p->head;
  access.memory =
      buildSubview(b, access.memory, offsets, &last, VALUES(p->bodyLength));
  MlirOperation view = definingOp(access.memory);
  setIntAttr(view, AttrAlignment, WidestAccess);
  if (isShifted)
    setUnitAttr(view, AttrShifted);
  access.rank = 1;
  access.index[0] = window->inBody;
  access.step[0] = 0;
  MlirOperation part = buildAccessOp(b, &access);
  return opKind(op) == OpStore ? NO_VALUE : resultOf(part);
}

MlirValue buildBodyPart(const Peel *p, Builder *b, MlirOperation op,
                        const Frame *frame, const Map *parts) {
  const Window *window = frame->at[0];
  if (window && window->inBody.ptr) {
    bool follows = followsLeader(p, op);
    if (follows || loadsShifted(p, op))
      return accessBody(p, b, op, window, parts, !follows);
  }
  return buildPart(b, p->lengths, op, frame, parts);
}
