// Iteration.c: loops over values, comprehensions and generators.
//
// As in Python, an item is fetched only when it is asked for, so a loop sees
// what its own body changes, and a generator is used up.
#include "Python.h"

#include <string.h>

Cursor cursorOver(Lowering *l, const Value *subject) {
  subject = expectKnown(l, NULL, unwrapped(subject));
  if (subject->kind == ValueIterator && subject->iterator->isView) {
    Cursor cursor = cursorOver(l, subject->iterator->cursors.at[0].subject);
    cursor.part = subject->iterator->cursors.at[0].part;
    return cursor;
  }
  const Class *class = classOf(subject);
  if (class && class->kind == ClassEnum)
    subject = tupleOf(l, class->members);
  bool isRange =
      subject->kind == ValueRange || subject->kind == ValueStaticRange;
  if (isRange && isConstant(subject))
    return (Cursor){subject, .next = subject->items.at[0]->integer};
  if (subject->kind == ValueString)
    return (Cursor){subject,
                    .length = (int64_t)strlen(expectAscii(l, subject))};
  if (subject->kind == ValueDict)
    return (Cursor){subject, .length = entriesOf(l, subject).count};
  if (subject->kind != ValueTuple && subject->kind != ValueRecord &&
      subject->kind != ValueIterator)
    fail(l,
         "expected a tuple, a dictionary or a range of constants, but got %s",
         describe(l, subject));
  return (Cursor){subject};
}

static const Value *nextInRange(Lowering *l, Cursor *cursor) {
  const Value *const *parts = cursor->subject->items.at;
  int64_t item = cursor->next, stop = parts[1]->integer,
          step = parts[2]->integer;
  if (step > 0 ? item >= stop : item <= stop)
    return NULL;
  if (__builtin_add_overflow(item, step, &cursor->next))
    cursor->next = stop;
  return intLiteral(l, item);
}

static const Value *nextEntry(Lowering *l, Cursor *cursor) {
  Items entries = cursor->subject->items;
  if (cursor->subject->kind == ValueDict && entries.count != cursor->length)
    fail(l, "the dictionary changes size during the loop");
  if (cursor->next >= entries.count)
    return NULL;
  const Value **entry = entries.at + cursor->next;
  cursor->next += 2;
  return cursor->part == ViewItems
             ? tupleOf(l, (Items){entry, 2})
             : entry[cursor->part == ViewValues ||
                     cursor->subject->kind == ValueRecord];
}

static bool passesConditions(Lowering *l, const Generator *generator) {
  FOR_EACH (condition, generator->conditions)
    if (!expectConstantBool(l, lowerCondition(l, *condition),
                            "the condition of a comprehension"))
      return false;
  return true;
}

// Binds the targets for the next element, and returns whether there is one.
static bool advanceTargets(Lowering *l, Iterator *iterator) {
  const Expr *expr = iterator->generator;
  while (iterator->cursors.count) {
    intptr_t level = iterator->cursors.count - 1;
    const Generator *generator = &expr->comprehension.generators.at[level];
    const Value *item = nextItem(l, &iterator->cursors.at[level]);
    if (!item) {
      iterator->cursors.count = level;
      continue;
    }
    assignTo(l, generator->target, item);
    if (!passesConditions(l, generator))
      continue;
    if (level + 1 == expr->comprehension.generators.count)
      return true;
    VEC_PUSH(l->arena, iterator->cursors,
             cursorOver(l, lowerExpr(l, generator[1].subject)));
  }
  return false;
}

// A dictionary's element is a pair.
static const Value *generate(Lowering *l, Iterator *iterator) {
  const Expr *expr = iterator->generator;
  Frame *outer = l->frame;
  Position position = l->position;
  intptr_t mark = l->trail.count;
  l->frame = iterator->frame;
  const Value *element = NULL;
  if (advanceTargets(l, iterator)) {
    const Value *key =
        expr->comprehension.key ? lowerExpr(l, expr->comprehension.key) : NULL;
    element = lowerExpr(l, expr->comprehension.element);
    element = key ? tupleOf(l, ITEMS(key, element)) : element;
  }
  l->trail.count = mark;
  l->position = position;
  l->frame = outer;
  return element;
}

