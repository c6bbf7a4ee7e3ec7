// Atomics.c: atomics, volatile loads, cache hints and debug_barrier.
#include "Builtins.h"

#include <string.h>

// The argument's text, which must be one of `words`; null for None and "".
static const char *wordOf(Lowering *l, const Value *value, const char *role,
                          const char *const *words) {
  if (value == &noneValue || (value->kind == ValueString && !*value->string))
    return NULL;
  for (int i = 0; value->kind == ValueString && words[i]; i++)
    if (!strcmp(value->string, words[i]))
      return words[i];
  Text list = {0};
  for (int i = 0; words[i]; i++)
    textFormat(&list, "%s\"%s\"",
               !i             ? ""
               : words[i + 1] ? ", "
                              : " or ",
               words[i]);
  fail(l, "%s must be %s, but got %s", role, textToArena(&list, l->arena),
       describe(l, value));
}
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void setWord(MlirOperation op, const char *name, const char *word) {
  if (word)
    setStringAttr(op, name, word + (*word == '.'));
}

static void setHints(Lowering *l, MlirOperation op, CacheHints hints,
                     const char *const *modifiers) {
  setWord(op, "cache",
          wordOf(l, hints.cacheModifier, "cache_modifier", modifiers));
  setWord(op, "eviction",
          wordOf(l, hints.evictionPolicy, "eviction_policy",
                 WORDS("evict_first", "evict_last")));
}

const Value *loadWithHints(Lowering *l, const Value *place, const Value *mask,
                           const Value *other, CacheHints hints) {
  if (hints.isVolatile != &noneValue &&
      expectConstantBool(l, hints.isVolatile, "volatile")) {
    const Value *tile =
        updateMemory(l, place, "load",
                     other == &noneValue ? &falseValue : other, NULL, mask);
    setStringAttr(definingOp(tile->ir), "order", "relaxed");
    return tile;
  }
  const Value *tile = loadFrom(l, place, mask, other);
  setHints(l, definingOp(tile->ir), hints, WORDS(".ca", ".cg", ".cv"));
  return tile;
}

void storeWithHints(Lowering *l, const Value *place, const Value *value,
                    const Value *mask, CacheHints hints) {
  setHints(l, storeTo(l, place, value, mask), hints,
           WORDS(".wb", ".cg", ".cs", ".wt"));
}

// The dialect's name for what the built-in does to elements of this type.
static const char *updateName(Lowering *l, const Builtin *builtin,
                              Element element) {
  const char *name = builtin->opName;
  bool isReal = isFloatElement(element);
  bool isOrdered = !strcmp(name, "max") || !strcmp(name, "min");
  if (!strcmp(name, "exchange") || !strcmp(name, "cas"))
    return name;
  if (isReal && !isOrdered && strcmp(name, "add") != 0)
    fail(l, "%s needs integers, but the memory holds %s", builtin->name,
         elementName(element));
  return arenaFormat(l->arena, "%s%s", name,
                     isReal                     ? "f"
                     : !isOrdered               ? "i"
                     : isSignedElement(element) ? "si"
                                                : "ui");
}

// Pointers broadcast against the value.
static const Value *placeFor(Lowering *l, const Value *place,
                             const Value *value) {
  if (place->kind != ValuePointer)
    return place;
  Axes axes = broadcastAxes(l, axesOf(place->offset), axesOf(value));
  return withOffset(l, place,
                    broadcastTo(l, convert(l, place->offset, ElementI64), axes,
                                "the pointer"));
}

static const Value *maskOf(Lowering *l, const Value *mask) {
  return l->language->truth.numberMasksAtomic && isNumeric(mask)
             ? truth(l, mask)
             : mask;
}

static void setScope(Lowering *l, const Value *old, const Value *scope) {
  setWord(definingOp(old->ir), "scope",
          wordOf(l, scope, "scope", WORDS("gpu", "cta", "sys")));
}

// Sets the order of an atomic load or store, which is `usual` or "relaxed".
static void setOneWayOrder(Lowering *l, const Value *old, const Value *sem,
                           const char *usual) {
  const char *order = wordOf(l, sem, "sem", WORDS(usual, "relaxed"));
  setWord(definingOp(old->ir), "order", order ? order : usual);
}

static const Value *lowerAtomicLoad(Lowering *l, Arguments a) {
  const Value *old = updateMemory(l, placeFor(l, a.at[0], &falseValue), "load",
                                  &falseValue, NULL, maskOf(l, a.at[1]));
  setOneWayOrder(l, old, a.at[2], "acquire");
  setScope(l, old, a.at[3]);
  return old;
}

static const Value *lowerAtomicStore(Lowering *l, Arguments a) {
  const Value *place = placeFor(l, a.at[0], a.at[1]), *value = a.at[1];
  Element element = place->element;
  if (element == ElementBool || isFloat8Element(element)) {
    if (place->kind != ValuePointer)
      fail(l, "atomic_store needs a pointer to store %s", elementName(element));
    value = convert(l, expectNumeric(l, value, "the value"), element);
    value = (element == ElementBool ? convert : bitcast)(l, value, ElementU8);
    place = castPointer(l, place, pointerTypeValue(l, ElementU8));
  }
  const Value *old =
      updateMemory(l, place, "exchange", value, NULL, maskOf(l, a.at[2]));
  setOneWayOrder(l, old, a.at[3], "release");
  setScope(l, old, a.at[4]);
  return &noneValue;
}

static const Value *lowerAtomic(Lowering *l, Arguments a) {
  bool compares = !strcmp(a.builtin->opName, "cas");
  const Value *value = a.at[1 + compares];
  const Value *mask = maskOf(l, a.at[compares ? 5 : 2]);
  const Value *place = placeFor(l, a.at[0], value);
  const Value *old =
      updateMemory(l, place, updateName(l, a.builtin, place->element), value,
                   compares ? a.at[1] : NULL, mask);
  if (elementWidth(old->element) < 16 && !isIntegerElement(old->element))
    fail(l,
         "%s needs integers, or floats of at least 16 bits, but the memory "
         "holds %s",
         a.builtin->name, elementName(old->element));
  setWord(definingOp(old->ir), "order",
          wordOf(l, a.at[3], "sem",
                 WORDS("acq_rel", "acquire", "release", "relaxed")));
  setScope(l, old, a.at[4]);
  return old;
}

static const Value *lowerBarrier(Lowering *l, Arguments a) {
  (void)a;
  buildEffect(builder(l), OpBarrier, NO_VALUES);
  return &noneValue;
}

#define ATOMIC(name, update)                                                   \
  {name, "pointer, val, mask=None, sem=None, scope=None", lowerAtomic,         \
   TakesPlace | IsMethod, update}

const Builtin atomicBuiltins[] = {
    ATOMIC("atomic_add", "add"),
    ATOMIC("atomic_max", "max"),
    ATOMIC("atomic_min", "min"),
    ATOMIC("atomic_and", "and"),
    ATOMIC("atomic_or", "or"),
    ATOMIC("atomic_xor", "xor"),
    ATOMIC("atomic_xchg", "exchange"),
    {"atomic_cas", "pointer, cmp, val, sem=None, scope=None, mask=None",
     lowerAtomic, TakesPlace | IsMethod, "cas"},
    {"atomic_load", "pointer, mask=None, sem=None, scope=None", lowerAtomicLoad,
     TakesPlace | IsMethod},
    {"atomic_store", "pointer, val, mask=None, sem=None, scope=None",
     lowerAtomicStore, TakesPlace | IsMethod},
    {"debug_barrier", "", lowerBarrier},
    {NULL},
};
