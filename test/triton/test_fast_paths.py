"""What makes kernels without matmuls fast must not change what they compute."""

import numpy as np
import pytest
from command import lower, run, write
from harness import HOPPER, assert_same, poisoned


@pytest.fixture(params=HOPPER, ids=str)
def device(request):
    return request.param


@pytest.fixture
def launch(tmp_path, device):
    def launch(source, signature, grid, *flags, **values):
        path = write(tmp_path / "k.py", source)
        return run(path, "--signature", signature, "--grid", grid, *flags, device=device, **values)

    return launch


DIVIDE = """
@triton.jit
def kernel(x_ptr, out, n):
    i = tl.arange(0, 256)
    x = tl.load(x_ptr + i)
    tl.store(out + i, x // n)
    tl.store(out + 256 + i, x % n)
"""
SIGNED = [1, 2, 3, 7, 1000, -5, 2**30 + 1, 2**31 - 1, -(2**31)]
UNSIGNED = [1, 7, 2**31, 2**31 + 1, 2**32 - 1]


@pytest.mark.parametrize(
    ("type", "n"), [*(("i32", n) for n in SIGNED), *(("u32", n) for n in UNSIGNED)]
)
def test_division_by_an_argument(launch, rng, type, n):
    dtype = {"i32": np.int32, "u32": np.uint32}[type]
    limits = np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, 256)
    x[:128] = np.clip(x[:128] // n * n + rng.integers(-1, 2, 128), limits.min, limits.max)
    x[:3] = limits.min, limits.max, 0
    signature = f"*{type}:16, *{type}:16, {type}"
    out = launch(DIVIDE, signature, "1", x_ptr=x.astype(dtype), out=poisoned(512, type), n=n)
    assert "aligned" in out.stdout
    assert_same(out["out"], np.concatenate([(x - np.fmod(x, n)) // n, np.fmod(x, n)]).astype(dtype))


def test_the_host_finds_the_reciprocal(tmp_path):
    flags = ["--signature", "*i32, *i32, i32", "--switch", "general=0"]
    path = write(tmp_path / "k.py", DIVIDE)
    assert "div.s32" in lower(path, *flags, "--switch", "reciprocals=0", ending=".ptx")
    assert "div.s32" not in lower(path, *flags, ending=".ptx")


RUNNING_SUM = """
@triton.jit
def kernel(x, y, n, B: tl.constexpr):
    total = tl.zeros((B,), tl.int16)
    for start in range(0, n, B):
        total += tl.load(x + start + tl.arange(0, B))
        tl.store(y + B + start + tl.arange(0, B), total)
"""


@pytest.mark.parametrize("trips", [0, 1, 2, 3, 5])
@pytest.mark.parametrize("switch", ["hoist=1", "prefetch=1"])
def test_no_load_runs_past_a_loop(launch, rng, trips, switch):
    """The simulator faults on a read past the end of x."""
    x = rng.integers(-99, 99, (max(trips, 1), 1024), np.int16)
    values = {"x": x, "y": poisoned((trips + 1, 1024), "i16"), "n": trips * 1024}
    out = launch(RUNNING_SUM, "*i16:16, *i16:16, i32:16, 1024", "1", "--switch", switch, **values)
    assert ("long" in out.stdout) == (trips >= 3 and switch != "prefetch=1")
    assert_same(out["y"][1:], np.cumsum(x[:trips], 0))


def test_a_loop_reads_what_it_wrote_under_another_name(launch, rng):
    x = rng.integers(-99, 99, (6, 1024), np.int16)
    out = launch(RUNNING_SUM, "*i16:16, *i16:16, i32:16, 1024", "1", x=x, y="@x", n=5 * 1024)
    assert_same(out["x"][1:], x[0] * 2 ** np.arange(5)[:, None])


def test_a_loop_in_place_asks_l2(launch, tmp_path, rng):
    source = """
    @triton.jit
    def kernel(x, n):
        for start in range(0, n, 8192):
            i = start + tl.arange(0, 8192)
            tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)
    """
    x = rng.standard_normal(3 * 8192 + 16, np.float32)
    out = launch(source, "*fp32:16, i32:16", "1", "--num-warps", "32", x=x, n=x.size)
    assert "long" in out.stdout
    assert_same(out["x"], x + 1)
    flags = ["--signature", "*fp32:16, i32:16", "--num-warps", "32"]
    assert "prefetch.global.L2" in lower(tmp_path / "k.py", *flags, ending=".ptx")


@pytest.mark.parametrize(("rows", "is_packed"), [(37, False), (4099, True)])
def test_small_programs_share_blocks_in_a_large_grid(launch, rng, rows, is_packed):
    source = """
    @triton.jit
    def kernel(x, y, sums, n):
        row = tl.program_id(0)
        i = tl.max_contiguous(tl.multiple_of(row * n, 16) + tl.arange(0, 512), 512)
        values = tl.load(x + i, tl.arange(0, 512) < n, 0)
        tl.store(y + i, values - tl.max(values), tl.arange(0, 512) < n)
        tl.store(sums + row, tl.sum(values) + tl.num_programs(0))
    """
    x = rng.integers(0, 99, (rows, 16), np.int8)
    values = {"x": x, "y": poisoned(x.shape, "i8"), "sums": poisoned(rows, "i32"), "n": 16}
    out = launch(source, "*i8:16, *i8:16, *i32:16, i32:16", str(rows), **values)
    assert ("packed" in out.stdout) == is_packed
    assert_same(out["y"], x - x.max(1, keepdims=True))
    assert_same(out["sums"], x.sum(1) + rows)


def test_a_grid_axis_that_no_program_asks_for(launch):
    source = """
    @triton.jit
    def kernel(counts):
        tl.atomic_add(counts + tl.program_id(0), 1)
    """
    assert_same(launch(source, "*i32", "3, 5, 2", counts=np.zeros(3, np.int32))["counts"], [10] * 3)


def test_sines_of_small_and_huge_angles(launch, rng):
    source = """
    @triton.jit
    def kernel(x, out):
        i = tl.program_id(0) * 512 + tl.arange(0, 512)
        angle = tl.load(x + i)
        tl.store(out + i, tl.sin(angle))
        tl.store(out + 4096 + i, tl.cos(angle))
    """
    x = rng.uniform(-1, 1, 4096) * 10 ** rng.uniform(-3, 5, 4096)
    x[1000:2000] = rng.integers(-60000, 60000, 1000) * (np.pi / 2)
    x[3000:3064:7] = 10 ** rng.uniform(5, 38, 10)
    x[[0, 9, 18, 27]] = -0.0, np.nan, np.inf, 1e-40
    x = x.astype(np.float32)
    got = launch(source, "*fp32:16, *fp32:16", "8", x=x, out=poisoned(8192, "f32"))["out"]
    with np.errstate(invalid="ignore"):
        exact = np.concatenate([f(x.astype(np.float64)) for f in (np.sin, np.cos)])
    np.testing.assert_allclose(got, exact, rtol=2 * 2**-23)
    assert np.signbit(got[0])


def test_rounding_to_a_byte(launch, rng):
    source = """
    from triton.language.extra import libdevice

    @triton.jit
    def kernel(x, out):
        i = tl.arange(0, 1024)
        tl.store(out + i, libdevice.rint(tl.load(x + i)).to(tl.int8))
    """
    x = rng.integers(-600, 600, 1024).astype(np.float32) / 4
    out = launch(source, "*fp32:16, *i8:16", "1", x=x, out=poisoned(1024, "i8"))
    assert_same(out["out"], np.clip(np.rint(x), -128, 127))


def test_a_tile_with_an_axis_for_each_bit(launch, rng):
    source = """
    @triton.jit
    def kernel(x, y, BITS: tl.constexpr):
        i = tl.arange(0, 2**BITS)
        cube = tl.reshape(tl.load(x + i), [2] * BITS)
        for bit in tl.static_range(BITS):
            is_upper = tl.reshape(tl.arange(0, 2), [1] * bit + [2] + [1] * (BITS - 1 - bit)) == 1
            total = tl.sum(cube, bit, keep_dims=True)
            cube = tl.where(is_upper, total - 2 * cube, total)
        tl.store(y + i, tl.reshape(cube, [2**BITS]))
    """
    x = rng.integers(-99, 99, 1024, np.int32)
    hadamard = (-1) ** np.bitwise_count(np.arange(1024)[:, None] & np.arange(1024)).astype(int)
    out = launch(source, "*i32:16, *i32:16, 10", "1", x=x, y=poisoned(1024, "i32"))
    assert_same(out["y"], hadamard @ x)


def test_unrolled_updates_in_place(launch, tmp_path, rng):
    """Each part reads what the one before it wrote, though L2 is asked for all at the start."""
    source = """
    @triton.jit
    def kernel(x):
        for part in tl.static_range(3):
            i = part * 512 + tl.arange(0, 512)
            tl.store(x + 512 + i, 2 * tl.load(x + i))
    """
    x = rng.standard_normal((4, 512), np.float32)
    assert_same(launch(source, "*fp32:16", "1", x=x)["x"], x[0] * 2 ** np.arange(4)[:, None])
    ptx = lower(tmp_path / "k.py", "--signature", "*fp32:16", "--num-warps", "4", ending=".ptx")
    assert ptx.count("prefetch.global.L2") == 3


def test_a_mask_that_turns_on_a_fourth_operand(launch, rng):
    source = """
    from triton.language.extra import libdevice

    @triton.jit
    def kernel(x, out):
        i, zero = tl.arange(0, 1024), tl.zeros((1024,), tl.float32)
        values = tl.load(x + i)
        tl.store(out + i, values, libdevice.norm4d(zero, zero, zero, values) < 1.5)
    """
    x = rng.integers(-3, 4, 1024).astype(np.float32)
    out = launch(source, "*fp32:16, *fp32:16", "1", x=x, out=poisoned(1024, "f32"))
    assert_same(out["out"], np.where(abs(x) < 1.5, x, np.float32("nan")))


def test_a_raised_copy_of_a_very_long_tile_is_a_variant_of_its_own(launch, rng):
    source = """
    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 131072)
        tl.store(y + i, tl.load(y + i) + tl.load(x + i % 4096))
    """
    x, y = rng.integers(-99, 99, 4096, np.int16), rng.integers(-99, 99, (32, 4096), np.int16)
    out = launch(source, "*i16, *i16", "1", "--offset", "y=1", x=x, y=y)
    assert "raised_general" in out.stdout
    assert_same(out["y"], y + x)


def test_an_address_with_more_steps_than_a_launch_can_check(launch, rng):
    source = """
    @triton.jit
    def kernel(x, y, step, n):
        i = tl.arange(0, 32)
        for _ in tl.static_range(2100):
            i += step
        tl.store(y + tl.arange(0, 32), tl.load(x + i % n))
    """
    x = rng.integers(-99, 99, 61, np.int32)
    out = launch(source, "*i32, *i32, i32, i32", "1", x=x, y=poisoned(32, "i32"), step=3, n=61)
    assert_same(out["y"], x[(np.arange(32) + 6300) % 61])


@pytest.mark.parametrize("n", [0, 1, 4])
def test_only_iterations_that_run_divide(launch, rng, n):
    """The loads run early, with divisors of 0 before a loop of no trips and after any last trip."""
    source = """
    @triton.jit
    def kernel(x, count, y):
        n, j = tl.load(count), tl.arange(0, 128)
        total = tl.zeros((128,), tl.int32)
        for i in range(n):
            total += tl.load(x + ((i + 5) % n + 7 // (n - i)) * 128 + j)
        tl.store(y + j, tl.where(n == 0, 7, total))
    """
    x = rng.integers(-99, 99, (12, 128), np.int32)
    values = {"x": x, "count": np.full(1, n, np.int32), "y": poisoned(128, "i32")}
    out = launch(source, "*i32:16, *i32:16, *i32:16", "1", **values)
    rows = [(i + 5) % n + 7 // (n - i) for i in range(n)]
    assert_same(out["y"], x[rows].sum(0) if n else np.full(128, 7))


WELFORD = """
@triton.jit
def kernel(x, out, N: tl.constexpr):
    rows, i = tl.arange(0, 32)[:, None], tl.arange(0, 8)[None, :]
    mean, count = tl.zeros((32, 8), tl.float32), tl.zeros((32, 8), tl.float32)
    for start in range(0, N, 8):
        inside = start + i < N
        value = tl.load(x + rows + (start + i) * 32, inside, 0.0)
        if start == 0:
            more = tl.full((32, 8), 1, tl.float32)
        else:
            more = count + 1
        mean = tl.where(inside, mean + (value - mean) / more, mean)
        count = tl.where(inside, more, count)
    tl.store(out + rows, (tl.sum(mean * count, 1) / tl.sum(count, 1))[:, None])
"""


@pytest.mark.parametrize("length", [8, 295, 296, 297])
def test_a_count_is_uniform_only_if_no_element_is_masked(launch, rng, length):
    x = rng.normal(5, 1, (length, 32)).astype(np.float32)
    signature = f"*fp32:16, *fp32:16, {length}"
    out = launch(WELFORD, signature, "1", x=x.ravel(), out=poisoned(32, "f32"))
    np.testing.assert_allclose(out["out"], x.mean(0), rtol=1e-5)


def test_a_uniform_count_is_carried_as_a_scalar(tmp_path):
    flags = "--pipeline", "tile-simplify", "--signature"
    path = write(tmp_path / "k.py", WELFORD)
    assert "-> (tensor<32x8xf32>, f32)" in lower(path, *flags, "*fp32, *fp32, 296")
    assert "-> (tensor<32x8xf32>, f32)" not in lower(path, *flags, "*fp32, *fp32, 297")


CHANNELS = """
@triton.jit
def kernel(x, weights, out, n, channels):
    i = tl.arange(0, 1024)
    weight = tl.load(weights + i // (n // channels), i < n)
    tl.store(out + i, tl.where(i < n, tl.load(x + i, i < n) * weight, -1))
"""


@pytest.mark.parametrize(("pixels", "repeats"), [(24, True), (8, True), (28, False), (1, False)])
def test_a_weight_for_each_channel(launch, rng, pixels, repeats):
    x, weights = (rng.integers(99, size=n, dtype=np.int32) for n in (32 * pixels, 32))
    values = {"x": x, "weights": weights, "n": len(x), "channels": 32}
    signature = "*i32:16, *i32:16, *i32:16, i32:16, i32"
    out = launch(CHANNELS, signature, "1", **values, out=poisoned(1024, "i32"))
    assert ("repeats" in out.stdout) == repeats
    expected = np.full(1024, -1, np.int32)
    expected[: len(x)] = x * weights.repeat(pixels)
    assert_same(out["out"], expected)


STRIDED = """
@triton.jit
def kernel(x, bias, out, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(bias + 3 + 8 * i, i < n), i < n)
"""


def test_a_strided_load_beside_vectors(launch, rng):
    n = 1024 + 48
    x, bias = (rng.integers(999, size=size, dtype=np.int16) for size in (n, 8 * n))
    signature = "*i16:16, *i16:16, *i16:16, i32:16"
    out = launch(STRIDED, signature, "2", x=x, bias=bias, out=poisoned(n, "i16"), n=n)
    assert_same(out["out"], x + bias[3::8])
