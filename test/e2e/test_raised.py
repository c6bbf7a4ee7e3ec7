"""Kernels with raw pointers, whose views the compiler recovers.

Each buffer ends at the last element that the source touches, so the simulator stops any access
that goes further. Gaps between rows hold NaN, which would spread if it were read.
"""

import numpy as np
import pytest
from harness import DTYPES, GPUS, HOPPER, SIMULATORS, assert_same

on_hopper = pytest.mark.parametrize("device", HOPPER, ids=str, indirect=True)

GEMM = """
@kernel(grid=(cdiv(M, BM) * cdiv(N, BN) + SPARE,))
def gemm(a: ptr[f16], b: ptr[f16], c: ptr[f16], M: i32, N: i32, K: i32,
         am: i32, ak: i32, bk: i32, bn: i32, cm: i32, cn: i32,
         BM: const = 64, BN: const = 64, BK: const = 32, SPARE: const = 0):
    id, width = i32(program_id(0)), 2 * cdiv(N, BN)
    first = id // width * 2
    height = min(cdiv(M, BM) - first, 2)
    rows = (first + id % width % height) * BM + i32(arange(BM))
    columns = id % width // height * BN + i32(arange(BN))
    depths = i32(arange(BK))
    left = a + ((rows % M)[:, None] * am + depths[None, :] * ak)
    right = b + (depths[:, None] * bk + (columns % N)[None, :] * bn)
    acc = zeros((BM, BN), f32)
    for k in range(0, K, BK):
        inside = depths < K - k
        acc += load(left, mask=inside[None, :]) @ load(right, mask=inside[:, None])
        left += BK * ak
        right += BK * bk
    inside = (rows < M)[:, None] & (columns < N)[None, :]
    store(c + rows[:, None] * cm + columns[None, :] * cn, acc, mask=inside)
"""


SCALARS = ["M", "N", "K", "am", "ak", "bk", "bn", "cm", "cn"]


def integers(*shape):
    """Small enough that sums of their products are exact in f16."""
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(np.float16)


def laid_out(matrix, strides):
    rows, columns = np.indices(matrix.shape)
    places = rows * strides[0] + columns * strides[1]
    flat = np.full(places.max() + 1, np.nan, matrix.dtype)
    flat[places] = matrix
    return flat


def product(a, b):
    return (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16)


def run_gemm(tilec, device, sizes, strides, *flags):
    m, n, k = sizes
    a, b = integers(m, k), integers(k, n)
    expected = laid_out(product(a, b), strides[4:])
    arrays = tilec.run(
        device,
        GEMM,
        *flags,
        a=laid_out(a, strides[:2]),
        b=laid_out(b, strides[2:4]),
        c=np.full_like(expected, np.nan),
        **dict(zip(SCALARS, sizes + strides, strict=True)),
    )
    assert_same(arrays["c"], expected)
    return arrays.variant


@on_hopper
@pytest.mark.parametrize(
    "sizes, strides, variant",
    [
        ((131, 72, 88), (96, 1, 80, 1, 88, 1), "raised_aligned"),
        ((3, 200, 40), (40, 1, 1, 48, 200, 1), "raised_bT_aligned"),
        ((136, 72, 40), (1, 144, 72, 1, 72, 1), "raised_aT_aligned"),
        ((72, 8, 104), (1, 72, 1, 104, 16, 1), "raised_aT_bT_aligned"),
        ((67, 35, 45), (45, 1, 35, 1, 35, 1), "general"),
        ((64, 64, 32), (64, 2, 64, 1, 64, 1), "general"),
    ],
)
def test_the_strides_pick_a_variant(tilec, device, sizes, strides, variant):
    assert run_gemm(tilec, device, sizes, strides, "--switch", "split=1") == variant


@pytest.mark.parametrize("device", [SIMULATORS[1], GPUS[1]], ids=str, indirect=True)
def test_views_are_raised_without_tma(tilec, device):
    assert run_gemm(tilec, device, (131, 72, 88), (96, 1, 80, 1, 88, 1)) == "raised_aligned"


@on_hopper
def test_blocks_share_a_raised_sum(tilec, device):
    variant = run_gemm(tilec, device, (5, 72, 200), (200, 1, 80, 1, 72, 1), "--switch", "split=2")
    assert variant == "raised_aligned_split"


WRAPPING = """
@kernel(grid=(cdiv(R, 64),))
def wrapping(a: ptr[f16], b: ptr[f16], c: ptr[f16], M: i32, R: i32, shift: i32):
    rows, depths, columns = program_id(0) * 64 + shift + arange(64), arange(32), arange(64)
    acc = zeros((64, 64), f32)
    for k in range(0, 64, 32):
        left = load(a + 200 * 64 + (rows % M)[:, None] * 64 + k + depths[None, :])
        acc += left @ load(b + (k + depths)[:, None] * 64 + columns[None, :])
    store(c + (rows - shift)[:, None] * 64 + columns, acc, mask=(rows < R + shift)[:, None])
"""


