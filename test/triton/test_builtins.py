"""Scans, sorts, atomics and random numbers have Triton's types and values."""

import numpy as np
import pytest
import triton
import triton.language as tl
from harness import CPU, HOST
from oracle import check, launch, normal, poison

import tilec

pytestmark = pytest.mark.parametrize("device", [*HOST, CPU], ids=str)


@triton.jit
def draws(words, floats, normals, seed, start):
    i = tl.arange(0, 64)
    results = tl.randint4x(seed, i - 5) + (tl.randint(seed, start + i), tl.randint(7, i, 3))
    for row in tl.static_range(6):
        tl.store(words + row * 64 + i, results[row])
    uniform, spread = tl.rand4x(seed, start + i), tl.randn4x(seed, i)
    for row in tl.static_range(4):
        tl.store(floats + row * 64 + i, uniform[row])
        if normals is not None:
            tl.store(normals + row * 64 + i, spread[row])


@pytest.mark.parametrize("seed", [-3, 2**40 + 17])
def test_random_numbers(device, seed):
    outputs = poison(6, 64, dtype=np.int64), poison(4, 64)
    check(device, draws, (1,), *outputs, None, seed, 2**33)
    check(device, draws, (1,), *outputs, poison(4, 64), seed, 2, tolerance=1e-5)


@triton.jit
def orders(x, out, widths):
    rows, columns = tl.arange(0, 8)[:, None], tl.arange(0, 16)[None, :]
    t = tl.load(x + rows * 16 + columns)
    best, place = tl.min(t, 1, return_indices=True, keep_dims=True)
    results = (t.cumsum(0), tl.cumsum(t > 3, 1, True), tl.cumprod(t % 2 + 1, 1), best, place)
    results += (t.argmax(0, keep_dims=True), tl.sort(t, descending=True), tl.flip(t, 0))
    results += (tl.interleave(tl.topk(t, 8), tl.topk(t // 2, 8)),)
    for row in tl.static_range(len(results)):
        tl.store(out + row * 128 + rows * 16 + columns, results[row])
        tl.store(widths + row, results[row].dtype.primitive_bitwidth)


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_scans_and_sorts(device, rng, dtype):
    x = rng.integers(0, 100, 128).astype(dtype)
    check(device, orders, (1,), x, poison(9, 128, dtype=np.int64), poison(9, dtype=np.int32))


@triton.jit
def updates(x, totals, extremes, n):
    i = tl.program_id(0) * 32 + tl.arange(0, 32)
    value = tl.load(x + i, mask=i < n, other=0, eviction_policy="evict_last")
    tl.atomic_add(totals + i % 3, value.to(tl.int32), mask=i < n)
    (extremes + i % 5).atomic_max(-tl.abs(value), i < n, sem="relaxed")
    tl.atomic_min(extremes + 5, tl.min(value))
    rows = tl.make_tensor_descriptor(totals + 4, [2, 8], [8, 1], [4, 8])
    rows.atomic_add([0, 0], value.to(tl.int32).reshape(4, 8))


def test_atomics(device, rng):
    x, totals = normal(rng, 75) * 9, np.ones(20, np.int32)
    _, totals, extremes, _ = launch(device, updates, (3,), x, totals, -poison(6), 75)
    whole = np.append(x, np.zeros(21)).astype(np.int32)
    np.testing.assert_array_equal(totals[:3], 1 + whole.reshape(-1, 3).sum(0))
    np.testing.assert_array_equal(totals[4:], 1 + whole.reshape(3, 32).sum(0)[:16])
    np.testing.assert_array_equal(extremes, [*(-abs(x)).reshape(-1, 5).max(0), -85])


@triton.jit
def asserts(x):
    tl.device_assert(tl.load(x) > 0, "not positive")


def test_asserts_run_only_when_debugging(device):
    launch(device, asserts, (1,), -poison(1))
    with pytest.raises(tilec.Error, match="not positive"):
        launch(device, checked, (1,), -poison(1))


@triton.jit(debug=True)
def checked(x):
    asserts(x)
