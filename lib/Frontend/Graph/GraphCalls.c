// GraphCalls.c: a graph's call of a kernel.
//
// The arguments set the kernel's constants, and fix those of its dimensions
// that the graph knows. Each such form of a kernel is lowered once, as a
// private kernel of the module, unless it is the one that the file exports
// anyway.
#include "Graph.h"
#include "Python/Python.h"

#include <string.h>

// Stands for a dimension that -D must not fix: the graph's own names decide.
#define FREE_SIZE (&ellipsisValue)

typedef VEC(const char *) Choices;

static bool isConstParameter(const Parameter *parameter) {
  return isNameExpr(parameter->annotation, "const");
}

bool isTunedParameter(const Parameter *parameter) {
  const Expr *initial = parameter->initial;
  return initial && initial->kind == ExprCall &&
         isNameExpr(initial->call.callee, "tune");
}

// One for each parameter; null where the call leaves it out.
static const Value **lowerGiven(Lowering *l, const Expr *call,
                                const Function *kernel) {
  Text signature = {0};
  FOR_EACH (parameter, kernel->parameters)
    textFormat(&signature, "%s=..., ", parameter->name);
  const Value **given =
      lowerArguments(l, call, kernel->name, textToArena(&signature, l->arena));
  for (intptr_t i = 0; i < kernel->parameters.count; i++) {
    const Parameter *parameter = &kernel->parameters.at[i];
    given[i] = given[i] == &ellipsisValue ? NULL : given[i];
    if (!given[i] && !parameter->initial && !isConstParameter(parameter))
      fail(l, "%s needs the argument '%s'", kernel->name, parameter->name);
    if (given[i] && isConstParameter(parameter) && !isConstant(given[i]))
      fail(l, "%s's '%s' must be known at compile time, but got %s",
           kernel->name, parameter->name, describe(l, given[i]));
  }
  return given;
}

//===--- Constants and dimensions -----------------------------------------===//

typedef struct {
  Callee callee;
  VEC(Name) names; // The keys of its presets.
} Inference;

static const Parameter *parameterNamed(const Function *kernel, Name name) {
  FOR_EACH (parameter, kernel->parameters)
    if (parameter->name == name)
      return parameter;
  return NULL;
}

// The first value counts, and the call is then checked against it.
static void preset(Lowering *l, Inference *inference, Name name,
                   const Value *value) {
  const Value *old = mapGet(&inference->callee.presets, name);
  if (!old)
    VEC_PUSH(l->arena, inference->names, name);
  if (!old || old == FREE_SIZE)
    mapSet(&inference->callee.presets, name, value);
}

static void inferSize(Lowering *l, Inference *inference, const Expr *size,
                      const Symbol *given) {
  if (size->kind != ExprName)
    return;
  const Parameter *own = parameterNamed(inference->callee.function, size->name);
  bool isKnown = given->kind == SymbolNumber && given->number > 0;
  if (own ? isKnown && isConstParameter(own) && !isTunedParameter(own)
          : !valueIn(homeFrame(l, inference->callee.function), size->name))
    preset(l, inference, size->name,
           isKnown ? intLiteral(l, given->number) : FREE_SIZE);
}

// Those that a view's annotation lists; none for any other.
static Exprs sizesOf(const Expr *annotation) {
  if (annotation->kind != ExprSubscript ||
      isNameExpr(annotation->subscript.base, "ptr"))
    return (Exprs){0};
  Expr *const *index = &annotation->subscript.index;
  return (*index)->kind == ExprTuple ? (*index)->items
                                     : (Exprs){(Expr **)index, 1};
}

static const Expr *typeOfParameter(const Expr *annotation) {
  if (annotation->kind != ExprSubscript)
    return annotation;
  return isNameExpr(annotation->subscript.base, "ptr")
             ? annotation->subscript.index
             : annotation->subscript.base;
}

