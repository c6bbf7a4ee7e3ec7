"""A whole kernel that is one blocked matmul, whose tiles the compiler may reshape."""

from collections.abc import Callable

from .elements import BF16, F16, F32, I8, I32
from .kernel import Extent, Kernel
from .loads import window


def multiply_matrices(k: Kernel) -> list[str]:
    """Returns the switches that suit it."""
    choose = k.choose
    block = choose.pick("height", [64, 128]), choose.pick("width", [64, 96, 128, 160, 256])
    k.grid = [choose.between("programs", 1, 3), choose.between("programs", 1, 2)]
    rows, columns = (k.span(axis, length) for axis, length in enumerate(block))
    depth = k.extent(16 * choose.pick("depth", [5, 2, 36]))
    element = choose.weighted("element", {F16: 3, BF16: 3, I8: 1})
    result = I32 if element == I8 else F32
    m, n = (window(name, length) for name, length in zip("mn", block, strict=True))

    def operand(size: Extent, place: str, is_flipped: bool) -> str:
        by_depth = choose.chance("stored by depth", 0.3)
        sizes, places = (size, depth), (place, window("i", 64))
        order = -1 if by_depth else 1
        view = k.view("x", element, sizes[::order])
        return f"{view.name}[{', '.join(places[::order])}]" + ".T" * (by_depth != is_flipped)

    k.emit(f"m, n = program_id(0) * {block[0]}, program_id(1) * {block[1]}")
    k.emit(f"acc = zeros({block}, {result})")
    with k.block(f"for i in range(0, {depth}, 64)"):
        k.emit(f"acc += {operand(rows, m, False)} @ {operand(columns, n, True)}")
    y = k.view("y", choose.pick("result", [result, I32 if element == I8 else F16]), (rows, columns))
    y.is_written = True
    # The last two differ with a tile's width, which must then stay.
    addends: dict[str, Callable[[], str]] = {
        "bias": lambda: f"{k.view('w', result, (columns,)).name}[{n}]",
        "rows": lambda: f"{k.view('w', result, (rows,)).name}[{m}][:, None]",
        "residual": lambda: f"{k.view('x', result, (rows, columns)).name}[{m}, {n}]",
        "in place": lambda: f"{y.name}[{m}, {n}]",
        "place": lambda: f"arange({block[1]})",
        "greatest": lambda: "max(acc, 1)[:, None]",
    }
    for _ in choose.repeat("step", [3, 3, 1]):
        kind = choose.pick("addend", list(addends), [3, 2, 2, 2, 1, 1])
        k.emit(f"acc += {addends[kind]()}.to({result})")
    k.emit(f"{y.name}[{m}, {n}] = acc")
    if not choose.chance("swapped", 0.4):
        return []
    return [f"swapped_width={choose.pick('swapped width', [64, 96, 160])}"]
