// Graph.c: @graph functions, their branches and loops, and which kernels a
// file exports.
#include "Graph.h"

#include "tilec/Frontend/Configuration.h"

#include <string.h>

// Fusion needs the rest of the depth for branches of its own.
enum { MaxGraphNesting = MaxStepDepth / 2 };

bool isGraph(const Function *function) {
  const Expr *decorator =
      function->decorators.count ? function->decorators.at[0] : NULL;
  return isNameExpr(decorator && decorator->kind == ExprCall
                        ? decorator->call.callee
                        : decorator,
                    "graph");
}

bool isExported(const Lowering *l, const Function *function) {
  bool isChosen = false, hasGraph = false, standsAlone = true;
  FOR_EACH (kernel, l->kernels) {
    isChosen |= *kernel == function;
    hasGraph |= isGraph(*kernel);
  }
  FOR_EACH (parameter, function->parameters)
    standsAlone &= !isNameExpr(parameter->annotation, "const") ||
                   parameter->initial ||
                   mapGet(&l->definitionsByName, parameter->name);
  return isChosen && (standsAlone || !hasGraph || isGraph(function));
}

static void beginGraphBody(Lowering *l, const Interface *interface) {
  Builder b =
      builderAtEnd(mlirModuleGetBody(l->graphFile->module), currentLocation(l));
  MlirOperation op = buildGraph(&b, argumentsOf(l->arena, l->kernel.entry));
  setInterface(l->arena, op, interface);
  l->graph->graph = graphOf(l->arena, op);
  l->graph->block = blockOf(op, 0);
  l->graph->owner = op;
  FOR_EACH (formal, interface->formals) {
    mapSet(&l->graph->names, internName(l->names, formal->name), l);
    for (int axis = 0; axis < formal->rank; axis++)
      if (formal->size[axis]->kind == FormulaName)
        mapSet(&l->graph->names, internName(l->names, formal->size[axis]->name),
               l);
  }
}

Builder stepBuilder(Lowering *l) {
  spend(l, 16);
  if (l->block.ptr != l->kernel.entry.ptr)
    fail(l, "in a graph, this cannot be in a while loop or a conditional "
            "expression; use a for loop, or an if statement");
  return builderAtEnd(l->graph->block, currentLocation(l));
}

// What holds inside an arm of a branch or the body of a loop ends with it.
typedef struct {
  GraphBody graph;
  Position position;
  Symbols known;
  intptr_t mark, asserts;
} Outside;

static Outside enterBlock(Lowering *l, MlirBlock block) {
  Outside outside = {*l->graph, l->position, l->symbols, l->trail.count,
                     l->kernel.asserts.count};
  if (++l->graph->nesting > MaxGraphNesting)
    fail(l, "a graph's branches and loops nest at most %d deep",
         MaxGraphNesting);
  l->graph->block = block;
  l->graph->required = (Map){l->arena};
  return outside;
}

// Returns the variables that the block set.
static Bindings leaveBlock(Lowering *l, const Outside *outside) {
  l->position = outside->position;
  // An assert in here binds only the calls that come this way.
  for (intptr_t i = outside->asserts; i < l->kernel.asserts.count; i++)
    require(l, l->kernel.asserts.at[i], "'assert %s' fails",
            formulaText(l->arena, l->kernel.asserts.at[i]));
  l->kernel.asserts.count = outside->asserts;
  l->symbols.nonNegative.count = outside->known.nonNegative.count;
  l->symbols.zero.count = outside->known.zero.count;
  l->graph->block = outside->graph.block;
  l->graph->required = outside->graph.required;
  l->graph->owner = outside->graph.owner;
  l->graph->nesting--;
  return undoSince(l, outside->mark);
}

static Bindings lowerArm(Lowering *l, Stmts body, MlirBlock block) {
  Outside outside = enterBlock(l, block);
  lowerStatements(l, body, EndsNothing);
  l->position = outside.position;
  if (l->frame->skips.value != &falseValue)
    fail(l, "in a graph, a branch on sizes cannot return, break or continue; "
            "put what follows in its else");
  return leaveBlock(l, &outside);
}

