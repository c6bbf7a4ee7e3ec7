"""A whole kernel: its style, its grid, its signature and how it is compiled."""

from .case import Case, Scalar
from .choices import Choices
from .elements import I64
from .forms import statements
from .kernel import Extent, Kernel, Size, Style
from .overlaps import share_a_buffer
from .products import multiply_matrices
from .rows import add_lengths, normalise_rows
from .sharing import add_race

SIZES = {8: 4, 16: 5, 32: 5, 64: 3, 4: 3, 2: 2, 1: 1, 128: 1.5, 512: 0.5, 3: 1, 5: 1, 7: 0.5}
SIZES |= {12: 1, 24: 1, 33: 0.5, 48: 1, 96: 0.7, 100: 0.3}
MATRIX_SIZES = {64: 12, 32: 3, 128: 3, 16: 1.5, 8: 0.3, 256: 0.3, 48: 1, 192: 0.2}
MATRIX_SIZES |= {1: 0.2, 2: 0.2, 4: 0.3, 24: 0.5, 80: 0.7, 40: 0.5, 176: 0.4, 96: 1.5}
SWITCHES = (
    "aligned wgmma tma tma_store specialize persistent multicast overlap repack early teams".split()
)


def _start(choose: Choices) -> Kernel:
    is_matrix = choose.chance("matrix", 0.45)
    is_deep = is_matrix and choose.chance("deep", 0.35)
    sizes: list[Size] = [
        choose.weighted("size", MATRIX_SIZES if is_matrix else SIZES)
        for _ in range(2 if is_matrix else 3)
    ]
    style = Style(
        sizes=list(dict.fromkeys(sizes)),
        capacity=16384 if is_matrix else choose.weighted("capacity", {1024: 6, 4096: 2}),
        is_aligned=not choose.chance("unaligned", 0.05 if is_matrix and not is_deep else 0.35),
        has_matmuls=is_matrix or choose.chance("products", 0.3),
        is_matrix=is_matrix,
        is_deep=is_deep,
        pointers=choose.weighted("pointers", {"": 7, "i32": 2, "i64": 1}) if is_matrix else "",
    )
    # The simulator has four multiprocessors, and some schedules need more programs than that.
    grids = {(2,): 3, (1,): 1, (3,): 2, (5,): 1, (2, 2): 1, (3, 2): 1, (2, 1, 2): 0.5}
    if is_matrix:
        grids = {
            (2, 1): 2,
            (2, 3): 4,
            (3, 2): 2,
            (4, 2): 1,
            (5, 3): 1,
            (6,): 1,
            (2, 2, 2): 1.5,
            (17, 1): 0.4,
        }
    if is_deep:
        grids = {(1, 1): 3, (2, 1): 3, (1, 2): 1} if style.is_aligned else {(2, 2): 2, (2, 3): 1}
    k = Kernel(choose, style, list(choose.weighted("grid", grids)))
    k.fuel = choose.pick("fuel", [16, 10, 6, 3], [1, 2, 3, 2])
    if not is_matrix and choose.chance("run-time length", 0.15):
        add_lengths(k)
    return k


