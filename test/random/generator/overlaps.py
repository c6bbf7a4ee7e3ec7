"""Arguments that lie in one buffer."""

import math
from itertools import permutations

from .case import Buffer
from .control import any_loop
from .elements import F16, F32, I8, I32, I64
from .forms import statement_form
from .kernel import Kernel
from .loads import window


@statement_form(lambda k, _: 0.7 * (k.trips <= 8), leaf=True)
def recurrence(k: Kernel) -> None:
    """Each iteration reads, through one argument, what others write through a second.

    Raw pointers must keep the source's order. Views that partly overlap may be refused.
    """
    has_matmul = k.style.has_matmuls and k.choose.chance("product", 0.5)
    element = F16 if has_matmul else k.choose.pick("element", [I32, F32, I8, I64, F16])
    rows, columns = (64, 64) if has_matmul else (1, k.choose.pick("length", [128, 8, 512, 33]))
    block, trips = rows * columns, k.choose.pick("trips", [4, 2, 7])
    distance = k.choose.pick("distance", [block, 2 * block, columns, 8, 1, 0])
    # A program's part has room for both, so that it meets no other's.
    part = trips * block + distance
    size = k.program.limit * part - distance
    are_views = not has_matmul and k.choose.chance("views", 0.15)
    read, written = (
        k.view(prefix, element, (size,)) if are_views else k.pointer(prefix, element, size)
        for prefix in "qr"
    )
    written.is_written = True
    low, high = (written, read) if k.choose.chance("backwards", 0.3) else (read, written)
    high.place_in(low, distance)
    if has_matmul:
        shuffle = k.name("v")  # A permutation, so the product is exact and stays small.
        k.emit(f"{shuffle} = (arange(64)[:, None] == arange(64) ^ 5).to(f16)")
    with any_loop(k, trips) as counter:
        start = f"{k.program} * {part} + {counter} * {block}"
        if are_views:
            place = window(start, block)
            k.emit(f"{written.name}[{place}] = {read.name}[{place}] + 1")
            return
        offsets = f"{start} + arange({rows})[:, None] * {columns} + arange({columns})"
        loaded = f"load({read.name} + ({offsets}))" + (f" @ {shuffle}" if has_matmul else "")
        k.emit(f"store({written.name} + ({offsets}), {loaded} + 1)")


def _can_share(a: Buffer, b: Buffer) -> bool:
    return (
        a.is_written
        and not (a.is_pointer or b.is_pointer)
        and (len(a.shape), a.element.bits) == (len(b.shape), b.element.bits)
        and 0 < math.prod(map(max, a.shape, b.shape)) <= 1 << 20
    )


def share_a_buffer(k: Kernel) -> None:
    """Moves a written view and another into one array, of which they share no element."""
    buffers = [p for p in k.parameters if isinstance(p, Buffer)]
    taken = {name for b in buffers if b.anchor for name in (b.name, b.anchor.name)}
    free = [b for b in buffers if b.name not in taken]
    pairs = {f"{a.name} {b.name}": (a, b) for a, b in permutations(free, 2) if _can_share(a, b)}
    if not pairs:
        return
    low, high = pairs[k.choose.pick("pair", list(pairs))]
    if k.choose.chance("written last", 0.5):
        low, high = high, low
    sizes = [max(a, b, 1) for a, b in zip(low.shape, high.shape, strict=True)]
    axis = k.choose.between("axis", 0, len(sizes) - 1)
    # They take turns along the axis, or each has one half of it.
    is_interleaved = axis < len(sizes) - 1 and k.choose.chance("interleaved", 0.5)
    half, sizes[axis] = sizes[axis], 2 * sizes[axis]
    strides = [math.prod(sizes[i + 1 :]) for i in range(len(sizes))]
    high.place_in(low, strides[axis] * (1 if is_interleaved else half))
    strides[axis] *= 1 + is_interleaved
    low.given_strides = high.given_strides = tuple(strides)
