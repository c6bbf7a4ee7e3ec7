"""Reading a Python file without running it."""

import math
import re
import textwrap

import numpy as np
import pytest
from command import IMPORTS, P_AND_N, STORE, refusal, run, write
from harness import HOST, Tilec


def stored(path, *flags):
    flags = ["--kernel", "kernel", "--signature", "*fp32", "--grid", "1", *flags]
    return run(path, *flags, out=np.zeros(1, np.float32))["out"][0]


CONSTANTS = [
    "VALUE = tl.constexpr(3)",
    "VALUE: tl.constexpr = 1 << 4",
    "import math\nVALUE = math.log2(math.e) * math.sqrt(2 / math.pi)",
    "from math import ceil, log\nVALUE = ceil(log(1000, 2))",
    "A = 2\nVALUE = A * 10\nA = 3\nVALUE += A",
    "A, (B, C) = 1, [2, 3]\nVALUE = -7 // B + -7 % C + A",
    "VALUE = triton.cdiv(10, 4) + triton.next_power_of_2(33)",
    "TABLE = {'a': 1, **{k: len(k) for k in ['bb', 'ccc']}}\nTABLE['a'] = 7\n"
    "VALUE = sum(TABLE.values())",
    "ITEMS = []\nfor i in range(5):\n    if i % 2:\n        ITEMS.append(i * i)\n"
    "VALUE = sum(ITEMS)",
    "def size(n):\n    p = 1\n    while p < n:\n        p *= 2\n    return p\nVALUE = size(100)",
    "class Kind:\n    A = 4\n    B = A + 1\nVALUE = Kind.B",
    "import os\nVALUE = int(os.environ.get('NO_SUCH_VARIABLE', '12'))",
    "if hasattr(tl, 'no_such_name'):\n    VALUE = 1\nelif triton.__version__ >= '3.0':\n"
    "    VALUE = 2\nelse:\n    VALUE = 3",
    "try:\n    import no_such_module\n    VALUE = 1\nexcept ImportError:\n    VALUE = 2",
    "try:\n    from triton.language.extra.nothing import x\n    VALUE = 1\nexcept Exception:\n"
    "    VALUE = 2",
    "N = 4\nVALUE = len(f'{N * 3}{{x}}' '{}' + '{a}-{}'.format(N, a='bc').replace('-', '::'))",
    "VALUE = getattr(tl, f'int{2 * 8}').primitive_bitwidth + len(', '.join(['a', 'b']))",
    "VALUE = (1 << 63) / 2**62 + (-(2**63) < 0) + (2**63 - 1) // 2**60 + (1 - 2**63 < 0)",
    "VALUE = max(map(lambda p: p[0] * p[1], zip([1, 2, 3], (6, 5, 1))))",
    "import itertools\nVALUE = len([1 for a, b in itertools.product([1, 2], [1, 2]) if a <= b])",
    "A = sorted([3, 1, 2, 1])\nB = sorted([(1, 5), (2, 6), (1, 7)], key=lambda p: p[0], "
    "reverse=True)\nVALUE = A[2] * 1000 + B[0][1] * 100 + B[1][1] * 10 + B[2][1]",
    "import enum\nclass Act(enum.IntEnum):\n    A = enum.auto()\n    B = 5\n    C = enum.auto()\n"
    "VALUE = Act.A * 10 + Act.C.value",
    "import dataclasses\n@dataclasses.dataclass\nclass Shape:\n    m: int\n    n: int = 7\n"
    "VALUE = Shape(2).n * 10 + Shape(n=1, m=3).m",
    "A = 1\ndef f(a=A):\n    return 10 * a + A\nA = 2\nVALUE = f()\nA = 3",
    "VALUE = [lambda i=i: i for i in (1, 2)][0]()\ni = 9",
    "VALUE = 4\nfor VALUE in (8, 16):\n    pass",
    "VALUE = 4\ntry:\n    import no_such_module\n    VALUE = 8\nexcept ImportError:\n    pass",
    "VALUE = 4\ntry:\n    VALUE = 8\n    import no_such_module\nexcept ImportError:\n    pass",
    "try:\n    import no_such_module\nexcept (OSError, ValueError):\n    VALUE = 1\n"
    "except ImportError:\n    VALUE = 2\nexcept Exception:\n    VALUE = 3",
    "try:\n    from triton.language import nothing\nexcept ModuleNotFoundError:\n    VALUE = 1\n"
    "except AttributeError:\n    VALUE = 2\nexcept ImportError:\n    VALUE = 3",
    "def f(s):\n    try:\n        try:\n            return 6 // int(s)\n"
    "        except ValueError:\n            return 1\n    except KeyError:\n        return 2\n"
    "    except ArithmeticError:\n        return 3\nVALUE = f('x') * 100 + f('0') * 10 + f('1')",
    "try:\n    A = 1\nexcept ImportError:\n    A = 2\nfinally:\n    VALUE = A",
    "TABLE = {'a': [1]}\nTABLE['a'].append(2)\nVALUE = len(TABLE['a']) + {True: 5}.get(1, 0)",
    "VALUE = 3.0 * 2**64 / 2**62 + (2**64 - 1) // 2**60 + -1 % 2**64 // 2**62 + (-1 < 2**63)",
    "A = 1\nclass Holder:\n    A = 2\n    def f():\n        return A\nVALUE = Holder.f()",
]


