// TritonKernel.c: a kernel from a Triton function and the options of its call.
#include "Autotune.h"
#include "Entries.h"
#include "Kernel.h"
#include "Triton.h"

#include <string.h>

//===--- Parameters -------------------------------------------------------===//

typedef struct {
  Signature signature;
  Entry **entries; // For each parameter of the function; null if it has none.
  Entries grid;    // Empty if an option gives the grid.
  Tuning tuning;
  bool gridIsTuned;
  MlirBlock outer;
  VEC(const Entry *) aligned;
} Call;

static void matchEntries(Lowering *l, Call *call, Entries entries) {
  const Function *function = call->signature.function;
  Parameters parameters = function->parameters;
  call->entries = ARENA_ARRAY(l->arena, Entry *, parameters.count);
  for (intptr_t i = 0; i < entries.count; i++) {
    Name keyword = entries.at[i].keyword;
    Suggestion suggestion = {keyword};
    intptr_t place = keyword ? 0 : i;
    for (; keyword && place < parameters.count &&
           parameters.at[place].name != keyword;
         place++)
      suggest(&suggestion, parameters.at[place].name);
    if (keyword && place == parameters.count)
      fail(l, "%s has no parameter '%s'%s", function->name, keyword,
           suggestionText(l, &suggestion));
    if (place >= parameters.count)
      fail(l, "%s has %d parameters, but there are %d entries", function->name,
           (int)parameters.count, (int)entries.count);
    if (call->entries[place])
      fail(l, "'%s' is given twice", parameters.at[place].name);
    call->entries[place] = &entries.at[i];
  }
}

// A name for a parameter or a dimension that the source does not have.
static Name freshName(Lowering *l, const Call *call, const char *text) {
  Name name = internName(l->names, text);
  bool isTaken = valueIn(l->frame, name);
  FOR_EACH (parameter, call->signature.function->parameters)
    isTaken |= parameter->name == name;
  return isTaken ? freshName(l, call, arenaFormat(l->arena, "%s_", text))
                 : name;
}

static void declareSizes(Lowering *l, Call *call, const Entry *entry,
                         Name name) {
  Value *view = entry->parameter;
  for (int axis = 0; axis < entry->value->items.count; axis++) {
    Name size =
        freshName(l, call, arenaFormat(l->arena, "%s_size%d", name, axis));
    const Symbol *symbol =
        namedScalar(l, SymbolDimension, size, ElementI64)->symbol;
    VEC_PUSH(l->arena, call->signature.dimensions,
             (Dimension){symbol, view, axis});
    appendAxis(l, &view->axes, symbol);
  }
}

static void declareEntry(Lowering *l, Call *call, Entry *entry, Name name) {
  if (entry->kind == EntryConstant || entry->kind == EntryTuple) {
    for (int i = 0; i < entry->items.count; i++)
      declareEntry(l, call, &entry->items.at[i],
                   freshName(l, call, arenaFormat(l->arena, "%s_%d", name, i)));
    return;
  }
  requireAscii(l, name, "a run-time parameter");
  if (call->signature.passed.count == MaxParameters)
    fail(l, "a kernel has at most %d run-time parameters", MaxParameters);
  entry->parameter =
      entry->kind == EntryScalar
          ? namedScalar(l, SymbolParameter, name, entry->element)
          : memoryParameter(
                l, entry->kind == EntryPointer ? ValuePointer : ValueView, name,
                entry->element);
  variableNamed(l, name)->value = entry->parameter;
  if (entry->kind == EntryDescriptor)
    declareSizes(l, call, entry, name);
  Parameter *parameter = ARENA_NEW(l->arena, Parameter);
  *parameter = (Parameter){name, l->position};
  VEC_PUSH(l->arena, call->signature.passed,
           (Passed){parameter, entry->parameter});
}