def _grid_size(k: Kernel, axis: int) -> str:
    size = k.grid[axis]
    for (along, block), span in k.spans.items():
        if along == axis and -(-span.value // block) == size:
            return f"cdiv({span}, {block})" if block > 1 else str(span)
    return k.scalar(I64, size) if k.choose.chance("given", 0.5) else str(size)


def _switches(k: Kernel) -> list[str]:
    if k.style.has_matmuls:
        switches = [f"{name}=0" for name in SWITCHES if k.choose.chance(name, 0.05)]
    else:
        switches = ["aligned=0"] * k.choose.chance("general", 0.3)
    # Most of a check's time goes on compiling variants that will not run.
    if k.style.is_aligned and "aligned=0" not in switches and k.choose.chance("lean", 0.8):
        switches.append("general=0")
    if any(isinstance(size, Extent) for size in k.style.sizes):
        longest = max(int(size) for size in k.style.sizes)
        chunks = k.choose.weighted("chunks", {0: 4, 3: 2, 12: 1})
        if chunks:
            switches.append(f"chunk={min(16 << (longest // (16 * chunks)).bit_length(), 8192)}")
    if not k.style.has_matmuls:
        return switches + ["prefetch=1"] * k.choose.chance("prefetch", 0.5)
    group = k.choose.weighted("group", {0: 6, 1: 1, 2: 1, 3: 1})
    split = k.choose.weighted("split", {0: 6, 1: 0.5, 3: 0.5, 4: 1.5, 8: 0.3, 16: 0.2})
    switches += ["tail=1"] * (not split and k.choose.chance("tail", 0.4))
    numbers = {"group": group, "split": split}
    if k.choose.chance("clusters", 0.25):
        for name in ("multicast_rows", "multicast_columns"):
            numbers[name] = k.choose.weighted(name, {2: 3, 1: 2, 4: 2})
    return switches + [f"{name}={n}" for name, n in numbers.items() if n]


def _decorator(k: Kernel) -> str:
    text = f"grid=({''.join(_grid_size(k, axis) + ', ' for axis in range(len(k.grid)))[:-1]})"
    warps = {0: 8, 1: 1, 2: 2, 4: 2, 8: 2, 16: 0.5, 32: 0.2}
    if k.style.is_matrix:
        warps = {0: 10, 4: 3, 8: 3, 2: 0.5, 16: 0.3}
    if k.style.capacity > 1024:
        warps[1] = 0  # It would only take long to compile.
    if count := k.choose.weighted("warps", warps):
        text += f", warps={count}"
    elif k.style.is_matrix and k.choose.chance("tuned", 0.1):
        k.declarations.append("WARPS: const = tune(4, 8)")
        text += ", warps=WARPS"
    if stages := k.choose.weighted("stages", {0: 5, 1: 1, 2: 2, 3: 2, 5: 1}):
        text += f", stages={stages}"
    return f"@kernel({text})"


def _settle(k: Kernel, extent: Extent, defines: list[str], asserts: list[str]) -> None:
    """Makes a size a parameter if no view binds it. Some are fixed, and some asserted on."""
    kind = k.choose.weighted(extent.name, {"": 30, "fixed": 1, "multiple": 1, "limit": 1})
    if extent not in k.bound_extents:
        k.parameters.append(Scalar(extent.name, I64, extent.value))
        k.declarations.append(f"{extent}: i64")
    elif kind == "fixed" and extent.value and extent not in k.style.sizes:
        defines.append(f"-D{extent}={extent.value}")
    if kind == "multiple":
        asserts.append(f"    assert {extent} % {extent.value & -extent.value or 8} == 0")
    elif kind == "limit":
        asserts.append(f"    assert {extent} <= {extent.value}")


def _write_body(k: Kernel) -> None:
    k.counters += k.ids
    for axis, counter in enumerate(k.ids):
        k.emit(f"{counter} = program_id({axis})")
    if len(k.grid) > 1:
        rest = "p1" if len(k.grid) == 2 else "(p1 + num_programs(1) * p2)"
        k.emit(f"{k.program} = p0 + num_programs(0) * {rest}")
    race = (
        k.choose.weighted("race", {"": 1, "first": 0.03, "last": 0.03})
        if k.program.limit > 1
        else ""
    )
    if race == "first":
        add_race(k)
    statements(k, [0, 8, 2, 0.5] if k.style.is_matrix else [0, 3, 4, 2, 1])
    if race == "last" and not any(line.endswith(" return") for line in k.lines):
        add_race(k)
    if k.choose.chance("shared buffer", 0.15):
        share_a_buffer(k)


def generate(choose: Choices) -> Case:
    k = _start(choose)
    is_rowwise = not k.style.is_matrix and choose.chance("rows", 0.08)
    is_product = k.style.is_matrix and k.style.is_aligned and choose.chance("product", 0.08)
    suited = []
    if is_product:
        suited = multiply_matrices(k)
    elif is_rowwise:
        k.emit("p0 = program_id(0)")
        normalise_rows(k)
    else:
        _write_body(k)

    defines, asserts = list[str](), list[str]()
    for extent in k.extents:
        _settle(k, extent, defines, asserts)
    # Most switches, and a number of warps, would keep such a kernel from its fastest forms.
    is_plain = is_rowwise and choose.chance("plain", 0.8)
    decorator = f"@kernel(grid=({k.spans[0, 1]},))" if is_plain else _decorator(k)
    signature = "def test(" + ",\n         ".join(k.declarations) + "):"
    source = "\n".join([*k.helpers, decorator, signature, *asserts, *k.lines, ""])
    others = {"sm_80": 0.3, "sm_86": 0.15, "sm_89": 0.2, "sm_100": 0.1, "sm_120": 0.25}
    target = choose.weighted("target", {"sm_90a": 6 if k.style.is_matrix else 2, **others})
    switches = [] if is_plain else _switches(k) + suited
    return Case(source, k.parameters, defines, target, switches, k.program.limit)
