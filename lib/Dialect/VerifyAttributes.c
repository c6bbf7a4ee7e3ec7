// VerifyAttributes.c: holds each `tile.` attribute to its line of
// Attributes.def.

#include "Rules.h"

#include "tilec/Dialect/Kernel.h"
#include "tilec/IR/Diagnostics.h"
#include "tilec/Support/Bits.h"

#include <inttypes.h>
#include <string.h>

typedef enum {
  OfModule = 1,
  OfKernel = 2,
  OfParameter = 4,
  OfLoop = 8,
  OfAccess = 16,
  OfReshape = 32,
  OfAlloc = 64,
  OfAnyOp = 128, // In a kernel.
} Owners;

static const char *const ownerNames[] = {
    "the module",          "a kernel",  "a parameter", "a loop",
    "an access to memory", "a reshape", "an alloc",    "an op in a kernel"};

// The length of an array, and the range of a number or of an array's numbers.
typedef struct {
  intptr_t length;
  int64_t least, most;
  bool isPowerOfTwo;
  const char *const *words; // If set, a string is one of these. Null ends them.
} Rule;

#define ANY {0, INT64_MIN, INT64_MAX}
#define LENGTH(count) {count, INT64_MIN, INT64_MAX}
#define RANGE(least, most) {0, least, most}
#define EACH(count, least, most) {count, least, most}
#define ONE_OF(...)                                                            \
  {                                                                            \
    .words = (const char *const[]) { __VA_ARGS__, NULL }                       \
  }
#define POWER_OF_TWO(most) {0, 1, most, true}

// Each gives null if the value fits, or else what it should be.
typedef const char *TypeCheck(Arena *arena, MlirAttribute value, Rule rule);

static bool obeys(int64_t number, Rule rule) {
  return number >= rule.least && number <= rule.most &&
         (!rule.isPowerOfTwo || isPowerOfTwo(number));
}

static const char *describeRange(Arena *arena, Rule rule) {
  if (rule.least == INT64_MIN)
    return "";
  if (rule.most == INT64_MAX)
    return arenaFormat(arena, " of at least %" PRId64, rule.least);
  return arenaFormat(arena, " from %" PRId64 " to %" PRId64, rule.least,
                     rule.most);
}

static const char *describeArray(Arena *arena, Rule rule, const char *entries) {
  return rule.length ? arenaFormat(arena, "%d %s%s", (int)rule.length, entries,
                                   describeRange(arena, rule))
                     : arenaFormat(arena, "an array of %s", entries);
}

static const char *checkFlag(Arena *arena, MlirAttribute value, Rule rule) {
  (void)arena, (void)rule;
  return mlirAttributeIsAUnit(value) ? NULL : "a flag, with no value";
}

static const char *checkInt(Arena *arena, MlirAttribute value, Rule rule) {
  if (mlirAttributeIsAInteger(value) && obeys(attrInt(value, 0), rule))
    return NULL;
  return arenaFormat(arena, "%s%s",
                     rule.isPowerOfTwo ? "a power of two" : "a number",
                     describeRange(arena, rule));
}

static const char *checkInts(Arena *arena, MlirAttribute value, Rule rule) {
  intptr_t count = attrInts(value, NULL, 0);
  bool ok = mlirAttributeIsADenseI64Array(value) &&
            (!rule.length || count == rule.length);
  for (intptr_t i = 0; ok && i < count; i++)
    ok = obeys(mlirDenseI64ArrayGetElement(value, i), rule);
  return ok ? NULL : describeArray(arena, rule, "numbers");
}

static const char *checkText(Arena *arena, MlirAttribute value, Rule rule) {
  if (!rule.words)
    return attrString(value) ? NULL : "a string";
  const char *list = "one of";
  for (const char *const *word = rule.words; *word; word++) {
    if (isString(value, *word))
      return NULL;
    list = arenaFormat(arena, "%s \"%s\"", list, *word);
  }
  return list;
}

static const char *checkTexts(Arena *arena, MlirAttribute value, Rule rule) {
  intptr_t count = arrayLength(value);
  bool ok = count && (!rule.length || count == rule.length);
  for (intptr_t i = 0; ok && i < count; i++)
    ok = stringAt(value, i);
  return ok ? NULL : describeArray(arena, rule, "strings");
}

