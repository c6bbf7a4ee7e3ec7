// Graph.c: @graph functions, their branches, and which kernels a file exports.
#include "Graph.h"

// Fusion needs the rest of the depth for branches of its own.
enum { MaxGraphNesting = MaxBranchDepth / 2 };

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

void beginGraphBody(Lowering *l, const Interface *interface) {
  Builder b =
      builderAtEnd(mlirModuleGetBody(l->graphFile->module), currentLocation(l));
  MlirOperation op = buildGraph(&b, argumentsOf(l->arena, l->kernel.entry));
  setInterface(l->arena, op, interface);
  l->graph->graph = graphOf(l->arena, op);
  l->graph->block = blockOf(op, 0);
}

Builder stepBuilder(Lowering *l) {
  spend(l, 16);
  if (l->block.ptr != l->kernel.entry.ptr)
    fail(l, "in a graph, this cannot be in a run-time loop or a conditional "
            "expression; use static_range, or an if statement");
  return builderAtEnd(l->graph->block, currentLocation(l));
}

// Returns the variables that it set.
static Bindings lowerArm(Lowering *l, Stmts body, MlirBlock block) {
  GraphBody outer = *l->graph;
  Position position = l->position;
  Symbols known = l->symbols;
  intptr_t mark = l->trail.count, asserts = l->kernel.asserts.count;
  l->graph->block = block;
  l->graph->required = (Map){l->arena};
  lowerStatements(l, body, EndsNothing);
  l->position = position;
  if (l->frame->skips.value != &falseValue)
    fail(l, "in a graph, a branch on sizes cannot return, break or continue; "
            "put what follows in its else");
  // An assert in here binds only the calls that come this way.
  for (intptr_t i = asserts; i < l->kernel.asserts.count; i++)
    require(l, l->kernel.asserts.at[i], "'assert %s' fails",
            formulaText(l->arena, l->kernel.asserts.at[i]));
  l->kernel.asserts.count = asserts;
  l->symbols.nonNegative.count = known.nonNegative.count;
  l->symbols.zero.count = known.zero.count;
  l->graph->block = outer.block;
  l->graph->required = outer.required;
  return undoSince(l, mark);
}

void lowerGraphIf(Lowering *l, const Stmt *stmt, const Value *condition) {
  Formula test = hostValueOf(l, condition, "a condition");
  Builder b = stepBuilder(l);
  MlirOperation branch = buildGraphIf(&b, test);
  if (++l->graph->nesting > MaxGraphNesting)
    fail(l, "a graph's branches nest at most %d deep", MaxGraphNesting);
  Bindings arms[2];
  arms[0] = lowerArm(l, stmt->control.body, blockOf(branch, 0));
  arms[1] = lowerArm(l, stmt->control.otherwise, elseBlock(branch));
  l->graph->nesting--;
  for (int i = 0; i < 2; i++)
    FOR_EACH (binding, arms[i])
      setVariable(l, binding->variable,
                  undefinedValue(l,
                                 "is set in a branch on sizes, so in a graph "
                                 "it has no value afterwards"));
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
  FOR_EACH (parameter, function->parameters) {
    l->position = parameter->position;
    if (isTunedParameter(parameter))
      fail(l, "a graph's constants cannot be tuned; give the choices to the "
              "kernel's own constant");
  }
  GraphBody body = {.required = {l->arena}, .windows = {l->arena}};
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
