"""A second module for test_triton.py's kernels to draw on."""

import triton
import triton.language as tl

STEP = tl.constexpr(10)


@triton.jit
def _add(x, amount):
    return x + amount


@triton.jit
def step(x):
    return _add(x, STEP)


@triton.jit
def broken(x):
    return x + tl.arange(0, 4) + tl.arange(0, 8)
