// Fuse.c: merge the calls of a graph that pass values through memory.
//
//   Before                           After
//   tile.call gemm(%x, %w, %t)       tile.if "x.address != y.address" {
//   tile.call add(%t, %bias, %y)       tile.call gemm_add(%x, %w, %bias, %y)
//                                    } else { the calls from before }
//
// A kernel that can be lifted from its tiles (Lift.h) is computed inside its
// neighbour: after the producer's stores, or at the consumer's loads. Values
// are still rounded to the type of the view between them. A temporary that no
// other call reads is never written.
//
// Where the merged call is right only if two of the graph's parameters differ,
// or pays only for some sizes (Payoff.c), the launch chooses. Merges that
// compute nothing twice come first. Then independent calls of one kernel are
// joined (Siblings.c). Last, a producer may go into all of its readers, however
// often they load each element.
//
// The proofs take two views that overlap to be identical. A launch whose views
// overlap in part makes the calls as they were written. Merged kernels that
// come out the same, as a model's layers do, are one kernel.

#include "Merge.h"
#include "Sharing.h"
#include "Signature.h"

#include "tilec/Dialect/InPlace.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

#include <string.h>

enum { FuseNever, FuseWherePaying, FuseAlways };
// How far back a consumer looks, and how long a merged kernel's name may grow.
enum { Reach = 32, LongestName = 60 };
enum { MaxSiblings = 4 };

typedef struct Node Node;
typedef VEC(Node *) Nodes;

// One step of a block of the graph: it makes `call` if `condition` holds, and
// else `fallback`. Or it is an op with regions, which moves only as a whole.
struct Node {
  MlirOperation op; // That op, or the call that the node began as.
  KernelCall call;  // With no callee, nothing is called.
  CallSite *site;   // Null unless the call could be merged.
  Formula condition;
  Nodes fallback;
  // Which of the module's calls it was made from, and under what guards. This
  // tells it from other merges, whose names depend on the order of trying.
  MlirAttribute origin;
  Effects effects; // Of the call and of the fallback.
  Roots readLater; // By the nodes after it, and after its block.
};

typedef struct {
  MlirOperation kernel; // Null for a graph, which only takes up its name.
  Formals formals;
  bool reachesAnything;
} Callee;

typedef struct {
  Pass *pass;
  Arena *arena;
  bool ignoresCost;
  Map callees;     // By interned name.
  Map lastNumbers; // By the interned stem of merged kernels' names.
  int callCount;
  Graph graph; // The one at hand.
  bool hasChanged;
} Fusion;

//===--- What steps read and write ----------------------------------------===//

static void addCallee(Fusion *f, MlirOperation op) {
  Callee *callee = ARENA_NEW(f->arena, Callee);
  if (opKind(op) == OpFunc)
    *callee = (Callee){op, normalFormals(f->arena, op),
                       reachesAnything(f->arena, op)};
  mapSet(&f->callees, interfaceName(op), callee);
}

static Effects effectsOf(const Fusion *f, const KernelCall *call) {
  if (!call->callee)
    return (Effects){0};
  const Callee *callee = mapGet(&f->callees, call->callee);
  return callee->reachesAnything
             ? everyEffect(&f->graph)
             : effectsOfCall(f->arena, callee->formals, call->arguments);
}

// A node that is always taken leaves out its fallback.
static Effects remainingEffects(const Fusion *f, const Node *node) {
  Effects effects = effectsOf(f, &node->call);
  if (!formulaIs(node->condition, 1))
    FOR_EACH (other, node->fallback)
      effects = joinEffects(f->arena, effects, remainingEffects(f, *other));
  return effects;
}

// Updates the nodes from `first` to `last`, after which `later` is read.
static void noteLaterReads(const Fusion *f, Nodes nodes, intptr_t first,
                           intptr_t last, Roots later) {
  for (intptr_t i = last; i >= first; i--) {
    nodes.at[i]->readLater = later;
    later = joinRoots(f->arena, later, nodes.at[i]->effects.reads);
  }
}

// Whether the node could change places with each between `first` and `last`.
static bool canPass(const Fusion *f, const Node *node, Nodes nodes,
                    intptr_t first, intptr_t last) {
  for (intptr_t i = first + 1; i < last; i++)
    if (mayConflict(&f->graph, node->effects, nodes.at[i]->effects))
      return false;
  return true;
}

static bool feeds(const Node *producer, const Node *consumer) {
  return shareRoot(producer->effects.writes, consumer->effects.reads);
}

