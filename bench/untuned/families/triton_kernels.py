# Triton's kernel language is not typed Python.
# mypy: ignore-errors
# ruff: noqa: SIM108
"""The kernels in Triton's language: two peers, then those that both compilers are given."""

import triton
import triton.language as tl


@triton.jit
def chunked_attention(q, k, v, g, o, S, D: tl.constexpr, C: tl.constexpr, BV: tl.constexpr):
    rows, first = tl.arange(0, C), tl.program_id(1) * S
    whole = (first + rows[:, None]) * D + tl.arange(0, D)[None, :]
    part = (first + rows[:, None]) * D + tl.program_id(0) * BV + tl.arange(0, BV)[None, :]
    state = tl.zeros((D, BV), tl.float32)
    for t in range(0, S, C):
        queries, keys, values = (
            tl.load(q + whole + t * D),
            tl.load(k + whole + t * D),
            tl.load(v + part + t * D),
        )
        gates = tl.load(g + first + t + rows)
        decays, last = tl.cumsum(gates, 0), tl.sum(gates, 0)
        scores = tl.where(
            rows[:, None] >= rows[None, :],
            tl.dot(queries, keys.T) * tl.exp(decays[:, None] - decays[None, :]),
            0,
        )
        out = tl.dot(queries, state.to(tl.bfloat16)) * tl.exp(decays)[:, None] + tl.dot(
            scores.to(tl.bfloat16), values
        )
        tl.store(o + part + t * D, out.to(tl.bfloat16))
        state = state * tl.exp(last) + tl.dot(
            keys.T, (values * tl.exp(last - decays)[:, None]).to(tl.bfloat16)
        )


@triton.jit
def scan_step(decay, state, next_decay, next_state):
    return decay * next_decay, state * next_decay + next_state


@triton.jit
def selective_scan(u, dt, a, b, c, y, D, S, N: tl.constexpr, C: tl.constexpr):
    d, i, n, times = tl.program_id(0), tl.program_id(1), tl.arange(0, N), tl.arange(0, C)
    row, block = (i * D + d) * S + times, (i * N + n[:, None]) * S + times[None, :]
    rates, state = tl.load(a + d * N + n)[:, None] * 1.4426950408889634, tl.zeros((N,), tl.float32)
    for t in range(0, S, C):
        steps = tl.load(dt + row + t).to(tl.float32)
        inputs = (steps * tl.load(u + row + t))[None, :] * tl.load(b + block + t)
        decays, h = tl.associative_scan((tl.exp2(rates * steps[None, :]), inputs), 1, scan_step)
        h += decays * state[:, None]
        tl.store(y + row + t, tl.sum(h * tl.load(c + block + t), 0).to(tl.bfloat16))
        state = tl.sum(tl.where(times[None, :] == C - 1, h, 0), 1)


