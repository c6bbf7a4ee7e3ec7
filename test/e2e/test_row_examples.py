"""The examples that memory bounds, against NumPy in float64 or bit for bit."""

import numpy as np
import pytest
from harness import DTYPES, EXAMPLES, assert_rounded, assert_same, poisoned

EPS = 1e-5
pytestmark = pytest.mark.parametrize(("type_name", "n"), [("bf16", 4160), ("f32", 9001)])


@pytest.fixture
def example(run, type_name):
    def example(name, *flags, **values):
        return run(EXAMPLES / f"{name}.tile", *flags, defines={"T": type_name}, **values)

    return example


@pytest.fixture
def normal(rng, type_name):
    return lambda *shape: rng.standard_normal(shape, np.float32).astype(DTYPES[type_name])


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def normalized(x):
    return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + EPS)


def test_add_rmsnorm_updates_the_residual(example, normal, type_name, n):
    x, residual, w = normal(3, n), normal(3, n), normal(n)
    y = poisoned((3, n), type_name)
    result = example("add_rmsnorm", x=x, residual=residual, w=w, h="@residual", y=y)
    x, residual, w = wide(x, residual, w)
    assert_rounded(result["residual"], x + residual, slack=1e-6)
    assert_rounded(result["y"], normalized(x + residual) * w, slack=1e-5)


def test_layernorm(example, normal, type_name, n):
    x, w, bias = normal(3, n) + DTYPES[type_name](30), normal(n), normal(n)
    y = example("layernorm", x=x, w=w, bias=bias, y=poisoned((3, n), type_name))["y"]
    x, w, bias = wide(x, w, bias)
    assert_rounded(y, normalized(x - x.mean(axis=1, keepdims=True)) * w + bias, slack=5e-5)


def test_rmsnorm_backward_matches_finite_differences(run, example, normal, rng, type_name, n):
    x, w, dy = normal(5, n), normal(n), normal(5, n)
    outputs = {"dx": poisoned((5, n), type_name), "dw": poisoned((2, n), "f32")}
    result = example("rmsnorm_backward", x=x, w=w, dy=dy, **outputs)
    dw = run(EXAMPLES / "column_sum.tile", x=result["dw"], y=poisoned(n, "f32"))["y"]
    x, w, dy = wide(x, w, dy)
    assert_rounded(dw, (dy * normalized(x)).sum(axis=0), slack=1e-5)
    assert np.isfinite(result["dx"].astype(np.float32)).all()
    for column in [0, n - 1, *rng.integers(0, n, 20)]:
        step = 1e-4 * (np.arange(n) == column)
        slope = ((normalized(x + step) - normalized(x - step)) * w * dy).sum(axis=1) / 2e-4
        assert_rounded(result["dx"][:, column], slope, slack=1e-5)


def test_cross_entropy(example, normal, type_name, n):
    logits, targets = normal(4, n), np.array([0, n - 1, -100, 77], np.int32)
    loss = example("cross_entropy", logits=logits, targets=targets, loss=poisoned(4, "f32"))["loss"]
    (logits,) = wide(logits)
    exact = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(4), targets]
    assert_rounded(loss, np.where(targets < 0, 0, exact), slack=1e-5)


def test_transpose(example, normal, type_name, n):
    x = normal(72, n // 20)
    assert_same(example("transpose", x=x, y=poisoned(x.T.shape, type_name))["y"], x.T)


# The OCP Microscaling Formats specification: its table of E2M1, and its conversion.
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def quantize(x):
    blocks = x.astype(np.float64).reshape(len(x), -1, 32)
    is_finite = np.isfinite(blocks).all(axis=2, keepdims=True)
    blocks = np.where(is_finite, blocks, 0)
    largest = np.maximum(np.abs(blocks).max(axis=2, keepdims=True), 2.0**-200)
    exponent = np.maximum(np.floor(np.log2(largest)) - 2, -127)
    distances = np.abs(np.abs(blocks / 2**exponent)[..., None] - E2M1)
    # argmin takes the first of equals, so a tie goes to an even code.
    order = np.array([0, 2, 4, 6, 1, 3, 5, 7])
    codes = (order[distances[..., order].argmin(axis=3)] + 8 * np.signbit(blocks)).reshape(x.shape)
    scales = np.where(is_finite, exponent + 127, 255)[..., 0]
    return (codes[:, ::2] + 16 * codes[:, 1::2]).astype(np.uint8), scales.astype(np.uint8)


def dequantize(codes, scales, type_name):
    values = np.concatenate([E2M1, -E2M1])[np.stack([codes % 16, codes // 16], axis=2)]
    factors = np.where(scales == 255, np.nan, 2 ** (scales - 127.0))
    with np.errstate(over="ignore"):
        blocks = values.reshape(len(codes), -1, 32) * factors[..., None]
        return blocks.reshape(len(codes), -1).astype(DTYPES[type_name])


@pytest.fixture
def blocks(rng, type_name, n):
    """Every tie, at every scale, with subnormals, zeros, infinities and NaN."""
    count = 512 if type_name == "f32" else n // 32
    ties = rng.integers(-31, 32, (count, 32)) / 4
    values = np.stack([ties, ties * (1 + 2.0**-23), rng.uniform(-8, 8, (count, 32))])
    values *= 2.0 ** rng.integers(-140, 125, (3, count, 1))
    values[0, 0], values[0, 1, 5], values[0, 2, 6], values[0, 3, 7] = -0.0, np.inf, np.nan, 3e38
    return values.reshape(3, -1).astype(DTYPES[type_name])


def test_mxfp4_quantize(example, blocks):
    codes, scales = quantize(blocks)
    outputs = {"codes": poisoned(codes.shape, "u8"), "scales": poisoned(scales.shape, "u8")}
    result = example("mxfp4", "--kernel=mxfp4_quantize", x=blocks, **outputs)
    assert_same(result["scales"], scales)
    assert_same(result["codes"], codes)


def test_mxfp4_dequantize_every_code_at_every_scale(example, rng, type_name, n):
    codes = np.tile(np.arange(16, dtype=np.uint8) * 17, (2, 256))
    codes[1] = rng.integers(0, 256, 4096)
    scales = np.tile(np.arange(256, dtype=np.uint8), (2, 1))
    y = np.full((2, 8192), 7, DTYPES[type_name])
    y = example("mxfp4", "--kernel=mxfp4_dequantize", codes=codes, scales=scales, y=y)["y"]
    assert_same(y, dequantize(codes, scales, type_name))


def test_mxfp4_fake_quantize(example, blocks, type_name):
    y = example("mxfp4", "--kernel=mxfp4_fake_quantize", x=blocks, y=np.full_like(blocks, 7))["y"]
    assert_same(y, dequantize(*quantize(blocks), type_name))
