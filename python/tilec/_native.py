"""Finds tilec's two libraries, and declares their C API."""

import ctypes
import functools
import os
import struct
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int32, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._elements import BY_CODE, BY_NAME, Element
from ._errors import (
    ArgumentError,
    CompileError,
    DeviceError,
    Error,
    KernelError,
    ModuleError,
    NoCodeError,
)

MAX_RANK = 5
NO_DEVICE = 4
_DEVICE_GPU = 0
_ERRORS = {
    1: ArgumentError,
    2: ModuleError,
    3: OSError,
    5: NoCodeError,
    8: CompileError,
    9: KernelError,
}


class CParam(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("kind", c_int),
        ("type", c_int),
        ("access", c_int),
        ("rank", c_int),
        ("sizes", c_char_p * MAX_RANK),
        ("default", c_void_p),
    ]


class CKernel(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("count", c_size_t),
        ("params", POINTER(POINTER(CParam))),
        ("dimension_count", c_size_t),
        ("dimensions", c_void_p),
        ("is_graph", ctypes.c_bool),
        ("has_raw_pointers", ctypes.c_bool),
    ]


class CDeviceInfo(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char * 128),
        ("major", c_int32),
        ("minor", c_int32),
        ("rest", c_int32 * 14),
    ]


class CCode(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("bytes", c_size_t), ("was_cached", ctypes.c_bool)]


_P = c_void_p
_RUNTIME: dict[str, tuple[Any, ...]] = {
    "tilecErrorMessage": (c_char_p,),
    "tilecStoreFloat": (None, c_int, _P, c_double),
    "tilecLoadFloat": (c_double, c_int, _P),
    "tilecModuleLoad": (c_int, _P, c_size_t, _P),
    "tilecModuleDescribe": (c_int, c_char_p, _P),
    "tilecModuleUnload": (None, _P),
    "tilecModuleKernelCount": (c_size_t, _P),
    "tilecModuleKernel": (_P, _P, c_size_t),
    "tilecLaunchBounded": (c_int, _P, _P, c_size_t, _P),
    "tilecPickVariant": (c_int, _P, _P, c_size_t, _P, _P, _P),
    "tilecPickVariantBounded": (c_int, _P, _P, c_size_t, _P, _P, _P),
    "tilecSynchronize": (c_int, _P),
    "tilecDeviceInfo": (c_int, _P),
    "tilecSetDevice": (c_int, c_int),
    "tilecCpuStream": (_P,),
    "tilecCpuTarget": (c_char_p,),
    "tilecSetThreads": (c_int, c_int),
    "tilecSetPrinter": (None, _P, _P),
    "tilecSetStopFlag": (None, _P),
    "tilecReleaseScratch": (c_int,),
    "tilecAlloc": (c_int, c_size_t, _P),
    "tilecFree": (c_int, _P),
    "tilecFill": (c_int, _P, _P, ctypes.c_uint8, c_size_t),
    "tilecTimerStart": (c_int, _P, _P),
    "tilecTimerStop": (c_int, _P, _P),
}
_COMPILER: dict[str, tuple[Any, ...]] = {
    "tilecCompilerVersion": (c_char_p,),
    "tilecTargetForGpu": (c_char_p, c_int, c_int),
    "tilecCompilerMessages": (c_char_p,),
    "tilecCompile": (c_int, c_size_t, _P, c_size_t, _P, _P),
    "tilecCodeFree": (None, _P),
    "tilecHostCompile": (c_int, c_size_t, _P, c_size_t, _P, _P),
    "tilecHostRunBounded": (c_int, _P, c_char_p, c_size_t, _P, _P, _P),
    "tilecHostPrinted": (c_char_p,),
    "tilecHostModuleFree": (None, _P),
}


def library_folder() -> Path:
    """The package's own libraries if it is installed, or else those of the checkout's build."""
    package = Path(__file__).resolve().parent
    if (package / "lib").is_dir():
        return package / "lib"
    return package.parents[1] / (os.environ.get("TILEC_BUILD") or "build") / "lib"


def _open(name: str, functions: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(library_folder() / name))
    except OSError as error:
        raise Error(
            f"cannot load {error}; in a checkout, run scripts/build or set TILEC_BUILD"
        ) from None
    for symbol, (result, *parameters) in functions.items():
        function = getattr(library, symbol)
        function.restype, function.argtypes = result, parameters
    return library


def _print(_data: int | None, text: bytes) -> None:
    print(text.decode(errors="replace"), end="")


_PRINTER = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)(_print)


