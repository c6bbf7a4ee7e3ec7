"""Loops of MMAs give the exact answer while their loads run ahead, and other work runs beside them.

Small integers make every order of summation exact.
"""

import numpy as np
import pytest
from harness import COMPILED, DTYPES, HOPPER, poisoned

ALIGNED = ["--switch=general=0", "--switch=repack=0"]


def integers(rng, shape, dtype=np.float16):
    return rng.integers(-3, 4, shape).astype(dtype)


def padded_rows(x, rows):
    """Rows outside x are zeros."""
    inside = (rows >= 0) & (rows < len(x))
    return np.where(inside[:, None], x[rows.clip(0, len(x) - 1)], 0).astype(np.float64)


@pytest.fixture
def check(run, tilec, device):
    """Runs a kernel, compares its `c`, and on Hopper finds each of `says` in the report on it."""

    def run_and_check(source, expected, says, *flags, **arrays):
        got = run(source, *ALIGNED, *flags, **arrays, c=poisoned(expected.shape, "f32"))
        np.testing.assert_array_equal(got["c"], expected)
        if device == HOPPER[0]:
            words = [*ALIGNED, *flags, f"--variant={got.variant}"]
            report = tilec("explain", tilec.file(source), *words).stdout
            assert [text for text in says if text not in report] == [], report

    return run_and_check


@pytest.mark.parametrize("device", COMPILED, ids=str)
@pytest.mark.parametrize(("rows", "multicast"), [(64, 0), (128, 1)])
def test_a_gathered_operand_leaves_its_neighbour_tma(check, rng, rows, multicast):
    source = f"""
        @kernel(grid=(cdiv(M, {rows}),))
        def k(a: f16[S, K], rows: i32[M], b: f16[K, 128], c: f32[M, 128]):
            m, acc = program_id(0) * {rows}, zeros(({rows}, 128), f32)
            chosen = rows[m : m + {rows}]
            for k in range(0, K, 64):
                acc += a[chosen, k : k + 64] @ b[k : k + 64, :]
            c[m : m + {rows}, :] = acc
    """
    a, b = integers(rng, (37, 648)), integers(rng, (648, 128))
    chosen = rng.integers(-2, 40, 601, np.int32)
    says = ["and a producer", "by cp.async", "to shared memory by TMA"]
    flags = ["--switch=split=1", f"--switch=multicast={multicast}"]
    check(source, padded_rows(a, chosen) @ b, says, *flags, a=a, rows=chosen, b=b)


@pytest.mark.parametrize("device", COMPILED, ids=str)
def test_scales_and_biases_travel_with_the_operands(check, rng):
    source = """
        @kernel(grid=(cdiv(M, 128),))
        def k(a: f16[M, K], b: f16[K, 64], rows: f32[G, M], all: f32[G], narrow: f16[G],
              bias: f16[M, K], c: f32[M, 64]):
            m, acc = program_id(0) * 128, zeros((128, 64), f32)
            for g in range(cdiv(K, 64)):
                k = g * 64
                scale = rows[g, m : m + 128] * all[g] * narrow[g]
                acc += (a[m : m + 128, k : k + 64] @ b[k : k + 64, :]) * scale[:, None]
                acc += bias[m : m + 128, k : k + 64]
            c[m : m + 128, :] = acc
    """
    m, groups = 641, 10  # The last group has no scales, so they are zeros.
    a, b, bias = integers(rng, (m, 704)), integers(rng, (704, 64)), integers(rng, (m, 704))
    rows, whole = integers(rng, (groups, m), np.float32), integers(rng, groups, np.float32)
    narrow = integers(rng, groups)
    parts = np.einsum("mgk,gkn->gmn", a.reshape(m, 11, 64), b.reshape(11, 64, 64), dtype=float)
    expected = np.einsum("gmn,gm->mn", parts[:groups], rows * (whole * narrow)[:, None])
    expected += bias.reshape(m, 11, 64).sum(1)
    says = ["rows: 1x128 f32 to shared", "all: 1x1 f32 to shared", "it runs an iteration early"]
    arrays = {"a": a, "b": b, "rows": rows, "all": whole, "narrow": narrow, "bias": bias}
    check(source, expected, [*says, "bias: 128x64 f16 to shared memory by TMA"], **arrays)


