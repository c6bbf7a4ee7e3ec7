"""A Triton kernel and its host code. tilec compiles the first and skips the second."""

import triton
import triton.language as tl


@triton.jit
def softmax(x, y, rows, columns, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * columns + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < columns
    row = tl.load(x + offsets, inside, other=-float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + offsets, weights / tl.sum(weights, 0), inside)


def softmax_of(x):
    y, (rows, columns) = x.new_empty(x.shape), x.shape
    softmax[(rows,)](x.contiguous(), y, rows, columns, triton.next_power_of_2(columns))
    return y
