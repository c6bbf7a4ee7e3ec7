// ReadInterface.c: the lines of a launch description that give a kernel's
// parameters and assertions.
#include "Reader.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

TilecType readType(Reader *r) {
  const char *name = readIdentifier(r);
  for (TilecType type = TILEC_BOOL; tilecTypeName(type); type++)
    if (strcmp(name, tilecTypeName(type)) == 0)
      return type;
  reject(r, "there is no type '%s'", name);
}

static bool isInteger(TilecType type) { return type <= TILEC_U64; }

TilecAccess readAccess(Reader *r) {
  static const char names[][10] = {"none", "read", "write", "readwrite"};
  for (int access = 0; access < 4; access++)
    if (take(r, names[access]))
      return access;
  reject(r, "expected 'none', 'read', 'write' or 'readwrite'");
}

static uint64_t readIntegerDefault(Reader *r, TilecType type) {
  if (type == TILEC_BOOL)
    return take(r, "True") || (!take(r, "False") && readNumber(r, 0, 1));
  uint64_t most = UINT64_MAX >> (64 - 8 * tilecTypeBytes(type));
  if (type >= TILEC_U8)
    return readNumber(r, 0, most);
  return take(r, "-") ? 0 - readNumber(r, 0, most / 2 + 1)
                      : readNumber(r, 0, most / 2);
}

double readFloat(Reader *r) {
  const char *start = r->at + strspn(r->at, " \t");
  r->at = start + strcspn(start, " \t\r\n)");
  const char *word = textSince(r, start);
  // The program's own locale may write a comma for the point.
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain)
    longjmp(r->failed, FAIL_NO_MEMORY());
  locale_t before = uselocale(plain);
  char *end;
  double value = strtod(word, &end);
  uselocale(before);
  freelocale(plain);
  if (*end || !*word)
    reject(r, "'%s' is not a number", word);
  return value;
}

static const void *readDefault(Reader *r, TilecType type) {
  uint64_t *bits = NEW(r, uint64_t);
  if (isInteger(type))
    *bits = readIntegerDefault(r, type);
  else
    tilecStoreFloat(type, bits, readFloat(r));
  return bits;
}

// A size may use a name that a later line declares, so for now only find where
// each one starts.
static void skimSizes(Reader *r, TilecParam *view, const char **starts) {
  expect(r, "[");
  do {
    if (view->rank == TILEC_MAX_RANK)
      reject(r, "a view has at most %d sizes", TILEC_MAX_RANK);
    const char *start = starts[view->rank] = r->at;
    for (ptrdiff_t open = 0; *r->at && !strchr(open ? "\n" : "\n,]", *r->at);
         r->at++)
      open += (*r->at == '(') - (*r->at == ')');
    view->sizes[view->rank++] = textSince(r, start);
  } while (take(r, ","));
  expect(r, "]");
}

static bool readParam(Reader *r, Param *param, const char **sizeStarts) {
  TilecParam *info = &param->info;
  if (take(r, "view"))
    info->kind = TILEC_PARAM_VIEW;
  else if (take(r, "pointer"))
    info->kind = TILEC_PARAM_POINTER;
  else if (take(r, "scalar"))
    info->kind = TILEC_PARAM_SCALAR;
  else
    return false;
  info->name = readIdentifier(r);
  info->type = readType(r);
  param->elementBytes = (int)tilecTypeBytes(info->type);
  SymbolKind kind = SYMBOL_MEMORY;
  if (info->kind == TILEC_PARAM_SCALAR) {
    kind = isInteger(info->type) ? SYMBOL_INTEGER : SYMBOL_FLOAT;
    info->defaultValue = take(r, "=") ? readDefault(r, info->type) : NULL;
  } else {
    info->access = readAccess(r);
  }
  if (info->kind == TILEC_PARAM_VIEW)
    skimSizes(r, info, sizeStarts);
  Symbol *symbol = declare(r, info->name, kind, slotsOfParam(info));
  symbol->param = param;
  param->slot = symbol->slot;
  endLine(r);
  return true;
}

// Declares each name that stands bare in a view and is not a parameter.
static void declareDimensions(Reader *r, Kernel *kernel) {
  size_t most = kernel->info.paramCount * TILEC_MAX_RANK, count = 0;
  const char **names = readerAlloc(r, most * sizeof *names);
  kernel->dimensions = readerAlloc(r, most * sizeof(Dimension));
  kernel->firstDimensionSlot = r->slotCount;
  for (size_t i = 0; i < kernel->info.paramCount; i++) {
    const Param *view = kernel->params[i];
    for (int axis = 0; axis < view->info.rank; axis++) {
      const char *name = view->info.sizes[axis];
      if (!*name || name[identifierLength(name)] || lookUp(r, name))
        continue;
      declare(r, name, SYMBOL_INTEGER, 1);
      names[count] = name;
      kernel->dimensions[count++] = (Dimension){view, axis};
    }
  }
  kernel->info.dimensions = names;
  kernel->info.dimensionCount = count;
}

static void readParams(Reader *r, Kernel *kernel) {
  Param *params[MAX_PARAMS + 1];
  const TilecParam *infos[MAX_PARAMS + 1];
  const char *sizeStarts[MAX_PARAMS + 1][TILEC_MAX_RANK] = {0};
  size_t count = 0;
  while (readParam(r, params[count] = NEW(r, Param), sizeStarts[count])) {
    infos[count] = &params[count]->info;
    if (++count > MAX_PARAMS)
      reject(r, "a kernel has at most %d parameters", MAX_PARAMS);
  }
  kernel->params = copyOf(r, params, count * sizeof *params);
  kernel->info.params = copyOf(r, infos, count * sizeof *infos);
  kernel->info.paramCount = count;
  declareDimensions(r, kernel);

  const char *afterParams = r->at;
  for (size_t i = 0; i < count; i++)
    for (int axis = 0, rank = infos[i]->rank; axis < rank; axis++) {
      r->at = sizeStarts[i][axis];
      params[i]->sizes[axis] = readExpression(r);
      expect(r, axis + 1 < rank ? "," : "]");
    }
  r->at = afterParams;
}

void readInterface(Reader *r, Kernel *kernel) {
  kernel->interface = r->at;
  kernel->info.name = readIdentifier(r);
  endLine(r);
  readParams(r, kernel);
  for (Assertion **tail = &kernel->assertions; take(r, "assert"); endLine(r)) {
    Assertion *assertion = NEW(r, Assertion);
    assertion->condition = readFormula(r);
    APPEND(tail, assertion);
  }
  const char *end = r->at;
  while (strchr(" \t\r\n", end[-1]))
    end--;
  kernel->interfaceBytes = end - kernel->interface;
}
