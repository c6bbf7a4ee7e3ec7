// Kernel.c: a kernel's signature, its launch interface and its function.
//
// Shapes and the grid are ordinary expressions. They are lowered into a block
// that is then thrown away, and what is kept is their symbols.
#include "Kernel.h"
#include "Graph/Graph.h"
#include "Roundings.h"

#include "tilec/Dialect/InPlace.h"
#include "tilec/Dialect/InlinePtx.h"

#include <inttypes.h>

void defineFunction(Lowering *l, const Function *written) {
  if (l->frame->function)
    failUnsupported(l, "a nested function");
  Function *function = ARENA_NEW(l->arena, Function);
  *function = *written;
  function->home = l->frame->scope;
  l->position = function->position;
  checkParameters(l, function);
  const Value *old = valueIn(l->frame, function->name);
  if (old && (old->kind == ValueKernel || old->kind == ValueHelper))
    fail(l, "'%s' is already defined on line %d", function->name,
         old->function->home == function->home
             ? old->function->position.line
             : variableNamed(l, function->name)->firstLine);
  FOR_EACH (item, function->decorators) {
    const Expr *decorator = *item, *name = decorator->kind == ExprCall
                                               ? decorator->call.callee
                                               : decorator;
    l->position = decorator->position;
    Suggestion suggestion = {name->kind == ExprName ? name->name : ""};
    suggest(&suggestion, "kernel");
    suggest(&suggestion, "graph");
    if (!isNameExpr(name, "kernel") && !isNameExpr(name, "graph"))
      fail(l, "the only decorators are @kernel(...) and @graph%s",
           suggestionText(l, &suggestion));
    if (decorator == name && !isNameExpr(name, "graph"))
      fail(l, "@kernel needs a grid, as in @kernel(grid=(M,))");
    if (item != function->decorators.at)
      fail(l, "a kernel has one @kernel");
    if (!function->home)
      VEC_PUSH(l->arena, l->kernels, function);
  }
  ValueKind kind = function->decorators.count ? ValueKernel : ValueHelper;
  setVariable(l, variableNamed(l, function->name),
              copyValue(l, &(Value){kind, .function = function}));
}

//===--- Parameters -------------------------------------------------------===//

// Lowers part of a signature, which must be the same for all tuned choices.
static const Value *lowerUntuned(Lowering *l, const Expr *expr) {
  l->position = expr->position;
  l->hasReadTuned = false;
  const Value *value = lowerExpr(l, expr);
  if (l->hasReadTuned)
    fail(l, "the type, shape or default of a parameter must not depend on a "
            "tuned constant");
  return value;
}

static Element parameterElement(Lowering *l, const Expr *expr) {
  if (isNameExpr(expr, "int") || isNameExpr(expr, "float"))
    fail(l, "a parameter needs a type with a width, such as %s",
         *expr->name == 'i' ? "i64" : "f32");
  if (expr->kind == ExprName && !valueIn(l->frame, expr->name) &&
      !valueIn(fileFrame(l), expr->name) &&
      !valueIn(&l->builtins, expr->name)) {
    Suggestion suggestion = {expr->name};
    suggest(&suggestion, "const");
    suggest(&suggestion, "ptr");
    if (suggestion.best)
      fail(l, "unknown type '%s'%s", expr->name,
           suggestionText(l, &suggestion));
  }
  return expectType(l, lowerUntuned(l, expr), "the type of a parameter");
}

static MlirAttribute scalarDefault(Lowering *l, const Expr *initial,
                                   Element element) {
  if (!initial)
    return mlirAttributeGetNull();
  const Value *value = lowerUntuned(l, initial);
  bool fits =
      value->kind == ValueLiteral &&
      (isFloatElement(element) ||
       (!isFloatElement(value->element) &&
        (value->element == ElementU64
             ? element == ElementU64
             : intervalHolds(elementInterval(element), value->interval) &&
                   (isSignedElement(element) || value->integer >= 0))));
  if (!fits)
    fail(l, "the default must be a constant that %s holds, but got %s",
         elementName(element), describe(l, value));
  return isFloatElement(element)
             ? mlirFloatAttrDoubleGet(l->context, mlirF64TypeGet(l->context),
                                      literalAsFloat(value))
             : intAttr(l->context, value->integer);
}

static void bindParameter(Lowering *l, Name name, const Value *value) {
  variableNamed(l, name)->value = value;
  if (value->kind == ValueTile && value->symbol)
    mapSet(&l->kernel.emitted, value->symbol, value);
}

