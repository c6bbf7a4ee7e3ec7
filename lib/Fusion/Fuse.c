// Fuse.c: merge the calls of a graph that pass values through memory.
//
//   Before                          After
//   call gemm(x, w, $t0)            if out.address != x.address and ...
//   call add($t0, bias, out)          call gemm_add(x, w, bias, out)
//                                   else ... the calls from before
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

#include "Merge.h"
#include "Signature.h"

#include "tilec/IR/Context.h"
#include "tilec/Transforms/Passes.h"

enum { FuseNever, FuseWherePaying, FuseAlways };
// How far back a consumer looks, and how long a merged kernel's name may grow.
enum { Reach = 32, LongestName = 60 };
enum { MaxSiblings = 4 };

typedef struct {
  Roots reads, writes; // Each root once.
} Effects;

// `step` runs if `condition` holds, and else `fallback` does.
typedef struct {
  GraphStep step;
  Stage *stage; // Null unless the step is a call that could be merged.
  const char *condition;
  GraphSteps fallback;
  // Which of the module's calls it was made from, and under what guards. This
  // tells it from other merges, whose names depend on the order of trying.
  const char *recipe;
  Effects effects; // Of the step and of the fallback.
} Node;
typedef VEC(Node) Nodes;

typedef struct {
  Pass *pass;
  Arena *arena;
  Graphs graphs;
  const Graph *graph; // The one at hand.
  bool ignoresCost;
  Map callees;     // By name.
  Map lastNumbers; // By the stem of merged kernels' names.
  int callCount;
} Fusion;

//===--- What steps read and write ----------------------------------------===//

typedef struct {
  MlirOperation kernel;
  Formals formals;
  bool reachesAnything;
} Callee;

static const void *keyOf(const Fusion *f, const char *name) {
  return stringAttr(f->pass->context, name).ptr;
}

static void addCallee(Fusion *f, MlirOperation kernel) {
  MlirAttribute interface = getAttr(kernel, AttrKernel);
  Callee *callee = ARENA_NEW(f->arena, Callee);
  *callee = (Callee){kernel, {0}, reachesAnything(f->arena, kernel)};
  if (readFormals(f->arena, interface, &callee->formals))
    mapSet(&f->callees, keyOf(f, interfaceName(interface)), callee);
}

static const Callee *calleeNamed(const Fusion *f, const char *name) {
  return mapGet(&f->callees, keyOf(f, name));
}

static void addEffect(const Fusion *f, Effects *all, const char *root,
                      bool isRead, bool isWritten) {
  if (root && isRead && !hasRoot(all->reads, root))
    VEC_PUSH(f->arena, all->reads, root);
  if (root && isWritten && !hasRoot(all->writes, root))
    VEC_PUSH(f->arena, all->writes, root);
}

static void addEffects(const Fusion *f, GraphSteps steps, Effects *all) {
  FOR_EACH (step, steps) {
    addEffects(f, step->then, all);
    addEffects(f, step->otherwise, all);
    if (step->kind != StepCall)
      continue;
    const Callee *callee = calleeNamed(f, step->callee);
    for (intptr_t i = 0; i < step->arguments.count; i++)
      addEffect(f, all, step->arguments.at[i].window.root,
                callee->formals.at[i].isRead, callee->formals.at[i].isWritten);
    if (!callee->reachesAnything)
      continue;
    FOR_EACH (formal, f->graph->formals)
      if (formal->kind != PassedScalar)
        addEffect(f, all, formal->name, true, true);
    FOR_EACH (temporary, f->graph->temporaries)
      addEffect(f, all, temporary->name, true, true);
  }
}

static void joinEffects(const Fusion *f, Effects *all, Effects more) {
  FOR_EACH (root, more.reads)
    addEffect(f, all, *root, true, false);
  FOR_EACH (root, more.writes)
    addEffect(f, all, *root, false, true);
}

static bool overlap(const Graph *graph, Roots a, Roots b) {
  FOR_EACH (x, a)
    FOR_EACH (y, b)
      if (graph ? rootsMayMeet(graph, *x, *y) : sameFormula(*x, *y))
        return true;
  return false;
}

