"""The paths of the CPU back end that small kernels do not reach. Results are exact integers."""

import math

import numpy as np
import pytest
from harness import CPU, DTYPES, EXAMPLES, assert_same, poisoned

pytestmark = pytest.mark.parametrize("device", [CPU], ids=str)


def small(rng, shape, type_name="f32"):
    return rng.integers(-3, 4, shape).astype(DTYPES[type_name])


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def assert_equal(got, expected):
    np.testing.assert_array_equal(got.astype(np.float64), expected)


# Strips of each height, kept panels, more trips than slots, slices, and operands read in place.
@pytest.mark.parametrize(
    ("m", "n", "k", "variant"),
    [
        (263, 300, 530, "general"),
        (130, 256, 4700, "general"),
        (23, 528, 300, "general"),
        (64, 64, 64, "general"),
        (3, 4500, 70, "wide"),
        (1, 600, 0, "wide"),
    ],
)
def test_matmuls(tilec, device, rng, m, n, k, variant):
    a, b, c = small(rng, (m, k)), small(rng, (k, n)), poisoned((m, n), "f32")
    got = tilec.run(device, EXAMPLES / "gemm.tile", "-DT=f32", "--threads=2", a=a, b=b, c=c)
    assert got.variant == variant
    assert_equal(got["c"], product(a, b))


@pytest.mark.parametrize(
    ("type_name", "out", "m", "variant"),
    [("bf16", "f32", 3, "deep"), ("f16", "f32", 141, "general"), ("i8", "i32", 9, "general")],
)
def test_matmuls_with_a_transposed_operand(tilec, device, rng, type_name, out, m, variant):
    a, b = small(rng, (m, 4203), type_name), small(rng, (270, 4203), type_name)
    source, defines = EXAMPLES / "gemm_nt.tile", {"T": type_name, "OUT": out}
    got = tilec.run(device, source, defines=defines, a=a, b=b, c=poisoned((m, 270), out))
    assert got.variant == variant
    assert_equal(got["c"], product(a, b.T))


@pytest.mark.parametrize(("type_name", "value"), [("i8", -127), ("u8", 255)])
@pytest.mark.parametrize("step", [64, 2048])
def test_sums_of_bytes_outgrow_floats(tilec, device, type_name, value, step):
    source = f"""
        @kernel(grid=(1,))
        def squares(a: {type_name}[8, K], c: i32[8, 8]):
            acc = zeros((8, 8), i32)
            for k in range(0, K, {step}):
                acc += a[:, k : k + {step}] @ a[:, k : k + {step}].T
            c[:, :] = acc
    """
    a = np.full((8, 2001), value, DTYPES[type_name])
    assert_equal(tilec.run(device, source, a=a, c=poisoned((8, 8), "i32"))["c"], product(a, a.T))


def test_a_small_operand_with_no_contiguous_axis(tilec, device, rng):
    source = """
        @kernel(grid=(1,))
        def plane(a: f32[8, 16], b: f32[16, 16, 2], c: f32[8, 16]):
            c[:, :] = a[:, :] @ b[:, :, 1]
    """
    a, b = small(rng, (8, 16)), small(rng, (16, 16, 2))
    got = tilec.run(device, source, a=a, b=b, c=poisoned((8, 16), "f32"))["c"]
    assert_equal(got, product(a, b[:, :, 1]))


def test_a_deepened_loop_ends_where_it_did(tilec, device, rng):
    source = """
        @kernel(grid=(1,))
        def part(a: f32[8, K], b: f32[K, 16], c: f32[8, 16], first: i64, end: i64):
            acc = zeros((8, 16))
            for k in range(first, end, 32):
                acc += a[:, k : k + 32] @ b[k : k + 32, :]
            c[:, :] = acc
    """
    a, b = small(rng, (8, 700)), small(rng, (700, 16))
    a[:, 315:] = b[315:] = np.nan
    got = tilec.run(device, source, a=a, b=b, c=poisoned((8, 16), "f32"), first=-5, end=300)
    assert_equal(got["c"], product(a[:, :315], b[:315]))


def test_kept_panels_follow_the_data_that_places_them(tilec, device, rng):
    source = """
        @kernel(grid=(M // 8,))
        def experts(a: f32[M, 32], w: f32[E, 32, 24], which: i32[M // 8], scales: f32[M // 8],
                    c: f32[M, 24]):
            i = program_id(0)
            c[i * 8 : i * 8 + 8, :] = a[i * 8 : i * 8 + 8, :] @ (w[which[i], :, :] * scales[i])
    """
    which, scales = np.array([0, 0, 1, 1, 1, 0], np.int32), np.array([1, 1, 1, 1, 2, 2], np.float32)
    a, w, c = small(rng, (48, 32)), small(rng, (2, 32, 24)), poisoned((48, 24), "f32")
    got = tilec.run(device, source, "--threads=1", a=a, w=w, which=which, scales=scales, c=c)
    expected = product(a.reshape(6, 8, 32), w[which] * scales[:, None, None])
    assert_equal(got["c"], expected.reshape(48, 24))


