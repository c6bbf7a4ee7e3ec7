"""Normalisations and their gradients."""

import triton
import triton.language as tl

from ..cases import case

MAX_FUSED_SIZE = 65536
EPSILON = 1e-5


def row_settings(n):
    block = triton.next_power_of_2(n)
    if block > MAX_FUSED_SIZE:
        raise ValueError(f"rows of {n} do not fit one block")
    return block, 4 if block < 2048 else 8 if block < 8192 else 16


@triton.jit
def rms_norm_kernel(
    y_ptr, y_stride, x_ptr, x_stride, w_ptr, rstd_ptr, n_cols, eps, BLOCK_SIZE: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK_SIZE)
    mask = cols < n_cols
    x = tl.load(x_ptr + row * x_stride + cols, mask=mask, other=0)
    w = tl.load(w_ptr + cols, mask=mask, other=0)
    dtype = x.dtype
    x = x.to(tl.float32)
    rstd = tl.rsqrt(tl.sum(x * x, axis=0) / n_cols + eps)
    tl.store(rstd_ptr + row, rstd)
    tl.store(y_ptr + row * y_stride + cols, (x * rstd).to(dtype) * w, mask=mask)


@case(odd=(5, 203), aligned=(3, 2048), large=(16384, 4096))
def rms_norm(new, M, N):
    x, w = new.normal(M, N), new.normal(N)
    y, rstd = new.output(M, N), new.output(M, dtype="float32")
    block, warps = row_settings(N)
    rms_norm_kernel[(M,)](
        y, y.stride(0), x, x.stride(0), w, rstd, N, EPSILON, BLOCK_SIZE=block, num_warps=warps
    )


@triton.jit
def rms_norm_backward_kernel(
    DY, DX, X, W, Rstd, DW, stride, n_rows, n_cols, rows_per_program, BLOCK: tl.constexpr
):
    pid = tl.program_id(0)
    start = pid * rows_per_program
    end = min(start + rows_per_program, n_rows)
    cols = tl.arange(0, BLOCK)
    mask = cols < n_cols
    DY += start * stride
    DX += start * stride
    X += start * stride
    w = tl.load(W + cols, mask=mask, other=0.0).to(tl.float32)
    dw = tl.zeros((BLOCK,), dtype=tl.float32)
    for row in range(start, end):
        dy = tl.load(DY + cols, mask=mask, other=0.0).to(tl.float32)
        x = tl.load(X + cols, mask=mask, other=0.0).to(tl.float32)
        rstd = tl.load(Rstd + row)
        xhat = x * rstd
        wdy = w * dy
        dx = (wdy - xhat * (tl.sum(xhat * wdy) / n_cols)) * rstd
        dw += dy * xhat
        tl.store(DX + cols, dx.to(DX.dtype.element_ty), mask=mask)
        DY += stride
        DX += stride
        X += stride
    tl.store(DW + pid * n_cols + cols, dw, mask=mask)


@case(odd=(11, 203, 3), aligned=(16, 512, 4), large=(16384, 4096, 264))
def rms_norm_backward(new, M, N, programs):
    dy, x, w = new.normal(M, N), new.normal(M, N), new.normal(N)
    rstd = new.uniform(0.5, 2, M, dtype="float32")
    dx, dw = new.output(M, N), new.output(programs, N, dtype="float32")
    block, warps = row_settings(N)
    rms_norm_backward_kernel[(programs,)](
        dy, dx, x, w, rstd, dw, N, M, N, triton.cdiv(M, programs), BLOCK=block, num_warps=warps
    )


@triton.jit
def layer_norm_kernel(X, Y, W, B, Mean, Rstd, stride, N, eps, BLOCK_SIZE: tl.constexpr):
    """Three passes over a row of any length."""
    row = tl.program_id(0)
    X += row * stride
    Y += row * stride
    total = tl.zeros([BLOCK_SIZE], dtype=tl.float32)
    for start in range(0, N, BLOCK_SIZE):
        cols = start + tl.arange(0, BLOCK_SIZE)
        total += tl.load(X + cols, mask=cols < N, other=0.0).to(tl.float32)
    mean = tl.sum(total, axis=0) / N
    squares = tl.zeros([BLOCK_SIZE], dtype=tl.float32)
    for start in range(0, N, BLOCK_SIZE):
        cols = start + tl.arange(0, BLOCK_SIZE)
        x = tl.load(X + cols, mask=cols < N, other=0.0).to(tl.float32)
        centred = tl.where(cols < N, x - mean, 0.0)
        squares += centred * centred
    rstd = 1 / tl.sqrt(tl.sum(squares, axis=0) / N + eps)
    tl.store(Mean + row, mean)
    tl.store(Rstd + row, rstd)
    for start in range(0, N, BLOCK_SIZE):
        cols = start + tl.arange(0, BLOCK_SIZE)
        inside = cols < N
        x = tl.load(X + cols, mask=inside, other=0.0).to(tl.float32)
        y = (x - mean) * rstd * tl.load(W + cols, mask=inside) + tl.load(B + cols, mask=inside)
        tl.store(Y + cols, y, mask=inside)


