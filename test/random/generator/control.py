"""Forms with control flow: branches, loops, early exits and helpers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from .arithmetic import add
from .case import SMALL
from .elements import I32, I64, Element, computed, summed
from .forms import (
    any_element,
    any_shape,
    condition,
    positions,
    statement_form,
    statements,
    tame,
    value,
    value_form,
)
from .kernel import Counter, Kernel, Shape, Value, count, fit_bound, is_static
from .shapes import reducible

FEW_STATEMENTS: list[float] = [6, 2, 0.5]


def _may_loop(k: Kernel) -> bool:
    return k.trips <= (3 if k.style.is_matrix else 8)


@contextmanager
def any_loop(k: Kernel, trips: int) -> Iterator[Counter]:
    """A loop of at most `trips` iterations."""
    i = k.name("j")
    limit = k.choose.weighted(
        "limit", {f"{trips}": 2, "given": 3, f"{trips} - p0 % 2": 1, f"p0 % {trips + 1}": 1}
    )
    if limit == "given":
        limit = k.scalar(k.choose.pick("element", [I32, I64]), trips)
    kinds = {"up": 8, "down": 1, "strided": 1, "stepped": 1, "while": 2, "unrolled": 0.7}
    kind = k.choose.weighted("loop", kinds)
    text = i
    if kind == "while":
        k.emit(f"{i} = 0")
        header, text = f"while {i} < {limit}", f"({i} - 1)"
    elif kind == "unrolled":
        header = f"for {i} in static_range({min(trips, 2) or 1})"
    elif kind == "down":
        header = f"for {i} in range({limit} - 1, -1, -1)"
    elif kind == "strided":
        header, text = f"for {i} in range(-4, ({limit}) * 3 - 5, 3)", f"(({i} + 4) // 3)"
    elif kind == "stepped":
        step = k.scalar(I32, k.choose.pick("step", [2, -1, -3]))
        header, text = f"for {i} in range(0, ({limit}) * {step}, {step})", f"({i} // {step})"
    else:
        header = f"for {i} in range({limit})"
    with k.block(header, trips):
        if kind == "while":
            k.emit(f"{i} += 1")
        k.counters.append(Counter(text, max(trips, 1)))
        yield k.counters[-1]


def _trips(k: Kernel) -> int:
    return k.choose.pick("trips", [2, 3, 1, 0, 5], [4, 4, 1, 0.5, 1])


def maybe_leave(k: Kernel, probability: float) -> None:
    if k.choose.chance("leave", probability):
        with k.block(f"if {condition(k, ())}"):
            k.emit(k.choose.pick("exit", ["break", "continue", "return"], [3, 3, 1]))


def _carry(k: Kernel, shape: Shape, element: Element, trips: int) -> tuple[Value, str]:
    """A variable for a loop to change, with a bound that holds throughout, and how it changes."""
    kinds = {"replace": 2, "add": 4 * (computed(element) == element), "wild": 1}
    kind, first = k.choose.weighted("update", kinds), value(k, shape, element)
    if kind != "wild":
        first = tame(k, first, 64)
    bound = {"replace": 64, "add": 80 * (trips + 2), "wild": math.inf}[kind]
    name = k.name("c")
    k.emit(f"{name} = {first}")
    k.values.append(Value(name, shape, element, fit_bound(element, bound)))
    return k.values[-1], kind


@value_form(lambda k, _: 2.5 * _may_loop(k))
def carried_value(k: Kernel, shape: Shape, element: Element) -> Value:
    trips = _trips(k)
    carried = [_carry(k, shape, element, trips)]
    for _ in k.choose.repeat("carried", [3, 1]):
        carried.append(
            _carry(k, shape if k.choose.chance("like", 0.6) else any_shape(k), element, trips)
        )
    with any_loop(k, trips):
        maybe_leave(k, 0.1)
        statements(k, FEW_STATEMENTS)
        updates = []
        for variable, kind in carried:
            step = value(k, variable.shape, element)
            step = step if kind == "wild" else tame(k, step, 64)
            updates.append(add(k, variable, "+", step)[0] if kind == "add" else step.text)
        k.emit(f"{', '.join(v.text for v, _ in carried)} = {', '.join(updates)}")
        maybe_leave(k, 0.1)
    return carried[0][0]


@value_form(lambda k, shape: 1.5 * (_may_loop(k) and bool(reducible(k, shape))))
def running_total(k: Kernel, shape: Shape, element: Element) -> Value:
    element, trips, total = summed(element), _trips(k), k.name("c")
    size = k.choose.pick("size", reducible(k, shape))
    axis = k.choose.between("axis", 0, len(shape))
    form = k.choose.pick("form", ["{} + sum({}, {})", "maximum({}, max({}, {}))"])
    k.emit(f"{total} = {tame(k, value(k, shape, element), 64)}")
    with any_loop(k, trips):
        terms = tame(k, value(k, (*shape[:axis], size, *shape[axis:]), element), 4)
        k.emit(f"{total} = {form.format(total, terms, axis)}")
    bound = 64 + 4 * max(int(size), 1) * max(trips, 1)
    return k.let(total, shape, element, fit_bound(element, bound))


@value_form(lambda k, shape: 0.7 * (_may_loop(k) and is_static(shape)))
def moving_pointer(k: Kernel, shape: Shape, element: Element) -> Value:
    element, trips, size = computed(element), _trips(k), count(shape)
    buffer = k.pointer("q", element, size * (trips + 1) + k.grid[0] * 16)
    terms = [f"{positions(shape, i)} * {count(shape[i + 1 :])}" for i in range(len(shape))]
    pointer, total = k.name("a"), k.name("c")
    k.emit(f"{pointer} = {' + '.join([buffer.name, 'p0 * 16', *terms])}")
    k.emit(f"{total} = load({pointer})")
    with any_loop(k, trips):
        if trips:
            k.emit(f"{pointer} += {size}")
        k.emit(f"{total} += load({pointer})")
    return k.let(total, shape, element, SMALL * (trips + 2))


@value_form(2)
def merged_value(k: Kernel, shape: Shape, element: Element) -> Value:
    name, bound = k.name("c"), 0.0
    headers = [f"if {condition(k, ())}", "else"]
    if k.choose.chance("chain", 0.15):
        headers.insert(1, f"elif {condition(k, ())}")
    for header in headers:
        with k.block(header), k.choose.section("branch"):
            statements(k, FEW_STATEMENTS)
            result = value(k, shape, element)
            k.emit(f"{name} = {result}")
            bound = max(bound, result.bound)
    k.values.append(Value(name, shape, element, bound))
    return k.values[-1]


@value_form(0.7)
def helper_call(k: Kernel, shape: Shape, element: Element) -> Value:
    a, b, test = value(k, shape, element), value(k, shape, element), condition(k, ())
    name = k.name("helper")
    bodies = {
        "expression": "    return a if c else b",
        "returns": "    if c:\n        return a\n    return b",
        "loop": "    for i in range(3):\n        if c and i == 1:\n            return a\n"
        "        a, b = b, a\n    return a",
    }
    k.helpers.append(f"def {name}(a, b, c=False):\n{bodies[k.choose.pick('body', list(bodies))]}\n")
    return k.let(f"{name}({a}, {b}, c={test})", shape, element, max(a.bound, b.bound))


@statement_form(1)
def branch(k: Kernel) -> None:
    with k.block(f"if {condition(k, ())}"):
        statements(k, [0, 4, 1])
        if k.choose.chance("return", 0.15):
            k.emit("return")
    if k.choose.chance("else", 0.4):
        with k.block("else"):
            statements(k, [0, 4, 1])


@statement_form(lambda k, _: 1.2 * _may_loop(k))
def loop(k: Kernel) -> None:
    with any_loop(k, _trips(k)):
        maybe_leave(k, 0.15)
        statements(k, [0, 3, 3, 1])


@statement_form(0.3)
def early_return(k: Kernel) -> None:
    with k.block(f"if {condition(k, ())} and {k.program} > 0"):
        k.emit("return")


@statement_form(0.7)
def shared_value(k: Kernel) -> None:
    """Makes a value for the statements that follow to use."""
    value(k, any_shape(k), any_element(k))


@value_form(lambda k, _: 0.5 * _may_loop(k))
def running_maximum(k: Kernel, shape: Shape, element: Element) -> Value:
    """The variable starts as a literal, and takes its type and shape from the loop."""
    name, i, element = k.name("c"), k.name("j"), computed(element)
    k.emit(f"{name} = {'-inf' if element.is_float else 0}")
    with k.block(f"for {i} in {k.choose.pick('range', ['range(p0 % 3)', '(0, 2)'])}", 2):
        k.counters.append(Counter(i, 3))
        k.emit(f"{name} = maximum({name}, {value(k, shape, element)})")
    return k.let(name, shape, element)
