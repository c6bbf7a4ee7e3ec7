"""from_triton's calling convention. test/triton tests the language."""

import enum
import inspect
import math
import os
import re
import shutil
import subprocess
from collections import namedtuple
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
import triton_helpers
from harness import BUILD
from numpy.testing import assert_array_equal
from triton.runtime.interpreter import InterpretedFunction
from triton.tools.tensor_descriptor import TensorDescriptor
from triton_helpers import step as helpers_step

import tilec
from tilec import from_triton

HANDLE = object()


@triton.jit
def scale(x, y, n, factor=2, bias=None, BLOCK: tl.constexpr = 16):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, mask=i < n) * factor
    if bias is not None:
        value += tl.load(bias + i, mask=i < n)
    tl.store(y + i, value, mask=i < n)


def blocks(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


class Array(np.ndarray):
    """Triton's TensorDescriptor asks its base for this."""

    def data_ptr(self):
        return self.ctypes.data


@pytest.fixture(params=["interpreter", "sim", "torch", "cupy"])
def place(request, monkeypatch):
    """Functions that put an array there, and that fetch it."""
    if request.param in ("interpreter", "sim"):
        monkeypatch.setenv("TILEC_DEVICE", request.param)
        return lambda array: array.copy().view(Array), np.asarray
    for function in (scale, described):
        vars(function).pop("_tilec", None)  # Its shortcuts hold the last test's stand-ins.
    return getattr(request.getfixturevalue("gpu"), request.param), lambda array: array.numpy()


def result_of(kernel, *args, **kwargs):
    out = np.full(1, -1, np.int64)
    from_triton(kernel)[1,](out, *args, **kwargs)
    return out[0]


def test_calls_that_differ_in_every_way(place, rng):
    """Each is made twice, in turn with the others, so that no cache can mix two up."""
    to, back = place
    data = rng.integers(-9, 9, 50).astype(np.float32)
    calls = [
        (np.float32, 0, 37, {}),
        (np.float32, 0, 32, {}),
        (np.float32, 0, 1, {}),
        (np.float32, 1, 37, {}),
        (np.float32, 0, 37, {"factor": 0.5}),
        (np.float32, 0, 37, {"factor": 1 << 33}),
        (np.float32, 0, 37, {"BLOCK": 64, "num_warps": 1, "num_stages": 2, "debug": False}),
        (ml_dtypes.bfloat16, 0, 37, {"factor": True}),
    ]
    for dtype, start, n, keywords in calls * 2:
        x, y = to(data.astype(dtype)), to(np.full(50, 77, dtype))
        from_triton(scale)[blocks](x[start:], y, n, **keywords)
        expected = np.r_[data[start:][:n] * keywords.get("factor", 2), [77] * (50 - n)]
        assert_array_equal(back(y).astype(np.float64), expected)
    from_triton(scale)[[3, np.int64(1)]](y=y, x=x, n=37, bias=x)
    assert_array_equal(back(y)[:37].astype(np.float32), 3 * data[:37])


def test_the_shortcut_is_taken(gpu, monkeypatch):
    kernel = from_triton(triton.jit(scale.fn))
    x, y = gpu.torch(np.ones(40, np.float32)), gpu.torch(np.zeros(40, np.float32))
    first = kernel[blocks](x, y, 20, 3.0, num_warps=2)
    for grid in [(), (1, 1, 1, 1), (1.0,), (-1,), (1 << 31,), 4]:
        with pytest.raises(tilec.ArgumentError, match="grid"):
            kernel[grid](x, y, 20, 3.0, num_warps=2)
    monkeypatch.delattr(type(kernel), "_launch")
    assert kernel[blocks](x, y, 39, 4.0, num_warps=2) is first
    assert_array_equal(y.numpy(), [4] * 39 + [0])
    assert gpu.stream == 0x7F00_0000_1000


def test_signatures_follow_tritons_rules():
    @triton.jit(do_not_specialize=["b"], do_not_specialize_on_alignment=[3])
    def kernel(out, a, b, c, d: tl.int64, e: tl.float64, f: "tl.const"):
        pass

    def signature(value, out=np.int64):
        return from_triton(kernel)._specialize([out, *[value] * 5, np.int8], {})[0].signature

    assert signature(1) == "*i64:16, i32:1, i32, i32:1, i64, fp64, *ki8:16"
    assert signature(-32) == "*i64:16, i32:16, i32, i32, i64:16, fp64, *ki8:16"
    assert signature(1 << 31).startswith("*i64:16, i64:16, i64, i64,")
    assert signature(1 << 63).startswith("*i64:16, u64:16, u64, u64,")
    assert signature(True, np.zeros(9, np.bool_)[1:]).startswith("*u1, u1, u1, u1,")


@triton.jit
def negate(x):
    return -x


class Mode(enum.IntEnum):
    UP = 1
    DOWN = 2


class Color(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Options:
    width: int


def test_constants_of_every_kind():
    @triton.jit
    def typed(out, value, T: tl.constexpr):
        tl.store(out, value.to(T))

    @triton.jit
    def same(out, A: tl.constexpr, B: tl.constexpr):
        tl.store(out, A == B)

    @triton.jit
    def apply(out, value, F: tl.constexpr):
        tl.store(out, F(value))

    @triton.jit
    def sign(out, X: tl.constexpr):
        tl.store(out, tl.full((), X, tl.float32).to(tl.int32, bitcast=True))

    @triton.jit
    def parts(out, SIZES: tl.constexpr, OPTIONS: tl.constexpr, MODE: tl.constexpr):
        tl.store(out, SIZES[1] * OPTIONS.width * (1 if MODE == Mode.UP else -1))

    assert [result_of(typed, 300, T) for T in (tl.int8, tl.int16)] == [44, 300]
    text = 'a, b="\n'
    pairs = [(text, text), (text, "a"), (Color.RED, Color.RED), (Color.RED, Color.BLUE)]
    assert [result_of(same, *pair) for pair in pairs] == [1, 0, 1, 0]
    assert [result_of(apply, -5, F) for F in (negate, helpers_step, tl.abs)] == [5, 5, 5]
    assert result_of(apply, 5, negate) == -5
    bits = [result_of(sign, X) for X in (0.0, -0.0, 1, math.inf)]
    assert bits == [0, -(1 << 31), 0x3F800000, 0x7F800000]
    assert result_of(parts, (2, 3), Options(5), Mode.DOWN) == -15


def test_fusion_can_be_turned_off():
    @triton.jit
    def kernel(x):
        tl.store(x, tl.load(x) * tl.load(x + 1) + tl.load(x + 2))

    def fuses(**keywords):
        return "fma." in from_triton(kernel).warmup(np.float32, **keywords).asm["ptx"]

    assert fuses() and not fuses(enable_fp_fusion=False)


def test_debugging_is_asked_for_as_in_triton(monkeypatch, capsys):
    def positive(x):
        tl.device_assert(tl.load(x) > 0, "not positive")
        print("x", tl.load(x), hex=True)

    def checks(decorator, **keywords):
        try:
            from_triton(decorator(positive))[(1,)](np.int32([-1]), **keywords)
        except tilec.KernelError as error:
            assert "not positive" in str(error)
            return True
        return False

    debugged = triton.jit(debug=True)
    assert checks(triton.jit, debug=True) and checks(debugged)
    assert not checks(triton.jit) and not checks(debugged, debug=False)
    assert "x: 0xffffffff" in capsys.readouterr().out
    monkeypatch.setattr(triton.knobs.runtime, "debug", True)
    assert checks(triton.jit)


def test_tritons_variables_choose_the_arithmetic(monkeypatch):
    @triton.jit
    def kernel(x):
        at = x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
        tl.store(at, tl.dot(tl.load(at), tl.load(at)) * 3 + 1)

    def code():
        return from_triton(kernel).warmup(np.float32).asm["mlir"]

    assert "tf32" in code() and "contract" in code()
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "0")
    assert "tf32" not in code() and "contract" not in code()


def test_reinterpreted_arrays():
    x, y = np.array([0x38, 0x40], np.uint8).view(Array), np.zeros(2, np.float32)
    from_triton(scale)[1,](triton.reinterpret(x, tl.float8e4nv), y, 2, 3.0)
    assert_array_equal(y, [3, 6])


def test_tuples():
    @triton.jit
    def kernel(out, pointers, numbers):
        tl.store(out, tl.load(pointers[0]) * numbers[0] + tl.load(pointers[1]) * numbers[1][0])

    a, b = np.array([3], np.int32), np.array([5], np.int8)
    assert result_of(kernel, (a, b), (1, (100, None))) == 503

    @triton.jit
    def named(out, pair, PAIR: tl.constexpr):
        tl.store(out, pair.x * 1000 + pair[1] * 100 + PAIR.x * 10 + PAIR[1])

    xy, yx = namedtuple("xy", "x y"), namedtuple("yx", "y x")
    assert result_of(named, xy(2, 3), xy(4, 5)) == 2345
    assert result_of(named, yx(2, 3), xy(4, 5)) == 3345
    assert result_of(named, xy(2, 3), yx(4, 5)) == 2355


@triton.jit
def described(source, target, BLOCK: tl.constexpr):
    target.store([0, 0], source.load([tl.program_id(0), BLOCK]) + 1)


def test_descriptors(place, rng):
    to, back = place
    for columns in (24, 20):
        data = rng.integers(0, 9, (5, 32)).astype(np.float32)
        x, y = to(data), to(np.zeros((8, 16), np.float32))
        x.data_ptr = y.data_ptr = lambda: 0  # For Triton's own check of alignment.
        source = TensorDescriptor(x, [5, columns], [32, 1], [8, 16])
        target = TensorDescriptor(y, [8, 16], [16, 1], [8, 16])
        del x.data_ptr, y.data_ptr
        from_triton(described)[1,](source, target, 16)
        expected = np.ones((8, 16))
        expected[:5, : columns - 16] += data[:, 16:columns]
        assert_array_equal(back(y), expected)


def test_a_descriptors_unknown_fields_are_not_ignored(place):
    @dataclass
    class Newer(TensorDescriptor):
        round_f32_to_tf32: bool = False

    x = place[0](np.zeros((8, 16), np.float32))
    x.data_ptr = lambda: 0
    usual, rounding = (Newer(x, [8, 16], [16, 1], [8, 16], "zero", r) for r in (False, True))
    del x.data_ptr
    from_triton(described)[1,](usual, usual, 0)
    assert ",tf32>" in from_triton(described)[1,](rounding, usual, 0).signature
    usual.layout = "new"
    with pytest.raises(tilec.ArgumentError, match="'source' has layout='new'"):
        from_triton(described)[1,](usual, usual, 0)


def test_errors_point_at_the_users_lines():
    @triton.jit
    def kernel(out):
        tl.store(out, triton_helpers.broken(1))

    with pytest.raises(tilec.CompileError) as caught:
        result_of(kernel)
    inner = inspect.getsourcelines(triton_helpers.broken.fn)[1] + 2
    outer = inspect.getsourcelines(kernel.fn)[1] + 2
    assert str(caught.value).startswith(f"{triton_helpers.__file__}:{inner}:")
    assert f"{__file__}:{outer}:" in str(caught.value)

    @triton.jit
    def lookup(out):
        tl.store(out, HANDLE)

    line = inspect.getsourcelines(lookup.fn)[1] + 2
    with pytest.raises(
        tilec.CompileError, match=f"(?s):{line}:23: .*'HANDLE' is a value of type object"
    ):
        result_of(lookup)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ([[1]], {}, "scale: argument 'n' is a value of type list"),
        ([1 << 64], {}, "more than 64 bits"),
        ([4], {"BLOCK": b""}, "'BLOCK' is b'', which a kernel cannot use"),
        ([4], {"num_wraps": 4}, "'num_wraps' is neither a parameter nor a launch keyword"),
        ([4], {"launch_cooperative_grid": True}, "does not support"),
        ([4], {"num_warps": "many"}, "whole number"),
        ([4], {"bias": np.float32}, "'bias' is not an array that tilec can read"),
        ([], {}, r"scale\(\) missing 1 required positional argument: 'n'"),
    ],
)
def test_bad_calls(arguments, keywords, message):
    x = np.zeros(4, np.float32)
    with pytest.raises(TypeError, match=message):
        from_triton(scale)[1,](x, x, *arguments, **keywords)
    with pytest.raises(tilec.ArgumentError, match="needs a @triton.jit function"):
        from_triton(blocks)


