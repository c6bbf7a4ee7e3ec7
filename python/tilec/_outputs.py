"""Allocates the views that a call leaves out, in the library and on the device of its arrays."""

import ast
import functools
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._arrays import library_of
from ._errors import ArgumentError
from ._native import Param, Params


def _quotient(a: Any, b: Any) -> Any:
    """It truncates. PyTorch's symbolic sizes are never negative."""
    if isinstance(a, int) and isinstance(b, int) and (a < 0 or b <= 0):
        return b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return a // b


_OPERATORS: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: _quotient,
    ast.Mod: lambda a, b: a - _quotient(a, b) * b,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.And: lambda *values: all(values),
    ast.Or: lambda *values: any(values),
    "min": min,
    "max": max,
    "cdiv": lambda a, b: _quotient(a + b - 1, b),
    "next_power_of_2": lambda a: 1 << max(int(a) - 1, 0).bit_length(),
    "u64": lambda a: a,  # No size is so large that this matters, and the launch checks it.
}


def _evaluate(node: ast.expr, names: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return names[name]
        case ast.IfExp(test, then, otherwise):
            return _evaluate(then if _evaluate(test, names) else otherwise, names)
        case ast.Call(ast.Name(name), operands):
            function = _OPERATORS[name]
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            function, operands = _OPERATORS[type(op)], [left, right]
        case ast.UnaryOp(op, operand):
            function, operands = _OPERATORS[type(op)], [operand]
        case ast.BoolOp(op, operands):
            function = _OPERATORS[type(op)]
        case _:
            raise KeyError(ast.unparse(node))
    return function(*[_evaluate(operand, names) for operand in operands])


@functools.cache
def _parse(size: str) -> ast.expr:
    return ast.parse(size, mode="eval").body


def named_sizes(params: Params, args: Sequence[Any]) -> dict[str, Any]:
    """The scalars, and the dimensions that the given arrays bind."""
    names = {p.name: arg for p, arg in zip(params, args, strict=True) if p.kind == "scalar"}
    for param, arg in zip(params, args, strict=True):
        if param.sizes and (shape := getattr(arg, "shape", None)) is not None:
            if len(shape) != (rank := len(param.sizes)):
                raise ArgumentError(
                    f"argument '{param.name}' has rank {len(shape)}, but needs rank {rank}"
                )
            for size, length in zip(param.sizes, shape, strict=True):
                if size.isidentifier():
                    names.setdefault(size, length)
    return names


def shape_of(param: Param, names: Mapping[str, Any]) -> list[Any]:
    try:
        shape = [names[s] if s in names else _evaluate(_parse(s), names) for s in param.sizes]
    except KeyError as missing:
        raise ArgumentError(
            f"argument '{param.name}' cannot be left out, since no other gives its size {missing}"
        ) from None
    except TypeError:
        raise ArgumentError(f"the size of '{param.name}' needs integer scalars") from None
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise ArgumentError(f"argument '{param.name}' would have the negative shape {shape}")
    return shape


def _dtype_in(library: Any, param: Param) -> Any:
    name = param._element.common
    if dtype := getattr(library, name, None) or getattr(sys.modules.get("ml_dtypes"), name, None):
        return dtype
    raise ArgumentError(f"{library.__name__} has no {name} for '{param.name}'; import ml_dtypes")


def allocate(param: Param, shape: list[Any], is_zeroed: bool, args: Sequence[Any]) -> Any:
    """It is like the first of the arguments whose library is known."""
    for like in args:
        if (library := library_of(like)) == "torch":
            dtype = getattr(sys.modules["torch"], param._element.common)
            return (like.new_zeros if is_zeroed else like.new_empty)(shape, dtype=dtype)
        if library == "cupy":
            cupy = sys.modules["cupy"]
            with cupy.cuda.Device(like.data.device_id):
                return (cupy.zeros if is_zeroed else cupy.empty)(shape, _dtype_in(cupy, param))
        if (numpy := sys.modules.get("numpy")) and isinstance(like, numpy.ndarray):
            return (numpy.zeros if is_zeroed else numpy.empty)(shape, _dtype_in(numpy, param))
        if hasattr(like, "__array_namespace__") and hasattr(like, "__dlpack__"):
            space = like.__array_namespace__()
            return space.zeros(tuple(shape), dtype=_dtype_in(space, param), device=like.device)
    raise ArgumentError(
        f"argument '{param.name}' cannot be left out, since no other is an array of a library "
        "that could allocate it"
    )
