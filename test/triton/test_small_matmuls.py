"""What makes small matmuls fast must not change what they compute."""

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


PAGED = """
@triton.jit
def kernel(q, cache, table, out, pages, page_stride, group_stride, token_stride, inner_stride):
    i, d = tl.arange(0, 16), tl.arange(0, 64)
    query = tl.load(q + i[:, None] * 64 + d[None, :])
    acc = tl.zeros((16, 16), tl.float32)
    for page in range(pages):
        token = page * 16 + i
        at = tl.load(table + token // 16)[None, :] * page_stride
        at += (token % 16)[None, :] * token_stride
        at += (d[:, None] // 8) * group_stride + (d[:, None] % 8) * inner_stride
        acc += tl.dot(query, tl.load(cache + at))
    tl.store(out + i[:, None] * 16 + i[None, :], acc)
"""


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize("inner", [1, 2])
def test_a_blocked_cache_is_guessed_dense(tmp_path, rng, device, inner):
    q = rng.integers(-2, 3, (16, 64)).astype(np.float16)
    cache = rng.integers(-2, 3, (7, 8, 16, 8, inner)).astype(np.float16)
    table = rng.permutation(7)[:5].astype(np.int32)
    names = "page_stride", "group_stride", "token_stride", "inner_stride"
    strides = {name: stride // 2 for name, stride in zip(names, cache.strides, strict=False)}
    signature = "*fp16:16, *fp16:16, *i32:16, *fp32:16, i32, i64, i64, i64, i64"
    result = run(
        write(tmp_path / "k.py", PAGED),
        *("--signature", signature, "--grid", "1"),
        device=device,
        **{"q": q.ravel(), "cache": cache.ravel(), "table": table, "pages": 5, **strides},
        out=poisoned(256, "f32"),
    )
    keys = cache[table, ..., 0].astype(np.float32).sum(0).transpose(0, 2, 1).reshape(64, 16)
    assert ("raised" in result.stdout) == (inner == 1)
    assert_same(result["out"], (q.astype(np.float32) @ keys).ravel())
