"""The command lines of `tilec compile` and `tilec run`."""

import os
import re
import resource

import numpy as np
import pytest
from harness import (
    CPU,
    EXAMPLES,
    GPUS,
    HOPPER,
    INTERPRETER,
    ROOT,
    SIMULATORS,
    assert_same,
    gpu_major,
    poisoned,
)

ADD = EXAMPLES / "add.tile"
RMSNORM = EXAMPLES / "rmsnorm.tile"
ONLY_INTERPRETER = pytest.mark.parametrize("device", [INTERPRETER], ids=str)
TWO_KERNELS = """
    @kernel(grid=(1,))
    def one(out: i32[1]):
        out[0] = 1

    @kernel(grid=(1,))
    def two(out: i32[1]):
        out[0] = 2
"""
GATHER = """
    @kernel(grid=(1,))
    def gather(x: f32[N], index: i32[M], p: ptr[f32], y: f32[M], n: u8, on: bool = True):
        y[0:8] = x[index[0:8]] + load(p + n)
"""


@pytest.fixture
def shared_cache():
    return ""


def files_in(tilec):
    return sorted(path.name for path in tilec.folder.iterdir())


def test_version_and_help(tilec):
    assert re.fullmatch(r"tilec \d+\.\d+\.\d+\n", tilec("--version").stdout)
    assert "tilec compile FILE" in tilec("--help").stdout
    assert "tilec run FILE" in tilec(status=2).stderr
    assert tilec("help", "run").stdout == tilec("run", "--help").stdout


def test_a_lost_report_is_an_error(tilec):
    prefix = ("sh", "-c", '"$@" > /dev/full', "sh")
    words = ("tune", ADD, "N=4", "--device=sim", "--trials=1")
    assert "standard output" in tilec(*words, prefix=prefix, status=1).stderr


