"""Tiles that are never in memory, whose layouts follow from what they are made of."""

import numpy as np
import pytest
from harness import HOPPER, assert_same, poisoned


@pytest.mark.parametrize(("rows", "columns", "depth"), [(64, 64, 8), (5, 24, 33), (128, 2, 4)])
def test_a_min_plus_product(run, rng, rows, columns, depth):
    source = f"""
        BM, BN, BK = {rows}, {columns}, {depth}

        @kernel(grid=(cdiv(M, BM), cdiv(N, BN)))
        def product(a: f32[M, K], b: f32[K, N], c: f32[M, N]):
            m, n = program_id(0) * BM, program_id(1) * BN
            best = full((BM, BN), inf, f32)
            for k in range(0, K, BK):
                left, right = load(a[m : m + BM, k : k + BK], other=inf), b[k : k + BK, n : n + BN]
                best = minimum(best, min(left[:, :, None] + right[None, :, :], 1))
            c[m : m + BM, n : n + BN] = best
    """
    a, b = rng.random((67, 36), np.float32), rng.random((36, 28), np.float32)
    got = run(source, a=a, b=b, c=poisoned((67, 28), "f32"))
    assert_same(got["c"], (a[:, :, None] + b[None]).min(1))


def test_pairs_that_are_reduced_along_both_axes(run, rng):
    source = """
        @kernel(grid=(1,))
        def gaps(p: i32[60], q: i32[100], across: i32[60], down: i32[100]):
            gap = abs(p[:][:, None] - q[:][None, :])
            across[:], down[:] = sum(gap, 1), min(gap, 0)
    """
    p, q = (rng.integers(-9999, 9999, size, np.int32) for size in (60, 100))
    got = run(source, p=p, q=q, across=poisoned((60,), "i32"), down=poisoned((100,), "i32"))
    gap = abs(p[:, None] - q)
    assert_same(got["across"], gap.sum(1, np.int32))
    assert_same(got["down"], gap.min(0))


@pytest.mark.parametrize(("rows", "steps"), [(16, 8), (1, 10), (3, 2)])
def test_a_hadamard_transform(run, rng, rows, steps):
    source = f"""
        BM, LOG = {rows}, {steps}

        @kernel(grid=(cdiv(M, BM),))
        def transform(x: i32[M, 2**LOG], y: i32[M, 2**LOG]):
            m = program_id(0) * BM
            rows = x[m : m + BM, :]
            for step in static_range(LOG):
                low, high = split(rows.reshape(BM, -1, 2, 2**step).permute(0, 1, 3, 2))
                rows = join(low + high, low - high).permute(0, 1, 3, 2).reshape(BM, 2**LOG)
            y[m : m + BM, :] = rows
    """
    matrix = np.ones((1, 1), np.int32)
    for _ in range(steps):
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    x = rng.integers(-9999, 9999, (rows + 2, 2**steps), np.int32)
    assert_same(run(source, x=x, y=poisoned(x.shape, "i32"))["y"], x @ matrix)


@pytest.mark.parametrize("device", HOPPER, ids=str)
def test_a_few_rows_are_paired_and_scattered(run, rng):
    source = """
    @kernel(grid=(cdiv(M, 64),))
    def turn(a: f16[M, K], b: f16[64, K], rows: i32[M], c: f32[P, 64]):
        m, acc = program_id(0) * 64, zeros((64, 64), f32)
        for k in range(0, K, 64):
            acc += a[m : m + 64, k : k + 64] @ b[:, k : k + 64].T
        even, odd = split(acc.reshape(64, 32, 2))
        c[load(rows[m : m + 64], other=-1)] = join(odd, -even).reshape(64, 64)
    """
    a, b = (rng.integers(-3, 4, (m, 200)).astype(np.float16) for m in (67, 64))
    rows = rng.permutation(70)[:67].astype(np.int32)
    expected = poisoned((70, 64), "f32")
    pairs = (a.astype(float) @ b.T.astype(float)).reshape(67, 32, 2)
    expected[rows] = (pairs[..., ::-1] * [1, -1]).reshape(67, 64)
    c = run(source, a=a, b=b, rows=rows, c=poisoned((70, 64), "f32"))["c"]
    np.testing.assert_array_equal(c, expected)
