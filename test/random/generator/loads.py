"""Forms that read: blocks, gathers, subviews, pointers, and what the program has written."""

import math

from .arithmetic import index_arithmetic
from .case import SMALL, Buffer
from .elements import I32, I64, INTEGERS, Element
from .forms import (
    aligned_runs,
    condition,
    loose_value,
    narrower_shape,
    positions,
    value,
    value_form,
)
from .kernel import Extent, Kernel, Region, Shape, Size, Value, count, is_static


def window(start: str, length: Size, step: int = 1) -> str:
    if step > 1:
        return f"{start} : {start} + {int(length) * step} : {step}"
    return f"0:{length}" if start == "0" else f"{start} : {start} + {length}"


def _start(k: Kernel, block: int) -> tuple[str, int]:
    """Where a block starts, and the size of an axis that most such blocks lie in."""
    counter = k.choose.pick("counter", k.counters)
    kind = k.choose.weighted("start", {"zero": 3, "block": 6, "shifted": 2, "back": 1, "any": 1})
    if kind == "zero" or counter.limit * block > 2048:
        return "0", block
    if kind == "block":
        return f"{counter} * {block}", counter.limit * block
    if kind == "back":
        return f"({counter.limit - 1} - {counter}) * {block}", counter.limit * block
    if kind == "shifted":
        shift = k.choose.pick("shift", [1, -1, 16, -16, 4, -3, -8])
        stride = k.choose.pick("stride", [16, 1, 8])
        return f"{counter} * {stride} + {shift}", counter.limit * stride + block
    scale = k.choose.pick("scale", [1, 16])
    start = k.let(f"{value(k, (), I64)} % 3 * {scale}", (), I64, 2 * scale)
    return start.text, block + 2 * scale


def _input(k: Kernel, element: Element, sizes: Shape) -> Buffer:
    """A new view, or sometimes one that is read already, whatever its sizes."""
    old = {
        p.name: p
        for p in k.parameters
        if isinstance(p, Buffer) and p.name[0] == "x" and len(p.shape) == len(sizes)
    }
    name = k.choose.weighted("view", {"": 6 * len(old) + 1, **dict.fromkeys(old, 1)})
    if name:
        return old[name]
    return k.view("x", element, sizes, "wild" if k.choose.chance("wild", 0.25) else "small")


def _limit_sizes(sizes: list[Size]) -> Shape:
    """Keeps a view's memory small. Reads past its edges are valid anyway."""
    while count(tuple(sizes)) > 1 << 17:
        axis = max(range(len(sizes)), key=lambda i: int(sizes[i]))
        sizes[axis] = int(sizes[axis]) // 32 * 16 or int(sizes[axis]) // 2
    return tuple(sizes)


def read(k: Kernel, place: str, buffer: Buffer, shape: Shape, mask: str = "") -> Value:
    """Reads `place`, perhaps with a mask and a value for the elements that are left out."""
    element, arguments = buffer.element, ""
    bound = SMALL if buffer.contents == "small" and not buffer.is_written else math.inf
    masks = [mask] if mask else []
    if k.depth < 4 and k.choose.chance("mask", 0.15):
        masks.append(condition(k, narrower_shape(k, shape)).text)
    if masks:
        arguments += f", mask={' & '.join(masks)}"
    other = k.choose.weighted(
        "other", {"": 12, "1": 2, "-inf": element.is_float, "tile": k.depth < 4}
    )
    if other == "tile":
        filler = value(k, narrower_shape(k, shape), element)
        other, bound = filler.text, max(bound, filler.bound)
    if other:
        arguments += f", other={other}"
        bound = math.inf if other == "-inf" else bound
    is_call = arguments or buffer.is_pointer
    return k.let(f"load({place}{arguments})" if is_call else place, shape, element, bound)


def _axes(k: Kernel, shape: Shape, most: int) -> tuple[list[str], list[Size]]:
    """Indices that select `shape` from a view, and sizes to suit them."""
    lengths: list[Size | None] = list(shape)
    if not shape or (len(shape) < most and k.choose.chance("dropped", 0.25)):
        place = k.choose.between("place", 0, len(shape))
        lengths.insert(0 if k.choose.chance("leading", 0.6) else place, None)
    indices, sizes = list[str](), list[Size]()
    for length in lengths:
        if isinstance(length, Extent):
            start = k.choose.weighted("start", {"0": 4, "1": 1, "16": 1})
            is_whole = start == "0" and k.choose.chance("whole", 0.5)
            indices.append(":" if is_whole else window(start, length))
            sizes.append(length if start == "0" else int(length) + 16)
            continue
        step = k.choose.weighted("step", {1: 20, 2: 1, 3: 0.5}) if length else 1
        start, size = _start(k, (length or 1) * step)
        indices.append(window(start, length, step) if length else start)
        is_free = length is not lengths[-1] and k.choose.chance("exact", 0.7)
        sizes.append(size if is_free else k.ragged(size, min(length or 1, 24)))
    return indices, sizes