// Whether the node could change places with each from `first` up to `end`.
static bool canPass(const Fusion *f, const Node *node, const Node *first,
                    const Node *end) {
  Effects own = node->effects;
  for (; first < end; first++) {
    Effects other = first->effects;
    if (overlap(f->graph, own.writes, other.reads) ||
        overlap(f->graph, own.writes, other.writes) ||
        overlap(f->graph, own.reads, other.writes))
      return false;
  }
  return true;
}

// What is read after `producer`, other than by `consumer`.
static Roots readAfter(const Fusion *f, Nodes nodes, const Node *producer,
                       const Node *consumer, Roots outside) {
  Effects effects = {0};
  joinEffects(f, &effects, (Effects){outside});
  FOR_EACH (node, nodes)
    if (node > producer && node != consumer)
      joinEffects(f, &effects, (Effects){node->effects.reads});
  return effects.reads;
}

static bool feeds(const Node *producer, const Node *consumer) {
  return overlap(NULL, producer->effects.writes, consumer->effects.reads);
}

//===--- Nodes ------------------------------------------------------------===//

static Node makeNode(Fusion *f, GraphStep *step) {
  Node node = {*step, .condition = "1"};
  addEffects(f, (GraphSteps){step, 1}, &node.effects);
  if (step->kind != StepCall)
    return node;
  const Callee *callee = calleeNamed(f, step->callee);
  node.recipe = arenaFormat(f->arena, "%d", ++f->callCount);
  if (!callee->reachesAnything)
    node.stage = analyzeStage(f->arena, callee->kernel, callee->formals,
                              step->arguments);
  return node;
}

static void addNode(const Fusion *f, GraphSteps *steps, const Node *node) {
  GraphStep branch = {StepIf, node->condition, .otherwise = node->fallback};
  VEC_PUSH(f->arena, branch.then, node->step);
  VEC_PUSH(f->arena, *steps,
           sameFormula(node->condition, "1") ? node->step : branch);
}

// The calls that the node was made from.
static void addOriginals(const Fusion *f, GraphSteps *steps, const Node *node) {
  if (!node->fallback.count)
    VEC_PUSH(f->arena, *steps, node->step);
  FOR_EACH (step, node->fallback)
    VEC_PUSH(f->arena, *steps, *step);
}

// A kernel's name, without the number that makes a private one unique.
static const char *stemOf(const Fusion *f, const Stage *stage) {
  const char *name = interfaceName(getAttr(stage->kernel, AttrKernel)),
             *last = strrchr(name, '_');
  return arenaString(f->arena, name,
                     last && isPrivate(stage->kernel) ? (size_t)(last - name)
                                                      : strlen(name));
}

static bool isTaken(const Fusion *f, const char *name) {
  FOR_EACH (graph, f->graphs)
    if (!strcmp(interfaceName(graph->interface), name))
      return true;
  return calleeNamed(f, name);
}

// Makes the node's step a call of its stage's kernel.
static void nameMerged(Fusion *f, const char *first, const char *second,
                       Node *node) {
  const char *stem = arenaFormat(f->arena, "%.*s_%.*s", LongestName, first,
                                 LongestName, second),
             *name;
  intptr_t number = (intptr_t)mapGet(&f->lastNumbers, keyOf(f, stem));
  do
    name = arenaFormat(f->arena, "%s_%td", stem, ++number);
  while (isTaken(f, name));
  mapSet(&f->lastNumbers, keyOf(f, stem), (void *)number);
  MlirOperation kernel = node->stage->kernel;
  renameKernel(f->arena, kernel, name);
  setUnitAttr(kernel, AttrPrivate);
  setStringAttr(kernel, AttrFused, node->recipe);
  removeAttr(kernel, AttrPlain);
  removeAttr(kernel, AttrRemarks);
  addCallee(f, kernel);
  node->step = (GraphStep){StepCall, .callee = name,
                           .arguments = node->stage->arguments};
}

