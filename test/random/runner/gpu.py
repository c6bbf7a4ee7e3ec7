"""Runs a case on the GPU through libtilec.so, since a process takes long to open a GPU."""

import ctypes
import re
import signal
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import numpy as np
from generator.case import Alias, Buffer, Case, Scalar
from generator.elements import Array, from_bits, to_bits

from .command import BUILD, Failure, Result, tilec

GUARD_BYTES = 4096
PATIENCE = 20  # Seconds for a launch, after which the process dies.


class DeviceFailure(Failure):
    """The process's context may be of no more use."""


class View(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("rank", c_int32),
        ("type", c_int32),
        ("sizes", c_int64 * 5),
        ("strides", c_int64 * 5),
    )


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(BUILD / "lib" / "libtilec.so"))
    library.tilecErrorMessage.restype = c_char_p
    return library


def _call(function: str, *arguments: object) -> None:
    if getattr(_library(), function)(*arguments):
        raise DeviceFailure(f"{function} failed", _library().tilecErrorMessage().decode())


class Memory:
    """All of a case's buffers in one image, with guard bytes between them and between rows."""

    def __init__(self, buffers: list[Buffer]) -> None:
        self.starts, end = dict[str, int](), GUARD_BYTES
        for buffer in buffers:
            width = buffer.element.bits // 8
            self.starts[buffer.name] = end + buffer.offset * width
            span = buffer.offset + max(buffer.shape[0], 1) * _strides(buffer)[0]
            end += (span * width // GUARD_BYTES + 2) * GUARD_BYTES
        self.image = np.full(end, 0xFF, np.uint8)
        for buffer in buffers:
            self.bits(buffer, self.image)[...] = to_bits(buffer.element, buffer.initial())

    def bits(self, buffer: Buffer, image: Array) -> Array:
        width = buffer.element.bits // 8
        strides = [stride * width for stride in _strides(buffer)]
        return np.ndarray(buffer.shape, f"u{width}", image, self.starts[buffer.name], strides)


def _strides(buffer: Buffer) -> list[int]:
    strides = [1]
    for size in reversed(buffer.shape[1:]):
        strides.insert(0, strides[0] * max(size, 1) + buffer.pad)
    return strides


def _argument(parameter: Buffer | Alias | Scalar, memory: Memory, base: int) -> bytes:
    if isinstance(parameter, Scalar):
        value = np.array([parameter.value], parameter.element.dtype)
        return to_bits(parameter.element, value).tobytes()
    buffer = parameter.buffer if isinstance(parameter, Alias) else parameter
    address = base + memory.starts[buffer.name]
    return bytes(View(address, len(buffer.shape), 0, buffer.shape, tuple(_strides(buffer))))


def _launch(case: Case, code: bytes, memory: Memory) -> tuple[Array, str]:
    module, kernel, base, variant = c_void_p(), c_void_p(), c_void_p(), c_char_p()
    after, size = np.empty_like(memory.image), c_size_t(memory.image.size)
    _call("tilecModuleLoad", code, c_size_t(len(code)), byref(module))
    _call("tilecModuleFind", module, None, byref(kernel))
    _call("tilecAlloc", size, byref(base))
    _call("tilecCopyToDevice", None, base, c_void_p(memory.image.ctypes.data), size)
    values = [_argument(p, memory, base.value or 0) for p in case.parameters]
    call = kernel, None, c_size_t(len(values)), (c_char_p * len(values))(*values)
    _call("tilecPickVariantBounded", *call, None, byref(variant))
    name = (variant.value or b"").decode()
    _call("tilecLaunchBounded", *call)
    signal.alarm(PATIENCE)
    try:
        _call("tilecCopyToHost", None, c_void_p(after.ctypes.data), base, size)
    finally:
        signal.alarm(0)
    _call("tilecFree", base)
    _library().tilecModuleUnload(module)
    return after, name


def _features(case: Case, code: bytes, variant: str, log: str) -> set[str]:
    features = {*variant.split("_"), case.target}
    features |= {f"ptxas {number}" for number in re.findall(r"C75\d\d", log)}
    lines = re.findall(rb"variant %b\n(.*?)(?:\nvariant |\0)" % variant.encode(), code, re.S)[0]
    marks = {b"tensormap": "TMA", b"\ncluster": "cluster", b"\nscratch": "scratch memory"}
    marks |= {b"$workers": "persistent"}
    features |= {feature for mark, feature in marks.items() if mark in lines}
    counts = map(int, re.findall(rb"threads (\d+)", lines))
    return features | {"producer warp" for threads in counts if threads & threads - 1}


def execute(case: Case, folder: Path, words: list[str], seed: int) -> Result:
    output = "test.cubin" if case.target == "sm_90a" else "test.tmod"
    flags = [*case.defines, *case.compiler_flags]
    log = tilec(folder, "compile", "test.tile", *flags, "-v", "-o", output)
    code = (folder / output).read_bytes()
    if case.target == "sm_90a" and seed % 8:
        # Schedule as for the simulator's four multiprocessors, so that small grids loop too.
        code = code.replace(b"$sms", b"   4")
    memory = Memory(case.buffers)
    after, variant = _launch(case, code, memory)

    arrays = {}
    for buffer in case.buffers:
        if buffer.is_written:
            arrays[buffer.name] = from_bits(buffer.element, memory.bits(buffer, after).copy())
            memory.bits(buffer, after)[...] = memory.bits(buffer, memory.image)
    if not np.array_equal(after, memory.image):
        raise Failure("stray write", "memory outside the written views has changed")
    return Result(arrays, _features(case, code, variant, log))
