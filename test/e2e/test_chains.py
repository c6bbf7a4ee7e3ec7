"""A graph's kernels overlap: each reads early only what no kernel that may be running writes.

The simulator reports a load that comes too early, so there a right result also shows that none did.
"""

import numpy as np
import pytest
from harness import HOPPER, assert_same, poisoned
from test_graphs import integers
from test_simulator_faults import Lowered

ON_HOPPER = pytest.mark.parametrize("device", HOPPER, ids=str)

KERNELS = """
@kernel(grid=(cdiv(N, 4),))
def matvec(x: f32[K], w: f32[N, K], y: f32[N]):
    n, acc = program_id(0) * 4, zeros((4,))
    for k in range(0, K, 512):
        acc += sum(w[n : n + 4, k : k + 512] * x[k : k + 512], 1)
    y[n : n + 4] = clamp(acc, -9, 9)

@kernel(grid=(N, cdiv(K, 256)))
def negate(w: f32[N, K]):
    n, k = program_id(0), program_id(1) * 256
    w[n, k : k + 256] = -w[n, k : k + 256]
"""
# The last call reads `w`, two launches after one that writes `other`.
GRAPH = """
@graph
def g(x: f32[K], first: f32[K, K], other: f32[N, K], w: f32[N, K], y: f32[N]):
    t, u = empty((K,)), empty((K,))
    matvec(x, first, t)
    negate(other)
    matvec(t, first, u)
    matvec(u, w, y)
"""
FLAGS = "--kernel=g", "--no-fuse"


def matvec(x, w):
    return np.clip(w @ x, -9, 9)


@ON_HOPPER
@pytest.mark.parametrize("width, hidden", [(24, 1100), (7, 515)])
def test_layers(run, rng, width, hidden):
    source = """
@graph
def g(x: f32[N], up: f32[L, H, N], down: f32[L, N, H]):
    for layer in range(L):
        wide = empty((H,))
        matvec(x, up[layer], wide)
        matvec(wide, down[layer], x)
"""
    x, up, down = (integers(rng, *s) for s in [(width,), (2, hidden, width), (2, width, hidden)])
    got = run(KERNELS + source, *FLAGS, x=x, up=up, down=down)
    for u, d in zip(up, down, strict=True):
        x = matvec(matvec(x, u), d)
    assert_same(got["x"], x)


@ON_HOPPER
@pytest.mark.parametrize(
    "steps, signs",
    [
        ("matvec(x, w, t); negate(w); matvec(t, w, y)", [1, -1]),
        # The first call of the second iteration follows a write.
        ("for _ in range(L): matvec(x, w, t); matvec(t, w, y); negate(w)", [-1, -1]),
        # The first call has no programs, so it is the second that waits for all before the graph.
        ("negate(w[:0]); matvec(x, w, t); matvec(t, w, y); negate(w)", [1, 1]),
    ],
)
def test_weights_that_the_graph_writes(run, rng, steps, signs):
    source = f"""
@graph
def g(x: f32[K], w: f32[K, K], y: f32[K], L: i32 = 2):
    t = empty((K,))
    {steps}
"""
    x, w = integers(rng, 12), integers(rng, 12, 12)
    got = run(KERNELS + source, *FLAGS, x=x, w=w, y=poisoned(12, "f32"))
    assert_same(got["y"], matvec(matvec(x, signs[0] * w), signs[1] * w))


@ON_HOPPER
def test_a_length_that_an_earlier_call_writes(run, rng):
    """The prologue reads it for its prefetch, and so may see an old one."""
    source = """
@kernel(grid=(1,))
def grow(length: i32[1]):
    length[0] += 300

@kernel(grid=(P,))
def total(length: i32[1], cache: f32[C], sums: f32[P]):
    share, acc = length[0] // P, zeros((64,))
    for c in range(program_id(0) * share, (program_id(0) + 1) * share, 64):
        acc += cache[c : c + 64]
    sums[program_id(0)] = sum(acc)

@graph
def g(length: i32[1], cache: f32[C], sums: f32[P]):
    grow(length)
    total(length, cache, sums)
"""
    cache = integers(rng, 333)
    got = run(source, *FLAGS, length=np.int32([84]), cache=cache, sums=poisoned(3, "f32"))
    assert_same(got["sums"], np.add.reduceat(cache, [0, 128, 256]))


@pytest.mark.parametrize(
    "kind, row, is_fetched",
    [
        ("f32[R, 4096]", "view(w[at[0], :])", True),
        ("ptr[f32]", "view(w + at[0], (C,), (1,))", False),
    ],
)
def test_an_index_that_is_not_yet_written_moves_no_pointer(tilec, kind, row, is_fetched):
    source = f"""
@kernel(grid=(1,))
def choose(at: i64[1]):
    at[0] = 2

@kernel(grid=(1,))
def total(at: i64[1], w: {kind}, sums: f32[1, 1, 64], C: i32):
    row, acc = {row}, zeros((64,))
    for c in range(0, C, 64):
        acc += row[c : c + 64]
    sums[0, 0, :] = acc

@graph
def g(w: f32[R, 4096], sums: f32[1, 1, 64], C: i32):
    at = empty((1,), i64)
    choose(at)
    total(at, w, sums, C)
"""
    tilec("compile", tilec.file(source), *FLAGS, "--target=sm_90a", "-o", "g.ptx")
    assert ("cp.async.bulk.prefetch" in (tilec.folder / "g.ptx").read_text()) == is_fetched


@ON_HOPPER
@pytest.mark.parametrize("is_aliased", [False, True])
def test_weights_that_are_also_another_argument(run, rng, is_aliased):
    x, first, w = integers(rng, 12), integers(rng, 12, 12), integers(rng, 8, 12)
    other = "@w" if is_aliased else w
    got = run(KERNELS + GRAPH, *FLAGS, x=x, first=first, w=w, other=other, y=poisoned(8, "f32"))
    assert_same(got["y"], matvec(matvec(matvec(x, first), first), -w if is_aliased else w))


def test_the_simulator_finds_a_load_that_comes_too_early(tilec):
    ir = Lowered(tilec, KERNELS + GRAPH, *FLAGS, to_llvm=True)
    report = ir.fault(r"\$steady & (\d+)", r"\1", "--kernel=g", "N=8", "K=12", "other=@w")
    assert "a kernel that may still be running writes these bytes" in report