@pytest.mark.parametrize("source", CONSTANTS)
def test_constants_are_what_python_computes(source, tmp_path):
    names = {}
    exec(IMPORTS + source, names)
    expected = getattr(names["VALUE"], "value", names["VALUE"])
    assert stored(write(tmp_path / "k.py", source + STORE)) == np.float32(expected)


def test_host_code_is_skipped(tmp_path):
    host = """
import torch, sys
sys.exit(open("/no/such/file").read())
@torch.library.custom_op("a::b", mutates_args={})
async def host(x: torch.Tensor, /, *rest, k=f"{1!r:>{2}}", **more) -> None:
    async with x as y, rest:
        yield [z async for z in y if (w := z)]
class Function(torch.autograd.Function, metaclass=type):
    @staticmethod
    def forward(ctx, x):
        kernel[lambda meta: (1,)](x, **{1, 2}, s=b"x")
match sys.argv:
    case [_, *words] if words: del words
    case {"a": 1j}: raise SystemExit from None
VALUE = 5
if __name__ == "__main__":
    VALUE = 6
"""
    assert stored(write(tmp_path / "k.py", host + STORE)) == 5


@pytest.mark.parametrize(
    "source",
    [
        "from triton.language.extra import libdevice\nf = libdevice.tanh",
        "from triton.language.extra.cuda.libdevice import tanh as f",
        "import triton.language.extra.libdevice as device\nf = device.tanh",
        "f = triton.language.extra.cuda.libdevice.tanh",
        "from triton.language.math import *\nf = tanh",
        "import versions\nif versions.is_new():\n    from triton.language.extra.libdevice import "
        "tanh as f\nelse:\n    from triton.language.math import tanh as f",
        "@triton.jit\ndef f(x):\n    return 2 * tl.sigmoid(2 * x) - 1",
    ],
)
def test_ways_to_name_a_function(source, tmp_path):
    path = write(tmp_path / "k.py", source + STORE.replace("VALUE", "f(tl.load(out) + 0.5)"))
    assert stored(path) == pytest.approx(math.tanh(0.5), 1e-6)


def test_helpers_come_from_other_modules(tmp_path):
    helper = "SCALE = {}\n@triton.jit\ndef scale(x):\n    return x * SCALE\n"
    write(tmp_path / "pack/__init__.py", "from .ops.kernels import kernel\nfrom .util import *")
    write(tmp_path / "pack/util.py", helper.format(2) + "from pack import *")
    write(tmp_path / "pack/ops/near.py", helper.format(3))
    write(tmp_path / "elsewhere/far.py", helper.format(5))
    imports = """
import pack.ops.near
import far
from . import near
from .. import scale
from pack.util import scale as twice
"""
    value = "scale(twice(near.scale(pack.ops.near.scale(far.scale(1)))))"
    path = write(tmp_path / "pack/ops/kernels.py", imports + STORE.replace("VALUE", value))
    assert stored(path, "-I", tmp_path / "elsewhere") == 180
    flags = ["--kernel", "kernel", "--signature", "*fp32"]
    assert "only running Python can call 'far.scale'" in refusal(path, *flags)


def test_an_error_names_the_module_and_the_caller(tmp_path):
    write(tmp_path / "other.py", "@triton.jit\ndef f():\n    return tl.no_such(1)")
    path = write(tmp_path / "k.py", "from other import f" + STORE.replace("VALUE", "f()"))
    message = refusal(path, "--signature", "*fp32")
    assert "other.py:5:15: error: triton.language.no_such is not supported" in message
    assert "\n    return tl.no_such(1)\n" in message
    assert "k.py:6:19: note: called from here" in message