Value *namedScalar(Lowering *l, SymbolKind kind, Name name, Element element) {
  MlirValue ir = mlirBlockAddArgument(
      l->block, elementIrType(l->context, element), currentLocation(l));
  Value *scalar = tileValue(l, ir, element, (Axes){0});
  if (!isFloatElement(element))
    scalar->symbol = namedSymbol(&l->symbols, kind, name);
  if (kind == SymbolDimension)
    scalar->interval = (Interval){0, MAX_SIZE};
  bindParameter(l, name, scalar);
  return scalar;
}

Value *memoryParameter(Lowering *l, ValueKind kind, Name name,
                       Element element) {
  Value *value = copyValue(l, &(Value){kind, element});
  value->memory = ARENA_NEW(l->arena, Memory);
  value->memory->name = name;
  value->offset = intLiteral(l, 0);
  return value;
}

// A graph's call gives this scalar as a view of one element.
static Passed declareDeviceScalar(Lowering *l, const Parameter *parameter,
                                  Element element, Element stored) {
  checkDeviceScalarType(l, parameter->name, element, stored);
  Value *view = memoryParameter(l, ValueView, parameter->name, stored);
  appendAxis(l, &view->axes, numberSymbol(&l->symbols, 1));
  variableNamed(l, parameter->name)->value = undefinedValue(
      l, "comes from device memory, so no shape or grid can depend on it");
  return (Passed){parameter, view, .loadedAs = typeValue(l, element)};
}

static Passed declareParameter(Lowering *l, const Parameter *parameter) {
  const Expr *annotation = parameter->annotation;
  if (!annotation || parameter->isVariadic)
    fail(l,
         "the parameter '%s' needs a type, such as f32[N], ptr[f32], f32 or "
         "const",
         parameter->name);
  l->position = annotation->position;
  if (annotation->kind != ExprSubscript) {
    Element element = parameterElement(l, annotation);
    const Value *stored;
    if (isPreset(l, parameter->name, &stored))
      return declareDeviceScalar(l, parameter, element, stored->element);
    MlirAttribute initial = scalarDefault(l, parameter->initial, element);
    return (Passed){parameter,
                    namedScalar(l, SymbolParameter, parameter->name, element),
                    initial};
  }
  if (parameter->initial)
    fail(l, "a view or a pointer cannot have a default");
  bool isPointer = isNameExpr(annotation->subscript.base, "ptr");
  Element element = parameterElement(l, isPointer ? annotation->subscript.index
                                                  : annotation->subscript.base);
  Value *value = memoryParameter(l, isPointer ? ValuePointer : ValueView,
                                 parameter->name, element);
  variableNamed(l, parameter->name)->value =
      undefinedValue(l, "cannot be used in a parameter's shape");
  return (Passed){parameter, value};
}

static Exprs shapeExprs(const Passed *passed) {
  if (passed->value->kind != ValueView || passed->loadedAs)
    return (Exprs){0};
  Expr **index = &passed->source->annotation->subscript.index;
  return (*index)->kind == ExprTuple ? (*index)->items : (Exprs){index, 1};
}

static void declareDimensions(Lowering *l, Signature *signature,
                              const Passed *passed) {
  Exprs sizes = shapeExprs(passed);
  l->position = passed->source->annotation->position;
  if (passed->value->kind == ValueView && !passed->loadedAs &&
      (sizes.count < 1 || sizes.count > MaxViewRank))
    fail(l, "a view has from 1 to %d axes", MaxViewRank);
  for (int axis = 0; axis < sizes.count; axis++) {
    Name name = sizes.at[axis]->kind == ExprName ? sizes.at[axis]->name : NULL;
    if (!name || valueIn(l->frame, name) || valueIn(fileFrame(l), name))
      continue;
    const Value *fixed = definedValue(l, name, NULL);
    if (fixed)
      bindParameter(l, name, fixed);
    else
      VEC_PUSH(
          l->arena, signature->dimensions,
          (Dimension){namedScalar(l, SymbolDimension, name, ElementI64)->symbol,
                      passed->value, axis});
  }
}

static const Symbol *expectSize(Lowering *l, const Value *value,
                                const char *role) {
  const Symbol *size = launchSymbolOf(l, expectIntegerScalar(l, value, role));
  if (!size)
    fail(l,
         "%s must be a short formula of constants, dimensions and integer "
         "parameters",
         role);
  if (size->kind == SymbolNumber &&
      (size->number < 0 || size->number > MAX_SIZE))
    fail(l, "%s must be from 0 to 2^48, but got %" PRId64, role, size->number);
  return size;
}

static MlirType parameterIrType(Lowering *l, const Value *value) {
  MlirType element = elementIrType(l->context, value->element);
  Shape shape = staticShape(axesOf(value));
  return value->kind == ValueView ? viewType(shape.rank, shape.dim, element)
         : value->kind == ValuePointer ? pointerType(element)
                                       : element;
}

