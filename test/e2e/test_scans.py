"""Scans, reductions with the author's function, and positions of extremes."""

import numpy as np
import pytest
from harness import DTYPES, assert_rounded, assert_same, poisoned

# `affine` does not commute, and neither function has an identity that the compiler knows.
FUNCTIONS = """
def affine(a, b, next_a, next_b):
    return a * next_a, b * next_a + next_b

def best(value, place, other, other_place):
    if value > other or (value == other and place < other_place):
        return value, place
    return other, other_place
"""


def affine_scan(a, b, axis, reverse=False):
    a, b = (np.moveaxis(t, axis, 0)[:: -1 if reverse else 1].copy() for t in (a, b))
    for i in range(1, len(a)):
        a[i : i + 1], b[i : i + 1] = a[i - 1 : i] * a[i], b[i - 1 : i] * a[i] + b[i]
    return [np.moveaxis(t[:: -1 if reverse else 1], 0, axis) for t in (a, b)]


BODY = """
    y[0], y[1] = associative_scan((a, b), AXIS, affine)
    y[2], y[3] = associative_scan((a, b), AXIS, affine, reverse=True)
    y[4] = cumsum(b, AXIS, reverse=True)
    value, place = reduce((-abs(b).to(i16), a), AXIS, best, keep_dims=True)
    y[5], y[6] = value, place
    y[7] = argmin(b, AXIS, keep_dims=True)
"""


def check_body(got, a, b, axis):
    assert_same(got[:2], affine_scan(a, b, axis))
    assert_same(got[2:4], affine_scan(a, b, axis, reverse=True))
    assert_same(got[4], np.flip(np.cumsum(np.flip(b, axis), axis), axis))
    value = (-abs(b)).max(axis, keepdims=True)
    place = np.where(-abs(b) == value, a, 2**31 - 1).min(axis, keepdims=True)
    lines = [value, place, b.argmin(axis, keepdims=True)]
    assert_same(got[5:], [np.broadcast_to(line, a.shape) for line in lines])


def inputs(rng, shape):
    """Odd factors, so that no product wraps to 0 and hides what came before."""
    a = (2 * rng.integers(-50, 50, shape) + 1).astype(np.int32)
    return a, (rng.integers(1, 40, shape) * rng.choice([-1, 1], shape)).astype(np.int32)


@pytest.mark.parametrize(
    ("shape", "axis", "warps"),
    [((1,), 0, 1), ((5,), 0, 4), ((96,), 0, 2), ((1000,), 0, 2), ((2048,), 0, 16)]
    + [((24, 20), 0, 4), ((24, 20), 1, 4), ((2, 520), 1, 8), ((3, 12, 5), 1, 2)],
    ids=str,
)
def test_fixed_shapes(run, rng, shape, axis, warps):
    sizes = ", ".join(map(str, shape))
    source = f"""{FUNCTIONS}
AXIS = {axis}
@kernel(grid=(1,), warps={warps})
def scans(x: i32[2, {sizes}], y: i32[8, {sizes}]):
    a, b = x[0], x[1]{BODY}"""
    a, b = inputs(rng, shape)
    got = run(source, x=np.array([a, b]), y=poisoned((8, *shape), "i32"))
    check_body(got["y"], a, b, axis)


@pytest.mark.parametrize(
    ("shape", "axis", "switch"),
    [((2, 1100), 1, "aligned=0"), ((150, 70), 0, "aligned=0"), ((3, 1100), 0, "aligned=0")],
    ids=str,
)
def test_windowed_axes(run, rng, shape, axis, switch):
    rows = shape[0] if shape[0] < 4 else "M"
    source = f"""{FUNCTIONS}
AXIS = {axis}
@kernel(grid=(1,))
def scans(x: i32[2, {rows}, N], y: i32[8, {rows}, N]):
    a, b = x[0], x[1]{BODY}"""
    a, b = inputs(rng, shape)
    got = run(source, f"--switch={switch}", x=np.array([a, b]), y=poisoned((8, *shape), "i32"))
    check_body(got["y"], a, b, axis)


def test_a_windowed_scan_of_what_a_loop_carries(run, rng):
    source = """
    @kernel(grid=(1,))
    def totals(x: i32[M, N], y: i32[N]):
        total, last = x[0, :], x[0, :8]
        for i in range(1, M):
            total += x[i, :]
        for i in range(M):
            last = x[i, :8]
        y[:] = cumsum(total) + sum(last)
    """
    x = rng.integers(-99, 99, (5, 1101)).astype(np.int32)
    got = run(source, x=x, y=poisoned(1101, "i32"))
    assert_same(got["y"], np.cumsum(x.sum(0)) + x[-1, :8].sum())


@pytest.mark.parametrize(("length", "is_fixed"), [(21, False), (1101, True), (33_000, True)])
def test_rows_in_each_kind_of_variant(run, rng, length, is_fixed):
    """Packed, held and windowed, and in place."""
    source = f"""{FUNCTIONS}
@kernel(grid=(M,))
def rows(x: i32[M, N], y: i32[M, 2]):
    row = x[program_id(0), :]
    x[program_id(0), :] = cumsum(row, reverse=True) - row
    y[program_id(0), 0], y[program_id(0), 1] = reduce((row, arange(N).to(i32)), 0, best)
"""
    x = rng.integers(-900, -1, (3, length)).astype(np.int32)
    got = run(source, defines={"N": length} if is_fixed else {}, x=x, y=poisoned((3, 2), "i32"))
    assert_same(got["x"], np.cumsum(x[:, ::-1], 1)[:, ::-1] - x)
    assert_same(got["y"], np.stack([x.max(1), x.argmax(1)], 1))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_scan_of_a_matmul(run, rng, axis):
    """The tensor cores' layout mixes registers, lanes and warps along both axes."""
    source = f"""{FUNCTIONS}
@kernel(grid=(1,), warps=4)
def scans(a: f16[64, 16], b: f16[16, 32], y: i32[2, 64, 32]):
    t = (a[:] @ b[:]).to(i32)
    y[0], y[1] = associative_scan((2 * t + 1, t), {axis}, affine, reverse={axis == 1})
"""
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(64, 16), (16, 32)])
    t = (a @ b).astype(np.int32)
    got = run(source, a=a, b=b, y=poisoned((2, 64, 32), "i32"))
    assert_same(got["y"], affine_scan(2 * t + 1, t, axis, reverse=axis == 1))


