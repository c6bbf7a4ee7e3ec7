"""`load`, and the modules and kernels that it gives."""

import inspect
import json
import math
import os
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import c_void_p
from pathlib import Path
from typing import Any

from . import _autograd
from ._arrays import Array, common_place, library_of, read_array
from ._compiler import Option, Source
from ._elements import BY_CODE, element_of, is_dtype
from ._errors import ArgumentError, KernelError, ModuleError
from ._frames import as_number
from ._native import Params
from ._program import CompiledProgram, Program, Settings
from ._shortcuts import Shortcut, make_binder

_MISSING = type("Missing", (), {"__repr__": lambda _: "<required>"})()


def _signature(params: Params) -> inspect.Signature:
    parameters = []
    default: object = inspect.Parameter.empty
    for param in params:
        # Unlike Python, the language lets a required parameter follow an optional one.
        if param.default is not None:
            default = param.default
        elif default is not inspect.Parameter.empty:
            default = _MISSING
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters.append(inspect.Parameter(param.name, kind, default=default))
    return inspect.Signature(parameters)


class Kernel:
    """Call it with an array for each view or pointer, and a number for each scalar."""

    def __init__(self, program: Program, name: str) -> None:
        self.name = name
        self.params = program.interface[name]
        self.__signature__ = _signature(self.params)
        self._program = program
        self._count = len(self.params)
        self._bind = make_binder(name, self.__signature__)
        self._shortcut: Callable[..., object] | None = None
        self._shortcuts: dict[str, Callable[..., object]] = {}  # By library.
        self._by_device: dict[int | None, tuple[c_void_p, bool]] = {}

    def __repr__(self) -> str:
        return f"<tilec.Kernel {self.name}({', '.join(map(str, self.params))})>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        if kwargs or len(args) != self._count:
            args = self._bind(*args, **kwargs)
        if not (self._shortcut and self._shortcut(*args)):
            self._launch(args)

    def _launch(self, args: Sequence[Any]) -> None:
        names = [param.name for param in self.params]
        try:
            for name, value in zip(names, args, strict=True):
                if value is _MISSING:
                    raise ArgumentError(f"argument '{name}' is missing")
            values = [read_array(name, v) or v for name, v in zip(names, args, strict=True)]
            place = self._program.settings.place_for(common_place(zip(names, values, strict=True)))
            written = self._check_gradients(values)
        except ArgumentError as error:
            raise ArgumentError(f"{self.name}: {error}") from None
        try:
            self._program.launch(self.name, values, place)
        except (KernelError, KeyboardInterrupt):
            _autograd.note_writes(written)  # It ran in part.
            raise
        _autograd.note_writes(written)
        if place.library in ("torch", "cupy"):
            address, _ = self._program.gpu_kernels(place)[self.name]
            self._by_device[place.device] = c_void_p(address), True
            if place.library not in self._shortcuts:
                self._write_shortcut(args, place.library)
            self._shortcut = self._shortcuts.get(place.library)

    def _check_gradients(self, values: Sequence[object]) -> list[Any]:
        """Returns the PyTorch tensors that the kernel writes."""
        written = []
        for param, value in zip(self.params, values, strict=True):
            if isinstance(value, Array) and _autograd.is_tracked(value.owner):
                _autograd.refuse_gradients(param.name, value.owner)
                written += [value.owner] * param.is_written
        return written

    def _write_shortcut(self, args: Sequence[Any], library: str) -> None:
        names = [f"v{i}" for i in range(self._count)]
        shortcut = Shortcut(library, names)
        for param, name, value in zip(self.params, names, args, strict=True):
            element, rank = param._element, len(param.sizes)
            if param.kind == "scalar":
                # struct would take anything that converts, such as a tensor or a string as a bool.
                kinds = (bool,) if param.type == "bool" else (int, float)
                shortcut.require(f"type({name}) in {shortcut.refer_to(kinds)}")
                if not element.format:
                    return
                shortcut.pass_argument(element.format, name)
                continue
            if library_of(value) != library:
                return
            shortcut.require(f"{name}.dtype is {shortcut.refer_to(value.dtype)}")
            if param.kind == "pointer":
                shortcut.pass_pointer(name)
                is_dense = "False"
            else:
                sizes = shortcut.unpack(f"{name}.shape", rank)
                strides = shortcut.strides_of(name, rank, element.size)
                shortcut.pass_view(name, sizes, strides)
                is_dense = f"{strides[-1]} == 1"
            if library == "torch":  # A lazy negation comes of z.conj().imag, which has gaps.
                shortcut.require(f"({is_dense} or not {name}.is_neg())")
        if tensors := [n for n, v in zip(names, args, strict=True) if _autograd.is_tracked(v)]:
            written = [n for n, p in zip(names, self.params, strict=True) if p.is_written]
            _autograd.add_to_shortcut(shortcut, tensors, written)
        self._shortcuts[library] = shortcut.finish(f"{shortcut.refer_to(self._by_device)}[device]")