//===--- Nodes ------------------------------------------------------------===//

static Node *keep(const Fusion *f, Node node) {
  return memcpy(ARENA_NEW(f->arena, Node), &node, sizeof node);
}

static const Window *windowNamed(const CallSite *site, const char *name) {
  intptr_t i = 0;
  while (strcmp(site->formals.at[i].name, name) != 0)
    i++;
  return &site->arguments.at[i].window;
}

// The condition under which a node may be merged. A call whose views could make
// its programs race is left as it is, for its launch to judge.
static Formula mergeCondition(const Fusion *f, const Node *node) {
  const CallSite *site = node->site;
  Formula condition = node->condition;
  InPlaceRace race;
  for (intptr_t i = 0; (race = raceAt(site->kernel, i)).condition; i++) {
    const Window *written = windowNamed(site, race.written),
                 *read = windowNamed(site, race.read);
    if (!sameValue(written->root, read->root) || sameWindow(written, read))
      condition = both(condition, areApart(&f->graph, VALUES(written->root),
                                           VALUES(read->root)));
  }
  return condition;
}

static Node *readNode(Fusion *f, MlirOperation op) {
  Node node = {op, .condition = launchNumber(op, 1)};
  if (opKind(op) != OpCall) {
    Ops calls = nestedOpsOfKind(f->arena, op, OpCall);
    FOR_EACH (nested, calls) {
      KernelCall call = callOf(&f->graph, *nested);
      node.effects = joinEffects(f->arena, node.effects, effectsOf(f, &call));
    }
    return keep(f, node);
  }
  node.call = callOf(&f->graph, op);
  node.effects = effectsOf(f, &node.call);
  node.origin = intAttr(f->pass->context, ++f->callCount);
  const Callee *callee = mapGet(&f->callees, node.call.callee);
  if (!callee->reachesAnything)
    node.site = analyzeCall(&f->graph, callee->kernel, callee->formals,
                            node.call.arguments);
  return keep(f, node);
}

static void buildNode(const Fusion *f, MlirBlock block, const Node *node) {
  if (opKind(node->op) != OpCall) {
    moveToEnd(node->op, block);
    return;
  }
  Builder b = builderAtEnd(block, mlirOperationGetLocation(node->op));
  if (!formulaIs(node->condition, 1)) {
    MlirOperation branch = buildGraphIf(&b, node->condition);
    FOR_EACH (other, node->fallback)
      buildNode(f, elseBlock(branch), *other);
    b.block = blockOf(branch, 0);
  }
  if (node->call.callee)
    buildGraphCall(&b, &f->graph, &node->call);
}

// Adds the calls that the node was made from.
static void addOriginals(const Fusion *f, Nodes *all, Node *node) {
  if (!node->fallback.count)
    VEC_PUSH(f->arena, *all, node);
  FOR_EACH (original, node->fallback)
    VEC_PUSH(f->arena, *all, *original);
}

static void removeNodes(Nodes *nodes, intptr_t first, intptr_t count) {
  nodes->count -= count;
  memmove(nodes->at + first, nodes->at + first + count,
          (nodes->count - first) * sizeof(Node *));
}

static bool canHold(Formula condition) {
  return fitsLaunch(condition) && !formulaIs(condition, 0);
}

// A kernel's name, without the number that makes a private one unique.
static const char *stemOf(const Fusion *f, const CallSite *site) {
  const char *name = interfaceName(site->kernel), *last = strrchr(name, '_');
  return arenaString(f->arena, name,
                     last && isPrivate(site->kernel) ? (size_t)(last - name)
                                                     : strlen(name));
}

static const char *intern(const Fusion *f, const char *text) {
  return attrString(stringAttr(f->pass->context, text));
}

// Makes the node a call of its site's kernel.
static void nameMerged(Fusion *f, const char *first, const char *second,
                       Node *node) {
  const char *stem = intern(f, arenaFormat(f->arena, "%.*s_%.*s", LongestName,
                                           first, LongestName, second));
  MlirOperation kernel = node->site->kernel;
  Interface interface = interfaceOf(f->arena, kernel);
  intptr_t number = (intptr_t)mapGet(&f->lastNumbers, stem);
  do
    interface.name = intern(f, arenaFormat(f->arena, "%s_%td", stem, ++number));
  while (mapGet(&f->callees, interface.name));
  mapSet(&f->lastNumbers, stem, (void *)number);
  setStringAttr(kernel, "sym_name", interface.name);
  setInterface(f->arena, kernel, &interface);
  setUnitAttr(kernel, AttrPrivate);
  setAttr(kernel, AttrFusedFrom,
          mlirArrayAttrGet(f->pass->context, 1, &node->origin));
  removeAttr(kernel, AttrPlain);
  removeAttr(kernel, AttrRaces);
  removeAttr(kernel, AttrRemarks);
  addCallee(f, kernel);
  node->call = (KernelCall){interface.name, node->site->arguments};
}