def test_a_kernel_may_stand_inside_a_function(tmp_path):
    source = """
        def host(x):
            VALUE = 9
            @triton.jit
            def kernel(out):
                tl.store(out, VALUE)
            kernel[(1,)](x)
    """
    assert stored(write(tmp_path / "k.py", source)) == 9


def test_a_parameter_round_the_kernel_hides_a_global(tmp_path):
    source = "VALUE = 4\ndef host(VALUE):" + textwrap.indent(STORE, "    ")
    path = write(tmp_path / "k.py", source)
    assert "a parameter of the function round the kernel" in refusal(path, "--signature", "*fp32")
    assert stored(path, "-DVALUE=7") == 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("with open('f') as VALUE: pass", "'VALUE' is set by the 'with' at k.py:4"),
        ("print(VALUE := 8)", "(k.py:4: ':=' is not supported here)"),
        ("match 1:\n    case 1: VALUE = 8", "(k.py:4: 'match' is not supported here)"),
        (
            "import lib\nL = [1]\nlib.f(L)\nA = L[0]\nVALUE = A",
            "'VALUE' cannot be evaluated ('L' may be changed by way of k.py:6,",
        ),
        (
            "try: import no_such\nexcept KINDS: VALUE = 1\nexcept ImportError: VALUE = 2",
            "whether line 5 catches this",
        ),
        (
            "try: import numpy\nexcept ImportError: VALUE = 1",
            "depends on the 'try' at k.py:4, which cannot be decided (only Python can tell whether "
            "it can import 'numpy')",
        ),
        ("import modes; VALUE = modes.CHOSEN == modes.FAST", "cannot compare 'modes.CHOSEN'"),
        ("VALUE = {} == {}", "cannot compare a dictionary"),
    ],
)
def test_a_refusal_gives_its_cause(change, message, tmp_path):
    path = write(tmp_path / "k.py", f"VALUE = 4\n{change}{STORE}")
    assert message in refusal(path, "--signature", "*fp32").replace(f"{tmp_path}/", "")
    assert stored(path, "-DVALUE=9") == 9


def test_a_local_of_two_shapes_uncovers_no_global(tmp_path):
    body = "x = tl.zeros((2,), tl.int32)\n    if n: x = tl.zeros((4,), tl.int32)\n    tl.sum(x)"
    path = write(tmp_path / "k.py", P_AND_N.format(body) + "\nx = 77")
    assert "on one path through line 6" in refusal(path, "--signature", "*fp32, i32")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("(tl.full((), 1, tl.float64) * math.log(2) - 0.6931471805599453) * 1e9", 0),
        ("(tl.full((), 1, tl.float16) * math.sqrt(2)).dtype == tl.float16", 1),
        ("tl.fma(tl.full((), 3, tl.float16), 0.1, 0.0)", np.float32(3) * np.float32(0.1)),
        ("tl.math.round(tl.load(out) + 2.5)", 3),
        ("tl.sum(libdevice.max(tl.arange(0, 4), 0))", 6),
        ("libdevice.float_as_uint(tl.load(out) - 1) >> 31", -1),
        ("libdevice.float2uint_rn(tl.load(out) + 2.0**31)", -(2**31)),
        ("tl.zeros_like(tl.maximum(1, 2)).dtype == tl.int32", 1),
        ("torch.half == torch.float16 != torch.float", 1),
    ],
)
def test_library_functions_have_tritons_types(value, expected, tmp_path):
    imports = "import math, torch\nfrom triton.language.extra import libdevice"
    assert stored(write(tmp_path / "k.py", imports + STORE.replace("VALUE", value))) == expected


