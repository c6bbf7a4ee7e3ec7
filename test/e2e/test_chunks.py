"""Long axes that many blocks share, against NumPy.

The simulator keeps four blocks resident. So wherever all of a program's chunks need a total, its
blocks wait in vain, and must compute each other's partial results.
"""

import numpy as np
import pytest
from harness import DTYPES, EXAMPLES, GPUS, SIMULATORS, assert_rounded, assert_same, poisoned

on_hopper_simulator = pytest.mark.parametrize("device", SIMULATORS[:1], ids=str)


@pytest.fixture
def chunked(run, device):
    """Runs a kernel with so many elements for each block."""

    def run_chunked(source, elements, **arguments):
        result = run(source, f"--switch=chunk={elements}", **arguments)
        assert not device.target or result.variant.endswith("chunked")
        return result

    return run_chunked


def small(rng, *shape):
    return rng.integers(-9, 10, shape, np.int32)


@pytest.mark.parametrize(("n", "type_name"), [(1, "f32"), (9001, "i64"), (8200, "f32")])
def test_whole_array(chunked, rng, n, type_name):
    """With 32 elements in a chunk, the longer two need a tree of two levels."""
    source = f"""
        T = {type_name}
        @kernel(grid=(1,))
        def totals(x: T[N], sums: T[N], ends: T[2]):
            sums[:] = cumsum(x[:])
            ends[0], ends[1] = sum(x[:]), max(x[:]) * 2
    """
    x = small(rng, n).astype(DTYPES[type_name]) * (2**33 + 1 if type_name == "i64" else 1)
    got = chunked(source, 32, x=x, sums=poisoned(n, type_name), ends=poisoned(2, type_name))
    assert_same(got["sums"], x.cumsum())
    assert_same(got["ends"], [x.sum(), x.max() * 2])


def test_columns_with_two_levels_of_totals_that_all_need(chunked, rng):
    source = """
        @kernel(grid=(cdiv(N, 96), B))
        def center(x: i32[B, M, N], y: i32[B, M, N], sums: i32[B, N]):
            j, b = program_id(0) * 96, program_id(1)
            t = x[b, :, j : j + 96]
            y[b, :, j : j + 96] = lifted = t - min(t, 0, keep_dims=True)
            sums[b, j : j + 96] = sum(lifted, 0)
    """
    x = rng.integers(-9999, 9999, (2, 139, 100), np.int32)
    got = chunked(source, 1024, x=x, y=poisoned(x.shape, "i32"), sums=poisoned((2, 100), "i32"))
    lifted = x - x.min(1, keepdims=True)
    assert_same(got["y"], lifted)
    assert_same(got["sums"], lifted.sum(1))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_that_does_not_commute(chunked, rng, reverse):
    source = f"""
        def compose(a, b, c, d):
            return a * c, b * c + d
        @kernel(grid=(1,))
        def recur(a: i32[M, 40], b: i32[M, 40], y: i32[M, 40]):
            y[:, :] = associative_scan((a[:, :], b[:, :]), 0, compose, reverse={reverse})[1]
    """
    a, b = small(rng, 283, 40) | 1, small(rng, 283, 40)
    expected, state = np.empty_like(b), np.zeros(40, np.int32)
    for i in range(283)[:: -1 if reverse else 1]:
        expected[i] = state = state * a[i] + b[i]
    assert_same(chunked(source, 512, a=a, b=b, y=poisoned(a.shape, "i32"))["y"], expected)


def test_folds_positions_and_a_last_atomic(chunked, rng):
    source = """
        def widen(low, high, other_low, other_high):
            return minimum(low, other_low), maximum(high, other_high)
        @kernel(grid=(M,))
        def survey(x: i8[M, N], y: i64[M, 3], total: i32[1]):
            i = program_id(0)
            y[i, 0], y[i, 1] = reduce((x[i, :], x[i, :]), 0, widen)
            y[i, 2] = argmax(x[i, :])
            atomic_add(total[0], sum(x[i, :]), sem="relaxed")
    """
    x = rng.normal(30, 15, (3, 1501)).clip(-128, 127).astype(np.int8)
    got = chunked(source, 256, x=x, y=poisoned((3, 3), "i64"), total=np.zeros(1, np.int32))
    assert_same(got["y"], np.stack([x.min(1), x.max(1), x.argmax(1)], 1))
    assert_same(got["total"], [x.sum()])


def test_a_row_with_no_reduction_may_be_updated_in_place(chunked, rng):
    source = """
        @kernel(grid=(1,))
        def double(x: i32[N], y: i32[N]):
            y[:] = x[:] * 2 + arange(N).to(i32)
    """
    x = small(rng, 9001)
    assert_same(chunked(source, 2048, x=x, y="@x")["x"], x * 2 + np.arange(9001))


def test_a_reduction_in_place_keeps_to_one_block(run, device, rng):
    source = """
        @kernel(grid=(1,))
        def center(x: i32[N], y: i32[N]):
            y[:] = x[:] - sum(x[:])
    """
    x = small(rng, 1001)
    got = run(source, "--switch=chunk=64", x=x, y="@x")
    assert not device.target or got.variant == "general"
    assert_same(got["x"], x - x.sum())


def assert_softmax_repeats(run, rng, n, orders):
    x = rng.standard_normal((2, n), np.float32)
    e = np.exp(x.astype(np.float64) - x.max(1, keepdims=True))
    exact = e / e.sum(1, keepdims=True)
    source, flags = EXAMPLES / "softmax.tile", ["--switch=chunk=2048", "-DT=f32", f"-DN={n}"]
    first, second = (run(source, *flags, o, x=x, y=poisoned(x.shape, "f32")) for o in orders)
    assert first.variant.endswith("chunked")
    assert_rounded(first["y"], exact, slack=1e-5 * exact)
    assert_same(second["y"], first["y"])


@on_hopper_simulator
def test_sums_of_floats_do_not_depend_on_timing(run, rng):
    assert_softmax_repeats(run, rng, 15001, ["--seed=1", "--seed=2"])


@pytest.mark.parametrize("device", GPUS, ids=str)
@pytest.mark.parametrize("n", [200_003, 12_000_000])
def test_more_chunks_than_a_gpu_holds(run, rng, n):
    assert_softmax_repeats(run, rng, n, ["--seed=1"] * 2)
