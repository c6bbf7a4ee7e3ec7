"""Calls to the compiler library."""

import concurrent.futures
import ctypes
import functools
import importlib.util
import os
import re
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable
from ctypes import POINTER, byref, c_char_p, c_int, c_void_p
from typing import NamedTuple

from . import _native
from ._errors import ArgumentError, CompileWarning


class Source(NamedTuple):
    path: str
    text: str
    module: str | None = None


Option = tuple[str, str | None]

# A line of static_print's, among the diagnostics.
_PRINTED = re.compile(rb"^.*?:\d+:\d+: printed: (.*)\n", re.MULTILINE)


@functools.cache
def toolkit_folders() -> list[str]:
    """Where to find ptxas and libdevice if the system has none: NVIDIA's wheels, then Triton's."""
    folders = []
    for package, inside in [("nvidia", "cu13"), ("triton", "backends/nvidia")]:
        module = sys.modules.get(package)
        spec = getattr(module, "__spec__", None) if module else importlib.util.find_spec(package)
        for root in (spec and spec.submodule_search_locations) or ():
            folders.append(os.path.join(root, inside))
    return folders


def _strings(rows: Iterable[Iterable[str | None]]) -> "ctypes.Array[c_char_p]":
    """An array of C structures whose fields are all strings."""
    texts = [text for row in rows for text in row]
    for text in texts:
        if not isinstance(text, str | None):
            raise ArgumentError(f"source text, names and options are strings, but got {text!r:.80}")
    if any(text and "\0" in text for text in texts):
        raise ArgumentError(
            "source text, names and options cannot hold a zero byte; save a UTF-16 file as UTF-8"
        )
    encoded = [None if text is None else text.encode(errors="surrogateescape") for text in texts]
    return (c_char_p * len(encoded))(*encoded)


def _finish(status: int, messages: bytes | None = None) -> None:
    if messages is None:
        messages = _native.compiler().tilecCompilerMessages()
    for printed in _PRINTED.findall(messages):
        print(printed.decode(errors="replace"))
    messages = _PRINTED.sub(b"", messages)
    if status:
        raise _native.failure(status, messages)
    if messages:
        warnings.warn(messages.decode(errors="replace").rstrip(), CompileWarning, stacklevel=2)


def _call(
    function: Callable[..., int], sources: list[Source], options: list[Option], result: object
) -> int:
    options = [*options, *(("toolkit-folder", folder) for folder in toolkit_folders())]
    return function(len(sources), _strings(sources), len(options), _strings(options), result)


def compile_code(sources: list[Source], options: list[Option]) -> bytes:
    code = POINTER(_native.CCode)()
    try:
        _finish(_call(_native.compiler().tilecCompile, sources, options, byref(code)))
        return ctypes.string_at(code[0].data, code[0].bytes)
    finally:
        _native.compiler().tilecCodeFree(code)


def _interruptibly(work: Callable[[], None], stop: c_int) -> None:
    """Python handles signals only in its main thread, and not while that is in C."""
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():  # As at exit.
        return work()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        try:
            future = pool.submit(work)
            # A signal that another thread receives does not end a wait.
            while not concurrent.futures.wait([future], timeout=0.1).done:
                pass
        finally:
            stop.value = 1
    future.result()


def launch_interruptibly(launch: Callable[[], None]) -> None:
    """For native code on the CPU. It takes another thread, which costs far more than a launch."""
    stop = c_int()

    def work() -> None:
        _native.runtime().tilecSetStopFlag(byref(stop))
        try:
            launch()
        finally:
            _native.runtime().tilecSetStopFlag(None)

    _interruptibly(work, stop)


class HostModule:
    """Kernels on the interpreter or the simulator."""

    def __init__(self, sources: list[Source], options: list[Option]) -> None:
        library, self._handle = _native.compiler(), c_void_p()
        status = _call(library.tilecHostCompile, sources, options, byref(self._handle))
        # At exit, another thread may still be running it.
        weakref.finalize(self, library.tilecHostModuleFree, self._handle).atexit = False
        _finish(status)

    def run(self, kernel: str, args: object, reaches: list[int]) -> None:
        library, count, stop = _native.compiler(), len(reaches), c_int()
        name, bounds = kernel.encode(), (ctypes.c_int64 * count)(*reaches)
        status, printed, messages = 0, b"", b""

        def work() -> None:
            nonlocal status, printed, messages
            status = library.tilecHostRunBounded(
                self._handle, name, count, args, bounds, byref(stop)
            )
            printed, messages = library.tilecHostPrinted(), library.tilecCompilerMessages()

        try:
            _interruptibly(work, stop)
        finally:
            print(printed.decode(errors="replace"), end="")
        _finish(status, messages)
