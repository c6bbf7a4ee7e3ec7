// Containers.c: lists and dictionaries.
//
// One changes in place, so that all its names see it. A slice may share its
// array, so only appending writes to that.
#include "Python.h"

#include <string.h>

Object *newObject(Lowering *l, bool isMutable) {
  Object *object = ARENA_NEW(l->arena, Object);
  *object = (Object){isMutable, .birth = ++l->host->clock, .block = l->block};
  return object;
}

Value *newContainer(Lowering *l, ValueKind kind, Items items) {
  items.capacity = items.count;
  Value *value = (Value *)compoundValue(l, kind, items);
  value->object = l->frame->isHost ? newObject(l, true) : NULL;
  return value;
}

static Items copyOf(Lowering *l, Items items) {
  Items copy = {0};
  appendItems(l, &copy, items);
  return copy;
}

// Replaces `count` items, from `start`, by `more`.
static void splice(Lowering *l, const Value *value, intptr_t start,
                   intptr_t count, Items more) {
  Items old = value->items, items = old;
  if (old.count - count + more.count > MaxHostItems)
    fail(l, "a list or a dictionary holds at most %d items", MaxHostItems);
  Value *changed = changeObject(
      l, value, count ? tupleOf(l, (Items){old.at + start, count}) : NULL);
  if (start < old.count)
    items = copyOf(l, (Items){old.at, start});
  appendItems(l, &items, more);
  appendItems(l, &items,
              (Items){old.at + start + count, old.count - start - count});
  changed->items = items;
}

//===--- Dictionaries -----------------------------------------------------===//

static bool isEnviron(const Value *value) {
  return value->object && value->object->isEnviron;
}

Items entriesOf(Lowering *l, const Value *dict) {
  dict = expectKnown(l, NULL, unwrapped(dict));
  if (dict->kind != ValueDict)
    fail(l, "expected a dictionary, but got %s", describe(l, dict));
  if (isEnviron(dict))
    fail(l, "only running Python can list the whole environment");
  return dict->items;
}

bool isSameKey(const Value *a, const Value *b) {
  a = unwrapped(a);
  b = unwrapped(b);
  if (a->kind == ValueLiteral && b->kind == ValueLiteral &&
      (a->element != b->element || isFloatElement(a->element)))
    return literalAsFloat(a) == literalAsFloat(b);
  if (a->kind != b->kind || !hasItems(a) || isMutable(a) || isMutable(b))
    return isIdentical(a, b);
  bool same = a->items.count == b->items.count;
  for (intptr_t i = 0; same && i < a->items.count; i++)
    same = isSameKey(a->items.at[i], b->items.at[i]);
  return same;
}

// A key must be one whose equality with any other is known.
static void checkKey(Lowering *l, const Value *key) {
  key = unwrapped(key);
  if (key->kind == ValueTuple && !isList(key)) {
    FOR_EACH (item, key->items)
      checkKey(l, *item);
  } else if (!isConstant(key)) {
    fail(l, "a key must be known at compile time, but got %s",
         describe(l, key));
  } else if (hasItems(key) || key->kind == ValueIterator ||
             (isOpaque(key) && !isTorchType(key))) {
    fail(l, "%s cannot be a key", describe(l, key));
  }
}

static intptr_t placeOfKey(Items entries, const Value *key) {
  intptr_t place = 0;
  while (place < entries.count && !isSameKey(entries.at[place], key))
    place += 2;
  return place;
}

const Value *entryIn(const Value *dict, const Value *key) {
  intptr_t place = placeOfKey(dict->items, key);
  return place < dict->items.count ? dict->items.at[place + 1] : NULL;
}

// In the environment, None stands for a variable that has been removed.
const Value *findEntry(Lowering *l, const Value *dict, const Value *key) {
  checkKey(l, key);
  spend(l, dict->items.count / 16);
  const Value *value = entryIn(dict, key);
  if (!isEnviron(dict))
    return value;
  Name name = expectString(l, unwrapped(key), "the name of a variable");
  value = value ? value : environmentVariable(l, name);
  if (value->kind == ValueUnknown)
    fail(l, "the environment variable %s %s", name, value->clause);
  return value == &noneValue ? NULL : value;
}

const Value *expectEntry(Lowering *l, const Value *dict, const Value *key) {
  const Value *value = findEntry(l, dict, key);
  if (!value)
    raiseError(l, "KeyError", "the dictionary has no entry for %s",
               describe(l, key));
  return value;
}

void setEntry(Lowering *l, Items *entries, const Value *key,
              const Value *value) {
  checkKey(l, key);
  spend(l, entries->count / 16);
  intptr_t place = placeOfKey(*entries, key);
  if (entries->at && place < entries->count)
    entries->at[place + 1] = value;
  else
    appendItems(l, entries, ITEMS(key, value));
}

