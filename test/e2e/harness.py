"""Drives the `tilec` binary for the tests. conftest.py hands these out as fixtures."""

import ctypes
import functools
import os
import re
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
BUILD = Path(os.environ.get("TILEC_BUILD", ROOT / "build")).resolve()
TILEC = BUILD / "bin" / "tilec"
# Every test of a device runs for Hopper and for one target with mma.sync.
TARGETS = ["sm_90a", os.environ.get("TILEC_TARGET") or "sm_80"]

# The language's element types.
DTYPES = {
    "bool": np.bool_,
    **{f"i{bits}": np.dtype(f"int{bits}").type for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}").type for bits in (8, 16, 32, 64)},
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
}
SAVED_AS_F32 = [DTYPES[name] for name in ("bf16", "f8e4m3", "f8e5m2")]


@dataclass(frozen=True)
class Device:
    kind: str
    target: str | None = None

    def __str__(self):
        return f"{self.kind}-{self.target}" if self.target else self.kind

    @property
    def flags(self):
        return ["--device", self.kind] + (["--target", self.target] if self.target else [])


INTERPRETER = Device("interpreter")
CPU = Device("cpu")
SIMULATORS = [Device("sim", target) for target in TARGETS]
GPUS = [Device("gpu", target) for target in TARGETS]
DEVICES = [INTERPRETER, CPU, *SIMULATORS, *GPUS]
HOST = [INTERPRETER, *SIMULATORS]
COMPILED = [*SIMULATORS, *GPUS]
HOPPER = [SIMULATORS[0], GPUS[0]]


@functools.cache
def gpu_major():
    """The first GPU's major compute capability, or 0.

    It asks the driver, not tilec, so that a broken runtime cannot skip its own tests.
    """
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    major, attribute = ctypes.c_int(), 75
    failed = cuda.cuInit(0) or cuda.cuDeviceGetAttribute(ctypes.byref(major), attribute, 0)
    return 0 if failed else major.value


def poisoned(shape, type_name):
    """An output in which an element that the kernel misses will show."""
    dtype = DTYPES[type_name]
    return np.full(shape, {"i": 0x55, "u": 0x55}.get(type_name[0], np.nan)).astype(dtype)


def normal(rng, shape, type_name):
    return rng.standard_normal(shape, np.float32).astype(DTYPES[type_name])


class Tilec:
    """Runs commands in one folder."""

    def __init__(self, folder, cache=""):
        self.folder, self.cache = folder, cache

    def __call__(self, *words, status=0, prefix=(), **options):
        """Runs `tilec WORDS`, which must end with `status`."""
        command = [str(word) for word in (*prefix, TILEC, *words)]
        environment = options.pop("env", os.environ) | {"TILEC_CACHE_DIR": str(self.cache)}
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=300,
            **options,
        )
        assert result.returncode == status, f"{' '.join(command)}\n{result.stdout}{result.stderr}"
        return result

    def file(self, source, name="kernel.tile"):
        """Writes source text to a file. A path is returned as it is."""
        if isinstance(source, Path):
            return source
        (self.folder / name).write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        return Path(name)

    def run(self, device, source, /, *flags, defines=None, save=(), **values):
        """Runs source text or a file, and returns its arrays afterwards, by name.

        Each of `values` is an array, a number, or "@other". The result has every array given, in
        the type that it came in, and the views named in `save`.
        """
        words = [*device.flags, *flags]
        words += [f"-D{name}={value}" for name, value in (defines or {}).items()]
        dtypes = dict.fromkeys(save)
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                narrow = value.dtype in SAVED_AS_F32
                dtypes[name] = value.dtype if narrow else None
                np.save(self.folder / f"{name}.npy", value.astype(np.float32) if narrow else value)
                value = f"{name}.npy"
            words.append(f"{name}={value}")
        words += [f"--save={name}={name}.out.npy" for name in dtypes]

        printed = self("run", self.file(source), *words).stdout
        assert f" ran on {device.kind} " in printed
        assert not device.target or f"target {device.target}," in printed
        arrays = Arrays(printed)
        for name, dtype in dtypes.items():
            array = np.load(self.folder / f"{name}.out.npy")
            arrays[name] = array.astype(dtype or array.dtype, copy=False)
        return arrays


class Arrays(dict):
    """What a run saved, with what it printed as `stdout`."""

    def __init__(self, stdout):
        super().__init__()
        self.stdout = stdout

    @property
    def variant(self):
        return re.search(r"variant (\w+)", self.stdout)[1]


def assert_same(got, expected):
    """Equal values, with NaN equal to NaN and -0 unequal to +0."""
    got, expected = np.asarray(got), np.asarray(expected)
    assert got.shape == expected.shape
    if got.dtype.kind in "biu":
        np.testing.assert_array_equal(got, expected)
        return
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(got, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))


def assert_rounded(got, exact, slack=0.0):
    """`got` is the float64 array `exact`, moved by at most `slack` and rounded to its type."""
    assert got.shape == exact.shape
    info = ml_dtypes.finfo(got.dtype)
    size = np.maximum(np.abs(exact) + slack, float(info.smallest_normal))
    error = np.abs(got.astype(np.float64) - exact)
    wrong = np.argwhere(~(error <= size * float(info.eps) / 2 + slack))
    first = tuple(wrong[0].tolist()) if len(wrong) else None
    assert first is None, f"{len(wrong)} wrong; at {first}: {got[first]}, not {exact[first]}"