void lowerGraphIf(Lowering *l, const Stmt *stmt, const Value *condition) {
  Formula test = hostValueOf(l, condition, "a condition");
  Builder b = stepBuilder(l);
  MlirOperation branch = buildGraphIf(&b, test);
  Bindings arms[2];
  arms[0] = lowerArm(l, stmt->control.body, blockOf(branch, 0));
  arms[1] = lowerArm(l, stmt->control.otherwise, elseBlock(branch));
  for (int i = 0; i < 2; i++)
    FOR_EACH (binding, arms[i])
      setVariable(l, binding->variable,
                  undefinedValue(l,
                                 "is set in a branch on sizes, so in a graph "
                                 "it has no value afterwards"));
}

// The variable's own name if it is free, since messages will show it.
static Name nameCounter(Lowering *l, const Expr *target) {
  Name stem = target->kind == ExprName ? target->name : "i", name = stem;
  for (int number = 2; mapGet(&l->graph->names, name); number++) {
    spend(l, 1);
    name = internName(l->names, arenaFormat(l->arena, "%s%d", stem, number));
  }
  mapSet(&l->graph->names, name, l);
  return name;
}

// Knowing its bounds spares the launch the checks of most indices.
static const Value *makeCounter(Lowering *l, Name name, Items range) {
  Symbols *s = &l->symbols;
  const Value *start = range.at[0], *stop = range.at[1];
  Value *counter =
      tileValue(l,
                mlirBlockAddArgument(l->kernel.entry, intType(l->context, 64),
                                     currentLocation(l)),
                ElementI64, (Axes){0});
  counter->symbol = namedSymbol(s, SymbolParameter, name);
  counter->interval = intervalUnion(start->interval, stop->interval);
  mapSet(&l->kernel.emitted, counter->symbol, counter);
  bool rises = range.at[2]->interval.low >= 0;
  if (rises || range.at[2]->interval.high <= 0) {
    assumeSymbol(
        s, binarySymbol(s, rises ? OperatorGreaterEqual : OperatorLessEqual,
                        counter->symbol, symbolOf(l, start)));
    assumeSymbol(s, binarySymbol(s, rises ? OperatorLess : OperatorGreater,
                                 counter->symbol, symbolOf(l, stop)));
  }
  return counter;
}

void lowerGraphFor(Lowering *l, const Stmt *stmt, Items range) {
  Formula formulas[3];
  for (int i = 0; i < 3; i++) {
    formulas[i] = hostValueOf(l, range.at[i], "an argument of range");
    // The launch reads a u64 of 2**63 or more as negative.
    if (range.at[i]->element == ElementU64)
      require(l, atLeast(formulas[i], 0),
              "the range's %s does not fit its counter, an i64",
              formulaText(l->arena, formulas[i]));
  }
  require(l, differs(formulas[2], 0), "the step %s of a range is 0",
          formulaText(l->arena, formulas[2]));
  Name name = nameCounter(l, stmt->control.target);
  Builder b = stepBuilder(l);
  MlirOperation loop = buildGraphFor(&b, name, formulas);
  Outside outside = enterBlock(l, blockOf(loop, 0));
  l->graph->owner = loop;
  assignTo(l, stmt->control.target, makeCounter(l, name, range));
  lowerStatements(l, stmt->control.body, EndsIteration);
  l->position = stmt->position;
  if (l->frame->stops.value != &falseValue)
    fail(l, "in a graph, a loop over sizes cannot return or break");
  leaveBlock(l, &outside);
  checkEarlyReads(l);
  checkDeviceScalars(l);
}

void checkEarlyReads(Lowering *l) {
  intptr_t kept = 0;
  FOR_EACH (read, l->graph->earlyReads) {
    if (!sameOp(read->owner, l->graph->owner))
      l->graph->earlyReads.at[kept++] = *read;
    else if (!read->memory->isWritten)
      failAgain(l, read->failure);
  }
  l->graph->earlyReads.count = kept;
}