static void inferFrom(Lowering *l, Inference *inference, const Expr *annotation,
                      const Value *given) {
  const Expr *type = typeOfParameter(annotation);
  Exprs sizes = sizesOf(annotation);
  if (given->kind == ValueView && given->axes.rank == sizes.count)
    for (int axis = 0; axis < sizes.count; axis++)
      inferSize(l, inference, sizes.at[axis], given->axes.at[axis]);
  const Parameter *own =
      type->kind == ExprName
          ? parameterNamed(inference->callee.function, type->name)
          : NULL;
  if (own && isConstParameter(own) &&
      (given->kind == ValueView || given->kind == ValuePointer))
    preset(l, inference, own->name, typeValue(l, given->element));
}

static Inference infer(Lowering *l, const Function *kernel,
                       const Value **given) {
  Inference inference = {{kernel, {l->arena}}};
  for (intptr_t i = 0; i < kernel->parameters.count; i++)
    if (given[i] && isConstParameter(&kernel->parameters.at[i]))
      preset(l, &inference, kernel->parameters.at[i].name, given[i]);
  for (intptr_t i = 0; i < kernel->parameters.count; i++)
    if (given[i] && kernel->parameters.at[i].annotation)
      inferFrom(l, &inference, kernel->parameters.at[i].annotation, given[i]);
  return inference;
}

bool isPreset(const Lowering *l, Name name, const Value **value) {
  const Value *preset = l->presets ? mapGet(l->presets, name) : NULL;
  *value = preset == FREE_SIZE ? NULL : preset;
  return preset;
}

//===--- The callee -------------------------------------------------------===//

static bool isSameConstant(const Value *a, const Value *b) {
  if (!a || !b || a->kind != b->kind)
    return false;
  if (!hasItems(a))
    return isIdentical(a, b);
  bool isSame = a->items.count == b->items.count;
  for (intptr_t i = 0; isSame && i < a->items.count; i++)
    isSame = isSameConstant(a->items.at[i], b->items.at[i]);
  return isSame;
}

static bool isSameCallee(const Inference *wanted, const Callee *known) {
  if (known->function != wanted->callee.function ||
      known->presets.count != wanted->callee.presets.count)
    return false;
  FOR_EACH (name, wanted->names)
    if (!isSameConstant(mapGet(&wanted->callee.presets, *name),
                        mapGet(&known->presets, *name)))
      return false;
  return true;
}

// Gives the kernel's constants values in `frame`, and lists the choices that
// are left to tune, as NAME=VALUE.
static Choices bindConstants(Lowering *l, const Function *kernel,
                             Frame *frame) {
  Frame *caller = l->frame;
  Position position = l->position;
  Choices all = {0};
  startFrame(l, frame, kernel);
  FOR_EACH (parameter, kernel->parameters) {
    Items choices =
        isConstParameter(parameter) ? bindConstant(l, parameter) : (Items){0};
    FOR_EACH (choice, choices)
      VEC_PUSH(l->arena, all,
               arenaFormat(l->arena, "%s=%s", parameter->name,
                           constantText(l, *choice)));
  }
  l->frame = caller;
  l->position = position;
  return all;
}

// Whether the presets only repeat what the kernel has when it stands alone.
static bool isExportedForm(Lowering *l, const Inference *inference) {
  if (!isExported(l, inference->callee.function))
    return false;
  Frame frame;
  bindConstants(l, inference->callee.function, &frame);
  FOR_EACH (name, inference->names) {
    const Value *value = mapGet(&inference->callee.presets, *name);
    const Variable *own = mapGet(&frame.byName, *name);
    if (own ? own->isTuned || !isSameConstant(value, own->value)
            : value != FREE_SIZE || mapGet(&l->definitionsByName, *name))
      return false;
  }
  return true;
}

static const char *privateName(Lowering *l, const Function *kernel) {
  MlirOperation module = mlirModuleGetOperation(l->graphFile->module);
  for (int number = 1;; number++) {
    Name name = internName(
        l->names, arenaFormat(l->arena, "%s_%d", kernel->name, number));
    if (!findKernel(module, name).ptr && !valueIn(&l->file, name))
      return name;
  }
}

