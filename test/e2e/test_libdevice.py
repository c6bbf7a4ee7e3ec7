"""libdevice, Philox, and the arithmetic that has no operator."""

import math
from fractions import Fraction
from statistics import NormalDist

import numpy as np
import pytest
from harness import DEVICES, DTYPES, INTERPRETER, assert_same, poisoned


def evaluate(run, calls, type_name, **inputs):
    """One row of results for each expression of the inputs."""
    names = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
    views = ", ".join(f"{name}s: {names[array.dtype]}[N]" for name, array in inputs.items())
    lines = [f"{name} = {name}s[:]" for name in inputs]
    lines += [f"out[{i}] = {call}" for i, call in enumerate(calls)]
    size = len(next(iter(inputs.values())))
    source = f"@kernel(grid=(1,), warps=2)\ndef calls({views}, out: {type_name}[R, N]):\n    "
    arrays = {f"{name}s": array for name, array in inputs.items()}
    out = poisoned((len(calls), size), type_name)
    source += "\n    ".join(lines)
    return run(source, "--switch=aligned=0", defines={"N": size}, out=out, **arrays)["out"]


def bessel(order, x, modified=False):
    angles = (np.arange(400)[:, None] + 0.5) * np.pi / 400
    if modified:
        return np.mean(np.exp(x * np.cos(angles)) * np.cos(order * angles), 0)
    return np.mean(np.cos(order * angles - x * np.sin(angles)), 0)


each = np.vectorize
quantile = each(NormalDist().inv_cdf)

# x is in (0, 1), and y in (-4, 4).
REALS = {
    "acos(x)": lambda x, y: np.arccos(x),
    "acosh(x + 1)": lambda x, y: np.arccosh(x + 1),
    "asin(x)": lambda x, y: np.arcsin(x),
    "asinh(y)": lambda x, y: np.arcsinh(y),
    "atan(y)": lambda x, y: np.arctan(y),
    "atan2(x, y)": np.arctan2,
    "atanh(x)": lambda x, y: np.arctanh(x),
    "cbrt(y)": lambda x, y: np.cbrt(y),
    "copysign(x, y)": np.copysign,
    "cosh(y)": lambda x, y: np.cosh(y),
    "cospi(y)": lambda x, y: np.cos(np.pi * y),
    "cyl_bessel_i0(y)": lambda x, y: bessel(0, y, modified=True),
    "cyl_bessel_i1(y)": lambda x, y: bessel(1, y, modified=True),
    "erfc(y)": lambda x, y: each(math.erfc)(y),
    "erfcinv(x * 2)": lambda x, y: -quantile(x) / 2**0.5,
    "erfcx(y)": lambda x, y: np.exp(y * y) * each(math.erfc)(y),
    "erfinv(x)": lambda x, y: quantile((1 + x) / 2) / 2**0.5,
    "exp(y)": lambda x, y: np.exp(y),
    "exp10(y)": lambda x, y: 10**y,
    "fdim(y, x)": lambda x, y: np.maximum(y - x, 0),
    "fmod(y, x)": lambda x, y: np.fmod(y, x),
    "hypot(x, y)": np.hypot,
    "ilogb(x)": lambda x, y: np.floor(np.log2(x)),
    "j0(y)": lambda x, y: bessel(0, y),
    "j1(y)": lambda x, y: bessel(1, y),
    "jn(2, y)": lambda x, y: bessel(2, y),
    "ldexp(y, 3)": lambda x, y: 8 * y,
    "lgamma(x)": lambda x, y: each(math.lgamma)(x),
    "llrint(y)": lambda x, y: np.rint(y),
    "llround(y)": lambda x, y: np.trunc(y + np.copysign(0.5, y)),
    "logb(x)": lambda x, y: np.floor(np.log2(x)),
    "nearbyint(y)": lambda x, y: np.rint(y),
    "norm3d(x, y, 2)": lambda x, y: np.sqrt(x * x + y * y + 4),
    "normcdf(y)": lambda x, y: each(NormalDist().cdf)(y),
    "normcdfinv(x)": lambda x, y: quantile(x),
    "pow(x, y)": np.power,
    "rcbrt(x)": lambda x, y: 1 / np.cbrt(x),
    "remainder(y, x)": lambda x, y: each(math.remainder)(y, x),
    "rhypot(x, y)": lambda x, y: 1 / np.hypot(x, y),
    "rnorm4d(x, y, 1, 2)": lambda x, y: (x * x + y * y + 5) ** -0.5,
    "round(y)": lambda x, y: np.trunc(y + np.copysign(0.5, y)),
    "signbit(y)": lambda x, y: np.signbit(y),
    "sinh(y)": lambda x, y: np.sinh(y),
    "sinpi(y)": lambda x, y: np.sin(np.pi * y),
    "tgamma(x)": lambda x, y: each(math.gamma)(x),
    # The Wronskian, and the recurrence.
    "j1(x) * libdevice.y0(x) - libdevice.j0(x) * libdevice.y1(x)": lambda x, y: 2 / np.pi / x,
    "yn(2, x) * x / (2 * libdevice.y1(x) - x * libdevice.y0(x))": lambda x, y: x**0,
}
FAST = {
    "fast_sinf(y)": lambda x, y: np.sin(y),
    "fast_cosf(y)": lambda x, y: np.cos(y),
    "fast_tanf(x)": lambda x, y: np.tan(x),
    "fast_logf(x)": lambda x, y: np.log(x),
    "fast_log2f(x)": lambda x, y: np.log2(x),
    "fast_log10f(x)": lambda x, y: np.log10(x),
    "fast_expf(y)": lambda x, y: np.exp(y),
    "fast_exp10f(y)": lambda x, y: 10**y,
    "fast_powf(x, y)": np.power,
    "fast_dividef(y, x)": lambda x, y: y / x,
    "rsqrt_rn(x)": lambda x, y: x**-0.5,
    "saturatef(y)": lambda x, y: np.clip(y, 0, 1),
}


