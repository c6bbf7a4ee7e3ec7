// Batches.c: find where the source's own order of sums depends on the batch.
//
//   if M <= 4: matvec(...)        parts = cdiv(132, M)
//   else:      matmul(...)        for k in range(0, K // parts): ...
//
// A batch is a size that counts rows going in and coming out: it is the first
// size both of a view that a call reads and of one that it writes. Addresses
// and masks may depend on it, and a sum may run over it.

#include "Sums.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Trace.h"

// What an integer depends on.
typedef struct {
  const char *batch; // A batch's name, or null.
  const char *cut;   // One by which it is divided or chosen, or null.
  bool varies;       // Between programs or iterations.
} Dependence;

typedef struct {
  Arena *arena;
  Map batches; // The formulas of their names.
  Tracer tracer;
  Map known; // The Dependence of each value.
} Checker;

static Dependence join(Dependence a, Dependence b) {
  return (Dependence){a.batch ? a.batch : b.batch, a.cut ? a.cut : b.cut,
                      a.varies || b.varies};
}

// Dividing a program's number by the batch only says where the program works.
static Dependence combine(const Dependence operands[3], bool divides,
                          bool chooses) {
  Dependence all = join(join(operands[0], operands[1]), operands[2]);
  if (!all.cut && divides && !operands[0].varies)
    all.cut = operands[1].batch;
  if (!all.cut && chooses && !all.varies)
    all.cut = operands[0].batch;
  return all;
}

static Dependence ofFormula(const Checker *c, Formula formula) {
  if (!formula || isLeaf(formula))
    return (Dependence){formula && mapGet(&c->batches, formula) ? formula->name
                                                                : NULL,
                        .varies = varies(formula)};
  Dependence operands[3];
  for (int i = 0; i < 3; i++)
    operands[i] = ofFormula(c, formula->operands[i]);
  FormulaKind kind = formula->kind;
  return combine(operands,
                 kind == FormulaDivide || kind == FormulaCeilDiv ||
                     kind == FormulaRemainder || kind == FormulaShiftRight,
                 kind == FormulaSelect);
}

static Dependence ofValue(Checker *c, MlirValue value) {
  Formula formula = traceValue(&c->tracer, value);
  MlirOperation op = value.ptr ? definingOp(value) : NO_OP;
  if (formula || !op.ptr || !(isElementwise(op) || opKind(op) == OpIf))
    return ofFormula(c, formula);
  Dependence *known = mapGet(&c->known, value.ptr);
  if (known)
    return *known;
  Dependence operands[3] = {0};
  for (intptr_t i = 0; i < 3 && i < mlirOperationGetNumOperands(op); i++)
    operands[i] = ofValue(c, operandOf(op, i));
  OpKind kind = opKind(op);
  mapSet(&c->known, value.ptr, known = ARENA_NEW(c->arena, Dependence));
  return *known = combine(operands, isIntDivision(kind) || kind == OpShrSI,
                          kind == OpSelect || kind == OpIf);
}

//===--- Batches ----------------------------------------------------------===//

static bool names(Formula formula, Formula name) {
  for (int i = 0; formula && i < 3; i++)
    if (names(formula->operands[i], name))
      return true;
  return formula == name;
}

static void addShared(Checker *c, Formula written, Formula read) {
  if (!written)
    return;
  if (written->kind == FormulaName && names(read, written))
    mapSet(&c->batches, written, written);
  for (int i = 0; i < 3; i++)
    addShared(c, written->operands[i], read);
}

// A flattened matrix has no rows to count.
static Formula rowsOf(Formals formals, const CallArgument *arguments,
                      intptr_t i) {
  if (formals.at[i].kind != PassedView)
    return NULL;
  Formula size =
      arguments ? arguments[i].window.size[0] : formals.at[i].size[0];
  return formals.at[i].rank > 1 || isLeaf(size) ? size : NULL;
}

// With no arguments, the names are those of the formals.
static void findBatches(Checker *c, Formals formals,
                        const CallArgument *arguments) {
  for (intptr_t i = 0; i < formals.count; i++)
    for (intptr_t j = 0; formals.at[i].isWritten && j < formals.count; j++)
      if (formals.at[j].isRead)
        addShared(c, rowsOf(formals, arguments, i),
                  rowsOf(formals, arguments, j));
}

//===--- Checks -----------------------------------------------------------===//

static bool refuseBranch(MlirOperation branch, const char *batch) {
  return opError(branch,
                 "this branch is not batch-invariant: the batch's size, %s, "
                 "decides how sums are computed. Take one way for every %s, as "
                 "in 'if ... and not batch_invariant()'",
                 batch, batch);
}

static bool refuseCut(MlirOperation op, const char *batch) {
  return opError(op,
                 "this sum is not batch-invariant: the batch's size, %s, "
                 "decides where it is cut into parts",
                 batch);
}

// A range that ends by the batch too only strides over interleaved rows.
static const char *batchInStep(Dependence stop, Dependence step) {
  return stop.batch ? NULL : step.batch;
}

