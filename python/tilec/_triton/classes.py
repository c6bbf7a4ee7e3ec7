"""Source text for live Enums, NamedTuples and aggregates, whose meaning the compiler knows."""

import enum
import json
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from .objects import is_name, python_function

# What these did to an Enum's members is read from the members, or a kernel cannot see it.
_HARMLESS_METHODS = frozenset(
    "__format__ __hash__ __init__ __new__ __reduce_ex__ __repr__ __str__ _generate_next_value_ "
    "_missing_".split()
)
_ORDER = {"__ge__", "__gt__", "__le__", "__lt__"}


def _own_attributes(kind: type) -> dict[str, object]:
    own = [base for base in kind.__mro__ if base.__module__ not in ("enum", "builtins")]
    return {name: value for base in reversed(own) for name, value in vars(base).items()}


def _enum_bases(kind: Any) -> str | None:
    mixin = kind._member_type_
    if mixin not in (object, int, str):
        return None
    for name in ("IntFlag", "Flag", "IntEnum", "StrEnum"):
        if issubclass(kind, getattr(enum, name, ())):
            return f"enum.{name}"
    return "enum.Enum" if mixin is object else f"{mixin.__name__}, enum.Enum"


def is_enum(kind: object) -> bool:
    """Whether it is an Enum that can be written out, as one that redefines an operator cannot."""
    if not isinstance(kind, enum.EnumMeta) or not _enum_bases(kind):
        return False
    base: Any = getattr(kind, "_member_type_")  # noqa: B009 (it is not in the type stubs)
    # A plain Enum has no order, so the compiler refuses to use one that it is given.
    harmless = _HARMLESS_METHODS | (_ORDER if base is object else set())
    for name, method in _own_attributes(kind).items():
        is_own = isinstance(method, FunctionType) and method.__module__ != "enum"
        replaces = hasattr(base, name) or hasattr(enum.Flag, name) or name == "__len__"
        if is_own and replaces and name not in harmless:
            return False
    return all(map(is_name, kind.__members__))


def _has_simple_values(kind: Any) -> bool:
    return all(type(member._value_) in (int, str) for member in kind.__members__.values())


def member_attributes(kind: Any) -> set[str]:
    """Those of an Enum's members that the compiler cannot work out from `enum_text`'s values."""
    names = {*_own_attributes(kind), *(name for member in kind for name in vars(member))}
    names -= {*kind.__members__, "_value_", "_name_"}
    return names if _has_simple_values(kind) else names | {"value", "_value_"}


def enum_text(kind: Any, name: str, tables: Mapping[str, str]) -> str:
    """`tables` names, for each further attribute, a dictionary of its values by member name."""
    lines = [f"class {name}({_enum_bases(kind)}):", "    pass"]
    is_simple = _has_simple_values(kind)
    for label, member in kind.__members__.items():
        value = (
            member._value_
            if is_simple or kind._member_type_ is not object
            else f"<{member._name_}>"
        )
        lines.append(f"    {label} = {json.dumps(value, ensure_ascii=False)}")
    for attribute, table in tables.items():
        lines += ["    @property", f"    def {attribute}(self): return {table}[self.name]"]
    if getattr(kind.__str__, "__module__", "enum") != "enum":
        lines.append("    def __str__(self): pass")  # The compiler then refuses to print one.
    return "\n".join(lines)


def is_named_tuple(kind: object) -> bool:
    """Whether it is one that takes just its fields."""
    if not isinstance(kind, type) or kind.__bases__ != (tuple,) or not hasattr(kind, "_fields"):
        return False
    return all(is_name(field) and field[0] != "_" for field in kind._fields)


def _field_text(field: str, defaults: Mapping[str, str | None]) -> str:
    return f"    {field}: object" + (f" = {defaults[field]}" if field in defaults else "")


def named_tuple_text(kind: Any, name: str, defaults: Mapping[str, str | None]) -> str:
    fields = [_field_text(field, defaults) for field in kind._fields]
    return "\n".join([f"class {name}(typing.NamedTuple):", "    pass", *fields])


def is_aggregate(kind: object) -> bool:
    return isinstance(kind, type) and getattr(kind, "__triton_aggregate__", False)


def aggregate_methods(kind: Any) -> dict[str, Any]:
    """With its own `__init__`, which Triton keeps apart."""
    methods = {name: member for name, member in vars(kind).items() if python_function(member)}
    init = kind.hash_attrs[0]
    is_own = isinstance(init, FunctionType) and not init.__module__.startswith("triton.")
    return methods | ({"__init__": init} if is_own or python_function(init) else {})


def aggregate_text(
    kind: Any, name: str, defaults: Mapping[str, str | None], special: Mapping[str, str]
) -> str:
    """`special` names the global that will hold each method such as `__init__`."""
    lines = ["@triton.aggregate", f"class {name}:", "    pass"]
    for field in getattr(kind, "__aggregate_fields__", ()):  # Triton 3.6 needs an __init__.
        lines.append(_field_text(field, defaults))
    for method, target in special.items():
        lines.append(f"    def {method}(*args, **kwargs): return {target}(*args, **kwargs)")
    return "\n".join(lines)
