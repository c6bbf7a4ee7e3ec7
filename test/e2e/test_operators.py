"""Every exact operator and conversion on a GPU, against the interpreter.

The simulator runs PTX, so only a GPU shows what ptxas makes of it. The inputs are every value of
the 8-bit and 16-bit types, and the edge values of the wider ones. ptxas keeps narrow values in
32-bit registers and tracks what their high bits hold, so each result is also widened and compared.
"""

import re
from collections import defaultdict

import ml_dtypes
import numpy as np
import pytest
from harness import DTYPES, GPUS, INTERPRETER, SIMULATORS, TARGETS, poisoned

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COMPARISONS = ["{} == {}", "{} != {}", "{} < {}", "{} <= {}", "{} > {}", "{} >= {}"]
ARITHMETIC = ["{} + {}", "{} - {}", "{} * {}", "{} // {}", "{} % {}"]
EXTREMES = ["minimum({}, {})", "maximum({}, {})"]
BITWISE = ["{} & {}", "{} | {}", "{} ^ {}", "{} << {}", "{} >> {}"]
UNARY = ["x", "-x", "abs(x)", "-abs(x)", "x ** 2", "x ** 3", "where(x < y, -x, y)"]
ON_INTEGERS = ["~x", "~x + 1", "maximum(x - y, y - x)"]
ON_FLOATS = ["floor(x)", "ceil(x)", "trunc(x)", "round(x)", "sqrt(x)", "fma(x, y, x)"]


def is_float(name):
    return "f" in name


def size_of(name):
    return np.dtype(DTYPES[name]).itemsize


def edge_values(name):
    """The powers of two at which some type ends or starts to round, with their neighbours."""
    dtype, bits = DTYPES[name], f"u{size_of(name)}"
    powers = [0, 1, 3, 4, 5, 6, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64]
    if not is_float(name):
        near = [
            sign * 2**power + step for power in powers for sign in (1, -1) for step in (-1, 0, 1)
        ]
        return np.unique(np.array([n % 2**64 for n in near], np.uint64).astype(bits))
    info = ml_dtypes.finfo(dtype)
    limits = [info.smallest_subnormal, info.smallest_normal, info.max, np.inf]
    points = np.array([*(2.0**power for power in powers), 0.5, 1.5, 2.5, 448, 65520, *limits], "f8")
    middle = np.concatenate([points, -points]).astype(dtype).view(bits)
    return np.unique([middle - 1, middle, middle + 1])


def operand_bits(name, rng):
    """All pairs of bytes, or else all pairs of edge values, and every 16-bit value on each side."""
    bits = f"u{size_of(name)}"
    values = np.arange(2 if name == "bool" else 256) if bits == "u1" else edge_values(name)
    x, y = (side.ravel().astype(bits) for side in np.meshgrid(values, values))
    if bits == "u2":
        x, y = (np.append(side, rng.permutation(2**16).astype(bits)) for side in (x, y))
    return np.resize(x, len(x) + -len(x) % 16), np.resize(y, len(y) + -len(y) % 16)


def working_type(name):
    return {"bool": "i32", "f8e4m3": "f32", "f8e5m2": "f32"}.get(name, name)


def binary_forms(name):
    """Each operator, with the type of its result."""
    result = working_type(name)
    forms = ARITHMETIC + EXTREMES + ([] if is_float(name) else BITWISE)
    quotient = ("{} / {}", result if is_float(name) else "f32")
    return [*((form, result) for form in forms), quotient, *((c, "bool") for c in COMPARISONS)]


def on_variables(name):
    forms = UNARY + (ON_FLOATS if is_float(name) else ON_INTEGERS)
    forms += ["cdiv(x, y)", "next_power_of_2(x)"] if name[0] in "iu" else []
    forms += ["umulhi(x, y)"] if name[0] in "iu" and size_of(name) >= 4 else []
    cases = [(form, working_type(name)) for form in forms]
    tests = ["not x", "not (x and y)", "not (x or y)"]
    tests += ["isnan(x)", "isinf(x)"] if is_float(name) else []
    cases += [(test, "bool") for test in tests]
    return cases + [(form.format("x", "y"), result) for form, result in binary_forms(name)]


