"""The description of a workload: a kernel in examples/, its views and its peers."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
UNFUSED = "unfused"  # The peer that is the same source, built with --no-fuse.


@dataclass(frozen=True)
class Element:
    code: int  # Its TilecType.
    bytes: int
    torch_name: str
    tolerance: float  # Of a result; see measure.deviation.


ELEMENTS = {
    "i8": Element(2, 1, "int8", 0),
    "i16": Element(3, 2, "int16", 0),
    "i32": Element(4, 4, "int32", 0),
    "i64": Element(5, 8, "int64", 0),
    "u8": Element(6, 1, "uint8", 0),
    "f16": Element(10, 2, "float16", 2**-9),
    "bf16": Element(11, 2, "bfloat16", 2**-6),
    "f32": Element(12, 4, "float32", 1e-4),
    "f64": Element(13, 8, "float64", 1e-12),
    "f8e4m3": Element(14, 1, "float8_e4m3fn", 2**-3),
    "f8e5m2": Element(15, 1, "float8_e5m2", 2**-2),
}


@dataclass(frozen=True)
class View:
    shape: str  # Each letter is a dimension.
    type: str = "bf16"
    reads: bool = True
    writes: bool = False
    divisor: int = 1  # Of its last size, for packed values and their scales.

    @property
    def element(self) -> Element:
        return ELEMENTS[self.type]


def output(shape: str, type: str = "bf16") -> View:
    return View(shape, type, reads=False, writes=True)


@dataclass(frozen=True)
class Workload:
    name: str
    dimensions: str
    views: tuple[View, ...]  # In the kernel's order.
    recipes: str  # The module of bench.recipes that has its reference and peers.
    peers: tuple[str, ...]  # Ratios are to the first that ran.
    sizes: tuple[str, ...]
    flops_per_point: int = 0  # 0 for work that memory bounds.
    example: str = ""  # The source's stem, if it is not the name.
    flags: tuple[str, ...] = ()  # For `tilec compile`.
    constants: str = ""  # Dimensions that the source has as constants.
    fixed_sizes: tuple[tuple[str, int], ...] = ()  # Dimensions that no case names.
    tune_flags: tuple[str, ...] = ()  # What `tilec tune` needs besides.
    peak_factor: float = 1  # Its type's peak over that of 16-bit floats.
    against_fastest: bool = False  # Ratios are to the fastest peer instead.
    is_held_out: bool = False  # Never tuned, and summed up by a geometric mean.

    @property
    def source(self) -> Path:
        return EXAMPLES / f"{self.example or self.name}.tile"