// Null if they cannot be merged, or should never be. The result has no
// fallback yet.
static Node *tryMerge(Fusion *f, const Node *producer, const Node *consumer,
                      Roots needed, MergeKind kind) {
  static const char *const forms[] = {[AfterStores] = "fusion into %s",
                                      [AtLoads] = "fusion of %s",
                                      [AtEachLoad] = "recomputing of %s"};
  Merged merged =
      merge(&(MergeRequest){producer->site, consumer->site, needed, kind});
  if (merged.site) {
    MlirAttribute parts[] = {producer->origin, consumer->origin,
                             formulaAttr(merged.guard)};
    Node node = {
        consumer->op, .site = merged.site,
        .condition =
            both(both(mergeCondition(f, producer), mergeCondition(f, consumer)),
                 merged.guard),
        .origin = mlirArrayAttrGet(f->pass->context, COUNT_OF(parts), parts),
        .effects = joinEffects(f->arena, producer->effects, consumer->effects)};
    if (!f->ignoresCost)
      node.condition = both(node.condition, merged.pays);
    nameMerged(f, stemOf(f, producer->site), stemOf(f, consumer->site), &node);
    if (canHold(node.condition))
      return keep(f, node);
    merged.obstacle = "it would not pay";
  }
  refuse(consumer->site->kernel,
         arenaFormat(f->arena, forms[kind], stemOf(f, producer->site)), "%s",
         merged.obstacle);
  return NULL;
}

//===--- The kinds of merging ---------------------------------------------===//

static bool mergePair(Fusion *f, Nodes *nodes, intptr_t first, intptr_t last) {
  Node *producer = nodes->at[first], *consumer = nodes->at[last];
  if (!producer->site || !feeds(producer, consumer))
    return false;
  bool sinks = canPass(f, producer, *nodes, first, last);
  if (!sinks && !canPass(f, consumer, *nodes, first, last))
    return false;
  Roots needed = consumer->readLater;
  for (intptr_t i = first + 1; i < last; i++)
    needed = joinRoots(f->arena, needed, nodes->at[i]->effects.reads);
  Node *merged = tryMerge(f, producer, consumer, needed, AfterStores);
  if (!merged && !(merged = tryMerge(f, producer, consumer, needed, AtLoads)))
    return false;
  addOriginals(f, &merged->fallback, producer);
  addOriginals(f, &merged->fallback, consumer);
  nodes->at[sinks ? last : first] = merged;
  removeNodes(nodes, sinks ? first : last, 1);
  noteLaterReads(f, *nodes, first, last - 1, consumer->readLater);
  return f->hasChanged = true;
}

static void mergeNeighbours(Fusion *f, Nodes *nodes) {
  for (intptr_t j = 1; j < nodes->count; j++)
    for (intptr_t i = j - 1; nodes->at[j]->site && i >= 0 && i >= j - Reach;
         i--)
      if (mergePair(f, nodes, i, j)) {
        // What was merged may go on to merge with an earlier call.
        j = maxInt(i - 1, 0);
        break;
      }
}

// Merges a node with the calls of the same kernel that follow it.
static void joinSiblings(Fusion *f, Nodes *nodes, intptr_t first) {
  const Node *leader = nodes->at[first];
  Node merged = {leader->op, .condition = launchNumber(leader->op, 1)};
  CallSites sites = {0};
  MlirAttribute origins[MaxSiblings];
  for (intptr_t i = first; i < nodes->count && sites.count < MaxSiblings; i++) {
    Node *node = nodes->at[i];
    if (!node->site || !areSiblings(leader->site, node->site))
      break;
    Formula condition = both(merged.condition, mergeCondition(f, node));
    FOR_EACH (other, merged.fallback)
      condition = both(condition, areIndependent(&f->graph, (*other)->effects,
                                                 node->effects));
    if (!canHold(condition))
      break;
    merged.condition = condition;
    merged.effects = joinEffects(f->arena, merged.effects, node->effects);
    merged.readLater = node->readLater;
    origins[sites.count] = node->origin;
    VEC_PUSH(f->arena, sites, node->site);
    VEC_PUSH(f->arena, merged.fallback, node);
  }
  if (sites.count < 2 || !(merged.site = mergeSiblings(sites)))
    return;
  merged.origin = mlirArrayAttrGet(f->pass->context, sites.count, origins);
  nameMerged(f, stemOf(f, leader->site),
             arenaFormat(f->arena, "x%td", sites.count), &merged);
  if (!f->ignoresCost)
    merged.condition =
        both(merged.condition, siblingsPayoff(merged.site, sites));
  if (!canHold(merged.condition))
    return;
  nodes->at[first] = keep(f, merged);
  removeNodes(nodes, first + 1, sites.count - 1);
  f->hasChanged = true;
}

