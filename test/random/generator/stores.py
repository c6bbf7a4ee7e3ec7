"""Statements that write. Each program writes only elements that are its own."""

from .arithmetic import add
from .control import any_loop
from .elements import BF16, F16, F32, F64, I32, I64, Element
from .forms import (
    any_element,
    any_shape,
    condition,
    loose_value,
    narrower_shape,
    statement_form,
    tame,
    value,
)
from .kernel import Kernel, Region, Shape, Size, count, is_static
from .loads import dense_offsets, region_place, window

INEXACT = "exp exp2 expm1 log log2 log10 log1p rsqrt sin cos tan tanh erf sigmoid pow".split()


def new_region(k: Kernel, shape: Shape, element: Element) -> Region:
    """Declares an output. Each axis of the grid steps along one of the tile's, or has its own."""
    starts = ["0"] * len(shape)
    lengths: list[Size | None] = list(shape)
    sizes: list[Size] = list(shape)
    if shape and isinstance(shape[-1], int) and count(shape) <= 1 << 14:
        sizes[-1] = k.ragged(shape[-1], 1)
    is_tiled = len(shape) + len(k.grid) <= 5 and k.choose.chance("tiled", 0.9)
    owners = list(enumerate(k.ids)) if is_tiled else [(-1, k.program)]
    leading = []
    for axis, owner in owners:
        free = [i for i, n in enumerate(shape) if starts[i] == "0" and isinstance(n, int)]
        if not free or not (k.style.is_matrix or k.choose.chance("along", 0.7)):
            leading.append(owner)
            continue
        i = free[0] if k.style.is_matrix else k.choose.pick("axis", free)
        block = int(shape[i])
        shift = k.choose.weighted("shift", {"": 20, " - 16": 1, " + 16": 1, " - 1": 1})
        starts[i] = f"{owner} * {block}{shift}"
        sizes[i] = k.span(axis, block) if is_tiled else k.ragged(owner.limit * block, block)
    for owner in leading:
        place = len(starts) if len(starts) < 2 and k.choose.chance("trailing", 0.1) else 0
        starts.insert(place, owner.text)
        lengths.insert(place, None)
        sizes.insert(place, owner.limit)

    buffer = k.view("y", element, tuple(sizes))
    buffer.is_written = True
    names = [buffer.name]
    if k.choose.chance("alias", 0.15):
        names.append(k.alias(buffer))
    return Region(buffer, tuple(names), tuple(starts), tuple(lengths))


def _write(k: Kernel, place: str, text: str, shape: Shape, is_pointer: bool = False) -> None:
    if k.choose.chance("mask", 0.15):
        k.emit(f"store({place}, {text}, mask={condition(k, narrower_shape(k, shape))})")
    else:
        k.emit(f"store({place}, {text})" if is_pointer else f"{place} = {text}")


@statement_form(lambda k, _: 25 if k.style.is_matrix else 10, leaf=True)
def block_store(k: Kernel) -> None:
    shape = any_shape(k)
    source = narrower_shape(k, shape) if k.choose.chance("spread", 0.1) else shape
    result = loose_value(k, source, any_element(k))
    element = any_element(k) if k.choose.chance("converted", 0.3) else result.element
    region = new_region(k, shape, element)
    place = region_place(k, region, shape) if k.choose.chance("any", 0.2) else _whole(region)
    _write(k, place, result.text, shape)
    if not k.style.is_matrix or k.choose.chance("readable", 0.3):
        k.regions.append(region)


def _whole(region: Region) -> str:
    pairs = zip(region.starts, region.lengths, strict=True)
    return f"{region}[{', '.join(s if n is None else window(s, n) for s, n in pairs)}]"


@statement_form(lambda k, _: 4 * (k.style.is_matrix and k.trips <= 8), leaf=True)
def block_sum(k: Kernel) -> None:
    """Adds a block of floats atomically, as a gradient's kernel does."""
    shape, element = any_shape(k), k.choose.pick("element", [F32, F16, BF16], [3, 1, 1])
    region = new_region(k, shape, element)
    amount = tame(k, value(k, shape, F32), 8)
    for _ in range(1 + k.choose.chance("twice", 0.3)):
        k.emit(f"atomic_add({_whole(region)}, {amount})")


