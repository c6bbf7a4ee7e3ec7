"""The few calls of libtilec.so that the benchmark needs, through ctypes."""

import ctypes
import os
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Protocol

TILEC_PARAM_VIEW = 0
TILEC_MAX_RANK = 5


class TilecError(Exception):
    pass


class Array(Protocol):
    """A tensor on the device."""

    @property
    def shape(self) -> Sequence[int]: ...
    def stride(self) -> Sequence[int]: ...
    def data_ptr(self) -> int: ...


class TilecView(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("rank", c_int32),
        ("type", c_int32),
        ("sizes", c_int64 * TILEC_MAX_RANK),
        ("strides", c_int64 * TILEC_MAX_RANK),
    )


# The runtime owns the next two, so their leading fields are enough.
class TilecParam(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("kind", c_int))


class TilecKernel(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("paramCount", c_size_t),
        ("params", POINTER(POINTER(TilecParam))),
    )


class Kernel:
    """A module's only kernel. Arrays go to its views; scalars take defaults unless set."""

    def __init__(self, library: Path, module: Path, types: tuple[int, ...]) -> None:
        self._types = types  # Of the views, which the runtime then checks.
        self._library = ctypes.CDLL(str(library))
        self._library.tilecErrorMessage.restype = c_char_p
        loaded = c_void_p()
        self._kernel = POINTER(TilecKernel)()
        self._call("tilecModuleLoadFile", os.fsencode(module), byref(loaded))
        self._call("tilecModuleFind", loaded, None, byref(self._kernel))
        info = self._kernel.contents
        self._count: int = info.paramCount
        self._view_positions = [
            i for i in range(self._count) if info.params[i].contents.kind == TILEC_PARAM_VIEW
        ]
        self._names = [info.params[i].contents.name.decode() for i in range(self._count)]
        self._integers: dict[int, c_int64] = {}

    def set_integers(self, values: dict[str, int]) -> None:
        self._integers = {self._names.index(name): c_int64(v) for name, v in values.items()}

    def launch(self, stream: int, arrays: Sequence[Array]) -> None:
        self._dispatch("tilecLaunch", stream, arrays)

    def variant(self, stream: int, arrays: Sequence[Array]) -> str:
        target, variant = c_char_p(), c_char_p()
        self._dispatch("tilecPickVariant", stream, arrays, byref(target), byref(variant))
        return b" ".join(name.value or b"" for name in (target, variant)).decode()

    def _dispatch(
        self, function: str, stream: int, arrays: Sequence[Array], *results: object
    ) -> None:
        if len(arrays) != len(self._view_positions):
            raise TilecError(f"the kernel should have {len(arrays)} views")
        views = [
            TilecView(
                a.data_ptr(),
                len(a.shape),
                type_code,
                tuple(a.shape),
                tuple(a.stride()),
            )
            for a, type_code in zip(arrays, self._types, strict=True)
        ]
        args = (c_void_p * self._count)()
        for position, view in zip(self._view_positions, views, strict=True):
            args[position] = ctypes.addressof(view)
        for position, integer in self._integers.items():
            args[position] = ctypes.addressof(integer)
        count = c_size_t(self._count)
        self._call(function, self._kernel, c_void_p(stream), count, args, *results)

    def _call(self, function: str, *arguments: object) -> None:
        if getattr(self._library, function)(*arguments):
            message = self._library.tilecErrorMessage()
            raise TilecError(message.decode(errors="replace"))
