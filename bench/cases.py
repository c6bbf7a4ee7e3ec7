"""A case is a workload at one size."""

import math
from dataclasses import dataclass
from pathlib import Path

from . import attention, gemms, graphs, rows
from .workload import Workload

WORKLOADS = (*gemms.WORKLOADS, *attention.WORKLOADS, *rows.WORKLOADS, *graphs.WORKLOADS)
ALL_PEERS = tuple(dict.fromkeys(p for w in WORKLOADS for p in w.peers))
SLOW_PEERS = ("torch.compile",)  # Only on request: it compiles for each case.


@dataclass(frozen=True)
class Case:
    workload: Workload
    sizes: tuple[int, ...]

    @property
    def name(self) -> str:
        return f"{self.workload.name}/{'x'.join(map(str, self.sizes))}"

    def size(self, dimension: str) -> int:
        fixed = dict(self.workload.fixed_sizes).get(dimension)
        return fixed or self.sizes[self.workload.dimensions.index(dimension)]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [
            (*map(self.size, view.shape[:-1]), self.size(view.shape[-1]) // view.divisor)
            for view in self.workload.views
        ]

    @property
    def flops(self) -> int:
        return self.workload.flops_per_point * math.prod(self.sizes)

    @property
    def bytes(self) -> int:
        """One pass over every view, or two if it is both read and written."""
        return sum(
            (view.reads + view.writes) * view.element.bytes * math.prod(shape)
            for view, shape in zip(self.workload.views, self.shapes, strict=True)
        )


def parse_case(text: str) -> Case:
    """Reads a name such as gemm/4096x2048x4096."""
    name, _, size = text.partition("/")
    workload = next((w for w in WORKLOADS if w.name == name), None)
    if workload is None:
        known = ", ".join(w.name for w in WORKLOADS)
        raise ValueError(f"'{text}' names no workload; there are {known}")
    sizes = tuple(int(s) if s.isdecimal() else 0 for s in size.split("x"))
    if len(sizes) != len(workload.dimensions) or not all(sizes):
        form = "x".join(workload.dimensions)
        raise ValueError(f"'{text}' should be {name}/{form}, with sizes above 0")
    return Case(workload, sizes)


def standard_cases() -> list[Case]:
    return [parse_case(f"{w.name}/{size}") for w in WORKLOADS for size in w.sizes]


def read_cases(path: Path) -> list[Case]:
    """Reads one case a line; # starts a comment."""
    cases = []
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        if text := line.partition("#")[0].strip():
            try:
                cases.append(parse_case(text))
            except ValueError as error:
                raise ValueError(f"{path}:{number}: {error}") from None
    return cases