@on_hopper
@pytest.mark.parametrize("m, r, shift", [(128, 200, 0), (72, 200, 0), (72, 72, 0), (64, 100, -64)])
def test_rows_that_wrap_and_are_stored(tilec, device, m, r, shift):
    a, b = integers(200 + m, 64), integers(64, 64)
    c = np.full(r * 64, np.nan, np.float16)
    arrays = tilec.run(device, WRAPPING, a=a.ravel(), b=b.ravel(), c=c, M=m, R=r, shift=shift)
    rows = 200 + np.fmod(np.arange(r) + shift, m)
    assert_same(arrays["c"], product(a[rows], b).ravel())


@on_hopper
@pytest.mark.parametrize("m, variant", [(128, "raised_aligned"), (72, "general")])
def test_a_modulus_of_whole_tiles_is_raised(tilec, device, m, variant):
    a, b = integers(200 + m, 64), integers(64, 64)
    c = np.full(200 * 64, np.nan, np.float16)
    source = WRAPPING.replace(" + shift + ", " + ").replace("R + shift", "R")
    arrays = tilec.run(
        device, source, "--switch", "split=1", a=a.ravel(), b=b.ravel(), c=c, M=m, R=200, shift=0
    )
    assert_same(arrays["c"], product(a[200 + np.arange(200) % m], b).ravel())
    assert arrays.variant == variant


GROUPED = """
@kernel(grid=(cdiv(longest, 64), groups))
def grouped(x: ptr[f16], w: ptr[f16], y: ptr[f16], starts: ptr[i32], middle: i32,
            longest: i32, groups: i32, K: i32, INDEX: const = i64):
    group = program_id(1)
    first, end = load(starts + group), load(starts + group + 1)
    rows, columns = first + INDEX(program_id(0)) * 64 + INDEX(arange(64)), arange(64)
    acc = zeros((64, 64), f32)
    for k in range(0, K, 32):
        depths = k + arange(32)
        left = load(x + middle * K + rows[:, None] * K + depths[None, :],
                    mask=(rows < end)[:, None] & (K > depths)[None, :], other=0)
        right = load(w + (group * 64 + columns)[:, None] * K + depths[None, :],
                     mask=(depths <= K - 1)[None, :] & (group != 2))
        acc += left @ right.T
    store(y + (middle + rows)[:, None] * 64 + columns[None, :], acc, mask=(rows < end)[:, None])
"""


@on_hopper
@pytest.mark.parametrize("index", ["i32", "i64"])
def test_rows_whose_bounds_are_read_from_memory(tilec, device, index):
    """The first groups lie before the pointer that their offsets count from."""
    starts, k, middle = np.array([0, 70, 70, 75, 141], np.int32), 72, 73
    x, w = integers(141, k), integers(4, 64, k)
    expected = np.concatenate(
        [product(x[starts[g] : starts[g + 1]], w[g].T * (g != 2)) for g in range(4)]
    )
    arrays = tilec.run(
        device,
        GROUPED,
        f"-DINDEX={index}",
        x=x.ravel(),
        w=w.ravel(),
        y=np.full(141 * 64, np.nan, np.float16),
        starts=starts - middle,
        middle=middle,
        longest=70,
        groups=4,
        K=k,
    )
    np.testing.assert_array_equal(arrays["y"], expected.ravel())
    assert arrays.variant.startswith("raised_aligned")
    report = tilec("explain", tilec.file(GROUPED), f"-DINDEX={index}").stdout
    assert ("x: 64x32 f16 to shared memory by TMA" in report) == (index == "i64")
    assert ("32-bit offsets overflow" in report) == (index == "i32")


UNBOUNDED = """
@kernel(grid=(6,))
def unbounded(a: ptr[f16], b: ptr[f16], c: ptr[f16], last: i64, across: i32, N: i32):
    down = program_id(0) // across
    rows, depths = down * 64 + arange(64), arange(32)
    columns = (program_id(0) - down * across) * 64 + arange(64)
    acc = zeros((64, 64), f32)
    for k in range(0, 64, 32):
        left = load(a + rows[:, None] * 64 + k + depths, mask=(rows <= last)[:, None])
        acc += left @ load(b + (k + depths)[:, None] * N + columns % N)
    store(c + rows[:, None] * N + columns, acc, mask=columns < N)
"""