// `forms` has names with blanks between them.
static bool listsForm(const char *forms, Name name) {
  for (size_t length; *forms; forms += length + (forms[length] == ' ')) {
    length = strcspn(forms, " ");
    if (length == strlen(name) && !strncmp(forms, name, length))
      return true;
  }
  return false;
}

// A rebuild of one form of a kernel takes other choices of its constants.
static void presetChoices(Lowering *l, const Function *kernel, Map *presets) {
  const FrontendOptions *options = l->graphFile->options;
  if (!options->form || !listsForm(options->form, kernel->name))
    return;
  for (intptr_t i = 0; i < options->choiceCount; i++) {
    const char *text = options->choices[i], *equals = strchr(text, '=');
    mapSet(presets, internBytes(l->names, text, equals - text),
           lowerDefinition(l, equals + 1, NULL));
  }
}

// Kernels of two files may have one name.
static const char *originOf(Lowering *l, const Function *kernel) {
  return kernel->home ? arenaFormat(l->arena, "%s:%s", kernel->home->fileName,
                                    kernel->name)
                      : kernel->name;
}

static MlirOperation lowerCallee(Lowering *l, const Inference *inference) {
  Function renamed = *inference->callee.function;
  renamed.name = privateName(l, &renamed);
  Map presets = {l->arena};
  FOR_EACH (name, inference->names)
    mapSet(&presets, *name, mapGet(&inference->callee.presets, *name));
  presetChoices(l, &renamed, &presets);

  Lowering outer = *l;
  l->presets = &presets;
  l->graph = NULL;
  l->trail = (Bindings){0};
  l->symbols =
      (Symbols){l->names, l->context, l->symbols.unknownCount, l->symbols.work};
  l->calledFrom = currentLocation(l);
  Choices choices = bindConstants(l, &renamed, &(Frame){0});
  lowerKernel(l, &renamed, l->graphFile->module);
  l->calledFrom = outer.calledFrom;
  l->presets = outer.presets;
  l->graph = outer.graph;
  l->trail = outer.trail;
  l->symbols.nonNegative = outer.symbols.nonNegative;
  l->symbols.zero = outer.symbols.zero;
  l->kernel = outer.kernel;
  l->frame = outer.frame;
  l->position = outer.position;

  MlirOperation op =
      findKernel(mlirModuleGetOperation(l->graphFile->module), renamed.name);
  setUnitAttr(op, AttrPrivate);
  setStringAttr(op, AttrOrigin, originOf(l, inference->callee.function));
  setStringAttr(op, AttrForm, renamed.name);
  FOR_EACH (choice, choices)
    appendStringAttr(op, AttrChoices, *choice);
  return op;
}

static MlirOperation findCallee(Lowering *l, const Function *kernel,
                                const Value **given) {
  Inference inference = infer(l, kernel, given);
  for (intptr_t i = 0; i < kernel->parameters.count; i++)
    if (given[i] && asDeviceScalar(l, given[i]))
      preset(l, &inference, kernel->parameters.at[i].name,
             typeValue(l, given[i]->element));
  FOR_EACH (known, l->graphFile->callees)
    if (isSameCallee(&inference, *known))
      return (*known)->op;
  inference.callee.op = lowerCallee(l, &inference);
  if (isExportedForm(l, &inference))
    setStringAttr(inference.callee.op, AttrPlain, kernel->name);
  Callee *kept = ARENA_NEW(l->arena, Callee);
  *kept = inference.callee;
  VEC_PUSH(l->arena, l->graphFile->callees, kept);
  return kept->op;
}

//===--- Arguments --------------------------------------------------------===//

static _Noreturn void failForType(Lowering *l, Name kernel,
                                  const Formal *formal, const Value *given) {
  const char *type = elementName(formal->element);
  fail(l, "%s's '%s' must be %s, but got %s", kernel, formal->name,
       formal->kind == PassedView
           ? arenaFormat(l->arena, "a view of %s with %d ax%cs", type,
                         formal->rank, formal->rank == 1 ? 'i' : 'e')
       : formal->kind == PassedPointer
           ? arenaFormat(l->arena, "a view or a pointer parameter of %s", type)
           : arenaFormat(l->arena, "a scalar that %s holds", type),
       describe(l, given));
}

