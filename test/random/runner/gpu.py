"""Runs a case on the GPU through libtilec.so, since a process takes long to open a GPU."""

import ctypes
import re
import signal
from ctypes import byref, c_char_p, c_size_t, c_void_p
from functools import cache
from pathlib import Path

from generator.case import Case
from generator.elements import Array

from .command import BUILD, Failure, Refusal, Result, error_for, tilec
from .image import Image

PATIENCE = 20  # Seconds for a launch, after which the process dies.


class DeviceFailure(Failure):
    """The process's context may be of no more use."""


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(BUILD / "lib" / "libtilec.so"))
    library.tilecErrorMessage.restype = c_char_p
    return library


def _call(function: str, *arguments: object) -> None:
    if getattr(_library(), function)(*arguments):
        message = _library().tilecErrorMessage().decode()
        if isinstance(refusal := error_for(message), Refusal):
            raise refusal
        raise DeviceFailure(f"{function} failed", message)


def _launch(code: bytes, image: Image) -> tuple[Array, str]:
    module, kernel, base, variant = c_void_p(), c_void_p(), c_void_p(), c_char_p()
    after, size = image.copy(), c_size_t(image.initial.size)
    _call("tilecModuleLoad", code, c_size_t(len(code)), byref(module))
    _call("tilecModuleFind", module, None, byref(kernel))
    _call("tilecAlloc", size, byref(base))
    _call("tilecCopyToDevice", None, base, c_void_p(image.initial.ctypes.data), size)
    arguments = image.arguments(base.value or 0)
    call = kernel, None, c_size_t(len(arguments)), arguments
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
    image = Image(case)
    after, variant = _launch(code, image)
    return Result(image.results(after), _features(case, code, variant, log))
