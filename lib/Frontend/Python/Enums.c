// Enums.c: enumerations and flags.
//
// A member of an IntEnum is a literal, and one of a StrEnum a string, so a
// kernel can use it as such. Its object says which member it is.
#include "Python.h"

#include <string.h>

static const Value *newMember(Lowering *l, Scope *scope, Name name,
                              const Value *value) {
  const Class *class = scope->class;
  if (class->mixin == ValueString)
    expectString(l, value, "the value of this member");
  else if (class->mixin || class->kind == ClassFlag)
    expectConstantInt(l, value, "the value of this member");
  if (class->kind == ClassFlag && value->integer < 0)
    fail(l, "only running Python can make a negative flag");
  Value *member = copyValue(l, class->mixin ? value : &(Value){ValueMember});
  member->object = newObject(l, false);
  member->object->type = scope;
  member->object->name = name;
  member->object->value = value;
  return member;
}

static const Value *findMember(Lowering *l, const Class *class,
                               const Value *value) {
  spend(l, class->members.count / 4);
  FOR_EACH (member, class->members)
    if ((*member)->object == value->object ||
        expectConstantBool(
            l, binary(l, OperatorEqual, (*member)->object->value, value),
            "a comparison of members"))
      return *member;
  return NULL;
}

// Releases of Python differ on whether `auto()` follows the last value or the
// greatest, so those must be the same.
static const Value *automaticValue(Lowering *l, const Class *class, Name name,
                                   Items earlier) {
  if (class->mixin == ValueString && class->printsValue)
    return callValue(
        l, expectMember(l, stringValue(l, name), internName(l->names, "lower")),
        (Items){0});
  int64_t greatest = 0, last = 0;
  FOR_EACH (value, earlier) {
    last = expectConstantInt(l, *value, "a value before auto()");
    greatest = value == earlier.at ? last : maxInt(greatest, last);
  }
  if (last != greatest)
    fail(l, "this auto() depends on the release of Python");
  const Value *next = binaryInt(l, OperatorAdd, intLiteral(l, last), 1);
  return class->kind == ClassFlag ? nextPowerOfTwo(l, next) : next;
}

static bool isAutomatic(const Value *value) {
  return value->kind == ValueBuiltin && !strcmp(value->builtin->name, "auto");
}

void makeMembers(Lowering *l, Scope *scope) {
  Class *class = scope->class;
  Items earlier = {0};
  FOR_EACH (item, scope->names->variables) {
    Variable *variable = *item;
    Name name = variable->name;
    const Value *value = variable->value ? boundIn(l, scope, name) : NULL;
    bool isSpecial =
        *name == '_' && (name[1] == '_' || name[strlen(name) - 1] == '_');
    if (value && isSpecial && !isAmong(name, "__doc__ __repr__ __str__"))
      fail(l, "only running Python can make an enumeration that has '%s'",
           name);
    if (!value || isSpecial || value->kind == ValueHelper)
      continue;
    if (expectKnown(l, name, value)->kind == ValueNamespace && value->source)
      fail(l, "only running Python can tell whether '%s' is a member", name);
    value =
        isAutomatic(value) ? automaticValue(l, class, name, earlier) : value;
    Items parts = itemsOrOne(l, value);
    FOR_EACH (part, parts)
      if (isAutomatic(*part))
        fail(l, "only running Python can give an auto() inside a tuple");
    VEC_PUSH(l->arena, earlier, value);
    const Value *member = findMember(l, class, value);
    if (!member) {
      member = newMember(l, scope, name, value);
      VEC_PUSH(l->arena, class->members, member);
    }
    variable->value = member;
  }
  scope->names->takesDefinitions = false;
}

const Value *memberWithValue(Lowering *l, Scope *scope, const Value *value) {
  const Class *class = scope->class;
  const Value *member = findMember(l, class, unwrapped(value));
  if (member)
    return member;
  if (class->kind != ClassFlag)
    raiseError(l, "ValueError", "%s is not a valid %s", describe(l, value),
               class->declared->name);
  int64_t bits = expectConstantInt(l, value, "a flag"), named = 0;
  FOR_EACH (flag, class->members)
    named |= (*flag)->object->value->integer;
  if (bits & ~named)
    fail(l, "%s has bits that no %s has", describe(l, value),
         class->declared->name);
  return newMember(l, scope, NULL, intLiteral(l, bits));
}

const Value *memberNamed(Lowering *l, const Scope *scope, const Value *name) {
  const Value *member =
      valueIn(scope->names, expectString(l, name, "the name"));
  if (!member || !isEnumMember(expectKnown(l, name->string, member)))
    raiseError(l, "KeyError", "%s has no member '%s'",
               scope->class->declared->name, name->string);
  return member;
}

const Value *enumAttribute(Lowering *l, const Value *member, Name name) {
  const Object *object = member->object;
  const Value *own = classMember(l, object->type, member, name);
  if (own && !isEnumMember(own))
    return own;
  if (isAmong(name, "value _value_"))
    return object->value;
  if (!isAmong(name, "name _name_"))
    return NULL;
  if (!object->name)
    fail(l, "only running Python can name a combination of flags");
  return stringValue(l, object->name);
}

static bool isFlag(const Value *value) {
  return isEnumMember(value) && value->object->type->class->kind == ClassFlag;
}

static const Value *combineFlags(Lowering *l, Operator op, const Value *a,
                                 const Value *b) {
  const Value *flag = isFlag(a) ? a : b, *other = isFlag(a) ? b : a;
  Scope *type = flag->object->type;
  if (flag->kind == ValueLiteral && other->kind == ValueTile)
    return NULL;
  if (isEnumMember(other) ? other->object->type != type
                          : flag->kind != ValueLiteral || op == OperatorIn)
    fail(l, "'%s' does not apply to %s and %s", operatorSpelling(op),
         describe(l, a), describe(l, b));
  a = isEnumMember(a) ? a->object->value : a;
  b = isEnumMember(b) ? b->object->value : b;
  return op == OperatorIn
             ? binary(l, OperatorEqual, binary(l, OperatorBitAnd, a, b), a)
             : memberWithValue(l, type, binary(l, op, a, b));
}

const Value *enumOperation(Lowering *l, Operator op, const Value *a,
                           const Value *b) {
  if (!b && op == OperatorInvert && isFlag(a))
    fail(l, "'~' on a flag depends on the release of Python");
  if (!b)
    return NULL;
  if (op == OperatorIn && classOf(b) && isEnumMember(a) && !isFlag(a))
    return boolLiteral(a->object->type == b->source);
  bool combines = op >= OperatorBitAnd && op <= OperatorBitXor;
  return (combines && (isFlag(a) || isFlag(b))) ||
                 (op == OperatorIn && isFlag(b))
             ? combineFlags(l, op, a, b)
             : NULL;
}

// Null where a method, or the release of Python, decides.
const char *memberText(Lowering *l, const Value *member) {
  const Object *object = member->object;
  const Class *class = object->type->class;
  if (classMember(l, object->type, NULL, internName(l->names, "__str__")))
    return NULL;
  if (class->printsValue)
    return valueText(l, object->value);
  return class->mixin || !object->name
             ? NULL
             : arenaFormat(l->arena, "%s.%s", class->declared->name,
                           object->name);
}
