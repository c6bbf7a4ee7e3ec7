"""Matmuls in floats: plain, batched, split, grouped, and as a convolution."""

import numpy as np
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from ..cases import TF32, case


def matmul_configs():
    return [
        triton.Config({"BM": bm, "BN": bn, "BK": bk, "GROUP": 8}, num_stages=s, num_warps=w)
        for bm, bn, bk, s, w in [(128, 128, 64, 4, 4), (128, 256, 64, 3, 8), (128, 256, 64, 4, 8)]
    ]


@triton.jit
def grouped_order(pid, tiles_m, tiles_n, GROUP: tl.constexpr):
    width = GROUP * tiles_n
    first = pid // width * GROUP
    height = min(tiles_m - first, GROUP)
    return first + pid % width % height, pid % width // height


# Long lists of parameters are packed by hand.
# fmt: off
@triton.autotune(configs=matmul_configs(), key=["M", "N", "K"])
@triton.jit
def matmul_kernel(
    a_ptr, b_ptr, c_ptr, M, N, K,
    stride_am, stride_ak, stride_bk, stride_bn, stride_cm, stride_cn,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr,
):
    pid_m, pid_n = grouped_order(tl.program_id(0), tl.cdiv(M, BM), tl.cdiv(N, BN), GROUP)
    rm = pid_m * BM + tl.arange(0, BM)
    rn = pid_n * BN + tl.arange(0, BN)
    rk = tl.arange(0, BK)
    a_ptrs = a_ptr + ((rm % M)[:, None] * stride_am + rk[None, :] * stride_ak)
    b_ptrs = b_ptr + (rk[:, None] * stride_bk + (rn % N)[None, :] * stride_bn)
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(0, tl.cdiv(K, BK)):
        a = tl.load(a_ptrs, mask=rk[None, :] < K - k * BK, other=0.0)
        b = tl.load(b_ptrs, mask=rk[:, None] < K - k * BK, other=0.0)
        acc = tl.dot(a, b, acc)
        a_ptrs += BK * stride_ak
        b_ptrs += BK * stride_bk
    c_ptrs = c_ptr + stride_cm * rm[:, None] + stride_cn * rn[None, :]
    tl.store(c_ptrs, acc.to(c_ptr.dtype.element_ty), mask=(rm[:, None] < M) & (rn[None, :] < N))


def tiles_of(M, N):
    return lambda meta: (triton.cdiv(M, meta["BM"]) * triton.cdiv(N, meta["BN"]),)


@case(odd=(131, 67, 77), aligned=(144, 80, 144), large=(4096, 4096, 4096))
def matmul(new, M, N, K):
    a, b, c = new.normal(M, K), new.normal(K, N), new.output(M, N)
    matmul_kernel[tiles_of(M, N)](a, b, c, M, N, K, *a.stride(), *b.stride(), *c.stride())


@case(odd=(131, 67, 77), aligned=(144, 80, 144), large=(4096, 4096, 4096))
def matmul_transposed(new, M, N, K):
    a, b, c = new.normal(M, K), new.normal(N, K), new.output(M, N)
    matmul_kernel[tiles_of(M, N)](a, b, c, M, N, K, *a.stride(), *b.stride()[::-1], *c.stride())