static void noteAccess(Lowering *l, Name kernel, const Formal *formal,
                       const Part *part) {
  if (formal->isRead && !formal->isWritten && !part->isDefined &&
      !part->root->isWritten) {
    const char *message = arenaFormat(
        l->arena,
        "%s reads '%s' from an empty temporary that no call has written",
        kernel, formal->name);
    VEC_PUSH(l->arena, l->graph->earlyReads,
             {part->root,
              parentOf(definingOp(part->window.root)),
              {message, currentLocation(l)}});
    checkEarlyReads(l);
  }
  part->root->isRead |= formal->isRead;
  part->root->isWritten |= formal->isWritten;
}

// A pointer that is converted, or chosen at run time, has only an address.
static bool isPointerParameter(const Value *value) {
  return value->kind == ValuePointer && value->ir.ptr &&
         mlirValueIsABlockArgument(value->ir) && isIntLiteral(value->offset) &&
         !value->offset->integer;
}

static CallArgument passMemory(Lowering *l, Name kernel, const Formal *formal,
                               const Value *given) {
  bool isPointer = formal->kind == PassedPointer && isPointerParameter(given);
  if ((!isPointer && given->kind != ValueView) ||
      given->element != formal->element ||
      (formal->rank && formal->rank != given->axes.rank))
    failForType(l, kernel, formal, given);
  Part part = partOfView(l, given);
  noteAccess(l, kernel, formal, &part);
  if (isPointer || formal->rank)
    return (CallArgument){part.window};
  // A pointer may reach as far as the view's last element.
  Formula one = numberFormula(l->context, 1), span = one;
  for (int axis = 0; axis < part.window.rank; axis++)
    span = plus(span, times(minus(part.window.size[axis], 1),
                            part.window.stride[axis]));
  if (!(span = normalForm(span)))
    fail(l, "the formulas of this view are too long");
  return (CallArgument){
      {part.window.root, part.window.offset, 1, {span}, {one}}};
}

// A u64 of 2^63 or more has the bits of a negative i64, and the host holds only
// the bits. So only a smaller integer may pass to or from a u64.
static bool requireSameSign(Lowering *l, Name callee, const Formal *formal,
                            const Value *given) {
  bool crosses =
      isIntegerElement(formal->element) &&
      (formal->element == ElementU64) != (given->element == ElementU64);
  if (crosses && given->interval.low < 0) {
    Formula value = hostValueOf(l, given, "a scalar argument");
    require(l, atLeast(value, 0), "%s's '%s' has type %s, which cannot hold %s",
            callee, formal->name, elementName(formal->element),
            given->kind == ValueLiteral ? constantText(l, given)
                                        : formulaText(l->arena, value));
  }
  return crosses;
}

// The runtime converts to a float as the outermost operator's sign says.
static Formula passInteger(Lowering *l, Name kernel, const Formal *formal,
                           const Value *given) {
  requireSameSign(l, kernel, formal, given);
  Formula value = hostValueOf(l, given, "a scalar argument");
  bool isUnsigned = given->element == ElementU64;
  if (!isFloatElement(formal->element) ||
      isUnsigned == (value->kind == FormulaUnsigned))
    return value;
  return isUnsigned ? unsignedFormula(FormulaBitOr, value,
                                      numberFormula(l->context, 0))
                    : bitOr(value, 0);
}

