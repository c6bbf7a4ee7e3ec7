#include "tilec/Dialect/Graph.h"

#include "tilec/IR/Diagnostics.h"

static const char *const accessNames[] = {"none", "read", "write", "readwrite"};
static const char *const kindNames[] = {"view", "pointer", "scalar"};

//===--- Windows ----------------------------------------------------------===//

Window wholeWindow(Arena *arena, const Formal *view) {
  Window window = {view->name, "0", view->rank};
  for (int axis = 0; axis < view->rank; axis++) {
    window.size[axis] = view->size[axis];
    window.stride[axis] =
        axis == view->rank - 1
            ? "1"
            : arenaFormat(arena, "%s.stride%d", view->name, axis);
  }
  return window;
}

void makeDense(Arena *arena, Window *window) {
  const char *stride = "1";
  for (int axis = window->rank - 1; axis >= 0; axis--) {
    window->stride[axis] = stride;
    stride = formula(arena, "%s * %s", stride, window->size[axis]);
  }
}

const char *windowElements(Arena *arena, const Window *window) {
  const char *count = "1";
  for (int axis = 0; axis < window->rank; axis++)
    count = formula(arena, "%s * %s", count, window->size[axis]);
  return count;
}

bool sameWindow(const Window *a, const Window *b) {
  bool isSame = a->rank == b->rank && sameFormula(a->root, b->root) &&
                sameFormula(a->offset, b->offset);
  for (int axis = 0; isSame && axis < a->rank; axis++)
    isSame = sameFormula(a->size[axis], b->size[axis]) &&
             sameFormula(a->stride[axis], b->stride[axis]);
  return isSame;
}

static bool isBareName(const char *text) {
  int64_t number;
  return !strpbrk(text, " (-") && !formulaNumber(text, &number);
}

NamedFormulas bindNames(Arena *arena, Formals callee, CallArguments arguments) {
  // The first entry for a name counts, so a scalar's goes before any size's.
  NamedFormulas names = {0};
  for (intptr_t i = 0; i < callee.count; i++)
    if (callee.at[i].kind == PassedScalar)
      VEC_PUSH(arena, names, {callee.at[i].name, arguments.at[i].text});
  for (intptr_t i = 0; i < callee.count; i++)
    for (int axis = 0; axis < callee.at[i].rank; axis++)
      if (isBareName(callee.at[i].size[axis]))
        VEC_PUSH(arena, names,
                 {callee.at[i].size[axis], arguments.at[i].window.size[axis]});
  return names;
}

//===--- Reading ----------------------------------------------------------===//

typedef struct {
  Arena *arena;
  MlirAttribute lines;
  intptr_t next;
  const char *at; // In the line before `next`.
  bool hasFailed;
} Reader;

static bool nextLine(Reader *r) {
  const char *line = stringAt(r->lines, r->next);
  r->next += line != NULL;
  r->at = line ? line + strspn(line, " ") : "";
  return line;
}

static bool take(Reader *r, const char *token) {
  r->at += strspn(r->at, " ");
  bool isNext = !strncmp(r->at, token, strlen(token));
  r->at += isNext ? strlen(token) : 0;
  return isNext;
}

static void expect(Reader *r, const char *token) {
  r->hasFailed |= !take(r, token);
}

// Up to one of `ends` that is in no parentheses.
static const char *readUntil(Reader *r, const char *ends) {
  const char *start = r->at += strspn(r->at, " ");
  for (int depth = 0; *r->at && (depth || !strchr(ends, *r->at)); r->at++)
    depth += (*r->at == '(') - (*r->at == ')');
  r->hasFailed |= r->at == start;
  return arenaString(r->arena, start, r->at - start);
}

static const char *readFormula(Reader *r, const char *ends) {
  const char *text = formula(r->arena, "%s", readUntil(r, ends));
  r->hasFailed |= !text;
  return text ? text : "0";
}

static int readList(Reader *r, const char **items) {
  int count = 0;
  expect(r, "[");
  do
    items[count++] = readFormula(r, ",]");
  while (count < MaxRank && take(r, ","));
  expect(r, "]");
  return count;
}

static int indexAmong(const char *word, const char *const *names, int count) {
  for (int i = 0; i < count; i++)
    if (!strcmp(word, names[i]))
      return i;
  return -1;
}

