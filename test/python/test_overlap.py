"""Arguments that share memory give the right result, or a refusal that names the cause."""

import ctypes

import numpy as np
import pytest
import triton
import triton.language as tl
from harness import EXAMPLES
from numpy.testing import assert_array_equal

import tilec
from tilec import _arrays, _frames, _native

HOSTS = [{"device": "interpreter"}, *({"device": "sim", "target": x} for x in ("sm_90a", "sm_80"))]
on_hosts = pytest.mark.parametrize("host", HOSTS, ids=lambda host: "-".join(host.values()))


@triton.jit
def double_rows(old, new, rows, B: tl.constexpr):
    i = tl.arange(0, B)
    for row in range(rows):
        tl.store(new + row * B + i, tl.load(old + row * B + i) * 2)


@triton.jit
def double_rows_walking(old, new, rows, B: tl.constexpr):
    i = tl.arange(0, B)
    for _ in range(rows):
        tl.store(new + i, tl.load(old + i) * 2)
        old += B
        new += B


@triton.jit
def copy(x, y, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(y + i, tl.load(x + i))


@triton.jit
def powers(old, new, w, bias, steps, B: tl.constexpr):
    square = tl.arange(0, B)[:, None] * B + tl.arange(0, B)
    for step in range(steps):
        product = tl.dot(tl.load(old + step * B * B + square), tl.load(w + square))
        if bias is not None:
            product += tl.load(bias + step * B + tl.arange(0, B))
        tl.store(new + step * B * B + square, product.to(tl.float16))


@on_hosts
def test_a_loop_reads_what_it_wrote_through_another_pointer(host):
    rows = np.ones((9, 128), np.float32)
    tilec.from_triton(double_rows, **host)[(1,)](rows[:-1], rows[1:], 8, B=128)
    assert_array_equal(rows, 2.0 ** np.indices(rows.shape)[0])


@pytest.mark.parametrize("function", [double_rows, double_rows_walking])
def test_pointers_that_leave_their_arrays(function):
    rows = np.ones((9, 128), np.float32)
    tilec.from_triton(function, device="sim")[(1,)](rows[0], rows[1], 8, B=128)
    assert_array_equal(rows, 2.0 ** np.indices(rows.shape)[0])


@triton.jit
def double_rows_from(old, new, start, rows, B: tl.constexpr):
    i = tl.load(start) + tl.arange(0, B)
    for row in range(rows):
        tl.store(new + row * B + i, tl.load(old + row * B + i) * 2)


def test_pointers_that_leave_their_arrays_by_an_offset_from_memory():
    rows = np.ones((11, 128), np.float32)
    kernel = tilec.from_triton(double_rows_from, device="sim")
    kernel[(1,)](rows[0], rows[1], np.int32([256]), 8, B=128)
    assert_array_equal(rows[2:], 2.0 ** np.indices((9, 128))[0])


def test_pointers_that_step_between_the_rows_of_their_arrays():
    rows = np.ones((18, 128), np.float32)
    tilec.from_triton(double_rows, device="sim")[(1,)](rows[::2], rows[1::2], 8, B=128)
    assert_array_equal(rows[:9], 2.0 ** np.indices((9, 128))[0])


@on_hosts
def test_a_store_waits_for_other_threads_loads(host):
    x = np.arange(2048 + 256, dtype=np.int32)
    tilec.from_triton(copy, **host)[(1,)](x[:2048], x[256:], B=2048)
    assert_array_equal(x[256:], np.arange(2048))


@on_hosts
def test_a_matmul_reads_what_the_last_one_wrote(host, rng):
    chain = np.zeros((6, 64, 64), np.float16)
    chain[0], order = rng.integers(-9, 9, (64, 64)), rng.permutation(64)
    w = np.eye(64, dtype=np.float16)[:, order].copy()
    tilec.from_triton(powers, **host)[(1,)](chain[:-1], chain[1:], w, None, 5, B=64)
    assert_array_equal(chain[1:], chain[:-1, :, order])


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_shortcut_tells_overlapping_arrays_from_disjoint_ones(gpu, library):
    kernel, rows = tilec.from_triton(double_rows), getattr(gpu, library)(np.ones((8, 128), "f4"))
    kernel[(1,)](rows[:4], rows[4:], 4, B=128)
    kernel[(1,)](rows[:4], rows[1:5], 4, B=128)
    assert_array_equal(rows.numpy()[:, 0], [1, 2, 4, 8, 16, 2, 2, 2])


def test_a_tile_of_pointers_names_an_element_twice():
    @triton.jit
    def increment(x, B: tl.constexpr):
        places = x + tl.arange(0, B) % 8
        tl.store(places, tl.load(places) + 1)

    x = np.zeros(8, np.int32)
    tilec.from_triton(increment, device="sim")[(1,)](x, B=1024)
    assert_array_equal(x, np.ones(8))


def variants(specialization, *args):
    """What such a call runs from Python, and from C, which gives only addresses."""
    place = _arrays.Place("torch", 0)
    kernel, params = specialization._program.gpu_kernels(place)[specialization.name]
    values = [_arrays.read_array("", value) or value for value in args]
    _memory, frame = _frames.fill_frame(params, values)
    names = []
    for function in ("tilecPickVariantBounded", "tilecPickVariant"):
        name, count = ctypes.c_char_p(), ctypes.c_size_t(len(values))
        pick = _native.runtime()[function]
        _native.check(pick(ctypes.c_void_p(kernel), None, count, frame, None, ctypes.byref(name)))
        names.append(name.value.decode())
    return names


def test_disjoint_slices_of_one_allocation_stay_fast(gpu):
    rows = gpu.torch(np.ones((16, 128), np.float32))
    known = tilec.from_triton(double_rows).warmup(rows, rows, 8, B=128)
    fast, ordered = ["aligned_long_unrolled"] * 2, ["aligned_ordered"] * 2
    assert variants(known, rows[:8], rows[8:], 8, 1, 1, 1) == fast
    assert variants(known, rows[8:], rows[:8], 8, 1, 1, 1) == fast
    assert variants(known, rows[:8], rows[8:], 9, 1, 1, 1) == ordered
    assert variants(known, rows[:8], rows[7:15], 8, 1, 1, 1) == ordered


def test_an_offset_from_memory_needs_separate_storages(gpu):
    rows, other = (gpu.torch(np.ones((16, 128), np.float32)) for _ in range(2))
    rest = gpu.torch(np.int32([0])), 8
    known = tilec.from_triton(double_rows_from).warmup(rows, rows, *rest, B=128)
    apart = variants(known, rows, other, *rest, 1, 1, 1)
    together = variants(known, rows[:8], rows[8:], *rest, 1, 1, 1)
    assert ["ordered" in name for name in apart + together] == [False, True, True, True]


@triton.jit
def copy_masked(x, y, rows, columns, pitch, B: tl.constexpr, BOTH: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    mask = (i < columns)[None, :]
    if BOTH:
        mask &= (i < rows)[:, None]
    places = i[:, None] * pitch + i[None, :]
    tl.store(y + places, tl.load(x + places, mask), mask)


@pytest.mark.parametrize(("both", "end"), [(True, 4 * 48 + 16), (False, 31 * 48 + 16)])
def test_a_footprint_ends_where_the_mask_does(gpu, both, end):
    all, sizes = gpu.torch(np.ones(4096, np.float32)), (5, 16, 48)
    known = tilec.from_triton(copy_masked).warmup(all, all, *sizes, B=32, BOTH=both)
    for start in (end, end - 4):
        for name in variants(known, all, all[start:], *sizes, 1, 1, 1):
            assert ("ordered" in name) == (start < end)


def test_a_c_caller_keeps_the_pipeline_of_a_matmul(gpu):
    all = gpu.torch(np.ones((12, 64, 64), np.float16))
    old, new, w, bias = all[:5], all[5:10], all[10], all[11]
    kernel = tilec.from_triton(powers)
    plain, biased = (kernel.warmup(old, new, w, x, 5, B=64) for x in (None, bias))
    assert variants(plain, old, new, w, 5, 1, 1, 1) == ["raised_aligned"] * 2
    assert variants(plain, old, all[1:6], w, 5, 1, 1, 1) == ["general", "raised_aligned"]
    # Triton's compiler would not move the load of the bias.
    assert variants(biased, old, new, w, bias, 5, 1, 1, 1) == ["raised_aligned"] * 2
    assert variants(biased, old, new, w, new[1], 5, 1, 1, 1) == ["raised_aligned_ordered"] * 2


def test_results_that_overlap_are_stored_in_order_for_a_c_caller_too(gpu):
    @triton.jit
    def twice(a, first, second, steps):
        square = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
        total = tl.zeros((64, 64), tl.float32)
        for step in range(steps):
            total += tl.dot(tl.load(a + step * 4096 + square), tl.load(a + square))
        tl.store(first + square, total)
        tl.store(second + square, -total)

    a, out = gpu.torch(np.ones((2, 64, 64), np.float16)), gpu.torch(np.ones((128, 64), np.float32))
    known = tilec.from_triton(twice).warmup(a, out, out, 2)
    assert variants(known, a, out, out[64:], 2, 1, 1, 1) == ["raised_aligned"] * 2
    assert variants(known, a, out, out[63:], 2, 1, 1, 1) == ["raised_aligned_ordered"] * 2


VIEWS = """
@kernel(grid=(cdiv(N, 1024),))
def increment(x: f32[N], y: f32[N]):
    i = program_id(0) * 1024
    y[i : i + 1024] = x[i : i + 1024] + 1

@kernel(grid=(M,))
def negate(x: f32[M, N], y: f32[M, N]):
    y[program_id(0), :] = -x[program_id(0), :]

@graph
def twice(x: f32[N], y: f32[N]):
    t = empty_like(x)
    increment(x, t)
    increment(t, y)
"""


@pytest.mark.parametrize("host", ["interpreter", "sim"])
def test_views_are_identical_or_disjoint(host):
    negate = tilec.load_source(VIEWS, device=host).negate
    whole = np.arange(48, dtype=np.float32).reshape(6, 8)
    before = whole.copy()
    with pytest.raises(tilec.ArgumentError, match="'y' is written, and partly overlaps 'x'"):
        negate(whole[:-1], whole[1:])
    with pytest.raises(tilec.ArgumentError, match="its elements overlap each other"):
        negate(before[:2], np.lib.stride_tricks.as_strided(whole, (2, 8), (16, 4)))
    assert_array_equal(whole, before)
    for x, y in [(whole, whole), (whole[::2], whole[1::2]), (whole[:, :4], whole[:, 4:])]:
        expected = -x
        negate(x, y)
        assert_array_equal(y, expected)


@pytest.mark.parametrize("host", [*HOSTS[:2], {"device": "sim", "switches": {"fuse": 0}}], ids=str)
def test_a_graph_whose_calls_are_each_legal(host):
    whole = np.arange(9 * 1024, dtype=np.float32)
    expected = whole[:-1024] + 2
    tilec.load_source(VIEWS, **host).twice(whole[:-1024], whole[1024:])
    assert_array_equal(whole[1024:], expected)


@pytest.mark.parametrize("host", ["interpreter", "sim"])
def test_a_matmul_in_place_needs_one_tile_for_each_row(host, rng):
    options = {"T": "f16", "BM": 64, "BN": 64, "BK": 64, "switches": {"aligned": 0}}
    gemm = tilec.load(EXAMPLES / "gemm.tile", device=host, **options).gemm
    a, b = rng.integers(-1, 2, (2, 128, 128)).astype(np.float16)
    with pytest.raises(tilec.ArgumentError, match=r"'c' is the same view as 'a', but program \("):
        gemm(a, b, a)
    with pytest.raises(tilec.ArgumentError, match="'c' is the same view as 'b'"):
        gemm(a, b, b)
    a, b = a[:, :64], b[:64, :64]
    expected = a.astype(np.float32) @ b
    gemm(a, b, a)
    assert_array_equal(a, expected)


def test_a_call_that_races_is_refused_though_it_could_be_fused():
    source = """
    @kernel(grid=(M,))
    def mirror(x: f32[M, 8], y: f32[M, 8]):
        y[program_id(0), :] = x[M - 1 - program_id(0), :]

    @kernel(grid=(M,))
    def negate(x: f32[M, 8], y: f32[M, 8]):
        y[program_id(0), :] = -x[program_id(0), :]

    @graph
    def both(x: f32[M, 8], y: f32[M, 8], z: f32[M, 8]):
        mirror(x, y)
        negate(y, z)
    """
    both = tilec.load_source(source, device="sim", switches={"fuse": 2}).both
    x, y, z = np.arange(96, dtype=np.float32).reshape(3, 4, 8)
    both(x, y, z)
    assert_array_equal(z, -x[::-1])
    with pytest.raises(tilec.ArgumentError, match="mirror: argument 'y' is the same view as 'x'"):
        both(x, x, z)


def test_a_temporary_outlasts_the_calls_that_may_hold_its_address():
    source = """
    @kernel(grid=(1,))
    def publish(x: ptr[f32], table: i64[1], value: f32):
        store(x + arange(0, 64), value)
        table[0] = x.to(i64)

    @kernel(grid=(1,))
    def follow(table: i64[1], y: f32[64]):
        y[:] = load(table[0].to(ptr[f32]) + arange(0, 64))

    @graph
    def g(y: f32[64]):
        tables, first, second = empty((2, 1), i64), empty((64,)), empty((64,))
        publish(first, tables[0], 1.0)
        publish(second, tables[1], 2.0)
        follow(tables[0], y)
    """
    y = np.zeros(64, np.float32)
    tilec.load_source(source, device="sim").g(y)
    assert_array_equal(y, np.ones(64))


IN_PLACE = """
@kernel(grid={})
def k(x: f32[N, N], y: f32[N, N], rows: i32[N]):
    p, q = program_id(0), program_id(1)
    i, j = p * 8, q * 8
    {}
"""
TILES, STRIPS, ROWS = "(cdiv(N, 8), cdiv(N, 8))", "(cdiv(N, 8), 1)", "(N, 1)"


@pytest.mark.parametrize(
    ("grid", "body", "is_race"),
    [
        (TILES, "y[j : j + 8, i : i + 8] = x[i : i + 8, j : j + 8].T", True),
        (STRIPS, "y[i : i + 8, :] = x[i : i + 8, :] + x[i + 1 : i + 9, :]", True),
        (ROWS, "y[p, :] = x[N - 1 - p, :]", True),
        (ROWS, "y[p, :] = x[p, :] - x[0, :]", True),
        (ROWS, "y[p, :] = x[p + 19, :]", True),
        (ROWS, "y[p, :] = x[2 * p - 21, :]", True),
        (STRIPS, "for r in range(N): y[r, i : i + 8] = x[r, 0:8]", True),
        (TILES, "y[i : i + 8, j : j + 8] = x[i : i + 8, j : j + 8].T", False),
        (ROWS, "y[p, 0:8] = x[p, 4:12]", False),
        (ROWS, "y[p, 0:8] = x[0, 8:16]", False),
        (ROWS, "y[p, :] = x[rows[p], :]", False),
        (ROWS, "y[p, 0:8] = x[p + N, 0:8] + x[-1 - p, 0:8]", False),
        (ROWS, "if p > 0: y[p, :] = x[0, :]", False),
        (ROWS, "store(y[p, :], x[0, :], mask=p > 0)", False),
        (ROWS, "for r in range(N - 24): y[p, :] = x[0, :]", False),
    ],
)
def test_identical_views_are_refused_only_for_a_certain_race(grid, body, is_race):
    kernel = tilec.load_source(IN_PLACE.format(grid, body), device="interpreter").k
    x, rows = np.ones((24, 24), np.float32), np.arange(24, dtype=np.int32)
    if is_race:
        with pytest.raises(tilec.ArgumentError, match="'y' is the same view as 'x'"):
            kernel(x, x, rows)
        kernel(x, x.copy(), rows)
    else:
        expected = x.copy()
        kernel(x, expected, rows)
        kernel(x, x, rows)
        assert_array_equal(x, expected)


@pytest.mark.parametrize("row", ["p + 70001", "3 * p - 150000", "p // 2 + 61234", "77777"])
def test_a_race_is_found_anywhere_in_a_large_grid(row):
    source = f"""
    @kernel(grid=(N,))
    def k(x: i8[N], y: i8[N]):
        p = program_id(0)
        y[p] = x[{row}]
    """
    x = np.zeros(100_000, np.int8)
    with pytest.raises(tilec.ArgumentError, match="'y' is the same view as 'x'"):
        tilec.load_source(source, device="interpreter").k(x, x)
