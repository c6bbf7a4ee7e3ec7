"""Lays out a call's arguments as the C API takes them."""

import ctypes
import numbers
import operator
import struct
from collections.abc import Sequence
from typing import Any

from . import _native
from ._arrays import Array
from ._errors import ArgumentError
from ._native import MAX_RANK, Param

_VIEW = struct.Struct(f"<Qii{2 * MAX_RANK}q")
SLOT_BYTES = _VIEW.size


def new_frame(count: int) -> "tuple[ctypes.Array[ctypes.c_char], ctypes.Array[ctypes.c_void_p]]":
    """Memory with a slot for each argument, and the array of the slots' addresses."""
    memory = ctypes.create_string_buffer(count * SLOT_BYTES)
    start = ctypes.addressof(memory)
    return memory, (ctypes.c_void_p * count)(*range(start, start + len(memory), SLOT_BYTES))


def _type_name(value: object) -> str:
    return "an array" if isinstance(value, Array) else f"a value of type {type(value).__name__}"


def no_array(param: Param, value: object) -> ArgumentError:
    return ArgumentError(f"argument '{param.name}' is {_type_name(value)}, not an array")


def _view(param: Param, array: Array) -> bytes:
    element = param._element
    if array.element is not element:
        raise ArgumentError(
            f"argument '{param.name}' holds {array.element.name}, but needs {element.name}"
        )
    if param.is_written and not array.is_writable:
        raise ArgumentError(f"argument '{param.name}' is read-only, but the kernel writes it")
    if not array.place:
        raise ArgumentError(f"argument '{param.name}' is not an array that tilec can read")
    sizes, strides = array.sizes, array.strides
    if param.kind == "pointer":
        # It may reach all its storage, which lies on both sides of its address.
        before = (array.address - array.storage.start) // element.size
        sizes, strides = (-(-array.reach // element.size), before + 1), (1, -1)
    elif len(sizes) != len(param.sizes):
        raise ArgumentError(
            f"argument '{param.name}' has rank {len(sizes)}, but needs rank {len(param.sizes)}"
        )
    unused = [0] * (MAX_RANK - len(sizes))
    return _VIEW.pack(array.address, len(sizes), element.code, *sizes, *unused, *strides, *unused)


def as_number(value: Any) -> float | None:
    """A Python bool, int or float for a scalar of Python or NumPy; otherwise None."""
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        return operator.index(value)
    if isinstance(value, numbers.Real):
        return float(value)
    # NumPy's bool and the narrow floats are in no class of `numbers`.
    if any(base.__name__ == "generic" for base in type(value).__mro__):
        item = value.item()
        return item if isinstance(item, int | float) else None
    return None


def _scalar(param: Param, value: object) -> bytes:
    element, number = param._element, as_number(value)
    if number is None or (isinstance(number, float) and not element.is_float):
        raise ArgumentError(
            f"argument '{param.name}' is {_type_name(value)}, but needs a scalar {element.name}"
        )
    if element.is_float and (isinstance(number, float) or abs(number) < 1 << 1023):
        stored = ctypes.create_string_buffer(element.size)
        _native.runtime().tilecStoreFloat(element.code, stored, float(number))
        return stored.raw
    if number not in element.range:
        raise ArgumentError(f"argument '{param.name}' is {number}, which {param.type} cannot hold")
    return struct.pack(element.format, number)


def fill_frame(params: Sequence[Param], values: Sequence[object]) -> tuple[object, object]:
    """A frame that holds the arguments, each of which is an Array or a scalar."""
    slots = []
    for param, value in zip(params, values, strict=True):
        if param.kind == "scalar":
            slots.append(_scalar(param, value).ljust(SLOT_BYTES, b"\0"))
        elif isinstance(value, Array):
            slots.append(_view(param, value))
        else:
            raise no_array(param, value)
    memory, pointers = new_frame(len(slots))
    memory.raw = b"".join(slots)
    return memory, pointers