def test_what_python_alone_knows_is_never_guessed(tmp_path):
    source = "import gpus\nFAST = gpus.is_fast()\nif FAST:\n    VALUE = 1\nelse:\n    VALUE = 2"
    path = write(tmp_path / "k.py", source + STORE)
    message = refusal(path, "--signature", "*fp32")
    assert f"'VALUE' depends on the condition at {path}:5" in message
    assert "gpus.is_fast" in message
    assert [stored(path, "-D", d) for d in ("FAST=True", "FAST=False", "VALUE=7")] == [1, 2, 7]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("tl.async_task(p)", "triton.language.async_task is not supported"),
        ("tl.static_assert(p.dtype.is_int(), 'ints only')", "static_assert fails: ints only"),
        ("tl.static_assert(n > 0)", "needs a condition known at compile time"),
        ("tl.load(n)", "the address must be a pointer, but got a run-time i32"),
        ("tl.load(p, boundary_check=(0,))", "boundary_check needs a block pointer"),
        ("p.to(tl.int32)", "a pointer converts to a pointer, a 64-bit integer or a bool"),
        ("tl.where(n > 0, p, 0)", "a choice needs pointers to one type"),
        ("tl.make_block_ptr(p, (n,), (n, 1), (0, 0), (4, 4), (1, 0))", "shape must have 2 entries"),
        ("n.to(tl.float16, 'up')", "fp_downcast_rounding must be"),
        ("x = n.no_such", "a run-time i32 has no attribute 'no_such'"),
        ("x = 10**20", "this constant does not fit 64 bits"),
        ("x = 2**64 - 1 + 5", "this constant does not fit 64 bits"),
        ("x = tl.zeros((4, 4), tl.bfloat16); tl.dot(x, x, out_dtype=x.dtype)", "out_dtype cannot"),
        ("x = 1 // 0", "this divides by zero"),
        ("with n: pass", "'with' is not supported here"),
        ("raise ValueError()", "the code reaches this 'raise'"),
        ("x = [i for i in range(n)]", "a range of constants"),
    ],
)
def test_bad_kernels(statement, message, tmp_path):
    path = write(tmp_path / "k.py", P_AND_N.format(statement))
    first_line = refusal(path, "--signature", "*fp32, i32").splitlines()[0]
    assert re.search(rf"k\.py:5:\d+: error: .*{re.escape(message)}", first_line)


@pytest.mark.parametrize(
    "source",
    [
        "VALUE = 0\nwhile True:\n    VALUE += 1",
        "def f(): return f()\nVALUE = f()",
        "VALUE = len([0] * 2**60)",
        "VALUE = len(list(range(2**60)))",
        "VALUE = 'a'\nfor i in range(99):\n    VALUE += VALUE",
        "from k import VALUE",
        "import x\nVALUE = 0\n" + "if x.y:\n    VALUE += 0\n" * 200 + "VALUE = VALUE.no_such",
    ],
)
def test_endless_host_code_is_refused(source, tmp_path):
    assert "error: " in refusal(write(tmp_path / "k.py", source + STORE), "--signature", "*fp32")


def test_the_interpreter_keeps_made_pointers_inside_the_arguments(tmp_path):
    path = write(tmp_path / "k.py", P_AND_N.format("tl.store(n.to(p.dtype), 1)"))
    np.save(x := tmp_path / "x.npy", np.zeros(4, np.float32))
    flags = ["--signature", "*fp32, i64", "--grid", "1", "--device", "interpreter", f"p={x}"]
    assert "outside every argument's buffer" in refusal(path, *flags, "n=4096", command="run")
    assert "no multiple of 4" in refusal(path, *flags, "n=4097", command="run")


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("N = 1\ndef set(n):\n    global N; N = n", "N"),
        ("N = [1]\ndef set(n):\n    N[0] = n", "N[0]"),
        ("N = [1]\ndef set(n):\n    N.insert(0, n)\nset(1)\ndef host(n): set(n)", "N[0]"),
    ],
)
def test_a_global_that_may_change_before_a_launch_is_not_read(source, value, tmp_path):
    path = write(tmp_path / "k.py", source + STORE.replace("VALUE", value))
    assert f"'N' may be changed by way of {path}:5" in refusal(path, "--signature", "*fp32")
    assert stored(path, "-D", "N=" + value.replace("N[0]", "[N]").replace("N", "2")) == 2


def test_what_a_kernel_calls_cannot_change_a_global(tmp_path):
    source = "L = []\n@triton.constexpr_function\ndef f(items):\n    items.append(1)\n"
    source += "@triton.constexpr_function\ndef g():\n    f(L)\n    return len(L)"
    path = write(tmp_path / "k.py", source + STORE.replace("VALUE", "g()"))
    assert "cannot be changed here" in refusal(path, "--signature", "*fp32")