// What is still needed once every reader in the block recomputes the producer's
// values, in place of reading its temporaries.
static Roots neededDespite(const Fusion *f, const Node *producer,
                           const Node *reader, Roots outside) {
  Roots needed = {0};
  FOR_EACH (root, reader->readLater)
    if (!hasRoot(producer->effects.writes, *root) || hasRoot(outside, *root))
      VEC_PUSH(f->arena, needed, *root);
  return needed;
}

// Puts `call` in the node's place, with the node as its fallback.
static Node *withAlternative(const Fusion *f, Node *node, KernelCall call,
                             Formula condition) {
  Node choice = {node->op, call, .condition = condition,
                 .effects = joinEffects(f->arena, effectsOf(f, &call),
                                        remainingEffects(f, node))};
  VEC_PUSH(f->arena, choice.fallback, node);
  return keep(f, choice);
}

// Either every reader computes the producer's values for itself, or none does.
static void recompute(Fusion *f, Nodes nodes, intptr_t first, Roots outside) {
  Node *producer = nodes.at[first];
  Effects effects = producer->effects;
  Roots touched = joinRoots(f->arena, effects.reads, effects.writes);
  Formula condition = launchNumber(producer->op, 1), isIntact = condition;
  VEC(struct Reader {
    intptr_t place;
    KernelCall call;
  }) readers = {0};
  for (intptr_t i = first + 1;
       i < nodes.count && shareRoot(effects.writes, nodes.at[i - 1]->readLater);
       i++) {
    const Node *node = nodes.at[i];
    if (feeds(producer, node)) {
      const Node *merged =
          node->site && canHold(isIntact)
              ? tryMerge(f, producer, node,
                         neededDespite(f, producer, node, outside), AtEachLoad)
              : NULL;
      if (!merged)
        return;
      condition = both(both(condition, isIntact), merged->condition);
      VEC_PUSH(f->arena, readers, {i, merged->call});
    } else if (!canHold(isIntact)) {
      return;
    }
    isIntact =
        both(isIntact, areApart(&f->graph, node->effects.writes, touched));
  }
  if (!readers.count || !canHold(condition))
    return;
  intptr_t last = readers.at[readers.count - 1].place;
  Roots later = nodes.at[last]->readLater;
  nodes.at[first] = withAlternative(f, producer, (KernelCall){0}, condition);
  FOR_EACH (reader, readers)
    nodes.at[reader->place] =
        withAlternative(f, nodes.at[reader->place], reader->call, condition);
  noteLaterReads(f, nodes, first, last, later);
  f->hasChanged = true;
}

//===--- Blocks and graphs ------------------------------------------------===//

// Whether the call writes every element of the temporary, and reads none.
static bool overwrites(const Node *node, MlirValue root) {
  if (!node->site || hasRoot(node->effects.reads, root))
    return false;
  Formula count = normalForm(getFormulaAttr(definingOp(root), "count"));
  FOR_EACH (touch, node->site->touches) {
    const Window *window = windowOf(node->site, touch);
    if (sameValue(window->root, root) &&
        sameFormula(windowElements(window), count) &&
        isPartition(node->site, touch))
      return true;
  }
  return false;
}

// The temporaries that an iteration may read as the one before it left them.
static Roots carriedBy(const Fusion *f, MlirOperation loop, Nodes body) {
  Roots carried = {0}, fresh = {0};
  FOR_EACH (node, body) {
    FOR_EACH (root, (*node)->effects.reads)
      if (isTemporary(*root) && !hasRoot(fresh, *root) &&
          !sameOp(parentOf(definingOp(*root)), loop))
        carried = joinRoots(f->arena, carried, VALUES(*root));
    FOR_EACH (root, (*node)->effects.writes)
      if (isTemporary(*root) && overwrites(*node, *root))
        fresh = joinRoots(f->arena, fresh, VALUES(*root));
  }
  return carried;
}

