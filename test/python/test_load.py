"""tilec.load on host arrays, and on the stand-in for a GPU."""

import functools
import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from harness import DTYPES
from numpy.testing import assert_array_equal

import tilec

ROOT = Path(__file__).parents[2]
AXPY = """
@kernel(grid=(M,))
def axpy(x: T[M, N], y: T[M, N], a: f32 = 2, T: const = f32):
    m = program_id(0)
    for n in range(0, N, 32):
        y[m, n : n + 32] = x[m, n : n + 32].to(f32) * a + y[m, n : n + 32].to(f32)
"""
FILL = """
@kernel(grid=(1,))
def fill(out: T[1], value: T, T: const):
    out[0] = value
"""
on_each_host = pytest.mark.parametrize("host", ["cpu", "interpreter", "sim"])


@pytest.fixture
def pair(rng):
    return rng.integers(-3, 4, (2, 3, 37)).astype(np.float32)


@on_each_host
def test_gemm_on_views_of_larger_arrays(rng, host):
    constants = {"T": np.float16, "BM": 64, "BN": 32, "BK": 64}
    module = tilec.load(ROOT / "examples/gemm.tile", device=host, **constants)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(70, 50), (41, 24)])
    whole = np.full((72, 30), np.nan, np.float16)
    expected = whole.copy()
    expected[1:71, 3:27] = a[:, 1:42] @ b
    module.gemm(a[:, 1:42], b, c=whole[1:71, 3:27])
    assert_array_equal(whole, expected)


@on_each_host
def test_arguments_may_overlap(host, pair):
    expected = pair.copy()
    expected[0] *= 4
    tilec.load_source(AXPY, device=host).axpy(pair[0], pair[0], 3)
    assert_array_equal(pair, expected)


@pytest.mark.parametrize("name", DTYPES)
def test_every_type_as_array_scalar_and_constant(name):
    dtype = np.dtype(DTYPES[name])
    value = {"b": True, "i": -(1 << dtype.itemsize * 8 - 1), "u": (1 << dtype.itemsize * 8) - 1}
    value = value.get(name[0] if name != "bf16" else "", 0.3)
    for constant, given in [(name, value), (DTYPES[name], dtype.type(value))]:
        out = np.zeros(1, dtype)
        tilec.load_source(FILL, T=constant).fill(out, given)
        assert out[0] == dtype.type(value)


def test_constants_stay_values():
    source = """
@kernel(grid=(1,))
def pick(out: f32[3], MODE: const, SIZES: const, LOW: const, BIAS: const = 1):
    out[0] = 1 if MODE == 'a"\\nb' else 0
    out[1] = SIZES[1] if BIAS is None else 0
    out[2] = LOW
"""
    out = np.zeros(3, np.float32)
    tilec.load_source(source, MODE='a"\nb', SIZES=(4, 5), LOW=-np.inf, BIAS=None).pick(out)
    assert_array_equal(out, [1, 5, -np.inf])


def test_a_kernel_describes_itself():
    module = tilec.load_source(AXPY)
    assert list(module) == ["axpy"] and module["axpy"] is module.axpy
    assert str(inspect.signature(module.axpy)) == "(x, y, a=2.0)"
    assert [p.is_written for p in module.axpy.params] == [False, True, False]
    assert b".entry axpy" in module.compile("ptx")
    with pytest.raises(AttributeError, match="no kernel 'gemm'; it has axpy"):
        _ = module.gemm


def read_only(array):
    array.flags.writeable = False
    return array


BAD_CALLS = [
    (
        lambda x, y: (x.astype(ml_dtypes.bfloat16), y),
        "axpy: argument 'y' holds f32, but needs bf16",
    ),
    (lambda x, y: (x.astype(">f4"), y), "holds >f4"),
    (lambda x, y: (x.astype(complex), y), "holds complex128"),
    (lambda x, y: (x[0], y), "has rank 1, but needs rank 2"),
    (lambda x, y: (x[:2], y), "argument 'y' has size 3 on axis 0, but M is 2"),
    (lambda x, y: (x, read_only(y)), "'y' is read-only"),
    (lambda x, y: (np.ma.masked_less(x, 0), y), "'x' has a mask"),
    (lambda x, y: (x.tolist(), y), "'x' is a value of type list, not an array"),
    (lambda x, y: (x.tolist(), None), "'x' is a value of type list, not an array"),
    (lambda x, y: (x, y, "2"), "'a' is a value of type str, but needs a scalar f32"),
    (lambda x, y: (x, y, x), "'a' is an array"),
    (lambda x, y: (x, y, 1 << 2000), "f32 cannot hold"),
]