def test_an_ordinary_file_keeps_its_constants(tmp_path):
    source = """
        import argparse, logging, os, torch, vendor
        logger = logging.getLogger(__name__)
        SIZES, OPTIONS = [2, 4], {"scale": 3}
        SHIFT = tl.constexpr(int(os.getenv("NO_SUCH_VARIABLE", "10")))
        CONFIGS = [triton.Config({"B": b}) for b in SIZES]

        @vendor.entry()
        @vendor.autotune(configs=CONFIGS, key=vendor.keys())
        @triton.jit
        def other(out, B: tl.constexpr): pass

        @vendor.entry()
        @triton.autotune(configs=CONFIGS, key=[], **vendor.options())
        @triton.jit
        def kernel(out, B: tl.constexpr):
            tl.store(out, B * OPTIONS["scale"] + SHIFT + SIZES[1] + Function.ONE)

        @torch.library.custom_op("a::b", mutates_args=())
        def wrapper(x: torch.Tensor) -> torch.Tensor:
            logger.info(f"{OPTIONS} {max(SIZES)}")
            out = torch.empty(x.shape[0] * OPTIONS["scale"])
            for size in SIZES:
                kernel[lambda meta: (triton.cdiv(size, meta["B"] + SHIFT),)](out)
            return out

        class Function(torch.autograd.Function):
            ONE = 1
            @staticmethod
            def forward(ctx, x): return wrapper(x)

        @triton.jit
        def plain(options: tl.constexpr): pass
        plain[(1,)](options=OPTIONS)

        print(Function.apply(torch.ones(SIZES[0], device="cuda")))
        if __name__ == "__main__":
            globals().update(vars(argparse.ArgumentParser().parse_args()))
    """
    assert stored(write(tmp_path / "k.py", source)) == 21


def test_the_arm_that_defines_the_kernel_has_run(tmp_path):
    inside = textwrap.indent("VALUE = 3" + STORE, "    ")
    assert stored(write(tmp_path / "k.py", f"import x\nVALUE = 1\nif x.y():\n{inside}")) == 3


@pytest.mark.parametrize(
    "source",
    [
        "try:\n    import no_such\n    VALUE = 3\nKERNEL\nexcept ImportError:\n    VALUE = 1",
        "try:\n    import numpy\n    VALUE = 1\nexcept ImportError:\n    VALUE = 3\nKERNEL",
        "import x\nwith x.y():\n    VALUE = 1\n    x.z()\n    VALUE = 3\nKERNEL",
        "try:\n    import no_such\n    VALUE = 3\nexcept ImportError:\n    raise\nif 1:\nKERNEL",
        "import x\ndef host(n):\n    if n: return\n    x.y(n)\nKERNEL\n    VALUE = 3\n    return n",
    ],
)
def test_the_way_to_the_kernel_has_been_taken(source, tmp_path):
    source = source.replace("KERNEL", textwrap.indent(STORE, "    "))
    assert stored(write(tmp_path / "k.py", source)) == 3


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("x = ~True", -2),
        ("x = ~(2 > 3) + (True + True) * 10 - True", 18),
        ("b = True; x = ~b", 0),
        ("b = 2 > 3; x = ~b", 1),
        ("b = True; x = b + b", 0),
        ("n = 3; x = ~(n > 2) + ~(not n)", 1),
        ("x = ~FLAG & 6", 6),
        ("x = 1 // 0.1 + (-(2**63) // 2**63) + (2**64 - 1) % -4", 7),
    ],
)
def test_a_constant_is_pythons_until_it_is_assigned(statements, expected, tmp_path):
    kernel = STORE.replace("tl.store(out, VALUE)", f"{statements}; tl.store(out, x)")
    assert stored(write(tmp_path / "k.py", "FLAG = tl.constexpr(True)" + kernel)) == expected


def test_a_kernel_takes_members_of_enumerations(tmp_path):
    source = """
        import enum
        class Mode(enum.Enum):
            OFF, ON = 0, 5
        class Size(enum.IntEnum):
            SMALL = 4
        @triton.jit
        def kernel(out, MODE: tl.constexpr):
            lanes = tl.sum(tl.arange(0, Size.SMALL) * Size.SMALL)
            if MODE and MODE != 0:
                tl.store(out, lanes + MODE.value * 100 + (MODE is Mode.ON) + len(MODE.name) * 1000)
    """
    path = write(tmp_path / "k.py", source)
    assert [stored(path, f"-DMODE=Mode.{name}") for name in ("OFF", "ON")] == [3024, 2525]


