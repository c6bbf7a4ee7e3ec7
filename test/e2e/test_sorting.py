"""Sorts, histograms, the built-ins that rearrange tiles, and batched and scaled matmuls."""

import numpy as np
import pytest
from harness import DTYPES, assert_rounded, assert_same, poisoned


@pytest.mark.parametrize(
    ("shape", "axis", "k", "type_name", "warps"),
    [((1,), 0, 1, "i32", 1), ((37,), 0, 5, "f32", 4), ((512,), 0, 8, "bf16", 4)]
    + [((6, 16), 1, 3, "u64", 2), ((32, 5), 0, 32, "f64", 4), ((3, 100), 1, 1, "i8", 2)],
    ids=str,
)
def test_sort_topk_and_flip(run, rng, shape, axis, k, type_name, warps):
    best = list(shape)
    best[axis] = k
    sizes, best_sizes = (", ".join(map(str, s)) for s in (shape, best))
    source = f"""
    T = {type_name}
    @kernel(grid=(1,), warps={warps})
    def sorts(x: T[{sizes}], y: T[3, {sizes}], best: T[{best_sizes}]):
        t = x[:]
        y[0], y[1], y[2] = sort(t, {axis}), t.sort({axis}, descending=True), flip(t, {axis})
        best[:] = topk(t, {k}, {axis})
    """
    x = rng.integers(-100, 100, shape).astype(DTYPES[type_name])
    if type_name[0] in "fb":
        x.flat[:4] = [np.nan, -np.nan, np.inf, -np.inf]
    got = run(source, x=x, y=poisoned((3, *shape), type_name), best=poisoned(best, type_name))
    rising = np.sort(x.astype(np.float32) if type_name == "bf16" else x, axis)
    assert_same(got["y"], [rising, np.flip(rising, axis), np.flip(x, axis)])
    assert_same(got["best"], np.flip(rising, axis).take(range(k), axis))


@pytest.mark.parametrize(
    ("n", "k", "type_name", "flags"),
    [
        (5, 5, "u32", []),
        (700, 1, "i8", []),
        (5003, 12, "bf16", ["-DN=5003"]),
        (2500, 40, "f32", ["--switch=chunk=128"]),
        (5003, 8, "f32", ["--switch=aligned=0"]),
    ],
    ids=["held", "one", "fixed", "chunked", "looped"],
)
def test_topk_of_any_length_with_indices(run, rng, n, k, type_name, flags):
    source = f"""
    @kernel(grid=(M,))
    def best(x: {type_name}[M, N], values: {type_name}[M, {k}], ids: i64[M, {k}]):
        i = program_id(0)
        values[i, :], ids[i, :] = topk(x[i, :], {k}, return_indices=True)
    """
    x = rng.integers(-120, 3, (2, n)).astype(DTYPES[type_name])
    x[:, -1] = 100
    got = run(source, *flags, x=x, values=poisoned((2, k), type_name), ids=poisoned((2, k), "i64"))
    ids = np.argsort(-x.astype(np.float64), 1, kind="stable")[:, :k]
    assert_same(got["ids"], ids)
    assert_same(got["values"], np.take_along_axis(x, ids, 1))


def test_topk_needs_k_elements(tilec):
    source = tilec.file("""
    @kernel(grid=(1,))
    def best(x: f32[N], y: f32[5]):
        y[:] = topk(x[:], 5)
    """)
    assert "N >= 5" in tilec("run", source, "N=4", "--device=interpreter", status=1).stderr


def test_topk_down_columns(run, rng):
    source = """
    @kernel(grid=(1,))
    def best(x: f64[M, 3], y: f64[4, 3]):
        y[:, :] = topk(x[:, :], 4, 0)
    """
    x = rng.standard_normal((1100, 3)) - 9
    x[7, 0], x[1099, 1] = np.nan, np.inf
    got = run(source, "--switch=chunk=256", x=x, y=poisoned((4, 3), "f64"))
    assert_same(got["y"], np.sort(x, 0)[:-5:-1])