bool readFormals(Arena *arena, MlirAttribute interface, Formals *formals) {
  Reader r = {arena, interface, 1};
  *formals = (Formals){0};
  while (nextLine(&r) && !assertedBy(r.at)) {
    int kind = indexAmong(readUntil(&r, " "), kindNames, COUNT_OF(kindNames));
    Formal formal = {kind, readUntil(&r, " ")};
    formal.type = readUntil(&r, " ");
    int access = kind == PassedScalar
                     ? 0
                     : indexAmong(readUntil(&r, " "), accessNames, 4);
    formal.isRead = access & 1;
    formal.isWritten = access & 2;
    formal.rank = kind == PassedView ? readList(&r, formal.size) : 0;
    r.hasFailed |= kind < 0 || access < 0;
    VEC_PUSH(arena, *formals, formal);
  }
  return !r.hasFailed && interfaceName(interface);
}

const char *interfaceName(MlirAttribute interface) {
  Reader r = {.lines = interface};
  return nextLine(&r) && take(&r, "kernel ") ? r.at : NULL;
}

const char *assertedBy(const char *line) {
  Reader r = {.at = line};
  return take(&r, "assert ") ? r.at : NULL;
}

static CallArgument readArgument(Reader *r, const Graph *graph) {
  CallArgument argument = {.text = readUntil(r, ",)[")};
  if (*r->at != '[') {
    FOR_EACH (formal, graph->formals)
      if (!strcmp(formal->name, argument.text))
        argument.window = wholeWindow(r->arena, formal);
    return argument;
  }
  Window *window = &argument.window;
  window->root = argument.text;
  window->rank = readList(r, window->size);
  expect(r, "strides");
  r->hasFailed |= readList(r, window->stride) != window->rank;
  window->offset = take(r, "at ") ? readFormula(r, ",)") : "0";
  return argument;
}

// Stops after an `else` or an `end`, and says whether it was an `else`.
static bool readSteps(Reader *r, Graph *graph, GraphSteps *steps, int depth) {
  r->hasFailed |= depth > 2 * MaxGraphNesting;
  while (!r->hasFailed && nextLine(r)) {
    GraphStep step = {0};
    if (!strcmp(r->at, "else") || !strcmp(r->at, "end"))
      return r->at[1] == 'l';
    if (take(r, "temporary ")) {
      Temporary temporary = {.isZeroed = take(r, "zeroed ")};
      temporary.name = readUntil(r, " ");
      temporary.type = readUntil(r, " ");
      temporary.count = readFormula(r, "");
      VEC_PUSH(r->arena, graph->temporaries, temporary);
      continue;
    }
    if (take(r, "require ")) {
      step = (GraphStep){StepRequire, readFormula(r, ":")};
      expect(r, ": ");
      step.message = r->at;
    } else if (take(r, "if ")) {
      step = (GraphStep){StepIf, readFormula(r, "")};
      if (readSteps(r, graph, &step.then, depth + 1))
        r->hasFailed |= readSteps(r, graph, &step.otherwise, depth + 1);
    } else {
      expect(r, "call ");
      step = (GraphStep){StepCall, .callee = readUntil(r, "(")};
      expect(r, "(");
      for (bool more = !take(r, ")"); more && !r->hasFailed;
           more = take(r, ","))
        VEC_PUSH(r->arena, step.arguments, readArgument(r, graph));
    }
    VEC_PUSH(r->arena, *steps, step);
  }
  r->hasFailed = true;
  return false;
}

bool readGraphs(Arena *arena, MlirOperation module, Graphs *graphs) {
  Reader r = {arena, getAttr(module, AttrGraphs)};
  *graphs = (Graphs){0};
  while (!r.hasFailed && stringAt(r.lines, r.next)) {
    VEC(MlirAttribute) lines = {0};
    while (nextLine(&r) && strcmp(r.at, "graph") != 0)
      VEC_PUSH(arena, lines, mlirArrayAttrGetElement(r.lines, r.next - 1));
    Graph graph = {mlirArrayAttrGet(mlirOperationGetContext(module),
                                    lines.count, lines.at)};
    r.hasFailed |= !readFormals(arena, graph.interface, &graph.formals);
    r.hasFailed |= readSteps(&r, &graph, &graph.steps, 0);
    VEC_PUSH(arena, *graphs, graph);
  }
  return !r.hasFailed || opError(module, "tile.graphs is malformed near '%s'",
                                 stringAt(r.lines, r.next - 1));
}

//===--- Writing ----------------------------------------------------------===//

static const char *listText(Arena *arena, const char *const *items, int count) {
  const char *text = items[0];
  for (int i = 1; i < count; i++)
    text = arenaFormat(arena, "%s, %s", text, items[i]);
  return text;
}

