"""Runs a case through libtilec-compiler.so, since the command cannot make arguments overlap."""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_void_p
from functools import cache

from generator.case import Case

from .command import BUILD, Arrays, error_for
from .image import Image


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(BUILD / "lib" / "libtilec-compiler.so"))
    library.tilecCompilerMessages.restype = c_char_p
    return library


def _call(function: str, *arguments: object) -> None:
    if getattr(_library(), function)(*arguments):
        raise error_for(_library().tilecCompilerMessages().decode())


def _strings(*texts: str | None) -> "ctypes.Array[c_char_p]":
    return (c_char_p * len(texts))(*(None if text is None else text.encode() for text in texts))


def run_on_host(case: Case, device: str, seed: int) -> Arrays:
    options = [("device", device), ("cache-size", "0")]
    options += [("define", define.removeprefix("-D")) for define in case.defines]
    if device == "sim":
        options += [("target", case.target), ("seed", str(seed))]
        options += [("switch", switch) for switch in case.switches]
    source = _strings("test.tile", case.source, None)
    words = _strings(*(word for option in options for word in option))
    module, image = c_void_p(), Image(case)
    _call("tilecHostCompile", c_size_t(1), source, c_size_t(len(options)), words, byref(module))
    try:
        memory = image.copy()
        arguments = image.arguments(memory.ctypes.data)
        _call("tilecHostRun", module, None, c_size_t(len(arguments)), arguments)
    finally:
        _library().tilecHostModuleFree(module)
    return image.results(memory)
