"""A kernel under construction: its parameters, its lines, and the names in scope."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from .case import Alias, Buffer, Parameter, Scalar
from .choices import Choices
from .elements import ELEMENTS, Element


@dataclass(frozen=True)
class Extent:
    """A size that the kernel learns at run time."""

    name: str
    value: int

    def __str__(self) -> str:
        return self.name

    def __int__(self) -> int:
        return self.value


Size = int | Extent
Shape = tuple[Size, ...]

MAX_VIEW = 1 << 20  # Elements. An access past a view's edges is valid, so any size will do.


def shape_text(shape: Sequence[Size]) -> str:
    return f"({', '.join(map(str, shape))}{',' * (len(shape) == 1)})"


def is_static(shape: Shape) -> bool:
    return all(isinstance(size, int) for size in shape)


def count(shape: Shape) -> int:
    return math.prod(map(int, shape))


def padded_count(shape: Shape) -> int:
    return math.prod(1 << max(int(size) - 1, 0).bit_length() for size in shape)


@dataclass(frozen=True)
class Value:
    """A run-time scalar or tile.

    If `bound` is finite, every element is an integer of at most that magnitude. That is how the
    generator knows a sum to be exact in any order. The sign of a zero is never relied on.
    """

    text: str
    shape: Shape
    element: Element
    bound: float

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Counter:
    """An i64 scalar in range(limit): a program's id, or a loop's counter."""

    text: str
    limit: int

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Region:
    """A block of a written view that no other program touches."""

    buffer: Buffer
    names: tuple[str, ...]  # The views that are this buffer.
    starts: tuple[str, ...]  # For each axis of the view.
    lengths: tuple[Size | None, ...]  # None where an integer selects the program's part.

    def __str__(self) -> str:
        return self.buffer.name

    @property
    def shape(self) -> Shape:
        return tuple(length for length in self.lengths if length is not None)


@dataclass
class Style:
    """What a whole kernel leans towards, so that its parts fit together."""

    sizes: Sequence[Size]  # Few, so that shapes recur and values can be used again.
    capacity: int  # The most elements of a tile.
    is_aligned: bool  # Every view meets the guards of the fast variants.
    has_matmuls: bool
    is_matrix: bool  # Mostly loops of matmuls, stored in blocks.
    is_deep: bool = False  # Its sums are long, so that splitting or repacking them pays.
    pointers: str = ""  # If its matrices are behind raw pointers: the type of their offsets.


@dataclass
class Kernel:
    choose: Choices
    style: Style
    grid: list[int]
    fuel: int = 0  # Forms with operands that may still be used.
    depth: int = 0  # Of the value being made.
    trips: int = 1  # How often the current line may run.
    in_loop: bool = False
    lines: list[str] = field(default_factory=list)
    helpers: list[str] = field(default_factory=list)
    parameters: list[Parameter] = field(default_factory=list)
    declarations: list[str] = field(default_factory=list)
    extents: list[Extent] = field(default_factory=list)
    bound_extents: set[Extent] = field(default_factory=set)
    spans: dict[tuple[int, int], Extent] = field(default_factory=dict)
    values: list[Value] = field(default_factory=list)
    counters: list[Counter] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    _names: set[str] = field(default_factory=lambda: {element.name for element in ELEMENTS})
    _indent: int = 1

    @property
    def ids(self) -> list[Counter]:
        return [Counter(f"p{axis}", size) for axis, size in enumerate(self.grid)]

    @property
    def program(self) -> Counter:
        return Counter("p" if len(self.grid) > 1 else "p0", math.prod(self.grid))

    def name(self, prefix: str) -> str:
        stem = f"{prefix}{self.choose.number}"
        name = next(n for i in range(999) if (n := stem + f"_{i}" * (i > 0)) not in self._names)
        self._names.add(name)
        return name

    def emit(self, line: str) -> None:
        self.lines.append("    " * self._indent + line)

    def let(self, text: str, shape: Shape, element: Element, bound: float = math.inf) -> Value:
        """Names a value, which later forms may use again."""
        value = Value(self.name("v"), shape, element, fit_bound(element, bound))
        self.emit(f"{value} = {text}")
        self.values.append(value)
        return value

    @contextmanager
    def block(self, header: str, trips: int | None = None) -> Iterator[None]:
        """An indented block, and a scope. `trips` makes it a loop."""
        self.emit(f"{header}:")
        outer = self.values[:], self.counters[:], self.trips, self.in_loop
        start = len(self.lines)
        self._indent += 1
        if trips is not None:
            self.trips, self.in_loop = self.trips * max(trips, 1), True
        yield
        if len(self.lines) == start:
            self.emit("pass")
        self._indent -= 1
        self.values, self.counters, self.trips, self.in_loop = outer

    def fits(self, shape: Shape) -> bool:
        return len(shape) <= 4 and padded_count(shape) <= self.style.capacity

    def extent(self, value: int) -> Extent:
        self.extents.append(Extent(self.name("N"), value))
        return self.extents[-1]

    def ragged(self, size: int, block: int) -> int:
        """A size that ends somewhere in its last block."""
        unit = 16 if self.style.is_aligned else 1
        cuts = [cut for cut in range(block) if (size - cut) % unit == 0]
        return size - self.choose.pick("cut", cuts) if cuts else size + -size % unit

    def span(self, axis: int, block: int) -> Extent:
        """The size that an axis of the grid covers in blocks, shared by the views that use it."""
        if (axis, block) not in self.spans:
            size = self.ragged(self.grid[axis] * block, block)
            if self.style.is_matrix and axis == 0 and size > 8:  # Rows need not be aligned.
                size -= self.choose.weighted("odd", {0: 3, 1: 1, 7: 1})
                if self.grid[0] == 1 and self.choose.chance("few", 0.5):  # As in a decoding step.
                    size = min(size, self.choose.between("rows", 1, 18))
            self.spans[axis, block] = self.extent(size)
        return self.spans[axis, block]

    def scalar(self, element: Element, value: int) -> str:
        name = self.name("s")
        self.parameters.append(Scalar(name, element, value))
        self.declarations.append(f"{name}: {element}")
        return name

    def view(self, prefix: str, element: Element, sizes: Shape, contents: str = "small") -> Buffer:
        """Declares a view. A size that is a number may become a dimension, or shrink."""
        while count(sizes) > MAX_VIEW and any(isinstance(n, int) and n > 1 for n in sizes):
            sizes = tuple(-(-n // 2) if isinstance(n, int) else n for n in sizes)
        sizes = tuple(
            self.extent(size)
            if isinstance(size, int) and self.choose.chance("dimension", 0.7)
            else size
            for size in sizes
        )
        self.bound_extents.update(size for size in sizes if isinstance(size, Extent))
        buffer = self._place(Buffer(self.name(prefix), element, tuple(map(int, sizes)), contents))
        self.declarations.append(f"{buffer.name}: {element}[{', '.join(map(str, sizes))}]")
        return buffer

    def pointer(self, prefix: str, element: Element, size: int) -> Buffer:
        buffer = self._place(Buffer(self.name(prefix), element, (size,), is_pointer=True))
        self.declarations.append(f"{buffer.name}: ptr[{element}]")
        return buffer

    def alias(self, buffer: Buffer) -> str:
        """Declares a second view that is given the same memory."""
        name = self.name("z")
        declaration = next(d for d in self.declarations if d.startswith(f"{buffer.name}:"))
        self.parameters.append(Alias(name, buffer))
        self.declarations.append(declaration.replace(buffer.name, name, 1))
        return name

    def _place(self, buffer: Buffer) -> Buffer:
        amounts = {0: 6, 16: 1} if self.style.is_aligned else {0: 6, 1: 2, 2: 1, 4: 1, 7: 1, 8: 1}
        buffer.offset = self.choose.weighted("offset", amounts)
        if len(buffer.shape) > 1:
            buffer.pad = self.choose.weighted("pad", amounts)
        self.parameters.append(buffer)
        return buffer


def fit_bound(element: Element, bound: float) -> float:
    """What is known of integers of magnitude `bound`, once they are wrapped or rounded."""
    if not element.is_float:
        return min(bound, element.magnitude)
    if bound <= 2**element.precision:
        return bound
    return bound * 1.25 if bound < (50000 if element.name == "f16" else 2**50) else math.inf