@on_hopper
@pytest.mark.parametrize("last", [100, 2**63 - 1])
def test_any_limit_and_a_remainder_spelt_out(tilec, device, last):
    a, b = integers(128, 64), integers(64, 136)
    c = np.full(128 * 136, np.nan, np.float16)
    flags = ["--switch", "tma=0"] * (last > 100)
    arrays = tilec.run(
        device, UNBOUNDED, *flags, a=a.ravel(), b=b.ravel(), c=c, last=last, across=3, N=136
    )
    a[np.arange(128) > last] = 0
    np.testing.assert_array_equal(arrays["c"], product(a, b).ravel())
    assert arrays.variant.startswith("raised_aligned")
    assert "no view" not in tilec("explain", tilec.file(UNBOUNDED)).stdout


ODD_RESULT = GEMM.replace("* ak", "").replace("* bk", "").replace("* cn", "")


@on_hopper
def test_a_result_of_odd_width_keeps_the_operands_fast(tilec, device):
    a, b = integers(70, 40), integers(40, 67)
    expected = product(a, b).ravel()
    sizes = dict(zip(SCALARS, (70, 67, 40, 40, 1, 1, 40, 67, 1), strict=True))
    c = np.full_like(expected, np.nan)
    arrays = tilec.run(device, ODD_RESULT, a=a.ravel(), b=b.T.ravel(), c=c, **sizes)
    assert_same(arrays["c"], expected)
    assert arrays.variant == "raised_operands"


PACKED = """
@kernel(grid=(1,))
def packed(a: ptr[T], q: ptr[Q], scales: ptr[T], c: ptr[f32], K: i32, T: const, Q: const):
    assert K % 16 == 0
    rows, depths, columns = arange(64), arange(32), arange(32)[None, :]
    acc = zeros((64, 32), f32)
    for k in range(0, K, 32):
        inside = k + depths < K
        left = load(a + rows[:, None] * K + k + depths[None, :], mask=inside[None, :])
        right = load(q + ((k + depths) // 2)[:, None] * 32 + columns, mask=inside[:, None])
        scale = load(scales + ((k + depths) // 16)[:, None] * 32 + columns, mask=inside[:, None])
        acc += left @ (right.to(T) * scale)
    store(c + rows[:, None] * 32 + columns, acc)
"""


@pytest.mark.parametrize(
    "real, byte", [("f16", "i8"), ("f16", "u8"), ("bf16", "i8"), ("bf16", "u8")]
)
def test_repeated_weights_of_every_byte(run, rng, real, byte):
    a = integers(64, 80)
    q = rng.permutation(40 * 32).astype(DTYPES[byte]).reshape(40, 32)
    scales = 2.0 ** rng.integers(-2, 2, (5, 32))
    arrays = run(
        PACKED,
        defines={"T": real, "Q": byte},
        a=a.ravel(),
        q=q.ravel(),
        scales=scales.ravel().astype(np.float32),
        c=np.full(64 * 32, np.nan, np.float32),
        K=80,
    )
    np.testing.assert_array_equal(
        arrays["c"], (a @ (q.repeat(2, 0) * scales.repeat(16, 0))).ravel()
    )


FEEDBACK = """
@kernel(grid=(1,))
def feedback(a: ptr[f16], b: ptr[f16], c: ptr[f16], steps: i32):
    square = arange(64)[:, None] * 64 + arange(64)[None, :]
    for i in range(steps):
        store(c + (i + 1) * 4096 + square, load(a + i * 4096 + square) @ load(b + square))
"""


@on_hopper
def test_a_loop_reads_what_it_wrote_through_another_pointer(tilec, device):
    rotate = np.roll(np.eye(64, dtype=np.float16), 1, 1)
    a = np.full((6, 64, 64), np.nan, np.float16)
    a[0] = integers(64, 64)
    arrays = tilec.run(device, FEEDBACK, a=a.ravel(), b=rotate.ravel(), c="@a", steps=5)
    expected = [np.roll(a[0], i, 1) for i in range(6)]
    np.testing.assert_array_equal(arrays["a"], np.ravel(expected))


