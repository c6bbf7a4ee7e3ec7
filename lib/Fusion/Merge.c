// Merge.c: puts the guest into a copy of the anchor, and then proves that no
// access has moved past one that it could meet.
#include "Merge.h"
#include "Retile.h"

#include <string.h>

typedef struct {
  const MergeRequest *request;
  Arena *arena;
  const Graph *graph;
  Signature signature;
  Retiling retiling;
  CallSite *anchor; // The copy, before the guest is put in.
  Formula guard;
} Merger;

static CallSite *analyzeMerged(Merger *m) {
  return analyzeCall(m->graph, m->signature.kernel, m->signature.formals,
                     m->signature.arguments);
}

static const Touch *originOf(const Merger *m, const Touch *touch) {
  return mapGet(&m->retiling.origins, touch->op.ptr);
}

static bool isNeeded(const Merger *m, MlirValue root) {
  return !isTemporary(root) || hasRoot(m->request->needed, root);
}

static bool mayMeet(const Merger *m, const Window *a, const Window *b) {
  return rootsMayMeet(m->graph, a->root, b->root);
}

// Leaves to the launch what two parameters' addresses decide.
static bool keepApart(Merger *m, MlirValue a, MlirValue b) {
  m->guard = both(m->guard, areApart(m->graph, VALUES(a), VALUES(b)));
  return !formulaIs(m->guard, 0) ||
         obstruct(&m->retiling,
                  "a program would touch what another one writes");
}

//===--- The consumer after the producer's stores -------------------------===//