@pytest.mark.parametrize("command", ["compile", "run"])
def test_the_manual_has_every_option(tilec, command):
    options = re.findall(r"^  (-\S+)", tilec(command, "--help").stdout, re.MULTILINE)
    manual = (ROOT / "docs" / "commands.md").read_text()
    assert len(options) > 5
    assert [option for option in options if f"`{option}" not in manual] == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("build k.tile", "unknown command 'build'"),
        ("compile", "no input file"),
        ("compile k.tile", "give -o OUT"),
        ("compile k.tile -o", "-o needs OUT"),
        ("compile k.tile -o k.exe", "end it in .c, .tmod"),
        ("compile k.tile -o a.c -o b.c", "-o is given twice"),
        ("compile k.tile j.tile -o k.c", "takes one file"),
        ("compile k.tile -o k.c --fast", "unknown option '--fast'"),
        ("compile k.py -o k.c --kernel-name=f", "'--kernel-name=f'; use --kernel"),
        ("compile k.py -o /dev/null", "end it in .c, .tmod"),
        ("compile k.tile -o k.c --check", "an option of 'tilec run'"),
        ("compile k.tile -o k.c -D BM", "-D takes NAME=VALUE, not 'BM'"),
        ("compile k.tile -o k.c --switch =1", "--switch takes NAME=VALUE"),
        ("compile k.tile -o k.ptx --name f", "needs a .c output"),
        ("compile k.tile -o k.ptx --target sm_80 --target sm_90a", "holds one target"),
        ("run k.tile 12", "expected NAME=VALUE"),
        ("run k.tile --device tpu", "use auto, gpu, cpu, sim or interpreter"),
        ("run k.tile --seed -1", "whole number"),
        ("run k.tile --tolerance nan", "a number from 0 up"),
        ("run k.tile --offset x=-1", "NAME=ELEMENTS"),
        ("run k.tile --save y", "NAME=OUT.npy"),
        ("run k.tile --check=1", "unknown option"),
        ("run k.tile --target sm_80 --target sm_90a", "one --target"),
        ("run k.cubin --device interpreter", "compiled already"),
        ("run k.cubin --check", "--reference"),
        ("run k.cubin -D T=f16", "compiled already"),
        ("run k.tmod --switch warps=2", "compiled already"),
        ("run k.tile --reference k.tmod", "needs source or IR"),
        ("compile k.tmod -o k.c", "compiled already"),
    ],
)
def test_bad_usage(tilec, words, cause):
    result = tilec(*words.split(), status=2)
    assert result.stderr.startswith("tilec: error: ") and cause in result.stderr
    assert not result.stdout and not files_in(tilec)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"N": None}, "'N'"),
        ({"N": "-1"}, "dimension 'N' takes a size"),
        ({"N": 2**50}, "not enough memory"),
        ({"N": 2**62}, "more bytes than 64 bits"),
        ({"M": 5}, "'index' has size 4 on axis 0, but M is 5"),
        ({"Q": 1}, "no parameter or dimension 'Q'; it has x, index, p, y, n, on, N, M"),
        ({"n": None}, "scalar 'n' has no default"),
        ({"n": 256}, "type u8, which cannot hold '256'"),
        ({"n": -1}, "cannot hold '-1'"),
        ({"n": 1.5}, "cannot hold '1.5'"),
        ({"on": "maybe"}, "cannot hold 'maybe'"),
        ({"index": None, "M": 4}, "give index=FILE.npy"),
        ({"p": None}, "give p=FILE.npy"),
        ({"x": "absent.npy"}, "cannot read 'absent.npy'"),
        ({"y": "@z"}, "'z' is not a view or pointer"),
        ({"y": "@y"}, "'y' is not a view or pointer"),
        ({"y": "@index"}, "the types differ, f32 and i32"),
        ({"y": "@x"}, "the shapes differ, [4] and [9]"),
        ({"--save=n": "n.npy"}, "no view or pointer 'n'"),
        ({"--save=y": "absent/y.npy"}, "cannot write 'absent/y.npy'"),
        ({"--offset=z": 1}, "no view or pointer 'z'"),
        ({"--offset=y": 2**64 - 1}, "2^63"),
        ({"--pad=p": 1}, "pointer 'p' has no strides"),
        ({"n": 4}, "kernel.tile:3:30: error: this reads element 4 of a buffer of 4 elements"),
    ],
    ids=str,
)
def test_bad_arguments(tilec, change, cause):
    np.save(tilec.folder / "four.npy", np.arange(4))
    values = {"N": 9, "index": "four.npy", "p": "four.npy", "n": 3} | change
    words = [f"{name}={value}" for name, value in values.items() if value is not None]
    assert cause in tilec("run", tilec.file(GATHER), *INTERPRETER.flags, *words, status=1).stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["compile", "absent.tile", "-o", "k.mlir"], "cannot read 'absent.tile'"),
        (["compile", ".", "-o", "k.mlir"], "Is a directory"),
        (["compile", ADD, "-o", "absent/k.mlir"], "cannot write 'absent/k.mlir'"),
        (["compile", ADD, "-o", "k.mlir", "--kernel", "sub"], "'sub'"),
        (["compile", ADD, "-o", "k.mlir", "-D", "BLOK=8"], "'BLOK'"),
        (["compile", ADD, "-o", "k.ptx", "--switch", "magic=1"], "'magic=1'"),
        (["compile", ADD, "-o", "k.ptx", "--switch", "target=sm_80"], "'target=sm_80'"),
        (["compile", ADD, "-o", "k.ptx", "--switch", "tma=2"], "takes true or false"),
        (["compile", ADD, "-o", "k.c", "--name", "a b"], "'a b'"),
        (["compile", ADD, "-o", "tilec.c", "--target=sm_80"], "would hide <tilec.h>"),
        (["run", ADD, "N=1", "--device=interpreter", "--tuning=absent"], "cannot read 'absent'"),
        (["run", RMSNORM, "--device=interpreter", "M=1", "N=1", "eps=1e39"], "cannot hold '1e39'"),
        (
            ["run", RMSNORM, "--device=interpreter", "M=1", "N=1", "eps=1e999"],
            "cannot hold '1e999'",
        ),
        (["run", ADD, "N=1", "N=2"], "'N' is given twice"),
        (["run", EXAMPLES / "mxfp4.tile", "--kernel=mxfp4_quantize", "M=1", "N=50"], "N % 32 == 0"),
    ],
)
def test_bad_input(tilec, words, cause):
    assert cause in tilec(*words, status=1).stderr
    assert not files_in(tilec)


@pytest.mark.parametrize(
    ("ending", "mark"),
    [
        ("mlir", b"tile.load"),
        ("ll", b"ptx_kernel"),
        ("ptx", b".target sm_90a"),
        ("cubin", b"\x7fELF"),
        ("tmod", b"target sm_80"),
        ("c", b"tile_add("),
    ],
)
def test_the_ending_picks_the_result(tilec, ending, mark):
    result = tilec("compile", ADD, "-o", f"add.{ending}")
    assert result.stdout + result.stderr == ""
    assert mark in (tilec.folder / f"add.{ending}").read_bytes()
    assert files_in(tilec) == (["add.c", "add.h"] if ending == "c" else [f"add.{ending}"])


def test_a_switch_reaches_the_compiler(tilec):
    tilec("compile", EXAMPLES / "gemm.tile", "-o", "gemm.ptx", "--switch", "tma=false")
    assert "cp.async.bulk" not in (tilec.folder / "gemm.ptx").read_text()


