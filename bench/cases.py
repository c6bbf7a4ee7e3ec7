"""What is measured: the workloads, their peers and their sizes.

To add a workload, add it here and give it a reference and peers in peers.py.
"""

import math
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
ELEMENT_BYTES = 2  # Every workload is bf16.


@dataclass(frozen=True)
class Workload:
    """A kernel in examples/. Each letter of a shape is a dimension."""

    name: str
    dimensions: str
    shapes: tuple[str, ...]  # Of its views, in order. It writes the last.
    peers: tuple[str, ...]  # Ratios are to the first.
    sizes: tuple[str, ...]
    flops_per_point: int = 0  # 0 for work that memory bounds.
    block_dimension: str = ""  # What the source's BLOCK, if any, must cover.

    @property
    def source(self) -> Path:
        return EXAMPLES / f"{self.name}.tile"


GEMM_PEERS = ("cublas", "triton")
GEMM_SIZES = (
    "1024x512x1024",
    "2048x2048x2048",
    "4096x2048x4096",
    "4096x4096x4096",
    "8192x8192x8192",
    "4096x14336x4096",
    "4000x4000x4000",
    "128x8192x8192",
    "16x4096x4096",
    "4095x4097x4099",
)
ROW_PEERS = ("copy", "torch", "triton", "torch.compile")
ROW_SIZES = (
    "262144x128",
    "65536x1024",
    "16384x4096",
    "16384x5120",
    "4096x32768",
    "2048x50257",
    "1024x131072",
)
WORKLOADS = (
    Workload("gemm", "MNK", ("MK", "KN", "MN"), GEMM_PEERS, GEMM_SIZES, 2),
    Workload("gemm_nt", "MNK", ("MK", "NK", "MN"), GEMM_PEERS, GEMM_SIZES, 2),
    Workload("softmax", "MN", ("MN", "MN"), ROW_PEERS, ROW_SIZES, 0, "N"),
    Workload("rmsnorm", "MN", ("MN", "N", "MN"), ROW_PEERS, ROW_SIZES, 0, "N"),
)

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
        return self.sizes[self.workload.dimensions.index(dimension)]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(map(self.size, shape)) for shape in self.workload.shapes]

    @property
    def flops(self) -> int:
        return self.workload.flops_per_point * math.prod(self.sizes)

    @property
    def bytes(self) -> int:
        """One pass over every view."""
        return ELEMENT_BYTES * sum(map(math.prod, self.shapes))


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
