"""A graph passes an element of device memory for a kernel's scalar."""

import numpy as np
import pytest
from harness import INTERPRETER, assert_same, poisoned
from test_fusion import calls
from test_graphs import ONE_OF_EACH, integers

KERNELS = """
@kernel(grid=(cdiv(N, 32),))
def put(x: f32[N], cache: f32[C, N], position: i64):
    n = program_id(0) * 32
    cache[position, n : n + 32] = x[n : n + 32]

@kernel(grid=(cdiv(N, 32),))
def scale(x: f32[N], y: f32[N], factor: f32):
    n = program_id(0) * 32
    y[n : n + 32] = factor * x[n : n + 32]

@kernel(grid=(1,))
def advance(positions: i32[B], step: i32 = 1):
    positions[:] += step

@kernel(grid=(count,))
def clear(x: f32[N], count: i32):
    x[program_id(0)] = 0

@kernel(grid=(N,))
def divide(x: ptr[f32], by: f32, N: i32):
    store(x + program_id(0), load(x + program_id(0)) / by)
"""


def graph(parameters, *lines):
    return f"{KERNELS}@graph\ndef g({parameters}):\n" + "".join(f"    {s}\n" for s in lines)


@ONE_OF_EACH
def test_positions_and_factors(run, rng, device):
    source = graph(
        "x: f32[L, N], factors: f16[2, L], positions: i32[B], cache: f32[L, C, N]",
        "last = positions[B - 1]",
        "for i in range(L):",
        "    t, u = empty((N,)), empty((N,))",
        "    scale(x[i], t, factors[1, i])",
        "    scale(t, u, last)",
        "    put(u, cache[i], last)",
        "advance(positions)",
        "put(x[0], cache[0], positions[0])",
    )
    x, factors = integers(rng, 3, 45), integers(rng, 2, 3).astype(np.float16)
    cache = poisoned((3, 6, 45), "f32")
    flags = "--kernel=g", "--switch=fuse=2"
    got = run(source, *flags, x=x, factors=factors, positions=np.int32([1, 4]), cache=cache)
    cache[:, 4], cache[0, 2] = 4 * (factors[1, :, None] * x), x[0]
    assert_same(got["cache"], cache)
    assert device == INTERPRETER or "scale_scale" in calls(got)[0]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["put(x, y, p[0] + 1)"], "the host cannot read device memory"),
        (["put(x, y[: p[0]], 0)"], "an index must follow from constants, dimensions and"),
        (["if p[0] > 1: put(x, y, 0)"], "the host cannot read device memory"),
        (["for i in range(p[0]): put(x, y, i)"], "the host cannot read device memory"),
        (["clear(x, p[0])"], "'count' comes from device memory, so no shape or grid can depend"),
        (["put(x, y, x[0])"], "'position' has type i64, which cannot hold every f32"),
        (["advance(p, wide[0])"], "'step' has type i32, which cannot hold every i64"),
        (["put(x[0], y, 0)"], "put's 'x' must be a view of f32 with 1 axis"),
        (["put(x, y, empty((1,), i32)[0])"], "an empty temporary that no call has written"),
        (["divide(x, x[0], N)"], "the pointer 'x' may write the element that line 24"),
        (["a = p[0]", "advance(p)", "put(x, y, a)"], "a call may write the element that line 24"),
        (
            ["a = p[0]", "for i in range(N):", "    put(x, y, a)", "    advance(p)"],
            "a call may write the element that line 24",
        ),
    ],
)
def test_what_the_host_would_need_is_refused(tilec, lines, message):
    source = graph("x: f32[N], y: f32[C, N], p: i32[B], wide: i64[B]", *lines)
    assert message in tilec("compile", tilec.file(source), "-o", "g.mlir", status=1).stderr


def test_another_argument_must_not_change_it(tilec):
    source = graph(
        "x: f32[4], y: f32[3, 4], p: i32[2], q: i32[2]", "a = p[0]", "advance(q)", "put(x, y, a)"
    )
    np.save(tilec.folder / "p.npy", np.int32([1, 0]))
    words = "run", tilec.file(source), *INTERPRETER.flags, "--kernel=g", "p=p.npy"
    tilec(*words, "q=p.npy")
    assert "'p' overlaps a written argument" in tilec(*words, "q=@p", status=1).stderr