static CallArgument passScalar(Lowering *l, Name kernel, const Formal *formal,
                               const Value *given) {
  bool wantsFloat = isFloatElement(formal->element);
  if (!isScalar(given) || (isFloatElement(given->element) && !wantsFloat))
    failForType(l, kernel, formal, given);
  if (!isFloatElement(given->element))
    return (CallArgument){.integer = passInteger(l, kernel, formal, given)};
  if (given->kind == ValueLiteral)
    return (CallArgument){
        .real = mlirFloatAttrDoubleGet(l->context, mlirF64TypeGet(l->context),
                                       literalAsFloat(given))};
  MlirValue parameter = graphParameter(l, given->ir);
  if (parameter.ptr)
    return (CallArgument){.parameter = parameter};
  fail(l,
       "%s's '%s' must be a constant or a parameter of the graph; the host "
       "does no arithmetic on floats, so leave that to the kernel",
       kernel, formal->name);
}

static CallArgument passDefault(Lowering *l, const Formal *formal) {
  if (isFloatElement(formal->element))
    return (CallArgument){.real = formal->initial};
  return (CallArgument){
      .integer = numberFormula(l->context, attrInt(formal->initial, 0))};
}

// `own` is how the callee writes the size that it wants.
static void requireSize(Lowering *l, Name callee, Name parameter, int axis,
                        Formula size, Formula own, Formula wanted) {
  if (size == wanted)
    return;
  const char *needed = formulaText(l->arena, own);
  if (wanted && wanted != own)
    needed = arenaFormat(l->arena, "its %s, which is %s", needed,
                         formulaText(l->arena, wanted));
  require(l, equals(size, wanted),
          "%s's '%s' has size %s on axis %d, but needs %s", callee, parameter,
          formulaText(l->arena, size), axis, needed);
}

static void checkCall(Lowering *l, Name kernel, Formals formals,
                      Formulas assertions, CallArguments arguments) {
  Map names = bindNames(l->arena, formals, arguments);
  for (intptr_t i = 0; i < arguments.count; i++) {
    for (int axis = 0; axis < formals.at[i].rank; axis++) {
      Formula own = formals.at[i].size[axis];
      requireSize(l, kernel, formals.at[i].name, axis,
                  arguments.at[i].window.size[axis], own,
                  substitute(own, &names));
    }
  }
  FOR_EACH (assertion, assertions)
    require(l, substitute(*assertion, &names), "%s's 'assert %s' fails", kernel,
            formulaText(l->arena, *assertion));
}

//===--- A graph's call of a graph ----------------------------------------===//

// Binds a parameter of the callee's frame, and the dimensions that it has
// first.
static void bindGiven(Lowering *l, Name graph, const Parameter *parameter,
                      const Value *given) {
  const Expr *annotation = parameter->annotation;
  if (!annotation)
    fail(l, "%s's '%s' needs a type", graph, parameter->name);
  Exprs sizes = sizesOf(annotation);
  Formal formal = {sizes.count                         ? PassedView
                   : annotation->kind == ExprSubscript ? PassedPointer
                                                       : PassedScalar,
                   parameter->name, .rank = (int)sizes.count};
  Element element = expectType(l, lowerExpr(l, typeOfParameter(annotation)),
                               "the type of a parameter");
  formal.element = element;
  given = given ? given : lowerExpr(l, parameter->initial);
  if (formal.kind == PassedScalar
          ? !isScalar(given) ||
                (isFloatElement(given->element) && !isFloatElement(element))
          : (given->kind != ValueView && given->kind != ValuePointer) ||
                given->element != element ||
                (formal.rank && formal.rank != axesOf(given).rank))
    failForType(l, graph, &formal, given);
  if (formal.kind == PassedScalar && requireSameSign(l, graph, &formal, given))
    given = convert(l, given, element == ElementU64 ? element : ElementI64);
  variableNamed(l, parameter->name)->value = given;
}

static void bindDimensions(Lowering *l, const Parameter *parameter) {
  Exprs sizes = sizesOf(parameter->annotation);
  for (int axis = 0; axis < sizes.count; axis++) {
    Name name = sizes.at[axis]->kind == ExprName ? sizes.at[axis]->name : NULL;
    if (name && !valueIn(l->frame, name) && !valueIn(fileFrame(l), name))
      variableNamed(l, name)->value =
          viewLength(l, valueIn(l->frame, parameter->name), axis);
  }
}

