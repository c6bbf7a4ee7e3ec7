"""`load`, and the modules that it gives."""

import json
import math
import os
import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ._compiler import Option, Source
from ._elements import BY_CODE, element_of, is_dtype
from ._errors import ArgumentError, ModuleError
from ._forms import usual_program
from ._frames import as_number
from ._kernel import Kernel
from ._program import CompiledProgram, Program, Settings


class Module:
    """The kernels of one file, as attributes and by `module["name"]`."""

    def __init__(self, program: Program, name: str) -> None:
        self._program, self._name = program, name
        usual = usual_program(program)
        self._kernels = {kernel: Kernel(program, usual, kernel) for kernel in usual.interface}
        vars(self).update(self._kernels | vars(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self._program, self._name)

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
    batch_invariant: bool = False,
    **constants: object,
) -> Module:
    """Like `load`, for text, which may be indented. `name` is the file that diagnostics show."""
    if isinstance(source, str) and source.lstrip("\r\n")[:1] in (" ", "\t"):
        source = textwrap.dedent(source)
    settings = Settings.checked(device, target, switches, batch_invariant)
    options: list[Option] = [
        ("define", f"{key}={_constant_text(key, value)}") for key, value in constants.items()
    ]
    options.append(("tuning", None if tuning is None else os.path.abspath(tuning)))
    # Imports are found beside it, and it is compiled later, perhaps from another folder.
    imports = isinstance(source, str) and re.search(r"\bimport\b", source) and os.path.exists(name)
    path = os.path.abspath(name) if imports else name
    return Module(Program([Source(path, source)], options, settings), name)


def load(
    path: str | os.PathLike[str],
    /,
    *,
    device: str | None = None,
    target: str | None = None,
    switches: Mapping[str, object] | None = None,
    tuning: str | os.PathLike[str] | None = None,
    batch_invariant: bool = False,
    **constants: object,
) -> Module:
    """Reads a .tile, .tmod or .cubin file. Source is checked now, and compiled on first use.

    `device` is "cpu", "interpreter" or "sim" to choose what runs host arrays, or "gpu" to refuse
    them. With `batch_invariant`, a row's result has the same bits in every batch. Any other keyword
    sets one of the file's constants.
    """
    name, contents = os.fspath(path), Path(path).read_bytes()
    if name.endswith(".py"):
        raise ArgumentError(f"'{name}' is Python: import it, and pass a kernel to from_triton")
    if not name.endswith((".tmod", ".cubin")):
        text = contents.decode(errors="surrogateescape")
        return load_source(
            text,
            name,
            device=device,
            target=target,
            switches=switches,
            tuning=tuning,
            batch_invariant=batch_invariant,
            **constants,
        )
    if constants or target or switches or tuning or batch_invariant:
        raise ArgumentError(f"'{name}' is compiled already, so its constants and options are fixed")
    try:
        return Module(CompiledProgram(contents, Settings.checked(device, None, None)), name)
    except ModuleError as error:
        raise ModuleError(f"{name}: {error}") from None