// The result has no stage if they cannot be merged, or should never be.
static Node tryMerge(Fusion *f, const Node *producer, const Node *consumer,
                     Roots needed, MergeKind kind) {
  static const char *const forms[] = {[AfterStores] = "fusion into %s",
                                      [AtLoads] = "fusion of %s",
                                      [AtEachLoad] = "recomputing of %s"};
  MergeRequest request = {f->graph, producer->stage, consumer->stage, needed,
                          kind};
  Merged merged = merge(&request);
  if (merged.stage) {
    Node node = {
        .stage = merged.stage,
        conjoin(f->arena,
                conjoin(f->arena, producer->condition, consumer->condition),
                conjoin(f->arena, merged.guard,
                        f->ignoresCost ? "1" : merged.pays)),
        .recipe = arenaFormat(f->arena, "(%s %s if %s)", producer->recipe,
                              consumer->recipe, merged.guard)};
    nameMerged(f, stemOf(f, producer->stage), stemOf(f, consumer->stage),
               &node);
    joinEffects(f, &node.effects, producer->effects);
    joinEffects(f, &node.effects, consumer->effects);
    if (node.condition && !sameFormula(node.condition, "0"))
      return node;
    merged.obstacle = "it would not pay";
  }
  refuse(consumer->stage->kernel,
         arenaFormat(f->arena, forms[kind], stemOf(f, producer->stage)), "%s",
         merged.obstacle);
  return (Node){0};
}

//===--- The kinds of merging ---------------------------------------------===//

static bool mergePair(Fusion *f, Nodes *nodes, Node *producer, Node *consumer,
                      Roots outside) {
  if (!producer->stage || !feeds(producer, consumer))
    return false;
  bool sinks = canPass(f, producer, producer + 1, consumer);
  if (!sinks && !canPass(f, consumer, producer + 1, consumer))
    return false;
  Roots needed = readAfter(f, *nodes, producer, consumer, outside);
  Node merged = tryMerge(f, producer, consumer, needed, AfterStores);
  if (!merged.stage)
    merged = tryMerge(f, producer, consumer, needed, AtLoads);
  if (!merged.stage)
    return false;
  addOriginals(f, &merged.fallback, producer);
  addOriginals(f, &merged.fallback, consumer);
  *(sinks ? consumer : producer) = merged;
  Node *gone = sinks ? producer : consumer;
  memmove(gone, gone + 1, (nodes->at + --nodes->count - gone) * sizeof *gone);
  return true;
}

static void mergeNeighbours(Fusion *f, Nodes *nodes, Roots outside) {
  for (intptr_t j = 1; j < nodes->count; j++)
    for (intptr_t i = j - 1; nodes->at[j].stage && i >= 0 && i >= j - Reach;
         i--)
      if (mergePair(f, nodes, &nodes->at[i], &nodes->at[j], outside)) {
        j = i - 1;
        break;
      }
}

// The condition that no root of one list is any of the other's.
static const char *areApart(const Fusion *f, Roots a, Roots b) {
  const char *condition = "1";
  FOR_EACH (x, a)
    FOR_EACH (y, b)
      condition = conjoin(f->arena, condition,
                          apartCondition(f->arena, f->graph, *x, *y));
  return condition;
}

static const char *areIndependent(const Fusion *f, Effects a, Effects b) {
  return conjoin(f->arena, areApart(f, a.writes, b.writes),
                 conjoin(f->arena, areApart(f, a.writes, b.reads),
                         areApart(f, a.reads, b.writes)));
}

// Merges `first` with the calls of the same kernel that follow it.
static void joinSiblings(Fusion *f, Nodes *nodes, Node *first) {
  Stages stages = {0};
  Node merged = {.condition = "1", .recipe = ""};
  for (Node *node = first;
       node < nodes->at + nodes->count && node->stage &&
       stages.count < MaxSiblings && areSiblings(first->stage, node->stage);
       node++) {
    const char *condition =
        conjoin(f->arena, merged.condition, node->condition);
    for (const Node *other = first; other < node; other++)
      condition = conjoin(f->arena, condition,
                          areIndependent(f, other->effects, node->effects));
    if (!condition || sameFormula(condition, "0"))
      break;
    merged.condition = condition;
    merged.recipe =
        arenaFormat(f->arena, "%s[%s]", merged.recipe, node->recipe);
    joinEffects(f, &merged.effects, node->effects);
    VEC_PUSH(f->arena, stages, node->stage);
    addNode(f, &merged.fallback, node);
  }
  if (stages.count < 2 || !(merged.stage = mergeSiblings(stages)))
    return;
  nameMerged(f, stemOf(f, first->stage),
             arenaFormat(f->arena, "x%d", (int)stages.count), &merged);
  if (!f->ignoresCost)
    merged.condition = conjoin(f->arena, merged.condition,
                               siblingsPayoff(f->graph, merged.stage));
  if (!merged.condition || sameFormula(merged.condition, "0"))
    return;
  *first = merged;
  nodes->count -= stages.count - 1;
  memmove(first + 1, first + stages.count,
          (nodes->at + nodes->count - first - 1) * sizeof *first);
}

