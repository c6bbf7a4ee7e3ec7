"""Scans, selection, sorting and histograms."""

import triton
import triton.language as tl

from ..cases import case


@triton.jit
def cumsum_kernel(x_ptr, y_ptr, N, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    carry = tl.zeros((), tl.float32)
    for start in range(0, N, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * N + cols, mask=cols < N, other=0.0)
        tl.store(y_ptr + row * N + cols, carry + tl.cumsum(x, axis=0), mask=cols < N)
        carry += tl.sum(x, axis=0)


@case(odd=(3, 2501), aligned=(2, 2064), large=(4096, 8192))
def cumsum(new, M, N):
    x, y = new.normal(M, N, dtype="float32"), new.output(M, N, dtype="float32")
    cumsum_kernel[(M,)](x, y, N, BLOCK=2048)


@triton.jit(do_not_specialize=["T"])
def chunk_decay_kernel(
    g, out, T, H: tl.constexpr, S: tl.constexpr, BT: tl.constexpr, BS: tl.constexpr
):
    """For each step, the sum of the gates from there to the end of its chunk."""
    i_s, i_t, i_bh = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    start = (i_bh // H * T * H + i_bh % H) * S
    p_g = tl.make_block_ptr(g + start, (T, S), (H * S, 1), (i_t * BT, i_s * BS), (BT, BS), (1, 0))
    p_o = tl.make_block_ptr(out + start, (T, S), (H * S, 1), (i_t * BT, i_s * BS), (BT, BS), (1, 0))
    b_g = tl.load(p_g, boundary_check=(0, 1), padding_option="zero").to(tl.float32)
    tl.store(p_o, tl.cumsum(b_g, axis=0, reverse=True), boundary_check=(0, 1))


@case(odd=(1, 77, 2, 21), aligned=(1, 80, 2, 64), large=(4, 4096, 16, 128))
def chunk_decay(new, B, T, H, S):
    g, out = new.normal(B, T, H, S), new.output(B, T, H, S, dtype="float32")
    chunk_decay_kernel[(triton.cdiv(S, 64), triton.cdiv(T, 64), B * H)](g, out, T, H, S, 64, 64)


@triton.jit
def compose(gate_a, value_a, gate_b, value_b):
    return gate_a * gate_b, value_a * gate_b + value_b


@triton.jit
def recurrence_kernel(gates, tokens, states, T, BLOCK: tl.constexpr):
    """h[t] = gate[t] * h[t - 1] + token[t]."""
    t = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * T + t
    gate = tl.load(gates + offsets, mask=t < T, other=1.0)
    token = tl.load(tokens + offsets, mask=t < T, other=0.0)
    _, state = tl.associative_scan((gate, token), axis=0, combine_fn=compose)
    tl.store(states + offsets, state, mask=t < T)


@case(odd=(2, 101), aligned=(1, 512), large=(8192, 2048))
def linear_recurrence(new, M, T):
    gates, tokens = new.uniform(0, 1, M, T, dtype="float32"), new.normal(M, T, dtype="float32")
    states = new.output(M, T, dtype="float32")
    recurrence_kernel[(M,)](gates, tokens, states, T, triton.next_power_of_2(T))


@triton.jit
def softplus(x):
    return tl.where(x <= 20.0, tl.math.log(tl.math.exp(x) + 1), x)


@triton.jit
def state_update_kernel(
    state, x, dt, A, B, C, out, dim, n_state, BLOCK_D: tl.constexpr, BLOCK_S: tl.constexpr
):
    """One decoding step of a selective state-space layer."""
    batch = tl.program_id(1)
    d = tl.program_id(0) * BLOCK_D + tl.arange(0, BLOCK_D)
    s = tl.arange(0, BLOCK_S)
    mask = (d[:, None] < dim) & (s[None, :] < n_state)
    ptrs = state + (batch * dim + d[:, None]) * n_state + s[None, :]
    b_x = tl.load(x + batch * dim + d, mask=d < dim, other=0.0).to(tl.float32)
    step = softplus(tl.load(dt + batch * dim + d, mask=d < dim, other=0.0).to(tl.float32))
    decay = tl.exp(tl.load(A + d[:, None] * n_state + s[None, :], mask, 0.0) * step[:, None])
    b_b = tl.load(B + batch * n_state + s, mask=s < n_state, other=0.0).to(tl.float32)
    b_c = tl.load(C + batch * n_state + s, mask=s < n_state, other=0.0).to(tl.float32)
    h = tl.load(ptrs, mask=mask, other=0.0) * decay + b_b[None, :] * (step * b_x)[:, None]
    tl.store(ptrs, h, mask=mask)
    tl.store(out + batch * dim + d, tl.sum(h * b_c[None, :], axis=1), mask=d < dim)


@case(odd=(2, 21, 11), aligned=(2, 32, 64), large=(64, 5120, 64))
def state_update(new, batch, D, S):
    state, a = new.normal(batch, D, S, dtype="float32"), new.uniform(-2, 0, D, S, dtype="float32")
    x, dt, b, c = (new.normal(batch, n) for n in (D, D, S, S))
    state_update_kernel[(triton.cdiv(D, 8), batch)](
        state, x, dt, a, b, c, new.output(batch, D), D, S, 8, triton.next_power_of_2(S)
    )


@triton.jit
def argmax_kernel(logits, tokens, V, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    best, best_index = -float("inf"), 0
    for start in range(0, V, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(logits + row * V + cols, mask=cols < V, other=-float("inf")).to(tl.float32)
        value, index = tl.max(x, axis=0, return_indices=True)
        if value > best:
            best = value
            best_index = start + index
    tl.store(tokens + row, best_index)


@case(odd=(3, 1301, 512), aligned=(3, 4112, 2048), large=(1024, 32000, 4096))
def greedy_sample(new, M, V, block):
    argmax_kernel[(M,)](new.normal(M, V), new.output(M, dtype="int64"), V, block, num_warps=8)


@triton.jit
def route_kernel(
    logits, weights, experts, T, E, K: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_E: tl.constexpr
):
    """Each token's K best experts, found one at a time, and their softmax weights."""
    t = tl.program_id(0) * BLOCK_T + tl.arange(0, BLOCK_T)
    e = tl.arange(0, BLOCK_E)
    mask = (t[:, None] < T) & (e[None, :] < E)
    x = tl.load(logits + t[:, None] * E + e[None, :], mask=mask, other=-1e30)
    top = tl.max(x, axis=1)
    total = tl.sum(tl.exp(x - top[:, None]), axis=1)
    for k in range(K):
        chosen = tl.argmax(x, axis=1)
        tl.store(weights + t * K + k, tl.exp(tl.max(x, axis=1) - top) / total, mask=t < T)
        tl.store(experts + t * K + k, chosen, mask=t < T)
        x = tl.where(e[None, :] == chosen[:, None], float("-inf"), x)


@case(odd=(19, 13, 3), aligned=(32, 64, 4), large=(65536, 128, 8))
def top_k_routing(new, T, E, K):
    weights, experts = new.output(T, K, dtype="float32"), new.output(T, K, dtype="int32")
    route_kernel[(triton.cdiv(T, 16),)](
        new.normal(T, E, dtype="float32"), weights, experts, T, E, K, 16, triton.next_power_of_2(E)
    )


@triton.jit
def sortable(x):
    """Integers in the order of the floats."""
    bits = x.to(tl.int32, bitcast=True)
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@triton.jit
def top_k_kernel(x_ptr, values, indices, N, K: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * N + cols, mask=cols < N, other=float("-inf"))
    keys = (sortable(x).to(tl.int64) << 32) | cols
    chosen = (tl.topk(keys, K) & 0xFFFFFFFF).to(tl.int32)
    tl.store(indices + row * K + tl.arange(0, K), chosen)
    tl.store(values + row * K + tl.arange(0, K), tl.gather(x, chosen, 0))


@case(odd=(2, 27, 4), aligned=(1, 256, 8), large=(8192, 1024, 32))
def top_k(new, M, N, K):
    values, indices = new.output(M, K, dtype="float32"), new.output(M, K, dtype="int32")
    x = new.normal(M, N, dtype="float32")
    top_k_kernel[(M,)](x, values, indices, N, K, triton.next_power_of_2(N))


@triton.jit
def sort_kernel(x_ptr, y_ptr, M, N, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = tl.arange(0, COLS)[None, :]
    mask = (rows < M) & (cols < N)
    x = tl.load(x_ptr + rows * N + cols, mask=mask, other=float("-inf"))
    tl.store(y_ptr + rows * N + cols, tl.sort(x, dim=1, descending=True), mask=mask)


@case(odd=(3, 13), aligned=(4, 64), large=(32768, 256))
def sort_rows(new, M, N):
    x, y = new.normal(M, N, dtype="float32"), new.output(M, N, dtype="float32")
    sort_kernel[(triton.cdiv(M, 4),)](x, y, M, N, 4, triton.next_power_of_2(N))


@triton.jit
def histogram_kernel(ids, counts, n, BINS: tl.constexpr, BLOCK: tl.constexpr):
    local = tl.zeros([BINS], tl.int32)
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        i = start + tl.arange(0, BLOCK)
        local += tl.histogram(tl.load(ids + i, mask=i < n, other=0), BINS, mask=i < n)
    tl.atomic_add(counts + tl.arange(0, BINS), local, sem="relaxed")


@case(odd=(3333, 32, 2), aligned=(4112, 64, 3), large=(1 << 24, 64, 1056))
def histogram(new, n, bins, programs):
    ids, counts = new.integers(0, bins, n, dtype="int32"), new.zeros(bins, dtype="int32")
    histogram_kernel[(programs,)](ids, counts, n, bins, 1024)


@triton.jit
def compact_kernel(x_ptr, out_ptr, counts, threshold, N, BLOCK: tl.constexpr):
    """Moves the values of each row that pass the threshold to its front, in order."""
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * N + cols, mask=cols < N)
    keep = (cols < N) & (x > threshold)
    places = tl.cumsum(keep.to(tl.int32), 0) - 1
    tl.store(out_ptr + row * N + places, x, mask=keep)
    tl.store(counts + row, tl.sum(keep.to(tl.int32)))


@case(odd=(3, 301), aligned=(2, 1008), large=(16384, 2048))
def compact_rows(new, M, N):
    x, out = new.normal(M, N, dtype="float32"), new.output(M, N, dtype="float32")
    compact_kernel[(M,)](x, out, new.output(M, dtype="int32"), 0.5, N, triton.next_power_of_2(N))
