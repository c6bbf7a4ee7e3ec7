"""Blocks that share a program's loop give the exact sum, and run its epilogue once.

The simulator has four multiprocessors, so there a grid of five programs ends in a partial wave.
"""

import numpy as np
import pytest
from harness import COMPILED, DTYPES, HOPPER, poisoned

on_hopper = pytest.mark.parametrize("device", HOPPER, ids=str)
anywhere = pytest.mark.parametrize("device", COMPILED, ids=str)

ACCUMULATE = """
    @kernel(grid=(cdiv(M, BM), cdiv(N, BN)))
    def k(a: T[M, K], b: T[N, K], c: OUT[M, N], calls: i32[1],
          T: const, OUT: const, BM: const, BN: const):
        m, n = program_id(0) * BM, program_id(1) * BN
        acc = c[m : m + BM, n : n + BN]
        for k in range(0, K, 64):
            acc = dot(a[m : m + BM, k : k + 64], b[n : n + BN, k : k + 64].T, acc)
        c[m : m + BM, n : n + BN] = acc
        if COUNTS:
            atomic_add(calls[0], 1)
"""


def accumulate(run, rng, sizes, tile, switches, element="f16", result="f32", counts=True):
    """Small integers make every order of summation exact. Returns the variant that ran."""
    m, n, k = sizes
    a, b, c = (rng.integers(-3, 4, shape) for shape in [(m, k), (n, k), (m, n)])
    arrays = run(
        ACCUMULATE.replace("COUNTS", str(counts)),
        *(f"--switch={switch}" for switch in ["general=0", *switches.split()]),
        defines={"T": element, "OUT": result, "BM": tile[0], "BN": tile[1]},
        a=a.astype(DTYPES[element]),
        b=b.astype(DTYPES[element]),
        c=c.astype(DTYPES[result]),
        calls=np.zeros(1, np.int32),
    )
    np.testing.assert_array_equal(arrays["c"], c + a @ b.T)
    assert arrays["calls"][0] == counts * -(-m // tile[0]) * -(-n // tile[1])
    return arrays.variant


@on_hopper
@pytest.mark.parametrize(("ways", "depth"), [(3, 456), (7, 200), (16, 1096)])
def test_a_cluster_of_any_size(run, rng, ways, depth):
    # With 7 ways, some blocks have no part.
    assert accumulate(run, rng, (70, 40, depth), (64, 48), f"split={ways}") == "aligned_split"


@on_hopper
def test_a_cluster_whose_parts_fill_the_ring(run, rng):
    variant = accumulate(run, rng, (100, 200, 456), (128, 256), "split=3", counts=False)
    assert variant == "aligned_split"


@on_hopper
def test_a_long_sum_into_one_tile_is_split_unasked(run, rng):
    assert "split" in accumulate(run, rng, (5, 24, 8200), (64, 32), "tail=0")


@anywhere
@pytest.mark.parametrize(
    ("sizes", "tile", "switches"),
    [
        ((300, 40, 1608), (64, 48), ""),  # A full wave, and then the parts of one program.
        ((60, 160, 840), (128, 160), ""),  # Three parts, and two blocks for each sum.
        ((130, 32, 6152), (64, 32), "specialize=0"),  # The parts take several waves.
        ((256, 32, 520), (64, 32), ""),  # Nothing is left over.
        ((60, 32, 72), (64, 32), ""),  # Too short to cut.
    ],
    ids=str,
)
def test_a_last_wave_of_any_size(run, rng, device, sizes, tile, switches):
    if tile == (128, 160) and device.target in ("sm_86", "sm_89", "sm_120"):
        pytest.skip("the second launch has no room for the accumulators in 99 KB")
    variant = accumulate(run, rng, sizes, tile, f"tail=1 multicast=0 {switches}")
    assert variant == "aligned_tail"


@on_hopper
def test_a_last_wave_of_multicast_clusters(run, rng):
    variant = accumulate(run, rng, (380, 64, 1608), (64, 64), "tail=1 multicast=1")
    assert variant == "aligned_tail_paired"


@on_hopper
@pytest.mark.parametrize("switches", ["split=5", "tail=1"])
@pytest.mark.parametrize(("element", "result"), [("i8", "i32"), ("f64", "f64")])
def test_other_accumulators(run, rng, switches, element, result):
    variant = accumulate(run, rng, (40, 32, 1104), (64, 32), switches, element, result, False)
    assert switches.partition("=")[0] in variant


@on_hopper
@pytest.mark.parametrize("switches", ["split=4", "tail=1 multicast=0", "tail=1 multicast=1"])
def test_two_accumulators_and_an_epilogue_that_is_not_linear(run, rng, switches):
    source = """
        @kernel(grid=(cdiv(M, 64), cdiv(N, 32)))
        def k(x: f16[M, K], u: f16[N, K], v: f16[N, K], y: f32[M, N]):
            m, n = program_id(0) * 64, program_id(1) * 32
            gate, up = zeros((64, 32), f32), zeros((64, 32), f32)
            for k in range(0, K, 64):
                rows = x[m : m + 64, k : k + 64]
                gate += rows @ u[n : n + 32, k : k + 64].T
                up += rows @ v[n : n + 32, k : k + 64].T
            y[m : m + 64, n : n + 32] = maximum(gate, 0) * up
    """
    x, u, v = (rng.integers(-2, 3, (rows, 1288)) for rows in (290, 24, 24))
    inputs = {"x": x.astype(np.float16), "u": u.astype(np.float16), "v": v.astype(np.float16)}
    flags = [f"--switch={switch}" for switch in ["general=0", *switches.split()]]
    arrays = run(source, *flags, **inputs, y=poisoned((290, 24), "f32"))
    np.testing.assert_array_equal(arrays["y"], np.maximum(x @ u.T, 0) * (x @ v.T))
    assert switches.partition("=")[0] in arrays.variant


@pytest.mark.parametrize(
    ("device", "switch"),
    [*((device, "tail=1") for device in COMPILED), *((device, "split=3") for device in HOPPER)],
    ids=str,
)
def test_an_epilogue_whose_warps_meet_stays_in_one_block(run, rng, switch):
    source = """
        @kernel(grid=(cdiv(M, 64),))
        def k(x: f16[M, K], w: f16[32, K], y: f32[M, 32]):
            m = program_id(0) * 64
            acc = zeros((64, 32), f32)
            for k in range(0, K, 64):
                acc += x[m : m + 64, k : k + 64] @ w[:, k : k + 64].T
            y[m : m + 64, :] = acc - sum(acc, 0)[None, :]
    """
    x, w = (rng.integers(-2, 3, (rows, 1288)) for rows in (60, 32))
    inputs = {"x": x.astype(np.float16), "w": w.astype(np.float16)}
    arrays = run(source, f"--switch={switch}", **inputs, y=poisoned((60, 32), "f32"))
    np.testing.assert_array_equal(arrays["y"], x @ w.T - (x @ w.T).sum(0))
    assert switch.partition("=")[0] in arrays.variant
