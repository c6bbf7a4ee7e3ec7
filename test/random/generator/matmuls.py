"""Forms with dots: of any two values, and the loops over blocks that the fast paths are for."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .case import SMALL
from .control import any_loop, maybe_leave
from .elements import BF16, E4M3, E5M2, F16, F32, F64, I8, I16, I32, I64, U8, U32, U64, Element
from .forms import EXACT, condition, convert, statements, tame, value, value_form
from .kernel import Counter, Extent, Kernel, Shape, Size, Value, is_static, shape_text
from .loads import index_tile, read, window
from .pointers import Side, pointer_block

OPERAND_LIMIT = 16
OPERAND_TYPES = {F16: 8, BF16: 8, F32: 3, I8: 2, U8: 1, E4M3: 2, E5M2: 1, F64: 1} | dict.fromkeys(
    [I16, I32, I64, U32, U64], 0.2
)


def _sum_type(element: Element) -> Element:
    if element.is_float:
        return F64 if element == F64 else F32
    return I64 if element.bits == 64 else I32


def _precision(k: Kernel, element: Element) -> str:
    # With "fast", 8-bit floats are summed in too few bits to be exact on a GPU.
    options = ["", "tf32", "fast", "ieee"] if element == F32 else [""]
    precision = k.choose.pick("precision", options)
    return f', precision="{precision}"' if precision else ""


def _operand(k: Kernel, shape: Shape, element: Element) -> Value:
    result = value(k, shape, element)
    return tame(k, result, OPERAND_LIMIT) if element.is_float else result


def _depths(k: Kernel, shape: Shape) -> list[Size]:
    if not k.style.has_matmuls or len(shape) > 2 or not is_static(shape):
        return []
    sizes = [n for n in k.style.sizes if isinstance(n, int) and n <= 256]
    return [n for n in sizes if all(k.fits((side, n)) for side in shape)]


@value_form(lambda k, shape: (3, 4, 12)[len(shape)] if _depths(k, shape) else 0)
def matmul(k: Kernel, shape: Shape, element: Element) -> Value:
    element, depth = (
        k.choose.weighted("element", OPERAND_TYPES),
        k.choose.pick("depth", _depths(k, shape)),
    )
    split = 1 if len(shape) == 2 else k.choose.between("split", 0, len(shape))
    a = _operand(k, (*shape[:split], depth), element)
    b = _operand(k, (depth, *shape[split:]), element)
    result, arguments = _sum_type(element), _precision(k, element)
    bound = a.bound * b.bound * int(depth)
    if k.choose.chance("addend", 0.3):
        addend = tame(k, value(k, shape, result), EXACT)
        arguments, bound = f", {addend}{arguments}", bound + addend.bound
    return k.let(f"dot({a}, {b}{arguments})" if arguments else f"{a} @ {b}", shape, result, bound)


@dataclass(frozen=True)
class Walk:
    """A loop's way along the summed axis."""

    start: str
    block: int
    size: Extent


