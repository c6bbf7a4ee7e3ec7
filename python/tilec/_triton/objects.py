"""Tells Triton's objects apart, and constants from one another."""

import enum
import functools
import keyword
import numbers
import sys
from collections.abc import Callable
from types import (
    BuiltinFunctionType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    SimpleNamespace,
)
from typing import Any

from .._elements import is_dtype
from .._frames import as_number

LANGUAGE = "triton.language"
MAX_DEPTH = 8  # Of objects in the attributes of objects.


@functools.lru_cache(maxsize=1024)
def _triton_classes(kind: type) -> frozenset[str]:
    return frozenset(c.__name__ for c in kind.__mro__ if c.__module__.startswith("triton."))


def is_triton_class(value: object, name: str) -> bool:
    return name in _triton_classes(type(value))  # type: ignore[arg-type]


def plain(value: Any) -> Any:
    """The value without tl.constexpr round it."""
    while is_triton_class(value, "constexpr"):
        value = value.value
    return value


def is_name(word: object) -> bool:
    return isinstance(word, str) and word.isidentifier() and not keyword.iskeyword(word)


def python_function(value: Any) -> FunctionType | None:
    """The function inside Triton's decorators."""
    if not _triton_classes(type(value)):  # type: ignore[arg-type]
        return None
    while not isinstance(value, FunctionType) and hasattr(value, "fn"):
        value = value.fn
    return value if isinstance(value, FunctionType) else None


def builtin_origin(value: Any) -> tuple[str, str] | None:
    """The module and the name of a function or class that the compiler knows by name."""
    value = python_function(value) or value
    if not isinstance(value, FunctionType | BuiltinFunctionType | type):
        return None
    module, name = value.__module__ or "", value.__name__
    if name == "PROPAGATE_NAN":
        return LANGUAGE, "PropagateNan"
    is_language = module.startswith(LANGUAGE) and not name.startswith("_")
    if is_language and ".extra" not in module and hasattr(sys.modules[LANGUAGE], name):
        return LANGUAGE, name
    return (module, name) if is_language or module in ("triton", "math") else None


@functools.lru_cache(maxsize=1024)
def _slots_of(kind: type) -> tuple[str, ...]:
    members = (member for base in kind.__mro__ for member in vars(base).items())
    return tuple(
        name
        for name, member in members
        if isinstance(member, MemberDescriptorType) and name[:2] != "__"
    )


def fields_of(value: object) -> dict[str, Any]:
    slots = {name: getattr(value, name) for name in _slots_of(type(value)) if hasattr(value, name)}  # type: ignore[arg-type]
    return {**getattr(value, "__dict__", {}), **slots}


def is_record(kind: type) -> bool:
    """Whether its objects have no state but their fields."""
    return kind is SimpleNamespace or (kind is not object and kind.__new__ is object.__new__)  # type: ignore[comparison-overlap]


def compares_by_value(kind: type) -> bool:
    return is_record(kind) and kind.__eq__ is not object.__eq__  # type: ignore[comparison-overlap]


class _Identity(tuple[int]):
    """Equal only for one object, which it keeps alive so that no other gets its id."""

    kept: object


def _identity(value: object, _depth: int) -> object:
    key = _Identity((id(value),))
    key.kept = value
    return key


def _sequence_key(value: Any, depth: int) -> object:
    return type(value), *[constant_key(item, depth) for item in value]


def _record_key(value: Any, depth: int) -> object:
    return type(value), *[
        (name, constant_key(v, depth + 1)) for name, v in fields_of(value).items()
    ]


def _other_key(value: Any, depth: int) -> object:
    if (number := as_number(value)) is not None:
        return type(value), repr(number)
    return (type(value), str(value)) if is_dtype(value) else _identity(value, depth)


@functools.lru_cache(maxsize=1024)
def _key_function(kind: type) -> Callable[[Any, int], object]:
    triton_classes = _triton_classes(kind)
    if issubclass(kind, enum.Enum):
        return _identity
    if kind is type(None) or issubclass(kind, int | str):
        return lambda value, _: (kind, value)
    if "constexpr" in triton_classes:
        return lambda value, depth: constant_key(value.value, depth)
    if "dtype" in triton_classes or kind is float:
        return lambda value, _: (kind, str(value))
    if issubclass(kind, tuple | list) or "tuple" in triton_classes:
        return _sequence_key
    if issubclass(kind, dict):
        return lambda value, depth: (kind, _sequence_key(value.items(), depth + 1))
    if kind is MethodType:  # Each read makes a new one.
        return lambda value, depth: (value.__func__, _identity(value.__self__, depth))
    if triton_classes:
        return _identity
    return (
        _record_key
        if compares_by_value(kind) and not issubclass(kind, numbers.Number)
        else _other_key
    )


def constant_key(value: Any, depth: int = 0) -> object:
    """Equal for two constants only if a kernel cannot tell them apart."""
    key_of = _key_function(type(value)) if depth < MAX_DEPTH else _identity  # type: ignore[arg-type]
    return key_of(value, depth)
