"""Turns live Triton functions, and all that they refer to, back into source files.

Each function keeps its file's name and its own lines, so that diagnostics and line tables point at
the user's code. The values of its globals and closure follow it, as assignments and imports.
"""

import ast
import enum
import functools
import inspect
import json
import math
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from .._compiler import Source
from .._elements import is_dtype
from .._errors import CompileError
from .._frames import as_number

# The attributes that code reads from a value, and from those in turn.
Reads = dict[str, "Reads"]

_ABSENT = object()
_LANGUAGE = "triton.language"
_DEF = re.compile(r"\s*def\s+\w+\s*[(\[]")


@functools.cache
def _triton_classes(kind: type) -> frozenset[str]:
    return frozenset(c.__name__ for c in kind.__mro__ if c.__module__.startswith("triton."))


def is_triton_class(value: object, name: str) -> bool:
    return name in _triton_classes(type(value))  # type: ignore[arg-type]


def plain(value: Any) -> Any:
    """The value without tl.constexpr round it."""
    while is_triton_class(value, "constexpr"):
        value = value.value
    return value


def _python_function(value: Any) -> FunctionType | None:
    """The function inside Triton's decorators."""
    if not _triton_classes(type(value)):  # type: ignore[arg-type]
        return None
    while not isinstance(value, FunctionType) and hasattr(value, "fn"):
        value = value.fn
    return value if isinstance(value, FunctionType) else None


def _builtin_origin(value: Any) -> tuple[str, str] | None:
    """The module and the name of a function or class that the compiler knows by name."""
    value = _python_function(value) or value
    if not isinstance(value, FunctionType | BuiltinFunctionType | type):
        return None
    module, name = value.__module__ or "", value.__name__
    if name == "PROPAGATE_NAN":
        return _LANGUAGE, "PropagateNan"
    is_language = module.startswith(_LANGUAGE) and not name.startswith("_")
    if is_language and ".extra" not in module and hasattr(sys.modules[_LANGUAGE], name):
        return _LANGUAGE, name
    return (module, name) if is_language or module in ("triton", "math") else None


@dataclass(frozen=True)
class _Definition:
    name: str
    first_line: int
    lines: list[str]
    reads: Reads


def _gather_reads(node: ast.AST, ignored: set[str], reads: Reads) -> None:
    path = []
    while isinstance(node, ast.Attribute):
        path.append(node.attr)
        node = node.value
    if isinstance(node, ast.Name) and node.id not in ignored:
        for name in (node.id, *reversed(path)):
            reads = reads.setdefault(name, {})
        return
    for child in ast.iter_child_nodes(node):
        _gather_reads(child, ignored, reads)


@functools.lru_cache(maxsize=1024)
def _parse(code: CodeType, first_line: int, text: str) -> _Definition:
    # Only the first line loses its indentation, so the others keep their columns.
    text = text.lstrip()
    tree = ast.parse(text).body[0]
    assert isinstance(tree, ast.FunctionDef)
    reads: Reads = {}
    _gather_reads(tree.args, set(), reads)
    for statement in tree.body:
        _gather_reads(statement, {*code.co_varnames, *code.co_cellvars}, reads)
    return _Definition(tree.name, first_line, text.rstrip().split("\n"), reads)


def _definition_of(jitted: Any, function: FunctionType) -> _Definition:
    while not hasattr(jitted, "src") and jitted is not function:
        jitted = jitted.fn
    try:
        lines, start = jitted.raw_src, jitted.starting_line_number
    except AttributeError:
        try:
            lines, start = inspect.getsourcelines(function)
        except OSError:
            raise CompileError(f"cannot find the source of '{function.__qualname__}'") from None
    skipped = next(i for i, line in enumerate(lines) if _DEF.match(line))
    text = "".join(lines[skipped:])
    # Some projects rewrite a kernel's source after it is defined.
    current = getattr(jitted, "src", text)
    text = text if current.split() == text.split() else current
    return _parse(function.__code__, start + skipped, text)