// Calls the graph with its own parameters, and with the configuration's choices
// of its tuned constants.
static void lowerWithChoices(Lowering *l, const Function *graph,
                             Strings choices) {
  Parameters parameters = graph->parameters;
  const Value **given = ARENA_ARRAY(l->arena, const Value *, parameters.count);
  FOR_EACH (parameter, parameters)
    if (!isNameExpr(parameter->annotation, "const"))
      given[parameter - parameters.at] = valueIn(l->frame, parameter->name);
  FOR_EACH (choice, choices) {
    size_t length = strcspn(*choice, "=");
    Name name = internBytes(l->names, *choice, length);
    intptr_t i = 0;
    while (i < parameters.count && parameters.at[i].name != name)
      i++;
    if (i == parameters.count || !isTunedParameter(&parameters.at[i]))
      fail(l, "the tuning file sets '%s', which is no tuned constant of '%s'",
           name, graph->name);
    given[i] =
        lowerDefinition(l, *choice + length + 1, valueIn(l->frame, name));
  }
  inlineGraph(l, graph, given);
}

// Every target runs the same steps. So each gets the branches of all, and where
// two are for the same sizes, the first counts.
static void lowerConfigurations(Lowering *l, const Function *graph,
                                intptr_t first, Map *taken) {
  const FrontendOptions *options = l->graphFile->options;
  for (intptr_t i = first; i < options->configurationCount; i++) {
    const Configuration *tuned = &options->configurations[i];
    Formula test = isTunedCall(l->context, tuned);
    if (tuned->signature || strcmp(tuned->kernel, graph->name) != 0 ||
        mapGet(taken, test))
      continue;
    if (formulaIs(test, 1)) {
      lowerWithChoices(l, graph, tuned->definitions);
      return;
    }
    mapSet(taken, test, test);
    Builder b = stepBuilder(l);
    MlirOperation branch = buildGraphIf(&b, test);
    Outside outside = enterBlock(l, blockOf(branch, 0));
    lowerWithChoices(l, graph, tuned->definitions);
    leaveBlock(l, &outside);
    outside = enterBlock(l, elseBlock(branch));
    lowerConfigurations(l, graph, i + 1, taken);
    leaveBlock(l, &outside);
    return;
  }
  if (taken->count)
    lowerWithChoices(l, graph, (Strings){0});
  else
    lowerStatements(l, graph->body, EndsFunction);
}

void lowerGraphBody(Lowering *l, const Function *graph, Formals formals) {
  beginGraphBody(l, &(Interface){graph->name, formals});
  lowerConfigurations(l, graph, 0, &(Map){l->arena});
}

// Arithmetic on sizes is harmless, since only its formulas are kept.
static void checkNoDeviceWork(Lowering *l, MlirOperation function) {
  Ops ops = nestedOps(l->arena, function);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (kind == OpReturn || kind == OpAssume || kind == OpYield ||
        mlirOperationGetNumRegions(*op) || isPure(*op))
      continue;
    failAgain(l, (Failure){"a graph runs on the host, so only the kernels that "
                           "it calls can do this",
                           mlirOperationGetLocation(*op)});
  }
}

static void lowerGraph(Lowering *l, const Function *function) {
  const Expr *decorator = function->decorators.at[0];
  l->frame = homeFrame(l, function);
  l->position = decorator->position;
  if (decorator->kind == ExprCall && decorator->call.arguments.count)
    fail(l, "@graph takes no arguments");
  GraphBody body = {.required = {l->arena},
                    .names = {l->arena},
                    .deviceScalars = {l->arena},
                    .windows = {l->arena}};
  l->graph = &body;
  lowerKernel(l, function, l->graphFile->module);
  l->graph = NULL;
  l->frame = homeFrame(l, function);
  MlirOperation module = mlirModuleGetOperation(l->graphFile->module),
                op = findKernel(module, function->name);
  checkNoDeviceWork(l, op);
  Interface interface = interfaceOf(l->arena, op);
  setInterface(l->arena, body.graph.op, &interface);
  mlirOperationDestroy(op);
  if (!body.hasCall)
    fail(l, "the graph '%s' calls no kernel", function->name);
  pruneGraph(l->arena, body.graph.op);
  // It goes after the kernels that it calls.
  moveToEnd(body.graph.op, blockOf(module, 0));
  l->frame = &l->file;
}

void lowerFile(Lowering *l, const FrontendOptions *options, MlirModule module) {
  GraphFile file = {options, module};
  l->graphFile = &file;
  FOR_EACH (function, l->kernels)
    if (!isGraph(*function) && isExported(l, *function))
      lowerKernel(l, *function, module);
  FOR_EACH (function, l->kernels)
    if (isGraph(*function))
      lowerGraph(l, *function);
  l->graphFile = NULL;
}