@pytest.mark.parametrize(("arguments", "message"), BAD_CALLS)
def test_bad_calls(pair, arguments, message):
    before = pair.copy()
    with pytest.raises(tilec.ArgumentError, match=message):
        tilec.load_source(AXPY).axpy(*arguments(*pair))
    assert_array_equal(pair, before)


@pytest.mark.parametrize(("value", "message"), [(128, "i8 cannot hold"), (1.0, "type float")])
def test_integers_are_not_rounded_or_wrapped(value, message):
    with pytest.raises(tilec.ArgumentError, match=message):
        tilec.load_source(FILL, T="i8").fill(np.zeros(1, np.int8), value)


def test_bad_loads(tmp_path):
    with pytest.raises(tilec.CompileError, match=r"(?s)mine.tile:4:9: error: .*program_di\(0\)"):
        tilec.load_source(AXPY.replace("program_id", "program_di"), "mine.tile")
    with pytest.raises(tilec.CompileError, match="no constant or dimension 'BLOCK'"):
        tilec.load_source(AXPY, BLOCK=1)
    with pytest.raises(tilec.ArgumentError, match="the constant 'T' must be"):
        tilec.load_source(AXPY, T={})
    with pytest.raises(tilec.ArgumentError, match="zero byte"):
        tilec.load_source(AXPY + "\0")
    with pytest.raises(tilec.ArgumentError, match="device must be"):
        tilec.load_source(AXPY, device="tpu")
    with pytest.raises(FileNotFoundError):
        tilec.load(tmp_path / "none.tile")
    (tmp_path / "cut.tmod").write_bytes(tilec.load_source(FILL, T="i8").compile()[:-1])
    with pytest.raises(tilec.ModuleError, match="cut.tmod: the module is cut short"):
        tilec.load(tmp_path / "cut.tmod")


@pytest.mark.parametrize("host", ["interpreter", "sim"])
def test_a_pointer_reaches_to_the_end_of_its_storage(host):
    source = "@kernel(grid=(1,))\ndef poke(p: ptr[i32], at: i32):\n    store(p + at, 9)\n"
    poke, memory = tilec.load_source(source, device=host).poke, np.zeros(8, np.int32)
    poke(memory[2:3], 5)
    assert_array_equal(memory, [0] * 7 + [9])
    with pytest.raises(tilec.KernelError, match="source.tile:3"):
        poke(memory[2:3], 6)


def test_the_environment_picks_the_host_device(monkeypatch, cache, pair):
    monkeypatch.setenv("TILEC_DEVICE", "interpreter")
    axpy = tilec.load_source(AXPY).axpy
    axpy(*pair)
    assert len(list(cache.glob("*.tcache"))) == 1  # The interface.
    monkeypatch.setenv("TILEC_DEVICE", "sim")
    axpy(*pair)
    assert len(list(cache.glob("*.tcache"))) == 2


def test_the_libraries_load_beside_tritons_llvm():
    """Triton's library exports its own LLVM's names, which ours must neither use nor hide."""
    program = f"""
import os, sys
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
from triton._C.libtriton import llvm
import tilec
llvm.init_targets()
assert b".entry axpy" in tilec.load_source({AXPY!r}).compile("ptx")
llvm.context()
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT / "python", capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_the_state_of_the_process_does_not_matter(tmp_path):
    """Decimal commas, rounding towards zero, and no status for children."""
    (tmp_path / "definition").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    # It warns of the other categories, and says so in its status.
    subprocess.run(["localedef", "-ci", "definition", "./comma"], cwd=tmp_path, capture_output=True)
    if not (tmp_path / "comma/LC_NUMERIC").exists():
        pytest.skip("localedef cannot make a locale")
    program = f"""
import ctypes, locale, os, signal, numpy, tilec
os.environ["LOCPATH"] = {str(tmp_path)!r}
locale.setlocale(locale.LC_NUMERIC, "comma")
assert locale.str(0.5) == "0,5"
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
source = "@kernel(grid=(1,))\\ndef tenth(y: f64[1]):\\n    y[0] = 0.1\\n"
outputs = numpy.zeros((2, 1))
ctypes.CDLL("libm.so.6").fesetround(0xC00)
for device, y in zip(["interpreter", "sim"], outputs):
    tilec.load_source(source, device=device).tenth(y)
