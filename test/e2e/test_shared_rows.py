"""Rows that wait in shared memory while a block loops over them, and online softmax."""

import numpy as np
import pytest
from harness import DTYPES, assert_rounded, assert_same, normal, poisoned

CENTRE = """
    @kernel(grid=(M,))
    def centre(x: i16[M, N], w: i16[N], y: i16[M, N], sums: i32[M]):
        i = program_id(0)
        row = x[i, :] - max(x[i, :])
        sums[i] = sum(row.to(i32))
        y[i, :] = row - min(row) + w[:]
"""


@pytest.mark.parametrize(
    ("n", "in_place"), [(4097, False), (8200, True), (17001, True), (140001, False)]
)
def test_shares(run, rng, n, in_place):
    x, w = rng.integers(-90, -9, (2, n), np.int16), rng.integers(0, 9, n, np.int16)
    # The extremes lie in the edges of a peeled row.
    x[1, 0], x[1, -1] = -1, -99
    y = "@x" if in_place else poisoned(x.shape, "i16")
    result = run(CENTRE, defines={"N": n}, x=x, w=w, y=y, sums=poisoned(2, "i32"))
    assert_same(result["x" if in_place else "y"], x - x.min(axis=1, keepdims=True) + w)
    assert_same(result["sums"], (x - x.max(axis=1, keepdims=True)).sum(axis=1))


@pytest.mark.parametrize("type_name", ["i8", "i16", "i32", "i64"])
def test_weights_at_every_shift(run, rng, type_name):
    """Rows of odd length start at each place in a 16-byte piece of the weights."""
    source = f"""
        @kernel(grid=(M,))
        def lift(x: {type_name}[M, N], w: {type_name}[N], y: {type_name}[M, N]):
            row = x[program_id(0), :]
            y[program_id(0), :] = row - min(row) + w[:]
    """
    x, w = (rng.integers(-30, 30, shape, DTYPES[type_name]) for shape in ((16, 4101), 4101))
    y = run(source, defines={"N": 4101}, x=x, w=w, y=poisoned(x.shape, type_name))["y"]
    assert_same(y, x - x.min(axis=1, keepdims=True) + w)


def test_a_cluster_of_one_block(run, device, rng):
    x, w = rng.integers(-90, -9, (3, 9001), np.int16), rng.integers(0, 9, 9001, np.int16)
    result = run(CENTRE, x=x, w=w, y=poisoned(x.shape, "i16"), sums=poisoned(3, "i32"))
    assert device.target != "sm_90a" or result.variant == "unaligned262144"
    assert_same(result["y"], x - x.min(axis=1, keepdims=True) + w)
    assert_same(result["sums"], (x - x.max(axis=1, keepdims=True)).sum(axis=1))


def test_a_second_load_sees_the_store_before_it(run, rng):
    source = """
        @kernel(grid=(M,))
        def twice(x: i32[M, N]):
            i = program_id(0)
            x[i, :] = x[i, :] - max(x[i, :])
            x[i, :] = x[i, :] * min(x[i, :])
    """
    x = rng.integers(1, 99, (2, 4501), np.int32)
    once = x - x.max(axis=1, keepdims=True)
    assert_same(run(source, x=x)["x"], once * once.min(axis=1, keepdims=True))


@pytest.mark.parametrize("n", [700, 4200])
def test_online_softmax_keeps_infinities_and_nans(run, rng, n):
    """With 32 elements in a chunk, the longer row needs a tree of two levels."""
    source = """
        @kernel(grid=(M,))
        def totals(x: f32[M, N], y: f32[M, 2]):
            row = x[program_id(0), :]
            top = max(row)
            y[program_id(0), 0], y[program_id(0), 1] = top, sum(exp(row - top))
    """
    x = normal(rng, (7, n), "f32") * 30
    x[1] -= 1000
    x[1, : n - 40] = x[2] = -np.inf
    x[3, 5], x[4, 99], x[5, :64], x[6] = np.inf, np.nan, np.nan, np.nan
    y = run(source, "--switch=chunk=32", x=x, y=poisoned((7, 2), "f32"))["y"]
    top = np.fmax.reduce(x, axis=1)
    assert_same(y[:, 0], top)
    with np.errstate(invalid="ignore"):
        sums = np.exp(x.astype(np.float64) - top[:, None]).sum(axis=1)
    np.testing.assert_allclose(y[:, 1], sums, rtol=1e-5)


def test_chunked_softmax_down_columns(run, rng):
    source = """
        @kernel(grid=(cdiv(N, 8),))
        def columns(x: f32[M, N], y: f32[M, N]):
            j = program_id(0) * 8
            t = x[:, j : j + 8]
            e = exp(t - max(t, 0, keep_dims=True))
            y[:, j : j + 8] = e / sum(e, 0)
    """
    x = normal(rng, (70, 12), "f32") * 5
    x[:40, 3] = -np.inf
    e = np.exp(x.astype(np.float64) - x.max(axis=0))
    y = run(source, "--switch=chunk=256", x=x, y=poisoned(x.shape, "f32"))["y"]
    assert_rounded(y, e / e.sum(axis=0), slack=1e-5 * e / e.sum(axis=0))
