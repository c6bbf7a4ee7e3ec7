"""Tiles of run-time length, in every size class, against NumPy."""

import re

import numpy as np
import pytest
from harness import (
    EXAMPLES,
    GPUS,
    SIMULATORS,
    assert_rounded,
    assert_same,
    normal,
    poisoned,
)

SOFTMAX, RMSNORM = EXAMPLES / "softmax.tile", EXAMPLES / "rmsnorm.tile"
on_hopper_simulator = pytest.mark.parametrize("device", SIMULATORS[:1], ids=str)


def small(rng, *shape):
    return rng.integers(-9, 10, shape, np.int32)


def softmax(x):
    x = x.astype(np.float64)
    e = np.exp(x - x.max(axis=1, keepdims=True, initial=-np.inf))
    return e / e.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("n", [0, 1, 2, 31, 33, 1000, 5120, 50257, 1_000_003])
def test_softmax(run, rng, n):
    m = 37 if n <= 1000 else 1 if n > 100_000 else 3
    x = normal(rng, (m, n), "bf16")
    x[:, 1::3] = -np.inf
    exact = softmax(x)
    assert_rounded(run(SOFTMAX, x=x, y=poisoned((m, n), "bf16"))["y"], exact, slack=1e-5 * exact)


@pytest.mark.parametrize(
    ("n", "pad", "type_name"),
    [(4099, 0, "f32"), (4096, 3, "bf16"), (20000, 8, "f32"), (66001, 2, "bf16")],
)
def test_rmsnorm_in_place_with_padded_rows(run, rng, n, pad, type_name):
    x, w = normal(rng, (3, n), type_name), normal(rng, n, type_name)
    y = run(RMSNORM, f"--pad=x={pad}", defines={"T": type_name}, x=x, w=w, y="@x")["x"]
    x = x.astype(np.float64)
    exact = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-5) * w.astype(np.float64)
    assert_rounded(y, exact, slack=1e-5 * np.abs(exact))


@on_hopper_simulator
@pytest.mark.parametrize(
    ("n", "flags", "variant"),
    [
        (128, [], "aligned128"),
        (5120, [], "aligned6144"),
        (8200, [], "aligned16384"),
        (32768, [], "aligned131072"),
        (262152, [], "aligned"),
        (17, [], "unaligned18"),
        (107, [], "unaligned864"),
        (129, [], "unaligned1152"),
        (12001, [], "unaligned16384"),
        (4096, ["--offset=x=1", "--offset=y=9"], "unaligned8192"),
        (4096, ["--offset=x=1"], "general"),
        (131073, [], "unaligned262144"),
        (262145, [], "unaligned_chunked"),
        (262145, ["--switch=chunk=1"], "general"),
    ],
)
def test_each_length_has_its_class(run, rng, n, flags, variant):
    x = normal(rng, (2, n), "bf16")
    result = run(SOFTMAX, *flags, x=x, y=poisoned((2, n), "bf16"))
    assert result.variant == variant
    assert_rounded(result["y"], softmax(x), slack=1e-5 * softmax(x))


@pytest.mark.parametrize(
    ("n", "variants"),
    [
        (4096, "aligned general"),
        (50257, "unaligned131072 general"),
        (32768, "aligned131072 aligned unaligned131072 general"),
        (3_000_000, "aligned_chunked aligned unaligned_chunked general"),
    ],
)
def test_a_fixed_length_compiles_one_class(tilec, n, variants):
    tilec("compile", SOFTMAX, f"-DN={n}", "-o", "out.ptx")
    entries = re.findall(r"\.entry softmax_(\w+)", (tilec.folder / "out.ptx").read_text())
    assert entries == variants.split()


@pytest.mark.parametrize("n", [96, 20001, 270000])
def test_fixed_lengths(run, rng, n):
    x = normal(rng, (2, n), "bf16")
    y = run(SOFTMAX, defines={"N": n}, x=x, y=poisoned((2, n), "bf16"))["y"]
    assert_rounded(y, softmax(x), slack=1e-5 * softmax(x))


@pytest.mark.parametrize("n", [4099, 300001])
def test_unaligned_rows_move_in_wide_accesses(tilec, n):
    tilec("compile", RMSNORM, f"-DN={n}", "-o", "out.ptx")
    body = (tilec.folder / "out.ptx").read_text().split(".entry")[1]
    # A thread moves one element of the edges, for each of x, w and y.
    assert len(re.findall(r"(?:ld|st)\.global\.b16", body)) == 3
    assert "st.global.v4.b32" in body


