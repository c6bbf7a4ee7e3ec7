"""What Triton 3.9 adds to the language. Triton need not be that new, so NumPy is the reference."""

import numpy as np
import pytest
from command import refusal, run, write
from harness import HOST, assert_same

on_hosts = pytest.mark.parametrize("device", HOST, ids=str)


def launch(tmp_path, device, source, signature, *flags, grid="1", **arguments):
    words = ["--kernel=kernel", "--signature", signature, "--grid", grid, *flags]
    return run(write(tmp_path / "k.py", source), *words, device=device, **arguments)


def poison(count):
    return np.full(count, np.nan, np.float32)


@on_hosts
def test_shapes_and_keywords(tmp_path, device, rng):
    source = """
    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 32)
        t = tl.load(tl.squeeze(tl.unsqueeze(x + i, 0), -2))
        tl.store(y + tl.arange(0, 8), tl.topk(t, 8, 0, False))
        tl.store(y + 8 + i, tl.fdiv(t, 3.0, ieee_rounding=True))
        tl.store(y + 40 + i, tl.cumprod((t > 0).to(tl.int8) + 1, dtype=tl.int64))
        tl.store(y + 72 + i, tl.expect_zero(t.unsqueeze(1).ceil(), t[:, None] > 0).squeeze(1))
        tl.store(y + 104, tl.squeeze(tl.fdiv(t, 4.0, approx=True).max(0, keep_dims=True), 0))
    """
    x = rng.normal(size=32).astype(np.float32)
    got = launch(tmp_path, device, source, "*fp32, *fp32", x=x, y=poison(105))["y"]
    parts = np.sort(x)[:8], x / np.float32(3), np.cumprod((x > 0) + 1), np.ceil(x), [x.max() / 4]
    assert_same(got, np.concatenate(parts).astype(np.float32))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tl.squeeze(i, 0)", "squeeze needs an axis of length 1"),
        ("tl.fdiv(1.0, 2.0, True, True)", "ieee_rounding or approx, but not both"),
        ("tl.atomic_load(p, sem='release')", 'sem must be "acquire" or "relaxed"'),
        ("tl.atomic_store(p, 1, sem='acq_rel')", 'sem must be "release" or "relaxed"'),
        ("tl.atomic_poll(p, 1)", "atomic_poll needs integers"),
        ("tl.aggregate_replace(Pair(i, 1), third=2)", "Pair has no field 'third'"),
        ("Pair(i)", "Pair needs the argument 'second'"),
    ],
)
def test_misuse_is_named(tmp_path, line, message):
    source = f"""
    @triton.aggregate
    class Pair:
        first: tl.tensor
        second: tl.constexpr

    @triton.jit
    def kernel(p):
        i = tl.arange(0, 4)
        {line}
    """
    assert message in refusal(write(tmp_path / "k.py", source), "--signature=*fp32")


def test_expect_zero_is_checked_when_debugging(tmp_path):
    source = """
    @triton.jit
    def kernel(n):
        tl.expect_zero(tl.arange(0, 4) // 2, tl.arange(0, 4) < n)
    """
    flags = ["--signature=i32", "--grid=1", "-DTRITON_DEBUG=1"]
    path = write(tmp_path / "k.py", source)
    run(path, *flags, n=2)
    assert "expect_zero" in refusal(path, *flags, "--device=interpreter", "n=3", command="run")


@on_hosts
@pytest.mark.parametrize(
    "wait",
    [
        "tl.atomic_poll(flags + p, 7)",
        "(flags + tl.minimum(tl.arange(0, 4), p)).atomic_poll(7, scope='sys')",
        "while tl.atomic_load(flags + p) != 7: pass",
    ],
)
def test_each_program_waits_for_the_one_before(tmp_path, device, wait):
    source = f"""
    @triton.jit
    def kernel(rows, flags):
        p, i = tl.program_id(0), tl.arange(0, 256)
        {wait}
        tl.store(rows + (p + 1) * 256 + i, tl.load(rows + p * 256 + 255 - i) + 1)
        tl.atomic_store(flags + p + 1, 7)
    """
    rows = np.concatenate([np.arange(256, dtype=np.float32), poison(4 * 256)])
    flags = np.int16([7, 0, 0, 0, 0])
    got = launch(tmp_path, device, source, "*fp32, *i16", grid="4", rows=rows, flags=flags)
    assert_same(got["rows"][-256:], rows[:256] + 4)


