"""Totals that a loop gathers from reductions, which --tile-sink-reductions finishes after it."""

import numpy as np
import pytest
from harness import DTYPES, assert_same, poisoned

SOURCE = """
    @kernel(grid=(1,))
    def k(x: T[S, 24, 80], start: T[80], rows: T[3, 24], columns: T[80], all: T[2],
          T: const = f32):
        total, best, doubling = zeros((24,), T), start[0:24], zeros((24,), T)
        least, everything, seen = start[:], T(7), T(0)
        for outer in range(0, S, 2):
            for i in range(outer, min(outer + 2, S)):
                t = x[i]
                total = sum(t, 1) + total
                best = maximum(best, max(t, 1))
                least = minimum(least, min(t, 0))
                everything += sum(t * 3)
                doubling = doubling * 2 + sum(t + 1, 1)
                seen += sum(t - 1) + seen
        rows[0], rows[1], rows[2], columns[:] = total, best, doubling, least
        all[0], all[1] = everything, seen
"""


@pytest.mark.parametrize("steps", [0, 1, 5])
@pytest.mark.parametrize("element", ["f32", "i32"])
def test_results(run, rng, element, steps):
    x = rng.integers(-99, 100, (steps, 24, 80)).astype(DTYPES[element])
    start = rng.integers(-150, 150, 80).astype(DTYPES[element])
    arrays = run(
        SOURCE,
        defines={"T": element},
        x=x,
        start=start,
        rows=poisoned((3, 24), element),
        columns=poisoned(80, element),
        all=poisoned(2, element),
    )
    doubling, seen = np.zeros(24), 0
    for t in x:
        doubling, seen = doubling * 2 + (t + 1).sum(1), 2 * seen + (t - 1).sum()
    best = np.maximum(start[:24], x.max((0, 2), initial=-999))
    assert_same(arrays["rows"], np.stack([x.sum((0, 2)), best, doubling]))
    assert_same(arrays["columns"], np.minimum(start, x.min((0, 1), initial=999)))
    assert_same(arrays["all"], [7 + 3 * x.sum(), seen])


def test_only_totals_that_the_loop_does_not_read_sink(tilec):
    report = tilec("explain", tilec.file(SOURCE), "--variant=aligned").stdout
    sunk = [part.split()[0] for part in report.split(" | ")[1:] if "their totals once" in part]
    assert sunk == ["total", "best", "least", "everything"]