@pytest.mark.parametrize("n", [0, 5, 2051, 8200, 270001])
def test_empty_rows_and_rows_of_nan(run, rng, n):
    source = """
        @kernel(grid=(M,))
        def extremes(x: f32[M, N], y: f32[M, 3]):
            i = program_id(0)
            y[i, 0], y[i, 1], y[i, 2] = max(x[i, :]), min(x[i, :]), sum(x[i, :])
    """
    x = small(rng, 4, n).astype(np.float32) - 20
    x[1], x[2, 1::2], x[3] = np.nan, np.nan, -0.0
    y = run(source, x=x, y=poisoned((4, 3), "f32"))["y"]
    if n:
        sums = x.sum(axis=1)
        sums[3] = -0.0
        assert_same(y, np.stack([np.fmax.reduce(x, 1), np.fmin.reduce(x, 1), sums], 1))
    else:
        assert_same(y, np.tile([-np.inf, np.inf, 0], (4, 1)))


@pytest.mark.parametrize("n", [40, 9000, 270000])
def test_stores_that_overwrite_what_was_loaded(run, rng, n):
    source = """
        @kernel(grid=(M,))
        def rotate(x: i32[M, N], y: i32[M, N], z: i32[M, N]):
            i = program_id(0)
            old = x[i, :]
            y[i, 1:] = x[i, : N - 1]
            z[i, :] = old + sum(old) + y[i, :]
    """
    x = small(rng, 2, n)
    result = run(source, x=x, y="@x", z=poisoned((2, n), "i32"))
    shifted = np.concatenate([x[:, :1], x[:, :-1]], axis=1)
    assert_same(result["x"], shifted)
    assert_same(result["z"], x + x.sum(axis=1, keepdims=True) + shifted)


@pytest.mark.parametrize(("m", "n"), [(40, 33), (2, 270001)])
def test_loops_and_branches_carry_rows(run, rng, m, n):
    source = """
        @kernel(grid=(M,))
        def carry(x: i32[M, N], y: i32[M, N]):
            i = program_id(0)
            a, b = x[i, :], arange(N).to(i32)
            for k in range(3):
                a, b = b + max(a), a
            if i % 2:
                a = a - b
            k = 0
            while k < 2:
                a, k = a * 2 + 1, k + 1
            y[i, :] = a
    """
    a, b = (x := small(rng, m, n)), np.tile(np.arange(n), (m, 1))
    for _ in range(3):
        a, b = b + a.max(axis=1, keepdims=True), a
    a[1::2] -= b[1::2]
    assert_same(run(source, x=x, y=poisoned((m, n), "i32"))["y"], 4 * a + 3)


@pytest.mark.parametrize(("m", "n"), [(5, 12), (150, 203), (0, 3)])
def test_two_run_time_axes(run, rng, m, n):
    source = """
        @kernel(grid=(1,))
        def center(x: i32[M, N], y: i32[N, M], total: i32[1]):
            t = x[:, :]
            y[:, :] = (t - sum(t, 1)[:, None] + sum(t, 0)).T
            total[0] = sum(t)
    """
    x = small(rng, m, n)
    result = run(source, x=x, y=poisoned((n, m), "i32"), total=poisoned(1, "i32"))
    assert_same(result["y"], (x - x.sum(1, keepdims=True) + x.sum(0)).T)
    assert_same(result["total"], [x.sum()])


@pytest.mark.parametrize("n", [24, 3000, 20001])
def test_blocks_of_rows(run, rng, n):
    source = """
        @kernel(grid=(cdiv(M, 3),))
        def lift(x: i32[M, N], y: i32[M, N]):
            i = program_id(0) * 3
            y[i : i + 3, :] = x[i : i + 3, :] - min(x[i : i + 3, :], 1, keep_dims=True)
    """
    x = small(rng, 7, n) + 50 * np.arange(7, dtype=np.int32)[:, None]
    assert_same(run(source, x=x, y=poisoned((7, n), "i32"))["y"], x - x.min(1, keepdims=True))