// What its integers start from, and are advanced by or compared with.
static Dependence ofWhile(Checker *c, MlirOperation loop) {
  Dependence all = {0};
  Values carried = argumentsOf(c->arena, blockOf(loop, 0));
  appendValues(c->arena, &carried, argumentsOf(c->arena, blockOf(loop, 1)));
  Values others = operandsOf(c->arena, loop);
  FOR_EACH (value, carried)
    FOR_EACH_USE (use, *value) {
      MlirOperation user = mlirOpOperandGetOwner(use);
      OpKind kind = opKind(user);
      if (kind == OpAddI || kind == OpSubI || kind == OpMulI || kind == OpCmpI)
        appendValues(c->arena, &others, operandsOf(c->arena, user));
    }
  FOR_EACH (value, others)
    if (mlirTypeIsAInteger(typeOf(*value)) && elementBits(typeOf(*value)) > 1)
      all = join(all, ofValue(c, *value));
  return all;
}

// The batch's size that decides which terms the op groups, or null.
static const char *findCut(Checker *c, MlirOperation op) {
  Dependence all = {0};
  if (opKind(op) == OpFor && takesFloats(op)) {
    Dependence stop = ofValue(c, operandOf(op, 1)),
               step = ofValue(c, operandOf(op, 2));
    all = join(join(ofValue(c, operandOf(op, 0)), stop), step);
    all.cut = all.cut ? all.cut : batchInStep(stop, step);
  } else if (opKind(op) == OpWhile && takesFloats(op)) {
    all = ofWhile(c, op);
  } else if (opKind(op) != OpDot && isOrderedSum(op)) {
    all = ofValue(c, lengthValue(operandOf(op, 0), getIntAttr(op, "axis", 0)));
  }
  return all.cut;
}

static bool checkKernel(Checker *c, MlirOperation kernel,
                        const CallArgument *arguments) {
  c->tracer = (Tracer){{c->arena}, arguments};
  c->known = (Map){c->arena};
  Ops ops = nestedOps(c->arena, kernel);
  FOR_EACH (op, ops) {
    const char *batch = findCut(c, *op);
    if (batch)
      return refuseCut(*op, batch);
    if (opKind(*op) != OpIf || !hasOrderedSum(c->arena, *op))
      continue;
    Dependence condition = ofValue(c, operandOf(*op, 0));
    if (condition.batch && !condition.varies)
      return refuseBranch(*op, condition.batch);
  }
  return true;
}

static bool addsTo(Map *seen, MlirValue value, MlirValue root) {
  MlirOperation op = definingOp(value);
  if (!op.ptr || !isFloat(typeOf(value)) || mapGet(seen, op.ptr))
    return false;
  mapSet(seen, op.ptr, op.ptr);
  if (opKind(op) == OpLoad)
    return sameValue(rootMemory(operandOf(op, 0)), root);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (addsTo(seen, operandOf(op, i), root))
      return true;
  return false;
}

// Programs arrive in any order at an atomic, and at a lock.
static bool checkArrivals(Arena *arena, MlirOperation kernel) {
  bool hasLock = false;
  Ops writes = nestedWrites(arena, kernel);
  FOR_EACH (write, writes) {
    Access access = accessOf(*write);
    if (isUpdate(&access, "addf"))
      return opError(*write, "atomic_add of floats is not batch-invariant: "
                             "programs add in the order in which they arrive. "
                             "Store the parts, and sum them in another kernel");
    if (hasLock && opKind(*write) == OpStore &&
        addsTo(&(Map){arena}, access.value, rootMemory(access.memory)))
      return opError(*write,
                     "this update under a lock is not batch-invariant: "
                     "programs make it in the order in which they arrive");
    hasLock |= (isUpdate(&access, "cas") || isUpdate(&access, "exchange")) &&
               hasUses(resultOf(*write));
  }
  return true;
}

static MlirOperation calleeOf(const Pass *pass, MlirOperation call) {
  return findKernel(pass->module, getStringAttr(call, "callee"));
}

static bool checkGraph(Pass *pass, Checker *c, MlirOperation op) {
  Graph graph = graphOf(c->arena, op);
  Ops calls = nestedOpsOfKind(c->arena, op, OpCall);
  FOR_EACH (call, calls)
    findBatches(c, interfaceOf(c->arena, calleeOf(pass, *call)).formals,
                callOf(&graph, *call).arguments.at);
  FOR_EACH (call, calls) {
    MlirOperation kernel = calleeOf(pass, *call);
    if (!hasOrderedSum(c->arena, kernel))
      continue;
    for (MlirOperation branch = *call;
         (branch = enclosingOp(branch, OpGraphIf)).ptr;) {
      const char *batch =
          ofFormula(c, getFormulaAttr(branch, "condition")).batch;
      if (batch)
        return refuseBranch(branch, batch);
    }
    for (MlirOperation loop = *call;
         (loop = enclosingOp(loop, OpGraphFor)).ptr;) {
      MlirAttribute range = getAttr(loop, "range");
      const char *batch = batchInStep(ofFormula(c, formulaAt(range, 1)),
                                      ofFormula(c, formulaAt(range, 2)));
      if (batch)
        return refuseCut(loop, batch);
    }
    if (!checkKernel(c, kernel, callOf(&graph, *call).arguments.at))
      return false;
  }
  return true;
}

bool checkBatches(Pass *pass, MlirOperation op) {
  Checker checker = {pass->arena, {pass->arena}};
  findBatches(&checker, interfaceOf(pass->arena, op).formals, NULL);
  if (opKind(op) == OpGraph)
    return checkGraph(pass, &checker, op);
  return checkArrivals(pass->arena, op) &&
         (isPrivate(op) || checkKernel(&checker, op, NULL));
}