@pytest.mark.parametrize("written", ["x", "y"])
def test_a_loop_that_writes_its_operand_packs_it_again(tilec, device, rng, written):
    source = f"""
        @kernel(grid=(P,))
        def powers(a: f32[8, 8], x: f32[P, 8, 8], y: f32[P, 8, 8]):
            for _ in range(4):
                {written}[program_id(0), :, :] = a[:, :] @ -x[program_id(0), :, :]
    """
    a, x = small(rng, (8, 8)), small(rng, (1, 8, 8))
    got = tilec.run(device, source, a=a, x=x, y="@x")["x"]
    assert_equal(got, product(np.linalg.matrix_power(a, 4), x))


def test_carried_tiles_change_all_at_once(tilec, device, rng):
    source = """
        @kernel(grid=(1,))
        def turns(x: i32[3, 16, 16], trips: i64):
            a, b, c = x[0], x[1], x[2]
            for _ in range(trips):
                a, b, c = b + a, a, c.T + c[3, :][None, :]
            x[0], x[1], x[2] = a, b, c
    """
    x = small(rng, (3, 16, 16), "i32")
    a, b, c = x
    for _ in range(5):
        a, b, c = b + a, a, c.T + c[3]
    assert_same(tilec.run(device, source, x=x, trips=5)["x"], [a, b, c])


def test_a_long_unrolled_kernel(tilec, device, rng):
    """Its sum is cut into several loops, and its loops become functions."""
    source = """
        @kernel(grid=(1,))
        def taps(x: f32[N], y: f32[40], z: f32[40, 8]):
            total = zeros((40,))
            for i in static_range(40):
                total += x[i : i + 40] * x[i]
                z[i] = tan(x[0:8] * 0) + sum(x[i : i + 20])
                device_assert(x[i] < 4)
            y[:] = total
    """
    x = small(rng, 80)
    got = tilec.run(device, source, x=x, y=poisoned(40, "f32"), z=poisoned((40, 8), "f32"))
    assert_equal(got["y"], np.correlate(x[:79], x[:40]))
    assert_equal(got["z"], np.correlate(x[:59], np.ones(20))[:, None].repeat(8, 1))


def test_a_load_sees_memory_as_it_was(tilec, device):
    source = """
        @kernel(grid=(1,))
        def shift(x: i32[N], y: i32[N], z: i32[N]):
            first = x[0:100]
            y[1:101] = first
            z[0:100] = first
    """
    x = np.arange(101, dtype=np.int32)
    got = tilec.run(device, source, x=x, y="@x", z=poisoned(101, "i32"))
    assert_same(got["x"][1:], x[:100])
    assert_same(got["z"][:100], x[:100])


def test_indices_that_only_seem_to_count(tilec, device):
    source = """
        @kernel(grid=(1,))
        def picks(x: i32[N], y: i32[6, 128], m: i64, s: i64):
            i = arange(128)
            y[0] = x[(i + 5) % m]
            y[1] = x[i * s]
            y[2] = x[(i + 200).to(u8)]
            y[3] = x[minimum(i, m)]
            y[4] = load(x[i], mask=(i + 100).to(i8) > -100, other=-1)
            y[5] = load(x[i], mask=(i - 9).to(u32) >= 3, other=-1)
    """
    x, i = np.arange(300, dtype=np.int32), np.arange(128)
    got = tilec.run(device, source, x=x, y=poisoned((6, 128), "i32"), m=50, s=2)["y"]
    masks = (i + 100).astype(np.int8) > -100, (i - 9).astype(np.uint32) >= 3
    expected = [(i + 5) % 50, i * 2, (i + 200) % 256, np.minimum(i, 50)]
    assert_same(got, expected + [np.where(mask, i, -1) for mask in masks])


def test_a_row_too_long_for_memory_fails_the_launch(tilec, device):
    source = tilec.file("""
        @kernel(grid=(1,))
        def huge(y: f32[2, 1], n: i64):
            rows = cumsum(zeros((2, n)) + y[:, :], 1)
            y[:, 0] = sum(rows, 1)
    """)
    result = tilec("run", source, *device.flags, f"n={2**62}", status=1)
    assert "out of memory" in result.stderr


FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp2", "expm1", "log", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tanh", "exp")},
    "erf": np.vectorize(math.erf),
}


@pytest.mark.parametrize("type_name", ["f32", "f64"])
def test_vector_math_is_within_four_units(tilec, device, rng, type_name):
    dtype = DTYPES[type_name]
    lines = [f"    y[{i}] = {name}(x[:])" for i, name in enumerate(FUNCTIONS)]
    header = f"@kernel(grid=(1,))\ndef each(x: {type_name}[N], y: {type_name}[F, N]):"
    any_bits = rng.integers(0, 256, 80000, np.uint8).view(dtype)
    quarter_turns = np.arange(1, 90000, 7) * np.pi / 2
    corners = [0, -0.0, 1, -1, 127.99, 128, -126, 88.72, 709.7, -744, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        x = np.r_[any_bits, quarter_turns, rng.normal(0, 2, 30000), corners].astype(dtype)
        y = poisoned((len(FUNCTIONS), len(x)), type_name)
        y = tilec.run(device, "\n".join([header, *lines]), x=x, y=y)["y"]
        for got, (name, function) in zip(y, FUNCTIONS.items(), strict=True):
            exact = function(x.astype(np.longdouble))
            rounded = exact.astype(dtype)
            allowed = 4 * np.spacing(np.abs(rounded))
            if (name, type_name) == ("exp", "f32"):
                allowed = (2 + np.abs(x)) * 2.0**-23 * exact
            if name in ("exp", "exp2") and type_name == "f32":
                allowed[exact < 2.0**-126] = 2.0**-126
            is_right = (np.abs(got - exact) <= allowed) | (got == rounded)
            is_right |= np.isnan(got) & np.isnan(exact)
            assert is_right.all(), f"{name}({x[~is_right][0]}) is {got[~is_right][0]}"


def test_powers(tilec, device, rng):
    source = """
        @kernel(grid=(N,))
        def powers(x: f32[N], y: f32[N, N]):
            y[program_id(0), :] = pow(x[program_id(0)], x[:])
    """
    sizes = np.r_[0, 0.5, 1, 2, 3, 1e-40, 2**24, 3e38, np.inf, np.nan, rng.uniform(0, 30, 40)]
    x = np.r_[sizes, -sizes].astype(np.float32)
    with np.errstate(all="ignore"):
        expected = np.power(x[:, None], x, dtype=np.float64).astype(np.float32)
    assert_same(tilec.run(device, source, x=x, y=poisoned(expected.shape, "f32"))["y"], expected)


def lowered_for(tilec, other, *words):
    """Another CPU's loops and kernels, which LLVM will fit to this machine's instructions."""
    tilec("compile", *words, "--target", other, "--pipeline=tile-cpu-lower", "-o", "lowered.mlir")
    lowered = tilec.folder / "lowered.mlir"
    lowered.write_text(lowered.read_text().replace(other, "x86-64-v3"))
    return lowered


@pytest.mark.parametrize("other", ["x86-64-v4", "aarch64"])
def test_attention_for_other_cpus(tilec, device, rng, other):
    flags = "-DT=f32", "-DD=80", "-DCAUSAL=True"
    lowered = lowered_for(tilec, other, EXAMPLES / "attention.tile", *flags)
    q, k, v = rng.standard_normal((3, 1, 1, 150, 80), np.float32)
    got = tilec.run(device, lowered, q=q, k=k, v=v, o=poisoned(q.shape, "f32"))["o"]
    weights = np.tril(np.exp(product(q[0, 0], k[0, 0].T) / 80**0.5))
    expected = weights / weights.sum(1, keepdims=True) @ v[0, 0]
    np.testing.assert_allclose(got[0, 0], expected, atol=1e-5)


@pytest.mark.parametrize(("other", "width"), [("x86-64-v4", 96), ("aarch64", 24)])
def test_panels_of_three_vectors(tilec, device, rng, other, width):
    """A packing loop on wide elements takes two vectors at a time, which must not straddle them."""
    source = f"""
        @kernel(grid=(1,))
        def narrowed(a: f32[8, 16], b: f64[16, {width}], c: f32[8, {width}]):
            c[:, :] = a[:, :] @ b[:, :].to(f32)
    """
    lowered = lowered_for(tilec, other, tilec.file(source))
    a, b, c = small(rng, (8, 16)), small(rng, (16, width), "f64"), poisoned((8, width), "f32")
    assert_equal(tilec.run(device, lowered, a=a, b=b, c=c)["c"], product(a, b))