const char *formalLine(Arena *arena, const Formal *formal) {
  const char *line = arenaFormat(arena, "%s %s %s", kindNames[formal->kind],
                                 formal->name, formal->type);
  if (formal->kind != PassedScalar)
    line = arenaFormat(arena, "%s %s", line,
                       accessNames[formal->isRead + 2 * formal->isWritten]);
  return formal->rank ? arenaFormat(arena, "%s [%s]", line,
                                    listText(arena, formal->size, formal->rank))
                      : line;
}

static const char *argumentText(Arena *arena, const Graph *graph,
                                const CallArgument *argument) {
  const Window *window = &argument->window;
  if (!window->rank)
    return argument->text;
  FOR_EACH (formal, graph->formals) {
    Window whole = wholeWindow(arena, formal);
    if (sameWindow(window, &whole))
      return window->root;
  }
  bool isAtStart = sameFormula(window->offset, "0");
  return arenaFormat(arena, "%s[%s] strides [%s]%s%s", window->root,
                     listText(arena, window->size, window->rank),
                     listText(arena, window->stride, window->rank),
                     isAtStart ? "" : " at ", isAtStart ? "" : window->offset);
}

typedef struct {
  Arena *arena;
  const Graph *graph;
  VEC(MlirAttribute) lines;
} Writer;

static void writeLine(Writer *w, const char *line) {
  VEC_PUSH(w->arena, w->lines,
           stringAttr(mlirAttributeGetContext(w->graph->interface), line));
}

static void writeSteps(Writer *w, GraphSteps steps) {
  FOR_EACH (step, steps) {
    Text line = {0};
    if (step->kind == StepRequire) {
      textFormat(&line, "require %s: %s", step->condition, step->message);
    } else if (step->kind == StepCall) {
      textFormat(&line, "call %s(", step->callee);
      FOR_EACH (argument, step->arguments)
        textFormat(&line, "%s%s", argument > step->arguments.at ? ", " : "",
                   argumentText(w->arena, w->graph, argument));
      textFormat(&line, ")");
    } else {
      writeLine(w, arenaFormat(w->arena, "if %s", step->condition));
      writeSteps(w, step->then);
      if (step->otherwise.count)
        writeLine(w, "else");
      writeSteps(w, step->otherwise);
      textFormat(&line, "end");
    }
    writeLine(w, textToArena(&line, w->arena));
  }
}

static bool usesRoot(GraphSteps steps, const char *root) {
  FOR_EACH (step, steps) {
    FOR_EACH (argument, step->arguments)
      if (sameFormula(argument->window.root, root))
        return true;
    if (usesRoot(step->then, root) || usesRoot(step->otherwise, root))
      return true;
  }
  return false;
}

void appendGraph(Arena *arena, MlirOperation module, const Graph *graph) {
  Writer w = {arena, graph};
  MlirAttribute earlier[] = {getAttr(module, AttrGraphs), graph->interface};
  for (int part = 0; part < 2; part++)
    for (intptr_t i = 0; stringAt(earlier[part], i); i++)
      writeLine(&w, stringAt(earlier[part], i));
  writeLine(&w, "graph");
  FOR_EACH (temporary, graph->temporaries)
    if (usesRoot(graph->steps, temporary->name))
      writeLine(&w, arenaFormat(arena, "temporary %s%s %s %s",
                                temporary->isZeroed ? "zeroed " : "",
                                temporary->name, temporary->type,
                                temporary->count));
  writeSteps(&w, graph->steps);
  writeLine(&w, "end");
  setAttr(module, AttrGraphs,
          mlirArrayAttrGet(mlirOperationGetContext(module), w.lines.count,
                           w.lines.at));
}

MlirOperation findKernel(MlirOperation module, const char *name) {
  FOR_EACH_OP (op, blockOf(module, 0))
    if (isVariantOf(op, name))
      return op;
  return NO_OP;
}

void describeGraphs(MlirOperation module, Text *description) {
  const char *previous = NULL;
  FOR_EACH_OP (op, blockOf(module, 0)) {
    const char *name = interfaceName(getAttr(op, AttrKernel));
    if (name && isPrivate(op) && !sameFormula(name, previous))
      textFormat(description, "private %s\n", previous = name);
  }
  MlirAttribute lines = getAttr(module, AttrGraphs);
  for (intptr_t i = 0; stringAt(lines, i); i++)
    textFormat(description, "%s\n", stringAt(lines, i));
}
