"""The interpreter on IR written by hand, which reaches ops that no source gives."""

import itertools
import math
import operator

import numpy as np
import pytest
from harness import DTYPES, INTERPRETER, assert_same, poisoned

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TYPE_NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
IR_TYPES = {"bool": "i1", "f8e4m3": "f8E4M3FN", "f8e5m2": "f8E5M2"}


def ir_type(array):
    name = TYPE_NAMES[array.dtype]
    return IR_TYPES.get(name, name.replace("u", "i"))


def view_type(array):
    return f"!tile.view<{'?x' * array.ndim}{ir_type(array)}>"


def tile_type(array):
    return f"tensor<{'?x' * array.ndim}{ir_type(array)}>"


def whole(name, array):
    """The operands of a load or a store of the whole view."""
    zeros, types = (", ".join([word] * array.ndim) for word in ("%zero", "i64"))
    return f"%{name}_view[{zeros} : {types}] steps {list(range(array.ndim))}"


def kernel_text(body, arrays, grid="1"):
    """A kernel in which `%NAME_view` is each view, and `%NAME` its contents as a `?` tile."""
    parameters, interface, lines = [], [], ["%zero = arith.constant 0 : i64"]
    for name, array in arrays.items():
        sizes = [f"{name}{axis}" for axis in range(array.ndim)]
        shape = ", ".join(f'"{size}"' for size in sizes)
        view = view_type(array)
        names = f'tile.name = "{name}", tile.shape = #tile.formulas<{shape}>'
        parameters.append(f"%{name}_view: {view} {{{names}}}")
        interface.append(f"#tile.memory<{name} {TYPE_NAMES[array.dtype]} readwrite [{shape}]>")
        lines += [f"%{size} = tile.dim %{name}_view, {i} : {view}" for i, size in enumerate(sizes)]
        operands = f"{whole(name, array)} sizes [{', '.join('%' + size for size in sizes)}]"
        lines.append(f"%{name} = tile.load {operands} : {view} -> {tile_type(array)}")
    attributes = (
        f"tile.kernel = #tile.interface<k [{', '.join(interface)}] asserts []>, "
        f'tile.grid = #tile.formulas<"{grid}", "1", "1">'
    )
    head = f"func.func @k({', '.join(parameters)}) attributes {{{attributes}}} {{"
    return "\n".join([head, *lines, body, "return", "}\n"])


@pytest.fixture
def compute(tilec):
    """Runs a body that defines `%result`, a tile like `out`, and returns that."""

    def compute(body, out, **inputs):
        store = f"tile.store %result to {whole('out', out)} : {tile_type(out)} -> {view_type(out)}"
        arrays = inputs | {"out": out}
        path = tilec.file(kernel_text(f"{body}\n{store}", arrays), "kernel.mlir")
        return tilec.run(INTERPRETER, tilec.folder / path, **arrays)["out"]

    return compute


@pytest.fixture
def apply(compute):
    """Applies an elementwise op, written up to its operands."""

    def apply(op, *operands, to=None):
        inputs = dict(zip("abc", operands, strict=False))
        body = (
            f"%result = {op} {', '.join('%' + name for name in inputs)} : {tile_type(operands[0])}"
        )
        return compute(body, np.zeros(len(operands[0]), to or operands[0].dtype), **inputs)

    return apply


def pairs(values, dtype):
    return np.array(list(itertools.product(values, values)), dtype).T