def test_interpreted_functions_and_replacing_triton():
    x, y = np.ones(5, np.float32), np.zeros(5, np.float32)
    original = type(scale).__getitem__
    with tilec.replacing_triton():
        scale[1,](x, y, 5)
        found = InterpretedFunction(scale.fn, do_not_specialize=["n"])[1,](y, y, 1, 3)
    assert_array_equal(y, [6, 2, 2, 2, 2])
    assert ":1," not in found.signature and type(scale).__getitem__ is original


def test_warmup_needs_no_arrays_and_no_gpu(cache):
    kernel = from_triton(triton.jit(scale.fn), target="sm_80")
    compiled = kernel.warmup(np.float16, triton.MockTensor(np.dtype("f2")), 37, grid=(1,))
    assert len(list(cache.glob("*.tcache"))) == 1
    assert ".target sm_80" in compiled.asm["ptx"] and compiled.asm["cubin"][:4] == b"\x7fELF"


def test_host_code_that_asks_about_resources(tmp_path):
    @triton.jit
    def total(x, BLOCK: tl.constexpr):
        tl.store(x, tl.sum(tl.load(x + tl.arange(0, BLOCK))))

    x = np.ones(8192, np.int32)  # A smaller tile would be given fewer warps than it asks for.
    with tilec.replacing_triton(target="sm_80"):
        compiled = total.warmup(x, 8192, num_warps=8, grid=(1,))
    compiled._init_handles()
    compiled[1, 1, 1](x, 8192)
    assert x[0] == 8192 and compiled.metadata.num_warps == 8 and compiled.metadata.shared >= 32
    roots = [os.environ.get(name) for name in ("TILEC_CUDA", "CUDA_HOME")]
    folders = [f"{root}/bin" for root in roots if root] + os.get_exec_path()
    folders += ["/usr/local/cuda/bin", f"{BUILD}/cuda/bin"]
    ptxas = shutil.which("ptxas", path=os.pathsep.join(folders))
    (tmp_path / "k.ptx").write_text(compiled.asm["ptx"])
    command = [ptxas, "-v", "-arch=sm_80", "k.ptx"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert compiled.n_regs == max(map(int, re.findall(r"Used (\d+) registers", log)))


def test_a_launch_keyword_that_is_a_parameter_too_sets_the_warps():
    @triton.jit
    def total(x, num_warps: tl.constexpr):
        tl.store(x, tl.sum(tl.load(x + tl.arange(0, 8192))) + num_warps)

    compiled = tilec.from_triton(total, target="sm_80").warmup(
        np.ones(8192, np.int32), num_warps=16
    )
    assert compiled.metadata.num_warps == 16


class TestAutotune:
    @staticmethod
    def tuned(log, **options):
        def hook(named):
            log.append(named["BLOCK"])

        configs = [triton.Config({"BLOCK": n}, num_warps=1, pre_hook=hook) for n in (8, 16, 32, 64)]

        @triton.autotune(configs, key=["n"], **options)
        @triton.heuristics({"WHOLE": lambda a: a["n"] % a["BLOCK"] == 0})
        @triton.jit
        def kernel(x, total, n, BLOCK: tl.constexpr, WHOLE: tl.constexpr):
            tl.static_assert(BLOCK > 8)
            i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            mask = None if WHOLE else i < n
            value = tl.load(x + i, mask=mask) + 1
            tl.store(x + i, value, mask=mask)
            tl.store(total + i, tl.load(total + i, mask=mask) + value, mask=mask)

        return from_triton(kernel)

    def test_the_host_takes_the_first_config_that_compiles(self):
        kernel, (x, total) = self.tuned([]), np.zeros((2, 40), np.int32)
        kernel[blocks](x, total, 37)
        assert kernel.best_config.kwargs == {"BLOCK": 16}
        assert_array_equal(total, [1] * 37 + [0] * 3)
        with pytest.raises(tilec.ArgumentError, match="the call gives BLOCK"):
            kernel[blocks](x, total, 37, BLOCK=16)

    def test_a_gpu_times_them_and_leaves_no_trace(self, gpu, monkeypatch):
        log, timed = [], tilec._triton.wrappers.seconds_of

        def seconds(*args):
            assert timed(*args) > 0
            return abs(log[-1] - 32)

        monkeypatch.setattr(tilec._triton.wrappers, "seconds_of", seconds)
        prune = {"early_config_prune": lambda configs, named, **_: configs[: named["n"] // 10]}
        kernel = self.tuned(
            log, restore_value=["x"], reset_to_zero=["total"], prune_configs_by=prune
        )
        x, total = (gpu.torch(np.full(40, 5, np.int32)) for _ in range(2))
        kernel[blocks](x, total, 37)
        assert kernel.best_config.kwargs == {"BLOCK": 32} and set(log) == {8, 16, 32}
        assert_array_equal(x.numpy(), [6] * 37 + [5] * 3)
        assert_array_equal(total.numpy(), [6] * 37 + [0] * 3)

        launches = gpu.launches
        kernel[blocks](x, total, n=37)
        assert gpu.launches == launches + 1 and total.numpy()[0] == 13
        gpu.is_capturing = True
        kernel[blocks](x, total, 32)
        assert gpu.launches == launches + 2 and kernel.best_config.kwargs == {"BLOCK": 16}
        gpu.is_capturing = False
        kernel[blocks](x, total, 32)
        assert kernel.best_config.kwargs == {"BLOCK": 32}

    def test_the_first_error_shows_if_no_config_compiles(self):
        prune = {"early_config_prune": lambda configs, named, **_: configs[:1] * 2}
        with pytest.raises(tilec.CompileError, match="static_assert"):
            self.tuned([], prune_configs_by=prune)[blocks](*np.zeros((2, 8), np.int32), 8)