def test_name_sets_the_symbol(tilec):
    tilec("compile", ADD, "-o", "add.c", "--name", "vector_sum")
    header = (tilec.folder / "add.h").read_text()
    assert "vector_sum(" in header and "tile_add" not in header


@pytest.mark.parametrize("is_rebuild", [False, True])
def test_a_full_disk_leaves_both_files_as_they_were(tilec, is_rebuild):
    tilec("compile", ADD, "-o", "add.c", "--name", "old")
    limit = (tilec.folder / "add.c").stat().st_size - 1
    for path in [] if is_rebuild else list(tilec.folder.iterdir()):
        path.unlink()
    before = {path.name: path.read_text() for path in tilec.folder.iterdir()}

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    error = tilec("compile", ADD, "-o", "add.c", status=1, preexec_fn=limit_files).stderr
    assert "cannot write 'add.c'" in error
    assert {path.name: path.read_text() for path in tilec.folder.iterdir()} == before


def test_mlir_makes_a_round_trip_with_its_locations(tilec):
    tilec("compile", tilec.file(GATHER), "-o", "first.mlir")
    tilec("compile", "first.mlir", "-o", "second.mlir")
    assert (tilec.folder / "first.mlir").read_text() == (tilec.folder / "second.mlir").read_text()
    np.save(tilec.folder / "four.npy", np.arange(4))
    words = ["N=9", "index=four.npy", "p=four.npy", "n=4"]
    error = tilec("run", "second.mlir", *INTERPRETER.flags, *words, status=1).stderr
    assert error.startswith("kernel.tile:3:30: error: ")


def test_mlir_runs(tilec, run, rng):
    tilec("compile", ADD, "-DBLOCK=128", "-o", "add.mlir")
    x, y = rng.standard_normal((2, 300), np.float32)
    assert_same(run(tilec.folder / "add.mlir", x=x, y=y, save=["out"])["out"], x + y)


@pytest.mark.parametrize("device", GPUS[:1], ids=str)
@pytest.mark.parametrize("name", ["add.cubin", "add.tmod"])
def test_compiled_files_run_and_are_timed(tilec, device, name):
    tilec("compile", ADD, "-o", name)
    printed = tilec("run", name, "N=4099", "--reference", ADD, "--time").stdout
    assert "check out: error 0," in printed
    assert float(re.search(r"time: (\S+) us", printed)[1]) > 0


def test_auto_says_which_device_ran(tilec):
    printed = tilec("run", ADD, "N=3").stdout
    assert printed.startswith("add ran on gpu (" if gpu_major() else "add ran on cpu (")


def test_asking_for_a_missing_gpu(tilec):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    error = tilec("run", ADD, "N=3", "--device", "gpu", status=1, env=hidden).stderr
    assert "--device cpu, sim or" in error


def test_choosing_a_kernel(tilec, run):
    assert run(TWO_KERNELS, "--kernel", "two", save=["out"])["out"].tolist() == [2]


def test_several_kernels_need_a_choice(tilec):
    error = tilec("run", tilec.file(TWO_KERNELS), status=1).stderr
    assert "(one, two); choose one with --kernel" in error


@ONLY_INTERPRETER
def test_a_definition_fixes_a_dimension(run):
    assert run(ADD, defines={"N": 7}, save=["out"])["out"].shape == (7,)


@ONLY_INTERPRETER
def test_views_that_are_not_given(run):
    source = """
        @kernel(grid=(1,))
        def first(x: f32[N], bytes: i8[N], y: f32[N]):
            y[0] = x[0] + bytes[0]
    """
    names = ["x", "bytes", "y"]
    first, again, other = (run(source, f"--seed={seed}", N=9999, save=names) for seed in (1, 1, 2))
    assert abs(first["x"].mean()) < 0.05 and abs(first["x"].std() - 1) < 0.05
    assert len(set(first["bytes"])) == 256
    assert first["y"][0] != 0 and not first["y"][1:].any()
    assert_same(first["x"], again["x"])
    assert not (first["x"] == other["x"]).any()


def test_scalars_of_every_width_arrive(run):
    source = """
        @kernel(grid=(1,))
        def scalars(a: bool, b: i8, c: u16, d: i64, e: u64, f: f16, g: bf16, h: f64,
                    whole: i64[5], real: f64[4], i: f32 = 0.25):
            whole[0] = a
            whole[1] = b
            whole[2] = c
            whole[3] = d
            whole[4] = e
            real[0] = f
            real[1] = g
            real[2] = h
            real[3] = i
    """
    values = dict(a=True, b=-128, c="0xffff", d=-(2**63), e=2**64 - 2, f=0.1, g="-inf", h=0.1)
    out = run(source, **values, save=["whole", "real"])
    assert out["whole"].tolist() == [1, -128, 65535, -(2**63), -2]
    assert out["real"].tolist() == [float(np.float16(0.1)), -np.inf, 0.1, 0.25]


