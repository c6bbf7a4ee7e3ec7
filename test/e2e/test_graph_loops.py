"""A graph's run-time loops: their ranges, temporaries, fusion and checks."""

import re

import numpy as np
import pytest
from harness import INTERPRETER, SIMULATORS, assert_same, poisoned
from test_fusion import calls, fuse, temporary_bytes
from test_graphs import ONE_OF_EACH, graph, integers

LAYERS = """
@kernel(grid=(M, N))
def matvec(x: f32[M, K], w: f32[N, K], y: f32[M, N]):
    y[program_id(0), program_id(1)] = sum(x[program_id(0), :] * w[program_id(1), :])

@kernel(grid=(M, cdiv(N, 32)))
def clip(x: f32[M, N], y: f32[M, N]):
    i, n = program_id(0), program_id(1) * 32
    y[i, n : n + 32] = clamp(x[i, n : n + 32], -40, 40)

@kernel(grid=(M, cdiv(N, 32)))
def add(x: f32[M, N], y: f32[M, N]):
    i, n = program_id(0), program_id(1) * 32
    y[i, n : n + 32] += x[i, n : n + 32]

@graph
def model(x: f32[M, N], up: f32[L, H, N], down: f32[L, N, H]):
    wide = empty((M, H))
    for layer in range(L):
        hidden, out = empty((M, H)), empty((M, N))
        matvec(x, up[layer], wide)
        clip(wide, hidden)
        matvec(hidden, down[layer], out)
        add(out, x)
"""


@ONE_OF_EACH
@pytest.mark.parametrize("layers", [0, 5])
def test_layers_of_stacked_weights(run, rng, device, layers):
    x, up, down = integers(rng, 3, 7), integers(rng, layers, 11, 7), integers(rng, layers, 7, 11)
    got = run(LAYERS, "--kernel=model", "--switch=fuse=2", x=x, up=up, down=down)
    for u, d in zip(up, down, strict=True):
        x = x + np.clip(x @ u.T, -40, 40) @ d.T
    assert_same(got["x"], x)
    if device != INTERPRETER:
        assert calls(got) == ["matvec_clip", "matvec_add"] * layers
        assert temporary_bytes(got) == 256 * (layers > 0)  # Only `hidden` is stored.


@pytest.mark.parametrize(
    "bounds", ["M", "1, M - 1", "0, M, 3", "M - 1, -1, -2", "k, M, k", "M - 1, 0, 1 - k", "M, 2"]
)
def test_ranges_are_pythons(tilec, rng, bounds):
    source = graph(f"""
    @graph
    def g(x: f32[M, N], y: f32[M, N], k: i32):
        for i in range({bounds}):
            axpy(y[:1], y[:1], 1)
            add_rows(x, y, i)

    def add_rows(x, y, last):
        for i in range(last + 1):
            axpy(x[i : i + 1], y[:1], last)
    """)
    x, y = integers(rng, 7, 5), integers(rng, 7, 5)
    got = tilec.run(INTERPRETER, source, x=x, y=y, k=3)["y"]
    for i in eval(f"range({bounds})", {"M": 7, "k": 3}):
        y[0] = 2 * y[0] + i * x[: i + 1].sum(0)
    assert_same(got, y)


def test_a_bound_must_fit_the_counter(tilec):
    source = graph("""
    @graph
    def g(x: f32[2, 2], count: u64):
        for i in range(count):
            axpy(x, x)
    """)
    words = "run", tilec.file(source), "--kernel=g", *INTERPRETER.flags
    tilec(*words, "count=2")
    assert "count does not fit its counter" in tilec(*words, f"count={2**63}", status=1).stderr


@ONE_OF_EACH
def test_a_loops_temporaries_are_new_in_each_iteration(run, rng):
    source = graph("""
    @graph
    def g(x: f32[M, N], y: f32[M, N]):
        total = zeros((M, N))
        for i in range(M):
            first, second, third = zeros((i + 1, N)), zeros((i + 1, N)), zeros((i + 1, N))
            axpy(total[: i + 1], y[: i + 1], 1)
            axpy(x[: i + 1], first, 1)
            axpy(first, second, 1)
            axpy(second, third, i)
            axpy(third, total[: i + 1], 1)
            axpy(x, zeros((M, N)), 99)
    """)
    x, y = integers(rng, 4, 64), integers(rng, 4, 64)
    got = run(source, "--no-fuse", x=x, y=y)
    total = np.zeros_like(x)
    for i in range(4):
        y[: i + 1] += total[: i + 1]
        total[: i + 1] += i * x[: i + 1]
    assert_same(got["y"], y)
    assert "temporaries" not in got.stdout or temporary_bytes(got) == 3 * x.nbytes


def test_an_iteration_reads_what_the_last_one_left(tilec, rng):
    source = LAYERS[: LAYERS.index("@graph")]
    source += """
@graph
def g(x: f32[L, M, N], y: f32[L, M, N], z: f32[L, M, N]):
    last = empty((M, N))
    for i in range(L):
        if i > 0:
            clip(last, y[i])
        clip(x[i], last)
        clip(last, z[i])
"""
    x, y = integers(rng, 3, 2, 5), poisoned((3, 2, 5), "f32")
    fused = fuse(tilec, source)
    assert "tile.fused_from" in (tilec.folder / fused).read_text()
    got = tilec.run(INTERPRETER, fused, "--kernel=g", x=x, y=y, z=y.copy())
    assert_same(got["y"][1:], x[:-1])
    assert_same(got["z"], x)


@pytest.mark.parametrize("device", [INTERPRETER, SIMULATORS[0]], ids=str)
@pytest.mark.parametrize(
    ("scalar", "message"),
    [
        ("count=5", r"line 9: the index layer is outside an axis of size L \(.*\), at layer = 4"),
        ("step=0", r"line 8: the step step of a range is 0"),
        ("shift=1", r"axpy.*'y' is written, and partly overlaps 'x'.*, at layer = 0"),
        ("step=3", r"'assert layer != 3 or step == 1' fails"),
    ],
)
def test_a_launch_is_refused(tilec, device, scalar, message):
    source = graph("""
    @graph
    def g(x: f32[L, M, N], count: i32 = 4, step: i32 = 1, shift: i32 = 0):
        for layer in range(0, count, step):
            axpy(x[layer, shift:], x[layer, : M - shift])
            assert layer != 3 or step == 1
    """)
    words = "--kernel=g", *device.flags, "L=4", "M=3", "N=2", scalar
    error = tilec("run", tilec.file(source), *words, status=1).stderr
    assert re.search(message, error), error