def test_short_sorts_share_a_block(run, rng):
    source = """
    @kernel(grid=(M,))
    def sorts(x: i32[M, 24], y: i32[M, 32]):
        row = sort(x[program_id(0), :])
        y[program_id(0), :] = bitonic_merge(cat(row, flip(row[::3])), descending=True)
    """
    x = rng.integers(-99, 99, (70, 24)).astype(np.int32)
    rows = np.sort(x)
    expected = np.sort(np.concatenate([rows, rows[:, ::3]], 1))[:, ::-1]
    assert_same(run(source, x=x, y=poisoned((70, 32), "i32"))["y"], expected)


@pytest.mark.parametrize(("size", "bins", "warps"), [(5, 300, 4), (1000, 7, 4), (64, 32, 1)])
def test_histogram(run, rng, size, bins, warps):
    source = f"""
    @kernel(grid=(1,), warps={warps})
    def count(x: i64[2, {size}], y: i32[2, {bins}]):
        for i in range(2):
            y[i] = histogram(x[i], {bins}, mask=arange({size}) != 3)
    """
    x = rng.integers(-2, bins + 2, (2, size))
    x[:, 0] = 2**32
    kept = np.delete(x, 3, 1)
    expected = (kept[:, :, None] == np.arange(bins)).sum(1)
    assert_same(run(source, x=x, y=poisoned((2, bins), "i32"))["y"], expected)


@pytest.mark.parametrize(("m", "n"), [(4, 16), (3, 5)])
def test_rearrangements(run, rng, m, n):
    source = """
    @kernel(grid=(1,))
    def move(x: f16[2, M, N], tall: f16[2 * M, N], wide: f16[3, M, 2 * N], flat: f16[M * N]):
        a, b = x[0], x[1]
        tall[:], flat[:] = cat(a, b), ravel(b)
        wide[0], wide[1] = cat(a, b, 1), interleave(a, b)
        column, row = broadcast(a[:, :1], b[0])
        wide[2] = cat(column, row, dim=-1)
    """
    x = rng.standard_normal((2, m, n)).astype(np.float16)
    shapes = {"tall": (2 * m, n), "wide": (3, m, 2 * n), "flat": m * n}
    outputs = {name: poisoned(shape, "f16") for name, shape in shapes.items()}
    got = run(source, defines={"M": m, "N": n}, x=x, **outputs)
    a, b = x
    assert_same(got["tall"], np.vstack(x))
    assert_same(got["flat"], b.ravel())
    spread = np.hstack(np.broadcast_arrays(a[:, :1], b[0]))
    assert_same(got["wide"], [np.hstack(x), np.stack(x, -1).reshape(m, -1), spread])


@pytest.mark.parametrize(("batch", "m", "type_name"), [(4, 16, "f16"), (3, 20, "f32")])
def test_batched_dot(run, rng, batch, m, type_name):
    source = f"""
    @kernel(grid=(1,))
    def products(a: {type_name}[B, M, 32], b: {type_name}[B, 32, 8], c: f32[2, B, M, 8]):
        c[0], c[1] = dot(a[:], b[:], c[0]), a[:] @ b[1]
    """
    a, b, c = (rng.integers(-4, 5, s) for s in [(batch, m, 32), (batch, 32, 8), (2, batch, m, 8)])
    dtype = DTYPES[type_name]
    arrays = {"a": a.astype(dtype), "b": b.astype(dtype), "c": c.astype(np.float32)}
    got = run(source, defines={"B": batch, "M": m}, **arrays)
    assert_same(got["c"], [c[0] + a @ b, a @ b[1]])


E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


def test_scaled_dot(run, rng):
    source = """
    @kernel(grid=(1,))
    def products(a: u8[32, 32], sa: u8[32, 2], b: f8e4m3[64, 32], sb: u8[32, 2], c: f32[3, 32, 32]):
        c[0] = dot_scaled(a[:], sa[:], "e2m1", b[:], sb[:], "e4m3")
        c[1] = dot_scaled(b[:].T.to(f16), None, "fp16", a[:], sa[:], "e2m1", acc=1.0)
        c[2] = dot_scaled(a[:16, :], None, "e2m1", b[:32, :], sb[:, :1], "e4m3", lhs_k_pack=False)
    """
    a = rng.integers(0, 256, (32, 32)).astype(np.uint8)
    b = rng.integers(-4, 5, (64, 32))
    sa, sb = rng.integers(125, 130, (2, 32, 2)).astype(np.uint8)
    sb[5, 1] = 255
    left, right = (np.where(s == 255, np.nan, 2.0 ** (s - 127.0)).repeat(32, 1) for s in (sa, sb))
    across = np.stack([E2M1[a & 15], E2M1[a >> 4]], 2).reshape(32, 64)
    down = np.stack([E2M1[a & 15], E2M1[a >> 4]], 1).reshape(64, 32)
    arrays = {"a": a, "sa": sa, "b": b.astype(DTYPES["f8e4m3"]), "sb": sb}
    got = run(source, c=poisoned((3, 32, 32), "f32"), **arrays)["c"]
    scaled = b * right.T
    expected = [(across * left) @ scaled, 1 + b.T @ (down * left.T), down[:32] @ scaled[:32]]
    np.testing.assert_array_equal(got, expected)


