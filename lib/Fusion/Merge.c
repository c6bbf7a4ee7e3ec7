// Merge.c: puts the guest into a copy of the host, and then proves that no
// access has moved past one that it could meet.
#include "Merge.h"
#include "Retile.h"

typedef struct {
  const MergeRequest *request;
  Arena *arena;
  Signature signature;
  Retiling retiling;
  Stage *host; // The copy, before the guest is put in.
  const char *guard;
} Merger;

bool hasRoot(Roots roots, const char *root) {
  FOR_EACH (other, roots)
    if (sameFormula(*other, root))
      return true;
  return false;
}

static Stage *analyzeMerged(Merger *m) {
  return analyzeStage(m->arena, m->signature.kernel, m->signature.formals,
                      m->signature.arguments);
}

static const Touch *originOf(const Merger *m, const Touch *touch) {
  return mapGet(&m->retiling.origins, touch->op.ptr);
}

static bool isNeeded(const Merger *m, const char *root) {
  return !isTemporary(root) || hasRoot(m->request->needed, root);
}

static bool mayMeet(const Merger *m, const Window *a, const Window *b) {
  return rootsMayMeet(m->request->graph, a->root, b->root);
}

// Leaves to the launch what two parameters' addresses decide.
static bool keepApart(Merger *m, const char *a, const char *b) {
  m->guard = conjoin(m->arena, m->guard,
                     apartCondition(m->arena, m->request->graph, a, b));
  return (m->guard && !sameFormula(m->guard, "0")) ||
         obstruct(&m->retiling,
                  "a program would touch what another one writes");
}

//===--- The consumer after the producer's stores -------------------------===//

static bool addConsumer(Merger *m) {
  const Lifted *guest = m->retiling.guest;
  const Touch *pivot = NULL, *own = NULL;
  FOR_EACH (store, m->host->touches)
    FOR_EACH (load, guest->stage->touches)
      if (store->isWrite && !load->isWrite && isPartition(m->host, store) &&
          sharesView(guest, load, windowOf(m->host, store))) {
        pivot = store;
        own = load;
      }
  if (!pivot)
    return obstruct(&m->retiling,
                    "they do not write and read one view block by block");
  Builder b =
      builderBefore(mlirBlockGetTerminator(mlirOperationGetBlock(pivot->op)));
  bool *isKept = ARENA_ARRAY(m->arena, bool, guest->stage->touches.count);
  memset(isKept, true, guest->stage->touches.count);
  buildGuest(placeGuest(&m->retiling, own, m->host, pivot, b), isKept);
  return true;
}

// Whether the two move their elements in one order, unit axes aside.
static bool sameOrder(MlirOperation load, MlirOperation store) {
  Access a = accessOf(load), b = accessOf(store);
  Shape x = shapeOf(a.type), y = shapeOf(b.type);
  for (int i = 0; i < a.rank; i++)
    for (int j = 0; j < i; j++)
      if (a.step[i] >= 0 && a.step[j] >= 0 && x.dim[a.step[i]] != 1 &&
          x.dim[a.step[j]] != 1 &&
          (a.step[i] < a.step[j]) != (b.step[i] < b.step[j]))
        return false;
  return sameShape(withoutUnitAxes(x), withoutUnitAxes(y)) &&
         !x.rank == !y.rank;
}

// The store that made what the load reads, if that is certain.
static const Touch *sourceOf(Merger *m, const Stage *stage, const Touch *load) {
  for (const Touch *store = load; store-- > stage->touches.at;)
    if (store->isWrite &&
        mayMeet(m, windowOf(stage, store), windowOf(stage, load)))
      return store->parameter == load->parameter &&
                     isSamePlace(stage, store, load) &&
                     !accessOf(store->op).mask.ptr &&
                     sameOrder(load->op, store->op)
                 ? store
                 : NULL;
  return NULL;
}

// The guest's loads take their values from the stores just before them.
static void forwardStores(Merger *m) {
  Stage *stage = analyzeMerged(m);
  bool hasForwarded = false;
  FOR_EACH (load, stage->touches) {
    const Touch *own = originOf(m, load),
                *store = own && !own->isWrite ? sourceOf(m, stage, load) : NULL;
    if (!store)
      continue;
    Builder b = builderBefore(load->op);
    MlirValue value = buildShaped(&b, OpReshape, movedValue(store->op),
                                  valueShape(resultOf(load->op)));
    // What an exact load has past the view's edge reaches no store.
    if (!liftedAccess(m->retiling.guest, own->op)->isExact ||
        accessOf(load->op).mask.ptr)
      value = buildPadded(&m->signature, &b, stage, load, value);
    mlirValueReplaceAllUsesOfWith(resultOf(load->op), value);
    hasForwarded = true;
  }
  if (!hasForwarded)
    obstruct(&m->retiling, "no value would stay in registers");
}

