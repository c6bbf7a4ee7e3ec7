"""The examples against NumPy in float64, on every device."""

import itertools
import re
import shutil

import numpy as np
import pytest
from harness import (
    CPU,
    DTYPES,
    EXAMPLES,
    GPUS,
    INTERPRETER,
    TARGETS,
    assert_rounded,
    assert_same,
    normal,
    poisoned,
)

ADD, GEMM, SOFTMAX, RMSNORM = (
    EXAMPLES / f"{name}.tile" for name in ("add", "gemm", "softmax", "rmsnorm")
)

# The example's matmul, with either operand stored either way round.
GEMM_LAYOUTS = """
    @kernel(grid=(cdiv(M, 128), cdiv(N, 128)))
    def gemm(a: T[{a_shape}], b: T[{b_shape}], c: T[M, N], T: const = bf16):
        m, n = program_id(0) * 128, program_id(1) * 128
        acc = zeros((128, 128), f32)
        for k in range(0, K, 64):
            acc += {a_tile} @ {b_tile}
        c[m : m + 128, n : n + 128] = acc
"""


def placed(names, offset, pad):
    return [
        f"--{flag}={name}={n}" for name in names for flag, n in [("offset", offset), ("pad", pad)]
    ]


def check_gemm(run, rng, m, n, k, *flags, type_name="bf16", flipped=""):
    a, b = normal(rng, (m, k), type_name), normal(rng, (k, n), type_name)
    source = GEMM
    if flipped:
        source = GEMM_LAYOUTS.format(
            a_shape="K, M" if "a" in flipped else "M, K",
            b_shape="N, K" if "b" in flipped else "K, N",
            a_tile="a[k:k+64, m:m+128].T" if "a" in flipped else "a[m:m+128, k:k+64]",
            b_tile="b[n:n+128, k:k+64].T" if "b" in flipped else "b[k:k+64, n:n+128]",
        )
    result = run(
        source,
        *flags,
        defines={"T": type_name},
        a=a.T if "a" in flipped else a,
        b=b.T if "b" in flipped else b,
        c=poisoned((m, n), type_name),
    )
    # Each of the k additions in f32 may lose a bit of a sum of about sqrt(k).
    assert_rounded(result["c"], a.astype(np.float64) @ b.astype(np.float64), slack=2e-6 * k)


def softmax(x):
    x = x.astype(np.float64)
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def check_softmax(run, rng, m, n, *flags, type_name="bf16"):
    x = (3 * normal(rng, (m, n), "f32") - 20).astype(DTYPES[type_name])
    y = poisoned((m, n), type_name)
    y = run(SOFTMAX, *flags, defines={"T": type_name}, x=x, y=y)["y"]
    exact = softmax(x)
    assert_rounded(y, exact, slack=1e-5 * exact)


def check_rmsnorm(run, rng, m, n, *flags, type_name="bf16", **eps):
    x, w, y = normal(rng, (m, n), type_name), normal(rng, n, type_name), poisoned((m, n), type_name)
    y = run(RMSNORM, *flags, defines={"T": type_name}, x=x, w=w, y=y, **eps)["y"]
    x, w = x.astype(np.float64), w.astype(np.float64)
    exact = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + eps.get("eps", 1e-5)) * w
    assert_rounded(y, exact, slack=1e-5 * np.abs(exact))


@pytest.mark.parametrize(("n", "offset"), [(1, 0), (127, 3), (1000, 0), (4099, 0), (4096, 1)])
def test_add(run, rng, n, offset):
    x, y = normal(rng, n, "f32"), normal(rng, n, "f32")
    flags = placed(["x", "y", "out"], offset, 0)
    assert_same(run(ADD, *flags, x=x, y=y, out=poisoned(n, "f32"))["out"], x + y)


@pytest.mark.parametrize(
    ("m", "n", "k"),
    [(1, 1, 1), (127, 127, 127), (256, 256, 256), (1, 8, 4099), (1000, 1, 8), (8, 1000, 1000)],
)
def test_gemm(run, rng, m, n, k):
    check_gemm(run, rng, m, n, k)


def test_gemm_with_no_depth_gives_zeros(run):
    c = run(GEMM, K=0, c=poisoned((16, 24), "bf16"))["c"]
    assert_same(c, np.zeros((16, 24)))


@pytest.mark.parametrize("device", [INTERPRETER, CPU, *GPUS], ids=str)
def test_gemm_1000_cubed(run, rng):
    check_gemm(run, rng, 1000, 1000, 1000)


@pytest.mark.parametrize("device", GPUS, ids=str)
@pytest.mark.parametrize(("m", "n", "k"), [(4096, 2048, 4096), (4099, 4099, 4099)])
def test_largest_gemm(run, rng, m, n, k):
    check_gemm(run, rng, m, n, k)