def on_literals(name):
    """A literal operand selects other instructions, such as a shift or a product for a division."""
    bits = 8 * size_of(name)
    if is_float(name):
        literals = [-1.0, 0.0, 3.0]
    elif name[0] == "i":
        literals = [-1, -4, 7, -(2 ** (bits - 1))]
    else:
        literals = [1, 7, 2**bits - 4]
    cases = [(f"({literal}) {op} x", working_type(name)) for literal in (0, 5) for op in "-%"]
    for form, result in binary_forms(name):
        # An f32 quotient by a shared divisor may be one unit off at the ends of the range.
        if "/" not in form or name != "f32":
            cases += [(form.format("x", f"({literal})"), result) for literal in literals]
    return cases


def conversions(name):
    cases = [(f"x.to({other})", other) for other in DTYPES if other != name]
    if is_float(name):
        cases += [(f"round(x).to({other})", other) for other in ("i8", "u8", "i16", "u16", "i32")]
    return cases


def followed(expression, result):
    """The expression alone, widened and compared."""
    yield expression, result
    if result == "bool":
        yield expression, "i16"
        return
    wider = ["f32", "f64"] if is_float(result) else ["i32", "i64"]
    for other in wider:
        if size_of(other) > size_of(result):
            yield f"{result}({expression})", other
    yield f"{result}({expression}) > 1", "bool"
    yield f"{result}({expression}) <= {result}(y)", "bool"


def kernel_for(name, rows):
    """A program computes one row. It loads its own operands, so rows share no instruction."""
    outputs = "".join(f", {t}_rows: {t}[{len(cases)}, N]" for t, cases in rows.items())
    read = "{}[i : i + 512]" + (" != 0" if name == "bool" else f".to({name}, bitcast=True)")
    lines = [
        f"@kernel(grid=(cdiv(N, 512), {sum(map(len, rows.values()))}), warps=4)",
        f"def operate(xs: BITS[N], ys: BITS[N]{outputs}, BITS: const = u{8 * size_of(name)}):",
        "    i = program_id(0) * 512",
    ]
    places = [(t, row, case) for t, cases in rows.items() for row, case in enumerate(cases)]
    for program, (result, row, case) in enumerate(places):
        lines += [
            f"    if program_id(1) == {program}:",
            f"        x, y = {read.format('xs')}, {read.format('ys')}",
            f"        {result}_rows[{row}, i : i + 512] = {case}",
        ]
    return "\n".join(lines) + "\n"


def differences(got, expected, case):
    """Any NaN equals any other, and minimum and maximum may give either zero."""
    if got.dtype.kind in "biu":
        return np.flatnonzero(got != expected)
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    same = (got == expected) & (("imum" in case) | (np.signbit(got) == np.signbit(expected)))
    return np.flatnonzero(~same & ~(np.isnan(got) & np.isnan(expected)))


def check(tilec, device, name, cases, xs, ys):
    rows = defaultdict(list)
    for case in cases:
        for expression, result in followed(*case):
            rows[result].append(expression)
    source = kernel_for(name, rows)
    arrays = {f"{t}_rows": poisoned((len(rows[t]), len(xs)), t) for t in rows}
    expected = tilec.run(INTERPRETER, source, xs=xs, ys=ys, **arrays)

    # One variant loads its elements packed in words, and the other one at a time.
    failures = []
    for variant, other in (("aligned", "general"), ("general", "aligned")):
        got = tilec.run(device, source, f"--switch={other}=false", xs=xs, ys=ys, **arrays)
        assert got.variant == variant
        for result, cases in rows.items():
            view = f"{result}_rows"
            for case, row, right in zip(cases, got[view], expected[view], strict=True):
                failures += [
                    f"{variant}: {case} as {result}, on the bits {xs[i]:#x} and {ys[i]:#x}, "
                    f"is {row[i]}, not {right[i]}"
                    for i in differences(row, right, case)[:1]
                ]
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("device", GPUS, ids=str)
@pytest.mark.parametrize("family", [on_variables, on_literals, conversions])
@pytest.mark.parametrize("name", DTYPES)
def test_every_value(tilec, device, rng, name, family):
    check(tilec, device, name, family(name), *operand_bits(name, rng))


