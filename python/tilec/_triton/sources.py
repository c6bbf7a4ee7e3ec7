"""Turns live Triton functions, and all that they refer to, back into source files.

Each function keeps its file's name and its own lines, so that diagnostics and line tables point at
the user's code. The values of its globals and closure follow it, as assignments and imports.
"""

import builtins
import contextlib
import enum
import itertools
import json
import math
import os
from dataclasses import dataclass, field, replace
from types import FunctionType, ModuleType
from typing import Any

from .._compiler import Source
from .._elements import is_dtype
from .._errors import ArgumentError
from .._frames import as_number
from . import classes
from .definitions import WHOLE, Definition, Reads, definition_of, live_defaults
from .glossary import Glossary
from .objects import (
    LANGUAGE,
    MAX_DEPTH,
    builtin_origin,
    compares_by_value,
    constant_key,
    fields_of,
    is_name,
    is_record,
    is_triton_class,
    plain,
    python_function,
)
from .watch import ABSENT, Watch


@dataclass(eq=False)
class _Unit:
    """One file for the compiler."""

    path: str
    module: str
    definitions: dict[str, Definition] = field(default_factory=dict)
    bindings: dict[str, str] = field(default_factory=dict)  # The statement for each name.

    def bind(self, name: str, statement: str) -> str:
        self.bindings[name] = statement
        return name

    def source(self) -> Source:
        lines: list[str] = []
        for definition in sorted(self.definitions.values(), key=lambda d: d.first_line):
            lines += [""] * (definition.first_line - 1 - len(lines)) + definition.lines
        lines += [line for name, line in self.bindings.items() if name not in self.definitions]
        return Source(self.path, "\n".join(lines) + "\n", self.module)


def _is_as_compiler_knows_it(module: object, reads: Reads) -> bool:
    """Whether it is a module of Triton's, or `math`, and no project has put its own code there."""
    if not isinstance(module, ModuleType) or module.__name__.split(".")[0] not in (
        "triton",
        "math",
    ):
        return False
    for name, deeper in reads.items():
        member = getattr(module, name, None)
        if (function := python_function(member)) and not function.__module__.startswith("triton."):
            return False
        if isinstance(member, ModuleType) and not _is_as_compiler_knows_it(member, deeper):
            return False
    return True


def _is_small(value: object, depth: int) -> bool:
    """Whether all of its attributes can be taken, without taking in the whole process."""
    return not depth and not isinstance(value, ModuleType)


def _suits_literal(value: object, reads: Reads) -> bool:
    """A subclass of a tuple or of a float may have attributes that its literal lacks."""
    if classes.is_enum(type(value)) or not (
        hasattr(value, "_fields") or isinstance(value, enum.Enum)
    ):
        return True
    fields = getattr(value, "_fields", ()) if classes.is_named_tuple(type(value)) else ()
    return reads.keys() <= {WHOLE, *fields}


def _class_name(kind: type) -> str:
    return kind.__name__ if is_name(kind.__name__) else "Unnamed"