@functools.cache
def runtime() -> ctypes.CDLL:
    library = _open("libtilec.so", _RUNTIME)
    # Here the variable is only about host arrays, which take the CPU's own stream.
    if os.environ.get("TILEC_DEVICE"):
        library.tilecSetDevice(_DEVICE_GPU)
    library.tilecSetPrinter(_PRINTER, None)
    return library


@functools.cache
def cpu_stream() -> int:
    return int(runtime().tilecCpuStream())


def set_threads(count: int) -> None:
    """Sets how many threads a kernel may use on the CPU; 0 gives one for each core."""
    if not isinstance(count, int) or count != c_int(count).value:
        raise ArgumentError(f"the number of threads must be a small integer, but is {count!r}")
    check(runtime().tilecSetThreads(count))


@functools.cache
def compiler() -> ctypes.CDLL:
    return _open("libtilec-compiler.so", _COMPILER)


def failure(status: int, message: bytes) -> Exception:
    text = message.decode(errors="replace").removeprefix("tilec: error: ").rstrip()
    return _ERRORS.get(status, DeviceError)(text)


def check(status: int) -> None:
    """Raises the failure of a function of the runtime."""
    if status:
        raise failure(status, runtime().tilecErrorMessage())


def release_scratch() -> None:
    """Gives back the current GPU's idle scratch memory, which launches otherwise keep."""
    status = runtime().tilecReleaseScratch()
    if status != NO_DEVICE:
        check(status)


def gpu_capability() -> int | None:
    """The compute capability of the current GPU, as 90 for 9.0, if there is one."""
    info = CDeviceInfo()
    status = runtime().tilecDeviceInfo(byref(info))
    if status == NO_DEVICE:
        return None
    check(status)
    return int(10 * info.major + info.minor)


@dataclass(frozen=True)
class Param:
    """One parameter of a kernel."""

    name: str
    kind: str  # "view", "pointer" or "scalar".
    type: str  # The language's name, such as "bf16".
    is_written: bool
    sizes: tuple[str, ...]  # Of a view, such as ("M", "N // 2").
    default: float | None  # Of a scalar.
    is_output: bool = False  # A view that is only written, and so may be left out.

    @property
    def _element(self) -> Element:
        return BY_NAME[self.type]

    def __str__(self) -> str:
        kinds = {"view": f"{self.type}[{', '.join(self.sizes)}]", "pointer": f"ptr[{self.type}]"}
        default = "" if self.default is None else f" = {self.default}"
        return f"{self.name}: {kinds.get(self.kind, self.type)}{default}"


Params = tuple[Param, ...]


def _read_param(param: CParam) -> Param:
    element, default = BY_CODE[param.type], None
    if param.default and element.is_float:
        default = runtime().tilecLoadFloat(element.code, param.default)
    elif param.default:
        (default,) = struct.unpack(element.format, ctypes.string_at(param.default, element.size))
    kind = ("view", "pointer", "scalar")[param.kind]
    sizes = tuple(size.decode() for size in param.sizes[: param.rank])
    is_written, is_output = bool(param.access & 2), kind == "view" and param.access == 2
    return Param(param.name.decode(), kind, element.name, is_written, sizes, default, is_output)


def _list_kernels(module: c_void_p) -> dict[str, tuple[int, Params]]:
    kernels = {}
    for index in range(runtime().tilecModuleKernelCount(module)):
        address = runtime().tilecModuleKernel(module, index)
        kernel = CKernel.from_address(address)
        params = tuple(_read_param(kernel.params[i][0]) for i in range(kernel.count))
        kernels[kernel.name.decode()] = address, params
    return kernels


@functools.cache
def load_module(code: bytes) -> dict[str, tuple[int, Params]]:
    """Each kernel's address and parameters, by name.

    A stream or a CUDA graph may hold a launch long after Python has dropped its kernel, so a
    module is loaded once and for good.
    """
    module = c_void_p()
    check(runtime().tilecModuleLoad(code, len(code), byref(module)))
    return _list_kernels(module)


def read_interface(description: bytes) -> tuple[dict[str, Params], set[str]]:
    """Each kernel's parameters, and the names of those that have raw pointers."""
    module = c_void_p()
    check(runtime().tilecModuleDescribe(description, byref(module)))
    try:
        kernels = _list_kernels(module).items()
        unchecked = {n for n, (at, _) in kernels if CKernel.from_address(at).has_raw_pointers}
        return {name: params for name, (_, params) in kernels}, unchecked
    finally:
        runtime().tilecModuleUnload(module)
