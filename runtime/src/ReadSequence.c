// ReadSequence.c: the lines of a launch description that make up a graph.
#include "Sequence.h"

#include <string.h>

enum { MAX_NESTING = 64 };

typedef struct {
  Reader *r;
  const Description *description;
  Sequence *sequence;
  const Order *loop; // The innermost one that is being read, or null.
} SequenceReader;

static int findTemporary(const Sequence *sequence, const char *name) {
  for (int i = 0; i < sequence->temporaryCount; i++)
    if (strcmp(sequence->temporaries[i].name, name) == 0)
      return i;
  return -1;
}

static bool isInScope(const SequenceReader *s, int temporary) {
  const Order *loop = s->loop,
              *owner = s->sequence->temporaries[temporary].loop;
  while (loop && loop != owner)
    loop = loop->loop;
  return loop == owner;
}

static void readTemporaries(const SequenceReader *s) {
  Reader *r = s->r;
  Sequence *sequence = s->sequence;
  for (; take(r, "temporary"); endLine(r)) {
    Temporary temporary = {.zeroed = take(r, "zeroed"), .loop = s->loop};
    temporary.name = readDollarName(r);
    temporary.type = readType(r);
    temporary.count = readFormula(r);
    if (findTemporary(sequence, temporary.name) >= 0)
      reject(r, "'%s' is declared twice", temporary.name);
    if (sequence->temporaryCount == MAX_TEMPORARIES)
      reject(r, "a graph has at most %d temporaries", MAX_TEMPORARIES);
    sequence->temporaries[sequence->temporaryCount++] = temporary;
  }
}

static void readAxes(Reader *r, int rank, const Expression **items) {
  for (int axis = 0; axis < rank; axis++) {
    items[axis] = readExpression(r);
    expect(r, axis + 1 < rank ? "," : "]");
  }
}

static Passed readMemory(const SequenceReader *s, const TilecParam *wanted) {
  Reader *r = s->r;
  Passed passed = {.temporary = -1};
  const char *start = r->at;
  bool isTemporary = take(r, "$");
  r->at = start;
  const char *name = isTemporary ? readDollarName(r) : readIdentifier(r);
  const Symbol *symbol = lookUp(r, name);
  if (isTemporary)
    passed.temporary = findTemporary(s->sequence, name);
  else if (symbol && symbol->kind == SYMBOL_MEMORY)
    passed.param = symbol->param;
  if (!passed.param && passed.temporary < 0)
    reject(r, "'%s' is no view, pointer or temporary", name);
  if (!passed.param && !isInScope(s, passed.temporary))
    reject(r, "'%s' belongs to a loop that has ended", name);
  const TilecParam *own = passed.param ? &passed.param->info : NULL;
  if (wanted->type !=
      (own ? own->type : s->sequence->temporaries[passed.temporary].type))
    reject(r, "'%s' has the wrong type for '%s'", name, wanted->name);
  if (!take(r, "[")) {
    if (!own || (wanted->rank && own->rank != wanted->rank))
      reject(r, "'%s' needs sizes and strides", name);
    return passed;
  }
  passed.rank = wanted->rank ? wanted->rank : 1;
  readAxes(r, passed.rank, passed.sizes);
  expect(r, "strides");
  expect(r, "[");
  readAxes(r, passed.rank, passed.strides);
  passed.offset = take(r, "at") ? readExpression(r) : NULL;
  return passed;
}

// A scalar of the graph's, a formula, or `float` and a literal.
static Passed readScalar(Reader *r, const TilecParam *wanted) {
  Passed passed = {.temporary = -1};
  const char *start = r->at;
  bool isFloat = wanted->type > TILEC_U64;
  if (isFloat && take(r, "float") && take(r, "(")) {
    tilecStoreFloat(wanted->type, &passed.bits, readFloat(r));
    expect(r, ")");
    return passed;
  }
  r->at = start + strspn(start, " ");
  const Symbol *symbol =
      identifierLength(r->at) ? lookUp(r, readIdentifier(r)) : NULL;
  if (symbol && symbol->param && symbol->kind != SYMBOL_MEMORY &&
      strchr(",)", *r->at) &&
      (symbol->param->info.type == wanted->type ||
       (isFloat && symbol->kind == SYMBOL_FLOAT))) {
    passed.param = symbol->param;
    return passed;
  }
  r->at = start;
  passed.integer = readExpression(r);
  return passed;
}

