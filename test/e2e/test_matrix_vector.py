"""Matmuls with a vector stay in registers, in loops that load an iteration early."""

import numpy as np
import pytest
from harness import DTYPES, assert_same, poisoned

SOURCE = """
    @kernel(grid=(cdiv(N, 24),))
    def k(w: T[N, K], v: T[K, N], x: T[K], y: S[3, N], T: const = f32, S: const = f32):
        n = program_id(0) * 24
        left, right, both = full((24,), 5, S), zeros((24,), S), S(0)
        for k in range(0, K, 48):
            line = x[k : k + 48]
            left += w[n : n + 24, k : k + 48] @ line
            right = dot(line, v[k : k + 48, n : n + 24], right)
            both += line @ line
        y[0, n : n + 24], y[1, n : n + 24], y[2, n : n + 24] = left, right, both
"""
SUMS = {"bf16": "f32", "f64": "f64", "f8e4m3": "f32", "i8": "i32", "u8": "i32"}


@pytest.mark.parametrize(("element", "depth"), [*((name, 208) for name in SUMS), ("bf16", 48)])
def test_results(run, device, rng, element, depth):
    low, high = {"i8": (-128, 128), "u8": (0, 256)}.get(element, (-7, 8))
    w, v, x = (rng.integers(low, high, shape) for shape in ((80, depth), (depth, 80), depth))
    arrays = run(
        SOURCE,
        defines={"T": element, "S": SUMS[element]},
        **{name: a.astype(DTYPES[element]) for name, a in (("w", w), ("v", v), ("x", x))},
        y=poisoned((3, 80), SUMS[element]),
    )
    assert_same(arrays["y"], np.stack([w @ x + 5, x @ v, np.full(80, x @ x)]))
    assert ("aligned_long" in arrays.stdout) == (bool(device.target) and depth > 96)


def test_only_loads_that_move_run_early(tilec):
    source = """
        @kernel(grid=(1,))
        def k(x: f32[N], scale: f32[256], y: f32[256]):
            acc = zeros((256,))
            for i in range(0, N, 256):
                acc += x[i : i + 256] * scale[:]
            y[:] = acc
    """
    report = tilec("explain", tilec.file(source), "--variant=aligned_long").stdout
    assert report.count("an iteration early") == 1
    assert "an iteration early" in report.split("load x:")[1].split("load")[0]