void addArguments(Lowering *l, const Signature *signature) {
  FOR_EACH (passed, signature->passed) {
    l->position = passed->source->position;
    passed->value->ir = mlirBlockAddArgument(
        l->block, parameterIrType(l, passed->value), currentLocation(l));
    if (passed->value->kind == ValuePointer)
      startPointer(l, passed->value);
    if (!passed->loadedAs)
      bindParameter(l, passed->source->name, passed->value);
  }
}

static void lowerParameters(Lowering *l, Signature *signature) {
  Parameters parameters = signature->function->parameters;
  FOR_EACH (parameter, parameters)
    if (isNameExpr(parameter->annotation, "const"))
      bindConstant(l, parameter);
  FOR_EACH (parameter, parameters) {
    l->position = parameter->position;
    if (!isNameExpr(parameter->annotation, "const"))
      VEC_PUSH(l->arena, signature->passed, declareParameter(l, parameter));
  }
  FOR_EACH (passed, signature->passed)
    declareDimensions(l, signature, passed);
  FOR_EACH (passed, signature->passed) {
    Exprs sizes = shapeExprs(passed);
    FOR_EACH (size, sizes)
      appendAxis(l, &passed->value->axes,
                 expectSize(l, lowerUntuned(l, *size), "the size of an axis"));
  }
  addArguments(l, signature);
}

static int64_t launchOption(Lowering *l, const Value *value, const char *name,
                            int64_t most) {
  int64_t count = value == &noneValue ? 0 : expectConstantInt(l, value, name);
  if (value != &noneValue && (count < 1 || count > most))
    fail(l, "%s must be from 1 to %d, but got %" PRId64, name, (int)most,
         count);
  return count;
}

void setGrid(Lowering *l, Signature *signature, const Value *sizes) {
  Items grid = sizes->kind == ValueTuple ? sizes->items : (Items){&sizes, 1};
  if (grid.count < 1 || grid.count > 3)
    fail(l, "a grid has from 1 to 3 sizes, but got %d", (int)grid.count);
  signature->gridRank = (int)grid.count;
  for (int i = 0; i < 3; i++)
    signature->grid[i] =
        expectSize(l, i < grid.count ? grid.at[i] : intLiteral(l, 1),
                   "a size of the grid");
  for (int i = 0; i < grid.count; i++)
    noteGridSize(l, i, grid.at[i]);
}

void setWarpsAndStages(Lowering *l, Signature *signature, const Value *warps,
                       const Value *stages) {
  signature->warps = launchOption(l, warps, "warps", 32);
  if (signature->warps && !isPowerOfTwo(signature->warps))
    fail(l, "warps must be a power of two, but got %d", (int)signature->warps);
  signature->stages = launchOption(l, stages, "stages", 32);
}

static void lowerDecorator(Lowering *l, Signature *signature) {
  if (l->graph) {
    setGrid(l, signature, intLiteral(l, 1));
    return;
  }
  const Value **at = lowerArguments(l, signature->function->decorators.at[0],
                                    "kernel", "grid, warps=None, stages=None");
  setGrid(l, signature, at[0]);
  setWarpsAndStages(l, signature, at[1], at[2]);
}

//===--- The function -----------------------------------------------------===//

static Formals formalsOf(Lowering *l, const Signature *signature) {
  Formals formals = {0};
  FOR_EACH (passed, signature->passed) {
    const Value *value = passed->value;
    Formal formal = {PassedScalar, passed->source->name, value->element,
                     .initial = passed->initial};
    if (value->kind != ValueTile) {
      formal.kind = value->kind == ValueView ? PassedView : PassedPointer;
      formal.isRead = value->memory->isRead;
      formal.isWritten = value->memory->isWritten;
    }
    for (Axes axes = axesOf(value); formal.rank < axes.rank; formal.rank++)
      formal.size[formal.rank] =
          symbolFormula(&l->symbols, axes.at[formal.rank]);
    VEC_PUSH(l->arena, formals, formal);
  }
  return formals;
}

static MlirOperation buildFunction(Lowering *l, const Signature *signature,
                                   MlirBlock body) {
  Interface interface = {signature->function->name, formalsOf(l, signature),
                         l->kernel.asserts};
  Formula grid[3];
  for (int axis = 0; axis < 3; axis++)
    grid[axis] = symbolFormula(&l->symbols, signature->grid[axis]);
  MlirOperation op = buildOp(builder(l), "func.func", NO_VALUES, NULL, 0, 1);
  attachBlock(op, 0, body);
  declareInterface(l->arena, op, &interface);
  setFormulasAttr(op, AttrGrid, grid, 3);
  if (signature->warps)
    setIntAttr(op, AttrWarps, signature->warps);
  if (signature->stages)
    setIntAttr(op, AttrStages, signature->stages);
  return op;
}

