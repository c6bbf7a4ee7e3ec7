"""The rules of docs/language.md, against NumPy and against Python itself."""

import itertools
import math
import random
import textwrap

import numpy as np
import pytest
from harness import DEVICES, DTYPES, INTERPRETER, assert_same, poisoned

on_interpreter = pytest.mark.parametrize("device", [INTERPRETER], ids=str)


def kernel(parameters, body, grid="1", before=""):
    lines = textwrap.dedent(body).strip("\n") if isinstance(body, str) else "\n".join(body)
    head = f"{textwrap.dedent(before)}\n@kernel(grid=({grid},))\ndef test({parameters}):\n"
    return head + textwrap.indent(lines, "    ") + "\n"


# Integers.


def quotient(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def integer_rules(bits):
    return {
        "a + b": lambda a, b: a + b,
        "a - b": lambda a, b: a - b,
        "a * b": lambda a, b: a * b,
        "a // b": quotient,
        "a % b": lambda a, b: a - quotient(a, b) * b,
        "a << b": lambda a, b: a << b if 0 <= b < bits else 0,
        "a >> b": lambda a, b: a >> (b if 0 <= b < bits else bits),
        "a & ~b": lambda a, b: a & ~b,
        "-a ^ (a | b)": lambda a, b: -a ^ (a | b),
        "abs(a)": lambda a, b: abs(a),
        "a ** 5": lambda a, b: a**5,
        "maximum(a, b)": max,
        "minimum(a, b)": min,
        "a < b": lambda a, b: a < b,
        "a >= b": lambda a, b: a >= b,
        "a != b": lambda a, b: a != b,
        "a and not b": lambda a, b: bool(a and not b),
        "not (a or b)": lambda a, b: not (a or b),
    }


def integer_table(type_name):
    """Awkward pairs, the expressions, and the value of each on each."""
    dtype = DTYPES[type_name]
    info = np.iinfo(dtype)
    numbers = [info.min, -7, -1, 0, 1, 2, 7, info.bits - 1, info.bits, info.max]
    pairs = list(itertools.product(sorted({n for n in numbers if n >= info.min}), repeat=2))
    rules = integer_rules(info.bits)
    values = [[rule(a, b) % 2**64 for a, b in pairs] for rule in rules.values()]
    return pairs, list(rules), np.array(values, np.uint64).astype(dtype)


@pytest.mark.parametrize("type_name", ["i8", "u8", "i32", "u32", "i64", "u64"])
def test_integer_operators_are_defined_everywhere(run, type_name):
    pairs, rules, expected = integer_table(type_name)
    body = ["a, b = x[0, 0:128], x[1, 0:128]"]
    body += [f"y[{i}, 0:128] = {rule}" for i, rule in enumerate(rules)]
    source = kernel(f"x: {type_name}[2, N], y: {type_name}[R, N]", body)
    x = np.array(pairs, DTYPES[type_name]).T.copy()
    assert_same(run(source, x=x, y=poisoned(expected.shape, type_name))["y"], expected)


@on_interpreter
@pytest.mark.parametrize("operands", ["{}, {}", "i64({}), {}", "{}, i64({})", "i64({}), i64({})"])
def test_folding_and_dropped_guards_change_no_value(run, operands):
    pairs, rules, expected = integer_table("i64")
    helper = "def apply(y, j, a, b):\n"
    helper += "".join(f"    y[{i}, j] = {rule}\n" for i, rule in enumerate(rules))
    helper = helper.replace("a ** 5", "(a if -99 < a < 99 else i64(a)) ** 5")  # No constant wraps.
    body = [f"apply(y, {j}, {operands.format(*pair)})" for j, pair in enumerate(pairs)]
    source = kernel("y: i64[R, N]", body, before=helper)
    assert_same(run(source, y=poisoned(expected.shape, "i64"))["y"], expected)


@pytest.mark.parametrize("n", [-3, 0, 1, 2, 16, 17, 2**40 + 1])
def test_size_helpers(run, n):
    body = """
        y[0], y[1] = cdiv(n, 16), next_power_of_2(n)
        y[2], y[3] = cdiv(C, 16), next_power_of_2(C)
        y[4], y[5] = min(n, 5, 9), max((n, 5))
    """
    source = kernel("y: i64[6], n: i64, C: const", body)
    sizes = [quotient(n + 15, 16), 1 << max(n - 1, 0).bit_length()]
    got = run(source, defines={"C": n}, y=poisoned(6, "i64"), n=n)["y"]
    assert_same(got, [*sizes, *sizes, min(n, 5), max(n, 5)])


# Types.


def promoted(a, b):
    if "f" in a + b:
        floats = {name for name in (a, b) if name != "bool"}
        single = floats.pop() if len(floats) == 1 else "f64" if "f64" in floats else "f32"
        return "f32" if single.startswith("f8") else single
    if a == b == "bool":
        return "i32"
    if "u64" in (a, b):
        return "u64"
    dtype = np.promote_types(DTYPES[a], DTYPES[b])
    return f"{dtype.kind}{dtype.itemsize * 8}"


def test_promotion(tilec):
    body = [
        f"assert ({a}(1) + {b}(1)).dtype == {promoted(a, b)}"
        for a, b in itertools.product(DTYPES, repeat=2)
    ]
    results = {
        "u8(1) + 255": "u8",
        "u8(1) + 256": "i32",
        "u32(1) + -1": "i64",
        "i32(1) & 0xFFFFFFFF": "i64",
        "i8(1) * 0xFFFFFFFFFFFFFFFF": "u64",
        "bool(1) * 2": "i32",
        "bf16(1) * 2.5": "bf16",
        "f16(1) / 3": "f16",
        "bf16(1) / N": "f32",
        "N * 0.5": "f32",
        "N / 2": "f32",
        "where(N, f8e4m3(1), 0)": "f8e4m3",
        "where(N, 1, 0)": "i64",
        "exp(f16(1))": "f16",
        "sqrt(N)": "f32",
        "sum(zeros(4, bf16))": "f32",
        "sum(zeros(4, u8))": "i32",
        "max(zeros(4, bf16))": "bf16",
        "zeros((4, 4), i8) @ zeros((4, 4), i8)": "i32",
        "zeros((4, 4), f8e5m2) @ zeros((4, 4), f8e5m2)": "f32",
    }
    body += [f"assert ({text}).dtype == {name}" for text, name in results.items()]
    tilec("compile", tilec.file(kernel("x: f32[N]", body)), "-o", "out.mlir")


def test_literals_convert_as_run_time_values_do(run):
    cases = {
        "i8(300)": 44,
        "u8(-1)": 255,
        "i8(300.7)": 127,
        "u8(-2.5)": 0,
        "i32(-2.9)": -2,
        "i32(nan)": 0,
        "bool(0.25)": 1,
        "bool(256)": 1,
        "f8e4m3(1e9)": 448,
        "f8e5m2(-inf)": -57344,
        "f16(65520)": math.inf,
        "bf16(1 + 2**-8 + 2**-40)": 1 + 2**-7,
        "f32(2**60 + 2**36 + 1)": 2**60 + 2**37,
        "f32(1).to(i32, bitcast=True)": 0x3F800000,
        'float("-inf")': -math.inf,
        "int(-2.9)": -2,
    }
    body = [f"y[{i}] = {text}" for i, text in enumerate(cases)]
    got = run(kernel("y: f64[N]", body), y=poisoned(len(cases), "f64"))["y"]
    assert_same(got, np.array(list(cases.values()), np.float64))


# Floats.


@pytest.mark.parametrize("type_name", ["f16", "bf16", "f32", "f64"])
def test_exact_float_operators(run, type_name):
    numbers = [-np.inf, -7.5, -2, -0.3, 0.0, 0.5, 2.5, 3, 100, np.inf, np.nan]
    x = np.array(list(itertools.product(numbers, repeat=2)), DTYPES[type_name]).T.copy()
    a, b = x
    with np.errstate(all="ignore"):
        rules = {
            "a * b - a": a * b - a,
            "a / b": a / b,
            "a // b": np.trunc(a / b),
            "a % b": np.fmod(a, b),
            "-abs(a) ** 2": -(a * a),
            "sqrt(a)": np.sqrt(a),
            "floor(a)": np.floor(a),
            "ceil(a)": np.ceil(a),
            "round(a)": np.rint(a),
            "maximum(a, b)": np.fmax(a, b),
            "clamp(a, -1, b)": np.fmin(np.fmax(a, -1), b),
            "a != b": a != b,
            "a <= b": a <= b,
            "isnan(a) | isinf(b)": np.isnan(a) | np.isinf(b),
            "where(a, a, b)": np.where(a != 0, a, b),
        }
    body = ["a, b = x[0, 0:128], x[1, 0:128]"]
    body += [f"y[{i}, 0:128] = {rule}" for i, rule in enumerate(rules)]
    source = kernel(f"x: {type_name}[2, N], y: f64[R, N]", body)
    got = run(source, x=x, y=np.full((len(rules), len(a)), 12345.0))["y"]
    assert_same(got, [value.astype(np.float64) for value in rules.values()])


def test_math_functions_folded_or_not(run, rng):
    names = ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "tanh"]
    rules = {f"{name}(a)": getattr(np, name) for name in names}
    rules |= {
        "rsqrt(a)": lambda a: a**-0.5,
        "erf(a)": np.vectorize(math.erf),
        "sigmoid(a)": lambda a: 1 / (1 + np.exp(-a)),
        "a ** 1.5": lambda a: a**1.5,
        "pow(3, a)": lambda a: 3**a,
        "fma(a, a, 0.25)": lambda a: a * a + 0.25,
    }
    helper = "def apply(y, a):\n" + "".join(f"    y[{i}, :] = {r}\n" for i, r in enumerate(rules))
    body = ["apply(view(y[:, 0:31]), x[0:31])", "apply(view(y[:, 31:32]), 0.75)"]
    x = rng.uniform(0.1, 1.4, 31).astype(np.float32)
    source = kernel("x: f32[31], y: f32[R, 32]", body, before=helper)
    got = run(source, x=x, y=poisoned((len(rules), 32), "f32"))["y"]
    inputs = np.append(x, 0.75).astype(np.float64)
    np.testing.assert_allclose(got, [rule(inputs) for rule in rules.values()], rtol=1e-6)