@statement_form(lambda k, _: 0.5 if k.style.is_matrix else 3, leaf=True)
def update(k: Kernel) -> None:
    """Writes where the program may have read or written already."""
    if not k.regions or k.choose.chance("fresh", 0.2):
        k.regions.append(new_region(k, any_shape(k), any_element(k)))
    region = k.choose.pick("region", k.regions)
    shape, element = region.shape, region.buffer.element
    text = (result := loose_value(k, shape, element)).text
    if k.choose.chance("accumulate", 0.6):
        text = add(k, k.let(region_place(k, region, shape), shape, element), "+", result)[0]
    _write(k, region_place(k, region, shape), text, shape)


@statement_form(lambda k, _: 0 if k.style.is_matrix or k.trips > 8 else 1)
def sliding_update(k: Kernel) -> None:
    """Each iteration changes, through the same expression, elements that the last one did."""
    shape = any_shape(k) or (256,)
    region, part = new_region(k, shape, any_element(k)), k.name("w")
    k.emit(f"{part} = view({_whole(region)})")
    with any_loop(k, 3) as counter:
        starts = [k.choose.pick("start", [f"{counter}", "0", f"{counter} * 4"]) for _ in shape]
        place = f"{part}[{', '.join(map(window, starts, shape))}]"
        old = k.let(place, shape, region.buffer.element)
        k.emit(f"{place} = {add(k, old, '+', loose_value(k, shape, old.element))[0]}")
    k.regions.append(region)


@statement_form(lambda k, _: 0.5 if k.style.is_matrix else 2, leaf=True)
def scatter(k: Kernel) -> None:
    """The indices are distinct, since of equal ones any may win."""
    shape = any_shape(k)
    shape = shape if shape and is_static(shape) else (8,)
    result = loose_value(k, shape, any_element(k))
    axis = k.choose.between("axis", 0, len(shape) - 1)
    length = int(shape[axis])
    if k.choose.chance("read", 0.5):
        table = k.view("t", k.choose.pick("element", [I32, I64]), (length,), "permutation")
        index = f"load({table.name}[0:{length}], other=-1)"
    else:
        patterns = ["{n} - 1 - {i}", "({i} + p0) % {n}", "{i} ^ 5", "{i} * 2 - 3", "{i} + 8 * p0"]
        index = k.choose.pick("pattern", patterns).format(i=f"arange({length})", n=length)
    region, part = new_region(k, shape, result.element), k.name("w")
    k.emit(f"{part} = view({_whole(region)})")
    indices = [index if i == axis else window("0", n) for i, n in enumerate(shape)]
    if axis + 1 < len(shape) and k.choose.chance("pair", 0.3):
        indices[axis : axis + 2] = f"({index})[:, None]", f"arange({shape[axis + 1]}) ^ 1"
    _write(k, f"{part}[{', '.join(indices)}]", result.text, shape)
    k.regions.append(region)


@statement_form(lambda k, _: 0.3 if k.style.is_matrix else 1.5, leaf=True)
def pointer_store(k: Kernel) -> None:
    shape = tuple(map(lambda size: max(int(size), 1), any_shape(k)))
    result = loose_value(k, shape, any_element(k))
    text, size = dense_offsets(k, shape)
    buffer = k.pointer("r", result.element, size)
    buffer.is_written = True
    place = k.name("a")
    k.emit(f"{place} = {buffer.name} + ({text})")
    _write(k, place, result.text, shape, is_pointer=True)
    if k.choose.chance("read", 0.4):
        k.let(f"load({place})", shape, result.element)


@statement_form(0.6, leaf=True)
def inexact_function(k: Kernel) -> None:
    """Its result goes straight to a view of its own, the only kind compared with a tolerance."""
    shape = any_shape(k)
    element = k.choose.weighted("element", {F32: 6, F64: 1})
    function = k.choose.pick("function", INEXACT)
    argument = tame(k, value(k, shape, element), 16)
    region = new_region(k, shape, element)
    region.buffer.tolerance = 32 * 2.0**-element.precision
    exponent = ", 1.5" * (function == "pow")
    k.emit(f"{_whole(region)} = {function}({argument} * 0.375{exponent})")