//===--- The producer at the consumer's loads -----------------------------===//

// The guest's last store to the root, or null.
static const Touch *writerOf(const Stage *guest, const char *root) {
  const Touch *last = NULL;
  FOR_EACH (touch, guest->touches)
    if (touch->isWrite && sameFormula(windowOf(guest, touch)->root, root))
      last = touch;
  return last;
}

// Stores may be left out, and with them the checks of their hazards. So none
// may be read back, nor meet another iteration's access.
static bool chooseStores(Merger *m, bool *isKept) {
  const Stage *guest = m->retiling.guest->stage;
  bool keepsAny = false;
  FOR_EACH (store, guest->touches) {
    if (!store->isWrite)
      continue;
    const char *root = windowOf(guest, store)->root;
    keepsAny |= isKept[store - guest->touches.at] = isNeeded(m, root);
    bool repeats = enclosingOp(store->op, OpFor).ptr;
    FOR_EACH (other, guest->touches) {
      if (!sameFormula(windowOf(guest, other)->root, root))
        continue;
      if (!other->isWrite && other > store)
        obstruct(&m->retiling, "it reads back what it writes");
      if (repeats && !(other->parameter == store->parameter &&
                       isSamePlace(guest, other, store)))
        obstruct(&m->retiling, "one iteration touches what another writes");
    }
  }
  return keepsAny;
}

static MlirOperation outermostLoop(MlirOperation op) {
  MlirOperation outermost = NO_OP;
  while ((op = enclosingOp(op, OpFor)).ptr)
    outermost = op;
  return outermost;
}

// The load must see what `source` stores, and not a later store of either
// kernel.
static void checkNotRewritten(Merger *m, const Touch *source,
                              const Touch *load) {
  const Stage *guest = m->retiling.guest->stage;
  const Window *window = windowOf(m->host, load);
  FOR_EACH (store, guest->touches)
    if (store->isWrite && store > source)
      keepApart(m, window->root, windowOf(guest, store)->root);
  bool repeats = !sameOp(parentOf(load->op), m->host->kernel);
  FOR_EACH (store, m->host->touches)
    if (store->isWrite && mayMeet(m, window, windowOf(m->host, store)) &&
        (store < load || (repeats && !(isSamePlace(m->host, load, store) &&
                                       isPartition(m->host, load)))))
      keepApart(m, window->root, windowOf(m->host, store)->root);
}

static bool replaceLoad(Merger *m, const Touch *load, const Touch *store,
                        const bool *isKept) {
  Builder b = builderBefore(load->op);
  Frame *frame = placeGuest(&m->retiling, store, m->host, load, b);
  if (isKept)
    buildGuest(frame, isKept);
  else if (outermostLoop(load->op).ptr)
    hoistFrom(frame, outermostLoop(load->op));
  if (m->retiling.obstacle)
    return false;
  MlirValue value = buildStored(frame, store, resultOf(load->op));
  mlirValueReplaceAllUsesOfWith(
      resultOf(load->op), buildPadded(&m->signature, &b, m->host, load, value));
  return true;
}

static bool addProducer(Merger *m) {
  const Lifted *guest = m->retiling.guest;
  bool *isKept = ARENA_ARRAY(m->arena, bool, guest->stage->touches.count);
  bool storesRemain = chooseStores(m, isKept);
  if (storesRemain && m->request->kind == AtEachLoad)
    return obstruct(&m->retiling, "what it writes is needed in memory as well");
  // The last load makes the stores, so that no earlier one can see them.
  const Touch *last = NULL;
  FOR_EACH (load, m->host->touches) {
    const Window *window = windowOf(m->host, load);
    const Touch *store = writerOf(guest->stage, window->root);
    if (!store || opKind(load->op) == OpStore)
      continue;
    if (load->isWrite || !load->isBlock || !sharesView(guest, store, window))
      return obstruct(&m->retiling,
                      "they do not write and read one view in blocks");
    if (m->request->kind == AtLoads && !isPartition(m->host, load))
      return obstruct(&m->retiling, "several programs read the same elements");
    checkNotRewritten(m, store, load);
    last = load;
  }
  FOR_EACH (load, m->host->touches) {
    const Touch *store = writerOf(guest->stage, windowOf(m->host, load)->root);
    if (store && !load->isWrite &&
        !replaceLoad(m, load, store,
                     load == last && storesRemain ? isKept : NULL))
      return false;
  }
  return last ||
         obstruct(&m->retiling, "it loads nothing that the other stores");
}

//===--- Checking and tidying ---------------------------------------------===//