static void bindDimensions(Lowering *l, const Signature *signature) {
  FOR_EACH (dimension, signature->dimensions) {
    Name name = dimension->symbol->name;
    Value *size = copyValue(l, valueIn(l->frame, name));
    size->ir = buildValue(builder(l), OpDim, intType(l->context, 64),
                          VALUES(dimension->view->ir));
    setIntAttr(definingOp(size->ir), "axis", dimension->axis);
    bindParameter(l, name, size);
  }
}

static void loadDeviceScalars(Lowering *l, const Signature *signature) {
  FOR_EACH (passed, signature->passed) {
    if (!passed->loadedAs)
      continue;
    l->position = passed->source->position;
    const Value *place = indexView(l, passed->value, intLiteral(l, 0));
    bindParameter(l, passed->source->name,
                  convert(l, loadFrom(l, place, &noneValue, &noneValue),
                          passed->loadedAs->element));
  }
}

static void shareUnknownAccesses(Lowering *l, const Signature *signature) {
  FOR_EACH (passed, signature->passed) {
    if (passed->value->kind != ValuePointer ||
        !passed->value->memory->hasEscaped)
      continue;
    passed->value->memory->isRead |= l->kernel.anywhere.isRead;
    passed->value->memory->isWritten |= l->kernel.anywhere.isWritten;
  }
}

// In a kernel that writes nothing, `y = ...` was meant as a store.
static void checkForgottenStore(Lowering *l, const Signature *signature) {
  Name name = l->kernel.replacedView;
  if (!name)
    return;
  FOR_EACH (passed, signature->passed)
    if (passed->value->kind != ValueTile && passed->value->memory->isWritten)
      return;
  l->position = l->kernel.replacedAt;
  fail(l,
       "this only gives the name '%s' a new value, so the kernel writes "
       "nothing; store to a part of the view, as in %s[i, :] = ...",
       name, name);
}

// What a launch must know of its memory, beside the interface.
static void noteMemoryUse(Lowering *l, MlirOperation kernel) {
  bool writes = l->kernel.anywhere.isWritten;
  Ops texts = nestedOpsOfKind(l->arena, kernel, OpVolatileAsm);
  FOR_EACH (text, texts)
    writes |= touchesMemory(*text);
  if (writes || l->kernel.anywhere.isRead)
    setStringAttr(kernel, AttrAnywhere, writes ? "readwrite" : "read");
  findRacesInPlace(l->arena, kernel);
}

MlirBlock beginEntry(Lowering *l) {
  MlirBlock outer = beginBlock(l);
  l->kernel = (Kernel){l->block, {l->arena}};
  l->symbols.nonNegative.count = l->symbols.zero.count = 0;
  return outer;
}

MlirBlock beginKernel(Lowering *l, const Signature *signature) {
  MlirBlock outer = beginEntry(l);
  for (int i = 0; i < 3; i++)
    l->kernel.grid[i] = signature->grid[i];
  l->kernel.gridRank = signature->gridRank;
  addArguments(l, signature);
  l->position = signature->function->position;
  bindDimensions(l, signature);
  loadDeviceScalars(l, signature);
  return outer;
}

MlirOperation finishKernel(Lowering *l, const Signature *signature,
                           MlirBlock outer, MlirModule module) {
  if (l->graph)
    lowerGraphBody(l, signature->function, formalsOf(l, signature));
  else
    lowerStatements(l, signature->function->body, EndsFunction);
  shareUnknownAccesses(l, signature);
  checkForgottenStore(l, signature);
  l->position = signature->function->position;
  buildOp(builder(l), "func.return", NO_VALUES, NULL, 0, 0);
  MlirBlock body = endBlock(l, mlirModuleGetBody(module));
  MlirOperation kernel = buildFunction(l, signature, body);
  finishRoundings(l, kernel);
  eraseDeadOps(l->arena, kernel);
  applyAxisOrders(l, kernel);
  if (!l->graph)
    noteMemoryUse(l, kernel);
  l->block = outer;
  l->frame = &l->file;
  l->trail.count = 0;
  return kernel;
}

void lowerKernel(Lowering *l, const Function *function, MlirModule module) {
  Frame frame;
  startFrame(l, &frame, function);
  Signature signature = {function};
  MlirBlock outer = beginEntry(l);
  lowerParameters(l, &signature);
  lowerDecorator(l, &signature);
  discardBlock(endBlock(l, outer));
  finishKernel(l, &signature, beginKernel(l, &signature), module);
}
