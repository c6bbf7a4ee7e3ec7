"""Softmax attention, for training and for decoding, and linear attention."""

import numpy as np
import triton
import triton.language as tl

from ..cases import case

LOG2_E = tl.constexpr(1.4426950408889634)


# Long lists of parameters are packed by hand.
# fmt: off
@triton.jit
def attend(acc, total, top, q, k_ptr, v_ptr, rows, start, end, T, scale,
           BN: tl.constexpr, ON_DIAGONAL: tl.constexpr):
    k_ptr = tl.advance(k_ptr, (0, start))
    v_ptr = tl.advance(v_ptr, (start, 0))
    for n in range(start, end, BN):
        n = tl.multiple_of(n, BN)
        s = tl.dot(q, tl.load(k_ptr, boundary_check=(1,), padding_option="zero")) * scale
        if ON_DIAGONAL:
            s = tl.where(rows[:, None] >= n + tl.arange(0, BN)[None, :], s, -1.0e6)
        new_top = tl.maximum(top, tl.max(s, 1))
        p = tl.math.exp2(s - new_top[:, None])
        shrink = tl.math.exp2(top - new_top)
        total = total * shrink + tl.sum(p, 1)
        v = tl.load(v_ptr, boundary_check=(0,), padding_option="zero")
        acc = tl.dot(p.to(v.dtype), v, acc * shrink[:, None])
        top = new_top
        k_ptr = tl.advance(k_ptr, (0, BN))
        v_ptr = tl.advance(v_ptr, (BN, 0))
    return acc, total, top


