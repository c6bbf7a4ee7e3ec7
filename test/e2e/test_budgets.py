"""Kernels that were sized for a larger shared memory, on the targets that have 99 KB."""

import re

import numpy as np
import pytest
from harness import EXAMPLES, Device, assert_rounded, normal, poisoned

SMALL = [Device(kind, target) for kind in ("sim", "gpu") for target in ("sm_86", "sm_120")]
ADA = [Device(kind, target) for kind in ("sim", "gpu") for target in ("sm_89", "sm_120")]

# Two operands that every iteration shares, as in attention's backward pass.
TWO_SHARED = """
@kernel(grid=(cdiv(M, 128),))
def f(a: f16[M, 128], b: f16[M, 128], x: f16[N, 128], y: f16[N, 128], out: f32[M, 128]):
    m = program_id(0) * 128
    left, right, acc = a[m : m + 128], b[m : m + 128], zeros((128, 128), f32)
    for n in range(0, N, 64):
        rows = x[n : n + 64]
        acc += ((left @ rows.T) * (right @ y[n : n + 64].T)).to(f16) @ rows
    out[m : m + 128] = acc
"""


def small_integers(rng, shape):
    return rng.integers(-1, 2, shape).astype(np.float16)


def explained(tilec, source, device, *flags):
    words = [tilec.file(source), f"--target={device.target}", "--variant=aligned", *flags]
    return tilec("explain", *words, "--switch=general=0", "--switch=repack=0").stdout


@pytest.mark.parametrize("device", SMALL, ids=str)
@pytest.mark.parametrize("head, keys", [(128, 1), (128, 300), (256, 130)])
def test_attention_with_room_for_one_stage_or_less(run, rng, head, keys):
    q = normal(rng, (1, 1, 70, head), "f16")
    k, v = (normal(rng, (1, 1, keys, head), "f16") for _ in range(2))
    source, defines = EXAMPLES / "attention.tile", {"T": "f16", "D": head}
    arrays = run(source, defines=defines, q=q, k=k, v=v, o=poisoned(q.shape, "f16"))
    scores = q[0, 0].astype(float) @ k[0, 0].astype(float).T / head**0.5
    weights = np.exp(scores - scores.max(1, keepdims=True))
    assert arrays.variant == "aligned"
    assert_rounded(arrays["o"][0, 0], weights @ v[0, 0] / weights.sum(1, keepdims=True), 2e-3)


@pytest.mark.parametrize("device", SMALL, ids=str)
def test_shared_operands_make_room_for_a_second_stage(tilec, run, rng, device):
    a, b, x, y = (small_integers(rng, (rows, 128)) for rows in (130, 130, 200, 200))
    out = run(TWO_SHARED, a=a, b=b, x=x, y=y, out=poisoned(a.shape, "f32"))["out"]
    a, b, x, y = (array.astype(float) for array in (a, b, x, y))
    np.testing.assert_array_equal(out, (a @ x.T) * (b @ y.T) @ x)
    if device.kind == "sim":
        report = explained(tilec, TWO_SHARED, device)
        assert "stays in registers" in report and "2 stages" in report


@pytest.mark.parametrize("device", ADA, ids=str)
@pytest.mark.parametrize("kind", ["f8e4m3", "f8e5m2"])
@pytest.mark.parametrize("example", ["gemm_nt", "gemm"])
def test_mma_sync_takes_8_bit_floats(tilec, run, rng, device, kind, example):
    a, b = normal(rng, (70, 400), kind), normal(rng, (80, 400), kind)
    source = (EXAMPLES / f"{example}.tile").read_text().replace("c: T[", "c: f32[")
    defines = {"T": kind, "BM": 64, "BN": 64, "BK": 128}
    defines |= {"OUT": "f32"} if example == "gemm_nt" else {}
    right = b if example == "gemm_nt" else b.T.copy()
    arrays = run(source, defines=defines, a=a, b=right, c=poisoned((70, 80), "f32"))
    # Ada's tensor cores keep about 14 bits of each instruction's sum.
    assert_rounded(arrays["c"], a.astype(float) @ b.astype(float).T, 0.02)
    flags = [f"-D{name}={value}" for name, value in defines.items()]
    assert "by mma.sync" in (report := explained(tilec, source, device, *flags))
    assert "widened" not in report


def test_a_sum_of_scaled_products_has_its_registers(tilec):
    """It rules out the tallest tile, and a producer warp beside two warpgroups."""
    example = EXAMPLES / "llm_kernels" / "fp8_block_gemm.tile"
    flags = ["--kernel=gemm", "--target=sm_120", "--switch=general=0", "-v"]
    log = tilec("compile", example, *flags, "-o", "out.cubin").stderr
    assert set(re.findall(r"(\d+) bytes spill stores", log)) == {"0"}


# The default needs 128 KB. WHOLE has it drop a last step that is not full.
TOO_DEEP = """
@kernel(grid=(cdiv(M, 16),))
def f(a: f16[M, K], b: f16[K, 64], c: f32[M, 64], WHOLE: const = False,
      BK: const = tune(1024, 768, 64)):
    m, acc = program_id(0) * 16, zeros((16, 64), f32)
    for k in range(0, K // BK * BK if WHOLE else K, BK):
        acc += a[m : m + 16, k : k + BK] @ b[k : k + BK]
    c[m : m + 16] = acc

@graph
def g(a: f16[M, K], b: f16[K, 64], c: f32[M, 64]):
    f(a, b, c)
"""


@pytest.mark.parametrize("device", SMALL[::2], ids=str)
@pytest.mark.parametrize("entry, whole, depth", [("f", 0, 75), ("f", 1, 1024), ("g", 0, 72)])
def test_another_choice_runs_if_the_first_does_not_fit(run, rng, entry, whole, depth):
    a, b = small_integers(rng, (19, depth)), small_integers(rng, (depth, 64))
    flags = [f"--kernel={entry}", *["-DWHOLE=True"] * whole]
    c = run(TOO_DEEP, *flags, a=a, b=b, c=poisoned((19, 64), "f32"))["c"]
    np.testing.assert_array_equal(c, a.astype(float) @ b.astype(float))


def test_a_choice_that_fits_takes_no_call_for_which_it_would_differ(tilec):
    flags = [tilec.file(TOO_DEEP), "--kernel=f", "-DWHOLE=True", "--target=sm_86"]
    refusal = tilec("run", *flags, "M=3", "K=1088", "--device=sim", status=1).stderr
    assert "no sm_86 variant takes this call" in refusal
    refusal = tilec("compile", *flags, "-DBK=1024", "-o", "k.ptx", status=1).stderr
    assert "bytes of shared memory, and sm_86 has 101376" in refusal
