"""The description of a case: its data, its reference, tilec's candidates and their peers."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tilec

from ..workload import EXAMPLES

TILES = Path(__file__).parent / "tiles"
EXPERIMENT = "?"  # Starts the name of a candidate that is timed to find a cause, and never counts.

Data = SimpleNamespace  # One set of a case's inputs and outputs.
Run = Callable[[Data], Any]  # Gives a tensor or a list of them, or None if they cannot be checked.
Switches = dict[str, object]


@dataclass(frozen=True)
class Build:
    """What the command line sets for every kernel."""

    device: str = "gpu"
    target: str = "sm_90a"
    switches: tuple[tuple[str, object], ...] = ()

    def keywords(self) -> dict[str, Any]:
        return {"device": self.device, "target": self.target, "switches": dict(self.switches)}


@dataclass(frozen=True)
class Source:
    """A .tile file, with what one candidate sets."""

    stem: str
    switches: tuple[tuple[str, object], ...]
    constants: tuple[tuple[str, Any], ...]


@functools.cache
def load(source: Source, build: Build) -> tilec.Module:
    paths = (
        folder / f"{source.stem}.tile" for folder in (TILES, EXAMPLES / "llm_kernels", EXAMPLES)
    )
    keywords = build.keywords() | dict(source.constants)
    keywords["switches"] |= source.switches
    return tilec.load(next(filter(Path.exists, paths)), **keywords)


def values_of(arguments: Sequence[object], data: Data) -> list[object]:
    """A string names fields of the data. Anything else is passed as it is."""
    values: list[object] = []
    for argument in arguments:
        is_names = isinstance(argument, str)
        values += [getattr(data, n) for n in str(argument).split()] if is_names else [argument]
    return values


class Tile:
    """The candidate that calls FILE.KERNEL, whose results are in the fields that `gives` names."""

    def __init__(
        self,
        name: str,
        *arguments: object,
        gives: str,
        switches: Switches | None = None,
        **constants: object,
    ) -> None:
        stem, self.kernel = name.split(".")
        self.source = Source(stem, tuple((switches or {}).items()), tuple(constants.items()))
        self.arguments, self.gives = arguments, gives

    def compile(self, build: Build, data: Data) -> None:
        load(self.source, build).compile()

    def run(self, build: Build, data: Data) -> list[object]:
        load(self.source, build)[self.kernel](*values_of(self.arguments, data))
        return values_of([self.gives], data)


class Jit:
    """The candidate that launches a @triton.jit function."""

    def __init__(
        self, function: Any, grid: tuple[int, ...], *arguments: object, gives: str, **keywords: Any
    ) -> None:
        self.function, self.grid, self.keywords = function, grid, keywords
        self.arguments, self.gives = arguments, gives

    def compile(self, build: Build, data: Data) -> None:
        kernel = tilec.from_triton(self.function, **build.keywords())
        kernel.warmup(*values_of(self.arguments, data), **self.keywords)

    def run(self, build: Build, data: Data) -> list[object]:
        return self._launch(tilec.from_triton(self.function, **build.keywords()), data)

    def under_triton(self, data: Data) -> list[object]:
        return self._launch(self.function, data)

    def _launch(self, kernel: Any, data: Data) -> list[object]:
        kernel[self.grid](*values_of(self.arguments, data), **self.keywords)
        return values_of([self.gives], data)


@dataclass(frozen=True)
class Case:
    """Describing one must not touch the GPU: only its functions may."""

    size: str
    make: Callable[[], Data]
    reference: Run
    ours: Mapping[str, Tile | Jit]  # The first is the kernel as first written.
    peers: dict[str, Run]
    bytes: float  # That the work must move.
    slow_peers: dict[str, Run] = field(default_factory=dict)  # They use torch.compile.
    flops: float = 0
    beside_copy: bool = False  # Memory bounds it, so a copy of as many bytes is timed too.
    tolerance: float = 0.05  # See measure.deviation.
    peers_tune: bool = False  # On their first call, which therefore needs a quiet GPU.


Sizes = Sequence[tuple[Any, ...]]


@dataclass(frozen=True)
class Family:
    """A kind of kernel. `case` takes one of its sizes; the small ones suit the host devices."""

    case: Callable[..., Case]
    full: Sizes
    small: Sizes


def family(full: Sizes, small: Sizes) -> Callable[[Callable[..., Case]], Family]:
    return lambda case: Family(case, full, small)