static void readCall(const SequenceReader *s, Order *order) {
  Reader *r = s->r;
  order->callee = findDescribed(r, s->description);
  const TilecKernel *callee = &order->callee->info;
  if (callee->isGraph)
    reject(r, "'%s' is a graph, and only kernels can be called", callee->name);
  s->sequence->callCount++;
  s->sequence->calleeHasRawPointers |= callee->hasRawPointers;
  Passed *args = readerAlloc(r, callee->paramCount * sizeof *args);
  order->args = args;
  expect(r, "(");
  for (size_t i = 0; i < callee->paramCount; i++) {
    if (i)
      expect(r, ",");
    const TilecParam *wanted = callee->params[i];
    args[i] = wanted->kind == TILEC_PARAM_SCALAR ? readScalar(r, wanted)
                                                 : readMemory(s, wanted);
  }
  expect(r, ")");
}

static Order *readOrders(const SequenceReader *s, int depth);

static void readRequire(Reader *r, Order *order) {
  order->condition = readFormula(r);
  expect(r, ":");
  const char *start = r->at;
  r->at += strcspn(start, "\n");
  order->message = textSince(r, start);
}

static void readBranch(const SequenceReader *s, Order *order, int depth) {
  Reader *r = s->r;
  order->condition = readFormula(r);
  endLine(r);
  order->body = readOrders(s, depth + 1);
  if (take(r, "else")) {
    endLine(r);
    order->otherwise = readOrders(s, depth + 1);
  }
  expect(r, "end");
}

static void readLoop(const SequenceReader *s, Order *order, int depth) {
  Reader *r = s->r;
  order->counter = readIdentifier(r);
  expect(r, "in");
  expect(r, "range");
  Formula *range[] = {&order->start, &order->stop, &order->step};
  for (int i = 0; i < 3; i++) {
    expect(r, i ? "," : "(");
    *range[i] = readFormula(r);
  }
  expect(r, ")");
  endLine(r);
  order->counterSlot = declare(r, order->counter, SYMBOL_INTEGER, 1)->slot;
  SequenceReader inside = {r, s->description, s->sequence, order};
  readTemporaries(&inside);
  order->body = readOrders(&inside, depth + 1);
  expect(r, "end");
  // The counter goes out of scope.
  r->symbolCount--;
  r->slotCount--;
}

static Order *readOrders(const SequenceReader *s, int depth) {
  Reader *r = s->r;
  if (depth > MAX_NESTING)
    reject(r, "branches and loops nest at most %d deep", MAX_NESTING);
  Order *first = NULL;
  for (Order **tail = &first;; tail = &(*tail)->next, endLine(r)) {
    OrderKind kind;
    if (take(r, "require"))
      kind = ORDER_REQUIRE;
    else if (take(r, "call"))
      kind = ORDER_CALL;
    else if (take(r, "if"))
      kind = ORDER_IF;
    else if (r->version >= 2 && take(r, "for"))
      kind = ORDER_FOR;
    else
      return first;
    Order *order = *tail = readerAlloc(r, sizeof *order);
    *order = (Order){NULL, kind, s->loop, s->sequence->callCount + 1};
    if (kind == ORDER_REQUIRE)
      readRequire(r, order);
    else if (kind == ORDER_CALL)
      readCall(s, order);
    else
      (kind == ORDER_IF ? readBranch : readLoop)(s, order, depth);
    order->lastCall = s->sequence->callCount;
  }
}

const Sequence *readSequence(Reader *r, const Description *description) {
  Sequence *sequence = readerAlloc(r, sizeof *sequence);
  sequence->temporaries = readerAlloc(r, MAX_TEMPORARIES * sizeof(Temporary));
  SequenceReader s = {r, description, sequence};
  endLine(r);
  readTemporaries(&s);
  sequence->orders = readOrders(&s, 0);
  expect(r, "end");
  endLine(r);
  return sequence;
}