def microscaled(rng, form, rows):
    """An operand of depth 64 as its bits, and as numbers."""
    if form == "e2m1":
        bits = rng.integers(0, 256, (rows, 32)).astype(np.uint8)
        return bits, np.stack([E2M1[bits & 15], E2M1[bits >> 4]], 2).reshape(rows, 64)
    dtype = np.dtype(DTYPES[{"fp16": "f16", "bf16": "bf16"}.get(form, f"f8{form}")])
    numbers = (rng.standard_normal((rows, 64)) * 2.0 ** rng.integers(-6, 6, (rows, 64))).astype(
        dtype
    )
    return numbers.view(f"u{dtype.itemsize}"), numbers.astype(np.float64)


def test_a_stack_of_scaled_dots_with_the_greatest_scale(run, rng):
    source = """
    @kernel(grid=(1,))
    def products(a: u8[2, 8, 32], s: u8[2, 16, 1], b: bf16[32, 16], c: f32[2, 16, 16]):
        c[:] = dot_scaled(a[:], s[:], "e2m1", b[:], None, "bf16", acc=1.0, lhs_k_pack=False)
    """
    a = rng.integers(0, 256, (2, 8, 32)).astype(np.uint8)
    b = rng.integers(-4, 5, (32, 16))
    arrays = {"s": np.full((2, 16, 1), 254, np.uint8), "b": (b * 2.0**-120).astype(DTYPES["bf16"])}
    got = run(source, a=a, c=poisoned((2, 16, 16), "f32"), **arrays)["c"]
    rows = np.stack([E2M1[a & 15], E2M1[a >> 4]], 2).reshape(2, 16, 32)
    np.testing.assert_array_equal(got, 1 + 128 * rows @ b)


@pytest.mark.parametrize("left, right", [("e2m1", "e4m3"), ("e5m2", "e2m1"), ("fp16", "e4m3")])
def test_scales_of_any_size_give_the_matmul(run, rng, left, right):
    source = """
    @kernel(grid=(P,))
    def products(a: A[16, KA], sa: u8[P, 16, 2], b: u8[16, KB], sb: u8[P, 16, 2], c: f32[P, 16, 16],
                 A: const, LEFT: const = "", RIGHT: const = ""):
        p = program_id(0)
        c[p] = dot_scaled(a[:], sa[p], LEFT, b[:].T, sb[p], RIGHT)
    """
    (a, x), (b, y) = microscaled(rng, left, 16), microscaled(rng, right, 16)
    # The ends of the range against each other: whole, by group and by row. Then scales that f16
    # cannot hold, and usual ones.
    pairs = [(254, 0), (0, 254), ([254, 0], [0, 254]), ([[254], [0]] * 8, [[0]] * 16)]
    pairs += [(157, 97), (rng.integers(120, 135, (16, 2)),) * 2]
    sa, sb = (
        np.uint8([np.broadcast_to(s, (16, 2)) for s in side]) for side in zip(*pairs, strict=True)
    )
    defines = {
        "A": f"u{8 * a.itemsize}",
        "KA": a.shape[1],
        "KB": b.shape[1],
        "LEFT": left,
        "RIGHT": right,
    }
    got = run(source, defines=defines, a=a, sa=sa, b=b, sb=sb, c=poisoned((6, 16, 16), "f32"))["c"]
    x, y = (n * 2.0 ** (s.repeat(32, 2) - 127.0) for n, s in ((x, sa), (y, sb)))
    y = y.transpose(0, 2, 1)
    assert_rounded(got, x @ y, slack=2.0**-18 * (np.abs(x) @ np.abs(y)))