def random_chain(rng, name, depth):
    """An expression of the integer operators that ptxas merges into single instructions."""
    if not depth:
        return str(rng.choice(["x", "y", "(x ^ y)"]))
    bits = 8 * size_of(name)
    literal = rng.choice([0, 1, 2, 7, 8, 15, 127, 2 ** (bits // 2) - 1, 2 ** (bits - 1) - 1])
    narrower = rng.choice(["i8", "u8", "i16", "u16", "i32", "u32"])
    forms = ["-{}", "~{}", "abs({})", *ARITHMETIC[:3], *EXTREMES, *EXTREMES, *BITWISE[:3]]
    forms += [f"{{}} {shift} {rng.integers(1, bits)}" for shift in ("<<", ">>")]
    forms += [f"{name}({narrower}({{}}))", f"where({rng.choice(COMPARISONS)}, {{}}, {{}})"]
    forms += [f"{name}({rng.choice(COMPARISONS)})", f"clamp({{}}, 0, {literal})"]
    operands = [random_chain(rng, name, depth - 1)]
    operands += [random_chain(rng, name, rng.integers(depth)) for _ in range(3)]
    if rng.random() < 0.25:
        operands[1] = literal
    return "(" + rng.choice(forms).format(*operands) + ")"


@pytest.mark.parametrize("device", GPUS, ids=str)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", [name for name in DTYPES if name[0] in "iu"])
def test_chains_of_integer_operators(tilec, device, name, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    edges = edge_values(name)
    anything = np.frombuffer(rng.bytes(len(edges) * size_of(name)), edges.dtype)
    xs, ys = rng.choice(np.append(edges, anything), (2, 2048))
    check(tilec, device, name, [(random_chain(rng, name, 3), name) for _ in range(60)], xs, ys)


NEGATIONS = [(form, "i16") for form in ["-x", "abs(x)", "x * -4", "x // -1", "x - y", "5 - x"]]


@pytest.mark.parametrize("device", SIMULATORS[:1], ids=str)
def test_widened_negations_keep_their_values(tilec, device):
    edges = np.array([0, 1, 0x2000, 0x7FFF, 0x8000, 0x8001, 0xE000, 0xFFFF], np.uint16)
    check(tilec, device, "i16", NEGATIONS, edges.repeat(8), np.tile(edges, 8))


@pytest.mark.parametrize("device", SIMULATORS[:1], ids=str)
def test_rounding_down_keeps_the_sign_of_zero(tilec, device):
    zeros = np.tile(np.uint8([0, 0x80]), 8)
    check(tilec, device, "f8e5m2", [("floor(x)", "f32")], zeros, zeros)


@pytest.mark.parametrize("target", TARGETS)
def test_ptxas_gets_no_narrow_negation(tilec, target):
    source = kernel_for("i16", {"i32": [form for form, _ in NEGATIONS]})
    tilec("compile", tilec.file(source), "--target", target, "-o", "out.ptx")
    ptx = (tilec.folder / "out.ptx").read_text()
    assert "sub.s32 %wide0" in ptx and not re.search(r"(neg|abs|sub)\.s16", ptx)


@pytest.mark.parametrize("form", ["-y", "5 - y", "x * y", "x * y + 1"])
def test_ptxas_cannot_merge_a_maximum_of_what_may_be_a_negation(tilec, form):
    source = kernel_for("i32", {"i32": [f"maximum(x, {form})"]})
    tilec("compile", tilec.file(source), "--target", "sm_90a", "-o", "out.ptx")
    maxima = re.findall(r"max\.s32.*", (tilec.folder / "out.ptx").read_text())
    assert maxima and all("%zero" in line for line in maxima)