@triton.autotune(configs=matmul_configs()[:2], key=["M", "N", "K"])
@triton.heuristics({"EVEN_K": lambda args: args["K"] % args["BK"] == 0})
@triton.jit
def linear_kernel(
    X, W, bias, Y, M, N, K, stride_xm, stride_wn,
    ACTIVATION: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    GROUP: tl.constexpr, EVEN_K: tl.constexpr,
):
    tiles_n = tl.cdiv(N, BN)
    pid = tl.program_id(0)
    pid_m, pid_n = tl.swizzle2d(pid // tiles_n, pid % tiles_n, tl.cdiv(M, BM), tiles_n, GROUP)
    rm = pid_m * BM + tl.arange(0, BM)
    rn = pid_n * BN + tl.arange(0, BN)
    rk = tl.arange(0, BK)
    X += (rm % M)[:, None] * stride_xm + rk[None, :]
    W += (rn % N)[None, :] * stride_wn + rk[:, None]
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for left in range(K, 0, -BK):
        if EVEN_K:
            x, w = tl.load(X), tl.load(W)
        else:
            x = tl.load(X, mask=rk[None, :] < left, other=0.0)
            w = tl.load(W, mask=rk[:, None] < left, other=0.0)
        acc += tl.dot(x, w)
        X += BK
        W += BK
    if bias is not None:
        acc += tl.load(bias + rn, mask=rn < N, other=0.0).to(tl.float32)[None, :]
    if ACTIVATION == "relu":
        acc = tl.maximum(acc, 0.0)
    elif ACTIVATION == "quick_gelu":
        acc *= tl.sigmoid(1.702 * acc)
    tl.store(Y + rm[:, None] * N + rn[None, :], acc, mask=(rm < M)[:, None] & (rn < N)[None, :])


@case(odd=(37, 131, 71), aligned=(48, 144, 128), large=(8192, 4096, 1024))
def linear_gelu(new, M, N, K):
    x, w, bias = (new.normal(*shape, dtype="float16") for shape in ((M, K), (N, K), (N,)))
    y = new.output(M, N, dtype="float16")
    linear_kernel[tiles_of(M, N)](x, w, bias, y, M, N, K, K, K, ACTIVATION="quick_gelu")


@triton.jit
def batched_matmul_kernel(A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n, batch = tl.program_id(0) * BM, tl.program_id(1) * BN, tl.program_id(2)
    a = tl.make_block_ptr(base=A + batch * M * K, shape=(M, K), strides=(K, 1), offsets=(m, 0),
                          block_shape=(BM, BK), order=(1, 0))
    b = tl.make_block_ptr(base=B + batch * K * N, shape=(K, N), strides=(N, 1), offsets=(0, n),
                          block_shape=(BK, BN), order=(1, 0))
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for _ in range(0, K, BK):
        acc += tl.dot(tl.load(a, boundary_check=(0, 1), padding_option="zero"),
                      tl.load(b, boundary_check=(0, 1), padding_option="zero"))
        a = tl.advance(a, (0, BK))
        b = tl.advance(b, (BK, 0))
    c = tl.make_block_ptr(C + batch * M * N, (M, N), (N, 1), (m, n), (BM, BN), (1, 0))
    tl.store(c, acc.to(C.type.element_ty), boundary_check=(0, 1))


@case(odd=(2, 35, 51, 69), aligned=(2, 48, 80, 80), large=(32, 1024, 1024, 512))
def batched_matmul(new, B, M, N, K):
    batched_matmul_kernel[(triton.cdiv(M, 128), triton.cdiv(N, 128), B)](
        new.normal(B, M, K), new.normal(B, K, N), new.output(B, M, N), M, N, K, 128, 128, 64,
        num_warps=8, num_stages=3,
    )


@triton.jit
def split_k_kernel(
    A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPLIT: tl.constexpr
):
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    rk = tl.program_id(2) * BK + tl.arange(0, BK)
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for step in range(tl.cdiv(K, BK * SPLIT)):
        k = rk + step * BK * SPLIT
        a = tl.load(A + rm[:, None] * K + k[None, :], (rm[:, None] < M) & (k[None, :] < K), 0.0)
        b = tl.load(B + rn[:, None] * K + k[None, :], (rn[:, None] < N) & (k[None, :] < K), 0.0)
        acc += tl.dot(a, b.T)
    mask = (rm[:, None] < M) & (rn[None, :] < N)
    if SPLIT == 1:
        tl.store(C + rm[:, None] * N + rn[None, :], acc, mask=mask)
    else:
        tl.atomic_add(C + rm[:, None] * N + rn[None, :], acc, mask=mask, sem="relaxed")


@case(odd=(7, 71, 601), aligned=(16, 80, 656), large=(16, 4096, 14336), tolerance=1e-3)
def split_k_matmul(new, M, N, K):
    a, b, c = new.normal(M, K), new.normal(N, K), new.zeros(M, N, dtype="float32")
    grid = (triton.cdiv(M, 16), triton.cdiv(N, 64), 4)
    split_k_kernel[grid](a, b, c, M, N, K, BM=16, BN=64, BK=128, SPLIT=4, num_stages=4)


@triton.jit
def persistent_matmul_kernel(
    a_desc, b_desc, c_desc, M, N, K,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PROGRAMS: tl.constexpr,
):
    tiles_m, tiles_n = tl.cdiv(M, BM), tl.cdiv(N, BN)
    for tile in tl.range(tl.program_id(0), tiles_m * tiles_n, PROGRAMS, flatten=True):
        pid_m, pid_n = grouped_order(tile, tiles_m, tiles_n, 8)
        acc = tl.zeros((BM, BN), dtype=tl.float32)
        for k in range(tl.cdiv(K, BK)):
            a = a_desc.load([pid_m * BM, k * BK])
            b = b_desc.load([pid_n * BN, k * BK])
            acc = tl.dot(a, b.T, acc)
        c_desc.store([pid_m * BM, pid_n * BN], acc.to(tl.bfloat16))


@case(odd=(131, 72, 88, 64, 2), aligned=(144, 144, 80, 128, 3), large=(4096, 4096, 4096, 256, 132))
def persistent_matmul(new, M, N, K, BN, programs):
    a = TensorDescriptor.from_tensor(new.normal(M, K), [128, 64])
    b = TensorDescriptor.from_tensor(new.normal(N, K), [BN, 64])
    c = TensorDescriptor.from_tensor(new.output(M, N), [128, BN])
    persistent_matmul_kernel[(programs,)](
        a, b, c, M, N, K, 128, BN, 64, programs, num_warps=8, num_stages=3
    )


@triton.jit
def grouped_matmul_kernel(
    X, W, Y, row_starts, N, K,
    GROUPS: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):
    """Rows row_starts[g] to row_starts[g + 1] of X meet W[g]. Programs walk all groups' tiles."""
    tile = tl.program_id(0)
    tiles_before = 0
    tiles_n = tl.cdiv(N, BN)
    for g in range(GROUPS):
        first, last = tl.load(row_starts + g), tl.load(row_starts + g + 1)
        tiles = tl.cdiv(last - first, BM) * tiles_n
        while tile >= tiles_before and tile < tiles_before + tiles:
            rm = first + (tile - tiles_before) // tiles_n * BM + tl.arange(0, BM)
            rn = (tile - tiles_before) % tiles_n * BN + tl.arange(0, BN)
            acc = tl.zeros((BM, BN), dtype=tl.float32)
            for k in range(0, K, BK):
                rk = k + tl.arange(0, BK)
                x = tl.load(X + rm[:, None] * K + rk[None, :],
                            mask=(rm[:, None] < last) & (rk[None, :] < K), other=0.0)
                w = tl.load(W + (g * K + rk[:, None]) * N + rn[None, :],
                            mask=(rk[:, None] < K) & (rn[None, :] < N), other=0.0)
                acc += tl.dot(x, w)
            tl.store(Y + rm[:, None] * N + rn[None, :], acc,
                     mask=(rm[:, None] < last) & (rn[None, :] < N))
            tile += tl.num_programs(0)
        tiles_before += tiles


@case(odd=(3, 101, 37, 69, 2), aligned=(3, 112, 48, 80, 2), large=(8, 8192, 2048, 2048, 132))
def grouped_matmul(new, G, M, N, K, programs):
    starts = np.sort([0, M, *new.rng.integers(0, M, G - 1)])
    grouped_matmul_kernel[(programs,)](
        new.normal(M, K), new.normal(G, K, N), new.output(M, N), new.copy(starts, "int32"), N, K,
        G, 128, 128, 64, num_warps=8, num_stages=4,
    )


@triton.jit
def moe_kernel(
    X, W, Y, gates, sorted_ids, block_experts, n_padded, n_valid, N, K,
    TOP_K: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):
    """sorted_ids lists (token, choice) pairs by expert, padded to whole blocks with n_valid."""
    pid_m, pid_n = tl.program_id(1), tl.program_id(0)
    if pid_m * BM >= tl.load(n_padded):
        return
    pairs = tl.load(sorted_ids + pid_m * BM + tl.arange(0, BM))
    is_valid = pairs < n_valid
    expert = tl.load(block_experts + pid_m).to(tl.int64)
    rn = pid_n * BN + tl.arange(0, BN)
    rk = tl.arange(0, BK)
    x_ptrs = X + pairs[:, None] // TOP_K * K + rk[None, :]
    w_ptrs = W + expert * N * K + (rn % N)[None, :] * K + rk[:, None]
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(0, K, BK):
        x = tl.load(x_ptrs, mask=is_valid[:, None] & (rk[None, :] < K - k), other=0.0)
        w = tl.load(w_ptrs, mask=rk[:, None] < K - k, other=0.0)
        acc += tl.dot(x, w)
        x_ptrs += BK
        w_ptrs += BK
    acc *= tl.load(gates + pairs, mask=is_valid, other=0)[:, None]
    tl.store(Y + pairs[:, None] * N + rn[None, :], acc, mask=is_valid[:, None] & (rn[None, :] < N))


@case(odd=(19, 3, 37, 69), aligned=(24, 2, 48, 80), large=(4096, 8, 2816, 2048))
def mixture_of_experts(new, T, E, N, K):
    top_k, block = 2, 128
    chosen = new.rng.integers(0, E, T * top_k)
    ids, experts = [], []
    for expert in range(E):
        pairs = np.flatnonzero(chosen == expert).tolist()
        ids += pairs + [T * top_k] * (-len(pairs) % block)
        experts += [expert] * triton.cdiv(len(pairs), block)
    gates = new.uniform(0, 1, T, top_k, dtype="float32")
    tables = (new.copy(table, "int32") for table in (ids, experts, [len(ids)]))
    moe_kernel[(triton.cdiv(N, 128), triton.cdiv(T * top_k, block) + E)](
        new.normal(T, K), new.normal(E, N, K), new.output(T * top_k, N), gates, *tables,
        T * top_k, N, K, top_k, block, 128, 64, num_warps=8, num_stages=3,
    )


@triton.jit
def conv2d_kernel(
    x, w, y, B, H, W, C, F, R: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """An implicit matmul. x is [B, H, W, C], w is [R, R, C, F], and the padding keeps the size."""
    pixel = tl.program_id(0) * BM + tl.arange(0, BM)
    f = tl.program_id(1) * BN + tl.arange(0, BN)
    row, col = pixel // W % H, pixel % W
    steps = tl.cdiv(C, BK)
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for i in range(R * R * steps):
        tap = i // steps
        c = i % steps * BK + tl.arange(0, BK)
        dr, dc = tap // R - R // 2, tap % R - R // 2
        inside = (pixel < B * H * W) & (row + dr >= 0) & (row + dr < H)
        inside &= (col + dc >= 0) & (col + dc < W)
        patch = tl.load(x + (pixel + dr * W + dc)[:, None] * C + c[None, :],
                        mask=inside[:, None] & (c < C)[None, :], other=0.0)
        weights = tl.load(w + (tap * C + c)[:, None] * F + f[None, :],
                          mask=(c < C)[:, None] & (f < F)[None, :], other=0.0)
        acc = tl.dot(patch, weights, acc)
    tl.store(y + pixel[:, None] * F + f[None, :], acc,
             mask=(pixel < B * H * W)[:, None] & (f < F)[None, :])


@case(odd=(2, 5, 7, 11, 19), aligned=(1, 6, 16, 32, 48), large=(64, 28, 28, 256, 256))
def conv2d(new, B, H, W, C, F):
    x, w = new.normal(B, H, W, C, dtype="float16"), new.normal(3, 3, C, F, dtype="float16")
    conv2d_kernel[(triton.cdiv(B * H * W, 128), triton.cdiv(F, 128))](
        x, w, new.output(B, H, W, F, dtype="float16"), B, H, W, C, F, 3, 128, 128, 64, num_warps=8
    )


@triton.jit
def distance_kernel(
    P, Q, P_squares, Q_squares, D, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """Euclidean distances between rows, in f32, which Triton multiplies as tf32."""
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    cross = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        rk = k + tl.arange(0, BK)
        p = tl.load(P + rm[:, None] * K + rk, (rm[:, None] < M) & (rk < K), 0.0)
        q = tl.load(Q + rn[:, None] * K + rk, (rn[:, None] < N) & (rk < K), 0.0)
        cross = tl.dot(p, tl.trans(q), cross)
    pp, qq = tl.load(P_squares + rm, rm < M), tl.load(Q_squares + rn, rn < N)
    squared = tl.maximum(pp[:, None] + qq[None, :] - 2 * cross, 0)
    tl.store(D + rm[:, None] * N + rn, tl.sqrt(squared), (rm[:, None] < M) & (rn < N))


@case(odd=(67, 35, 45), aligned=(80, 48, 80), large=(4096, 4096, 256), tolerance=TF32)
def pairwise_distance(new, M, N, K):
    p, q = new.normal(M, K, dtype="float32"), new.normal(N, K, dtype="float32")
    squares = (new.uniform(2 * K, 3 * K, rows, dtype="float32") for rows in (M, N))
    distance_kernel[(triton.cdiv(M, 64), triton.cdiv(N, 64))](
        p, q, *squares, new.output(M, N, dtype="float32"), M, N, K, 64, 64, 32
    )


@triton.jit
def matvec_kernel(A, x, y, N, K, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BN + tl.arange(0, BN)
    acc = tl.zeros((BN, BK), tl.float32)
    for k in range(0, K, BK):
        cols = k + tl.arange(0, BK)
        a = tl.load(A + rows[:, None] * K + cols, (rows[:, None] < N) & (cols < K), 0.0)
        acc += a.to(tl.float32) * tl.load(x + cols, cols < K, 0.0).to(tl.float32)
    tl.store(y + rows, tl.sum(acc, 1), rows < N)


@case(odd=(13, 701), aligned=(16, 1040), large=(14336, 4096))
def matvec(new, N, K):
    a, x, y = new.normal(N, K), new.normal(K), new.output(N)
    matvec_kernel[(triton.cdiv(N, 8),)](a, x, y, N, K, BN=8, BK=512)
