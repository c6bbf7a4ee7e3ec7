"""Short loops of matmuls are unrolled, and their loads start together. No result may change."""

import numpy as np
import pytest
from command import run, write
from harness import HOPPER, assert_same, poisoned

CHUNKS = """
@triton.jit
def kernel(a, b, c, scale, out, partial, T, K: tl.constexpr, B: tl.constexpr):
    t, i = tl.program_id(0) * B + tl.arange(0, B), tl.arange(0, B)
    inside = (t < T)[:, None]
    acc = tl.zeros((B, B), tl.float32)
    for start in range(0, K, B):
        k = start + i
        left = tl.load(a + t[:, None] * K + k[None, :], inside & (k < K)[None, :], 0.0)
        right = tl.load(b + k[:, None] * B + i[None, :], (k < K)[:, None], 0.0)
        acc += tl.dot(left, right)
        tl.store(partial + t[:, None] * B + i[None, :], acc.to(tl.float16), inside)
    if tl.program_id(0) != 1:
        last = tl.load(partial + t[:, None] * B + i[None, :], inside, 0.0)
        acc = tl.dot(last, tl.load(c + i[:, None] * B + i[None, :])) * tl.load(scale + i)[None, :]
    tl.store(out + t[:, None] * B + i[None, :], acc, inside)
"""


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize(("depth", "block", "warps"), [(16, 16, 1), (56, 16, 2), (104, 64, 4)])
def test_chunks_of_a_product(tmp_path, rng, device, depth, block, warps):
    """The load of `partial` must stay behind the stores to it."""
    rows = 2 * block + 3
    shapes = (rows, depth), (depth, block), (block, block), (block,)
    a, b, c, scale = (rng.integers(-2, 3, shape).astype(np.float16) for shape in shapes)
    flags = "--signature", f"{'*fp16:16, ' * 4}*fp32:16, *fp16:16, i32, {depth}, {block}"
    result = run(
        write(tmp_path / "k.py", CHUNKS),
        *(*flags, "--grid", "3", "--num-warps", str(warps)),
        device=device,
        **{"a": a.ravel(), "b": b.ravel(), "c": c.ravel(), "scale": scale, "T": rows},
        out=poisoned(rows * block, "f32"),
        partial=poisoned(rows * block, "f16"),
    )
    product = a.astype(np.float32) @ b.astype(np.float32)
    expected = product @ c.astype(np.float32) * scale
    expected[block : 2 * block] = product[block : 2 * block]
    assert "aligned" in result.stdout
    assert_same(result["out"], expected.ravel())
