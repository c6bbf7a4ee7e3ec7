"""Tiles that are never in memory, whose layouts follow from what they are made of."""

import numpy as np
import pytest
from harness import assert_same, poisoned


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
