"""The fused and batched GEMM examples against NumPy in float64, on every device."""

import numpy as np
import pytest
from harness import DTYPES, EXAMPLES, assert_rounded, poisoned

pytestmark = pytest.mark.parametrize(("m", "n", "k"), [(136, 264, 200), (67, 131, 77)])


def normal(rng, *shape, scale=1.0):
    """The same numbers in bf16 and in float64."""
    narrow = (scale * rng.standard_normal(shape, np.float32)).astype(DTYPES["bf16"])
    return narrow, narrow.astype(np.float64)


def test_gemm_bias_gelu(run, rng, m, n, k):
    x, w, bias = normal(rng, m, k), normal(rng, n, k, scale=k**-0.5), normal(rng, n)
    y = poisoned((m, n), "bf16")
    y = run(EXAMPLES / "gemm_bias_gelu.tile", x=x[0], w=w[0], bias=bias[0], y=y)["y"]
    z = x[1] @ w[1].T + bias[1]
    exact = z / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3)))
    assert_rounded(y, exact, slack=2e-5)


def test_swiglu(run, rng, m, n, k):
    x, w1, w2 = normal(rng, m, k), *(normal(rng, n, k, scale=k**-0.5) for _ in range(2))
    y = run(EXAMPLES / "swiglu.tile", x=x[0], w1=w1[0], w2=w2[0], y=poisoned((m, n), "bf16"))["y"]
    gate, up = x[1] @ w1[1].T, x[1] @ w2[1].T
    assert_rounded(y, gate / (1 + np.exp(-gate)) * up, slack=1e-4)


def test_batched_gemm(run, rng, m, n, k):
    a, b = normal(rng, 3, m, k), normal(rng, 3, k, n)
    c = run(EXAMPLES / "batched_gemm.tile", a=a[0], b=b[0], c=poisoned((3, m, n), "bf16"))["c"]
    assert_rounded(c, a[1] @ b[1], slack=2e-6 * k)
