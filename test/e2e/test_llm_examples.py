"""The examples in examples/llm_kernels, against NumPy in float64."""

import numpy as np
import pytest
from harness import DTYPES, EXAMPLES, assert_rounded, normal, poisoned

LLM = EXAMPLES / "llm_kernels"
BF16_UNIT = 2.0**-8  # The relative error of one rounding.


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


@pytest.mark.parametrize(("graph", "is_causal"), [("one_pass", True), ("two_pass", False)])
def test_attention_backward(run, rng, graph, is_causal):
    shape, scale = (2, 139, 128), 128**-0.5
    inputs = {name: normal(rng, shape, "bf16") for name in ("q", "k", "v", "do")}
    q, k, v, do = wide(*inputs.values())
    scores = np.where(np.tri(139, dtype=bool) | (not is_causal), q @ k.mT * scale, -np.inf)
    lse = np.log(np.exp(scores).sum(2))
    p = np.exp(scores - lse[..., None])
    o = (p @ v).astype(DTYPES["bf16"])
    got = run(
        LLM / "attention_backward.tile",
        f"--kernel={graph}",
        defines={"CAUSAL": is_causal},
        **inputs,
        o=o,
        lse=lse.astype(np.float32),
        **{name: poisoned(shape, "bf16") for name in ("dq", "dk", "dv")},
    )

    ds = p * (do @ v.mT - (do * wide(o)[0]).sum(2, keepdims=True)) * scale
    # The kernel rounds p and ds to bf16. In a causal first row, ds is all cancellation.
    for name, left, right in [("dv", p.mT, do), ("dk", ds.mT, q), ("dq", ds, k)]:
        assert_rounded(got[name], left @ right, 1.1 * BF16_UNIT * (abs(left) @ abs(right)) + 1e-5)


@pytest.mark.parametrize("gathers", [False, True])
def test_paged_decode(run, rng, gathers):
    lengths, groups = np.array([1, 150, 37], np.int32), 2  # The first leaves two parts empty.
    q = normal(rng, (3, groups, 4, 128), "bf16")
    k, v = (normal(rng, (37, 16, groups, 128), "bf16") for _ in "kv")
    table = rng.permutation(37)[:36].reshape(3, 12).astype(np.int32)
    arrays = {"q": q, "k": k, "v": v, "table": table, "lengths": lengths}
    o = run(
        LLM / "paged_decode.tile",
        "--kernel=decode",
        defines={"GATHER": gathers},
        **arrays,
        o=poisoned(q.shape, "bf16"),
        parts=3,
    )["o"]

    for b, length in enumerate(lengths):
        pages = wide(k[table[b]], v[table[b]])
        keys, values = (x.reshape(-1, groups, 128)[:length].swapaxes(0, 1) for x in pages)
        p = np.exp(wide(q[b])[0] @ keys.mT / np.sqrt(128))
        p /= p.sum(2, keepdims=True)
        assert_rounded(o[b], p @ values, 1.1 * BF16_UNIT * (p @ abs(values)))


@pytest.mark.parametrize(("kernel", "gathers"), [("moe", True), ("moe_listed", False)])
def test_mixture_of_experts(run, rng, kernel, gathers):
    counts, n, k = [3, 0, 131, 17, 0], 77, 136  # Some experts have no rows, and one two blocks.
    ends, m = np.cumsum(counts, dtype=np.int32), sum(counts)
    x, w = normal(rng, (41 if gathers else m, k), "bf16"), normal(rng, (5, n, k), "bf16")
    tokens = rng.integers(len(x), size=m, dtype=np.int32)
    blocks = [(e, at, end) for e, end in enumerate(ends) for at in range(end - counts[e], end, 128)]
    index = {"ends": ends} if kernel == "moe" else {"blocks": np.array(blocks, np.int32)}
    y = run(
        LLM / "moe_gemm.tile",
        f"--kernel={kernel}",
        defines={"GATHER": gathers},
        x=x,
        tokens=tokens,
        w=w,
        **index,
        y=poisoned((m, n), "bf16"),
    )["y"]

    rows, weights = wide(x[tokens] if gathers else x, np.repeat(w, counts, 0))
    assert_rounded(y, np.einsum("mk,mnk->mn", rows, weights), 1e-4)


@pytest.mark.parametrize(
    ("kernel", "m", "defines"),
    [("gemv", 1, {}), ("gemm", 19, {"BM": 64, "BN": 64}), ("swapped", 19, {"MAGIC": True})],
    ids=["gemv", "gemm", "swapped"],
)
def test_w4a16(run, rng, kernel, m, defines):
    n, k = 75, 1152 if kernel == "gemv" else 384
    x, codes = normal(rng, (m, k), "bf16"), rng.integers(16, size=(n, k), dtype=np.uint8)
    scales, offsets = (normal(rng, (k // 128, n), "bf16") for _ in range(2))
    y = run(
        LLM / "w4a16.tile",
        f"--kernel={kernel}",
        defines=defines,
        x=x,
        codes=codes[:, ::2] | codes[:, 1::2] << 4,
        scales=scales,
        offsets=offsets,
        y=poisoned((m, n), "bf16"),
    )["y"]

    scale, offset = (np.repeat(groups.T, 128, 1) for groups in wide(scales, offsets))
    weights = (codes - 8.0) * scale + offset
    if kernel != "gemv":  # Tensor cores take the weights as bf16.
        weights = weights.astype(DTYPES["bf16"]).astype(np.float64)
    assert_rounded(y, wide(x)[0] @ weights.T, 5e-3)


def test_block_scaled_fp8(run, rng):
    m, n, k = 131, 139, 384
    a, b = normal(rng, (m, k), "f8e4m3"), normal(rng, (n, k), "f8e4m3")
    a_scales, b_scales = (
        rng.uniform(0.25, 4, size).astype(np.float32) for size in [(3, m), (2, 3)]
    )
    c = run(
        LLM / "fp8_block_gemm.tile",
        defines={"BM": 128},
        a=a,
        b=b,
        a_scales=a_scales,
        b_scales=b_scales,
        c=poisoned((m, n), "bf16"),
    )["c"]

    left = wide(a)[0] * np.repeat(a_scales.T, 128, 1)
    right = wide(b)[0] * np.kron(b_scales, np.ones((128, 128)))[:n]
    # Hopper's tensor cores sum fp8 products in fewer bits than f32 has.
    assert_rounded(c, left @ right.T, 2.0**-11 * (abs(left) @ abs(right).T))


@pytest.mark.parametrize("is_causal", [False, True])
def test_ptxas_does_not_serialise_the_backward_pass(tilec, is_causal):
    flags = ["--kernel=grad_all", f"-DCAUSAL={is_causal}", "--target=sm_90a", "--switch=general=0"]
    log = tilec("compile", LLM / "attention_backward.tile", *flags, "-o", "out.cubin", "-v").stderr
    assert "grad_all_aligned" in log
    assert "serialized" not in log