@pytest.mark.parametrize("type_name", ["f32", "f64"])
def test_functions_of_floats(run, rng, type_name):
    functions = REALS | FAST if type_name == "f32" else REALS
    x, y = rng.integers(1, 1024, 61) / 1024, rng.integers(-1023, 1024, 61) / 256
    y[:4] = [0.5, -0.5, 1.5, 2.5]
    dtype = DTYPES[type_name]
    calls = [f"libdevice.{call}" for call in functions]
    got = evaluate(run, calls, type_name, x=x.astype(dtype), y=y.astype(dtype))
    tolerance = max(64 * np.finfo(dtype).eps, 5e-12)  # 5e-12 is for the Bessel functions.
    for row, (call, reference) in zip(got, functions.items(), strict=True):
        np.testing.assert_allclose(row, reference(x, y), tolerance, tolerance, err_msg=call)


def rounded(exact, dtype, mode):
    """The fraction as a float, by trying the neighbours of an estimate."""
    middle = dtype(float(exact))
    near = [np.nextafter(middle, dtype(-np.inf)), middle, np.nextafter(middle, dtype(np.inf))]
    below = max(f for f in near if Fraction(float(f)) <= exact)
    above = min(f for f in near if Fraction(float(f)) >= exact)
    return {"rd": below, "ru": above, "rz": below if exact > 0 else above, "rn": middle}[mode]


