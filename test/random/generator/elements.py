"""The language's element types, their promotion, and their bits in NumPy."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Element:
    name: str
    kind: str  # NumPy's letter: b, i, u or f.
    bits: int
    precision: int = 0  # A float's significant bits.

    def __str__(self) -> str:
        return self.name

    @property
    def is_float(self) -> bool:
        return self.kind == "f"

    @property
    def magnitude(self) -> int:
        """Of an integer type: no value is further from 0."""
        return 1 if self.kind == "b" else (1 << self.bits - (self.kind == "i")) - (self.kind == "u")

    @property
    def is_native(self) -> bool:
        """Whether NumPy has it. The others are held in f32."""
        return not self.is_float or self.name in ("f16", "f32", "f64")

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{self.kind}{self.bits // 8}" if self.is_native else "f4")


BOOL = Element("bool", "b", 8)
I8, I16, I32, I64 = (Element(f"i{bits}", "i", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (Element(f"u{bits}", "u", bits) for bits in (8, 16, 32, 64))
F16, BF16 = Element("f16", "f", 16, 11), Element("bf16", "f", 16, 8)
F32, F64 = Element("f32", "f", 32, 24), Element("f64", "f", 64, 53)
E4M3, E5M2 = Element("f8e4m3", "f", 8, 4), Element("f8e5m2", "f", 8, 3)

INTEGERS = (I32, I64, I16, I8, U8, U16, U32, U64)
FLOATS = (F32, F16, BF16, F64, E4M3, E5M2)
ELEMENTS = (*FLOATS, *INTEGERS, BOOL)


def promote(a: Element, b: Element) -> Element:
    if a == b or BOOL in (a, b):
        return b if a == BOOL else a
    if a.is_float or b.is_float:
        return F64 if F64 in (a, b) else F32
    if a.kind == b.kind or U64 in (a, b):
        return U64 if U64 in (a, b) else max(a, b, key=lambda e: e.bits)
    bits = max(e.bits * (2 if e.kind == "u" else 1) for e in (a, b))
    return next(e for e in (I16, I32, I64) if e.bits == bits)


def computed(element: Element) -> Element:
    """The type in which arithmetic on `element` is done."""
    return {BOOL: I32, E4M3: F32, E5M2: F32}.get(element, element)


def summed(element: Element) -> Element:
    return element if element.bits >= 32 else F32 if element.is_float else I32


@cache
def _byte_values(element: Element) -> Array:
    codes = np.arange(256, dtype=np.uint16)
    if element == E5M2:
        return (codes << 8).view(np.float16).astype(np.float32)
    values = ((codes & 128) << 8 | (codes & 127) << 7).view(np.float16).astype(np.float32) * 256
    return np.where(codes & 127 == 127, np.float32("nan"), values)


def from_bits(element: Element, bits: Array) -> Array:
    if element.is_native:
        return bits.view(element.dtype)
    if element == BF16:
        return (bits.astype(np.uint32) << 16).view(np.float32)
    values: Array = _byte_values(element)[bits]
    return values


def to_bits(element: Element, values: Array) -> Array:
    """The values must be ones that the type holds."""
    if element.is_native:
        return values.view(f"u{element.bits // 8}")
    high = (values.view(np.uint32) >> 16).astype(np.uint16)
    if element == BF16:
        return high
    codes = np.full(1 << 16, 127, np.uint8)
    codes[_byte_values(element).view(np.uint32) >> 16] = np.arange(256)
    bits: Array = codes[high]
    return bits