def test_a_pointer_shares_a_padded_views_buffer(tilec):
    source = """
        @kernel(grid=(1,))
        def poke(x: f32[M, N], p: ptr[f32], i: i64):
            store(p + i, 1.0)
    """

    def poke(i, device, status):
        words = ["M=2", "N=3", "p=@x", "--pad=x=1", f"i={i}", *device.flags]
        return tilec("run", tilec.file(source), *words, status=status)

    for device in [INTERPRETER, SIMULATORS[0]]:
        assert "x: f32[2, 3] = 0, 0, 0, 0, 0, 1\n" in poke(6, device, 0).stdout
        assert "wrote outside 'x', 12 bytes from its start" in poke(3, device, 1).stderr
    assert "wrote outside 'x', -4 bytes" in poke(-1, SIMULATORS[0], 1).stderr
    assert "wrote outside 'x', 28 bytes" in poke(7, SIMULATORS[0], 1).stderr


NUDGE = """
    @kernel(grid=(1,))
    def nudge(x: T[N], y: T[N], T: const = f32):
        y[0:256] = x[0:256]
        y[7] = {}
"""


@pytest.mark.parametrize(
    ("type_name", "value", "passes"),
    [
        ("f64", "1 + 1e-13", True),
        ("f64", "1 + 1e-11", False),
        ("f32", "1 + 1e-5", True),
        ("f32", "1 + 1e-3", False),
        ("f16", "1 + 1 / 1024", True),
        ("f16", "1 + 1 / 128", False),
        ("bf16", "1 + 1 / 128", True),
        ("bf16", "1 + 1 / 16", False),
        ("f8e4m3", "1.125", True),
        ("f8e4m3", "1.5", False),
        ("f32", "inf", False),
        ("f32", "inf - inf", False),
        ("i64", "1", True),
        ("i64", "2", False),
    ],
)
def test_check_can_fail(tilec, type_name, value, passes):
    # One huge element must not hide an error in another.
    np.save(tilec.folder / "x.npy", np.append(np.ones(255), 1e18 if type_name == "i64" else 1e30))
    reference = tilec.file(NUDGE.format(1), "reference.tile")
    words = [*INTERPRETER.flags, f"-DT={type_name}", "x=x.npy", "--reference", reference]
    result = tilec("run", tilec.file(NUDGE.format(value)), *words, status=0 if passes else 1)
    assert result.stdout.endswith(": ok\n" if passes else ": FAILED\n")
    assert passes or "1 of the 256 elements of 'y' are wrong; y[7] is" in result.stderr


def test_tolerance_replaces_the_types_own(tilec):
    reference = tilec.file(NUDGE.format(1), "reference.tile")
    words = [tilec.file(NUDGE.format(1.01)), *INTERPRETER.flags, "N=256", "--reference", reference]
    assert "tolerance 0.02: ok" in tilec("run", *words, "--tolerance=0.02").stdout
    assert "tolerance 0.002: FAILED" in tilec("run", *words, "--tolerance=0.002", status=1).stdout


def test_a_reference_needs_the_same_parameters(tilec):
    words = [ADD, *INTERPRETER.flags, "N=8", "--reference", tilec.file(NUDGE.format(1))]
    assert "different parameters" in tilec("run", *words, status=1).stderr


def test_check_suits_a_long_dot(run, device):
    c = poisoned((16, 16), "f16")
    printed = run(EXAMPLES / "gemm.tile", "--check", "-DT=f16", K=2048, c=c).stdout
    assert ("check: skipped" if device == INTERPRETER else "tolerance 0.00195: ok") in printed


@pytest.mark.parametrize("device", [CPU, *HOPPER], ids=str)
def test_run_keeps_its_code_only_in_a_cache_that_is_named(tilec, run, tmp_path, monkeypatch):
    source = """
        from values import VALUE
        @kernel(grid=(N,))
        def fill(y: i32[N]):
            y[program_id(0)] = VALUE
    """

    def entries():
        return {path: path.stat().st_ino for path in tmp_path.rglob("*.tcache")}

    def fill(value, size):
        tilec.file(f"VALUE = {value}", "values.tile")
        assert_same(run(source, y=poisoned(size, "i32"))["y"], np.full(size, value))

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    fill(1, 3)
    assert not entries()
    tilec.cache = tmp_path / "named"
    fill(1, 3)
    first = entries()
    fill(1, 5)
    assert entries() == first != {}
    fill(2, 5)
