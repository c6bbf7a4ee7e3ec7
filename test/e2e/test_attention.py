"""Loops of chained matmuls, attention's among them, against NumPy in float64."""

import numpy as np
import pytest
from harness import DTYPES, EXAMPLES, HOPPER, assert_rounded, assert_same, poisoned

ATTENTION = EXAMPLES / "attention.tile"


def attend(run, rng, sizes, *flags, is_causal, element="f16", **defines):
    batch, heads, groups, queries, keys, size = sizes
    q, k, v = (
        rng.standard_normal((batch, h, n, size)).astype(DTYPES[element])
        for h, n in ((heads, queries), (groups, keys), (groups, keys))
    )
    defines = {"T": element, "D": size, "CAUSAL": is_causal, **defines}
    o = run(ATTENTION, *flags, defines=defines, q=q, k=k, v=v, o=poisoned(q.shape, element))["o"]

    k, v = (np.repeat(x.astype(np.float64), heads // groups, 1) for x in (k, v))
    scores = q.astype(np.float64) @ k.swapaxes(2, 3) / np.sqrt(size)
    if is_causal:
        scores = np.where(np.tri(queries, keys, keys - queries, bool), scores, -np.inf)
    p = np.exp(scores - scores.max(3, keepdims=True))
    p /= p.sum(3, keepdims=True)
    # The kernel rounds each probability to the element type.
    unit = 2.0 ** (-11 if element == "f16" else -8)
    assert_rounded(o, p @ v, slack=1.1 * unit * (p @ np.abs(v)))
    return o


@pytest.mark.parametrize(
    ("sizes", "is_causal", "element"),
    [
        ((1, 2, 1, 130, 300, 128), False, "bf16"),
        ((1, 2, 2, 257, 257, 96), True, "f16"),
        ((2, 2, 1, 1, 129, 64), True, "f16"),
    ],
    ids=str,
)
def test_example(run, rng, sizes, is_causal, element):
    attend(run, rng, sizes, is_causal=is_causal, element=element)


@pytest.mark.parametrize("device", HOPPER, ids=str)
def test_schedules_agree_to_the_bit(run):
    # Fifteen programs of three lengths leave the simulator's last two rounds unfilled.
    results = [
        attend(
            run,
            np.random.default_rng(0),
            (1, 5, 1, 300, 300, 64),
            "--switch=general=0",
            f"--switch={switch}",
            is_causal=True,
        )
        for switch in ("stagger=1", "stagger=0", "turns=1", "skip_masks=0", "persistent=0")
    ]
    for result in results[1:]:
        assert_same(result, results[0])


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize(
    ("switch", "rows"), [("multicast=1", 128), ("specialize=0", 128), ("warps=4", 64)]
)
def test_other_schedules(run, rng, switch, rows):
    flags = "--switch=general=0", f"--switch={switch}"
    attend(run, rng, (1, 3, 3, 300, 200, 64), *flags, is_causal=False, BM=rows, BN=64)


TWO_LOOPS = """
    def accumulate(acc, q, k, v, lo, hi, sign):
        for n in range(lo, hi, 64):
            s = q @ k[n : n + 64, :].T
            acc = acc * sign + (s % 4).to(f16) @ v[n : n + 64, :]
        return acc

    @kernel(grid=(cdiv(M, 128),))
    def chain(q: f16[M, 64], k: f16[N, 64], v: f16[N, 64], o: f32[M, 64], middle: i32):
        m = program_id(0) * 128
        queries = q[m : m + 128, :]
        acc = accumulate(zeros((128, 64), f32), queries, k, v, 0, middle, -1)
        o[m : m + 128, :] = accumulate(acc, queries, k, v, middle, N, 2)
"""


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize("middle", [0, 64, 320])
def test_loops_of_any_length_share_their_rings(run, rng, middle):
    q, k, v = (rng.integers(-2, 3, (n, 64)) for n in (700, 320, 320))
    arrays = {name: x.astype(np.float16) for name, x in zip("qkv", (q, k, v), strict=True)}
    o = run(TWO_LOOPS, "--switch=general=0", middle=middle, o=poisoned((700, 64), "f32"), **arrays)
    expected = 0
    for n in range(0, 320, 64):
        expected *= -1 if n < middle else 2
        expected += np.fmod(q @ k[n : n + 64].T, 4) @ v[n : n + 64]
    np.testing.assert_array_equal(o["o"], expected)


ROWS, COLUMNS = np.arange(64)[:, None], np.arange(64)[None, :]
MASKS = {
    "where(n + j < i + at, s, -1.0)": lambda s, n, at: np.where(n + COLUMNS < ROWS + at, s, -1),
    "where(n + j > at, 3.0, s)": lambda s, n, at: np.where(n + COLUMNS > at, 3, s),
    "where((i * 2 - j >= n - at) & ~(n + j <= 63), s, 1.0)": lambda s, n, at: np.where(
        (n - at <= ROWS * 2 - COLUMNS) & (n + COLUMNS > 63), s, 1
    ),
    "s + where((n + j < at) | (i == j), 0.0, 5.0)": lambda s, n, at: (
        s + np.where((n + COLUMNS < at) | (ROWS == COLUMNS), 0, 5)
    ),
    # In one iteration, the sums wrap part of the way along.
    "where((n + j).to(i32) + (2**31 - at).to(i32) > 0, s, 2.0)": lambda s, n, at: np.where(
        n + COLUMNS < at, s, 2
    ),
}


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize("mask", MASKS)
def test_masks_are_skipped_only_when_idle(run, rng, mask):
    source = f"""
        @kernel(grid=(3,))
        def masked(q: f16[64, 16], k: f16[N, 16], o: f32[3, 64, 64]):
            i, j, at = arange(64)[:, None], arange(64)[None, :], program_id(0) + 126
            total = zeros((64, 64), f32)
            for n in range(0, N, 64):
                s = q[:, :] @ k[n : n + 64, :].T
                total += {mask}
            o[program_id(0), :, :] = total
    """
    q, k = rng.integers(-2, 3, (64, 16)), rng.integers(-2, 3, (256, 16))
    arrays = {"q": q.astype(np.float16), "k": k.astype(np.float16)}
    o = run(source, "--switch=general=0", o=poisoned((3, 64, 64), "f32"), **arrays)["o"]
    for result, at in zip(o, range(126, 129), strict=True):
        parts = [MASKS[mask](q @ k[n : n + 64].T, n, at) for n in range(0, 256, 64)]
        np.testing.assert_array_equal(result, sum(parts))
