"""A @graph function is called as a kernel is."""

import numpy as np
import pytest

import tilec

SOURCE = """
@kernel(grid=(M,))
def scale(x: T[M, N], y: T[M, N], a: f32, T: const):
    y[program_id(0), :] = x[program_id(0), :] * a

@graph
def twice(x: f32[M, 37], y: f32[M, 37], a: f32 = 3):
    t = empty_like(x[1:])
    scale(x[1:], t, a)
    scale(t, y[: M - 1], 2)
"""


@pytest.mark.parametrize("host", ["cpu", "interpreter", "sim"])
def test_a_graph(tmp_path, rng, host):
    (tmp_path / "twice.tile").write_text(SOURCE)
    twice = tilec.load(tmp_path / "twice.tile", device=host).twice
    x, y = rng.integers(-9, 9, (2, 4, 37)).astype(np.float32)
    expected = np.vstack([6 * x[1:], y[3:]])
    twice(x, y)
    np.testing.assert_array_equal(y, expected)
    with pytest.raises(ValueError, match=r"line \d+: the slice 1 : M is outside"):
        twice(x[:0], y[:0])


LAYERS = """
@kernel(grid=(cdiv(N, 64),))
def affine(x: f32[N], y: f32[N], factor: f32):
    i = program_id(0) * 64
    y[i : i + 64] = factor * y[i : i + 64] + x[i : i + 64]

@graph
def layers(x: f32[L, N], factors: f32[L], y: f32[N]):
    for layer in range(L):
        affine(x[layer], y, factors[layer])
"""


@pytest.mark.parametrize("host", ["cpu", "interpreter", "sim"])
def test_repeated_calls_of_a_loop_see_new_contents(rng, host):
    layers = tilec.load_source(LAYERS, device=host).layers
    x, factors = np.empty((5, 70), np.float32), np.empty(5, np.float32)
    y, expected = np.ones(70, np.float32), np.ones(70)
    for _ in range(7):
        x[:], factors[:] = rng.integers(-9, 9, x.shape), rng.choice([-1, 1], 5)
        layers(x, factors, y)
        for row, factor in zip(x, factors, strict=True):
            expected = factor * expected + row
        np.testing.assert_array_equal(y, expected)


CHAIN = """
@kernel(grid=(M, cdiv(N, 256)))
def increment(x: f32[M, N], y: f32[M, N]):
    i, j = program_id(0), program_id(1) * 256
    y[i, j : j + 256] = x[i, j : j + 256] + 1

@graph
def chain(x: f32[M, N], y: f32[M, N]):
    t = empty_like(x)
    increment(x, t)
    increment(t, y)
"""


@pytest.mark.parametrize("host", ["cpu", "interpreter", "sim"])
@pytest.mark.parametrize(("row", "column"), [(0, 0), (1, 0), (0, 1), (2, 300), (8, 0)])
def test_fusion_keeps_the_result_of_views_that_overlap(rng, host, row, column):
    """Each call is legal, since the temporary parts x from y. Fusion removes it."""
    memory = rng.integers(-99, 99, (16, 900)).astype(np.float32)
    place = np.s_[row : row + 8, column : column + 600]
    expected = memory.copy()
    expected[place] = memory[:8, :600] + 2
    tilec.load_source(CHAIN, device=host).chain(memory[:8, :600], memory[place])
    np.testing.assert_array_equal(memory, expected)
