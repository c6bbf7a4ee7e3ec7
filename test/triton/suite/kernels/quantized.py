"""Matmuls of quantised operands."""

import triton
import triton.language as tl

from ..cases import case
from .matmuls import grouped_order, tiles_of


# Long lists of parameters are packed by hand.
# fmt: off
@triton.autotune(
    [
        triton.Config(dict(BM=128, BN=128, BK=128), num_warps=8, num_stages=3),
        triton.Config(dict(BM=128, BN=256, BK=128), num_warps=8, num_stages=3),
    ],
    key=["M", "N", "K"],
)
@triton.jit
def int8_matmul_kernel(
    A, B, C, row_scales, col_scales, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    pid_m, pid_n = grouped_order(tl.program_id(0), tl.cdiv(M, BM), tl.cdiv(N, BN), 8)
    rm = pid_m * BM + tl.arange(0, BM)
    rn = pid_n * BN + tl.arange(0, BN)
    rk = tl.arange(0, BK)
    A = A + rm[:, None] * K + rk[None, :]
    B = B + rn[None, :] * K + rk[:, None]
    acc = tl.zeros((BM, BN), dtype=tl.int32)
    for k in range(0, K, BK):
        a = tl.load(A, mask=(rm[:, None] < M) & (rk[None, :] + k < K), other=0)
        b = tl.load(B, mask=(rn[None, :] < N) & (rk[:, None] + k < K), other=0)
        acc = tl.dot(a, b, acc, out_dtype=tl.int32)
        A += BK
        B += BK
    scale_m = tl.load(row_scales + rm, mask=rm < M)
    scale_n = tl.load(col_scales + rn, mask=rn < N)
    c = acc.to(tl.float32) * scale_m[:, None] * scale_n[None, :]
    tl.store(C + rm[:, None] * N + rn[None, :], c, mask=(rm[:, None] < M) & (rn[None, :] < N))


@case(odd=(37, 131, 141), aligned=(48, 144, 272), large=(4096, 4096, 4096))
def int8_matmul(new, M, N, K):
    a, b = (new.integers(-127, 128, rows, K, dtype="int8") for rows in (M, N))
    scales = (new.uniform(0.01, 0.02, rows, dtype="float32") for rows in (M, N))
    int8_matmul_kernel[tiles_of(M, N)](a, b, new.output(M, N), *scales, M, N, K)


@triton.jit
def int4_matmul_kernel(
    A, Q, scales, zeros, C, M, N, K, group_size,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):
    """Q is [K / 8, N] and zeros is [K / group_size, N / 8], with eight values in each word."""
    rm = tl.program_id(1) * BM + tl.arange(0, BM)
    rn = tl.program_id(0) * BN + tl.arange(0, BN)
    rk = tl.arange(0, BK)
    a_ptrs = A + rm[:, None] * K + rk[None, :]
    q_ptrs = Q + (rk[:, None] // 8) * N + rn[None, :]
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(0, K // BK):
        group = k * BK // group_size
        scale = tl.load(scales + group * N + rn, mask=rn < N, other=0.0)
        zero = tl.load(zeros + group * (N // 8) + rn // 8, mask=rn < N, other=0)
        zero = (zero >> (rn % 8 * 4)) & 15
        q = (tl.load(q_ptrs, mask=rn[None, :] < N, other=0) >> (rk % 8 * 4)[:, None]) & 15
        b = (q - zero[None, :]).to(tl.float16) * scale[None, :]
        acc += tl.dot(tl.load(a_ptrs, mask=rm[:, None] < M, other=0.0), b)
        a_ptrs += BK
        q_ptrs += BK // 8 * N
    tl.store(C + rm[:, None] * N + rn[None, :], acc, mask=(rm[:, None] < M) & (rn[None, :] < N))


@case(odd=(5, 72, 256), aligned=(16, 80, 256), large=(16, 14336, 4096))
def int4_matmul(new, M, N, K):
    words = (-(2**31), 2**31 - 1)
    q = new.integers(*words, K // 8, N, dtype="int32")
    zeros = new.integers(*words, K // 128, N // 8, dtype="int32")
    scales = new.uniform(0.01, 0.1, K // 128, N, dtype="float16")
    a, c = new.normal(M, K, dtype="float16"), new.output(M, N, dtype="float16")
    int4_matmul_kernel[(triton.cdiv(N, 32), triton.cdiv(M, 16))](
        a, q, scales, zeros, c, M, N, K, 128, BM=16, BN=32, BK=128, num_stages=4
    )


@triton.jit
def weight_only_kernel(
    X, W, scales, Y, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """16-bit activations times int8 weights, which have a scale for each column."""
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(0, K, BK):
        rk = k + tl.arange(0, BK)
        x = tl.load(X + rm[:, None] * K + rk[None, :], (rm[:, None] < M) & (rk[None, :] < K), 0.0)
        w = tl.load(W + rk[:, None] * N + rn[None, :], (rk[:, None] < K) & (rn[None, :] < N), 0)
        acc += tl.dot(x, w.to(x.dtype))
    acc *= tl.load(scales + rn, rn < N)[None, :]
    tl.store(Y + rm[:, None] * N + rn[None, :], acc, (rm[:, None] < M) & (rn[None, :] < N))


@case(odd=(21, 75, 141), aligned=(64, 80, 144), large=(128, 8192, 8192))
def weight_only_matmul(new, M, N, K):
    w, scales = new.integers(-127, 128, K, N, dtype="int8"), new.uniform(0.01, 0.02, N)
    weight_only_kernel[(triton.cdiv(M, 64), triton.cdiv(N, 64))](
        new.normal(M, K), w, scales, new.output(M, N), M, N, K, 64, 64, 128, num_stages=4
    )


@triton.jit
def block_scaled_kernel(
    A, B, C, a_scales, b_scales, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """fp8, with a scale for each 1 x 128 of A and each 128 x 128 of B."""
    tl.static_assert(BK == 128, "a step must be one group")
    pid_m, pid_n = grouped_order(tl.program_id(0), tl.cdiv(M, BM), tl.cdiv(N, BN), 16)
    rm = (pid_m * BM + tl.arange(0, BM)) % M
    rn = (pid_n * BN + tl.arange(0, BN)) % N
    rk = tl.arange(0, BK)
    steps = tl.cdiv(K, BK)
    a_ptrs = A + rm[:, None] * K + rk[None, :]
    b_ptrs = B + rn[None, :] * K + rk[:, None]
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(steps):
        a = tl.load(a_ptrs, mask=rk[None, :] < K - k * BK, other=0.0)
        b = tl.load(b_ptrs, mask=rk[:, None] < K - k * BK, other=0.0)
        a_scale = tl.load(a_scales + rm * steps + k)
        b_scale = tl.load(b_scales + rn // 128 * steps + k)
        acc += tl.dot(a, b) * a_scale[:, None] * b_scale[None, :]
        a_ptrs += BK
        b_ptrs += BK
    rm = pid_m * BM + tl.arange(0, BM)
    rn = pid_n * BN + tl.arange(0, BN)
    tl.store(C + rm[:, None] * N + rn[None, :], acc, mask=(rm[:, None] < M) & (rn[None, :] < N))


@case(odd=(37, 131, 141), aligned=(80, 144, 272), large=(4096, 4096, 4096))
def block_scaled_fp8_matmul(new, M, N, K):
    a, b = (new.normal(rows, K, dtype="float8_e4m3fn") for rows in (M, N))
    steps = triton.cdiv(K, 128)
    scales = (new.uniform(0.5, 2, n, steps, dtype="float32") for n in (M, triton.cdiv(N, 128)))
    block_scaled_kernel[tiles_of(M, N)](
        a, b, new.output(M, N), *scales, M, N, K, BM=64, BN=128, BK=128, num_warps=4, num_stages=3
    )