static void declareParameters(Lowering *l, Call *call) {
  const Function *function = call->signature.function;
  if (!l->triton.signature && function->parameters.count)
    fail(l, "a Triton kernel needs the types of its arguments, as in "
            "--signature \"*fp32:16, i32, 1024\"");
  l->definition = &(Definition){.text = "in the signature"};
  matchEntries(l, call,
               parseEntries(l, l->triton.signature ? l->triton.signature : ""));
  l->definition = NULL;
  for (intptr_t i = 0; i < function->parameters.count; i++) {
    const Parameter *parameter = &function->parameters.at[i];
    l->position = parameter->position;
    if (parameter->isVariadic &&
        (!call->entries[i] || parameter->takesKeywords))
      variableNamed(l, parameter->name)->value = compoundValue(
          l, parameter->takesKeywords ? ValueDict : ValueTuple, (Items){0});
    else if (call->entries[i])
      declareEntry(l, call, call->entries[i], parameter->name);
  }
  l->position = function->position;
  for (int axis = 0; axis < 3 && !l->triton.grid; axis++) {
    Entry entry = {EntryScalar, .element = ElementI32};
    declareEntry(
        l, call, &entry,
        freshName(l, call, arenaFormat(l->arena, "grid_%c", 'x' + axis)));
    call->signature.grid[axis] = entry.parameter->symbol;
  }
}

static void requireAtLaunch(Lowering *l, Formula subject, int64_t divisor) {
  VEC_PUSH(l->arena, l->kernel.asserts,
           divisor == 1 ? equals(subject, 1) : divisible(subject, divisor));
}

static const Value *scalarArgument(Lowering *l, const Entry *entry) {
  const Value *scalar = entry->parameter;
  if (entry->divisor)
    requireAtLaunch(l, symbolFormula(&l->symbols, scalar->symbol),
                    entry->divisor);
  if (entry->divisor == 1)
    return intLiteral(l, 1);
  if (entry->divisor &&
      elementWidth(scalar->element) > __builtin_ctzll(entry->divisor) + 1) {
    MlirValue rest =
        buildBinaryInt(builder(l), OpRemSI, scalar->ir, entry->divisor);
    MlirValue zero = buildZero(builder(l), typeOf(rest));
    MlirValue holds = buildCompare(builder(l), CmpEq, rest, zero);
    buildEffect(builder(l), OpAssume, VALUES(holds));
  }
  return scalar;
}

static const Value *argumentFor(Lowering *l, Call *call, const Entry *entry);

static const Value *tupleArgument(Lowering *l, Call *call, Entries entries) {
  Items items = {0};
  bool isNamed = entries.count && entries.at[0].keyword;
  FOR_EACH (entry, entries) {
    if (isNamed != (entry->keyword != NULL))
      fail(l, "in the signature, either every entry of a tuple has a name, or "
              "none");
    if (isNamed)
      VEC_PUSH(l->arena, items, stringValue(l, entry->keyword));
    VEC_PUSH(l->arena, items, argumentFor(l, call, entry));
  }
  return compoundValue(l, isNamed ? ValueRecord : ValueTuple, items);
}

static const Value *argumentFor(Lowering *l, Call *call, const Entry *entry) {
  switch (entry->kind) {
  case EntryScalar:
    return scalarArgument(l, entry);
  case EntryPointer:
    if (entry->divisor > 1) {
      requireAtLaunch(l,
                      leafFormula(l->context, FormulaAddress,
                                  entry->parameter->memory->name, 0),
                      entry->divisor);
      VEC_PUSH(l->arena, call->aligned, entry);
      entry->parameter->memory->isAligned = entry->divisor >= 16;
    }
    return entry->parameter;
  case EntryDescriptor:
    return hostDescriptor(l, entry->parameter, entry->value, entry->padding,
                          entry->rounds);
  case EntryTuple:
    return tupleArgument(l, call, entry->items);
  default:
    return entry->value;
  }
}