# Shapes and memory.


def check_expressions(run, rules, parameters, prelude, **arrays):
    """Stores each expression through an output view of the expected shape."""
    outputs = {f"y{i}": np.atleast_1d(value) for i, value in enumerate(rules.values())}
    views = [f"{name}: i64{list(value.shape)}" for name, value in outputs.items()]
    body = [prelude]
    for name, (rule, value) in zip(outputs, rules.items(), strict=True):
        body += [f"t = {rule}", f"assert t.shape == {np.shape(value)}", f"{name}[...] = t"]
    blanks = {name: poisoned(value.shape, "i64") for name, value in outputs.items()}
    got = run(kernel(", ".join([parameters, *views]), body), **arrays, **blanks)
    for (name, value), rule in zip(outputs.items(), rules, strict=True):
        np.testing.assert_array_equal(got[name], value, err_msg=rule)


def test_shapes_and_reductions(run, rng):
    x = rng.integers(-100, 100, (2, 4, 8), np.int8)
    m = x[1].astype(np.int64)
    rules = {
        "a.permute(2, 0, 1)": x.transpose(2, 0, 1),
        "a.reshape(-1, 16).T": x.reshape(-1, 16).T,
        "m[:, None, :] // arange(1, 3)[..., None]": np.trunc(m[:, None] / [[1], [2]]),
        "broadcast_to(expand_dims(m, -1), (4, 8, 2))": np.stack([m, m], -1),
        "sum(a, 1)": x.sum(1),
        "a.sum()": x.sum(),
        "sum(a > 0, axis=-1, keep_dims=True)": (x > 0).sum(-1, keepdims=True),
        "max(a, 0)": x.max(0),
        "a.to(u8).min(axis=2)": x.astype(np.uint8).min(2),
        "max(m > 90, 1)": (m > 90).any(1),
        "full((2, 2), len(a), i8) + zeros_like(a).max()": np.full((2, 2), 2),
        "m @ m.T": m @ m.T,
        "dot(m.T, m, acc=full((8,), 3, i32))": m.T @ m + 3,
        "m @ x[1, 0]": m @ m[0],
        "x[1, :, 0] @ m": m[:, 0] @ m,
        "x[1, 0] @ x[1, 1]": m[0] @ m[1],
    }
    check_expressions(run, rules, "x: i8[2, 4, 8]", "a, m = x[...], x[1]", x=x)


