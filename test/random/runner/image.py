"""A case's arguments as the C libraries take them."""

import ctypes
from ctypes import c_char_p, c_int32, c_int64, c_void_p

import numpy as np
from generator.case import Alias, Buffer, Case, Parameter, Scalar
from generator.elements import Array, from_bits, to_bits

from .command import Arrays, Failure

GUARD_BYTES = 4096


class View(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("rank", c_int32),
        ("type", c_int32),
        ("sizes", c_int64 * 5),
        ("strides", c_int64 * 5),
    )


def _aligned_bytes(size: int) -> Array:
    spare = np.full(size + GUARD_BYTES, 0xFF, np.uint8)
    return spare[-spare.ctypes.data % GUARD_BYTES :][:size]


class Image:
    """All of a case's buffers in one array, with guard bytes between them and between rows."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.starts, end = dict[str, int](), GUARD_BYTES
        for anchor in (buffer for buffer in case.buffers if not buffer.anchor):
            width, span = anchor.element.bits // 8, 0
            for buffer in (b for b in case.buffers if b is anchor or b.anchor is anchor):
                first = anchor.offset + buffer.distance
                self.starts[buffer.name] = end + first * width
                span = max(span, first + max(buffer.shape[0], 1) * buffer.strides[0])
            end += (span * width // GUARD_BYTES + 2) * GUARD_BYTES
        self.initial = _aligned_bytes(end)
        for buffer in case.buffers:
            self._bits(buffer, self.initial)[...] = to_bits(buffer.element, buffer.initial())

    def copy(self) -> Array:
        memory = _aligned_bytes(self.initial.size)
        memory[:] = self.initial
        return memory

    def _bits(self, buffer: Buffer, memory: Array) -> Array:
        width = buffer.element.bits // 8
        strides = [stride * width for stride in buffer.strides]
        return np.ndarray(buffer.shape, f"u{width}", memory, self.starts[buffer.name], strides)

    def _argument(self, parameter: Parameter, base: int) -> bytes:
        if isinstance(parameter, Scalar):
            value = np.array([parameter.value], parameter.element.dtype)
            return to_bits(parameter.element, value).tobytes()
        buffer = parameter.buffer if isinstance(parameter, Alias) else parameter
        address = base + self.starts[buffer.name]
        return bytes(View(address, len(buffer.shape), 0, buffer.shape, buffer.strides))

    def argument_bytes(self, base: int) -> list[bytes]:
        """For a copy of the image at this address."""
        return [self._argument(parameter, base) for parameter in self.case.parameters]

    def arguments(self, base: int) -> "ctypes.Array[c_char_p]":
        values = self.argument_bytes(base)
        return (c_char_p * len(values))(*values)

    def results(self, after: Array) -> Arrays:
        """The written buffers of a copy that a kernel has run on. It spoils the copy."""
        written = [buffer for buffer in self.case.buffers if buffer.is_written]
        arrays = {b.name: from_bits(b.element, self._bits(b, after).copy()) for b in written}
        for buffer in written:
            self._bits(buffer, after)[...] = self._bits(buffer, self.initial)
        if not np.array_equal(after, self.initial):
            raise Failure("stray write", "memory outside the written views has changed")
        return arrays