assert tilec.load_source(source).compile("cubin")[1:4] == b"ELF"
print(*(y.hex() for y in outputs.flat))
"""
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=ROOT / "python", text=True
    )
    assert output.split() == [(0.1).hex()] * 2


@on_each_host
def test_print_and_assert(host, capsys):
    source = """
@kernel(grid=(1,))
def show(x: i32[1]):
    print("value", x[0])
    device_assert(x[0] > 0, "too low")
"""
    show = tilec.load_source(source, device=host).show
    show(np.array([4321], np.int32))
    assert capsys.readouterr().out.count("4321") == 1
    with pytest.raises(tilec.KernelError, match="too low"):
        show(np.array([-77], np.int32))
    printed = capsys.readouterr().out
    assert "-77" in printed and "4321" not in printed


@on_each_host
def test_a_graph(rng, host):
    source = """
@kernel(grid=(cdiv(N, 32),))
def double(x: i32[N], y: i32[N]):
    i = program_id(0) * 32
    y[i : i + 32] = x[i : i + 32] * 2

@graph
def quadruple(x: i32[N], y: i32[N]):
    t = empty((N,), i32)
    double(x, t)
    double(t, y)
"""
    x, y = rng.integers(0, 99, (2, 45), np.int32)
    tilec.load_source(source, device=host).quadruple(x, y)
    assert_array_equal(y, 4 * x)


def test_the_compiler_exports_only_its_header():
    library = tilec._native.library_folder() / "libtilec-compiler.so"
    table = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    names = {line.split()[-1].split("@")[0] for line in table.splitlines() if " A " not in line}
    header = (ROOT / "compiler/include/tilec_compiler.h").read_text()
    assert names == {
        part.split("(")[0].split()[-1].lstrip("*") for part in header.split("_API")[1:]
    }


class TestOnGpu:
    """A kernel's second call with PyTorch's or CuPy's arrays takes its shortcut."""

    @pytest.mark.parametrize(
        ("library", "stream"), [("torch", 0x7F00_0000_1000), ("cupy", 0x2000), ("foreign", 0x7000)]
    )
    def test_each_library_gives_its_stream(self, gpu, pair, library, stream):
        axpy = tilec.load_source(AXPY).axpy
        x, y = map(getattr(gpu, library), pair)
        axpy(x, y)
        axpy(x[1:, 3:], y[:2, :-3], a=-1)
        expected = 2 * pair[0] + pair[1]
        expected[:2, :-3] -= pair[0, 1:, 3:]
        assert_array_equal(y.numpy(), expected)
        assert gpu.stream == stream

    def test_the_other_streams_are_waited_for(self, gpu, pair):
        axpy, ours, (x, y) = tilec.load_source(AXPY).axpy, 0x7F00_0000_1000, pair
        for arguments, stream, others in [
            ((gpu.foreign(x), gpu.foreign(y, stream=0x8000)), 0x7000, {0x8000}),
            ((gpu.foreign(x, stream=None), gpu.foreign(y)), 0x7000, set()),
            ((gpu.foreign(x), gpu.torch(y)), ours, {0x7000}),
            ((gpu.torch(x), gpu.foreign(y, stream=ours)), ours, set()),
            ((gpu.torch(x), gpu.cupy(y)), ours, {0x2000}),
        ]:
            for _ in range(2):
                waits = gpu.waits_in(functools.partial(axpy, *arguments))
                assert waits == [others, {stream} if others else set()] and gpu.stream == stream
        gpu.is_capturing = True
        assert gpu.waits_in(lambda: axpy(*arguments)) == [set(), set()]

    def test_a_shortcut_keeps_autograd_right(self, gpu, pair):
        axpy, (x, y) = tilec.load_source(AXPY).axpy, map(gpu.torch, pair)
        axpy(x, y), axpy(x, y)
        x.requires_grad = True
        with pytest.raises(tilec.ArgumentError, match="'x' requires a gradient"):
            axpy(x, y)
        gpu.has_gradients = False
        axpy(x, y)
        assert (x._version, y._version) == (0, 3)

    @pytest.mark.parametrize("library", ["torch", "cupy"])
    def test_the_shortcut_is_taken(self, gpu, pair, monkeypatch, library):
        axpy, make = tilec.load_source(AXPY).axpy, getattr(gpu, library)
        x, y = map(make, pair)
        axpy(x, y)
        monkeypatch.delattr(tilec.Kernel, "_launch")
        with ThreadPoolExecutor(4) as pool:
            outputs = [make(pair[1]) for _ in range(16)]
            list(pool.map(lambda i: axpy(x, outputs[i], i), range(16)))
        for i, output in enumerate(outputs):
            assert_array_equal(output.numpy(), i * pair[0] + pair[1])

    @pytest.mark.parametrize(("library", "stream"), [("torch", 0x7F00_0000_1001), ("cupy", 0x2001)])
    def test_the_arrays_choose_the_device(self, gpu, pair, library, stream):
        axpy, make = tilec.load_source(AXPY).axpy, getattr(gpu, library)
        axpy(make(pair[0]), make(pair[1]))
        axpy(make(pair[0], 1), make(pair[1], 1))
        assert (gpu.stream, gpu.device) == (stream, 0)

    def test_checks_outlast_the_first_call(self, gpu, pair):
        axpy = tilec.load_source(AXPY).axpy
        x, y = map(gpu.torch, pair)
        axpy(x, y)
        launches = gpu.launches
        for arguments, message in [
            ((x, pair[1]), "'x' is on GPU 0, but 'y' is in host memory"),
            ((x, gpu.torch(pair[1], 1)), "'x' is on GPU 0, but 'y' is on GPU 1"),
            ((x, gpu.torch(pair[1].astype(np.int32))), "holds i32"),
            ((x[0], y[None]), "has rank 1"),
            ((x[:2], y), "M is 2"),
            ((x, y, y), "'a' is an array"),
            ((gpu.foreign(pair[0], mask=x), y), "'x' has a mask"),
        ]:
            with pytest.raises(tilec.ArgumentError, match=message):
                axpy(*arguments)
        assert gpu.launches == launches
        with pytest.raises(tilec.ArgumentError, match="device is 'sim', but the arrays are on GPU"):
            tilec.load_source(AXPY, device="sim").axpy(x, y)
        with pytest.raises(
            tilec.ArgumentError, match="device is 'gpu', but the arrays are in host"
        ):
            tilec.load_source(AXPY, device="gpu").axpy(*pair)

    @pytest.mark.parametrize("name", ["bool", "i8", "u64", "f16", "bf16", "f32", "f64"])
    def test_scalars_arrive_alike_both_ways(self, gpu, name):
        fill = tilec.load_source(FILL, T=name).fill
        values = {"bool": [True], "i8": [-128], "u64": [2**64 - 1]}.get(name, [0.3, -1e300, 5])
        for value in values[:1] + values:
            out = gpu.torch(np.zeros(1, DTYPES[name]))
            fill(out, value)
            with np.errstate(over="ignore"):
                assert out.numpy()[0] == np.array(value).astype(DTYPES[name])

    def test_a_compiled_module(self, gpu, pair, tmp_path):
        (tmp_path / "axpy.tmod").write_bytes(tilec.load_source(AXPY).compile())
        axpy = tilec.load(tmp_path / "axpy.tmod").axpy
        x, y = map(gpu.torch, pair)
        axpy(x, y)
        assert_array_equal(y.numpy(), 2 * pair[0] + pair[1])
        with pytest.raises(tilec.DeviceError, match="--target cpu adds"):
            axpy(*pair)
        with pytest.raises(tilec.ArgumentError, match="compiled already"):
            tilec.load(tmp_path / "axpy.tmod", T="f16")


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        ({"target": "sm_90"}, tilec.CompileError, "unknown target 'sm_90'"),
        ({"target": 90}, tilec.ArgumentError, "are strings, but got 90"),
        ({"switches": {"tmaa": 0}}, tilec.CompileError, "tmaa"),
        ({"switches": ["tma=0"]}, tilec.ArgumentError, "switches must be a dict"),
    ],
)
def test_bad_options_are_refused_at_once(options, kind, cause):
    with pytest.raises(kind, match=cause):
        tilec.load_source(AXPY, **options)


def test_source_is_text_and_may_be_indented():
    assert len(tilec.load_source(AXPY.replace("\n", "\n    "))) == 1
    with pytest.raises(tilec.ArgumentError, match="are strings, but got b'"):
        tilec.load_source(AXPY.encode())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("host", ["interpreter", "sim"])
def test_static_print_goes_to_stdout_once(host, capsys):
    source = AXPY + '    static_print("row\\nof", x[m, :], T)\n'
    kernel, x = tilec.load_source(source, device=host).axpy, np.ones((1, 4), np.float32)
    for _ in range(2):
        kernel(x, x)
    assert capsys.readouterr().out == "row\nof f32[N] f32\n"