def test_a_decorator_may_swap_in_libdevices_function(tmp_path):
    source = """
import vendor
try:
    device = vendor.load()
except ImportError:
    device = tl.extra.libdevice
def prefer_device(function):
    return getattr(device, function.__name__, function)
@prefer_device
@triton.jit
def rint(x): return x
@vendor.wrap
@prefer_device
@triton.jit
def triple(x): return 3 * x
"""
    value = "triple(rint(tl.load(out) + 1.75))"
    assert stored(write(tmp_path / "k.py", source + STORE.replace("VALUE", value))) == 6


@pytest.mark.parametrize(("device", "major"), list(zip(HOST, [9, 9, 8], strict=True)), ids=str)
def test_source_is_told_its_target(device, major, tmp_path):
    source = """
import torch
MAJOR = torch.cuda.get_device_capability()[0] * torch.cuda.get_device_properties(0).major
ARCH = triton.runtime.driver.active.get_current_target().arch
VALUE = MAJOR * 1000 + ARCH + tl.target_info.cuda_capability_geq(9)
VALUE += torch.finfo(torch.float8_e4m3fn).max + torch.iinfo(torch.int8).min
"""
    path, flags = write(tmp_path / "k.py", source + STORE), ["--signature", "*i32", "--grid", "1"]
    out = run(path, *flags, device=device, out=np.int32([0]))["out"]
    assert out == major * major * 1000 + major * 10 + (major == 9) + 448 - 128


def test_names_outside_ascii(tmp_path):
    path = write(
        tmp_path / "k.py", "größe = 3\n长度, β1 = größe * 2, 1\nVALUE = 长度 + β1\n" + STORE
    )
    assert stored(path) == 7
    for source, cause in [
        ("@triton.jit\ndef kernel(α): pass", "a run-time parameter must be ASCII, but is 'α'"),
        ("@triton.jit\ndef größe(p): pass", "a kernel must be ASCII"),
        ("VALUE =\N{NO-BREAK SPACE}1\n" + STORE, ":3:8: error: this character is neither ASCII"),
        ("VALUE = \N{LEFT DOUBLE QUOTATION MARK}a\n" + STORE, ":3:9: error: this character"),
    ]:
        assert cause in refusal(write(path, source), "--signature", "*fp32")


PRINTS = """
@triton.jit
def kernel(p, n):
    total = 0.0
    for i in range(n):
        t = tl.load(p + tl.arange(0, 4))
        tl.static_print("t", t, p, f"{t.shape}", sep="|")
        total += tl.sum(t)
    for j in tl.static_range(2):
        tl.static_print(j, p.dtype, None)
    tl.store(p, total)
"""


@pytest.mark.parametrize(
    "words",
    [
        ["compile", "-o", "k.tmod"],
        ["run", "--device=interpreter"],
        ["run", "--device=sim", "--check"],
    ],
    ids=" ".join,
)
def test_static_print_prints_once(words, tmp_path):
    write(tmp_path / "k.py", PRINTS)
    np.save(tmp_path / "p.npy", np.ones(4))
    values = ["p=p.npy", "n=2"] if words[0] == "run" else []
    result = Tilec(tmp_path)(*words, "k.py", "--signature=*fp32, i32", "--grid=1", *values)
    assert re.findall(r"^k.py:(\d+):\d+: printed: (.*)", result.stderr, re.M) == [
        ("9", "t|fp32[4]|pointer<fp32>[]|(4,)"),
        ("12", "0 pointer<fp32> None"),
        ("12", "1 pointer<fp32> None"),
    ]


def test_static_print_comes_before_an_error(tmp_path):
    path = write(tmp_path / "k.py", PRINTS.replace("total)", "totl)"))
    message = refusal(path, "--signature=*fp32, i32")
    assert 0 < message.index("printed: 1 ") < message.index("error: ")


def test_a_kernel_makes_a_named_tuple(tmp_path):
    source = """
    from typing import NamedTuple

    class State(NamedTuple):
        total: tl.tensor
        count: tl.tensor

    @triton.jit
    def kernel(p, n):
        state = State(0.0, count=0)
        for i in range(n):
            state = State(state.total + tl.load(p + i), state.count + 1)
        total, count = state
        tl.store(p, total / count)
    """
    flags = ["--signature", "*fp32, i32", "--grid", "1"]
    values = np.array([1, 2, 6, 100], np.float32)
    assert run(write(tmp_path / "k.py", source), *flags, p=values, n=3)["p"][0] == 3