@pytest.mark.parametrize(("k", "count"), [(-3, 1), (5, 4), (100, 128)])
def test_a_length_is_any_launch_expression(run, k, count):
    source = """
        @kernel(grid=(1,))
        def count(y: i64[1], k: i8):
            y[0] = sum(arange(next_power_of_2(k.to(i64) - 1 if k > 2 else 0)) + 1)
    """
    assert_same(run(source, y=poisoned(1, "i64"), k=k)["y"], [count * (count + 1) // 2])


@pytest.mark.parametrize("device", GPUS, ids=str)
@pytest.mark.parametrize(("m", "n"), [(70001, 100), (600, 32768), (400, 50257), (200, 131072)])
def test_many_rows(run, rng, m, n):
    x = normal(rng, (m, n), "bf16")
    exact = softmax(x)
    assert_rounded(run(SOFTMAX, x=x, y="@x")["x"], exact, slack=1e-5 * exact)


@on_hopper_simulator
def test_a_long_chain_of_reductions(run, rng):
    source = """
        @kernel(grid=(2,))
        def chain(x: i32[2, N], y: i32[2, N]):
            row = x[program_id(0), :]
            for k in static_range(140):
                row = row * 3 + (max(row) & 7)
            y[program_id(0), :] = row
    """
    row = x = small(rng, 2, 301)
    for _ in range(140):
        row = row * 3 + (row.max(axis=1, keepdims=True) & 7)
    assert_same(run(source, "--switch=aligned=0", x=x, y=poisoned(x.shape, "i32"))["y"], row)


@pytest.mark.parametrize("rows", [1, 3])
def test_a_cluster_loops_over_a_long_row(run, tilec, device, rng, rows):
    source = """
        @kernel(grid=(M,))
        def center(x: i32[M, N], y: i32[M, N], ends: i32[M, 2]):
            i = program_id(0)
            row = x[i, :] + arange(N).to(i32)
            low, high = min(row), max(row)
            y[i, :] = row - sum(row - low)
            ends[i, 0], ends[i, 1] = low, high
    """
    x = small(rng, rows, 270004)
    result = run(source, x=x, y="@x", ends=poisoned((rows, 2), "i32"))
    row = x + np.arange(270004, dtype=np.int32)
    low = row.min(1, keepdims=True)
    assert_same(result["x"], row - (row - low).sum(1, np.int32, keepdims=True))
    assert_same(result["ends"], np.stack([row.min(1), row.max(1)], 1))
    if device.target == "sm_90a":
        assert result.variant == "aligned"
        report = tilec("explain", "kernel.tile", "-DN=270004").stdout
        assert "a cluster for each program" in report.split("\nvariant aligned\n")[1].split("\n")[0]


@pytest.mark.parametrize("m", [0, 5, 9001])
def test_column_sums_of_many_rows(run, rng, m):
    x = small(rng, m, 40).astype(np.float32)
    assert_same(run(EXAMPLES / "column_sum.tile", x=x, y=poisoned(40, "f32"))["y"], x.sum(0))


@on_hopper_simulator
@pytest.mark.parametrize(("row", "stride"), [(1, 1), (0, 0), (0, 1)])
@pytest.mark.parametrize("n", [20000, 36000])
def test_the_rows_of_a_made_view_may_overlap(run, rng, n, row, stride):
    source = f"""
        @kernel(grid=(1,))
        def k(p: ptr[i32]):
            v = view(p, (2, {n}), (1, {stride}))
            v[{row}, :] = v[0, :] + 1
    """
    p = small(rng, n + 1)
    result = run(source, "--switch=spread=2", p=p)
    places = np.arange(n) * stride
    p[row + places] = p[places] + 1
    assert_same(result["p"], p)


@on_hopper_simulator
@pytest.mark.parametrize(("scope", "variant"), [("gpu", "aligned131072"), ("cta", "aligned16384")])
def test_atomics_of_one_program_stay_in_one_block(run, rng, scope, variant):
    source = f"""
        @kernel(grid=(1,))
        def count(x: i32[N], bins: i32[19]):
            atomic_add(bins[x[:] + 9], 1, scope="{scope}")
    """
    x = small(rng, 8200)
    result = run(source, x=x, bins=np.zeros(19, np.int32))
    assert result.variant == variant
    assert_same(result["bins"], np.bincount(x + 9))