@value_form(10, leaf=True)
def block_load(k: Kernel, shape: Shape, element: Element) -> Value:
    indices, sizes = _axes(k, shape, 5)
    if ":" in indices:  # Such a view's own size is the length.
        kept = [n if isinstance(n, Extent) else min(n, 48) for n in sizes]
        buffer = k.view("x", element, tuple(kept))
    else:
        buffer = _input(k, element, _limit_sizes(sizes))
    return read(k, f"{buffer.name}[{', '.join(indices)}]", buffer, shape)


@value_form(lambda k, shape: 0.6 * (k.trips == 1 and is_static(shape) and count(shape) <= 512))
def thin_loop(k: Kernel, shape: Shape, element: Element) -> Value:
    """Many iterations that each load little, as the variant that unrolls wants."""
    trips = k.extent(k.choose.pick("trips", [37, 32, 9, 50]))
    sizes = [k.ragged(int(length), min(int(length), 24)) for length in shape]
    buffer, total, i = k.view("m", I32, (trips, *sizes)), k.name("c"), k.name("k")
    place = ", ".join([i, *(window("0", length) for length in shape)])
    k.emit(f"{total} = {buffer.name}[{place.replace(i, '0', 1)}]")
    steps = k.choose.pick("steps", [f"{trips}", f"1, {trips}", f"0, {trips}, 2"])
    with k.block(f"for {i} in range({steps})", int(trips)):
        k.emit(f"{total} = {buffer.name}[{place}] - {total}")
    return k.let(total, shape, I32, SMALL * (int(trips) + 1))


@value_form(1.5, leaf=True)
def subview_load(k: Kernel, shape: Shape, element: Element) -> Value:
    indices, sizes = _axes(k, shape, 4)
    indices = [f"0:{n}" if index == ":" else index for index, n in zip(indices, sizes, strict=True)]
    cuts = []
    for size in map(int, sizes):
        low = k.choose.pick("low", ["0", "16", "1", "p0", "-2", "p0 * 8"])
        high = k.choose.pick("high", ["", f"{size}", f"{size // 2} + p0", f"{size} - p0 * 16"])
        cuts.append(f"{low}:{high}")
    if k.choose.chance("dropped", 0.3):
        axis = k.choose.between("place", 0, len(cuts))
        cuts.insert(axis, k.choose.pick("index", ["0", "p0 % 3", "p0 - 1"]))
        sizes.insert(axis, 2)
    buffer, name = _input(k, element, _limit_sizes(sizes)), k.name("w")
    k.emit(f"{name} = view({buffer.name}[{', '.join(cuts)}])")
    if k.choose.chance("nested", 0.2):
        cut = k.choose.pick("cut", ["1:", "16:", ":24", "p0:"])
        k.emit(f"{name} = view({name}[{k.choose.pick('axes', ['', '..., '])}{cut}])")
    return read(k, f"{name}[{', '.join(indices)}]", buffer, shape)


def index_tile(k: Kernel, shape: Shape, size: int) -> str:
    """Integers that mostly lie in range(size)."""
    kind = k.choose.weighted("index", {"computed": 3, "read": 2 * (len(shape) == 1), "any": 1})
    if kind == "read":
        table = k.view("t", k.choose.pick("element", INTEGERS), (int(shape[0]) + 16,), "indices")
        table.limit = size
        return k.let(f"{table.name}[{window('p0', shape[0])}]", shape, table.element).text
    if kind == "any":
        index = loose_value(k, shape, I32)
        return f"{index}.to(i32) % {size + 1}"
    with k.choose.section("index"):
        index = index_arithmetic(k, shape, I64)
    return k.choose.pick("wrap", [f"{index}", f"{index} % {size}", f"{index} & {size - 1}"])


@value_form(lambda k, shape: 4 * bool(shape))
def gather(k: Kernel, shape: Shape, element: Element) -> Value:
    """Index tiles for a run of the tile's axes, and slices for the others."""
    first = k.choose.between("first", 0, len(shape) - 1)
    last = k.choose.between("last", first, len(shape) - 1) + 1
    indices = [window("0", length) for length in shape]
    sizes = [k.ragged(max(int(length), 1), 1) for length in shape]
    picked = shape[first:last]
    shapes = [picked, *([narrower_shape(k, picked)] if k.choose.chance("pair", 0.3) else [])]
    sizes[first:last] = [k.ragged(k.choose.pick("size", [32, 16, 80]), 8) for _ in shapes]
    indices[first:last] = [index_tile(k, s, sizes[first + i]) for i, s in enumerate(shapes)]
    buffer = _input(k, element, _limit_sizes(list(sizes)))
    return read(k, f"{buffer.name}[{', '.join(indices)}]", buffer, shape)


