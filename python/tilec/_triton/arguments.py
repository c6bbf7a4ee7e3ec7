"""What Triton learns from a call's arguments: their types, and the values to specialise on."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._arrays import HOST, Array, read_array
from .._elements import BY_NAME, element_of, is_dtype
from .._errors import ArgumentError
from .._frames import as_number
from .objects import constant_key, fields_of, is_triton_class, plain
from .sources import Snapshot


@dataclass(frozen=True)
class Parameter:
    name: str
    is_constexpr: bool
    is_const: bool  # A pointer that is not written.
    specializes: bool
    specializes_alignment: bool
    scalar_type: str  # From its annotation, or else empty.

    @staticmethod
    def of(param: Any) -> "Parameter":
        """From one of a JITFunction's `params`."""
        specializes = not param.do_not_specialize
        aligns = specializes and not getattr(param, "do_not_specialize_on_alignment", False)
        annotation = param.annotation_type if param.annotation_type in BY_NAME else ""
        return Parameter(
            param.name, param.is_constexpr, param.is_const, specializes, aligns, annotation
        )


class Constant:
    def __init__(self, name: str, value: object) -> None:
        self.name, self.value, self._key = name, value, constant_key(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


@dataclass(frozen=True)
class Group:
    """A tuple, named or not."""

    items: tuple["Entry", ...]
    fields: tuple[str, ...]

    @staticmethod
    def of(value: tuple[Any, ...], entry_of: Callable[[Any], "Entry"]) -> "Group":
        return Group(tuple(map(entry_of, value)), getattr(value, "_fields", ()))


# An entry of a signature. A string is the notation for a run-time value.
Entry = str | Constant | Group


def _constant_entry(name: str, value: object) -> Entry:
    if isinstance(value := plain(value), tuple):
        return Group.of(value, functools.partial(_constant_entry, name))
    return Constant(name, value)


def entry_text(entry: Entry, snapshot: Snapshot) -> str:
    if isinstance(entry, str):
        return entry
    if isinstance(entry, Group):
        labels = [f"{field}=" for field in entry.fields] or [""] * len(entry.items)
        pairs = zip(labels, entry.items, strict=True)
        return f"({''.join(f'{label}{entry_text(item, snapshot)}, ' for label, item in pairs)})"
    if text := snapshot.constant(entry.value):
        return text
    raise ArgumentError(f"argument '{entry.name}' is {entry.value!r}, which a kernel cannot use")


def _array(name: str, value: Any) -> Array | None:
    """An array, or a stand-in for one: a dtype, or anything with `dtype` and `data_ptr()`."""
    if array := read_array(name, value):
        return array
    is_mock = hasattr(value, "data_ptr") and hasattr(value, "dtype")
    if not is_mock and not is_dtype(value):
        return None
    dtype = value.dtype if is_mock else value
    if element := element_of(dtype):
        return Array(value.data_ptr() if is_mock else 0, element, (), (), None)
    raise ArgumentError(f"argument '{name}' holds {dtype}, which is not one of tilec's types")


def _integer_type(name: str, number: int) -> str:
    if -(1 << 31) <= number < 1 << 31:
        return "i32"
    if -(1 << 63) <= number < 1 << 64:
        return "i64" if number < 1 << 63 else "u64"
    raise ArgumentError(f"argument '{name}' is {number}, which needs more than 64 bits")


def _scalar_entry(param: Parameter, number: float) -> str:
    kind = param.scalar_type
    if isinstance(number, bool):
        return kind or "u1"
    if isinstance(number, float) or (kind and (BY_NAME[kind].is_float or kind == "u1")):
        return kind or "fp32"
    if not kind and number == 1 and param.specializes:
        return "i32:1"
    is_aligned = param.specializes_alignment and number % 16 == 0
    return (kind or _integer_type(param.name, number)) + (":16" if is_aligned else "")


def extra_fields(descriptor: Any) -> list[tuple[str, object]]:
    """Those that Triton 3.6 lacks, which may change what is loaded."""
    known = ("base", "shape", "strides", "block_shape", "padding")
    return [
        (name, value)
        for name, value in fields_of(descriptor).items()
        if name not in known and name[0] != "_"
    ]


class Call:
    """A call's signature, and the named values that are passed at run time."""

    def __init__(self, params: Sequence[Parameter], args: Sequence[object]) -> None:
        self.passed: list[tuple[str, object]] = []
        self.entries = tuple(
            _constant_entry(param.name, value) if param.is_constexpr else self._entry(param, value)
            for param, value in zip(params, args, strict=True)
        )

    def _entry(self, param: Parameter, value: Any) -> Entry:
        name = param.name
        if value is None or isinstance(value, str) or is_triton_class(value, "constexpr"):
            return _constant_entry(name, value)
        if isinstance(value, tuple):
            return Group.of(value, functools.partial(self._entry, param))
        if type(value) in (int, float, bool) or not (array := _array(name, value)):
            return self._other_entry(param, value)
        self.passed.append((name, array))
        is_aligned = param.specializes_alignment and array.address % 16 == 0
        return f"*{'k' * param.is_const}{array.element.triton}{':16' * is_aligned}"

    def _other_entry(self, param: Parameter, value: Any) -> Entry:
        if (number := as_number(value)) is not None:
            self.passed.append((param.name, number))
            return _scalar_entry(param, number)
        if is_triton_class(value, "TensorDescriptor"):
            return self._descriptor_entry(param.name, value)
        if callable(value) or is_triton_class(value, "dtype"):
            return Constant(param.name, value)
        raise ArgumentError(
            f"argument '{param.name}' is a value of type {type(value).__name__}; a parameter that "
            "is not tl.constexpr takes an array, a number, None, a tuple or a TensorDescriptor"
        )

    def _descriptor_entry(self, name: str, descriptor: Any) -> str:
        for field, value in extra_fields(descriptor):
            if field != "round_f32_to_tf32" and value is not None and value is not False:
                raise ArgumentError(
                    f"the descriptor '{name}' has {field}={value!r}, which tilec does not support"
                )
        array = _array(name, descriptor.base)
        if not array:
            raise ArgumentError(f"the base of the descriptor '{name}' is not an array")
        array.sizes, array.strides = descriptor.shape, descriptor.strides
        last = sum((n - 1) * s for n, s in zip(array.sizes, array.strides, strict=True))
        if array.place == HOST and array.reach and (last + 1) * array.element.size > array.reach:
            raise ArgumentError(f"the descriptor '{name}' reaches past the end of its base")
        self.passed.append((name, array))
        block = ",".join(str(int(size)) for size in descriptor.block_shape)
        padding = ",nan" if getattr(descriptor, "padding", "zero") == "nan" else ""
        rounding = ",tf32" if getattr(descriptor, "round_f32_to_tf32", False) else ""
        return f"tensordesc<{array.element.triton}[{block}]{padding}{rounding}>"