@triton.autotune(
    [
        triton.Config({"BM": 128, "BN": BN}, num_stages=stages, num_warps=8)
        for BN, stages in [(64, 3), (128, 2), (128, 3)]
    ],
    key=["T", "D"],
)
@triton.jit
def flash_kernel(Q, K, V, Out, Lse, scale, T, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """Causal, on block pointers. Only the blocks on the diagonal are masked."""
    m, head = tl.program_id(0) * BM, tl.program_id(1).to(tl.int64)
    base = head * T * D
    q_ptr = tl.make_block_ptr(Q + base, (T, D), (D, 1), (m, 0), (BM, D), (1, 0))
    k_ptr = tl.make_block_ptr(K + base, (D, T), (1, D), (0, 0), (D, BN), (0, 1))
    v_ptr = tl.make_block_ptr(V + base, (T, D), (D, 1), (0, 0), (BN, D), (1, 0))
    o_ptr = tl.make_block_ptr(Out + base, (T, D), (D, 1), (m, 0), (BM, D), (1, 0))
    rows = m + tl.arange(0, BM)
    top = tl.zeros([BM], dtype=tl.float32) - float("inf")
    total = tl.zeros([BM], dtype=tl.float32)
    acc = tl.zeros([BM, D], dtype=tl.float32)
    q = tl.load(q_ptr, boundary_check=(0,), padding_option="zero")
    scale *= LOG2_E
    acc, total, top = attend(acc, total, top, q, k_ptr, v_ptr, rows, 0, m, T, scale, BN, False)
    acc, total, top = attend(acc, total, top, q, k_ptr, v_ptr, rows, m, m + BM, T, scale, BN, True)
    tl.store(Lse + head * T + rows, top + tl.math.log2(total), mask=rows < T)
    tl.store(o_ptr, (acc / total[:, None]).to(Out.type.element_ty), boundary_check=(0,))


@case(odd=(1, 141, 32), aligned=(1, 144, 64), large=(64, 4096, 128), tolerance=2**-5)
def flash_attention(new, heads, T, D):
    q, k, v = (new.normal(heads, T, D) for _ in range(3))
    out, lse = new.output(heads, T, D), new.output(heads, T, dtype="float32")
    flash_kernel[lambda meta: (triton.cdiv(T, meta["BM"]), heads)](q, k, v, out, lse, D**-0.5, T, D)


@triton.jit
def descriptor_attention_kernel(
    Q, K, V, Out, scale, T, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    """Not causal, on descriptors that the kernel makes."""
    m, base = tl.program_id(0) * BM, tl.program_id(1) * T * D
    q_desc = tl.make_tensor_descriptor(Q + base, shape=[T, D], strides=[D, 1], block_shape=[BM, D])
    k_desc = tl.make_tensor_descriptor(K + base, shape=[T, D], strides=[D, 1], block_shape=[BN, D])
    v_desc = tl.make_tensor_descriptor(V + base, shape=[T, D], strides=[D, 1], block_shape=[BN, D])
    o_desc = tl.make_tensor_descriptor(Out + base, [T, D], [D, 1], [BM, D])
    q = q_desc.load([m, 0])
    top = tl.full([BM], float("-inf"), tl.float32)
    total = tl.zeros([BM], tl.float32)
    acc = tl.zeros([BM, D], tl.float32)
    for n in tl.range(0, T, BN):
        s = tl.dot(q, k_desc.load([n, 0]).T) * (scale * LOG2_E)
        s = tl.where(n + tl.arange(0, BN)[None, :] < T, s, float("-inf"))
        new_top = tl.maximum(top, tl.max(s, 1))
        p = tl.exp2(s - new_top[:, None])
        shrink = tl.exp2(top - new_top)
        total = total * shrink + tl.sum(p, 1)
        acc = tl.dot(p.to(tl.float16), v_desc.load([n, 0]), acc * shrink[:, None])
        top = new_top
    o_desc.store([m, 0], (acc / total[:, None]).to(tl.float16))


@case(odd=(2, 77, 32), aligned=(1, 144, 64), large=(64, 2048, 64), tolerance=2**-8)
def descriptor_attention(new, heads, T, D):
    q, k, v = (new.normal(heads, T, D, dtype="float16") for _ in range(3))
    descriptor_attention_kernel[(triton.cdiv(T, 128), heads)](
        q, k, v, new.output(heads, T, D, dtype="float16"), D**-0.5, T, D, 128, 64,
        num_warps=8, num_stages=3,
    )


@triton.jit
def prefill_kernel(
    Q, K, V, Out, starts, scale, stride_qt, stride_qh, stride_kt, stride_kh,
    GROUP: tl.constexpr, WINDOW: tl.constexpr, D: tl.constexpr, BD: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Packed sequences of many lengths, grouped heads and a sliding window, on pointers."""
    block, head, sequence = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    first = tl.load(starts + sequence)
    length = tl.load(starts + sequence + 1) - first
    if block * BLOCK >= length:
        return
    rows = block * BLOCK + tl.arange(0, BLOCK)
    d = tl.arange(0, BD)
    q_offsets = (first + rows[:, None]) * stride_qt + head * stride_qh + d[None, :]
    q_mask = (rows[:, None] < length) & (d[None, :] < D)
    q = tl.load(Q + q_offsets, mask=q_mask, other=0.0)
    kv_base = first * stride_kt + head // GROUP * stride_kh
    top = tl.full([BLOCK], -1e20, tl.float32)
    total = tl.zeros([BLOCK], tl.float32)
    acc = tl.zeros([BLOCK, BD], tl.float32)
    low = tl.maximum(block * BLOCK - WINDOW, 0) // BLOCK * BLOCK if WINDOW > 0 else 0
    for n in range(low, tl.minimum((block + 1) * BLOCK, length), BLOCK):
        cols = n + tl.arange(0, BLOCK)
        k = tl.load(K + kv_base + cols[None, :] * stride_kt + d[:, None],
                    mask=(cols[None, :] < length) & (d[:, None] < D), other=0.0)
        visible = rows[:, None] >= cols[None, :]
        if WINDOW > 0:
            visible = visible & (rows[:, None] - cols[None, :] <= WINDOW)
        s = tl.where(visible, tl.dot(q, k) * scale, float("-inf"))
        new_top = tl.maximum(top, tl.max(s, 1))
        p = tl.exp(s - new_top[:, None])
        shrink = tl.exp(top - new_top)
        total = total * shrink + tl.sum(p, 1)
        v = tl.load(V + kv_base + cols[:, None] * stride_kt + d[None, :],
                    mask=(cols[:, None] < length) & (d[None, :] < D), other=0.0)
        acc = acc * shrink[:, None] + tl.dot(p.to(v.dtype), v)
        top = new_top
    tl.store(Out + q_offsets, acc / total[:, None], mask=q_mask)


@case(odd=(2, 91, 2, 1, 24, 20), aligned=(1, 144, 2, 1, 48, 64), large=(8, 3072, 32, 8, 96, 1024),
      tolerance=2**-5)
def windowed_prefill(new, sequences, longest, HQ, HK, D, window):
    starts = np.cumsum([0, longest, *new.rng.integers(1, longest, sequences - 1)])
    T = int(starts[-1])
    q, k, v = new.normal(T, HQ, D), new.normal(T, HK, D), new.normal(T, HK, D)
    prefill_kernel[(triton.cdiv(longest, 64), HQ, sequences)](
        q, k, v, new.output(T, HQ, D), new.copy(starts, "int32"), D**-0.5,
        *q.stride()[:2], *k.stride()[:2], HQ // HK, window, D, triton.next_power_of_2(D), 64,
        num_warps=4, num_stages=2,
    )


@triton.jit
def key_gradient_kernel(
    Q, K, V, DO, Lse, Delta, DK, DV, scale, T, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    """dK and dV of causal attention. A program owns BN keys and walks the later queries."""
    head = tl.program_id(1)
    keys = tl.program_id(0) * BN + tl.arange(0, BN)
    d = tl.arange(0, D)
    own = (head * T + keys[:, None]) * D + d[None, :]
    k = tl.load(K + own, mask=keys[:, None] < T, other=0.0)
    v = tl.load(V + own, mask=keys[:, None] < T, other=0.0)
    dk = tl.zeros([BN, D], dtype=tl.float32)
    dv = tl.zeros([BN, D], dtype=tl.float32)
    for m in range(tl.program_id(0) * BN, T, BM):
        rows = m + tl.arange(0, BM)
        offsets = (head * T + rows[:, None]) * D + d[None, :]
        q = tl.load(Q + offsets, mask=rows[:, None] < T, other=0.0)
        do = tl.load(DO + offsets, mask=rows[:, None] < T, other=0.0)
        lse = tl.load(Lse + head * T + rows, mask=rows < T, other=0.0)
        delta = tl.load(Delta + head * T + rows, mask=rows < T, other=0.0)
        p = tl.exp2(tl.dot(k, tl.trans(q)) * (scale * LOG2_E) - lse[None, :])
        p = tl.where(rows[None, :] >= keys[:, None], p, 0.0)
        dv += tl.dot(p.to(do.dtype), do)
        ds = p * (tl.dot(v, tl.trans(do)) - delta[None, :])
        dk += tl.dot(ds.to(q.dtype), q)
    tl.store(DK + own, dk * scale, mask=keys[:, None] < T)
    tl.store(DV + own, dv, mask=keys[:, None] < T)


@case(odd=(1, 77, 32), aligned=(1, 144, 64), large=(64, 2048, 64), tolerance=2**-7)
def attention_backward(new, heads, T, D):
    q, k, v, do = (new.normal(heads, T, D, dtype="float16") for _ in range(4))
    lse = new.uniform(5, 7, heads, T, dtype="float32")
    delta = new.normal(heads, T, dtype="float32")
    dk, dv = (new.output(heads, T, D, dtype="float16") for _ in range(2))
    key_gradient_kernel[(triton.cdiv(T, 128), heads)](
        q, k, v, do, lse, delta, dk, dv, D**-0.5, T, D, 32, 128, num_warps=4, num_stages=3
    )


@triton.jit
def paged_decode_kernel(
    Q, K, V, Out, page_table, lengths, scale, pages_per_sequence,
    KV_HEADS: tl.constexpr, GROUP: tl.constexpr, D: tl.constexpr, PAGE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """One new token for each sequence. The caches are [page, place in the page, head, D]."""
    sequence, kv_head = tl.program_id(0), tl.program_id(1)
    length = tl.load(lengths + sequence)
    g, d = tl.arange(0, 16), tl.arange(0, D)
    q_offsets = ((sequence * KV_HEADS + kv_head) * GROUP + g[:, None]) * D + d[None, :]
    q = tl.load(Q + q_offsets, mask=g[:, None] < GROUP, other=0.0)
    top = tl.full([16], float("-inf"), tl.float32)
    total = tl.zeros([16], tl.float32)
    acc = tl.zeros([16, D], tl.float32)
    for n in range(0, length, BLOCK):
        t = n + tl.arange(0, BLOCK)
        page = tl.load(page_table + sequence * pages_per_sequence + t // PAGE, t < length, 0)
        slots = ((page.to(tl.int64) * PAGE + t % PAGE) * KV_HEADS + kv_head) * D
        k = tl.load(K + slots[None, :] + d[:, None], mask=t[None, :] < length, other=0.0)
        s = tl.where(t[None, :] < length, tl.dot(q, k) * scale, float("-inf"))
        new_top = tl.maximum(top, tl.max(s, axis=1))
        p = tl.exp(s - new_top[:, None])
        shrink = tl.exp(top - new_top)
        v = tl.load(V + slots[:, None] + d[None, :], mask=t[:, None] < length, other=0.0)
        acc = acc * shrink[:, None] + tl.dot(p.to(v.dtype), v)
        total = total * shrink + tl.sum(p, axis=1)
        top = new_top
    tl.store(Out + q_offsets, acc / total[:, None], mask=g[:, None] < GROUP)


@case(odd=(2, 7, 1, 3, 32), aligned=(2, 8, 2, 4, 64), large=(64, 128, 8, 4, 128), tolerance=2**-5)
def paged_attention(new, B, pages, HK, group, D):
    table = new.copy(new.rng.permutation(B * pages), "int32")
    lengths = new.integers(pages * 8, pages * 16, B, dtype="int32")
    k, v = new.normal(B * pages, 16, HK, D), new.normal(B * pages, 16, HK, D)
    q, out = new.normal(B, HK * group, D), new.output(B, HK * group, D)
    paged_decode_kernel[(B, HK)](q, k, v, out, table, lengths, D**-0.5, pages, HK, group, D, 16, 64)


@triton.jit
def split_decode_kernel(
    Q, K, V, Partial, Lse, scale, T, D: tl.constexpr, SPAN: tl.constexpr, BLOCK: tl.constexpr
):
    """One query for each head, with no tensor cores. A program takes SPAN of the keys."""
    head, part = tl.program_id(0), tl.program_id(1)
    d = tl.arange(0, D)
    q = tl.load(Q + head * D + d).to(tl.float32) * scale
    top, total = -float("inf"), 0.0
    acc = tl.zeros([D], dtype=tl.float32)
    end = tl.minimum(T, (part + 1) * SPAN)
    for n in range(part * SPAN, end, BLOCK):
        t = n + tl.arange(0, BLOCK)
        offsets = (head * T + t[:, None]) * D + d[None, :]
        k = tl.load(K + offsets, mask=t[:, None] < end, other=0.0)
        v = tl.load(V + offsets, mask=t[:, None] < end, other=0.0)
        s = tl.where(t < end, tl.sum(q[None, :] * k, 1), float("-inf"))
        new_top = tl.maximum(tl.max(s, 0), top)
        p = tl.exp(s - new_top)
        shrink = tl.exp(top - new_top)
        acc = acc * shrink + tl.sum(p[:, None] * v, 0)
        total = total * shrink + tl.sum(p, 0)
        top = new_top
    slot = head * tl.num_programs(1) + part
    tl.store(Partial + slot * D + d, acc / total)
    tl.store(Lse + slot, top + tl.log(total))


@triton.jit
def merge_kernel(Partial, Lse, Out, parts, D: tl.constexpr, PARTS: tl.constexpr):
    head = tl.program_id(0)
    i, d = tl.arange(0, PARTS), tl.arange(0, D)
    lse = tl.load(Lse + head * parts + i, mask=i < parts, other=float("-inf"))
    weights = tl.softmax(lse, 0)
    partial = tl.load(Partial + (head * parts + i[:, None]) * D + d, i[:, None] < parts, 0.0)
    tl.store(Out + head * D + d, tl.sum(weights[:, None] * partial, 0))


@case(odd=(2, 141, 16, 64), aligned=(1, 144, 64, 64), large=(128, 4096, 128, 256))
def split_decode(new, heads, T, D, span):
    q, k, v = new.normal(heads, D), new.normal(heads, T, D), new.normal(heads, T, D)
    parts = triton.cdiv(T, span)
    partial = new.output(heads, parts, D, dtype="float32")
    lse = new.output(heads, parts, dtype="float32")
    split_decode_kernel[(heads, parts)](q, k, v, partial, lse, D**-0.5, T, D, span, 32, num_warps=2)
    out = new.output(heads, D)
    merge_kernel[(heads,)](partial, lse, out, parts, D, triton.next_power_of_2(parts))


@triton.jit
def chunk_attention_kernel(
    q, k, v, o, log_decay, T, scale,
    K: tl.constexpr, V: tl.constexpr, BT: tl.constexpr, BV: tl.constexpr,
):
    """Linear attention with decay: a matmul within each chunk, and a state between them."""
    i_v, i_h = tl.program_id(0), tl.program_id(1)
    steps = tl.arange(0, BT)
    rate = tl.load(log_decay + i_h)
    gaps = steps[:, None] - steps[None, :]
    within = tl.where(gaps >= 0, tl.exp(gaps * rate), 0)
    b_h = tl.zeros([K, BV], dtype=tl.float32)
    for i in range(0, tl.cdiv(T, BT)):
        p_q = tl.make_block_ptr(q + i_h * T * K, (T, K), (K, 1), (i * BT, 0), (BT, K), (1, 0))
        p_k = tl.make_block_ptr(k + i_h * T * K, (K, T), (1, K), (0, i * BT), (K, BT), (0, 1))
        corner = (i * BT, i_v * BV)
        p_v = tl.make_block_ptr(v + i_h * T * V, (T, V), (V, 1), corner, (BT, BV), (1, 0))
        p_o = tl.make_block_ptr(o + i_h * T * V, (T, V), (V, 1), corner, (BT, BV), (1, 0))
        b_q = tl.load(p_q, boundary_check=(0, 1))
        b_k = tl.load(p_k, boundary_check=(0, 1))
        b_v = tl.load(p_v, boundary_check=(0, 1))
        b_s = tl.dot(b_q, b_k, allow_tf32=False) * within
        b_o = tl.dot(b_q, b_h.to(b_q.dtype)) * tl.exp((steps + 1) * rate)[:, None]
        b_o += tl.dot(b_s.to(b_v.dtype), b_v)
        tl.store(p_o, (b_o * scale).to(p_o.dtype.element_ty), boundary_check=(0, 1))
        b_v = (b_v * tl.exp((BT - 1 - steps) * rate)[:, None]).to(b_k.dtype)
        b_h = b_h * tl.exp(BT * rate) + tl.dot(b_k, b_v)


@case(odd=(1, 141, 32, 24), aligned=(1, 144, 64, 64), large=(128, 2048, 128, 128), tolerance=2**-5)
def chunked_linear_attention(new, heads, T, K, V):
    q, k, v = new.normal(heads, T, K), new.normal(heads, T, K), new.normal(heads, T, V)
    log_decay = new.uniform(-0.05, -0.01, heads, dtype="float32")
    chunk_attention_kernel[(triton.cdiv(V, 64), heads)](
        q, k, v, new.output(heads, T, V), log_decay, T, K**-0.5, K, V, 64, 64, num_stages=2
    )


@triton.heuristics({"USE_INITIAL_STATE": lambda args: args["h0"] is not None})
@triton.jit(do_not_specialize=["T"])
def delta_rule_kernel(
    q, k, v, beta, o, h0, ht, T,
    K: tl.constexpr, V: tl.constexpr, BK: tl.constexpr, BV: tl.constexpr,
    USE_INITIAL_STATE: tl.constexpr,
):
    """Linear attention by the delta rule, a token at a time."""
    i_v, i_h = tl.program_id(0), tl.program_id(1)
    o_k, o_v = tl.arange(0, BK), i_v * BV + tl.arange(0, BV)
    p_q, p_k = q + i_h * T * K + o_k, k + i_h * T * K + o_k
    p_v, p_o = v + i_h * T * V + o_v, o + i_h * T * V + o_v
    m_k, m_v = o_k < K, o_v < V
    o_h = i_h * K * V + o_k[:, None] * V + o_v[None, :]
    b_h = tl.zeros([BK, BV], dtype=tl.float32)
    if USE_INITIAL_STATE:
        b_h += tl.load(h0 + o_h, mask=m_k[:, None] & m_v[None, :], other=0)
    for t in range(T):
        b_q = tl.load(p_q, mask=m_k, other=0).to(tl.float32)
        b_k = tl.load(p_k, mask=m_k, other=0).to(tl.float32)
        b_v = tl.load(p_v, mask=m_v, other=0).to(tl.float32)
        b_v = (b_v - tl.sum(b_h * b_k[:, None], 0)) * tl.load(beta + i_h * T + t).to(tl.float32)
        b_h += b_k[:, None] * b_v[None, :]
        tl.store(p_o, tl.sum(b_h * b_q[:, None], 0).to(p_o.dtype.element_ty), mask=m_v)
        p_q += K
        p_k += K
        p_v += V
        p_o += V
    tl.store(ht + o_h, b_h, mask=m_k[:, None] & m_v[None, :])


@case(odd=(1, 7, 21, 11), aligned=(1, 5, 64, 16), large=(64, 256, 128, 128))
def recurrent_delta_rule(new, heads, T, K, V):
    q, k = new.normal(heads, T, K), new.uniform(-(K**-0.5), K**-0.5, heads, T, K)
    v, beta = new.normal(heads, T, V), new.uniform(0, 1, heads, T)
    h0, ht = new.normal(heads, K, V, dtype="float32"), new.output(heads, K, V, dtype="float32")
    delta_rule_kernel[(triton.cdiv(V, 8), heads)](
        q, k, v, beta, new.output(heads, T, V), h0, ht, T, K, V, triton.next_power_of_2(K), 8,
        num_warps=1,
    )