// `outside` is what is read after the block. The calls are built anew at its
// end, so that no merge can leave a check behind a call.
static void fuseBlock(Fusion *f, MlirBlock block, Roots outside) {
  Nodes nodes = {0};
  Ops calls = {0};
  FOR_EACH_OP (op, block) {
    if (opKind(op) == OpCall)
      VEC_PUSH(f->arena, calls, op);
    if (opKind(op) == OpCall || mlirOperationGetNumRegions(op))
      VEC_PUSH(f->arena, nodes, readNode(f, op));
  }
  MlirOperation owner = block.ptr ? mlirBlockGetParentOperation(block) : NO_OP;
  if (opKind(owner) == OpGraphFor)
    outside = joinRoots(f->arena, outside, carriedBy(f, owner, nodes));
  noteLaterReads(f, nodes, 0, nodes.count - 1, outside);
  FOR_EACH (node, nodes)
    for (int i = 0; i < mlirOperationGetNumRegions((*node)->op); i++)
      fuseBlock(f, blockOf((*node)->op, i), (*node)->readLater);
  mergeNeighbours(f, &nodes);
  for (intptr_t i = 0; i < nodes.count; i++)
    joinSiblings(f, &nodes, i);
  for (intptr_t i = 0; i < nodes.count; i++)
    if (nodes.at[i]->site)
      recompute(f, nodes, i, outside);
  FOR_EACH (node, nodes)
    buildNode(f, block, *node);
  FOR_EACH (call, calls)
    mlirOperationDestroy(*call);
}

// Whether it moves into a branch with the calls. Checks serve both arms.
static bool isOfCalls(MlirOperation op) {
  return opKind(op) != OpTemporary && opKind(op) != OpRequire;
}

static void fuseGraph(Fusion *f, MlirOperation graph) {
  f->graph = graphOf(f->arena, graph);
  f->hasChanged = false;
  MlirBlock body = blockOf(graph, 0);
  MlirLocation location = mlirOperationGetLocation(graph);
  Builder b = builderAtStart(body, location);
  MlirOperation branch =
      buildGraphIf(&b, leafFormula(b.context, FormulaOverlaps, NULL, 0));
  b = builderAtEnd(blockOf(branch, 0), location);
  Map copies = {f->arena};
  FOR_EACH_OP (op, body)
    if (isOfCalls(op) && !sameOp(op, branch))
      buildClone(&b, op, &copies);
  mlirOperationRemoveFromParent(branch);
  fuseBlock(f, body, (Roots){0});
  if (f->hasChanged && mayOverlapInPart(&f->graph)) {
    FOR_EACH_OP (op, body)
      if (isOfCalls(op))
        moveToEnd(op, elseBlock(branch));
    mlirBlockAppendOwnedOperation(body, branch);
  } else {
    mlirOperationDestroy(branch);
  }
  pruneGraph(f->arena, graph);
  // It goes after the kernels that it calls.
  moveToEnd(graph, mlirOperationGetBlock(graph));
}

bool fuseGraphs(Pass *pass, MlirOperation module) {
  Ops graphs = {0};
  FOR_EACH_OP (op, blockOf(module, 0))
    if (opKind(op) == OpGraph)
      VEC_PUSH(pass->arena, graphs, op);
  if (!graphs.count)
    return true;
  const char *last = getStringAttr(module, AttrLastPass);
  if (last && strcmp(last, "tile-fuse") != 0)
    return opError(module, "run --tile-fuse before the other passes");
  int64_t mode = attrInt(dictionaryEntry(getAttr(module, AttrSwitches), "fuse"),
                         FuseWherePaying);
  Fusion f = {
      pass, pass->arena, mode == FuseAlways, {pass->arena}, {pass->arena}};
  FOR_EACH_OP (op, blockOf(module, 0)) {
    if (!interfaceName(op) || mode == FuseNever)
      continue;
    addCallee(&f, op);
    if (!isPrivate(op))
      continue;
    findBlocks(pass->arena, op);
    if (!runNestedPipeline(pass->handle, op, "cse,loop-invariant-code-motion"))
      return false;
  }
  FOR_EACH (graph, graphs)
    if (mode != FuseNever)
      fuseGraph(&f, *graph);
  shareKernels(pass->arena, module);
  return true;
}