// Whether they would be one view, were their roots one parameter.
static bool areCongruent(Arena *arena, const Window *a, const Window *b) {
  NamedFormulas names = {0};
  for (int axis = 0; axis < MaxRank; axis++)
    VEC_PUSH(arena, names,
             {arenaFormat(arena, "%s.stride%d", b->root, axis),
              arenaFormat(arena, "%s.stride%d", a->root, axis)});
  Window moved = *b;
  moved.root = a->root;
  moved.offset = substitute(arena, b->offset, names);
  for (int axis = 0; axis < b->rank; axis++)
    moved.stride[axis] = substitute(arena, b->stride[axis], names);
  return sameWindow(a, &moved);
}

// `first` comes first in the merged kernel. Did it in the graph?
static bool keepsOrder(const Merger *m, const Touch *first,
                       const Touch *second) {
  const Touch *a = originOf(m, first), *b = originOf(m, second);
  return a && b ? a < b : (m->request->kind == AfterStores) == !a;
}

// Two accesses that could meet must be one program's, in their old order.
static bool checkHazards(Merger *m, Stage *stage) {
  FOR_EACH (second, stage->touches) {
    for (const Touch *first = stage->touches.at; first < second; first++) {
      const Window *a = windowOf(stage, first), *b = windowOf(stage, second);
      if ((!first->isWrite && !second->isWrite) || !mayMeet(m, a, b) ||
          (!originOf(m, first) && !originOf(m, second)))
        continue;
      if (!(areCongruent(m->arena, a, b) && isSamePlace(stage, first, second) &&
            isPartition(stage, first->isWrite ? first : second) &&
            keepsOrder(m, first, second)) &&
          !keepApart(m, a->root, b->root))
        return false;
    }
  }
  return true;
}

static bool isDeadStore(Merger *m, const Stage *stage, const Touch *store) {
  const Window *window = windowOf(stage, store);
  bool isRead = isNeeded(m, window->root), isLoadedSince = false;
  FOR_EACH (other, stage->touches) {
    if (other == store || !mayMeet(m, window, windowOf(stage, other)))
      continue;
    bool reads = opKind(other->op) != OpStore;
    isRead |= reads;
    isLoadedSince |= reads && other > store;
    if (other > store && !isLoadedSince &&
        other->parameter == store->parameter &&
        isSamePlace(stage, store, other) && !accessOf(other->op).mask.ptr)
      return true;
  }
  return !isRead;
}

static void eraseDeadStores(Merger *m, const Stage *stage) {
  Ops dead = {0};
  FOR_EACH (store, stage->touches)
    if (opKind(store->op) == OpStore && isDeadStore(m, stage, store))
      VEC_PUSH(m->arena, dead, store->op);
  FOR_EACH (op, dead)
    mlirOperationDestroy(*op);
  eraseDeadOps(m->arena, stage->kernel);
}

static Stage *buildMerged(Merger *m, Ops *added) {
  MlirOperation kernel = m->signature.kernel;
  bool isConsumer = m->request->kind == AfterStores;
  if (!(isConsumer ? addConsumer(m) : addProducer(m)) || m->retiling.obstacle)
    return NULL;
  // A load that is forwarded still counts, since a later store may be for it.
  if (isConsumer)
    forwardStores(m);
  else
    eraseDeadOps(m->arena, kernel);
  if (m->retiling.obstacle || !checkHazards(m, analyzeMerged(m)))
    return NULL;
  eraseDeadOps(m->arena, kernel);
  eraseDeadStores(m, analyzeMerged(m));
  Stage *stage = analyzeMerged(m);
  FOR_EACH (touch, stage->touches)
    if (originOf(m, touch))
      VEC_PUSH(m->arena, *added, touch->op);
  finishSignature(&m->signature);
  if (m->signature.formals.count <= MaxMergedParameters &&
      nestedOps(m->arena, kernel).count <= MaxMergedOps)
    return analyzeMerged(m);
  obstruct(&m->retiling, "the kernel would be too large");
  return NULL;
}

Merged merge(const MergeRequest *request) {
  bool isConsumer = request->kind == AfterStores;
  const Stage *host = isConsumer ? request->producer : request->consumer;
  Merged merged = {0};
  const Lifted *guest = lift(isConsumer ? request->consumer : request->producer,
                             &merged.obstacle);
  if (!guest)
    return merged;
  Arena *arena = host->arena;
  MlirOperation kernel = mlirOperationClone(host->kernel);
  mlirBlockAppendOwnedOperation(mlirOperationGetBlock(host->kernel), kernel);
  Merger m = {request, arena, copySignature(host, kernel), .guard = "1"};
  m.retiling = (Retiling){
      guest, &m.signature, {arena}, .mayLoop = request->kind == AtEachLoad};
  m.host = analyzeStage(arena, kernel, host->formals, host->arguments);
  Ops added = {0};
  merged.stage = buildMerged(&m, &added);
  merged.guard = m.guard;
  merged.obstacle = m.retiling.obstacle;
  if (merged.stage)
    merged.pays = payoffCondition(request, merged.stage, added, guest->work);
  else
    mlirOperationDestroy(kernel);
  return merged;
}
