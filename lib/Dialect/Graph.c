#include "tilec/Dialect/Graph.h"

// A formula that is too long to have a normal form stays as it is.
static Formula simplest(Formula formula) {
  Formula normal = normalForm(formula);
  return normal ? normal : formula;
}

Formals normalFormals(Arena *arena, MlirOperation op) {
  Formals formals = interfaceOf(arena, op).formals;
  FOR_EACH (formal, formals)
    for (int axis = 0; axis < formal->rank; axis++)
      formal->size[axis] = simplest(formal->size[axis]);
  return formals;
}

Graph graphOf(Arena *arena, MlirOperation op) {
  Graph graph = {arena, op, normalFormals(arena, op)};
  Ops temporaries = nestedOpsOfKind(arena, op, OpTemporary);
  FOR_EACH (temporary, temporaries)
    VEC_PUSH(arena, graph.temporaries, resultOf(*temporary));
  return graph;
}

const Formal *formalOfRoot(const Graph *graph, MlirValue root) {
  return mlirValueIsABlockArgument(root)
             ? &graph->formals.at[mlirBlockArgumentGetArgNumber(root)]
             : NULL;
}

const char *rootName(const Graph *graph, MlirValue root) {
  if (!isTemporary(root))
    return formalOfRoot(graph, root)->name;
  intptr_t number = 0;
  while (!sameValue(graph->temporaries.at[number], root))
    number++;
  return arenaFormat(graph->arena, "$t%td", number);
}

//===--- Windows ----------------------------------------------------------===//

Window wholeWindow(MlirValue root, const Formal *formal) {
  MlirContext context = mlirValueGetContext(root);
  Window window = {root, numberFormula(context, 0), formal->rank};
  for (int axis = 0; axis < formal->rank; axis++) {
    window.size[axis] = formal->size[axis];
    window.stride[axis] =
        axis == formal->rank - 1
            ? numberFormula(context, 1)
            : leafFormula(context, FormulaStride, formal->name, axis);
  }
  return window;
}

void makeDense(Window *window) {
  Formula stride = numberFormula(window->size[0]->context, 1);
  for (int axis = window->rank - 1; axis >= 0; axis--) {
    window->stride[axis] = stride;
    stride = normalForm(times(stride, window->size[axis]));
  }
}

Formula windowElements(const Window *window) {
  Formula count = window->size[0];
  for (int axis = 1; axis < window->rank; axis++)
    count = times(count, window->size[axis]);
  return normalForm(count);
}

bool sameWindow(const Window *a, const Window *b) {
  bool isSame = a->rank == b->rank && sameValue(a->root, b->root) &&
                sameFormula(a->offset, b->offset);
  for (int axis = 0; isSame && axis < a->rank; axis++)
    isSame = sameFormula(a->size[axis], b->size[axis]) &&
             sameFormula(a->stride[axis], b->stride[axis]);
  return isSame;
}

static Window windowOfOp(MlirOperation op) {
  MlirAttribute sizes = getAttr(op, "sizes"), strides = getAttr(op, "strides");
  Window window = {operandOf(op, 0), simplest(getFormulaAttr(op, "start")),
                   (int)formulaCount(sizes)};
  for (int axis = 0; axis < window.rank; axis++) {
    window.size[axis] = simplest(formulaAt(sizes, axis));
    window.stride[axis] = simplest(formulaAt(strides, axis));
  }
  return window;
}

static MlirValue buildWindow(Builder *b, const Graph *graph,
                             const Window *window) {
  const Formal *formal = formalOfRoot(graph, window->root);
  Window whole = formal ? wholeWindow(window->root, formal) : (Window){0};
  if (sameWindow(window, &whole))
    return window->root;
  MlirValue view = buildValue(b, OpWindow,
                              viewOfSizes(window->rank, window->size,
                                          elementType(typeOf(window->root))),
                              VALUES(window->root));
  MlirOperation op = definingOp(view);
  setFormulaAttr(op, "start", window->offset);
  setFormulasAttr(op, "sizes", window->size, window->rank);
  setFormulasAttr(op, "strides", window->stride, window->rank);
  return view;
}

//===--- Calls ------------------------------------------------------------===//

bool sameArgument(const CallArgument *a, const CallArgument *b) {
  if (a->window.root.ptr)
    return sameWindow(&a->window, &b->window);
  return !b->window.root.ptr && a->integer == b->integer &&
         a->real.ptr == b->real.ptr && sameValue(a->parameter, b->parameter);
}

static CallArgument argumentOf(const Graph *graph, MlirValue value) {
  MlirOperation op = definingOp(value);
  MlirContext context = mlirValueGetContext(value);
  int64_t number;
  if (opKind(op) == OpWindow)
    return (CallArgument){windowOfOp(op)};
  if (opKind(op) == OpLaunchValue)
    return (CallArgument){.integer = simplest(getFormulaAttr(op, "value"))};
  if (constantInt(value, &number))
    return (CallArgument){.integer = numberFormula(context, number)};
  if (op.ptr)
    return (CallArgument){.real = getAttr(op, "value")};
  const Formal *formal = formalOfRoot(graph, value);
  if (formal->kind != PassedScalar)
    return (CallArgument){wholeWindow(value, formal)};
  if (isFloatElement(formal->element))
    return (CallArgument){.parameter = value};
  return (CallArgument){.integer = nameFormula(context, formal->name)};
}