static void bindArguments(Lowering *l, Call *call) {
  const Function *function = call->signature.function;
  Parameters parameters = function->parameters;
  for (intptr_t i = 0; i < parameters.count; i++) {
    const Value *value = definedValue(l, parameters.at[i].name, NULL);
    if (value && call->entries[i] && call->entries[i]->kind != EntryConstant)
      fail(l,
           "-D cannot set '%s', which the signature makes a run-time parameter",
           parameters.at[i].name);
    if (!value && call->entries[i])
      value = argumentFor(l, call, call->entries[i]);
    if (value)
      variableNamed(l, parameters.at[i].name)->value = value;
  }
  call->tuning = applyAutotune(l, function);
  applyHeuristics(l, function, &call->tuning);
  FOR_EACH (parameter, parameters) {
    Variable *variable = variableNamed(l, parameter->name);
    l->position = parameter->position;
    const char *why = call->tuning.failure.message;
    // A configuration would replace the default.
    if (!variable->value && (why || !parameter->initial))
      fail(l, "the signature gives nothing for '%s'%s%s", parameter->name,
           why ? ", and the autotuner's choice is not known: " : "",
           why ? why : "");
    if (!variable->value)
      variable->value =
          defaultOf(l, l->host->launched, parameter - parameters.at);
  }
}

//===--- The launch -------------------------------------------------------===//

static bool isCeil(const Expr *call) {
  const Expr *callee = call->call.callee;
  return call->call.arguments.count == 1 &&
         (isNameExpr(callee, "ceil") ||
          (callee->kind == ExprAttribute &&
           !strcmp(callee->attribute.name, "ceil")));
}

// Rewrites ceil(a / b) to cdiv(a, b).
static void roundQuotientUp(Lowering *l, Expr *call) {
  Argument *first = call->call.arguments.at;
  Expr *quotient = first->value;
  if (quotient->kind != ExprChain)
    return;
  Link last = quotient->chain.links.at[quotient->chain.links.count - 1];
  if (last.op != OperatorDivide)
    return;
  if (!--quotient->chain.links.count)
    first->value = quotient->chain.first;
  VEC_PUSH(l->arena, call->call.arguments, {NULL, last.position, last.operand});
  call->call.callee = parseOption(l, "cdiv");
}

// Triton's ahead-of-time grids are C, whose `/` truncates. Within a lambda or a
// ceil, it is Python's.
static void divideAsIntegers(Lowering *l, Expr *expr, bool truncates) {
  if (expr->kind == ExprLambda)
    divideAsIntegers(l, expr->lambda->body.at[0]->value, false);
  if (expr->kind == ExprTuple)
    FOR_EACH (item, expr->items)
      divideAsIntegers(l, *item, truncates);
  if (expr->kind == ExprCall && isCeil(expr)) {
    roundQuotientUp(l, expr);
    truncates = false;
  }
  if (expr->kind == ExprCall)
    FOR_EACH (argument, expr->call.arguments)
      divideAsIntegers(l, argument->value, truncates);
  if (expr->kind != ExprChain)
    return;
  divideAsIntegers(l, expr->chain.first, truncates);
  FOR_EACH (link, expr->chain.links) {
    if (truncates && link->op == OperatorDivide)
      link->op = OperatorQuotient;
    divideAsIntegers(l, link->operand, truncates);
  }
}

static void lowerGrid(Lowering *l, Call *call) {
  l->definition = &(Definition){.text = "in the grid"};
  Expr *expr = parseOption(l, l->triton.grid);
  divideAsIntegers(l, expr, true);
  l->hasReadTuned = false;
  const Value *grid = lowerExpr(l, expr);
  call->gridIsTuned = l->hasReadTuned || grid->kind == ValueHelper;
  if (grid->kind == ValueHelper)
    grid = callValue(l, grid, ITEMS(argumentDict(l, call->signature.function)));
  setGrid(l, &call->signature, frozen(l, grid));
  l->definition = NULL;
  memcpy(l->kernel.grid, call->signature.grid, sizeof(l->kernel.grid));
}

static const Value *launchOption(Lowering *l, int64_t given,
                                 const Value *tuned) {
  if (given)
    return intLiteral(l, given);
  return isIntLiteral(tuned) && tuned->integer > 0 && tuned->integer <= 32
             ? tuned
             : &noneValue;
}