@pytest.mark.parametrize("type_name", ["f32", "f64"])
def test_rounding_modes(run, rng, type_name):
    dtype, word = DTYPES[type_name], {"f32": "float", "f64": "double"}[type_name]
    functions = {
        "add_{}(x, y)": lambda x, y, n: x + y,
        "sub_{}(x, y)": lambda x, y, n: x - y,
        "mul_{}(x, y)": lambda x, y, n: x * y,
        "div_{}(x, y)": lambda x, y, n: x / y,
        "rcp_{}(y)": lambda x, y, n: 1 / y,
        "fma_{}(x, y, x)": lambda x, y, n: x * y + x,
        "sqrt_{}(abs(x))": lambda x, y, n: Fraction(math.isqrt(int(abs(x) * 4**99)), 2**99),
        f"ll2{word}_{{}}(n)": lambda x, y, n: n,
        f"ull2{word}_{{}}(n)": lambda x, y, n: n % 2**64,
    }
    integers = {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}
    x, y = rng.standard_normal((2, 19)).astype(dtype) * 9
    n = rng.integers(-(2**62), 2**62, 19)
    exact = [[Fraction(a.item()) for a in row] for row in zip(x, y, n, strict=True)]
    calls, expected = [], []
    for mode, to_integer in integers.items():
        calls += [f"libdevice.{call.format(mode)}" for call in functions]
        expected += [[rounded(f(*row), dtype, mode) for row in exact] for f in functions.values()]
        calls += [f"libdevice.{word}2{kind}_{mode}(x)" for kind in ["ll", "uint"]]
        whole = [to_integer(row[0]) for row in exact]
        expected += [whole, np.maximum(whole, 0)]
    assert_same(evaluate(run, calls, type_name, x=x, y=y, n=n), expected)


def test_functions_of_bits(run, rng):
    def u32(n):
        return n % 2**32

    def signed(n, width):
        return (n + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)

    functions = {
        "libdevice.clz(x)": lambda x, y, n: 32 - u32(x).bit_length(),
        "libdevice.clz(n)": lambda x, y, n: 64 - (n % 2**64).bit_length(),
        "libdevice.popc(n)": lambda x, y, n: (n % 2**64).bit_count(),
        "libdevice.ffs(x)": lambda x, y, n: (x & -x).bit_length(),
        "libdevice.brev(x)": lambda x, y, n: signed(int(f"{u32(x):032b}"[::-1], 2), 32),
        "libdevice.byte_perm(x, y, 0x1054)": lambda x, y, n: signed(x << 16 | y & 0xFFFF, 32),
        "libdevice.mulhi(x, y)": lambda x, y, n: x * y >> 32,
        "libdevice.mulhi(n, n)": lambda x, y, n: n * n >> 64,
        "libdevice.mul24(x, y)": lambda x, y, n: signed(signed(x, 24) * signed(y, 24), 32),
        "libdevice.sad(x, y, 7)": lambda x, y, n: signed(abs(x - y) + 7, 32),
        "libdevice.hadd(x, y)": lambda x, y, n: (x + y) >> 1,
        "libdevice.rhadd(u32(x), u32(y))": lambda x, y, n: (u32(x) + u32(y) + 1) >> 1,
        "libdevice.double2hiint(libdevice.hiloint2double(x >> 2, y))": lambda x, y, n: x >> 2,
        "libdevice.double2loint(libdevice.longlong_as_double(n))": lambda x, y, n: signed(n, 32),
        "libdevice.float_as_int(libdevice.nextafter(libdevice.int_as_float(x & 0xFFFFFFF), inf))": (
            lambda x, y, n: (x & 0xFFFFFFF) + 1
        ),
        "libdevice.finitef(libdevice.int_as_float(x | 0x7F000000))": lambda x, y, n: ~x >> 23 & 1,
        "umulhi(x, y)": lambda x, y, n: signed(u32(x) * u32(y) >> 32, 32),
        "umulhi(n, n)": lambda x, y, n: signed((n % 2**64) ** 2 >> 64, 64),
    }
    x, y = rng.integers(-(2**31), 2**31, (2, 45)).astype(np.int32)
    n = rng.integers(-(2**63), 2**63, 45)
    x[0] = n[0] = 0
    rows = list(zip(x.tolist(), y.tolist(), n.tolist(), strict=True))
    expected = [[f(*row) for row in rows] for f in functions.values()]
    assert_same(evaluate(run, functions, "i64", x=x, y=y, n=n), expected)


