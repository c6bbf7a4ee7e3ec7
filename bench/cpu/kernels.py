"""Compiles the examples for this CPU, and launches them through the C API."""

import ctypes
import os
import subprocess
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_size_t, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ..runtime import TilecError, TilecKernel, TilecView

EXAMPLES = Path(__file__).parents[2] / "examples"

Array = NDArray[Any]
Call = Callable[[], object]


class Runtime:
    def __init__(self, build: Path, folder: Path, switches: list[str]) -> None:
        self._build, self._folder, self._switches = build, folder, switches
        self._library = ctypes.CDLL(str(build / "lib" / "libtilec.so"))
        self._library.tilecErrorMessage.restype = c_char_p
        self._library.tilecCpuTarget.restype = c_char_p
        self._library.tilecCpuStream.restype = c_void_p
        self._stream = c_void_p(self._library.tilecCpuStream())
        self._modules: dict[tuple[str, ...], c_void_p] = {}
        self._alive: list[object] = []  # What the prepared launches point to.
        self.target: str = self._library.tilecCpuTarget().decode()

    def forget_launches(self) -> None:
        self._alive.clear()

    def set_threads(self, count: int) -> None:
        self._call("tilecSetThreads", count)

    def kernel(self, example: str, name: str, *flags: str) -> object:
        key = (example, *flags)
        if key not in self._modules:
            output = self._folder / f"{len(self._modules)}.tmod"
            command = [
                f"{self._build}/bin/tilec",
                "compile",
                f"{EXAMPLES}/{example}",
                "-o",
                str(output),
            ]
            switches = [f"--switch={switch}" for switch in self._switches]
            subprocess.run([*command, "--target", self.target, *flags, *switches], check=True)
            self._modules[key] = c_void_p()
            self._call("tilecModuleLoadFile", os.fsencode(output), byref(self._modules[key]))
        kernel = POINTER(TilecKernel)()
        self._call("tilecModuleFind", self._modules[key], name.encode(), byref(kernel))
        return kernel

    def launch(self, kernel: object, *arguments: Array | bool | None) -> Call:
        """Launches now, and gives a call that does so again at the least cost to Python."""
        held = [None if argument is None else _pass(argument) for argument in arguments]
        addresses = (c_void_p * len(held))(*(x if x is None else ctypes.addressof(x) for x in held))
        self._alive.append((held, arguments))
        again = (kernel, self._stream, c_size_t(len(held)), addresses)
        self._call("tilecLaunch", *again)
        return partial(self._library.tilecLaunch, *again)

    def record(self, launches: Call) -> Call:
        recording = c_void_p()
        self._call("tilecRecordingBegin", self._stream)
        launches()
        self._call("tilecRecordingEnd", self._stream, byref(recording))
        return partial(self._call, "tilecRecordingLaunch", recording, self._stream)

    def _call(self, function: str, *arguments: object) -> None:
        if getattr(self._library, function)(*arguments):
            raise TilecError(self._library.tilecErrorMessage().decode(errors="replace"))


def _pass(argument: Array | bool) -> TilecView | ctypes.c_bool:
    if isinstance(argument, bool):
        return ctypes.c_bool(argument)
    strides = tuple(stride // argument.itemsize for stride in argument.strides)
    return TilecView(argument.ctypes.data, argument.ndim, 0, argument.shape, strides)
