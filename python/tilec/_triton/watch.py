"""Reads the live values that a kernel depends on, and tells later whether any has changed."""

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from .._shortcuts import define
from .objects import constant_key, is_triton_class, plain

ABSENT = object()


def _holds_mutable(value: object) -> bool:
    if isinstance(value := plain(value), tuple):
        return any(map(_holds_mutable, value))
    return isinstance(value, list | dict)


class Watch:
    """Each read gives ABSENT if there is no such value."""

    def __init__(self) -> None:
        self._objects: dict[str, Any] = {"key_of": constant_key}
        self._conditions: dict[str, str] = {}  # By the expression that is read.

    def _name(self, value: object) -> str:
        self._objects[name := f"object{id(value)}"] = value
        return name

    def _note(self, expression: str, value: Any, if_absent: str) -> Any:
        if value is ABSENT:
            self._conditions[expression] = if_absent
            return value
        condition = f"key_of({expression}) == {self._name(constant_key(value))}"
        if not _holds_mutable(value):
            condition = f"({expression} is {self._name(value)} or {condition})"
        self._conditions[expression] = condition
        if is_triton_class(value, "constexpr"):
            self.attribute(value, "value")
        return value

    def item(self, table: Mapping[Any, Any], key: str | bytes) -> Any:
        name = self._name(table)
        return self._note(f"{name}[{key!r}]", table.get(key, ABSENT), f"{key!r} not in {name}")

    def attribute(self, owner: object, attribute: str) -> Any:
        """`attribute` must be an identifier."""
        name = self._name(owner)
        value = getattr(owner, attribute, ABSENT)
        return self._note(f"{name}.{attribute}", value, f"not hasattr({name}, {attribute!r})")

    def variable(self, function: FunctionType, name: str) -> Any:
        """One of the function's closure, or else of its globals."""
        free = function.__code__.co_freevars
        if name not in free:
            return self.item(function.__globals__, name)
        try:
            return self.attribute((function.__closure__ or ())[free.index(name)], "cell_contents")
        except ValueError:  # It is not yet assigned.
            return ABSENT

    def checker(self) -> Callable[[], bool]:
        """Says whether all is as it was read. Every launch calls it, so it has no loop."""
        lines = [
            "def function():",
            "    try:",
            f"        return {' and '.join(self._conditions.values()) or 'True'}",
            "    except Exception:",
            "        return False",
        ]
        return define(lines, self._objects)  # type: ignore[no-any-return]
