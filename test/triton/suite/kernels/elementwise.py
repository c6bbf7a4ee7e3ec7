"""Activations, dropout, optimisers and quantisers."""

import math

import triton
import triton.language as tl
from triton.language.extra import libdevice

from ..cases import case

SQRT_2_OVER_PI: tl.constexpr = tl.constexpr(math.sqrt(2 / math.pi))


@triton.jit
def axpy_kernel(x_ptr, y_ptr, out_ptr, alpha, n_elements, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(axis=0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    x = tl.load(x_ptr + offsets, mask=mask)
    y = tl.load(y_ptr + offsets, mask=mask)
    tl.store(out_ptr + offsets, alpha * x + y, mask=mask)


def blocks_of(n):
    return lambda meta: (triton.cdiv(n, meta["BLOCK_SIZE"]),)


@case(odd=(2051,), aligned=(2064,), large=(1 << 24,))
def axpy(new, n):
    x, y = new.normal(n, dtype="float32"), new.normal(n, dtype="float32")
    axpy_kernel[blocks_of(n)](x, y, new.output(n, dtype="float32"), 0.3, n, BLOCK_SIZE=1024)


@triton.jit
def gelu(x):
    return 0.5 * x * (1 + libdevice.tanh(SQRT_2_OVER_PI * (x + 0.044715 * x * x * x)))


@triton.jit
def silu(x):
    return x * tl.sigmoid(x)


@triton.jit
def bias_activation_kernel(x, bias, y, n, width, ACT: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    i = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    z = tl.load(x + i, i < n).to(tl.float32) + tl.load(bias + i % width, i < n).to(tl.float32)
    tl.store(y + i, ACT(z), i < n)


@case(odd=(7, 333), aligned=(5, 320), large=(8192, 3072))
def bias_gelu(new, M, N):
    bias_activation_kernel[blocks_of(M * N)](
        new.normal(M, N), new.normal(N), new.output(M, N), M * N, N, ACT=gelu, BLOCK_SIZE=1024
    )


@triton.jit
def swiglu_kernel(gate_up, out, stride_in, stride_out, d: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    token, part = tl.program_id(0), tl.program_id(1)
    cols = part * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    row = gate_up + token * stride_in
    gate = tl.load(row + cols, mask=cols < d).to(tl.float32)
    up = tl.load(row + d + cols, mask=cols < d)
    tl.store(out + token * stride_out + cols, silu(gate).to(up.dtype) * up, mask=cols < d)


@case(odd=(3, 1101), aligned=(3, 1104), large=(4096, 11008))
def swiglu(new, M, D):
    swiglu_kernel[M, triton.cdiv(D, 1024)](
        new.normal(M, 2 * D), new.output(M, D), 2 * D, D, D, BLOCK_SIZE=1024
    )


@triton.jit
def geglu_backward_kernel(d_out, a, b, stride, n_cols: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    """Leaves the gradients in place of a and b."""
    start = tl.program_id(0).to(tl.int64) * stride
    cols = tl.arange(0, BLOCK_SIZE)
    mask = cols < n_cols
    grad = tl.load(d_out + start + cols, mask=mask, other=0)
    x = tl.load(a + start + cols, mask=mask, other=0).to(tl.float32)
    up = tl.load(b + start + cols, mask=mask, other=0)
    cdf = 0.5 * (1.0 + tl.math.erf(x * 0.7071067811865476))
    pdf = 0.3989422804014327 * tl.exp(-0.5 * x * x)
    tl.store(a + start + cols, grad * up * (cdf + x * pdf), mask=mask)
    tl.store(b + start + cols, grad * (x * cdf), mask=mask)


@case(odd=(3, 301, 4), aligned=(2, 1088, 4), large=(4096, 7168, 16))
def geglu_backward(new, M, N, warps):
    grad, a, b = (new.normal(M, N) for _ in range(3))
    geglu_backward_kernel[(M,)](grad, a, b, N, N, triton.next_power_of_2(N), num_warps=warps)


@triton.jit
def dropout_kernel(x_ptr, out_ptr, n, p, seed, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    x = tl.load(x_ptr + offsets, mask=offsets < n)
    keep = tl.rand(seed, offsets) > p
    tl.store(out_ptr + offsets, tl.where(keep, x / (1 - p), 0.0), mask=offsets < n)


@case(odd=(1501,), aligned=(1504,), large=(1 << 25,))
def dropout(new, n):
    dropout_kernel[blocks_of(n)](new.normal(n), new.output(n), n, 0.1, 1234, BLOCK_SIZE=1024)


@triton.jit(do_not_specialize=["seed"])
def noise_kernel(x_ptr, seed, sigma, n, BLOCK_SIZE: tl.constexpr):
    """Each Philox counter gives four numbers, for four parts of the block."""
    QUARTER: tl.constexpr = BLOCK_SIZE // 4
    lanes = tl.arange(0, QUARTER)
    noise = tl.randn4x(seed, tl.program_id(0) * QUARTER + lanes)
    for part in tl.static_range(4):
        i = tl.program_id(0) * BLOCK_SIZE + part * QUARTER + lanes
        tl.store(x_ptr + i, tl.load(x_ptr + i, i < n) + sigma * noise[part], i < n)


@case(odd=(2501,), aligned=(2512,), large=(1 << 25,))
def gaussian_noise(new, n):
    noise_kernel[blocks_of(n)](new.normal(n, dtype="float32"), 77, 0.5, n, BLOCK_SIZE=2048)


@triton.autotune(
    configs=[
        triton.Config({"BLOCK_SIZE": 512}, num_warps=4),
        triton.Config({"BLOCK_SIZE": 2048}, num_warps=8),
    ],
    key=["n"],
    restore_value=["p_ptr", "m_ptr", "v_ptr"],
)
@triton.jit
def adamw_kernel(
    p_ptr, g_ptr, m_ptr, v_ptr, lr, beta1, beta2, eps, decay, step, n, BLOCK_SIZE: tl.constexpr
):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n
    p = tl.load(p_ptr + offsets, mask=mask)
    g = tl.load(g_ptr + offsets, mask=mask).to(tl.float32)
    m = beta1 * tl.load(m_ptr + offsets, mask=mask) + (1 - beta1) * g
    v = beta2 * tl.load(v_ptr + offsets, mask=mask) + (1 - beta2) * g * g
    m_hat = m / (1 - libdevice.pow(beta1, step.to(tl.float32)))
    v_hat = v / (1 - libdevice.pow(beta2, step.to(tl.float32)))
    p = p * (1 - lr * decay) - lr * m_hat / (tl.sqrt(v_hat) + eps)
    tl.store(p_ptr + offsets, p, mask=mask)
    tl.store(m_ptr + offsets, m, mask=mask)
    tl.store(v_ptr + offsets, v, mask=mask)


@case(odd=(1203,), aligned=(1216,), large=(1 << 24,))
def adamw(new, n):
    p, m = new.normal(n, dtype="float32"), new.normal(n, dtype="float32")
    v = new.uniform(0.1, 1, n, dtype="float32")
    adamw_kernel[blocks_of(n)](p, new.normal(n), m, v, 0.1, 0.9, 0.99, 1e-8, 0.01, 7, n)


@triton.jit
def round_stochastically(x, bits):
    """To bf16, by adding random bits below those that it keeps."""
    raw = x.to(tl.uint32, bitcast=True) + (bits.to(tl.uint32) & 0xFFFF)
    return (raw >> 16).to(tl.uint16).to(tl.bfloat16, bitcast=True)


@triton.jit
def lion_kernel(weights, grads, moments, lr, beta1, beta2, seed, n, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n
    g = tl.load(grads + offsets, mask=mask).to(tl.float32)
    m = tl.load(moments + offsets, mask=mask)
    update = m * beta1 + g * (1 - beta1)
    sign = (update > 0).to(tl.float32) - (update < 0).to(tl.float32)
    p = tl.load(weights + offsets, mask=mask).to(tl.float32) - lr * sign
    tl.store(weights + offsets, round_stochastically(p, tl.randint(seed, offsets, 7)), mask=mask)
    tl.store(moments + offsets, m * beta2 + g * (1 - beta2), mask=mask)


@case(odd=(1203,), aligned=(1216,), large=(1 << 24,))
def lion(new, n):
    p, g, m = new.normal(n), new.normal(n), new.normal(n, dtype="float32")
    lion_kernel[blocks_of(n)](p, g, m, 0.1, 0.5, 0.99, 5, n, BLOCK_SIZE=1024)


@triton.jit
def quantize_rows_kernel(x_ptr, q_ptr, scale_ptr, N, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * N + cols, mask=cols < N, other=0.0).to(tl.float32)
    largest = tl.maximum(tl.max(tl.abs(x)), 1e-10)
    q = libdevice.rint(x * (127 / largest)).to(tl.int8)
    tl.store(q_ptr + row * N + cols, q, mask=cols < N)
    tl.store(scale_ptr + row, largest / 127)


@case(odd=(5, 333), aligned=(3, 2064), large=(16384, 4096), rounds_quotients=True)
def quantize_int8(new, M, N):
    q, scale = new.output(M, N, dtype="int8"), new.output(M, dtype="float32")
    block = triton.next_power_of_2(N)
    warps = min(max(block // 512, 1), 8)
    quantize_rows_kernel[(M,)](new.normal(M, N), q, scale, N, block, num_warps=warps, num_stages=1)


@triton.jit
def quantize_groups_kernel(y_ptr, q_ptr, s_ptr, group_size, eps, limit, BLOCK: tl.constexpr):
    group = tl.program_id(0)
    y_ptr += group * group_size
    q_ptr += group * group_size
    cols = tl.arange(0, BLOCK)
    y = tl.load(y_ptr + cols, mask=cols < group_size, other=0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(y)), eps) / limit
    q = tl.clamp(y / scale, -limit, limit).to(q_ptr.dtype.element_ty)
    tl.store(q_ptr + cols, q, mask=cols < group_size)
    tl.store(s_ptr + group, scale)


@case(odd=(7, 100), aligned=(9, 128), large=(229376, 128))
def quantize_fp8(new, groups, size):
    q, s = new.output(groups, size, dtype="float8_e4m3fn"), new.output(groups, dtype="float32")
    quantize_groups_kernel[(groups,)](
        new.normal(groups, size), q, s, size, 1e-10, 448.0, BLOCK=128, num_warps=1, num_stages=1
    )


@triton.jit
def dequantize_nf4_kernel(
    packed, table, absmax, out, n_bytes, GROUP: tl.constexpr, BLOCK_SIZE: tl.constexpr
):
    start = tl.program_id(0) * BLOCK_SIZE
    i = start + tl.arange(0, BLOCK_SIZE)
    byte = tl.load(packed + i, mask=i < n_bytes, other=0)
    scale = tl.load(absmax + i // (GROUP // 2), mask=i < n_bytes, other=0.0)
    high = tl.load(table + (byte >> 4), eviction_policy="evict_last") * scale
    low = tl.load(table + (byte & 0xF), eviction_policy="evict_last") * scale
    j = 2 * start + tl.arange(0, 2 * BLOCK_SIZE)
    tl.store(out + j, tl.interleave(high, low), mask=j < 2 * n_bytes)


@case(odd=(1101,), aligned=(1120,), large=(4096 * 7168,))
def dequantize_nf4(new, n):
    packed, table = new.integers(0, 256, n, dtype="uint8"), new.normal(16, dtype="float32")
    absmax = new.uniform(0.5, 2, triton.cdiv(n, 32), dtype="float32")
    dequantize_nf4_kernel[blocks_of(n)](
        packed, table, absmax, new.output(2 * n), n, GROUP=64, BLOCK_SIZE=1024
    )
