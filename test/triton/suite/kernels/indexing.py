"""Rotary and table embeddings, caches, copies and convolutions with no matmul."""

import numpy as np
import triton
import triton.language as tl
from triton import jit

from ..cases import case


@jit
def rotate_heads(base, cos, sin, n_heads: tl.constexpr, dim: tl.constexpr, PAD_H, PAD_HALF):
    heads, half = tl.arange(0, PAD_H)[:, None], tl.arange(0, PAD_HALF)[None, :]
    first = base + heads * dim + half
    mask = (heads < n_heads) & (half < dim // 2)
    x1 = tl.load(first, mask=mask, other=0).to(cos.dtype)
    x2 = tl.load(first + dim // 2, mask=mask, other=0).to(cos.dtype)
    tl.store(first, x1 * cos - x2 * sin, mask=mask)
    tl.store(first + dim // 2, x2 * cos + x1 * sin, mask=mask)


@jit
def rope_kernel(
    q,
    k,
    cos_sin,
    positions,
    Q_HEADS: tl.constexpr,
    K_HEADS: tl.constexpr,
    DIM: tl.constexpr,
    PAD_Q: tl.constexpr,
    PAD_K: tl.constexpr,
    PAD_HALF: tl.constexpr,
    BACKWARD: tl.constexpr = False,
):
    token = tl.program_id(0)
    half = tl.arange(0, PAD_HALF)
    row = cos_sin + tl.load(positions + token) * DIM
    cos = tl.load(row + half, mask=half < DIM // 2, other=0)
    sin = tl.load(row + DIM // 2 + half, mask=half < DIM // 2, other=0)
    if BACKWARD:
        sin = -sin
    rotate_heads(q + token * Q_HEADS * DIM, cos, sin, Q_HEADS, DIM, PAD_Q, PAD_HALF)
    rotate_heads(k + token * K_HEADS * DIM, cos, sin, K_HEADS, DIM, PAD_K, PAD_HALF)


@case(odd=(5, 7, 3, 22), aligned=(4, 8, 2, 96), large=(8192, 32, 8, 128))
def rope(new, T, HQ, HK, D):
    q, k = new.normal(T, HQ, D), new.normal(T, HK, D)
    table, positions = (
        new.uniform(-1, 1, T, D, dtype="float32"),
        new.integers(0, T, T, dtype="int64"),
    )
    padded = map(triton.next_power_of_2, (HQ, HK, D // 2))
    rope_kernel[(T,)](q, k, table, positions, HQ, HK, D, *padded)


@jit
def rope_interleaved_kernel(X, OUT, T, H, log2_theta, D: tl.constexpr, BLOCK_T: tl.constexpr):
    """Rotates neighbouring pairs, by angles that it computes."""
    t = tl.program_id(0) * BLOCK_T + tl.arange(0, BLOCK_T)
    batch, head = tl.program_id(1) // H, tl.program_id(1) % H
    offsets = ((batch * T + t[:, None]) * H + head) * D + tl.arange(0, D)[None, :]
    x = tl.load(X + offsets, mask=t[:, None] < T).to(tl.float32)
    even, odd = tl.split(tl.reshape(x, (BLOCK_T, D // 2, 2)))
    angle = t[:, None] * tl.exp2(tl.arange(0, D // 2) * (-2 * log2_theta / D))[None, :]
    cos, sin = tl.cos(angle), tl.sin(angle)
    y = tl.join(even * cos - odd * sin, even * sin + odd * cos).reshape(BLOCK_T, D)
    tl.store(OUT + offsets, y, mask=t[:, None] < T)


@case(odd=(1, 19, 3, 16), aligned=(2, 16, 2, 64), large=(4, 2048, 32, 128))
def rope_interleaved(new, B, T, H, D):
    rope_interleaved_kernel[(triton.cdiv(T, 16), B * H)](
        new.normal(B, T, H, D), new.output(B, T, H, D), T, H, 13.287712, D, 16
    )


@jit
def embedding_kernel(table, ids, out, n_ids, dim, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    n = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    rows = tl.load(ids + m, mask=m < n_ids, other=0)
    mask = (m < n_ids)[:, None] & (n < dim)[None, :]
    values = tl.load(table + rows[:, None] * dim + n[None, :], mask=mask, other=0.0)
    tl.store(out + m[:, None] * dim + n[None, :], values, mask=mask)


@case(odd=(21, 50, 301), aligned=(32, 50, 272), large=(16384, 32000, 2048))
def embedding(new, T, V, D):
    embedding_kernel[(triton.cdiv(T, 16), triton.cdiv(D, 256))](
        new.normal(V, D), new.integers(0, V, T, dtype="int64"), new.output(T, D), T, D, 16, 256
    )


@jit
def embedding_backward_kernel(d_table, ids, d_out, padding_id, dim, BLOCK: tl.constexpr):
    token = tl.program_id(0)
    row = tl.load(ids + token).to(tl.int32)
    if row != padding_id:
        cols = tl.arange(0, BLOCK)
        grad = tl.load(d_out + token * dim + cols, mask=cols < dim).to(tl.float32)
        tl.atomic_add(d_table + row * dim + cols, grad, mask=cols < dim, sem="relaxed")


@case(odd=(17, 5, 101), aligned=(16, 5, 528), large=(16384, 32000, 1024))
def embedding_backward(new, T, V, D):
    d_table, ids = new.zeros(V, D, dtype="float32"), new.integers(0, V, T, dtype="int64")
    embedding_backward_kernel[(T,)](d_table, ids, new.normal(T, D), 2, D, triton.next_power_of_2(D))


@jit
def embedding_bag_kernel(table, ids, starts, out, DIM: tl.constexpr):
    bag = tl.program_id(0)
    begin, end = tl.load(starts + bag), tl.load(starts + bag + 1)
    cols = tl.arange(0, DIM)
    total = tl.zeros((DIM,), tl.float32)
    i = begin
    while i < end:
        total += tl.load(table + tl.load(ids + i) * DIM + cols)
        i += 1
    tl.store(out + bag * DIM + cols, total / tl.maximum(end - begin, 1))


@case(odd=(7, 31, 16), aligned=(4, 31, 128), large=(16384, 500000, 128))
def embedding_bag(new, bags, V, D):
    starts = np.cumsum([0, 0, *new.rng.integers(1, 40, bags - 1)])
    table, ids = (
        new.normal(V, D, dtype="float32"),
        new.integers(0, V, int(starts[-1]), dtype="int64"),
    )
    embedding_bag_kernel[(bags,)](
        table, ids, new.copy(starts, "int32"), new.output(bags, D, dtype="float32"), D, num_warps=1
    )


@jit
def write_cache_kernel(
    key, value, k_cache, v_cache, slots, heads, page_size, DIM: tl.constexpr, HEADS: tl.constexpr
):
    """The caches are [page, head, place in the page, dim]. A slot of -1 is padding."""
    token = tl.program_id(0)
    slot = tl.load(slots + token)
    if slot < 0:
        return
    h, d = tl.arange(0, HEADS)[:, None], tl.arange(0, DIM)[None, :]
    source = (token * heads + h) * DIM + d
    target = ((slot // page_size * heads + h) * page_size + slot % page_size) * DIM + d
    tl.store(k_cache + target, tl.load(key + source, mask=h < heads), mask=h < heads)
    tl.store(v_cache + target, tl.load(value + source, mask=h < heads), mask=h < heads)


@case(odd=(9, 3, 16, 5), aligned=(6, 8, 64, 16), large=(16384, 8, 128, 16))
def write_cache(new, T, H, D, page):
    pages = triton.cdiv(T, page) + 1
    slots = new.rng.permutation(pages * page)[:T]
    slots[2] = -1
    key, value = new.normal(T, H, D), new.normal(T, H, D)
    caches = new.output(pages, H, page, D), new.output(pages, H, page, D)
    write_cache_kernel[(T,)](
        key, value, *caches, new.copy(slots, "int64"), H, page, D, triton.next_power_of_2(H)
    )


@jit
def transpose_kernel(src, dst, M, N, src_m, src_n, dst_n, dst_m, TILE: tl.constexpr):
    m = tl.program_id(0) * TILE + tl.arange(0, TILE)
    n = tl.program_id(1) * TILE + tl.arange(0, TILE)
    tile = tl.load(
        src + m[:, None] * src_m + n[None, :] * src_n, (m[:, None] < M) & (n[None, :] < N)
    )
    ptrs = dst + n[:, None] * dst_n + m[None, :] * dst_m
    tl.store(ptrs, tl.trans(tile), (n[:, None] < N) & (m[None, :] < M))


@case(odd=(67, 45), aligned=(80, 48), large=(8192, 4096))
def transpose(new, M, N):
    src, dst = new.normal(M, N), new.output(N, M)
    grid = (triton.cdiv(M, 64), triton.cdiv(N, 64))
    transpose_kernel[grid](src, dst, M, N, *src.stride(), *dst.stride(), TILE=64)


@jit
def causal_conv_kernel(x, w, bias, y, T, D, W: tl.constexpr, BT: tl.constexpr, BD: tl.constexpr):
    """A short depthwise filter over time, then SiLU. x is [batch, time, channel]."""
    t = tl.program_id(1) * BT + tl.arange(0, BT)
    d = tl.program_id(0) * BD + tl.arange(0, BD)
    x += tl.program_id(2) * T * D
    y += tl.program_id(2) * T * D
    acc = tl.zeros((BT, BD), tl.float32) + tl.load(bias + d, mask=d < D, other=0)[None, :]
    for tap in tl.static_range(W):
        past = t - (W - 1) + tap
        mask = ((past >= 0) & (past < T))[:, None] & (d < D)[None, :]
        values = tl.load(x + past[:, None] * D + d[None, :], mask=mask, other=0).to(tl.float32)
        acc += values * tl.load(w + d * W + tap, mask=d < D, other=0).to(tl.float32)
    acc = acc / (1 + tl.exp(-acc))
    tl.store(y + t[:, None] * D + d[None, :], acc, mask=(t < T)[:, None] & (d < D)[None, :])


@case(odd=(2, 19, 37), aligned=(1, 32, 144), large=(4, 2048, 4096))
def causal_conv(new, B, T, D):
    x, w, bias, y = new.normal(B, T, D), new.normal(D, 4), new.normal(D), new.output(B, T, D)
    grid = (triton.cdiv(D, 128), triton.cdiv(T, 16), B)
    causal_conv_kernel[grid](x, w, bias, y, T, D, W=4, BT=16, BD=128)


@jit
def max_pool_kernel(x, y, n, H, W, OH, OW, K: tl.constexpr, S: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    ow, oh, plane = i % OW, i // OW % OH, i // (OW * OH)
    best = tl.full((BLOCK,), float("-inf"), x.dtype.element_ty)
    for dh in tl.static_range(K):
        for dw in tl.static_range(K):
            h, w = oh * S - K // 2 + dh, ow * S - K // 2 + dw
            inside = (i < n) & (h >= 0) & (h < H) & (w >= 0) & (w < W)
            best = tl.maximum(best, tl.load(x + (plane * H + h) * W + w, inside, float("-inf")))
    tl.store(y + i, best, i < n)


@case(odd=(3, 13, 17), aligned=(4, 32, 32), large=(2048, 112, 112))
def max_pool(new, planes, H, W):
    OH, OW = triton.cdiv(H, 2), triton.cdiv(W, 2)
    x, y = new.normal(planes, H, W, dtype="float32"), new.output(planes, OH, OW, dtype="float32")
    n = y.numel()
    max_pool_kernel[(triton.cdiv(n, 512),)](x, y, n, H, W, OH, OW, K=3, S=2, BLOCK=512)


@jit
def column_sum_kernel(x, out, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    cols = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for i in range(0, M, BLOCK_M):
        rows = i + tl.arange(0, BLOCK_M)
        mask = (rows[:, None] < M) & (cols[None, :] < N)
        acc += tl.load(x + rows[:, None] * N + cols[None, :], mask=mask, other=0.0)
    tl.store(out + cols, tl.sum(acc, axis=0), mask=cols < N)


@case(odd=(301, 45), aligned=(272, 48), large=(4096, 8192))
def bias_gradient(new, M, N):
    column_sum_kernel[(triton.cdiv(N, 32),)](new.normal(M, N), new.output(N), M, N, 128, 32)
