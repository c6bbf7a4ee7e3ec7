# Triton's kernel language is not typed Python.
# mypy: ignore-errors
"""The Triton peers, written the usual way: pointers, masks, one row a program."""

import triton
import triton.language as tl


@triton.jit
def gemm(
    a,
    b,
    c,
    M,
    N,
    K,
    b_k_stride,
    b_n_stride,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    WHOLE_K: tl.constexpr,
):
    # Programs go down bands of 8 tile rows, which keeps their operands in L2.
    band_size = 8 * tl.cdiv(N, BN)
    band_start = tl.program_id(0) // band_size * 8
    band_height = tl.minimum(tl.cdiv(M, BM) - band_start, 8)
    place = tl.program_id(0) % band_size
    m = (band_start + place % band_height) * BM + tl.arange(0, BM)
    n = place // band_height * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    # Rows and columns past the edge wrap round, so only K needs a mask.
    a_tile = a + (m % M)[:, None] * K + k[None, :]
    b_tile = b + k[:, None] * b_k_stride + (n % N)[None, :] * b_n_stride
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        if WHOLE_K:
            x = tl.load(a_tile)
            y = tl.load(b_tile)
        else:
            x = tl.load(a_tile, mask=k[None, :] < K - step * BK, other=0.0)
            y = tl.load(b_tile, mask=k[:, None] < K - step * BK, other=0.0)
        total = tl.dot(x, y, total)
        a_tile += BK
        b_tile += BK * b_k_stride
    inside = (m[:, None] < M) & (n[None, :] < N)
    tl.store(c + m[:, None] * N + n[None, :], total.to(c.dtype.element_ty), inside)


@triton.jit
def softmax(x, y, N, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * N + column
    row = tl.load(x + at, mask=column < N, other=-float("inf")).to(tl.float32)
    e = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, e / tl.sum(e, 0), mask=column < N)


@triton.jit
def rmsnorm(x, w, y, N, eps, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * N + column
    row = tl.load(x + at, mask=column < N, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row, 0) / N + eps)
    weight = tl.load(w + column, mask=column < N).to(tl.float32)
    tl.store(y + at, row * scale * weight, mask=column < N)
