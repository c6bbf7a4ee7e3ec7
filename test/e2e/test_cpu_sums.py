"""A CPU's sums: the zeros that they skip, and the reshapes that they compute in place."""

import numpy as np
import pytest
from harness import CPU, poisoned

SOURCE = """
@kernel(grid=(2,))
def sums(x: f32[2, K], w: f32[2, L], words: u32[2, W], y: f32[2, 12], first: i64, limit: i64):
    m = program_id(0)
    at = first + 3 * arange(256)
    codes = (words[m, :32][:, None] >> u32(4 * arange(8)) & 15).to(f32)
    y[m, 0] = sum(x[m, :256] * w[m, :256])
    y[m, 1] = sum(x[m, 1:257] + load(w[m, :256], other=1))
    y[m, 2] = sum(where(at < limit, w[m, 2:258] + 1, 0))
    y[m, 3] = sum(where(first.to(i32) + arange(256).to(i32) < 7, w[m, 3:259] + 1, 0))
    y[m, 4:] = sum(codes.reshape(8, 32) * x[m, 4:260].reshape(8, 32), 1)
"""


@pytest.mark.parametrize("device", [CPU], ids=str)
@pytest.mark.parametrize(
    "length, first, limit",
    [
        (77, 5, 100),
        (0, 200, 100),
        (300, -(2**63), 2**63 - 1),
        (33, 2**63 - 30, 0),
        (5, 2**31 - 9, 9),
    ],
)
def test_only_zeros_are_skipped(run, rng, length, first, limit):
    x, w = (rng.integers(-9, 9, (2, n)).astype(np.float32) for n in (length, 150))
    w[1, 140] = np.inf  # Times a zero past the edge of x, it gives NaN.
    words = rng.integers(0, 2**32, (2, 29), np.uint32)
    y = run(SOURCE, x=x, w=w, words=words, y=poisoned((2, 12), "f32"), first=first, limit=limit)[
        "y"
    ]

    def block(rows, start, other=0, size=256):
        return np.pad(rows, [(0, 0), (0, 300)], constant_values=other)[:, start : start + size]

    places = np.arange(256)
    narrow = (first & 0xFFFFFFFF) + places
    codes = (block(words, 0, size=32)[..., None] >> 4 * np.arange(8) & 15).reshape(2, 8, 32)
    with np.errstate(invalid="ignore"):
        terms = [
            block(x, 0) * block(w, 0),
            block(x, 1) + block(w, 0, other=1),
            np.where(first + 3 * places < limit, block(w, 2) + 1, 0),
            np.where(narrow.astype(np.int32) < 7, block(w, 3) + 1, 0),
        ]
    groups = (codes * block(x, 4).reshape(2, 8, 32)).sum(2)
    np.testing.assert_array_equal(y, np.column_stack([*(t.sum(1) for t in terms), groups]))


@pytest.mark.parametrize("device", [CPU], ids=str)
def test_a_stores_edge_passes_through_reshapes(run, rng):
    source = """
    @kernel(grid=(1,))
    def centre(x: f32[16, 48], y: f32[M, N]):
        groups = x[:, :].reshape(16, 4, 12)
        y[:16, :48] = (groups - max(groups, 2)[:, :, None]).reshape(16, 48)
    """
    x = rng.standard_normal((16, 48), np.float32)
    groups = x.reshape(16, 4, 12)
    expected = (groups - groups.max(2, keepdims=True)).reshape(16, 48)
    for m, n in (3, 13), (16, 48), (9, 24):
        y = run(source, x=x, y=poisoned((m, n), "f32"))["y"]
        np.testing.assert_array_equal(y, expected[:m, :n])