// Either every reader computes the producer's values for itself, or none does.
static void recompute(Fusion *f, Nodes nodes, Node *producer, Roots outside) {
  Effects effects = producer->effects;
  Node *merged = ARENA_ARRAY(f->arena, Node, nodes.count);
  const char *condition = "1", *isIntact = "1";
  bool hasReader = false;
  for (Node *node = producer + 1; node < nodes.at + nodes.count; node++) {
    if (feeds(producer, node)) {
      Roots later = readAfter(f, nodes, node, NULL, outside), needed = {0};
      FOR_EACH (root, later)
        if (!hasRoot(effects.writes, *root) || hasRoot(outside, *root))
          VEC_PUSH(f->arena, needed, *root);
      Node *own = &merged[node - nodes.at];
      if (node->stage && !sameFormula(isIntact, "0"))
        *own = tryMerge(f, producer, node, needed, AtEachLoad);
      if (!own->stage)
        return;
      condition = conjoin(f->arena, conjoin(f->arena, condition, isIntact),
                          own->condition);
      hasReader = true;
    }
    Roots writes = node->effects.writes;
    isIntact = conjoin(f->arena, isIntact,
                       conjoin(f->arena, areApart(f, writes, effects.reads),
                               areApart(f, writes, effects.writes)));
  }
  if (!hasReader || !condition)
    return;
  for (Node *node = producer; node < nodes.at + nodes.count; node++) {
    const Node *own = &merged[node - nodes.at];
    if (node > producer && !own->stage)
      continue;
    GraphStep branch = {StepIf, condition};
    if (own->stage)
      VEC_PUSH(f->arena, branch.then, own->step);
    addNode(f, &branch.otherwise, node);
    *node = makeNode(f, &branch);
  }
}

// `outside` is what the steps after these read.
static GraphSteps fuseSteps(Fusion *f, GraphSteps steps, Roots outside) {
  // Checks go first, where no merge can leave them behind a call.
  GraphSteps result = {0};
  Nodes nodes = {0};
  FOR_EACH (step, steps)
    if (step->kind == StepRequire)
      VEC_PUSH(f->arena, result, *step);
    else
      VEC_PUSH(f->arena, nodes, makeNode(f, step));
  FOR_EACH (node, nodes) {
    if (node->step.kind != StepIf)
      continue;
    Roots later = readAfter(f, nodes, node, NULL, outside);
    node->step.then = fuseSteps(f, node->step.then, later);
    node->step.otherwise = fuseSteps(f, node->step.otherwise, later);
  }
  mergeNeighbours(f, &nodes, outside);
  FOR_EACH (node, nodes)
    joinSiblings(f, &nodes, node);
  FOR_EACH (node, nodes)
    if (node->stage)
      recompute(f, nodes, node, outside);
  FOR_EACH (node, nodes) {
    bool isSettled =
        node->step.kind == StepIf && sameFormula(node->step.condition, "1");
    if (!isSettled)
      addNode(f, &result, node);
    else
      FOR_EACH (step, node->step.then)
        VEC_PUSH(f->arena, result, *step);
  }
  return result;
}

//===--- The module -------------------------------------------------------===//

static bool isTwin(Arena *arena, MlirOperation a, MlirOperation b) {
  if (!getStringAttr(a, AttrFused) || !getStringAttr(b, AttrFused) ||
      getAttr(a, AttrForm).ptr != getAttr(b, AttrForm).ptr)
    return false;
  const char *name = interfaceName(getAttr(b, AttrKernel));
  MlirOperation copy = mlirOperationClone(a), other = mlirOperationClone(b);
  Text texts[2] = {0};
  renameKernel(arena, copy, name);
  setAttr(copy, AttrFused, getAttr(other, AttrFused));
  mlirOperationPrint(copy, appendToText, &texts[0]);
  mlirOperationPrint(other, appendToText, &texts[1]);
  mlirOperationDestroy(copy);
  mlirOperationDestroy(other);
  const char *first = textToArena(&texts[0], arena);
  return !strcmp(first, textToArena(&texts[1], arena));
}