class Module:
    """The kernels of one file, as attributes and by `module["name"]`."""

    def __init__(self, program: Program, name: str) -> None:
        self._program, self._name = program, name
        self._kernels = {kernel: Kernel(program, kernel) for kernel in program.interface}
        vars(self).update(self._kernels | vars(self))

    def __repr__(self) -> str:
        return f"<tilec.Module {self._name!r} with {', '.join(self._kernels)}>"

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __len__(self) -> int:
        return len(self._kernels)

    def _complaint(self, name: str) -> str:
        return f"'{self._name}' has no kernel '{name}'; it has {', '.join(self._kernels)}"

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            raise KeyError(self._complaint(name))
        return self._kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        raise AttributeError(name if name.startswith("_") else self._complaint(name))

    def compile(self, output: str = "tmod", target: str | None = None) -> bytes:
        """The module as "tmod", "cubin", "ptx", "ll" or "mlir". It needs no GPU."""
        return self._program.code(output, target or self._program.settings.named_target())


def _constant_text(name: str, value: object) -> str:
    """The value as -D takes it."""
    if value is None:
        return "None"
    if isinstance(value, str):
        is_type = any(element.name == value for element in BY_CODE.values())
        return value if is_type else json.dumps(value, ensure_ascii=False)
    if isinstance(value, tuple | list):
        return f"({''.join(f'{_constant_text(name, item)}, ' for item in value)})"
    if is_dtype(value) and (element := element_of(value)):
        return element.name
    number = as_number(value)
    if number is None:
        raise ArgumentError(
            f"the constant '{name}' must be a number, a bool, a string, one of tilec's types, None "
            f"or a tuple, but is {value!r}"
        )
    is_special = isinstance(number, float) and not math.isfinite(number)
    return f'float("{number}")' if is_special else repr(number)


def load_source(
    source: str,
    name: str = "source.tile",
    /,
    *,
    device: str | None = None,
    target: str | None = None,
    switches: Mapping[str, object] | None = None,
    tuning: str | os.PathLike[str] | None = None,
    **constants: object,
) -> Module:
    """Like `load`, for text, which may be indented. `name` is the file that diagnostics show."""
    if isinstance(source, str) and source.lstrip("\r\n")[:1] in (" ", "\t"):
        source = textwrap.dedent(source)
    settings = Settings.checked(device, target, switches)
    options: list[Option] = [
        ("define", f"{key}={_constant_text(key, value)}") for key, value in constants.items()
    ]
    options.append(("tuning", None if tuning is None else os.path.abspath(tuning)))
    return Module(Program([Source(name, source)], options, settings), name)


def load(
    path: str | os.PathLike[str],
    /,
    *,
    device: str | None = None,
    target: str | None = None,
    switches: Mapping[str, object] | None = None,
    tuning: str | os.PathLike[str] | None = None,
    **constants: object,
) -> Module:
    """Reads a .tile, .tmod or .cubin file. Source is checked now, and compiled on first use.

    `device` is "cpu", "interpreter" or "sim" to choose what runs host arrays, or "gpu" to refuse
    them. Any other keyword sets one of the file's constants.
    """
    name, contents = os.fspath(path), Path(path).read_bytes()
    if name.endswith(".py"):
        raise ArgumentError(f"'{name}' is Python: import it, and pass a kernel to from_triton")
    if not name.endswith((".tmod", ".cubin")):
        text = contents.decode(errors="surrogateescape")
        return load_source(
            text, name, device=device, target=target, switches=switches, tuning=tuning, **constants
        )
    if constants or target or switches or tuning:
        raise ArgumentError(f"'{name}' is compiled already, so its constants and options are fixed")
    try:
        return Module(CompiledProgram(contents, Settings.checked(device, None, None)), name)
    except ModuleError as error:
        raise ModuleError(f"{name}: {error}") from None