@value_form(lambda k, shape: 4 * bool(shape) * (not k.style.is_matrix), leaf=True)
def gather_in_runs(k: Kernel, shape: Shape, element: Element) -> Value:
    indices = [window("0", length) for length in shape[:-1]]
    indices.append(f"{aligned_runs(k, shape[-1:], 0)} + 16")
    sizes: list[Size] = [*(max(int(length), 1) for length in shape[:-1]), k.ragged(48, 8)]
    if k.choose.chance("rows", 0.4):  # A second index tile, of which the first must take account.
        indices[-1:] = f"{aligned_runs(k, shape[-1:], 0)} + 8", f"arange({shape[-1]})"
        sizes.insert(-1, 16)
    buffer = k.view("x", element, _limit_sizes(sizes))
    return read(k, f"{buffer.name}[{', '.join(indices)}]", buffer, shape)


@value_form(lambda k, shape: 2 * (len(shape) in (2, 3)))
def parted_gather(k: Kernel, shape: Shape, element: Element) -> Value:
    """With a slice between them, the index tiles' axes come first."""
    first, second = index_tile(k, shape[:-1], 8), index_tile(k, shape[-2:-1], 16)
    buffer = _input(k, element, (8, max(int(shape[-1]), 1), 16))
    return read(k, f"{buffer.name}[{first}, 0:{shape[-1]}, {second}]", buffer, shape)


def _views(k: Kernel) -> list[str]:
    return [p.name for p in k.parameters if isinstance(p, Buffer) and not p.is_pointer]


@value_form(lambda k, shape: 1.0 * (not shape and bool(_views(k))), leaf=True)
def view_size(k: Kernel, shape: Shape, element: Element) -> Value:
    query = k.choose.pick("query", ["len({})", "{}.shape[-1]", "len(view({}[p0:]))"])
    return k.let(f"i64({query.format(k.choose.pick('view', _views(k)))})", (), I64, 1 << 20)


def dense_offsets(k: Kernel, shape: Shape) -> tuple[str, int]:
    """Distinct offsets for a program's tile, and how many elements all programs span."""
    terms, stride = [], 1
    order = k.choose.order("order", len(shape)) if k.choose.chance("permuted", 0.3) else None
    for axis in reversed(order or range(len(shape))):
        terms.append(positions(shape, axis) + f" * {stride}" * (stride > 1))
        stride = stride * int(shape[axis]) + k.choose.weighted("gap", {0: 6, 1: 1, 16: 1})
    return " + ".join([f"{k.program} * {stride}", *terms]), stride * k.program.limit


@value_form(lambda k, shape: 1.5 * is_static(shape), leaf=True)
def pointer_load(k: Kernel, shape: Shape, element: Element) -> Value:
    text, size = dense_offsets(k, shape)
    offsets, mask = k.let(text, shape, I64, size), ""
    if k.choose.chance("guarded", 0.5):
        size = k.ragged(size, min(size, 40))
        mask = f"({offsets} < {k.scalar(I32, size) if k.choose.chance('given', 0.5) else size})"
    buffer = k.pointer("q", element, size)
    return read(k, f"{buffer.name} + {offsets}", buffer, shape, mask)


def region_place(k: Kernel, region: Region, shape: Shape) -> str:
    """A block of `shape` in a region, through a subview whose edges keep it there if need be."""
    name = k.choose.pick("name", region.names)
    pairs = list(zip(region.starts, region.lengths, strict=True))
    whole = f"{name}[{', '.join(s if n is None else window(s, n) for s, n in pairs)}]"
    if shape == region.shape and not (shape and k.choose.chance("shifted", 0.4)):
        return whole
    part = k.name("w")
    k.emit(f"{part} = view({whole})")
    starts = [k.choose.pick("start", ["0", "1", "-1", "4", str(k.counters[-1])]) for _ in shape]
    return f"{part}[{', '.join(map(window, starts, shape))}]"


def regions_for(k: Kernel, shape: Shape) -> list[Region]:
    return [r for r in k.regions if len(r.shape) == len(shape)]


@value_form(lambda k, shape: 8 * bool(regions_for(k, shape)), leaf=True)
def read_back(k: Kernel, shape: Shape, element: Element) -> Value:
    region = k.choose.pick("region", regions_for(k, shape))
    return read(k, region_place(k, region, shape), region.buffer, shape)