def test_indexing_a_view(run, rng):
    x = rng.integers(1, 1000, (5, 6, 7), np.int32)
    i = np.array([4, 0, 2, 2], np.uint8)
    wide = np.pad(x, 8)
    rules = {
        "x[3, 2, 1]": x[3, 2, 1],
        "x[0 - 1, 0, 0]": 0,
        "x[1, -2:6, 4:12]": wide[9, 6:14, 12:20],
        "x[1, 1:5:2, None, :4]": x[1, 1:5:2, None, :4],
        "x[i, 2, 0:4]": x[i, 2, 0:4],
        "x[0:2, i, 3]": x[0:2, i, 3],
        "x[0:2, i[:, None], i]": x[0:2, i[:, None], i],
        "x[i, 0:2, i]": x[i, 0:2, i],
        "x[1, 0:2, i]": x[1][0:2, i],
        "load(x[i + 2, 0, 0], mask=i != 0, other=-i.to(i32))": [-4, 0, x[4, 0, 0], x[4, 0, 0]],
        "view(x[1:3, 2, 5:20])[-1:3, 0:4]": np.pad(x[1:3, 2, 5:], [(1, 1), (0, 2)]),
        "view(view(x[0, :, 3])[x[0, 0, 0] * 0 + 2 : 4])[0:4]": [*x[0, 2:4, 3], 0, 0],
        "len(view(x[x[0, 0, 0] : 0]))": 0,
    }
    check_expressions(run, rules, "x: i32[A, B, C], j: u8[4]", "i = j[:]", x=x, j=i)