@pytest.mark.parametrize("device", HOPPER, ids=str)
def test_the_loop_carries_its_address(check, rng):
    source = """
        @kernel(grid=(cdiv(M, 64),))
        def k(a: f16[M, K], b: f16[K, 64], gaps: i32[G], c: f32[M, 64]):
            m, k, acc = program_id(0) * 64, 0, zeros((64, 64), f32)
            for g in range(G):
                acc += a[m : m + 64, k : k + 32] @ b[k : k + 32, :]
                k += gaps[g] * 32
            c[m : m + 64, :] = acc
    """
    a, b = integers(rng, (601, 424)), integers(rng, (424, 64))
    gaps = rng.integers(3, size=13, dtype=np.int32)
    starts = (np.cumsum(gaps) - gaps) * 32
    expected = sum(a[:, k : k + 32].astype(float) @ b[k : k + 32] for k in starts)
    check(source, expected, ["and a producer"], a=a, b=b, gaps=gaps)


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize("count", ["8", "E"])
def test_an_address_that_a_scan_gives(check, rng, count):
    source = f"""
        @kernel(grid=(cdiv(M, 64),))
        def k(a: f16[M, K], b: f16[{count}, K, 64], blocks: i32[{count}], c: f32[M, 64]):
            m, acc = program_id(0) * 64, zeros((64, 64), f32)
            e = sum(cumsum(blocks[:]) <= program_id(0))
            for k in range(0, K, 64):
                acc += a[m : m + 64, k : k + 64] @ b[e, k : k + 64, :]
            c[m : m + 64, :] = acc
    """
    blocks = np.array([1, 0, 3, 2, 0, 0, 11, 2], np.int32)
    a, b = integers(rng, (19 * 64 - 7, 136)), integers(rng, (8, 136, 64))
    experts = np.repeat(np.arange(8), blocks * 64)[: len(a)]
    expected = np.einsum("mk,mkn->mn", a, b[experts], dtype=float)
    check(source, expected, ["handed to the producer"], a=a, b=b, blocks=blocks)


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize("specialize", [1, 0])
def test_run_time_views_get_tma(check, rng, specialize):
    source = """
        @kernel(grid=(P,))
        def k(a: f16[64, 192], b: f16[K, 2, N], cuts: i32[P, 3], c: f32[P, 64, 64]):
            p, acc = program_id(0), zeros((64, 64), f32)
            part = view(b[cuts[p, 0] : cuts[p, 1], cuts[p, 2]])
            for k in range(0, 192, 64):
                acc += a[:, k : k + 64] @ part[k : k + 64, 0:64]
            c[p, :, :] = acc
    """
    a, b = integers(rng, (64, 192)), integers(rng, (201, 2, 56))
    # Views that cross each edge of b or both, are empty, or lie outside it.
    cuts = [(3, 140, 1), (150, 300, 0), (-5, 20, 1), (-70, 100, 0), (9, 4, 1), (0, 99, 2)]
    expected = np.zeros((len(cuts), 64, 64))
    for p, (low, high, layer) in enumerate(cuts[:-1]):
        rows = low + np.arange(192)
        expected[p, :, :56] = a @ padded_rows(b[:, layer], np.where(rows < high, rows, -1))
    says = ["b: 64x64 f16 to shared memory by TMA"]
    flags = [f"--switch=specialize={specialize}", "--switch=split=1"]
    check(source, expected, says, *flags, a=a, b=b, cuts=np.array(cuts, np.int32))


