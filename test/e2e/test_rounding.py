"""Conversions and narrow arithmetic, bit for bit, against ml_dtypes and exact fractions."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from harness import DTYPES, INTERPRETER, assert_same, poisoned

NARROW = ["f16", "bf16", "f8e4m3", "f8e5m2"]
INTEGERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def convert(run, x, source, targets):
    """Converts `x` to each of the target types in one kernel."""
    outputs = ", ".join(f"to_{name}: {name}[N]" for name in targets)
    stores = "".join(f"    to_{name}[i : i + 1024] = tile.to({name})\n" for name in targets)
    kernel = (
        "@kernel(grid=(cdiv(N, 1024),))\n"
        f"def convert(x: {source}[N], {outputs}):\n"
        "    i = program_id(0) * 1024\n"
        f"    tile = x[i : i + 1024]\n{stores}"
    )
    result = run(kernel, x=x, **{f"to_{name}": poisoned(len(x), name) for name in targets})
    return {name: result[f"to_{name}"] for name in targets}


def every_value(name):
    size = np.dtype(DTYPES[name]).itemsize
    return np.arange(256**size).astype(f"u{size}").view(DTYPES[name])


def ties(name, rng):
    """Points halfway between neighbours, with the first ones and the one past the largest."""
    values = every_value(name).astype(np.float64)
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])
    halfway = (values[:-1] + values[1:]) / 2
    halfway = np.concatenate([halfway[:20], halfway[-20:], rng.choice(halfway, 300)])
    return np.concatenate([halfway, -halfway])


def near_ties(dtype, rng):
    x = np.concatenate([ties(name, rng) for name in NARROW]).astype(dtype)
    special = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1e38, 1e-44], dtype)
    return np.concatenate([x, np.nextafter(x, 0), np.nextafter(x, x * 2), special])


def saturated(x, name):
    largest = float(ml_dtypes.finfo(DTYPES[name]).max)
    return np.clip(x, -largest, largest) if name.startswith("f8") else x


def round_once(value, name):
    """A Python number's nearest in the type. ml_dtypes goes through f32, so it rounds twice."""
    if not np.isfinite(float(value)) or value == 0:
        return float(saturated(float(value), name))
    info = ml_dtypes.finfo(DTYPES[name])
    size = abs(Fraction(value))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    rounded = float(round(size / step) * step)
    rounded = np.inf if rounded > float(info.max) else rounded
    return float(saturated(np.copysign(rounded, float(value)), name))


def test_f32_to_narrow_floats(run, rng):
    x = near_ties(np.float32, rng)
    for name, got in convert(run, x, "f32", NARROW).items():
        assert_same(got, saturated(x, name).astype(DTYPES[name]))


def test_f64_rounds_once(run, rng):
    x = near_ties(np.float64, rng)[::3]
    for name, got in convert(run, x, "f64", [*NARROW, "f32"]).items():
        assert_same(got, [round_once(value, name) for value in x.tolist()])


@pytest.mark.parametrize("source", NARROW)
def test_narrow_floats_to_other_floats(run, source):
    x = every_value(source)
    x = x if len(x) == 256 else np.concatenate([x[::13], x[0x7BF0:0x7C10], x[0x7F70:0x7F90]])
    if source == "f8e5m2":
        x = x[~np.isinf(x)]  # Reading the file would saturate these.
    targets = [name for name in [*NARROW, "f32", "f64"] if name != source]
    for name, got in convert(run, x, source, targets).items():
        assert_same(got, saturated(x.astype(np.float32), name).astype(DTYPES[name]))


@pytest.mark.parametrize("source", ["i32", "u32", "i64", "u64"])
def test_integers_to_floats(run, source):
    info = np.iinfo(DTYPES[source])
    # Just under, on and just over a tie of each float type.
    values = {
        sign * (2**top + odd * 2 ** (top - precision) + nudge)
        for precision in (3, 4, 8, 11, 24, 53)
        for top in range(precision, 64, 2)
        for odd in (1, 3)
        for nudge in (-1, 0, 1)
        for sign in (1, -1)
    }
    values = [0, info.min, info.max, *(v for v in sorted(values) if info.min <= v <= info.max)]
    x = np.array(values, DTYPES[source])
    for name, got in convert(run, x, source, [*NARROW, "f32", "f64"]).items():
        assert_same(got, [round_once(value, name) for value in values])


@pytest.mark.parametrize("source", ["f16", "bf16", "f32", "f64"])
def test_floats_truncate_and_saturate_to_integers(run, source):
    edges = [
        2.0**bits + step for bits in (0, 7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, -0.5, 0, 1)
    ]
    x = np.array([*edges, *np.negative(edges), 2.75, 1e30, np.inf, -np.inf, np.nan])
    x = x.astype(DTYPES[source])
    values = np.nan_to_num(x.astype(np.float64)).tolist()
    for name, got in convert(run, x, source, INTEGERS).items():
        info = np.iinfo(DTYPES[name])
        assert got.tolist() == [min(max(int(v), info.min), info.max) for v in values], name


ARITHMETIC = """
    @kernel(grid=(cdiv(N, 1024),))
    def arithmetic(x: T[N], y: T[N], out: f32[3, N], T: const = f16):
        i = program_id(0) * 1024
        a, b = x[i : i + 1024], y[i : i + 1024]
        out[0, i : i + 1024] = {}
        out[1, i : i + 1024] = {}
        out[2, i : i + 1024] = {}
"""


def check_arithmetic(run, rng, name, expressions, reference):
    a, b = rng.choice(every_value(name), (2, 4000))
    b[::2] = (a[::2] * rng.uniform(-4, 4, 2000)).astype(b.dtype)
    source = ARITHMETIC.format(*expressions)
    out = run(source, defines={"T": name}, x=a, y=b, out=poisoned((3, 4000), "f32"))["out"]
    assert_same(out, np.stack(reference(a, b)))


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_narrow_arithmetic_rounds_to_its_type(run, rng, name):
    expressions = ["a + b", "a - b", "a * b"]
    check_arithmetic(run, rng, name, expressions, lambda a, b: [a + b, a - b, a * b])


@pytest.mark.parametrize("device", [INTERPRETER], ids=str)
@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_the_interpreter_rounds_after_every_op(run, rng, name):
    expressions = ["a * b + a", "a / b", "a + b - a"]
    check_arithmetic(run, rng, name, expressions, lambda a, b: [a * b + a, a / b, a + b - a])
