"""Triton kernels whose configurations were sized for a larger card."""

import numpy as np
import pytest
import triton
import triton.language as tl

import tilec


def product(a, b, c, BK: tl.constexpr):
    side, k = tl.arange(0, 32), tl.arange(0, BK)
    left = tl.load(a + side[:, None] * 32 + k[None, :], k[None, :] < 32, 0.0)
    right = tl.load(b + k[:, None] * 32 + side[None, :], k[:, None] < 32, 0.0)
    tl.store(c + side[:, None] * 32 + side[None, :], tl.dot(left, right))


# For sm_86 the first does not compile. For sm_80 it does, and the launch has no room for it.
@pytest.mark.parametrize("target", ["sm_86", "sm_80"])
def test_autotuning_skips_what_the_card_cannot_hold(gpu, monkeypatch, rng, target):
    monkeypatch.setenv("TILEC_TARGET", "sm_86")
    configs = [triton.Config({"BK": depth}, num_warps=8) for depth in (1024, 32)]
    kernel = tilec.from_triton(triton.autotune(configs, [])(triton.jit(product)), target=target)
    a, b = rng.integers(-3, 4, (2, 32, 32)).astype(np.float16)
    c = gpu.torch(np.full((32, 32), np.nan, np.float32))
    kernel[1,](gpu.torch(a), gpu.torch(b), c)
    assert kernel.best_config is configs[1]
    np.testing.assert_array_equal(c.numpy(), a.astype(float) @ b)
    tilec.release_scratch()