static bool addConsumer(Merger *m) {
  const Lifted *guest = m->retiling.guest;
  const Touch *pivot = NULL, *own = NULL;
  FOR_EACH (store, m->anchor->touches)
    FOR_EACH (load, guest->site->touches)
      if (store->isWrite && !load->isWrite && isPartition(m->anchor, store) &&
          sharesView(guest, load, windowOf(m->anchor, store))) {
        pivot = store;
        own = load;
      }
  if (!pivot)
    return obstruct(&m->retiling,
                    "they do not write and read one view block by block");
  Builder b =
      builderBefore(mlirBlockGetTerminator(mlirOperationGetBlock(pivot->op)));
  bool *isKept = ARENA_ARRAY(m->arena, bool, guest->site->touches.count);
  memset(isKept, true, guest->site->touches.count);
  buildGuest(placeGuest(&m->retiling, own, m->anchor, pivot, b), isKept);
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
static const Touch *sourceOf(Merger *m, const CallSite *site,
                             const Touch *load) {
  for (const Touch *store = load; store-- > site->touches.at;)
    if (store->isWrite &&
        mayMeet(m, windowOf(site, store), windowOf(site, load)))
      return store->parameter == load->parameter &&
                     isSamePlace(site, store, load) &&
                     !accessOf(store->op).mask.ptr &&
                     sameOrder(load->op, store->op)
                 ? store
                 : NULL;
  return NULL;
}

// The guest's loads take their values from the stores just before them.
static void forwardStores(Merger *m) {
  CallSite *site = analyzeMerged(m);
  bool hasForwarded = false;
  FOR_EACH (load, site->touches) {
    const Touch *own = originOf(m, load),
                *store = own && !own->isWrite ? sourceOf(m, site, load) : NULL;
    if (!store)
      continue;
    Builder b = builderBefore(load->op);
    MlirValue value = buildShaped(&b, OpReshape, movedValue(store->op),
                                  valueShape(resultOf(load->op)));
    // What an exact load has past the view's edge reaches no store.
    if (!liftedAccess(m->retiling.guest, own->op)->isExact ||
        accessOf(load->op).mask.ptr)
      value = buildPadded(&m->signature, &b, site, load, value);
    mlirValueReplaceAllUsesOfWith(resultOf(load->op), value);
    hasForwarded = true;
  }
  if (!hasForwarded)
    obstruct(&m->retiling, "no value would stay in registers");
}

//===--- The producer at the consumer's loads -----------------------------===//

// The guest's last store to the root, or null.
static const Touch *writerOf(const CallSite *guest, MlirValue root) {
  const Touch *last = NULL;
  FOR_EACH (touch, guest->touches)
    if (touch->isWrite && sameValue(windowOf(guest, touch)->root, root))
      last = touch;
  return last;
}

// Stores may be left out, and with them the checks of their hazards. So none
// may be read back, nor meet another iteration's access.
static bool chooseStores(Merger *m, bool *isKept) {
  const CallSite *guest = m->retiling.guest->site;
  bool keepsAny = false;
  FOR_EACH (store, guest->touches) {
    if (!store->isWrite)
      continue;
    MlirValue root = windowOf(guest, store)->root;
    keepsAny |= isKept[store - guest->touches.at] = isNeeded(m, root);
    bool repeats = enclosingOp(store->op, OpFor).ptr;
    FOR_EACH (other, guest->touches) {
      if (!sameValue(windowOf(guest, other)->root, root))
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
  const CallSite *guest = m->retiling.guest->site;
  const Window *window = windowOf(m->anchor, load);
  FOR_EACH (store, guest->touches)
    if (store->isWrite && store > source)
      keepApart(m, window->root, windowOf(guest, store)->root);
  bool repeats = !sameOp(parentOf(load->op), m->anchor->kernel);
  FOR_EACH (store, m->anchor->touches)
    if (store->isWrite && mayMeet(m, window, windowOf(m->anchor, store)) &&
        (store < load || (repeats && !(isSamePlace(m->anchor, load, store) &&
                                       isPartition(m->anchor, load)))))
      keepApart(m, window->root, windowOf(m->anchor, store)->root);
}

static bool replaceLoad(Merger *m, const Touch *load, const Touch *store,
                        const bool *isKept) {
  Builder b = builderBefore(load->op);
  Frame *frame = placeGuest(&m->retiling, store, m->anchor, load, b);
  if (isKept)
    buildGuest(frame, isKept);
  else if (outermostLoop(load->op).ptr)
    hoistFrom(frame, outermostLoop(load->op));
  if (m->retiling.obstacle)
    return false;
  MlirValue value = buildStored(frame, store, resultOf(load->op));
  mlirValueReplaceAllUsesOfWith(
      resultOf(load->op),
      buildPadded(&m->signature, &b, m->anchor, load, value));
  return true;
}

static bool addProducer(Merger *m) {
  const Lifted *guest = m->retiling.guest;
  bool *isKept = ARENA_ARRAY(m->arena, bool, guest->site->touches.count);
  bool storesRemain = chooseStores(m, isKept);
  if (storesRemain && m->request->kind == AtEachLoad)
    return obstruct(&m->retiling, "what it writes is needed in memory as well");
  // The last load makes the stores, so that no earlier one can see them.
  const Touch *last = NULL;
  FOR_EACH (load, m->anchor->touches) {
    const Window *window = windowOf(m->anchor, load);
    const Touch *store = writerOf(guest->site, window->root);
    if (!store || opKind(load->op) == OpStore)
      continue;
    if (load->isWrite || !load->isBlock || !sharesView(guest, store, window))
      return obstruct(&m->retiling,
                      "they do not write and read one view in blocks");
    if (m->request->kind == AtLoads && !isPartition(m->anchor, load))
      return obstruct(&m->retiling, "several programs read the same elements");
    checkNotRewritten(m, store, load);
    last = load;
  }
  FOR_EACH (load, m->anchor->touches) {
    const Touch *store = writerOf(guest->site, windowOf(m->anchor, load)->root);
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
static bool areCongruent(const Graph *graph, const Window *a, const Window *b) {
  const Formal *x = formalOfRoot(graph, a->root),
               *y = formalOfRoot(graph, b->root);
  MlirContext context = mlirValueGetContext(a->root);
  Map strides = {graph->arena};
  for (int axis = 0; x && y && axis < y->rank; axis++)
    mapSet(&strides, leafFormula(context, FormulaStride, y->name, axis),
           leafFormula(context, FormulaStride, x->name, axis));
  Window moved = *b;
  moved.root = a->root;
  moved.offset = substitute(b->offset, &strides);
  for (int axis = 0; axis < b->rank; axis++)
    moved.stride[axis] = substitute(b->stride[axis], &strides);
  return sameWindow(a, &moved);
}

// `first` comes first in the merged kernel. Returns whether it came first in
// the graph too.
static bool keepsOrder(const Merger *m, const Touch *first,
                       const Touch *second) {
  const Touch *a = originOf(m, first), *b = originOf(m, second);
  return a && b ? a < b : (m->request->kind == AfterStores) == !a;
}

// Two accesses that could meet must be one program's, in their old order.
static bool checkHazards(Merger *m, CallSite *site) {
  FOR_EACH (second, site->touches) {
    for (const Touch *first = site->touches.at; first < second; first++) {
      const Window *a = windowOf(site, first), *b = windowOf(site, second);
      if ((!first->isWrite && !second->isWrite) || !mayMeet(m, a, b) ||
          (!originOf(m, first) && !originOf(m, second)))
        continue;
      if (!(areCongruent(m->graph, a, b) && isSamePlace(site, first, second) &&
            isPartition(site, first->isWrite ? first : second) &&
            keepsOrder(m, first, second)) &&
          !keepApart(m, a->root, b->root))
        return false;
    }
  }
  return true;
}

static bool isDeadStore(Merger *m, const CallSite *site, const Touch *store) {
  const Window *window = windowOf(site, store);
  bool isRead = isNeeded(m, window->root), isLoadedSince = false;
  FOR_EACH (other, site->touches) {
    if (other == store || !mayMeet(m, window, windowOf(site, other)))
      continue;
    bool reads = opKind(other->op) != OpStore;
    isRead |= reads;
    isLoadedSince |= reads && other > store;
    if (other > store && !isLoadedSince &&
        other->parameter == store->parameter &&
        isSamePlace(site, store, other) && !accessOf(other->op).mask.ptr)
      return true;
  }
  return !isRead;
}

static void eraseDeadStores(Merger *m, const CallSite *site) {
  Ops dead = {0};
  FOR_EACH (store, site->touches)
    if (opKind(store->op) == OpStore && isDeadStore(m, site, store))
      VEC_PUSH(m->arena, dead, store->op);
  FOR_EACH (op, dead)
    mlirOperationDestroy(*op);
  eraseDeadOps(m->arena, site->kernel);
}

static CallSite *buildMerged(Merger *m, Ops *added) {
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
  CallSite *site = analyzeMerged(m);
  FOR_EACH (touch, site->touches)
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
  const CallSite *anchor = isConsumer ? request->producer : request->consumer;
  Merged merged = {0};
  const Lifted *guest = lift(isConsumer ? request->consumer : request->producer,
                             &merged.obstacle);
  if (!guest)
    return merged;
  Arena *arena = anchor->arena;
  MlirOperation kernel = mlirOperationClone(anchor->kernel);
  mlirBlockAppendOwnedOperation(mlirOperationGetBlock(anchor->kernel), kernel);
  Merger m = {request, arena, anchor->graph, copySignature(anchor, kernel),
              .guard = launchNumber(kernel, 1)};
  m.retiling = (Retiling){
      guest, &m.signature, {arena}, .mayLoop = request->kind == AtEachLoad};
  m.anchor = analyzeCall(m.graph, kernel, anchor->formals, anchor->arguments);
  Ops added = {0};
  merged.site = buildMerged(&m, &added);
  merged.guard = m.guard;
  merged.obstacle = m.retiling.obstacle;
  if (merged.site)
    merged.pays = payoffCondition(request, merged.site, added, guest->work);
  else
    mlirOperationDestroy(kernel);
  return merged;
}