@pytest.mark.parametrize(
    ("type_name", "flipped"), list(itertools.product(["f16", "bf16"], ["", "a", "b", "ab"]))
)
def test_gemm_layouts(run, rng, type_name, flipped):
    flags = placed("abc", 8, 8)
    check_gemm(run, rng, 136, 200, 328, *flags, type_name=type_name, flipped=flipped)


@pytest.mark.parametrize(("flipped", "offset", "pad"), [("", 1, 0), ("b", 0, 3), ("ab", 5, 1)])
def test_gemm_at_odd_alignments(run, rng, flipped, offset, pad):
    flags = placed("abc", offset, pad)
    check_gemm(run, rng, 72, 136, 136, *flags, type_name="f16", flipped=flipped)


@pytest.mark.parametrize("check", [check_softmax, check_rmsnorm], ids=["softmax", "rmsnorm"])
class TestRows:
    @pytest.mark.parametrize(("m", "n"), [(127, 1), (1, 127), (9, 1000), (8, 4096), (3, 4099)])
    def test_sizes(self, run, rng, check, m, n):
        check(run, rng, m, n)

    @pytest.mark.parametrize(("type_name", "offset", "pad"), [("f32", 4, 4), ("f16", 1, 3)])
    def test_types_and_alignments(self, run, rng, check, type_name, offset, pad):
        check(run, rng, 5, 1000, *placed("xy", offset, pad), type_name=type_name)

    @pytest.mark.parametrize("device", GPUS, ids=str)
    def test_largest(self, run, rng, check):
        check(run, rng, 4099, 4096)


def test_rmsnorm_takes_eps(run, rng):
    check_rmsnorm(run, rng, 3, 256, eps=0.5)


def test_softmax_in_place(run, rng):
    x = normal(rng, (5, 1000), "bf16")
    exact = softmax(x)
    assert_rounded(run(SOFTMAX, x=x, y="@x")["x"], exact, slack=1e-5 * exact)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.tile")), ids=lambda path: path.stem)
def test_ptxas_has_no_complaint(tilec, example, target):
    log = tilec("compile", example, "--target", target, "-o", "out.cubin", "-v").stderr
    spills = re.findall(r"properties for (\w+)\s.*?(\d+) bytes spill stores", log)
    assert spills, log
    for entry, size in spills:
        # Rows in clusters give up a word or two to fit another block.
        allowed = 8 if entry.endswith(("131072", "262144")) else 0
        assert int(size) <= allowed, log
    assert not re.search(r"C75\d\d|warning", log), log


@pytest.mark.parametrize("type_name", ["f16", "bf16"])
@pytest.mark.parametrize(
    ("target", "instructions"),
    [
        ("sm_90a", ["wgmma.mma_async", "cp.async.bulk.tensor"]),
        ("sm_80", ["mma.sync", "ldmatrix", "cp.async.c"]),
    ],
)
def test_gemm_uses_tensor_cores(tilec, target, instructions, type_name):
    tilec("compile", GEMM, "--target", target, f"-DT={type_name}", "-o", "out.ptx")
    ptx = (tilec.folder / "out.ptx").read_text()
    assert [name for name in instructions if name not in ptx] == []


@pytest.mark.parametrize("device", GPUS, ids=str)
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize(
    ("example", "sizes"),
    [
        (GEMM, "M=136 N=264 K=392"),
        (GEMM, "M=127 N=257 K=131"),
        (GEMM, "M=300 N=520 K=328 -DBM=128 -DBN=256 -DBK=64 --switch multicast=1"),
        (GEMM, "M=16 N=64 K=1024 -DBM=64 -DBN=64 -DBK=64 --switch split=2"),
        (SOFTMAX, "M=4 N=1000"),
        (SOFTMAX, "M=2 N=50257"),
        (RMSNORM, "M=4 N=127"),
    ],
    ids=[
        "gemm-aligned",
        "gemm-repacked",
        "gemm-paired",
        "gemm-split",
        "softmax",
        "softmax-long",
        "rmsnorm",
    ],
)
def test_compute_sanitizer_is_content(tilec, device, tool, example, sizes):
    name = "compute-sanitizer"
    sanitizer = shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin")
    if not sanitizer:
        pytest.skip(f"no {name}")
    prefix = [sanitizer, "--tool", tool, "--error-exitcode", "9"]
    result = tilec("run", example, *device.flags, *sizes.split(), "--check", prefix=prefix)
    assert re.search(r"SUMMARY: 0 (errors|hazards)", result.stdout), result.stdout