def test_exact_division_and_nan(run, rng):
    x, y = rng.standard_normal((2, 40)).astype(np.float32)
    x[0], y[1] = np.nan, np.nan
    x[2:9] *= np.float32(2.0**-128)
    functions = {
        "div_rn(x, 3.0)": x / 3,
        "fdiv(x, y, ieee_rounding=True)": x / y,
        "sqrt_rn(abs(x))": np.sqrt(abs(x)),
        "maximum(x, y, propagate_nan=True)": np.maximum(x, y),
        "minimum(x, y, True)": np.minimum(x, y),
        "clamp(x, -0.5, abs(y), True)": np.clip(x, np.float32(-0.5), abs(y)),
    }
    assert_same(evaluate(run, functions, "f32", x=x, y=y), list(functions.values()))


def test_swizzle2d_walks_down_groups_of_rows(run):
    order = [(i, j) for top in (0, 3, 6) for j in range(5) for i in range(top, min(top + 3, 7))]
    calls = [f"swizzle2d(n // 5, n % 5, 7, 5, 3)[{i}]" for i in range(2)]
    assert_same(evaluate(run, calls, "i64", n=np.arange(35)), np.transpose(order))


def test_philox_gives_the_published_numbers(run, rng):
    """The 32-bit answers are Random123's. NumPy has the 64-bit generator."""
    counters = "u32(0x243F6A88), 0x85A308D3, 0x13198A2E, 0x03707344"
    calls = [f"philox(0x299F31D0A4093822, {counters})[{i}]" for i in range(4)]
    calls += [f"randint4x(0, n * 0)[{i}]" for i in range(4)]
    calls += [f"philox(99, n, 5, 6, 7)[{i}]" for i in range(4)]
    n = rng.integers(1, 2**62, 3)
    got = evaluate(run, calls, "u64", n=n)
    assert_same(got[:4, 0], [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1])
    assert_same(got[4:8, 0], [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])
    for column, first in zip(got[8:].T, n, strict=True):
        assert_same(column, np.random.Philox(counter=[first - 1, 5, 6, 7], key=99).random_raw(4))


def test_random_floats_follow_from_the_words(run, rng):
    offsets = rng.integers(0, 2**40, 50)
    calls = [f"philox(7, u32(n), n >> 32, 0, 0)[{i}]" for i in range(4)]
    calls += [f"{name}4x(7, n)[{i}]" for name in ["rand", "randn"] for i in range(4)]
    got = evaluate(run, [*calls, "rand(7, n)", "randn(7, n)", "randint(7, n)"], "f64", n=offsets)
    words = got[:4].astype(np.uint32).view(np.int32)
    uniform = np.where(words < 0, ~words, words).astype(np.float32) * np.float32(4.6566127342e-10)
    assert_same(got[4:8], uniform)
    pairs = np.sqrt(-2 * np.log(got[4:8:2])) * np.exp(2j * np.pi * got[5:8:2])
    np.testing.assert_allclose(got[8:12:2] + 1j * got[9:12:2], pairs, atol=1e-5)
    assert_same(got[12:], got[[4, 8, 0]])


@pytest.mark.parametrize("device", [d for d in DEVICES if d != INTERPRETER], ids=str)
def test_special_arguments_agree_with_the_interpreter(tilec, run):
    x = np.array([0, -0.0, 1, -1, 2, -2, np.inf, -np.inf, np.nan, 3e9, -3e9, 1e-42], np.float32)
    names = "acos acosh atanh cospi sinpi erfinv erfcinv erfcx normcdfinv ilogb logb llrint llround"
    names += " round saturatef float2int_rn float2uint_rz float2ull_ru lgamma tgamma y0"
    calls = [f"libdevice.{name}(x)" for name in names.split()]
    calls += ["libdevice.double2int_rn(x)", "libdevice.ilogb(f64(x))"]
    expected = evaluate(lambda *a, **k: tilec.run(INTERPRETER, *a, **k), calls, "f64", x=x)
    for call, got, row in zip(calls, evaluate(run, calls, "f64", x=x), expected, strict=True):
        np.testing.assert_allclose(got, row, rtol=1e-5, atol=1e-5, err_msg=call)