class Snapshot:
    """The source of one kernel, with the values that its names have now."""

    def __init__(self, kernel: Any, watch: Watch) -> None:
        self._watch = watch
        self._units: dict[object, _Unit] = {}
        self._functions: dict[FunctionType, tuple[_Unit, str]] = {}
        self._serials = itertools.count()
        self._words: set[str] = set()  # Those that could name an attribute.
        self._literals: set[object] = set()
        self._escaped: dict[_Unit, tuple[Any, int]] = {}  # Objects used whole, and their depths.
        self._given: set[tuple[_Unit, str]] = set()  # The attributes that those have got.
        self._enums: dict[Any, dict[str, str]] = {}  # The tables of each; see classes.enum_text.
        self.glossary = Glossary()
        self._main, self.kernel = self._add_function(kernel, kernel.fn)

    def constant(self, value: object) -> str | None:
        """An expression for the value in the kernel's file, if there can be one."""
        return self._expression(self._main, value, 0)

    def sources(self) -> list[Source]:
        """Call it last."""
        while self._add_attributes() or self._add_member_attributes():
            pass
        self._check_equalities()
        return [unit.source() for unit in self._units.values()]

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
        while not hasattr(jitted, "src") and jitted is not function:
            jitted = jitted.fn
        self._watch.attribute(jitted, "_src" if hasattr(jitted, "_src") else "src")
        definition = definition_of(jitted, function)
        path = function.__code__.co_filename
        path += "" if path.endswith(".py") else ".py"
        # Functions share a file if they agree on what every name means.
        is_global = python_function(function.__globals__.get(definition.name)) is function
        is_shared = is_global and not function.__closure__
        unit = self._unit((path, id(function.__globals__)) if is_shared else function, path)
        if is_triton_class(jitted, "ConstexprFunction"):
            unit.bindings["_tilec_triton"] = "import triton as _tilec_triton"
            lines = ["@_tilec_triton.constexpr_function", *definition.lines]
            definition = replace(definition, first_line=definition.first_line - 1, lines=lines)
        unit.definitions[definition.name] = definition
        self._functions[function] = unit, definition.name
        self._words |= definition.words
        self._literals.update(definition.literals)
        for name, reads in definition.reads.items():
            self._bind(unit, name, self._watch.variable(function, name), reads, 0)
        for attribute in ("__defaults__", "__kwdefaults__"):
            if getattr(function, attribute):
                self._watch.attribute(function, attribute)
        for parameter, name in definition.defaults.items():
            if not self._bind(unit, name, live_defaults(function)[parameter], {WHOLE: {}}, 0):
                self._bind_unusable(unit, name, parameter, live_defaults(function)[parameter])
        return unit, definition.name

    def _bind(self, unit: _Unit, name: str, value: object, reads: Reads, depth: int) -> bool:
        if value is ABSENT:
            return False
        if statement := self._statement(unit, name, value, reads, depth):
            unit.bindings.pop(name, None)  # It must follow the names that it uses.
            unit.bind(name, statement)
        elif depth or hasattr(builtins, name):
            # Left out, it would be taken for a built-in, or for an attribute that is missing.
            self._bind_unusable(unit, name, name, value)
        else:
            self.glossary.note_unusable(name, name, plain(value))
        return bool(statement)

    def _bind_unusable(self, unit: _Unit, name: str, shown: str, value: object) -> None:
        """An empty module stands for it, which is an error only where it is used."""
        empty = self._unit((unit, name), f"<{shown}>.py")
        unit.bind(name, f"import {empty.module} as {name}")
        self.glossary.note_object(empty.module, plain(value))
        for word in (empty.module, name):
            self.glossary.note_unusable(word, shown, plain(value))

    def _statement(
        self, unit: _Unit, name: str, given: Any, reads: Reads, depth: int
    ) -> str | None:
        """One that gives the name this value."""
        value = plain(given)
        if value is not given:
            reads = reads | reads.get("value", {})
        if _is_as_compiler_knows_it(value, reads):
            return f"import {value.__name__} as {name}"
        if origin := builtin_origin(value):
            return f"from {origin[0]} import {origin[1]} as {name}"
        if function := python_function(value):
            home, own_name = self._add_function(value, function)
            if home is unit:
                return f"{name} = {own_name}"
            return f"from {home.module} import {own_name} as {name}"
        if classes.is_enum(value) or classes.is_named_tuple(value) or classes.is_aggregate(value):
            return f"from {self._add_class(value).module} import {_class_name(value)} as {name}"
        if _suits_literal(value, reads) and (literal := self._literal(unit, value, depth)):
            if value is not given:
                literal = f"{self._language(unit)}.constexpr({literal})"
            return f"{name} = {literal}"
        holder = self._hold(value, name, reads, depth)
        return f"import {holder.module} as {name}" if holder else None

    def _hold(self, value: Any, name: str, reads: Reads, depth: int) -> _Unit | None:
        """Any other object becomes a module, with the attributes that are read."""
        if isinstance(value, enum.Enum) and WHOLE in reads:
            return None  # Its class redefines what a kernel could do with it.
        has_state = isinstance(value, type) or is_record(type(value)) or fields_of(value)
        if depth >= MAX_DEPTH or not (has_state or reads.keys() - {WHOLE}):
            return None
        # Modules are equal only to themselves, so objects with equal keys share one.
        holder = self._unit(constant_key(value), f"<{name}>.py")
        self.glossary.note_object(holder.module, value)
        if WHOLE in reads:
            self._escaped.setdefault(holder, (value, depth))
        if WHOLE in reads and compares_by_value(type(value)):
            for attribute in filter(is_name, fields_of(value)):
                self._watch.attribute(value, attribute)
        for attribute in filter(None, reads):
            found = self._watch.attribute(value, attribute)
            self._bind(holder, attribute, found, reads[attribute], depth + 1)
        return holder

    def _add_attributes(self) -> bool:
        """Gives each object that is passed around every attribute that any function names."""
        is_dynamic, count = not self._words.isdisjoint(("getattr", "hasattr")), len(self._given)
        for holder, (value, depth) in list(self._escaped.items()):
            computable = dir(value) if is_dynamic and _is_small(value, depth) else ()
            for word in sorted(self._words.union(computable)):
                if not is_name(word) or word[:2] == "__" or (holder, word) in self._given:
                    continue
                self._given.add((holder, word))
                try:
                    is_there = hasattr(value, word)
                    found = self._watch.attribute(value, word) if is_there or is_dynamic else ABSENT
                except Exception as error:  # A property's, which the kernel may never read.
                    self._bind_unusable(holder, word, word, error)
                else:
                    self._bind(holder, word, found, {WHOLE: {}}, depth + 1)
        return len(self._given) > count

    def _check_equalities(self) -> None:
        """A module equals nothing else, so the object that it stands for must not."""
        objects = [value for value, _ in self._escaped.values()]
        for value in (value for value in objects if compares_by_value(type(value))):
            for other in (*objects, *self._literals):
                is_equal = False
                with contextlib.suppress(Exception):  # Its __eq__ may expect its own class.
                    is_equal = other is not value and bool(value == other)
                if is_equal:
                    raise ArgumentError(
                        f"{value!r} equals {other!r} by its own __eq__, which a kernel cannot run"
                    )

    def _add_class(self, kind: Any) -> _Unit:
        name = _class_name(kind)
        unit = self._unit(kind, f"<{name}>.py")
        if unit.bindings:
            return unit
        if classes.is_enum(kind):
            unit.bind("enum", "import enum")
            unit.bind(name, classes.enum_text(kind, name, self._enums.setdefault(kind, {})))
        elif classes.is_aggregate(kind):
            self._add_aggregate(unit, kind, name)
        else:
            unit.bind("typing", "import typing")
            defaults = {f: self._expression(unit, v, 1) for f, v in kind._field_defaults.items()}
            unit.bind(name, classes.named_tuple_text(kind, name, defaults))
        return unit

    def _add_aggregate(self, unit: _Unit, kind: Any, name: str) -> None:
        """The methods' files may import the class, so it is made before they are imported."""
        unit.bind("triton", "import triton")
        given = getattr(kind, "__aggregate_defaults__", {})
        defaults = {field: self._expression(unit, value, 1) for field, value in given.items()}
        methods = classes.aggregate_methods(kind)
        special = {method: f"_tilec{method}" for method in methods if method.startswith("__")}
        unit.bind(name, classes.aggregate_text(kind, name, defaults, special))
        for method, member in methods.items():
            home, own_name = self._add_function(member, python_function(member) or member)
            alias = special.get(method, f"_tilec_{method}")
            unit.bind(alias, f"from {home.module} import {own_name} as {alias}")
            if method not in special:
                unit.bind(f"{name}.{method}", f"{name}.{method} = {alias}")

    def _add_member_attributes(self) -> bool:
        """The same for the members of Enums."""
        has_added = False
        for kind, tables in list(self._enums.items()):
            unit, name = self._units[kind], _class_name(kind)
            for word in sorted(classes.member_attributes(kind) & self._words - tables.keys()):
                table = tables[word] = f"_tilec_{word}_of"
                entries = [
                    f"{label!r}: {table}_{label}"
                    for label, member in kind.__members__.items()
                    if self._bind_member(unit, f"{table}_{label}", member, word)
                ]
                unit.bind(table, f"{table} = {{{', '.join(entries)}}}")
                unit.bind(name, classes.enum_text(kind, name, tables))
                has_added = True
        return has_added

    def _bind_member(self, unit: _Unit, name: str, member: object, attribute: str) -> bool:
        try:
            value = self._watch.attribute(member, attribute)
        except Exception:  # A property may suit only some members.
            return False
        if value is not ABSENT and not self._bind(unit, name, value, {WHOLE: {}}, 1):
            self._bind_unusable(unit, name, attribute, value)
        return value is not ABSENT

    def _class(self, unit: _Unit, kind: type) -> str:
        home = self._add_class(kind)
        if home is unit:
            return _class_name(kind)
        name = f"_tilec_class_of{home.module}"
        return unit.bind(name, f"from {home.module} import {_class_name(kind)} as {name}")

    def _language(self, unit: _Unit) -> str:
        return unit.bind("_tilec_tl", f"import {LANGUAGE} as _tilec_tl")

    def _literal(self, unit: _Unit, value: Any, depth: int) -> str | None:
        if value is None:
            return "None"
        if classes.is_enum(kind := type(value)):
            is_named = kind.__members__.get(value._name_) is value  # Flags may be combined.
            return self._class(unit, kind) + (
                f".{value._name_}" if is_named else f"({value._value_})"
            )
        if isinstance(value, enum.Enum) and not isinstance(value, float | tuple):
            return None
        if isinstance(value, str):
            self._words.add(value)  # It may reach getattr.
            self._literals.add(value)
            return json.dumps(value, ensure_ascii=False)
        if type(value).__name__ == "PROPAGATE_NAN":
            return f"{self._language(unit)}.PropagateNan.{value.name}"
        if (number := as_number(value)) is not None:
            self._literals.add(number)
            is_special = isinstance(number, float) and not math.isfinite(number)
            return f'float("{number}")' if is_special else repr(number)
        if isinstance(value, tuple | list) or is_triton_class(value, "tuple"):
            items = [self._expression(unit, item, depth) for item in value]
            if None in items:
                return None
            text = "".join(f"{item}, " for item in items)
            maker = self._class(unit, kind) if classes.is_named_tuple(kind) else ""
            return f"[{text}]" if isinstance(value, list) else f"{maker}({text})"
        if type(value) is dict:
            pairs = [
                [self._expression(unit, part, depth) for part in pair] for pair in value.items()
            ]
            is_whole = all(all(pair) for pair in pairs)
            return f"{{{', '.join(f'{k}: {v}' for k, v in pairs)}}}" if is_whole else None
        if is_triton_class(value, "pointer_type"):
            element = self._literal(unit, value.element_ty, depth)
            return f"{self._language(unit)}.pointer_type({element})"
        if is_triton_class(value, "dtype"):
            return f"{self._language(unit)}.{value.codegen_name()}"
        # A kernel can only compare these.
        if is_dtype(value):
            name = value.__name__ if isinstance(value, type) else str(value)
            return json.dumps(name, ensure_ascii=False)
        return None

    def _expression(self, unit: _Unit, given: object, depth: int) -> str | None:
        value = plain(given)
        if literal := self._literal(unit, value, depth):
            return literal
        name = f"_tilec_value{next(self._serials)}"
        statement = self._statement(unit, name, value, {WHOLE: {}}, depth)
        return statement and unit.bind(name, statement)
