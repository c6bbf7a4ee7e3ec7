"""Softmax and losses."""

import triton
from triton import language as tl

from ..cases import case

IGNORE_INDEX = tl.constexpr(-100)


@triton.jit
def softmax_kernel(out, inp, out_stride, in_stride, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(axis=0)
    cols = tl.arange(0, BLOCK)
    x = tl.load(inp + row * in_stride + cols, mask=cols < n_cols, other=-float("inf"))
    x = x.to(tl.float32)
    e = tl.exp(x - tl.max(x, axis=0))
    tl.store(out + row * out_stride + cols, e / tl.sum(e, axis=0), mask=cols < n_cols)


@case(odd=(5, 781), aligned=(3, 2064), large=(16384, 4096))
def softmax(new, M, N):
    block = triton.next_power_of_2(N)
    softmax_kernel[(M,)](
        new.output(M, N), new.normal(M, N), N, N, N, block, num_warps=8 if block >= 2048 else 4
    )


@triton.jit
def causal_softmax_kernel(
    scores, probs, n_rows, length, scale, BLOCK: tl.constexpr, STAGES: tl.constexpr
):
    """Persistent: a program takes every num_programs-th row."""
    for row in tl.range(tl.program_id(0), n_rows, tl.num_programs(0), num_stages=STAGES):
        cols = tl.arange(0, BLOCK)
        x = tl.load(scores + row * length + cols, mask=cols < length, other=0.0) * scale
        x = tl.where(cols <= row % length, x, float("-inf"))
        e = tl.exp(x - x.max())
        tl.store(probs + row * length + cols, e / e.sum(), mask=cols < length)


@case(odd=(23, 13, 3), aligned=(32, 16, 5), large=(32768, 1024, 1056))
def causal_softmax(new, M, N, programs):
    x, y = new.normal(M, N, dtype="float32"), new.output(M, N, dtype="float32")
    causal_softmax_kernel[(programs, 1, 1)](x, y, M, N, 0.125, triton.next_power_of_2(N), 3)


@triton.jit
def softmax_backward_kernel(Y, DY, DX, M, N, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    cols = tl.arange(0, COLS)
    offsets = rows[:, None] * N + cols[None, :]
    mask = (rows[:, None] < M) & (cols[None, :] < N)
    y = tl.load(Y + offsets, mask=mask, other=0.0).to(tl.float32)
    dy = tl.load(DY + offsets, mask=mask, other=0.0).to(tl.float32)
    tl.store(DX + offsets, y * (dy - tl.sum(y * dy, axis=1, keep_dims=True)), mask=mask)


@case(odd=(11, 197), aligned=(16, 240), large=(131072, 384))
def softmax_backward(new, M, N):
    softmax_backward_kernel[lambda meta: (triton.cdiv(M, meta["ROWS"]),)](
        new.uniform(0, 2 / N, M, N),
        new.normal(M, N),
        new.output(M, N),
        M,
        N,
        ROWS=4,
        COLS=triton.next_power_of_2(N),
    )


@triton.jit
def cross_entropy_kernel(
    logits_ptr, stride, labels_ptr, loss_ptr, n_cols, n_counted, BLOCK_SIZE: tl.constexpr
):
    """An online softmax gives the loss. The gradient then replaces the logits."""
    row = tl.program_id(0).to(tl.int64)
    logits_ptr += row * stride
    label = tl.load(labels_ptr + row)
    if label == IGNORE_INDEX:
        for i in range(0, n_cols, BLOCK_SIZE):
            cols = i + tl.arange(0, BLOCK_SIZE)
            tl.store(logits_ptr + cols, 0.0, mask=cols < n_cols)
        tl.store(loss_ptr + row, 0.0)
        return

    target = tl.load(logits_ptr + label).cast(tl.float32)
    m = float("-inf")
    d = 0.0
    for i in range(0, n_cols, BLOCK_SIZE):
        cols = i + tl.arange(0, BLOCK_SIZE)
        x = tl.load(logits_ptr + cols, mask=cols < n_cols, other=float("-inf")).cast(tl.float32)
        m_new = tl.maximum(m, tl.max(x))
        d = d * tl.exp(m - m_new) + tl.sum(tl.exp(x - m_new))
        m = m_new
    for i in range(0, n_cols, BLOCK_SIZE):
        cols = i + tl.arange(0, BLOCK_SIZE)
        x = tl.load(logits_ptr + cols, mask=cols < n_cols, other=float("-inf")).cast(tl.float32)
        p = tl.exp(x - m) / d
        tl.store(logits_ptr + cols, tl.where(cols == label, p - 1, p) / n_counted, cols < n_cols)
    tl.store(loss_ptr + row, m + tl.log(d) - target)


@case(odd=(5, 1003, 512, 4), aligned=(4, 2064, 1024, 4), large=(2048, 128256, 32768, 32))
def cross_entropy(new, M, V, block, warps):
    labels = new.rng.integers(0, V, M)
    labels[1::16] = IGNORE_INDEX.value
    logits, loss = new.normal(M, V), new.output(M, dtype="float32")
    cross_entropy_kernel[(M,)](
        logits, V, new.copy(labels, "int64"), loss, V, M - 1, block, num_warps=warps
    )


@triton.jit
def log_softmax_kernel(x_ptr, y_ptr, N, TILE: tl.constexpr):
    """Keeps a maximum and a sum for each lane, and reduces them once."""
    base = tl.program_id(0).to(tl.int64) * N
    lanes = tl.arange(0, TILE)
    top = tl.full([TILE], value=-1e30, dtype=tl.float32)
    total = tl.full([TILE], value=0.0, dtype=tl.float32)
    for start in range(0, N, TILE):
        x = tl.load(x_ptr + base + start + lanes, start + lanes < N, -1e30).to(tl.float32)
        new_top = tl.maximum(top, x)
        total = total * tl.exp(top - new_top) + tl.exp(x - new_top)
        top = new_top
    row_top = tl.max(top, 0)
    lse = row_top + tl.log(tl.sum(total * tl.exp(top - row_top), 0))
    for start in range(0, N, TILE):
        mask = start + lanes < N
        x = tl.load(x_ptr + base + start + lanes, mask, eviction_policy="evict_first")
        tl.store(y_ptr + base + start + lanes, x - lse, mask)


@case(odd=(3, 777, 256), aligned=(2, 4112, 2048), large=(2048, 50257, 4096))
def log_softmax(new, M, N, tile):
    log_softmax_kernel[(M,)](new.normal(M, N), new.output(M, N), N, tile, num_warps=8)


@triton.jit
def kl_divergence_kernel(
    pred, target, loss, n_cols, eps, LOG_TARGET: tl.constexpr, REDUCE: tl.constexpr, B: tl.constexpr
):
    pid = tl.program_id(0).to(tl.int64)
    total = 0.0
    for i in range(0, n_cols, B):
        cols = i + tl.arange(0, B)
        mask = cols < n_cols
        log_q = tl.load(pred + pid * n_cols + cols, mask=mask, other=0.0)
        p = tl.load(target + pid * n_cols + cols, mask=mask, other=0.0)
        if LOG_TARGET:  # noqa: SIM108
            terms = tl.exp(p) * (p - log_q)
        else:
            terms = p * (tl.log(tl.maximum(p, eps)) - log_q)
        if REDUCE == "none":
            tl.store(loss + pid * n_cols + cols, terms, mask=mask)
        else:
            total += tl.sum(terms, axis=0)
    if REDUCE != "none":
        tl.store(loss + pid, total)


@case(odd=(3, 555, 256, 4), aligned=(2, 1040, 512, 4), large=(1024, 32000, 8192, 16))
def kl_divergence(new, M, V, block, warps):
    pred = new.uniform(-12, -8, M, V, dtype="float32")
    target, loss = new.uniform(0, 1, M, V, dtype="float32"), new.output(M, dtype="float32")
    kl_divergence_kernel[(M,)](pred, target, loss, V, 1e-10, False, "sum", block, num_warps=warps)


@triton.jit
def focal_loss_kernel(logits, labels, total, n, alpha, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    x = tl.load(logits + offsets, mask=mask, other=0.0)
    is_positive = tl.load(labels + offsets, mask=mask, other=0) != 0
    z = tl.where(is_positive, x, -x)
    entropy = tl.maximum(-z, 0.0) + tl.log(1.0 + tl.exp(-tl.abs(z)))
    miss = 1.0 - tl.sigmoid(z)
    loss = tl.where(is_positive, alpha, 1.0 - alpha) * miss * miss * entropy
    tl.atomic_add(total, tl.sum(tl.where(mask, loss, 0.0)) / n)


@case(odd=(9001,), aligned=(8208,), large=(1 << 25,))
def focal_loss(new, n):
    logits, labels = new.normal(n, dtype="float32"), new.integers(0, 2, n, dtype="uint8")
    focal_loss_kernel[(triton.cdiv(n, 4096),)](
        logits, labels, new.zeros(1, dtype="float32"), n, 0.25, BLOCK=4096, num_warps=8
    )