KernelCall callOf(const Graph *graph, MlirOperation op) {
  intptr_t count = mlirOperationGetNumOperands(op);
  KernelCall call = {getStringAttr(op, "callee"),
                     {ARENA_ARRAY(graph->arena, CallArgument, count), count}};
  for (intptr_t i = 0; i < count; i++)
    call.arguments.at[i] = argumentOf(graph, operandOf(op, i));
  return call;
}

Ops graphCalls(Arena *arena, MlirOperation module) {
  Ops all = {0};
  FOR_EACH_OP (op, blockOf(module, 0)) {
    Ops calls =
        opKind(op) == OpGraph ? nestedOpsOfKind(arena, op, OpCall) : (Ops){0};
    FOR_EACH (call, calls)
      VEC_PUSH(arena, all, *call);
  }
  return all;
}

static void bindOnce(Map *names, Formula name, Formula value) {
  if (value && name->kind == FormulaName && !mapGet(names, name))
    mapSet(names, name, value);
}

Map bindNames(Arena *arena, Formals callee, CallArguments arguments) {
  // A size that is a scalar's name binds nothing, so scalars go first.
  Map names = {arena};
  for (intptr_t i = 0; i < callee.count; i++) {
    Formula value = arguments.at[i].integer;
    if (value)
      bindOnce(&names, nameFormula(value->context, callee.at[i].name), value);
  }
  for (intptr_t i = 0; i < callee.count; i++)
    for (int axis = 0; axis < callee.at[i].rank; axis++)
      bindOnce(&names, callee.at[i].size[axis],
               arguments.at[i].window.size[axis]);
  return names;
}

static MlirValue buildArgument(Builder *b, const Graph *graph,
                               const CallArgument *argument) {
  if (argument->window.root.ptr)
    return buildWindow(b, graph, &argument->window);
  if (argument->integer)
    return buildLaunchValue(b, intType(b->context, 64), argument->integer);
  if (!argument->real.ptr)
    return argument->parameter;
  return buildFloat(b, mlirF64TypeGet(b->context),
                    mlirFloatAttrGetValueDouble(argument->real));
}

MlirOperation buildGraphCall(Builder *b, const Graph *graph,
                             const KernelCall *call) {
  Values operands = {0};
  FOR_EACH (argument, call->arguments)
    VEC_PUSH(graph->arena, operands, buildArgument(b, graph, argument));
  MlirOperation op = buildEffect(b, OpCall, operands);
  setStringAttr(op, "callee", call->callee);
  return op;
}

//===--- The other ops ----------------------------------------------------===//

MlirOperation buildGraph(Builder *b, Values like) {
  MlirOperation op = buildOp(b, opKindName(OpGraph), NO_VALUES, NULL, 0, 1);
  addBlock(op, 0, like);
  return op;
}

MlirValue addTemporary(Graph *graph, MlirOperation owner, MlirLocation location,
                       Element element, Formula count, bool isZeroed) {
  Builder b = builderAtStart(blockOf(owner, 0), location);
  for (MlirOperation op = firstOp(b.block); opKind(op) == OpTemporary;
       op = nextOp(op))
    b = builderAfterValue(resultOf(op));
  b.location = location;
  MlirValue root =
      buildValue(&b, OpTemporary,
                 pointerType(elementIrType(b.context, element)), NO_VALUES);
  VEC_PUSH(graph->arena, graph->temporaries, root);
  MlirOperation op = definingOp(root);
  setStringAttr(op, "element", elementName(element));
  setFormulaAttr(op, "count", count);
  if (isZeroed)
    setUnitAttr(op, "zeroed");
  return root;
}

void buildRequire(Builder *b, Formula condition, const char *message) {
  MlirOperation op = buildEffect(b, OpRequire, NO_VALUES);
  setFormulaAttr(op, "condition", condition);
  setStringAttr(op, "message", message);
}

MlirOperation buildGraphIf(Builder *b, Formula condition) {
  MlirOperation op = buildOp(b, opKindName(OpGraphIf), NO_VALUES, NULL, 0, 2);
  setFormulaAttr(op, "condition", condition);
  addBlock(op, 0, NO_VALUES);
  return op;
}

MlirBlock elseBlock(MlirOperation branch) {
  MlirBlock block = blockOf(branch, 1);
  return block.ptr ? block : addBlock(branch, 1, NO_VALUES);
}

MlirOperation buildGraphFor(Builder *b, const char *counter,
                            const Formula range[3]) {
  MlirOperation op = buildOp(b, opKindName(OpGraphFor), NO_VALUES, NULL, 0, 1);
  setStringAttr(op, "counter", counter);
  setFormulasAttr(op, "range", range, 3);
  addBlock(op, 0, NO_VALUES);
  return op;
}

void pruneGraph(Arena *arena, MlirOperation graph) {
  eraseDeadOps(arena, graph);
  Ops temporaries = nestedOpsOfKind(arena, graph, OpTemporary);
  FOR_EACH (op, temporaries)
    if (!hasUses(resultOf(*op)))
      mlirOperationDestroy(*op);
}