static const Value *nextZipped(Lowering *l, Iterator *iterator) {
  Items items = {0};
  FOR_EACH (cursor, iterator->cursors) {
    const Value *item = nextItem(l, cursor);
    if (!item)
      return NULL;
    VEC_PUSH(l->arena, items, item);
  }
  return items.count ? compoundValue(l, ValueTuple, items) : NULL;
}

const Value *nextItem(Lowering *l, Cursor *cursor) {
  const Value *subject = expectKnown(l, NULL, cursor->subject);
  spend(l, 1);
  switch (subject->kind) {
  case ValueTuple:
    return cursor->next < subject->items.count
               ? subject->items.at[cursor->next++]
               : NULL;
  case ValueString:
    return cursor->next < cursor->length
               ? stringValue(
                     l,
                     internBytes(l->names, subject->string + cursor->next++, 1))
               : NULL;
  case ValueDict:
  case ValueRecord:
    return nextEntry(l, cursor);
  case ValueIterator: {
    Iterator *iterator = changeObject(l, subject, NULL)->iterator;
    if (iterator->isRunning)
      fail(l, "this iterator has stopped midway");
    iterator->isRunning = true;
    deepen(l);
    const Value *item =
        (iterator->generator ? generate : nextZipped)(l, iterator);
    l->depth--;
    iterator->isRunning = false;
    return item;
  }
  default:
    return nextInRange(l, cursor);
  }
}

Items iterate(Lowering *l, const Value *value) {
  if (value->kind == ValueTuple)
    return (Items){value->items.at, value->items.count, value->items.count};
  Items items = {0};
  Cursor cursor = cursorOver(l, value);
  for (const Value *item; (item = nextItem(l, &cursor));)
    VEC_PUSH(l->arena, items, item);
  return items;
}

Items reversedItems(Lowering *l, Items items) {
  Items reversed = {0};
  spend(l, items.count);
  for (intptr_t i = items.count - 1; i >= 0; i--)
    VEC_PUSH(l->arena, reversed, items.at[i]);
  return reversed;
}

static const Value *iteratorValue(Lowering *l, Iterator iterator) {
  return copyValue(l,
                   &(Value){ValueIterator, .object = newObject(l, true),
                            .iterator = memcpy(ARENA_NEW(l->arena, Iterator),
                                               &iterator, sizeof(iterator))});
}

const Value *dictView(Lowering *l, const Value *dict, ViewKind part) {
  Iterator view = {.isView = true};
  VEC_PUSH(l->arena, view.cursors, {dict, part});
  return iteratorValue(l, view);
}

const Value *zipOf(Lowering *l, Items subjects) {
  Iterator zip = {0};
  FOR_EACH (subject, subjects)
    VEC_PUSH(l->arena, zip.cursors, cursorOver(l, *subject));
  return iteratorValue(l, zip);
}

const Value *lowerComprehension(Lowering *l, const Expr *expr) {
  Iterator iterator = {.generator = expr};
  VEC_PUSH(l->arena, iterator.cursors,
           cursorOver(
               l, lowerExpr(l, expr->comprehension.generators.at[0].subject)));
  Frame *outer = l->frame;
  iterator.frame = openFrame(l, outer, outer->function);
  l->frame = outer;
  if (!expr->isList && !expr->comprehension.key) {
    capture(iterator.frame);
    return iteratorValue(l, iterator);
  }
  Items items = {0};
  for (const Value *element; (element = generate(l, &iterator));)
    if (expr->comprehension.key)
      setEntry(l, &items, element->items.at[0], element->items.at[1]);
    else
      VEC_PUSH(l->arena, items, element);
  iterator.frame->isOver = !iterator.frame->isCaptured;
  return newContainer(l, expr->comprehension.key ? ValueDict : ValueTuple,
                      items);
}