@pytest.mark.parametrize("device", COMPILED, ids=str)
@pytest.mark.parametrize(("width", "engine"), [(16, "TMA"), (12, "cp.async")])
def test_reshaped_blocks_are_copied(check, rng, width, engine):
    source = f"""
        @kernel(grid=(cdiv(H, 4), cdiv(W, {width})))
        def k(a: f16[H, W, K], b: f16[2, K, 64], c: f32[H, W, 64]):
            i, j, acc = program_id(0) * 4, program_id(1) * {width}, zeros((4 * {width}, 64), f32)
            for k in range(0, K, 32):
                patch = a[i - 1 : i + 3, j + 1 : j + 1 + {width}, k : k + 32]
                acc += patch.reshape(-1, 32) @ b[1:2, k : k + 32, :].reshape(32, 64)
            c[i : i + 4, j : j + {width}, :] = acc.reshape(4, {width}, 64)
    """
    a, b = integers(rng, (7, 37, 104)), integers(rng, (2, 104, 64))
    shifted = np.pad(a, ((1, 0), (0, 1), (0, 0)))[:-1, 1:].astype(float)
    says = [f"a: 64x32 f16 to shared memory by {engine}", "b: 32x64 f16 to shared memory by TMA"]
    check(source, shifted @ b[1], says, a=a, b=b)


@pytest.mark.parametrize("device", COMPILED, ids=str)
@pytest.mark.parametrize("steps", [31, 32, 77])
def test_a_thin_loop_is_unrolled(run, rng, steps):
    source = """
        @kernel(grid=(P,))
        def k(x: f32[P, N, 32], y: f32[P, 32]):
            total = zeros((32,), f32)
            for i in range(N):
                total = x[program_id(0), i, :] * i - total
            y[program_id(0), :] = total
    """
    x = integers(rng, (3, steps, 32), np.float32)
    got = run(source, x=x, y=poisoned((3, 32), "f32"))
    weights = np.arange(steps) * (-1) ** np.arange(steps)[::-1]
    np.testing.assert_array_equal(got["y"], np.einsum("pnc,n->pc", x, weights))
    assert got.variant.endswith("unrolled") == (steps >= 32)


@pytest.mark.parametrize("device", COMPILED, ids=str)
@pytest.mark.parametrize(
    ("element", "rows", "depth", "flags"),
    [("f8e4m3", 256, 256, ["--switch=split=1"]), ("f16", 64, 64, ["--switch=split=2"])],
)
def test_one_fma_scales_a_partial_sum(check, rng, element, rows, depth, flags):
    source = f"""
        @kernel(grid=(cdiv(M, {rows}),))
        def k(a: {element}[M, K], b: {element}[N, K], s: f32[G, M], c: f32[M, N]):
            m, acc = program_id(0) * {rows}, full(({rows}, 64), 0.5, f32)
            for g in range(G):
                k = g * {depth}
                part = a[m : m + {rows}, k : k + {depth}] @ b[0:64, k : k + {depth}].T
                acc += part * s[g, m : m + {rows}][:, None]
            c[m : m + {rows}, 0:64] = acc
    """
    m, n, groups = rows + 9, 56, 3
    a, b = (integers(rng, (length, groups, depth), float) for length in (m, n))
    s = integers(rng, (groups, m), np.float32)
    expected = 0.5 + np.einsum("mgk,ngk,gm->mn", a, b, s)
    a, b = (x.reshape(len(x), -1).astype(DTYPES[element]) for x in (a, b))
    check(source, expected, ["one fma scales each partial sum"], *flags, a=a, b=b, s=s)


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize("depth", [16, 128, 304])
def test_weights_are_converted_while_the_last_ones_are_multiplied(check, rng, depth):
    source = """
        @kernel(grid=(cdiv(N, 128),), warps=8)
        def k(w: i8[N, K], x: f16[24, K], c: f32[N, 24]):
            n, acc = program_id(0) * 128, zeros((128, 24), f32)
            for k in range(0, K, 64):
                acc += (w[n : n + 128, k : k + 64].to(f16) + 1) @ x[:, k : k + 64].T
            c[n : n + 128, :] = acc
    """
    w, x = integers(rng, (1203, depth), np.int8), integers(rng, (24, depth))
    says = ["left operand in registers, overlapping what follows"]
    check(source, (w + 1.0) @ x.T, says, "--switch=split=1", w=w, x=x)


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize("rows", [64, 128])
def test_the_mmas_of_a_backward_pass_run_beside_its_other_work(check, rng, rows):
    source = f"""
        @kernel(grid=(cdiv(N, {rows}),))
        def k(keys: f16[N, 64], q: f16[S, 64], g: f16[S, 64], c: f32[N, 64]):
            n = program_id(0) * {rows}
            own = keys[n : n + {rows}, :]
            dv, dk = zeros(({rows}, 64), f32), zeros(({rows}, 64), f32)
            for m in range(0, S, 64):
                queries, grads = q[m : m + 64, :], g[m : m + 64, :]
                p = clamp(own @ queries.T, -2, 2)
                dv += p.to(f16) @ grads
                ds = (p * clamp(own @ grads.T, -2, 2)).to(f16)
                dk += ds @ queries
                dv += max(ds.T @ own, 0)[None, :]
            c[n : n + {rows}, :] = dv - 2 * dk
    """
    keys, q, g = (integers(rng, (length, 64)) for length in (5 * rows, 256, 256))
    expected = []
    for own in keys.astype(float).reshape(5, rows, 64):
        p = (own @ q.T).clip(-2, 2)
        ds = p * (own @ g.T).clip(-2, 2)
        expected.append(p @ g + (ds.T @ own).reshape(4, 64, 64).max(1).sum(0) - 2 * ds @ q)
    says = ["its MMAs are interleaved"]
    check(source, np.concatenate(expected), says, keys=keys, q=q, g=g)