const Value *withEntries(Lowering *l, const Value *dict, Items more) {
  Items entries = copyOf(l, entriesOf(l, dict));
  for (intptr_t i = 0; i < more.count; i += 2)
    setEntry(l, &entries, more.at[i], more.at[i + 1]);
  return newContainer(l, ValueDict, entries);
}

void storeEntry(Lowering *l, const Value *dict, const Value *key,
                const Value *value) {
  checkKey(l, key);
  spend(l, dict->items.count / 16);
  intptr_t place = placeOfKey(dict->items, key);
  if (place >= dict->items.count)
    splice(l, dict, place, 0, ITEMS(key, value));
  else
    changeObject(l, dict, dict->items.at[place + 1])->items.at[place + 1] =
        value;
}

Items entriesFrom(Lowering *l, const Value *source, const Value *keywords) {
  Items entries = {0};
  source = unwrapped(source);
  if (source->kind == ValueDict)
    entries = copyOf(l, entriesOf(l, source));
  Items pairs = source->kind == ValueDict ? (Items){0} : iterate(l, source);
  FOR_EACH (pair, pairs) {
    Items parts = iterate(l, *pair);
    if (parts.count != 2)
      fail(l, "expected a key and a value, but got %s", describe(l, *pair));
    setEntry(l, &entries, parts.at[0], parts.at[1]);
  }
  for (intptr_t i = 0; i < keywords->items.count; i += 2)
    setEntry(l, &entries, keywords->items.at[i], keywords->items.at[i + 1]);
  return entries;
}

//===--- Statements -------------------------------------------------------===//

intptr_t placeInList(Lowering *l, Items items, const Value *index) {
  index = unwrapped(index);
  int64_t place = index->kind == ValueLiteral && index->element == ElementBool
                      ? index->integer
                      : expectConstantInt(l, index, "the index of a tuple");
  if (place < -items.count || place >= items.count)
    raiseError(l, "IndexError", "the index %lld is outside a tuple of %d",
               (long long)place, (int)items.count);
  return place < 0 ? place + items.count : place;
}

static void replaceItems(Lowering *l, const Value *list, const Value *index,
                         const Value *value) {
  if (!isList(list))
    fail(l, "the items of %s cannot be changed here", describe(l, list));
  if (index->kind != ValueSlice) {
    splice(l, list, placeInList(l, list->items, index), 1,
           value ? ITEMS(value) : (Items){0});
    return;
  }
  Items more = value ? copyOf(l, iterate(l, value)) : (Items){0};
  const Value *const *parts = frozen(l, index)->items.at;
  if (parts[2] != &noneValue)
    failUnsupported(l, "changing a slice that has a step");
  int64_t count = list->items.count;
  int64_t start = expectSliceBound(l, parts[0], count, 0, "a slice's bound");
  int64_t stop = expectSliceBound(l, parts[1], count, count, "a slice's bound");
  splice(l, list, start, maxInt(stop - start, 0), more);
}

void storeItem(Lowering *l, const Value *base, const Value *key,
               const Value *value) {
  if (isEnviron(base))
    expectString(l, value, "the value of a variable");
  if (base->kind == ValueDict)
    storeEntry(l, base, key, value);
  else
    replaceItems(l, base, key, value);
}

void deleteItem(Lowering *l, const Value *base, const Value *key) {
  if (base->kind != ValueDict) {
    replaceItems(l, base, key, NULL);
    return;
  }
  expectEntry(l, base, key);
  if (isEnviron(base))
    storeEntry(l, base, key, &noneValue);
  else
    splice(l, base, placeOfKey(base->items, key), 2, (Items){0});
}

//===--- Methods ----------------------------------------------------------===//

static const Value *lowerAppend(Lowering *l, Arguments a) {
  splice(l, a.at[0], a.at[0]->items.count, 0, ITEMS(a.at[1]));
  return &noneValue;
}

static const Value *lowerExtend(Lowering *l, Arguments a) {
  Items more = copyOf(l, iterate(l, a.at[1]));
  splice(l, a.at[0], a.at[0]->items.count, 0, more);
  return &noneValue;
}

static const Value *lowerInsert(Lowering *l, Arguments a) {
  splice(l, a.at[0],
         expectSliceBound(l, unwrapped(a.at[1]), a.at[0]->items.count, 0,
                          "the index"),
         0, ITEMS(a.at[2]));
  return &noneValue;
}

static const Value *lowerPopItem(Lowering *l, Arguments a) {
  const Value *item =
      a.at[0]->items.at[placeInList(l, a.at[0]->items, a.at[1])];
  deleteItem(l, a.at[0], a.at[1]);
  return item;
}

static const Value *lowerClear(Lowering *l, Arguments a) {
  Items items =
      a.at[0]->kind == ValueDict ? entriesOf(l, a.at[0]) : a.at[0]->items;
  splice(l, a.at[0], 0, items.count, (Items){0});
  return &noneValue;
}