@triton.jit
def listed_product(a, b, c, steps, K, LISTED: tl.constexpr):
    m, n = tl.program_id(0) * 128 + tl.arange(0, 128), tl.program_id(1) * 128 + tl.arange(0, 128)
    acc, at = tl.zeros((128, 128), tl.float32), 0
    for i in range(K // 64):
        k = (at if LISTED else i * 64) + tl.arange(0, 64)
        acc = tl.dot(
            tl.load(a + m[:, None] * K + k[None, :]), tl.load(b + n[None, :] * K + k[:, None]), acc
        )
        at += tl.load(steps + i) * 64
    tl.store(c + m[:, None] * 4096 + n[None, :], acc.to(tl.bfloat16))


@triton.jit
def descriptor_product(a, b, c, K, BATCHED: tl.constexpr):
    m, n = tl.program_id(0) * 128, tl.program_id(1) * 128
    acc = tl.zeros((128, 128), tl.float32)
    for k in range(0, K, 64):
        if BATCHED:
            left = a.load([0, m, k]).reshape(128, 64)
        else:
            left = a.load([m, k])
        acc = tl.dot(left, b.load([k, n]), acc)
    c.store([m, n], acc.to(tl.bfloat16))


@triton.jit
def gated_states(k, v, gate, out, T):
    head, t = tl.program_id(2), tl.arange(0, 64)
    r, c = tl.program_id(0) * 64 + tl.arange(0, 64), tl.program_id(1) * 32 + tl.arange(0, 32)
    state = tl.zeros((64, 32), tl.float32)
    for i in range(T // 64):
        tl.store(out + (head * (T // 64) + i) * 16384 + r[:, None] * 128 + c[None, :], state)
        rows = head * T + i * 64 + t
        left = tl.load(k + rows[None, :] * 128 + r[:, None]) * tl.exp(tl.load(gate + rows))[None, :]
        state = state * 0.9 + tl.dot(
            left.to(tl.bfloat16), tl.load(v + rows[:, None] * 128 + c[None, :])
        )


@triton.jit
def gather_sum(index, table, out, n, size, B: tl.constexpr):
    acc = tl.zeros((B,), tl.float32)
    for start in range(0, n, B):
        i = tl.load(index + start + tl.arange(0, B))
        tl.device_assert((i >= 0) & (i < size), "out of bounds")
        acc += tl.load(table + tl.program_id(0) * size + i)
    tl.store(out + tl.program_id(0), tl.sum(acc))


@triton.jit
def gram(x, starts, out, row, head):
    base = x + tl.load(starts + tl.program_id(0)) * row + tl.program_id(1) * head
    r, c = tl.arange(0, 64), tl.arange(0, 128)
    acc = tl.zeros((128, 128), tl.float32)
    for t in range(0, 512, 64):
        v = tl.load(base + (t + r)[:, None] * row + c[None, :])
        acc += tl.dot(tl.trans(v), v)
    tl.store(
        out + (tl.program_id(0) * 16 + tl.program_id(1)) * 16384 + c[:, None] * 128 + c[None, :],
        acc,
    )


@triton.jit
def gram_i64(x, starts, out, row: tl.int64, head: tl.int64):
    gram(x, starts, out, row, head)


@triton.jit
def gram_i32(x, starts, out, row, head):
    gram(x, starts, out, row, head)


@triton.jit
def copy_i64(x, y, row: tl.int64):
    at = tl.program_id(0) * row + tl.arange(0, 2048)
    tl.store(y + at, tl.load(x + at))


@triton.jit
def drop_norm_drop(x, seeds, keep1, keep2, y, ROWS: tl.constexpr):
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * 512 + tl.arange(0, 512)[None, :]
    first = tl.rand(tl.load(seeds), at.to(tl.uint32)) > 0.1
    v = tl.load(x + at) * first
    v *= tl.rsqrt(tl.sum(v * v, 1)[:, None] + 1e-6)
    second = tl.rand(tl.load(seeds + 1), at.to(tl.uint32)) > 0.1
    tl.store(keep1 + at, first)
    tl.store(keep2 + at, second)
    tl.store(y + at, v * second)


@triton.jit
def square_product(a, b, c, N, B: tl.constexpr):
    m, n, k = (
        tl.program_id(0) * B + tl.arange(0, B),
        tl.program_id(1) * B + tl.arange(0, B),
        tl.arange(0, 32),
    )
    acc = tl.zeros((B, B), tl.float32)
    for at in range(0, N, 32):
        acc += tl.dot(
            tl.load(a + m[:, None] * N + (at + k)[None, :]),
            tl.load(b + (at + k)[:, None] * N + n[None, :]),
        )
    tl.store(c + m[:, None] * N + n[None, :], acc.to(tl.float16))


@triton.jit
def column_sums(x, out, steps):
    c = tl.arange(0, 64)
    acc = tl.zeros((64,), tl.float32)
    for i in range(steps):
        acc += tl.load(x + (tl.program_id(0) * steps + i) * 64 + c)
    tl.store(out + tl.program_id(0) * 64 + c, acc)
