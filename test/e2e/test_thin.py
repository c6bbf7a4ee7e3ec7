"""Calls of few rows, for which a matmul's tiles are cut down to 16 or 32 rows."""

import numpy as np
import pytest
from harness import Device, assert_same, poisoned
from test_raised import integers, run_gemm

pytestmark = pytest.mark.parametrize(
    "device", [Device("sim", "sm_86"), Device("gpu", "sm_86"), Device("gpu", "sm_120")], ids=str
)

# Its rows and columns have one length, so they share their splats and aranges.
LINEAR = """
@kernel(grid=(cdiv(M + 8, 64), cdiv(N, 64)))
def f(a: f16[M, K], w: W[N, K], scale: f32[M], c: f32[M, N], sums: f32[N], W: const, FORM: const):
    m, n = program_id(0) * 64 - 8 * (FORM == "shifted"), program_id(1) * 64
    acc = zeros((64, 64), f32)
    for k in range(0, K, 64):
        acc += a[m : m + 64, k : k + 64] @ w[n : n + 64, k : k + 64].to(f16).T
    places = (m + arange(64))[:, None] - (n + arange(64))[None, :]
    acc = acc * scale[m : m + 64][:, None] + places
    c[m : m + 64, n : n + 64] = acc
    if FORM == "summed":
        sums[n : n + 64] = sum(acc, 0)
"""


@pytest.mark.parametrize(
    "rows, weights, form, height",
    [
        (16, "i8", "plain", 16),  # Its operands are swapped, so the rows are the dot's columns.
        (33, "f16", "plain", None),
        (8, "f16", "shifted", 16),
        (9, "f16", "shifted", 32),
        (5, "f16", "summed", None),
    ],
)
def test_only_rows_that_nothing_sees_are_cut(run, rows, weights, form, height):
    a, w, scale = integers(rows, 400), integers(72, 400), integers(rows).astype(np.float32)
    flags = [f"-DW={weights}", f"-DFORM='{form}'", "--switch=general=0"]
    views = {"c": poisoned((rows, 72), "f32"), "sums": poisoned((72,), "f32")}
    arrays = run(
        LINEAR, *flags, a=a, w=w if weights == "f16" else w.astype(np.int8), scale=scale, **views
    )
    expected = np.subtract.outer(np.arange(64.0), np.arange(72))
    expected[:rows] += a.astype(float) @ w.astype(float).T * scale[:, None]
    assert_same(arrays["c"], expected[:rows])
    assert f"thin{height}" in arrays.variant if height else "thin" not in arrays.variant
    if form == "summed":
        assert_same(arrays["sums"], expected.sum(0))


def test_raw_pointers_with_a_split_depth(tilec, device):
    flags = ["--switch=tail=1", "--switch=general=0"]
    variant = run_gemm(tilec, device, (3, 72, 520), (520, 1, 1, 528, 72, 1), *flags)
    assert variant == "raised_bT_aligned_thin16_tail"