def test_a_padded_scatter_leaves_row_0_alone(run, rng):
    body = """
        i = program_id(0) * 8
        y[load(rows[i : i + 8], other=-1), 0:4] += x[i : i + 8, 0:4]
    """
    source = kernel("x: f32[N, 4], rows: i32[N], y: f32[M, 4]", body, grid="cdiv(N, 8)")
    x, y = rng.standard_normal((11, 4), np.float32), rng.standard_normal((20, 4), np.float32)
    rows = rng.permutation(np.arange(1, 20, dtype=np.int32))[:11]
    got = run(source, x=x, rows=rows, y=y)["y"]
    y[rows] += x
    assert_same(got, y)


def test_pointers_move_round_a_loop(run, rng):
    body = """
        lane = arange(0, 16)
        p = p + lane
        for done in range(0, n, 16):
            inside = done + lane < n
            store(q + (n - 1) - lane, load(p, mask=inside, other=1.0) * 2, mask=inside)
            p += 16
            q -= 16
        if n < 0 and load(q + 2**40) > 0:
            store(q, 0)
    """
    x = rng.standard_normal(37, np.float32)
    got = run(kernel("p: ptr[f32], q: ptr[f32], n: i32", body), p=x, q=poisoned(40, "f32"), n=37)
    assert_same(got["q"], np.append(2 * x[::-1], [np.nan] * 3))