@pytest.mark.parametrize("device", COMPILED, ids=str)
@pytest.mark.parametrize("images", [5, 47])
def test_the_taps_of_a_strided_convolution_shift_its_gathered_rows(check, rng, images):
    source = """
        @kernel(grid=(cdiv(P, 128),))
        def k(x: f16[B, H, W, C], w: f16[3, 3, C, 64], c: f32[P, 64]):
            pixels = program_id(0) * 128 + arange(128)
            height, width = cdiv(H, 2), cdiv(W, 2)
            b, i, j = pixels // (height * width), pixels // width % height, pixels % width
            acc = zeros((128, 64), f32)
            for r in range(3):
                for s in range(3):
                    for k in range(0, C, 64):
                        taps = x[b, 2 * i + r - 1, 2 * j - s + 1, k : k + 64]
                        acc += taps @ w[r, s, k : k + 64, :]
            c[pixels, :] = acc
    """
    x, w = integers(rng, (images, 9, 11, 72)), integers(rng, (3, 3, 72, 64))
    padded = np.pad(x.astype(float), [(0, 0), (1, 1), (1, 1), (0, 0)])
    taps = [(r, s) for r in range(3) for s in range(3)]
    expected = sum(padded[:, r : r + 9 : 2, 2 - s : 13 - s : 2] @ w[r, s] for r, s in taps)
    says = ["ping-pong between", "the loops round it are merged with it"]
    check(source, expected.reshape(-1, 64), says, x=x, w=w)


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize(
    ("flags", "says"),
    [([], ["a warp of the producer starts it"]), (["--switch=registers=128"], [])],
)
def test_senders_start_the_stores_of_a_loop(check, rng, flags, says):
    source = """
        @kernel(grid=(cdiv(M, 128),), warps=8)
        def k(a: f16[M, 64], b: f16[N, 64], c: f32[M, N]):
            m = program_id(0) * 128
            rows = a[m : m + 128, :]
            for n in range(0, N, 64):
                c[m : m + 128, n : n + 64] = rows @ b[n : n + 64, :].T
    """
    a, b = integers(rng, (700, 64)), integers(rng, (328, 64))
    check(source, a.astype(float) @ b.T, says, *flags, a=a, b=b)
