"""Tiles whose width the host chooses give the exact product, and write nothing else.

A narrow matrix gets tiles as wide as itself, to the next 16 columns, on any number of
multiprocessors. Small integers make every order of summation exact.
"""

import numpy as np
import pytest
from harness import DTYPES, HOPPER, poisoned

pytestmark = pytest.mark.parametrize("device", HOPPER, ids=str)

PRODUCT = """
    @kernel(grid=(cdiv(M, BM), cdiv(N, BN)))
    def k(a: T[M, K], b: T[N, K], bias: OUT[N], c: OUT[M, N],
          T: const, OUT: const, BM: const, BN: const):
        m, n = program_id(0) * BM, program_id(1) * BN
        acc = zeros((BM, BN), i32 if T == i8 else f32)
        for k in range(0, K, 64):
            acc = dot(a[m : m + BM, k : k + 64], b[n : n + BN, k : k + 64].T, acc)
        c[m : m + BM, n : n + BN] = acc + bias[n : n + BN]
"""
BY_ROWS = PRODUCT.replace("b: T[N, K]", "b: T[K, N]").replace(
    "b[n : n + BN, k : k + 64].T", "b[k : k + 64, n : n + BN]"
)
IN_PLACE = PRODUCT.replace("= acc + bias", "+= acc + bias")


def flags(switches):
    return [f"--switch={switch}" for switch in ["general=0", "repack=0", *switches.split()]]


def check(run, rng, source, sizes, tile, switches, element="f16", result="f16"):
    m, n, k = sizes
    a, b, bias, c = (rng.integers(-2, 3, shape) for shape in [(m, k), (n, k), n, (m, n)])
    arrays = run(
        source,
        *flags(switches),
        defines={"T": element, "OUT": result, "BM": tile[0], "BN": tile[1]},
        a=a.astype(DTYPES[element]),
        b=np.ascontiguousarray(b.T if source is BY_ROWS else b).astype(DTYPES[element]),
        bias=bias.astype(DTYPES[result]),
        c=c.astype(DTYPES[result]) if source is IN_PLACE else poisoned((m, n), result),
    )
    np.testing.assert_array_equal(arrays["c"], a @ b.T + bias + (source is IN_PLACE) * c)


@pytest.mark.parametrize("columns", [3 * 96, 2 * 112 - 8, 128])
def test_each_width(run, rng, columns):
    check(run, rng, PRODUCT, (70, columns, 136), (64, 128), "split=1")


@pytest.mark.parametrize(
    ("source", "sizes", "tile", "switches"),
    [
        (PRODUCT, (400, 408, 72), (128, 256), "split=1 multicast_rows=4"),  # Shares of 56 rows.
        (PRODUCT, (260, 280, 72), (256, 160), "split=1"),
        (PRODUCT, (60, 216, 840), (64, 128), "tail=1"),
        (PRODUCT, (70, 216, 72), (64, 128), "split=1 tma_store=0"),
        (BY_ROWS, (130, 280, 72), (128, 192), "split=1 multicast=1"),
        (IN_PLACE, (70, 216, 72), (64, 128), "split=1"),
    ],
    ids=["multicast", "tall", "tail", "threads store", "by rows", "in place"],
)
def test_beside_other_mechanisms(run, rng, source, sizes, tile, switches):
    check(run, rng, source, sizes, tile, switches)


@pytest.mark.parametrize(
    ("source", "sizes", "result", "switches"),
    [
        (PRODUCT, (275, 264, 72), "f16", "split=1 swapped_width=160 swapped_height=256"),
        (BY_ROWS, (501, 136, 72), "f32", "split=1 swapped_width=96 swapped_height=64"),
        (IN_PLACE, (101, 136, 840), "f16", "tail=1 swapped_width=128"),
    ],
    ids=["four warps to a box", "two warps to a box", "tail"],
)
def test_swapped_operands(run, rng, source, sizes, result, switches):
    check(run, rng, source, sizes, (128, 256), switches, result=result)


def test_new_tiles_do_not_part_a_read_from_its_write(run, rng):
    """Each of the author's programs has whole rows, so it may read any column of its result."""
    source = """
        @kernel(grid=(cdiv(M, BM), cdiv(N, 256)))
        def k(a: f16[M, K], b: f16[N, K], r: f16[M, N], c: f16[M, N], BM: const = tune(128, 64)):
            m, n = program_id(0) * BM, program_id(1) * 256
            acc = zeros((BM, 256), f32)
            for k in range(0, K, 64):
                acc = dot(a[m : m + BM, k : k + 64], b[n : n + 256, k : k + 64].T, acc)
            c[m : m + BM, n : n + 256] = acc + r[m : m + BM, n + 8 : n + 264]
    """
    shapes = (100, 64), (256, 64), (100, 256)
    a, b, r = (rng.integers(-2, 3, shape).astype(np.float16) for shape in shapes)
    arrays = run(source, *flags("split=1"), a=a, b=b, r=r, c="@r")
    np.testing.assert_array_equal(arrays["r"], a @ b.T + np.pad(r[:, 8:], [(0, 0), (0, 8)]))


def test_integers(run, rng):
    check(run, rng, PRODUCT, (70, 212, 144), (64, 128), "split=1", "i8", "i32")


def test_two_products_of_a_batch_with_shifted_columns(run, rng):
    source = """
        @kernel(grid=(cdiv(N, 64), cdiv(M, 64), B))
        def k(x: f16[B, M, K], w: f16[W, K], y: f32[B, M, N]):
            n, m, batch = program_id(0) * 64, program_id(1) * 64, program_id(2)
            gate, up = zeros((64, 64), f32), zeros((64, 64), f32)
            for k in range(0, K, 64):
                rows = x[batch, m : m + 64, k : k + 64]
                gate += rows @ w[n : n + 64, k : k + 64].T
                up += rows @ w[N + n : N + n + 64, k : k + 64].T
            y[batch, m : m + 64, n : n + 64] = maximum(gate, 0) * up
    """
    x, w = rng.integers(-2, 3, (2, 50, 136)), rng.integers(-2, 3, (2 * 92, 136))
    inputs = {"x": x.astype(np.float16), "w": w.astype(np.float16)}
    arrays = run(source, *flags("split=1"), **inputs, y=poisoned((2, 50, 92), "f32"))
    np.testing.assert_array_equal(arrays["y"], np.maximum(x @ w[:92].T, 0) * (x @ w[92:].T))


def test_rows_just_past_a_tile_get_swapped_operands_unasked(tilec, device):
    source = tilec.file(PRODUCT.replace("BN: const", "BN: const = tune(256, 128)"))
    words = ["-DT=f16", "-DOUT=f16", "-DBM=128", "--target", device.target, *flags("")]
    tilec("compile", source, *words, "-o", "k.ptx")
    assert ".entry k_swapped" in (tilec.folder / "k.ptx").read_text()