@on_interpreter
@pytest.mark.parametrize("n", [0, 1, 33])
def test_axes_of_run_time_length(run, rng, n):
    body = """
        i = program_id(0)
        total = zeros((2, N), i64)
        for k in range(3):
            total += x[2 * i : 2 * (i + 1), :] * arange(0, N)
        flat[i * N : (i + 1) * N] = sum(total, 0) - sum(x[2 * i]) + total.shape[1]
        tail[i, :] = sum(x[i, 2:]) + sum(x[i, : N // 2])
    """
    source = kernel("x: i32[2 * M, N], flat: i64[M * N], tail: i64[M, 1]", body, grid="M")
    x = rng.integers(-99, 99, (6, n), np.int32)
    got = run(source, x=x, flat=poisoned(3 * n, "i64"), tail=poisoned((3, 1), "i64"))
    expected = 3 * (x[::2] + x[1::2]) * np.arange(n) - x[::2].sum(1, keepdims=True) + n
    assert_same(got["flat"], expected.ravel())
    assert_same(got["tail"][:, 0], x[:3, 2:].sum(1) + x[:3, : n // 2].sum(1))


@on_interpreter
def test_sizes_from_parameters_and_helpers(tilec, run):
    helper = """
        def blocks(n):
            if n > 8:
                return cdiv(n, 4)
            return n
    """
    body = ["assert not flag and 0 < n < 100", "y[program_id(0)] = num_programs(0)"]
    source = kernel("y: i64[n], n: i32, flag: bool = False", body, "blocks(n)", helper)
    assert_same(run(source, y=np.zeros(9, np.int64), n=9)["y"], [3] * 3 + [0] * 6)
    assert_same(run(source, y=np.zeros(2, np.int64), n=2)["y"], [2, 2])
    refusal = tilec("run", tilec.file(source), "--device=interpreter", "n=100", status=1)
    assert "n < 100" in refusal.stderr


# Control flow.


def test_ranges_never_overflow(run):
    low, high = -(2**63), 2**63 - 1
    ranges = [(0, 10, 3), (10, 0, -3), (3, 3, 1), (5, 0, 2), (0, 5, -1), (0, 5, 0)]
    ranges += [(high - 5, high, 3), (low + 5, low, -3), (low, high, high), (high, low, low)]
    body = """
        i = program_id(0)
        count, last = 0, 0
        for k in range(x[i, 0], x[i, 1], x[i, 2]):
            count, last = count + 1, k
        y[i, 0], y[i, 1], y[i, 2] = count, last, 0
        for k in range(x[i, 0], x[i, 1], 3):
            y[i, 2] += 1
            if y[i, 2] == 9:
                break
    """
    source = kernel("x: i64[N, 3], y: i64[N, 3]", body, grid="N")
    got = run(source, x=np.array(ranges, np.int64), y=poisoned((len(ranges), 3), "i64"))["y"]
    for row, (start, stop, step) in zip(got.tolist(), ranges, strict=True):
        values = list(range(start, stop, step)) if step else []
        assert row == [len(values), ([0] + values)[-1], len(range(start, stop, 3)[:9])]


def test_a_literal_takes_the_type_that_the_loop_gives_it(run, rng):
    body = """
        best, total, previous, at, WIDTH = -inf, 0, 0, 0, 8
        while at < N:
            for part in range(2):
                t = x[at : at + 8]
                best, previous, total = maximum(best, t), total, total + sum(t)
                at += 8
            if False:
                WIDTH = 4
        assert best.shape == (WIDTH,) and previous.dtype == f64 and at.dtype == i64
        y[0:WIDTH], y[8], y[9] = best, total, previous
    """
    x = rng.integers(-(2**40), 2**40, 32).astype(np.float64)
    got = run(kernel("x: f64[N], y: f64[10]", body), x=x, y=poisoned(10, "f64"))["y"]
    assert_same(got, [*x.reshape(4, 8).max(0), x.sum(), x[:24].sum()])


def test_a_helper_returns_tiles_from_inside_a_loop(run):
    helper = """
        def first_positive(x, *, width=4):
            for i in range(len(x)):
                row = x[i, 0:width]
                if min(row) > 0:
                    return i, row
            return -1, 0
    """
    body = "y[program_id(0), 0], y[program_id(0), 1:5] = first_positive(view(x[program_id(0)]))"
    x = np.arange(24, dtype=np.int32).reshape(2, 3, 4) * [[[1]], [[-1]]]
    source = kernel("x: i32[B, M, 4], y: i32[B, 5]", body, "B", helper)
    got = run(source, x=x, y=poisoned((2, 5), "i32"))["y"]
    assert_same(got, [[1, 4, 5, 6, 7], [-1, 0, 0, 0, 0]])


class RandomControl:
    """Writes functions that mean the same to Python. Their numbers are never negative."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choose = self.random.choice

    def number(self):
        a, b, c = self.choose("abc"), self.choose("abc"), self.choose("12357")
        return self.choose([a, c, f"({a} * {c} + {b}) % 61", f"({a} if {b} % 2 else {c})"])

    def condition(self):
        simple = [f"{self.number()} % 3 == 0", f"2 < {self.number()} <= 30", "True", "False"]
        first, second = self.random.choices(simple, [5, 5, 1, 1], k=2)
        return self.choose([first, first, f"{first} and {second}", f"not ({first} or {second})"])

    def block(self, depth, in_loop):
        count = self.random.randint(1, 3)
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        kinds = ["set", "set", "store", "exit"] + ["if", "if", "for", "while"] * (depth > 0) * 2
        kind, name = self.choose(kinds), self.choose("abc")
        if kind == "set":
            return [f"{name} = {self.number()}"]
        if kind == "store":
            return [f"y[i] = (y[i] * 3 + {self.number()}) % 100003"]
        if kind == "exit":
            word = self.choose([f"return {name}"] + ["break", "continue"] * 2 * in_loop)
            return [self.choose([word, *[f"if {self.condition()}: {word}"] * 3])]
        if kind == "if":
            lines = [f"if {self.condition()}:", *self.block(depth - 1, in_loop)]
            return lines + self.choose([[], ["else:", *self.block(depth - 1, in_loop)]])
        k = f"k{depth}"
        if kind == "while":
            head = [f"{k} = 0", f"while {k} < {name} % 4:", f"    {k} += 1"]
        else:
            subjects = [f"range({name} % 4)", f"range(7, {name} % 9, -2)", "static_range(2)"]
            head = [f"for {k} in {self.choose([*subjects, '(a, 4)'])}:", f"    {name} += {k}"]
        return head + self.block(depth - 1, True)

    def function(self, name):
        body = self.block(3, False) + self.block(2, False)
        lines = [f"def {name}(y, i):", "    a, b, c = i, i * i % 11, 1", *body]
        return "\n".join([*lines, "    return a + 3 * b + 5 * c\n"])


@pytest.mark.parametrize(
    "device, count", [(device, 60 if device == INTERPRETER else 4) for device in DEVICES], ids=str
)
def test_control_flow_means_what_it_does_in_python(run, count):
    helpers = "".join(RandomControl(seed).function(f"f{seed}") for seed in range(count))
    body = [f"r[{j}, program_id(0)] = f{j}(view(y[{j}]), program_id(0))" for j in range(count)]
    source = kernel("y: i64[F, N], r: i64[F, N]", body, "N", helpers)
    got = run(source, y=np.ones((count, 24), np.int64), r=poisoned((count, 24), "i64"))

    python = {"static_range": range}
    exec(helpers, python)
    for j in range(count):
        y = [1] * 24
        assert got["r"][j].tolist() == [python[f"f{j}"](y, i) for i in range(24)], f"f{j}"
        assert got["y"][j].tolist() == y, f"f{j}"


@on_interpreter
def test_constants_keep_pythons_values(run):
    claims = [
        "2**63 / 2",
        "2**63 - 1 > 0",
        "(-2) ** 63",
        "None or 0 or n > 2",
        "n and 1",
        "where(True, 3, 2.5) // 2 * 0.5",
        "7 if n or 2.5 else 8",
    ]
    body = [f"y[{i}] = {claim}" for i, claim in enumerate(claims)]
    body += ["libdevice = arange(4)", f"y[{len(claims)}] = libdevice.sum()"]
    got = run(kernel("y: f64[N], n: i32", body), y=poisoned(len(claims) + 1, "f64"), n=3)["y"]
    names = {"n": 3, "where": np.where}
    assert_same(got, [*(float(eval(claim, names)) for claim in claims), 6])


@pytest.mark.parametrize(
    "before, statement, cause",
    [
        ("", "y[0] = N or 1", "'or' gives a bool, not an operand"),
        ("SCALE = None", "y[0] = SCALE or 0.5", "it needs bools, but got the constant 0.5"),
        ("", "y[0] = N > 0 and x[0, 0]", "'and' gives a bool"),
        ("", "y[0] = x[0, 0] * 2**100", "this power does not fit 64 bits"),
        ("", "y[0] = x[[0, 2]]", "a list is no index"),
        ("", "y[0] = sum(x[..., 0, ...])", "at most one '...'"),
        ("", "y[0] = sum(x[:, :][..., 0, ...])", "at most one '...'"),
        ("", "assert (N > 4, 'too few')", "this assert tests a tuple"),
        *[
            ("", f"t = x[4, :].to(i32); y[{moved}] = 1", "would overwrite index 0")
            for moved in ["flip(t)", "sort(t)", "cat(arange(4), t)", "interleave(t, 1)"]
        ],
        ("", "y = view(x[0])", "the kernel writes nothing"),
        ("", "y[0] = max(N, 2, axis=0)", "max of scalars takes no keywords"),
        ("", "y[0] = tanh(y[0], precision='tf32')", "the precision of tanh"),
        ("", "y[0] = range(3) == range(3)", "cannot compare a range and a range"),
        ("A = 1\ndef f(a=A): return a\nA = 2", "y[0] = f()", "2:9: error: a signature cannot use"),
        ("device_assert(False)", "pass", "1:1: error: only a kernel's body can do this"),
        ("def f(a): return ()", "map_elementwise(f, x[0])", "must return a value"),
    ],
)
def test_what_would_not_mean_what_it_seems_is_refused(tilec, before, statement, cause):
    source = tilec.file(kernel("x: f32[4, 4], y: f32[N]", statement, before=before))
    assert cause in tilec("compile", source, "-o", "out.mlir", status=1).stderr


def test_a_signature_does_not_take_a_later_value(tilec):
    first = kernel("y: f32[N], B: const = BLOCK", "y[0:B] = 1", before="BLOCK = 4")
    source = tilec.file(first + "BLOCK = 8\n")
    assert "line 5 changes it" in tilec("compile", source, "-o", "out.mlir", status=1).stderr
    tilec("compile", source, "-DBLOCK=16", "-o", "out.mlir")


# Limits.


def nested(line, depth):
    return [" " * i + line.format(i) for i in range(depth)] + [" " * depth + "y[0] = 1"]


@pytest.mark.parametrize(
    "body",
    [
        ["y[0] = N" + " + N" * 50_000],
        [f"v{i} = y[{i}]" for i in range(50_000)],
        ["for i in static_range(10_000):", "    y[i] += 1"],
        ["if N == 0: return"] * 100,
        nested("for i{} in range(N):", 90),
        [f"s{i} = 0" for i in range(30)] + nested("while s{0} < N and (s{0} >= 0):", 30),
        ["s = 0", *nested("for i{} in range(N):", 40), " " * 40 + "s += y[1]"],
    ],
    ids=["chain", "variables", "unrolling", "exits", "loops", "tests", "literals"],
)
def test_long_and_deep_programs_compile(tilec, body):
    tilec("compile", tilec.file(kernel("y: f32[N]", body)), "-o", "out.mlir")


@pytest.mark.parametrize(
    "body, cause",
    [
        (["#" * 2**22], "at most 4 MiB"),
        (["a" * 256 + " = 1"], "at most 255 characters"),
        (["y[0] = " + "(" * 10_000], "nest"),
        (["y[0] = " + "-" * 10_000 + "1"], "nests more than 200"),
        (["y[0] = N" + ".to(i64)" * 10_000], "nests more than 200"),
        (["y[0] = " + "2 ** " * 10_000 + "2"], "nests more than 200"),
        (["y[0] = " + "lambda: " * 10_000 + "2"], "nests more than 200"),
        (["y[0] = " + "f'{" * 10_000], "strings nest"),
        (["if N: pass"] + ["elif N: pass"] * 10_000, "nests more than 200"),
        (["y[0] = N" + " < N" * 10_000], "nest more than 600"),
        (["if N == 0: return"] * 10_000, "nest more than 600"),
        (nested("if N:", 101), "blocks nest more than 100"),
        (["t = 1"] + ["t = t, t"] * 100, "at most 1024 items"),
        (["n = N"] + ["n = n * n"] * 100 + ["assert n > 0"], "may only test"),
        (["for i in static_range(2**60): pass"], "more than 3000000 steps"),
        (["for i in static_range(2**60): y[i] = 1"], "more than 250000 operations"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_past_a_limit_comes_a_refusal(tilec, body, cause):
    source = tilec.file(kernel("y: f32[N]", body))
    assert cause in tilec("compile", source, "-o", "out.mlir", status=1).stderr


@pytest.mark.parametrize(
    "text, cause",
    [
        ("x = 1\n".encode("utf-16"), "1:1: error: the file looks like UTF-16"),
        ("x = 1\n".encode("utf-16-le"), "1:1: error: the file looks like UTF-16"),
        (b"x = 1\r\ny = \0", "2:5: error: the file holds a zero byte"),
        (b"x = 1\r\x0cy = \x01", "2:6: error: unexpected control character 0x01"),
        (b"if 1:\n\tx = 1\n        y = 2", "3:9: error: this indentation mixes tabs and spaces"),
        (b"", "the file has no kernel"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_that_is_not_source(tilec, text, cause):
    (tilec.folder / "odd.tile").write_bytes(text)
    assert cause in tilec("compile", "odd.tile", "-o", "out.mlir", status=1).stderr