@pytest.mark.parametrize("type_name", ["bf16", "f64", "u8"])
def test_sums_and_products_widen(run, rng, type_name):
    source = f"""
    @kernel(grid=(1,))
    def sums(x: {type_name}[300], factors: {type_name}[37], y: f64[300], z: f64[37]):
        y[:] = x[:].cumsum()
        z[:] = cumprod(factors[:], reverse=True)
    """
    x = rng.integers(100, 250, 300).astype(DTYPES[type_name])
    factors = rng.integers(1, 3, 37).astype(DTYPES[type_name])
    got = run(source, x=x, factors=factors, y=poisoned(300, "f64"), z=poisoned(37, "f64"))
    assert_same(got["y"], np.cumsum(x.astype(np.float64)))
    assert_same(got["z"], np.cumprod(factors[::-1].astype(np.float64))[::-1])


def test_all_threads_agree_on_a_reduction(run, rng):
    """Welford's update rounds differently with its sides swapped."""
    source = """
    def merge(mean, count, other, other_count):
        total = count + other_count
        return mean + (other - mean) * other_count / total, total

    @kernel(grid=(1,), warps=4)
    def means(x: f32[1000], y: f32[128]):
        y[:], _ = reduce((x[:], 1.0), 0, merge)
    """
    x = rng.standard_normal(1000, np.float32)
    y = run(source, x=x, y=poisoned(128, "f32"))["y"]
    assert len(set(y)) == 1
    assert_rounded(y, np.full(128, x.mean(dtype=np.float64)), slack=1e-6)


def test_a_function_may_take_sines(run, rng):
    """Its code is made anew for each pair that it combines."""
    source = """
    def turn(angle, c, s, next_angle, next_c, next_s):
        total = angle + next_angle
        return total, cos(total), sin(total)

    @kernel(grid=(1,))
    def turns(x: f32[300], y: f32[3, 300]):
        t = x[:]
        _, y[0], y[1] = associative_scan((t, cos(t), sin(t)), 0, turn)
        y[2] = reduce((t, cos(t), sin(t)), 0, turn)[1]
    """
    x = (rng.integers(-64, 64, 300) / 64).astype(np.float32)
    angles = np.cumsum(x, dtype=np.float64)
    expected = np.array([np.cos(angles), np.sin(angles), np.full(300, np.cos(angles[-1]))])
    assert_rounded(run(source, x=x, y=poisoned((3, 300), "f32"))["y"], expected, slack=3e-7)


def test_extremes_with_ties_and_nan(run, rng):
    source = """
    @kernel(grid=(1,))
    def places(x: f32[5, 37], at: i64[3, 5], best: f32[5]):
        t = x[:]
        best[:], at[0] = max(t, 1, return_indices=True)
        at[1], at[2] = t.argmin(-1), argmax(t)
    """
    x = -rng.integers(1, 5, (5, 37)).astype(np.float32)
    x[0], x[1], x[2, ::3] = np.nan, -np.inf, np.nan
    got = run(source, x=x, at=poisoned((3, 5), "i64"), best=poisoned(5, "f32"))
    assert_same(got["best"], [np.nan, *np.nanmax(x[1:], 1)])
    assert_same(got["at"][0], [0, *np.nanargmax(x[1:], 1)])
    assert_same(got["at"][1], [0, *np.nanargmin(x[1:], 1)])
    assert_same(got["at"][2], [np.nanargmax(x)] * 5)


def test_bitwise_reductions_softmax_and_maps(run, rng):
    source = """
    def order(a, b):
        if a > b:
            return b, a * 0.5
        return a, b * 0.5

    @kernel(grid=(1,))
    def rest(x: i32[6, 100], bits: i32[2, 6], y: f32[3, 6, 100]):
        t = x[:]
        bits[0], bits[1] = xor_sum(t, 1), reduce_or(t & (t >> 3) & (t >> 7) & 0x5A5A, 1)
        y[0] = softmax(t % 5, 1)
        y[1], y[2] = map_elementwise(order, t, t[:1])
    """
    x = rng.integers(0, 1 << 12, (6, 100)).astype(np.int32)
    got = run(source, x=x, bits=poisoned((2, 6), "i32"), y=poisoned((3, 6, 100), "f32"))
    assert_same(got["bits"][0], np.bitwise_xor.reduce(x, 1))
    assert_same(got["bits"][1], np.bitwise_or.reduce(x & (x >> 3) & (x >> 7) & 0x5A5A, 1))
    powers = np.exp(x % 5)
    assert_rounded(got["y"][0], powers / powers.sum(1, keepdims=True), slack=1e-7)
    assert_same(got["y"][1:], [np.minimum(x, x[0]), np.maximum(x, x[0]) * 0.5])