// Leaves the kernel's block current, with every parameter bound in `frame`.
static Call beginCall(Lowering *l, Frame *frame, const Function *function) {
  startFrame(l, frame, function);
  frame->scope = l->host->launched->scope;
  frame->enclosing = l->host->launched->closure->enclosing;
  frame->birth = ++l->host->clock;
  frame->isHost = true;
  l->position = function->position;
  Call call = {{function}};
  MlirBlock outer = beginEntry(l);
  declareParameters(l, &call);
  discardBlock(endBlock(l, outer));
  call.outer = beginKernel(l, &call.signature);
  bindArguments(l, &call);
  l->position = function->position;
  if (l->triton.grid)
    lowerGrid(l, &call);
  setWarpsAndStages(l, &call.signature,
                    launchOption(l, l->triton.warps, call.tuning.warps),
                    launchOption(l, l->triton.stages, call.tuning.stages));
  frame->isHost = false;
  return call;
}

// One of Triton's variables as -D gives it, or else the file's environment, or
// else null.
static const Value *tritonVariable(Lowering *l, const char *text) {
  Name name = internName(l->names, text);
  const Value *value = definedValue(l, name, textValue(l, ""));
  const Value *table = namespaceMember(l, libraryModule(l, "os"),
                                       internName(l->names, "environ"));
  if (!value && table->kind == ValueDict)
    return findEntry(l, table, stringValue(l, name));
  value = value ? value : environmentVariable(l, name);
  return value == &noneValue ? NULL : value;
}

static bool isSwitchedOn(Lowering *l, const Value *variable) {
  const char *text = pythonText(l, variable);
  return isAmong(text, "1 true True TRUE on On ON yes Yes YES y Y");
}

static void readTritonVariables(Lowering *l) {
  const Value *debug = tritonVariable(l, "TRITON_DEBUG"),
              *own = l->host->launched->closure->debug;
  // The decorator's `debug` gives way to -D, but not to the environment.
  bool isDefined =
      mapGet(&l->definitionsByName, internName(l->names, "TRITON_DEBUG"));
  l->skipsAsserts = !(debug && isSwitchedOn(l, debug)) &&
                    (isDefined || !own || truth(l, own) != &trueValue);
  l->dotPrecision = tritonVariable(l, "TRITON_F32_DEFAULT");
  if (l->dotPrecision && truth(l, l->dotPrecision) == &falseValue)
    l->dotPrecision = NULL;
  const Value *fuses = tritonVariable(l, "TRITON_DEFAULT_FP_FUSION");
  const Value *forbids = tritonVariable(l, "TRITON_FORCE_DISABLE_FP_FUSION");
  l->triton.roundsEachOp |= (fuses && !isSwitchedOn(l, fuses)) ||
                            (forbids && isSwitchedOn(l, forbids));
}

void lowerTritonFile(Lowering *l, const FrontendOptions *options,
                     MlirModule module) {
  (void)options;
  const Function *function = l->kernels.at[0];
  Frame frame;
  Call call = beginCall(l, &frame, function);
  readTritonVariables(l);
  MlirOperation kernel = finishKernel(l, &call.signature, call.outer, module);
  setUnitAttr(kernel, AttrLooseOrder);
  setUnitAttr(kernel, AttrHinted);
  setUnitAttr(kernel, AttrSmallBlocks);
  setUnitAttr(kernel, AttrOpenGrid);
  setUnitAttr(kernel, AttrWrappingIndices);
  FOR_EACH (entry, call.aligned)
    setArgumentAttr((*entry)->parameter->ir, AttrAligned,
                    intAttr(l->context, minInt((*entry)->divisor, 16)));
}

// A grid that names no tuned constant may suit only the first configuration.
bool listTritonTunables(Lowering *l, const Function *function,
                        Tunables *tunables) {
  Frame frame;
  Call call = beginCall(l, &frame, function);
  discardBlock(endBlock(l, call.outer));
  l->frame = &l->file;
  bool mayChoose =
      call.tuning.changesConstants ? call.gridIsTuned : !l->triton.warps;
  if (mayChoose && call.tuning.choices.count > 1)
    VEC_PUSH(l->arena, *tunables, {CONFIG_CONSTANT, call.tuning.choices});
  return true;
}
