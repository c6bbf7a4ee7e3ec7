"""Evaluates a variant's cost formula on many shapes, and many sets of constants, at once."""

import ast
import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .builds import Build, Gemm, Shape, Variant

MULTIPROCESSORS = 132
# With the switch `fit`, the compiler gives each constant a line of this form.
CONSTANT = re.compile(r"let \$fit_(\w+) = (\d+)")

OPERATORS: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: lambda a, b: a - np.floor_divide(a, b) * b,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    "min": np.minimum,
    "max": np.maximum,
    "cdiv": lambda a, b: np.floor_divide(a + b - 1, b),
    "next_power_of_2": lambda a: 1 << np.ceil(np.log2(np.maximum(a, 1))).astype(np.int64),
}


@functools.cache
def parse(text: str) -> ast.expr:
    return ast.parse(text.replace("$", "_").replace(".", "_"), mode="eval").body


def evaluate(node: ast.expr, names: Mapping[str, Any]) -> Any:
    def apply(key: object, *operands: ast.expr) -> Any:
        return OPERATORS[key](*(evaluate(operand, names) for operand in operands))

    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return names[name]
        case ast.UnaryOp(op, operand):
            return apply(type(op), operand)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return apply(type(op), left, right)
        case ast.BoolOp(logic, values):
            return functools.reduce(OPERATORS[type(logic)], (evaluate(v, names) for v in values))
        case ast.IfExp(test, body, otherwise):
            return np.where(*(evaluate(part, names) for part in (test, body, otherwise)))
        case ast.Call(ast.Name(function), arguments):
            return apply(function, *arguments)
    raise ValueError(f"cannot evaluate {ast.unparse(node)}")


def call_values(gemm: Gemm, shapes: Sequence[Shape]) -> dict[str, Any]:
    """Of calls on dense arrays that do not overlap."""
    names: dict[str, Any] = dict(zip("MNK", np.array(shapes).T, strict=True))
    for number, (view, letters) in enumerate(gemm.views.items(), 1):
        rows, columns = (names[letter] for letter in letters)
        fields = {"size0": rows, "size1": columns, "stride0": columns}
        fields |= {"address": number << 40, "disjoint": 1, "distinct": 1}
        names |= {f"{view}_{field}": value for field, value in fields.items()}
    return names | {"_sms": MULTIPROCESSORS, "_grid1": 1, "_grid2": 1}


def constants_of(variants: Sequence[Variant]) -> dict[str, int]:
    return {name: int(value) for v in variants for name, value in CONSTANT.findall(v.lines)}


def values_of(variant: Variant, given: Mapping[str, Any]) -> dict[str, Any]:
    """Its variables, and its "cost", which is infinite where a guard fails.

    `given` has the calls' values, and any variables that are to be overridden. All broadcast.
    """
    names, passes = dict(given), True
    with np.errstate(divide="ignore"):  # As in the runtime, x // 0 is 0.
        for line in variant.lines.splitlines():
            word, _, rest = line.strip().partition(" ")
            name, _, value = rest.replace("$", "_").partition(" = ")
            if word == "grid":
                sizes = parse(f"[{rest}]")
                assert isinstance(sizes, ast.List)
                names |= {f"_grid{i}": evaluate(s, names) for i, s in enumerate(sizes.elts)}
            elif word == "guard":
                passes = np.logical_and(passes, evaluate(parse(rest), names))
            elif word == "let" and name not in names:
                names[name] = evaluate(parse(value), names)
            elif word == "cost":
                return names | {"cost": np.where(passes, evaluate(parse(rest), names), np.inf)}
    raise ValueError(f"{variant.name} has no cost")


def priced_builds(variant: Variant, calls: Mapping[str, Any]) -> list[dict[Build, float]]:
    """For each call, the cost of every choice that the host considers."""
    count = len(calls["M"])
    found: list[dict[Build, float]] = [{} for _ in range(count)]
    sides = np.array([[int(option)] for option in variant.options("sides")])
    given = {**calls, "_sides": sides}
    names = values_of(variant, given)
    for option in variant.options("parts"):
        parts = np.where(names.get("_tail", 0), evaluate(parse(option), names), 1)
        costs = values_of(variant, given | {"_parts": parts})["cost"]
        for side, part, cost, call in np.broadcast(sides, parts, costs, range(count)):
            found[call][Build(variant.name, int(side), int(part))] = cost
    return found