@on_hosts
def test_a_poll_times_out_and_narrow_elements_are_stored(tmp_path, device):
    source = """
    @triton.jit
    def kernel(flags, seen):
        i = tl.arange(0, 8)
        tl.atomic_store(seen + i, tl.atomic_poll(flags + i, i % 2, timeout_ns=450), i < 7)
    """
    flags = np.int64([0, 0, 1, 1, 0, 1, 2, 0])
    got = launch(tmp_path, device, source, "*i64, *i1", flags=flags, seen=np.ones(8, bool))
    assert got["seen"].tolist() == [True, False, False, True, True, True, False, True]


@on_hosts
def test_aggregates(tmp_path, device, rng):
    source = """
    @triton.aggregate
    class Cursor:
        at: tl.tensor
        WIDTH: tl.constexpr = 16

        @triton.jit
        def read(self):
            return tl.load(self.at + tl.arange(0, self.WIDTH))

        @triton.jit
        def __add__(self, rows):
            return tl.aggregate_replace(self, at=self.at + rows * self.WIDTH)

    @triton.aggregate
    class Scaled(Cursor):
        scale: tl.tensor
        WIDTH: tl.constexpr = 32

        @triton.jit
        def __getitem__(self, row):
            return (self + row).read() * self.scale

    @tl.core._aggregate
    class Sum:
        total: tl.tensor
        HALF: tl.constexpr

        @triton.constexpr_function
        def __init__(self, total, width):
            self.total = total
            self.HALF = tl.constexpr(width // 2)

    @triton.jit
    def kernel(x, y, n):
        rows = Scaled(x, scale=tl.load(x))
        state = Sum(tl.zeros((32,), tl.float32), rows.WIDTH)
        for k in range(n):
            if k % 2 == 0:
                state = Sum(state.total + rows[1], 32)
            rows += 1
        tl.store(y + tl.arange(0, 2 * state.HALF), state.total)
        tl.store(y + 32 + tl.arange(0, 16), Cursor(rows.at).read())
    """
    x = rng.integers(1, 9, (6, 32)).astype(np.float32)
    got = launch(tmp_path, device, source, "*fp32, *fp32, i32", x=x.ravel(), y=poison(48), n=5)
    assert_same(got["y"], np.concatenate([x[1::2].sum(0) * x[0, 0], x[5, :16]]))


@on_hosts
def test_a_descriptor_rounds_to_tf32(tmp_path, device, rng):
    source = """
    @triton.jit
    def kernel(x, y):
        tl.store(y + tl.arange(0, 64), x.load([0]))
    """
    x = rng.normal(size=60).astype(np.float32)
    x[:5] = 1 + 2**-11, 1 + 3 * 2**-11, -np.inf, np.finfo(np.float32).max, np.nan
    signature = "tensordesc<fp32[64], nan, tf32>, *fp32"
    got = launch(tmp_path, device, source, signature, x=x, y=np.zeros(64, np.float32))["y"]
    fraction, exponent = np.frexp(x.astype(np.float64))
    with np.errstate(over="ignore"):
        rounded = np.ldexp(np.rint(fraction * 2**11), exponent - 11).astype(np.float32)
    np.testing.assert_array_equal(got, np.concatenate([rounded, poison(4)]))


@on_hosts
def test_a_dot_of_four_axes_takes_its_accumulators_type(tmp_path, device, rng):
    source = """
    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 1024).reshape(2, 2, 16, 16)
        t = tl.load(x + i)
        product = tl.dot(t, t + 1, t)
        tl.static_assert(product.dtype == tl.float16)
        tl.store(y + i, product)
    """
    x = rng.integers(-3, 4, (2, 2, 16, 16)).astype(np.float16)
    got = launch(tmp_path, device, source, "*fp16, *fp32", x=x.ravel(), y=poison(1024))["y"]
    assert_same(got, (x @ (x + 1) + x).astype(np.float32).ravel())