static void checkSizes(Lowering *l, Name graph, const Parameter *parameter) {
  Exprs sizes = sizesOf(parameter->annotation);
  for (int axis = 0; axis < sizes.count; axis++) {
    Formula wanted = hostValueOf(l, lowerExpr(l, sizes.at[axis]), "a size");
    Part part = partOfView(l, valueIn(l->frame, parameter->name));
    requireSize(l, graph, parameter->name, axis, part.window.size[axis], wanted,
                wanted);
  }
}

// It is inlined as a helper is, so its calls may be fused with the caller's.
void inlineGraph(Lowering *l, const Function *graph, const Value **given) {
  Frame *caller = l->frame, frame;
  if (caller->inlineDepth == MaxInlineDepth)
    fail(l, "calls nest more than %d deep", MaxInlineDepth);
  Position position = l->position;
  MlirLocation callSite = currentLocation(l);
  intptr_t mark = l->trail.count;
  Inference inference = infer(l, graph, given);
  l->presets = &inference.callee.presets;
  bindConstants(l, graph, &frame);
  l->presets = NULL;
  l->frame = &frame;
  frame.inlineDepth = caller->inlineDepth + 1;
  Parameters parameters = graph->parameters;
  FOR_EACH (parameter, parameters)
    if (!isConstParameter(parameter))
      bindGiven(l, graph->name, parameter, given[parameter - parameters.at]);
  FOR_EACH (parameter, parameters)
    bindDimensions(l, parameter);
  FOR_EACH (parameter, parameters)
    checkSizes(l, graph->name, parameter);
  frame.callSite = callSite;
  lowerStatements(l, graph->body, EndsFunction);
  l->trail.count = mark;
  l->frame = caller;
  l->position = position;
}

// `value` is null if the call leaves it out.
static CallArgument pass(Lowering *l, const Function *kernel,
                         const Parameter *parameter, const Formal *formal,
                         const Value *value) {
  if (!value)
    return passDefault(l, formal);
  if (formal->kind == PassedScalar)
    return passScalar(l, kernel->name, formal, value);
  const DeviceScalar *scalar = asDeviceScalar(l, value);
  if (scalar && parameter->annotation->kind != ExprSubscript) {
    VEC_PUSH(l->arena, l->graph->passedScalars, scalar);
    value = scalar->view;
  }
  return passMemory(l, kernel->name, formal, value);
}

static void noteWrites(Lowering *l, MlirOperation callee, Formals formals,
                       CallArguments arguments) {
  for (intptr_t i = 0; i < arguments.count; i++)
    if (formals.at[i].isWritten)
      VEC_PUSH(l->arena, l->graph->written, arguments.at[i].window.root);
  if (stringAttrIs(callee, AttrAnywhere, "readwrite"))
    VEC_PUSH(l->arena, l->graph->written, NO_VALUE);
}

const Value *callKernel(Lowering *l, const Expr *call, const Function *kernel) {
  const Value **given = lowerGiven(l, call, kernel);
  if (isGraph(kernel)) {
    inlineGraph(l, kernel, given);
    return &noneValue;
  }
  MlirOperation callee = findCallee(l, kernel, given);
  Formals formals = normalFormals(l->arena, callee);
  KernelCall step = {interfaceName(callee)};
  const Formal *formal = formals.at;
  intptr_t firstScalar = l->graph->passedScalars.count;
  FOR_EACH (parameter, kernel->parameters)
    if (!isConstParameter(parameter))
      VEC_PUSH(l->arena, step.arguments,
               pass(l, kernel, parameter, formal++,
                    given[parameter - kernel->parameters.at]));
  checkOwnWrites(l, firstScalar, formals, step.arguments);
  checkDeviceScalars(l);
  noteWrites(l, callee, formals, step.arguments);
  checkCall(l, kernel->name, formals, interfaceOf(l->arena, callee).assertions,
            step.arguments);
  Builder b = stepBuilder(l);
  buildGraphCall(&b, &l->graph->graph, &step);
  l->graph->hasCall = true;
  return &noneValue;
}
