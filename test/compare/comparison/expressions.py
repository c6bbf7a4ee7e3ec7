"""Launch expressions, evaluated apart from the runtime. See docs/internals/formats.md."""

import ast
import functools
from collections.abc import Callable
from types import CodeType
from typing import Any


def _divide(a: int, b: int) -> int:
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _shift(a: int, count: int) -> int:
    if not 0 <= count <= (63 if a else count):
        raise OverflowError
    return a and a << count


def _checked(value: int) -> int:
    if not -(1 << 63) <= value < 1 << 63:
        raise OverflowError
    return value


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "cdiv": lambda a, b: _divide(_checked(a + b - 1), b),
    "next_power_of_2": lambda a: _checked(1 << max(a - 1, 0).bit_length()),
    "float": float,
    ".FloorDiv": _divide,
    ".Mod": lambda a, b: a - _divide(a, b) * b,
    ".LShift": lambda a, count: _checked(_shift(a, count)),
    ".RShift": lambda a, count: a >> count if count >= 0 else _checked(1 << 63),
    ".checked": _checked,
    ".bool": bool,
    ".unsigned": lambda a: a % (1 << 64),
    ".signed": lambda a: (a + (1 << 63)) % (1 << 64) - (1 << 63),
}


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


class _ToPython(ast.NodeTransformer):
    """The spelling is Python's. This gives the operators their meaning."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if (name := f".{type(node.op).__name__}") in FUNCTIONS:
            return _call(name, node.left, node.right)
        return _call(".checked", node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if not isinstance(node.func, ast.Name) or node.func.id != "u64":
            self.generic_visit(node)
            return node
        # Only the outermost operator inside is unsigned, and Python's is right for that.
        inner = node.args[0]
        for name, child in ast.iter_fields(inner):
            if name in ("left", "right"):
                setattr(inner, name, _call(".unsigned", self.visit(child)))
            elif name in ("comparators", "args"):
                setattr(inner, name, [_call(".unsigned", self.visit(each)) for each in child])
        return _call(".signed", inner)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        return _call(".bool", node)


def identifier(name: str) -> str:
    return name.replace("$", "__")


@functools.cache
def _compile(text: str) -> CodeType:
    tree = _ToPython().visit(ast.parse(identifier(text).strip(), mode="eval"))
    code: CodeType = compile(ast.fix_missing_locations(tree), "<description>", "eval")
    return code


def evaluate(text: str, names: dict[str, Any]) -> Any:
    """An expression, or a list of them. None stands for overflow."""
    try:
        return eval(_compile(text), {"__builtins__": FUNCTIONS}, names)
    except (ArithmeticError, TypeError):  # The second, if an operand has overflowed.
        return None