static const Value *lowerReverse(Lowering *l, Arguments a) {
  splice(l, a.at[0], 0, a.at[0]->items.count, reversedItems(l, a.at[0]->items));
  return &noneValue;
}

static const Value *lowerSort(Lowering *l, Arguments a) {
  const Value *sorted = callValue(
      l, pythonBuiltin(l, internName(l->names, "sorted")), (Items){a.at, 3});
  splice(l, a.at[0], 0, a.at[0]->items.count, sorted->items);
  return &noneValue;
}

static const Value *lowerCopy(Lowering *l, Arguments a) {
  return a.at[0]->kind == ValueDict
             ? withEntries(l, a.at[0], (Items){0})
             : newContainer(l, ValueTuple, copyOf(l, a.at[0]->items));
}

// `index`, `remove` and `count`.
static const Value *lowerSearch(Lowering *l, Arguments a) {
  Items items = a.at[0]->items;
  char method = *a.builtin->name;
  int64_t count = 0;
  for (intptr_t i = 0; i < items.count; i++) {
    if (!expectConstantBool(l, binary(l, OperatorEqual, items.at[i], a.at[1]),
                            "a comparison of items"))
      continue;
    if (method == 'r')
      splice(l, a.at[0], i, 1, (Items){0});
    if (method != 'c')
      return method == 'r' ? &noneValue : intLiteral(l, i);
    count++;
  }
  if (method != 'c')
    raiseError(l, "ValueError", "%s is not in the list", describe(l, a.at[1]));
  return intLiteral(l, count);
}

enum { Changes = TakesObjects | ChangesReceiver };

const Builtin listMethods[] = {
    {"append", "self, item", lowerAppend, Changes},
    {"extend", "self, items", lowerExtend, Changes},
    {"insert", "self, index, item", lowerInsert, Changes},
    {"pop", "self, index=-1", lowerPopItem, Changes},
    {"remove", "self, item", lowerSearch, Changes},
    {"clear", "self", lowerClear, Changes},
    {"reverse", "self", lowerReverse, Changes},
    {"sort", "self, *, key=None, reverse=False", lowerSort, Changes},
    {"copy", "self", lowerCopy, TakesObjects},
    {"index", "self, item", lowerSearch, TakesObjects},
    {"count", "self, item", lowerSearch, TakesObjects},
    {NULL},
};

static const Value *lowerGet(Lowering *l, Arguments a) {
  const Value *value = findEntry(l, a.at[0], a.at[1]);
  return value ? value : a.at[2];
}

static const Value *lowerSetDefault(Lowering *l, Arguments a) {
  if (!findEntry(l, a.at[0], a.at[1]))
    storeItem(l, a.at[0], a.at[1], a.at[2]);
  return lowerGet(l, a);
}

static const Value *lowerPopEntry(Lowering *l, Arguments a) {
  const Value *value = findEntry(l, a.at[0], a.at[1]);
  if (value || a.at[2] == &ellipsisValue)
    deleteItem(l, a.at[0], a.at[1]);
  return value ? value : a.at[2];
}

static const Value *lowerUpdate(Lowering *l, Arguments a) {
  Items entries = entriesFrom(l, a.at[1], a.at[2]);
  for (intptr_t i = 0; i < entries.count; i += 2)
    storeItem(l, a.at[0], entries.at[i], entries.at[i + 1]);
  return &noneValue;
}

static const Value *lowerView(Lowering *l, Arguments a) {
  char name = *a.builtin->name;
  return dictView(l, a.at[0],
                  name == 'k'   ? ViewKeys
                  : name == 'v' ? ViewValues
                                : ViewItems);
}

const Builtin dictMethods[] = {
    {"setdefault", "self, key, default=None", lowerSetDefault, Changes},
    {"pop", "self, key, default=...", lowerPopEntry, Changes},
    {"update", "self, entries=(), /, **more", lowerUpdate, Changes},
    {"clear", "self", lowerClear, Changes},
    {"get", "self, key, default=None", lowerGet, TakesObjects},
    {"copy", "self", lowerCopy, TakesObjects},
    {"keys", "self", lowerView, TakesObjects},
    {"values", "self", lowerView, TakesObjects},
    {"items", "self", lowerView, TakesObjects},
    {NULL},
};

const Value *updateInPlace(Lowering *l, Operator op, const Value *a,
                           const Value *b) {
  const Value *arguments[] = {a, b, &(Value){ValueDict}};
  if (isList(a) && op == OperatorAdd)
    lowerExtend(l, (Arguments){.at = arguments});
  else if (isList(a) && op == OperatorMultiply)
    splice(l, a, 0, a->items.count, binary(l, op, a, b)->items);
  else if (a->kind == ValueDict && isMutable(a) && op == OperatorBitOr)
    lowerUpdate(l, (Arguments){.at = arguments});
  else
    return binary(l, op, a, b);
  return a;
}
