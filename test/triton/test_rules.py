"""Small kernels on Triton's rules and on its pointers give what its interpreter gives."""

import numpy as np
import pytest
import triton
import triton.language as tl
from harness import CPU, HOST
from oracle import check, launch, normal, poison

import tilec

pytestmark = pytest.mark.parametrize("device", [*HOST, CPU], ids=str)


@triton.jit
def integers(x, y, out, n):
    i = tl.arange(0, 64)
    a, b = tl.load(x + i), tl.load(y + i)
    results = (a // b, a % b, a * n * n, a >> 3, a.to(tl.uint32) >> 3, a < b.to(tl.uint32))
    results += (a.to(tl.uint8) + 200, a.to(tl.int8) + b.to(tl.uint8), tl.cdiv(a, b), -a // 7)
    for row in tl.static_range(len(results)):
        tl.store(out + row * 64 + i, results[row])


def test_integers_wrap_and_truncate(device, rng):
    x = rng.integers(-(2**31), 2**31, 64, np.int32)
    y = rng.integers(1, 1000, 64, np.int32) * rng.choice(np.int32([-1, 1]), 64)
    check(device, integers, (1,), x, y, poison(10, 64, dtype=np.int64), 100003)


@triton.jit
def same(x):
    return x


@triton.jit
def constants(out, A: tl.constexpr, B: tl.constexpr):
    a = A
    big = 1 << 20
    results = (A // B, A % B, a // B, a % B, same(A) // B, big * big, A and B, 0 or B)
    for i in tl.static_range(len(results)):
        tl.store(out + i, results[i])


def test_constants_follow_python_until_they_are_assigned(device):
    out, _, _ = launch(device, constants, (1,), poison(8, dtype=np.int64), -7, 2)
    assert out.tolist() == [-4, 1, -3, -1, -3, 0, 2, 2]


@triton.jit
def loops(out, start, stop, step):
    total, last = 0, -1
    for i in range(start, stop, step):
        total += i * i
        last = i
    for i in range(stop, start, -3):
        total = total * 3 + i
    for j in tl.range(4, num_stages=2):
        for i in tl.static_range(3):
            total += i * j
    steps = 0
    while total > 5:
        total //= 2
        steps += 1
    tl.store(out, total + last)
    tl.store(out + 1, steps)


@pytest.mark.parametrize("bounds", [(3, 40, 5), (7, 7, 2), (-9, 4, 1)])
def test_loops(device, bounds):
    check(device, loops, (1,), poison(2, dtype=np.int32), *bounds)


@triton.jit
def rounding(x, halves, eighths):
    i = tl.arange(0, 256)
    value = tl.load(x + i)
    tl.store(halves + i, value.to(tl.float16, fp_downcast_rounding="rtz"))
    tl.store(eighths + i, value.to(tl.float8e5, "rtz").to(tl.uint8, bitcast=True))


def test_rounding_toward_zero(device, rng):
    x = normal(rng, 256) * np.exp2(rng.integers(-26, 18, 256)).astype(np.float32)
    x[:4] = [np.inf, 0, 65504, -1e9]
    _, halves, eighths = launch(
        device, rounding, (1,), x, poison(256, dtype=np.float16), poison(256, dtype=np.uint8)
    )
    steps = np.arange(0x7C01, dtype=np.uint16).view(np.float16)
    expected = np.copysign(steps[np.searchsorted(steps, abs(x), "right") - 1], x).astype("f2")
    np.testing.assert_array_equal(halves, expected)
    np.testing.assert_array_equal(eighths[1:], expected[1:].view(np.uint16) >> 8)


@triton.jit
def quotients(x, y, out):
    i = tl.arange(0, 64)
    a, b = tl.load(x + i), tl.load(y + i)
    tl.store(out + i, a / b)
    tl.store(out + 64 + i, tl.div_rn(a, b))


def test_division_holds_over_the_whole_range(device, rng):
    scale = np.exp2(np.linspace(-126, 126, 64))
    x, y = (rng.uniform(1, 3.9, (2, 64)) * scale).astype(np.float32)
    out = launch(device, quotients, (1,), x, y, poison(2, 64))[2]
    np.testing.assert_allclose(out[0], x / y, rtol=2**-22)
    np.testing.assert_array_equal(out[1], x / y)


@triton.jit
def product(a, b, c, PRECISION: tl.constexpr):
    square = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(c + square, tl.dot(tl.load(a + square), tl.load(b + square), None, PRECISION))


@pytest.mark.parametrize(("precision", "error"), [(None, 3e-2), ("tf32x3", 1e-4), ("ieee", 1e-5)])
def test_precisions(device, rng, precision, error):
    a, b = normal(rng, 2, 32, 32)
    c = launch(device, product, (1,), a, b, poison(32, 32), precision)[2]
    np.testing.assert_allclose(c, a.astype(np.float64) @ b, atol=error)


@triton.jit
def choose_base(x, y, out, n):
    row, i = tl.program_id(0), tl.arange(0, 32)
    source = x
    if row % 2:
        source = y + 32
    tl.store(out + row * 128 + i, tl.load(source + i))
    tl.store(out + row * 128 + 32 + i, tl.load(tl.where(i % 3 == row, x + i, y + 2 * i)))
    tl.store(out + row * 128 + 64 + i, tl.load((x + 1 if row > n else y) + i))
    front, back, total = x + i, y + i, tl.zeros([32], tl.float32)
    for _ in range(row + n):
        total = total * 2 + tl.load(front)
        front, back = back + 1, front
    tl.store(out + row * 128 + 96 + i, total)


def test_choices_between_pointers(device, rng):
    check(device, choose_base, (4,), normal(rng, 64), normal(rng, 64), poison(4, 128), 2)


@triton.jit
def through_table(x, y, table, out):
    i = tl.arange(0, 16)
    tl.store(table, x.to(tl.int64))
    tl.store(table + 1, (y + 3).to(tl.int64))
    tl.debug_barrier()
    for entry in range(2):
        base = tl.load(table + entry).to(tl.pointer_type(tl.float32))
        tl.store(base + 16 + i, tl.load(base + i) + entry + 1)
    both = tl.load(table + tl.arange(0, 2)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.arange(0, 2)[:, None] * 16 + i, tl.load(both[:, None] + i))
    tl.debug_barrier()
    tl.store(table + tl.arange(0, 2), 0)


def test_tables_of_pointers(device, rng):
    check(
        device, through_table, (1,), normal(rng, 40), normal(rng, 40), np.int64([1, 1]), poison(32)
    )


@triton.jit
def reinterpret(data, out, skip):
    i = tl.arange(0, 16)
    words = tl.pointer_type(tl.int32)
    tl.store(out + i, tl.load((data + skip + 1).to(words) + i))
    tl.store(out + 16 + i, tl.load((data + 1 + (skip + 8 * i)).to(words)))
    tl.store((out + 32 + i).to(tl.pointer_type(tl.uint8)) + 1, tl.load(data + i))
    tl.store((out + 48).to(tl.pointer_type(tl.float32), bitcast=True) + i, i * 0.5)


def test_pointer_casts(device, rng):
    data = rng.integers(0, 256, 160, np.uint8)
    check(device, reinterpret, (1,), data, poison(64, dtype=np.int32), 7)


@triton.jit
def blocks(x, out, rows, columns, PADDING: tl.constexpr):
    first = tl.program_id(0) * 16 - 5
    source = tl.make_block_ptr(x, (columns, rows), (1, columns), (-2, first), (8, 16), (0, 1))
    target = tl.make_block_ptr(out, (48, 24), (24, 1), (first + 5, 0), (16, 8), (1, 0))
    for _ in range(3):
        block = tl.load(source, boundary_check=(0, 1), padding_option=PADDING)
        tl.store(target, block.T.to(target.dtype.element_ty))
        source, target = tl.advance(source, (8, 0)), target.advance([0, 8])


@pytest.mark.parametrize("padding", ["zero", "nan"])
def test_block_pointers_pad_at_both_edges(device, rng, padding):
    x = normal(rng, 37, 19)
    out = launch(device, blocks, (3,), x, poison(48, 24), 37, 19, padding)[1]
    fill = np.nan if padding == "nan" else 0
    np.testing.assert_array_equal(out, np.pad(x, [(5, 6), (2, 3)], constant_values=fill))


@triton.jit
def remade_blocks(x, y, out, n):
    block = tl.make_block_ptr(x, (n,), (1,), (0,), (16,), (0,))
    total = tl.zeros((16,), tl.float32)
    for i in range(3):
        total += tl.load(block, boundary_check=(0,))
        block = tl.make_block_ptr(y + i, (n - i,), (2,), (i,), (16,), (0,))
    if n > 4:
        block = tl.make_block_ptr(out, (n,), (1,), (0,), (16,), (0,))
    tl.store(block, total, boundary_check=(0,))


def test_block_pointers_change_in_loops_and_branches(device, rng):
    check(device, remade_blocks, (1,), normal(rng, 16), normal(rng, 40), poison(16), 13)


@triton.jit
def described(x, out, rows, columns):
    source = tl.make_tensor_descriptor(x, [rows, columns], [columns, 1], [8, 32])
    target = tl.make_tensor_descriptor(out, [rows, columns], [columns, 1], source.block_shape)
    row = tl.program_id(0) * source.block_shape[0]
    for column in range(0, source.shape[1], 32):
        block = source.load([row, column])
        target.store([row, column], block + tl.sum(block, 0, keep_dims=True))


def test_descriptors(device, rng):
    check(device, described, (3,), normal(rng, 21, 40), poison(21, 40), 21, 40, tolerance=1e-5)


@triton.jit
def described_rows(x, order, out):
    source = tl.make_tensor_descriptor(x, [20, 16], [16, 1], [1, 16])
    target = tl.make_tensor_descriptor(out, [8, 16], [16, 1], [1, 16])
    i = tl.arange(0, 8)
    target.scatter(source.gather(tl.load(order + i), 0), 7 - i, 0)


def test_descriptors_gather_and_scatter(device, rng):
    x, order = normal(rng, 20, 16), rng.integers(0, 20, 8, np.int32)
    out = launch(device, described_rows, (1,), x, order, poison(8, 16))[2]
    np.testing.assert_array_equal(out, x[order[::-1]])


@triton.jit
def add_all(first, second, third):
    return first + second + third


@triton.jit
def tuples(pointers, out, APPLY: tl.constexpr, bias=None):
    i = tl.arange(0, 8)
    values = [tl.load(pointer + i) for pointer in pointers]
    total = APPLY(*values)
    if bias is not None and isinstance(bias, tl.tensor):
        total += bias
    tl.static_assert(hasattr(total, "dtype") and total.numel == 8, f"got {total.numel}")
    tl.store(out + i, getattr(tl, "maximum")(total, 0.0))  # noqa: B009


@pytest.mark.parametrize("bias", [None, 0.5])
def test_tuples_and_functions_as_arguments(device, rng, bias):
    x = normal(rng, 3, 8)
    out = launch(device, tuples, (1,), tuple(x), poison(8), add_all, bias)[1]
    np.testing.assert_array_equal(out, np.maximum(x[0] + x[1] + x[2] + np.float32(bias or 0), 0))


@triton.jit
def hinted_rows(x, table, out, stride):
    tl.store(table, x.to(tl.int64))
    base = tl.load(table).to(x.dtype) + 1
    pointers = base + tl.arange(0, 16)[:, None] * stride + tl.arange(0, 64)[None, :] + 3
    total = tl.zeros((16, 64), tl.float32)
    for _ in range(2):
        tl.multiple_of(pointers, [4, 16])
        total += tl.load(pointers)
        pointers += 64
    tl.store(out + tl.arange(0, 16)[:, None] * 64 + tl.arange(0, 64)[None, :], total)
    tl.store(table, 0)


@triton.jit
def hinted_sum(x, y, start, out):
    offset, i = tl.load(start), tl.arange(0, 512)
    aligned = tl.multiple_of(x + offset, 16)
    tl.store(out + i, tl.load(aligned + i) + tl.load(y + offset + i))


def test_a_hint_on_a_pointer_says_nothing_of_its_offset(device, rng):
    x, out = normal(rng, 520), poison(512)
    kernel = tilec.from_triton(hinted_sum, device=device.kind, target=device.target)
    kernel[(1,)](x[1:], x, np.int64([3]), out)
    np.testing.assert_array_equal(out, x[4:516] + x[3:515])


def test_a_hint_aligns_pointers_whose_base_is_unknown(device, rng):
    x = normal(rng, 16, 132)
    out = launch(device, hinted_rows, (1,), x, np.int64([1]), poison(16, 64), 132)[2]
    np.testing.assert_array_equal(out, x[:, 4:68] + x[:, 68:])
    kernel = tilec.from_triton(hinted_rows, device="sim", target=device.target)
    assert "ld.global.v4" in kernel.warmup(x, np.int64([1]), out, 132, grid=(1,)).asm["ptx"]


@triton.jit
def keyed_random(out, key):
    i = tl.arange(0, 32).to(tl.uint32)
    words = tl.philox_impl(i, i + 1, i * 3, i * i, key.to(tl.uint32), (key * 7).to(tl.uint32))
    for row in tl.static_range(4):
        tl.store(out + row * 32 + i, words[row])


def test_philox_with_its_keys_apart(device):
    check(device, keyed_random, (1,), poison(4, 32, dtype=np.uint32), -12345)


@triton.jit
def pick(x, n):
    if n > 3:
        return x + 1
    elif n >= 0:
        return x * 2


@triton.jit
def loose_ends(x, y, out, n):
    i = tl.arange(0, 8)
    both = tl.load(tl.cat(x + i, y + i, can_reorder=True))
    j = tl.arange(0, 16)
    tl.store(out + j, pick(both, n), n > 1 and j < 12)


def test_a_helper_with_no_last_return_and_joined_pointers(device, rng):
    x, y = normal(rng, 2, 8)
    out = launch(device, loose_ends, (1,), x, y, poison(16), 2)[2]
    np.testing.assert_array_equal(out, [*(x * 2), *(y[:4] * 2), 85, 85, 85, 85])


@triton.jit
def larger(a, b):
    if (a + tl.zeros((1,), tl.int1)).dtype.is_floating():
        return tl.where(a != a, a, tl.maximum(a, b))
    return tl.maximum(a, b)


@triton.jit
def largest(x, out):
    tl.store(out, tl.reduce(tl.load(x + tl.arange(0, 64)), 0, larger))


def test_a_combiner_may_make_a_tile_to_ask_its_type(device, rng):
    x = normal(rng, 64)
    assert launch(device, largest, (1,), x, poison(1))[1] == x.max()