def quotient(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# The functions of ops that read their operands as signed ("s"), unsigned ("u") or either.
INTEGER_OPS = {
    "addi": ("s", operator.add),
    "subi": ("s", operator.sub),
    "muli": ("s", operator.mul),
    "andi": ("s", operator.and_),
    "ori": ("s", operator.or_),
    "xori": ("s", operator.xor),
    "floordivsi": ("s", lambda a, b: b and a // b),
    "shli": ("u", lambda a, b: a << min(b, 64)),
    "shrui": ("u", lambda a, b: a >> b),
    "shrsi": ("s", lambda a, b: a >> b % 2**64),
    **{f"div{sign}i": (sign, quotient) for sign in "su"},
    **{f"rem{sign}i": (sign, lambda a, b: a - quotient(a, b) * b) for sign in "su"},
    **{f"ceildiv{sign}i": (sign, lambda a, b: b and -(-a // b)) for sign in "su"},
    **{f"max{sign}i": (sign, max) for sign in "su"},
    **{f"min{sign}i": (sign, min) for sign in "su"},
}
RELATIONS = {name: getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]}


def integer_pairs(sign, bits):
    top = 2 ** (bits - 1)
    values = [0, 1, 2, 7, bits, top - 1, top, top + 1, 2 * top - 7, 2 * top - 2, 2 * top - 1]
    return pairs(values, f"uint{bits}").view(f"{'u' * (sign == 'u')}int{bits}")


@pytest.mark.parametrize("bits", [8, 64])
@pytest.mark.parametrize("op", INTEGER_OPS)
def test_integer_ops(apply, op, bits):
    sign, function = INTEGER_OPS[op]
    a, b = integer_pairs(sign, bits)
    got = apply(f"arith.{op}", a, b).view(f"uint{bits}")
    assert got.tolist() == [value % 2**bits for value in map(function, a.tolist(), b.tolist())]


@pytest.mark.parametrize("bits", [16, 64])
@pytest.mark.parametrize("sign", "su")
def test_the_high_half_of_a_product(compute, sign, bits):
    a, b = integer_pairs(sign, bits)
    body = f"%low, %result = arith.mul{sign}i_extended %a, %b : {tile_type(a)}"
    expected = [product >> bits for product in map(operator.mul, a.tolist(), b.tolist())]
    assert compute(body, np.zeros_like(a), a=a, b=b).tolist() == expected


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize("sign", "su")
def test_integer_comparisons(apply, sign, relation):
    a, b = integer_pairs(sign, 32)
    predicate = relation if relation in ("eq", "ne") else sign + relation
    assert_same(apply(f"arith.cmpi {predicate},", a, b, to=bool), RELATIONS[relation](a, b))


FLOATS = [0.0, -0.0, 0.3, 0.5, 1.0, -1.5, 2.5, 1e-40, 1e30, np.inf, -np.inf, np.nan]


def test_float_comparisons(apply):
    a, b = pairs(FLOATS, np.float32)
    unordered = np.isnan(a) | np.isnan(b)
    expected = {"ord": ~unordered, "uno": unordered}
    expected |= {"false": np.zeros_like(unordered), "true": np.ones_like(unordered)}
    for name, relation in RELATIONS.items():
        expected[f"o{name}"] = relation(a, b) & ~unordered
        expected[f"u{name}"] = relation(a, b) | unordered
    for predicate, truth in expected.items():
        assert_same(apply(f"arith.cmpf {predicate},", a, b, to=bool), truth)


def extreme(choose, skips_nan):
    def function(a, b):
        numbers = [x for x in (a, b) if not math.isnan(x)]
        if len(numbers) < (1 if skips_nan else 2):
            return math.nan
        return choose(numbers, key=lambda x: (x, math.copysign(1, x)))

    return np.vectorize(function)


BINARY_OPS = {
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.maxnumf": extreme(max, True),
    "arith.minnumf": extreme(min, True),
    "arith.maximumf": extreme(max, False),
    "arith.minimumf": extreme(min, False),
    "math.powf": np.vectorize(np.float_power),
    "math.copysign": np.copysign,
}
SAME_NAMES = "exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan tanh floor ceil trunc"
UNARY_OPS = {
    **{f"math.{name}": getattr(np, name) for name in SAME_NAMES.split()},
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.erf": np.vectorize(math.erf),
    "math.roundeven": np.rint,
    "math.absf": np.abs,
    "arith.negf": np.negative,
}


@pytest.mark.parametrize("op", BINARY_OPS)
def test_binary_float_ops(apply, op):
    a, b = pairs(FLOATS, np.float32)
    assert_same(apply(op, a, b), BINARY_OPS[op](a.astype(float), b.astype(float)).astype(a.dtype))


@pytest.mark.parametrize("op", UNARY_OPS)
def test_unary_float_ops(apply, rng, op):
    a = np.append(FLOATS, 3 * rng.standard_normal(100)).astype(np.float32)
    assert_same(apply(op, a), UNARY_OPS[op](a.astype(float)).astype(a.dtype))


def test_fma_rounds_once(apply):
    # Each product is a tie in f32, which an addend too small for a double's sum must break.
    a = np.full(3, 1 + 2.0**-12, np.float32)
    c = np.array([2.0**-80, 0, -(2.0**-80)], np.float32)
    assert_same(apply("math.fma", a, a, c), 1 + 2.0**-11 + np.array([2.0**-23, 0, 0]))


@pytest.mark.parametrize(
    ("op", "source", "target"),
    [
        ("extsi", "i8", "i64"),
        ("extui", "u8", "i32"),
        ("extui", "bool", "i16"),
        ("trunci", "i64", "i8"),
        ("sitofp", "i32", "f16"),
        ("uitofp", "u8", "f32"),
        ("fptosi", "f32", "i16"),
        ("extf", "bf16", "f64"),
        ("truncf", "f32", "bf16"),
    ],
)
def test_conversions(compute, op, source, target):
    a = np.array([0, 1, -1, 100, -3001, 4099]).astype(DTYPES[source])
    out = poisoned(len(a), target)
    body = f"%result = arith.{op} %a : {tile_type(a)} to {tile_type(out)}"
    assert_same(compute(body, out, a=a), a.astype(out.dtype))


def test_bitcasts_keep_every_nan(compute):
    a = np.arange(256, dtype=np.uint8)
    body = """
        %floats = arith.bitcast %a : tensor<?xi8> to tensor<?xf8E5M2>
        %result = arith.bitcast %floats : tensor<?xf8E5M2> to tensor<?xi8>"""
    assert_same(compute(body, np.zeros_like(a), a=a), a)


@pytest.mark.parametrize(
    ("combiner", "type_name", "function", "identity"),
    [
        ("addf", "f32", np.add, 0),
        ("mulf", "f64", np.multiply, 1),
        ("maxnumf", "bf16", np.maximum, -np.inf),
        ("minnumf", "f16", np.minimum, np.inf),
        ("addi", "i8", np.add, 0),
        ("muli", "i16", np.multiply, 1),
        ("maxsi", "i8", np.maximum, -128),
        ("minsi", "i64", np.minimum, 2**63 - 1),
        ("maxui", "u32", np.maximum, 0),
        ("minui", "u64", np.minimum, 2**64 - 1),
        ("andi", "bool", np.bitwise_and, True),
        ("ori", "u8", np.bitwise_or, 0),
        ("xori", "i32", np.bitwise_xor, 0),
    ],
)
def test_reductions(compute, rng, combiner, type_name, function, identity):
    out = poisoned((2, 5), type_name)
    for length in (3, 0):
        a = rng.integers(-9, 9, (2, length, 5)).astype(out.dtype)
        body = f'%result = tile.reduce "{combiner}" %a axis 1 : {tile_type(a)} -> {tile_type(out)}'
        expected = function.reduce(a, axis=1, dtype=a.dtype, initial=identity)
        assert_same(compute(body, out, a=a), expected)


def dot_body(a, out, keyword=""):
    """out + a @ b, on 8x8 tiles since a dot's sizes are fixed."""
    lines = []
    for name, array in [("a", a), ("b", a), ("out", out)]:
        types = f"{view_type(array)} -> tensor<8x8x{ir_type(array)}>"
        lines.append(f"%{name}_tile = tile.load {whole(name, array)} : {types}")
    operand, total = (f"tensor<8x8x{ir_type(array)}>" for array in (a, out))
    types = f"{operand}, {operand} -> {total}"
    lines.append(f"%sum = tile.dot {keyword} %a_tile, %b_tile, %out_tile : {types}")
    lines.append(f"tile.store %sum to {whole('out', out)} : {total} -> {view_type(out)}")
    lines.append(f"%result = tile.load {whole('out', out)} sizes [%out0, %out1]")
    return "\n".join(lines) + f" : {view_type(out)} -> {tile_type(out)}"


def test_sums_and_dots_round_once(compute):
    a, ones = np.array([[2.0**24, 1, 1, -(2.0**24)]], np.float32), np.ones((4, 1), np.float32)
    body = f'%result = tile.reduce "addf" %a axis 1 : {tile_type(a)} -> tensor<?xf32>'
    assert_same(compute(body, poisoned(1, "f32"), a=a), [2])
    assert_same(compute(dot_body(a, a), ones[:1], a=a, b=ones), [[3]])


@pytest.mark.parametrize(("dtype", "keyword"), [(np.int8, ""), (np.uint8, "unsigned")])
def test_integer_dots(compute, rng, dtype, keyword):
    a, b = (rng.integers(0, 256, shape).astype(dtype) for shape in [(3, 7), (7, 5)])
    out = rng.integers(-9, 9, (3, 5), np.int32)
    assert_same(compute(dot_body(a, out, keyword), out, a=a, b=b), out + a.astype(np.int32) @ b)


def test_shapes_of_run_time_length(compute, rng):
    a = rng.integers(0, 99, (2, 3), np.int32)
    body = """
        %line = tile.arange sizes [%out0] : tensor<?xi32>
        %lines = tile.reshape %line : tensor<?xi32> -> tensor<1x1x?xi32>
        %x = tile.broadcast %lines sizes [%a0, %a1, %out0] : tensor<1x1x?xi32> -> tensor<?x?x?xi32>
        %deep = tile.reshape %a : tensor<?x?xi32> -> tensor<?x?x1xi32>
        %y = tile.broadcast %deep sizes [%a0, %a1, %out0] : tensor<?x?x1xi32> -> tensor<?x?x?xi32>
        %product = arith.muli %x, %y : tensor<?x?x?xi32>
        %result = tile.transpose %product order [2, 0, 1]
            : tensor<?x?x?xi32> -> tensor<?x?x?xi32>"""
    expected = (a[:, :, None] * np.arange(4)).transpose(2, 0, 1)
    assert_same(compute(body, poisoned((4, 2, 3), "i32"), a=a), expected)


@pytest.mark.parametrize(("row", "start"), [(1, -2), (2, 4), (3, 0), (1, -(2**63))])
def test_a_subview_keeps_the_edges_of_its_view(compute, row, start):
    a = np.arange(1, 19, dtype=np.int32).reshape(3, 6)
    body = f"""
        %row = arith.constant {row} : i64
        %start = arith.constant {start} : i64
        %five = arith.constant 5 : i64
        %part = tile.subview %a_view[%row, %start] axes [1] sizes [%five]
            : !tile.view<?x?xi32> -> !tile.view<?xi32>
        %result = tile.load %part[%zero : i64] steps [0] other(%out : tensor<?xi32>) sizes [%out0]
            : !tile.view<?xi32> -> tensor<?xi32>"""
    expected = [
        a[row, start + i] if row < 3 and i < 5 and 0 <= start + i < 6 else -1 for i in range(8)
    ]
    assert_same(compute(body, np.full(8, -1, np.int32), a=a), expected)


def test_a_masked_gather_reads_narrow_indices_as_signed(compute):
    a, index = np.arange(1, 301, dtype=np.int32), np.array([5, -1, 127, 7], np.int8)
    body = """
        %result = tile.load %a_view[%index : tensor<?xi8>] steps [-1] mask(%keep : tensor<?xi1>)
            sizes [%out0] : !tile.view<?xi32> -> tensor<?xi32>"""
    keep = np.array([True, True, True, False])
    assert_same(compute(body, poisoned(4, "i32"), a=a, index=index, keep=keep), [6, 0, 128, 0])


def test_loops_that_swap_what_they_carry(compute):
    a, b = np.array([0, 2]), np.array([1, 1])
    body = """
        %one = arith.constant 1 : i64
        %ten = arith.constant 10 : i64
        %f:2 = scf.for %i = %zero to %ten step %one iter_args(%x = %a, %y = %b)
            -> (tensor<?xi64>, tensor<?xi64>) : i64 {
          %next = arith.addi %x, %y : tensor<?xi64>
          scf.yield %y, %next : tensor<?xi64>, tensor<?xi64>
        }
        %result, %count = scf.while (%n = %zero, %x = %f#0)
            : (i64, tensor<?xi64>) -> (tensor<?xi64>, i64) {
          %more = arith.cmpi slt, %n, %ten : i64
          scf.condition(%more) %x, %n : tensor<?xi64>, i64
        } do {
        ^body(%x: tensor<?xi64>, %n: i64):
          %odd = arith.trunci %n : i64 to i1
          %y = scf.if %odd -> tensor<?xi64> {
            %twice = arith.addi %x, %x : tensor<?xi64>
            scf.yield %twice : tensor<?xi64>
          } else {
            scf.yield %x : tensor<?xi64>
          }
          %m = arith.addi %n, %one : i64
          scf.yield %m, %y : i64, tensor<?xi64>
        }"""
    assert_same(compute(body, poisoned(2, "i64"), a=a, b=b), [55 * 32, 123 * 32])


def test_dense_constants(tilec):
    out = poisoned(4, "f16")
    body = """
        %mask = arith.constant dense<[true, false, false, true]> : tensor<4xi1>
        %x = arith.constant dense<[1.5, 2.5, 3.5, 0x7C00]> : tensor<4xf16>
        %y = arith.constant dense<-0.25> : tensor<4xf16>
        %z = arith.select %mask, %x, %y : tensor<4xi1>, tensor<4xf16>
        tile.store %z to %out_view[%zero : i64] steps [0] : tensor<4xf16> -> !tile.view<?xf16>"""
    path = tilec.folder / tilec.file(kernel_text(body, {"out": out}), "kernel.mlir")
    assert_same(tilec.run(INTERPRETER, path, out=out)["out"], [1.5, -0.25, -0.25, np.inf])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("%c = arith.addf %a, %b : tensor<?xf32>", "length 3 in one tile and 4 in another"),
        ("%c = math.atan %a : tensor<?xf32>", "cannot run 'math.atan'; IR this far lowered needs"),
        ("%c = arith.extf %a : tensor<?xf32> to tensor<?xf128>", "tiles cannot hold"),
        ("scf.for %i = %zero to %a0 step %zero : i64 {}", "step is 0"),
        ("%n = arith.constant 9999999999 %c = tile.arange sizes [%n] : tensor<?xi8>", "more than"),
        (
            "%i = tile.program_id 0 %ok = arith.cmpi slt, %i, %a0 : i64 tile.assume %ok",
            "does not hold, in program (3, 0, 0)",
        ),
    ],
)
def test_faults_are_located(tilec, body, cause):
    arrays = dict.fromkeys("ab", np.zeros(1, np.float32))
    path = tilec.file(kernel_text(body, arrays, grid="1000"), "kernel.mlir")
    error = tilec("run", path, *INTERPRETER.flags, "a0=3", "b0=4", status=1).stderr
    assert error.startswith("kernel.mlir:7:") and cause in error