// The kernel that makes the call: one of `called` if that is the same.
static MlirOperation settleCall(const Fusion *f, const char *name,
                                Ops *called) {
  MlirOperation kernel = calleeNamed(f, name)->kernel;
  const char *plain = getStringAttr(kernel, AttrPlain);
  if (plain && calleeNamed(f, plain))
    kernel = calleeNamed(f, plain)->kernel;
  FOR_EACH (other, *called) {
    if (sameOp(kernel, *other))
      return kernel;
    if (!isTwin(f->arena, kernel, *other))
      continue;
    setStringAttr(*other, AttrFused,
                  arenaFormat(f->arena, "%s, %s",
                              getStringAttr(*other, AttrFused),
                              getStringAttr(kernel, AttrFused)));
    return *other;
  }
  VEC_PUSH(f->arena, *called, kernel);
  return kernel;
}

static void settleCalls(const Fusion *f, GraphSteps steps, Ops *called) {
  FOR_EACH (step, steps) {
    settleCalls(f, step->then, called);
    settleCalls(f, step->otherwise, called);
    if (step->kind == StepCall)
      step->callee = interfaceName(
          getAttr(settleCall(f, step->callee, called), AttrKernel));
  }
}

static bool checkCalls(const Fusion *f, GraphSteps steps) {
  FOR_EACH (step, steps) {
    if (!checkCalls(f, step->then) || !checkCalls(f, step->otherwise))
      return false;
    if (step->kind != StepCall)
      continue;
    const Callee *callee = calleeNamed(f, step->callee);
    if (!callee)
      return opError(f->pass->module, "a graph calls '%s', which is no kernel",
                     step->callee);
    if (callee->formals.count != step->arguments.count)
      return opError(
          f->pass->module, "'%s' takes %td arguments, but a graph gives it %td",
          step->callee, callee->formals.count, step->arguments.count);
  }
  return true;
}

static void eraseUncalled(MlirOperation module, Ops called) {
  FOR_EACH_OP (kernel, blockOf(module, 0)) {
    bool isCalled = !isPrivate(kernel);
    FOR_EACH (other, called)
      isCalled |= sameOp(*other, kernel);
    if (!isCalled)
      mlirOperationDestroy(kernel);
    else if (hasAttr(kernel, AttrFused))
      setUnitAttr(module, AttrHasFused);
  }
}

bool fuseGraphs(Pass *pass, MlirOperation module) {
  Graphs graphs;
  if (!readGraphs(pass->arena, module, &graphs))
    return false;
  if (!graphs.count)
    return true;
  const char *last = getStringAttr(module, AttrLastPass);
  if (last && strcmp(last, "tile-fuse") != 0)
    return opError(module, "run --tile-fuse before the other passes");
  int64_t mode = attrInt(dictionaryEntry(getAttr(module, AttrSwitches), "fuse"),
                         FuseWherePaying);
  Fusion f = {pass,          pass->arena,
              graphs,        .ignoresCost = mode == FuseAlways,
              {pass->arena}, {pass->arena}};
  FOR_EACH_OP (kernel, blockOf(module, 0)) {
    if (opKind(kernel) != OpFunc)
      continue;
    addCallee(&f, kernel);
    if (!isPrivate(kernel) || mode == FuseNever)
      continue;
    findBlocks(pass->arena, kernel);
    if (!runNestedPipeline(pass->handle, kernel,
                           "cse,loop-invariant-code-motion"))
      return false;
  }
  FOR_EACH (graph, graphs)
    if (!checkCalls(&f, graph->steps))
      return false;
  Ops called = {0};
  removeAttr(module, AttrGraphs);
  FOR_EACH (graph, graphs) {
    f.graph = graph;
    if (mode != FuseNever)
      graph->steps = fuseSteps(&f, graph->steps, (Roots){0});
    settleCalls(&f, graph->steps, &called);
    appendGraph(pass->arena, module, graph);
  }
  eraseUncalled(module, called);
  return true;
}
