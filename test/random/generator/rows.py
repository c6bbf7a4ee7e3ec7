"""Forms for tiles of run-time length, and those that take a tile apart or put one together."""

from .case import SMALL, Alias, Buffer
from .elements import BF16, F32, I8, I16, I32, I64, Element
from .forms import any_element, loose_value, statement_form, value, value_form
from .kernel import Extent, Kernel, Region, Shape, Size, Value


def add_lengths(k: Kernel) -> None:
    """Gives the kernel one or two run-time sizes, from any of the size classes."""
    lengths = {48: 4, 16: 2, 256: 2, 0: 1, 2048: 1, 5120: 2, 9216: 2, 17408: 2, 270000: 0.5}
    if not k.style.is_aligned:
        lengths = {37: 4, 1: 1, 130: 2, 0: 1, 1031: 2, 4099: 2, 9001: 2, 17411: 2, 270001: 0.5}
    length = k.choose.weighted("length", lengths)
    k.style.sizes = [*k.style.sizes[:2], k.extent(length)]
    if length > k.style.capacity:
        k.style.capacity = 1 << length.bit_length()
        k.style.sizes = [k.style.sizes[-1], k.choose.pick("size", [2, 1, 3, 8])]
    elif k.choose.chance("second length", 0.3):
        others = [16, 80, 272] if k.style.is_aligned else [5, 70, 259]
        k.style.sizes = [*k.style.sizes[1:], k.extent(k.choose.pick("length", others))]


def normalise_rows(k: Kernel) -> None:
    """A whole kernel, with a program for each row, that changes rows by their own reductions."""
    longest = k.choose.weighted("longest", {30: 3, 1100: 5, 40000: 4, 300000: 1})
    length = k.choose.between("length", 1 + longest // 30, longest)
    k.style.is_aligned = k.choose.chance("aligned rows", 0.25)
    is_dense = k.choose.chance("dense rows", 0.7)
    length += -length % 16 * k.style.is_aligned
    k.grid = [k.choose.between("rows", 1, max(20000 // length, 2))]
    shape = k.spans[0, 1], _ = k.extent(k.grid[0]), k.extent(length)
    k.style.sizes, k.style.capacity = shape[1:], 1 << length.bit_length()
    elements = [BF16, I16, I8, F32, I64]

    def matrix(prefix: str) -> Buffer:
        made = k.view(prefix, k.choose.pick("element", elements), shape)
        made.is_written = prefix == "y"
        if is_dense:
            made.offset = made.pad = 0
        return made

    x = matrix("x")
    k.emit(f"row = {x.name}[p0, :].to(i32)")
    for _ in k.choose.repeat("step", [0, 3, 3, 1]):
        other = k.choose.pick("other", ["max(row)", "min(row)", "sum(row)", "weight", "matrix"])
        if other == "weight":
            other = f"{k.view('w', k.choose.pick('element', elements), shape[1:]).name}[:].to(i32)"
        elif other == "matrix":
            other = f"{matrix('x').name}[p0, :].to(i32)"
        k.emit(f"row = (row + {other}) & 63")
    x.is_written = k.choose.chance("in place", 0.2)
    y = x if x.is_written else matrix("y")
    k.emit(f"{y.name}[p0, :] = (row - min(row)).to({y.element})")


def _extents(k: Kernel) -> list[Extent]:
    return [size for size in k.style.sizes if isinstance(size, Extent)]


@value_form(lambda k, shape: 25 * (len(shape) == 1 and shape[0] in _extents(k)), leaf=True)
def whole_row(k: Kernel, shape: Shape, element: Element) -> Value:
    """The program's own row of a matrix, or a vector that all programs share."""
    if k.choose.chance("shared", 0.3):
        return k.let(f"{k.view('x', element, shape).name}[:]", shape, element, SMALL)
    matrix = k.view("x", element, (k.program.limit, *shape))
    if k.choose.chance("dense", 0.8):
        matrix.offset = matrix.pad = 0
    return k.let(f"{matrix.name}[{k.program}, :]", shape, element, SMALL)


@statement_form(lambda k, _: 25 * bool(_extents(k)), leaf=True)
def row_store(k: Kernel) -> None:
    length = k.choose.pick("length", _extents(k))
    result = loose_value(k, (length,), any_element(k))
    matrix = k.view("y", result.element, (k.program.limit, length))
    matrix.is_written = True
    if k.choose.chance("dense", 0.8):
        matrix.offset = matrix.pad = 0
    names = [matrix.name]
    if k.choose.chance("alias", 0.3):
        names.append(k.name("z"))
        k.parameters.append(Alias(names[1], matrix))
        k.declarations.append(k.declarations[-1].replace(names[0], names[1], 1))
    k.emit(f"{matrix.name}[{k.program}, :] = {result}")
    k.regions.append(Region(matrix, tuple(names), (k.program.text, "0"), (None, length)))


def _replaced(shape: Shape, axis: int, *sizes: Size) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _longer_axes(k: Kernel, shape: Shape) -> list[int]:
    """The fixed axes that could be cut from one of twice the length."""
    return [
        axis
        for axis, size in enumerate(shape)
        if isinstance(size, int) and k.fits(_replaced(shape, axis, 2 * size))
    ]


@value_form(lambda k, shape: 2 * bool(_longer_axes(k, shape)))
def tile_slice(k: Kernel, shape: Shape, element: Element) -> Value:
    axis = k.choose.pick("axis", _longer_axes(k, shape))
    size = int(shape[axis])
    a = loose_value(k, _replaced(shape, axis, 2 * size), element)
    cut = k.choose.pick("cut", [f":{size}", f"{size}:", "::2", "1::2", f"1:{size + 1}"])
    return k.let(f"{a}[{':, ' * axis}{cut}]", shape, a.element, a.bound)


def _pickable(k: Kernel, shape: Shape) -> list[Size]:
    return [size for size in dict.fromkeys([2, *k.style.sizes]) if k.fits((*shape, size))]


@value_form(lambda k, shape: 2 * bool(_pickable(k, shape)))
def tile_index(k: Kernel, shape: Shape, element: Element) -> Value:
    size = k.choose.pick("size", _pickable(k, shape))
    axis = k.choose.between("axis", 0, len(shape))
    a = loose_value(k, (*shape[:axis], size, *shape[axis:]), element)
    if size == 2 and axis == len(shape):
        return k.let(f"split({a})[{k.choose.between('half', 0, 1)}]", shape, a.element, a.bound)
    place = k.choose.pick("place", ["0", "-1", "p0", "p0 * 3 - 1"])
    return k.let(f"{a}[{':, ' * axis}{place}]", shape, a.element, a.bound)


@value_form(lambda k, shape: 10 * (shape[-1:] == (2,)))
def join(k: Kernel, shape: Shape, element: Element) -> Value:
    a, b = value(k, shape[:-1], element), value(k, shape[:-1], element)
    return k.let(f"join({a}, {b})", shape, element, max(a.bound, b.bound))


def _gatherable(k: Kernel, shape: Shape) -> list[tuple[int, int]]:
    return [
        (axis, size)
        for axis in range(len(shape))
        for size in (16, 3)
        if k.fits(_replaced(shape, axis, size))
    ]


@value_form(lambda k, shape: 1.5 * bool(_gatherable(k, shape)))
def tile_gather(k: Kernel, shape: Shape, element: Element) -> Value:
    axis, size = k.choose.pick("axis", _gatherable(k, shape))
    a, index = loose_value(k, _replaced(shape, axis, size), element), value(k, shape, I32)
    return k.let(f"gather({a}, {index} % {size + 2}, {axis})", shape, a.element, a.bound)
