"""What the generator makes: a kernel's source, with everything needed to run it."""

import zlib
from dataclasses import dataclass

import numpy as np

from .elements import BOOL, E5M2, Array, Element, from_bits

SMALL = 3  # The magnitude of "small" data.
RACE_MARK = "# races"  # Ends the lines of source that the checkers must name.


@dataclass
class Buffer:
    """The memory behind a view or a pointer."""

    name: str
    element: Element
    shape: tuple[int, ...]
    # "small" integers; "wild" values of the whole type; "indices" near range(limit), or a
    # "permutation" of them; "zeros"; "real" numbers of about the same size as small ones.
    contents: str = "small"
    limit: int = 0
    offset: int = 0  # Elements past an aligned address.
    pad: int = 0  # Added to each stride but the last.
    is_pointer: bool = False
    is_written: bool = False
    tolerance: float = 0
    # It may lie in another's memory, so many elements after that one's first.
    anchor: "Buffer | None" = None
    distance: int = 0
    given_strides: tuple[int, ...] = ()
    rows: tuple[int, ...] = ()  # Which rows of an endless "real" matrix it holds.

    def place_in(self, anchor: "Buffer", distance: int) -> None:
        self.anchor, self.distance = anchor, distance

    @property
    def strides(self) -> tuple[int, ...]:
        strides = [1]
        for size in reversed(self.shape[1:]):
            strides.insert(0, strides[0] * max(size, 1) + self.pad)
        return self.given_strides or tuple(strides)

    def initial(self) -> Array:
        random = np.random.default_rng(zlib.crc32(self.name.encode()))
        element, shape = self.element, self.shape
        if self.contents == "real":
            drawn = (max(self.rows) + 1, *shape[1:]) if self.rows else shape
            reals = _rounded(element, random.uniform(-SMALL, SMALL, drawn))
            return reals[list(self.rows)] if self.rows else reals
        if self.contents == "indices":
            values = random.integers(-2, self.limit + 2, shape)
        elif self.contents == "permutation":
            values = (random.permutation(shape[0] + 2) - 1)[: shape[0]]
        elif self.contents == "zeros":
            values = np.zeros(shape, np.int64)
        elif self.contents == "small" or element == BOOL:
            most = 1 if element == BOOL else SMALL
            values = random.integers(-most if element.kind in "if" else 0, most + 1, shape)
        else:
            return _wild(random, element, shape)
        return values.astype(element.dtype)


def _rounded(element: Element, values: Array) -> Array:
    """To values that the type holds, which are not subnormal."""
    fractions, exponents = np.frexp(np.where(np.abs(values) < 2**-5, 1, values))
    unit = 2.0**element.precision
    rounded: Array = np.ldexp(np.round(fractions * unit) / unit, exponents)
    return rounded.astype(element.dtype)


def _wild(random: np.random.Generator, element: Element, shape: tuple[int, ...]) -> Array:
    """Any bits, but often an extreme, and for floats often a number near 1."""
    top, dtype = 1 << element.bits - 1, np.dtype(f"u{element.bits // 8}")
    bits: Array = random.integers(0, 2 * top, shape, dtype)
    extremes = [0, 1, 2, top - 1, top, top + 1, 2 * top - 1]
    if element.is_float:
        unit = 1 << element.precision - 1
        extremes += [top - unit, 2 * top - unit, top - unit - 1]
        near_one = bits & dtype.type(top | 2 * unit - 1) | dtype.type(top // 2)
        bits = np.where(random.random(shape) < 0.8, near_one, bits)
    bits = np.where(
        random.random(shape) < 0.1, random.choice(np.array(extremes, dtype), shape), bits
    )
    # An infinity in a file would saturate on its way into an 8-bit float.
    values = from_bits(element, bits)
    return np.where(np.isinf(values), np.float32(1), values) if element == E5M2 else values


@dataclass(frozen=True)
class Scalar:
    name: str
    element: Element
    value: int


@dataclass(frozen=True)
class Alias:
    """A parameter that is given another's buffer."""

    name: str
    buffer: Buffer


Parameter = Buffer | Scalar | Alias


@dataclass(frozen=True)
class Case:
    source: str
    parameters: list[Parameter]
    defines: list[str]  # Flags that every device takes.
    target: str
    switches: list[str]
    programs: int

    @property
    def buffers(self) -> list[Buffer]:
        return [p for p in self.parameters if isinstance(p, Buffer)]

    @property
    def shares_buffers(self) -> bool:
        return any(buffer.anchor for buffer in self.buffers)

    @property
    def has_partial_overlap(self) -> bool:
        """Of views. Those that are given strides are placed so that they share no element."""
        return any(b.distance and not (b.is_pointer or b.given_strides) for b in self.buffers)

    @property
    def racing_lines(self) -> set[int]:
        lines = enumerate(self.source.splitlines(), 1)
        return {number for number, line in lines if line.endswith(RACE_MARK)}

    @property
    def compiler_flags(self) -> list[str]:
        return [f"--target={self.target}", *(f"--switch={s}" for s in self.switches)]