@contextmanager
def _walk(k: Kernel, block: int, trips: int) -> Iterator[Walk]:
    size = k.extent(k.ragged(block * trips, block) if trips else 0)
    if k.choose.chance("unusual", 0.2):
        with any_loop(k, trips) as counter:
            yield Walk(f"{counter} * {block}", block, size)
        return
    i = k.name("k")
    if k.choose.chance("carried", 0.1):
        gaps = k.view("m", I32, (max(trips, 1),))
        step = k.name("g")
        k.emit(f"{i} = 0")
        with k.block(f"for {step} in range({trips})", trips):
            k.counters.append(Counter(step, max(trips, 1)))
            yield Walk(i, block, size)
            k.emit(f"{i} += ({gaps.name}[{step}] & 1) * {block}")
        return
    if trips > 1 and k.choose.chance("nested", 0.1):
        outer = k.name("g")
        with (
            k.block(f"for {outer} in range({trips // 2})", trips // 2),
            k.block(f"for {i} in range(0, {2 * block}, {block})", 2),
        ):
            k.counters.append(Counter(f"({i} // {block})", 2))
            yield Walk(f"({outer} * {2 * block} + {i})", block, size)
        return
    ranges = {f"0, {size}": 12, f"0, min({size}, (p0 + 1) * {block})": 1, f"p0 * 16, {size}": 1}
    with k.block(f"for {i} in range({k.choose.weighted('range', ranges)}, {block})", trips + 1):
        k.counters.append(Counter(f"({i} // {block})", max(trips, 1)))
        yield Walk(i, block, size)


def _operand_tile(k: Kernel, walk: Walk, side: int, length: int, element: Element) -> Value:
    """One operand's block for this iteration. `side` is 0 on the left."""
    shape = (walk.block, length) if side else (length, walk.block)
    kinds = {"block": 32, "converted": 3, "scaled": 2, "masked": 1.5, "gathered": 1, "any": 2}
    kind = k.choose.weighted("operand", kinds)
    if kind == "any":
        return _operand(k, shape, element)

    size: Size = k.ragged(length, 1)
    start, across = "0", window("0", length)
    if kind == "gathered":
        across = index_tile(k, (length,), length)
        if k.choose.chance("shifted", 0.5):
            across = f"arange({length}) * 2 // 3 + {walk.start} // {walk.block} - 1"
    elif side < len(k.grid) and not k.choose.chance("common", 0.1):
        shift = k.choose.weighted("shift", {"": 20, " - 16": 1, " + 3": 1})
        start, size = f"p{side} * {length}{shift}", k.span(side, length)
        across = window(start, length)
    if k.style.pointers and kind == "block":
        sides = [Side(start, length, size), Side(walk.start, walk.block, walk.size)]
        is_transposed = k.choose.chance("transposed", 0.5 if side else 0.2)
        return pointer_block(k, sides[::-1] if side else sides, element, is_transposed)
    axes = [(across, size), (window(walk.start, walk.block), walk.size)]
    is_transposed = k.choose.chance("transposed", 0.5 if side else 0.2)
    if side != is_transposed:
        axes.reverse()
    loaded = shape[::-1] if is_transposed else shape
    is_reshaped = kind == "block" and k.choose.chance("reshaped", 0.12)
    if is_reshaped:
        outer = k.choose.pick("outer", [n for n in (1, 2, 4) if loaded[0] % n == 0])
        first = start if side == is_transposed else walk.start
        axes[0] = (window(first, loaded[0] // outer), axes[0][1])
        axes.insert(0, (window(k.choose.pick("layer", ["0", "1", "-1"]), outer), outer + 1))
    if k.choose.chance("batched", 0.6 if len(k.grid) == 3 else 0.1):
        batch = k.ids[-1] if k.choose.chance("own", 0.7) else k.choose.pick("counter", k.counters)
        axes.insert(k.choose.chance("inner", 0.2), (batch.text, batch.limit))

    stored = k.choose.pick("stored", [I8, F32, E4M3, F16, U8]) if kind == "converted" else element
    buffer = k.view("m", stored, tuple(size for _, size in axes))
    name = buffer.name
    if kind == "block" and k.choose.chance("viewed", 0.1):
        cuts, name = k.view("m", I32, (2,)).name, k.name("w")
        k.emit(f"{name} = view({buffer.name}[{cuts}[0] : {axes[0][1]} + {cuts}[1]])")
    place = f"{name}[{', '.join(index for index, _ in axes)}]"
    if is_reshaped:
        place += f".reshape{loaded}"
    block = (
        read(k, place, buffer, loaded) if kind == "masked" else Value(place, loaded, stored, SMALL)
    )
    text, bound = block.text + ".T" * is_transposed, block.bound
    if kind == "scaled":
        scale = tame(k, value(k, k.choose.pick("scale", [(), shape[1:], (shape[0], 1)]), stored), 4)
        text, bound = f"({text} * {scale}).to({stored})", bound * scale.bound * 1.25
    result = convert(k.let(text, shape, stored, bound), element)
    return tame(k, result, OPERAND_LIMIT) if element.is_float else result


def _side_load(k: Kernel, walk: Walk, rows: int, columns: int) -> str:
    """What each iteration reads beside its operands: a scalar, a column, a row or a tile."""
    shape = k.choose.pick("side", [(), (rows,), (columns,), (rows, columns)])
    element = k.choose.pick("element", [F32, F16, I32, I8, F64], [6, 2, 1, 1, 1])
    sizes = [k.ragged(length, min(length, 24)) for length in shape]
    buffer = k.view("m", element, (4, *sizes))
    indices = [f"{walk.start} // {walk.block} % 5", *(window("0", length) for length in shape)]
    if shape and k.choose.chance("gathered", 0.15):
        indices[1] = index_tile(k, shape[:1], shape[0])
    loaded = k.let(f"{buffer.name}[{', '.join(indices)}]", shape, element, SMALL)
    return loaded.text + "[:, None]" * (shape == (rows,))


def _loop_weight(k: Kernel, shape: Shape) -> float:
    if not k.style.has_matmuls or len(shape) != 2 or not is_static(shape) or k.trips > 5:
        return 0
    return (300 if k.fuel > 2 and k.depth < 2 else 20) if k.style.is_matrix else 4


@value_form(lambda k, shape: _loop_weight(k, shape) / 8)
def attention_loop(k: Kernel, shape: Shape, element: Element) -> Value:
    """Two chained matmuls in a loop, with a row statistic carried beside their accumulator."""
    k.fuel -= 2
    element = k.choose.pick("element", [F16, BF16, F32, E4M3], [4, 4, 1, 1])
    rows, columns = map(int, shape)
    depth, block = k.choose.pick("depth", [32, 64, 16]), k.choose.pick("block", [32, 64, 16])
    if element.bits == 16 and k.choose.chance("cramped", 0.2):  # For 99 KB of shared memory.
        depth, block = k.choose.pick("large", [(256, 128), (256, 64), (512, 32)])
    trips, total, best = k.choose.pick("trips", [2, 3, 5]), k.name("c"), k.name("c")
    query = _operand_tile(k, Walk("0", depth, k.extent(depth)), 0, rows, element)
    k.emit(f"{total}, {best} = zeros({shape_text(shape)}), full(({rows},), -inf)")
    with _walk(k, block, trips) as walk:
        keys = k.view("m", element, (walk.size, depth))
        text = f"{query} @ {keys.name}[{window(walk.start, block)}, 0:{depth}].T"
        scores = k.let(text, (rows, block), F32, query.bound * SMALL * depth)
        k.emit(f"{best} = maximum({best}, max({scores}, 1))")
        weights = k.let(f"maximum({scores} - {best}[:, None], -8)", scores.shape, F32, 8)
        if k.choose.chance("masked", 0.4):
            weights = k.let(
                f"where({condition(k, scores.shape)}, {weights}, 0)", scores.shape, F32, 8
            )
        if k.choose.chance("edged", 0.5):
            row = k.choose.pick(
                "row", ["0", f"arange({rows})[:, None]", f"-2 * arange({rows})[:, None]"]
            )
            test = k.choose.pick("test", ["<", "<=", ">", ">="])
            edge = f"({walk.start} + arange({block}))[None, :] {test} {row} + p0 * 32 + 63"
            sides = k.choose.pick("sides", [f"{weights}, -1", f"-1, {weights}"])
            weights = k.let(f"where({edge}, {sides})", scores.shape, F32, 8)
        if k.choose.chance("rescaled", 0.7):
            k.emit(f"{total} *= where({best}.to(i32) % 2 == 0, 1.0, -1.0)[:, None]")
        _accumulate(
            k,
            total,
            f"{convert(weights, element)}, {_operand_tile(k, walk, 1, columns, element)}",
            "",
        )
    return k.let(f"maximum({total}, {best}[:, None] - 100)", shape, F32, math.inf)


@value_form(lambda k, shape: _loop_weight(k, shape) / 8)
def backward_loop(k: Kernel, shape: Shape, element: Element) -> Value:
    """Several matmuls in a loop, some of whose results become operands of the others."""
    k.fuel -= 3
    element = k.choose.pick("element", [F16, BF16])
    rows, columns = map(int, shape)
    block, trips = k.choose.pick("block", [32, 64, 16]), k.choose.pick("trips", [2, 3, 5])
    sums = [k.name("c") for _ in range(2)]
    keys = _operand_tile(k, Walk("0", columns, k.extent(columns)), 0, rows, element)
    k.emit(f"{', '.join(sums)} = zeros({shape_text(shape)}), zeros({shape_text(shape)})")
    with _walk(k, block, trips) as walk:
        blocks = [_operand_tile(k, walk, 1, columns, element) for _ in range(2)]
        scores: list[Value] = []
        for _ in range(k.choose.between("matmuls", 3, 5)):
            right = k.choose.pick("right", blocks)
            if not scores or k.choose.chance("scores", 0.3):
                text = f"clamp({keys} @ {right}.T, -4, 4)"
                scores.append(k.let(text, (rows, block), F32, 4))
                continue
            first, second = (k.choose.pick("left", scores) for _ in range(2))
            left = convert(k.let(f"{first} - 2 * {second}", first.shape, F32, 12), element)
            if k.choose.chance("transposed", 0.3):
                text = f"sum(clamp({left}.T @ {keys}, -4, 4), 0)[None, :]"
                k.emit(f"{k.choose.pick('sum', sums)} += {text}")
            else:
                k.emit(f"{k.choose.pick('sum', sums)} += {left} @ {right}")
        statements(k, [1, 2])
    return k.let(f"{sums[0]} - 2 * {sums[1]}", shape, F32, math.inf)


@value_form(_loop_weight)
def matmul_loop(k: Kernel, shape: Shape, element: Element) -> Value:
    k.fuel -= 2
    element = k.choose.weighted("element", OPERAND_TYPES)
    result, precision = _sum_type(element), _precision(k, element)
    depths = {32: 5, 64: 4, 16: 3, 128: 0.5, 48: 0.8, 8: 0.3, 24: 0.3, 80: 0.4}
    depth = k.choose.weighted(
        "depth", {n: w for n, w in depths.items() if n * element.bits <= 2048}
    )
    trips = k.choose.pick("trips", [2, 1, 3, 5, 9, 0], [4, 1, 4, 2, depth <= 32, 0.3])
    if k.style.is_deep and k.trips == 1:
        trips = k.choose.pick("length", [400, 330, 512]) // max(depth, 16)
    rows, columns = map(int, shape)

    sums = [k.name("c") for _ in range(1 + k.choose.chance("two sums", 0.15))]
    for name in sums:
        first = f"zeros({shape_text(shape)}, {result})"
        if k.choose.chance("addend", 0.15):
            first = tame(k, value(k, shape, result), 1024).text
        k.emit(f"{name} = {first}")
    fixed = _operand(k, (rows, depth), element) if k.choose.chance("fixed", 0.1) else None

    first = "0"
    if k.choose.chance("searched", 0.12):
        first = k.name("f")
        k.emit(f"{first} = (sum(cumsum({k.view('m', I32, (8,)).name}[0:8])) & 1) * {depth}")

    bound = 0.0
    with _walk(k, depth, trips) as walk:
        if first != "0":
            walk = Walk(f"({walk.start} + {first})", walk.block, walk.size)
        maybe_leave(k, 0.03)
        left = fixed or _operand_tile(k, walk, 0, rows, element)
        for name in sums + sums[:1] * k.choose.chance("again", 0.1):
            with k.choose.section("term"):
                if k.choose.chance("own left", 0.1):
                    left = _operand_tile(k, walk, 0, rows, element)
                right = _operand_tile(k, walk, 1, columns, element)
                bound += left.bound * right.bound * depth
                if k.choose.chance("scaled", 0.15):
                    signs = f"where({_side_load(k, walk, rows, columns)} > 0, 1, -1).to({result})"
                    k.emit(f"{name} += dot({left}, {right}{precision}) * {signs}")
                else:
                    _accumulate(k, name, f"{left}, {right}", precision)
        if k.choose.chance("biased", 0.25):
            k.emit(f"{sums[0]} += {_side_load(k, walk, rows, columns)}.to({result})")
            bound += SMALL
        if k.choose.chance("rescaled", 0.05):
            k.emit(f"{sums[0]} *= where({condition(k, (rows, 1))}, 1, -1).to({result})")
        statements(k, [12, 1])
        maybe_leave(k, 0.03)
    bound = 1024 + bound * (trips + 1)
    assert bound < 2 * EXACT or not result.is_float
    if len(sums) > 1:
        return k.let(f"{sums[0]} - 2 * {sums[1]}", shape, result, 3 * bound)
    return k.let(sums[0], shape, result, bound)


def _accumulate(k: Kernel, name: str, operands: str, precision: str) -> None:
    forms = {"add": 10, "addend": 4, "subtract": 1, "negate": 1, "branch": 1}
    form = k.choose.weighted("update", forms)
    if form == "branch":
        with k.block(f"if {condition(k, ())}"):
            k.emit(f"{name} += dot({operands}{precision})")
    elif form in ("addend", "negate"):
        k.emit(f"{name} = dot({operands}, {'-' * (form == 'negate')}{name}{precision})")
    else:
        k.emit(f"{name} {'+' if form == 'add' else '-'}= dot({operands}{precision})")
