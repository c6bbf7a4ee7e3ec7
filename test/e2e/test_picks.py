"""Picking a position that is known only at run time, wherever the threads hold its axis."""

import numpy as np
import pytest
from harness import DTYPES, assert_same, poisoned

SOURCE = """
    @kernel(grid=(1,), warps={warps})
    def picks(x: T[{rows}, {columns}], down: T[{rows} + 2, {columns}],
              across: T[{columns} + 2, {rows}], T: const):
        t = x[:, :]
        for k in range(-1, {rows} + 1):
            down[k + 1, :] = {row}
        for k in range(-1, {columns} + 1):
            across[k + 1, :] = {column}
"""
SPELLINGS = {
    "index": {"row": "t[k, :]", "column": "t[:, k]"},
    "sum": {
        "row": "sum(where((arange(len(t)) == k)[:, None], t, 0), 0)",
        "column": "sum(where(k == arange(t.shape[1])[None, :], t, 0), 1)",
    },
}


@pytest.mark.parametrize(
    ("spelling", "type_name", "rows", "columns", "warps"),
    [
        ("index", "f64", 32, 32, 4),
        ("index", "f16", 16, 64, 1),
        ("index", "u8", 8, 256, 8),
        ("index", "f32", 12, 20, 2),
        ("sum", "f32", 16, 16, 2),
        ("sum", "i32", 64, 8, 4),
    ],
)
def test_every_position(run, rng, spelling, type_name, rows, columns, warps):
    x = rng.integers(0, 200, (rows, columns)).astype(DTYPES[type_name])
    if type_name.startswith("f"):
        x[rng.random(x.shape) < 0.1] = -0.0
        x[1, 2], x[3, 0] = np.nan, -np.inf
    source = SOURCE.format(rows=rows, columns=columns, warps=warps, **SPELLINGS[spelling])
    got = run(
        source,
        defines={"T": type_name},
        x=x,
        down=poisoned((rows + 2, columns), type_name),
        across=poisoned((columns + 2, rows), type_name),
    )
    picked = x + 0 if spelling == "sum" else x
    assert_same(got["down"], np.pad(picked, ((1, 1), (0, 0))))
    assert_same(got["across"], np.pad(picked.T, ((1, 1), (0, 0))))


def test_other_conditions_are_still_summed(run, rng):
    source = """
        @kernel(grid=(1,))
        def sums(x: i32[16, 16], y: i32[4, 16], k: i64):
            t, i = x[:, :], arange(16)
            y[0, :] = sum(where(i[None, :] == k, t, 0), 0)
            y[1, :] = sum(where(i[:, None] == k, t, 1), 0)
            y[2, :] = sum(where(i[:, None] != k, t, 0), 0)
            y[3, :] = sum(where((arange(256) == k).reshape(16, 16), t, 0), 0)
    """
    x, i = rng.integers(1, 99, (16, 16), np.int32), np.arange(16)
    expected = [x.sum(0) * (i == 5), x[5] + 15, x.sum(0) - x[5], x[0] * (i == 5)]
    assert_same(run(source, x=x, y=poisoned((4, 16), "i32"), k=5)["y"], np.int32(expected))
