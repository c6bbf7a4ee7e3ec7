"""Arrays that are no views as they stand, since their last stride is not 1 or one is negative."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from ._arrays import Array, library_of, read_array
from ._errors import ArgumentError
from ._native import Params

Order = tuple[int, ...]  # The array's axes, with the one whose stride is 1 last.


def _long_axes(array: Array) -> list[tuple[int, int]]:
    return [(s, n) for n, s in zip(array.sizes, array.strides, strict=True) if n > 1]


def is_view(array: Array) -> bool:
    is_dense = not array.sizes or array.sizes[-1] == 1 or array.strides[-1] == 1
    return (is_dense or 0 in array.sizes) and min(array.strides, default=0) >= 0


def order_of(array: Array) -> Order | None:
    """One in which it is a view."""
    axes = range(len(array.sizes))
    units = [axis for axis in axes if array.strides[axis] == 1 and array.sizes[axis] > 1]
    if not units or min(array.strides) < 0:
        return None
    return (*(axis for axis in axes if axis != units[0]), units[0])


def reordered(array: Array, order: Order) -> Array:
    sizes, strides = ([values[axis] for axis in order] for values in (array.sizes, array.strides))
    return dataclasses.replace(array, sizes=sizes, strides=strides)


def _layout(array: Array) -> object:
    return array.address, array.element, tuple(array.sizes), _long_axes(array)


def _may_repeat(array: Array) -> bool:
    reach = 0
    for stride, size in sorted((abs(s), n) for s, n in _long_axes(array)):
        if stride <= reach:
            return True
        reach += stride * (size - 1)
    return False


def _may_meet(a: Array, b: Array) -> bool:
    """False if their spans are apart, or if they interleave with one period."""
    first, second = a.span(), b.span()
    if first.stop <= second.start or second.stop <= first.start:
        return False
    period = math.gcd(*(s * x.element.size for x in (a, b) for s, _ in _long_axes(x)))
    return not (
        period and a.element.size <= (b.address - a.address) % period <= period - b.element.size
    )


class Copies:
    """Dense copies that stand in for such arrays during one launch."""

    def __init__(self, params: Params, args: Sequence[Any], values: list[Any]) -> None:
        """It puts them into `values`, which has each argument as it was read."""
        self._written: list[tuple[Any, Any]] = []
        arrays = [(p, v) for p, v in zip(params, values, strict=True) if isinstance(v, Array)]
        made: dict[str, tuple[Any, Any]] = {}  # Identical arrays share one, to work in place.
        for i, (param, array) in enumerate(zip(params, list(values), strict=True)):
            if param.kind != "view" or not isinstance(array, Array) or is_view(array):
                continue
            if array.capsule or not hasattr(args[i], "__setitem__"):
                continue  # The launch refuses it.
            if param.is_written and not array.is_writable:
                continue
            if param.is_written and _may_repeat(array):
                raise ArgumentError(
                    f"argument '{param.name}' is written, but its strides make its elements "
                    "overlap each other"
                )
            for other, second in arrays:
                is_either_written = param.is_written or other.is_written
                is_same = other.kind == "view" and _layout(array) == _layout(second)
                if is_either_written and not is_same and _may_meet(array, second):
                    raise ArgumentError(
                        f"arguments '{param.name}' and '{other.name}' may partly overlap, and one "
                        "is written; they must be identical views, or share no element"
                    )
            if (key := repr(_layout(array))) not in made:
                is_torch = library_of(args[i]) == "torch"
                source = args[i].detach() if is_torch else args[i]
                made[key] = source, source.contiguous() if is_torch else source.copy(order="C")
            values[i] = read_array(param.name, made[key][1])
            self._written += [made[key]] * param.is_written
        self._made = made

    def __bool__(self) -> bool:
        return bool(self._made)

    def write_back(self) -> None:
        for array, copy in self._written:
            array[...] = copy