@case(odd=(3, 301, 128), aligned=(3, 1040, 1024), large=(8192, 8192, 4096))
def layer_norm(new, M, N, block):
    x, w, b = (new.normal(*shape, dtype="float16") for shape in ((M, N), (N,), (N,)))
    y = new.output(M, N, dtype="float16")
    mean, rstd = new.output(M, dtype="float32"), new.output(M, dtype="float32")
    warps = min(max(block // 256, 1), 8)
    layer_norm_kernel[(M,)](x, y, w, b, mean, rstd, N, N, EPSILON, block, num_warps=warps)


@triton.jit
def layer_norm_backward_kernel(
    DX, DY, DW, DB, X, W, Mean, Rstd, Locks, N, GROUPS: tl.constexpr, BLOCK_N: tl.constexpr
):
    """Rows of one group take turns, under a lock, to add to the group's partial sums."""
    row = tl.program_id(0)
    group = row % GROUPS
    cols = tl.arange(0, BLOCK_N)
    mask = cols < N
    x = tl.load(X + row * N + cols, mask=mask, other=0).to(tl.float32)
    dy = tl.load(DY + row * N + cols, mask=mask, other=0).to(tl.float32)
    w = tl.load(W + cols, mask=mask, other=0).to(tl.float32)
    rstd = tl.load(Rstd + row)
    xhat = tl.where(mask, (x - tl.load(Mean + row)) * rstd, 0.0)
    wdy = w * dy
    along, shift = tl.sum(xhat * wdy, axis=0) / N, tl.sum(wdy, axis=0) / N
    tl.store(DX + row * N + cols, (wdy - xhat * along - shift) * rstd, mask=mask)

    lock = Locks + group
    dw_ptrs, db_ptrs = DW + group * N + cols, DB + group * N + cols
    while tl.atomic_cas(lock, 0, 1) != 0:
        pass
    tl.store(dw_ptrs, tl.load(dw_ptrs, mask=mask) + dy * xhat, mask=mask)
    tl.store(db_ptrs, tl.load(db_ptrs, mask=mask) + dy, mask=mask)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@case(odd=(7, 203, 2), aligned=(6, 512, 2), large=(8192, 4096, 128))
def layer_norm_backward(new, M, N, groups):
    dy, x, w = new.normal(M, N), new.normal(M, N), new.normal(N)
    mean, rstd = new.normal(M, dtype="float32"), new.uniform(0.5, 2, M, dtype="float32")
    dw, db = new.zeros(groups, N, dtype="float32"), new.zeros(groups, N, dtype="float32")
    locks = new.zeros(groups, dtype="int32")
    block, warps = row_settings(N)
    layer_norm_backward_kernel[(M,)](
        new.output(M, N), dy, dw, db, x, w, mean, rstd, locks, N, groups, block, num_warps=warps
    )


@triton.heuristics({"HAS_BIAS": lambda args: args["B"] is not None})
@triton.autotune([triton.Config({}, num_warps=warps) for warps in (4, 8, 16)], key=["N"])
@triton.jit
def add_norm_kernel(
    X,
    Y,
    W,
    B,
    RESIDUAL,
    RESIDUAL_OUT,
    N,
    eps,
    IS_RMS: tl.constexpr,
    BLOCK_N: tl.constexpr,
    HAS_BIAS: tl.constexpr,
):
    cols = tl.arange(0, BLOCK_N)
    offsets = tl.program_id(0) * N + cols
    x = tl.load(X + offsets, mask=cols < N, other=0.0).to(tl.float32)
    if RESIDUAL is not None:
        x += tl.load(RESIDUAL + offsets, mask=cols < N, other=0.0).to(tl.float32)
        tl.store(RESIDUAL_OUT + offsets, x, mask=cols < N)
    if not IS_RMS:
        x = tl.where(cols < N, x - tl.sum(x, axis=0) / N, 0.0)
    rstd = 1.0 / tl.sqrt(tl.sum(x * x, axis=0) / N + eps)
    w = tl.load(W + cols, mask=cols < N).to(tl.float32)
    if HAS_BIAS:
        b = tl.load(B + cols, mask=cols < N).to(tl.float32)
    y = x * rstd * w + b if HAS_BIAS else x * rstd * w
    tl.store(Y + offsets, y, mask=cols < N)


@case(odd=(4, 77), aligned=(3, 640), large=(8192, 5120))
def add_norm(new, M, N):
    x, residual, w = new.normal(M, N), new.normal(M, N), new.normal(N)
    y, total = new.output(M, N), new.output(M, N)
    add_norm_kernel[(M,)](
        x, y, w, None, residual, total, N, EPSILON, False, triton.next_power_of_2(N)
    )


@triton.jit
def welford_combine(mean_a, m2_a, count_a, mean_b, m2_b, count_b):
    count = count_a + count_b
    share = tl.where(count == 0.0, 0.0, count_b / count)
    delta = mean_b - mean_a
    return mean_a + delta * share, m2_a + m2_b + delta * delta * count_a * share, count


@triton.jit
def variance_kernel(x_ptr, var_ptr, mean_ptr, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    mean = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    m2, count = tl.zeros_like(mean), tl.zeros_like(mean)
    for start in range(0, N, BLOCK_N):
        cols = start + tl.arange(0, BLOCK_N)[None, :]
        mask = (rows < M) & (cols < N)
        x = tl.load(x_ptr + rows * N + cols, mask, 0.0, eviction_policy="evict_first")
        x = x.to(tl.float32)
        count += mask
        delta = tl.where(mask, x - mean, 0.0)
        mean += delta / tl.maximum(count, 1.0)
        m2 += delta * (x - mean)
    mean, m2, count = tl.reduce((mean, m2, count), 1, welford_combine)
    tl.store(mean_ptr + rows, mean[:, None], rows < M)
    tl.store(var_ptr + rows, (m2 / (count - 1))[:, None], rows < M)


@case(odd=(5, 45, 16), aligned=(4, 96, 32), large=(16384, 4096, 512))
def variance(new, M, N, block):
    var, mean = new.output(M, dtype="float32"), new.output(M, dtype="float32")
    variance_kernel[(triton.cdiv(M, 4),)](new.normal(M, N), var, mean, M, N, 4, block)


@triton.jit
def group_norm_kernel(
    x_ptr,
    y_ptr,
    gamma_ptr,
    beta_ptr,
    C,
    HW,
    groups,
    eps,
    BLOCK_C: tl.constexpr,
    BLOCK: tl.constexpr,
):
    batch, group = tl.program_id(0) // groups, tl.program_id(0) % groups
    size = C // groups
    channels = group * size + tl.arange(0, BLOCK_C)
    is_channel = tl.arange(0, BLOCK_C) < size
    starts = (batch * C + channels)[:, None] * HW
    total, squares = 0.0, 0.0
    for i in range(tl.cdiv(HW, BLOCK)):
        pixels = i * BLOCK + tl.arange(0, BLOCK)[None, :]
        x = tl.load(x_ptr + starts + pixels, is_channel[:, None] & (pixels < HW), 0.0)
        x = x.to(tl.float32)
        total += tl.sum(x)
        squares += tl.sum(x * x)
    mean = total / (size * HW)
    rstd = tl.math.rsqrt(squares / (size * HW) - mean * mean + eps)
    gamma = tl.load(gamma_ptr + channels, is_channel)[:, None]
    beta = tl.load(beta_ptr + channels, is_channel)[:, None]
    for i in range(tl.cdiv(HW, BLOCK)):
        pixels = i * BLOCK + tl.arange(0, BLOCK)[None, :]
        mask = is_channel[:, None] & (pixels < HW)
        y = (tl.load(x_ptr + starts + pixels, mask).to(tl.float32) - mean) * rstd * gamma + beta
        tl.store(y_ptr + starts + pixels, y * tl.sigmoid(y), mask)


@case(odd=(2, 6, 301, 2), aligned=(1, 8, 272, 2), large=(32, 320, 4096, 32))
def group_norm_silu(new, B, C, HW, groups):
    x, y = new.normal(B, C, HW), new.output(B, C, HW)
    block_c = triton.next_power_of_2(C // groups)
    group_norm_kernel[(B * groups,)](
        x, y, new.normal(C), new.normal(C), C, HW, groups, EPSILON, block_c, 256, num_warps=8
    )


@triton.jit
def l2_norm_kernel(x, y, eps, T, D: tl.constexpr, BT: tl.constexpr, BD: tl.constexpr):
    i_t = tl.program_id(0)
    p_x = tl.make_block_ptr(x, (T, D), (D, 1), (i_t * BT, 0), (BT, BD), (1, 0))
    p_y = tl.make_block_ptr(y, (T, D), (D, 1), (i_t * BT, 0), (BT, BD), (1, 0))
    b_x = tl.load(p_x, boundary_check=(0, 1), padding_option="zero").to(tl.float32)
    b_y = b_x / tl.sqrt(tl.sum(b_x * b_x, 1) + eps)[:, None]
    tl.store(p_y, b_y.to(p_y.dtype.element_ty), boundary_check=(0, 1))


@case(odd=(45, 27), aligned=(48, 128), large=(524288, 128))
def l2_norm(new, T, D):
    l2_norm_kernel[(triton.cdiv(T, 32),)](
        new.normal(T, D), new.output(T, D), EPSILON, T, D, 32, triton.next_power_of_2(D)
    )
