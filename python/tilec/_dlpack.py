"""Reads an array through DLPack. The capsule is held, and not consumed, so it frees itself."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_uint8, c_uint64, c_void_p
from typing import Any, NamedTuple

from ._elements import BY_NAME, Element
from ._errors import ArgumentError, DeviceError

STREAM = 1  # CUDA's legacy default stream. The producer orders its work before ours on it.
_HOST_KINDS = (1, 3)  # kDLCPU and kDLCUDAHost.
_GPU_KINDS = (2, 13)  # kDLCUDA and kDLCUDAManaged.
_TYPE_NAMES = {0: "i{}", 1: "u{}", 2: "f{}", 4: "bf{}", 6: "bool", 10: "f8e4m3", 12: "f8e5m2"}
_READ_ONLY_OR_COPIED = 3
_IMMUTABLE_LIBRARIES = ("jax", "jaxlib", "tensorflow")  # Their capsules need not say so.


class _Tensor(ctypes.Structure):
    _fields_ = [
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", ctypes.c_uint16),
        ("sizes", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("offset", c_uint64),
    ]


class _Versioned(ctypes.Structure):
    _fields_ = [
        ("version", ctypes.c_uint32 * 2),
        ("manager", c_void_p * 2),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    ]


_name_of = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_contents = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Export(NamedTuple):
    capsule: object
    address: int
    element: Element
    sizes: list[int]
    strides: list[int] | None  # None if it is dense.
    gpu: int | None
    is_writable: bool


def is_immutable(array: object) -> bool:
    return type(array).__module__.partition(".")[0] in _IMMUTABLE_LIBRARIES


def _capsule_of(array: Any, is_on_gpu: bool) -> object:
    stream = {"stream": STREAM} if is_on_gpu else {}
    try:
        return array.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # It is from before DLPack 1.0.
        return array.__dlpack__(**stream)


def export(name: str, array: Any) -> Export:
    try:
        kind, number = array.__dlpack_device__()
        capsule = _capsule_of(array, kind in _GPU_KINDS)
    except Exception as error:  # Such as for a tracer, or for an array over several devices.
        raise ArgumentError(f"argument '{name}' cannot be read through DLPack: {error}") from error
    if kind not in _HOST_KINDS + _GPU_KINDS:
        raise ArgumentError(f"argument '{name}' is neither in host memory nor on a CUDA device")
    address = _contents(capsule, label := _name_of(capsule))
    tensor, is_writable = _Tensor.from_address(address), not is_immutable(array)
    if label == b"dltensor_versioned":
        managed = _Versioned.from_address(address)
        tensor = managed.tensor
        is_writable &= not managed.flags & _READ_ONLY_OR_COPIED
    element = BY_NAME.get(_TYPE_NAMES.get(tensor.code, "").format(tensor.bits))
    if not element or tensor.lanes != 1 or tensor.bits != 8 * element.size:
        raise ArgumentError(f"argument '{name}' holds a type that is not one of tilec's")
    sizes = tensor.sizes[: tensor.rank] if tensor.rank else []
    strides = tensor.strides[: tensor.rank] if tensor.strides else None
    gpu = number if kind in _GPU_KINDS else None
    return Export(capsule, tensor.data + tensor.offset, element, sizes, strides, gpu, is_writable)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


@functools.cache
def _primary_context(gpu: int) -> c_void_p:
    context = c_void_p()
    if status := _driver().cuDevicePrimaryCtxRetain(byref(context), gpu):
        raise DeviceError(f"cannot use GPU {gpu}: CUDA's error is {status}")
    return context


@contextlib.contextmanager
def on_gpu(gpu: int) -> Iterator[None]:
    """DLPack names a device, but has no way to make it current."""
    _driver().cuCtxPushCurrent_v2(_primary_context(gpu))
    try:
        yield
    finally:
        _driver().cuCtxPopCurrent_v2(byref(c_void_p()))
