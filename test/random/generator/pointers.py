"""Matrices behind raw pointers, written in the ways that the compiler raises to views."""

from dataclasses import dataclass, replace

from .case import SMALL
from .elements import I32, I64, Element
from .forms import any_element, condition, convert, loose_value, statement_form
from .kernel import Kernel, Size, Value, is_static, padded_count

MARGIN = 16  # The furthest that a block starts before its matrix.


@dataclass(frozen=True)
class Side:
    """One axis of a block, in a matrix that has `size` places along it."""

    start: str
    length: int
    size: Size


def _places(k: Kernel, side: Side) -> str:
    if k.style.pointers == "i32":
        return f"(i32({side.start}) + i32(arange({side.length})))"
    return f"({side.start} + arange({side.length}))"


def _limit(k: Kernel, side: Side) -> str:
    return f"i32({side.size})" if k.style.pointers == "i32" else str(side.size)


def _bound(k: Kernel, side: Side) -> str:
    places, limit = _places(k, side), _limit(k, side)
    forms = {
        f"{places} < {limit}": 8,
        f"{limit} > {places}": 1,
        f"{places} <= {limit} - 1": 1,
        f"arange({side.length}) < {limit} - ({side.start})": 2,
        f"({places} >= 0) & ({places} < {limit})": 0.5,
    }
    return f"({k.choose.weighted('bound', forms)})"


def _layout(k: Kernel, sides: list[Side], is_transposed: bool) -> tuple[list[str], int, int]:
    """The strides as text, the offset of the first element, and the elements in all."""
    sizes = [int(side.size) for side in sides]
    inner = 0 if is_transposed else 1
    strides = [sizes[inner] + k.choose.weighted("gap", {0: 4, 16: 1})] * 2
    strides[inner] = 1
    first = MARGIN * sum(strides) * any("-" in side.start for side in sides)
    last = sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    element = I32 if k.style.pointers == "i32" else I64
    texts = [
        k.scalar(element, n) if k.choose.chance("given", 0.15 if n == 1 else 0.7) else str(n)
        for n in strides
    ]
    return texts, first, max(first + last + 1, 1)


def _offsets(places: list[str], strides: list[str]) -> str:
    return f"{places[0]}[:, None] * {strides[0]} + {places[1]}[None, :] * {strides[1]}"


def pointer_block(k: Kernel, sides: list[Side], element: Element, is_transposed: bool) -> Value:
    """Reads a block. Each side is kept inside the matrix by a mask, a remainder or a clamp."""
    places, masks = [], []
    for side, spread in zip(sides, ["[:, None]", "[None, :]"], strict=True):
        own, limit = _places(k, side), _limit(k, side)
        kept = {
            own: 6,
            f"({own} % {limit})": 2,
            f"minimum({own}, {limit} - 1)": 0.4,
            f"where({own} < {limit}, {own}, 0)": 0.4,
        }
        if whole := int(side.size) // side.length * side.length:
            # Whole tiles, yet a tile whose length is no power of two may wrap in its middle.
            spaced = replace(side, start=f"p0 * {padded_count((side.length,))}")
            kept[f"({_places(k, spaced)} % {whole})"] = 1
        places.append(k.choose.weighted("kept", kept) if all(int(s.size) for s in sides) else own)
        if places[-1] == own or k.choose.chance("masked too", 0.1):
            masks.append(_bound(k, side) + spread)
    if k.choose.chance("conditional", 0.1):
        masks.append(str(condition(k, k.choose.pick("varies", [(), (sides[1].length,)]))))
    if not all(int(side.size) for side in sides):
        masks.append("(p0 < 0)")
    strides, first, count = _layout(k, sides, is_transposed)
    pointer = f"{k.pointer('q', element, count).name} + {first} + ({_offsets(places, strides)})"
    mask = f", mask={' & '.join(masks)}" if masks else ""
    return k.let(f"load({pointer}{mask})", (sides[0].length, sides[1].length), element, SMALL)


@statement_form(lambda k, _: 60 * bool(k.style.pointers), leaf=True)
def pointer_block_store(k: Kernel) -> None:
    """Each program writes its block of a matrix that the grid's first two axes cover."""
    sizes = [n for n in k.style.sizes if is_static((n,))]
    rows = int(k.choose.pick("rows", sizes))
    columns = int(k.choose.pick("columns", [n for n in sizes if k.fits((rows, n))] or [1]))
    result = loose_value(k, (rows, columns), any_element(k))
    result = convert(result, any_element(k)) if k.choose.chance("converted", 0.3) else result
    sides = [
        Side(f"p{axis} * {n}", n, k.span(axis, n)) if axis < len(k.grid) else Side("0", n, n)
        for axis, n in enumerate((rows, columns))
    ]
    strides, _, count = _layout(k, sides, k.choose.chance("transposed", 0.15))
    count += -count % 16
    layers = k.grid[2] if len(k.grid) > 2 else 1
    buffer = k.pointer("r", result.element, count * layers)
    buffer.is_written = True
    offsets = _offsets([_places(k, side) for side in sides], strides)
    mask = f"{_bound(k, sides[0])}[:, None] & {_bound(k, sides[1])}[None, :]"
    layer = f" + p2 * {count}" * (layers > 1)
    k.emit(f"store({buffer.name}{layer} + ({offsets}), {result}, mask={mask})")