static const char *checkArray(Arena *arena, MlirAttribute value, Rule rule) {
  (void)arena, (void)rule;
  return mlirAttributeIsAArray(value) ? NULL : "an array";
}

static const char *checkDictionary(Arena *arena, MlirAttribute value,
                                   Rule rule) {
  (void)arena, (void)rule;
  return mlirAttributeIsADictionary(value) ? NULL : "a dictionary";
}

static const char *checkFormula(Arena *arena, MlirAttribute value, Rule rule) {
  (void)arena, (void)rule;
  return attrFormula(value) ? NULL : "a #tile.formula";
}

static const char *checkFormulas(Arena *arena, MlirAttribute value, Rule rule) {
  if (recordOf(value).kind == RecordFormulas &&
      (!rule.length || formulaCount(value) == rule.length))
    return NULL;
  return rule.length
             ? arenaFormat(arena, "a #tile.formulas of %td", rule.length)
             : "a #tile.formulas";
}

static const char *checkSteps(Arena *arena, MlirAttribute value, Rule rule) {
  (void)arena, (void)rule;
  bool ok = mlirAttributeIsAArray(value);
  for (intptr_t i = 0; ok && i < arrayLength(value); i++)
    ok = readLaunchStep(mlirArrayAttrGetElement(value, i)).value;
  return ok ? NULL
            : "an array of #tile.guard, #tile.let, #tile.scratch and "
              "#tile.zeroed";
}

static const char *checkInterface(Arena *arena, MlirAttribute value,
                                  Rule rule) {
  (void)arena, (void)rule;
  return recordOf(value).kind == RecordInterface ? NULL : "a #tile.interface";
}

typedef struct {
  const char *name;
  TypeCheck *check;
  Owners owners;
  Rule rule;
} Declaration;

static const Declaration declarations[] = {
#define OP_ATTR(key, name, type)
#define ATTR(key, name, type, owners, rule, meaning)                           \
  {name, check##type, owners, rule},
#include "tilec/IR/Attributes.def"
};

static Owners ownersFor(MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind == OpModule || kind == OpFunc)
    return kind == OpModule ? OfModule : OfKernel;
  return OfAnyOp | (kind == OpFor ? OfLoop : 0) |
         (isAccess(kind) || kind == OpPrefetch ? OfAccess : 0) |
         (kind == OpReshape ? OfReshape : 0) | (kind == OpAlloc ? OfAlloc : 0);
}

static const char *describeOwners(Arena *arena, Owners owners) {
  const char *text = NULL;
  for (intptr_t i = 0; i < COUNT_OF(ownerNames); i++)
    if (owners >> i & 1)
      text = text ? arenaFormat(arena, "%s or %s", text, ownerNames[i])
                  : ownerNames[i];
  return text;
}

static bool verifyDeclared(Arena *arena, MlirOperation op, Owners owner,
                           MlirNamedAttribute attribute) {
  const char *name = mlirIdentifierStr(attribute.name).data;
  const Declaration *found = declarations;
  while (strcmp(found->name, name) != 0)
    if (++found == declarations + COUNT_OF(declarations))
      return opError(op, "there is no attribute %s", name);
  if (!(found->owners & owner))
    return opError(op, "%s belongs on %s", name,
                   describeOwners(arena, found->owners));
  const char *wanted = found->check(arena, attribute.attribute, found->rule);
  if (wanted)
    return opError(op, "%s must be %s", name, wanted);
  // The interface declares what a kernel's formulas may name.
  return found->check != checkInterface || verifyKernelFormulas(arena, op);
}

bool verifyTileAttribute(MlirOperation op, bool isOfParameter,
                         MlirNamedAttribute attribute) {
  Arena arena = {0};
  bool ok = verifyDeclared(
      &arena, op, isOfParameter ? OfParameter : ownersFor(op), attribute);
  arenaFree(&arena);
  return ok;
}

// MLIR lets any op carry any attribute whose name has no dialect.
bool verifyOwnAttributes(MlirOperation op) {
  for (intptr_t i = 0; i < mlirOperationGetNumDiscardableAttributes(op); i++) {
    const char *name =
        mlirIdentifierStr(mlirOperationGetDiscardableAttribute(op, i).name)
            .data;
    if (!strchr(name, '.'))
      return opError(op, "%s has no attribute '%s'", shortName(op), name);
  }
  return true;
}