ATTENTION = """
@kernel(grid=(cdiv(L, 64), heads))
def attention(q: ptr[f16], k: ptr[f16], v: ptr[f16], o: ptr[f32], L: i32, heads: i32,
              head: i32, row: i32, column: i32):
    base = i32(program_id(1)) * head
    rows, d = i32(program_id(0)) * 64 + i32(arange(64)), i32(arange(64))
    own = base + rows[:, None] * row + d[None, :] * column
    keep = (rows < L)[:, None] & (d < 48)[None, :]
    queries = load(q + own, mask=keep)
    best, total, acc = full((64,), -inf, f32), zeros((64,), f32), zeros((64, 64), f32)
    for start in range(0, L, 64):
        n = i32(start) + i32(arange(64))
        keys = load(k + base + d[:, None] * column + n[None, :] * row,
                    mask=(d < 48)[:, None] & (n < L)[None, :])
        scores = where((n < L)[None, :], queries @ keys * 0.02, -inf)
        higher = maximum(best, max(scores, 1))
        weights, scale = exp(scores - higher[:, None]), exp(best - higher)
        values = load(v + base + n[:, None] * row + d[None, :] * column,
                      mask=(n < L)[:, None] & (d < 48)[None, :])
        acc = acc * scale[:, None] + weights.to(f16) @ values
        best, total = higher, total * scale + sum(weights, 1)
    store(o + own, acc / total[:, None], mask=keep)
"""


@on_hopper
def test_attention_with_heads_side_by_side(tilec, device):
    length, heads = 75, 2
    q, k, v = (np.roll(integers(length, heads, 48), i, 0) for i in range(3))
    weights = np.exp(np.einsum("mhd,nhd->hmn", q.astype(float), k.astype(float)) * 0.02)
    expected = np.einsum("hmn,nhd->mhd", weights / weights.sum(2, keepdims=True), v.astype(float))
    arrays = tilec.run(
        device,
        ATTENTION,
        q=q.ravel(),
        k=k.ravel(),
        v=v.ravel(),
        o=np.full(q.size, np.nan, np.float32),
        L=length,
        heads=heads,
        head=48,
        row=heads * 48,
        column=1,
    )
    np.testing.assert_allclose(arrays["o"], expected.ravel(), atol=4e-3)
    assert arrays.variant.startswith("raised_aligned")


@on_hopper
def test_a_modulus_of_whole_tiles_may_split_a_tile_of_96(tilec, device):
    source = """
    @kernel(grid=(2,))
    def spaced(a: ptr[f16], b: ptr[f16], c: ptr[f16], M: i32):
        rows, d = program_id(0) * 128 + arange(96), arange(64)
        acc = load(a + (rows % M)[:, None] * 64 + d) @ load(b + d[:, None] * 64 + d)
        store(c + (program_id(0) * 96 + arange(96))[:, None] * 64 + d, acc)
    """
    a, b, c = integers(192, 64), integers(64, 64), np.full(192 * 64, np.nan, np.float16)
    arrays = tilec.run(device, source, a=a.ravel(), b=b.ravel(), c=c, M=192)
    assert_same(arrays["c"], product(a[np.r_[0:96, 128:192, 0:32]], b).ravel())


@on_hopper
def test_a_volatile_read_falls_back_on_rows_that_wrap(tilec, device):
    source = """
    @kernel(grid=(1,))
    def fallback(a: ptr[f16], b: ptr[f16], c: ptr[f16], M: i32):
        i = arange(64)
        square = i[:, None] * 64 + i
        acc = load(a + (i % M)[:, None] * 64 + i) @ load(b + square)
        store(c + square, load(b + square, mask=(i < M)[:, None], other=acc, volatile=True))
    """
    a, b, c = integers(40, 64), integers(64, 64), np.full(4096, np.nan, np.float16)
    arrays = tilec.run(device, source, a=a.ravel(), b=b.ravel(), c=c, M=40)
    assert_same(arrays["c"], np.concatenate([b[:40], product(a[:24], b)]).ravel())


GRAM = """
@kernel(grid=(1,))
def gram(x: ptr[f16], y: ptr[f16], c: ptr[f16], am: i32, ak: i32, bk: i32, bn: i32,
         CHOOSES: const):
    p = y if CHOOSES and am < 0 else x
    i, acc = arange(64), zeros((64, 64), f32)
    for k in range(0, 64, 32):
        d = k + arange(32)
        acc += load(p + i[:, None] * am + d * ak) @ load(p + d[:, None] * bk + i * bn)
    store(c + i[:, None] * 64 + i, acc)
"""


@pytest.mark.parametrize("device", [SIMULATORS[1], GPUS[1]], ids=str, indirect=True)
@pytest.mark.parametrize("chooses", [False, True])
def test_strides_name_the_variants_where_a_pointer_cannot(tilec, device, chooses):
    x, c = integers(64, 64), np.full(4096, np.nan, np.float16)
    values = dict(x=x.ravel(), y=c, c=c, am=64, ak=1, bk=1, bn=64)
    arrays = tilec.run(device, GRAM, defines={"CHOOSES": chooses}, **values)
    assert_same(arrays["c"], product(x, x.T).ravel())
    assert arrays.variant == "raised_bkT_aligned"
