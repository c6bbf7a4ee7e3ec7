"""Loops of mma.sync whose copies run among the MMAs, and whose last slab waits an iteration."""

import numpy as np
import pytest
from harness import Device, assert_same, poisoned

pytestmark = pytest.mark.parametrize(
    "device", [Device(kind, "sm_80") for kind in ("sim", "gpu")], ids=str
)

# The inner loop starts again for each batch, with 0, 1 or more iterations, from a negative place.
BATCHES = """
@kernel(grid=(cdiv(M, 128), cdiv(N, 128)))
def f(a: T[B, M, K], b: T[B, K, N], g: T[B, N, K], c: OUT[B, M, N], T: const, OUT: const,
      step: const, BOTH: const):
    m, n = program_id(0) * 128 - 8, program_id(1) * 128
    for i in range(B):
        first, second = zeros((128, 128), OUT), zeros((128, 128), OUT)
        for k in range(-16, min(i * i * step - 16, K), step):
            rows = a[i, m : m + 128, k : k + step]
            first = dot(rows, b[i, k : k + step, n : n + 128], first)
            if BOTH:
                second = dot(rows, g[i, n : n + 128, k : k + step].T, second)
        c[i, m : m + 128, n : n + 128] = first - second
"""


@pytest.mark.parametrize(
    "kind, out, both, stages",
    [("f16", "f32", False, 2), ("f16", "f32", True, 4), ("i8", "i32", False, 3)],
)
def test_loops_of_any_length_within_a_loop(tilec, run, device, rng, kind, out, both, stages):
    dtype, step = {"f16": (np.float16, 32), "i8": (np.int8, 64)}[kind]
    shapes = (4, 100, 208), (4, 208, 144), (4, 144, 208)
    a, b, g = (rng.integers(-3, 4, shape).astype(dtype) for shape in shapes)
    flags = [f"-DT={kind}", f"-DOUT={out}", f"-Dstep={step}", f"-DBOTH={both}"]
    flags += [f"--switch=stages={stages}", "--switch=repack=0"]
    flags += ["--switch=warps=8"] * (stages == 2)  # Four warps overlap only with a third stage.
    c = run(BATCHES, *flags, a=a, b=b, g=g, c=poisoned((4, 100, 144), out))["c"]
    for i in range(4):
        depth = max(i * i * step - 16, 0)
        right = b[i].astype(float) - both * g[i].T.astype(float)
        assert_same(c[i], a[i, :, :depth].astype(float) @ right[:depth] + 0.0)
    if device.kind == "sim":
        report = tilec(
            "explain", tilec.file(BATCHES), *flags, "--target=sm_80", "--variant=aligned"
        )
        assert ("overlapping what follows" in report.stdout) != both  # Two need too many registers.