def _lookup(function: FunctionType, name: str) -> object:
    free = function.__code__.co_freevars
    if name not in free:
        return function.__globals__.get(name, _ABSENT)
    try:
        return (function.__closure__ or ())[free.index(name)].cell_contents
    except ValueError:
        return _ABSENT


@dataclass(eq=False)
class _Unit:
    """One file for the compiler."""

    path: str
    module: str
    definitions: dict[str, _Definition] = field(default_factory=dict)
    bindings: dict[str, str] = field(default_factory=dict)  # The statement for each name.

    def source(self) -> Source:
        lines: list[str] = []
        for definition in sorted(self.definitions.values(), key=lambda d: d.first_line):
            lines += [""] * (definition.first_line - 1 - len(lines)) + definition.lines
        lines += [line for name, line in self.bindings.items() if name not in self.definitions]
        return Source(self.path, "\n".join(lines) + "\n", self.module)


def _holds_mutable(value: object) -> bool:
    if isinstance(value := plain(value), tuple):
        return any(map(_holds_mutable, value))
    return isinstance(value, list | dict)


class Snapshot:
    """The source of one kernel, with the values that its names have now."""

    def __init__(self, kernel: Any) -> None:
        self._units: dict[object, _Unit] = {}
        self._functions: dict[FunctionType, tuple[_Unit, str]] = {}
        self._objects: dict[int, object] = {}  # Those whose ids are keys of units.
        # For each global: how to read it, its value, and that value's key.
        self.watched: list[tuple[Callable[[], object], object, object]] = []
        self.unusable: dict[str, str] = {}  # The type of each name that got no value.
        self._main, self.kernel = self._add_function(kernel, kernel.fn)

    def sources(self) -> list[Source]:
        return [unit.source() for unit in self._units.values()]

    def is_current(self) -> bool:
        for read, value, key in self.watched:  # noqa: SIM110 (this is on the path of a launch)
            if (now := read()) is not value and constant_key(now) != key:
                return False
        return True

    def constant(self, value: object) -> str | None:
        """An expression for the value in the kernel's file, if there can be one."""
        return self._expression(self._main, value)

    def _unit(self, key: object, path: str) -> _Unit:
        if key not in self._units:
            # The compiler tells files apart by name, so a second part of one is spelled anew.
            while any(unit.path == path for unit in self._units.values()):
                folder, name = os.path.split(path)
                path = os.path.join(folder, ".", name)
            self._units[key] = _Unit(path, f"_tilec_{len(self._units)}")
        return self._units[key]

    def _add_function(self, jitted: Any, function: FunctionType) -> tuple[_Unit, str]:
        if function in self._functions:
            return self._functions[function]
        definition = _definition_of(jitted, function)
        path = function.__code__.co_filename
        path += "" if path.endswith(".py") else ".py"
        # Functions share a file if they agree on what every name means.
        is_global = _python_function(function.__globals__.get(definition.name)) is function
        is_shared = is_global and not function.__closure__
        unit = self._unit((path, id(function.__globals__)) if is_shared else function, path)
        if is_triton_class(jitted, "ConstexprFunction"):
            unit.bindings["_tilec_triton"] = "import triton as _tilec_triton"
            lines = ["@_tilec_triton.constexpr_function", *definition.lines]
            definition = replace(definition, first_line=definition.first_line - 1, lines=lines)
        unit.definitions[definition.name] = definition
        self._functions[function] = unit, definition.name
        for name, reads in definition.reads.items():
            self._follow(unit, name, functools.partial(_lookup, function, name), reads)
        return unit, definition.name

    def _follow(self, unit: _Unit, name: str, read: Callable[[], object], reads: Reads) -> None:
        value = read()
        if value is _ABSENT:
            return
        is_code = callable(plain(value)) or inspect.ismodule(value)
        if name not in unit.bindings and not is_code:
            # In a list it is kept alive, yet never taken for what is read.
            kept = [value] if _holds_mutable(value) else value
            self.watched.append((read, kept, constant_key(value)))
        if statement := self._statement(unit, name, value, reads):
            unit.bindings[name] = statement
        else:
            self.unusable[name] = type(plain(value)).__name__

    def _statement(self, unit: _Unit, name: str, given: Any, reads: Reads) -> str | None:
        """One that gives the name this value."""
        value = plain(given)
        if value is not given:
            reads = reads.get("value", reads)
        if isinstance(value, ModuleType) and value.__name__.split(".")[0] in ("triton", "math"):
            return f"import {value.__name__} as {name}"
        if origin := _builtin_origin(value):
            return f"from {origin[0]} import {origin[1]} as {name}"
        if function := _python_function(value):
            home, own_name = self._add_function(value, function)
            if home is unit:
                return f"{name} = {own_name}"
            return f"from {home.module} import {own_name} as {name}"
        is_record = isinstance(value, enum.Enum) or hasattr(value, "_fields")
        if not (reads and is_record) and (literal := self._literal(unit, value)):
            if value is not given:
                literal = f"{self._language(unit)}.constexpr({literal})"
            return f"{name} = {literal}"
        if not reads:
            return None
        # Any other object becomes a module with the attributes that are read.
        self._objects[id(value)] = value
        holder = self._unit(id(value), f"<{name}>.py")
        for attribute, deeper in reads.items():
            read = functools.partial(getattr, value, attribute, _ABSENT)
            self._follow(holder, attribute, read, deeper)
        return f"import {holder.module} as {name}"

    def _language(self, unit: _Unit) -> str:
        unit.bindings["_tilec_tl"] = f"import {_LANGUAGE} as _tilec_tl"
        return "_tilec_tl"

    def _literal(self, unit: _Unit, value: Any) -> str | None:
        if value is None:
            return "None"
        if isinstance(value, str):
            return json.dumps(value, ensure_ascii=False)
        if type(value).__name__ == "PROPAGATE_NAN":
            return f"{self._language(unit)}.PropagateNan.{value.name}"
        if (number := as_number(value)) is not None:
            is_special = isinstance(number, float) and not math.isfinite(number)
            return f'float("{number}")' if is_special else repr(number)
        if isinstance(value, tuple | list) or is_triton_class(value, "tuple"):
            items = [self._expression(unit, item) for item in value]
            return None if None in items else f"({''.join(f'{item}, ' for item in items)})"
        if type(value) is dict:
            pairs = [[self._expression(unit, part) for part in pair] for pair in value.items()]
            is_whole = all(all(pair) for pair in pairs)
            return f"{{{', '.join(f'{k}: {v}' for k, v in pairs)}}}" if is_whole else None
        if is_triton_class(value, "pointer_type"):
            return f"{self._language(unit)}.pointer_type({self._literal(unit, value.element_ty)})"
        if is_triton_class(value, "dtype"):
            return f"{self._language(unit)}.{value.codegen_name()}"
        # A kernel can only compare these.
        if isinstance(value, enum.Enum) or is_dtype(value):
            return json.dumps(str(value), ensure_ascii=False)
        return None

    def _expression(self, unit: _Unit, given: object) -> str | None:
        value = plain(given)
        if literal := self._literal(unit, value):
            return literal
        name = f"_tilec_value{len(unit.bindings)}"
        unit.bindings[name] = ""
        fields = [] if callable(value) else getattr(value, "__dict__", ())
        reads: Reads = {field: {} for field in fields if re.fullmatch(r"[A-Za-z]\w*", field)}
        unit.bindings[name] = self._statement(unit, name, value, reads) or ""
        return name if unit.bindings[name] else None


def constant_key(value: Any) -> object:
    """Equal for two constants only if they compile alike. Keep the value while using its key."""
    value = plain(value)
    kind = type(value)
    if value is None or kind in (int, bool, str):
        return kind, value
    if isinstance(value, tuple | list) or is_triton_class(value, "tuple"):
        return getattr(value, "_fields", ()), tuple(map(constant_key, value))
    if kind is dict:
        return kind, constant_key(list(value.items()))
    if (number := as_number(value)) is not None:
        return kind, repr(number)
    return str(value) if is_triton_class(value, "dtype") else id(value)
